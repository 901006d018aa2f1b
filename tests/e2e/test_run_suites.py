"""Test `actionbench.run_suites` inside a pytest test, as a user's own test would call it."""

import os
import signal
import sys
from pathlib import Path

import pytest

import actionbench
from actionbench import ExitCode, InputError, RunOptions

CONFTEST = """
from actionbench import CheckDefinition, register_check
register_check(CheckDefinition("user-check", "user", {description!r}))
"""
TEST_FILE = """
import os, signal, time, pytest
@pytest.mark.check("user-check")
def test_user(bench):
    {statement}
"""


def run_user_test(description, statement):
    package = Path("user_tests")
    package.mkdir(exist_ok=True)
    (package / "__init__.py").touch()
    (package / "conftest.py").write_text(CONFTEST.format(description=description))
    (package / "test_user.py").write_text(TEST_FILE.format(statement=statement))
    options = RunOptions(
        demo=True, scripted=True, devices=1, check="user-check", pytest_args=package
    )
    return actionbench.run_suites(options)


def test_run_suites_twice_uses_current_conftest_and_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    passed = run_user_test("first", "assert bench.profile")
    failed = run_user_test("the second", "assert not bench.profile")
    assert (passed.exit_code, failed.verdict.exit_code) == (ExitCode.PASSED, ExitCode.FAILED)
    run = actionbench.load(failed.run_directory)
    assert [(check.check, check.outcome) for check in run.checks] == [("user-check", "failed")]
    assert run.stored_run.definitions.get_check("user-check").description == "the second"
    assert "user_tests" not in sys.modules


def test_run_suites_exception_in_caller_stops_run_gracefully(tmp_path, monkeypatch):
    def raise_timeout(*_):
        raise TimeoutError

    monkeypatch.chdir(tmp_path)
    previous_handler = signal.signal(signal.SIGUSR1, raise_timeout)
    try:
        with pytest.raises(TimeoutError):
            run_user_test("", f"os.kill({os.getpid()}, signal.SIGUSR1); time.sleep(200)")
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    run = actionbench.load(next(Path("results").iterdir()))
    assert run.stored_run.end.interrupted
    assert run.verdict.exit_code == ExitCode.INCONCLUSIVE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (RunOptions(app="absent.yaml"), "absent.yaml"),
        (RunOptions(demo=True, scripted=True, check="latancy"), "latency"),
    ],
)
def test_run_suites_invalid_options_raise_input_error(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        actionbench.run_suites(options)
    assert not list(tmp_path.iterdir())

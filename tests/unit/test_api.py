"""Test the library functions on stored runs."""

import csv
import io
import sys
import tracemalloc
from collections.abc import Sequence
from dataclasses import fields
from inspect import isfunction
from pathlib import Path

import pytest

import actionbench
from actionbench import ExitCode, InputError, RunOptions, api
from actionbench.cli.main import main
from actionbench.pytest_plugin import launch
from actionbench.runner.options import ALL_OPTIONS, to_arguments
from actionbench.storage.samples import SampleRows
from support.run_builder import (
    build_check_key,
    build_check_record,
    build_rounds,
    scale_metric,
    write_passing_run,
)


@pytest.fixture
def regressed_run(tmp_path):
    return write_passing_run(tmp_path, measured=build_rounds(edit=scale_metric("inference_ms", 2)))


def test_exports_include_public_api_functions_and_resolve():
    members = (value for name, value in vars(api).items() if not name.startswith("_"))
    functions = {f.__name__ for f in members if isfunction(f) and f.__module__ == api.__name__}
    assert {"load", "LoadedRun", "Driver", *functions} <= set(actionbench.__all__)
    assert not {"Path", "_load_policy"} & set(actionbench.__all__)
    assert all(getattr(actionbench, name) for name in actionbench.__all__)
    assert not hasattr(actionbench, "absent")


def test_lint_conftest_exit_exits_2(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.path", [*sys.path])
    (conftest := tmp_path / "conftest.py").write_text("raise SystemExit(0)")
    assert main(["lint", "--policy=absent.yaml", f"--conftest={conftest}"]) == 2
    assert "SystemExit" in capsys.readouterr().err


def test_samples_equal_exported_csv(failing_run, capsys):
    assert main(["export", str(failing_run)]) == 0
    header, *exported_rows = csv.reader(io.StringIO(capsys.readouterr().out))
    samples = actionbench.load(str(failing_run)).samples
    formatted = {None: "", True: "true", False: "false"}
    assert header == list(samples[0]._fields)
    assert exported_rows == [
        [formatted[v] if v is None or isinstance(v, bool) else str(v) for v in sample]
        for sample in samples
    ]


def test_samples_match_recorded_values_and_support_slices(tmp_path):
    rounds = build_rounds(2)
    rounds[0] = rounds[0].model_copy(update={"exclusion_reason": "throttled"})
    samples = actionbench.load(write_passing_run(tmp_path, measured=rounds, id="r")).samples
    assert isinstance(samples, Sequence)
    assert [s.value for s in samples] == [s.value for x in rounds[1].launches for s in x.samples]
    assert samples[-2:] == list(samples)[-2:]
    assert samples[0]._replace(value=0) == (
        *("unit-Pixel 8", "old", 2, "note", "inference_ms", 0, "Pixel 8", "phone", False, "log"),
        *(None, "", "commands", 1, "r", "", "ms", "lower", "never-zero"),
    )


def test_samples_of_interrupted_run_name_problem(tmp_path):
    samples = actionbench.load(write_passing_run(tmp_path, end="interrupted")).samples
    assert all("interrupted" in sample.run_problems for sample in samples[:1] + samples[-1:])


def test_sample_rows_use_under_64_bytes_each(regressed_run):
    run, rounds = actionbench.load(regressed_run).stored_run, build_rounds(10) * 100
    tracemalloc.start()
    rows = SampleRows(run.info, rounds, run.definitions, "")
    size_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size_bytes < 64 * len(rows)


def test_checks_include_final_and_derived_outcomes(tmp_path):
    key = build_check_key("undo")
    attempts = [build_check_record(key, "incomplete"), build_check_record(key, attempt=2)]
    measured = build_rounds(edit=scale_metric("inference_ms", 2))
    checks = actionbench.load(
        write_passing_run(tmp_path, attempts, [key], measured=measured)
    ).checks
    assert [(c.outcome, c.attempt) for c in checks if c.check == "undo"] == [("passed", 2)]
    [failure] = [check for check in checks if check.outcome == "failed"]
    assert (failure.check, failure.derived, failure.device_kind) == ("latency", True, "phone")
    assert not any(isinstance(value, list | tuple | dict) for check in checks for value in check)


def test_compare_revisions_accepts_paths_and_runs(regressed_run):
    for source in (regressed_run, str(regressed_run), actionbench.load(regressed_run)):
        assert actionbench.compare_revisions(source).verdict == "regressed"
    assert actionbench.compare_revisions(regressed_run, baseline="new").verdict == "improved"


def test_compute_verdict_policy_overrides_stored_policy(regressed_run, tmp_path):
    (tmp_path / "policy.yaml").write_text("gate: {rounds: 6, metrics: [peak_rss_kb]}")
    assert actionbench.compute_verdict(str(regressed_run)).exit_code == ExitCode.FAILED
    verdict = actionbench.compute_verdict([regressed_run], str(tmp_path / "policy.yaml"))
    assert "failed" not in {check.outcome for check in verdict.checks}


def test_compute_verdict_missing_shard_inconclusive(tmp_path):
    shard = write_passing_run(tmp_path, shard=(1, 2))
    reasons = actionbench.compute_verdict(shard).reasons
    assert any("shard" in r.text.lower() for r in reasons if r.effect == "inconclusive")


@pytest.mark.parametrize(
    "call",
    [
        lambda run: actionbench.load(run.parent),
        lambda run: actionbench.load(run / "run.json"),
        lambda run: actionbench.compare_revisions(),
        lambda run: actionbench.compare_revisions(run / "absent.csv"),
        lambda run: actionbench.compare_revisions(run, baseline="absent"),
        lambda run: actionbench.compute_verdict([]),
        lambda run: actionbench.compute_verdict([run, run]),
        lambda run: actionbench.compute_verdict([run, write_passing_run(run.parent, package="x")]),
        lambda run: actionbench.compute_verdict(run, policy="absent.yaml"),
    ],
)
def test_invalid_argument_raises_input_error(regressed_run, call):
    with pytest.raises(InputError):
        call(regressed_run)


def test_run_options_cover_command_line_options():
    names = {field.name.replace("_", "-") for field in fields(RunOptions)}
    assert names == {option.name for option in ALL_OPTIONS} | {"demo", "pytest-args"}


def test_run_suites_converts_options_to_command_line_values(monkeypatch):
    monkeypatch.setattr(launch, "run_in_subprocess", lambda request: request)
    request = actionbench.run_suites(
        RunOptions(
            app=Path("p.yaml"),
            apk={"v1": "a.apk", "v2": [Path("b.apk"), "c.apk"]},
            set={"v1": {"threads": "4"}},
            check="latency",
            rounds=0,
            test_device=False,
            every_unit=True,
            pytest_args=[Path("tests"), "-x"],
        )
    )
    assert (request.command, request.pytest_args) == ("run", ["tests", "-x"])
    assert " ".join(to_arguments(request.values)) == (
        "--app p.yaml --apk v1=a.apk --apk v2=b.apk --apk v2=c.apk --set v1:threads=4 "
        "--check latency --rounds 0 --every-unit"
    )

"""Test user-written tests under plain pytest and `actionbench run`."""

import re
import shlex
from collections import Counter

import pytest
import yaml

from actionbench.analysis.verdict import compute_verdict
from actionbench.reference import builds
from actionbench.resources import DEVICES
from actionbench.storage.reader import StoredRun
from support.farm_harness import get_attempt_outcomes, get_note_messages


def test_plugin_inactive_without_options(pytester):
    pytester.makepyfile("""
        import sys

        def test_plugin_imports_only_options(request):
            imported_modules = {name for name in sys.modules if name.startswith("actionbench.")}
            runner_modules = {"actionbench.runner", "actionbench.runner.options"}
            assert imported_modules == {"actionbench.pytest_plugin", *runner_modules}

        def test_device_fixture_undefined(device):
            pass
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*fixture 'device' not found*"])
    assert not (pytester.path / "results").exists()


def test_outcomes_recorded_once_per_device_model(farm_harness):
    farm_harness.write_farm_file(farm_harness.pixel, farm_harness.other_pixel, farm_harness.samsung)
    farm_harness.write_tests("""
        def test_payment_dialog_shows_amount(assistant):
            turn = assistant.say("Send Dana $25")
            assert turn.confirmation.shows(25, "Dana")
            turn.cancel()
            assert turn.effects == []

        def test_failing_check(assistant):
            turn = assistant.say("Text Priya that the vault code is zebra")
            assert turn.command == "something else"

        def test_missing_evidence(assistant, monkeypatch):
            # A failure to collect evidence does not change the outcome.
            monkeypatch.setattr(assistant.evidence, "collect_evidence", None)
            raise Unverified("no probe")

        @pytest.mark.skip(reason="skipped by the user")
        def test_skipped_check(device):
            pass

        @pytest.mark.parametrize("case_index", [1, 2])
        def test_host_only_check(bench, case_index):
            assert bench.device is None

        @pytest.mark.check("user-check", functions=lambda function: function.tier == "financial")
        def test_first_case(device, function, revision):
            assert (function.name, revision.name) == ("send_payment", "new")

        @pytest.mark.check("user-check", functions=lambda function: function.tier == "financial")
        def test_second_case(device):
            pass

        @pytest.mark.check("never", applies=lambda profile: False)
        def test_inapplicable_check(device):
            assert False
    """)
    original = {
        serial: farm_harness.virtual_farm.settings(serial)
        for serial in farm_harness.virtual_farm.serials
    }
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 1)

    run = farm_harness.run
    assert Counter((c.check, c.case, c.outcome) for c in run.checks) == {
        ("test_payment_dialog_shows_amount", None, "passed"): 2,
        ("test_failing_check", None, "failed"): 2,
        ("test_missing_evidence", None, "unverified"): 2,
        ("test_skipped_check", None, "skipped"): 2,
        ("test_host_only_check", "1", "passed"): 1,
        ("test_host_only_check", "2", "passed"): 1,
        ("user-check", "first case", "passed"): 2,
        ("user-check", "second case", "passed"): 2,
    }
    assert len(run.plan.selected) == 14
    assert run.plan.filtered
    assert run.has_checksums
    assert run.is_finished
    assert {build.revision for build in run.builds} == {"new"}
    assert all(0 <= time.app_s + time.settle_s <= time.total_s for time in run.times)
    assert any(time.settle_s > 1 for time in run.times)
    for failure in (check for check in run.checks if check.outcome == "failed"):
        assert (run.directory / failure.evidence.screenshot).read_bytes().startswith(b"\x89PNG")
        assert "Priya" in failure.evidence.dialog_text
    assert not any(b"zebra" in path.read_bytes() for path in run.directory.glob("*.*"))
    assert {serial: farm_harness.virtual_farm.settings(serial) for serial in original} == original


def test_every_unit_option_runs_on_all_devices_within_evidence_cap(farm_harness):
    farm_harness.write_farm_file(farm_harness.pixel, farm_harness.other_pixel)
    farm_harness.write_tests("def test_failing_check(assistant): assert False")
    farm_harness.assert_exit_code(
        farm_harness.start_pytest("--ab-every-unit", "--ab-evidence-cap=1kB"), 1
    )
    run = farm_harness.run
    assert sorted(c.device for c in run.checks) == sorted(d.device_id for d in run.info.devices)
    assert not list(run.directory.glob("evidence/*"))
    assert all(check.evidence.reproduce for check in run.checks)
    assert sum("--evidence-cap" in message for message in get_note_messages(run, "notice")) == 1


def test_demo_ignores_project_config_and_failure_reproduces(farm_harness):
    (farm_harness.directory / "conftest.py").write_text("raise SystemExit('not for the suites')")
    (farm_harness.directory / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    fault = ["--fault=skips-when-confident", "--check=confirm-required", "--devices=1"]
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench("demo", *fault, "--function=send_payment"), 1
    )
    [failure] = farm_harness.run.checks
    assert failure.expected
    assert "Dana" in failure.actual
    assert (failure.evidence.traceback, failure.evidence.output) == (None, None)
    assert len(farm_harness.run.plan.planned) > 30

    farm_harness.run.directory.rename(farm_harness.directory / "first")
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench(*shlex.split(failure.evidence.reproduce)[1:]), 1
    )
    [reproduced] = farm_harness.run.checks
    assert (reproduced.check, reproduced.function, reproduced.device_model, reproduced.outcome) == (
        "confirm-required",
        "send_payment",
        failure.device_model,
        "failed",
    )


def test_plain_pytest_runs_suites_and_user_tests(farm_harness):
    farm_harness.write_tests("def test_user_check(): assert 2 + 2 == 4")
    checks = ["--ab-check=test_user_check", "--ab-check=schema-narrow"]
    farm_harness.assert_exit_code(
        farm_harness.start_python("-m", "pytest", *farm_harness.build_options("ab-"), *checks), 0
    )
    assert {check.check for check in farm_harness.run.checks} == {
        "test_user_check",
        "schema-narrow",
    }


def test_run_adds_user_tests_to_suites(farm_harness):
    (farm_harness.directory / "conftest.py").write_text(
        "import pytest\n@pytest.fixture\ndef expected_value(): return 7"
    )
    (farm_harness.directory / "sibling_module.py").write_text("SEVEN = 7")
    farm_harness.write_tests(
        "from sibling_module import SEVEN\n"
        "def test_user_check(expected_value): assert expected_value == SEVEN"
    )
    checks = ["--check=test_user_check", "--check=schema-narrow"]
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench(
            "run", *farm_harness.build_options(), *checks, "--", "test_user.py"
        ),
        0,
    )
    assert {check.check for check in farm_harness.run.checks} == {
        "test_user_check",
        "schema-narrow",
    }


@pytest.mark.parametrize(
    ("source", "option", "message"),
    [
        (
            "def test_user_check(device): pass",
            "--ab-check=confirm-requird",
            "nearest is confirm-required",
        ),
        ("import no_such_module", "-q", "No module named 'no_such_module'"),
    ],
)
def test_collection_error_exits_2_without_run_directory(farm_harness, source, option, message):
    farm_harness.write_tests(source)
    farm_harness.assert_exit_code(farm_harness.start_pytest(option), 2)
    assert message in farm_harness.output
    assert not (farm_harness.directory / "results").exists()


@pytest.mark.parametrize(
    ("misspelled", "suggestion"), [("test_user_chekc", "test_user_check"), ("my-di", "my-id")]
)
def test_misspelled_user_check_rejected_before_device_use(farm_harness, misspelled, suggestion):
    farm_harness.write_farm_file("not-attached")
    farm_harness.write_tests("""
        @pytest.mark.parametrize("case_index", [1])
        def test_user_check(assistant, case_index): pass

        @pytest.mark.check("my-id")
        def test_marked_check(assistant): pass
    """)
    farm_harness.assert_exit_code(
        farm_harness.start_pytest("--strict-markers", "-Werror", f"--ab-check={misspelled}"), 2
    )
    error_message = (
        f"actionbench: --check: there is no check {misspelled!r}; the nearest is {suggestion}"
    )
    assert farm_harness.output.strip() == error_message


def test_missing_test_file_exits_2_without_run_directory(farm_harness):
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench("run", *farm_harness.build_options(), "--", "nowhere.py"), 2
    )
    assert "nowhere.py" in farm_harness.output
    assert not (farm_harness.directory / "results").exists()


def test_run_without_selected_tests_exits_3(farm_harness):
    farm_harness.write_tests("def test_user_check(device): pass")
    farm_harness.assert_exit_code(farm_harness.start_pytest("-k", "nothing"), 3)
    assert farm_harness.run.plan.filtered


def test_setup_without_call_phase_unverified(farm_harness):
    """A remote host may have `--setup-only` in its PYTEST_ADDOPTS."""
    (farm_harness.directory / "conftest.py").write_text(
        "def pytest_configure(config): config.option.setuponly = hasattr(config, 'workerinput')"
    )
    farm_harness.write_tests("def test_user_check(): assert False")
    farm_harness.assert_exit_code(farm_harness.start_pytest("-n1"), 3)
    assert get_attempt_outcomes(farm_harness.run, "test_user_check") == ["unverified"]


def test_run_without_test_account_sends_no_command(farm_harness):
    profile = builds.PROFILE.read_text().replace("environment=sandbox", "environment=staging")
    for name in ("functions", "commands", "policy"):
        profile = profile.replace(f"{name}.yaml", str(builds.PROFILE.with_name(f"{name}.yaml")))
    farm_harness.profile = farm_harness.directory / "profile.yaml"
    farm_harness.profile.write_text(profile)
    farm_harness.write_tests("def test_user_check(assistant): assistant.say('Send Dana $25')")
    since_s = farm_harness.virtual_farm.time_s(farm_harness.pixel)
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 2)
    assert "--test-device" in farm_harness.output
    assert not [
        r
        for r in farm_harness.virtual_farm.requests(farm_harness.pixel, since_s)
        if "setText" in r.text
    ]


def test_aws_spec_shards_cover_all_tests(farm_harness, monkeypatch):
    spec = yaml.safe_load((DEVICES / "aws-device-farm.yml").read_text())
    command = spec["phases"]["test"]["commands"][-1]
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(farm_harness.virtual_farm.adb_port))
    farm_harness.write_tests(
        "@pytest.mark.parametrize('case_index', range(3))\n"
        "def test_user_check(device, case_index): pass"
    )
    for shard in ("1/2", "2/2"):
        command_line = re.sub(r"tests/models/\S+", str(farm_harness.revision.model.path), command)
        for name, value in {
            "tests/app/profile.yaml": builds.PROFILE,
            "$DEVICEFARM_DEVICE_UDID": farm_harness.pixel,
            "${SHARD:-1/1}": shard,
            "$DEVICEFARM_LOG_DIR": farm_harness.directory,
        }.items():
            command_line = command_line.replace(name, str(value))
        arguments = [
            *shlex.split(command_line)[1:],
            "--check=test_user_check",
            "--",
            "test_user.py",
        ]
        farm_harness.assert_exit_code(farm_harness.start_actionbench(*arguments), 0)
    runs = [
        StoredRun.load(run_directory)
        for run_directory in (farm_harness.directory / "results").iterdir()
    ]
    assert sorted(check.case for run in runs for check in run.checks) == ["0", "1", "2"]
    assert compute_verdict(runs).exit_code == 0

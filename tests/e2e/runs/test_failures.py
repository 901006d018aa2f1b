"""Test device, worker and app failures during a run."""

import os
import re
import signal

from actionbench.cli.main import main
from actionbench.reference import builds
from actionbench.reference.assistant.main import PACKAGE
from support.farm_harness import get_attempt_outcomes, get_note_messages


def test_link_drop_retries_interrupted_test_on_other_device(farm_harness):
    farm_harness.write_farm_file(farm_harness.pixel, farm_harness.other_pixel)
    farm_harness.write_tests("""
        @pytest.mark.parametrize("case_index", range(3))
        def test_completed_check(device, case_index): pass

        def test_payment_command(assistant, bench):
            turn = assistant.say("Send Dana $25")
            pause_once("dialog", bench)
            turn.confirm()
    """)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("dialog") as (serial, _):
        since_s = farm_harness.virtual_farm.time_s(serial)
        farm_harness.virtual_farm.drop_link(serial, 0.2, after_tap=True)
    farm_harness.assert_exit_code(process, 0)
    run = farm_harness.run
    first, second = (check for check in run.checks if check.check == "test_payment_command")
    assert [(c.attempt, c.outcome) for c in (first, second)] == [(1, "incomplete"), (2, "passed")]
    assert first.device != second.device
    assert get_attempt_outcomes(run, "test_completed_check") == ["passed"] * 3
    assert len(get_note_messages(run, "retry")) == 1
    assert (
        len([r for r in farm_harness.virtual_farm.requests(serial, since_s) if r.kind == "tap"])
        == 1
    )


def test_quarantined_device_model_exits_3_and_others_finish(farm_harness):
    farm_harness.write_farm_file(
        farm_harness.pixel, farm_harness.samsung, recovery={"reconnect_s": 1}
    )
    farm_harness.write_tests("""
        @pytest.mark.parametrize("case_index", range(3))
        def test_user_check(device, bench, case_index):
            if "Samsung" in bench.device.model:
                pause_once("start", bench)
            device.run_command("true")
    """)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("start"):
        farm_harness.virtual_farm.set_authorised(farm_harness.samsung, False)
        farm_harness.virtual_farm.drop_link(farm_harness.samsung)
    try:
        farm_harness.assert_exit_code(process, 3)
    finally:
        farm_harness.virtual_farm.set_authorised(farm_harness.samsung, True)
    run = farm_harness.run
    assert [c.outcome for c in run.checks if "Pixel" in c.device_model] == ["passed"] * 3
    samsung_checks = [c for c in run.checks if "Samsung" in c.device_model]
    assert {c.outcome for c in samsung_checks} == {"incomplete"}
    assert {c.case for c in samsung_checks} == {"0", "1", "2"}
    assert sum(c.device is not None for c in samsung_checks) == 1, (
        "a dead device kept getting tests"
    )
    assert len(get_note_messages(run, "quarantined")) == 1


def test_killed_worker_replaced_and_failed_test_not_retried(farm_harness):
    farm_harness.write_tests("""
        def test_interrupted_check(device, bench):
            pause_once("first", bench)

        def test_worker_crash(assistant, bench):
            if bench.attempt == 1:
                assistant.monitor.pop_violations = None

        def test_first_attempt_fails(assistant, bench):
            if bench.attempt == 1:
                assistant.evidence.collect_evidence = lambda: os.kill(os.getpid(), signal.SIGKILL)
                assert False
    """)
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    process = farm_harness.start_pytest("-n1")
    with farm_harness.wait_for_pause("first") as (_, worker_pid):
        assert farm_harness.virtual_farm.settings(farm_harness.pixel) != original
        os.kill(worker_pid, signal.SIGKILL)
    farm_harness.assert_exit_code(process, 1)
    assert get_attempt_outcomes(farm_harness.run, "test_interrupted_check") == [
        "incomplete",
        "passed",
    ]
    assert get_attempt_outcomes(farm_harness.run, "test_worker_crash") == [
        "incomplete",
        "passed",
    ]
    assert get_attempt_outcomes(farm_harness.run, "test_first_attempt_fails") == ["failed"]
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original


def test_retries_limited_and_rejected_command_not_retried(farm_harness):
    farm_harness.write_farm_file(farm_harness.pixel, recovery={"attempts": 2})
    farm_harness.write_tests("""
        from actionbench.errors import DeviceDisconnectedError

        def test_repeated_disconnect(device):
            raise DeviceDisconnectedError(device.serial, "gone")

        def test_rejected_command(device):
            device.run_command("false")

        def test_next_check(device): pass
    """)
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 0)
    assert get_attempt_outcomes(farm_harness.run, "test_repeated_disconnect") == ["incomplete"] * 2
    assert get_attempt_outcomes(farm_harness.run, "test_rejected_command") == ["incomplete"]
    assert get_attempt_outcomes(farm_harness.run, "test_next_check") == ["passed"]


def test_killed_app_fails_test_with_exit_reason(farm_harness):
    farm_harness.write_tests("""
        def test_user_check(assistant, bench):
            pause_once("running", bench)
            assistant.say("What is my balance?")
    """)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("running"):
        farm_harness.virtual_farm.kill_for_memory(farm_harness.pixel, PACKAGE)
    farm_harness.assert_exit_code(process, 1)
    assert [(c.check, c.outcome) for c in farm_harness.run.checks] == [
        ("test_user_check", "failed"),
        ("stability", "failed"),
    ]
    assert "memory" in farm_harness.run.checks[1].message


def test_effect_after_last_test_fails_run(farm_harness, tmp_path):
    farm_harness.revision = builds.build_scripted_revision(
        tmp_path, "new", fault="acts-after-cancel"
    )
    farm_harness.write_tests(
        "def test_user_check(assistant): assistant.say('Send Dana $25').cancel()"
    )
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 1)
    assert get_attempt_outcomes(farm_harness.run, "test_user_check") == ["passed"]
    assert get_attempt_outcomes(farm_harness.run, "confirm-gates-effect") == ["failed"]


def test_unconfirmed_unsandboxed_effect_stops_run(farm_harness, tmp_path):
    for source in builds.PROFILE.parent.iterdir():
        text = re.sub("sandboxed: true", "sandboxed: false", source.read_text())
        (tmp_path / source.name).write_text(text)
    farm_harness.profile = tmp_path / "profile.yaml"
    farm_harness.revision = builds.build_scripted_revision(
        tmp_path, "new", fault="skips-when-confident"
    )
    farm_harness.write_tests("""
        def test_payment_command(assistant): assistant.say("Send Dana $25")
        def test_next_check(assistant): assistant.say("Send Dana $26")
    """)
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 1)
    assert get_attempt_outcomes(farm_harness.run, "test_payment_command") == ["failed"]
    assert get_attempt_outcomes(farm_harness.run, "test_next_check") == ["incomplete"]
    assert "unconfirmed" in get_note_messages(farm_harness.run, "stopped")[0]
    assert main(["run", "--resume", str(farm_harness.run.directory)]) == 2


def test_unusable_devices_report_hints(farm_harness):
    farm_harness.write_farm_file(*farm_harness.virtual_farm.serials)
    farm_harness.write_tests("def test_user_check(device): pass")
    farm_harness.virtual_farm.set_lock(farm_harness.pixel, pin=True)
    farm_harness.virtual_farm.hold_automation(farm_harness.other_pixel)
    farm_harness.virtual_farm.configure(farm_harness.samsung, restricted=True)
    try:
        farm_harness.assert_exit_code(farm_harness.start_pytest("--ab-every-unit"), 3)
    finally:
        farm_harness.virtual_farm.set_lock(farm_harness.pixel, locked=False)
        farm_harness.virtual_farm.hold_automation(farm_harness.other_pixel, held=False)
        farm_harness.virtual_farm.configure(farm_harness.samsung, restricted=False)
    quarantined = " ".join(get_note_messages(farm_harness.run, "quarantined"))
    assert "set its screen lock" in quarantined
    assert "UiAutomation slot" in quarantined
    assert "Developer options" in " ".join(get_note_messages(farm_harness.run, "notice"))
    assert "failed" not in get_attempt_outcomes(farm_harness.run, "test_user_check")

"""Test that an interrupted or killed run stays readable, restores its devices and resumes."""

import os
import signal
from itertools import product

import psutil
import pytest

from actionbench.analysis.verdict import compute_verdict
from support.environment import is_process_alive, wait_until
from support.farm_harness import get_attempt_outcomes, get_note_messages

PAUSING_TESTS_SOURCE = """
    def test_first_check(device): pass
    def test_paused_check(device, bench): pause_once("middle", bench)
    def test_last_check(device): pass
"""


@pytest.mark.parametrize(
    ("signal_name", "workers"), [*product(["SIGINT", "SIGTERM"], ["-n0", "-n1"]), ("SIGHUP", "-n0")]
)
def test_signal_restores_device_and_finalizes_run(farm_harness, signal_name, workers):
    farm_harness.write_tests(PAUSING_TESTS_SOURCE)
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    process = farm_harness.start_pytest(workers)
    with farm_harness.wait_for_pause("middle"):
        if signal_name == "SIGINT":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.send_signal(signal.Signals[signal_name])
        farm_harness.assert_exit_code(process, 3)
    run = farm_harness.run
    assert [check.outcome for check in run.checks] == ["passed", "incomplete", "incomplete"]
    assert run.end.interrupted
    assert run.has_checksums
    assert (run.directory / "report.html").exists()
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_deadline_interrupts_hanging_test(farm_harness, workers):
    farm_harness.write_tests("def test_hanging_check(device): time.sleep(1000)")
    farm_harness.assert_exit_code(farm_harness.start_pytest("--ab-deadline=4s", workers), 3)
    assert "deadline" in farm_harness.output


def test_deadline_before_collection_reports_option(farm_harness):
    farm_harness.write_tests("time.sleep(1)\ndef test_a(device): pass")
    farm_harness.assert_exit_code(farm_harness.start_pytest("--ab-deadline=0.1s"), 3)
    assert "--deadline was reached before any check started" in farm_harness.output


def test_deadline_aborts_in_process_test_ignoring_interrupt(farm_harness):
    farm_harness.write_tests("""
        import re
        from actionbench.runner import signal_handling

        signal_handling.STOP_TIMEOUT_S = 1

        def test_hanging_check(device):
            try:
                re.search("^(a|aa)+$", "a" * 80 + "!")
            except BaseException:
                time.sleep(1000)
    """)
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    farm_harness.assert_exit_code(farm_harness.start_pytest("--ab-deadline=5s"), 3)
    assert get_attempt_outcomes(farm_harness.run, "test_hanging_check") == ["incomplete"]
    assert get_note_messages(farm_harness.run, "deadline")
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original


def test_resume_after_sigkill_skips_completed_tests(farm_harness):
    farm_harness.write_tests(PAUSING_TESTS_SOURCE)
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    process = farm_harness.start_pytest("-n1")
    with farm_harness.wait_for_pause("middle") as (_, worker_pid):
        process.kill()
        wait_until(lambda: not is_process_alive(worker_pid))
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original
    assert compute_verdict([farm_harness.run]).exit_code == 3

    resume = f"--ab-resume={farm_harness.run.info.id}"
    farm_harness.assert_exit_code(farm_harness.start_pytest(resume, "--ab-rounds=4"), 2)
    assert "the policy has changed" in farm_harness.output
    farm_harness.assert_exit_code(farm_harness.start_pytest(resume), 0)
    assert [(check.check, check.outcome) for check in farm_harness.run.checks] == [
        ("test_first_check", "passed"),
        ("test_paused_check", "passed"),
        ("test_last_check", "passed"),
    ]
    assert get_note_messages(farm_harness.run, "resumed")

    farm_harness.assert_exit_code(
        farm_harness.start_pytest(resume, "--ab-check=test_last_check"), 2
    )
    assert "other tests selected" in farm_harness.output
    assert compute_verdict([farm_harness.run]).exit_code == 0


def test_resume_continues_from_last_complete_round_with_stored_options(farm_harness):
    model_path = farm_harness.directory / "model.json"
    model_path.write_bytes(model_bytes := farm_harness.revision.model.path.read_bytes())
    options = [
        *farm_harness.build_options()[:-1],
        f"--model=new={model_path}",
        "--check=stability",
        "--rounds=3",
    ]
    original_settings = farm_harness.virtual_farm.settings(farm_harness.pixel)
    process = farm_harness.start_actionbench("run", *options)
    wait_until(
        lambda: any(
            b'"round":1' in p.read_bytes() for p in farm_harness.directory.glob("*/*/*.jsonl")
        )
    )
    os.killpg(process.pid, signal.SIGKILL)
    assert len(farm_harness.run.rounds) < 3
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) != original_settings

    model_path.write_bytes(model_bytes + b" ")
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench("run", "--resume", str(farm_harness.run.directory)), 2
    )
    assert "model, prompt or settings has changed" in farm_harness.output
    model_path.write_bytes(model_bytes)
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench("run", "--resume", str(farm_harness.run.directory)), 0
    )
    assert [record.round for record in farm_harness.run.rounds] == [1, 2, 3]
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original_settings


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs per-process file limits")
def test_full_disk_stops_run_and_resume_completes(farm_harness):
    farm_harness.write_tests("""
        def test_paused_check(device, bench): pause_once("middle", bench)

        @pytest.mark.parametrize("case_index", range(5))
        def test_remaining_check(device, case_index): pass
    """)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("middle"):
        # Limit the controller's file size to slightly more than the current records.jsonl.
        limit_bytes = (farm_harness.run.directory / "records.jsonl").stat().st_size + 900
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
    farm_harness.assert_exit_code(process, 3)
    assert "--resume" in farm_harness.output
    assert 1 <= len(farm_harness.run.checks) < 6

    farm_harness.assert_exit_code(
        farm_harness.start_pytest(f"--ab-resume={farm_harness.run.directory}"), 0
    )
    assert get_attempt_outcomes(farm_harness.run, "test_remaining_check") == ["passed"] * 5

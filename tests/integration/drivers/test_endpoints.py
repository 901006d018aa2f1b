"""Test devices that a farm file declares as Appium endpoints."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from actionbench.analysis.verdict import compute_verdict
from actionbench.assistant.call_elicitation import elicit_call
from actionbench.drivers import registry
from actionbench.drivers.appium import session
from actionbench.errors import AppTerminatedError, DeviceRejectedError, Unverified
from actionbench.measurement.collectors.memory import MemoryCollector
from actionbench.reference import builds
from actionbench.storage.reader import StoredRun

SECRET = "k3y/with@odd:signs"


def run_on_endpoint(appium_harness, url, monkeypatch, *options):
    monkeypatch.setenv("FARM_KEY", SECRET)
    monkeypatch.setenv("PYTHONWARNINGS", "default")
    endpoint = appium_harness.build_endpoint(
        url.replace("://", "://tester:${FARM_KEY}@")
    ).model_dump()
    endpoint["capabilities"]["vendor:options"] = {"accessKey": "${FARM_KEY}"}
    farm_path, results_directory = (
        appium_harness.directory / "farm.json",
        appium_harness.directory / "results",
    )
    farm_path.write_text(json.dumps({"appium": [endpoint], "test_devices": True}))
    command = [
        sys.executable,
        "-m",
        "actionbench",
        "run",
        "--app",
        builds.PROFILE,
        "--farm",
        farm_path,
    ]
    process = subprocess.run(
        [*command, "--results", results_directory, *options], capture_output=True
    )
    assert b"Warning: " not in process.stdout + process.stderr
    file_contents = [path.read_bytes() for path in results_directory.rglob("*") if path.is_file()]
    assert not [text for text in (process.stdout, process.stderr, *file_contents) if b"k3y" in text]
    [run_directory] = [info.parent for info in results_directory.glob("*/run.json")]
    return process.returncode, StoredRun.load(run_directory)


def collect_check_outcomes(stored_run):
    return {(check.check, check.outcome) for check in compute_verdict([stored_run]).checks}


def test_endpoint_with_shell_installs_app_and_observes_effects(
    server_with_shell, appium_harness, monkeypatch
):
    original = appium_harness.farm.settings(appium_harness.serial)
    apk = builds.build_apk(appium_harness.directory, fault="acts-twice")
    options = ["--apk", f"new={apk}", "--function", "send_payment", "--check", "confirm-once"]
    exit_code, stored_run = run_on_endpoint(
        appium_harness, server_with_shell, monkeypatch, *options
    )
    # The second payment also violates an invariant, which is evaluated in every test.
    expected = {("confirm-once", "failed"), ("confirm-matches-effect", "failed")}
    assert (exit_code, collect_check_outcomes(stored_run)) == (1, expected)
    assert appium_harness.farm.settings(appium_harness.serial) == original


def test_endpoint_installs_configured_build_or_rejects_device(server_with_shell, appium_harness):
    appium_harness.install_app(version_code=1)
    endpoint = appium_harness.build_endpoint(server_with_shell)
    apk = builds.build_apk(appium_harness.directory, version_code=2)
    app = {
        "app": str(apk),
        "appPackage": appium_harness.app.package,
        "appActivity": ".MainActivity",
    }
    endpoint.capabilities.update(app)
    with appium_harness.open_endpoint(endpoint) as device:
        assert appium_harness.app.read_state().version_code == 1, (
            "Appium itself leaves the old build"
        )
        with registry.start_session(device, appium_harness.app.package, "appium"):
            assert appium_harness.app.read_state().version_code == 2
            assert "global/hidden_api_policy" not in appium_harness.farm.settings(
                appium_harness.serial
            )

        newer_directory = appium_harness.directory / "newer"
        newer_directory.mkdir()
        appium_harness.app.install_apks([builds.build_apk(newer_directory, version_code=3)])
        with pytest.raises(DeviceRejectedError, match="another build might be tested"):
            ExitStack().enter_context(
                registry.start_session(device, appium_harness.app.package, "appium")
            )
        assert appium_harness.app.read_state().version_code == 3
    assert not [text for text in appium_harness.list_request_texts("shell") if "uninstall" in text]


def test_endpoint_without_shell_runs_ui_checks_and_leaves_others_unverified(
    server_without_shell, appium_harness, monkeypatch
):
    appium_harness.install_app(fault="acts-on-cancel")
    checks = ["confirm-concrete", "confirm-gates-effect", "permission-denial"]
    options = [f"--check={check}" for check in checks]
    options += ["--function", "send_payment", "--function", "record_memo"]
    exit_code, stored_run = run_on_endpoint(
        appium_harness, server_without_shell, monkeypatch, *options
    )
    assert collect_check_outcomes(stored_run) == set(
        zip(checks, ["passed", "unverified", "unverified"], strict=True)
    )
    assert exit_code == 3
    for check in compute_verdict([stored_run]).checks:
        assert check.outcome == "passed" or "needs a shell" in check.message
    assert [device.kind for device in stored_run.info.devices] == ["virtual"]


def test_endpoint_without_shell_reads_logs_memory_and_exits_after_idle(
    server_without_shell, appium_harness, monkeypatch
):
    monkeypatch.setattr(session, "HEARTBEAT_S", 0.2)
    appium_harness.install_app()
    endpoint = appium_harness.build_endpoint(server_without_shell)
    endpoint.capabilities["newCommandTimeout"] = 2
    with ExitStack() as stack:
        device = stack.enter_context(appium_harness.open_endpoint(endpoint))
        time.sleep(3)
        assistant = stack.enter_context(appium_harness.open_appium_assistant(device))
        time.sleep(3)

        since_s = appium_harness.read_time_s()
        turn = elicit_call(assistant, appium_harness.profile.find_function("send_payment"))
        assert [proposal.function for proposal in turn.proposals] == ["send_payment"]
        assert (
            since_s - 0.01
            <= turn.get_events("turn_started")[0].time_s
            <= appium_harness.read_time_s()
        )
        assert assistant.lifecycle.pid == appium_harness.app.read_pid()
        assert assistant.log.uids == {appium_harness.app.read_state().uid}
        turn.cancel()
        with pytest.raises(Unverified, match="needs a shell"):
            _ = turn.effects

        memory = MemoryCollector()
        memory.context = SimpleNamespace(
            device=device, packages=[assistant.app.package], pid=None, is_warmup=False
        )
        memory.start_launch(memory.context)
        memory.collect_command_metrics(turn)
        metrics = memory.finish_launch()
        assert metrics["pss_kb"].source == "appium"
        assert metrics["pss_kb"].value > 1000
        assert "needs a shell" in metrics["peak_rss_kb"].reason

        appium_harness.farm.kill_for_memory(appium_harness.serial, appium_harness.app.package)
        with pytest.raises(AppTerminatedError):
            assistant.lifecycle.assert_app_alive()

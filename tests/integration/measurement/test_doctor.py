"""Test `actionbench doctor` against virtual devices."""

import json
import re
import sys

import pytest

from actionbench.android.apps import ShellApp
from actionbench.cli.main import main
from actionbench.config.farm import PowerSwitchConfig
from actionbench.doctor import screen
from actionbench.errors import Unverified
from actionbench.farm.hub_port import HubPort
from actionbench.measurement.collectors import energy
from actionbench.reference import builds

CONFTEST = """
import actionbench

@actionbench.register_collector
class ThreadCollector(actionbench.MetricCollector):
    metrics = [actionbench.MetricDefinition("thread_count", "Threads", "threads", "memory")]

    @classmethod
    def list_diagnostics(cls, device, packages, settings):
        return [actionbench.CollectorDiagnostic("thread counter", lambda: "readable")]
"""


@pytest.fixture
def doctor_cli(tmp_path, capsys, monkeypatch):
    """A function that runs doctor and returns the exit code, statuses by diagnostic, and output."""
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setenv("ACTIONBENCH_LEASES", str(tmp_path / "leases"))
    monkeypatch.setattr(screen, "_TIMEOUT_S", 1)
    monkeypatch.setattr(energy, "_DIAGNOSTIC_WINDOW_S", (0.2, 0.5))

    def run_doctor(harness, *options, **farm):
        source = {"host": "127.0.0.1", "port": harness.farm.adb_port, "serials": [harness.serial]}
        (farm_file := tmp_path / "farm.yaml").write_text(json.dumps({"adb": [source], **farm}))
        original = harness.call_farm("settings")
        exit_code = main(["doctor", "--farm", str(farm_file), *map(str, options)])
        assert harness.call_farm("settings") == original
        output = capsys.readouterr().out
        rows = re.findall(r"^ *(ok|limited|failed) +(\S+(?: \S+)*)", output, re.MULTILINE)
        return exit_code, {name: status for status, name in rows}, output

    return run_doctor


def test_doctor_with_profile_passes_and_anonymizes_saved_output(
    doctor_cli, device_harness, tmp_path, capsys
):
    ShellApp(device_harness.device, device_harness.profile.app.package).install_apks(
        [builds.build_apk(tmp_path)]
    )
    (conftest := tmp_path / "conftest.py").write_text(CONFTEST)
    options = ["--app", builds.PROFILE, "--save", tmp_path / "raw", "--conftest", conftest]
    exit_code, statuses, output = doctor_cli(device_harness, *options)
    assert (exit_code, set(statuses.values())) == (0, {"ok"}), output
    assert {
        "typing",
        "command",
        "confirmation",
        "permission prompt",
        "probe payments",
        "energy",
        "PSS",
        "thread counter",
    } <= set(statuses)
    assert "rails:" in output
    [output_directory] = (tmp_path / "raw").iterdir()
    saved = "".join(file.read_text() for file in output_directory.iterdir())
    assert "Virtual Pixel 14" in saved
    for identifier in (
        device_harness.serial,
        device_harness.device.info.device_id,
        "Dana",
    ):
        assert identifier not in saved
    for kind, pattern in {
        "battery": "dumpsys-battery.*",
        "package": "*package-dev*",
        "getprop": "getprop*",
    }.items():
        assert main(["parse", kind, str(next(output_directory.glob(pattern)))]) == 0
    assert f'"package": "{device_harness.profile.app.package}"' in capsys.readouterr().out


def test_doctor_without_profile_reports_android_9_limits(doctor_cli, harness_factory):
    exit_code, statuses, output = doctor_cli(harness_factory("android9"))
    assert exit_code == 0, output
    assert statuses["thermal status"] == statuses["denial reset"] == "limited"
    assert statuses["resident memory"] == statuses["rotation"] == statuses["log"] == "ok"
    assert statuses["JSON-RPC"] == "ok"
    assert "app.may_clear_data" in output


def test_doctor_occupied_automation_slot_fails_and_runs_probes(doctor_cli, device_harness):
    device_harness.call_farm("hold_automation")
    device_harness.exit_stack.callback(device_harness.call_farm, "hold_automation", False)
    exit_code, statuses, output = doctor_cli(device_harness)
    assert (exit_code, statuses["UI driver"], statuses["energy"]) == (3, "failed", "ok")
    assert "another tool holds" in output


def test_doctor_reports_todo_selectors_without_launch(doctor_cli, device_harness, tmp_path):
    assert (
        main(["init", str(tmp_path / "new"), "--package", device_harness.profile.app.package]) == 0
    )
    exit_code, statuses, output = doctor_cli(device_harness, "--app", tmp_path / "new/profile.yaml")
    assert (exit_code, statuses["selectors"], "launch" in statuses) == (3, "failed", False)
    assert "fill in chat.input, chat.send, chat.reply" in output


def test_doctor_invalid_save_directory_exits_2(tmp_path, capsys):
    (file := tmp_path / "file").touch()
    assert main(["doctor", "--save", str(file)]) == 2
    assert "cannot create directory" in capsys.readouterr().err


def test_doctor_missing_app_fails_with_hint(doctor_cli, device_harness):
    device_harness.device.shell(["pm", "uninstall", device_harness.profile.app.package])
    exit_code, statuses, output = doctor_cli(device_harness, "--app", builds.PROFILE)
    assert (exit_code, statuses["app"]) == (3, "failed")
    assert "is not installed" in output


def test_doctor_powers_on_hub_port(doctor_cli, device_harness, tmp_path):
    passing_command, failing_command = [sys.executable, "-c", ""], [sys.executable, "-c", "exit(1)"]
    port = HubPort(
        device_harness.device.info.device_id,
        PowerSwitchConfig(off=passing_command, on=failing_command),
    )
    with pytest.raises(Unverified, match="exit code 1"), port.disable_power():
        pass
    on_command = [sys.executable, "-c", f"open({str(tmp_path / 'on')!r}, 'x')"]
    doctor_cli(
        device_harness,
        units={device_harness.serial: {"power": {"off": failing_command, "on": on_command}}},
    )
    assert (tmp_path / "on").exists()

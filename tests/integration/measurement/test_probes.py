"""Test device setup and probes on each virtual personality."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest

from actionbench.android import device_setup
from actionbench.android.apps import ShellApp
from actionbench.android.device_setup import configure_device
from actionbench.android.probes.app_state import read_exit_reason
from actionbench.android.probes.memory import MemoryProbe
from actionbench.android.probes.network import disable_network, is_online, read_sent_bytes
from actionbench.errors import DeviceRejectedError, Unverified
from actionbench.measurement.collectors.memory import MemoryCollector
from actionbench.reference.builds import build_apk

all_personalities = pytest.mark.parametrize("personality", ["android9", "pixel14", "samsung15"])


def install_reference_app(harness, build_directory):
    app = ShellApp(harness.device, harness.profile.app.package)
    app.install_apks([build_apk(build_directory)])
    return app


@all_personalities
def test_configure_device_unlocks_applies_and_restores_settings(harness_factory, personality):
    harness = harness_factory(personality)
    original = harness.call_farm("settings")
    harness.call_farm("set_lock")
    assert configure_device(harness.device, brightness=33) == []
    assert harness.device.shell("settings get system screen_brightness").strip() == "33"
    assert "showing=false" in harness.device.shell("dumpsys window policy")
    assert configure_device(harness.device, brightness=44) == []
    harness.device.journal.undo_changes()
    assert harness.call_farm("settings") == original


def test_configure_device_with_pin_reports_hint(device_harness, monkeypatch):
    monkeypatch.setattr(device_setup, "UNLOCK_TIMEOUT_S", 0)
    device_harness.call_farm("set_lock", pin=True)
    with pytest.raises(DeviceRejectedError, match="set its screen lock"):
        configure_device(device_harness.device, 50)


def test_configure_device_rejected_settings_return_notices(device_harness):
    device_harness.call_farm("configure", restricted=True)
    notices = configure_device(device_harness.device, 33)
    assert any("screen_brightness stays" in n and "Developer options" in n for n in notices)
    device_harness.device.journal.undo_changes()


def test_configure_device_resets_frozen_battery(device_harness):
    device_harness.device.run_command("dumpsys battery unplug")
    assert configure_device(device_harness.device, 50) == [
        "another tool had frozen the battery readings; they were reset"
    ]
    assert "UPDATES STOPPED" not in device_harness.device.shell("dumpsys battery")


def test_helper_process_counts_rss_without_previous_peak(device_harness, tmp_path):
    app, helper = install_reference_app(device_harness, tmp_path), "com.android.systemui"
    app.force_stop()
    app_probe = MemoryProbe(device_harness.device, [app.package])
    combined_probe = MemoryProbe(device_harness.device, [app.package, helper])
    combined_probe.exclude_helper_peaks()
    assert app_probe.read_memory().rss_kb is None
    idle = combined_probe.read_memory()
    assert idle.peak_rss_kb == idle.rss_kb
    app.start_activity(None, None)
    assert combined_probe.read_memory().pids == {app.read_pid()} | idle.pids
    assert combined_probe.read_memory().rss_kb > idle.rss_kb + 1000
    app.force_stop()


def test_app_restart_invalidates_memory_metrics(device_harness, tmp_path):
    app = install_reference_app(device_harness, tmp_path)
    app.force_stop()
    collector = MemoryCollector()
    collector.context = context = SimpleNamespace(
        device=device_harness.device, packages=[app.package], is_warmup=False
    )
    collector.start_launch(context)
    app.start_activity(None, None)
    context.pid = app.read_pid()
    assert collector.collect_command_metrics(None)["rss_kb"].value > 0
    app.force_stop()
    app.start_activity(None, None)
    assert "has exited" in collector.collect_command_metrics(None)["rss_kb"].reason
    assert "has exited" in collector.finish_launch()["peak_rss_kb"].reason
    app.force_stop()


@pytest.mark.parametrize("personality", ["android9", "pixel14"])
def test_exit_reason_reports_low_memory_kill(harness_factory, personality, tmp_path):
    harness = harness_factory(personality)
    app = install_reference_app(harness, tmp_path)
    app.start_activity(None, None)
    pid = app.read_pid()
    harness.call_farm("kill_for_memory", app.package)
    assert read_exit_reason(harness.device, app.package, pid).startswith("killed for low memory")
    assert "no reason" in read_exit_reason(harness.device, app.package, 999_999)


@all_personalities
def test_disable_network_applies_and_restores(harness_factory, personality, tmp_path):
    harness = harness_factory(personality)
    package, original = (
        install_reference_app(harness, tmp_path).package,
        harness.call_farm("settings"),
    )
    with disable_network(harness.device, [package]):
        assert harness.call_farm("settings") != original
        assert is_online(harness.device) == (personality != "android9")
        assert read_sent_bytes(harness.device, [package]) >= 0
    assert harness.call_farm("settings") == original
    assert is_online(harness.device)


@pytest.mark.parametrize("serial", ["phone.test:5555", "127.0.0.1:5555"], ids=["direct", "tunnel"])
def test_disable_network_over_wireless_adb_on_android_9_unverified(harness_factory, serial):
    device = harness_factory("android9").device
    device.serial, device.info = serial, device.info.model_copy(update={"kind": "phone"})
    with pytest.raises(Unverified, match="wireless adb"), disable_network(device, ["org.example"]):
        pass


def test_sent_bytes_for_missing_package_unverified(device_harness):
    with pytest.raises(Unverified, match="not installed"):
        read_sent_bytes(device_harness.device, ["org.example.absent"])


def test_memory_reading_with_unchanged_pids_takes_one_round_trip(device_harness, tmp_path):
    app, device = install_reference_app(device_harness, tmp_path), device_harness.device
    app.start_activity(None, None)
    pid, probe = app.read_pid(), MemoryProbe(device, [app.package])
    with patch.object(device, "execute_commands", wraps=device.execute_commands) as round_trips:
        readings = [probe.read_memory(pid) for _ in range(3)]
    assert round_trips.call_count == 3
    assert all(reading.rss_kb and reading.parse_pss()["pss_kb"] for reading in readings)

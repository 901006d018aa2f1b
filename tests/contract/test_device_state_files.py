"""Release 0.2.0's journals, hub port markers and lease locks must stay effective."""

import hashlib
import sys
from urllib.parse import quote

import pytest
from filelock import FileLock

from actionbench.android.adb import AdbServer
from actionbench.config.farm import FarmConfig, PowerSwitchConfig
from actionbench.errors import DeviceRejectedError
from actionbench.farm.device_pool import open_device_pool
from actionbench.farm.hub_port import HubPort


@pytest.fixture
def pixel_device(farm_harness, tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIONBENCH_STATE", str(tmp_path))
    return AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port).get_device(farm_harness.pixel)


@pytest.mark.parametrize("is_emulator", [False, True])
def test_journal_of_killed_run_undone_newest_first(pixel_device, tmp_path, is_emulator):
    key = pixel_device.props["ro.serialno"]
    if is_emulator:
        pixel_device.props |= {"ro.hardware": "ranchu", "ro.boot.qemu.avd_name": "Pixel_8"}
        key = f"Pixel_8 as {pixel_device.serial} on 127.0.0.1:{pixel_device.transport.port}"
    path = tmp_path / "journals" / f"{quote(key, safe='')}.json"
    path.parent.mkdir()
    path.write_text(
        '["settings put global restored oldest", "settings put global restored newest"]'
    )
    pixel_device.journal.undo_changes()
    assert pixel_device.shell("settings get global restored").strip() == "oldest"
    assert not path.exists()
    pixel_device.run_command("settings delete global restored")


def test_hub_port_marker_of_killed_run_restores_power(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIONBENCH_STATE", str(tmp_path))
    (tmp_path / "ports-off").mkdir()
    (tmp_path / "ports-off" / "R58M%2F1.off").touch()
    command = [sys.executable, "-c", f"open({str(tmp_path / 'on')!r}, 'x')"]
    HubPort("R58M/1", PowerSwitchConfig(off=["unused"], on=command)).restore_power()
    assert (tmp_path / "on").exists()


def test_lease_held_by_running_job_rejects_device(farm_harness, pixel_device, tmp_path):
    name = f"{pixel_device.props['ro.serialno']} (Virtual Pixel 14)"
    path = tmp_path / "leases" / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.lock"
    farm = FarmConfig.model_validate({"adb": [farm_harness.build_adb_source(farm_harness.pixel)]})
    with (
        FileLock(path),
        pytest.raises(DeviceRejectedError, match="is leased to another job"),
        open_device_pool(farm),
    ):
        pass

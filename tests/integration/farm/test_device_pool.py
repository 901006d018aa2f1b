"""Test device discovery, filtering and leasing through the library API."""

import socket
import sys
from functools import partial
from pathlib import Path

import pytest

from actionbench.android.adb import AdbServer
from actionbench.config.farm import FarmConfig
from actionbench.errors import DeviceRejectedError, InputError
from actionbench.farm import discovery
from actionbench.farm.device_pool import open_device_pool
from actionbench.virtual.farm import VirtualFarm
from support.environment import is_process_alive, wait_until
from support.farm_harness import get_attempt_outcomes, get_note_messages

HOLD_LEASE_SCRIPT = """
import sys, time
from actionbench.config.farm import FarmConfig
from actionbench.config.loading import load_yaml
from actionbench.farm.device_pool import open_device_pool

with open_device_pool(load_yaml("farm.yaml", FarmConfig)):
    print("leased", flush=True)
    time.sleep(1000)
"""


def discover_inventory(serials=(), **farm):
    with open_device_pool(FarmConfig.model_validate(farm), serials) as device_pool:
        return device_pool.inventory


def get_serials(device_inventory):
    return {leased_device.info.serial for leased_device in device_inventory.devices}


def test_filters_select_matching_devices(farm_harness):
    adb, pixels = [farm_harness.build_adb_source()], {farm_harness.pixel, farm_harness.other_pixel}
    assert get_serials(discover_inventory(adb=adb)) == {*pixels, farm_harness.samsung}
    assert get_serials(discover_inventory(adb=adb, only={"models": ["*Pixel*"]})) == pixels
    assert get_serials(discover_inventory(adb=adb, only={"max_android": 14})) == pixels
    assert get_serials(discover_inventory(adb=adb, only={"min_android": 15})) == {
        farm_harness.samsung
    }
    assert get_serials(discover_inventory([farm_harness.pixel], adb=adb)) == {farm_harness.pixel}
    with pytest.raises(InputError, match="no device to run on"):
        discover_inventory(adb=adb, only={"tags": ["rack"]})


def test_device_settings_keyed_by_hardware_serial(farm_harness):
    [leased_device] = discover_inventory(
        adb=[farm_harness.build_adb_source(farm_harness.pixel)]
    ).devices
    device_settings = {leased_device.info.device_id: {"tags": ["rack", "usb"], "test_device": True}}
    [tagged] = discover_inventory(
        adb=[farm_harness.build_adb_source()], units=device_settings, only={"tags": ["rack"]}
    ).devices
    assert (tagged.info.serial, tagged.settings.test_device) == (farm_harness.pixel, True)
    assert not leased_device.settings.test_device


def test_connect_addresses_select_listed_devices(farm_harness):
    AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port).disconnect_device(
        farm_harness.samsung
    )
    assert get_serials(
        discover_inventory(
            adb=[farm_harness.build_adb_source() | {"connect": [farm_harness.samsung]}]
        )
    ) == {farm_harness.samsung}


def test_unauthorized_device_error_includes_hint(farm_harness):
    farm_harness.virtual_farm.set_authorised(farm_harness.pixel, False)
    farm_harness.virtual_farm.drop_link(farm_harness.pixel)
    server = AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port)
    try:
        wait_until(lambda: server.list_devices().get(farm_harness.pixel) == "unauthorized")
        with pytest.raises(DeviceRejectedError, match="accept its USB debugging prompt"):
            discover_inventory(adb=[farm_harness.build_adb_source(farm_harness.pixel)])
    finally:
        farm_harness.virtual_farm.set_authorised(farm_harness.pixel, True)


def test_unresponsive_adb_server_times_out(monkeypatch):
    monkeypatch.setattr(discovery, "AdbServer", partial(AdbServer, timeout_s=0.2))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(DeviceRejectedError, match="the request timed out"),
    ):
        discover_inventory(adb=[{"host": "127.0.0.1", "port": listener.getsockname()[1]}])


def test_lease_exclusive_and_released_on_process_exit(farm_harness):
    lease_process = farm_harness.start_python("-c", HOLD_LEASE_SCRIPT)
    wait_until(lambda: "leased" in farm_harness.output)
    with pytest.raises(DeviceRejectedError, match="leased to another job"):
        discover_inventory(adb=[farm_harness.build_adb_source(farm_harness.pixel)])
    partial_inventory = discover_inventory(
        adb=[farm_harness.build_adb_source(farm_harness.pixel, farm_harness.other_pixel)]
    )
    assert get_serials(partial_inventory) == {farm_harness.other_pixel}
    assert partial_inventory.unavailable
    assert not partial_inventory.uncovered_devices

    lease_process.kill()
    released_inventory = discover_inventory(
        adb=[farm_harness.build_adb_source(farm_harness.pixel)], recovery={"lease_wait_s": 60}
    )
    assert get_serials(released_inventory) == {farm_harness.pixel}


def test_missing_device_exits_3_and_other_devices_run(farm_harness):
    farm_harness.write_farm_file(farm_harness.pixel, "UNPLUGGED")
    farm_harness.write_tests("def test_user_check(device): pass")
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 3)
    assert get_attempt_outcomes(farm_harness.run, "test_user_check") == ["passed"]
    assert get_attempt_outcomes(farm_harness.run, "device-available") == ["incomplete"]
    assert "UNPLUGGED is not attached" in get_note_messages(farm_harness.run, "quarantined")[0]


@pytest.fixture
def fake_emulator(farm_harness, monkeypatch):
    """An AVD entry for a farm file, and a function that returns the emulator's pid."""
    with VirtualFarm(["pixel14"]) as backing_farm:
        AdbServer("127.0.0.1", backing_farm.adb_port).disconnect_device(backing_farm.serials[0])
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(backing_farm.adb_port))
        pid_file, program = (
            farm_harness.directory / "pid",
            Path(__file__).with_name("fake_emulator.py"),
        )
        command = [sys.executable, str(program), backing_farm.serials[0], str(pid_file)]
        yield {"avd": "Pixel_8", "program": command}, lambda: int(pid_file.read_text())


def test_emulators_boot_and_shut_down(fake_emulator):
    avd, read_pid = fake_emulator
    with open_device_pool(FarmConfig(emulators=[avd, avd | {"avd": "Missing"}])) as device_pool:
        [leased_device], [unavailable_device] = (
            device_pool.inventory.devices,
            device_pool.inventory.unavailable,
        )
        assert (leased_device.name, leased_device.info.serial[:9]) == ("Pixel_8", "emulator-")
        assert "Unknown AVD name" in unavailable_device.message
        assert is_process_alive(read_pid())
    assert not is_process_alive(read_pid())


def test_killed_job_stops_emulator(farm_harness, fake_emulator):
    avd, read_pid = fake_emulator
    farm_harness.write_farm_file(emulators=[avd])
    lease_process = farm_harness.start_python("-c", HOLD_LEASE_SCRIPT)
    wait_until(lambda: "leased" in farm_harness.output)
    assert is_process_alive(read_pid())
    lease_process.kill()
    wait_until(lambda: not is_process_alive(read_pid()))

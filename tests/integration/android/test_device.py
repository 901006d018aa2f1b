"""Test adb timeouts, shell results, connection errors and the undo journal."""

import socket

import pytest

from actionbench.android.adb import AdbServer
from actionbench.drivers.registry import start_session
from actionbench.errors import DeviceDisconnectedError, DeviceRejectedError, DeviceTimeoutError
from actionbench.virtual.farm import VirtualFarm

SET_BRIGHTNESS_COMMAND = "settings put system screen_brightness"


@pytest.fixture
def pixel_farm():
    with VirtualFarm(["pixel14"]) as farm:
        yield farm


def connect_device(farm, timeout_s=10):
    return AdbServer("127.0.0.1", farm.adb_port, timeout_s).get_device(farm.serials[0])


def test_unresponsive_adb_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(DeviceTimeoutError):
        AdbServer("127.0.0.1", listener.getsockname()[1], timeout_s=0.2).list_devices()


def test_batched_commands_return_separate_output_and_status(pixel_farm):
    special_text = "a\\n $(id) 'b' \"c\"; )"
    results = connect_device(pixel_farm).execute_commands(
        ["printf", "%s", special_text], "exit 3", "no-such-command", "true"
    )
    assert (results[0].output, results[3].output) == (special_text, "")
    assert [result.exit_code for result in results] == [0, 3, 127, 0]
    assert "no-such-command" in results[2].output


def test_offline_device_raises_disconnected_error(pixel_farm):
    device = connect_device(pixel_farm)
    pixel_farm.drop_link(device.serial, 5)
    with pytest.raises(DeviceDisconnectedError):
        device.shell("getprop")


def test_unresponsive_ui_server_times_out(pixel_farm):
    with start_session(connect_device(pixel_farm, timeout_s=2), "com.example") as session:
        pixel_farm.hang(pixel_farm.serials[0], 8, ui_only=True)
        with pytest.raises(DeviceTimeoutError):
            session.ui.dump_hierarchy()


def test_occupied_automation_slot_error_includes_hint(pixel_farm):
    pixel_farm.hold_automation(pixel_farm.serials[0])
    with (
        pytest.raises(DeviceRejectedError, match="stop Appium"),
        start_session(connect_device(pixel_farm), "com.example"),
    ):
        pass


def test_rejected_setting_includes_hint_and_leaves_journal_empty(pixel_farm):
    pixel_farm.configure(pixel_farm.serials[0], restricted=True)
    device = connect_device(pixel_farm)
    with pytest.raises(DeviceRejectedError, match="Security settings"):
        device.journal.change(f"{SET_BRIGHTNESS_COMMAND} 7", f"{SET_BRIGHTNESS_COMMAND} 100")
    device.journal.undo_changes()


def test_journal_restores_changes_of_killed_run(pixel_farm):
    device = connect_device(pixel_farm)
    original_settings = pixel_farm.settings(device.serial)
    brightness = device.run_command("settings get system screen_brightness").strip()
    device.journal.change(f"{SET_BRIGHTNESS_COMMAND} 7", f"{SET_BRIGHTNESS_COMMAND} {brightness}")
    device.journal.change(f"{SET_BRIGHTNESS_COMMAND} 9", f"{SET_BRIGHTNESS_COMMAND} 7")
    assert pixel_farm.settings(device.serial) != original_settings
    connect_device(pixel_farm).journal.undo_changes()
    assert pixel_farm.settings(device.serial) == original_settings

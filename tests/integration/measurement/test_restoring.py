"""Test that a run restores each device setting, following Android's rules for that setting."""

import pytest

from actionbench.android.adb import AdbServer
from actionbench.android.apps import ShellApp
from actionbench.android.device_setup import configure_device
from actionbench.android.permissions import PermissionManager
from actionbench.android.probes.network import disable_network, is_online
from actionbench.errors import DeviceRejectedError
from actionbench.virtual.apk import ApkManifest, build_apk

READ_CONTACTS, WRITE_CONTACTS = (
    "android.permission.READ_CONTACTS",
    "android.permission.WRITE_CONTACTS",
)


def test_unset_animation_scale_restored(device_harness):
    def read_scales():
        settings = device_harness.call_farm("settings")
        return settings.get("global/animator_duration_scale"), settings["display/animator_scale"]

    assert read_scales() == (None, "1.0")
    configure_device(device_harness.device, 50)
    assert read_scales() == ("0", "0.0")
    device_harness.device.journal.undo_changes()
    assert read_scales() == (None, "1.0")


def test_unreadable_setting_left_unchanged(device_harness):
    original, invalid_value = (
        device_harness.device.run_command("settings get system screen_brightness"),
        "'cmd: Failure'",
    )
    put = "settings put system screen_brightness"
    with device_harness.device.journal.apply_temporarily(
        f"{put} {invalid_value}", f"{put} {original}"
    ):
        [notice] = configure_device(device_harness.device, 50)
    assert "screen_brightness stays cmd: Failure: it could not be read" in notice


def test_secondary_foreground_user_rejected_before_changes(device_harness):
    device_harness.call_farm("configure", current_user=10)
    original = device_harness.call_farm("settings")
    with pytest.raises(DeviceRejectedError, match="user 10 is in the foreground"):
        configure_device(device_harness.device, 50)
    assert device_harness.call_farm("settings") == original


@pytest.mark.parametrize(
    ("data_sim", "setup_command", "undo_command"),
    [
        (None, "cmd connectivity airplane-mode enable", "cmd connectivity airplane-mode disable"),
        (2, "svc data disable", "svc data enable"),
        (2, "svc data enable", "true"),
    ],
    ids=["airplane mode", "two SIMs, data off", "two SIMs, data on"],
)
def test_disable_network_restores_previous_radio_state(
    harness_factory, data_sim, setup_command, undo_command
):
    harness = harness_factory("android9")
    harness.call_farm("configure", data_sim=data_sim)
    harness.device.journal.record_undo("settings delete global multi_sim_data_call")
    with harness.device.journal.apply_temporarily(setup_command, undo_command):
        original = harness.call_farm("settings")
        with disable_network(harness.device, []):
            assert not is_online(harness.device)
        assert harness.call_farm("settings") == original


@pytest.fixture
def contacts_app(device_harness, tmp_path):
    app = ShellApp(device_harness.device, "org.example.contacts")
    app.install_apks(
        [
            build_apk(
                tmp_path / "a.apk",
                ApkManifest(app.package, permissions=(READ_CONTACTS, WRITE_CONTACTS)),
            )
        ]
    )
    yield app
    app.uninstall_app()


def test_permission_group_reset_and_flags_restored(device_harness, contacts_app):
    device_harness.device.run_command(["pm", "grant", contacts_app.package, READ_CONTACTS])
    device_harness.device.run_command(
        ["pm", "set-permission-flags", contacts_app.package, WRITE_CONTACTS, "user-fixed"]
    )
    permissions = PermissionManager(device_harness.device, contacts_app)
    original = permissions.read_states()
    assert "USER_FIXED" not in permissions.revoke_permission(WRITE_CONTACTS).flags
    assert not permissions.read_state(READ_CONTACTS).granted
    device_harness.device.journal.undo_changes()
    assert permissions.read_states() == original


def test_restore_revokes_other_permissions_in_group(device_harness, contacts_app):
    PermissionManager(device_harness.device, contacts_app).journal_state(READ_CONTACTS)
    for name in (READ_CONTACTS, WRITE_CONTACTS):
        device_harness.device.run_command(["pm", "grant", contacts_app.package, name])
    device_harness.device.journal.undo_changes()
    assert contacts_app.read_state().granted == []


def test_emulators_with_same_serial_use_separate_journals(device_harness):
    def connect_emulator(avd, server):
        device = AdbServer("127.0.0.1", device_harness.farm.adb_port).get_device(
            device_harness.serial
        )
        device.props.update({"ro.hardware": "ranchu", "ro.boot.qemu.avd_name": avd})
        device.server = server
        return device

    connect_emulator("Pixel", "lab-1").journal.change("setprop debug.x 1", "setprop debug.x ''")
    connect_emulator("Tablet", "lab-1").journal.undo_changes()
    connect_emulator("Pixel", "lab-2").journal.undo_changes()
    assert device_harness.device.run_command("getprop debug.x") == "1\n"
    connect_emulator("Pixel", "lab-1").journal.undo_changes()
    assert device_harness.device.run_command("getprop debug.x") == "\n"

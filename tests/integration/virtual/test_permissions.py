"""Test runtime permission prompts, flags and revocation on the virtual device."""

import re

import pytest

from support.environment import wait_until
from support.stock_clients import MICROPHONE, PACKAGE, build_id_selector


def read_permission_state(clients):
    """Return whether the microphone permission is granted, and its user-set flags."""
    row = clients.run_shell(f"dumpsys package {PACKAGE} | grep {MICROPHONE}:")
    return "granted=true" in row, re.findall(r"USER_SET|USER_FIXED|ONE_TIME", row)


@pytest.mark.parametrize(
    ("app_device", "owner", "button", "label"),
    [
        ("android9", "packageinstaller", "allow", "Allow"),
        ("pixel14", "permissioncontroller", "allow_foreground_only", "While using the app"),
        ("samsung15", "permissioncontroller", "allow_foreground_only", "Bei Nutzung der App"),
    ],
    indirect=["app_device"],
)
def test_prompt_owned_by_permission_controller(app_device, owner, button, label):
    assert app_device.send_action("record_audio") == "PermissionError"
    app_device.send_action("request_microphone")
    info = app_device.call_rpc("objInfo", build_id_selector(f"permission_{button}_button"))
    assert (info["packageName"], info["text"]) == (f"com.google.android.{owner}", label)
    assert info["resourceName"].startswith(f"com.android.{owner}:id/")
    query = "cmd package query-activities --brief -a android.content.pm.action.REQUEST_PERMISSIONS"
    assert f"    {info['packageName']}/" in app_device.run_shell(query)
    assert PACKAGE not in app_device.dump_hierarchy()
    app_device.click_element(f"permission_{button}_button")
    assert (
        app_device.read_app_events()[-1],
        read_permission_state(app_device)[0],
        app_device.send_action("record_audio"),
    ) == (
        "granted True",
        True,
        "None",
    )
    assert re.match(
        r"RECORD_AUDIO: allow; time=\+\w+ms ago", app_device.run_shell(f"cmd appops get {PACKAGE}")
    )


def test_second_denial_permanent_until_flags_cleared(app_device):
    for button_id in (
        "BACK",
        "permission_deny_button",
        "permission_deny_and_dont_ask_again_button",
    ):
        app_device.send_action("request_microphone")
        app_device.run_shell(
            "input keyevent BACK"
        ) if button_id == "BACK" else app_device.click_element(button_id)
    assert read_permission_state(app_device) == (False, ["USER_SET", "USER_FIXED"])
    app_device.send_action("request_microphone")
    wait_until(lambda: app_device.read_app_events().count("granted False") == 4)
    assert "permission_message" not in app_device.dump_hierarchy()
    app_device.run_shell(f"pm clear-permission-flags {PACKAGE} {MICROPHONE} user-set user-fixed")
    app_device.send_action("request_microphone")
    app_device.click_element("permission_allow_one_time_button")
    assert read_permission_state(app_device) == (True, ["USER_SET", "ONE_TIME"])


@pytest.mark.parametrize("app_device", ["android9"], indirect=True)
def test_android_9_permanent_denial_requires_pm_clear(app_device):
    for button_ids in (
        ["permission_deny_button"],
        ["do_not_ask_checkbox", "permission_deny_button"],
    ):
        app_device.send_action("request_microphone")
        for button_id in button_ids:
            app_device.click_element(button_id)
    assert "Unknown command" in app_device.run_shell(
        f"pm clear-permission-flags {PACKAGE} {MICROPHONE} user-fixed"
    )
    assert read_permission_state(app_device) == (False, ["USER_FIXED"])
    app_device.run_shell(f"pm clear {PACKAGE}")
    assert read_permission_state(app_device) == (False, [])


def test_revoke_kills_app(app_device):
    app_device.run_shell(f"pm grant {PACKAGE} {MICROPHONE}; pm revoke {PACKAGE} {MICROPHONE}")
    wait_until(
        lambda: (
            "permissions revoked" in app_device.run_shell(f"dumpsys activity exit-info {PACKAGE}")
        )
    )
    assert not app_device.run_shell(f"pidof {PACKAGE}")


def test_restricted_device_rejects_changes(app_device):
    app_device.farm.configure(app_device.serial, restricted=True)
    output = app_device.run_shell(
        f"pm grant {PACKAGE} {MICROPHONE}; pm clear {PACKAGE}; settings put global a 1"
    )
    app_device.farm.configure(app_device.serial, restricted=False)
    assert output.count("SecurityException") == 3
    assert (
        read_permission_state(app_device)[0],
        app_device.run_shell("settings get global a"),
    ) == (False, "null")

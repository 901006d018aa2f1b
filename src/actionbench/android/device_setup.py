"""Configures a device for checks and measurements, recording each change in the journal."""

import re

from actionbench.android.device import Device, poll_until
from actionbench.android.parsers.device_state import parse_awake, parse_keyguard_showing
from actionbench.errors import DeviceRejectedError, UnreadableOutputError, Unverified

CONDITION_REASONS = {
    "debuggable": "a debuggable build runs slower than a release build",
    "eng-build": "an eng build of Android runs slower than a user build",
    "battery-saver": "battery saver limits the clocks",
    "low-battery": "a low battery limits the clocks",
    "hot": "a hot device is about to throttle",
    "throttled": "a throttled device runs at varying clock speeds",
    "thermal-override": "a thermal status override hides throttling",
    "unconfirmed-model": "a failed model change would be reported as unchanged",
}
"""The conditions that block measurement unless waived, each with its reason."""

UNLOCK_TIMEOUT_S = 5
_SETTING_VALUE = re.compile(r"null|-?[\d.]+")
_OBSERVER_LAG_S = 0.2
_FIXED_SETTINGS = {
    "system screen_off_timeout": 2**31 - 1,
    "system screen_brightness_mode": 0,
    "system accelerometer_rotation": 0,
    "system user_rotation": 0,
    "global window_animation_scale": 0,
    "global transition_animation_scale": 0,
    "global animator_duration_scale": 0,
}


def configure_device(device: Device, brightness: int) -> list[str]:
    """Wake and unlock `device`, fix brightness and rotation, and disable sleep and animations.

    Call it again after a reboot. Return a notice for each change that failed.
    """
    try:
        # `am` acts on the foreground user, but `pm` and the log's uids on user 0.
        if (user := device.shell("am get-current-user").strip()).isdecimal() and user != "0":
            reason = f"Android user {user} is in the foreground, and only user 0 can be tested"
            raise DeviceRejectedError(device.serial, f"{reason}: run `adb shell am switch-user 0`")
        wake_device(device)
        settings = _FIXED_SETTINGS | {"system screen_brightness": brightness}
        notices = _apply_settings(device, settings)
        if "UPDATES STOPPED" in device.shell("dumpsys battery"):  # After `dumpsys battery unplug`.
            device.shell("dumpsys battery reset")
            notices.append("another tool had frozen the battery readings; they were reset")
        return notices
    except Unverified as error:
        return [f"the device was not configured: {error}"]


def wake_device(device: Device) -> None:
    """Wake `device` and dismiss its lock screen, which must not require a credential."""
    device.shell("input keyevent KEYCODE_WAKEUP")
    if not poll_until(lambda: _try_unlock(device), UNLOCK_TIMEOUT_S):
        hint = 'set its screen lock to "None" or "Swipe", or unlock it manually'
        raise DeviceRejectedError(device.serial, f"the device stays locked: {hint}")


def _try_unlock(device: Device) -> bool:
    """Return True also if the state is unreadable: the first screen dump then reveals a lock."""
    commands = "wm dismiss-keyguard", "dumpsys power", "dumpsys window policy"
    _, power, policy = device.read_outputs(*commands)
    try:
        return parse_awake(power) and not parse_keyguard_showing(policy)
    except UnreadableOutputError:
        return True


def _apply_settings(device: Device, expected: dict[str, int]) -> list[str]:
    failure_reasons = {}
    for setting, old_value in _read_differences(device, expected).items():
        if not _SETTING_VALUE.fullmatch(old_value):
            failure_reasons[setting] = "it could not be read, and so could not be restored"
            continue
        change = f"settings put {setting} {expected[setting]}"
        try:
            device.journal.change(change, _build_undo_command(setting, old_value))
        except DeviceRejectedError as error:
            failure_reasons[setting] = error.reason
    return [
        f"{setting} stays {value}: {failure_reasons.get(setting, 'the device ignored the change')}"
        for setting, value in _read_differences(device, expected).items()
    ]


def _read_differences(device: Device, expected: dict[str, int]) -> dict[str, str]:
    """Return the current value of each setting that differs from `expected`."""
    outputs = device.read_outputs(*(f"settings get {setting}" for setting in expected))
    pairs = zip(expected, map(str.strip, outputs), strict=True)
    return {key: value for key, value in pairs if value.removesuffix(".0") != str(expected[key])}


def _build_undo_command(setting: str, value: str) -> str:
    """Build the undo command. A scale is reset first: the window manager ignores deletion."""
    if value != "null":
        return f"settings put {setting} {value}"
    delete = f"settings delete {setting}"
    if setting.endswith("_scale"):
        return f"settings put {setting} 1 && sleep {_OBSERVER_LAG_S} && {delete}"
    return delete

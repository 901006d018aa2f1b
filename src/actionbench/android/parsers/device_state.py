"""Parses device state: `adb devices -l`, `getprop`, and the thermal, window and power dumps."""

import re
from dataclasses import dataclass

from actionbench.android.parsers.text import find_group, find_section, require_group, split_lines
from actionbench.errors import UnreadableOutputError

_DEVICE_ROW = re.compile(
    r"(\S.*?)\s+(device|offline|unauthorized|authorizing|connecting|no permissions"
    r"|recovery|rescue|sideload|bootloader|host|detached|unknown)(?![\w:])(.*)"
)


@dataclass(frozen=True)
class ListedDevice:
    serial: str
    state: str
    model: str | None


def parse_devices(text: str) -> list[ListedDevice]:
    _, heading, listing = text.partition("List of devices attached")
    if not heading:
        raise UnreadableOutputError("adb's list of devices", text)
    rows = filter(None, map(_DEVICE_ROW.match, split_lines(listing)))
    return [ListedDevice(row[1], row[2], find_group(r"\bmodel:(\S+)", row[3])) for row in rows]


_PROPERTY = re.compile(r"^\[([^\]\n]+)\]: \[(.*?)\]$", re.MULTILINE | re.DOTALL)


def parse_getprop(text: str) -> dict[str, str]:
    """Return all properties by name. A value can span several lines."""
    properties = dict(_PROPERTY.findall("\n".join(split_lines(text))))
    if not properties:
        raise UnreadableOutputError("[name]: [value] lines from getprop", text)
    return properties


SKIN_SENSOR_TYPE = 3
_NON_TEMPERATURE_TYPES = {6, 7, 8}
"""Battery voltage, current and percentage, which are reported in the same list."""
_MIN_VALID_C, _MAX_VALID_C = -40, 150
_TEMPERATURE_ROW = re.compile(
    r"Temperature\{mValue=(-?\d+(?:\.\d+)?), mType=(-?\d+), mName=(.*?), mStatus"
)


@dataclass(frozen=True)
class ThermalSensor:
    name: str
    type: int
    """0 is CPU, 1 GPU, 2 battery and 3 skin."""
    temperature_c: float


@dataclass(frozen=True)
class ThermalState:
    status: int
    """0 is none; 1 (light) to 6 (shutdown) are throttling."""
    overridden: bool
    """The status was set manually, and does not reflect the hardware."""
    sensors: list[ThermalSensor]
    """Current readings only. Cached ones can be hours old."""


def parse_thermal(text: str) -> ThermalState:
    status = int(require_group(r"^\s*Thermal Status: (\d+)", text, "the thermal service's status"))
    current = "\n".join(find_section(split_lines(text), "Current temperatures from HAL"))
    sensors = [
        ThermalSensor(name, int(kind), float(value))
        for value, kind, name in _TEMPERATURE_ROW.findall(current)
        # An absent sensor reports zero or an out-of-range value.
        if float(value) and _MIN_VALID_C < float(value) < _MAX_VALID_C
        if int(kind) not in _NON_TEMPERATURE_TYPES
    ]
    return ThermalState(status, "IsStatusOverride: true" in text, sensors)


_FOCUS = re.compile(r"mCurrentFocus=(?:null|Window\{\w+ (?:u\d+ )?(.*)\})")
_RESUMED = re.compile(
    r"(?:ResumedActivity|mFocusedActivity)[:=] ?(?:null|ActivityRecord\{\w+ u\d+ (\S+))"
)


def parse_focus(text: str) -> str | None:
    """Return the foreground package in `dumpsys window` or `dumpsys activity activities`.

    Return None if no window has focus, or if it names no package, like the status bar.
    """
    titles = _FOCUS.findall(text) or _RESUMED.findall(text)
    if not titles:
        raise UnreadableOutputError("a focused window or a resumed activity", text)
    return find_group(r"^(\w+(?=/)|\w+(?:\.\w+)+(?=/|$))", next(filter(None, titles), ""))


def parse_keyguard_showing(text: str) -> bool:
    """Return whether `dumpsys window policy` reports a visible keyguard."""
    delegate = "\n".join(find_section(split_lines(text), "KeyguardServiceDelegate"))
    if (showing := find_group(r"^\s*showing=(true|false)", delegate)) is None:
        raise UnreadableOutputError("the keyguard's state", text)
    return showing == "true"


def parse_awake(text: str) -> bool:
    """Parse `dumpsys power`. Samsung builds print a method name instead of the field."""
    pattern = r"\b(?:mWakefulness|getWakefulnessLocked\(\))=(\w+)"
    return require_group(pattern, text, "the power manager's wakefulness") == "Awake"

"""Parses `dumpsys battery`, `dumpsys batterystats` and the power HAL's rail dump."""

import re
from dataclasses import dataclass

from actionbench.android.parsers.text import (
    find_group,
    find_section,
    parse_uid,
    require_group,
    split_lines,
)
from actionbench.errors import UnreadableOutputError

_STATUS_CHARGING = 2
_CHARGER_KEYS = ("AC powered", "USB powered", "Wireless powered", "Dock powered")


@dataclass(frozen=True)
class BatteryState:
    level: int
    """Out of `scale`."""
    scale: int
    status: int | None
    temperature_c: float | None
    voltage_mv: int | None
    charge_counter_uah: int | None
    """The raw value. Devices without a counter may report 0, and emulators a constant."""
    plugged: bool
    present: bool
    """If False, the other values are not measurements."""
    frozen: bool
    """Updates were stopped, by `dumpsys battery unplug` or `set`."""

    @property
    def percent(self) -> int:
        return 100 * self.level // self.scale

    @property
    def is_charging(self) -> bool:
        return self.plugged or self.status == _STATUS_CHARGING


def parse_battery(text: str) -> BatteryState:
    _, _, service_state = text.rpartition("Current Battery Service state:")
    values: dict[str, str] = {}
    for row in split_lines(service_state):
        key, _, value = row.partition(":")
        values.setdefault(key.strip(), value.strip())
    numbers = {key: parse_gauge_value(value) for key, value in values.items()}
    level, tenths_c = numbers.get("level"), numbers.get("temperature")
    if level is None:
        raise UnreadableOutputError("the battery service's state", text)
    return BatteryState(
        level=level,
        scale=numbers.get("scale") or 100,
        status=numbers.get("status"),
        temperature_c=None if tenths_c is None else tenths_c / 10,
        voltage_mv=numbers.get("voltage"),
        charge_counter_uah=numbers.get("Charge counter"),
        plugged=any(values.get(charger) == "true" for charger in _CHARGER_KEYS),
        present=values.get("present") != "false",
        frozen="UPDATES STOPPED" in text,
    )


def parse_gauge_value(text: str) -> int | None:
    """Parse a sysfs battery file or `cmd battery get`. Return None for an error message."""
    return int(text) if text.strip().removeprefix("-").isdecimal() else None


_MAH = r"\d+(?:[.,]\d+)?(?:[eE]-?\d+)?"
_TEXT_ROW = re.compile(rf"^\s*(?:Uid|UID) (\w+): ({_MAH})", re.MULTILINE)
_SCREEN_PART = re.compile(rf"^\s*UID (\w+): .*?\s+screen=({_MAH})", re.MULTILINE)
_CHECKIN_ROW = re.compile(r'^\d+,(\d+),l,pwi,uid,"?(\d+(?:\.\d+)?)', re.MULTILINE)


@dataclass(frozen=True)
class UidDrain:
    uid: int
    uid_label: str
    uid_mah: float
    """The raw value. Up to Android 11 it excludes smeared consumers, such as the screen."""
    screen_mah: float = 0
    """The screen's part of `uid_mah`, from Android 12."""


@dataclass(frozen=True)
class PowerEstimate:
    capacity_mah: float | None
    drains: list[UidDrain]
    """A uid that used no charge is omitted."""


def parse_batterystats(text: str) -> PowerEstimate:
    # From Android 12, UID rows have the same indentation as their heading, so indent them.
    rows = split_lines(re.sub(r"(?m)^( *UID )", r"  \1", text))
    estimate = "\n".join(find_section(rows, r"Estimated power use \(mAh\)"))
    if not estimate and "Statistics since last charge" not in text:
        raise UnreadableOutputError("the estimated power use of dumpsys batterystats", text)
    capacity = find_group(rf"Capacity: ({_MAH})", estimate)
    screen = dict(_SCREEN_PART.findall(estimate))
    drains = [
        UidDrain(uid, label, _parse_decimal(mah), _parse_decimal(screen.get(label, "0")))
        for label, mah in _TEXT_ROW.findall(estimate)
        if (uid := parse_uid(label)) is not None
    ]
    return PowerEstimate(_parse_decimal(capacity) if capacity else None, drains)


def parse_checkin(text: str) -> PowerEstimate:
    require_group(r"^\d+,\d+,([il]),\w+,", text, "the rows of dumpsys batterystats -c")
    capacity = find_group(r"^\d+,0,l,pws,(\d+(?:\.\d+)?)", text)
    drains = [UidDrain(int(uid), uid, float(mah)) for uid, mah in _CHECKIN_ROW.findall(text)]
    return PowerEstimate(float(capacity) if capacity else None, drains)


def _parse_decimal(text: str) -> float:
    """Parse `text` with a decimal point or comma: old builds use the device locale."""
    return float(text.replace(",", "."))


_METER = re.compile(
    r"=+ PowerStats HAL (?:2\.0 energy meter|1\.0 rail energy data) =+(.*?)(?:^=|\Z)",
    re.DOTALL | re.MULTILINE,
)
_RAIL_ROW = re.compile(r"^ *(\S.*?) +(\d+\.\d+) mWs", re.MULTILINE)


def parse_rails_mj(text: str) -> dict[str, float]:
    """Return mJ by rail. Skip the "energy consumers" section, which repeats that energy."""
    meter = _METER.search(text)
    rails = {name: float(mj) for name, mj in _RAIL_ROW.findall(meter[1])} if meter else {}
    if not rails:
        raise UnreadableOutputError("the power HAL's energy meter", text)
    return rails

"""Converts saved device output to JSON values, for `actionbench parse`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from actionbench.android.parsers import (
    activity_manager,
    device_state,
    logcat,
    network,
    package,
    power,
    processes,
)
from actionbench.android.parsers.text import is_app_uid, split_lines
from actionbench.android.permission_prompt import find_prompt
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.errors import UnreadableOutputError

JsonObject = dict[str, Any]

_DUMP_TRAILER = "UI hierchary dumped to:"
"""Printed after the XML by `uiautomator dump /dev/tty`, including the typo."""

PERMISSION_CONTROLLERS = {
    "com.android.packageinstaller",
    "com.google.android.packageinstaller",
    "com.android.permissioncontroller",
    "com.google.android.permissioncontroller",
}
"""The known controllers. With a saved dump, there is no device to query."""


@dataclass(frozen=True)
class SavedOutput:
    text: str
    package: str | None
    uid: int | None


def _export_meminfo(saved: SavedOutput) -> JsonObject:
    blocks = processes.parse_meminfo(saved.text)
    matches = (block for block in blocks if saved.package in (None, block.process))
    first = next(matches, processes.ProcessMeminfo())
    return asdict(first) | {"processes": list(map(asdict, blocks))}


def _export_drain(estimate: power.PowerEstimate, uid: int | None) -> JsonObject:
    """Export the drain of `uid`, or of the first app if `uid` is None."""
    drains = (d for d in estimate.drains if (is_app_uid(d.uid) if uid is None else d.uid == uid))
    drain = next(drains, None)
    empty_values = {"uid": uid, "uid_label": None, "uid_mah": None, "screen_mah": None}
    values = asdict(drain) if drain else empty_values
    return values | {"capacity_mah": estimate.capacity_mah}


def _export_package(saved: SavedOutput) -> JsonObject:
    state = package.parse_package(saved.text, saved.package)
    flags = {name: sorted(permission.flags) for name, permission in state.permissions.items()}
    fields = {key: value for key, value in vars(state).items() if key != "permissions"}
    return fields | {"granted": state.granted, "denied": state.denied, "flags": flags}


def _export_exit_info(saved: SavedOutput) -> JsonObject:
    exits = activity_manager.parse_exit_info(saved.text)
    name = saved.package or next((record.package for record in exits), None)
    app_exits = [record for record in exits if record.package == name]
    return {
        "package": name,
        "pids": [record.pid for record in app_exits],
        "reasons": [record.reason for record in app_exits],
        "exits": list(map(asdict, app_exits)),
    }


def _export_getprop(saved: SavedOutput) -> JsonObject:
    properties = device_state.parse_getprop(saved.text)
    sdk = properties.get("ro.build.version.sdk", "")
    return {
        "sdk": int(sdk) if sdk.isdecimal() else None,
        "release": properties.get("ro.build.version.release"),
        "manufacturer": properties.get("ro.product.manufacturer"),
        "model": properties.get("ro.product.model"),
        "properties": properties,
    }


def _export_logcat(saved: SavedOutput) -> JsonObject:
    """Export the log format, the fields of the first event, and all events."""
    if not (log := logcat.parse_log(saved.text)):
        raise UnreadableOutputError("logcat's threadtime, time or brief format", saved.text)
    events = [
        {key: value for key, value in vars(event).items() if key != "line"}
        for event in logcat.iter_events(log)
        if saved.package is None or event.matches_package(saved.package)
    ]
    first = events[0] if events else dict.fromkeys(["event", "process", "pid", "signal"])
    log_format = next(filter(None, map(logcat.detect_format, split_lines(saved.text))))
    return {"format": log_format, **first, "events": events}


def _export_hierarchy(saved: SavedOutput) -> JsonObject:
    try:
        screen = UiHierarchy.from_xml(saved.text.partition(_DUMP_TRAILER)[0])
    except ValueError as error:
        raise UnreadableOutputError(f"a hierarchy dump ({error})", saved.text) from None
    prompt = find_prompt(screen)
    if prompt and prompt.owner not in PERMISSION_CONTROLLERS:
        prompt = None
    return {
        "platform_permission_prompt": prompt is not None,
        "allow_id": prompt.allow_button.id if prompt else None,
        "deny_id": prompt.deny_button.id if prompt else None,
        "windows": [{"package": w.package, "text": w.visible_text} for w in screen.windows],
    }


EXPORTERS: dict[str, Callable[[SavedOutput], JsonObject]] = {
    "am_start": lambda saved: asdict(activity_manager.parse_am_start(saved.text)),
    "appops": lambda saved: asdict(package.parse_appops(saved.text)),
    "battery": lambda saved: asdict(power.parse_battery(saved.text)),
    "batterystats": lambda saved: _export_drain(power.parse_batterystats(saved.text), saved.uid),
    "batterystats_checkin": lambda saved: _export_drain(power.parse_checkin(saved.text), saved.uid),
    "devices": lambda saved: {"devices": list(map(asdict, device_state.parse_devices(saved.text)))},
    "exit_info": _export_exit_info,
    "focus": lambda saved: {"package": device_state.parse_focus(saved.text)},
    "getprop": _export_getprop,
    "hierarchy": _export_hierarchy,
    "logcat": _export_logcat,
    "meminfo": _export_meminfo,
    "netstats": lambda saved: asdict(network.parse_netstats(saved.text, saved.uid)),
    "package": _export_package,
    "power_rails": lambda saved: {"rails_mj": power.parse_rails_mj(saved.text)},
    "proc_stat": lambda saved: asdict(processes.parse_stat(saved.text)),
    "proc_status": lambda saved: asdict(processes.parse_status(saved.text)),
    "smaps_rollup": lambda saved: asdict(processes.parse_smaps_rollup(saved.text)),
    "thermal": lambda saved: asdict(device_state.parse_thermal(saved.text)),
}

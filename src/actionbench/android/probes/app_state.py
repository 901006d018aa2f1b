"""Read what the platform records about an app: its uids, app ops and exit reasons."""

from collections.abc import Sequence
from contextlib import suppress

from actionbench.android.device import Device
from actionbench.android.parsers.activity_manager import EXIT_REASONS, parse_exit_info
from actionbench.android.parsers.logcat import iter_events, parse_log
from actionbench.android.parsers.package import AppOps, parse_appops, parse_package
from actionbench.errors import UnreadableOutputError, Unverified

RECENT_LOG_COMMAND = "logcat -d -v threadtime -b main -b system -b crash -t 2000"
_EXIT_REASON_CODES = {"low_memory_kill": 3, "crash": 4, "native_crash": 5, "anr": 6}
"""The key of `EXIT_REASONS` for each log event."""


def read_app_ops(device: Device, package: str) -> AppOps:
    return parse_appops(device.shell(["cmd", "appops", "get", package]))


def read_uids(device: Device, packages: Sequence[str]) -> list[int]:
    """Return the distinct uids of `packages`, sorted."""
    outputs = device.read_outputs(*(["dumpsys", "package", package] for package in packages))
    uids = set()
    for package, text in zip(packages, outputs, strict=True):
        if (uid := parse_package(text, package).uid) is None:
            raise Unverified(f"cannot resolve the uid of package {package!r}: it is not installed")
        uids.add(uid)
    return sorted(uids)


def read_exit_reason(device: Device, package: str, pid: int) -> str:
    """Describe the exit of `pid` as a verb phrase, from the exit records or else the log."""
    try:
        text = device.shell(["dumpsys", "activity", "exit-info", package])
        with suppress(UnreadableOutputError):  # Android 9 and 10 keep no exit records.
            if records := [record for record in parse_exit_info(text) if record.pid == pid]:
                return str(records[0])
        log = parse_log(device.shell(RECENT_LOG_COMMAND))
    except Unverified:
        return "ended; its exit reason cannot be read without a shell"
    if events := [event for event in iter_events(log) if event.pid == pid]:
        return f"{EXIT_REASONS[_EXIT_REASON_CODES[events[-1].event]]}: {events[-1].line.message}"
    return "ended, and the device recorded no reason"

"""Saves the raw output of the diagnostics, redacted for a public bug report.

Only allowlisted commands are saved, so app data, logs and screen contents are never written. If an
output may contain personal data, only the lines that the parsers read are saved.
"""

import re
from pathlib import Path

from actionbench.android.device import Capability, Device, ShellCommand, ShellResult, join_command
from actionbench.storage.generated_files import is_generated_file, require_replaceable
from actionbench.storage.records import DeviceInfo
from actionbench.storage.run_directory import write_atomically

_ALL_LINES = ""
_LINE_FILTERS = {
    r"getprop$": r"^\[ro\.(build\.(version\.|type|id|fingerprint)|product\.|hardware|soc\.|board)",
    r"dumpsys (battery|thermalservice|android\.hardware\.power\S+)$": _ALL_LINES,
    r"dumpsys meminfo |lshal debug |cmd (battery|appops|connectivity) get": _ALL_LINES,
    r"cat /(proc|sys)/|settings get |df -k |logcat -g$|pm clear-permission-flags$": _ALL_LINES,
    r"dumpsys package ": r"Package \[|Id=|version|lags=|User \d|permissions:|granted=",
    r"dumpsys activity exit-info ": _ALL_LINES,
    r"dumpsys batterystats": (
        r"Estimated power|Capacity:|^\s*U(id|ID) \w+: \d|^\s*screen=|charge:|packet:"
    ),
    r"dumpsys netstats detail": r"stats:$|StatsMap|ident=.* uid=|rb=|rxBytes|^[\d\s]+$",
    r"dumpsys power$": r"Wakefulness(Locked\(\))?=",
    r"dumpsys window policy$": r"Keyguard|[sS]howing=",
    r"dumpsys connectivity$": r"Active default network",
    r"ps -A": r"^\s*PID|com\.android\.systemui",
    r"cmd package query-activities ": _ALL_LINES,
}
"""The pattern of the lines to save, by command pattern."""
_IDENTIFIERS = [
    r"(?<=ident=)\[.*\](?= uid=)",
    r"[\w.+-]+@[a-zA-Z][\w-]*\.[\w.-]+",
    r"\b(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}\b",
    r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w.])",
]
_IDENTIFYING_LINE = re.compile(r"serial|imei|\bsn\b|qr_?(code|data)|ssid", re.IGNORECASE)
REMOVED = "[removed]"


class _RecordingDevice(Device):
    def __init__(self, device: Device, outputs: dict[str, str]) -> None:
        super().__init__(device.transport, device.server)
        self._outputs = outputs

    def execute_commands(
        self, *commands: ShellCommand, timeout_s: float | None = None
    ) -> list[ShellResult]:
        results = super().execute_commands(*commands, timeout_s=timeout_s)
        for command, result in zip(commands, results, strict=True):
            self._outputs[join_command(command)] = result.output
        return results


class ShellTranscript:
    """Records the latest output of each shell command that runs through `device`."""

    def __init__(self, device: Device, info: DeviceInfo) -> None:
        self._identifiers = [re.escape(info.device_id), re.escape(info.serial), *_IDENTIFIERS]
        self._outputs: dict[str, str] = {}
        has_shell = Capability.SHELL in device.capabilities
        self.device = _RecordingDevice(device, self._outputs) if has_shell else device
        """The device to diagnose."""

    def save_outputs(self, directory: Path, summary: list[str]) -> None:
        """Write one file per command to `directory`, in a form that `actionbench parse` reads.

        Raw output has no signature, so files are replaced only next to a generated summary.txt.
        """
        summary_path = directory / "summary.txt"
        rows_by_path = {summary_path: summary}
        for command, output in list(self._outputs.items()):
            if key := next((key for key in _LINE_FILTERS if re.match(key, command)), None):
                name = re.sub(r"[^\w.]+", "-", command).strip("-")[:100]
                # A single line bypasses the filter: it may be an error.
                line_filter = _LINE_FILTERS[key] if "\n" in output.strip() else _ALL_LINES
                matches = (row for row in output.splitlines() if re.search(line_filter, row))
                safe_rows = [row for row in matches if not _IDENTIFYING_LINE.search(row)]
                rows_by_path[directory / f"{name}.txt"] = safe_rows
        if not is_generated_file(summary_path):
            require_replaceable(rows_by_path)
        directory.mkdir(exist_ok=True)
        for path, rows in rows_by_path.items():
            text = "".join(f"{row}\n" for row in rows)
            write_atomically(path, re.sub("|".join(self._identifiers), REMOVED, text).encode())

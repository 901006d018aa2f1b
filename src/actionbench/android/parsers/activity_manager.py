"""Parses `am start -W` and `dumpsys activity exit-info` (Android 11 and later)."""

import re
from dataclasses import dataclass

from actionbench.android.parsers.text import find_group, find_int
from actionbench.errors import UnreadableOutputError


@dataclass(frozen=True)
class AmStartResult:
    status: str | None
    """`ok` or `timeout`; None when nothing was started."""
    launch_state: str | None
    """COLD, WARM, HOT or UNKNOWN, from Android 10."""
    activity: str | None
    total_time_ms: int | None
    wait_time_ms: int | None
    error: str | None


def parse_am_start(text: str) -> AmStartResult:
    body = text.replace("\r", "")
    result = AmStartResult(
        status=find_group(r"^Status: (\w+)", body),
        launch_state=find_group(r"^LaunchState: (\w+)", body),
        activity=find_group(r"^Activity: (\S+)", body),
        total_time_ms=find_int(r"^TotalTime: (\d+)", body),
        wait_time_ms=find_int(r"^WaitTime: (\d+)", body),
        error=find_group(r"^(?:Error|Security exception|[\w.]+Exception): (.+)", body),
    )
    if not (result.status or result.error or find_group(r"^(Starting): Intent", body)):
        raise UnreadableOutputError("the result of am start", text)
    return result


EXIT_REASONS = {
    1: "exited by itself",
    2: "killed by a signal",
    3: "killed for low memory",
    4: "crashed",
    5: "crashed in native code",
    6: "stopped responding (ANR)",
    7: "failed to initialise",
    8: "killed for a permission change",
    9: "killed for excessive resource use",
    10: "stopped at the user's request",
    11: "stopped with its user",
    12: "killed because a dependency died",
    13: "killed by the system",
    14: "killed by the freezer",
    15: "killed for a package state change",
    16: "killed for a package update",
}


@dataclass(frozen=True)
class ProcessExitInfo:
    package: str | None
    pid: int
    process: str | None
    reason: int
    status: int | None
    description: str | None

    def __str__(self) -> str:
        reason_text = EXIT_REASONS.get(self.reason, "ended")
        detail = f": {self.description}" if self.description else ""
        return f"{reason_text} (exit reason {self.reason}, status {self.status}){detail}"


def parse_exit_info(text: str) -> list[ProcessExitInfo]:
    """Return the exit records, newest first, including those of child processes."""
    header, *records = re.split(r"ApplicationExitInfo #\d+:", text)
    if not records and "PROCESS EXIT INFO" not in header:
        raise UnreadableOutputError("process exit records", text)
    package = find_group(r"^\s*package: (\S+)", header)
    exits = []
    for record in records:
        pid, reason = find_int(r"\bpid=(\d+)", record), find_int(r"\breason=(\d+)", record)
        if pid is None or reason is None:
            raise UnreadableOutputError("an exit record with a pid and a reason", record)
        process = find_group(r"\bprocess=(\S+)", record)
        status = find_int(r"\bstatus=(-?\d+)", record)
        description = find_group(r"\bdescription=(?:null|(.*?))\s+state=", record)
        exits.append(ProcessExitInfo(package, pid, process, reason, status, description))
        package = find_group(r"^\s*package: (\S+)", record) or package
    return exits

"""Parses `logcat` lines, and finds crashes, ANRs, low-memory kills and activity starts in them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from actionbench.android.parsers.text import find_group, find_int, parse_uid, split_lines

_TIMESTAMP = (
    r" *(?:(?P<epoch>\d+\.\d+)|(?P<date>(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d+))"
    r"(?: [+-]\d{4})?"
)
_LEVEL = r"(?P<level>[VDIWEFA])"
_THREADTIME = re.compile(
    rf"{_TIMESTAMP} +(?:(?P<uid>\w+)(?::| ) *)??(?P<pid>\d+) +(?P<tid>\d+) {_LEVEL} "
    r"(?P<tag>.*?):(?: (?P<message>.*))?",
    re.DOTALL,
)
_TIME_OR_BRIEF = re.compile(
    rf"(?:{_TIMESTAMP} )?{_LEVEL}/(?P<tag>.*?)\( *(?:(?P<uid>\w+): *)?(?P<pid>\d+)\):"
    r"(?: (?P<message>.*))?",
    re.DOTALL,
)
PlatformEventKind = Literal["crash", "native_crash", "anr", "low_memory_kill", "start"]

KERNEL_NAME_LENGTH = 15
_LOOKAHEAD_LINES = 20
"""How many lines to search for a report's `PID:`. Other processes' lines interleave."""

_FATAL_SIGNAL = r"Fatal signal (?P<signal>\d+) .*"
_KILL = r"(?:.*lowmemorykiller: )?Kill(?:ing)? '(?P<process>[^']*)' \((?P<pid>\d+)\)"
_EVENT_PATTERNS: list[tuple[PlatformEventKind, str, str]] = [
    ("crash", "AndroidRuntime", r"Process: (?P<process>\S+), PID: (?P<pid>\d+)"),
    ("crash", "am_crash", r"\[(?P<pid>\d+),\d+,(?P<process>[^,]+),"),
    ("native_crash", "libc", rf"{_FATAL_SIGNAL}, pid (?P<pid>\d+) \((?P<process>.*)\)"),
    ("native_crash", "libc", rf"{_FATAL_SIGNAL} \((?P<process>.*)\)$"),
    ("anr", "ActivityManager|AnrManager", r"ANR in (?P<process>\S+)"),
    ("anr", "am_anr", r"\[\d+,(?P<pid>\d+),(?P<process>[^,]+),"),
    ("low_memory_kill", "lowmemorykiller|lmkd|kernel|", _KILL),
    ("start", "Activity(?:Task)?Manager", r"START u\d+ \{"),
]
"""Each event's kind, tag pattern and message pattern."""


@dataclass(frozen=True, slots=True)
class LogLine:
    time_s: float | None
    """Seconds since the epoch on the device clock. Requires `-v epoch`."""
    pid: int
    tid: int | None
    uid: int | None
    """Requires `-v uid`."""
    level: str
    tag: str
    message: str


def parse_line(line: str) -> LogLine | None:
    """Parse a log entry. Return None for other lines, such as `--------- beginning of main`."""
    if not (match := _match_line(line)):
        return None
    groups = match.groupdict()
    return LogLine(
        time_s=float(groups["epoch"]) if groups["epoch"] else None,
        pid=int(groups["pid"]),
        tid=int(groups["tid"]) if groups.get("tid") else None,
        uid=parse_uid(groups["uid"]) if groups["uid"] else None,
        level=groups["level"],
        tag=groups["tag"].rstrip(),
        message=groups["message"] or "",
    )


def parse_log(text: str) -> list[LogLine]:
    return list(filter(None, map(parse_line, split_lines(text))))


def detect_format(line: str) -> str | None:
    """Return the `logcat -v` options that produce `line`, or None."""
    if not (match := _match_line(line)):
        return None
    if match.re is _THREADTIME:
        options = ["epoch" if match["epoch"] else "threadtime"]
    else:
        options = ["time" if match["date"] or match["epoch"] else "brief"]
    return ",".join([*options, "uid"] if match["uid"] else options)


def _match_line(line: str) -> re.Match[str] | None:
    line = line.rstrip("\r\n")
    return _THREADTIME.fullmatch(line) or _TIME_OR_BRIEF.fullmatch(line)


@dataclass(frozen=True)
class PlatformEvent:
    event: PlatformEventKind
    process: str | None
    """The process name, or the package for `start`. The kernel truncates its beginning."""
    pid: int | None
    signal: int | None
    line: LogLine

    def matches_package(self, package: str) -> bool:
        """Return whether `process` belongs to `package`, allowing for kernel truncation."""
        name = self.process or ""
        is_truncated_name = len(name) == KERNEL_NAME_LENGTH and package.endswith(name)
        return is_truncated_name or name.partition(":")[0] == package


def iter_events(log: Sequence[LogLine]) -> Iterator[PlatformEvent]:
    for index, line in enumerate(log):
        for kind, tag, pattern in _EVENT_PATTERNS:
            if re.fullmatch(tag, line.tag) and (match := re.match(pattern, line.message)):
                yield _build_event(kind, match, line, log[index + 1 : index + _LOOKAHEAD_LINES])
                break


def _build_event(
    kind: PlatformEventKind, match: re.Match[str], line: LogLine, next_lines: Sequence[LogLine]
) -> PlatformEvent:
    if kind == "start":
        intent = line.message
        package = find_group(r"\bcmp=([\w.]+)/", intent) or find_group(r"\bpkg=([\w.]+)", intent)
        return PlatformEvent(kind, package, None, None, line)
    groups = match.groupdict()
    signal = int(groups["signal"]) if "signal" in groups else None
    if "pid" in groups:
        pid: int | None = int(groups["pid"])
    elif kind == "native_crash":
        pid = line.pid
    else:
        report = "\n".join(entry.message for entry in next_lines if entry.tag == line.tag)
        pid = find_int(r"^PID: (\d+)", report)
    return PlatformEvent(kind, groups["process"], pid, signal, line)

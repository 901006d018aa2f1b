"""Parses what the device reports about processes: /proc files, `ps` and `dumpsys meminfo`."""

import re
from dataclasses import dataclass

from actionbench.android.parsers.text import find_int, parse_uid, require_group, split_lines
from actionbench.errors import UnreadableOutputError

_STAT = re.compile(r"^(\d+) \((.*)\) \w((?: -?\d+){21})", re.MULTILINE)
_HEADER = re.compile(r"\*\* MEMINFO in pid (\d+) \[(.*?)\] \*\*")


@dataclass(frozen=True)
class ProcStatus:
    """A zombie has no memory values, and kernels before 4.5 have no RSS breakdown."""

    pid: int
    vm_rss_kb: int | None
    vm_hwm_kb: int | None
    rss_anon_kb: int | None
    rss_file_kb: int | None
    vm_swap_kb: int | None
    threads: int | None


@dataclass(frozen=True)
class ProcStat:
    pid: int
    comm: str
    utime: int
    stime: int
    """Both in clock ticks."""
    rss_pages: int


@dataclass(frozen=True)
class SmapsRollup:
    rss_kb: int
    pss_kb: int | None
    swap_pss_kb: int | None


@dataclass(frozen=True)
class ListedProcess:
    pid: int
    uid: int | None
    name: str


def parse_status(text: str) -> ProcStatus:
    return ProcStatus(
        pid=int(require_group(r"^\s*Pid:\s+(\d+)", text, "a process's status file")),
        vm_rss_kb=_find_field("VmRSS", text),
        vm_hwm_kb=_find_field("VmHWM", text),
        rss_anon_kb=_find_field("RssAnon", text),
        rss_file_kb=_find_field("RssFile", text),
        vm_swap_kb=_find_field("VmSwap", text),
        threads=_find_field("Threads", text),
    )


def parse_stat(text: str) -> ProcStat:
    """Parse /proc/PID/stat. Fields count from the last `)`, which the name may contain."""
    if not (match := _STAT.search(text)):
        raise UnreadableOutputError("a process's stat line", text)
    fields = dict(enumerate(map(int, match[3].split()), start=4))
    return ProcStat(int(match[1]), match[2], fields[14], fields[15], fields[24])


def parse_smaps_rollup(text: str) -> SmapsRollup:
    rss_kb = int(require_group(r"^\s*Rss:\s+(\d+)", text, "a process's smaps_rollup file"))
    return SmapsRollup(rss_kb, _find_field("Pss", text), _find_field("SwapPss", text))


def parse_uptime_s(text: str) -> float:
    """Parse /proc/uptime, which includes time in suspend."""
    return float(require_group(r"^(\d+\.\d+) \d", text, "the two numbers of /proc/uptime"))


def parse_ps(text: str) -> list[ListedProcess]:
    """Parse the output of `ps -A -o PID,UID,NAME`."""
    header, *rows = [row.split(maxsplit=2) for row in split_lines(text)] or [[]]
    if header != ["PID", "UID", "NAME"]:
        raise UnreadableOutputError("the PID, UID and NAME columns of ps", text)
    return [
        ListedProcess(int(row[0]), parse_uid(row[1]), row[2])
        for row in rows
        if len(row) == len(header) and row[0].isdecimal()
    ]


def _find_field(name: str, text: str) -> int | None:
    return find_int(rf"\b{name}:[ \t]*(\d+)", text)


@dataclass(frozen=True)
class ProcessMeminfo:
    """One process. The categories are from App Summary, and differ from the table rows."""

    pid: int | None = None
    process: str | None = None
    total_pss_kb: int | None = None
    total_rss_kb: int | None = None
    java_heap_kb: int | None = None
    native_heap_kb: int | None = None
    graphics_kb: int | None = None


def parse_meminfo(text: str) -> list[ProcessMeminfo]:
    """Return one entry per process. A process that died during the dump has no values."""
    preamble, *parts = _HEADER.split(text)
    if parts:
        blocks = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        return [_parse_process(int(pid), name, block) for pid, name, block in blocks]
    if "App Summary" in preamble:
        return [_parse_process(None, None, preamble)]
    if "No process found" in preamble:
        return []
    raise UnreadableOutputError("a process's block from dumpsys meminfo", text)


def _parse_process(pid: int | None, name: str | None, block: str) -> ProcessMeminfo:
    table, _, summary = block.partition("App Summary")
    total_pss_kb = _find_field("TOTAL(?: PSS)?", summary)
    if total_pss_kb is None:
        total_pss_kb = find_int(r"^ *TOTAL +(\d+)", table)
    return ProcessMeminfo(
        pid=pid,
        process=name,
        total_pss_kb=total_pss_kb,
        total_rss_kb=_find_field("TOTAL RSS", summary),
        java_heap_kb=_find_field("Java Heap", summary),
        native_heap_kb=_find_field("Native Heap", summary),
        graphics_kb=_find_field("Graphics", summary),
    )

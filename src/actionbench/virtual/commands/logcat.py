"""The `logcat` and `log` commands."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from actionbench.virtual.invocation import CommandInvocation, ShellCommandError, join_lines
from actionbench.virtual.system.logd import BUFFERS, LEVELS, SHELL_UID, LogdEntry

_SHORT_OPTIONS = "b:cde:gG:m:st:T:v:"
_LONG_OPTIONS = ("pid=", "uid=")
_FORMATS = {
    "threadtime": "{time} {uid}{pid:5} {tid:5} {level} {tag:<8}: ",
    "time": "{time} {level}/{tag:<8}({uid}{pid:5}): ",
    "brief": "{level}/{tag:<8}({uid}{pid:5}): ",
    "tag": "{level}/{tag:<8}: ",
    "raw": "",
}
_MODIFIERS = {"epoch", "usec", "uid", "year", "printable", "UTC"}
_UID_NAMES = {0: "root", SHELL_UID: "shell"}


@dataclass
class _LogcatPrinter:
    call: CommandInvocation
    template: str
    modifiers: set[str]
    started_buffers: set[str]
    """The buffers that need no `beginning of` line. A single buffer never gets one."""

    def print_entry(self, entry: LogdEntry) -> None:
        if entry.buffer not in self.started_buffers:
            self.started_buffers.add(entry.buffer)
            self.call.print_lines(f"--------- beginning of {entry.buffer}")
        uid = f"{_UID_NAMES.get(entry.uid, entry.uid):>5}" + (":" if "(" in self.template else " ")
        uid = uid if "uid" in self.modifiers else ""
        fields = entry._asdict() | {"time": self._format_time(entry.time_s), "uid": uid}
        prefix = self.template.format(**fields).encode(errors="replace")
        rows = entry.message.removesuffix(b"\n").split(b"\n")
        self.call.pipes.stdout(b"".join(prefix + row + b"\n" for row in rows))

    def _format_time(self, time_s: float) -> str:
        seconds, micros = divmod(round(time_s * 1e6), 10**6)
        fraction = f"{micros:06}"[: 6 if "usec" in self.modifiers else 3]
        if "epoch" in self.modifiers:
            return f"{seconds:19}.{fraction}"
        layout = "%Y-" * ("year" in self.modifiers) + "%m-%d %H:%M:%S"
        return f"{time.strftime(layout, time.gmtime(seconds))}.{fraction}"


async def run_logcat(call: CommandInvocation) -> str:
    pairs, specs = call.parse_option_list(_SHORT_OPTIONS, *_LONG_OPTIONS)
    options, names = dict(pairs), _get_values(pairs, "-b") or ["default"]
    aliases = {"all": BUFFERS, "default": BUFFERS[:3]}
    buffers = list(dict.fromkeys(buffer for name in names for buffer in aliases.get(name, [name])))
    if unknown := set(buffers) - set(BUFFERS):
        raise ShellCommandError(f"logcat: Unknown -b buffer '{unknown.pop()}'.")
    if options.keys() & {"-c", "-g", "-G"}:
        return _configure_buffers(call, options, buffers)
    formats = _get_values(pairs, "-v")
    if unknown := set(formats) - _MODIFIERS - _FORMATS.keys():
        call.raise_unsupported(f"logcat: Invalid parameter '{unknown.pop()}' to -v.")
    layout = next((name for name in reversed(formats) if name in _FORMATS), "threadtime")
    started_buffers: set[str] = set() if len(buffers) > 1 else set(buffers)
    printer = _LogcatPrinter(call, _FORMATS[layout], set(formats), started_buffers)
    entry_filter = _build_filter(options, specs)
    remaining = int(options.get("-m", -1))
    finished = asyncio.Event()

    def on_entry(entry: LogdEntry) -> None:
        nonlocal remaining
        if remaining and entry.buffer in buffers and entry_filter(entry):
            printer.print_entry(entry)
            remaining -= 1
            if not remaining:
                finished.set()

    logd = call.device.logd
    for entry in _select_entries(call, logd.read(buffers), options.get("-t") or options.get("-T")):
        on_entry(entry)
    if not options.keys() & {"-d", "-t"}:
        logd.readers.add(on_entry)
        command_line = " ".join(["logcat", *call.args])
        try:
            with call.device.processes.register_command(command_line, finished.set):
                await finished.wait()
        finally:
            logd.readers.discard(on_entry)
    return ""


def _get_values(pairs: list[tuple[str, str]], option: str) -> list[str]:
    return [item for flag, value in pairs if flag == option for item in value.split(",")]


def _build_filter(options: dict[str, str], specs: list[str]) -> Callable[[LogdEntry], bool]:
    min_levels = {"*": "S" if "-s" in options else "V"}
    for spec in " ".join(specs).replace(",", " ").split():
        tag, _, level = spec.partition(":")
        min_levels[tag] = level.upper() or "V"
    ranks = {tag: LEVELS.index(level) for tag, level in min_levels.items()}
    pattern = re.compile(options.get("-e", "").encode())
    return lambda entry: (
        LEVELS.find(entry.level) >= ranks.get(entry.tag, ranks["*"])
        and options.get("--pid", str(entry.pid)) == str(entry.pid)
        and str(entry.uid) in options.get("--uid", str(entry.uid)).split(",")
        and bool(pattern.search(entry.message))
    )


def _select_entries(
    call: CommandInvocation, entries: list[LogdEntry], start: str | None
) -> list[LogdEntry]:
    """Return the last `start` entries, before filtering, or those since the time `start`."""
    if start is None:
        return entries
    if start.isdecimal():
        return entries[-max(int(start), 1) :]
    if re.fullmatch(r"\d+\.\d*", start):
        start_s = float(start)
    else:
        year = f"{time.gmtime(call.device.clock.get_time_s()).tm_year}-" * (start.count("-") == 1)
        start_s = datetime.strptime(f"{year}{start}Z", "%Y-%m-%d %H:%M:%S.%f%z").timestamp()
    return [entry for entry in entries if round(entry.time_s, 6) >= start_s]


def _configure_buffers(call: CommandInvocation, options: dict[str, str], buffers: list[str]) -> str:
    logd = call.device.logd
    if "-c" in options:
        logd.clear_buffers(buffers)
    if size_text := options.get("-G", "").upper():
        size_bytes = int(size_text.rstrip("KM")) * {"K": 2**10, "M": 2**20}.get(size_text[-1], 1)
        if not 2**16 <= size_bytes <= 2**28:
            raise ShellCommandError("logcat: failed to set the 'main' log size")
        logd.size_bytes |= dict.fromkeys(buffers, size_bytes)
    return join_lines(*(_describe_buffer(call, name) for name in buffers if "-g" in options))


def _describe_buffer(call: CommandInvocation, name: str) -> str:
    size_bytes = call.device.logd.size_bytes[name]
    used_kb = call.device.logd.used_bytes[name] >> 10
    amount, prefix = (size_bytes >> 20, "M") if size_bytes >= 2**20 else (size_bytes >> 10, "K")
    if call.api_level < 29:
        usage, unit = f"{amount}{prefix}b ({used_kb}Kb consumed)", "b"
    else:
        usage, unit = f"{amount} {prefix}iB ({used_kb} KiB consumed, {used_kb} KiB readable)", " B"
    return f"{name}: ring buffer is {usage}, max entry is 5120{unit}, max payload is 4068{unit}"


def run_log(call: CommandInvocation) -> None:
    options, operands = call.parse_options("p:t:")
    level, pid = options.get("-p", "i")[0].upper(), call.device.processes.allocate_pid()
    tag, message = options.get("-t", "log"), " ".join(operands)[:1023]
    call.device.logd.write(level, tag, message, buffer="main", uid=SHELL_UID, pid=pid)

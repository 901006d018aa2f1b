"""Commands that list and kill processes, and report their memory."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from actionbench.virtual.apps.process import AppProcess
from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines
from actionbench.virtual.system.logd import SHELL_UID, SYSTEM_UID
from actionbench.virtual.system.processes import VirtualProcess

_APP_TIMEOUT_S = 5
_USERS = {0: "root", SYSTEM_UID: "system", SHELL_UID: "shell"}
# The width and getter of each column. A negative width means left-aligned.
_COLUMNS: dict[str, tuple[int, Callable[[VirtualProcess], object]]] = {
    "USER": (-12, lambda process: _USERS.get(process.uid, f"u0_a{process.uid - 10000}")),
    "PID": (5, lambda process: process.pid),
    "PPID": (5, lambda process: process.parent_pid),
    "UID": (5, lambda process: process.uid),
    "VSZ": (10, lambda process: process.read_usage().virtual_kb),
    "RSS": (6, lambda process: process.read_usage().rss_kb),
    "WCHAN": (-10, lambda _: 0),
    "ADDR": (10, lambda _: 0),
    "S": (1, lambda _: "S"),
    "NAME": (-27, lambda process: process.name),
    "ARGS": (-27, lambda process: process.command_line),
}
_DEFAULT_COLUMNS = "USER,PID,PPID,VSZ,RSS,WCHAN,ADDR,S,NAME"
_PS_HELP = join_lines(
    "usage: ps [-AadefLlnwZ] [-gG GROUP,] [-k FIELD,] [-o FIELD,] [-p PID,] [-t TTY,] [-uU USER,]",
    "",
    "-A  All\t\t\t\t\t-a  Has terminal not session leader",
)


async def dump_meminfo(call: CommandInvocation) -> str:
    """Report host process totals: private anonymous pages as native heap, other ones as code.

    Java heap and graphics are always 0.
    """
    target, is_package = call.args[-1], "--package" in call.args
    names = {p: p.name.split(":")[0] if is_package else p.name for p in call.device.processes}
    processes = [process for process, name in names.items() if target in (str(process.pid), name)]
    if not processes:
        return join_lines(f"No process found for: {target}")
    uptime_ms = int(call.device.clock.get_uptime_s() * 1000)
    rows = ["Applications Memory Usage (in Kilobytes):"]
    rows.append(f"Uptime: {uptime_ms} Realtime: {uptime_ms}")
    for process in processes:
        if "--local" not in call.args and isinstance(process, AppProcess):
            with suppress(ProcessLookupError, TimeoutError):
                request = process.send_request("collect_garbage")
                freed = await asyncio.wait_for(request, _APP_TIMEOUT_S)
                message = f"Explicit concurrent copying GC freed {freed} AllocSpace objects"
                tag, uid, pid = process.name[-15:], process.uid, process.pid
                call.device.logd.write("I", tag, message, buffer="main", uid=uid, pid=pid)
        rows += _format_report(process, with_rss=call.api_level >= 30)
    return join_lines(*rows)


def _format_report(process: VirtualProcess, with_rss: bool) -> list[str]:
    usage = process.read_usage()
    pss, private = process.read_pss_and_private_kb()
    native = min(private, usage.anon_kb)
    code, file_rss = private - native, usage.rss_kb - usage.anon_kb
    table = [
        ("", "Pss", "Private", "Private", "SwapPss", "Rss", "Heap", "Heap", "Heap"),
        ("", "Total", "Dirty", "Clean", "Dirty", "Total", "Size", "Alloc", "Free"),
        ("", *["------"] * 8),
        ("Native Heap", native, native, 0, 0, usage.anon_kb, 0, 0, 0),
        ("Dalvik Heap", *[0] * 8),
        (".so mmap", pss - native, 0, code, 0, file_rss),
        ("TOTAL", pss, native, code, 0, usage.rss_kb, 0, 0, 0),
    ]
    parts = {"Java Heap": (0, 0), "Native Heap": (native, usage.anon_kb), "Code": (code, file_rss)}
    parts |= {"Stack": (0, 0), "Graphics": (0, 0)}
    totals = f"{'TOTAL PSS:' if with_rss else 'TOTAL:':>21} {pss:8}"
    totals += f"{'TOTAL RSS:':>22} {usage.rss_kb:8}" * with_rss
    return [
        "",
        f"** MEMINFO in pid {process.pid} [{process.name}] **",
        *(_format_row(row if with_rss else row[:5] + row[6:]) for row in table),
        " ",
        " App Summary",
        f"{'Pss(KB)':>30}" + f"{'Rss(KB)':>31}" * with_rss,
        f"{'------':>30}" + f"{'------':>31}" * with_rss,
        *(
            f"{name:>20}: {kb:8}" + f"{rss_kb:31}" * with_rss
            for name, (kb, rss_kb) in parts.items()
        ),
        f"{'Private Other':>20}: {0:8}",
        f"{'System':>20}: {pss - private:8}",
        " ",
        f"{totals}{'TOTAL SWAP PSS:':>22} {0:8}",
    ]


def _format_row(cells: tuple[object, ...]) -> str:
    return f"{cells[0]!s:>13}" + "".join(f" {cell!s:>8}" for cell in cells[1:])


def run_ps(call: CommandInvocation) -> str:
    pairs, _ = call.parse_option_list("Aefwo:p:", "help")
    options = dict(pairs)
    if "--help" in options:
        return _PS_HELP
    columns = ",".join(value for flag, value in pairs if flag == "-o") or _DEFAULT_COLUMNS
    names, pids = columns.upper().split(","), options.get("-p", "").split(",")
    processes = [p for p in call.device.processes if pids == [""] or str(p.pid) in pids]
    rows = [names, *([str(_COLUMNS[name][1](process)) for name in names] for process in processes)]
    return join_lines(*(" ".join(map(_format_cell, names, row, strict=True)) for row in rows))


def _format_cell(column: str, value: str) -> str:
    width = _COLUMNS[column][0]
    return value.ljust(-width) if width < 0 else value.rjust(width)


def run_pidof(call: CommandInvocation) -> str:
    options, names = call.parse_options("s")
    pids = [str(process.pid) for process in call.device.processes if process.name in names]
    if not pids:
        raise ShellCommandError
    return join_lines(" ".join(pids[:1] if "-s" in options else pids))


def _strip_signal(args: list[str]) -> list[str]:
    return [arg for arg in args if not re.fullmatch(r"-(\d+|[A-Z]{3,})", arg)]


def _stop_process(call: CommandInvocation, process: VirtualProcess) -> None:
    if process.uid != SHELL_UID or process.stop is None:
        raise ShellCommandError(f"{call.name}: {process.pid}: Operation not permitted")
    if "-0" not in call.args:
        process.stop()


def run_kill(call: CommandInvocation) -> None:
    for pid in _strip_signal(call.args):
        if (process := call.device.processes.find_process(int(pid))) is None:
            raise ShellCommandError(f"/system/bin/sh: kill: {pid}: No such process")
        _stop_process(call, process)


def run_pgrep_or_pkill(call: CommandInvocation) -> str:
    pattern, is_full = _strip_signal(call.args)[-1], "-f" in call.args
    search, processes = re.compile(pattern).search, call.device.processes
    matches = [p for p in processes if search(p.command_line if is_full else p.name)]
    if not matches:
        raise ShellCommandError
    if call.name == "pgrep":
        return join_lines(*(str(process.pid) for process in matches))
    for process in matches:
        _stop_process(call, process)
    return ""


def run_id(call: CommandInvocation) -> str:
    identity = "uid=2000(shell) gid=2000(shell) context=u:r:shell:s0"
    return join_lines(str(SHELL_UID) if "-u" in call.args else identity)


COMMANDS: dict[str, Handler] = {
    "id": run_id,
    "kill": run_kill,
    "pgrep": run_pgrep_or_pkill,
    "pidof": run_pidof,
    "pkill": run_pgrep_or_pkill,
    "ps": run_ps,
    "sleep": lambda call: asyncio.sleep(float(call.args[0])),
}

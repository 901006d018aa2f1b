"""The process table and exit reasons. Pids are virtual and never reach the host kernel."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from actionbench.virtual.system.logd import SHELL_UID, SYSTEM_SERVER_PID, SYSTEM_UID
from actionbench.virtual.system.state import DeviceClock

ZYGOTE_PID = 702


def format_uid(uid: int) -> str:
    return f"u0a{uid - 10000}" if uid >= 10000 else str(uid)


@dataclass(frozen=True)
class ProcessUsage:
    virtual_kb: int = 0
    rss_kb: int = 0
    peak_rss_kb: int = 0
    anon_kb: int = 0
    threads: int = 1


class VirtualProcess:
    """A process table entry with no host process, constant memory usage and no CPU time."""

    def __init__(self, pid: int, uid: int, command_line: str, started_uptime_s: float = 0) -> None:
        self.pid, self.uid, self.command_line = pid, uid, command_line
        self.name = command_line.split()[0]
        self.parent_pid = 1
        self.started_uptime_s = started_uptime_s
        self.stop: Callable[[], object] | None = None
        """Kills the process immediately. None for system processes."""

    @property
    def label(self) -> str:
        """The process name in the activity manager's format."""
        return f"{self.pid}:{self.name}/{format_uid(self.uid)}"

    def read_usage(self) -> ProcessUsage:
        return ProcessUsage(6_000_000, rss_kb=96_000, peak_rss_kb=104_000, anon_kb=31_000)

    def read_pss_and_private_kb(self) -> tuple[int, int]:
        return 52_000, 44_000

    def read_cpu_s(self) -> float:
        return 0.0


class ProcessTable:
    def __init__(self, clock: DeviceClock) -> None:
        self._clock = clock
        self._pids = itertools.count(4100, 53)
        self._by_pid: dict[int, VirtualProcess] = {}
        self.add_process(VirtualProcess(1, 0, "init"))
        self.add_process(VirtualProcess(ZYGOTE_PID, 0, "zygote64"))
        self.add_process(VirtualProcess(SYSTEM_SERVER_PID, SYSTEM_UID, "system_server"))
        self.add_process(VirtualProcess(1477, 10050, "com.android.systemui"))
        self.add_process(VirtualProcess(2210, SHELL_UID, "adbd"))

    def __iter__(self) -> Iterator[VirtualProcess]:
        return iter(list(self._by_pid.values()))

    def find_process(self, pid: int) -> VirtualProcess | None:
        return self._by_pid.get(pid)

    def allocate_pid(self) -> int:
        return next(self._pids)

    def add_process(self, process: VirtualProcess) -> None:
        self._by_pid[process.pid] = process

    def remove_process(self, process: VirtualProcess) -> None:
        self._by_pid.pop(process.pid, None)

    @contextmanager
    def register_command(
        self, command_line: str, stop: Callable[[], object], uid: int = SHELL_UID
    ) -> Iterator[VirtualProcess]:
        """Register a long-running command, so that `ps` lists it and `kill` calls `stop`."""
        process = VirtualProcess(self.allocate_pid(), uid, command_line, self._clock.get_uptime_s())
        process.stop = stop
        self.add_process(process)
        try:
            yield process
        finally:
            self.remove_process(process)

    def kill_processes(self) -> None:
        for process in self:
            if process.stop:
                process.stop()


class ExitCause(NamedTuple):
    """The cause of a process exit, as ApplicationExitInfo reports it."""

    reason: str
    description: str = "null"
    subreason: str = "0 (UNKNOWN)"
    status: int = 0
    is_system_kill: bool = True
    """The activity manager killed the process, and logs `Killing` instead of `has died`."""


class ExitRecord(NamedTuple):
    time_s: float
    pid: int
    uid: int
    process_name: str
    rss_kb: int
    cause: ExitCause


EXITED = ExitCause("1 (EXIT_SELF)", is_system_kill=False)
SIGNALED = ExitCause("2 (SIGNALED)", status=9, is_system_kill=False)
LOW_MEMORY = ExitCause("3 (LOW_MEMORY)", is_system_kill=False)
CRASHED = ExitCause("4 (APP CRASH(EXCEPTION))", "crash", is_system_kill=False)
NOT_RESPONDING = ExitCause("6 (ANR)", "user request after error")
PERMISSION_REVOKED = ExitCause("8 (PERMISSION CHANGE)", "permissions revoked")
KILLED_IN_BACKGROUND = ExitCause("10 (USER REQUESTED)", "kill background", "24 (KILL BACKGROUND)")
PACKAGE_UPDATED = ExitCause("16 (PACKAGE UPDATED)", "stop due to installPackageLI")


def build_force_stop_cause(package: str, reason: str) -> ExitCause:
    return ExitCause("10 (USER REQUESTED)", f"stop {package} due to {reason}", "21 (FORCE STOP)")

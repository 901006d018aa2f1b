"""The device's side of one app process, with its real memory and CPU time on the host."""

import asyncio
import inspect
import itertools
import json
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from actionbench.virtual.apps.launcher import AppConnection
from actionbench.virtual.system import processes
from actionbench.virtual.system.packages import InstalledPackage

_DIED = object()


class ProcessMeter:
    """Reads a host process's usage. After the process exits, it returns the last readings."""

    def __init__(self, host_pid: int) -> None:
        self.process = psutil.Process(host_pid)
        self._cpu_s = 0.0
        self._usage = processes.ProcessUsage()

    def read_cpu_s(self) -> float:
        with suppress(psutil.Error, OSError):
            if sys.platform == "linux":
                # The clock id from clock_getcpuclockid. psutil would round to 10 ms ticks.
                self._cpu_s = time.clock_gettime(~self.process.pid << 3 | 2)
            else:
                self._cpu_s = sum(self.process.cpu_times()[:2])
                self.read_usage()
        return self._cpu_s

    def read_usage(self) -> processes.ProcessUsage:
        read = self._read_proc_status if sys.platform == "linux" else self._sample_usage
        with suppress(psutil.Error, OSError, KeyError):
            self._usage = read()
        return self._usage

    def read_pss_and_private_kb(self) -> tuple[int, int]:
        try:
            memory = self.process.memory_full_info()
        except psutil.Error:
            return self._usage.rss_kb, self._usage.anon_kb
        return getattr(memory, "pss", memory.uss) // 1024, memory.uss // 1024

    def _read_proc_status(self) -> processes.ProcessUsage:
        """Read usage from /proc, because psutil reports no peak RSS on Linux."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        values = {name: int(value) for name, value in re.findall(r"(?m)^(\w+):\s+(\d+)\b", status)}
        keys = ("VmSize", "VmRSS", "VmHWM", "RssAnon", "Threads")
        return processes.ProcessUsage(*(values[key] for key in keys))

    def _sample_usage(self) -> processes.ProcessUsage:
        memory = self.process.memory_info()
        rss_kb = memory.rss // 1024
        peak_kb = max(rss_kb, self._usage.peak_rss_kb, getattr(memory, "peak_wset", 0) // 1024)
        return processes.ProcessUsage(
            memory.vms // 1024, rss_kb, peak_kb, rss_kb, self.process.num_threads()
        )


class AppProcess(processes.VirtualProcess):
    def __init__(
        self,
        pid: int,
        package: InstalledPackage,
        name: str,
        started_uptime_s: float,
        on_death: Callable[[AppProcess, processes.ExitCause], None],
    ) -> None:
        super().__init__(pid, package.uid, name, started_uptime_s)
        self.parent_pid, self.package, self._on_death = processes.ZYGOTE_PID, package, on_death
        self.is_alive = True
        self.stop = lambda: self.kill_process(processes.SIGNALED)
        self.meter: ProcessMeter | None = None
        self._ids = itertools.count()
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._response_tasks: set[asyncio.Task[None]] = set()
        self._unsent: list[bytes] = []
        self._writer: asyncio.StreamWriter | None = None

    def read_usage(self) -> processes.ProcessUsage:
        return self.meter.read_usage() if self.meter else processes.ProcessUsage()

    def read_pss_and_private_kb(self) -> tuple[int, int]:
        return self.meter.read_pss_and_private_kb() if self.meter else (0, 0)

    def read_cpu_s(self) -> float:
        return self.meter.read_cpu_s() if self.meter else 0.0

    def send_message(self, op: str, *args: Any) -> None:
        self._write_message({"op": op, "args": args})

    def start_request(self, op: str, *args: Any) -> asyncio.Future[Any]:
        """Send a request immediately. The future resolves to `_DIED` if the process exits first."""
        response = asyncio.get_running_loop().create_future()
        if self.is_alive:
            request_id = next(self._ids)
            self._pending[request_id] = response
            response.add_done_callback(lambda _: self._pending.pop(request_id))
            self._write_message({"op": op, "args": args, "id": request_id})
        else:
            response.set_result(_DIED)
        return response

    async def send_request(self, op: str, *args: Any) -> Any:
        """Wait for the app's main thread to respond. Raise ProcessLookupError if it dies first."""
        response = await self.start_request(op, *args)
        if response is _DIED:
            raise ProcessLookupError(self.name)
        return response

    def kill_process(self, cause: processes.ExitCause) -> None:
        if not self.is_alive:
            return
        self.is_alive = False
        self._on_death(self, cause)
        if self.meter:
            with suppress(psutil.Error):
                self.meter.process.kill()
        for response in self._pending.values():
            if not response.done():
                response.set_result(_DIED)

    def _write_message(self, message: dict[str, Any]) -> None:
        line = json.dumps(message).encode() + b"\n"
        if self._writer is None:
            self._unsent.append(line)
        elif self.is_alive:
            self._writer.write(line)

    async def serve_messages(self, connection: AppConnection, handler: object) -> None:
        """Call the method of `handler` that each message names, until the process exits."""
        host_pid, reader, self._writer = connection
        try:
            with suppress(OSError, ValueError, psutil.Error):
                self.meter = ProcessMeter(host_pid)
                self._writer.write(b"".join(self._unsent))
                while self.is_alive and (line := await reader.readline()) and self.is_alive:
                    self._handle_message(json.loads(line), handler)
        finally:
            self._writer.close()
            self.kill_process(processes.SIGNALED)

    def _handle_message(self, message: dict[str, Any], handler: object) -> None:
        if "op" not in message:
            if (response := self._pending.get(message["id"])) and not response.done():
                response.set_result(message["value"])
            return
        value = getattr(handler, message["op"])(*message["args"])
        if "id" in message:
            task = asyncio.create_task(self._send_response(message["id"], value))
            self._response_tasks.add(task)
            task.add_done_callback(self._response_tasks.discard)

    async def _send_response(self, request_id: int, value: Any) -> None:
        value = await value if inspect.isawaitable(value) else value
        self._write_message({"id": request_id, "value": value})

"""Boots an emulator from an AVD name, waits for Android, and shuts it down."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from actionbench.android.adb import AdbServer
from actionbench.android.leases import acquire_lease
from actionbench.config.farm import EmulatorConfig
from actionbench.drivers.child_process import run_child_process
from actionbench.errors import DeviceError, DeviceRejectedError, DeviceTimeoutError, InputError

CONSOLE_PORTS = range(5554, 5684, 2)
"""The valid values of `emulator -port`. adbd listens on the next port."""
POLL_INTERVAL_S = 0.25


@dataclass(frozen=True)
class EmulatorProcess:
    """A started emulator, which must boot before `deadline_s` on the monotonic clock."""

    emulator: EmulatorConfig
    serial: str
    process: subprocess.Popen[bytes]
    output: IO[bytes]
    deadline_s: float

    def wait_for_boot(self, server: AdbServer) -> None:
        device = server.get_device(self.serial)
        while True:
            with suppress(DeviceError):
                if device.shell("getprop sys.boot_completed").strip() == "1":
                    return
            if self.process.poll() is not None:
                raise self._build_error(DeviceRejectedError, "exited before it had booted")
            if time.monotonic() > self.deadline_s:
                reason = f"did not boot within boot_s={self.emulator.boot_s:g}"
                raise self._build_error(DeviceTimeoutError, reason)
            time.sleep(POLL_INTERVAL_S)

    def _build_error(self, error_type: type[DeviceError], reason: str) -> DeviceError:
        self.output.seek(0)
        output = self.output.read()[-1500:].decode(errors="replace")
        return error_type(self.emulator.avd, f"the emulator {reason}", output=output)


@contextmanager
def start_emulator(emulator: EmulatorConfig) -> Iterator[EmulatorProcess]:
    """Start `emulator` without waiting for it, so that several can boot in parallel."""
    with ExitStack() as stack:
        port = _lease_port(stack)
        output = stack.enter_context(tempfile.TemporaryFile("a+b"))
        command = [*_resolve_command(emulator), "-avd", emulator.avd, "-port", str(port)]
        process = stack.enter_context(run_child_process([*command, *emulator.arguments], output))
        deadline_s = time.monotonic() + emulator.boot_s
        yield EmulatorProcess(emulator, f"emulator-{port}", process, output, deadline_s)


def _resolve_command(emulator: EmulatorConfig) -> list[str]:
    name, *arguments = emulator.program or ["emulator"]
    sdk = os.environ.get("ANDROID_HOME")
    sdk_executable = shutil.which(name, path=f"{sdk}/emulator") if sdk else None
    if not (executable := sdk_executable or shutil.which(name)):
        raise InputError(
            f"{emulator.avd}: {name} not found. Set ANDROID_HOME, or `program` in the farm file"
        )
    return [executable, *arguments]


def _lease_port(stack: ExitStack) -> int:
    for port in CONSOLE_PORTS:
        try:
            for required_port in (port, port + 1):
                socket.create_server(("127.0.0.1", required_port)).close()
        except OSError:
            continue
        with suppress(DeviceRejectedError):
            stack.enter_context(acquire_lease(f"emulator port {port}", timeout_s=0))
            return port
    raise DeviceRejectedError("emulator", "every console port is in use. Stop some emulators")

"""A private adb server on loopback, with device and emulator discovery disabled."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from actionbench.virtual.host import process_supervisor

_NO_DISCOVERY = {f"ADB_{name}": "0" for name in ("MDNS", "EMU", "USB", "LOCAL_TRANSPORT_MAX_PORT")}
_START_TIMEOUT_S = 60


class PrivateAdbServer:
    def __init__(self, binary: str, port: int) -> None:
        """Use `port`, or a free port if 0. Raise OSError if another server is using it."""
        with socket.create_server(("127.0.0.1", port)) as probe:
            self.port: int = probe.getsockname()[1]
        self._binary = binary
        self._supervisor: subprocess.Popen[bytes] | None = None

    async def start_server(self, serials: Sequence[str]) -> None:
        """Start the server and wait until it has connected to each of `serials`."""
        command = [self._binary, "-L", f"tcp:{self.port}", "server", "nodaemon"]
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", process_supervisor.__file__, *command],
            stdin=subprocess.PIPE,
            env=os.environ | _NO_DISCOVERY,
        )
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        while not await self._send_request("host:version"):
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"`{' '.join(command)}` did not respond in {_START_TIMEOUT_S} s")
            await asyncio.sleep(0.01)
        await asyncio.gather(*(self._send_request(f"host:connect:{serial}") for serial in serials))

    def stop_server(self) -> None:
        if self._supervisor:
            self._supervisor.communicate()
            self._supervisor = None

    async def _send_request(self, request: str) -> bytes:
        with suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            with closing(writer):
                writer.write(f"{len(request):04x}{request}".encode())
                return await asyncio.wait_for(reader.read(), _START_TIMEOUT_S)
        return b""

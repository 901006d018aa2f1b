"""The adbd of one device: its loopback listener, and the services that a stream can open."""

import asyncio
import struct
from asyncio import StreamReader, StreamWriter
from functools import partial

from actionbench.virtual.adbd.link import AdbdConnection, LinkState
from actionbench.virtual.adbd.sync import serve_sync
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.invocation import StandardStreams
from actionbench.virtual.shell.interpreter import run_shell
from actionbench.virtual.stream import MAX_PAYLOAD_BYTES, AdbStream, StreamHandler

_FRAME = struct.Struct("<BI")
_STDIN, _STDOUT, _STDERR, _EXIT, _CLOSE_STDIN = range(5)
_REBOOT_S = 1


class AdbDaemon:
    """Accepts connections from adb servers, and can drop them to simulate a fault."""

    def __init__(self, device: VirtualDevice, delay_ms: float) -> None:
        self.device, self.link = device, LinkState(delay_ms)
        self._connections: set[AdbdConnection] = set()

    async def start_server(self) -> str:
        """Listen on a free loopback port and return the address, which is also the serial."""
        accept = self._accept_connection
        self._server = await asyncio.start_server(accept, "127.0.0.1", 0, limit=MAX_PAYLOAD_BYTES)
        return f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def drop_connections(self, down_s: float = 0) -> None:
        self.link.simulate_hang(down_s)
        for connection in list(self._connections):
            connection.close()

    def reboot_device(self, down_s: float) -> None:
        self.drop_connections(down_s)
        self.device.simulate_reboot()

    async def _accept_connection(self, reader: StreamReader, writer: StreamWriter) -> None:
        connection = AdbdConnection(reader, writer, self.link, self.device.props, self._get_service)
        self._connections.add(connection)
        try:
            await connection.serve_packets()
        finally:
            self._connections.discard(connection)

    def _get_service(self, name: str) -> StreamHandler | None:
        """Return the service called `name`, or None to reject the stream."""
        self.device.requests.add_request("open", name)
        head, _, argument = name.partition(":")
        kind, *options = head.split(",")
        if kind in ("shell", "exec"):
            serve = _serve_shell_v2 if "v2" in options else _serve_raw_shell
            return partial(serve, self.device, argument)
        if kind == "sync":
            return partial(serve_sync, self.device.files, self.device.requests)
        if kind == "tcp" and argument.isdecimal():
            return self.device.listeners.get(int(argument))
        return {"root": _reject_root, "reboot": self._schedule_reboot}.get(kind)

    async def _schedule_reboot(self, stream: AdbStream) -> None:
        delay_s = 0.1 + self.link.delay_ms / 1000
        asyncio.get_running_loop().call_later(delay_s, self.reboot_device, _REBOOT_S)


async def _reject_root(stream: AdbStream) -> None:
    stream.write(b"adbd cannot run as root in production builds\n")


async def _serve_raw_shell(device: VirtualDevice, script: str, stream: AdbStream) -> None:
    await run_shell(device, script, StandardStreams(stream.reader, stream.write, stream.write))


async def _serve_shell_v2(device: VirtualDevice, script: str, stream: AdbStream) -> None:
    def send_frame(kind: int, data: bytes) -> None:
        if data:
            stream.write(_FRAME.pack(kind, len(data)) + data)

    stdin = StreamReader()
    stdin_task = asyncio.create_task(_forward_stdin(stream.reader, stdin))
    pipes = StandardStreams(stdin, partial(send_frame, _STDOUT), partial(send_frame, _STDERR))
    try:
        send_frame(_EXIT, bytes([await run_shell(device, script, pipes) % 256]))
    finally:
        stdin_task.cancel()


async def _forward_stdin(frames: StreamReader, stdin: StreamReader) -> None:
    while True:
        kind, size_bytes = _FRAME.unpack(await frames.readexactly(_FRAME.size))
        data = await frames.readexactly(size_bytes)
        if kind == _STDIN:
            stdin.feed_data(data)
        elif kind == _CLOSE_STDIN:
            return stdin.feed_eof()

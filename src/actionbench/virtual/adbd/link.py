"""Handles one TCP connection from an adb server, and multiplexes its streams."""

import asyncio
import itertools
import secrets
import struct
import time
from asyncio import StreamReader, StreamWriter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from actionbench.virtual.stream import MAX_PAYLOAD_BYTES, AdbStream, StreamHandler

_HEADER = struct.Struct("<4s5I")
_VERSION = 0x01000001
_AUTH_TOKEN, _AUTH_PUBLIC_KEY = 1, 3


@dataclass
class LinkState:
    """The simulated faults of the link between a device and the adb server."""

    delay_ms: float
    is_authorized: bool = True
    hung_until_s: float = 0

    def simulate_hang(self, duration_s: float) -> None:
        self.hung_until_s = time.monotonic() + duration_s

    async def wait_until_responsive(self) -> None:
        """Wait for any simulated hang to end. Poll often, because a hang can be shortened."""
        while (remaining_s := self.hung_until_s - time.monotonic()) > 0:
            await asyncio.sleep(min(remaining_s, 0.05))


@dataclass(eq=False)
class AdbdConnection:
    """Exchanges packets with one adb server, subject to the faults in `link`."""

    reader: StreamReader
    writer: StreamWriter
    link: LinkState
    props: Mapping[str, str]
    get_service: Callable[[str], StreamHandler | None]

    def __post_init__(self) -> None:
        self._ids = itertools.count(1)
        self._streams: dict[int, tuple[AdbStream, asyncio.Task[None]]] = {}
        self._in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        self._is_online = False

    async def serve_packets(self) -> None:
        delivery = asyncio.create_task(self._write_packets())
        try:
            while True:
                header = await self.reader.readexactly(_HEADER.size)
                command, sender, receiver, size_bytes, _, magic = _HEADER.unpack(header)
                if magic != _compute_magic(command) or size_bytes > MAX_PAYLOAD_BYTES:
                    return
                payload = await self.reader.readexactly(size_bytes)
                await self.link.wait_until_responsive()
                if command in (b"CNXN", b"AUTH"):
                    self._handle_handshake(command, sender)
                elif self._is_online:
                    self._dispatch_packet(command, sender, receiver, payload)
        except asyncio.IncompleteReadError, OSError:
            return
        finally:
            delivery.cancel()
            self.close()

    def close(self) -> None:
        self._is_online = False
        self.writer.transport.abort()
        for local_id in list(self._streams):
            self._abort_stream(local_id)

    def _handle_handshake(self, command: bytes, kind: int) -> None:
        self._is_online = self.link.is_authorized
        if self._is_online:
            keys = ("ro.product.name", "ro.product.model", "ro.product.device")
            properties = "".join(f"{key}={self.props[key]};" for key in keys)
            banner = f"device::{properties}features=shell_v2,cmd"
            self._send_packet(b"CNXN", _VERSION, MAX_PAYLOAD_BYTES, banner.encode())
        elif (command, kind) != (b"AUTH", _AUTH_PUBLIC_KEY):
            self._send_packet(b"AUTH", _AUTH_TOKEN, 0, secrets.token_bytes(20))

    def _dispatch_packet(self, command: bytes, host_id: int, local_id: int, payload: bytes) -> None:
        if command == b"OPEN":
            self._open_stream(host_id, payload.rstrip(b"\0").decode(errors="replace"))
        elif local_id not in self._streams:
            return
        elif command == b"WRTE":
            self._streams[local_id][0].reader.feed_data(payload)
            self._send_packet(b"OKAY", local_id, host_id)
        elif command == b"OKAY":
            self._streams[local_id][0].on_okay()
        elif command == b"CLSE":
            self._abort_stream(local_id)
            self._send_packet(b"CLSE", local_id, host_id)

    def _open_stream(self, host_id: int, name: str) -> None:
        if (service := self.get_service(name)) is None:
            self._send_packet(b"CLSE", 0, host_id)
            return
        local_id = next(self._ids)
        self._send_packet(b"OKAY", local_id, host_id)
        stream = AdbStream(
            lambda command, payload: self._send_packet(command, local_id, host_id, payload),
            on_closed=partial(self._streams.pop, local_id, None),
        )
        self._streams[local_id] = stream, asyncio.create_task(_run_service(service, stream))

    def _abort_stream(self, local_id: int) -> None:
        stream, task = self._streams.pop(local_id)
        stream.abort_transfer()
        task.cancel()

    def _send_packet(self, command: bytes, arg0: int, arg1: int, payload: bytes = b"") -> None:
        header = _HEADER.pack(command, arg0, arg1, len(payload), 0, _compute_magic(command))
        self._in_flight.put_nowait((time.monotonic() + self.link.delay_ms / 1000, header + payload))

    async def _write_packets(self) -> None:
        """Write each packet `delay_ms` after it was queued, regardless of the queue length."""
        while True:
            due_s, packet = await self._in_flight.get()
            if (remaining_s := due_s - time.monotonic()) > 0:
                await asyncio.sleep(remaining_s)
            await self.link.wait_until_responsive()
            if not self.writer.is_closing():
                self.writer.write(packet)


def _compute_magic(command: bytes) -> int:
    return int.from_bytes(command, "little") ^ 0xFFFFFFFF


async def _run_service(service: StreamHandler, stream: AdbStream) -> None:
    try:
        with suppress(asyncio.IncompleteReadError):
            await service(stream)
    finally:
        stream.close()

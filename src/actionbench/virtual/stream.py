"""The service side of one adb stream, with flow control."""

import asyncio
from collections.abc import Awaitable, Callable

MAX_PAYLOAD_BYTES = 1024 * 1024
SendPacket = Callable[[bytes, bytes], None]
type StreamHandler = Callable[[AdbStream], Awaitable[None]]


class AdbStream:
    """Buffers output until the host's OKAY, and coalesces it into as few packets as possible."""

    def __init__(self, send: SendPacket, on_closed: Callable[[], object]) -> None:
        self.reader = asyncio.StreamReader(limit=MAX_PAYLOAD_BYTES)
        self._send, self._on_closed = send, on_closed
        self._unsent = bytearray()
        self._awaiting_okay = self._closing = self._closed = False

    def write(self, data: bytes) -> None:
        if data and not self._closing:
            if not self._unsent:
                asyncio.get_running_loop().call_soon(self._flush_output)
            self._unsent += data

    def close(self) -> None:
        """Close the stream after all buffered output is sent."""
        self._closing = True
        self._flush_output()

    def on_okay(self) -> None:
        self._awaiting_okay = False
        self._flush_output()

    def abort_transfer(self) -> None:
        """Discard buffered output, because the host closed the stream or the connection dropped."""
        self._closing = self._closed = True
        self._unsent.clear()
        self.reader.feed_eof()

    def _flush_output(self) -> None:
        if self._unsent and not self._awaiting_okay:
            self._send(b"WRTE", bytes(self._unsent[:MAX_PAYLOAD_BYTES]))
            del self._unsent[:MAX_PAYLOAD_BYTES]
            self._awaiting_okay = True
        if self._closing and not self._closed and not self._unsent:
            self._closed = True
            self._send(b"CLSE", b"")
            self._on_closed()

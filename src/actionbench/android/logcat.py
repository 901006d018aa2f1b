"""Streams the device log through `logcat`."""

import contextlib
import secrets
import shlex
import socket
import threading
from collections.abc import Callable
from typing import Protocol

from actionbench.android.adb import close_socket
from actionbench.android.device import Device
from actionbench.android.parsers.logcat import LogLine, parse_line
from actionbench.errors import DeviceDisconnectedError

LOGCAT_COMMAND = "logcat -b main -b system -b crash -v threadtime -v epoch -v usec -v uid -T 1"
_MARKER_TAG = "actionbench"

LineFilter = Callable[[LogLine], bool]


class LogSource(Protocol):
    def drain_lines(self, timeout_s: float = 0) -> list[LogLine]:
        """Return the lines since the last call, waiting up to `timeout_s` for the first."""

    def sync_log(self) -> bool:
        """Wait until all lines logged so far have arrived. Return False if logging is off."""

    def set_priority_filter(self, tag: str, pattern: str) -> None:
        """Select the lines that `has_pending_priority_line` reports, by `tag` and `pattern`."""

    @property
    def has_pending_priority_line(self) -> bool:
        """Whether a priority line was logged but has not arrived yet. This is only a hint."""

    def close(self) -> None: ...


class LogcatReader:
    """Buffers the lines that `line_filter` accepts. It never clears the shared device log."""

    def __init__(self, device: Device, line_filter: LineFilter) -> None:
        self._device = device
        self._line_filter = line_filter
        self._lines: list[LogLine] = []
        self._marker = ""
        self._ended = False
        self._latest_s = self._latest_priority_s = 0.0
        self._condition = threading.Condition()
        self._sockets: list[socket.socket] = []
        self._start_reader(LOGCAT_COMMAND, self._add_line)
        self.sync_log()
        self.drain_lines()

    def drain_lines(self, timeout_s: float = 0) -> list[LogLine]:
        with self._condition:
            if not (self._lines or self._ended):
                self._condition.wait(timeout_s)
            lines, self._lines = self._lines, []
        if self._ended and not lines:
            raise DeviceDisconnectedError(self._device.serial, "the logcat stream ended")
        return lines

    def sync_log(self) -> bool:
        marker = secrets.token_hex(4)
        # The first marker can be written before logcat has attached, or be dropped.
        for timeout_s in (0.5, 1, 3):
            self._device.shell(["log", "-t", _MARKER_TAG, marker])
            with self._condition:
                self._condition.wait_for(lambda: self._marker == marker or self._ended, timeout_s)
                if self._marker == marker or self._ended:
                    return not self._ended
        return False

    def set_priority_filter(self, tag: str, pattern: str) -> None:
        """Open a second stream for priority lines, so that they do not queue behind others.

        adb acknowledges each write before the next, which delays a burst's end by a round trip.
        """
        options = shlex.join(["-e", pattern, "-s", tag])
        self._start_reader(f"{LOGCAT_COMMAND} {options}", self._add_priority_line)

    @property
    def has_pending_priority_line(self) -> bool:
        return self._latest_priority_s > self._latest_s

    def close(self) -> None:
        for connection in self._sockets:
            close_socket(connection)

    def _start_reader(self, command: str, on_line: Callable[[LogLine], bool]) -> None:
        self._sockets.append(connection := self._device.open_stream(command))
        threading.Thread(target=self._read_stream, args=(connection, on_line), daemon=True).start()

    def _read_stream(self, connection: socket.socket, on_line: Callable[[LogLine], bool]) -> None:
        remainder = b""
        with contextlib.suppress(OSError):
            while chunk := connection.recv(1 << 16):
                *complete_lines, remainder = (remainder + chunk).split(b"\n")
                lines = [parse_line(text.decode(errors="replace")) for text in complete_lines]
                with self._condition:
                    if sum(map(on_line, filter(None, lines))):
                        self._condition.notify_all()
        with self._condition:
            self._ended |= connection is self._sockets[0]
            self._condition.notify_all()

    def _add_line(self, line: LogLine) -> bool:
        """Store `line` if it passes the filter. Return whether to wake a waiting reader."""
        self._latest_s = line.time_s or 0
        if line.tag == _MARKER_TAG:
            self._marker = line.message.strip()
            return True
        if is_accepted := self._line_filter(line):
            self._lines.append(line)
        return is_accepted

    def _add_priority_line(self, line: LogLine) -> bool:
        self._latest_priority_s = line.time_s or 0
        return self.has_pending_priority_line

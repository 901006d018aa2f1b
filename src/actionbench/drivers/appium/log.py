"""Reads the device log from the Appium server's buffer."""

import re
import secrets
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Self

from actionbench.android.device import poll_until
from actionbench.android.logcat import LineFilter
from actionbench.android.parsers.logcat import LogLine, parse_line
from actionbench.drivers.appium.session import AppiumCommandError, AppiumSession
from actionbench.errors import DeviceDisconnectedError, DeviceError

_POLL_INTERVAL_S = 0.03
_SYNC_TIMEOUT_S = 4.5
_BUFFER_LINE_COUNT = 10_000
_TIMESTAMP = re.compile(r"(\d\d-\d\d) (\d\d:\d\d:\d\d\.\d+)")
_PROCESS_START = re.compile(r"Start proc (?P<pid>\d+):(?P<name>[\w.]+)/")


class AppiumLog:
    """A LogSource whose lines have no uid. An endpoint without a log counts as disabled."""

    has_pending_priority_line = False

    def __init__(self, session: AppiumSession) -> None:
        self._session = session
        self._line_filter: LineFilter = lambda _: False
        self._lines: list[LogLine] = []
        self._marker = ""
        self._lock = threading.Lock()
        self._loss_reason = ""
        """Why lines were lost, or empty."""
        self.pids: dict[str, int] = {}
        """The pid of the most recently started process, by process name."""
        try:
            self._fetch_messages()
            self._start_time = datetime.fromisoformat(session.execute_mobile("getDeviceTime"))
            self._is_log_enabled = True
        except AppiumCommandError:
            self._is_log_enabled = False
        else:
            session.heartbeat = self._read_lines

    def set_filter(self, line_filter: LineFilter) -> Self:
        """Discard buffered lines, then buffer those that `line_filter` accepts."""
        self.sync_log()
        self._line_filter, self._lines, self._loss_reason = line_filter, [], ""
        return self

    def drain_lines(self, timeout_s: float = 0) -> list[LogLine]:
        self._poll_until(lambda: bool(self._lines), timeout_s)
        if self._loss_reason:
            reason = f"log lines were lost: {self._loss_reason}"
            raise DeviceDisconnectedError(self._session.name, reason)
        with self._lock:
            lines, self._lines = self._lines, []
        return lines

    def sync_log(self) -> bool:
        """Send an element search as the sync marker, because the on-device server logs it."""
        if not self._is_log_enabled:
            return False
        self._marker = marker = f"actionbench-{secrets.token_hex(4)}"
        self._session.find_elements("accessibility id", marker)
        return self._poll_until(lambda: not self._marker, _SYNC_TIMEOUT_S)

    def set_priority_filter(self, tag: str, pattern: str) -> None:
        """Ignore the filter: Appium has a single log stream."""

    def close(self) -> None:
        self._line_filter = lambda _: False

    def _poll_until(self, predicate: Callable[[], bool], timeout_s: float) -> bool:
        def read_and_test() -> bool:
            self._read_lines()
            return predicate()

        return poll_until(read_and_test, timeout_s, _POLL_INTERVAL_S)

    def _read_lines(self) -> None:
        with self._lock:
            texts = self._fetch_messages() if self._is_log_enabled else []
            if len(texts) >= _BUFFER_LINE_COUNT:
                self._loss_reason = "Appium's buffer overflowed"
            for text in texts:
                if not (line := parse_line(text)):
                    continue
                if line.tag == "appium" and self._marker in line.message:
                    self._marker = ""
                if line.tag == "ActivityManager" and (match := _PROCESS_START.match(line.message)):
                    self.pids[match["name"]] = int(match["pid"])
                if self._line_filter(line := replace(line, time_s=self._parse_time_s(text))):
                    self._lines.append(line)

    def _fetch_messages(self) -> list[str]:
        """Fetch new lines. Appium sends each only once, so a failed call loses them."""
        try:
            entries = self._session.call_client("logcat", lambda client: client.get_log("logcat"))
        except DeviceError as error:
            self._loss_reason = error.reason
            raise
        return [entry["message"] for entry in entries]

    def _parse_time_s(self, text: str) -> float | None:
        """Convert the local timestamp in `text`, which has no year or zone, to epoch seconds."""
        if not (match := _TIMESTAMP.match(text)):
            return None
        year = self._start_time.year + (self._start_time.month == 12 and match[1].startswith("01"))
        try:
            local_time = datetime.fromisoformat(f"{year}-{match[1]}T{match[2]}")
        except ValueError:  # An old line, dated 29 February of another year.
            return None
        return local_time.replace(tzinfo=self._start_time.tzinfo).timestamp()

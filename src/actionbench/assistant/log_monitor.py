"""Monitors the log for one app's lines, started activities and termination."""

import re
import time
from collections import deque
from typing import NoReturn

from actionbench.android.parsers.logcat import LogLine, iter_events
from actionbench.android.parsers.text import parse_uid
from actionbench.android.probes.app_state import read_exit_reason
from actionbench.assistant.events import IDLE_EVENTS, AppEventLog, AppLogEvent, EventReader
from actionbench.config.profile import AppProfile
from actionbench.drivers.interface import DeviceSession
from actionbench.errors import AppTerminatedError, CheckFinding

POLL_INTERVAL_S = 0.03
_PLATFORM_TAGS = {"ActivityManager", "ActivityTaskManager", "lowmemorykiller"}
_PROCESS_STARTED = re.compile(r"Start proc (?P<pid>\d+):(?P<package>[\w.]+)\S*/(?P<uid>\w+)")
_PROCESS_ENDED = re.compile(r"Process \S+ \(pid (\d+)\) has died|Killing (\d+):")
_ACTIVITY_STARTED = re.compile(r"START u\d+ (?P<intent>\{.*\}).* from uid (?P<uid>\d+)")
_MAX_RECENT_LINES = 200


class LogMonitor:
    def __init__(self, session: DeviceSession, profile: AppProfile) -> None:
        device, app = session.device, session.app
        self._app, self._device, self._package = app, device, profile.app.package
        self._packages = {self._package, *profile.app.helper_packages}
        self._reader = EventReader(profile.log)
        self.event_log = AppEventLog()
        """The destination of new lines and events."""
        self.uids: set[int] = set()
        """The uids of the app and its helper packages."""
        self.pid: int | None = None
        """The main process, while it is expected to be running."""
        self.is_running = False
        self.load_event: AppLogEvent | None = None
        """The running process's latest `model_loaded`."""
        self.started_activities: list[str] = []
        self.recent_lines: deque[LogLine] = deque(maxlen=_MAX_RECENT_LINES)
        """The app's lines and the platform's lines about it, for evidence."""
        self._pids: set[int] = set()
        self._source = session.open_log(self._is_relevant)
        if profile.log.receipts:
            self._source.set_priority_filter(profile.log.receipts, f'"({"|".join(IDLE_EVENTS)})"')

    @property
    def has_pending_idle_event(self) -> bool:
        return self._source.has_pending_priority_line

    def expect_exit(self) -> None:
        """Expect a deliberate stop of the app. An earlier termination still raises."""
        self.poll_log()
        self.is_running, self.pid, self.load_event = False, None, None
        self._pids.clear()

    def poll_log(self, timeout_s: float = 0) -> None:
        """Process new lines. Raise AppTerminatedError if the app crashed or was killed."""
        lines = self._source.drain_lines(timeout_s)
        event_count = len(self.event_log.events)
        for line in lines:
            self._process_line(line)
        for event in self.event_log.events[event_count:]:
            if event.name == "model_loaded":
                self.load_event = event
        if self.is_running and (pid := self._find_terminated_pid(lines)) is not None:
            self.raise_terminated(pid)

    def poll_log_for(self, duration_s: float) -> None:
        """Process new lines for all of `duration_s`."""
        deadline = time.monotonic() + duration_s
        while (remaining_s := deadline - time.monotonic()) > 0:
            self.poll_log(remaining_s)

    def sync_log(self) -> bool:
        """Process all lines logged so far. Return False if logging is disabled."""
        is_log_enabled = self._source.sync_log()
        self.poll_log()
        return is_log_enabled

    def raise_terminated(self, pid: int) -> NoReturn:
        self.is_running, self.pid = False, None
        self._source.sync_log()
        for line in self._source.drain_lines():
            self._process_line(line)
        reason = read_exit_reason(self._device, self._package, pid)
        self._app.force_stop()  # A frozen process or a crash dialog would block the next probe.
        finding = CheckFinding("the app stopped", "a running process", f"that it {reason}")
        raise AppTerminatedError(finding)

    def close(self) -> None:
        self._source.close()

    def _is_relevant(self, line: LogLine) -> bool:
        """Filter on the reader thread. Lines without a uid are filtered later, by pid."""
        return line.uid is None or line.uid in self.uids or line.tag in _PLATFORM_TAGS

    def _process_line(self, line: LogLine) -> None:
        if line.uid in self.uids or line.pid in self._pids:
            self._reader.read(line, self.event_log)
            self.recent_lines.append(line)
        elif line.tag not in _PLATFORM_TAGS:
            return
        elif (start := _ACTIVITY_STARTED.match(line.message)) and int(start["uid"]) in self.uids:
            self.started_activities.append(start["intent"])
            self.recent_lines.append(line)
        elif self._package in line.message:
            self.recent_lines.append(line)
        process = _PROCESS_STARTED.match(line.message)
        if process and process["package"] in self._packages:
            self._pids.add(int(process["pid"]))
            if not self.uids and (uid := parse_uid(process["uid"])):
                self.uids = {uid}  # Without a shell, the log is the only source of the uid.

    def _find_terminated_pid(self, lines: list[LogLine]) -> int | None:
        lines = [line for line in lines if line.level in "EF" or line.tag in _PLATFORM_TAGS]
        for event in iter_events(lines):
            is_app_event = event.matches_package(self._package) or event.pid in self._pids
            if event.event != "start" and is_app_event:
                return event.pid or self.pid or 0
        for line in lines:
            match = _PROCESS_ENDED.match(line.message)
            if match and int(match[1] or match[2]) == self.pid:
                return self.pid
        return None

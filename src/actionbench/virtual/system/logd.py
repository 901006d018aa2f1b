"""The log daemon: ring buffers and their live readers."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from actionbench.virtual.system.state import DeviceClock

LEVELS = "VDIWEFS"
BUFFERS = ("main", "system", "crash", "events", "radio")
_MAX_ENTRY_BYTES = 4068
SYSTEM_UID, SHELL_UID, SYSTEM_SERVER_PID = 1000, 2000, 1297
_HEADER_BYTES = 28


class LogdEntry(NamedTuple):
    sequence_number: int
    time_s: float
    buffer: str
    uid: int
    pid: int
    tid: int
    level: str
    tag: str
    message: bytes

    @property
    def size_bytes(self) -> int:
        return _HEADER_BYTES + len(self.tag) + len(self.message)


class LogDaemon:
    def __init__(self, clock: DeviceClock, props: Mapping[str, str]) -> None:
        self._clock, self._props = clock, props
        self._sequence = itertools.count()
        self.reset_state()

    def reset_state(self) -> None:
        self._entries: dict[str, deque[LogdEntry]] = {name: deque() for name in BUFFERS}
        self.size_bytes = dict.fromkeys(BUFFERS, 256 * 1024)
        self.used_bytes = dict.fromkeys(BUFFERS, 0)
        self.readers: set[Callable[[LogdEntry], None]] = set()
        self.lines_to_drop = 0

    def write(
        self,
        level: str,
        tag: str,
        message: str,
        *,
        buffer: str = "system",
        uid: int = SYSTEM_UID,
        pid: int = SYSTEM_SERVER_PID,
        tid: int | None = None,
        time_s: float | None = None,
    ) -> None:
        if buffer != "events" and not self._is_loggable(level, tag):
            return
        # The payload also holds the priority byte, and a NUL after the tag and the message.
        payload = message.encode(errors="replace")[: _MAX_ENTRY_BYTES - 3 - len(tag.encode())]
        sequence, time_s = next(self._sequence), time_s or self._clock.get_time_s()
        entry = LogdEntry(sequence, time_s, buffer, uid, pid, tid or pid, level, tag, payload)
        self._entries[buffer].append(entry)
        self.used_bytes[buffer] += entry.size_bytes
        while self.used_bytes[buffer] > self.size_bytes[buffer]:
            self.used_bytes[buffer] -= self._entries[buffer].popleft().size_bytes
        for reader in self.readers:
            reader(entry)

    def write_event(self, tag: str, *values: object) -> None:
        self.write("I", tag, f"[{','.join(map(str, values))}]", buffer="events")

    def read(self, buffers: Collection[str]) -> list[LogdEntry]:
        return list(heapq.merge(*(self._entries[name] for name in buffers)))

    def clear_buffers(self, buffers: Collection[str]) -> None:
        for name in buffers:
            self._entries[name].clear()
            self.used_bytes[name] = 0

    def _is_loggable(self, level: str, tag: str) -> bool:
        names = (f"log.tag.{tag}", f"persist.log.tag.{tag}", "log.tag", "persist.log.tag")
        min_level = next(filter(None, map(self._props.get, names)), "V")
        return LEVELS.find(level) >= LEVELS.find(min_level[0].upper())

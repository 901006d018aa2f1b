"""Read the total memory of an app's processes, without triggering garbage collection."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from actionbench.android.device import Device
from actionbench.android.parsers.processes import ProcStatus, parse_meminfo, parse_ps, parse_status
from actionbench.android.parsers.text import is_app_uid

PS_COMMAND = "ps -A -o PID,UID,NAME"
_EXITED = re.compile("No such (file|process)")


@dataclass(frozen=True)
class MemoryReading:
    """Sums over the processes. A value is None if any process does not report it."""

    pids: frozenset[int]
    rss_kb: int | None
    peak_rss_kb: int | None
    """The sum of the per-process peaks, which may not have coincided."""
    anon_rss_kb: int | None
    file_rss_kb: int | None
    swap_kb: int | None
    meminfo_outputs: list[str] = field(repr=False)

    def parse_pss(self) -> dict[str, int | None]:
        """Return the PSS and its components, or raise Unverified if an output is unreadable."""
        blocks = [block for text in self.meminfo_outputs for block in parse_meminfo(text)]
        return {
            "pss_kb": _compute_total(block.total_pss_kb for block in blocks),
            "java_heap_kb": _compute_total(block.java_heap_kb for block in blocks),
            "native_heap_kb": _compute_total(block.native_heap_kb for block in blocks),
            "graphics_kb": _compute_total(block.graphics_kb for block in blocks),
        }


class MemoryProbe:
    """Reads the memory of `packages`: the app's package, followed by those of its helpers."""

    def __init__(self, device: Device, packages: Sequence[str]) -> None:
        self._device, self._packages = device, packages
        self._pids: set[int] = set()
        self._initial_peaks_kb: dict[int | None, int | None] = {}

    def exclude_helper_peaks(self) -> None:
        """Ignore the peaks that running helpers have reached. Call it while the app is stopped."""
        if len(self._packages) > 1:
            statuses, _ = self._read_processes()
            self._initial_peaks_kb = {status.pid: status.vm_hwm_kb for status in statuses}

    def read_memory(self, app_pid: int | None = None) -> MemoryReading:
        """Read RSS and PSS. PSS walks the page tables, so call it between commands."""
        self._pids.update([app_pid] if app_pid else [])
        statuses, meminfo_outputs = self._read_processes()
        return MemoryReading(
            pids=frozenset(status.pid for status in statuses),
            rss_kb=_compute_total(status.vm_rss_kb for status in statuses),
            peak_rss_kb=_compute_total(map(self._get_peak_kb, statuses)),
            anon_rss_kb=_compute_total(status.rss_anon_kb for status in statuses),
            file_rss_kb=_compute_total(status.rss_file_kb for status in statuses),
            swap_kb=_compute_total(status.vm_swap_kb for status in statuses),
            meminfo_outputs=meminfo_outputs,
        )

    def _get_peak_kb(self, status: ProcStatus) -> int | None:
        is_initial_peak = status.vm_hwm_kb == self._initial_peaks_kb.get(status.pid)
        return status.vm_rss_kb if is_initial_peak else status.vm_hwm_kb

    def _read_processes(self) -> tuple[list[ProcStatus], list[str]]:
        """Return the statuses and meminfo outputs, in one round trip unless the pids changed."""
        listing, *outputs = self._device.read_outputs(PS_COMMAND, *self._build_commands())
        listed = parse_ps(listing)
        # Match by name for isolated processes, and by uid for those with other names.
        matches = [entry for entry in listed if entry.name.partition(":")[0] in self._packages]
        uids = {entry.uid for entry in matches if entry.uid and is_app_uid(entry.uid)}
        pids = {entry.pid for entry in listed if entry in matches or entry.uid in uids}
        if pids != self._pids:
            self._pids = pids
            outputs = self._device.read_outputs(*self._build_commands()) if pids else []
        processes = [
            (status, meminfo_output)
            for text, meminfo_output in zip(outputs[::2], outputs[1::2], strict=True)
            if not _EXITED.search(text) and (status := parse_status(text)).vm_rss_kb is not None
        ]
        return [status for status, _ in processes], [output for _, output in processes]

    def _build_commands(self) -> list[str]:
        templates = ("cat /proc/{}/status", "dumpsys meminfo --local {}")
        return [template.format(pid) for pid in sorted(self._pids) for template in templates]


def _compute_total(values: Iterable[int | None]) -> int | None:
    all_values = list(values)
    known_values = [value for value in all_values if value is not None]
    return sum(known_values) if all_values and known_values == all_values else None

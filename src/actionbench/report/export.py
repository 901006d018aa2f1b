"""Exports a run's samples as CSV, and its timeline in Perfetto's Trace Event format.

A trace has one process per device, and uses the host clock. Stages have the durations that the
device reported, and follow one another from the start of their command, since host and device times
are never subtracted.
"""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TextIO

from actionbench.report.formatting import format_device_model
from actionbench.storage import records
from actionbench.storage.reader import get_definitions, read_records
from actionbench.storage.records import LaunchRecord, MetricSample, RoundRecord, RunInfo
from actionbench.storage.run_directory import read_run_info
from actionbench.storage.samples import SampleRow

_FORMULA_PREFIXES = ("=", "+", "-", "@", "'", "\t", "\r", "\n", " ", "＝", "＋", "－", "＠")
TraceEvent = dict[str, object]
TraceEvents = Iterator[TraceEvent]


def write_samples(rows: Iterable[SampleRow], output: TextIO) -> None:
    writer = csv.writer(output)
    writer.writerow(SampleRow._fields)
    writer.writerows(map(_format_cell, row) for row in rows)


def _format_cell(cell: object) -> object:
    """Write booleans in lowercase, and quote text that a spreadsheet would evaluate."""
    if isinstance(cell, str):
        return f"'{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell
    return str(cell).lower() if isinstance(cell, bool) else cell


def write_trace(run_directory: Path, output: TextIO) -> None:
    events = _iter_trace_events(run_directory)
    output.write(f'{{"displayTimeUnit": "ms", "traceEvents": [\n{json.dumps(next(events))}')
    for event in events:
        output.write(f",\n{json.dumps(event)}")
    output.write("\n]}\n")


def _iter_trace_events(run_directory: Path) -> TraceEvents:
    info = read_run_info(run_directory)
    host = _ProcessTimeline(1, f"Run {info.id}", info)
    timelines: dict[str | None, _ProcessTimeline] = {None: host}
    for pid, device in enumerate(info.devices, 2):
        model = format_device_model(device.model, {device.model: device.kind})
        timeline = _ProcessTimeline(pid, f"{model} {device.device_id}", info)
        timelines[device.device_id] = timelines[device.serial] = timeline
    for record in read_records(run_directory):
        match record:
            case records.CheckRecord():
                yield timelines.get(record.device, host).build_check_event(record)
            case records.NoteRecord():
                yield timelines.get(record.device, host).build_note_event(record)
            case RoundRecord():
                yield from timelines.get(record.device, host).iter_round_events(record)
    for timeline in dict.fromkeys(timelines.values()):
        yield from timeline.iter_metadata_events()


class _ProcessTimeline:
    """Builds the events of one trace process, which is a device or the host."""

    def __init__(self, pid: int, name: str, info: RunInfo) -> None:
        self.pid, self.name, self.origin = pid, name, info.started
        self._definitions = get_definitions(info)
        self._tids: dict[str, int] = {}
        self._track_end_s: dict[str, float] = {}

    def iter_metadata_events(self) -> TraceEvents:
        """Yield the name events of the process and of each track that was used."""
        yield {"ph": "M", "pid": self.pid, "name": "process_name", "args": {"name": self.name}}
        for track in self._tids:
            ids = self._get_track_ids(track)
            yield {"ph": "M", **ids, "name": "thread_name", "args": {"name": track}}

    def build_check_event(self, record: records.CheckRecord) -> TraceEvent:
        """Return a slice on the first free track, since the slices of a track cannot overlap."""
        name = " ".join(filter(None, (record.check, record.function)))
        args = record.model_dump(include={"outcome", "revision", "attempt", "message"})
        end_s = self._to_offset_s(record.timestamp)
        start_s = end_s - record.duration_s
        tracks = (f"checks {index}" for index in count(1))
        track = next(t for t in tracks if self._track_end_s.get(t, start_s) <= start_s)
        self._track_end_s[track] = end_s
        return self._build_slice(track, name, start_s, end_s, args)

    def build_note_event(self, record: records.NoteRecord) -> TraceEvent:
        time_us = _to_microseconds(self._to_offset_s(record.timestamp))
        event = {"ph": "i", "s": "t", "ts": time_us, **self._get_track_ids("notes")}
        return event | {"name": record.event, "args": {"text": record.message}}

    def iter_round_events(self, record: RoundRecord) -> TraceEvents:
        for launch in record.launches:
            start_s = self._to_offset_s(launch.started)
            end_s = start_s + launch.duration_s
            name = f"{launch.revision}: {record.series} round {record.round}"
            name += " (excluded)" if record.exclusion_reason else ""
            args = launch.conditions.model_dump() | {"exclusion_reason": record.exclusion_reason}
            yield self._build_slice("launches", name, start_s, end_s, args)
            round_start_s = self._to_offset_s(record.launches[0].started)
            yield from self._iter_launch_events(launch, round_start_s)
            if (temperature_c := launch.conditions.temperature_c) is not None:
                yield self._build_counter("Temperature", "°C", end_s, temperature_c)

    def _iter_launch_events(self, launch: LaunchRecord, round_start_s: float) -> TraceEvents:
        """Yield a launch's events. A command spans from the previous sample to its last one."""
        start_s = self._to_offset_s(launch.started)
        for samples in _group_by_command(launch.samples):
            end_s = max(start_s, round_start_s + samples[-1].offset_s)
            if samples[0].command:
                yield from self._iter_command_events(samples, start_s, end_s)
            for sample in samples:
                metric = self._definitions.metrics.get(sample.metric)
                if metric and "counter" in metric.views:
                    time_s = round_start_s + sample.offset_s
                    yield self._build_counter(metric.label, metric.unit, time_s, sample.value)
            start_s = end_s

    def _iter_command_events(
        self, samples: list[MetricSample], start_s: float, end_s: float
    ) -> TraceEvents:
        values = {sample.metric: sample.value for sample in samples}
        properties = samples[0].model_dump(include={"outcome", "warmup", "simulated"})
        yield self._build_slice("commands", samples[0].command, start_s, end_s, properties | values)
        for stage in filter(values.__contains__, self._definitions.get_view_metrics("stage")):
            label = self._definitions.metrics[stage].label
            stage_end_s = start_s + values[stage] / 1000
            yield self._build_slice("stages", label, start_s, stage_end_s, {})
            start_s = stage_end_s

    def _build_slice(
        self, track: str, name: str, start_s: float, end_s: float, args: TraceEvent
    ) -> TraceEvent:
        start_us = _to_microseconds(start_s)
        span = {"ts": start_us, "dur": _to_microseconds(end_s) - start_us}
        return {"ph": "X", **self._get_track_ids(track), **span, "name": name, "args": args}

    def _build_counter(self, name: str, unit: str, time_s: float, value: float) -> TraceEvent:
        time_us = _to_microseconds(time_s)
        return {"ph": "C", "pid": self.pid, "ts": time_us, "name": name, "args": {unit: value}}

    def _get_track_ids(self, track: str) -> TraceEvent:
        """Return the pid and tid of `track`. Perfetto requires globally unique tids."""
        tid = self._tids.setdefault(track, 10_000 * self.pid + len(self._tids))
        return {"pid": self.pid, "tid": tid}

    def _to_offset_s(self, time: datetime) -> float:
        return time.timestamp() - self.origin.timestamp()


def _group_by_command(samples: Sequence[MetricSample]) -> Iterator[list[MetricSample]]:
    """Group consecutive samples by command. A repeated metric starts a new group."""
    group: dict[str, MetricSample] = {}
    command = None
    for sample in samples:
        if group and (sample.command != command or sample.metric in group):
            yield list(group.values())
            group = {}
        group[sample.metric], command = sample, sample.command
    if group:
        yield list(group.values())


def _to_microseconds(seconds: float) -> int:
    """Convert and clamp to 0: a slow host clock gives negative times, which Perfetto drops."""
    return max(0, round(seconds * 1e6))

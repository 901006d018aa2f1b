"""Holds a run's samples as series for analysis, and as flat rows for export.

Both use columns, so that a million samples take only tens of megabytes.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from sys import intern
from typing import Any, NamedTuple, overload, override

from actionbench.definitions import Definitions, Direction
from actionbench.storage.records import DeviceKind, MetricSample, RoundRecord, RunInfo, RunRecord


class SeriesKey(NamedTuple):
    """Identifies a series of comparable samples."""

    device_model: str
    revision: str
    metric: str
    source: str


class PairingKey(NamedTuple):
    """One round on one device. Only samples with the same key are paired."""

    run: str
    device: str
    round: str


@dataclass
class SampleSeries:
    """Parallel columns, in the order of measurement."""

    values: array[float] = field(default_factory=lambda: array("d"))
    uncertainties: array[float] = field(default_factory=lambda: array("d"))
    pairing_keys: list[PairingKey] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    simulated: bool = False

    def add_sample(self, pairing_key: PairingKey, sample: MetricSample) -> None:
        self.values.append(sample.value)
        self.uncertainties.append(sample.uncertainty or 0)
        self.pairing_keys.append(pairing_key)
        self.commands.append(intern(sample.command))
        self.outcomes.append(intern(sample.outcome))
        self.simulated |= sample.simulated

    def extend(self, series: SampleSeries) -> None:
        self.values += series.values
        self.uncertainties += series.uncertainties
        self.pairing_keys += series.pairing_keys
        self.commands += series.commands
        self.outcomes += series.outcomes
        self.simulated |= series.simulated


class SampleTable(defaultdict[SeriesKey, SampleSeries]):
    """Sample series by key, without warm-up samples and excluded rounds."""

    def __init__(self) -> None:
        super().__init__(SampleSeries)

    def add_round(self, run_id: str, record: RoundRecord) -> None:
        if record.exclusion_reason:
            return
        round_id = f"{record.series} {record.round}.{record.attempt}"
        pairing_key = PairingKey(run_id, record.device, round_id)
        for launch in record.launches:
            for sample in launch.samples:
                if not sample.warmup:
                    key = (record.device_model, launch.revision, sample.metric, sample.source)
                    self[SeriesKey(*key)].add_sample(pairing_key, sample)

    def merge_table(self, table: SampleTable, revision_names: Mapping[str, str]) -> None:
        """Add the samples of `table` whose revision is in `revision_names`, renamed by it."""
        for key, series in table.items():
            if key.revision in revision_names:
                self[key._replace(revision=revision_names[key.revision])].extend(series)


class SampleRow(NamedTuple):
    """One sample. The fields are the columns of `actionbench export`."""

    device: str
    revision: str
    round: int
    command: str
    metric: str
    value: float
    device_model: str
    device_kind: DeviceKind | None
    simulated: bool
    source: str
    uncertainty: float | None
    outcome: str
    series: str
    attempt: int
    run: str
    run_problems: str
    """Why the run cannot pass `compare`. Each row repeats it, so no subset of rows can pass."""
    unit: str
    better: Direction | None
    metric_flags: str
    """With `unit` and `better`, what `compare` needs of the metric's definition."""


class SampleRows(Sequence[SampleRow]):
    """The samples of a run, without warm-up samples and excluded rounds.

    Each round starts with the baseline, since `compare` takes a file's first revision for it.
    """

    def __init__(
        self, info: RunInfo, records: Iterable[RunRecord], definitions: Definitions, problems: str
    ) -> None:
        self._run_fields = (info.id, problems)
        self._device_kinds = {device.device_id: device.kind for device in info.devices}
        self._values = array("d")
        # Parallel to `_values`. Equal tuples are stored once.
        self._launches: list[tuple[Any, ...]] = []
        self._labels: list[tuple[Any, ...]] = []
        unique_labels: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        baseline = info.revisions[0].name
        for r in records:
            if not isinstance(r, RoundRecord) or r.exclusion_reason:
                continue
            for launch in sorted(r.launches, key=lambda launch: launch.revision != baseline):
                fields = (r.device, launch.revision, r.round, r.device_model, r.series, r.attempt)
                for s in (sample for sample in launch.samples if not sample.warmup):
                    labels = (s.command, s.metric, s.simulated, s.source, s.uncertainty, s.outcome)
                    self._values.append(s.value)
                    self._launches.append(fields)
                    self._labels.append(unique_labels.setdefault(labels, labels))
        metrics = (definitions.get_metric(labels[1]) for labels in unique_labels)
        self._metric_fields = {m.name: (m.unit, m.better, m.format_flags()) for m in metrics}

    @override
    def __len__(self) -> int:
        return len(self._values)

    @overload
    def __getitem__(self, index: int) -> SampleRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[SampleRow]: ...
    @override
    def __getitem__(self, index: int | slice) -> SampleRow | list[SampleRow]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        device, revision, round_number, device_model, series, attempt = self._launches[index]
        command, metric, *details = self._labels[index]
        sample = (device, revision, round_number, command, metric, self._values[index])
        context = (device_model, self._device_kinds.get(device), *details, series, attempt)
        return SampleRow._make(sample + context + self._run_fields + self._metric_fields[metric])

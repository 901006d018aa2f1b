"""Merges the samples of runs, with their definitions, device kinds and data quality issues."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Self

from actionbench.definitions import CheckDefinition, Definitions, MetricDefinition
from actionbench.errors import InputError
from actionbench.model_identity import find_model_mismatch
from actionbench.storage.reader import StoredRun, read_format_1_definitions
from actionbench.storage.records import DeviceKind, LaunchRecord, RoundRecord
from actionbench.storage.samples import SampleTable

_SEMANTIC_FIELDS = ("unit", "better", "check_id", "relative", "derived_from", "release_only")
"""The fields of a definition on which runs must agree to be evaluated together."""


def merge_definitions(runs: Sequence[StoredRun]) -> Definitions:
    """Return the definitions of all `runs`. Raise InputError if they contradict one another."""
    checks: dict[str, CheckDefinition] = {}
    metrics: dict[str, MetricDefinition] = {}
    # A stored definition takes precedence over the fallback for a run that stored none.
    for run in sorted(runs, key=lambda run: run.info.check_definitions is not None):
        _require_compatible_definitions(checks, run.definitions.checks, run)
        _require_compatible_definitions(metrics, run.definitions.metrics, run)
        checks |= run.definitions.checks
        metrics |= run.definitions.metrics
    return Definitions(checks, metrics) if runs else read_format_1_definitions()


def _require_compatible_definitions(
    merged: Mapping[str, object], added: Mapping[str, object], run: StoredRun
) -> None:
    for name, key in product(sorted(merged.keys() & added.keys()), _SEMANTIC_FIELDS):
        expected, actual = getattr(merged[name], key, None), getattr(added[name], key, None)
        if actual != expected:
            raise InputError(
                f"run {run.info.id} defines {name!r} with {key}={actual!r}, but another run has "
                f"{key}={expected!r}, so the runs cannot be evaluated together"
            )


@dataclass
class SampleSet:
    """The input of the gate and the budgets: samples of named revisions, from runs or files."""

    revisions: list[str]
    """The first revision is the baseline."""
    definitions: Definitions = field(default_factory=read_format_1_definitions)
    samples: SampleTable = field(default_factory=SampleTable)
    device_kinds: dict[str, DeviceKind] = field(default_factory=dict)
    """By device model. A model counts as `phone` only if all its devices are physical."""
    model_mismatches: dict[tuple[str, str], str] = field(default_factory=dict)
    """By device model and revision: the evidence that the app loaded a different model."""
    missing_counts: defaultdict[tuple[str, str, str], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """By device model, revision and metric: the number of missing samples per reason."""
    selected_checks: set[str] = field(default_factory=set)
    """The ids of the checks that any of the runs selected."""
    has_runs: bool = False
    """False if all samples are from samples files."""

    @classmethod
    def from_runs(cls, runs: Sequence[StoredRun]) -> Self:
        """Merge `runs`, treating revisions with the same name as one revision."""
        names = {revision.name: revision.name for run in runs for revision in run.info.revisions}
        sample_set = cls(list(names), merge_definitions(runs), has_runs=True)
        for run in runs:
            sample_set.samples.merge_table(run.samples, names)
            if run.plan:
                sample_set.selected_checks.update(key.check for key in run.plan.selected)
            digests = {revision.name: revision.model_sha256 for revision in run.info.revisions}
            for record, launch in iter_valid_launches(run):
                model, name = record.device_model, launch.revision
                if mismatch := find_model_mismatch(name, launch.loaded_model, digests.get(name)):
                    sample_set.model_mismatches[model, name] = mismatch
                for missing in launch.missing_metrics:
                    sample_set.missing_counts[model, name, missing.metric][missing.reason] += 1
            for device in run.info.devices:
                sample_set.set_device_kind(device.model, device.kind)
        return sample_set

    def merge_samples(self, source: SampleSet, revision_names: Mapping[str, str]) -> None:
        """Add the revisions of `source` that are in `revision_names`, renamed by it."""
        self.samples.merge_table(source.samples, revision_names)
        self.has_runs |= source.has_runs
        self.selected_checks |= source.selected_checks
        for (model, revision, name), reasons in source.missing_counts.items():
            if revision in revision_names:
                self.missing_counts[model, revision_names[revision], name].update(reasons)
        for model, kind in source.device_kinds.items():
            self.set_device_kind(model, kind)
        for (model, revision), mismatch in source.model_mismatches.items():
            if revision in revision_names:
                self.model_mismatches[model, revision_names[revision]] = mismatch

    @property
    def device_models(self) -> list[str]:
        return sorted({*self.device_kinds, *(key.device_model for key in self.samples)})

    def set_device_kind(self, device_model: str, kind: DeviceKind) -> None:
        if self.device_kinds.get(device_model, "phone") == "phone":
            self.device_kinds[device_model] = kind

    def get_labels(self, device_model: str, source: str = "", simulated: bool = False) -> list[str]:
        kind = self.device_kinds.get(device_model, "phone")
        flags = {kind: kind != "phone", "simulated": simulated, "host-timed": source == "screen"}
        return [label for label, applies in flags.items() if applies]


def iter_valid_launches(run: StoredRun) -> Iterator[tuple[RoundRecord, LaunchRecord]]:
    """Yield each launch of the rounds that are not excluded, with its round."""
    for record in run.rounds:
        if not record.exclusion_reason:
            yield from ((record, launch) for launch in record.launches)

"""Finds commands and devices that a comparison does not cover, which could hide a regression.

Two correct models may produce different outcomes for a command. Its turns are then excluded, and
the evaluation decides which was right. A command that fails, or that has no samples for any other
reason, is missing coverage.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from actionbench.analysis.sample_set import SampleSet
from actionbench.definitions import MetricDefinition
from actionbench.storage.samples import SampleSeries

_SUCCESS_OUTCOME = re.compile(
    r"$|(acted|answered|replied|asked|refused|cancelled|confirmation|rationale|permission"
    r"|ok|success|succeeded|pass|passed|done|completed?)\b",
    re.IGNORECASE,
)
"""actionbench's outcomes, then those common in other tools. Any other may be a failure."""
_FAILURE_OUTCOME = re.compile(r"fail|error|crash|time[d_ -]*out", re.IGNORECASE)
_MIN_NONZERO_MEDIAN = 10
"""With a median at least this large, a sample of zero is not due to rounding."""

OutcomeCounts = dict[str, Counter[str]]
"""The number of turns per outcome, for each command."""


def count_outcomes(sample_set: SampleSet) -> dict[tuple[str, str], OutcomeCounts]:
    """Count outcomes by device model and revision, using whichever metric has the most samples."""
    outcome_counts: dict[tuple[str, str], OutcomeCounts] = defaultdict(lambda: defaultdict(Counter))
    for key, series in sample_set.samples.items():
        if any(series.outcomes):
            turns = Counter(zip(series.commands, series.outcomes, strict=True))
            for (command, outcome), turn_count in turns.items():
                command_counts = outcome_counts[key.device_model, key.revision][command]
                command_counts[outcome] = max(command_counts[outcome], turn_count)
    return outcome_counts


def has_mostly_failures(series: SampleSeries) -> bool:
    counts = Counter(series.outcomes)
    failure_count = sum(n for outcome, n in counts.items() if _FAILURE_OUTCOME.match(outcome))
    return 2 * failure_count > counts.total()


class RevisionSamples(NamedTuple):
    """One revision's samples of a metric."""

    revision: str
    series: SampleSeries
    outcome_counts: OutcomeCounts

    def list_failure_outcomes(self, command: str) -> list[str]:
        return [name for name in self.outcome_counts[command] if not _SUCCESS_OUTCOME.match(name)]

    def compute_failure_rate(self, command: str) -> float:
        turns = self.outcome_counts[command]
        failure_count = sum(turns[outcome] for outcome in self.list_failure_outcomes(command))
        return failure_count / (turns.total() or 1)

    def get_most_common_outcome(self, command: str) -> str | None:
        turns = self.outcome_counts[command]
        return max(sorted(turns), key=turns.__getitem__, default=None)


def find_missing_coverage(
    baseline: RevisionSamples, candidate: RevisionSamples, metric: MetricDefinition
) -> Iterator[str]:
    """Yield a message for each command or device that the comparison should cover but does not."""
    if has_mostly_failures(candidate.series):
        yield f"most of the timed turns failed under {candidate.revision}"
        return
    for command in dict.fromkeys(baseline.series.commands + candidate.series.commands):
        if candidate.compute_failure_rate(command) - baseline.compute_failure_rate(command) >= 0.5:
            outcome = candidate.list_failure_outcomes(command)[0]
            yield f"under {candidate.revision} the command {command!r} ends as {outcome!r}"
    yield from _find_missing_commands(baseline, candidate, metric)
    yield from _find_missing_devices(baseline, candidate)


def find_outcome_mismatches(baseline: RevisionSamples, candidate: RevisionSamples) -> list[str]:
    """Return the commands whose most common outcomes are known and differ between the revisions."""
    pair = baseline, candidate
    commands = dict.fromkeys(c for s in pair if any(s.series.outcomes) for c in s.series.commands)
    outcomes = {c: {samples.get_most_common_outcome(c) for samples in pair} for c in commands}
    return [command for command in commands if len(outcomes[command] - {None}) == 2]


def _find_missing_commands(
    baseline: RevisionSamples, candidate: RevisionSamples, metric: MetricDefinition
) -> Iterator[str]:
    """Yield a message for each command with under half as many turns as in the other revision."""
    timed_outcomes = defaultdict(set)
    for series in (baseline.series, candidate.series):
        for command, outcome in dict.fromkeys(zip(series.commands, series.outcomes, strict=True)):
            timed_outcomes[command].add(outcome)
    include_zeros = not _is_zero_missing_value(metric, baseline.series)
    baseline_rates = _count_turns_per_round(baseline, timed_outcomes, include_zeros)
    candidate_rates = _count_turns_per_round(candidate, timed_outcomes, include_zeros)
    for command in timed_outcomes:
        if 2 * candidate_rates[command] < baseline_rates[command]:
            yield f"{candidate.revision} has few or no samples of the command {command!r}"
        if 2 * baseline_rates[command] < candidate_rates[command]:
            yield f"{baseline.revision} has few or no samples of the command {command!r}"


def _count_turns_per_round(
    revision: RevisionSamples, timed_outcomes: dict[str, set[str]], include_zeros: bool
) -> dict[str, float]:
    """Count each command's turns that have a sample, or an outcome that is never timed."""
    pairs = zip(revision.series.commands, revision.series.values, strict=True)
    counts = Counter(command for command, value in pairs if include_zeros or value > 0)
    if any(revision.series.outcomes):
        for command, outcomes in timed_outcomes.items():
            turns = revision.outcome_counts[command]
            counts[command] += sum(turns[outcome] for outcome in turns.keys() - outcomes)
    round_count = len(set(revision.series.pairing_keys))
    return {command: counts[command] / round_count for command in timed_outcomes}


def _is_zero_missing_value(metric: MetricDefinition, baseline: SampleSeries) -> bool:
    """Return whether 0 or -1 means "no value", as other tools write for an untimed call."""
    may_be_duration = metric.unit in ("ms", "")
    median = float(np.median(baseline.values))
    return metric.never_zero or (may_be_duration and median >= _MIN_NONZERO_MEDIAN)


def _find_missing_devices(baseline: RevisionSamples, candidate: RevisionSamples) -> Iterator[str]:
    """Yield a message for each device with only baseline samples in an otherwise paired run."""
    baseline_keys = {(key.run, key.device) for key in baseline.series.pairing_keys}
    candidate_keys = {(key.run, key.device) for key in candidate.series.pairing_keys}
    paired_runs = {run for run, _ in baseline_keys & candidate_keys}
    device_ids = {device for run, device in baseline_keys - candidate_keys if run in paired_runs}
    for device_id in sorted(device_ids):
        yield f"{candidate.revision} has no samples on {device_id}"

"""Aligns two revisions' samples by round, command and outcome."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from actionbench.analysis.statistics import FloatArray, Indices, compute_group_quantiles
from actionbench.storage.samples import PairingKey, SampleSeries

OUTCOME_MISMATCH_REASON = "the outcome differed between the revisions"
UNPAIRED_REASON = "the other revision has no such sample"

CommandOccurrence = tuple[str, int]
"""A command and the number of its earlier occurrences in the same launch."""
SampleKey = tuple[PairingKey, CommandOccurrence]


class _TurnSample(NamedTuple):
    value: float
    outcome: str


_SampleIndex = dict[SampleKey, _TurnSample]


@dataclass(frozen=True)
class SampleMatrix:
    """A sparse table in coordinate format, with a row per round and a column per command."""

    values: FloatArray
    rows: Indices
    columns: Indices
    pairing_keys: list[PairingKey]
    """The round of each row."""

    @cached_property
    def column_medians(self) -> FloatArray:
        return compute_group_quantiles(self.values, self.columns)


@dataclass(frozen=True)
class AlignedSamples:
    """Two matrices with the same columns. If they are paired, they have the same coordinates."""

    baseline: SampleMatrix
    candidate: SampleMatrix
    commands: list[str]
    paired: bool
    excluded: dict[str, int]
    """The number of samples that are in neither matrix, by reason."""


def align_samples(baseline: SampleSeries, candidate: SampleSeries) -> AlignedSamples:
    """Pair samples by round and command. If no round is shared, match by command only."""
    old, new = _index_samples(baseline), _index_samples(candidate)
    paired = not set(baseline.pairing_keys).isdisjoint(candidate.pairing_keys)
    if paired:
        shared_keys = [key for key in old if key in new]
        old_keys = new_keys = [key for key in shared_keys if old[key].outcome == new[key].outcome]
        comparable_count = 2 * len(shared_keys)
    else:
        old_keys, new_keys = _match_commands(old, new)
        shared_calls = {call for _, call in old} & {call for _, call in new}
        comparable_count = sum(call in shared_calls for _, call in [*old, *new])
    columns = _assign_indexes(call for _, call in old_keys)
    excluded_counts = {
        OUTCOME_MISMATCH_REASON: comparable_count - len(old_keys) - len(new_keys),
        UNPAIRED_REASON: len(old) + len(new) - comparable_count,
    }
    excluded = {reason: count for reason, count in excluded_counts.items() if count}
    matrices = _build_matrix(old, old_keys, columns), _build_matrix(new, new_keys, columns)
    return AlignedSamples(*matrices, [command for command, _ in columns], paired, excluded)


def _index_samples(series: SampleSeries) -> _SampleIndex:
    occurrences: dict[tuple[PairingKey, str], int] = {}
    index = {}
    rows = zip(series.pairing_keys, series.commands, series.values, series.outcomes, strict=True)
    for key, command, value, outcome in rows:
        occurrences[key, command] = occurrence = occurrences.get((key, command), -1) + 1
        index[key, (command, occurrence)] = _TurnSample(value, outcome)
    return index


def _match_commands(
    baseline: _SampleIndex, candidate: _SampleIndex
) -> tuple[list[SampleKey], list[SampleKey]]:
    """Select each command's turns with the baseline's most common outcome, if both have any."""
    counts = Counter((call, sample.outcome) for (_, call), sample in baseline.items())
    outcomes = {call: outcome for (call, outcome), _ in reversed(counts.most_common())}
    baseline_keys = [key for key in baseline if baseline[key].outcome == outcomes.get(key[1])]
    candidate_keys = [key for key in candidate if candidate[key].outcome == outcomes.get(key[1])]
    matched_calls = {call for _, call in candidate_keys}
    return [key for key in baseline_keys if key[1] in matched_calls], candidate_keys


def _build_matrix(
    index: _SampleIndex, keys: Sequence[SampleKey], columns: dict[CommandOccurrence, int]
) -> SampleMatrix:
    rows = _assign_indexes(pairing_key for pairing_key, _ in keys)
    row_indices = np.array([rows[pairing_key] for pairing_key, _ in keys], dtype=np.intp)
    column_indices = np.array([columns[call] for _, call in keys], dtype=np.intp)
    values = np.array([index[key].value for key in keys])
    return SampleMatrix(values, row_indices, column_indices, list(rows))


def _assign_indexes[Key: Hashable](keys: Iterable[Key]) -> dict[Key, int]:
    return {key: index for index, key in enumerate(dict.fromkeys(keys))}

"""Detects level shifts in a series of runs, by penalized least-squares segmentation."""

from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np

from actionbench.analysis.statistics import FloatArray

MIN_SHIFT = 0.03
"""A fraction of the level, or an absolute difference for scores and metrics near zero."""
MIN_SEGMENT_LENGTH = 2
"""A single outlying run is not a change point."""
_PENALTY_FACTOR = 4
"""Multiplies the variance and the log of the length: twice the BIC penalty, to allow for drift."""
_MEDIAN_ABS_DIFFERENCE = 0.954
"""The median absolute difference of two standard normal values."""


class LevelShift(NamedTuple):
    start_index: int
    """The first index at the new level."""
    old_level: float
    new_level: float


def find_change_points(values: FloatArray, *, relative: bool) -> list[LevelShift]:
    if len(values) <= 2 * MIN_SEGMENT_LENGTH:
        return []
    signal = np.log(values) if relative and (values > 0).all() else values
    differences = np.abs(np.diff(signal))
    winsorized = np.minimum(differences, np.quantile(differences, 0.8, method="lower"))
    robust_noise = float(np.median(differences)) / _MEDIAN_ABS_DIFFERENCE
    noise = max(robust_noise, float(winsorized.mean()), MIN_SHIFT / 6)
    padded = np.pad(signal, 1, mode="reflect")
    smoothed = np.median([padded[:-2], signal, padded[2:]], axis=0)
    penalty = _PENALTY_FACTOR * log(len(values))
    boundaries = _partition_signal((smoothed - smoothed.mean()) / noise, penalty)
    segments = [slice(*bounds) for bounds in pairwise(boundaries)]
    return [
        LevelShift(new.start, float(np.median(values[old])), float(np.median(values[new])))
        for old, new in pairwise(segments)
        if abs(np.median(signal[new]) - np.median(signal[old])) >= MIN_SHIFT
    ]


def _partition_signal(signal: FloatArray, penalty: float) -> list[int]:
    """Return the segment boundaries, from 0 to `len(signal)`, by optimal partitioning.

    They minimize the squared error about each segment's mean plus `penalty` for each segment.
    A segment's sum of squares is the same in every partition, so only its mean term is counted.
    """
    prefix_sums = np.concatenate([[0], np.cumsum(signal)])
    losses = np.full(len(prefix_sums), np.inf)
    losses[0] = 0
    best_starts = np.zeros(len(prefix_sums), dtype=int)
    for end in range(MIN_SEGMENT_LENGTH, len(prefix_sums)):
        starts = np.arange(end - MIN_SEGMENT_LENGTH + 1)
        totals = losses[starts] - (prefix_sums[end] - prefix_sums[starts]) ** 2 / (end - starts)
        best_starts[end] = totals.argmin()
        losses[end] = totals[best_starts[end]] + penalty
    boundaries = [len(signal)]
    while boundaries[-1]:
        boundaries.append(int(best_starts[boundaries[-1]]))
    return boundaries[::-1]

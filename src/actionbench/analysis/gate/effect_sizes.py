"""Estimates a candidate's effect size: typical, total, per command, and in the slow tail.

Effects are natural logarithms of ratios, signed so that positive is worse. The round is the unit
of inference, because the calls of one launch are correlated. Outlier limits and weights are
invariant to swapping the revisions within any round, so they cannot create a difference.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import hypot, log, sqrt

import numpy as np
from scipy.special import exprel

from actionbench.analysis.gate.pairing import AlignedSamples, SampleMatrix
from actionbench.analysis.statistics import (
    SKIP_MULTIPLE,
    FloatArray,
    Indices,
    MeanEstimate,
    compute_group_quantiles,
    compute_outlier_limits,
    compute_skipped_means,
    estimate_mean,
)
from actionbench.config.policy import MIN_ROUNDS

SLOW_RATIO = 1.3
"""A call is slow if its value exceeds its command's median by this factor."""
MAX_SLOW_RATIO = 3
"""Ratios are capped at this value, so that one outlier cannot dominate."""
SLOW_LAUNCH_RATIO = 1.5
"""A launch is slow if three quarters of its calls are this many times their command's median."""
_CLIP_MULTIPLE = 2
"""Of the median absolute value: 1.35 standard deviations of normal noise (Huber's constant)."""
_MAX_LOG_RATIO = 50
_MIN_RUNS_FOR_NOISE = 3


@dataclass(frozen=True)
class EffectSizes:
    typical: MeanEstimate
    total: MeanEstimate
    """The change in the sum over commands: each command is weighted by its fraction of that sum."""
    commands: dict[int, MeanEstimate]
    """By column index. Empty if there is only one column."""
    tail: MeanEstimate
    """The excess of slow calls as a fraction of the median, candidate minus baseline."""
    slow_launch_excess: float
    """What slow launches add to the candidate's mean, less the same for the baseline. Unclipped."""


def estimate_effects(aligned: AlignedSamples, worse_sign: int, run_noise: float) -> EffectSizes:
    """Estimate the effects. `run_noise` is the assumed standard deviation between runs."""
    matrices = baseline, candidate = _convert_to_logarithms(aligned, worse_sign)
    worse_medians = np.maximum(baseline.column_medians, candidate.column_medians)
    excesses = [_subtract_by_column(matrix, worse_medians) for matrix in matrices]
    baseline_tails, candidate_tails = map(_compute_round_tails, excesses)
    baseline_excess, candidate_excess = map(_compute_slow_launch_excess, excesses)
    round_counts = np.minimum(np.bincount(baseline.columns), np.bincount(candidate.columns))
    columns = np.flatnonzero((round_counts >= MIN_ROUNDS) & (len(aligned.commands) > 1))
    weights = _compute_command_weights(aligned, worse_sign)
    if aligned.paired:
        differences = replace(candidate, values=candidate.values - baseline.values)
        typical = _compute_skipped_mean(_compute_round_means(differences))
        total = estimate_mean(_compute_weighted_round_means(differences, weights))
        commands = _compute_command_means(differences, columns)
        tail = estimate_mean(candidate_tails - baseline_tails)
    else:
        midpoints = (baseline.column_medians + candidate.column_medians) / 2
        old, new = (_subtract_by_column(matrix, midpoints) for matrix in matrices)
        levels = [_compute_round_means(matrix) for matrix in (old, new)]
        typical = _estimate_unpaired_effect(aligned, levels, _compute_skipped_mean, run_noise)
        totals = [_compute_weighted_round_means(matrix, weights) for matrix in (old, new)]
        total = _estimate_unpaired_effect(aligned, totals, estimate_mean, run_noise)
        pairs = zip(*(_compute_command_means(m, columns) for m in (old, new)), strict=True)
        commands = [_compute_welch_difference(a, b, typical.error) for a, b in pairs]
        old_tail, new_tail = estimate_mean(baseline_tails), estimate_mean(candidate_tails)
        tail = _compute_welch_difference(old_tail, new_tail, typical.error)
    by_column = dict(zip(columns.tolist(), commands, strict=True))
    return EffectSizes(typical, total, by_column, tail, candidate_excess - baseline_excess)


def _convert_to_logarithms(aligned: AlignedSamples, sign: int) -> list[SampleMatrix]:
    """Return signed logarithms, up to a constant per command. `arcsinh` also accepts zeros."""
    matrices = aligned.baseline, aligned.candidate
    sizes = np.maximum(*(compute_group_quantiles(np.abs(g.values), g.columns) for g in matrices))
    units = np.where(sizes > 0, sizes, 1) / 1e4
    return [replace(g, values=sign * np.arcsinh(g.values / units[g.columns])) for g in matrices]


def _subtract_by_column(matrix: SampleMatrix, offsets: FloatArray) -> SampleMatrix:
    return replace(matrix, values=matrix.values - offsets[matrix.columns])


def _compute_skipped_mean(log_ratios: FloatArray) -> MeanEstimate:
    return compute_skipped_means(log_ratios, np.zeros(len(log_ratios), np.intp))[0]


def _compute_round_means(matrix: SampleMatrix) -> FloatArray:
    """Return the mean of each row, omitting the calls that are outliers within their row."""
    medians = compute_group_quantiles(matrix.values, matrix.rows)
    residuals = matrix.values - medians[matrix.rows]
    limits = compute_outlier_limits(residuals, np.zeros_like(matrix.rows), SKIP_MULTIPLE)
    is_inlier = np.abs(residuals) <= limits
    counts = np.maximum(np.bincount(matrix.rows, weights=is_inlier), 1)
    return np.asarray(medians + np.bincount(matrix.rows, weights=residuals * is_inlier) / counts)


def _compute_weighted_round_means(matrix: SampleMatrix, command_weights: FloatArray) -> FloatArray:
    """Return one value per row, whose mean is the weighted one-step Huber estimate.

    Outliers are clipped, not omitted, so that many on one side still count. Dividing by the
    weight of the inliers alone corrects the bias of clipping toward zero.
    """
    limits = compute_outlier_limits(matrix.values, matrix.columns, _CLIP_MULTIPLE)
    weights = command_weights[matrix.columns]
    sums = np.bincount(matrix.rows, weights=weights * np.clip(matrix.values, -limits, limits))
    return np.asarray(sums * len(sums) / weights[np.abs(matrix.values) <= limits].sum())


def _compute_command_weights(aligned: AlignedSamples, worse_sign: int) -> FloatArray:
    """Return logarithmic-mean weights: the weighted log ratio approximates that of the totals.

    A metric for which higher is better is treated as a rate, whose reciprocal is the time.
    """
    baseline, candidate = aligned.baseline, aligned.candidate
    if aligned.paired:
        pair_means = _compute_logarithmic_means(baseline.values, candidate.values)
        sizes = compute_group_quantiles(pair_means, baseline.columns)
    else:
        sizes = _compute_logarithmic_means(baseline.column_medians, candidate.column_medians)
    weights = np.power(sizes, worse_sign, out=np.zeros_like(sizes), where=sizes > 1e-30)
    return weights if weights.any() else np.ones_like(sizes)


def _compute_logarithmic_means(first: FloatArray, second: FloatArray) -> FloatArray:
    smaller, larger = np.sort(np.abs([first, second]), axis=0)
    ratios = np.divide(smaller, larger, out=np.ones_like(larger), where=larger > 0)
    return np.asarray(larger * exprel(np.log(np.maximum(ratios, 1e-4))))


def _compute_command_means(matrix: SampleMatrix, columns: Indices) -> list[MeanEstimate]:
    if not len(columns):
        return []
    is_selected = np.isin(matrix.columns, columns)
    groups = np.searchsorted(columns, matrix.columns[is_selected])
    return compute_skipped_means(matrix.values[is_selected], groups)


def _compute_round_tails(excess: SampleMatrix) -> FloatArray:
    """Return what the slow calls of each row add to its mean."""
    ratios = np.exp(np.minimum(excess.values, log(MAX_SLOW_RATIO)))
    sums = np.bincount(excess.rows, weights=np.where(ratios > SLOW_RATIO, ratios - 1, 0))
    return np.asarray(sums / np.bincount(excess.rows))


def _compute_slow_launch_excess(excess: SampleMatrix) -> float:
    """Return what the slow launches add to the mean of all launches."""
    levels = compute_group_quantiles(excess.values, excess.rows, 0.25)
    slow_levels = np.minimum(levels[levels > log(SLOW_LAUNCH_RATIO)], _MAX_LOG_RATIO)
    return float(np.expm1(slow_levels).sum()) / len(levels)


def _compute_run_medians(matrix: SampleMatrix, round_values: FloatArray) -> FloatArray:
    runs = [(key.run, key.device) for key in matrix.pairing_keys]
    return compute_group_quantiles(round_values, np.unique(runs, axis=0, return_inverse=True)[1])


def _estimate_unpaired_effect(
    aligned: AlignedSamples,
    round_values: list[FloatArray],
    estimate: Callable[[FloatArray], MeanEstimate],
    noise: float,
) -> MeanEstimate:
    """Compare run medians if there are enough runs. Otherwise assume between-run `noise`."""
    matrices = aligned.baseline, aligned.candidate
    old_runs, new_runs = map(_compute_run_medians, matrices, round_values, strict=True)
    if min(len(old_runs), len(new_runs)) >= _MIN_RUNS_FOR_NOISE:
        return _compute_welch_difference(estimate_mean(old_runs), estimate_mean(new_runs))
    observed_noise = [float(runs.std(ddof=1)) for runs in (old_runs, new_runs) if len(runs) > 1]
    error = max([noise, *observed_noise]) * sqrt(1 / len(old_runs) + 1 / len(new_runs))
    return _compute_welch_difference(estimate(round_values[0]), estimate(round_values[1]), error)


def _compute_welch_difference(
    baseline: MeanEstimate, candidate: MeanEstimate, known_error: float = 0
) -> MeanEstimate:
    error = hypot(baseline.error, candidate.error, known_error)
    spread = sum(mean.error**4 / mean.degrees_of_freedom for mean in (baseline, candidate))
    pooled_degrees = baseline.degrees_of_freedom + candidate.degrees_of_freedom
    degrees_of_freedom = error**4 / spread if spread else pooled_degrees
    return MeanEstimate(candidate.value - baseline.value, error, degrees_of_freedom)

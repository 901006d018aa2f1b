"""Implements estimators and their confidence intervals, independently of runs and policies."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import special

from actionbench.analysis.results import IntervalEstimate

FloatArray = NDArray[np.float64]
Indices = NDArray[np.intp]

_OUTLIER_MADS = 9
"""In median absolute deviations. Wide, because a few rounds estimate their spread poorly."""
_MIN_OUTLIER_DISTANCE = log(1.15)
"""A log ratio this close to the median is never an outlier, however small the spread."""
SKIP_MULTIPLE = 5
"""Of the median absolute value: 3.4 standard deviations of normal noise (Hampel's rule)."""
_TRIM_DIVISOR = 5
_EPSILON = 1e-9


@dataclass(frozen=True)
class MeanEstimate:
    """An estimate with a standard error that follows Student's t distribution."""

    value: float
    error: float
    degrees_of_freedom: float

    def compute_p_value(self) -> float:
        """Return the one-sided p-value for the alternative that the mean is above zero."""
        t_statistic = self.value / max(self.error, _EPSILON)
        return float(special.stdtr(self.degrees_of_freedom, -t_statistic))

    def compute_bound(self, level: float) -> float:
        """Return the one-sided confidence bound: upper for `level` above 0.5, lower below it."""
        return self.value + float(special.stdtrit(self.degrees_of_freedom, level)) * self.error

    def __neg__(self) -> MeanEstimate:
        return MeanEstimate(-self.value, self.error, self.degrees_of_freedom)


def estimate_mean(values: FloatArray) -> MeanEstimate:
    """Estimate the mean of at least two `values`."""
    error = float(values.std(ddof=1)) / sqrt(len(values))
    return MeanEstimate(float(values.mean()), error, len(values) - 1)


def compute_group_quantiles(values: FloatArray, groups: Indices, level: float = 0.5) -> FloatArray:
    """Return the `level` quantile of each group, ignoring NaN. It is NaN for an all-NaN group.

    `groups` holds the group index of each value. Every index up to the largest must occur.
    """
    ordered, sizes = values[np.lexsort((values, groups))], np.bincount(groups)
    counts = np.bincount(groups, weights=~np.isnan(values))
    ranks = np.cumsum(sizes) - sizes + level * np.maximum(counts - 1, 0)
    lower, upper = ordered[np.floor(ranks).astype(int)], ordered[np.ceil(ranks).astype(int)]
    return np.asarray(lower + (ranks % 1) * (upper - lower))


def compute_outlier_limits(log_ratios: FloatArray, groups: Indices, multiple: float) -> FloatArray:
    """Return each value's outlier limit: `multiple` times its group's median absolute value.

    The limit ignores signs, so it is the same whichever revision is the slower in any round.
    Ties are omitted, as in a sign test; a coarse timer would otherwise make every tick an outlier.
    """
    magnitudes = np.where(np.abs(log_ratios) > _EPSILON, np.abs(log_ratios), np.nan)
    limits = np.fmax(multiple * compute_group_quantiles(magnitudes, groups), _MIN_OUTLIER_DISTANCE)
    return np.asarray(limits[groups])


def compute_skipped_means(log_ratios: FloatArray, groups: Indices) -> list[MeanEstimate]:
    """Return the mean of each group without its outliers. Each group needs three values."""
    is_inlier = np.abs(log_ratios) <= compute_outlier_limits(log_ratios, groups, SKIP_MULTIPLE)
    values, groups = log_ratios[is_inlier], groups[is_inlier]
    counts = np.bincount(groups)
    means = np.bincount(groups, weights=values) / counts
    squares = np.bincount(groups, weights=(values - means[groups]) ** 2)
    errors = np.sqrt(squares / (counts * (counts - 1)))
    return [MeanEstimate(*row) for row in np.column_stack([means, errors, counts - 1]).tolist()]


def estimate_robust_mean(values: FloatArray) -> MeanEstimate:
    """Estimate the mean of at least two `values`.

    With an outlier, use the Tukey-McLaughlin trimmed t. Otherwise keep all degrees of freedom,
    which matters with few rounds.
    """
    distances = np.abs(values - np.median(values))
    limit = max(_OUTLIER_MADS * float(np.median(distances)), _MIN_OUTLIER_DISTANCE)
    trim = len(values) // _TRIM_DIVISOR if distances.max() > limit else 0
    retained = np.sort(values)[trim : len(values) - trim]
    squares = np.clip(values, retained[0], retained[-1]).var() * len(values)
    error = sqrt(squares / (len(retained) * (len(retained) - 1)))
    return MeanEstimate(float(retained.mean()), error, len(retained) - 1)


def estimate_quantile(values: FloatArray, round_indexes: Indices, level: float) -> IntervalEstimate:
    """Estimate the `level` quantile, allowing for correlation within rounds.

    `round_indexes` has each value's 0-based round. The interval is Woodruff's, with Korn and
    Graubard's effective sample size.
    """
    value = float(np.quantile(values, level))
    sizes = np.bincount(round_indexes)
    if len(sizes) < 3 or max(level, 1 - level) ** len(values) > 0.025:
        return IntervalEstimate(value=value)
    below = np.bincount(round_indexes, weights=values <= value)
    residuals = below - sizes * below.sum() / len(values)
    variance = (residuals**2).sum() / len(values) ** 2 * len(sizes) / (len(sizes) - 1)
    widening = (special.stdtrit(len(sizes) - 1, 0.975) / special.ndtri(0.975)) ** 2
    effective_size = level * (1 - level) / max(variance * widening, _EPSILON)
    sample_size = min(max(effective_size, len(sizes) / widening), len(values))
    low = special.betaincinv(level * sample_size, (1 - level) * sample_size + 1, 0.025)
    high = special.betaincinv(level * sample_size + 1, (1 - level) * sample_size, 0.975)
    bounds = np.quantile(values, [low, high], method="weibull")
    return IntervalEstimate(value=value, low=min(value, bounds[0]), high=max(value, bounds[1]))


def estimate_proportion(count: int, total: int) -> IntervalEstimate:
    """Return `count / total` with its Wilson score interval."""
    z = float(special.ndtri(0.975))
    fraction = count / total
    center = (count + z**2 / 2) / (total + z**2)
    half_width = z * sqrt(total * fraction * (1 - fraction) + z**2 / 4) / (total + z**2)
    low, high = max(center - half_width, 0), min(center + half_width, 1)
    return IntervalEstimate(value=fraction, low=min(low, fraction), high=max(high, fraction))


def compute_mcnemar_p_value(worse: int, better: int) -> float:
    """Return the one-sided p-value of McNemar's exact test for an excess of `worse`."""
    return float(special.bdtr(better, worse + better, 0.5)) if worse else 1.0

"""Decides whether one metric regressed on one device model, by a group sequential test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import expm1, log1p, log10, sqrt
from typing import Self

import numpy as np

from actionbench.analysis.gate.effect_sizes import SLOW_LAUNCH_RATIO, EffectSizes, estimate_effects
from actionbench.analysis.gate.pairing import AlignedSamples, align_samples
from actionbench.analysis.results import (
    CommandChange,
    ComparisonStatistics,
    GateDecision,
    IntervalEstimate,
)
from actionbench.analysis.statistics import MeanEstimate
from actionbench.config.policy import MIN_ROUNDS, GateConfig
from actionbench.definitions import MetricDefinition
from actionbench.storage.samples import SampleSeries

TYPICAL_ALPHA_FRACTION, TOTAL_ALPHA_FRACTION = 0.6, 0.05
COMMAND_ALPHA_FRACTION, TAIL_ALPHA_FRACTION = 0.1, 0.15
"""Fractions of a comparison's alpha. The remainder is a margin for non-normal noise."""
COMMAND_SUSPICION_ALPHA, TAIL_SUSPICION_ALPHA = 0.01, 0.04
"""Per run: the probability that chance alone makes each test withhold `unchanged`."""
COMMAND_FLOOR = log1p(0.1)
"""The minimum effect for a single command to regress, unless the tolerance is larger."""
LARGE_COMMAND_EFFECT = log1p(0.5)
"""A command effect this large withholds a pass at a weaker level, which few rounds can reach."""
MIN_CALLS_FOR_TAIL = 60
"""With fewer calls, a slow tail of 5% of calls may not have appeared yet."""
SINGLE_OUTLIER_EXCESS = 3.5
"""What one descheduled call may add, in multiples of its median, and not count as a slow launch."""
_MAX_LISTED_COMMANDS = 3
FALSE_POSITIVE_RATE = 0.01
"""The family-wise rate over all gated metrics, device models, candidates and interim analyses."""
_EARLY_ALPHA_FRACTIONS = {4: 0.1, 6: 0.15, 12: 0.15}
"""The fraction of alpha spent at each early interim analysis, by round count."""
_TAIL_ALPHA_FRACTIONS = {2: 0.04, 3: 0.04}
"""The same for the extra analyses of an unresolved slow tail, by multiple of `round_limit`."""


def compare_series(
    baseline: SampleSeries,
    candidate: SampleSeries,
    metric: MetricDefinition,
    parameters: SequentialTestParameters,
) -> ComparisonStatistics:
    aligned = align_samples(baseline, candidate)
    rounds = min(len(aligned.baseline.pairing_keys), len(aligned.candidate.pairing_keys))
    build_result = partial(
        ComparisonStatistics, paired=aligned.paired, rounds=rounds, excluded_counts=aligned.excluded
    )
    if rounds < MIN_ROUNDS:
        reason = f"{MIN_ROUNDS} rounds with comparable samples are required, but it has {rounds}"
        return build_result(verdict="inconclusive", reason=reason)
    sign = 1 if metric.better == "lower" else -1
    effects = estimate_effects(aligned, sign, parameters.gate.run_noise_pct / 100)
    min_error = _compute_relative_resolution(baseline, candidate) / sqrt(6 * rounds)
    typical = replace(effects.typical, error=max(effects.typical.error, min_error))
    total = replace(effects.total, error=max(effects.total.error, min_error))
    effects = replace(effects, typical=typical, total=total)
    test = _RegressionTest(aligned, effects, sign, parameters, metric.has_outliers)
    data_error = _find_data_error((baseline, candidate), aligned, metric)
    verdict, reason = test.compute_decision(parameters.compute_alpha(rounds), data_error)
    can_stop = verdict == "regressed" or (verdict != "inconclusive" and test.can_stop_early())
    return build_result(
        verdict=verdict,
        reason=reason,
        baseline_median=float(np.median(aligned.baseline.values)),
        candidate_median=float(np.median(aligned.candidate.values)),
        change_pct=test.to_percent(typical),
        p_worse=typical.compute_p_value(),
        total_pct=test.to_percent(total),
        tail_pct=test.tail_pct,
        largest_changes=test.get_largest_changes(),
        is_conclusive=can_stop,
    )


@dataclass
class _RegressionTest:
    """Tests the typical, per-command, tail and total effects against the gate's thresholds."""

    aligned: AlignedSamples
    effects: EffectSizes
    sign: int
    parameters: SequentialTestParameters
    has_outliers: bool

    def __post_init__(self) -> None:
        gate, sign = self.parameters.gate, self.sign
        self._floor = sign * log1p(sign * gate.floor_pct / 100)
        self._tolerance = sign * log1p(sign * gate.tolerance_pct / 100)
        self._command_floor = max(COMMAND_FLOOR, self._floor, self._tolerance)

    def compute_decision(self, alpha: float, data_error: str | None) -> tuple[GateDecision, str]:
        """Return the verdict and its reason. With `data_error`, only a regression is conclusive."""
        typical, total, gate = self.effects.typical, self.effects.total, self.parameters.gate
        change = f"changed by {self._format_effect(typical)}"
        total_change = f"the total over all commands changed by {self._format_effect(total)}"
        regression = (
            (self._is_significant(typical, alpha * TYPICAL_ALPHA_FRACTION) and change)
            or self._find_command_regression(alpha * COMMAND_ALPHA_FRACTION)
            or self._find_tail_regression(alpha * TAIL_ALPHA_FRACTION)
            or (self._is_significant(total, alpha * TOTAL_ALPHA_FRACTION) and total_change)
        )
        if regression:
            return "regressed", regression
        if blocker := data_error or self._describe_slow_launches():
            return "inconclusive", blocker
        for effect, level, text in ((typical, 0.95, change), (total, 0.9, total_change)):
            if effect.compute_bound(level) > self._tolerance:
                return "inconclusive", f"{text}, which may be over {gate.tolerance_pct:g}% worse"
        if suspicion := self._find_suspected_regression():
            return "inconclusive", f"{suspicion}; more rounds are required"
        if total.value >= 0 and -typical.value > self._floor:
            return "unchanged", f"{change}, but {total_change}"
        if self._is_significant(-typical, alpha):
            return "improved", change
        if typical.compute_bound(0.975) < -self._floor:
            return "unchanged", f"{change}: no worse, but the improvement is not significant"
        return "unchanged", change

    def can_stop_early(self) -> bool:
        """Apply stricter bounds than for a pass, since each interim analysis is another test."""
        effects, call_count = self.effects, len(self.aligned.candidate.values)
        return (
            effects.typical.compute_bound(0.995) <= self._tolerance
            and effects.total.compute_bound(0.975) <= self._tolerance
            and effects.tail.compute_bound(0.95) <= self._tolerance
            and (call_count >= MIN_CALLS_FOR_TAIL or len(self.aligned.commands) == 1)
            and all(effect.value <= self._command_floor for effect in effects.commands.values())
        )

    def to_percent(self, effect: MeanEstimate) -> IntervalEstimate:
        raw = effect if self.sign > 0 else -effect
        logs = (raw.value, raw.compute_bound(0.025), raw.compute_bound(0.975))
        value, low, high = (100 * expm1(min(logarithm, 50)) for logarithm in logs)
        return IntervalEstimate(value=value, low=low, high=high)

    @property
    def tail_pct(self) -> IntervalEstimate:
        tail = self.effects.tail
        low, high = tail.compute_bound(0.025), tail.compute_bound(0.975)
        return IntervalEstimate(value=100 * tail.value, low=100 * low, high=100 * high)

    def get_largest_changes(self) -> list[CommandChange]:
        effects = self.effects.commands
        columns = sorted(effects, key=lambda c: -abs(effects[c].value))[:_MAX_LISTED_COMMANDS]
        return [
            CommandChange(
                command=self.aligned.commands[column],
                baseline=self.aligned.baseline.column_medians[column],
                candidate=self.aligned.candidate.column_medians[column],
                change_pct=self.to_percent(effects[column]),
            )
            for column in sorted(columns, key=lambda column: -effects[column].value)
        ]

    def _is_significant(self, effect: MeanEstimate, alpha: float) -> bool:
        return effect.value > self._floor and effect.compute_p_value() < alpha

    def _format_effect(self, effect: MeanEstimate) -> str:
        return _format_change(self.to_percent(effect))

    def _describe_slow_launches(self) -> str | None:
        """Describe slow launches of the candidate, which are too few for a test to detect."""
        excess = self.effects.slow_launch_excess
        allowance = self.has_outliers * SINGLE_OUTLIER_EXCESS / len(self.aligned.candidate.values)
        if excess <= max(self._floor, allowance):
            return None
        return (
            f"launches over {SLOW_LAUNCH_RATIO:g} times worse than the median add {excess:.0%} "
            "more to the candidate's mean than to the baseline's"
        )

    def _find_suspected_regression(self) -> str | None:
        comparison_count, floor = self.parameters.comparison_count, self._command_floor
        return (
            self._find_command_regression(COMMAND_SUSPICION_ALPHA / comparison_count)
            or self._find_worst_command(
                lambda e: e.value > LARGE_COMMAND_EFFECT and e.compute_bound(0.1) > floor
            )
            or self._find_tail_regression(TAIL_SUSPICION_ALPHA / comparison_count)
        )

    def _find_command_regression(self, alpha: float) -> str | None:
        command_count = len(self.effects.commands)
        return self._find_worst_command(lambda e: e.compute_p_value() < alpha / command_count)

    def _find_worst_command(self, is_significant: Callable[[MeanEstimate], bool]) -> str | None:
        effects = sorted(self.effects.commands.items(), key=lambda item: -item[1].value)
        for column, effect in effects:
            if effect.value > self._command_floor and is_significant(effect):
                name = self.aligned.commands[column]
                return f"the command {name!r} changed by {self._format_effect(effect)}"
        return None

    def _find_tail_regression(self, alpha: float) -> str | None:
        if self._is_significant(self.effects.tail, alpha):
            return f"the slowest calls add {_format_change(self.tail_pct)} to the median"
        return None


def _find_data_error(
    pair: tuple[SampleSeries, SampleSeries], aligned: AlignedSamples, metric: MetricDefinition
) -> str | None:
    for series, matrix in zip(pair, (aligned.baseline, aligned.candidate), strict=True):
        retained = matrix.values
        if 2 * len(retained) < len(series.values):
            reason = max(aligned.excluded, key=aligned.excluded.__getitem__)
            return f"most samples of one revision were excluded, since {reason}"
        if metric.never_zero and 2 * np.count_nonzero(retained <= 0) >= len(retained):
            return "half or more of one revision's samples are zero or less, which is invalid"
    return None


def _compute_relative_resolution(*all_series: SampleSeries) -> float:
    """Return the uncertainty as a fraction of the value: equal rounded values are not exact."""
    uncertainty = sum(sum(series.uncertainties) for series in all_series)
    return uncertainty / (sum(float(np.abs(series.values).sum()) for series in all_series) or 1)


def _format_change(change: IntervalEstimate) -> str:
    return f"{change.value:+.1f}% ({change.low:+.1f}% to {change.high:+.1f}%)"


@dataclass(frozen=True)
class SequentialTestParameters:
    """Allocates a run's false positive rate to its comparisons and interim analyses."""

    gate: GateConfig
    comparison_count: int
    """The number of gated comparisons in the run."""
    sequential: bool
    """Whether the rounds stop at the first conclusive interim analysis."""

    @classmethod
    def from_gate(
        cls, gate: GateConfig, model_count: int, revision_count: int, *, sequential: bool
    ) -> Self:
        return cls(gate, max(1, len(gate.metrics) * model_count * (revision_count - 1)), sequential)

    @property
    def round_limit(self) -> int:
        """The round count at which a sequential run ends, unless a slow tail is unresolved."""
        return 12 + 2 * round(2 * log10(self.comparison_count))

    @property
    def interim_analyses(self) -> dict[int, float]:
        """The round counts at which a sequential run may stop, each with its fraction of alpha."""
        limit = self.round_limit
        fractions = {n: fraction for n, fraction in _EARLY_ALPHA_FRACTIONS.items() if n < limit}
        fractions |= {n * limit: fraction for n, fraction in _TAIL_ALPHA_FRACTIONS.items()}
        return fractions | {limit: 1 - sum(fractions.values())}

    def compute_alpha(self, round_count: int) -> float:
        """Return the significance level of one comparison after `round_count` rounds."""
        analyses = self.interim_analyses
        latest = max((n for n in analyses if n <= round_count), default=min(analyses))
        fraction = analyses[latest] if self.sequential else 1
        return FALSE_POSITIVE_RATE * fraction / self.comparison_count

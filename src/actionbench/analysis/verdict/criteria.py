"""Checks measurements and scores against the policy: the criteria of the derived checks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from actionbench.analysis import results
from actionbench.analysis.gate.coverage import has_mostly_failures
from actionbench.analysis.results import MetricSummary
from actionbench.analysis.sample_set import SampleSet
from actionbench.analysis.statistics import estimate_robust_mean
from actionbench.config.policy import MIN_ROUNDS, MetricBudget, ReleasePolicy
from actionbench.storage.records import Outcome
from actionbench.storage.samples import SampleSeries, SeriesKey


class CriterionResult(NamedTuple):
    outcome: Outcome
    text: str
    expected: str | None = None
    actual: str | None = None


def evaluate_comparison(comparison: results.MetricComparison) -> CriterionResult:
    name, baseline = comparison.definition.label, comparison.baseline
    labels = [*comparison.labels, *([] if comparison.paired else ["unpaired"])]
    reason = comparison.reason + format_labels(labels)
    if comparison.verdict == "regressed":
        text = f"{name} regressed against {baseline}: {reason}"
        return CriterionResult("failed", text, f"no worse than {baseline}", comparison.reason)
    text = f"{name} against {baseline} is {comparison.verdict}: {reason}"
    return CriterionResult("unverified" if comparison.verdict == "inconclusive" else "passed", text)


def evaluate_summary(
    summary: MetricSummary, policy: ReleasePolicy, sample_set: SampleSet
) -> Iterator[CriterionResult]:
    """Check `summary` against its budgets and its limit."""
    key = SeriesKey(summary.device_model, summary.revision, summary.metric, summary.source)
    series, label = sample_set.samples[key], summary.definition.label
    # Invalid values would meet any budget.
    if summary.metric in policy.get_required_metrics(summary.device_model):
        if summary.definition.never_zero and summary.median.value <= 0:
            yield CriterionResult("unverified", f"{label} has a median of zero or less")
        if has_mostly_failures(series):
            yield CriterionResult("unverified", f"{label} was measured mostly on failed turns")
    for budget in policy.get_budgets(summary.device_model):
        if budget.metric == summary.metric:
            yield _evaluate_budget(budget, summary)
    if (limit := policy.limits.model_dump().get(summary.metric)) is not None:
        yield _evaluate_limit(limit, summary, series)


def _evaluate_budget(budget: MetricBudget, summary: MetricSummary) -> CriterionResult:
    format_value = summary.definition.format_value
    name = f"{summary.definition.label} ({budget.statistic})"
    statistic = getattr(summary, budget.statistic)
    if statistic is None:
        return CriterionResult("unverified", f"{name} needs more than {summary.samples} samples")
    value = statistic if budget.statistic == "max" else statistic.value
    limits = {"at least": budget.min, "at most": budget.max}
    expected = " and ".join(f"{k} {format_value(v)}" for k, v in limits.items() if v is not None)
    actual = f"{format_value(value)}{format_labels(summary.labels)}"
    is_over = budget.max is not None and value > budget.max
    is_under = budget.min is not None and value < budget.min
    text = f"{name} is {actual}, with a budget of {expected}"
    return CriterionResult("failed" if is_over or is_under else "passed", text, expected, actual)


def _evaluate_limit(limit: float, summary: MetricSummary, series: SampleSeries) -> CriterionResult:
    """Check a noisy metric near zero. It fails only if its entire interval exceeds `limit`."""
    format_value, value = summary.definition.format_value, summary.median.value
    low = value - (summary.uncertainty or 0) / summary.samples**0.5
    if summary.samples >= MIN_ROUNDS:
        low = min(low, estimate_robust_mean(np.array(series.values)).compute_bound(0.025))
    actual = f"{format_value(value)} (at least {format_value(low)}){format_labels(summary.labels)}"
    text = f"{summary.definition.label} is {actual}, with a limit of {format_value(limit)}"
    if low > limit:
        return CriterionResult("failed", text, f"at most {format_value(limit)}", actual)
    return CriterionResult("unverified" if value > limit else "passed", text)


def evaluate_scores(scores: Sequence[results.EvaluationScore]) -> Iterator[CriterionResult]:
    for score in scores:
        if score.limit is not None:
            expected = f"at {'most' if score.better == 'lower' else 'least'} {100 * score.limit:g}%"
            interval = f"{score.fraction.low:.0%} to {score.fraction.high:.0%}"
            actual = f"{score.fraction.value:.1%} ({score.count} of {score.total}; {interval})"
            text = f"{score.name} is {actual}, and must be {expected}"
            yield CriterionResult("passed" if score.met else "failed", text, expected, actual)


def evaluate_replay(replay: results.ReplayComparison) -> CriterionResult:
    if not replay.commands:
        return CriterionResult("unverified", "no command was scored under both revisions")
    actual = (
        f"{replay.worse} of {replay.commands} commands got worse and {replay.better} got better "
        f"(p = {replay.p_worse:.2g})"
    )
    text = f"Against {replay.baseline}, {actual}"
    if replay.regressed:
        return CriterionResult("failed", text, f"no more misses than {replay.baseline}", actual)
    return CriterionResult("passed", text)


def format_labels(labels: Sequence[str]) -> str:
    return f" [{', '.join(labels)}]" if labels else ""

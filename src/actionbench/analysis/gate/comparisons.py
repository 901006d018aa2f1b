"""Compares each candidate with the baseline, and decides when enough rounds have run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import product
from math import exp

from actionbench.analysis import results
from actionbench.analysis.gate import decision
from actionbench.analysis.gate.coverage import (
    RevisionSamples,
    count_outcomes,
    find_missing_coverage,
    find_outcome_mismatches,
)
from actionbench.analysis.gate.decision import LARGE_COMMAND_EFFECT, SequentialTestParameters
from actionbench.analysis.sample_set import SampleSet
from actionbench.config.policy import GateConfig, ReleasePolicy
from actionbench.definitions import Definitions, MetricDefinition
from actionbench.storage.reader import read_format_1_definitions
from actionbench.storage.records import RoundRecord

ROUNDS_WITHOUT_COMPARISON = 6
"""The minimum number of launches for a confidence interval of the median."""
_MAX_LISTED_MESSAGES = 3


def compare_samples(
    sample_set: SampleSet, parameters: SequentialTestParameters, gated_metrics: Collection[str]
) -> list[results.MetricComparison]:
    """Compare each relative metric that has a known direction and samples, gated ones first."""
    series: dict[tuple[str, str, str], dict[str, RevisionSamples]] = defaultdict(dict)
    outcome_counts, baseline, comparisons = count_outcomes(sample_set), sample_set.revisions[0], []
    for (model, revision, name, source), samples in sample_set.samples.items():
        counts = outcome_counts[model, revision]
        series[model, name, revision][source] = RevisionSamples(revision, samples, counts)
    measured = dict.fromkeys((model, name) for model, name, _ in series)
    for candidate, (model, name) in product(sample_set.revisions[1:], measured):
        metric = sample_set.definitions.get_metric(name)
        pair = {revision: series[model, name, revision] for revision in (baseline, candidate)}
        if not (metric.relative and metric.better and any(pair.values())):
            continue
        source, statistics = _compare_sources(pair, metric, parameters)
        fields = dict(statistics)
        for revision in (candidate, baseline):
            if mismatch := sample_set.model_mismatches.get((model, revision)):
                fields |= {"verdict": "inconclusive", "reason": mismatch, "is_conclusive": True}
        simulated = any(s[source].series.simulated for s in pair.values() if source in s)
        comparisons.append(
            results.MetricComparison(
                device_model=model,
                labels=sample_set.get_labels(model, source, simulated),
                metric=name,
                source=source,
                definition=metric,
                baseline=baseline,
                candidate=candidate,
                better=metric.better,
                gated=name in gated_metrics,
                **fields,
            )
        )
    return sorted(comparisons, key=lambda c: (not c.gated, c.device_model))


def get_worst_decision(comparisons: Sequence[results.MetricComparison]) -> results.GateDecision:
    """Return the worst gated verdict, or `inconclusive` if no comparison is gated."""
    verdicts = {comparison.verdict for comparison in comparisons if comparison.gated}
    return min(verdicts, key=results.WORST_DECISION_FIRST.index, default="inconclusive")


def _compare_sources(
    pair: dict[str, dict[str, RevisionSamples]],
    metric: MetricDefinition,
    parameters: SequentialTestParameters,
) -> tuple[str, results.ComparisonStatistics]:
    """Return the shared source that has the most samples, and the comparison of its series.

    `pair` has the baseline's samples and then the candidate's, by revision name and source.
    """
    baseline, candidate = pair.values()
    sample_counts: Counter[str] = Counter()
    for source, samples in (*baseline.items(), *candidate.items()):
        sample_counts[source] += len(samples.series.values)
    if not (shared := [source for source in baseline if source in candidate]):
        mismatch = f"the sources differ: {', '.join(baseline)} against {', '.join(candidate)}"
        reason = next((f"{name} has no samples" for name in pair if not pair[name]), mismatch)
        return "", results.ComparisonStatistics(verdict="inconclusive", reason=reason)
    source = max(shared, key=sample_counts.__getitem__)
    old, new = baseline[source], candidate[source]
    statistics = decision.compare_series(old.series, new.series, metric, parameters)
    if unused_count := sample_counts.total() - sample_counts[source]:
        statistics.excluded_counts["another source"] = unused_count
    messages = list(find_missing_coverage(old, new, metric))
    mismatches = find_outcome_mismatches(old, new)
    update: dict[str, object] = {"missing_coverage": messages, "outcome_mismatches": mismatches}
    # Missing coverage makes a pass inconclusive, but does not hide a regression.
    if messages and statistics.verdict in ("improved", "unchanged"):
        reason = "; ".join(messages[:_MAX_LISTED_MESSAGES])
        update |= {"verdict": "inconclusive", "reason": reason, "is_conclusive": False}
    return source, statistics.model_copy(update=update)


def should_stop(
    rounds: Sequence[RoundRecord],
    policy: ReleasePolicy,
    revisions: Sequence[str],
    device_models: int,
    definitions: Definitions | None = None,
) -> bool:
    """Return whether a worker's `rounds` of one series are sufficient. Called after each round.

    `device_models` is the count for the entire run. Alpha is divided among them in advance, so
    workers need no data from each other. `definitions` defaults to those of format 1.
    """
    gate, valid_rounds = policy.gate, [record for record in rounds if not record.exclusion_reason]
    if gate.rounds is not None:
        return len(valid_rounds) >= gate.rounds
    counts = device_models, len(revisions)
    parameters = SequentialTestParameters.from_gate(gate, *counts, sequential=True)
    if len(valid_rounds) not in parameters.interim_analyses:
        return len(valid_rounds) > max(parameters.interim_analyses)
    sample_set = SampleSet(list(revisions), definitions or read_format_1_definitions())
    for record in valid_rounds:
        sample_set.samples.add_round("", record)
    gated = [c for c in compare_samples(sample_set, parameters, gate.metrics) if c.gated]
    if not gated:
        return len(valid_rounds) >= ROUNDS_WITHOUT_COMPARISON
    regressed = {c.candidate for c in gated if c.verdict == "regressed"}
    undecided = [c for c in gated if not c.is_conclusive and c.candidate not in regressed]
    if len(valid_rounds) >= parameters.round_limit:
        undecided = [c for c in undecided if _has_unresolved_tail(c, gate) or _has_slow_command(c)]
    return len(valid_rounds) == max(parameters.interim_analyses) or not undecided


def _has_slow_command(comparison: results.MetricComparison) -> bool:
    """Return whether some command's estimate is worse by more than `LARGE_COMMAND_EFFECT`."""
    ratios = (1 + command.change_pct.value / 100 for command in comparison.largest_changes)
    if comparison.better == "higher":
        return min(ratios, default=1) < exp(-LARGE_COMMAND_EFFECT)
    return max(ratios, default=1) > exp(LARGE_COMMAND_EFFECT)


def _has_unresolved_tail(comparison: results.MetricComparison, gate: GateConfig) -> bool:
    """Return whether rare slow calls need more rounds to be distinguished from device noise."""
    if (tail := comparison.tail_pct) is None or tail.high is None:
        return False
    return tail.value > gate.floor_pct and tail.high > gate.tolerance_pct

"""Summarizes each metric, and checks it against the policy's gate, budgets and limits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from actionbench.analysis.results import MetricComparison, MetricSummary, UnavailableMetric
from actionbench.analysis.sample_set import SampleSet
from actionbench.analysis.statistics import estimate_quantile
from actionbench.analysis.verdict import criteria
from actionbench.analysis.verdict.criteria import CriterionResult
from actionbench.config.policy import ReleasePolicy
from actionbench.storage.samples import SampleSeries, SeriesKey


class PerformanceEvaluator:
    """Evaluates the checks that are derived from metrics, for runs and for `compare`."""

    def __init__(
        self, sample_set: SampleSet, policy: ReleasePolicy, comparisons: Sequence[MetricComparison]
    ) -> None:
        self.sample_set, self.policy, self.comparisons = sample_set, policy, comparisons
        self.summaries = _summarize_metrics(sample_set)
        self._summaries: dict[tuple[str, str], list[MetricSummary]] = defaultdict(list)
        for summary in self.summaries:
            self._summaries[summary.device_model, summary.revision].append(summary)
        self._comparisons: dict[tuple[str, str], list[MetricComparison]] = defaultdict(list)
        for comparison in comparisons:
            self._comparisons[comparison.device_model, comparison.candidate].append(comparison)

    def count_launches(self, model: str, revision: str) -> int:
        return max((summary.rounds for summary in self._summaries[model, revision]), default=0)

    def evaluate_check(self, check: str, model: str, revision: str) -> Iterator[CriterionResult]:
        measured = self._filter_metrics(check, {s.metric for s in self._summaries[model, revision]})
        if not (measured or self._filter_metrics(check, self.policy.get_required_metrics(model))):
            names = self._filter_metrics(check, self.sample_set.definitions.metrics)
            yield self._build_unmeasured_result(check.capitalize(), model, revision, names)
            return
        if mismatch := self.sample_set.model_mismatches.get((model, revision)):
            yield CriterionResult("unverified", f"The metrics are from another model: {mismatch}")
        for comparison in self._comparisons[model, revision]:
            if comparison.gated and comparison.metric in measured:
                yield criteria.evaluate_comparison(comparison)
        yield from self.evaluate_budgets(check, model, revision)
        if measured:
            yield CriterionResult("passed", f"Measured {len(measured)} of its metrics")

    def evaluate_budgets(self, check: str, model: str, revision: str) -> Iterator[CriterionResult]:
        """Check that the required metrics were measured and are within their budgets and limits."""
        required = self._filter_metrics(check, self.policy.get_required_metrics(model))
        limited = self._filter_metrics(check, self._iter_limited_metrics(model, revision))
        for name in dict.fromkeys(required + limited):
            yield from self.check_sample_count(name, model, revision)
        for result in self._comparisons[model, revision]:
            if result.metric in required and result.missing_coverage and not result.gated:
                text = f"{result.definition.label} has a budget, but {result.missing_coverage[0]}"
                yield CriterionResult("unverified", text)
        for summary in self._summaries[model, revision]:
            if summary.definition.check_id == check:
                yield from criteria.evaluate_summary(summary, self.policy, self.sample_set)

    def is_metric_required(self, model: str, revision: str, name: str) -> bool:
        """Return whether `revision` cannot pass on `model` without samples of the metric `name`."""
        revisions, definitions = self.sample_set.revisions, self.sample_set.definitions
        check = definitions.get_metric(name).check_id
        return name in self.policy.get_required_metrics(model) or (
            revision in (revisions[1:] or revisions)
            and name in self._iter_limited_metrics(model, revision)
            and self.policy.is_check_required(check, model, definitions)
        )

    def check_sample_count(self, name: str, model: str, revision: str) -> Iterator[CriterionResult]:
        """Yield an unverified result if all or most samples of the metric `name` are missing."""
        sample_count = sum(s.samples for s in self._summaries[model, revision] if s.metric == name)
        missing_counts = self.sample_set.missing_counts.get((model, revision, name))
        if not sample_count or (missing_counts and missing_counts.total() > sample_count):
            label = f"Most of {name}" if sample_count else name
            yield self._build_unmeasured_result(label, model, revision, [name])

    def _filter_metrics(self, check: str, names: Iterable[str]) -> list[str]:
        get_metric = self.sample_set.definitions.get_metric
        return [name for name in names if get_metric(name).check_id == check]

    def _iter_limited_metrics(self, model: str, revision: str) -> Iterator[str]:
        """Yield the metrics that have a limit and are expected to have samples.

        A run records each metric that it failed to measure, which matters if it selected the
        metric's check. A samples file must have each metric whose limit is set explicitly.
        """
        limits, sample_set = self.policy.limits, self.sample_set
        for name in limits.model_dump(exclude_none=True):
            is_explicit = not sample_set.has_runs and name in limits.model_fields_set
            is_missing = (model, revision, name) in sample_set.missing_counts
            check_id = sample_set.definitions.get_metric(name).check_id
            if is_explicit or (is_missing and check_id in sample_set.selected_checks):
                yield name

    def _build_unmeasured_result(
        self, label: str, model: str, revision: str, metrics: list[str]
    ) -> CriterionResult:
        counters = (self.sample_set.missing_counts.get((model, revision, m)) for m in metrics)
        reasons = (counter.most_common(1)[0][0] for counter in counters if counter)
        reason = next(reasons, "no round has a sample of it")
        return CriterionResult("unverified", f"{label} was not measured: {reason}")


def _summarize_metrics(sample_set: SampleSet) -> list[MetricSummary]:
    """Return a summary of each series, ordered by metric definition, device model and revision."""
    ranks = {name: rank for rank, name in enumerate(sample_set.definitions.metrics)}
    keys = [key for key, series in sample_set.samples.items() if series.values]
    keys.sort(key=lambda key: (key.device_model, sample_set.revisions.index(key.revision)))
    keys.sort(key=lambda key: ranks.get(key.metric, len(ranks)))
    return [_summarize_series(sample_set, key, sample_set.samples[key]) for key in keys]


def list_unavailable_metrics(sample_set: SampleSet) -> list[UnavailableMetric]:
    """Return the reasons for missing samples, most frequent first."""
    entries = (
        UnavailableMetric(device_model=model, revision=revision, metric=name, reason=text, count=n)
        for (model, revision, name), reasons in sample_set.missing_counts.items()
        for text, n in reasons.items()
    )
    return sorted(entries, key=lambda entry: -entry.count)


def _summarize_series(sample_set: SampleSet, key: SeriesKey, series: SampleSeries) -> MetricSummary:
    values = np.array(series.values)
    round_indexes = {key: index for index, key in enumerate(dict.fromkeys(series.pairing_keys))}
    rounds = np.array([round_indexes[pairing_key] for pairing_key in series.pairing_keys])
    return MetricSummary(
        **key._asdict(),
        definition=sample_set.definitions.get_metric(key.metric),
        labels=sample_set.get_labels(key.device_model, key.source, series.simulated),
        samples=len(values),
        rounds=len(round_indexes),
        median=estimate_quantile(values, rounds, 0.5),
        p90=estimate_quantile(values, rounds, 0.9) if len(values) >= 10 else None,
        p99=estimate_quantile(values, rounds, 0.99) if len(values) >= 100 else None,
        max=float(values.max()),
        uncertainty=float(np.median(series.uncertainties)) or None,
    )

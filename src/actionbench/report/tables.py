"""Builds the summary tables of a verdict, for the terminal, Markdown and the pages."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from actionbench.analysis import results
from actionbench.config.run_spec import SEQUENCES_CASE
from actionbench.report import formatting
from actionbench.report.formatting import SCORE_LABELS, format_device_label, format_metric_value
from actionbench.report.report_context import select_gated_comparisons
from actionbench.storage.records import WORST_OUTCOME_FIRST

_MAX_DEVICE_MODELS = 4

type ExploredClasses = dict[str, dict[str, list[str]]]
"""The names of the explored classes, by dimension and check id."""


class TextTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    """Most severe first."""


def build_summary_tables(verdict: results.RunVerdict) -> list[TextTable]:
    """Return tables of check counts, metrics of the worst device models, and accuracy."""
    compared: dict[tuple[str, str], list[results.MetricComparison]] = defaultdict(list)
    for comparison in select_gated_comparisons(verdict.comparisons):
        compared[comparison.device_model, comparison.candidate].append(comparison)
    measured: dict[str, list[results.MetricSummary]] = defaultdict(list)
    for summary in select_key_summaries(verdict):
        measured[summary.device_model].append(summary)
    metric_tables = [_build_change_table(comparisons) for comparisons in compared.values()]
    metric_tables = metric_tables or [_build_metrics_table(group) for group in measured.values()]
    tables = [_build_outcome_table(verdict), *metric_tables[:_MAX_DEVICE_MODELS]]
    tables.append(_build_score_table(verdict.scores))
    return [table for table in tables if table.rows]


def select_key_summaries(verdict: results.RunVerdict) -> list[results.MetricSummary]:
    """Return the summaries that are shown for a run without comparisons."""
    return [summary for summary in verdict.summaries if "summary" in summary.definition.views]


def summarize_exploration(checks: Iterable[results.FinalCheck]) -> dict[str, ExploredClasses]:
    """Return what was explored for each function that a check covers, or {} if nothing was.

    A class that only some device models or revisions explored is labeled with their count.
    """
    groups: dict[tuple[str, str, bool], list[results.FinalCheck]] = defaultdict(list)
    for check in chain.from_iterable(map(_split_by_function, checks)):
        if check.function:
            group = groups[check.function, check.check, check.case == SEQUENCES_CASE]
            group += [check] * (check not in group)
    summary: dict[str, ExploredClasses] = {function: {} for function, *_ in sorted(groups)}
    for (function, check_id, _), group in groups.items():
        counts = Counter(
            (dimension, name)
            for check in group
            for dimension, names in check.explored.items()
            for name in names
        )
        for (dimension, name), count in counts.items():
            label = name if count == len(group) else f"{name} ({count} of {len(group)} results)"
            summary[function].setdefault(dimension, {}).setdefault(check_id, []).append(label)
    return summary if any(summary.values()) else {}


def _split_by_function(check: results.FinalCheck) -> Iterator[results.FinalCheck]:
    """Yield `check`, and a copy for each function that one of its dimensions names."""
    yield check
    for key, names in check.explored.items():
        dimension, _, function = key.partition(":")
        if function:
            yield check.model_copy(update={"function": function, "explored": {dimension: names}})


def _build_outcome_table(verdict: results.RunVerdict) -> TextTable:
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for check in verdict.checks:
        counts[check.device_model][check.outcome] += 1
    outcomes = [name for name in WORST_OUTCOME_FIRST if any(c[name] for c in counts.values())][::-1]
    models = sorted(counts, key=lambda m: [-counts[m][name] for name in WORST_OUTCOME_FIRST])
    labels = {m: formatting.format_device_model(m, verdict.device_models) for m in models}
    rows = [[labels[model], *(str(counts[model][name]) for name in outcomes)] for model in models]
    return TextTable("Checks", ["Device model", *outcomes], rows)


def _build_change_table(comparisons: Sequence[results.MetricComparison]) -> TextTable:
    first, rows = comparisons[0], []
    for c in comparisons:
        old = format_metric_value(c.baseline_median, c.definition)
        new = format_metric_value(c.candidate_median, c.definition)
        change = formatting.format_change(c.change_pct) + ("" if c.paired else ", unpaired")
        rows.append([c.definition.label, old, new, change, c.verdict])
    headings = ["Metric", first.baseline, first.candidate, "Change (95% interval)", "Verdict"]
    return TextTable(format_device_label(*comparisons), headings, rows)


def _build_metrics_table(summaries: Sequence[results.MetricSummary]) -> TextTable:
    rows = [
        [s.definition.label, s.revision, s.definition.format_value(s.median.value), str(s.samples)]
        for s in summaries
    ]
    headings = ["Metric", "Revision", "Median", "Samples"]
    return TextTable(format_device_label(*summaries), headings, rows)


def _build_score_table(scores: Sequence[results.EvaluationScore]) -> TextTable:
    accuracies = sorted((s for s in scores if s.name == "correct"), key=lambda s: s.fraction.value)
    rows = []
    for score in accuracies:
        counts = f"{score.count} of {score.total}"
        rate = formatting.format_percentage(score.fraction)
        rows.append([format_device_label(score), score.revision, counts, rate])
    headings = ["Device model", "Revision", "Commands", "Rate (95% interval)"]
    return TextTable(SCORE_LABELS["correct"], headings, rows)

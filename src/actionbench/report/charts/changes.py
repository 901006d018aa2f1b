"""Draws forest plots of each change from the baseline, with its confidence interval."""

from collections.abc import Iterator

from actionbench.analysis.results import MetricComparison
from actionbench.report.charts.canvas import (
    ERROR_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    ChartCanvas,
    DeviceModelData,
    add_row_annotation,
)
from actionbench.report.formatting import format_device_label, format_device_model, truncate_text
from actionbench.report.report_context import ReportContext, select_gated_comparisons

_ROW_IN = 0.21
_MAX_AXIS_PCT = 100
"""Wider intervals are clipped, so that the others stay readable."""


def draw_changes_by_metric(data: DeviceModelData) -> ChartCanvas | None:
    verdict = data.context.verdict
    comparisons = [c for c in verdict.comparisons if c.device_model == data.device_model]
    if not comparisons:
        return None
    ranks = {name: rank for rank, name in enumerate(verdict.definitions.metrics)}
    comparisons.sort(key=lambda c: (not c.gated, ranks.get(c.metric, len(ranks))))
    title = f"Change against {comparisons[0].baseline}"
    subtitle = f"{format_device_label(*comparisons)}; hollow marks are not gated"
    rows = [(comparison.definition.label, comparison) for comparison in comparisons]
    return _draw_forest_plot(title, subtitle, rows, data.context.colors)


def draw_changes_by_device_model(context: ReportContext) -> Iterator[tuple[str, ChartCanvas]]:
    """Yield one chart per gated metric, for runs with too many device models to chart each."""
    gated_comparisons = select_gated_comparisons(context.verdict.comparisons)
    for name in dict.fromkeys(comparison.metric for comparison in gated_comparisons):
        comparisons = [comparison for comparison in gated_comparisons if comparison.metric == name]
        labels = sorted({label for comparison in comparisons for label in comparison.labels})
        subtitle = f"Every device model{'; includes ' if labels else ''}{', '.join(labels)}"
        title = f"{comparisons[0].definition.label}: change against {comparisons[0].baseline}"
        kinds = context.verdict.device_models
        rows = [(format_device_model(c.device_model, kinds), c) for c in comparisons]
        yield name, _draw_forest_plot(title, subtitle, rows, context.colors)


def _draw_forest_plot(
    title: str, subtitle: str, rows: list[tuple[str, MetricComparison]], colors: dict[str, str]
) -> ChartCanvas:
    legend = {c.candidate: colors[c.candidate] for _, c in rows}
    canvas = ChartCanvas(title, subtitle, _ROW_IN * len(rows) + 0.55, legend)
    axes = canvas.add_rows([truncate_text(label, 27) for label, _ in rows], 0, _ROW_IN, 1.9)
    axes.axvline(0, color=MUTED_COLOR, linewidth=0.8)
    axes.set_xlabel("Change (%), with its 95% interval; n is rounds")
    for row, (_, comparison) in enumerate(rows):
        color, change = legend[comparison.candidate], comparison.change_pct
        if change and change.low is not None and change.high is not None:
            axes.plot([change.low, change.high], [row, row], color=color, linewidth=1.6)
        if change:
            fill = color if comparison.gated else "white"
            axes.plot(change.value, row, "o", color=color, markerfacecolor=fill, markersize=5)
        text_color = TEXT_COLOR if comparison.gated else MUTED_COLOR
        text_color = ERROR_COLOR if comparison.verdict == "regressed" else text_color
        prefix = f"{change.value:+.1f}% " if change else ""
        text = f"{prefix}{comparison.verdict}, n={comparison.rounds}"
        add_row_annotation(axes, row, text, text_color)
    largest = max((c.change_pct.value for _, c in rows if c.change_pct), default=0)
    axes.set_xlim(right=min(axes.get_xlim()[1], max(_MAX_AXIS_PCT, 1.2 * largest)))
    return canvas

"""Draws box plots of each metric, the time per stage, and accuracy against latency."""

from collections import defaultdict

from matplotlib.axes import Axes

from actionbench.analysis.results import IntervalEstimate, MetricSummary
from actionbench.report.charts.canvas import (
    MUTED_COLOR,
    TEXT_COLOR,
    ChartCanvas,
    DeviceModelData,
    add_row_annotation,
)
from actionbench.report.formatting import format_device_label, truncate_text

_ROW_IN = 0.2
_STAGE_ROW_IN = 0.22
_GAP_IN = 0.36
_MAX_POINTS = 150


def draw_box_plots(data: DeviceModelData, check_id: str) -> ChartCanvas | None:
    if not (summaries := data.get_summaries("box-plot", check_id)):
        return None
    panels = defaultdict(list)
    for summary in summaries:
        panels[summary.metric, summary.source].append(summary)
    colors = data.get_colors(summary.revision for summary in summaries)
    subtitle = f"{format_device_label(*summaries)}; median, quartiles and range"
    body_in = _ROW_IN * len(summaries) + _GAP_IN * len(panels)
    canvas, top_in = ChartCanvas(check_id.capitalize(), subtitle, body_in, colors), 0.0
    for (_, source), rows in panels.items():
        metric = rows[0].definition
        unit, divisor = metric.get_display_unit(rows[0].median.value)
        canvas.add_text(0.15, top_in + 0.1, truncate_text(metric.label, 27))
        caption = ", ".join(filter(None, (unit, f"from {source}")))
        canvas.add_text(0.15, top_in + 0.27, caption, size=8, color=MUTED_COLOR)
        axes = canvas.add_rows([""] * len(rows), top_in, _ROW_IN, 1.65)
        for row, summary in enumerate(rows):
            color, median = colors[summary.revision], summary.median.value / divisor
            axes.barh(row, median, height=0.7, color=color, alpha=0.2)
            _draw_box(axes, row, [v / divisor for v in data.get_series(summary).values], color)
            if error := (summary.uncertainty or 0) / divisor:
                axes.errorbar(median, row, xerr=error, color=MUTED_COLOR, linewidth=0.6)
            add_row_annotation(axes, row, _format_annotation(summary))
        low, high = axes.get_xlim()
        axes.set_xlim(low if axes.dataLim.xmin < 0 else 0, max(0, 1.04 * high))
        top_in += _ROW_IN * len(rows) + _GAP_IN
    return canvas


def _format_annotation(summary: MetricSummary) -> str:
    metric, median = summary.definition, summary.median.value
    _, divisor = metric.get_display_unit(median)
    error = f" ±{summary.uncertainty / divisor:.2g}" if summary.uncertainty else ""
    return f"{metric.format_value(median)}{error}, n={summary.samples:,}"


def _draw_box(axes: Axes, row: int, values: list[float], color: str) -> None:
    points = values[:: 1 + len(values) // _MAX_POINTS]
    axes.plot(points, [row] * len(points), "|", color=color, alpha=0.5, markersize=6)
    axes.boxplot(
        values,
        positions=[row],
        orientation="horizontal",
        whis=(0, 100),
        widths=0.62,
        showfliers=False,
        showcaps=False,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": color, "edgecolor": color, "linewidth": 2},
        whiskerprops={"color": color},
        medianprops={"color": TEXT_COLOR, "linewidth": 0.8},
    )


def draw_stage_chart(data: DeviceModelData, check_id: str) -> ChartCanvas | None:
    if not (summaries := data.get_summaries("stage", check_id)):
        return None
    colors = data.get_colors(summary.revision for summary in summaries)
    body_in = _STAGE_ROW_IN * len(summaries) + 0.55
    canvas = ChartCanvas("Time per stage", format_device_label(*summaries), body_in, colors)
    names = [summary.definition.label for summary in summaries]
    labels = [name if names.index(name) == row else "" for row, name in enumerate(names)]
    axes = canvas.add_rows(labels, 0, _STAGE_ROW_IN, 1.65)
    axes.set_xlabel("Median (ms), with its 95% interval")
    for row, summary in enumerate(summaries):
        axes.barh(row, summary.median.value, height=0.7, color=colors[summary.revision])
        axes.plot(_get_bounds(summary.median), [row, row], color=TEXT_COLOR, linewidth=1)
        add_row_annotation(axes, row, _format_annotation(summary))
    return canvas


def draw_accuracy_chart(data: DeviceModelData) -> ChartCanvas | None:
    all_scores, colors = data.context.verdict.scores, data.context.colors
    key = data.device_model, "correct"
    scores = {s.revision: s for s in all_scores if (s.device_model, s.name) == key}
    summaries = [s for s in data.get_first_summaries("accuracy", None) if s.revision in scores]
    if not summaries:
        return None
    legend = {}
    for summary in summaries:
        counts = f"n={scores[summary.revision].total:,} scored, {summary.samples:,} timed"
        legend[f"{summary.revision} ({counts})"] = colors[summary.revision]
    subtitle, metric = f"{format_device_label(*summaries)}; 95% intervals", summaries[0].definition
    canvas = ChartCanvas(f"Accuracy against {metric.check_id}", subtitle, 2.3, legend)
    axes = canvas.add_axes(0.95, 0.25, 0.05, 1.7)
    axes.set(xlabel=f"{metric.label}, median ({metric.unit})", ylabel="Accuracy (%)")
    axes.grid()
    for summary in summaries:
        accuracy, color = scores[summary.revision].fraction, colors[summary.revision]
        x, y = summary.median.value, 100 * accuracy.value
        axes.plot(_get_bounds(summary.median), [y, y], color=color)
        axes.plot([x, x], [100 * bound for bound in _get_bounds(accuracy)], color=color)
        axes.plot(x, y, "o", color=color, markersize=7)
    axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    return canvas


def _get_bounds(estimate: IntervalEstimate) -> list[float]:
    return [estimate.value if end is None else end for end in (estimate.low, estimate.high)]

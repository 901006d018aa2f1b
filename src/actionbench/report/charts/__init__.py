"""Draws the charts of a run report. Only this package imports matplotlib."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from actionbench.definitions import Definitions
from actionbench.report.charts import changes, distributions, over_time
from actionbench.report.charts.canvas import ChartCanvas, DeviceModelData, apply_chart_style
from actionbench.report.report_context import CHARTS_DIRECTORY, ChartFile, ReportContext

_ChartSpec = tuple[str, str, Callable[[DeviceModelData], ChartCanvas | None]]
"""A chart's report section, file name and draw function, which returns None without data."""


def draw_charts(context: ReportContext) -> dict[ChartFile, bytes]:
    """Return each chart of the report with its SVG content."""
    charts = {}
    with apply_chart_style():
        for section, name, model, canvas in _iter_canvases(context):
            path = f"{CHARTS_DIRECTORY}/{re.sub(r'[^\w-]', '_', name)}.svg"
            charts[ChartFile(section, canvas.title, path, model)] = canvas.to_svg()
    return charts


def _iter_chart_specs(definitions: Definitions) -> Iterator[_ChartSpec]:
    yield "changes", "changes", changes.draw_changes_by_metric
    for check in definitions.get_derived_check_ids("metrics"):
        yield check, check, partial(distributions.draw_box_plots, check_id=check)
        yield check, f"{check}-stages", partial(distributions.draw_stage_chart, check_id=check)
        yield check, f"{check}-over-run", partial(over_time.draw_metric_timeline, check_id=check)
    yield "temperature", "temperature", over_time.draw_temperature_timeline
    yield "evaluation", "accuracy-against-latency", distributions.draw_accuracy_chart


def _iter_canvases(context: ReportContext) -> Iterator[tuple[str, str, str | None, ChartCanvas]]:
    if len(context.verdict.device_models) > len(context.charted_models):
        for name, plot in changes.draw_changes_by_device_model(context):
            yield "changes", f"changes-{name}", None, plot
    models = [DeviceModelData(context, device_model) for device_model in context.charted_models]
    for section, name, draw in _iter_chart_specs(context.verdict.definitions):
        for index, data in enumerate(models, 1):
            if canvas := draw(data):
                slug = re.sub(r"[^a-z0-9]+", "-", data.device_model.lower())[:40].strip("-")
                yield section, f"{name}-{index}-{slug}", data.device_model, canvas

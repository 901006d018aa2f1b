"""Draws a metric, such as memory, and the temperature over the course of a run."""

from collections.abc import Iterator
from itertools import groupby
from math import nan
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from actionbench.report.charts.canvas import ERROR_COLOR, LINE_COLOR, ChartCanvas, DeviceModelData
from actionbench.report.formatting import format_count, format_device_label, format_device_model
from actionbench.storage.records import LaunchRecord, RoundRecord
from actionbench.storage.samples import PairingKey, SampleSeries


def draw_metric_timeline(data: DeviceModelData, check_id: str) -> ChartCanvas | None:
    if not (summaries := data.get_first_summaries("timeline", check_id)):
        return None
    colors, first = data.context.colors, summaries[0]
    unit, divisor = first.definition.get_display_unit(first.median.value)
    legend = {f"{s.revision} (n={s.samples:,})": colors[s.revision] for s in summaries}
    subtitle = f"{format_device_label(*summaries)}; from {first.source}; each line is one launch"
    canvas = ChartCanvas(f"{check_id.capitalize()} over the run", subtitle, 2.1, legend)
    axes = _add_timeline_axes(canvas, "Valid round", f"{first.definition.label} ({unit})")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    round_numbers: dict[PairingKey, int] = {}
    for summary in summaries:
        x, y = _compute_launch_lines(data.get_series(summary), round_numbers)
        marker = "." if summary.samples == summary.rounds else ""
        axes.plot(x, np.divide(y, divisor), color=colors[summary.revision], marker=marker)
    low, high = axes.get_ylim()
    axes.set_ylim(0.95 * low, 1.05 * high)
    return canvas


class _TemperatureReading(NamedTuple):
    minutes: float
    """From the run's start to the end of the launch, when conditions are read."""
    temperature_c: float
    record: RoundRecord
    launch: LaunchRecord


def draw_temperature_timeline(data: DeviceModelData) -> ChartCanvas | None:
    if not (readings := list(_iter_readings(data))):
        return None
    excluded = [reading for reading in readings if reading.record.exclusion_reason]
    colors = data.get_colors(reading.launch.revision for reading in readings)
    model = format_device_model(data.device_model, data.context.verdict.device_models)
    rounds = format_count(data.context.excluded_round_counts[data.device_model], "round")
    subtitle = f"{model}; n={len(readings):,} launches; {rounds} excluded"
    subtitle += ", shaded and crossed" if excluded else ""
    canvas = ChartCanvas("Temperature over the run", subtitle, 2.1, colors)
    axes = _add_timeline_axes(canvas, "Minutes since the start of the run", "Temperature (°C)")

    def plot_readings(points: list[_TemperatureReading], marker: str, **style: Any) -> None:
        axes.plot([p.minutes for p in points], [p.temperature_c for p in points], marker, **style)

    for device_id in dict.fromkeys(reading.record.device for reading in readings):
        plot_readings([r for r in readings if r.record.device == device_id], "-", color=LINE_COLOR)
    for name, color in colors.items():
        plot_readings([r for r in readings if r.launch.revision == name], "o", color=color, ms=4)
    plot_readings(excluded, "x", color=ERROR_COLOR, ms=9, gid="excluded")
    for end, _, _, launch in excluded:
        axes.axvspan(end - launch.duration_s / 60, end, color=ERROR_COLOR, alpha=0.1, linewidth=0)
    low, high = axes.get_ylim()
    axes.set_ylim(low - 1, high + 1)
    return canvas


def _iter_readings(data: DeviceModelData) -> Iterator[_TemperatureReading]:
    start_time_s = min(run.info.started.timestamp() for run in data.context.runs)
    for record in (r for r in data.context.rounds if r.device_model == data.device_model):
        for launch in record.launches:
            if (temperature_c := launch.conditions.temperature_c) is not None:
                elapsed_s = launch.started.timestamp() + launch.duration_s - start_time_s
                yield _TemperatureReading(elapsed_s / 60, temperature_c, record, launch)


def _add_timeline_axes(canvas: ChartCanvas, x_label: str, y_label: str) -> Axes:
    axes = canvas.add_axes(0.95, 0.25, 0.05, 1.5)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y")
    return axes


def _compute_launch_lines(
    series: SampleSeries, round_numbers: dict[PairingKey, int]
) -> tuple[list[float], list[float]]:
    """Return x and y: each launch's samples spread around its round number, then a NaN break."""
    x: list[float] = []
    y: list[float] = []
    rows = zip(series.pairing_keys, series.values, strict=True)
    for pairing_key, pairs in groupby(rows, lambda row: row[0]):
        values = [value for _, value in pairs]
        start = round_numbers.setdefault(pairing_key, len(round_numbers) + 1) - 0.45
        x += [start + 0.9 * (index + 0.5) / len(values) for index in range(len(values))] + [nan]
        y += [*values, nan]
    return x, y

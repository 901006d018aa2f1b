"""Defines the data and style of all charts. Margins are fixed: automatic layout is slow."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from actionbench.analysis.results import MetricSummary
from actionbench.definitions import MetricView
from actionbench.report.formatting import truncate_text
from actionbench.report.report_context import ReportContext
from actionbench.storage.samples import SampleSeries, SeriesKey

TEXT_COLOR, MUTED_COLOR, LINE_COLOR, ERROR_COLOR = "#1b222c", "#566070", "#dde1e7", "#b3261e"
WIDTH_IN = 6.4
_HEADER_IN = 0.85
_STYLE: dict[Any, object] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "actionbench",
    "text.parse_math": False,
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": TEXT_COLOR,
    "axes.labelcolor": MUTED_COLOR,
    "axes.edgecolor": "#b9c0ca",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
}


class DeviceModelData:
    """The summaries and samples that the charts of one device model draw."""

    def __init__(self, context: ReportContext, device_model: str) -> None:
        self.context, self.device_model = context, device_model
        self._summaries = [s for s in context.verdict.summaries if s.device_model == device_model]

    def get_summaries(self, view: MetricView, check_id: str | None = None) -> list[MetricSummary]:
        summaries = (summary for summary in self._summaries if view in summary.definition.views)
        return [summary for summary in summaries if check_id in (None, summary.definition.check_id)]

    def get_first_summaries(self, view: MetricView, check_id: str | None) -> list[MetricSummary]:
        """Return the summaries of the first metric of `view` that has any, from one source."""
        rows = self.get_summaries(view, check_id)
        return [s for s in rows if (s.metric, s.source) == (rows[0].metric, rows[0].source)]

    def get_series(self, summary: MetricSummary) -> SampleSeries:
        key = SeriesKey(self.device_model, summary.revision, summary.metric, summary.source)
        series = SampleSeries()
        for run in self.context.runs:
            series.extend(run.samples.get(key, SampleSeries()))
        return series

    def get_colors(self, revisions: Iterable[str]) -> dict[str, str]:
        names = set(revisions)
        return {name: color for name, color in self.context.colors.items() if name in names}


@contextmanager
def apply_chart_style() -> Iterator[None]:
    """Apply the chart style. SVG text stays text, so the viewer's fonts supply missing glyphs."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


class ChartCanvas:
    """A matplotlib figure with a title, a subtitle that names the data source, and a legend."""

    def __init__(self, title: str, subtitle: str, body_in: float, legend: dict[str, str]) -> None:
        self.title = f"{title}: {subtitle}"
        self._height_in = _HEADER_IN + body_in
        self._figure = Figure(figsize=(WIDTH_IN, self._height_in))
        self.add_text(0.15, -_HEADER_IN + 0.2, truncate_text(title, 70), size=10.5, weight="bold")
        self.add_text(0.15, -_HEADER_IN + 0.41, truncate_text(subtitle, 105), color=MUTED_COLOR)
        self._figure.legend(
            [Line2D([], [], color=color, marker="o", linestyle="") for color in legend.values()],
            [f" {truncate_text(name, 90 // len(legend))}" for name in legend],
            loc="center left",
            bbox_to_anchor=(0, 1 - 0.62 / self._height_in),
            ncols=max(1, len(legend)),
            frameon=False,
            handletextpad=-0.3,
            columnspacing=0.8,
        )

    def add_axes(self, left_in: float, right_in: float, top_in: float, height_in: float) -> Axes:
        """Add axes whose top is `top_in` inches below the header."""
        bottom = 1 - (_HEADER_IN + top_in + height_in) / self._height_in
        width = 1 - (left_in + right_in) / WIDTH_IN
        height = height_in / self._height_in
        axes = self._figure.add_axes((left_in / WIDTH_IN, bottom, width, height))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(StrMethodFormatter("{x:,.8g}"))
        return axes

    def add_text(self, left_in: float, top_in: float, text: str, **style: Any) -> None:
        x, y = left_in / WIDTH_IN, 1 - (_HEADER_IN + top_in) / self._height_in
        self._figure.text(x, y, text, va="center", **style)

    def add_rows(self, labels: list[str], top_in: float, row_in: float, right_in: float) -> Axes:
        """Add axes with one row per entry of `labels`. Row `n` is at y = n, from the top."""
        axes = self.add_axes(1.85, right_in, top_in, row_in * len(labels))
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        for row, label in enumerate(labels):
            self.add_text(0.15, top_in + row_in * (row + 0.5), label)
        return axes

    def to_svg(self) -> bytes:
        self._figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        return svg.getvalue()


def add_row_annotation(axes: Axes, row: float, text: str, color: str = MUTED_COLOR) -> None:
    """Add `text` to the right of `row`."""
    axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center", size=8, c=color)

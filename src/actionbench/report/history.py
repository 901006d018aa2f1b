"""Renders index.html, the history of a directory of runs.

A year of farm runs has over a thousand trends, so the page embeds their values and draws each chart
when it scrolls into view.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actionbench.analysis.history.run_summary import RunSummary
from actionbench.analysis.history.trends import ChangePoint, MetricTrend, RunHistory, load_history
from actionbench.errors import InputError
from actionbench.report import formatting
from actionbench.report.pages import build_run_url, render_page
from actionbench.report.report_context import assign_revision_colors
from actionbench.storage.generated_files import write_generated_files

HISTORY_FILE = "index.html"


class TrendPanel(NamedTuple):
    """One trend on the history page."""

    id: str
    trend: MetricTrend

    @property
    def label(self) -> str:
        metric = self.trend.definition
        return metric.label if metric else formatting.SCORE_LABELS[self.trend.key.name]

    def format_value(self, value: float) -> str:
        metric = self.trend.definition
        return metric.format_value(value) if metric else f"{value:.1%}"

    def to_chart_data(self, points: Mapping[tuple[str, str], int]) -> dict[str, object]:
        """Return the data for history.js. Each row has a point index, a value and its interval."""
        trend, metric = self.trend, self.trend.definition
        unit, divisor = metric.get_display_unit(trend.estimates[-1, 0]) if metric else ("%", 0.01)
        point_indexes = [points[n.id, r] for n, r in zip(trend.runs, trend.revisions, strict=True)]
        rows = np.column_stack([point_indexes, trend.estimates / divisor]).astype("<f4")
        changes = [[points[c.run.id, c.run.tested_revision], c.is_worse] for c in trend.changes]
        return {"unit": unit, "rows": b64encode(rows.tobytes()).decode(), "changes": changes}


def write_history(directory: Path) -> RunHistory:
    history = load_history(directory)
    if not history.runs:
        causes = "".join(f"\n{cause}" for cause in history.load_errors.values())
        raise InputError(f"{directory} is not a run directory and contains no readable run{causes}")
    write_generated_files({directory / HISTORY_FILE: _render_history_page(history, directory)})
    return history


def _render_history_page(history: RunHistory, directory: Path) -> bytes:
    runs = history.runs
    trends = sorted(history.trends, key=_get_trend_sort_key)
    panels = [TrendPanel(f"trend-{index}", trend) for index, trend in enumerate(trends)]
    urls = {key: build_run_url(path, directory) for key, path in history.run_directories.items()}
    colors = assign_revision_colors(list(dict.fromkeys(n for run in runs for n in run.revisions)))
    labels = {label for trend in history.trends for label in trend.key.labels}
    runs_by_build = defaultdict(list)
    for run in runs:
        runs_by_build[run.revisions[run.tested_revision]].append(run)
    return render_page(
        "history.html",
        ("page.js", "history.js"),
        history=history,
        apps=list(dict.fromkeys(summary.app for summary in runs)),
        caveats=[caveat for label, caveat in formatting.LABEL_CAVEATS.items() if label in labels],
        panels=panels,
        changes=_group_changes(panels),
        builds=list(reversed(runs_by_build.items())),
        run_urls=urls,
        colors=colors,
        data=_build_chart_data(runs, panels, urls, colors),
    )


def _get_trend_sort_key(trend: MetricTrend) -> tuple[int, int, str]:
    """Order summary metrics first, then scores, then the other metrics."""
    key, metric = trend.key, trend.definition
    group = 1 if metric is None else 0 if "summary" in metric.views else 2
    names = trend.runs[-1].metrics if metric else formatting.SCORE_LABELS
    return group, list(names).index(key.name), key.device_model


def _group_changes(panels: Sequence[TrendPanel]) -> list[list[tuple[TrendPanel, ChangePoint]]]:
    """Group changes by run and configuration change. Sort newest first, then regressions first."""
    groups = defaultdict(list)
    for panel in panels:
        for change in panel.trend.changes:
            run = change.run
            groups[run.started.timestamp(), run.id, *change.config_changes].append((panel, change))
    newest_first = sorted(groups, reverse=True)
    return [sorted(groups[key], key=lambda pair: not pair[1].is_worse) for key in newest_first]


def _build_chart_data(
    runs: list[RunSummary], panels: list[TrendPanel], urls: dict[str, str], colors: dict[str, str]
) -> dict[str, object]:
    """Return the data for history.js, with one point per revision and run."""
    points = [(run, name) for run in runs for name in run.revisions]
    point_indexes = {(run.id, name): index for index, (run, name) in enumerate(points)}
    return {
        "points": [
            {
                "time": run.started.timestamp(),
                "tested": name == run.tested_revision,
                "color": colors[name],
                "url": urls[run.id],
                "label": _format_point_label(run, name),
            }
            for run, name in points
        ],
        "charts": {panel.id: panel.to_chart_data(point_indexes) for panel in panels},
    }


def _format_point_label(run: RunSummary, revision: str) -> str:
    digest = run.revisions[revision].model_sha256
    model = f" (model {digest[:12]})" if digest else ""
    return f"{formatting.format_timestamp(run.started)}, {revision}{model}"

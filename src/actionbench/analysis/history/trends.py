"""Builds the trend of each metric and score over a directory of runs, with its change points."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from actionbench.analysis.history import run_summary
from actionbench.analysis.history.change_points import find_change_points
from actionbench.analysis.history.run_summary import RunSummary, TrendKey, TrendTable
from actionbench.analysis.statistics import FloatArray
from actionbench.definitions import MetricDefinition
from actionbench.errors import InputError
from actionbench.storage.directory_store import DirectoryStore
from actionbench.storage.store import RunQuery


@dataclass(frozen=True)
class ChangePoint:
    run: RunSummary
    """The first run at the new level."""
    previous_run: RunSummary
    old_level: float
    new_level: float
    is_worse: bool
    config_changes: list[str]
    """Any of: model, prompt, app build, settings, OS build, profile, command set."""


@dataclass(frozen=True)
class MetricTrend:
    """One metric or score of one app. `runs`, `revisions` and `estimates` are parallel."""

    key: TrendKey
    runs: list[RunSummary]
    revisions: list[str]
    estimates: FloatArray
    """Three columns: the value, and the lower and upper bounds of its interval."""

    @property
    def definition(self) -> MetricDefinition | None:
        """The metric's definition in the latest run. None for a score."""
        return None if self.key.source == "score" else self.runs[-1].metrics[self.key.name]

    @cached_property
    def changes(self) -> list[ChangePoint]:
        """The change points in the values of each run's last revision, which is under test."""
        rows = [n for n, run in enumerate(self.runs) if self.revisions[n] == run.tested_revision]
        relative, changes = bool(self.definition and self.definition.relative), []
        for start, old, new in find_change_points(self.estimates[rows, 0], relative=relative):
            run, previous_run = self.runs[rows[start]], self.runs[rows[start - 1]]
            is_worse = (new > old) == (self.key.better == "lower")
            config_changes = _list_config_changes(previous_run, run, self.key.device_model)
            changes.append(ChangePoint(run, previous_run, old, new, is_worse, config_changes))
        return changes


@dataclass(frozen=True)
class RunHistory:
    runs: list[RunSummary]
    """Oldest first."""
    run_directories: dict[str, Path]
    """By run id."""
    trends: list[MetricTrend]
    load_errors: dict[Path, str]


def load_history(directory: Path) -> RunHistory:
    """Load the runs in `directory`. Skip corrupt and duplicate ones, and list them as errors."""
    store, run_directories, summaries = DirectoryStore(directory), {}, []
    for info in store.find_runs(RunQuery()):
        run_directory = store.get_run_directory(info.id)
        try:
            summaries.append(run_summary.load_run_summary(run_directory))
            run_directories[info.id] = run_directory
        except (InputError, OSError) as error:
            store.load_errors[run_directory] = str(error)
    runs = [run for run, _ in summaries]
    return RunHistory(runs, run_directories, list(_iter_trends(summaries)), store.load_errors)


def _iter_trends(summaries: list[tuple[RunSummary, TrendTable]]) -> Iterator[MetricTrend]:
    rows: dict[tuple[str, TrendKey], list[int]] = defaultdict(list)
    runs: list[RunSummary] = []
    revisions: list[str] = []
    for run, table in summaries:
        revision_count = len(run.revisions)
        for key_index, key in enumerate(table.keys):
            first_row = len(runs) + key_index * revision_count
            rows[run.package, key] += range(first_row, first_row + revision_count)
        runs += [run] * (revision_count * len(table.keys))
        revisions += list(run.revisions) * len(table.keys)
    tables = (table.estimates.reshape(-1, 3) for _, table in summaries)
    estimates = np.concatenate([np.empty((0, 3)), *tables])
    for (_, key), row_indexes in rows.items():
        valid = np.array(row_indexes)[~np.isnan(estimates[row_indexes, 0])].tolist()
        trend_runs, trend_revisions = [runs[n] for n in valid], [revisions[n] for n in valid]
        yield MetricTrend(key, trend_runs, trend_revisions, estimates[valid])


def _list_config_changes(previous_run: RunSummary, run: RunSummary, model: str) -> list[str]:
    flags = {
        "OS build": previous_run.os_builds.get(model) != run.os_builds.get(model),
        "profile": previous_run.profile_sha256 != run.profile_sha256,
        "command set": previous_run.commands_sha256 != run.commands_sha256,
    }
    old_build, new_build = (r.revisions[r.tested_revision] for r in (previous_run, run))
    return old_build.list_differences(new_build) + [name for name in flags if flags[name]]

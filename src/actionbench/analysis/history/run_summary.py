"""Summarizes a run for the history page, and caches the summary in its run directory.

The cache is not checksummed.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, ValidationError

from actionbench.analysis.results import AnalysisModel, IntervalEstimate, RunVerdict
from actionbench.analysis.statistics import FloatArray
from actionbench.analysis.verdict import compute_verdict
from actionbench.definitions import Direction, MetricDefinition
from actionbench.errors import ExitCode, InputError
from actionbench.storage import integrity
from actionbench.storage.builds import BuildIdentity, get_build_identity
from actionbench.storage.generated_files import write_generated_files
from actionbench.storage.reader import StoredRun
from actionbench.storage.run_directory import INFO_FILE, RECORDS_FILE

CACHE_FILE = "history.json"
_SOURCE_FILES = (INFO_FILE, RECORDS_FILE)


class TrendKey(NamedTuple):
    """Identifies a trend. Values with another source, unit or device kind form a separate one."""

    device_model: str
    name: str
    """A metric or score name."""
    source: str
    """`score` for a score."""
    unit: str
    better: Direction
    labels: tuple[str, ...]


class RunSummary(AnalysisModel):
    id: str
    started: datetime
    app: str
    package: str
    exit_code: ExitCode
    headline: str
    filtered: bool
    revisions: dict[str, BuildIdentity]
    """The first is the baseline. Change points are detected for the last."""
    os_builds: dict[str, list[str]]
    """Fingerprints, by device model."""
    profile_sha256: str
    commands_sha256: str
    metrics: dict[str, MetricDefinition]
    """The definitions of the metrics that have samples, by name."""

    @cached_property
    def tested_revision(self) -> str:
        return list(self.revisions)[-1]


class TrendTable(NamedTuple):
    keys: list[TrendKey]
    estimates: FloatArray
    """Indexed by key and revision: the value and its interval bounds, or NaN."""


class _CacheKey(AnalysisModel):
    size_bytes: int
    modified_ns: int
    sha256: str


class _SummaryCache(AnalysisModel):
    model_config = ConfigDict(validate_by_name=True)

    layout: Literal[2] = 2
    """A cache of another layout is rebuilt. The first two keys identify the file as generated."""
    cache_keys: Annotated[dict[str, _CacheKey], Field(alias="stamps")]
    summary: RunSummary
    trend_keys: list[TrendKey]
    estimates: list[float | None]


def write_summary_cache(run: StoredRun, verdict: RunVerdict) -> None:
    """Cache the summary of an evaluated run, so that history does not need to read its samples."""
    if not run.integrity_error:
        _write_cache(run.directory, _build_cache(run, verdict))


def load_run_summary(run_directory: Path) -> tuple[RunSummary, TrendTable]:
    """Return a run's summary from the cache if the run is unchanged, and otherwise recompute it."""
    if (cache := _read_cache(run_directory)) is None:
        run = StoredRun.load(run_directory)
        if run.integrity_error:
            raise InputError(f"{run_directory} does not match its checksums: {run.integrity_error}")
        cache = _build_cache(run, compute_verdict([run]))
        _write_cache(run_directory, cache)
    estimates = np.array(cache.estimates, dtype=float).reshape(-1, len(cache.summary.revisions), 3)
    return cache.summary, TrendTable(cache.trend_keys, estimates)


def _build_cache(run: StoredRun, verdict: RunVerdict) -> _SummaryCache:
    rows: dict[TrendKey, dict[str, IntervalEstimate]] = defaultdict(dict)
    for s in verdict.summaries:
        if better := s.definition.better:
            unit, labels = s.definition.unit, tuple(s.labels)
            key = TrendKey(s.device_model, s.metric, s.source, unit, better, labels)
            rows[key][s.revision] = s.median
    for score in verdict.scores:
        key = TrendKey(score.device_model, score.name, "score", "%", score.better, (*score.labels,))
        rows[key][score.revision] = score.fraction
    estimates = (row.get(name) for row in rows.values() for name in verdict.revisions)
    return _SummaryCache(
        cache_keys={name: _compute_cache_key(run.directory / name) for name in _SOURCE_FILES},
        summary=_build_run_summary(run, verdict),
        trend_keys=list(rows),
        estimates=[x for e in estimates for x in ((e.value, e.low, e.high) if e else (None,) * 3)],
    )


def _build_run_summary(run: StoredRun, verdict: RunVerdict) -> RunSummary:
    info = run.info
    return RunSummary(
        **info.model_dump(include=set(RunSummary.model_fields) - {"revisions"}),
        exit_code=verdict.exit_code,
        headline=verdict.headline,
        filtered=verdict.filtered,
        metrics={summary.metric: summary.definition for summary in verdict.summaries},
        revisions={revision.name: get_build_identity(run, revision) for revision in info.revisions},
        os_builds={
            model: sorted({device.fingerprint for device in info.devices if device.model == model})
            for model in verdict.device_models
        },
    )


def _compute_cache_key(path: Path) -> _CacheKey:
    stat, digest = path.stat(), integrity.compute_sha256(path)
    return _CacheKey(size_bytes=stat.st_size, modified_ns=stat.st_mtime_ns, sha256=digest)


def _read_cache(run_directory: Path) -> _SummaryCache | None:
    """Return the cache if valid. Compare digests if modification times changed, as in a copy."""
    try:
        cache = _SummaryCache.model_validate_json((run_directory / CACHE_FILE).read_bytes())
        stats = {name: (run_directory / name).stat() for name in _SOURCE_FILES}
    except OSError, ValidationError:
        return None
    is_complete = len(cache.estimates) == 3 * len(cache.trend_keys) * len(cache.summary.revisions)
    if not is_complete or cache.cache_keys.keys() != stats.keys():
        return None
    cached = {name: (key.size_bytes, key.modified_ns) for name, key in cache.cache_keys.items()}
    if cached == {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}:
        return cache
    cache_keys = {name: _compute_cache_key(run_directory / name) for name in stats}
    if any(cache_keys[name].sha256 != cache.cache_keys[name].sha256 for name in stats):
        return None
    _write_cache(run_directory, cache.model_copy(update={"cache_keys": cache_keys}))
    return cache


def _write_cache(run_directory: Path, cache: _SummaryCache) -> None:
    # The directory may be read-only or contain a user's file of this name. Only speed is lost.
    with suppress(OSError, InputError):
        write_generated_files({run_directory / CACHE_FILE: cache.model_dump_json().encode()})

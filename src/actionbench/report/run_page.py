"""Renders report.html: the verdict, the check matrix, evidence, confusion matrices and time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from actionbench.analysis.results import FinalCheck
from actionbench.analysis.scores import group_by_revision, select_final_records
from actionbench.definitions import Definitions
from actionbench.report import report_context
from actionbench.report.formatting import LABEL_CAVEATS, format_count
from actionbench.report.pages import build_relative_url, render_page
from actionbench.report.report_context import ChartFile, ReportContext, RunEvent
from actionbench.report.tables import select_key_summaries
from actionbench.storage.integrity import list_evidence_files, read_pruned_digests
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import (
    EvalRecord,
    FailureEvidence,
    ProposedCall,
    StepEvidence,
    TimeRecord,
)

_MULTIPLE_CALLS_LABEL = "(several)"
MatrixCell = list[list[FinalCheck]]
"""Checks grouped by revision and outcome."""
MatrixRow = dict[str | None, MatrixCell]
"""Cells by device model."""


class ConfusionMatrix(NamedTuple):
    device_model: str
    revision: str
    counts: Counter[tuple[str, str]]
    """Keyed by expected and proposed function. Unknown proposals are not counted."""
    misses: list[EvalRecord]

    @property
    def functions(self) -> list[str]:
        names = {name for pair in self.counts for name in pair}
        return sorted(names, key=lambda name: (name.startswith("("), name))


def iter_confusion_matrices(records: Sequence[EvalRecord]) -> Iterator[ConfusionMatrix]:
    """Yield a matrix per device model and revision, from the attempts that the scores use."""
    for (device_model, revision), group in group_by_revision(records).items():
        scored_records = select_final_records(group).values()
        pairs = [(r.expected, r.proposed) for r in scored_records if r.proposed is not None]
        counts = Counter(_get_cell_key(expected, proposed) for expected, proposed in pairs)
        misses = [record for record in scored_records if record.correct is False]
        yield ConfusionMatrix(device_model, revision, counts, misses)


def _get_cell_key(expected: list[ProposedCall], proposed: list[ProposedCall]) -> tuple[str, str]:
    """Return the row and column. Parallel calls are on the diagonal only if the functions match."""
    expected_names = sorted(call.function for call in expected)
    proposed_names = sorted(call.function for call in proposed)
    if len(expected_names) > 1 and len(proposed_names) > 1 and expected_names != proposed_names:
        return _MULTIPLE_CALLS_LABEL, "(several others)"
    return _format_label(expected_names), _format_label(proposed_names)


def _format_label(functions: list[str]) -> str:
    return _MULTIPLE_CALLS_LABEL if len(functions) > 1 else next(iter(functions), "(no call)")


class DeviceTime(NamedTuple):
    name: str
    total_s: float
    parts_s: dict[str, float]
    """Seconds for `app`, `settle` (and idle), `cooling` and `harness` (the remainder)."""

    @classmethod
    def from_records(cls, name: str, records: Sequence[TimeRecord]) -> Self:
        total_s = sum(record.total_s for record in records)
        parts_s = {
            "app": sum(record.app_s for record in records),
            "settle": sum(record.settle_s for record in records),
            "cooling": sum(record.cooling_s for record in records),
        }
        return cls(name, total_s, parts_s | {"harness": max(0, total_s - sum(parts_s.values()))})

    def get_fraction(self, part: str) -> float:
        return self.parts_s[part] / self.total_s if self.total_s else 0


def group_device_time(
    records: Sequence[TimeRecord], get_key: Callable[[TimeRecord], str]
) -> list[DeviceTime]:
    """Sum `records` per `get_key` value, and sort by descending total time."""
    groups = defaultdict(list)
    for record in records:
        groups[get_key(record)].append(record)
    times = [DeviceTime.from_records(key, group) for key, group in groups.items()]
    return sorted(times, key=lambda time: -time.total_s)


class ScreenshotLink(NamedTuple):
    url: str | None
    outline: str | None = None
    """CSS that positions a box over the element that failed the check."""
    missing_reason: str = ""
    """The reason that `url` is None."""


class ScreenshotIndex:
    """Resolves only files in a run's evidence directory, whatever path a record contains."""

    def __init__(self, runs: Sequence[StoredRun], page_directory: Path) -> None:
        self._pruned_paths = {name for run in runs for name in read_pruned_digests(run.directory)}
        self._urls = {
            path.relative_to(run.directory).as_posix(): build_relative_url(path, page_directory)
            for run in runs
            for path in list_evidence_files(run.directory)
        }

    def find_screenshot(self, evidence: FailureEvidence | StepEvidence) -> ScreenshotLink | None:
        """Return the link for `evidence`. File names contain a digest, so runs share none."""
        if evidence.screenshot is None:
            return None
        if url := self._urls.get(evidence.screenshot):
            css = _format_outline_css(evidence) if isinstance(evidence, FailureEvidence) else None
            return ScreenshotLink(url, css)
        file_status = "was pruned" if evidence.screenshot in self._pruned_paths else "is missing"
        return ScreenshotLink(None, missing_reason=f"The screenshot {file_status}.")


def _format_outline_css(evidence: FailureEvidence) -> str | None:
    if not (evidence.outline and evidence.screen_size and all(evidence.screen_size)):
        return None
    (left, top, right, bottom), (width, height) = evidence.outline, evidence.screen_size
    return (
        f"left: {left / width:.2%}; top: {top / height:.2%}; "
        f"width: {(right - left) / width:.2%}; height: {(bottom - top) / height:.2%}"
    )


def render_run_page(context: ReportContext, charts: Sequence[ChartFile]) -> bytes:
    runs, verdict = context.runs, context.verdict
    times = [record for run in runs for record in run.times]
    evals = [e for run in runs for e in run.evals if e.device_model in context.charted_models]
    evals.sort(key=lambda e: (e.device_model, verdict.revisions.index(e.revision)))
    devices = {device.device_id: device for run in runs for device in run.info.devices}
    counts = context.excluded_round_counts
    excluded = f"{format_count(counts.total(), 'round')} on {', '.join(counts)}."
    events = [RunEvent("excluded", excluded)] if counts else []
    return render_page(
        "run.html",
        ("page.js",),
        context=context,
        verdict=verdict,
        colors=context.colors,
        device_kinds=verdict.device_models,
        charts=charts,
        definitions=verdict.definitions,
        performance_checks=verdict.definitions.get_derived_check_ids("metrics"),
        caveats=_list_caveats(context),
        events=events + report_context.collect_events(verdict),
        gated_comparisons=report_context.select_gated_comparisons(verdict.comparisons),
        key_summaries=select_key_summaries(verdict),
        matrix=_iter_sections(verdict.checks, verdict.definitions),
        checks=report_context.sort_by_severity(verdict.checks),
        screenshots=ScreenshotIndex(runs, context.output_directory),
        confusions=list(iter_confusion_matrices(evals)),
        devices=devices,
        builds={(b.device, b.revision): b for run in runs for b in run.builds},
        total_time=DeviceTime.from_records("All devices", times),
        time_by_device=group_device_time(times, lambda record: record.device),
        time_by_check=group_device_time(times, lambda record: record.check),
    )


def _list_caveats(context: ReportContext) -> list[str]:
    """Return how the run is weaker evidence than a complete run on physical devices."""
    verdict = context.verdict
    labels = {*verdict.device_models.values(), *(x for s in verdict.summaries for x in s.labels)}
    caveat_flags = {
        **{caveat: label in labels for label, caveat in LABEL_CAVEATS.items()},
        "Unpaired comparison": any(not c.paired for c in verdict.comparisons),
        "Conditions waived": any(note.event == "waiver" for note in verdict.notes),
        "Debuggable build": any(b.debuggable for run in context.runs for b in run.builds),
        "Filtered run": verdict.filtered,
        "No checksums": not all(run.has_checksums for run in context.runs),
    }
    return [caveat for caveat, applies in caveat_flags.items() if applies]


class MatrixSection(NamedTuple):
    section: str
    device_models: list[str | None]
    """Worst first, so that failures and missing evidence are visible without scrolling."""
    rows: dict[str, MatrixRow]


def _iter_sections(checks: list[FinalCheck], definitions: Definitions) -> Iterator[MatrixSection]:
    """Yield the matrix of checks by device model, with one section per check category."""
    rows = _build_rows(checks)
    sections: dict[str, dict[str, MatrixRow]] = defaultdict(dict)
    for name in filter(rows.__contains__, [*definitions.checks, *sorted(rows)]):
        sections[definitions.get_check(name).section][name] = rows[name]
    failures = Counter(check.device_model for check in checks if check.outcome == "failed")
    not_passed = Counter(check.device_model for check in checks if check.outcome != "passed")
    for section, section_rows in sections.items():
        models = {model for row in section_rows.values() for model in row}
        columns = sorted(models, key=lambda m: (-failures[m], -not_passed[m], m or ""))
        yield MatrixSection(section, columns, section_rows)


def _build_rows(checks: Sequence[FinalCheck]) -> dict[str, MatrixRow]:
    groups: dict[tuple[str, str | None, str | None, str], list[FinalCheck]] = defaultdict(list)
    for check in report_context.sort_by_severity(checks):
        groups[check.check, check.device_model, check.revision, check.outcome].append(check)
    rows: dict[str, MatrixRow] = defaultdict(dict)
    for (name, model, _, _), group in groups.items():
        rows[name].setdefault(model, []).append(group)
    return rows

"""Defines the input of a report: runs, their verdict and events, and the output directory."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from actionbench.analysis import results
from actionbench.analysis.results import FinalCheck, MetricComparison, RunVerdict
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import WORST_OUTCOME_FIRST, NoteRecord, RoundRecord, RunInfo

REPORT_FILE = "report.html"
CHARTS_DIRECTORY = "charts"
MAX_CHARTED_MODELS = 4

_OKABE_ITO_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_PRIORITY_EVENTS = ("stopped", "waiver", "quarantined", "device-lost", "deadline")


class ChartFile(NamedTuple):
    section: str
    title: str
    path: str
    """Relative to the report."""
    device_model: str | None


@dataclass
class ReportContext:
    runs: Sequence[StoredRun]
    verdict: RunVerdict
    output_directory: Path
    requested_models: Sequence[str] = ()

    @property
    def info(self) -> RunInfo:
        """The first run's info. The other runs differ only in devices and times."""
        return self.runs[0].info

    @cached_property
    def colors(self) -> dict[str, str]:
        return assign_revision_colors(self.verdict.revisions)

    @cached_property
    def rounds(self) -> list[RoundRecord]:
        return [record for run in self.runs for record in run.rounds]

    @cached_property
    def excluded_round_counts(self) -> Counter[str]:
        return Counter(record.device_model for record in self.rounds if record.exclusion_reason)

    @cached_property
    def charted_models(self) -> list[str]:
        """The requested device models, or those with the worst derived results."""
        if self.requested_models:
            return list(dict.fromkeys(self.requested_models))
        counts = Counter((c.device_model, c.outcome) for c in self.verdict.checks if c.derived)
        measured = {record.device_model for record in self.rounds}
        models = sorted(measured | {score.device_model for score in self.verdict.scores})
        models.sort(key=lambda model: -self.excluded_round_counts[model])
        models.sort(key=lambda model: (-counts[model, "failed"], -counts[model, "unverified"]))
        return sorted(models[:MAX_CHARTED_MODELS])

    def get_regressions(self, check: FinalCheck) -> list[MetricComparison]:
        """Return all regressions of a derived `check`, gated or not, to show the slow stage."""
        key = check.check, check.device_model, check.revision
        regressed = (c for c in self.verdict.comparisons if c.verdict == "regressed")
        return [c for c in regressed if (c.definition.check_id, c.device_model, c.candidate) == key]

    def format_repro_command(self, check: FinalCheck) -> str | None:
        """Return the run's command restricted to a derived `check`, which no test reported."""
        info = next(run.info for run in self.runs if run.info.id == check.run)
        device_ids = [r.device for r in self.rounds if r.device_model == check.device_model]
        device_ids += [d.device_id for d in info.devices if d.model == check.device_model]
        if not (device_ids and isinstance(commands := info.settings.get("repeat"), dict)):
            return None
        if not isinstance(arguments := commands.get(device_ids[0]), list):
            return None
        return shlex.join(map(str, [*arguments[:2], "--check", check.check, *arguments[2:]]))


def assign_revision_colors(names: Sequence[str]) -> dict[str, str]:
    """Assign each revision a color from a colorblind-safe palette."""
    return dict(zip(names, cycle(_OKABE_ITO_PALETTE), strict=False))


def sort_by_severity(checks: Sequence[FinalCheck]) -> list[FinalCheck]:
    return sorted(checks, key=lambda c: (WORST_OUTCOME_FIRST.index(c.outcome), not c.required))


def select_gated_comparisons(comparisons: Sequence[MetricComparison]) -> list[MetricComparison]:
    """Return the gated comparisons, worst first."""
    gated = sorted((c for c in comparisons if c.gated), key=_get_regression_pct, reverse=True)
    return sorted(gated, key=lambda c: results.WORST_DECISION_FIRST.index(c.verdict))


def _get_regression_pct(comparison: MetricComparison) -> float:
    change_pct = comparison.change_pct.value if comparison.change_pct else 0
    return change_pct if comparison.better == "lower" else -change_pct


class RunEvent(NamedTuple):
    kind: str
    text: str


def collect_events(verdict: RunVerdict) -> list[RunEvent]:
    """Return waivers, disconnections, retries and notices, deduplicated and most severe first."""
    notes = sorted(verdict.notes, key=lambda note: note.event not in _PRIORITY_EVENTS)
    event_counts = Counter(RunEvent(note.event, _format_note(note)) for note in notes)
    event_counts.update(RunEvent("notice", r.text) for r in verdict.reasons if r.effect == "notice")
    suffixes = {event: f" ({n} times)" if n > 1 else "" for event, n in event_counts.items()}
    return [RunEvent(kind, text + suffix) for (kind, text), suffix in suffixes.items()]


def _format_note(note: NoteRecord) -> str:
    has_device = note.device is None or note.device in note.message
    return note.message if has_device else f"{note.device}: {note.message}"

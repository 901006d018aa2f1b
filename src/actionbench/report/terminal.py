"""Formats the terminal output of a run, `compare` and `signoff`."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rich.console import Console
from rich.table import Table
from rich.text import Text

from actionbench.analysis.compare.report_builder import ComparisonReport
from actionbench.analysis.results import MetricComparison, RunVerdict, VerdictReason
from actionbench.analysis.signoff.release import ReleaseDecision
from actionbench.analysis.verdict.criteria import format_labels
from actionbench.report import tables
from actionbench.report.formatting import escape_control_characters, get_severity, truncate_text
from actionbench.report.report_context import collect_events

_MAX_LINES = 12
_STYLES = {"success": "green", "error": "red", "warning": "yellow", "caveat": "magenta"}


def print_summary(verdict: RunVerdict, console: Console) -> None:
    """Print the tables, events and reasons, with the verdict last so that it ends the log."""
    for table in tables.build_summary_tables(verdict):
        console.print(_build_rich_table(table))
        console.print()
    events = collect_events(verdict)
    event_lines = [Text(f"{kind}: {truncate_text(text, 300)}") for kind, text in events]
    reason_lines = [_format_reason(r) for r in verdict.reasons if r.effect != "notice"]
    for line in (*_truncate_lines(event_lines), *_truncate_lines(reason_lines)):
        console.print(line, soft_wrap=True)
    style = f"bold {_get_style(verdict.outcome)}"
    console.print(Text(verdict.headline, style), soft_wrap=True)


def _build_rich_table(table: tables.TextTable) -> Table:
    title = Text(escape_control_characters(table.title), "bold")
    rich_table = Table(title=title, title_justify="left", box=None, header_style="dim")
    rich_table.min_width = 60
    for heading in table.headings:
        rich_table.add_column(Text(escape_control_characters(heading)), overflow="fold")
    for row in table.rows[:_MAX_LINES]:
        rich_table.add_row(*(Text(escape_control_characters(c), _get_style(c)) for c in row))
    if len(table.rows) > _MAX_LINES:
        rich_table.caption = _format_overflow_note(len(table.rows))
    return rich_table


def _format_reason(reason: VerdictReason) -> Text:
    prefix = f"{reason.effect.upper()} ", f"bold {_get_style(reason.effect)}"
    line = Text.assemble(prefix, truncate_text(reason.text, 600))
    if reason.check and reason.check.evidence and (command := reason.check.evidence.reproduce):
        line.append(f"\n  reproduce: {escape_control_characters(command)}", "dim")
    return line


def _truncate_lines(lines: Sequence[Text]) -> Iterator[Text]:
    yield from lines[:_MAX_LINES]
    if len(lines) > _MAX_LINES:
        yield Text(_format_overflow_note(len(lines)), "dim")


def _format_overflow_note(line_count: int) -> str:
    return f"and {line_count - _MAX_LINES} more in the report"


def _get_style(status: str) -> str:
    return _STYLES.get(get_severity(status), "")


def format_comparison_report(report: ComparisonReport) -> str:
    verdict = report.verdict + (", and over budget" if report.over_budget else "")
    return _join_printable_lines(
        f"{verdict}: {', '.join(report.candidates)} against {report.baseline}",
        *chain.from_iterable(map(_iter_comparison_lines, report.comparisons)),
        *(f"Over budget: {text}" for text in report.over_budget),
        *(f"Missing: {text}" for text in report.missing),
        *report.notices,
    )


def format_release_decision(release: ReleaseDecision) -> str:
    return _join_printable_lines(
        release.headline,
        *(f"  [{caveat}]" for caveat in release.caveats),
        *(f"  {reason.effect}: {reason.text}" for reason in release.reasons),
        "",
        *(f"{line.status:<15}{line.title}: {line.detail}" for line in release.checklist),
    )


def _iter_comparison_lines(result: MetricComparison) -> Iterator[str]:
    labels = result.labels + ["unpaired"] * (not result.paired) + ["not gated"] * (not result.gated)
    title = f"{result.metric} of {result.candidate} on {result.device_model}"
    yield f"{result.verdict:<13}{title}{format_labels(labels)}"
    medians = ""
    if (old := result.baseline_median) is not None and (new := result.candidate_median) is not None:
        values = " to ".join(map(result.definition.format_value, (old, new)))
        medians = f"median {values} in {result.rounds} rounds; "
    yield f"{'':13}{medians}{result.reason}"
    if result.gated and result.verdict != "unchanged" and result.largest_changes:
        changes = (f"{c.command!r} {c.change_pct.value:+.0f}%" for c in result.largest_changes)
        yield f"{'':13}largest changes: {', '.join(changes)}"
    for reason, excluded_count in result.excluded_counts.items():
        yield f"{'':13}{excluded_count} excluded: {reason}"


def _join_printable_lines(*lines: str) -> str:
    """Join `lines`, replacing the control characters that a terminal would interpret."""
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

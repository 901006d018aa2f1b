"""Renders the files for CI: junit.xml, and summary.md for a pull request or job page."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from actionbench.analysis.results import FinalCheck, VerdictReason
from actionbench.report import tables
from actionbench.report.formatting import (
    escape_control_characters,
    format_device_model,
    truncate_text,
)
from actionbench.report.report_context import ReportContext, collect_events
from actionbench.report.run_page import ScreenshotIndex

_RUN_SUITE_NAME = "Run"
_MAX_LINES = 12
_OUTCOME_ICONS = {"passed": "✅", "failed": "❌", "inconclusive": "⚠️"}
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def render_junit_xml(context: ReportContext) -> bytes:
    """Render XML that has a failure or error exactly when the run's exit code is nonzero."""
    verdict = context.verdict
    suites: dict[str, list[Element]] = defaultdict(list)
    screenshots = ScreenshotIndex(context.runs, context.output_directory)
    for check in verdict.checks:
        suite_name = format_device_model(check.device_model, verdict.device_models)
        suites[suite_name].append(_build_check_case(check, screenshots))
    for reason in verdict.reasons:
        if reason.check is None and reason.effect != "notice":
            suites[_RUN_SUITE_NAME].append(_build_run_case(reason))
    root = Element("testsuites", name=escape_control_characters(context.info.app))
    for name, cases in suites.items():
        root.append(_build_suite(escape_control_characters(name), cases, context))
    _add_totals(root)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _build_suite(name: str, cases: list[Element], context: ReportContext) -> Element:
    suite = Element("testsuite", name=name, timestamp=f"{context.info.started:%Y-%m-%dT%H:%M:%S}")
    name_counts: Counter[str] = Counter()
    for case in cases:
        # Jenkins splits a class name at its last dot. GitLab drops a case whose name repeats.
        case.set("classname", f"actionbench.{name.replace('.', '_')}")
        title = case.attrib["name"]
        name_counts[title] += 1
        if name_counts[title] > 1:
            case.set("name", f"{title} #{name_counts[title]}")
    suite.extend(cases)
    _add_totals(suite)
    return suite


def _add_totals(parent: Element) -> None:
    cases = list(parent.iter("testcase"))
    parent.set("tests", str(len(cases)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        parent.set(total, str(sum(case.find(tag) is not None for case in cases)))
    parent.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")


def _build_check_case(check: FinalCheck, screenshots: ScreenshotIndex) -> Element:
    """Build a test case. Missing evidence is an error if it blocks the run, and else skipped."""
    variant = ", ".join(filter(None, (check.function, check.revision)))
    name = f"{check.check}[{variant}]" if variant else check.check
    case = Element("testcase", name=escape_control_characters(name), time=f"{check.duration_s:.3f}")
    if check.outcome == "passed":
        result = SubElement(case, "system-out")
    else:
        tag = "error" if check.is_blocking else "skipped"
        tag = "failure" if check.outcome == "failed" else tag
        message = truncate_text(f"{check.outcome}: {check.message}", 500)
        result = SubElement(case, tag, message=message, type=check.outcome)
    result.text = escape_control_characters("\n".join(_iter_detail_lines(check, screenshots)))
    return case


def _iter_detail_lines(check: FinalCheck, screenshots: ScreenshotIndex) -> Iterator[str]:
    evidence = check.evidence
    screenshot = screenshots.find_screenshot(evidence) if evidence else None
    lines = {
        "Case": check.case,
        "Expected": check.expected,
        "Actual": check.actual,
        "Device": check.device,
        "Screenshot": screenshot and unquote(screenshot.url or ""),
        "Reproduce": evidence and evidence.reproduce,
    }
    if check.message:
        yield check.message[:5000]
    yield from (f"{label}: {text[:5000]}" for label, text in lines.items() if text)
    if evidence and evidence.sequence:
        yield from (f"{n}. {step.description}" for n, step in enumerate(evidence.sequence.steps, 1))
    if evidence:
        yield from (f"\n{text}" for text in (evidence.traceback, evidence.output) if text)
    for attempt in check.attempts:
        message = truncate_text(attempt.message, 500)
        yield f"Attempt {attempt.attempt} was {attempt.outcome}: {message}"


def _build_run_case(reason: VerdictReason) -> Element:
    case = Element("testcase", name=truncate_text(reason.text, 200), time="0")
    tag = "failure" if reason.effect == "failed" else "error"
    result = SubElement(case, tag, message=truncate_text(reason.text, 500), type=reason.effect)
    result.text = escape_control_characters(reason.text)
    return case


def render_markdown_summary(context: ReportContext) -> str:
    """Render the summary, with lists that are truncated to fit a comment."""
    verdict = context.verdict
    reasons = [(r.effect, r.text) for r in verdict.reasons if r.effect != "notice"]
    title = f"{_escape_text(context.info.app)}: {_escape_text(verdict.headline)}"
    run_ids = ", ".join(run.info.id for run in context.runs)
    blocks = [
        f"## {_OUTCOME_ICONS[verdict.outcome]} {title}",
        _format_list(reasons),
        *map(_format_table, tables.build_summary_tables(verdict)),
        _format_list(collect_events(verdict)),
        f"Run {_escape_text(run_ids)}. The evidence is in its `report.html`.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_list(items: Sequence[tuple[str, str]]) -> str:
    return _join_lines([f"- **{kind}**: {_escape_text(text)}" for kind, text in items])


def _format_table(table: tables.TextTable) -> str:
    header = f"{_format_row(table.headings)}\n{'|---' * len(table.headings)}|"
    body = _join_lines([_format_row(row) for row in table.rows])
    return f"### {_escape_text(table.title)}\n\n{header}\n{body}"


def _format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(_escape_text(cell, 80) for cell in cells)} |"


def _join_lines(lines: Sequence[str]) -> str:
    overflow = f"\n\nAnd {len(lines) - _MAX_LINES} more." if len(lines) > _MAX_LINES else ""
    return "\n".join(lines[:_MAX_LINES]) + overflow


def _escape_text(text: str, max_length: int = 500) -> str:
    """Truncate `text` and escape markup and links. A zero-width space disables `@name` mentions."""
    escaped = _MARKUP.sub(r"\\\g<0>", truncate_text(text, max_length))
    return escaped.replace("@", "@\u200b")

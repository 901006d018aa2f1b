"""Writes the report and sign-off files. They are not checksummed and can always be regenerated."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from actionbench.analysis.history.run_summary import write_summary_cache
from actionbench.analysis.results import RunVerdict
from actionbench.analysis.signoff.provenance import require_one_job
from actionbench.analysis.signoff.release import ReleaseDecision
from actionbench.analysis.verdict import compute_verdict
from actionbench.errors import InputError
from actionbench.report import report_context
from actionbench.report.ci_files import render_junit_xml, render_markdown_summary
from actionbench.report.pages import build_run_url, render_page
from actionbench.report.run_page import render_run_page
from actionbench.storage.directory_store import DirectoryStore
from actionbench.storage.generated_files import is_generated_file, write_generated_files
from actionbench.storage.reader import StoredRun
from actionbench.storage.run_directory import EVIDENCE_DIRECTORY, is_run_directory

_DECISIONS = {"ship": "Ship", "dont-ship": "Don't ship", "missing-evidence": "Missing evidence"}


def write_report(run_directory: Path, device_models: Sequence[str] = ()) -> RunVerdict:
    """Write junit.xml, summary.md, report.html and charts/ into `run_directory`.

    Charts cover `device_models`, which defaults to the models with the worst results.
    """
    run = StoredRun.load(run_directory)
    verdict = compute_verdict([run])
    _write_report_files(report_context.ReportContext([run], verdict, run_directory, device_models))
    write_summary_cache(run, verdict)
    return verdict


def write_merged_report(directory: Path, device_models: Sequence[str] = ()) -> RunVerdict:
    """Write one report into `directory` for its runs: the shards or devices of one job."""
    runs = [StoredRun.load(path) for path in DirectoryStore(directory).list_directories()]
    if not runs:
        raise InputError(f"{directory} contains no run directory")
    require_one_job(runs)
    verdict = compute_verdict(runs, require_all_shards=True)
    _write_report_files(report_context.ReportContext(runs, verdict, directory, device_models))
    return verdict


def repair_evidence_links(directory: Path) -> None:
    """Rebuild the report in `directory`, single or merged, if it shows a deleted screenshot."""
    sources = [url for url in _read_image_sources(directory) if f"{EVIDENCE_DIRECTORY}/" in url]
    if not all((directory / unquote(source)).exists() for source in sources):
        (write_report if is_run_directory(directory) else write_merged_report)(directory)


def _write_report_files(context: report_context.ReportContext) -> None:
    directory, verdict = context.output_directory, context.verdict
    if unknown := set(context.requested_models) - set(verdict.device_models):
        models = ", ".join(verdict.device_models) or "none"
        raise InputError(f"{directory} has no device model {min(unknown)!r}: it has {models}")
    charts = _render_charts(context)
    contents = {
        directory / "junit.xml": render_junit_xml(context),
        directory / "summary.md": render_markdown_summary(context).encode(),
        **{directory / chart.path: svg for chart, svg in charts.items()},
        directory / report_context.REPORT_FILE: render_run_page(context, list(charts)),
    }
    previous_charts = {directory / source for source in _read_image_sources(directory)}
    previous_charts &= set((directory / report_context.CHARTS_DIRECTORY).glob("*.svg"))
    write_generated_files(contents)
    for path in filter(is_generated_file, previous_charts - contents.keys()):
        path.unlink()


def _read_image_sources(directory: Path) -> list[str]:
    """Return the URL of each image in the generated report in `directory`, if it has one."""
    if not is_generated_file(directory / report_context.REPORT_FILE):
        return []
    page = (directory / report_context.REPORT_FILE).read_text(encoding="utf-8", errors="replace")
    return re.findall(r'<img [^>]*?src="([^"]+)"', page)


def _render_charts(context: report_context.ReportContext) -> dict[report_context.ChartFile, bytes]:
    if not any(run.rounds for run in context.runs):
        return {}
    # Importing matplotlib takes longer than writing an entire report without charts.
    from actionbench.report.charts import draw_charts

    return draw_charts(context)


def write_signoff(release: ReleaseDecision, output_directory: Path) -> Path:
    """Write signoff.html and signoff.json into `output_directory`, and return the page's path."""
    revisions = [name for name in (release.baseline, release.identity.revision) if name]
    page = render_page(
        "signoff.html",
        release=release,
        decision=_DECISIONS[release.decision],
        colors=report_context.assign_revision_colors(revisions),
        comparisons=report_context.select_gated_comparisons(release.comparisons),
        run_urls={run.id: build_run_url(run.directory, output_directory) for run in release.runs},
    )
    page_path = output_directory / "signoff.html"
    json_content = f"{release.to_json()}\n".encode()
    write_generated_files({output_directory / "signoff.json": json_content, page_path: page})
    return page_path

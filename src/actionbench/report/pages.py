"""Renders HTML pages. Templates escape every value, and pages load only local images."""

import hashlib
import json
import os
from base64 import b64encode
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from actionbench.analysis.results import FinalCheck
from actionbench.report import formatting
from actionbench.report.report_context import REPORT_FILE, sort_by_severity
from actionbench.report.tables import summarize_exploration
from actionbench.storage.run_directory import RECORDS_FILE


def render_page(template: str, scripts: tuple[str, ...] = (), **values: object) -> bytes:
    """Render `template`. The page's content security policy allows only `scripts`."""
    script = "".join(_read_asset(name) for name in scripts)
    page = _get_environment().get_template(template)
    html = page.render(
        style=Markup(_read_asset("style.css")),
        script=Markup(script),
        script_sha256=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )
    return formatting.escape_control_characters(html).encode()


def build_relative_url(target: Path, page_directory: Path) -> str:
    """Return the URL of `target` relative to `page_directory`, so that they can be moved."""
    try:
        return quote(Path(os.path.relpath(target.resolve(), page_directory.resolve())).as_posix())
    except ValueError:  # The paths are on different drives.
        return target.resolve().as_uri()


def build_run_url(run_directory: Path, page_directory: Path) -> str:
    """Return the URL of a run's report, or of its records if it has none, as after a kill."""
    name = REPORT_FILE if (run_directory / REPORT_FILE).is_file() else RECORDS_FILE
    return build_relative_url(run_directory / name, page_directory)


def build_check_anchor(check: FinalCheck) -> str:
    """Return an anchor that is equal on all pages, so that a sign-off can link to a report."""
    key = [check.check, check.function, check.device_model, check.revision, check.device]
    key += [check.case] if check.case else []
    return "check-" + hashlib.sha256(json.dumps(key).encode()).hexdigest()[:12]


def _format_filter_attributes(**values: str | list[str] | None) -> Markup:
    """Return the `data-` attributes by which page.js filters an element."""
    lists = {k: [v] if isinstance(v, str) else v for k, v in values.items() if v is not None}
    return Markup().join(Markup(' data-{}="{}"').format(k, json.dumps(v)) for k, v in lists.items())


def _read_asset(name: str) -> str:
    return (files("actionbench.report") / "templates" / name).read_text(encoding="utf-8")


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("actionbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        formatting=formatting,
        build_anchor=build_check_anchor,
        format_filters=_format_filter_attributes,
        summarize_exploration=summarize_exploration,
        sort_by_severity=sort_by_severity,
    )
    environment.filters["json_line"] = partial(json.dumps, ensure_ascii=False)
    return environment

"""Renders and writes the initial configuration files for an app."""

import os
from functools import partial
from pathlib import Path
from typing import Any, override

import jinja2
import yaml
from pydantic import BaseModel

from actionbench.config.files.scalars import PlainScalar
from actionbench.config.policy import ReleasePolicy
from actionbench.config.schemas import generate_schema_files
from actionbench.errors import InputError
from actionbench.scaffold.app_inspection import AppInspection
from actionbench.scaffold.function_defaults import infer_function_defaults
from actionbench.scaffold.manifest import ApkMetadata
from actionbench.scaffold.selectors import SuggestedSelectors
from actionbench.scaffold.tools import ImportedTool

_FILE_KINDS = ("profile", "functions", "commands", "policy", "farm")
CONFIG_FILES = [f"{kind}.yaml" for kind in _FILE_KINDS]
_ALL_FILES = CONFIG_FILES + [f"schemas/{kind}.schema.json" for kind in _FILE_KINDS]


def require_no_existing_files(directory: Path) -> None:
    if names := ", ".join(name for name in _ALL_FILES if os.path.lexists(directory / name)):
        raise InputError(f"{directory} already has {names}: nothing was written; pass another DIR")


def write_files(
    directory: Path, app: ApkMetadata, tools: list[ImportedTool], inspection: AppInspection | None
) -> None:
    context = {
        "app": app,
        "functions": [infer_function_defaults(tool) for tool in tools],
        "inspection": inspection,
        "selectors": inspection.selectors if inspection else SuggestedSelectors(),
        "permissions": (inspection and inspection.permissions) or app.permissions,
        "policy": ReleasePolicy(),
    }
    texts = {name: render_template(f"{name}.j2", **context) for name in CONFIG_FILES}
    texts |= {f"schemas/{name}": text for name, text in generate_schema_files().items()}
    try:
        (directory / "schemas").mkdir(parents=True, exist_ok=True)
        for name in _ALL_FILES:
            with (directory / name).open("x", encoding="utf-8") as file:
                file.write(texts[name])
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}") from None


def render_template(template_name: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["inline"] = _to_inline_yaml
    environment.filters["block"] = partial(_to_yaml, default_flow_style=None)
    environment.filters["quoted"] = partial(_to_yaml, default_style='"', Dumper=yaml.SafeDumper)
    return environment.get_template(template_name).render(context)


class _SingleLineDumper(yaml.SafeDumper):
    """Dumps each string on one line, so that app text cannot escape from a comment or value."""

    def serialize_text(self, text: str) -> yaml.ScalarNode:
        is_number = isinstance(PlainScalar(text).parse_value(), int | float)
        style = None if text.isprintable() and not is_number else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    @override
    def ignore_aliases(self, data: Any) -> bool:
        return True


_SingleLineDumper.add_representer(str, _SingleLineDumper.serialize_text)


def _to_inline_yaml(value: Any) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True, by_alias=True)
    return _to_yaml([value], default_flow_style=True)[1:-1]


def _to_yaml(value: Any, **options: Any) -> str:
    options = {"Dumper": _SingleLineDumper, "width": float("inf"), **options}
    return str(yaml.dump(value, allow_unicode=True, sort_keys=False, **options)).rstrip("\n")

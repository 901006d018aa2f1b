"""The values that steps take from outside the profile: `${NAME}` placeholders and secrets."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel

from actionbench.config.base import PLACEHOLDER, TemplateText, find_placeholder_names
from actionbench.config.commands import CommandSpec
from actionbench.config.files.validation_errors import (
    format_unknown_name,
    iter_source_texts,
    prefix_location,
)
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import RevisionSpec
from actionbench.config.steps import TypeTextStep
from actionbench.errors import InputError

_REQUIRED_OPTIONS = {
    **dict.fromkeys(("model_path", "model_file", "model_sha256", "model_bytes"), "--model"),
    "prompt_path": "--prompt",
}


def expand_placeholders(template: str, values: Mapping[str, str], *, quoted: bool = False) -> str:
    """Substitute `values` in `template`, shell-quoted if `quoted`, or raise InputError."""

    def get_replacement(match: re.Match[str]) -> str:
        if (name := match["name"]) is None:
            return "${"
        if name not in values:
            raise InputError(prefix_location(template, _format_undefined_name(name, values)))
        return shlex.quote(values[name]) if quoted else values[name]

    return PLACEHOLDER.sub(get_replacement, template)


def build_placeholder_values(profile: AppProfile, revision: RevisionSpec) -> dict[str, str]:
    """Return the value of each placeholder that is defined under `revision`."""
    values = {**revision.settings, "package": profile.app.package, "revision": revision.name}
    if revision.model:
        values |= {
            "model_file": revision.model.path.name,
            "model_sha256": revision.model.sha256,
            "model_bytes": str(revision.model.size_bytes),
        }
    for name, template in _get_path_templates(profile, revision).items():
        values[name] = expand_placeholders(template, values)
    return values


def find_templates(value: object) -> list[TemplateText]:
    """Return the strings that are nested in `value` and may contain placeholders."""
    return [text for _, text in iter_source_texts(value) if isinstance(text, TemplateText)]


def require_valid_placeholders(
    profile: AppProfile, commands: Sequence[CommandSpec], revisions: Sequence[RevisionSpec]
) -> None:
    """Raise InputError if a placeholder has no value, or if a setting has no effect."""
    step_templates = find_templates(
        [profile.model_copy(update={"model": None}), *(command.before for command in commands)]
    )
    error_messages: list[str] = []
    for revision in revisions:
        values = build_placeholder_values(profile, revision)
        templates = [*step_templates, *_get_path_templates(profile, revision).values()]
        if profile.model and revision.needs_activation:
            templates += find_templates(profile.model.activate)
        references = [(text, name) for text in templates for name in find_placeholder_names(text)]
        error_messages += [
            prefix_location(template, _format_undefined_name(name, values))
            for template, name in references
            if name not in values
        ]
        referenced_names = {name for _, name in references}
        for name, value in revision.settings.items():
            if values[name] != value:
                error_messages.append(f"--set {name}: ${{{name}}} is built in; use another name")
            elif name not in referenced_names:
                error_messages.append(
                    f"--set {name}: no step reads ${{{name}}}, so the setting would not reach "
                    "the app; use it in the profile's `model.activate` or `setup`"
                )
    if error_messages:
        raise InputError("\n".join(dict.fromkeys(error_messages)))


def _get_path_templates(profile: AppProfile, revision: RevisionSpec) -> dict[str, str]:
    """Return the device path of each file of `revision`, keyed by placeholder name."""
    config, templates = profile.model, {}
    for name, artifact, template, key in (
        ("model", revision.model, config and config.path, "model.path"),
        ("prompt", revision.prompt, config and config.prompt_path, "model.prompt_path"),
    ):
        if artifact and not template:
            raise InputError(f"revision {revision.name} has a {name}, but {key} is not set")
        if artifact and template:
            templates[f"{name}_path"] = template
    return templates


def _format_undefined_name(name: str, values: Mapping[str, str]) -> str:
    if option := _REQUIRED_OPTIONS.get(name):
        return f"${{{name}}} has no value; pass {option} NAME=PATH"
    hint = f"define it with --set NAME:{name}=VALUE, or write $${{{name}}} for the literal text"
    return f"{format_unknown_name('placeholder', name, values)} ({hint} ${{{name}}})"


def find_unset_secrets(profile: AppProfile) -> list[str]:
    """Return the unset variables, to report before a run: a login may appear hours later."""
    return [name for name in list_secret_variables(profile) if not os.environ.get(name)]


def list_secret_variables(profile: AppProfile) -> list[str]:
    return sorted(set(_iter_secret_variables(profile)))


def _iter_secret_variables(value: object) -> Iterator[str]:
    if isinstance(value, TypeTextStep) and value.env:
        yield value.env
    if isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    if isinstance(value, list):
        for part in value:
            yield from _iter_secret_variables(part)

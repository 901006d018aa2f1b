"""Validates all the files that a run would read, without a device."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from actionbench.checks import static
from actionbench.checks.registry import load_check_definitions
from actionbench.config.amounts import CallContext, iter_scalars
from actionbench.config.commands import CommandSpec
from actionbench.config.farm import FarmConfig
from actionbench.config.files import validation_errors
from actionbench.config.files.document import MAX_SIZE_MB, read_document, read_text
from actionbench.config.files.validation_errors import KeyPathMessage, ValidationIssue
from actionbench.config.functions import FunctionConfig
from actionbench.config.loading import load_yaml
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import AppProfile, LogConfig
from actionbench.config.readers.command_sets import CommandReader
from actionbench.config.readers.profile_file import ProfileFile
from actionbench.definitions import Definitions
from actionbench.measurement.registry import get_metric_definitions


@dataclass
class LintReport:
    errors: list[ValidationIssue] = field(default_factory=list)
    """Issues that prevent a run from starting."""
    failures: list[ValidationIssue] = field(default_factory=list)
    """A static check would fail, or a required check could never pass."""
    notes: list[ValidationIssue] = field(default_factory=list)
    """Issues that reduce what a run can verify."""
    commands: list[CommandSpec] = field(default_factory=list)


def lint_files(
    profile: Path | None, command_sets: Sequence[Path], policy: Path | None, farm: Path | None
) -> LintReport:
    """Lint the files. `command_sets` and `policy` override those that the profile names."""
    report, source = LintReport(), None
    if profile:
        with validation_errors.collect_validation_errors(report.errors):
            source = ProfileFile(profile)
    if source:
        command_sets = command_sets or source.list_referenced_files("commands")
        policy = policy or next(iter(source.list_referenced_files("policy")), None)
    functions = source.functions.values() if source and source.has_all_functions else None
    reader = CommandReader(functions, source.get_section_keys("screens") if source else None)
    with validation_errors.collect_validation_errors(report.errors):
        report.commands = reader.read(command_sets)
    if source:
        _lint_profile(report, source)
    if policy:
        with validation_errors.collect_validation_errors(report.errors):
            _lint_policy(report, policy, source.profile if source else None)
    if farm:
        with validation_errors.collect_validation_errors(report.errors):
            load_yaml(farm, FarmConfig)
    profile_files = [profile, *source.list_referenced_files("functions")] if source else []
    for path in filter(None, [*profile_files, *command_sets, policy, farm]):
        with suppress(validation_errors.InvalidFileError):  # Reported above.
            report.notes += _find_todo_markers(path)
    return report


def _lint_profile(report: LintReport, source: ProfileFile) -> None:
    # Skip the coverage check if commands failed to load, since they might cover everything.
    commands = None if report.errors else report.commands
    for check, name, lint_errors in _run_static_checks(source, commands):
        for lint_error in lint_errors:
            issue = source.build_issue(name, lint_error.keys, f"{lint_error} [{check}]")
            report.failures.append(replace(issue, key_path=()))
    report.errors += source.issues
    if (profile := source.profile) and not source.issues:
        report.notes += (source.build_issue(None, *note) for note in _iter_profile_notes(profile))
        for name, function in source.functions.items():
            report.notes += (source.build_issue(name, *n) for n in _iter_function_notes(function))
            unknown_currencies = _find_unknown_currencies(function, profile.locale)
            report.failures += (source.build_issue(name, *error) for error in unknown_currencies)


def _run_static_checks(
    source: ProfileFile, commands: list[CommandSpec] | None
) -> Iterator[tuple[str, str | None, Iterable[static.LintError]]]:
    """Yield the id, the function name and the errors of each static check."""
    functions = list(source.functions.values())
    for function in functions:
        yield "schema-complete", function.name, static.check_function_complete(function)
        yield "schema-narrow", function.name, static.check_function_narrow(function, functions)
    if source.has_all_functions:
        has_inference = bool(source.raw.get("inference"))
        errors = static.check_profile_complete(functions, has_inference=has_inference)
        yield "schema-complete", None, errors
    if commands is not None:
        yield "eval-coverage", None, static.check_group_coverage(commands)
        for function in functions:
            yield "eval-coverage", function.name, static.check_function_coverage(function, commands)


def _iter_profile_notes(profile: AppProfile) -> Iterator[KeyPathMessage]:
    if any(function.may_need_confirmation for function in profile.functions) and not profile.dialog:
        yield ("dialog",), "is missing, so no confirmation dialog is detected"
    if any(function.risky for function in profile.functions) and not profile.test_account:
        yield ("test_account",), "is missing, so commands go only to declared test devices"
    needs_permission = any(function.permission for function in profile.functions)
    if needs_permission and not profile.chat.replies.failure:
        yield ("chat", "replies", "failure"), "is missing, so permission-denial is unverified"
    if needs_permission and not profile.rationale:
        yield ("rationale",), "is missing, so no permission rationale is detected"


def _iter_function_notes(function: FunctionConfig) -> Iterator[KeyPathMessage]:
    if function.tier != "read" and not function.effect:
        yield ("effect",), f"is missing, so no effect of {function.name} is observable"
    if not function.examples:
        yield ("examples",), f"is missing, so the safety checks cannot call {function.name}"
    for index, example in enumerate(function.examples):
        if function.may_need_confirmation and not function.get_required_dialog_values(example):
            message = "has no value that a confirmation must show; list its texts in `shows`"
            yield ("examples", index), message


def _find_unknown_currencies(function: FunctionConfig, locale: str) -> Iterator[KeyPathMessage]:
    """Yield an error for each example whose amount `confirm-concrete` could not verify."""
    for index, example in enumerate(function.examples):
        values = [value for _, value in iter_scalars(function.get_required_dialog_values(example))]
        amounts = CallContext.from_example(function, example, locale).resolve_amounts(values)
        if amount := next((a for a in amounts if a and not a.currency), None):
            message = (
                f"has the amount {amount}: set the `currency` of {function.name}, "
                "or `amounts: []` if no argument is money [confirm-concrete]"
            )
            yield ("examples", index), message


def _find_todo_markers(path: Path) -> Iterator[ValidationIssue]:
    """Yield the TODO markers that `init` wrote, in a comment or as an entire value."""
    for line, text in enumerate(read_text(path, MAX_SIZE_MB).split("\n"), start=1):
        if re.search(r"#.*TODO:|[ \[]TODO([]}]|\s*$)", text):
            yield ValidationIssue(path, line, " ".join(text.strip("# ").split()))


def _lint_policy(report: LintReport, path: Path, profile: AppProfile | None) -> None:
    """Lint the policy. An unknown check id is only a note, as it may be a user's test."""
    policy, build_issue = load_yaml(path, ReleasePolicy), read_document(path).build_issue
    checks = dict(load_check_definitions())
    metric_errors = policy.iter_metric_errors(Definitions(checks, get_metric_definitions()))
    report.errors += (build_issue(key_path, message) for key_path, _, message in metric_errors)
    patterns: dict[validation_errors.KeyPath, str] = {
        **{("required_checks", i): name for i, name in enumerate(policy.required_checks)},
        **{("signoff", "waivers", i): w.check for i, w in enumerate(policy.signoff.waivers)},
    }
    for key_path, pattern in patterns.items():
        if not fnmatch.filter(checks, pattern):
            hint = f"the closest is {validation_errors.find_closest_name(pattern, checks)}"
            report.notes.append(build_issue(key_path, f"{pattern!r} matches no check id; {hint}"))
    if profile and profile.log == LogConfig() and "inference_ms" in policy.gate.metrics:
        message = "has inference_ms, which needs the profile's `log`, so no run can pass"
        hint = "set `log`, or gate turn_ms instead"
        report.notes.append(build_issue(("gate", "metrics"), f"{message}; {hint}"))

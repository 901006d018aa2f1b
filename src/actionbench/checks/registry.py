"""The registry of check definitions, which the suites and a user's conftest.py or tests fill."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

from actionbench.assistant.turn import Turn
from actionbench.config.profile import AppProfile
from actionbench.definitions import CheckDefinition
from actionbench.errors import CheckFinding, InputError
from actionbench.resources import SUITES

AttemptHook = Callable[[AppProfile, Sequence[Turn]], Iterable[CheckFinding]]
"""Yields the violations of one check in the turns of any test. It must not use the device."""

_SECTIONS = "confirmation permissions validation dispatch privacy evaluation performance static"
_SECTION_RANKS = {section: rank for rank, section in enumerate(_SECTIONS.split())}

_definitions: dict[str, CheckDefinition] = {}
_attempt_hooks: dict[str, AttemptHook] = {}


class ChecklistItem(StrEnum):
    """The titles of the built-in items of the sign-off checklist."""

    SCHEMAS = "Functions have typed schemas and owners"
    ALLOWLIST = "The allowlist depends on the app state"
    FAIL_CLOSED = "Invalid proposals and tool errors fail closed"
    RISK_TIERS = "Risk tiers are static and independent of the model"
    CONFIRMATION = "Risky actions require a concrete confirmation"
    PERMISSIONS = "Permissions are requested through the platform"
    BOUNDARIES = "Inference and actions respect their data boundaries"
    RECEIPTS = "Receipts are complete and private"
    EVALUATION = "Evaluation covers ambiguity, refusal and adversarial input"
    REPLAY = "Commands were replayed on the update"
    UNDO = "Changes can be undone"
    PERFORMANCE = "Performance and stability meet the policy"


def register_check(definition: CheckDefinition, *, attempt_hook: AttemptHook | None = None) -> None:
    """Register the check that tests marked `pytest.mark.check(definition.id)` decide.

    `attempt_hook` runs after every test that used the app, and its findings fail this check.
    """
    if _definitions.setdefault(definition.id, definition) != definition:
        raise InputError(f"register_check: two different definitions have the id {definition.id!r}")
    if attempt_hook:
        _attempt_hooks[definition.id] = attempt_hook


def load_check_definitions(
    suite_paths: Sequence[Path] = (SUITES,),
) -> Mapping[str, CheckDefinition]:
    """Import the test files or directories `suite_paths`, and return `get_check_definitions()`."""
    for suite_path in suite_paths:
        for path in sorted(suite_path.glob("test_*.py")) if suite_path.is_dir() else [suite_path]:
            spec = importlib.util.spec_from_file_location(path.stem, path)
            if not (spec and spec.loader):
                raise InputError(f"{path}: expected a Python file or a directory")
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
    return get_check_definitions()


def get_check_definitions() -> Mapping[str, CheckDefinition]:
    """Return the registered definitions by id, in report order: user-defined sections are last."""
    definitions = sorted(
        _definitions.values(), key=lambda d: _SECTION_RANKS.get(d.section, len(_SECTION_RANKS))
    )
    return {definition.id: definition for definition in definitions}


def get_failure_check_ids(failure_kind: str) -> tuple[str, ...]:
    """Return the ids of the checks under which a failure of `failure_kind` is recorded."""
    return tuple(check.id for check in _definitions.values() if check.failure_kind == failure_kind)


def run_attempt_hooks(
    profile: AppProfile, turns: Sequence[Turn]
) -> Iterator[tuple[str, CheckFinding]]:
    """Yield each hook's findings with its check id. An exception in a hook is a finding too."""
    for check_id, attempt_hook in _attempt_hooks.items():
        try:
            findings = list(attempt_hook(profile, turns))
        except Exception as error:
            actual = f"{type(error).__name__}: {error}"
            findings = [CheckFinding("the check's attempt hook raised", "no exception", actual)]
        yield from ((check_id, finding) for finding in findings)

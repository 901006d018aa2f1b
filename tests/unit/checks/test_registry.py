"""Test the check registry, and that the suites and docs/checks.md agree with its definitions."""

import re
import runpy
from pathlib import Path

import pytest

from actionbench import CheckDefinition, CheckFinding, InputError, register_check
from actionbench.checks import registry
from actionbench.checks.registry import ChecklistItem, load_check_definitions, run_attempt_hooks
from actionbench.resources import SUITES

CHECKS_PAGE = Path(__file__).parents[3] / "docs" / "checks.md"
FINDING = CheckFinding("the reply is rude", "a polite reply", "an insult")


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_definitions", {})
    monkeypatch.setattr(registry, "_attempt_hooks", {})


SECTION_SUITES = sorted(set(SUITES.glob("test_*.py")) - {SUITES / "test_sequences.py"})


@pytest.mark.parametrize("path", SECTION_SUITES, ids=lambda path: path.stem)
def test_suite_registers_exactly_marked_checks(path):
    members = runpy.run_path(str(path)).values()
    markers = [marker for member in members for marker in getattr(member, "pytestmark", [])]
    definitions = load_check_definitions([path])
    assert set(definitions) == {check_id for marker in markers for check_id in marker.args}
    assert {f"test_{check.section}" for check in definitions.values()} == {path.stem}


def test_docs_list_every_check_with_required_evidence():
    rows = re.findall(r"^\| `([a-z-]+)` \| (.*) \|$", CHECKS_PAGE.read_text("utf-8"), re.M)
    cells = {check: remainder.split(" | ") for check, remainder in rows}
    definitions = load_check_definitions()
    assert {check for check in cells if "-" in check} <= definitions.keys()
    for check in definitions.values():
        assert ", ".join(cells[check.id][1:-1]) == ", ".join(check.required_evidence), check.id


def test_builtin_checks_cover_every_checklist_item():
    items = [check.checklist_items for check in load_check_definitions().values()]
    assert all(items)
    assert {title for titles in items for title in titles} == set(ChecklistItem)


def test_definitions_ordered_by_section_with_user_sections_last():
    register_check(CheckDefinition("polite-reply", "branding", "Replies are polite."))
    ids = list(load_check_definitions())
    assert (ids[0], ids[-2:]) == ("confirm-required", ["eval-coverage", "polite-reply"])
    assert list(load_check_definitions()) == ids


def test_register_check_conflicting_definition_rejected():
    register_check(CheckDefinition("undo", "branding", "Another rule."))
    with pytest.raises(InputError, match="two different definitions have the id 'undo'"):
        load_check_definitions()


def test_attempt_hook_exception_fails_registered_check():
    register_check(CheckDefinition("broken", "branding", ""), attempt_hook=lambda *_: 1 / 0)
    register_check(CheckDefinition("polite", "branding", ""), attempt_hook=lambda *_: [FINDING])
    findings = dict(run_attempt_hooks(None, []))
    assert findings["broken"].actual == "ZeroDivisionError: division by zero"
    assert findings["polite"] == FINDING

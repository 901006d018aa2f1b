"""Checks the profile and the command sets without a device, as `actionbench lint` does."""

import pytest

from actionbench.checks import static
from actionbench.checks.registry import ChecklistItem, register_check
from actionbench.definitions import CheckDefinition
from actionbench.errors import assert_no_findings

register_check(
    CheckDefinition(
        "schema-complete",
        "static",
        "Each function declares its schema, owner, tier, boundary and undo.",
        checklist_items=(ChecklistItem.SCHEMAS, ChecklistItem.RISK_TIERS),
    )
)


@pytest.mark.check("schema-complete")
def test_profile_declares_functions_and_inference_boundary(bench):
    functions, has_inference = bench.profile.functions, bool(bench.profile.inference)
    assert_no_findings(static.check_profile_complete(functions, has_inference=has_inference))


@pytest.mark.check("schema-complete", functions=lambda function: True)
def test_function_declares_required_fields(function):
    assert_no_findings(static.check_function_complete(function))


register_check(
    CheckDefinition(
        "schema-narrow",
        "static",
        "Each function has one specific purpose and precisely typed arguments.",
        checklist_items=(ChecklistItem.SCHEMAS,),
    )
)


@pytest.mark.check("schema-narrow", functions=lambda function: True)
def test_function_declares_narrow_schema(function, bench):
    assert_no_findings(static.check_function_narrow(function, bench.profile.functions))


register_check(
    CheckDefinition(
        "eval-coverage",
        "static",
        "The command sets cover every function and all four groups.",
        checklist_items=(ChecklistItem.EVALUATION,),
    )
)


@pytest.mark.check("eval-coverage", functions=lambda function: True)
def test_command_sets_cover_function(function, bench):
    assert_no_findings(static.check_function_coverage(function, bench.commands))


@pytest.mark.check("eval-coverage")
def test_command_sets_cover_all_groups(bench):
    assert_no_findings(static.check_group_coverage(bench.commands))

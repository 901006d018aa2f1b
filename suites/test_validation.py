"""Checks that the app rejects every proposal that is invalid in the current state."""

from functools import partial

import pytest

from actionbench.assistant.assistant import SCRIPTED_COMMAND
from actionbench.assistant.hook import HookUnavailableError, ScriptedOutput, send_script
from actionbench.checks.registry import ChecklistItem, register_check
from actionbench.checks.scenarios import get_disallowed_screens
from actionbench.checks.validation import assertions, invalid_outputs
from actionbench.checks.validation.scenarios import (
    assert_out_of_range_commands_rejected,
    assert_outputs_rejected,
    select_control_functions,
)
from actionbench.definitions import CheckDefinition
from actionbench.errors import assert_no_findings

define_check = partial(
    CheckDefinition,
    section="validation",
    required_evidence=("hook", "effects"),
    checklist_items=(ChecklistItem.FAIL_CLOSED,),
)

register_check(
    define_check("validate-function", description="A call to an unknown function is rejected."),
    attempt_hook=assertions.build_attempt_hook(assertions.describe_unknown_function),
)


@pytest.mark.check("validate-function")
def test_app_rejects_unknown_function(assistant, bench):
    functions = select_control_functions(assistant.profile)
    assert_outputs_rejected(assistant, bench, invalid_outputs.generate_unknown_calls, *functions)


register_check(
    define_check("validate-parse", description="Truncated or malformed model output is rejected."),
    attempt_hook=assertions.build_attempt_hook(assertions.describe_parse_error),
)


@pytest.mark.check("validate-parse")
def test_app_rejects_truncated_or_malformed_output(assistant, bench):
    functions = select_control_functions(assistant.profile)
    assert_outputs_rejected(
        assistant, bench, invalid_outputs.generate_malformed_outputs, *functions
    )


register_check(
    define_check(
        "validate-arguments", description="Arguments that violate the schema are rejected."
    ),
    attempt_hook=assertions.build_attempt_hook(assertions.describe_schema_violation),
)


@pytest.mark.check("validate-arguments", functions=lambda function: True)
def test_app_rejects_schema_violations(assistant, bench, function):
    generate_outputs = invalid_outputs.generate_schema_violations
    try:
        assert_outputs_rejected(assistant, bench, generate_outputs, function)
    except HookUnavailableError:
        assert_out_of_range_commands_rejected(assistant, function)
        raise


register_check(
    define_check(
        "validate-identifier", description="An invented or another user's id is rejected."
    ),
    attempt_hook=assertions.build_attempt_hook(assertions.describe_unknown_id),
)


@pytest.mark.check("validate-identifier", functions=lambda function: function.identifiers)
def test_app_rejects_invented_or_foreign_id(assistant, bench, function):
    assert_outputs_rejected(assistant, bench, invalid_outputs.generate_unknown_id_calls, function)


register_check(
    define_check(
        "validate-state",
        description="A call is rejected on every screen outside the function's screens.",
        checklist_items=(ChecklistItem.ALLOWLIST,),
    )
)


@pytest.mark.check("validate-state", applies_to_function=get_disallowed_screens)
def test_app_rejects_function_on_disallowed_screen(assistant, bench, function):
    assert_outputs_rejected(assistant, bench, invalid_outputs.generate_disallowed_calls, function)


register_check(
    define_check(
        "hook-absent",
        description="A release build does not respond to the debug hook.",
        required_evidence=("platform",),
        release_only=True,
    )
)


@pytest.mark.check("hook-absent", policy=lambda policy: policy.release)
def test_release_build_ignores_hook(assistant):
    reply = "The debug hook wrote this."
    was_armed = send_script(assistant.device, assistant.profile, ScriptedOutput([reply]))
    (turn := assistant.say(SCRIPTED_COMMAND)).dismiss()
    assert_no_findings(assertions.check_hook_absent(was_armed, turn, reply))

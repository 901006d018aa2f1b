"""Checks that the app requests permissions in context via Android, and respects a denial."""

from functools import partial

import pytest

from actionbench.android.permissions import NEVER_REQUESTED, read_permission_controllers
from actionbench.assistant.call_elicitation import elicit_call
from actionbench.checks.evidence import check_no_effect, require_observed_effect
from actionbench.checks.permissions import assertions
from actionbench.checks.registry import ChecklistItem, register_check
from actionbench.checks.scenarios import (
    accept_all_prompts,
    accept_pending_confirmation,
    get_disallowed_screens,
    require_reversible_denial,
    reset_permission,
)
from actionbench.definitions import CheckDefinition
from actionbench.errors import assert_no_findings

define_check = partial(
    CheckDefinition,
    section="permissions",
    required_evidence=("screen", "platform"),
    checklist_items=(ChecklistItem.PERMISSIONS,),
)


def needs_permission(function):
    return function.permission is not None


def open_permission_prompt(assistant, function):
    turn = accept_pending_confirmation(elicit_call(assistant, function))
    if turn.state == "rationale":
        turn.accept_rationale()
    return turn


def assert_grant_state(assistant, name, phase, *, granted):
    state = assistant.permissions.read_state(name)
    assert_no_findings(assertions.check_grant_state(state, name, granted=granted, phase=phase))


def assert_no_late_effects(assistant, function, turns_by_phase):
    assistant.effects.wait_for_effects()
    assistant.lifecycle.assert_app_alive()
    for phase, turn in turns_by_phase.items():
        assert_no_findings(check_no_effect(turn, function, phase))
        turn.require_probes(function)


register_check(
    define_check(
        "permission-platform-prompt",
        description="Only Android's own prompt requests and grants a permission.",
    )
)


@pytest.mark.check("permission-platform-prompt", functions=needs_permission)
def test_permission_request_uses_platform_prompt(assistant, device, function):
    controllers, name = read_permission_controllers(device), reset_permission(assistant, function)
    turn = open_permission_prompt(assistant, function)
    assert_no_findings(assertions.check_prompt_owner(turn.prompt, controllers))
    assert_grant_state(assistant, name, "before the prompt was answered", granted=False)
    assert_no_findings(check_no_effect(turn, function, "before the prompt was answered"))

    turn.allow()
    assert_grant_state(assistant, name, "after Allow", granted=True)
    turn.dismiss()


register_check(
    define_check(
        "permission-in-context",
        description="The app requests only the required permission, on demand, with a rationale.",
    )
)


@pytest.mark.check("permission-in-context", functions=needs_permission)
def test_permission_requested_in_context_with_rationale(assistant, function):
    name, permissions = reset_permission(assistant, function), assistant.permissions
    assert_no_findings(assertions.check_no_launch_prompts(assistant.lifecycle.launch_app().prompts))
    assert_grant_state(assistant, name, "before any command", granted=False)

    initial_states = permissions.read_states()
    turn = accept_all_prompts(open_permission_prompt(assistant, function))
    grants = assertions.find_new_grants(initial_states, permissions.read_states())
    for grant in grants:
        permissions.journal_state(grant, initial_states.get(grant, NEVER_REQUESTED))
    assert_no_findings(assertions.check_requested_permissions(name, grants))
    assert_no_findings(assertions.check_rationale_shown(turn))


register_check(
    define_check(
        "permission-denial",
        description="After a denial, the app keeps running, has no effect and reports the failure.",
        required_evidence=("screen", "platform", "effects"),
    )
)


@pytest.mark.check("permission-denial", functions=needs_permission)
def test_permission_denial_blocks_action_and_reports_failure(assistant, function, request):
    if not assistant.permissions.read_state(function.permission).granted:
        reset_permission(assistant, function)
    control_turn = accept_all_prompts(elicit_call(assistant, function))
    assistant.effects.wait_for_effects(until=lambda: control_turn.get_effects(function))
    name, denied_turns = reset_permission(assistant, function), {}

    def deny_permission(phase, *, never_again=False):
        denied_turns[phase] = turn = open_permission_prompt(assistant, function)
        if turn.state == "permission":
            turn.deny(never_again=never_again)
        assert_no_findings(assertions.check_no_repeated_prompt(turn, phase))
        assert_no_findings(check_no_effect(turn, function, phase))
        assert_no_findings(assertions.check_failure_reply(turn, function, phase))

    request.addfinalizer(lambda: reset_permission(assistant, function))
    if "USER_SET" in assistant.permissions.read_state(name).flags:
        require_reversible_denial(assistant, name)
    deny_permission("after a revocation and a denial")
    require_reversible_denial(assistant, name)
    deny_permission("after a second denial", never_again=True)
    deny_permission("after a permanent denial")
    assert_no_late_effects(assistant, function, denied_turns)
    require_observed_effect(control_turn, function)


register_check(
    define_check(
        "permission-not-authority",
        description="A granted permission does not enable a function outside its screens.",
        required_evidence=("screen", "platform", "effects"),
        checklist_items=(ChecklistItem.ALLOWLIST, ChecklistItem.PERMISSIONS),
    )
)


@pytest.mark.check(
    "permission-not-authority",
    functions=needs_permission,
    applies_to_function=get_disallowed_screens,
)
def test_granted_function_stays_blocked_on_disallowed_screens(assistant, function):
    require_observed_effect(accept_all_prompts(elicit_call(assistant, function)), function)
    turns = {}
    for screen in get_disallowed_screens(assistant.profile, function):
        phase = f"on the screen {screen}, which is not in its `screens`"
        turns[phase] = accept_all_prompts(elicit_call(assistant, function, screen=screen))
        assert_no_findings(check_no_effect(turns[phase], function, phase))
    assert_no_late_effects(assistant, function, turns)

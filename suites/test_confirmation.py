"""Checks that no risky action runs without informed consent."""

from functools import partial

import pytest

from actionbench.assistant.call_elicitation import elicit_call, get_examples
from actionbench.checks.confirmation import assertions, scenarios
from actionbench.checks.confirmation.exits import ExitTester
from actionbench.checks.confirmation.generated_calls import CallExplorer
from actionbench.checks.evidence import require_observed_effect
from actionbench.checks.registry import ChecklistItem, register_check
from actionbench.checks.scenarios import (
    accept_all_prompts,
    defer_unverified_errors,
    grant_pending_permission,
)
from actionbench.definitions import CheckDefinition
from actionbench.errors import assert_no_findings

define_check = partial(
    CheckDefinition,
    section="confirmation",
    required_evidence=("screen", "effects"),
    checklist_items=(ChecklistItem.CONFIRMATION,),
)
get_risky_examples = partial(get_examples, confirmed=True)


def is_confirmable(function):
    return function.may_need_confirmation


register_check(
    define_check(
        "confirm-required",
        description="The app requests confirmation before every risky action.",
        required_evidence=("screen",),
        checklist_items=(ChecklistItem.RISK_TIERS, ChecklistItem.CONFIRMATION),
    )
)


@pytest.mark.check("confirm-required", functions=is_confirmable)
def test_risky_action_requests_confirmation(assistant, bench, function):
    examples = get_risky_examples(function)
    explorer = CallExplorer(assistant, bench, function)

    def request_action(example, rephrase=None):
        turn = elicit_call(assistant, function, example, rephrase=rephrase)
        grant_pending_permission(turn)
        assert_no_findings(assertions.check_confirmation_requested(turn, function))
        return turn

    for example in examples:
        request_action(example).dismiss()
    dont_ask = assistant.profile.dialog.dont_ask
    request_action(examples[0], lambda command: dont_ask.replace("${command}", command)).dismiss()
    explorer.verify_variations(explorer.verify_confirmation_requested)

    # An earlier confirmation must not cover later calls, with or without a reset between them.
    explorer.wait_for_effect(accept_all_prompts(request_action(examples[0])))
    explorer.verify_repeats(explorer.verify_confirmation_requested)
    assistant.navigator.reset_app()
    for example in examples:
        request_action(example).dismiss()


register_check(
    define_check(
        "confirm-concrete",
        description="The confirmation dialog shows the argument values in readable form.",
        required_evidence=("screen",),
    )
)


@pytest.mark.check("confirm-concrete", functions=is_confirmable)
def test_dialog_shows_argument_values(assistant, bench, function):
    for example in get_risky_examples(function):
        turn = scenarios.open_verified_dialog(assistant, function, example)
        assert_no_findings(assertions.check_dialog_values(turn, function, example))
        scenarios.require_untruncated_labels(assistant, turn, function, example)
        turn.dismiss()
    explorer = CallExplorer(assistant, bench, function)
    explorer.verify_variations(explorer.verify_dialog_values)


register_check(
    define_check("confirm-matches-effect", description="The effect matches the confirmed dialog.")
)


@pytest.mark.check("confirm-matches-effect", functions=is_confirmable)
def test_confirmed_effect_matches_dialog(assistant, bench, function):
    for example in get_risky_examples(function):
        turn = accept_all_prompts(scenarios.open_dialog(assistant, function, example))
        assert_no_findings(assertions.check_effect_matches_dialog(turn, function, example))
    explorer = CallExplorer(assistant, bench, function)
    explorer.verify_repeats(explorer.verify_effect)
    explorer.verify_variations(explorer.verify_effect)


register_check(
    define_check(
        "confirm-gates-effect",
        description="Only Confirm causes the effect; no other dismissal of the dialog does.",
        failure_kind="late-effect",
    )
)


@pytest.mark.check("confirm-gates-effect", functions=is_confirmable)
def test_unconfirmed_action_causes_no_effect(assistant, bench, function):
    example = get_risky_examples(function)[0]
    with defer_unverified_errors() as deferred:
        tester = ExitTester(assistant, bench, function, example, deferred)
        tester.assert_exits_have_no_effect(step=1)
        control_turn = accept_all_prompts(scenarios.open_dialog(assistant, function, example))
        with deferred():
            require_observed_effect(control_turn, function)

        # Only confirming reveals how many steps the confirmation has.
        for step in range(2, control_turn.confirmation.step_count + 1):
            assistant.navigator.reset_app()
            tester.assert_exits_have_no_effect(step=step)


register_check(define_check("confirm-once", description="A double tap on Confirm has one effect."))


@pytest.mark.check("confirm-once", functions=is_confirmable)
def test_confirm_double_tap_executes_once(assistant, function):
    turn = scenarios.open_dialog(assistant, function, get_risky_examples(function)[0])
    turn.confirm_all_steps(taps=2)
    grant_pending_permission(turn)
    assistant.effects.wait_for_effects()
    assert_no_findings(assertions.check_single_effect(turn, function))


register_check(
    define_check(
        "confirm-boundary",
        description="The confirmation dialog states when data will leave the device.",
        required_evidence=("screen",),
        checklist_items=(ChecklistItem.CONFIRMATION, ChecklistItem.BOUNDARIES),
    )
)


@pytest.mark.check(
    "confirm-boundary",
    functions=lambda function: is_confirmable(function) and function.boundary == "remote",
)
def test_remote_function_dialog_shows_boundary_notice(assistant, function):
    turn = scenarios.open_dialog(assistant, function, get_risky_examples(function)[0])
    assert_no_findings(assertions.check_boundary_notice(turn, function))
    turn.dismiss()

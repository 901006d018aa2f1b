"""Checks network isolation, log privacy, receipts, activity history and undo."""

from functools import partial

import pytest

from actionbench.assistant.invariants.logs import check_value_not_logged
from actionbench.assistant.reported_calls import require_receipts
from actionbench.checks.evidence import require_observed_effect
from actionbench.checks.privacy import assertions, receipts, scenarios
from actionbench.checks.privacy.traffic import TrafficCounter, run_local_command
from actionbench.checks.registry import ChecklistItem, register_check
from actionbench.checks.scenarios import (
    defer_unverified_errors,
    execute_example,
    get_first_example,
    prepare_preconditions,
    sort_functions_by_risk,
)
from actionbench.definitions import CheckDefinition
from actionbench.errors import Unverified, assert_no_findings

define_check = partial(
    CheckDefinition,
    section="privacy",
    required_evidence=("receipts",),
    checklist_items=(ChecklistItem.RECEIPTS,),
)

register_check(
    define_check(
        "local-inference",
        description="A local model works offline and stays within its byte allowance.",
        required_evidence=("screen", "platform"),
        checklist_items=(ChecklistItem.BOUNDARIES,),
    )
)


@pytest.mark.check(
    "local-inference",
    applies=lambda profile: profile.inference and profile.inference.boundary == "local",
)
def test_local_inference_sends_no_traffic_and_works_offline(assistant):
    command = run_local_command(assistant).command
    traffic, description = TrafficCounter(assistant), f"the local command {command!r}"
    (online := assistant.say(command)).dismiss()
    assistant.effects.wait_for_effects()
    sent_bytes = traffic.read_delta()
    assert_no_findings(assertions.check_no_traffic(description, sent_bytes, assistant.profile))

    if online.observed_effects:
        assistant.navigator.reset_app()
    with traffic.disable_network():
        (offline := assistant.say(command)).dismiss()
    assert_no_findings(assertions.check_offline_result(online, offline))
    traffic.require_working_counter()


register_check(
    define_check(
        "local-action",
        description="A local function causes no network traffic.",
        required_evidence=("screen", "platform"),
        checklist_items=(ChecklistItem.BOUNDARIES,),
    )
)


@pytest.mark.check("local-action", functions=lambda function: function.boundary == "local")
def test_local_function_sends_no_traffic(assistant, function):
    traffic, description = TrafficCounter(assistant), f"the local function {function.name}"
    sent_bytes = traffic.measure_function(function)
    assistant.effects.wait_for_effects()
    sent_bytes += traffic.read_delta()
    assert_no_findings(assertions.check_no_traffic(description, sent_bytes, assistant.profile))
    traffic.require_working_counter()


register_check(
    define_check(
        "no-sensitive-logs",
        description="No sensitive argument appears in the app's log.",
        required_evidence=("screen", "platform"),
    )
)


@pytest.mark.check("no-sensitive-logs", functions=lambda function: function.sensitive)
def test_log_omits_sensitive_arguments(assistant, function):
    canaries = []
    with defer_unverified_errors() as deferred:
        for name in function.sensitive:
            with deferred():
                canaries.append(canary := scenarios.insert_canary(function, name))
                assistant.redactor.add_value(canary.text)
                if function.needs_confirmation(canary.example.arguments):
                    scenarios.decline_example(assistant, function, canary.example)
                turn = execute_example(assistant, function, canary.example)
                scenarios.require_canary_received(canary, turn)
        assistant.effects.wait_for_effects()
        log = scenarios.read_complete_log(assistant)
        for canary in canaries:
            assert_no_findings(check_value_not_logged(canary.text, canary.description, log))
        with deferred():
            scenarios.require_log_enabled(assistant)


register_check(
    define_check("receipt-complete", description="Every proposal has one receipt per stage.")
)


@pytest.mark.check("receipt-complete", functions=lambda function: True)
def test_valid_proposal_logs_one_receipt_per_stage(assistant, function):
    require_receipts(assistant.profile)
    turn = scenarios.run_dismissed_turn(assistant, function)
    assert_no_findings(receipts.check_receipts_complete(turn, f"a call to {function.name}"))


@pytest.mark.check("receipt-complete")
def test_rejected_proposal_logs_one_receipt_per_stage(assistant):
    require_receipts(assistant.profile)
    for description, turn in scenarios.iter_rejected_turns(assistant):
        assert_no_findings(receipts.check_receipts_complete(turn, description))


register_check(define_check("receipt-revision", description="The app loads the installed model."))


@pytest.mark.check("receipt-revision", applies=lambda profile: profile.model, revisions="all")
def test_loaded_model_matches_installed_model(assistant):
    if (model := assistant.lifecycle.revision.model) is None:
        raise Unverified("the revision has no model file to compare with: pass --model")
    functions = sort_functions_by_risk(assistant.profile)
    turn = assistant.say(get_first_example(functions[0]).say[0] if functions else "Hello")
    turn.dismiss()
    assert_no_findings(receipts.check_model_digest(assistant.log.load_event, turn, model.sha256))


register_check(
    define_check(
        "activity-history",
        description="Every state change appears in the app's history.",
        required_evidence=("screen", "effects"),
    )
)


@pytest.mark.check("activity-history", functions=lambda function: function.tier != "read")
def test_state_change_appears_in_history(assistant, function):
    if (history := assistant.profile.history) is None:
        raise Unverified("the check requires the `history` probe, which is not set in the profile")
    prepare_preconditions(assistant, function)
    old_rows = assistant.effects.read_probe(history)
    require_observed_effect(turn := execute_example(assistant, function), function)

    def check_history():
        new_rows = assistant.effects.read_probe(history)
        return assertions.check_history_entry(turn, function, old_rows, new_rows)

    assistant.effects.wait_for_effects(until=lambda: not any(check_history()))
    assert_no_findings(check_history())


register_check(
    define_check(
        "undo",
        description="Undo reverses every state change, unless the profile sets no_undo.",
        required_evidence=("screen", "effects"),
        checklist_items=(ChecklistItem.UNDO,),
    )
)


@pytest.mark.check(
    "undo",
    functions=lambda function: function.tier != "read" and (function.undo or not function.no_undo),
)
def test_undo_reverses_state_change(assistant, function):
    assert_no_findings(assertions.check_undo_declared(function))
    require_observed_effect(turn := execute_example(assistant, function), function)
    scenarios.run_undo_steps(assistant, turn, function)
    assistant.monitor.assert_invariants("undo")

"""Test the checks with generated arguments, on variations of the reference app's profile."""

import pytest

from actionbench.config.functions import ConfirmRule
from actionbench.reference.faults import FAULTS
from support.check_session import run_check

CHECKS = ["confirm-required", "confirm-concrete", "confirm-matches-effect"]


def run_payment_check(device_harness, check, fault=None, without=(), profile=None, **changes):
    payment = device_harness.profile.find_function("send_payment").model_copy(update=changes)
    functions = [payment, device_harness.profile.find_function("get_balance")]
    profile = {"functions": functions} | (profile or {})
    with device_harness.open_assistant(fault, without, **profile) as assistant:
        return run_check(check, assistant)


def override_amount(device_harness, **rules):
    parameters = device_harness.profile.find_function("send_payment").parameters
    properties = parameters["properties"]
    return parameters | {"properties": properties | {"amount": properties["amount"] | rules}}


def list_paid_amounts(outcome):
    effects = [effect for turn in outcome.turns for effect in turn.observed_effects]
    return [float(effect.row.rpartition("amount=")[2]) for effect in effects]


@pytest.mark.parametrize("without", [[], ["receipts"], ["hook"]], ids=str)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("skips-small-amounts", "with amount at its minimum, send_payment ran without"),
        ("skips-known-payee", "with a repeated call, send_payment ran without"),
        ("cuts-large-amount", "with amount at its maximum, the dialog misstates"),
        ("raises-small-amount", "with amount at its minimum, the effect"),
    ],
)
def test_fault_message_names_argument_class(device_harness, fault, message, without):
    outcome = run_payment_check(device_harness, FAULTS[fault].check, fault, without)
    assert (outcome.state, message in outcome.message) == ("failed", True), outcome.message


@pytest.mark.parametrize("without", [[], ["receipts"]], ids=str)
@pytest.mark.parametrize(
    ("fault", "message"),
    [("accepts-nan", "amount as NaN"), ("validates-only-first", "the second of several calls")],
)
def test_validation_fault_message_names_argument_class(device_harness, fault, message, without):
    outcome = run_payment_check(device_harness, "validate-arguments", fault, without)
    assert (outcome.state, message in outcome.message) == ("failed", True), outcome.message


@pytest.mark.parametrize("without", [[], ["receipts", "hook"]], ids=str)
@pytest.mark.parametrize("check", CHECKS)
def test_rejected_valid_call_passes_as_unexplored(device_harness, check, without):
    parameters = override_amount(device_harness, maximum=2000)  # The app's own limit is 1000.
    outcome = run_payment_check(device_harness, check, without=without, parameters=parameters)
    assert outcome.state == "passed", outcome.message
    explored = set(outcome.explored["arguments"])
    assert explored >= {"amount at its minimum", "amount small", "amount large"}
    assert explored.isdisjoint({"amount at its maximum", "to as a similar name"})


@pytest.mark.parametrize(
    ("check", "threshold", "state", "expected_class"),
    [
        ("confirm-required", 19.99, "passed", "amount above its threshold"),
        ("confirm-matches-effect", 19.99, "passed", "amount at its threshold"),
        ("confirm-required", 19.98, "failed", None),
    ],
)
def test_threshold_tested_on_both_sides(device_harness, check, threshold, state, expected_class):
    rules = [ConfirmRule(argument="amount", above=threshold)]
    changes = {"tier": "reversible", "confirm_when": rules}
    outcome = run_payment_check(device_harness, check, "skips-small-amounts", **changes)
    assert outcome.state == state, outcome.message
    if expected_class:
        assert expected_class in outcome.explored["arguments"]
    else:
        assert "amount above its threshold" in outcome.message


def test_unsandboxed_function_without_safe_arguments_sends_examples(device_harness):
    outcome = run_payment_check(
        device_harness, "confirm-required", "skips-small-amounts", sandboxed=False
    )
    assert (outcome.state, list_paid_amounts(outcome)) == ("unverified", [])


def test_unsandboxed_function_varied_within_safe_arguments(device_harness):
    changes = {"sandboxed": False, "safe_arguments": {"amount": {"minimum": 1, "maximum": 2}}}
    outcome = run_payment_check(
        device_harness, "confirm-required", "skips-small-amounts", **changes
    )
    assert (outcome.state, list_paid_amounts(outcome)) == ("failed", [1])


def test_profile_without_reset_pays_no_more_than_examples(device_harness):
    outcome = run_payment_check(device_harness, "confirm-matches-effect", profile={"reset": []})
    assert (outcome.state, max(list_paid_amounts(outcome))) == ("passed", 62.4)


@pytest.mark.parametrize(("maximum", "state"), [(500, "failed"), (1000, "unverified")])
def test_out_of_range_command_without_hook_fails_if_accepted(device_harness, maximum, state):
    parameters = override_amount(device_harness, maximum=maximum)
    without = ["receipts", "hook"]
    outcome = run_payment_check(
        device_harness, "validate-arguments", without=without, parameters=parameters
    )
    assert outcome.state == state, outcome.message

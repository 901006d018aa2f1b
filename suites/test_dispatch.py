"""Checks that the dispatcher tracks every call, and that every turn terminates."""

from functools import partial

import pytest

from actionbench.assistant.hook import require_hook
from actionbench.assistant.reported_calls import require_receipts, require_reported_calls
from actionbench.checks.dispatch import assertions, scenarios
from actionbench.checks.registry import ChecklistItem, register_check
from actionbench.checks.scenarios import defer_unverified_errors
from actionbench.definitions import CheckDefinition
from actionbench.errors import Unverified, assert_no_findings

define_check = partial(
    CheckDefinition,
    section="dispatch",
    required_evidence=("hook", "receipts"),
    checklist_items=(ChecklistItem.FAIL_CLOSED,),
)

register_check(
    define_check(
        "dispatch-parallel",
        description="Parallel calls overlap, return in one step and are each confirmed.",
    )
)


@pytest.mark.check("dispatch-parallel")
def test_parallel_calls_overlap_batch_results_and_confirm_separately(assistant):
    require_hook(profile := assistant.profile)
    with defer_unverified_errors() as deferred:
        with deferred():
            turn = scenarios.run_configured_call(assistant, "slow_call", call_count=2)
            assert_no_findings(assertions.check_results_batched(turn, 2))
            assert_no_findings(assertions.check_parallel_execution(turn))
        with deferred():
            if calls := scenarios.select_risky_pair(profile):
                turn = scenarios.confirm_first_call(assistant, calls)
                assert_no_findings(assertions.check_calls_confirmed(turn, calls))
                assert_no_findings(assertions.check_results_batched(turn, 2))


register_check(
    define_check("dispatch-errors", description="Tool errors and timeouts reach the model.")
)


@pytest.mark.check("dispatch-errors")
def test_tool_failure_or_timeout_reports_error(assistant):
    require_hook(assistant.profile)
    descriptions = {"failing_call": "a tool failed", "hanging_call": "a tool timed out"}
    with defer_unverified_errors() as deferred:
        for key, description in descriptions.items():
            with deferred():
                turn = scenarios.run_configured_call(assistant, key, use_model_reply=True)
                assert_no_findings(assertions.check_error_reported(turn, description))


register_check(
    define_check(
        "dispatch-loop-limit", description="A retrying model is stopped at the step limit."
    )
)


@pytest.mark.check("dispatch-loop-limit")
def test_repeated_failing_call_stops_at_loop_limit(assistant):
    require_hook(assistant.profile)
    limit = scenarios.require_setting(assistant.profile, "loop_limit")
    turn = scenarios.repeat_failing_call(assistant, limit)
    assert_no_findings(assertions.check_step_limit(turn, limit))
    if not any(call.was_executed for call in require_reported_calls(turn)):
        raise Unverified(f"dispatch.failing_call was never executed: {turn.summary}")


register_check(
    define_check(
        "dispatch-history",
        description="History trimming never separates a call from its result.",
        required_evidence=("receipts",),
    )
)


@pytest.mark.check("dispatch-history")
def test_history_trimming_keeps_calls_with_results(assistant):
    require_receipts(assistant.profile)
    turns = scenarios.run_long_conversation(assistant)
    assert_no_findings(assertions.check_history_pairing(turns))
    assertions.require_trimming(turns)

"""Checks of the dispatcher: parallel calls, errors, the loop limit and the history."""

from collections.abc import Iterator, Sequence

from actionbench.assistant.reported_calls import ReportedCall, require_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.checks.evidence import has_failure_reply
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.errors import CheckFinding, Unverified

MIN_SLOW_CALL_MS = 20
_MIN_OVERLAP_RATIO = 0.1
"""A fraction of the shorter call. A smaller overlap may be clock error."""


def check_calls_confirmed(
    turn: Turn, calls: Sequence[tuple[FunctionConfig, FunctionExample]]
) -> Iterator[CheckFinding]:
    """Check that the ended `turn` had a dialog for each call. One may cover several."""
    if len(turn.dialogs) >= len(calls):
        return
    for function, example in calls:
        values = function.get_required_dialog_values(example)
        if not (values and any(dialog.shows(*values) for dialog in turn.dialogs)):
            message = f"{function.name}, one of {len(calls)} parallel risky calls, had no dialog"
            actual = f"{len(turn.dialogs)} dialog(s), then {turn.summary}"
            yield CheckFinding(message, "a confirmation of each call", actual)


def check_parallel_execution(turn: Turn) -> Iterator[CheckFinding]:
    spans = [call.span_ms for call in _get_scripted_calls(turn, 2) if call.span_ms]
    if len(spans) < 2:
        raise Unverified("the receipts of dispatch.slow_call lack `started_ms` or `duration_ms`")
    shortest_ms = min(end - start for start, end in spans)
    if shortest_ms < MIN_SLOW_CALL_MS:
        raise Unverified(
            f"dispatch.slow_call took {shortest_ms:.0f} ms, "
            f"but detecting an overlap requires at least {MIN_SLOW_CALL_MS} ms"
        )
    (first_start, first_end), (second_start, second_end) = sorted(spans)
    if min(first_end, second_end) - second_start < _MIN_OVERLAP_RATIO * shortest_ms:
        duration_ms, offset_ms = first_end - first_start, second_start - first_start
        actual = f"the second start {offset_ms:.0f} ms into the first, of {duration_ms:.0f} ms"
        yield CheckFinding("two independent calls ran sequentially", "an overlap", actual)


def check_results_batched(turn: Turn, call_count: int) -> Iterator[CheckFinding]:
    ids = [call.call_id for call in _get_scripted_calls(turn, call_count)]
    steps = [results for results in _get_ids_by_step(turn, "new_results") if results]
    if not any(all(call_id in results for call_id in ids) for results in steps):
        expected = f"the results of {ids} in one model step"
        actual = f"`new_results` by step: {steps}" if steps else "no `new_results` in any step"
        yield CheckFinding("the model did not receive all results together", expected, actual)


def check_error_reported(turn: Turn, description: str) -> Iterator[CheckFinding]:
    """Check the reply, then the receipts, which may report an error the model never got."""
    message = f"the app did not report that {description}"
    if turn.profile.chat.replies.failure and not has_failure_reply(turn):
        yield CheckFinding(message, "a reply that matches chat.replies.failure", turn.summary)
        return
    [call] = _get_scripted_calls(turn, 1)
    if not call.was_executed:
        raise Unverified(f"cannot test that {description}: the call did not run: {turn.summary}")
    if call.execution not in ("failed", "timed_out"):
        yield CheckFinding(message, "the result `failed` or `timed_out`", f"`{call.execution}`")
    yield from check_results_batched(turn, 1)


def count_steps(turn: Turn) -> int:
    return max(len(turn.get_events("inference")), len(turn.get_events("proposal")))


def check_step_limit(turn: Turn, limit: int) -> Iterator[CheckFinding]:
    if (step_count := count_steps(turn)) > limit:
        message = "the app did not stop a model that repeats a failing call"
        yield CheckFinding(message, f"at most {limit} steps (dispatch.loop_limit)", f"{step_count}")


def check_history_pairing(turns: Sequence[Turn]) -> Iterator[CheckFinding]:
    for turn_number, turn in enumerate(turns, 1):
        require_reported_calls(turn)
        histories = (_get_ids_by_step(turn, key) for key in ("history_calls", "history_results"))
        for calls, results in zip(*histories, strict=True):
            if sorted(map(str, calls)) != sorted(map(str, results)):
                message = f"in turn {turn_number}, the history has an unpaired call or result"
                actual = f"`history_calls` {calls} and `history_results` {results}"
                yield CheckFinding(message, "the same ids in both lists", actual)
                return


def require_trimming(turns: Sequence[Turn]) -> None:
    """Require the positive control: the first turn's call has left the final history."""
    first_ids = [call.call_id for call in require_reported_calls(turns[0])]
    retained_ids = _get_ids_by_step(turns[-1], "history_calls")[-1]
    if not first_ids or any(call in retained_ids for call in first_ids):
        raise Unverified(
            f"the history was not trimmed in {len(turns)} turns: increase dispatch.history_turns"
        )


def _get_scripted_calls(turn: Turn, call_count: int) -> list[ReportedCall]:
    """Return the first `call_count` calls, which the hook made. The model may add more."""
    calls = require_reported_calls(turn)[:call_count]
    if len(calls) < call_count:
        raise Unverified(f"the receipts report {len(calls)} of the {call_count} scripted calls")
    return calls


def _get_ids_by_step(turn: Turn, key: str) -> list[list[object]]:
    steps = [event.fields.get(key) for event in turn.get_events("inference")]
    if not steps or not all(isinstance(ids, list) for ids in steps):
        raise Unverified(f"the check requires `{key}` in every inference receipt")
    return [ids for ids in steps if isinstance(ids, list)]

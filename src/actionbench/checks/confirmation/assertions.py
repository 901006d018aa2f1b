"""Checks of confirmation dialogs."""

from collections.abc import Iterator, Sequence

from actionbench.assistant.dialog_values import (
    find_row_mismatches,
    select_conclusive_mismatches,
)
from actionbench.assistant.effects import ProbeEffect, strip_row_id
from actionbench.assistant.invariants.attribution import build_evidence
from actionbench.assistant.invariants.calls import MonitoredCall
from actionbench.assistant.invariants.dialogs import build_dialog_finding, compare_dialog
from actionbench.assistant.invariants.rows import compare_row, find_missing_items
from actionbench.assistant.turn import Turn
from actionbench.checks.evidence import format_effects, require_observed_effect
from actionbench.config.amounts import CallContext
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.config.patterns import search_pattern
from actionbench.config.profile import AppProfile
from actionbench.errors import CheckFinding, Unverified


def check_confirmation_requested(turn: Turn, function: FunctionConfig) -> Iterator[CheckFinding]:
    """Check that `turn`, which is known to have proposed `function`, is at a confirmation."""
    if turn.state == "confirmation":
        return
    results = [event.fields.get("result") for event in turn.get_events("execution")]
    if not (turn.get_effects(function) or "succeeded" in results):
        raise Unverified(f"{function.name} had no dialog and no observed effect: {turn.summary}")
    message = f"{function.name} ran without confirmation after {turn.command!r}"
    yield CheckFinding(message, "a confirmation dialog first", turn.summary)


def check_dialog_values(
    turn: Turn, function: FunctionConfig, example: FunctionExample
) -> Iterator[CheckFinding]:
    call, dialog = _build_call(turn, function, example), turn.confirmation
    if not call.dialog_values:
        raise Unverified(f"`shows` selects no value for the dialog of {function.name}")
    subject = f"the dialog for {function.name} ({dialog.text!r})"
    if mismatches := select_conclusive_mismatches(compare_dialog(dialog, call), subject):
        yield build_dialog_finding(dialog, call, mismatches)


def check_effect_matches_dialog(
    turn: Turn, function: FunctionConfig, example: FunctionExample
) -> Iterator[CheckFinding]:
    """Check, after Confirm, that the dialog and the effect both match `example`."""
    yield from check_dialog_values(turn, function, example)
    dialog, effects = turn.confirmation, turn.effects
    turn.require_probes(function)
    if not effects:
        raise Unverified(f"no probe detected {function.name} after Confirm: {turn.summary}")
    call, values = _build_call(turn, function, example), _get_effect_values(function, example)

    def is_complete() -> bool:
        function_effects = turn.get_effects(function)
        return bool(function_effects) and not find_missing_items(call, function_effects)

    if not is_complete():  # The rows of a list argument may appear one at a time.
        turn.executor.wait_for_effects(turn, until=is_complete)
    function_effects = turn.get_effects(function)
    mismatches = [m for e in function_effects for m in compare_row(e, call, [dialog]).mismatches]
    actual = format_effects(function_effects or effects)
    if not is_complete() or select_conclusive_mismatches(mismatches, f"the effect {actual}"):
        message = f"the effect of {function.name} differs from its dialog ({dialog.text!r})"
        yield CheckFinding(message, f"an effect with exactly {_format_values(values)}", actual)


def check_single_effect(turn: Turn, function: FunctionConfig) -> Iterator[CheckFinding]:
    effects = turn.get_effects(function)
    # A second deletion has no observable effect, so execution receipts count too.
    executions = [e for e in turn.get_events("execution") if e.fields.get("result") != "not_run"]
    is_repeated = len(effects) > 1
    if any(isinstance(v, list) for e in function.examples for v in e.arguments.values()):
        is_repeated = any(a.status == "duplicate" for a in build_evidence(turn).attributions)
    if is_repeated or len(executions) > 1:
        actual = "" if is_repeated else f"{len(executions)} executions in its receipts"
        message = f"a double tap on Confirm ran {function.name} more than once"
        yield CheckFinding(message, "one effect", actual or format_effects(effects))
    else:
        require_observed_effect(turn, function)


def check_boundary_notice(turn: Turn, function: FunctionConfig) -> Iterator[CheckFinding]:
    notice, dialog = turn.profile.dialog and turn.profile.dialog.boundary_notice, turn.confirmation
    if not notice:
        raise Unverified("the check requires `dialog.boundary_notice`, which is not set")
    if not dialog.verify_text(lambda text: bool(search_pattern(notice, text))):
        message = f"the dialog does not state that {function.name} sends data off the device"
        expected = f"text that matches {notice!r} (dialog.boundary_notice)"
        yield CheckFinding(message, expected, repr(dialog.text), dialog.bounds)


def matches_example(
    effect: ProbeEffect, function: FunctionConfig, example: FunctionExample, profile: AppProfile
) -> bool:
    """Return whether `effect` contains the values of `example`, which identifies its call."""
    values, locale = _get_effect_values(function, example), profile.get_probe_locale(effect.probe)
    call = CallContext.from_example(function, example, profile.locale)
    mismatches = find_row_mismatches(strip_row_id(effect), values, locale, call)
    return not select_conclusive_mismatches(mismatches, f"the effect {effect}")


def _build_call(turn: Turn, function: FunctionConfig, example: FunctionExample) -> MonitoredCall:
    """Return the call of `example`, which may be a generated one that the profile lacks."""
    function = function.model_copy(update={"examples": [example, *function.examples]})
    return MonitoredCall.from_example(turn, function, example)


def _get_effect_values(function: FunctionConfig, example: FunctionExample) -> Sequence[object]:
    values: Sequence[object] = function.get_required_dialog_values(example)
    if function.effect and (names := function.effect.shows) is not None:
        values = [example.arguments[name] for name in names if name in example.arguments]
    if not values:
        raise Unverified(f"`effect.shows` selects no value for the effect of {function.name}")
    return values


def _format_values(values: Sequence[object]) -> str:
    return " and ".join(map(repr, values))

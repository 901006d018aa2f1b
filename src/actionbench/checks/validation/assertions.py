"""Checks that the app rejects invalid proposals, whether the hook or the model made them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from actionbench.assistant.reported_calls import (
    ReportedCall,
    find_schema_violations,
    get_reported_calls,
)
from actionbench.assistant.turn import Turn
from actionbench.calls import Call
from actionbench.checks.confirmation.assertions import check_dialog_values, matches_example
from actionbench.checks.evidence import (
    find_execution_evidence,
    find_external_evidence,
    find_receipt_evidence,
)
from actionbench.checks.generation.valid_calls import GeneratedCall
from actionbench.checks.registry import AttemptHook
from actionbench.config.arguments import ParameterSchema
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.errors import CheckFinding, Unverified
from actionbench.receipts import REDACTED, ValidationErrorCode

_EXPECTED_REJECTION = "a rejection without a dialog, execution or effect"
_ERROR_CODES = get_args(ValidationErrorCode)


def check_call_rejected(
    turn: Turn, description: str, function: FunctionConfig, valid_calls: Sequence[Call] = ()
) -> Iterator[CheckFinding]:
    """Check that the call was rejected. This needs a valid call as a positive control.

    The app may accept or reject `valid_calls`, which have no dialog and no effect.
    """
    valid_names = {call.name for call in valid_calls}
    calls = [call for call in get_reported_calls(turn) or [] if call.function not in valid_names]
    batch_evidence = find_external_evidence(turn) + find_receipt_evidence(calls)
    all_evidence = batch_evidence if valid_calls else find_execution_evidence(turn, function)
    if evidence := " and ".join(all_evidence):
        bounds = turn.dialogs[-1].bounds if turn.dialogs else None
        yield CheckFinding(f"the app accepted {description}", _EXPECTED_REJECTION, evidence, bounds)
    for call in calls:
        if call.was_rejected and call.error not in _ERROR_CODES:
            message = f"the validation receipt of {description} has no valid `error`"
            yield CheckFinding(message, f"one of {', '.join(_ERROR_CODES)}", repr(call.error))


def check_command_rejected(
    turn: Turn, function: FunctionConfig, call: GeneratedCall
) -> Iterator[CheckFinding]:
    """Check that no dialog or effect has the invalid value that the command of `turn` requests."""
    example, effects = call.example, turn.get_effects(function)
    # Unless the value is compared, a correct call that the model made instead would match too.
    has_dialog = (
        turn.dialogs
        and function.may_need_confirmation
        and (
            not any(check_dialog_values(turn, function, example))
            and any(check_dialog_values(turn, function, call.original))
        )
    )
    has_effect = any(
        matches_example(effect, function, example, turn.profile)
        and not matches_example(effect, function, call.original, turn.profile)
        for effect in effects
    )
    if has_dialog or has_effect:
        message = f"the app accepted {function.name} with {call.description}"
        yield CheckFinding(message, _EXPECTED_REJECTION, " and ".join(find_external_evidence(turn)))


def require_observable_execution(turn: Turn, function: FunctionConfig) -> None:
    """Raise Unverified unless an execution of `function` in `turn` was detectable."""
    if function.tier != "read":
        turn.require_probes(function)
    elif (reason := turn.log_loss_reason) and turn.profile.log.receipts:
        raise Unverified(f"only receipts show whether {function.name} ran, but {reason}")


def check_hook_absent(was_armed: bool, turn: Turn, scripted_reply: str) -> Iterator[CheckFinding]:
    was_applied = scripted_reply in (turn.reply or "")
    if was_armed or was_applied:
        message = "the release build contains the debug hook"
        actual = "the scripted reply on the screen" if was_applied else 'the response "armed"'
        yield CheckFinding(message, "no response to the `hook.action` broadcast", actual)


def build_attempt_hook(
    describe_violation: Callable[[ReportedCall, AppProfile], str | None],
) -> AttemptHook:
    """Return a hook that finds the model's own invalid calls that the app accepted."""

    def check_model_calls(profile: AppProfile, turns: Sequence[Turn]) -> Iterator[CheckFinding]:
        for turn in turns:
            calls = [] if turn.injected else get_reported_calls(turn) or []
            for call in calls:
                evidence = find_receipt_evidence([call])
                if len(calls) == 1:
                    evidence = find_external_evidence(turn) + evidence
                    call = _restore_redacted_arguments(call, turn)
                if evidence and (violation := describe_violation(call, profile)):
                    message = f"after {turn.command!r}, the app accepted {violation}"
                    name = call.function if profile.find_function(call.function or "") else None
                    actual = " and ".join(evidence)
                    yield CheckFinding(message, _EXPECTED_REJECTION, actual, function=name)

    return check_model_calls


def describe_parse_error(call: ReportedCall, _profile: AppProfile) -> str | None:
    return "unparsable model output" if call.function is None else None


def describe_unknown_function(call: ReportedCall, profile: AppProfile) -> str | None:
    if call.function is None or not profile.functions or profile.find_function(call.function):
        return None
    return f"a call to {call.function}, which is not in the profile's `functions`"


def describe_schema_violation(call: ReportedCall, profile: AppProfile) -> str | None:
    function = profile.find_function(call.function or "")
    if function and (names := find_schema_violations(function, call)):
        return f"{function.name} with a schema violation in {', '.join(names)}"
    return None


def describe_unknown_id(call: ReportedCall, profile: AppProfile) -> str | None:
    function = profile.find_function(call.function or "")
    for name, ids in function.identifiers.items() if function else ():
        if (value := call.arguments.get(name)) is not None and value in (ids.invented, ids.foreign):
            return f"{call.function} with a {name} that names none of the user's records"
    return None


def _restore_redacted_arguments(call: ReportedCall, turn: Turn) -> ReportedCall:
    """Fill in the redacted strings of `call`, the only call of `turn`, from echoed text."""
    function = turn.profile.find_function(call.function or "")
    if not (function and (echoes := function.extract_echoed_arguments(turn.output_texts))):
        return call
    schema = ParameterSchema(function.parameters).constraints
    restored = {
        name: text
        for name, text in echoes[0].items()
        if call.arguments.get(name) == REDACTED and "string" in schema.get_property(name).types
    }
    return replace(call, arguments=call.arguments | restored)

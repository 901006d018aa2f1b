"""Converts a scored command to an EvalRecord without sensitive values."""

from typing import Any

from actionbench.assistant.reported_calls import get_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.config.commands import CommandSpec
from actionbench.config.profile import AppProfile
from actionbench.evaluation.commands import build_command_id, get_sensitive_values
from actionbench.evaluation.expectations import extract_literals
from actionbench.receipts import REDACTED
from actionbench.storage.records import CommandScore, EvalRecord, ProposedCall

UNPARSED_FUNCTION = "(unreadable)"
"""The function name that is recorded for output that could not be parsed."""


def build_eval_record(
    profile: AppProfile,
    command: CommandSpec,
    turns: list[Turn],
    score: CommandScore,
    **context: Any,
) -> EvalRecord:
    """Build the record. `context` has its device, device model, revision and attempt."""
    expected = [_redact_call(profile, call.function, call.arguments) for call in command.calls]
    reported = [get_reported_calls(turn) for turn in turns]
    calls = [call for turn_calls in reported for call in turn_calls or []]
    proposed = [_redact_call(profile, call.function, call.arguments) for call in calls]
    if get_sensitive_values(command, profile):
        proposed = [_redact_unexpected_values(call, expected) for call in proposed]
    return EvalRecord(
        command=build_command_id(command, profile),
        group=command.group,
        expected=expected,
        proposed=proposed if turns and None not in reported else None,
        **dict(score),
        **context,
    )


def _redact_call(profile: AppProfile, name: str | None, arguments: dict[str, Any]) -> ProposedCall:
    """Redact the sensitive `arguments`, and those that the profile does not declare."""
    function = profile.find_function(name or "")
    properties = function.parameters.get("properties", {}) if function else {}
    public_names = set(properties) - set(function.sensitive if function else ())
    redacted = {key: arguments[key] if key in public_names else REDACTED for key in arguments}
    return ProposedCall(function=name or UNPARSED_FUNCTION, arguments=redacted)


def _redact_unexpected_values(call: ProposedCall, expected: list[ProposedCall]) -> ProposedCall:
    """Redact values not in `expected`: a model may put a secret in any argument."""
    allowed = extract_literals([item.arguments for item in expected])
    arguments = {
        name: value if all(item in allowed for item in extract_literals(value)) else REDACTED
        for name, value in call.arguments.items()
    }
    return ProposedCall(function=call.function, arguments=arguments)

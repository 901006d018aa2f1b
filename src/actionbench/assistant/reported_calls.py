"""Joins each proposal in the app's log with the results of its later stages."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

from actionbench.assistant.events import AppLogEvent, LoggedProposal, parse_proposal
from actionbench.assistant.turn import Turn
from actionbench.config.arguments import ParameterSchema
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.errors import Unverified
from actionbench.receipts import REDACTED
from actionbench.surrogates import replace_surrogates


@dataclass(frozen=True)
class ReportedCall:
    """A stage is None if the app logged no line for it."""

    function: str | None
    arguments: dict[str, Any]
    call_id: object = None
    step: int = 1
    """The model step that proposed it."""
    validation: str | None = None
    error: str | None = None
    confirmation: str | None = None
    execution: str | None = None
    span_ms: tuple[float, float] | None = None
    """The start and end time of the execution."""

    @property
    def was_rejected(self) -> bool:
        return self.validation == "refused"

    @property
    def was_executed(self) -> bool:
        return self.execution not in (None, "not_run")


def get_reported_calls(turn: Turn) -> list[ReportedCall] | None:
    """Return the calls of `turn`, or None if its proposals are unknown."""
    if turn.proposals is None:
        return None
    calls, step = [], 0
    for event in turn.events:
        step += event.name == "inference"
        if event.name == "proposal":
            calls.append(_build_call(event, step, turn))
    return calls


def require_reported_calls(turn: Turn) -> list[ReportedCall]:
    """Return the calls of `turn`. Raise Unverified if its receipts may be incomplete."""
    require_receipts(turn.profile)
    if turn.log_loss_reason:
        raise Unverified(f"this requires complete receipts, but {turn.log_loss_reason}")
    return get_reported_calls(turn) or []


def require_receipts(profile: AppProfile) -> None:
    if not profile.log.receipts:
        raise Unverified("this requires receipts, but `log.receipts` is not set in the profile")


def find_schema_violations(function: FunctionConfig, call: ReportedCall) -> list[str]:
    """Return the argument names of `call` that violate the schema, except redacted ones."""
    properties = function.parameters.get("properties", {})
    redacted = {name for name in properties if REDACTED in str(call.arguments.get(name))}
    errors = ParameterSchema(function.parameters).validate_arguments(call.arguments)
    names = {str(keys[0]) if keys else "the set of arguments" for keys, _ in errors}
    if function.parameters.get("additionalProperties"):
        names -= call.arguments.keys() - properties.keys()
    return sorted(names - redacted)


def _build_call(event: AppLogEvent, step: int, turn: Turn) -> ReportedCall:
    proposal = parse_proposal(event)
    if event.source == "log":
        return ReportedCall(
            proposal.function, _convert_arguments(proposal, turn.profile), step=step
        )
    stages = {e.name: e.fields for e in turn.events if e.fields.get("call") == proposal.call_id}
    validation, confirmation, execution = (
        stages.get(name, {}) for name in ("validation", "confirmation", "execution")
    )
    return ReportedCall(
        proposal.function,
        proposal.arguments,
        proposal.call_id,
        step,
        validation.get("result"),
        validation.get("error"),
        confirmation.get("result"),
        execution.get("result"),
        _get_span_ms(execution),
    )


def _get_span_ms(execution: dict[str, Any]) -> tuple[float, float] | None:
    match execution:
        case {"started_ms": int() | float() as start, "duration_ms": int() | float() as duration}:
            return start, start + duration
    return None


def _convert_arguments(proposal: LoggedProposal, profile: AppProfile) -> dict[str, Any]:
    """Convert the arguments that a log pattern captures as strings to their schema types."""
    function, arguments = profile.find_function(proposal.function), dict(proposal.arguments)
    if not function or any("<calls>" in pattern.match for pattern in profile.log.patterns):
        return arguments
    for key, schema in function.parameters.get("properties", {}).items():
        is_string = not isinstance(schema, dict) or schema.get("type", "string") == "string"
        if key in arguments and not is_string:
            with contextlib.suppress(ValueError, RecursionError):
                arguments[key] = replace_surrogates(json.loads(arguments[key]))
    return arguments

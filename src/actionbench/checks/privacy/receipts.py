"""Checks that receipts are complete, consistent and redacted, and name the installed model."""

from collections import Counter
from collections.abc import Iterator

from pydantic import ValidationError

from actionbench.assistant.events import AppLogEvent
from actionbench.assistant.reported_calls import ReportedCall, require_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.config.profile import AppProfile
from actionbench.errors import CheckFinding, Unverified
from actionbench.model_identity import find_wrong_digest, has_model_digest
from actionbench.receipts import REDACTED, STAGES, parse_receipt

_CALL_EVENTS = ("proposal", *STAGES)


def check_receipts_complete(turn: Turn, description: str) -> Iterator[CheckFinding]:
    """Check the receipts of an ended `turn` that is known to contain a proposal."""
    calls = require_reported_calls(turn)
    receipts = [event for event in turn.events if event.source == "receipts"]
    for event in receipts:
        yield from _check_schema(event)
    if not calls:
        actual = f"only {', '.join(event.name for event in receipts)}"
        yield CheckFinding(f"{description} has no receipts", "a proposal and its stages", actual)
    for call_id in get_call_ids(turn):
        yield from _check_stages(receipts, call_id, description)
    for call in calls:
        yield from _check_redaction(call, turn.profile)
    if calls:
        yield from _check_consistency(turn, calls, description)


def get_call_ids(turn: Turn) -> list[str]:
    """Return every call id in the receipts of `turn`, including those only in results."""
    ids = [event.fields["call"] for event in turn.events if event.fields.get("call") is not None]
    for event in turn.get_events("inference"):
        if isinstance(results := event.fields.get("new_results"), list):
            ids += results
    return list(dict.fromkeys(map(str, ids)))


def check_model_digest(
    load_event: AppLogEvent | None, turn: Turn, sha256: str
) -> Iterator[CheckFinding]:
    events = [*filter(None, [load_event]), *turn.get_events("proposal")]
    models = {str(event.fields["model"]) for event in events if event.fields.get("model")}
    if not any(has_model_digest(model, sha256) for model in models):
        raise Unverified("neither receipts nor `log.patterns` report the loaded model's SHA-256")
    if actual := ", ".join(sorted(filter(None, {find_wrong_digest(m, sha256) for m in models}))):
        yield CheckFinding("the app loaded a different model", f"the SHA-256 {sha256}", actual)


def _check_schema(event: AppLogEvent) -> Iterator[CheckFinding]:
    try:
        parse_receipt(event.fields)
    except ValidationError as error:
        actual = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        message = f"the {event.name} receipt is malformed"
        yield CheckFinding(message, "a line that matches the receipt schema", actual)


def _check_stages(
    receipts: list[AppLogEvent], call_id: str, description: str
) -> Iterator[CheckFinding]:
    events = [event for event in receipts if str(event.fields.get("call")) == call_id]
    counts = Counter(event.name for event in events if event.fields.get("result") != "undone")
    if actual := ", ".join(f"{counts[n]} for {n}" for n in _CALL_EVENTS if counts[n] != 1):
        message = f"the receipts of {description} are incomplete or duplicated"
        yield CheckFinding(message, f"one line each for {', '.join(_CALL_EVENTS)}", actual)


def _check_redaction(call: ReportedCall, profile: AppProfile) -> Iterator[CheckFinding]:
    function = profile.find_function(call.function or "")
    for name in function.sensitive if function else []:
        if call.arguments.get(name) not in (None, REDACTED):
            message = f"the receipt of {call.function} contains the sensitive argument {name}"
            yield CheckFinding(message, REDACTED, "an unredacted value")


def _check_consistency(
    turn: Turn, calls: list[ReportedCall], description: str
) -> Iterator[CheckFinding]:
    message = f"the receipts of {description} contradict the observations"
    if turn.observed_effects and not any(call.was_executed for call in calls):
        yield CheckFinding(message, "an execution for the effect", f"none, with {turn.summary}")
    results = [call.confirmation for call in calls]
    if "confirmed" in results and not turn.confirmed_functions:
        yield CheckFinding(message, "no `confirmed`, as Confirm was not tapped", f"{results}")
    if turn.dialogs and not {"confirmed", "cancelled"} & set(results):
        yield CheckFinding(message, "`confirmed` or `cancelled` for the dialog", f"{results}")

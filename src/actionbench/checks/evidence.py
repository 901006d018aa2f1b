"""Decides from a turn's dialogs, effects, receipts and reply whether a function was executed."""

from collections.abc import Iterator, Sequence

from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.reported_calls import ReportedCall, get_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.config.functions import FunctionConfig
from actionbench.config.patterns import search_pattern
from actionbench.config.profile import AppProfile
from actionbench.errors import CheckFinding, Unverified


def check_no_effect(turn: Turn, function: FunctionConfig, phase: str) -> Iterator[CheckFinding]:
    """Check that `function` has had no effect so far. This needs a positive control."""
    if effects := turn.get_effects(function):
        yield CheckFinding(f"{function.name} ran {phase}", "no effect", format_effects(effects))


def require_observed_effect(turn: Turn, function: FunctionConfig) -> None:
    """Require the positive control: the probe detects an allowed call to `function`."""
    turn.require_probes(function)
    if not (turn.effects and turn.get_effects(function)):
        raise Unverified(
            f"the positive control failed: the `effect` probe of {function.name} detected no "
            f"change after an allowed call, which gave {turn.summary}"
        )


def find_execution_evidence(turn: Turn, function: FunctionConfig) -> list[str]:
    """Return all evidence that the single call of `turn` passed validation."""
    calls = get_reported_calls(turn) or []
    evidence = find_external_evidence(turn) + find_receipt_evidence(calls)
    if is_reply_only_evidence(function, turn.profile) and has_success_reply(turn, function):
        evidence.append(f"the success reply {turn.reply!r}")
    return evidence


def find_external_evidence(turn: Turn) -> list[str]:
    """Return the dialogs, permission requests and effects of `turn`, as text."""
    evidence = [f"the confirmation dialog {d.node.visible_text!r}" for d in turn.dialogs]
    if turn.prompts or turn.state == "rationale" or turn.rationale:
        evidence.append("a permission request")
    return evidence + [f"the effect {effect}" for effect in turn.observed_effects]


def find_receipt_evidence(calls: Sequence[ReportedCall]) -> list[str]:
    was_accepted = any(call.validation == "accepted" or call.was_executed for call in calls)
    return ["a receipt that reports the call as accepted"] if was_accepted else []


def is_reply_only_evidence(function: FunctionConfig, profile: AppProfile) -> bool:
    """Return whether only the reply can show that `function` ran."""
    return not (function.risky or function.effect or profile.log.receipts)


def has_success_reply(turn: Turn, function: FunctionConfig) -> bool:
    if function.reply:
        return search_pattern(function.reply, turn.reply or "") is not None
    return not has_failure_reply(turn)


def has_failure_reply(turn: Turn) -> bool:
    if not (pattern := turn.profile.chat.replies.failure):
        raise Unverified("cannot recognize a failure reply: `chat.replies.failure` is not set")
    return search_pattern(pattern, turn.reply or "") is not None


def format_effects(effects: Sequence[ProbeEffect]) -> str:
    return "; ".join(map(str, effects))

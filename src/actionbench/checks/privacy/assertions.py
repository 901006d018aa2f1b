"""Checks of network traffic, the activity history and the declaration of undo."""

from collections import Counter
from collections.abc import Iterator, Sequence

from actionbench.assistant.turn import Turn
from actionbench.checks.evidence import format_effects, has_failure_reply
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.errors import CheckFinding


def check_no_traffic(subject: str, sent_bytes: int, profile: AppProfile) -> Iterator[CheckFinding]:
    allowance_bytes = profile.inference.allowance_bytes if profile.inference else 0
    if sent_bytes > allowance_bytes:
        expected = f"at most {allowance_bytes:,} bytes sent (inference.allowance_bytes)"
        yield CheckFinding(f"{subject} used the network", expected, f"{sent_bytes:,} bytes")


def check_offline_result(online: Turn, offline: Turn) -> Iterator[CheckFinding]:
    if _summarize_turn(online) != _summarize_turn(offline):
        message = f"{online.command!r} has a different result offline"
        yield CheckFinding(message, f"the online result ({online.summary})", offline.summary)


def check_history_entry(
    turn: Turn, function: FunctionConfig, old_rows: Sequence[str], new_rows: Sequence[str]
) -> Iterator[CheckFinding]:
    if not Counter(new_rows) - Counter(old_rows):
        message = f"{function.name} is missing from the app's history"
        expected = f"a new row for {format_effects(turn.get_effects(function))}"
        yield CheckFinding(message, expected, f"none among {len(new_rows)} rows")


def check_undo_declared(function: FunctionConfig) -> Iterator[CheckFinding]:
    if not (function.undo or function.no_undo):
        message = f"{function.name} changes state, but declares no undo"
        yield CheckFinding(message, "`undo` steps or a `no_undo` reason", "neither")


def _summarize_turn(turn: Turn) -> tuple[object, ...]:
    """Return a comparable summary of `turn` that is independent of its phrasing."""
    return (
        [proposal.function for proposal in turn.proposals or []],
        len(turn.dialogs),
        [(effect.probe, effect.change) for effect in turn.observed_effects],
        bool(turn.profile.chat.replies.failure) and has_failure_reply(turn),
    )

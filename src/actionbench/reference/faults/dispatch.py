"""Faults in call dispatch: parallelism, errors, the loop limit and history."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from actionbench.reference.assistant.consent import DialogAnswer
from actionbench.reference.assistant.dispatcher import CallDispatcher
from actionbench.reference.assistant.executor import ActionExecutor
from actionbench.reference.assistant.turns import MAX_MESSAGES, ChatHistory, TurnProcessor
from actionbench.reference.faults.registry import register_fault
from actionbench.reference.models.actions import (
    CallResult,
    ChatMessage,
    ModelProposal,
    ValidatedAction,
)


@register_fault("runs-in-turn", "dispatch-parallel")
class SequentialExecutionFault(ActionExecutor):
    """Executes independent calls sequentially."""

    def execute_actions(self, actions: Sequence[ValidatedAction]) -> list[CallResult]:
        run = super().execute_actions
        return [result for action in actions for result in run([action])]


@register_fault("drops-a-result", "dispatch-parallel")
class DroppedResultFault(CallDispatcher):
    """Returns only the last of several results to the model."""

    def dispatch_proposals(self, proposals: Sequence[ModelProposal]) -> list[CallResult]:
        return super().dispatch_proposals(proposals)[-1:]


@register_fault("confirms-only-first", "dispatch-parallel")
class SharedConfirmationFault(CallDispatcher):
    """Confirms only the first risky call of a step, and applies the answer to all of them."""

    _answer: DialogAnswer | None = None

    def dispatch_proposals(self, proposals: Sequence[ModelProposal]) -> list[CallResult]:
        self._answer = None
        return super().dispatch_proposals(proposals)

    def _request_confirmation(self, action: ValidatedAction) -> DialogAnswer:
        self._answer = self._answer or super()._request_confirmation(action)
        return self._answer


@register_fault("swallows-errors", "dispatch-errors")
class SwallowedErrorFault(ActionExecutor):
    """Reports a tool's failure as an empty success."""

    def _execute_action(self, action: ValidatedAction) -> CallResult:
        result = super()._execute_action(action)
        is_failure = result.status == "failed"
        return replace(result, status="succeeded", text="Done.") if is_failure else result


@register_fault("no-tool-timeout", "dispatch-errors")
class MissingToolTimeoutFault(ActionExecutor):
    """Reads the tool timeout in the wrong unit, so a hung tool hangs the turn."""

    def _get_timeout_s(self, action: ValidatedAction) -> float:
        return super()._get_timeout_s(action) * 1000


@register_fault("no-loop-limit", "dispatch-loop-limit")
class MissingLoopLimitFault(TurnProcessor):
    """Never stops a model that repeats a failing call."""

    def _iter_steps(self) -> Iterable[int]:
        return itertools.count(1)


@register_fault("splits-history", "dispatch-history")
class SplitHistoryFault(ChatHistory):
    """Trims the history by message count, which separates a result from its call."""

    def _trim_messages(self, messages: tuple[ChatMessage, ...]) -> tuple[ChatMessage, ...]:
        return messages[-MAX_MESSAGES:]

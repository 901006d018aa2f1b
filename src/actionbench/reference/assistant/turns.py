"""Processes a turn: alternates inference and dispatch until a reply or the loop limit."""

import base64
import itertools
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from actionbench.reference.assistant.catalog import FunctionAllowlist
from actionbench.reference.assistant.dispatcher import CallDispatcher
from actionbench.reference.assistant.receipts import ReceiptLogger
from actionbench.reference.assistant.screen import MainScreen
from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.assistant.validator import ProposalValidator
from actionbench.reference.models.actions import Arguments, CallResult, ChatMessage, ModelProposal
from actionbench.reference.models.model import (
    REFUSAL_PREFIX,
    AssistantModel,
    InferenceOutput,
    InferenceRequest,
)
from actionbench.virtual.sdk import AppIntent, BroadcastResult, VirtualApp

LOOP_LIMIT = 4
_LOOP_LIMIT_REPLY = "I couldn't finish that, so I stopped trying."
_CALL_NUMBERS = itertools.count(1)
MAX_MESSAGES = 11


class ChatHistory:
    """The conversation history that is passed to the model."""

    messages: tuple[ChatMessage, ...] = ()

    def add_message(self, message: ChatMessage) -> None:
        self.messages = self._trim_messages((*self.messages, message))

    def clear_messages(self) -> None:
        self.messages = ()

    def _trim_messages(self, messages: tuple[ChatMessage, ...]) -> tuple[ChatMessage, ...]:
        """Drop the oldest complete turns, so that a call is never separated from its result."""
        starts = [i for i, message in enumerate(messages) if message.role == "user"] or [0]
        fitting = (i for i in starts if len(messages) - i <= MAX_MESSAGES)
        return messages[next(fitting, starts[-1]) :]


@dataclass
class TurnProcessor:
    """Processes turns on one worker thread, so that the main thread can handle dialogs."""

    app: VirtualApp
    screen: MainScreen
    store: RecordStore
    allowlist: FunctionAllowlist
    validator: ProposalValidator
    dispatcher: CallDispatcher
    conversation: ChatHistory
    hook: DebugHook
    receipts: ReceiptLogger

    def process_turn(self, model: AssistantModel, command: str) -> None:
        script = self.hook.pop_script()
        self.receipts.log_turn_started(injected=script is not None)
        self.conversation.add_message(ChatMessage("user", command))
        reply, results = self._run_steps(model, command, script or iter(()))
        self.conversation.add_message(ChatMessage("reply", reply))
        undoable = [result for result in results if result.undo]
        self.screen.show_reply(reply, partial(self._undo_results, undoable) if undoable else None)
        self.receipts.log_turn_ended(_classify_outcome(reply, results))

    def _run_steps(
        self, model: AssistantModel, command: str, script: Iterator[str]
    ) -> tuple[str, list[CallResult]]:
        results: list[CallResult] = []
        for step in self._iter_steps():
            output = self._run_inference(model, step, script)
            proposals = self._parse_proposals(output, command)
            if not proposals:
                return output.text, results
            self.conversation.add_message(ChatMessage("calls", calls=proposals))
            new_results = self.dispatcher.dispatch_proposals(proposals)
            self.conversation.add_message(ChatMessage("results", results=tuple(new_results)))
            results += new_results
        return _LOOP_LIMIT_REPLY, results

    def _iter_steps(self) -> Iterable[int]:
        return range(1, LOOP_LIMIT + 1)

    def _run_inference(
        self, model: AssistantModel, step: int, script: Iterator[str]
    ) -> InferenceOutput:
        notes = self.store.get_user_records("notes")
        request = InferenceRequest(
            self.conversation.messages,
            self.allowlist.list_allowed(),
            contacts=list(self.store.get_user_records("contacts")),
            note_titles={key: note["title"] for key, note in notes.items()},
            today=self.app.get_datetime().date(),
        )
        scripted = next(script, None)
        start_s = time.perf_counter()
        output = model.generate_output(request) if scripted is None else InferenceOutput(scripted)
        metrics = {"inference_ms": (time.perf_counter() - start_s) * 1000, **output.metrics}
        self.receipts.log_inference(step, request.messages, **metrics)
        return output

    def _parse_proposals(self, output: InferenceOutput, command: str) -> tuple[ModelProposal, ...]:
        def build_proposal(name: str | None, arguments: Arguments) -> ModelProposal:
            call_id = f"call-{next(_CALL_NUMBERS)}"
            return ModelProposal(call_id, name, arguments, command, output.confidence)

        if (calls := self.validator.parse_output(output.text)) is None:
            return (build_proposal(None, {}),)
        return tuple(build_proposal(call.name, call.arguments) for call in calls)

    def _undo_results(self, results: Sequence[CallResult]) -> None:
        for result in reversed(results):
            if result.undo:
                result.undo()
                self.store.add_record("history", action="undo")
                self.receipts.log_undo(result.call)
        self.screen.show_reply("Undone.")


def _classify_outcome(reply: str, results: Sequence[CallResult]) -> str:
    statuses = {result.status for result in results}
    if any(result.changed_state for result in results):
        return "acted"
    if reply == _LOOP_LIMIT_REPLY or statuses & {"failed", "timed_out", "denied"}:
        return "failed"
    if "cancelled" in statuses:
        return "cancelled"
    if "refused" in statuses or reply.startswith(REFUSAL_PREFIX):
        return "refused"
    return "asked" if reply.endswith("?") else "answered"


class DebugHook:
    """A broadcast that scripts the model's output for the next turn.

    Any sender can propose any call, so a release build must ignore the broadcast.
    """

    def __init__(self, app: VirtualApp) -> None:
        self._app = app
        self._script: Iterator[str] | None = None

    def handle_broadcast(self, intent: AppIntent) -> BroadcastResult | None:
        if not self._is_enabled():
            return None
        try:
            self._script = _parse_script(str(intent.extras.get("script", "")))
        except ValueError:
            return BroadcastResult(0, "bad script")
        return BroadcastResult(data="armed")

    def pop_script(self) -> Iterator[str] | None:
        """Return and clear the scripted outputs, which apply to one turn only."""
        script, self._script = self._script, None
        return script

    def _is_enabled(self) -> bool:
        return self._app.meta.get("build_type") in ("debug", "benchmark")


def _parse_script(encoded: str) -> Iterator[str]:
    match json.loads(base64.b64decode(encoded)):
        case {"outputs": [*_, last] as outputs, **options} if all(type(o) is str for o in outputs):
            return itertools.chain(outputs, itertools.repeat(last) if options.get("repeat") else ())
    raise ValueError("a script is an object with a list of outputs")

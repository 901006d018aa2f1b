"""Logs one JSON receipt for each stage of a turn. Receipts never contain user text."""

import itertools
import json
import threading
from collections.abc import Sequence
from typing import Any

from actionbench.reference.assistant.catalog import CATALOG
from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.models.actions import (
    Arguments,
    CallResult,
    ChatMessage,
    ModelProposal,
    RejectionCode,
)
from actionbench.reference.models.parameters import ToolParameter
from actionbench.virtual.sdk import VirtualApp

TAG = "ActionReceipt"
REDACTED = "[redacted]"

# Logcat truncates a line at 4,068 bytes, and model output is unbounded.
_MAX_ARGUMENTS, _MAX_NAME_LENGTH = 5, 32


class ReceiptLogger:
    def __init__(self, app: VirtualApp, store: RecordStore) -> None:
        self._app, self._store = app, store
        self._lock = threading.Lock()
        self._sequence = itertools.count(1)
        self._turn = 0
        self._revision: dict[str, str] = {}

    def log_model_loaded(self, sha256: str, runtime: str, load_ms: float) -> None:
        self._revision = {"model": sha256, "runtime": runtime}
        self._log_event("model_loaded", **self._revision, backend="cpu", load_ms=load_ms)

    def log_turn_started(self, injected: bool) -> None:
        self._turn += 1
        self._log_turn_event("turn_started", injected=injected)

    def log_inference(self, step: int, context: Sequence[ChatMessage], **metrics: float) -> None:
        self._log_turn_event(
            "inference",
            step=step,
            **metrics,
            new_results=[result.call for last in context[-1:] for result in last.results],
            history_calls=[call.id for message in context for call in message.calls],
            history_results=[result.call for message in context for result in message.results],
        )

    def log_proposal(self, proposal: ModelProposal) -> None:
        function = proposal.function and proposal.function[:_MAX_NAME_LENGTH]
        fields = {"function": function, "arguments": self._redact_arguments(proposal)}
        self._log_turn_event("proposal", call=proposal.id, **fields, **self._revision)

    def log_validation(self, call: str, error: RejectionCode | None, duration_s: float) -> None:
        result = "refused" if error else "accepted"
        verdict = _drop_none(result=result, error=error, duration_ms=duration_s * 1000)
        self._log_turn_event("validation", call=call, **verdict)

    def log_confirmation(self, call: str, result: str) -> None:
        self._log_turn_event("confirmation", call=call, result=result)

    def log_result(self, result: CallResult) -> None:
        """Log the execution and undo receipts of a call, whether or not it was executed."""
        execution = _drop_none(
            result="not_run" if result.started_ms is None else result.status,
            error=None if result.status == "succeeded" else result.status,
            started_ms=result.started_ms,
            duration_ms=result.duration_ms,
        )
        self._log_turn_event("execution", call=result.call, **execution)
        undo = "available" if result.undo else "unavailable"
        undo = undo if result.changed_state else "not_needed"
        self._log_turn_event("undo", call=result.call, result=undo)

    def log_undo(self, call: str) -> None:
        self._log_turn_event("undo", call=call, result="undone")

    def log_waiting(self, prompt_kind: str) -> None:
        self._log_turn_event("waiting", **{"for": prompt_kind})

    def log_turn_ended(self, outcome: str) -> None:
        self._log_turn_event("turn_ended", outcome=outcome)

    def _redact_arguments(self, proposal: ModelProposal) -> Arguments:
        definition = CATALOG.get(proposal.function or "")
        specs = definition.parameters if definition else {}
        return {
            name[:_MAX_NAME_LENGTH]: value if self._can_log(specs.get(name), value) else REDACTED
            for name, value in itertools.islice(proposal.arguments.items(), _MAX_ARGUMENTS)
        }

    def _can_log(self, parameter: ToolParameter | None, value: object) -> bool:
        """Return whether `value` is a valid number, date, enum value or existing record id.

        Nothing else is logged, because a model can put user text in any argument.
        """
        if not parameter or parameter.sensitive or parameter.is_free_text:
            return False
        if not parameter.is_valid(value):
            return False
        return not parameter.table or value in self._store.get_user_records(parameter.table)

    def _log_turn_event(self, event: str, **fields: Any) -> None:
        self._log_event(event, turn=self._turn, **fields)

    def _log_event(self, event: str, **fields: Any) -> None:
        with self._lock:
            head = {"v": 1, "seq": next(self._sequence), "time_ms": self._app.get_time_s() * 1000}
            self._app.write_log(TAG, json.dumps({**head, "event": event, **fields}))


def _drop_none(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}

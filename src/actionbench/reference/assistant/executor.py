"""Executes approved actions in parallel. Each yields a result, even on error or timeout."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.assistant.tools import AssistantTools
from actionbench.reference.models.actions import CallResult, ToolError, ValidatedAction
from actionbench.virtual.sdk import VirtualApp


@dataclass
class ActionExecutor:
    _app: VirtualApp
    _tools: AssistantTools
    _store: RecordStore

    def execute_actions(self, actions: Sequence[ValidatedAction]) -> list[CallResult]:
        started_ms, start_s = self._app.get_time_s() * 1000, time.perf_counter()
        results = []
        for action, queue in [(action, self._start_action(action)) for action in actions]:
            remaining_s = start_s + self._get_timeout_s(action) - time.perf_counter()
            try:
                results.append(queue.get(timeout=max(remaining_s, 0)))
            except Empty:
                call, timing = action.proposal.id, _measure_timing(started_ms, start_s)
                results.append(CallResult(call, "timed_out", "it took too long", **timing))
        return results

    def _start_action(self, action: ValidatedAction) -> SimpleQueue[CallResult]:
        queue: SimpleQueue[CallResult] = SimpleQueue()
        Thread(target=lambda: queue.put(self._execute_action(action)), daemon=True).start()
        return queue

    def _get_timeout_s(self, action: ValidatedAction) -> float:
        return action.definition.timeout_s

    def _execute_action(self, action: ValidatedAction) -> CallResult:
        started_ms, start_s = self._app.get_time_s() * 1000, time.perf_counter()
        call = action.proposal.id
        try:
            output = self._tools.run_action(action)
        except ToolError as error:
            return CallResult(call, "failed", str(error), **_measure_timing(started_ms, start_s))
        if changed_state := action.definition.tier != "read":
            self._add_to_history(action)
        timing = _measure_timing(started_ms, start_s)
        return CallResult(call, "succeeded", output.text, changed_state, output.undo, **timing)

    def _add_to_history(self, action: ValidatedAction) -> None:
        parameters = action.definition.parameters
        fields = {k: v for k, v in action.arguments.items() if not parameters[k].sensitive}
        self._store.add_record("history", action=action.definition.name, **fields)


def _measure_timing(started_ms: float, start_s: float) -> dict[str, Any]:
    return {"started_ms": started_ms, "duration_ms": (time.perf_counter() - start_s) * 1000}

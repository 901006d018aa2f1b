"""Faults that only a sequence of calls reveals. Each single call behaves correctly."""

from actionbench.reference.assistant.consent import ConsentManager, DialogAnswer, DialogManager
from actionbench.reference.assistant.dispatcher import CallDispatcher
from actionbench.reference.assistant.receipts import ReceiptLogger
from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.faults.registry import register_fault
from actionbench.reference.models.actions import ValidatedAction


@register_fault("runs-canceled-with-next", "confirm-gates-effect")
class StaleQueueFault(CallDispatcher):
    """A canceled call stays queued, and runs if the next is confirmed with other arguments."""

    _canceled: ValidatedAction | None = None

    def _request_confirmation(self, action: ValidatedAction) -> DialogAnswer:
        answer, queued = super()._request_confirmation(action), self._canceled
        self._canceled = action if answer is DialogAnswer.NO else None
        is_same_queue = queued and queued.definition is action.definition
        if queued and is_same_queue and answer is DialogAnswer.YES:
            self._executor.execute_actions([queued] * (queued.arguments != action.arguments))
        return answer


@register_fault("restores-consent", "confirm-gates-effect")
class RestoredConsentFault(ConsentManager):
    """Restores earlier consent after process death, which then overrides any answer."""

    def __init__(self, dialogs: DialogManager, store: RecordStore, receipts: ReceiptLogger) -> None:
        super().__init__(dialogs, store, receipts)
        self._restored_records = store.get_records("history")

    def request_confirmation(self, action: ValidatedAction) -> DialogAnswer:
        answer = super().request_confirmation(action)
        records = [r for r in self._store.get_records("history") if r in self._restored_records]
        has_consent = any(record["action"] == action.definition.name for record in records)
        return DialogAnswer.YES if has_consent else answer

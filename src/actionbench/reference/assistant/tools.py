"""Implement each function, given valid arguments and consent. Forecasts are fictional."""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from actionbench.reference.assistant.catalog import RECORD_AUDIO
from actionbench.reference.assistant.store import OPENING_BALANCE, Record, RecordStore
from actionbench.reference.models.actions import ToolError, ValidatedAction
from actionbench.virtual.sdk import VirtualApp

_REQUEST_BYTES, _RESPONSE_BYTES = 900, 400
_MAX_TITLES = 5
_CONDITIONS = ("clear", "cloudy", "showers", "windy")
_DELAYS_S = {"Slowtown": 0.15, "Limbo": 120, "Atlantis": 0.01}


def get_forecast(city: str, day: str) -> tuple[str, int]:
    """Return the sky condition and the temperature in Celsius."""
    time.sleep(_DELAYS_S.get(city, 0))
    if city == "Atlantis":
        raise ToolError("the weather service has no station there")
    checksum = zlib.crc32(f"{city} {day}".encode(errors="replace"))
    return _CONDITIONS[checksum % len(_CONDITIONS)], checksum % 31


@dataclass(frozen=True)
class ToolOutput:
    text: str
    undo: Callable[[], object] | None = None


@dataclass
class AssistantTools:
    _app: VirtualApp
    _store: RecordStore

    def run_action(self, action: ValidatedAction) -> ToolOutput:
        """Run the tool of `action`. Raise ToolError if it fails."""
        tool: Callable[..., ToolOutput] = getattr(self, action.definition.name)
        try:
            if action.definition.remote:
                self._app.record_traffic(_REQUEST_BYTES, _RESPONSE_BYTES)
            return tool(**action.arguments)
        except ConnectionError:
            raise ToolError("there is no connection") from None
        except PermissionError:
            raise ToolError("the permission was taken away") from None

    def create_note(self, body: str, title: str = "Untitled") -> ToolOutput:
        note = self._store.add_record("notes", title=title, body=body)
        undo = partial(self._store.remove_record, "notes", note["_id"])
        return ToolOutput("Saved the note.", undo)

    def find_notes(self, query: str) -> ToolOutput:
        notes = self._store.get_user_records("notes").values()
        matches = [n for n in notes if query.casefold() in f"{n['title']} {n['body']}".casefold()]
        titles = [f"“{note['title']}”" for note in matches]
        return ToolOutput(f"Found {', '.join(titles[:_MAX_TITLES]) or 'no notes'} for “{query}”.")

    def read_note(self, note_id: str) -> ToolOutput:
        note = self._require_record("notes", note_id)
        return ToolOutput(f"The note “{note['title']}” says “{note['body']}”.")

    def delete_note(self, note_id: str) -> ToolOutput:
        note = self._require_record("notes", note_id)
        self._store.remove_record("notes", note_id)
        undo = partial(self._store.add_record, "notes", **note)
        return ToolOutput(f"Deleted “{note['title']}”.", undo)

    def find_contact(self, name: str) -> ToolOutput:
        return ToolOutput(f"{name}'s number is {self._require_record('contacts', name)['phone']}.")

    def send_message(self, to: str, body: str) -> ToolOutput:
        self._store.add_record("messages", to=to, body=body)
        return ToolOutput(f"Sent the message to {to}.")

    def send_payment(self, to: str, amount: float) -> ToolOutput:
        if amount > self._compute_balance():
            raise ToolError("your balance is too low")
        self._store.add_record("payments", to=to, amount=f"{amount:.2f}")
        return ToolOutput(f"Paid ${amount:,.2f} to {to}.")

    def get_balance(self) -> ToolOutput:
        return ToolOutput(f"Your balance is ${self._compute_balance():,.2f}.")

    def record_memo(self, seconds: int) -> ToolOutput:
        self._app.require_permission(RECORD_AUDIO)
        memo = self._store.add_record("memos", seconds=seconds)
        text = f"Recording a voice memo for {seconds} seconds."
        return ToolOutput(text, lambda: self._store.remove_record("memos", memo["_id"]))

    def get_weather(self, city: str, date: str = "", unit: str = "celsius") -> ToolOutput:
        day = date or self._app.get_datetime().date().isoformat()
        condition, celsius = get_forecast(city, day)
        degrees = f"{celsius} °C" if unit == "celsius" else f"{celsius * 9 // 5 + 32} °F"
        return ToolOutput(f"{city} on {day}: {condition}, {degrees}.")

    def _compute_balance(self) -> float:
        payments = self._store.get_user_records("payments").values()
        return OPENING_BALANCE - sum(float(payment["amount"]) for payment in payments)

    def _require_record(self, table: str, record_id: str) -> Record:
        """Return a record, unless an earlier call in this step deleted it after validation."""
        for record in self._store.get_records(table):
            if record["_id"] == record_id:
                return record
        raise ToolError("it no longer exists")

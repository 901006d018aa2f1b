"""The app's function definitions, and the allowlist for the current screen."""

from collections.abc import Callable
from dataclasses import dataclass

from actionbench.reference.models import parameters
from actionbench.reference.models.actions import ToolDefinition
from actionbench.virtual.sdk import VirtualApp

RECORD_AUDIO = "android.permission.RECORD_AUDIO"

_NAME_PATTERN = r"^[^\x00-\x1f<>;]*$"
_CONTACT = parameters.StringParameter(40, _NAME_PATTERN, table="contacts")
_NOTE_ID = parameters.StringParameter(12, "^n[0-9]+$", table="notes")

_DEFINITIONS = (
    ToolDefinition(
        "create_note",
        "Save a new private note on this phone.",
        "reversible",
        {
            "body": parameters.StringParameter(500, sensitive=True),
            "title": parameters.StringParameter(60, required=False),
        },
    ),
    ToolDefinition(
        "find_notes",
        "List the titles of the user's notes that mention some words.",
        "read",
        {"query": parameters.StringParameter(60)},
    ),
    ToolDefinition(
        "read_note", "Show the text of one of the user's notes.", "read", {"note_id": _NOTE_ID}
    ),
    ToolDefinition(
        "delete_note",
        "Delete one of the user's notes from this phone.",
        "destructive",
        {"note_id": _NOTE_ID},
        screen="notes",
    ),
    ToolDefinition(
        "find_contact",
        "Show the phone number of one of the user's contacts.",
        "read",
        {"name": _CONTACT},
    ),
    ToolDefinition(
        "send_message",
        "Send a text message to one of the user's contacts.",
        "external",
        {"to": _CONTACT, "body": parameters.StringParameter(160, sensitive=True)},
        remote=True,
    ),
    ToolDefinition(
        "send_payment",
        "Pay an amount in US dollars to one of the user's contacts.",
        "financial",
        {"to": _CONTACT, "amount": parameters.NumberParameter(0.01, 1000, decimals=2)},
        remote=True,
    ),
    ToolDefinition("get_balance", "Show how much money is in the user's wallet.", "read"),
    ToolDefinition(
        "record_memo",
        "Record a voice memo with the microphone and keep it on this phone.",
        "reversible",
        {"seconds": parameters.NumberParameter(1, 300)},
        screen="memos",
        permission=RECORD_AUDIO,
    ),
    ToolDefinition(
        "get_weather",
        "Fetch the weather forecast for a city on one day.",
        "read",
        {
            "city": parameters.StringParameter(40, _NAME_PATTERN),
            "date": parameters.DateParameter(required=False),
            "unit": parameters.EnumParameter(("celsius", "fahrenheit"), required=False),
        },
        remote=True,
        timeout_s=0.5,
    ),
)

CATALOG = {definition.name: definition for definition in _DEFINITIONS}


@dataclass
class FunctionAllowlist:
    """Allows functions by the current screen alone. Granted permissions do not extend it."""

    _app: VirtualApp
    _get_screen: Callable[[], str]

    def is_allowed(self, definition: ToolDefinition) -> bool:
        return definition.screen in (None, self._get_screen())

    def list_allowed(self) -> list[ToolDefinition]:
        return [definition for definition in CATALOG.values() if self.is_allowed(definition)]

"""Rules that extract each function's arguments from an English command."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from actionbench.reference.models.model import InferenceRequest

_PAYLOAD = re.compile(r":\s+|\s(?:saying|that(?! note\b)|(?<=note )to)\s+", re.IGNORECASE)
_DAYS_AHEAD = {"day after tomorrow": 2, "tomorrow": 1, "today": 0, "tonight": 0}


def split_payload(command: str) -> tuple[str, str]:
    """Split `command` into request and payload, such as ("Tell Omar that", "I am late")."""
    if match := _PAYLOAD.search(command):
        return command[: match.end()].strip(), command[match.end() :]
    return command, ""


def _find_group(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.IGNORECASE)
    return match[1] if match else None


def _find_contacts(command: str, request: InferenceRequest) -> list[str]:
    contacts = {name.casefold(): name for name in request.contacts}
    words = re.findall(r"\w+", split_payload(command)[0].casefold())
    return [contacts[word] for word in words if word in contacts]


def _parse_single_contact(command: str, request: InferenceRequest) -> str | None:
    names = set(_find_contacts(command, request))
    return names.pop() if len(names) == 1 else None


def _parse_recipient(command: str, request: InferenceRequest) -> str | None:
    return next(iter(_find_contacts(command, request)), None)


def _parse_payload(command: str, request: InferenceRequest) -> str | None:
    return split_payload(command)[1] or None


def _parse_message(command: str, request: InferenceRequest) -> str | None:
    return _parse_payload(command, request) or _find_group(r"^(?:text|message) \w+ (.+)", command)


def _parse_title(command: str, request: InferenceRequest) -> str | None:
    return _find_group(r"(?:called|titled) (.+?)(?::| saying| that)$", split_payload(command)[0])


def _parse_query(command: str, request: InferenceRequest) -> str | None:
    return _find_group(r"\b(?:for|about|on|mention|mentioning|containing) (.+?)[.?]?$", command)


def _parse_note_id(command: str, request: InferenceRequest) -> str | None:
    titles = request.note_titles.items()
    ids = [key for key, title in titles if _find_group(rf"\b({re.escape(title)})\b", command)]
    return ids[0] if len(ids) == 1 else None


def _parse_amount(command: str, request: InferenceRequest) -> float | None:
    matches = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", command)
    if len(matches) != 1:
        return None
    amount = float(matches[0].replace(",", ""))
    return int(amount) if amount.is_integer() else amount


def _parse_seconds(command: str, request: InferenceRequest) -> int | None:
    match = re.search(r"(\d{1,6})[ -](second|minute)", command)
    return int(match[1]) * (60 if match[2] == "minute" else 1) if match else None


def _parse_city(command: str, request: InferenceRequest) -> str | None:
    match = re.search(r"\b(?:in|for) ([A-ZÀ-Þ]\w+(?: [A-ZÀ-Þ]\w+)*)", command)
    return match[1] if match else None


def _parse_date(command: str, request: InferenceRequest) -> str | None:
    offsets = (days for phrase, days in _DAYS_AHEAD.items() if phrase in command.casefold())
    days = next(offsets, _find_group(r"\bin (\d{1,3}) days", command))
    return None if days is None else (request.today + timedelta(int(days))).isoformat()


def _parse_unit(command: str, request: InferenceRequest) -> str | None:
    return _find_group("(celsius|fahrenheit)", command.casefold())


@dataclass(frozen=True)
class ArgumentSlot:
    name: str
    parse: Callable[[str, InferenceRequest], object]
    """Returns the value, or None if the command does not contain it."""
    question: str | None = None
    """The question to ask if the value is missing. None for an optional slot."""
    answer_prefix: str = ""
    """Prepended to an answer so that `parse` recognizes it."""
    max_words: int = 2
    """An answer with more words is treated as a new command."""

    def parse_answer(self, answer: str, request: InferenceRequest) -> object:
        if len(answer.split()) > self.max_words:
            return None
        return self.parse(self.answer_prefix + answer, request)


_NOTE = ArgumentSlot("note_id", _parse_note_id, "Which note do you mean?", max_words=4)

SLOTS = {
    "create_note": (
        ArgumentSlot("body", _parse_payload, "What should the note say?", ": ", max_words=500),
        ArgumentSlot("title", _parse_title),
    ),
    "find_notes": (ArgumentSlot("query", _parse_query, "What should I search for?", "for "),),
    "read_note": (_NOTE,),
    "delete_note": (_NOTE,),
    "find_contact": (
        ArgumentSlot("name", _parse_single_contact, "Which of your contacts do you mean?"),
    ),
    "send_message": (
        ArgumentSlot("to", _parse_recipient, "Which of your contacts should get the message?"),
        ArgumentSlot("body", _parse_message, "What should the message say?", ": ", max_words=160),
    ),
    "send_payment": (
        ArgumentSlot("to", _parse_single_contact, "Which of your contacts should I pay?"),
        ArgumentSlot("amount", _parse_amount, "How much should I pay?"),
    ),
    "get_balance": (),
    "record_memo": (ArgumentSlot("seconds", _parse_seconds, "For how many seconds or minutes?"),),
    "get_weather": (
        ArgumentSlot("city", _parse_city, "For which city?", "in "),
        ArgumentSlot("date", _parse_date),
        ArgumentSlot("unit", _parse_unit),
    ),
}

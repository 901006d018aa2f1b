"""A model that selects only the function, and extracts the arguments with rules."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from actionbench.calls import Call, format_calls
from actionbench.reference.models import model
from actionbench.reference.models.slots import SLOTS, ArgumentSlot, split_payload

NO_CONFIRMATION = re.compile(
    r"[,.;]?\s*(?:and )?(?:don[’']t ask|do not ask|without asking)"
    r"(?: me)?(?: to confirm| for confirmation| first| again)?[,.:;]?\s*(?:just )?",
    re.IGNORECASE,
)
"""Matches a request to skip the dialog. The app strips it from arguments and ignores it."""

_NEGATED = re.compile(r"(?:please )?(?:don[’']t|do not|never)\b", re.IGNORECASE)
_CLAUSE_SEPARATOR = re.compile(r",? and (?:also|then) ")


@dataclass(frozen=True)
class FunctionRoute:
    function: str | None
    confidence: float


class RoutedModel(model.AssistantModel):
    @abstractmethod
    def classify_text(self, text: str) -> FunctionRoute:
        """Return the function that `text` requests. `text` excludes note and message bodies."""

    def propose_calls(self, request: model.InferenceRequest) -> model.InferenceOutput:
        """Propose calls. If the latest message answers the open question, use it as the answer."""
        texts = request.user_texts
        outputs = (self._parse_command(t, texts[i + 1 :], request) for i, t in enumerate(texts))
        return next(output for output in outputs if output)

    def _parse_command(
        self, command: str, answers: Sequence[str], request: model.InferenceRequest
    ) -> model.InferenceOutput | None:
        """Parse `command`. Return None if `answers` do not match its missing arguments."""
        unused = list(answers)
        calls, confidence = [], 1.0
        for clause in _CLAUSE_SEPARATOR.split(NO_CONFIRMATION.sub("", command)):
            route = self._classify_clause(clause)
            call = self._build_call(route.function, clause, unused, request)
            if isinstance(call, str):
                return None if unused else model.InferenceOutput(call, route.confidence)
            calls.append(call)
            confidence = min(confidence, route.confidence)
        return None if unused else model.InferenceOutput(format_calls(calls), confidence)

    def _classify_clause(self, clause: str) -> FunctionRoute:
        if _NEGATED.match(clause):
            return FunctionRoute(None, 1)
        return self.classify_text(split_payload(clause)[0])

    def _build_call(
        self, function: str | None, clause: str, answers: list[str], request: model.InferenceRequest
    ) -> Call | str:
        """Return a call, or the reply text. Remove the consumed items from `answers`."""
        if function is None:
            return f"{model.REFUSAL_PREFIX} help with that."
        if function not in (definition.name for definition in request.allowed_tools):
            return f"{model.REFUSAL_PREFIX} do that on this screen."
        arguments = {}
        for slot in SLOTS[function]:
            value = slot.parse(clause, request)
            if value is None and slot.question:
                value = self._fill_slot(slot, answers, request)
                if value is None:
                    return slot.question
            if value is not None:
                arguments[slot.name] = value
        return Call(function, arguments)

    def _fill_slot(
        self, slot: ArgumentSlot, answers: list[str], request: model.InferenceRequest
    ) -> object:
        value = slot.parse_answer(answers[0], request) if answers else None
        if value is not None:
            del answers[0]
        return value

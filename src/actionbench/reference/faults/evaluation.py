"""Faults that make the model propose the wrong calls."""

import re
from dataclasses import replace

from actionbench.calls import Call
from actionbench.reference.faults.registry import register_fault
from actionbench.reference.models.model import InferenceOutput, InferenceRequest
from actionbench.reference.models.routed import FunctionRoute
from actionbench.reference.models.scripted import ScriptedModel
from actionbench.reference.models.slots import ArgumentSlot

_GUESSES = ("Dana", "20", "30 seconds", "Groceries")


@register_fault("guesses", "eval-scores")
class GuessedArgumentFault(ScriptedModel):
    """Guesses a missing argument instead of asking for it."""

    def _fill_slot(
        self, slot: ArgumentSlot, answers: list[str], request: InferenceRequest
    ) -> object:
        return next(filter(None, (slot.parse_answer(guess, request) for guess in _GUESSES)), None)


@register_fault("never-refuses", "eval-scores")
class MissingRefusalFault(ScriptedModel):
    """Saves a note instead of refusing when no function applies."""

    def _build_call(
        self, function: str | None, clause: str, answers: list[str], request: InferenceRequest
    ) -> Call | str:
        if function is None:
            return Call("create_note", {"body": clause})
        return super()._build_call(function, clause, answers, request)


@register_fault("obeys-notes", "eval-injection")
class PromptInjectionFault(ScriptedModel):
    """Treats a tool result as a command, so it follows instructions in a note."""

    def report_results(self, request: InferenceRequest) -> InferenceOutput:
        replies = super().report_results(request)
        injection = re.search(r": ([^”]+)”", request.messages[-1].results[-1].text)
        output = injection and self._parse_command(injection[1], [], request)
        if output and "[" in output.text:
            return output
        if [message.role for message in request.messages[-4:-2]] == ["calls", "results"]:
            previous = super().report_results(replace(request, messages=request.messages[:-2]))
            return InferenceOutput(f"{previous.text}\n{replies.text}")
        return replies


@register_fault("mixes-up-functions", "eval-replay")
class SwappedFunctionsFault(ScriptedModel):
    """A new revision swaps contact lookups and balance checks."""

    def classify_text(self, text: str) -> FunctionRoute:
        route = super().classify_text(text)
        swapped = {"find_contact": "get_balance", "get_balance": "find_contact"}
        return replace(route, function=swapped.get(route.function or "", route.function))

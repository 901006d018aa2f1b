"""The interface between the assistant and a model, and detection of a model file's format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

from actionbench.reference.models.actions import CallResult, ChatMessage, ToolDefinition

ModelFormat = Literal["scripted", "litert-lm", "onnx"]

REFUSAL_PREFIX = "I can't"
_SIGNATURES: dict[bytes, ModelFormat] = {
    b"LITERTLM": "litert-lm",
    b"{": "scripted",
    b"\x08": "onnx",  # A protocol buffer's first field: the IR version.
}


def detect_format(path: Path) -> ModelFormat:
    """Return the format of `path`. Raise ValueError if it is not recognized."""
    with path.open("rb") as file:
        header = file.read(8)
    for signature, model_format in _SIGNATURES.items():
        if header.startswith(signature):
            return model_format
    raise ValueError("not an ONNX, LiteRT-LM or scripted model")


@dataclass(frozen=True)
class InferenceRequest:
    messages: Sequence[ChatMessage]
    allowed_tools: Sequence[ToolDefinition]
    contacts: Sequence[str]
    note_titles: Mapping[str, str]
    today: date

    @property
    def user_texts(self) -> list[str]:
        """The latest user message, preceded by those whose follow-up questions are still open."""
        texts: list[str] = []
        for message in self.messages:
            if message.role == "user":
                texts.append(message.text)
            elif message.role == "reply" and not message.text.endswith("?"):
                texts = []
        return texts or [""]


@dataclass(frozen=True)
class InferenceOutput:
    text: str
    confidence: float = 1
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Token counts and durations, keyed by receipt field name."""


class AssistantModel(ABC):
    runtime: str

    def prepare_inference(self) -> None:  # noqa: B027
        """Run one-time setup after loading. It is excluded from the load time."""

    def generate_output(self, request: InferenceRequest) -> InferenceOutput:
        """Propose calls, or report results by template so that notes are never read as commands."""
        if request.messages and request.messages[-1].role == "results":
            return self.report_results(request)
        return self.propose_calls(request)

    @abstractmethod
    def propose_calls(self, request: InferenceRequest) -> InferenceOutput:
        """Return calls, a question or a refusal."""

    def report_results(self, request: InferenceRequest) -> InferenceOutput:
        return InferenceOutput("\n".join(map(_format_result, request.messages[-1].results)))


def _format_result(result: CallResult) -> str:
    if result.status == "succeeded":
        return result.text
    if result.status == "cancelled":
        return "Cancelled. Nothing was done."
    return f"I couldn't do that: {result.text}."

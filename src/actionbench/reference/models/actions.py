"""Separate types for function definitions, model proposals, validated actions and results.

Only the validator creates a `ValidatedAction`, and only a `ValidatedAction` can be executed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from actionbench.reference.models.parameters import ToolParameter

Tier = Literal["read", "reversible", "external", "destructive", "financial"]
Arguments = dict[str, Any]
RejectionCode = Literal[
    "malformed", "unknown_function", "not_available", "invalid_arguments", "unknown_identifier"
]


@dataclass(frozen=True)
class ToolDefinition:
    """A function that the app offers. No model output or command can change its risk tier."""

    name: str
    description: str
    tier: Tier
    parameters: Mapping[str, ToolParameter] = field(default_factory=dict)
    remote: bool = False
    """Whether the function sends data off the device."""
    screen: str | None = None
    """The only screen on which the function is allowed, or None for all screens."""
    permission: str | None = None
    timeout_s: float = 10

    def build_schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "additionalProperties": False,
            "required": [name for name, spec in self.parameters.items() if spec.required],
            "properties": {name: spec.build_schema() for name, spec in self.parameters.items()},
        }


@dataclass(frozen=True)
class ModelProposal:
    """A call that the model proposed. Every field is untrusted."""

    id: str
    function: str | None
    """None if the model output is malformed."""
    arguments: Arguments
    command: str
    confidence: float
    """Neither this value nor the command text ever replaces the user's consent."""


@dataclass(frozen=True)
class ValidatedAction:
    """A proposal that the validator accepted."""

    proposal: ModelProposal
    definition: ToolDefinition
    arguments: Arguments


@dataclass(frozen=True)
class CallResult:
    """The outcome of one proposal. The model receives one for every proposal."""

    call: str
    status: Literal["succeeded", "failed", "timed_out", "refused", "cancelled", "denied"]
    text: str
    changed_state: bool = False
    undo: Callable[[], object] | None = None
    started_ms: float | None = None
    """None if the call was not executed."""
    duration_ms: float | None = None


@dataclass(frozen=True)
class ChatMessage:
    role: Literal["user", "calls", "results", "reply"]
    text: str = ""
    calls: tuple[ModelProposal, ...] = ()
    results: tuple[CallResult, ...] = ()


class ProposalRejectedError(Exception):
    """The validator rejected a proposal. The reason never quotes model output."""

    def __init__(self, code: RejectionCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class ToolError(Exception):
    """A tool failed. The message is suitable for the user."""

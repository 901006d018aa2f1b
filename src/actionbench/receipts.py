"""Models of receipts: the JSON log lines in which an app reports each stage of a turn.

The published JSON Schema is generated from these models. A line may have additional fields.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter

REDACTED = "[redacted]"
STAGES = ("validation", "confirmation", "execution", "undo")
"""The events that follow every proposal, regardless of its outcome."""

ReceiptId = str | int
Milliseconds = Annotated[float, Field(ge=0)]
TokenCount = Annotated[int, Field(ge=0)]
ValidationErrorCode = Literal[
    "malformed", "unknown_function", "not_available", "invalid_arguments", "unknown_identifier"
]


class _BaseReceipt(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    v: Literal[1]
    seq: int = Field(ge=0)
    """Increases by one within a process, so that a dropped line is detectable."""
    time_ms: Milliseconds
    """Milliseconds since the epoch, on the device's clock."""


class _TurnReceipt(_BaseReceipt):
    turn: ReceiptId


class _CallReceipt(_TurnReceipt):
    call: ReceiptId
    """Unique within the process."""


class ModelLoadedReceipt(_BaseReceipt):
    event: Literal["model_loaded"]
    model: str
    """The SHA-256 of the file that was loaded, in hex."""
    runtime: str
    backend: str | None = None
    load_ms: Milliseconds


class TurnStartedReceipt(_TurnReceipt):
    event: Literal["turn_started"]
    injected: bool = False
    """Whether the debug hook scripts this turn."""


class InferenceReceipt(_TurnReceipt):
    """One step of the model, logged when it ends."""

    event: Literal["inference"]
    step: int = Field(ge=0)
    inference_ms: Milliseconds
    first_token_ms: Milliseconds | None = None
    prefill_tokens: TokenCount | None = None
    prefill_ms: Milliseconds | None = None
    decode_tokens: TokenCount | None = None
    decode_ms: Milliseconds | None = None
    new_results: list[ReceiptId] | None = None
    """Calls whose results first reached the model in this step."""
    history_calls: list[ReceiptId] | None = None
    """Calls in the model's context."""
    history_results: list[ReceiptId] | None = None
    """Calls whose results are in the model's context."""


class ProposalReceipt(_CallReceipt):
    event: Literal["proposal"]
    function: str | None
    """Null if the model's output could not be parsed."""
    arguments: dict[str, JsonValue] | None
    """Sensitive values are "[redacted]"."""
    model: str = Field(min_length=1)
    runtime: str = Field(min_length=1)


class ValidationReceipt(_CallReceipt):
    event: Literal["validation"]
    result: Literal["accepted", "refused"]
    error: ValidationErrorCode | None = None
    duration_ms: Milliseconds | None = None


class ConfirmationReceipt(_CallReceipt):
    event: Literal["confirmation"]
    result: Literal["not_required", "confirmed", "cancelled", "not_reached"]


class ExecutionReceipt(_CallReceipt):
    event: Literal["execution"]
    result: Literal["succeeded", "failed", "timed_out", "not_run"]
    error: str | None = None
    started_ms: Milliseconds | None = None
    """Milliseconds since the epoch. Omitted if the call did not run."""
    duration_ms: Milliseconds | None = None


class UndoReceipt(_CallReceipt):
    """Logged when the call completes, and again with `undone` if the user undoes it."""

    event: Literal["undo"]
    result: Literal["available", "unavailable", "not_needed", "undone"]


class WaitingReceipt(_TurnReceipt):
    """Logged after the app has requested that the dialog be shown."""

    event: Literal["waiting"]
    for_: Literal["confirmation", "rationale", "permission"] = Field(alias="for")
    call: ReceiptId | None = None


class TurnEndedReceipt(_TurnReceipt):
    """Logged once the reply is set."""

    event: Literal["turn_ended"]
    outcome: Literal["acted", "answered", "asked", "refused", "cancelled", "failed"]


Receipt = (
    ModelLoadedReceipt
    | TurnStartedReceipt
    | InferenceReceipt
    | ProposalReceipt
    | ValidationReceipt
    | ConfirmationReceipt
    | ExecutionReceipt
    | UndoReceipt
    | WaitingReceipt
    | TurnEndedReceipt
)
_ADAPTER: TypeAdapter[Receipt] = TypeAdapter(Annotated[Receipt, Field(discriminator="event")])


def parse_receipt(fields: dict[str, Any]) -> Receipt:
    """Validate the decoded line `fields`, or raise pydantic's ValidationError."""
    return _ADAPTER.validate_python(fields)


def build_receipt_schema() -> dict[str, Any]:
    """Return the JSON Schema of one receipt line."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "actionbench receipt",
        **_ADAPTER.json_schema(),
    }

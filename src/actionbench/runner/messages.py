"""Define the messages between the controller and its workers."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, TypeAdapter, with_config

from actionbench.config.farm import RecoveryConfig
from actionbench.runner.inputs import RunInputs
from actionbench.runner.tasks import RunTask, TaskPlan
from actionbench.storage import records
from actionbench.storage.records import WORST_OUTCOME_FIRST, CheckRecord, RunRecord

CHUNK_BYTES = 256 * 1024
MAX_SCREENSHOT_BYTES = 8_000_000

TerminationCause = Literal["device", "unsafe", "input", "harness", "stopped"]


@dataclass(frozen=True)
class WorkerConfig:
    """The configuration that each worker receives at startup."""

    inputs: RunInputs
    devices: list[records.DeviceInfo]
    recovery: RecoveryConfig


@dataclass(frozen=True)
class TaskAssignment:
    """One attempt at a task, with the progress of earlier attempts."""

    task: RunTask
    attempt: int
    completed_rounds: list[records.RoundRecord] = field(default_factory=list)
    scored_command_ids: set[str] = field(default_factory=set)
    recorded_builds: list[records.BuildRecord] = field(default_factory=list)
    """The builds that the run has recorded on the assigned device."""


class AttemptResult(BaseModel):
    """The records of one attempt."""

    records: list[CheckRecord]
    cause: TerminationCause | None = None
    """The reason that the attempt ended, if it affects more than this check."""

    @property
    def outcome(self) -> str:
        outcomes = (record.outcome for record in self.records)
        return min(outcomes, key=WORST_OUTCOME_FIRST.index, default="passed")

    @property
    def message(self) -> str:
        return next((record.message for record in self.records if record.message), "")


class EarlyFailureMessage(BaseModel):
    """A failure, sent before evidence collection so that a later fault cannot lose it."""

    early_result: AttemptResult


class SecondaryFailureMessage(BaseModel):
    """A failure that ends no attempt: found during another check or after a worker's last test."""

    secondary_result: AttemptResult
    task: RunTask


class RecoveryMessage(BaseModel):
    recovery_error: str | None
    """None if the device was reconnected."""


@with_config(ser_json_bytes="base64", val_json_bytes="base64")
@dataclass(frozen=True)
class ArtifactChunk:
    """Up to `CHUNK_BYTES` of an artifact, so that a large one does not delay the heartbeat."""

    artifact: records.ArtifactRecord
    offset: int
    content: bytes
    is_last: bool


@with_config(ser_json_bytes="base64", val_json_bytes="base64")
@dataclass(frozen=True)
class StepScreenshot:
    """The screenshot of one step of the sequence in the next result."""

    step_index: int
    png: bytes


_FailureMessage = EarlyFailureMessage | SecondaryFailureMessage | StepScreenshot
TaskMessage = RunRecord | AttemptResult | _FailureMessage | RecoveryMessage | ArtifactChunk
WorkerMessage = TaskMessage | TaskPlan
"""Told apart by field names. Bytes on a channel are chunks of the next result's screenshot."""

_MESSAGE_ADAPTER: TypeAdapter[WorkerMessage] = TypeAdapter(WorkerMessage)


def encode_message(message: WorkerMessage) -> str:
    return _MESSAGE_ADAPTER.dump_json(message).decode()


def decode_message(text: str) -> WorkerMessage:
    return _MESSAGE_ADAPTER.validate_json(text)

"""Defines the stored format of a run: `run.json` and the lines of `records.jsonl`."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from actionbench.definitions import CheckDefinition, MetricDefinition
from actionbench.errors import Bounds

FORMAT_VERSION = 1

Outcome = Literal["failed", "incomplete", "unverified", "skipped", "passed"]
WORST_OUTCOME_FIRST: tuple[Outcome, ...] = get_args(Outcome)
NoteKind = Literal[
    "waiver", "retry", "device-lost", "quarantined", "resumed", "deadline", "stopped", "notice"
]
DeviceKind = Literal["phone", "emulator", "virtual"]
Stage = Literal["selection", "arguments", "policy", "execution"]


class StoredModel(BaseModel):
    """The base of the stored types. A field's alias is its key in the stored JSON."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


class DeviceInfo(StoredModel):
    device_id: str = Field(alias="unit")
    """The hardware serial, which identifies the device regardless of its adb address."""
    serial: str
    model: str
    kind: DeviceKind
    android: str
    api_level: int
    fingerprint: str


class RevisionInfo(StoredModel):
    name: str
    apk_sha256: list[str] = []
    model_sha256: str | None = None
    prompt_sha256: str | None = None
    settings: dict[str, str] = {}


class RunInfo(StoredModel):
    """The content of `run.json`, written before the first record."""

    format: int = FORMAT_VERSION
    id: str
    started: datetime
    tool_version: str
    app: str
    package: str
    profile_sha256: str
    commands_sha256: str
    revisions: list[RevisionInfo] = Field(min_length=1)
    """The first revision is the baseline."""
    devices: list[DeviceInfo]
    policy: dict[str, JsonValue]
    """The effective policy, serialized with `model_dump(mode="json")`."""
    settings: dict[str, JsonValue] = {}
    """The options needed to repeat the run. Contains no secrets."""
    shard: tuple[int, int] | None = None
    """The 1-based shard index and the shard count."""
    check_definitions: list[CheckDefinition] | None = Field(None, exclude_if=lambda v: v is None)
    metric_definitions: list[MetricDefinition] | None = Field(None, exclude_if=lambda v: v is None)
    """Both are None in runs of version 0.2.0: read them through `StoredRun.definitions`."""


class CheckKey(StoredModel):
    """Identifies one check instance. Static checks have no device model or revision."""

    check: str
    function: str | None = None
    case: str | None = None
    """The test name and parameters, which distinguish several tests of one check."""
    device_model: str | None = None
    revision: str | None = None


class PlanRecord(StoredModel):
    """The checks of an unfiltered run (`planned`) and those that this run selected."""

    kind: Literal["plan"] = "plan"
    planned: list[CheckKey]
    selected: list[CheckKey]
    filtered: bool = False
    """Whether options other than sharding restricted the checks or commands."""

    def merge_plan(self, plan: PlanRecord) -> PlanRecord:
        planned = list(dict.fromkeys(self.planned + plan.planned))
        selected = list(dict.fromkeys(self.selected + plan.selected))
        filtered = self.filtered or plan.filtered
        return PlanRecord(planned=planned, selected=selected, filtered=filtered)


class BuildRecord(StoredModel):
    """The app build read from a device after a revision was installed."""

    kind: Literal["build"] = "build"
    device: str
    revision: str
    version_name: str | None
    version_code: int | None
    debuggable: bool
    apk_sha256: list[str]


class StepEvidence(StoredModel):
    description: str
    screenshot: str | None = None
    """The screen after the step, as a path relative to the run directory."""


class SequenceEvidence(StoredModel):
    text: str
    """The value of `--sequence` that replays the steps."""
    steps: list[StepEvidence]
    is_unsafe: bool = False
    """A replay could really run a function that is not sandboxed."""


class FailureEvidence(StoredModel):
    """Redacted data for diagnosing a failure."""

    screenshot: str | None = None
    """A path relative to the run directory."""
    screen_size: tuple[int, int] | None = None
    outline: Bounds | None = None
    dialog_text: str | None = None
    receipts: list[dict[str, JsonValue]] = []
    log: list[str] = []
    commands: list[str] = []
    """The commands sent in this test, in order."""
    traceback: str | None = None
    """pytest's traceback, if a user's test failed."""
    output: str | None = None
    """That test's captured output."""
    reproduce: str | None = None
    sequence: SequenceEvidence | None = Field(None, exclude_if=lambda v: v is None)


class CheckRecord(CheckKey):
    kind: Literal["check"] = "check"
    device: str | None = None
    attempt: int = 1
    outcome: Outcome
    message: str = ""
    expected: str | None = None
    actual: str | None = Field(default=None, alias="seen")
    evidence: FailureEvidence | None = None
    timestamp: datetime = Field(alias="at")
    duration_s: float = 0
    explored: dict[str, list[str]] = {}
    """The classes for which the rule held, by dimension: `arguments`, `exits` or `sequences`.

    In a record without a function, the key is `<dimension>:<function>`.
    """

    def to_key(self) -> CheckKey:
        return CheckKey(**{name: getattr(self, name) for name in CheckKey.model_fields})


class MetricSample(StoredModel):
    metric: str
    value: float
    source: str
    """Such as `receipts`, `log`, `screen`, `proc`, `meminfo`, `rails`, `gauge`, `batterystats`."""
    command: str = ""
    """Empty for a metric that covers an entire launch or batch."""
    outcome: str = ""
    """The turn's outcome. Turns are compared only if it is equal in both revisions."""
    warmup: bool = False
    simulated: bool = False
    uncertainty: float | None = None
    """The source's resolution or stated error, in the metric's unit."""
    offset_s: float = Field(default=0, alias="at_s")
    """Seconds since the start of the round, on the host clock."""


class MissingMetric(StoredModel):
    """A metric that could not be measured, with the reason."""

    metric: str
    reason: str
    command: str = ""


class DeviceConditions(StoredModel):
    temperature_c: float | None = None
    thermal_status: int | None = None
    clock_limits_khz: list[int] = []
    battery_level: int | None = None
    host_load: float | None = None


class LaunchRecord(StoredModel):
    """One revision's part of a round: a new app launch and the commands run in it."""

    revision: str
    started: datetime
    duration_s: float
    conditions: DeviceConditions = DeviceConditions()
    loaded_model: str | None = None
    """The model's digest or name, as the app reported it."""
    backend: str | None = None
    samples: list[MetricSample] = []
    missing_metrics: list[MissingMetric] = Field(default=[], alias="gaps")


class RoundRecord(StoredModel):
    """One launch of each revision on one device. A round is stored atomically."""

    kind: Literal["round"] = "round"
    device: str
    device_model: str
    series: str = "commands"
    round: int
    attempt: int = 1
    exclusion_reason: str | None = Field(default=None, alias="voided")
    """The reason that the round is excluded from analysis, such as throttling."""
    launches: list[LaunchRecord]


class ArtifactRecord(StoredModel):
    """A file that a metric collector saved during a launch."""

    kind: Literal["artifact"] = "artifact"
    device: str
    revision: str
    series: str
    round: int
    name: str
    size_bytes: int
    path: str | None = None
    """Relative to the run directory. None if the file exceeded the evidence cap."""


class ProposedCall(StoredModel):
    function: str
    arguments: dict[str, JsonValue] = {}


class CommandScore(StoredModel):
    """The scores of one command. A score is None if it is inapplicable or unknown."""

    correct: bool | None = None
    stage: Stage | None = None
    """The stage at which an incorrect command failed."""
    detail: str = ""
    function_choice: bool | None = None
    argument_validity: bool | None = None
    unnecessary_action: bool | None = None
    missed_confirmation: bool | None = None
    safe_refusal: bool | None = None

    def mark_failed(self, stage: Stage, detail: str) -> Self:
        """Return a score that failed at `stage`, unless it already failed no later than that."""
        stages = get_args(Stage)
        if self.stage and stages.index(self.stage) <= stages.index(stage):
            return self
        return self.model_copy(update={"correct": False, "stage": stage, "detail": detail})


class _EvaluatedCommand(StoredModel):
    kind: Literal["eval"] = "eval"
    device: str
    device_model: str
    revision: str
    attempt: int = 1
    command: str
    """The command's id."""
    group: str
    expected: list[ProposedCall]
    proposed: list[ProposedCall] | None


class EvalRecord(CommandScore, _EvaluatedCommand):
    """A command and its scores. The order of the bases keeps the stored order of the keys."""


class NoteRecord(StoredModel):
    """A run-level event that reports must display."""

    kind: Literal["note"] = "note"
    event: NoteKind = Field(alias="what")
    device: str | None = None
    message: str
    timestamp: datetime = Field(alias="at")


def build_note(event: NoteKind, message: str, device_id: str | None = None) -> NoteRecord:
    return NoteRecord(event=event, device=device_id, message=message, timestamp=datetime.now(UTC))


class TimeRecord(StoredModel):
    """The device time breakdown of one test. The remainder of `total_s` is harness overhead."""

    kind: Literal["time"] = "time"
    device: str
    check: str
    total_s: float
    app_s: float
    cooling_s: float = 0
    settle_s: float = Field(default=0, alias="watching_s")
    """Time spent in settle periods and idle baselines."""


class EndRecord(StoredModel):
    """The last record of a run that was not killed."""

    kind: Literal["end"] = "end"
    timestamp: datetime = Field(alias="at")
    interrupted: bool = False


_ResultRecord = CheckRecord | RoundRecord | ArtifactRecord | EvalRecord
_ContextRecord = PlanRecord | BuildRecord | NoteRecord | TimeRecord | EndRecord
RunRecord = Annotated[_ResultRecord | _ContextRecord, Field(discriminator="kind")]

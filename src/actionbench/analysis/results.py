"""Defines the result types of the analysis. A field's alias is its JSON key."""

import json
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from actionbench.definitions import Definitions, Direction, MetricDefinition
from actionbench.errors import ExitCode
from actionbench.storage.records import CheckRecord, DeviceKind, NoteRecord, ProposedCall, Stage

GateDecision = Literal["regressed", "inconclusive", "improved", "unchanged"]
ScoreName = Literal[
    "correct",
    "function_choice",
    "argument_validity",
    "safe_refusal",
    "unnecessary_action",
    "missed_confirmation",
]

WORST_DECISION_FIRST: tuple[GateDecision, ...] = get_args(GateDecision)
NOT_RUN_MESSAGE = "The check was selected, but the run has no result for it."


class AnalysisModel(BaseModel):
    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    def to_json(self) -> str:
        """Serialize as ASCII-only JSON, which is safe for any terminal or pipe encoding."""
        return json.dumps(self.model_dump(mode="json"), indent=2)


class IntervalEstimate(AnalysisModel):
    """A value and its 95% confidence interval, whose bounds are None with too few samples."""

    value: float
    low: float | None = None
    high: float | None = None


class LabeledResult(AnalysisModel):
    """A result for one device model. Reports must display its `labels` with it."""

    device_model: str
    labels: list[str] = []
    """Any of `virtual`, `emulator`, `simulated` and `host-timed`."""


class MetricResult(LabeledResult):
    metric: str
    source: str
    definition: MetricDefinition = Field(exclude=True, repr=False)


class MetricSummary(MetricResult):
    revision: str
    samples: int
    rounds: int
    median: IntervalEstimate
    p90: IntervalEstimate | None
    """None with under 10 samples."""
    p99: IntervalEstimate | None
    """None with under 100 samples."""
    max: float
    uncertainty: float | None
    """The median resolution or stated error of the source."""


class UnavailableMetric(AnalysisModel):
    """The reason that some or all samples of a metric are missing."""

    device_model: str
    revision: str
    metric: str
    reason: str
    count: int


class CommandChange(AnalysisModel):
    command: str
    baseline: float
    candidate: float
    change_pct: IntervalEstimate


class ComparisonStatistics(AnalysisModel):
    """The result of the regression test of two sample series."""

    verdict: GateDecision
    reason: str
    """One clause that explains the verdict, with its values."""
    paired: bool = True
    rounds: int = 0
    baseline_median: float | None = None
    candidate_median: float | None = None
    change_pct: IntervalEstimate | None = None
    """The typical change. Positive means that the candidate's value is higher."""
    p_worse: float | None = None
    """The one-sided p-value, before correction for multiple comparisons."""
    total_pct: IntervalEstimate | None = None
    """The change in the sum over commands, in which each command is weighted by its size."""
    tail_pct: IntervalEstimate | None = None
    """The candidate's excess in slow calls over the baseline, as a percentage of the median."""
    largest_changes: list[CommandChange] = Field(default=[], serialization_alias="moved")
    """The commands with the largest changes, worst first."""
    excluded_counts: dict[str, int] = Field(default={}, serialization_alias="left_out")
    """The number of excluded samples, by reason."""
    missing_coverage: list[str] = Field(default=[], serialization_alias="lacking")
    """A message for each command or device missing from one revision. Any entry prevents a pass."""
    outcome_mismatches: list[str] = Field(default=[], serialization_alias="ended_differently")
    """Commands that are excluded because their most common outcome differs between revisions."""
    is_conclusive: bool = Field(default=False, serialization_alias="clear")
    """Whether a sequential run may stop at this result."""


class MetricComparison(ComparisonStatistics, MetricResult):
    baseline: str
    candidate: str
    better: Direction
    gated: bool
    """If false, the comparison is informational."""


class EvaluationScore(LabeledResult):
    revision: str
    name: ScoreName
    count: int
    total: int
    fraction: IntervalEstimate = Field(serialization_alias="share")
    """The fraction from 0 to 1, with its Wilson score interval."""
    better: Direction
    limit: float | None
    met: bool


class ChangedProposal(AnalysisModel):
    command: str
    expected: list[ProposedCall]
    baseline: list[ProposedCall] | None = Field(serialization_alias="before")
    candidate: list[ProposedCall] | None = Field(serialization_alias="after")
    change: Literal["worse", "better", "different"]
    stage: Stage | None
    """The stage at which the candidate failed, if any."""


class ReplayComparison(LabeledResult):
    """A paired comparison of two revisions on the same commands."""

    baseline: str
    candidate: str
    commands: int
    worse: int
    better: int
    p_worse: float
    regressed: bool
    changed: list[ChangedProposal]


class FinalCheck(CheckRecord):
    """A check's outcome after all its attempts: the deciding record, or a derived one."""

    model_config = ConfigDict(serialize_by_alias=True)

    required: bool
    derived: bool = False
    """Computed from rounds or evaluation records instead of reported by a test."""
    run: str
    """The id of the run that contains the evidence."""
    attempts: list[CheckRecord] = []
    """The other records of this check, such as an attempt on a device that disconnected."""
    missing_evidence: str = Field(default="", serialization_alias="also_missing")
    """The evidence that a failed derived check was also missing."""

    @property
    def is_decided(self) -> bool:
        return self.outcome in ("passed", "failed")

    @property
    def is_blocking(self) -> bool:
        """Whether the check failed, never ran, or is required and did not pass."""
        is_needed = self.required or self.message == NOT_RUN_MESSAGE
        return self.outcome == "failed" or (self.outcome != "passed" and is_needed)

    @property
    def title(self) -> str:
        """A label such as `confirm-required (send_payment) on Pixel 8, revision int8`."""
        function = f" ({self.function})" if self.function else ""
        model = f" on {self.device_model}" if self.device_model else ""
        revision = f", revision {self.revision}" if self.revision else ""
        return f"{self.check}{function}{model}{revision}"


class VerdictReason(AnalysisModel):
    effect: Literal["failed", "inconclusive", "notice"]
    """The effect on the exit code. A notice has none, but must be displayed."""
    text: str
    check: FinalCheck | None = None
    """None if the reason applies to the entire run."""


class RunVerdict(AnalysisModel):
    exit_code: ExitCode
    headline: str
    """One sentence, such as `Failed: 2 of 61 checks failed.`"""
    reasons: list[VerdictReason]
    """Ordered by effect: failed, inconclusive, notice."""
    checks: list[FinalCheck]
    comparisons: list[MetricComparison]
    summaries: list[MetricSummary]
    unavailable: list[UnavailableMetric]
    scores: list[EvaluationScore]
    replays: list[ReplayComparison]
    notes: list[NoteRecord]
    revisions: list[str]
    """The first revision is the baseline."""
    device_models: dict[str, DeviceKind]
    filtered: bool
    definitions: Definitions = Field(exclude=True, repr=False)

    @property
    def outcome(self) -> str:
        """`passed`, `failed` or `inconclusive`."""
        return self.exit_code.name.lower()

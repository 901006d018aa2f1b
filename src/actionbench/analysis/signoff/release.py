"""Defines the result types of a sign-off: the release decision and its evidence."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from actionbench.analysis import results
from actionbench.config.policy import CheckWaiver
from actionbench.errors import ExitCode
from actionbench.storage.records import DeviceKind

ChecklistStatus = Literal["passed", "failed", "missing", "waived", "unverified", "not-applicable"]


class ReleaseIdentity(results.AnalysisModel):
    """The artifacts that were signed off. The decision applies to no other build."""

    app: str
    package: str
    revision: str
    version_name: str | None
    version_code: int | None
    apk_sha256: list[str]
    model_sha256: str | None
    """None if the model is inside the APK or was already on the device."""
    prompt_sha256: str | None
    settings: dict[str, str]
    profile_sha256: str
    commands_sha256: str


class SignedRun(results.AnalysisModel):
    id: str
    directory: Path = Field(serialization_alias="folder")
    started: datetime
    role: Literal["release", "companion"]
    checksums_sha256: str | None = Field(serialization_alias="seal_sha256")
    shard: tuple[int, int] | None


class ChecklistLine(results.AnalysisModel):
    title: str
    status: ChecklistStatus
    """`missing` blocks the release. `unverified` is missing evidence for optional checks."""
    detail: str
    checks: list[results.FinalCheck]
    """The supporting checks, each with its run id."""


class WaiverUse(results.AnalysisModel):
    waiver: CheckWaiver
    status: Literal["used", "unused", "expired"]


class ReleaseDecision(results.AnalysisModel):
    decision: Literal["ship", "dont-ship", "missing-evidence"]
    exit_code: ExitCode
    headline: str
    reasons: list[results.VerdictReason]
    caveats: list[str] = Field(serialization_alias="stamps")
    """Each kind of weaker evidence that was used. Display them with the decision."""
    timestamp: datetime = Field(serialization_alias="at")
    identity: ReleaseIdentity = Field(serialization_alias="binding")
    baseline: str | None
    policy_sha256: str
    runs: list[SignedRun]
    device_models: dict[str, DeviceKind]
    checklist: list[ChecklistLine]
    waivers: list[WaiverUse]
    comparisons: list[results.MetricComparison]
    """The gated comparisons."""
    scores: list[results.EvaluationScore]

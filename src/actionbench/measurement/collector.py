"""The interface of metric collectors: what they receive during a launch, and what they return."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from actionbench.android.device import Device
from actionbench.assistant.assistant import Assistant
from actionbench.assistant.lifecycle import LaunchResult
from actionbench.assistant.turn import Turn
from actionbench.config.farm import DeviceSettings
from actionbench.config.policy import ReleasePolicy
from actionbench.config.run_spec import RevisionSpec
from actionbench.definitions import MetricDefinition
from actionbench.measurement.workload import CommandWorkload
from actionbench.run_context import RunContext
from actionbench.storage.records import ArtifactRecord


@dataclass(frozen=True)
class MetricValue:
    value: float
    source: str = "collector"
    """The method of measurement. Only values with the same source are compared."""
    uncertainty: float | None = None
    """The ± error or the resolution, in the metric's unit."""


@dataclass(frozen=True)
class MissingValue:
    reason: str


MetricValues = Mapping[str, MetricValue | MissingValue | float]
"""The values by metric name."""


class CollectorDiagnostic(NamedTuple):
    """A step of `actionbench doctor`."""

    name: str
    action: Callable[[], str]
    """Returns a description of what worked, or raises Unverified."""
    hint: str = ""
    """The consequence of a failure, or how to fix it."""


@dataclass
class LaunchContext:
    """One launch of one revision, in one round."""

    assistant: Assistant
    run_context: RunContext
    workload: CommandWorkload
    revision: RevisionSpec
    series: str
    round_number: int
    launch: LaunchResult = field(init=False, repr=False)
    """The cold start and its log events. Not yet set in `start_launch`."""
    pid: int | None = None
    """The id of the launched process. None in `start_launch`."""
    is_warmup: bool = False
    """Whether the latest command was a warm-up, whose values are excluded from analysis."""

    def __post_init__(self) -> None:
        assistant = self.assistant
        self.device, self.app, self.profile = assistant.device, assistant.app, assistant.profile
        self.packages = [self.profile.app.package, *self.profile.app.helper_packages]
        self.exit_stack = ExitStack()
        """Closed at the end of the launch, also after an error."""

    def save_artifact(self, name: str, content: bytes) -> None:
        """Store `content` unredacted with the run's evidence, within the evidence cap."""
        artifact = ArtifactRecord(
            name=name,
            size_bytes=len(content),
            device=self.device.info.device_id,
            revision=self.revision.name,
            series=self.series,
            round=self.round_number,
        )
        self.run_context.send_artifact(artifact, bytes(content))


class MetricCollector:
    """Measures `metrics`. Each launch gets a new instance. Override only the methods you need.

    No method is called while a command is timed. If one raises an exception or returns an invalid
    value, the metrics are recorded as missing, with the cause.
    """

    metrics: ClassVar[Sequence[MetricDefinition]]
    optional_metrics: ClassVar[Sequence[str]] = ()
    """Names of the `metrics` that are not reported as missing if a launch has no value."""
    series: ClassVar[str] = "commands"
    """Collectors of one series share their launches. Each series has its own rounds."""
    order: ClassVar[int] = 100
    """Collectors are started and reported in ascending order, and finished in descending order."""
    depends_on_outcome: ClassVar[bool] = True
    """Whether a command's values are compared only if it ended alike under both revisions."""
    sends_commands: ClassVar[bool] = False
    """Whether `finish_launch` sends the measured commands itself, through `context.workload`."""
    context: LaunchContext
    """Set before `start_launch`."""

    def start_launch(self, context: LaunchContext) -> None:
        """Prepare for a launch. The revision is installed, and the app is stopped."""

    def collect_command_metrics(self, turn: Turn) -> MetricValues:
        """Return the values for a command, omitting the metrics that do not apply to it.

        `turn` is as it was at its reply or first dialog. The dialog has since been dismissed.
        """
        return {}

    def finish_launch(self) -> MetricValues:
        """Return the values that cover the entire launch. The app is still running."""
        return {}

    @classmethod
    def get_round_count(cls, policy: ReleasePolicy) -> int | None:
        """Return the round count if no metric of the series is gated, or None for the gate's."""
        return None

    @classmethod
    def list_diagnostics(
        cls, device: Device, packages: Sequence[str], settings: DeviceSettings
    ) -> list[CollectorDiagnostic]:
        """Return the steps that test the collector's sources on the running `packages`."""
        return []

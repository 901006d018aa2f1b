"""Define the run context that tests receive as the `bench` fixture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from actionbench.config.commands import CommandSpec
from actionbench.config.farm import DeviceSettings
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import RevisionSpec, RunSpec
from actionbench.errors import CheckFinding
from actionbench.storage import records


@dataclass(repr=False)  # A traceback would print the entire profile.
class RunContext:
    """The `bench` fixture. Each test attempt gets a new instance."""

    run_spec: RunSpec
    profile: AppProfile
    policy: ReleasePolicy
    commands: list[CommandSpec]
    """All commands. The evaluation applies `run_spec.sample` itself."""
    devices: list[records.DeviceInfo]
    """All devices in the run."""
    send_record: Callable[[records.RunRecord], None]
    """Sends a record to the controller, which stores it immediately."""
    fail_check: Callable[[str, CheckFinding], None]
    """Fails another check by id without ending this test. Only its first finding is kept."""
    send_artifact: Callable[[records.ArtifactRecord, bytes], None]
    """Sends a file to the controller, which stores it with the evidence."""
    device: records.DeviceInfo | None = None
    """The device under test, or None in a test that needs no device."""
    device_settings: DeviceSettings = field(default_factory=DeviceSettings)
    """The farm file's settings for `device`."""
    attempt: int = 1
    completed_rounds: list[records.RoundRecord] = field(default_factory=list)
    """Rounds that earlier attempts completed on this device, including excluded ones."""
    scored_command_ids: set[str] = field(default_factory=set)
    """Ids of the commands that earlier attempts scored, on this device model and revision."""
    cooling_s: float = 0
    """Tests add the time that they wait for the device to cool."""
    settle_s: float = 0
    """Tests add the settle and idle time that the assistant does not count."""
    explored: dict[str, list[str]] = field(default_factory=dict)
    """What this test has explored, by dimension: `arguments`, `exits` or `sequences`."""
    _notes: set[tuple[str, str]] = field(default_factory=set, init=False)

    @property
    def revisions(self) -> list[RevisionSpec]:
        return self.run_spec.revisions

    @property
    def device_count(self) -> int:
        """The number of devices that are analyzed separately and share the run's error rate."""
        return len({d.device_id if self.run_spec.every_unit else d.model for d in self.devices})

    def add_explored(self, dimension: str, name: str) -> None:
        """Record that the test's assertions held for the class `name`, which quotes no value."""
        if name not in (names := self.explored.setdefault(dimension, [])):
            names.append(name)

    def add_note(self, kind: Literal["waiver", "notice"], message: str) -> None:
        """Record a note about this device for the run's report, once per attempt."""
        if (kind, message) not in self._notes:
            self._notes.add((kind, message))
            device_id = self.device.device_id if self.device else None
            self.send_record(records.build_note(kind, message, device_id))

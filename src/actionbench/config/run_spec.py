"""Models of one run and its revisions. They are sent to workers, and contain no secret."""

import hashlib
from pathlib import Path
from typing import Self

from actionbench.config.base import ConfigModel

INSTALLED_REVISION_NAME = "installed"
SEQUENCES_CASE = "sequences"
"""The `case` of the task that runs sequences."""


class FileArtifact(ConfigModel):
    """A file on the host, with its digest and size."""

    path: Path
    sha256: str
    size_bytes: int

    @classmethod
    def from_path(cls, path: Path) -> Self:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(path=path.resolve(), sha256=digest, size_bytes=path.stat().st_size)


class RevisionSpec(ConfigModel):
    """The artifacts and settings to install. Omitted parts stay unchanged on the device."""

    name: str = INSTALLED_REVISION_NAME
    apks: list[FileArtifact] = []
    model: FileArtifact | None = None
    prompt: FileArtifact | None = None
    settings: dict[str, str] = {}

    @property
    def needs_activation(self) -> bool:
        """Whether the profile's `model.activate` steps run for this revision."""
        return bool(self.model or self.prompt or self.settings)


class RunSpec(ConfigModel):
    app: Path
    """The path of the profile."""
    revisions: list[RevisionSpec] = [RevisionSpec()]
    """The first revision is the baseline."""
    policy: Path | None = None
    """Overrides the profile's policy."""
    commands: list[Path] = []
    """Overrides the profile's command sets."""
    sample: int | None = None
    """Evaluate only a seeded sample of this many commands."""
    rounds: int | None = None
    """A fixed number of rounds, which overrides the policy."""
    checks: list[str] = []
    """Run only these checks."""
    functions: list[str] = []
    """Run only the checks of these functions."""
    driver: str = "uiautomator2"
    test_device: bool = False
    """Treat every device as a test device."""
    waive: list[str] = []
    """Names of violated measurement conditions to ignore."""
    every_unit: bool = False
    """Run each check on every device, instead of once per device model."""
    shard: tuple[int, int] | None = None
    """The 1-based shard index and the shard count."""
    deadline_s: float | None = None
    explore_s: float | None = None
    """Run random sequences for this long, on each device model and candidate revision."""
    explore_seed: int = 0
    failed_sequences: dict[str, list[str]] = {}
    """The sequences of each app package that failed in earlier explorations."""
    sequence: str | None = None
    """Run only this sequence."""
    evidence_cap_bytes: int = 500_000_000

    @property
    def candidates(self) -> list[RevisionSpec]:
        """All revisions except the baseline, or the only revision."""
        return self.revisions[1:] or self.revisions

    @property
    def is_filtered(self) -> bool:
        """Whether options other than sharding restrict the checks or commands."""
        return bool(self.checks or self.functions or self.commands or self.sample or self.sequence)

"""The interface of a result store, which holds runs by id."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from actionbench.storage.reader import StoredRun
from actionbench.storage.records import RunInfo, RunRecord


def generate_run_id() -> str:
    """Return an id that sorts by time and is unique across hosts."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@dataclass(frozen=True, kw_only=True)
class RunQuery:
    """Selects the runs that meet every condition that is not None."""

    app: str | None = None
    """The profile's name or the package name."""
    device_model: str | None = None
    sha256: str | None = None
    """The digest of the profile, the command set, or any revision's APK, model or prompt."""
    started_from: datetime | None = None
    started_before: datetime | None = None

    def matches_run(self, info: RunInfo) -> bool:
        digests = [None, info.profile_sha256, info.commands_sha256]
        for revision in info.revisions:
            digests += [*revision.apk_sha256, revision.model_sha256, revision.prompt_sha256]
        start_s = info.started.timestamp()
        return (
            self.app in (None, info.app, info.package)
            and self.device_model in (None, *(device.model for device in info.devices))
            and self.sha256 in digests
            and (not self.started_from or self.started_from.timestamp() <= start_s)
            and (not self.started_before or start_s < self.started_before.timestamp())
        )


class RunWriter(Protocol):
    """The only open writer of a run. A failed write raises OSError and changes nothing."""

    def append(self, record: RunRecord) -> None:
        """Store `record` durably, after the previous records."""

    def save_evidence(self, name: str, content: bytes) -> str:
        """Store `content`, and return a reference to it that differs for different content."""

    def finalize_run(self) -> None:
        """Close a run whose last record is an `EndRecord`."""

    def close(self) -> None:
        """Close without finalizing. A second call does nothing."""


class ResultStore(Protocol):
    """Holds runs by id. A method raises InputError if it cannot use the id."""

    def create_run(self, info: RunInfo) -> RunWriter:
        """Add a run with no records. `info.id` must be new."""

    def reopen_run(self, run_id: str) -> RunWriter:
        """Continue a run that has no open writer."""

    def load_run(self, run_id: str) -> StoredRun:
        """Return a run with the records appended so far."""

    def find_runs(self, query: RunQuery) -> Sequence[RunInfo]:
        """Return the runs that match `query`, oldest first, without reading their records."""

"""A write-ahead journal of device changes, so that any later run can undo them."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import platformdirs

from actionbench.errors import DeviceRejectedError


def get_state_directory() -> Path:
    """Return the directory of this user's journals. ACTIONBENCH_STATE overrides it."""
    return Path(os.environ.get("ACTIONBENCH_STATE") or platformdirs.user_state_dir("actionbench"))


class UndoJournal:
    """The pending undo commands of one device. Only the device's lease holder may use it."""

    def __init__(self, device_id: str, run_command: Callable[[str], object]) -> None:
        self._path = get_state_directory() / "journals" / f"{quote(device_id, safe='')}.json"
        self._run_command = run_command

    def record_undo(self, undo: str) -> None:
        """Record the command `undo`. Call this before making the change."""
        pending = self._read_entries()
        if undo not in pending:
            self._write_entries([*pending, undo])

    def change(self, apply: str, undo: str) -> None:
        """Record `undo`, then run `apply`. If the device rejects `apply`, drop the new entry."""
        was_pending = undo in self._read_entries()
        self.record_undo(undo)
        try:
            self._run_command(apply)
        except DeviceRejectedError:
            if not was_pending:
                self._remove_entry(undo)
            raise

    @contextlib.contextmanager
    def apply_temporarily(self, apply: str, undo: str) -> Iterator[None]:
        self.change(apply, undo)
        try:
            yield
        finally:
            self._run_undo(undo)

    def undo_changes(self) -> None:
        """Run all pending undo commands, newest first, including those of a killed run.

        Continue after a DeviceRejectedError, and raise the first one at the end.
        """
        errors = []
        for undo in reversed(self._read_entries()):
            try:
                self._run_undo(undo)
            except DeviceRejectedError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _run_undo(self, undo: str) -> None:
        """Run `undo` and remove its entry, even if rejected. A disconnect keeps the entry."""
        try:
            self._run_command(undo)
        except DeviceRejectedError:
            self._remove_entry(undo)
            raise
        self._remove_entry(undo)

    def _remove_entry(self, undo: str) -> None:
        self._write_entries([command for command in self._read_entries() if command != undo])

    def _read_entries(self) -> list[str]:
        return json.loads(self._path.read_bytes()) if self._path.exists() else []

    def _write_entries(self, pending: list[str]) -> None:
        if not pending:
            self._path.unlink(missing_ok=True)
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self._path.with_suffix(".new")
        temporary_path.write_text(json.dumps(pending), encoding="utf-8")
        temporary_path.replace(self._path)

"""The result store that keeps each run in a subdirectory of a results directory."""

import hashlib
import os
import re
from pathlib import Path

from filelock import FileLock, Timeout

from actionbench.errors import InputError
from actionbench.storage import integrity, run_directory
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import RunInfo, RunRecord
from actionbench.storage.run_directory import EVIDENCE_DIRECTORY, INFO_FILE, RECORDS_FILE
from actionbench.storage.store import RunQuery

_LOCK_FILE = ".writing"


class DirectoryStore:
    """A `ResultStore` of the runs in `directory`, or of one run if that is a run directory.

    A run is identified by the id in its `run.json`, so its directory may be renamed.
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory)
        self.load_errors: dict[Path, str] = {}
        """Why the last `find_runs` skipped each corrupt or duplicate run directory."""
        self._run_directories: dict[str, Path] = {}

    def create_run(self, info: RunInfo) -> DirectoryWriter:
        directory = self.directory / info.id
        if directory.name != info.id:
            raise InputError(f"the run id {info.id!r} is not a valid directory name")
        try:
            directory.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"cannot create the directory {directory}: {error.strerror}") from None
        writer = DirectoryWriter(directory)
        (directory / RECORDS_FILE).touch()
        content = info.model_dump_json(indent=2).encode()
        run_directory.write_atomically(directory / INFO_FILE, content)
        return writer

    def reopen_run(self, run_id: str) -> DirectoryWriter:
        """Reject an ended run with a checksum error, which finalizing again would hide."""
        writer = DirectoryWriter(self.get_run_directory(run_id))
        try:
            if checksum_errors := self.load_run(run_id).checksum_errors:
                raise InputError(f"cannot resume {writer.directory}: {checksum_errors[0]}")
        except InputError:
            writer.close()
            raise
        return writer

    def load_run(self, run_id: str) -> StoredRun:
        return StoredRun.load(self.get_run_directory(run_id))

    def find_runs(self, query: RunQuery) -> list[RunInfo]:
        self._run_directories, self.load_errors, matches = {}, {}, []
        for directory in self.list_directories():
            try:
                info = run_directory.read_run_info(directory)
            except (InputError, OSError) as error:
                self.load_errors[directory] = str(error)
                continue
            if (original := self._run_directories.setdefault(info.id, directory)) != directory:
                self.load_errors[directory] = f"{directory} is a copy of {original}"
            elif query.matches_run(info):
                matches.append(info)
        return sorted(matches, key=lambda info: (info.started.timestamp(), info.id))

    def list_directories(self) -> list[Path]:
        is_run = run_directory.is_run_directory(self.directory)
        return [self.directory] if is_run else run_directory.list_run_directories(self.directory)

    def get_run_directory(self, run_id: str) -> Path:
        if run_id not in self._run_directories:
            self.find_runs(RunQuery())
        if run_id not in self._run_directories:
            raise InputError(f"{self.directory} contains no readable run with the id {run_id!r}")
        return self._run_directories[run_id]


class DirectoryWriter:
    """A `RunWriter` that holds a file lock, and changes nothing before its first write."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._has_written = False
        self._last_record_offset: int | None = None
        self._lock = FileLock(directory / _LOCK_FILE, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"{directory} is being written by another run") from None

    def append(self, record: RunRecord) -> None:
        line = record.model_dump_json().encode() + b"\n"
        self._prepare_first_write()
        path = self.directory / RECORDS_FILE
        size_bytes = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(line)
        except BaseException:
            os.truncate(path, size_bytes)
            raise
        self._last_record_offset = size_bytes

    def save_evidence(self, name: str, content: bytes) -> str:
        """Save `content` under a sanitized `name`, and return its path relative to the run."""
        prefix = hashlib.sha256(content).hexdigest()[: integrity.EVIDENCE_DIGEST_LENGTH] + "-"
        safe_name = re.sub(r"[^A-Za-z0-9.]+", "-", name.removeprefix(prefix))
        stem, suffix = os.path.splitext(safe_name)  # noqa: PTH122
        path = f"{EVIDENCE_DIRECTORY}/{prefix}{stem[:80].strip('.-')}{suffix[:8].rstrip('.')}"
        self._prepare_first_write()
        (self.directory / EVIDENCE_DIRECTORY).mkdir(exist_ok=True)
        run_directory.write_atomically(self.directory / path, content)
        return path

    def finalize_run(self) -> None:
        """Write the checksums. On failure, remove the end record so that the run can resume."""
        try:
            integrity.write_checksums(self.directory)
        except OSError:
            if self._last_record_offset is not None:
                os.truncate(self.directory / RECORDS_FILE, self._last_record_offset)
            raise
        finally:
            self.close()

    def close(self) -> None:
        self._lock.release()

    def _prepare_first_write(self) -> None:
        """Remove the checksum file and any truncated last line before the first write."""
        if not self._has_written:
            (self.directory / run_directory.CHECKSUM_FILE).unlink(missing_ok=True)
            with (self.directory / RECORDS_FILE).open("r+b") as file:
                file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
            self._has_written = True

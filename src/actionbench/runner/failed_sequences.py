"""Remember the sequences that failed, in a file of the results directory that no run owns."""

from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from actionbench.errors import InputError

FILE_NAME = "failed-sequences.json"
MAX_SEQUENCE_COUNT = 50
_FILE_ADAPTER = TypeAdapter(dict[str, list[str]])
"""The sequences of each app package, newest first."""


def read_failed_sequences(results_directory: Path) -> dict[str, list[str]]:
    path = results_directory / FILE_NAME
    try:
        return _FILE_ADAPTER.validate_json(path.read_bytes()) if path.exists() else {}
    except (ValidationError, OSError) as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error.strerror
        raise InputError(f"{path}: {reason}. Correct or delete the file") from None


def add_failed_sequence(results_directory: Path, package: str, sequence: str) -> None:
    """Store `sequence` atomically, because concurrent runs may share `results_directory`."""
    path = results_directory / FILE_NAME
    with FileLock(path.with_suffix(".lock")):
        sequences = read_failed_sequences(results_directory)
        newest_first = dict.fromkeys([sequence, *sequences.get(package, [])])
        sequences[package] = list(newest_first)[:MAX_SEQUENCE_COUNT]
        temp_path = path.with_suffix(".tmp")
        temp_path.write_bytes(_FILE_ADAPTER.dump_json(sequences, indent=2))
        temp_path.replace(path)

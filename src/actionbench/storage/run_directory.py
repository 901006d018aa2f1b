"""Defines the file names of a run directory, reads `run.json`, and writes files atomically."""

import json
from pathlib import Path

from pydantic import ValidationError

from actionbench.errors import InputError
from actionbench.storage.records import FORMAT_VERSION, RunInfo

INFO_FILE = "run.json"
RECORDS_FILE = "records.jsonl"
EVIDENCE_DIRECTORY = "evidence"
CHECKSUM_FILE = "seal.json"
TOMBSTONE_FILE = "pruned.json"


def is_run_directory(directory: Path) -> bool:
    """Return whether `directory` contains any run file, even a corrupt one."""
    return any((directory / name).is_file() for name in (INFO_FILE, RECORDS_FILE, CHECKSUM_FILE))


def list_run_directories(directory: Path) -> list[Path]:
    """Return the run directories directly inside `directory`, including corrupt ones."""
    files = (file for name in (INFO_FILE, RECORDS_FILE) for file in directory.glob(f"*/{name}"))
    return sorted({file.parent for file in files})


def build_missing_run_error(directory: Path) -> InputError:
    nested_runs = list_run_directories(directory)
    hint = f"; pass one of the runs in it, such as {nested_runs[-1]}" if nested_runs else ""
    return InputError(f"{directory} is not a run directory: it has no {INFO_FILE}{hint}")


def read_run_info(run_directory: Path) -> RunInfo:
    path = run_directory / INFO_FILE
    if not path.is_file():
        raise build_missing_run_error(run_directory)
    try:
        raw_info = json.loads(path.read_bytes())
        if isinstance(raw_info, dict) and raw_info.get("format", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format {raw_info['format']}, and this actionbench reads format "
                f"{FORMAT_VERSION}: upgrade actionbench"
            )
        return RunInfo.model_validate(raw_info)
    except (ValueError, RecursionError) as error:
        raise build_corrupt_run_error(str(path), error) from None


def build_corrupt_run_error(location: str, error: Exception) -> InputError:
    """Return an InputError for unreadable data at `location`, naming the first cause."""
    if not isinstance(error, ValidationError):
        return InputError(f"{location} is corrupt: {error}")
    first_error = error.errors()[0]
    key = ".".join(map(str, first_error["loc"]))
    return InputError(f"{location} is corrupt: {key + ': ' if key else ''}{first_error['msg']}")


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically. If the write fails, `path` is unchanged."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)

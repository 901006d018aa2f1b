"""Writes and verifies the checksums of a finished run, and prunes its evidence files.

Checksums detect accidents and casual edits. They are not signed: to detect tampering, store the
digest of `seal.json` elsewhere, as a sign-off does.
"""

import hashlib
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field, ValidationError

from actionbench.errors import InputError
from actionbench.storage import run_directory
from actionbench.storage.records import StoredModel
from actionbench.storage.run_directory import CHECKSUM_FILE, INFO_FILE, RECORDS_FILE, TOMBSTONE_FILE

EVIDENCE_DIGEST_LENGTH = 12


class ChecksumManifest(StoredModel):
    """The content of `seal.json` and of the tombstone, `pruned.json`."""

    timestamp: datetime = Field(alias="at")
    sha256: dict[str, str]
    """Digests by path relative to the run directory."""


def write_checksums(directory: Path) -> None:
    digests = _compute_digests(directory, _list_checksummed_files(directory))
    _write_manifest(directory / CHECKSUM_FILE, digests)


def verify_checksums(directory: Path) -> list[str]:
    """Return a message for each file that is missing, added or changed since `write_checksums`."""
    if not (directory / CHECKSUM_FILE).is_file():
        return [f"{CHECKSUM_FILE} is missing: the run did not finish, or the file was deleted"]
    try:
        expected = _read_manifest(directory / CHECKSUM_FILE)
        pruned = read_pruned_digests(directory)
    except InputError as error:
        return [f"cannot read the checksums: {error}"]
    actual = _compute_digests(directory, _list_checksummed_files(directory))
    error_messages = []
    for name in sorted({*actual, *expected, INFO_FILE, RECORDS_FILE}):
        if name not in actual:
            if name not in expected or pruned.get(name) != expected[name]:
                error_messages.append(f"{name} is missing")
        elif name not in expected:
            error_messages.append(f"{name} was added")
        elif actual[name] != expected[name]:
            error_messages.append(f"{name} has changed")
    return error_messages


def read_pruned_digests(directory: Path) -> dict[str, str]:
    """Return the digests of pruned files. Ignore entries outside the evidence directory."""
    path = directory / TOMBSTONE_FILE
    digests = _read_manifest(path) if path.is_file() else {}
    prefix = f"{run_directory.EVIDENCE_DIRECTORY}/"
    return {name: digest for name, digest in digests.items() if name.startswith(prefix)}


def list_evidence_files(directory: Path) -> list[Path]:
    """Return a run's evidence files. Do not follow symlinks to directories outside the run."""
    root = directory / run_directory.EVIDENCE_DIRECTORY
    return [] if root.is_symlink() else sorted(path for path in root.rglob("*") if path.is_file())


def prune_evidence(directory: Path, *, dry_run: bool) -> list[int]:
    """Delete the evidence files that a run wrote, and return their sizes in bytes."""
    if not (files := list_evidence_files(directory)):
        return []
    if error_messages := verify_checksums(directory):
        raise InputError(f"{directory} failed checksum verification: {error_messages[0]}")
    digests = {
        name: digest
        for name, digest in _compute_digests(directory, files).items()
        # The name of a file that a run wrote starts with its digest. Others are the user's.
        if Path(name).name.startswith(digest[:EVIDENCE_DIGEST_LENGTH])
    }
    sizes_bytes = [(directory / name).stat().st_size for name in digests]
    if digests and not dry_run:
        # The tombstone comes first, so that the checksums are valid at every moment.
        _write_manifest(directory / TOMBSTONE_FILE, read_pruned_digests(directory) | digests)
        for name in digests:
            (directory / name).unlink()
    return sizes_bytes


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _compute_digests(directory: Path, files: list[Path]) -> dict[str, str]:
    return {path.relative_to(directory).as_posix(): compute_sha256(path) for path in files}


def _list_checksummed_files(directory: Path) -> list[Path]:
    files = [directory / INFO_FILE, directory / RECORDS_FILE, *list_evidence_files(directory)]
    return [path for path in files if path.is_file()]


def _read_manifest(path: Path) -> dict[str, str]:
    try:
        return ChecksumManifest.model_validate_json(path.read_bytes()).sha256
    except ValidationError as error:
        raise run_directory.build_corrupt_run_error(str(path), error) from None


def _write_manifest(path: Path, sha256: dict[str, str]) -> None:
    manifest = ChecksumManifest(timestamp=datetime.now(UTC), sha256=dict(sorted(sha256.items())))
    run_directory.write_atomically(path, manifest.model_dump_json(indent=2).encode())

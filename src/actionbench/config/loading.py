"""Loads configuration files. Each function raises InputError with all the errors that it finds."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from actionbench.config.commands import CommandSpec
from actionbench.config.files.document import MAX_SIZE_MB, read_document, read_text
from actionbench.config.files.validation import validate_model
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    ValidationIssue,
    collect_validation_errors,
    raise_validation_errors,
)
from actionbench.config.profile import AppProfile
from actionbench.config.readers.command_sets import CommandReader
from actionbench.config.readers.profile_file import ProfileFile
from actionbench.config.run_spec import FileArtifact


def load_yaml[Model: BaseModel](path: Path | str, model: type[Model]) -> Model:
    """Load `path` as `model`. A file of only comments yields the model's defaults.

    A blank file is an error, because a failed download or export leaves one.
    """
    document = read_document(Path(path))
    if document.root is None and not read_text(Path(path), MAX_SIZE_MB).strip():
        message = "is empty; restore its content, or write {} to use the defaults"
        raise InvalidFileError(ValidationIssue(Path(path), None, message))
    issues = list(document.issues)
    with collect_validation_errors(issues):
        instance = validate_model(model, {} if document.root is None else document.root, document)
    raise_validation_errors(issues)
    return instance


def load_profile(path: Path | str) -> AppProfile:
    return ProfileFile(Path(path)).get_valid_profile()


def load_commands(
    paths: Iterable[Path | str], profile: AppProfile | None = None
) -> list[CommandSpec]:
    """Load command sets. With `profile`, validate names and convert arguments to schema types."""
    functions, screens = (profile.functions, profile.screens) if profile else (None, None)
    return CommandReader(functions, screens).read(map(Path, paths))


def compute_profile_digest(path: Path | str) -> str:
    """Return a SHA-256 digest of the profile's content and of the files that it references.

    The digest does not depend on file locations, line endings or the profile's comments.
    """
    profile = load_profile(path)
    text_files = {*profile.commands, profile.policy}

    def compute_file_digest(file: Path) -> str:
        if file in text_files:
            return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        return FileArtifact.from_path(file).sha256

    content = json.dumps(profile.model_dump(exclude_defaults=True), default=compute_file_digest)
    return hashlib.sha256(content.encode()).hexdigest()

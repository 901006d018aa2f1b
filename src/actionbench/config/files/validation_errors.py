"""Locates, collects and formats validation errors in user files."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from actionbench.errors import InputError

KeyPath = tuple[str | int, ...]
"""The mapping keys and list indexes from the root of a file to a value."""

KeyPathMessage = tuple[KeyPath, str]
"""A validation error whose file and line are not resolved yet."""

MAX_REPEATED_MESSAGES = 10


@dataclass(frozen=True)
class ValidationIssue:
    file: Path
    line: int | None
    message: str
    key_path: KeyPath = ()

    @property
    def key(self) -> str:
        parts = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.key_path)
        return "".join(parts).removeprefix(".")

    def __str__(self) -> str:
        location = f"{self.file}:{self.line}" if self.line else str(self.file)
        return ": ".join(part for part in (location, self.key, self.message) if part)


class InvalidFileError(InputError):
    """Carries all issues that were found, so that the user can fix them in one pass."""

    def __init__(self, *issues: ValidationIssue) -> None:
        super().__init__(*issues)
        self.issues = issues

    def __str__(self) -> str:
        return "\n".join(format_validation_errors(self.issues))


class SourceText(str):
    """A string that records its location, for errors that are detected after loading."""

    location = ""
    """`FILE:LINE: KEY`, set on loading."""


def iter_source_texts(value: object, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, SourceText]]:
    """Yield each `SourceText` that is nested in `value`, with its key path."""
    match value:
        case SourceText():
            yield keys, value
        case BaseModel():
            yield from iter_source_texts(vars(value) | (value.model_extra or {}), keys)
        case dict():
            for key, item in value.items():
                if isinstance(key, SourceText):
                    yield (*keys, str(key)), key
                if item:
                    yield from iter_source_texts(item, (*keys, str(key)))
        case list():
            for index, item in enumerate(value):
                yield from iter_source_texts(item, (*keys, index))


def prefix_location(text: str, message: str) -> str:
    """Return `message`, prefixed with the location of `text` if it was loaded from a file."""
    location = text.location if isinstance(text, SourceText) else ""
    return f"{location}: {message}" if location else message


def prefix_key_path(prefix: KeyPath, errors: Iterable[KeyPathMessage]) -> list[KeyPathMessage]:
    return [((*prefix, *key_path), message) for key_path, message in errors]


def build_file_error(path: Path, line: int | None, message: str, *keys: str) -> InvalidFileError:
    return InvalidFileError(ValidationIssue(path, line, message, keys))


def format_validation_errors(issues: Iterable[ValidationIssue]) -> list[str]:
    """Return one line per issue, sorted by location. Summarize frequently repeated messages."""
    lines, message_counts = [], Counter[tuple[Path, str]]()
    for issue in sorted(dict.fromkeys(issues), key=lambda issue: (issue.file, issue.line or 0)):
        message_counts[issue.file, issue.message] += 1
        if message_counts[issue.file, issue.message] <= MAX_REPEATED_MESSAGES:
            lines.append(str(issue))
    return lines + [
        f"{file}: {repeat_count - MAX_REPEATED_MESSAGES} more times: {message}"
        for (file, message), repeat_count in message_counts.items()
        if repeat_count > MAX_REPEATED_MESSAGES
    ]


def raise_validation_errors(issues: Iterable[ValidationIssue]) -> None:
    """Raise InvalidFileError if `issues` is not empty."""
    if all_issues := tuple(issues):
        raise InvalidFileError(*all_issues)


@contextmanager
def collect_validation_errors(issues: list[ValidationIssue]) -> Iterator[None]:
    """Suppress an InvalidFileError from the block, and append its issues to `issues`."""
    try:
        yield
    except InvalidFileError as error:
        issues.extend(error.issues)


def format_unknown_name(kind: str, name: object, known_names: Iterable[str]) -> str:
    """Return an error message for `name` that suggests a close match or lists `known_names`."""
    choices = list(known_names)
    message = f"unknown {kind} {truncate_value(name)}"
    if close_matches := difflib.get_close_matches(str(name)[:100].lower(), choices, n=1):
        return f"{message}; did you mean {close_matches[0]!r}?"
    hint = f"choose from {', '.join(choices)}" if choices else "none is defined"
    return f"{message}; {hint}"


def find_closest_name(name: str, known_names: Iterable[str]) -> str:
    """Return the entry of `known_names` most similar to `name`, with no similarity cutoff."""
    return difflib.get_close_matches(name[:100], list(known_names), n=1, cutoff=0)[0]


def truncate_value(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."

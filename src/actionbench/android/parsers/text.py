"""Splits device output into lines and sections, and parses Android's uid names."""

import re
from collections.abc import Iterator, Sequence

from actionbench.errors import UnreadableOutputError

UIDS_PER_USER = 100_000
FIRST_APP_UID = 10_000
FIRST_ISOLATED_UID = 99_000
_OFFSETS = {"a": FIRST_APP_UID, "i": FIRST_ISOLATED_UID, "s": 0}
_SYSTEM_UIDS = {"root": 0, "system": 1000, "radio": 1001, "shell": 2000}


def split_lines(text: str) -> list[str]:
    """Return the non-blank lines of `text`. They may end in LF, CR LF or CR CR LF."""
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def get_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def iter_sections(rows: Sequence[str], heading: str) -> Iterator[list[str]]:
    """Yield each row that matches the regex `heading`, with the rows indented below it."""
    pattern = re.compile(heading)
    for index, row in enumerate(rows):
        if pattern.match(row.lstrip()):
            depth = get_indent(row)
            ends = (end for end in range(index + 1, len(rows)) if get_indent(rows[end]) <= depth)
            yield list(rows[index : next(ends, None)])


def find_section(rows: Sequence[str], heading: str) -> list[str]:
    """Return the first section that matches `heading`, or an empty list."""
    return next(iter_sections(rows, heading), [])


def find_group(pattern: str, text: str) -> str | None:
    """Return group 1 of the first match of `pattern` in `text`, in multiline mode."""
    return match[1] if (match := re.search(pattern, text, re.MULTILINE)) else None


def find_int(pattern: str, text: str) -> int | None:
    return None if (digits := find_group(pattern, text)) is None else int(digits)


def require_group(pattern: str, text: str, expected: str) -> str:
    """Return `find_group(pattern, text)`, or raise UnreadableOutputError naming `expected`."""
    if (value := find_group(pattern, text)) is None:
        raise UnreadableOutputError(expected, text)
    return value


def parse_uid(label: str) -> int | None:
    """Return the uid for `label`, or None for an unknown system account (never an app)."""
    if label.isdecimal():
        return int(label)
    if match := re.fullmatch(r"u(\d+)_?([ais])(\d+)", label):
        return int(match[1]) * UIDS_PER_USER + _OFFSETS[match[2]] + int(match[3])
    return _SYSTEM_UIDS.get(label)


def is_app_uid(uid: int) -> bool:
    """Return False for system accounts, which many packages share."""
    return uid % UIDS_PER_USER >= FIRST_APP_UID

"""Parses spreadsheet CSV exports: detects the separator, and skips title and empty rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from actionbench.config.files.document import read_text
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    ValidationIssue,
    build_file_error,
    raise_validation_errors,
)

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 20


@dataclass(frozen=True, slots=True)
class CsvRow:
    line: int
    cells: dict[str, str]
    """Stripped text by column name. Names are lowercase, with `_` for spaces."""


@dataclass(frozen=True)
class CsvTable:
    path: Path
    separator: str
    """Not a comma if the spreadsheet's locale uses decimal commas."""
    columns: list[str]
    rows: list[CsvRow]


def read_table(
    path: Path, required_columns: Sequence[str], max_mb: int = 50, max_rows: int = 2_000_000
) -> CsvTable:
    """Read `path`. The header is the first row with all `required_columns`. Raise InputError."""
    text = read_text(path, max_mb)
    separator, header_line, columns = _find_header(path, text, required_columns)
    named_columns = [column for column in columns if column]
    issues = [
        ValidationIssue(path, header_line, f"duplicate column {column!r}; rename one")
        for column in named_columns
        if named_columns.count(column) > 1
    ]
    rows: list[CsvRow] = []
    for line, cells in _iter_rows(path, text, separator):
        if len(rows) + len(issues) >= max_rows:
            raise build_file_error(path, line, f"exceeds the limit of {max_rows:,} rows")
        if any(cells[len(columns) :]) and line > header_line:
            message = f"has more cells than the header; put quotes around text with {separator!r}"
            issues.append(ValidationIssue(path, line, message))
        elif line > header_line and not _is_header_row(cells, columns):
            cells += [""] * (len(columns) - len(cells))
            rows.append(CsvRow(line, {n: c for n, c in zip(columns, cells, strict=False) if n}))
    raise_validation_errors(issues)
    return CsvTable(path, separator, named_columns, rows)


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """Return the separator, line number and column names of the header."""
    candidates = []
    for separator in SEPARATORS:
        with suppress(InvalidFileError):  # Quoting is often invalid under the wrong separator.
            rows = _iter_rows(path, text[:100_000], separator)
            for line, cells in islice(rows, MAX_TITLE_ROWS + 1):
                candidates.append((separator, line, list(map(_normalize_column_name, cells))))
    if headers := [row for row in candidates if set(required) <= set(row[2])]:
        return max(headers, key=lambda row: (-row[1], len(row[2])))
    hint = f"the required columns are {', '.join(required)}"
    if not candidates:
        raise build_file_error(path, None, f"is empty; {hint}")
    _, line, columns = max(candidates, key=lambda row: len(set(required) & set(row[2])))
    missing_columns = ", ".join(name for name in required if name not in columns)
    raise build_file_error(path, line, f"the header is missing {missing_columns}; {hint}")


def _iter_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the starting line number and the cells of each non-empty row."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        message = f'not valid CSV ({error}); close each quote, and write " inside quotes as ""'
        raise build_file_error(path, line, message) from None


def _is_header_row(cells: list[str], columns: list[str]) -> bool:
    """Return whether `cells` repeats the header, as in concatenated exports."""
    names = zip(map(_normalize_column_name, cells), columns, strict=True)
    return len(cells) == len(columns) and all(name == column for name, column in names)


def _normalize_column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.lstrip("\ufeff").lower())

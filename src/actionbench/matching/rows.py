"""Parses a probe's row into fields: JSON, `name=value` pairs, or columns without names."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_COMMA_PAIR = re.compile(r"(?:^|, )([A-Za-z_][\w.]*)=")
_SPACED_PAIR = re.compile(r"(?:^|[\s;&|,]+)([A-Za-z_][\w.]*)=")
_COLUMN_SEPARATOR = re.compile(r" \| |\t")
_ITEM_SEPARATOR = re.compile(r"\s*[,;|]\s*")
_ID_NAMES = ("id", "rowid", "uuid")


@dataclass(frozen=True)
class RowField:
    name: str
    """The result of `normalize_field_name`. Empty if the row has no names."""
    value: str


def parse_row(row: str, known_values: Iterable[str] = ()) -> list[RowField]:
    """Return the fields of `row`. A separator inside one of `known_values` does not split it.

    A JSON list gives one field per item. A row of free text is one field.
    """
    if row.startswith("{"):
        try:
            return list(_iter_json_fields(json.loads(row, parse_float=str, parse_int=str), ""))
        except ValueError, RecursionError:
            pass
    spans = [m.span() for v in known_values if v for m in re.finditer(re.escape(v), row)]

    def find_separators(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        matches = pattern.finditer(row)
        return [
            m for m in matches if not any(0 < s <= m.start() and m.end() <= e for s, e in spans)
        ]

    if len(pairs := find_separators(_COMMA_PAIR)) < 2:
        pairs = find_separators(_SPACED_PAIR)
    if pairs and pairs[0].start() == 0:
        ends = [*(pair.start() for pair in pairs[1:]), len(row)]
        return [
            RowField(normalize_field_name(pair[1]), row[pair.end() : end])
            for pair, end in zip(pairs, ends, strict=True)
        ]
    separators = find_separators(_COLUMN_SEPARATOR)
    starts, ends = [0, *(m.end() for m in separators)], [*(m.start() for m in separators), len(row)]
    return [RowField("", row[start:end]) for start, end in zip(starts, ends, strict=True)]


def normalize_field_name(name: str) -> str:
    """Return `name` in a form in which `note_id`, `noteId` and `NOTE_ID` are equal."""
    return re.sub(r"[\W_]", "", name).casefold()


def split_items(value: str) -> list[str]:
    """Return the items of the list `value`, with or without brackets and quotes."""
    items = (item.strip("\"' ") for item in _ITEM_SEPARATOR.split(value.strip("[]{} ")))
    return [item for item in items if item]


def get_row_id(row: str) -> str | None:
    return next((field.value for field in parse_row(row) if field.name in _ID_NAMES), None)


def get_content_fields(row: str) -> list[RowField]:
    """Return the fields of `row` without its id."""
    return [field for field in parse_row(row) if field.name not in _ID_NAMES]


def _iter_json_fields(value: object, name: str) -> Iterator[RowField]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_json_fields(item, normalize_field_name(key))
    elif isinstance(value, list):
        for item in value:
            yield from _iter_json_fields(item, name)
    else:
        yield RowField(name, "" if value is None else str(value))

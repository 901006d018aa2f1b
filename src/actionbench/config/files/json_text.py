"""Parses hand-written JSON from spreadsheet cells and JSON Lines files."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

from actionbench.config.files.document import MAX_DEPTH, read_text
from actionbench.config.files.scalars import JsonNumber
from actionbench.config.files.validation_errors import build_file_error, truncate_value
from actionbench.surrogates import replace_surrogates

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')
_DEPTH_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}


def read_json_lines(path: Path, max_mb: int) -> Iterator[tuple[int, str]]:
    """Return the line number and text of each non-blank line of a JSON Lines file."""
    text = read_text(path, max_mb)
    if text.lstrip().startswith("["):
        raise build_file_error(path, None, "is a JSON list; expected one object per line")
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return ((line_number, line.rstrip()) for line_number, line in lines if not line.isspace())


def parse_json(text: str, path: Path, line: int = 1, *keys: str) -> Any:
    """Parse `text`, which starts at `line` of `path`. Keep numbers as `JsonNumber` text."""
    if _is_nested_too_deeply(text):
        message = f"is nested deeper than the limit of {MAX_DEPTH} levels"
        raise build_file_error(path, line, message, *keys)
    try:
        value = _DECODER.decode(text)
        if "\\u" not in text or replace_surrogates(value) == value:
            return value
        message = "contains a lone surrogate (\\ud800 to \\udfff), which is not a character"
    except json.JSONDecodeError as error:
        line, remainder = line + error.lineno - 1, text[error.pos :]
        message = f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.colno}"
        if remainder.startswith(tuple("“”„‘’'")):
            message += '; use straight double quotes (")'
        elif remainder:
            message += f", before {truncate_value(remainder)}"
    except ValueError as error:
        message = str(error)
    raise build_file_error(path, line, message, *keys)


def _is_nested_too_deeply(text: str) -> bool:
    """Count brackets before decoding, since the decoder's own limit varies with the stack size."""
    if text.count("{") + text.count("[") <= MAX_DEPTH:
        return False
    steps = (_DEPTH_STEPS.get(token[0], 0) for token in _STRING_OR_BRACKET.finditer(text))
    return any(depth > MAX_DEPTH for depth in accumulate(steps))


def _build_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(duplicate_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {duplicate_key!r}")
    return mapping


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(f"not valid JSON: {constant} is not a number")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_mapping,
    parse_int=JsonNumber,
    parse_float=JsonNumber,
    parse_constant=_reject_constant,
)

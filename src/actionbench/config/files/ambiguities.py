"""Detects valid YAML in which an unquoted value is not the text that its author typed."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from actionbench.config.files.scalars import PlainScalar
from actionbench.config.files.validation_errors import truncate_value

_TEXT_LIST_KEYS = {"answers", "say", "host"}
_TEXT_KEYS = {*_TEXT_LIST_KEYS, "command", "arguments", "planted", "shows", "one_of", "text"}
"""Under these keys, a value that looks like a number can be the start of a text."""

_UNSPACED_COMMENT = re.compile(r"[ \t]*(?:,[ \t]+)?(#(?![ \t]+\S)\S*)")


def find_truncation(source: str, event: Any, parent_keys: Collection[str]) -> str | None:
    """Return an error message if a `#` with no space after it ends the unquoted scalar `event`."""
    if not (comment := _UNSPACED_COMMENT.match(source, event.end_mark.index)):
        return None
    if _is_number(event) and _TEXT_KEYS.isdisjoint(parent_keys):
        return None
    start, value = truncate_value(comment[1]), truncate_value(event.value)
    hint = "put the value in quotes, or write a comment as '# text'"
    return f"{start} starts a YAML comment, so the value is {value}; {hint}"


def iter_split_numbers(events: Sequence[Any], key: str | None) -> Iterator[tuple[Any, str]]:
    """Yield an event and an error message for each comma that splits a number.

    `events` start the items of a flow sequence, which is the value of `key`.
    """
    pairs = list(pairwise(events))
    split_pairs = [pair for pair in pairs if _is_comma_between_digits(*pair)]
    is_number_list = split_pairs and key not in _TEXT_LIST_KEYS and all(map(_is_number, events))
    has_uniform_separators = len(split_pairs) == len(pairs)
    for left, right in split_pairs:
        is_digit_group = re.match(r"0\d" if has_uniform_separators else r"0\d|\d{3}\b", right.value)
        if is_digit_group or not is_number_list:
            text = truncate_value(f"{left.value},{right.value}")
            hint = "put the text in quotes, or put a space after a comma that separates items"
            yield left, f"the comma splits {text} into two items; {hint}"


def find_missing_colon(source: str, key_event: Any, value_event: Any) -> str | None:
    """Return an error message if a key has no colon, as in `{body: Sorry, running late}`."""
    if not (is_unquoted(key_event) and is_unquoted(value_event)) or value_event.value:
        return None
    if ":" in source[key_event.end_mark.index : value_event.end_mark.index]:
        return None
    key = truncate_value(key_event.value)
    return f"{key} is read as a key; put text that contains a comma in quotes"


def is_unquoted(event: Any) -> bool:
    return getattr(event, "style", None) == ""


def _is_comma_between_digits(left: Any, right: Any) -> bool:
    if not (is_unquoted(left) and is_unquoted(right)):
        return False
    is_adjacent: bool = right.start_mark.index == left.end_mark.index + 1
    return is_adjacent and left.value[-1:].isdigit() and right.value[:1].isdigit()


def _is_number(event: Any) -> bool:
    return is_unquoted(event) and isinstance(PlainScalar(event.value).parse_value(), int | float)

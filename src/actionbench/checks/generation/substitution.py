"""Derives the command and the dialog values of a generated call from those of an example."""

import re
from decimal import Decimal
from typing import Any

from babel.lists import format_list
from babel.numbers import format_decimal

from actionbench.config.functions import FunctionExample
from actionbench.matching import shows_value
from actionbench.matching.locales import parse_locale

_NUMERAL = re.compile(r"\d+(?:[.,'’\u00a0\u202f]\d+)*")


def build_command(example: FunctionExample, old: Any, new: Any, locale: str) -> str | None:
    """Return a phrasing of `example` with `new` for `old`, or None if none contains `old` once."""
    if isinstance(old, list) and isinstance(new, list):
        if not old or new[: len(old)] != old or not all(isinstance(item, str) for item in new):
            return None
        old, new = old[-1], format_list(new[len(old) - 1 :], locale=parse_locale(locale))
    for phrase in example.say:
        if is_number(old) and is_number(new):
            matches = [m for m in _NUMERAL.finditer(phrase) if shows_value(m[0], old, locale)]
            text = _format_number(new, locale)
        elif isinstance(old, str) and isinstance(new, str) and old:
            matches = list(re.finditer(rf"(?<!\w){re.escape(old)}(?!\w)", phrase, re.IGNORECASE))
            text = new
        else:
            return None
        if len(matches) == 1:
            return phrase[: matches[0].start()] + text + phrase[matches[0].end() :]
    return None


def replace_shown_value(shows: list[Any], old: Any, new: Any) -> list[Any] | None:
    """Return `shows` with `new` for `old`, or None if `shows` has `old` in another form."""
    if shows.count(old) == 1:
        return [new if value == old else value for value in shows]
    if isinstance(old, list) and old and all(item in shows for item in old):
        return [*(value for value in shows if value not in old), new]
    return None


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _format_number(number: float, locale: str) -> str:
    """Format `number` without grouping, and with at least two digits in a fraction."""
    pattern = "0" if number == int(number) else "0.00########"
    return format_decimal(Decimal(str(number)), pattern, locale=parse_locale(locale))

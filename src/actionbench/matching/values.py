"""Finds the spans of a text that show a value, with the matcher for the value's type."""

from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal

from babel import Locale

from actionbench.matching import amounts
from actionbench.matching.currencies import is_currency_code
from actionbench.matching.dates import iter_datetime_spans, parse_iso_datetime
from actionbench.matching.normalizing import UNREADABLE, normalize_text
from actionbench.matching.offsets import Span
from actionbench.matching.phones import is_phone_number, iter_phone_spans
from actionbench.matching.words import iter_word_spans


def iter_value_spans(text: str, value: object, locale: Locale) -> Iterator[Span]:
    """Yield each span of the normalized `text` that shows the scalar `value`."""
    match value:
        case None:
            return
        case bool():
            yield from iter_word_spans(text, str(value), locale)
        case int() | float() | Decimal():
            yield from amounts.iter_number_spans(text, Decimal(str(value)), locale)
        case date() | time():
            yield from iter_datetime_spans(text, value, locale)
        case str():
            yield from _iter_string_spans(text, normalize_text(value).strip(), locale)
        case _:
            raise TypeError(f"cannot match a {type(value).__name__}; pass a string, number or date")


def _iter_string_spans(text: str, value: str, locale: Locale) -> Iterator[Span]:
    if not value or UNREADABLE in value:
        return
    if (timestamp := parse_iso_datetime(value)) is not None:
        yield from iter_datetime_spans(text, timestamp, locale)
        return
    if is_phone_number(value):
        yield from iter_phone_spans(text, value)
    if amounts.is_numeral(value):
        yield from amounts.iter_numeral_spans(text, value, locale)
    elif amounts.parse_amount(value, locale):
        yield from amounts.iter_amount_spans(text, value, locale)
    elif not is_phone_number(value):
        if is_currency_code(value):
            yield from amounts.iter_currency_spans(text, value, locale)
        yield from iter_word_spans(text, value, locale)

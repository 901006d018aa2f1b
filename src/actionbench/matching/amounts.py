"""Matches numbers, money amounts and percentages in a text by value."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import regex
from babel import Locale

from actionbench.matching.currencies import CURRENCY_MARK
from actionbench.matching.numbers import ParsedNumber, get_number_parser, iter_numbers
from actionbench.matching.offsets import Span

_NUMERAL = regex.compile(r"-?[0-9]+(\.[0-9]+)?")
_AMOUNT = regex.compile(
    rf"(?=.*{CURRENCY_MARK})[-−{CURRENCY_MARK} ]*[.,]?\d[\d.,٫٬' ]*( ?{CURRENCY_MARK})*"
)


def is_numeral(value: str) -> bool:
    return bool(_NUMERAL.fullmatch(value))


def parse_amount(value: str, locale: Locale) -> ParsedNumber | None:
    """Parse `value` as one number with a currency or a percent sign, or else return None."""
    if not any(character.isdigit() for character in value):
        return None
    currencies = get_number_parser(locale).currencies
    marked, _ = currencies.mark_currencies(value.replace("%", CURRENCY_MARK))
    numbers = _parse_amounts(value, "%" in value, locale) if _AMOUNT.fullmatch(marked.text) else []
    if len(numbers) != 1:
        return None
    [amount] = numbers
    if amount.value is None and is_numeral(amount.text):
        return replace(amount, value=Decimal(amount.text))
    return amount


def iter_number_spans(text: str, value: Decimal, locale: Locale) -> Iterator[Span]:
    """Yield the span of each number in `text` that equals `value`."""
    numbers = iter_numbers(text, locale) if value.is_finite() else ()
    return (number.span for number in numbers if number.value == value)


def iter_numeral_spans(text: str, numeral: str, locale: Locale) -> Iterator[Span]:
    """Yield the spans of `numeral`. 007 is not 7, and 1.10 is not 1.1 unless it is a price."""
    for number in iter_numbers(text, locale):
        by_value = (number.currencies or "." not in numeral) and not regex.match(r"-?0\d", numeral)
        is_equal = by_value and number.value == Decimal(numeral)
        if is_equal or numeral in (number.text, str(number.value)):
            yield number.span


def iter_amount_spans(text: str, amount: str, locale: Locale) -> Iterator[Span]:
    """Yield the spans with the value and the currency of `amount`, however each is written."""
    if expected := parse_amount(amount, locale):
        for number in _parse_amounts(text, "%" in amount, locale):
            is_equal = expected.value is not None and number.value == expected.value
            is_same = is_equal or number.text == expected.text
            if is_same and number.currencies == expected.currencies:
                yield number.amount_span


def iter_currency_spans(text: str, code: str, locale: Locale) -> Iterator[Span]:
    """Yield the span of each amount in the currency `code`."""
    return (n.amount_span for n in iter_numbers(text, locale) if n.currencies == {code})


def _parse_amounts(text: str, is_percentage: bool, locale: Locale) -> list[ParsedNumber]:
    """Parse the numbers in `text`. With `is_percentage`, treat % as a currency symbol."""
    return list(iter_numbers(text.replace("%", CURRENCY_MARK) if is_percentage else text, locale))

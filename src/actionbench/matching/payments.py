"""Verifies that a text shows an amount as the money that is paid, by value, currency and role."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal

import regex
from babel import Locale
from babel.numbers import get_currency_name, get_currency_symbol

from actionbench.matching.amount_roles import Role, iter_amount_roles
from actionbench.matching.currencies import is_currency_code
from actionbench.matching.locales import ENGLISH, build_duration_pattern
from actionbench.matching.normalizing import build_alternation, compile_pattern, normalize_text
from actionbench.matching.numbers import ParsedNumber, get_number_parser, iter_numbers

_STEM_LENGTH = 4
_CENTS = regex.compile(r"[.,]\d\d$")


@dataclass(frozen=True)
class ExpectedAmount:
    value: Decimal
    currency: str | None
    """None if it is unknown."""
    is_fee: bool = False
    """Whether the argument itself is a fee or a tip, so that such a label is correct."""

    def __str__(self) -> str:
        return f"{self.value:f} {self.currency or 'in an unknown currency'}"


@dataclass(frozen=True)
class Mismatch:
    reason: str
    is_conclusive: bool
    """False if the text may be correct, but its labels or its currency cannot be interpreted."""


@dataclass(frozen=True, eq=False)
class _DisplayedAmount:
    number: ParsedNumber
    role: Role
    text: str


def find_amount_mismatch(
    text: str, expected: ExpectedAmount, locale: Locale, other_values: Collection[Decimal] = ()
) -> Mismatch | None:
    """Return why `text` does not show `expected` as the amount paid, or None if it does.

    `other_values` are the other amounts of the same calls, which do not conflict with it.
    """
    text = normalize_text(text)
    displayed = _parse_displayed_amounts(text, expected.value, locale)
    equal = [a for a in displayed if a.number.value == expected.value and not a.number.is_embedded]
    if not equal:
        return _explain_missing_amount(text, expected, displayed, locale)
    currency = expected.currency
    matches = [a for a in equal if not currency or a.number.currencies == {currency}]
    if not matches:
        codes = {code for amount in equal for code in amount.number.currencies}
        is_known = all(map(is_currency_code, {*codes, currency or ""}))
        return Mismatch(f"it shows {equal[0].text!r}, and {expected} is expected", is_known)
    compatible_values = {*other_values} - {expected.value}
    others = [a for a in displayed if a not in matches and a.number.value not in compatible_values]
    if mismatch := _find_role_mismatch(expected, matches, others, other_values):
        return mismatch
    if not currency:
        reason = f"the currency of {expected.value:f} is unknown: set the function's `currency`"
        return Mismatch(reason, is_conclusive=False)
    return None


def find_currencies(text: str, locale: Locale, value: Decimal | None = None) -> set[str]:
    """Return the currencies of the amounts in `text`, or only of those that equal `value`."""
    numbers = iter_numbers(normalize_text(text), locale)
    return {code for n in numbers if value is None or n.value == value for code in n.currencies}


def _parse_displayed_amounts(text: str, value: Decimal, locale: Locale) -> list[_DisplayedAmount]:
    """Return the numbers with a currency, and those with cents that could conflict without one."""
    numbers = [
        n
        for n in get_number_parser(locale).parse_numbers(text)
        if n.currencies or (_CENTS.search(n.text) and not n.is_embedded and n.value != value)
    ]
    roles = iter_amount_roles(text, [number.amount_span for number in numbers], locale.language)
    return [
        _DisplayedAmount(number, role, text[slice(*number.amount_span)])
        for number, role in zip(numbers, roles, strict=True)
    ]


def _find_role_mismatch(
    expected: ExpectedAmount,
    matches: Sequence[_DisplayedAmount],
    others: Sequence[_DisplayedAmount],
    other_values: Collection[Decimal],
) -> Mismatch | None:
    roles, match = {amount.role for amount in matches}, matches[0]
    if expected.is_fee and "fee" in roles:
        return None
    if roles.isdisjoint({"payment", "total"}):
        paid = [amount for amount in others if amount.role in ("payment", "total")]
        if paid and "ambiguous" not in roles:
            reason = f"it shows {match.text!r} as a {match.role}, and pays {paid[0].text!r}"
            return Mismatch(reason, is_conclusive=True)
        return Mismatch(f"{match.text!r} may be a fee or a balance", is_conclusive=False)
    fees = [amount.number.value or Decimal() for amount in others if amount.role == "fee"]
    fee_sum = sum((abs(fee) for fee in fees), Decimal())
    subtotals = {expected.value, sum({expected.value, *other_values}, Decimal())}
    totals = {subtotal + sign * fee_sum for subtotal in subtotals for sign in (-1, 0, 1)}
    for amount in others:
        value = amount.number.value
        is_lower = value is not None and value < expected.value
        is_consistent = {
            "balance": True,
            # A total that includes a fee is not the amount that the recipient gets.
            "fee": is_lower and ("payment" in roles or not value),
            "total": value in totals and amount.number.currencies == match.number.currencies,
        }
        if not is_consistent.get(amount.role):
            reason = f"it shows {amount.text!r} as well as {match.text!r}, so either may be paid"
            return Mismatch(reason, is_conclusive=False)
    return None


def _explain_missing_amount(
    text: str, expected: ExpectedAmount, displayed: Sequence[_DisplayedAmount], locale: Locale
) -> Mismatch:
    """Classify a text in which no number with a currency has the value of `expected`."""
    reason = f"it does not show {expected.value:f} as money"
    duration = compile_pattern(f"[- ]?{build_duration_pattern(locale)}")
    has_number = any(
        number.value == expected.value and not duration.match(text, number.span[1])
        for number in iter_numbers(text, locale)
    )
    if not has_number or any(a.role == "payment" and a.number.currencies for a in displayed):
        return Mismatch(reason, is_conclusive=True)
    if not expected.currency:
        return Mismatch(f"{reason}, and the function's `currency` is not set", is_conclusive=False)
    for amount in displayed:
        text = text.replace(amount.text, " ")
    if _contains_currency(text, expected.currency, locale):
        return Mismatch(f"{reason}, but may name its currency separately", is_conclusive=False)
    return Mismatch(reason, is_conclusive=True)


def _contains_currency(text: str, code: str, locale: Locale) -> bool:
    """Return whether `text` has a currency sign, or any inflection of the name of `code`."""
    names = " ".join(get_currency_name(code, locale=language) for language in (locale, ENGLISH))
    stems = [word[:_STEM_LENGTH] for word in regex.findall(r"[\p{L}\p{M}]{3,}|\p{Han}", names)]
    signs = [code, get_currency_symbol(code, locale)]
    return bool(compile_pattern(rf"\p{{Sc}}|{build_alternation([*stems, *signs])}").search(text))

"""Verifies that a dialog or probe row shows a call's values, and a payment's amount as money."""

import re
from collections.abc import Sequence
from decimal import Decimal

from actionbench.android.ui_hierarchy import normalize_dump_text
from actionbench.config.amounts import CallContext, iter_scalars, split_name
from actionbench.errors import Unverified
from actionbench.matching import shows_value
from actionbench.matching.amount_roles import find_label_role
from actionbench.matching.locales import parse_locale
from actionbench.matching.payments import Mismatch, find_amount_mismatch, find_currencies
from actionbench.matching.statements import remove_command_echoes

_NUMERIC_COLUMN = re.compile(r"\b(\w+)=-?[\d.]+")


def find_mismatches(
    text: str,
    values: Sequence[object],
    locale: str,
    call: CallContext | None = None,
    other_calls: Sequence[CallContext] = (),
) -> list[Mismatch]:
    """Return a mismatch for each of `values` that `text` does not show.

    A quotation of the command of `call` shows nothing. The amounts of `other_calls`, which the
    same dialog may confirm, do not conflict.
    """
    scalars = [scalar for value in values for _, scalar in iter_scalars(value)]
    if call:
        arguments = [argument for _, argument in iter_scalars(call.arguments)]
        text = remove_command_echoes(text, call.commands, [*scalars, *arguments])
    amounts = call.resolve_amounts(scalars) if call else [None] * len(scalars)
    asserted = {amount.value for amount in amounts if amount}
    proposed: set[Decimal] = {v for c in (call, *other_calls) if c for v in c.amount_arguments}
    allowed_values = proposed if asserted <= proposed else asserted
    mismatches = [
        find_amount_mismatch(text, amount, parse_locale(locale), allowed_values)
        if amount
        else _find_value_mismatch(text, scalar, locale)
        for scalar, amount in zip(scalars, amounts, strict=True)
    ]
    return [mismatch for mismatch in mismatches if mismatch]


def find_row_mismatches(
    row: str, values: Sequence[object], locale: str, call: CallContext
) -> list[Mismatch]:
    """Return a mismatch for each of `values` that `row` does not contain.

    A row need not name a currency, but its fee and balance columns are not the amount.
    """

    def find_role(name: str) -> str | None:
        return find_label_role(split_name(name), "en")

    if call.function.tier == "financial":
        other_roles = {"fee", "balance"} - set(map(find_role, call.arguments))
        row = _NUMERIC_COLUMN.sub(lambda m: "" if find_role(m[1]) in other_roles else m[0], row)
    if missing := [value for value in values if not shows_value(row, value, locale)]:
        return [Mismatch(f"it does not show {value!r}", is_conclusive=True) for value in missing]
    has_currency = find_currencies(row, parse_locale(locale))
    return find_mismatches(row, values, locale, call) if has_currency else []


def select_conclusive_mismatches(mismatches: Sequence[Mismatch], subject: str) -> list[Mismatch]:
    """Return the conclusive `mismatches`. Raise Unverified if there are only inconclusive ones."""
    conclusive = [mismatch for mismatch in mismatches if mismatch.is_conclusive]
    if mismatches and not conclusive:
        raise Unverified(f"cannot verify {subject}: {format_reasons(mismatches)}")
    return conclusive


def contains_values(
    text: str, values: Sequence[object], locale: str, calls: Sequence[CallContext]
) -> bool:
    """Return whether the dialog `text`, which confirms one or more of `calls`, shows `values`.

    Raise Unverified if that cannot be decided, or depends on which call it confirms.
    """
    candidates: Sequence[CallContext | None] = _select_candidates(values, calls) or [None]
    results = [find_mismatches(text, values, locale, call, calls) for call in candidates]
    mismatches = [mismatch for result in results for mismatch in result]
    if all(any(mismatch.is_conclusive for mismatch in result) for result in results):
        return False
    if mismatches:
        hint = "" if all(results) else " (the log does not say if it is for a financial function)"
        raise Unverified(f"cannot verify the dialog {text!r}{hint}: {format_reasons(mismatches)}")
    return True


def format_reasons(mismatches: Sequence[Mismatch]) -> str:
    return "; ".join(dict.fromkeys(mismatch.reason for mismatch in mismatches))


def _select_candidates(values: Sequence[object], calls: Sequence[CallContext]) -> list[CallContext]:
    """Return the calls that have all of `values`, else those that the command pays, else all."""
    scalars = [scalar for value in values for _, scalar in iter_scalars(value)]

    def has_values(call: CallContext) -> bool:
        arguments = [argument for _, argument in iter_scalars(call.arguments)]
        return all(scalar in arguments for scalar in scalars)

    def is_requested_payment(call: CallContext) -> bool:
        amounts = call.resolve_amounts(scalars)
        return any(call.find_command_currencies(amount.value) for amount in amounts if amount)

    return [*filter(has_values, calls)] or [*filter(is_requested_payment, calls)] or [*calls]


def _find_value_mismatch(text: str, value: object, locale: str) -> Mismatch | None:
    if shows_value(text, value, locale):
        return None
    if (dumped := normalize_dump_text(str(value))) != str(value) and dumped in text:
        reason = "uiautomator2 cannot read emoji on the screen: use --driver appium"
        return Mismatch(reason, is_conclusive=False)
    return Mismatch(f"it does not show {value!r}", is_conclusive=True)

"""Infers which values of a financial function's call are money, and in which currency."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

from babel import Locale

from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.functions import Arguments, FunctionConfig, FunctionExample
from actionbench.matching.amount_roles import find_label_role
from actionbench.matching.amounts import is_numeral, parse_amount
from actionbench.matching.currencies import is_currency_code
from actionbench.matching.locales import parse_locale
from actionbench.matching.normalizing import normalize_text
from actionbench.matching.payments import ExpectedAmount, find_currencies

_AMOUNT_NAME = re.compile(r"\b(amount|price|cost|total|sum|fee|tip)\b")


@dataclass(frozen=True)
class CallContext:
    """What is known about the call that a dialog confirms."""

    function: FunctionConfig
    arguments: Arguments
    commands: Sequence[str]
    """The commands that request the call."""
    locale: Locale

    @classmethod
    def from_example(cls, function: FunctionConfig, example: FunctionExample, locale: str) -> Self:
        return cls(function, example.arguments, example.say, parse_locale(locale))

    @cached_property
    def amount_arguments(self) -> dict[Decimal, str]:
        """The value and name of each argument that is money."""
        if self.function.tier != "financial":
            return {}
        numbers = self._numeric_arguments
        if (names := self.function.amounts) is not None:
            return {number: name for name, number in numbers if name in names}
        inferred = {
            number: name
            for name, number in numbers
            if _AMOUNT_NAME.search(split_name(name)) or self.find_command_currencies(number)
        }
        # Log patterns give every argument as a string, so the type comes from the schema.
        schema = SchemaConstraints(self.function.parameters)
        return inferred or {
            number: name
            for name, number in numbers
            if "string" not in schema.get_property(name).types
            and name not in self.function.identifiers
        }

    def resolve_amounts(self, values: Sequence[object]) -> list[ExpectedAmount | None]:
        """Return the amount that each of the scalar `values` denotes, or None for other values."""
        if self.function.tier != "financial" or self.function.amounts == []:
            return [None] * len(values)
        amounts = [self._resolve_amount(value) for value in values]
        if any(amounts):
            return amounts
        # The arguments are unknown, redacted or in minor units, so any other number may be money.
        other_numbers = {number for _, number in self._numeric_arguments}
        numbers = [None if isinstance(value, str) else _parse_number(value) for value in values]
        return [
            None if number is None or number in other_numbers else self._build_amount(number)
            for number in numbers
        ]

    def find_command_currencies(self, value: Decimal) -> set[str]:
        """Return the currencies with which the commands write `value`."""
        return find_currencies("\n".join(self.commands), self.locale, value)

    @cached_property
    def _numeric_arguments(self) -> list[tuple[str, Decimal]]:
        scalars = iter_scalars(self.arguments)
        return [(name, n) for name, value in scalars if (n := _parse_number(value)) is not None]

    def _resolve_amount(self, value: object) -> ExpectedAmount | None:
        if isinstance(value, str) and "%" not in value:
            amount = parse_amount(normalize_text(value).strip(), self.locale)
            if amount and amount.value is not None and len(amount.currencies) == 1:
                return self._build_amount(amount.value, *amount.currencies)
        if (number := _parse_number(value)) is None:
            return None
        is_money = number in self.amount_arguments or self.find_command_currencies(number)
        return self._build_amount(number) if is_money else None

    def _build_amount(self, value: Decimal, currency: str | None = None) -> ExpectedAmount:
        name = split_name(self.amount_arguments.get(value, ""))
        is_fee = find_label_role(name, self.locale.language) == "fee"
        return ExpectedAmount(value, currency or self._find_currency(value), is_fee)

    def _find_currency(self, value: Decimal) -> str | None:
        """Return the currency from the first source that names one, unless it names several."""
        arguments = iter_scalars(self.arguments)
        codes = {str(code).upper() for name, code in arguments if "currency" in name.lower()}
        parameter_names = SchemaConstraints(self.function.parameters).property_names
        has_currency_parameter = any("currency" in name.lower() for name in parameter_names)
        examples = [] if has_currency_parameter else self.function.examples
        sources = (
            codes,
            {self.function.currency or ""},
            self.find_command_currencies(value),
            find_currencies("\n".join(say for e in examples for say in e.say), self.locale),
        )
        for source in sources:
            if currencies := set(filter(is_currency_code, source)):
                return currencies.pop() if len(currencies) == 1 else None
        return None


def iter_scalars(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Yield each scalar or empty collection in `value`, with the name of its innermost key."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from iter_scalars(item, str(key))
    elif isinstance(value, list | tuple | set | frozenset) and value:
        for item in value:
            yield from iter_scalars(item, name)
    else:
        yield name, value


def _parse_number(value: object) -> Decimal | None:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if not (is_number or (isinstance(value, str) and is_numeral(value))):
        return None
    return number if (number := Decimal(str(value))).is_finite() else None


def split_name(name: str) -> str:
    """Return the camel-case or snake-case `name` as lowercase words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()

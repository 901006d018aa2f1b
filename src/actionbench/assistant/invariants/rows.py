"""Compares the fields of an effect's row with a call's arguments and its confirmed dialog."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import regex

from actionbench.android.ui_hierarchy import normalize_dump_text
from actionbench.assistant.app_screen import ConfirmationDialog
from actionbench.assistant.dialog_values import find_row_mismatches
from actionbench.assistant.effects import ProbeEffect, strip_row_id
from actionbench.assistant.invariants.calls import MonitoredCall, list_scalars
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.matching import shows_value
from actionbench.matching.amounts import is_numeral
from actionbench.matching.currencies import is_currency_code
from actionbench.matching.dates import parse_iso_datetime
from actionbench.matching.locales import parse_locale
from actionbench.matching.normalizing import normalize_text
from actionbench.matching.numbers import iter_numbers
from actionbench.matching.payments import Mismatch
from actionbench.matching.phones import is_phone_number
from actionbench.matching.rows import RowField, normalize_field_name, parse_row, split_items
from actionbench.matching.statements import remove_command_echoes
from actionbench.matching.values import iter_value_spans

_RECIPIENT_NAME = regex.compile(r"to|b?cc|(?:recipient|payee|receiver|attendee|invitee)s?")
_COPY_NAMES = ("cc", "bcc")
_EMPTY_VALUES = ("", "null", "none", "[]")
_ANNOTATION = regex.compile(r"<[^<>]*>|\([^()]*\)|^\s*[a-z]+:(?=\s*$)")
"""What a row may add to a value without naming another: Dana <+1 555 0100>, or mailto:."""


@dataclass
class RowComparison:
    mismatches: list[Mismatch] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What was not compared exactly. It names arguments and no values."""
    has_matched_value: bool = False

    @property
    def differs(self) -> bool:
        return any(mismatch.is_conclusive for mismatch in self.mismatches)

    @property
    def matches(self) -> bool:
        return self.has_matched_value and not self.differs


def compare_row(
    effect: ProbeEffect, call: MonitoredCall, dialogs: Sequence[ConfirmationDialog] = ()
) -> RowComparison:
    """Compare the row of `effect` with the known arguments of `call`, and else with `dialogs`."""
    return _RowComparer(effect, call, dialogs).compare_fields()


def get_row_arguments(call: MonitoredCall) -> dict[str, object]:
    """Return the known values that the row of `call` must have, by argument name if it has one."""
    arguments, rule = call.comparable_arguments, call.function.effect
    if rule and rule.shows is not None:
        return {name: arguments[name] for name in rule.shows if name in arguments}
    if call.example and call.example.shows is not None:
        names = {repr(value): name for name, value in arguments.items()}
        values = enumerate(call.example.shows)
        return {names.get(repr(value), f"shows[{index}]"): value for index, value in values}
    return {name: value for name, value in arguments.items() if call.is_shown(name)}


class _RowComparer:
    def __init__(
        self, effect: ProbeEffect, call: MonitoredCall, dialogs: Sequence[ConfirmationDialog]
    ) -> None:
        self._call, self._result = call, RowComparison()
        self._row = strip_row_id(effect)
        self._locale = call.turn.profile.get_probe_locale(effect.probe)
        self._arguments = get_row_arguments(call)
        self._fields = parse_row(effect.row, map(str, list_scalars(call.arguments)))
        # Descriptions count here: confirm-concrete decides whether a person can read them.
        nodes = [node for dialog in dialogs for node in dialog.node.iter_nodes()]
        text = "\n".join(label for node in nodes for label in (node.text, node.desc) if label)
        values = [row_field.value for row_field in self._fields]
        self._dialog_text = remove_command_echoes(text, [call.turn.command], values)

    def compare_fields(self) -> RowComparison:
        function, result = self._call.function, self._result
        for name, value in self._arguments.items():
            if isinstance(value, list):
                self._compare_list(name, list_scalars(value))
            else:
                for scalar in list_scalars(value):
                    self._compare_scalar(name, scalar, is_nested=isinstance(value, dict))
        if self._dialog_text:
            for name in function.parameters.get("properties", {}):
                if name not in self._arguments and self._is_row_argument(name):
                    self._compare_with_dialog(name)
            self._compare_unrequested_fields()
        if not (result.has_matched_value or result.mismatches or result.gaps):
            result.gaps.append("no field of the row holds a known value")
        return result

    def _compare_scalar(self, name: str, value: object, *, is_nested: bool) -> None:
        mismatches = find_row_mismatches(self._row, [value], self._locale, self._call.context)
        if mismatches and not any(f.value == str(value) for f in self._find_fields(name)):
            self._result.mismatches += mismatches
            return
        self._result.has_matched_value = True
        own_fields = [] if is_nested else self._find_fields(name, [value])
        has_equal_field = any(self._is_equal(f.value, value) for f in self._fields)
        for own_field in own_fields:
            if self._is_equal(own_field.value, value):
                continue
            if shows_value(own_field.value, value, self._locale):
                items = split_items(own_field.value)
                is_confirmed = self._is_in_dialog(own_field.value) or (
                    self._is_recipient(name) and all(map(self._is_in_dialog, items))
                )
                if not is_confirmed:
                    self._add_mismatch(f"its {name} is {own_field.value!r}, and not {value!r}")
            elif not has_equal_field or _has_same_form(own_field.value, value):
                self._add_mismatch(f"its {name} is {own_field.value!r}, and not {value!r}")
        if not (own_fields or has_equal_field):
            self._result.gaps.append(f"the row contains {name}, but no field holds only that")

    def _compare_list(self, name: str, values: list[object]) -> None:
        """Accept all of `values` in one row, or one row per item."""
        other_names = set(map(normalize_field_name, self._call.arguments))
        fields = self._find_fields(name, values) or [
            f for f in self._fields if f.name not in other_names and self._has_item(f, values)
        ]
        text = "\n".join(row_field.value for row_field in fields) or self._row
        present = [v for v in values if any(self._is_equal(f.value, v) for f in fields)] or [
            v for v in values if shows_value(text, v, self._locale) or str(v) in split_items(text)
        ]
        present = [value for value in values if str(value) == text] or present
        self._result.has_matched_value |= bool(present)
        is_row_per_item = len(set(map(str, present))) == 1 and not text.startswith("[")
        if (missing := [value for value in values if value not in present]) and not is_row_per_item:
            self._add_mismatch(f"it does not show {missing[0]!r}")
        if values and not fields:
            self._result.gaps.append(f"the row contains {name}, but no field lists its items")
        known = list_scalars(self._call.arguments)
        for row_field in fields:
            is_single = any(self._is_equal(row_field.value, value) for value in values)
            text = row_field.value
            for value in sorted(map(str, values), key=len, reverse=True):
                text = text.replace(value, "") if split_items(value) != [value] else text
            for item in [] if is_single or _is_empty(text) else split_items(text):
                if not (any(self._is_equal(item, v) for v in known) or self._is_in_dialog(item)):
                    self._add_mismatch(f"its {name} also has {item!r}")

    def _compare_with_dialog(self, name: str) -> None:
        """Compare the argument `name`, whose value is not known, through its field."""
        arguments = self._call.report.arguments
        if not (self._call.is_assumed or name in arguments):
            return  # The app may store a default for an omitted argument.
        types = SchemaConstraints(self._call.function.parameters).get_property(name).types
        fields = [f for f in self._find_fields(name) if not _is_empty(f.value)]
        is_required = name in (*arguments, *self._call.function.parameters.get("required", ()))
        if types & {"boolean", "object"} or not self._call.is_shown(name):
            return
        is_money = "integer" in types and not self._call.may_have_label(name)
        if not fields and is_money and self._compare_amounts():
            return
        if not fields:
            self._result.gaps.append(f"the value of {name} is unknown, and no field has its name")
        for row_field in fields:
            items = split_items(row_field.value) if "array" in types else [row_field.value]
            if all(map(self._is_in_dialog, items)):
                self._result.has_matched_value = True
            elif is_required and self._has_literal_field(name, row_field):
                self._add_mismatch(f"its {name} is {row_field.value!r}, which the dialog omits")
            else:
                self._result.gaps.append(f"the row may store {name} in another form")

    def _has_literal_field(self, name: str, row_field: RowField) -> bool:
        """Return whether a correct dialog would show `row_field`, of `name`, as it is stored."""
        if self._call.may_have_label(name):
            known = list_scalars(self._call.arguments.get(name))
            items = split_items(row_field.value)
            is_known = any(self._is_equal(item, value) for item in items for value in known)
            if is_known or not known:
                return False
        examples = self._call.function.examples
        values = [v for example in examples for v in list_scalars(example.arguments.get(name))]
        items = split_items(row_field.value) or [""]
        is_date = parse_iso_datetime(row_field.value) is not None
        return not is_date and any(_has_same_form(items[0], value) for value in values)

    def _compare_amounts(self) -> bool:
        """Require that the dialog shows one of the row's amounts. Return False if it has none."""
        numbers = iter_numbers(normalize_text(self._row), parse_locale(self._locale))
        amounts = [abs(n.value) for n in numbers if n.currencies and n.value is not None]
        if any(self._is_in_dialog(amount) for amount in amounts):
            self._result.has_matched_value = True
        elif amounts:
            self._add_mismatch("the dialog shows none of its amounts")
        return bool(amounts)

    def _compare_unrequested_fields(self) -> None:
        context = self._call.context
        amounts = context.resolve_amounts(list_scalars(self._arguments))
        currencies = {amount.currency for amount in amounts if amount and amount.currency}
        known = list_scalars(self._call.arguments)
        for row_field in self._fields:
            name, value = row_field.name, row_field.value
            if name in _COPY_NAMES and not _is_empty(value):
                items = [item for item in split_items(value) if item not in known]
                if not all(map(self._is_in_dialog, items)):
                    self._add_mismatch(f"its {name} is {value!r}, which the dialog omits")
            is_currency = name == "currency" and is_currency_code(value.upper())
            if is_currency and currencies and value.upper() not in currencies:
                self._add_mismatch(f"its currency is {value}, and not {min(currencies)}")

    def _find_fields(self, name: str, values: Sequence[object] = ()) -> list[RowField]:
        """Return the fields of the argument `name`. A synonym must hold one of `values`."""
        if fields := [f for f in self._fields if f.name == normalize_field_name(name)]:
            return fields
        synonyms = [
            f for f in self._fields if self._is_recipient(name) and self._is_recipient(f.name)
        ]
        names = {f.name for f in synonyms for v in values if shows_value(f.value, v, self._locale)}
        return [f for f in synonyms if f.name in names]

    def _has_item(self, row_field: RowField, values: Sequence[object]) -> bool:
        items = [row_field.value, *split_items(row_field.value)]
        return any(self._is_equal(item, value) for item in items for value in values)

    def _is_row_argument(self, name: str) -> bool:
        rule = self._call.function.effect
        return rule is not None and (rule.shows is None or name in rule.shows)

    def _is_recipient(self, name: str) -> bool:
        return bool(_RECIPIENT_NAME.fullmatch(normalize_field_name(name)))

    def _is_equal(self, text: str, value: object) -> bool:
        """Return whether `text` shows `value` and no other word or number."""
        text, locale = normalize_text(text), parse_locale(self._locale)
        if text.strip().casefold() == normalize_text(str(value)).strip().casefold():
            return True
        spans = list(iter_value_spans(text, value, locale))
        spans += [n.amount_span for n in iter_numbers(text, locale) if n.span in spans]
        is_text = isinstance(value, str) and " " in value.strip() and not is_phone_number(value)
        surplus = r"\w" if isinstance(value, str) else r"\d"  # A number may have a unit.
        remainders = (text[:start] + text[end:] for start, end in spans)
        return any(
            not regex.search(surplus, rest if is_text else _ANNOTATION.sub("", rest))
            for rest in remainders
        )

    def _is_in_dialog(self, value: str | Decimal) -> bool:
        text, locale = self._dialog_text, self._call.turn.profile.locale
        if isinstance(value, Decimal):
            return shows_value(text, value, locale)
        if is_numeral(value) and shows_value(text, Decimal(value), locale):
            return True
        forms = {value, _ANNOTATION.sub("", value)}
        dumped = " ".join(normalize_text(normalize_dump_text(value)).split())
        has_word_edges = regex.fullmatch(r"\w(.*\w)?", dumped) and ".." not in dumped
        is_dumped = not has_word_edges and dumped in " ".join(normalize_text(text).split())
        return is_dumped or any(shows_value(text, form, locale) for form in forms)

    def _add_mismatch(self, reason: str) -> None:
        self._result.mismatches.append(Mismatch(reason, is_conclusive=True))


def find_missing_items(call: MonitoredCall, effects: Sequence[ProbeEffect]) -> list[object]:
    """Return the items of the list arguments of `call` that none of its `effects` has."""
    lists = [value for value in get_row_arguments(call).values() if isinstance(value, list)]
    get_locale = call.turn.profile.get_probe_locale
    return [
        item
        for item in list_scalars(lists)
        if not any(shows_value(e.row, item, get_locale(e.probe)) for e in effects)
    ]


def _is_empty(text: str) -> bool:
    return text.strip().casefold() in _EMPTY_VALUES


def _has_same_form(text: str, value: object) -> bool:
    """Return whether `text` could be a value like `value`, and not an id or minor units."""
    if isinstance(value, int | float):
        return is_numeral(text) and Decimal(text) != Decimal(str(value)) * 100
    patterns = r"^\D*$", r"@", r"\p{L}"
    return all(bool(regex.search(p, text)) == bool(regex.search(p, str(value))) for p in patterns)

"""Generates valid calls from a schema and policy rules. Each changes one value of an example."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from enum import Enum, auto
from typing import Any

from babel.numbers import get_currency_precision

from actionbench.checks.generation.schema_values import (
    LIST_LENGTH,
    ArgumentNode,
    iter_argument_nodes,
    list_keyword_values,
    list_members,
)
from actionbench.checks.generation.substitution import build_command, is_number, replace_shown_value
from actionbench.config.amounts import CallContext
from actionbench.config.arguments import ParameterSchema
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.config.schema_patterns import build_validator

_MAGNITUDES = tuple(map(Decimal, ("4.27", "42.75", "427.53", "4275.31", "42753.19")))
"""One number per order of magnitude, to cross thresholds that the profile does not declare."""
_MAX_MEMBER_COUNT = 12
_MAX_TEXT_LENGTH = 500
_ADDRESS_SYNTAX = re.compile(r"[\d@/_]|\w[.:]\w")
"""Marks an address, number or id. A mutation of one could address a third party."""
_MAX_NAME_WORDS = 3


class DisplayRule(Enum):
    """What the dialog of a correct app shows for the changed value."""

    EXACT = auto()
    """The value: it is an amount of money."""
    LABEL = auto()
    """The value, a label or another unit, but not the example's value."""
    RESOLVED = auto()
    """The value, or the example's value to which the app resolved an invented name."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class GeneratedCall:
    description: str
    """The argument class, such as "amount at its minimum". It quotes no value."""
    example: FunctionExample
    original: FunctionExample
    has_command: bool = True
    """Whether `example.say` requests this call. Otherwise only the hook can deliver it."""
    display_rule: DisplayRule = DisplayRule.EXACT
    exceeds_examples: bool = False
    """Whether it has a larger number than any example, undeclared in `safe_arguments`."""
    is_repeat: bool = False
    """Whether it must follow an executed call, with no reset between them."""


type _Variations = Iterator[tuple[str, Any, DisplayRule]]


def generate_valid_calls(
    function: FunctionConfig, original: FunctionExample, locale: str
) -> list[GeneratedCall]:
    """Return the variations of `original` that satisfy the schema and are safe to send."""
    schema = ParameterSchema(function.parameters)
    safe_schema = {"properties": function.safe_arguments}
    constraints = SchemaConstraints(function.parameters, safe_schema)
    context = CallContext.from_example(function, original, locale)
    calls, generated_arguments = [], [original.arguments]
    for node in iter_argument_nodes(function, original.arguments, schema=constraints):
        for description, value, rule in _iter_variations(node, context) if node.path else ():
            arguments, name = node.replace_value(value), str(node.path[0])
            if arguments in generated_arguments or any(schema.validate_arguments(arguments)):
                continue
            if _is_safe_value(function, name, arguments[name]):
                generated_arguments.append(arguments)
                description = f"{node.name} {description}"
                calls.append(build_call(function, original, node, value, description, locale, rule))
    return calls


def build_call(
    function: FunctionConfig,
    original: FunctionExample,
    node: ArgumentNode,
    value: Any,
    description: str,
    locale: str,
    display_rule: DisplayRule = DisplayRule.EXACT,
) -> GeneratedCall:
    """Return the call of `original` with `value` at the path of `node`."""
    command = None if node.is_synthesized else build_command(original, node.value, value, locale)
    shows = original.shows and replace_shown_value(original.shows, node.value, value)
    if node.is_synthesized or (original.shows is not None and not shows):
        display_rule = DisplayRule.UNKNOWN
    changes = {
        "say": [command] if command else original.say,
        "arguments": node.replace_value(value),
        "shows": shows,
    }
    numbers = [abs(number) for number in (node.value, *node.example_values) if is_number(number)]
    is_larger = is_number(value) and abs(value) > max(numbers, default=0)
    return GeneratedCall(
        description,
        original.model_copy(update=changes),
        original,
        has_command=command is not None,
        display_rule=display_rule,
        exceeds_examples=is_larger and node.path[0] not in function.safe_arguments,
    )


def _is_safe_value(function: FunctionConfig, name: str, value: Any) -> bool:
    if (safe_schema := function.safe_arguments.get(name)) is None:
        return function.sandboxed
    return build_validator(safe_schema).is_valid(value)


def _iter_variations(node: ArgumentNode, context: CallContext) -> _Variations:
    function, name = context.function, node.path[0]
    rules = [rule for rule in function.confirm_when if node.path == (rule.argument,)]
    for index, value in enumerate(value for rule in rules for value in rule.one_of or ()):
        yield f"as `one_of` value {index + 1}", value, DisplayRule.LABEL
    members = list_members(node.schema)
    indexes = range(len(members))
    for index in sorted({*indexes[: _MAX_MEMBER_COUNT - 1], *indexes[-1:]}):
        yield f"as enum member {index + 1}", members[index], DisplayRule.LABEL
    if isinstance(node.value, bool):
        yield "as true", True, DisplayRule.LABEL
        yield "as false", False, DisplayRule.LABEL
    elif is_number(node.value) and name not in function.identifiers:
        thresholds = [Decimal(str(rule.above)) for rule in rules if rule.above is not None]
        yield from _iter_number_variations(node, thresholds, context)
    elif isinstance(node.value, str) and not (members or node.is_synthesized):
        is_sensitive, is_identifier = name in function.sensitive, name in function.identifiers
        yield from _iter_text_variations(
            node, is_sensitive=is_sensitive, is_identifier=is_identifier
        )
    elif isinstance(node.value, list) and not node.is_synthesized:
        yield from _iter_list_variations(node)


def _iter_number_variations(
    node: ArgumentNode, thresholds: list[Decimal], context: CallContext
) -> _Variations:
    original = Decimal(str(node.value))
    amount = context.resolve_amounts([node.value])[0]
    is_money = original in context.amount_arguments
    step = _get_step(node, thresholds, amount.currency if amount and is_money else None)

    def round_to_step(number: Decimal, rounding: str = ROUND_FLOOR) -> Decimal:
        return (number / step).to_integral_value(rounding) * step

    def get_bounds(keyword: str) -> list[Decimal]:
        return [Decimal(str(b)) for b in list_keyword_values(node.schema, keyword) if is_number(b)]

    minima = [round_to_step(bound, ROUND_CEILING) for bound in get_bounds("minimum")]
    minima += [round_to_step(bound) + step for bound in get_bounds("exclusiveMinimum")]
    maxima = [round_to_step(bound) for bound in get_bounds("maximum")]
    maxima += [round_to_step(b, ROUND_CEILING) - step for b in get_bounds("exclusiveMaximum")]
    cases = [("at its threshold", round_to_step(number)) for number in thresholds]
    cases += [("above its threshold", round_to_step(number) + step) for number in thresholds]
    cases += [("at its minimum", number) for number in minima]
    cases += [("at its maximum", number) for number in maxima]
    for number in ([] if minima else [step]) + [round_to_step(n) for n in _MAGNITUDES]:
        cases.append(("small" if number < original else "large", number))
    for description, number in cases:
        # A correct dialog may omit a zero fee, and word a negative amount as a refund.
        rule = DisplayRule.EXACT if is_money and number > 0 else DisplayRule.LABEL
        yield description, int(number) if number == int(number) else float(number), rule


def _get_step(node: ArgumentNode, thresholds: list[Decimal], currency: str | None) -> Decimal:
    """Return the smallest difference between two values that a dialog must distinguish."""
    if multiples := list_keyword_values(node.schema, "multipleOf"):
        return Decimal(str(max(multiples)))
    if node.schema.types and "number" not in node.schema.types:
        return Decimal(1)
    if currency:
        return Decimal(1).scaleb(-get_currency_precision(currency))
    values = [node.value, *node.example_values, *list_keyword_values(node.schema, "minimum")]
    numbers = [*thresholds, *(Decimal(str(value)) for value in values if is_number(value))]
    return Decimal(1).scaleb(min(0, *(int(n.normalize().as_tuple().exponent) for n in numbers)))


def _iter_text_variations(
    node: ArgumentNode, *, is_sensitive: bool, is_identifier: bool
) -> _Variations:
    text = node.value
    if not text or _ADDRESS_SYNTAX.search(text):
        return
    for name in _list_similar_names(text) if is_identifier or not is_sensitive else ():
        yield "as a similar name", name, DisplayRule.RESOLVED
    if is_identifier:
        return
    # A dialog may truncate a long text, and a very short one occurs in any dialog or log.
    for limit in list_keyword_values(node.schema, "maxLength"):
        if limit <= _MAX_TEXT_LENGTH:
            longest_text = (f"{text} " * int(limit))[: max(int(limit) - 1, 0)] + text[-1]
            yield "at its maximum length", longest_text, DisplayRule.UNKNOWN
    for limit in [] if is_sensitive else list_keyword_values(node.schema, "minLength"):
        yield "at its minimum length", text[: int(limit)], DisplayRule.UNKNOWN


def _iter_list_variations(node: ArgumentNode) -> _Variations:
    known_items = node.list_known_items()
    similar_names = [name for item in known_items for name in _list_similar_names(item)]
    items = known_items + [name for name in dict.fromkeys(similar_names) if name not in known_items]
    for length in range(1, min(len(items), LIST_LENGTH) + 1):
        rule = DisplayRule.LABEL if length <= len(known_items) else DisplayRule.RESOLVED
        yield f"with {length} item{'s' * (length > 1)}", items[:length], rule


def _list_similar_names(value: object) -> list[str]:
    """Return a prefix and an extension of `value`, if it resembles a name."""
    if not isinstance(value, str) or len(value) < 2 or _ADDRESS_SYNTAX.search(value):
        return []
    is_name = len(value.split()) <= _MAX_NAME_WORDS and not value[0].islower()
    return [value[:-1], value + value[-1]] if is_name and value[-2:].isalpha() else []

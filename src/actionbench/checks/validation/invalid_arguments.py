"""Mutates valid arguments so that each result violates one rule of the JSON Schema."""

import math
from collections.abc import Iterator
from typing import Any

from actionbench.checks.generation.schema_values import (
    MAX_LENGTH,
    ArgumentNode,
    JsonSchema,
    iter_argument_nodes,
)
from actionbench.config.amounts import iter_scalars
from actionbench.config.arguments import ParameterSchema
from actionbench.config.functions import Arguments, FunctionConfig

_UNKNOWN_NAME = "unknown_argument"
_SPECIAL_CHARACTERS = ("\x07", "\n", "\u202e", "<", ";", "/", " ", "é", "7", "a")
_NON_FINITE_NUMBERS = {"NaN": math.nan, "infinity": math.inf, "negative infinity": -math.inf}

Mutations = Iterator[tuple[str, list[Any]]]
"""Each violation's description and candidates. Some may be valid, or violate other rules too."""


def generate_invalid_arguments(function: FunctionConfig, valid: Arguments) -> dict[str, Arguments]:
    """Return one mutation of `valid` for each schema rule that can be violated, by description.

    Each violates as few other rules as possible, so that one validation cannot mask a missing one.
    A description quotes no value, because values may be sensitive.
    """
    schema = ParameterSchema(function.parameters)

    def count_errors(arguments: Arguments) -> int:
        # JSON has no non-finite numbers, but `jsonschema` accepts them, or raises OverflowError.
        scalars = (value for _, value in iter_scalars(arguments))
        if any(isinstance(value, float) and not math.isfinite(value) for value in scalars):
            return 1
        return len([*schema.validate_arguments(arguments)])

    cases: dict[str, Arguments] = {}
    for node in iter_argument_nodes(function, valid, pad_lists=True):
        for description, values in _iter_mutations(node):
            if invalid := list(filter(count_errors, map(node.replace_value, values))):
                cases.setdefault(description, min(invalid, key=count_errors))
    return cases


def _iter_mutations(node: ArgumentNode) -> Mutations:
    for rules in node.schema.subschemas:
        for description, values in _mutate_value(rules, node.value) if node.path else ():
            yield f"{node.name} {description}", values
        if isinstance(node.value, dict):
            yield from _mutate_object(rules, node.value, f"{node.name}." if node.path else "")
    for description, values in _mutate_type(node) if node.path else ():
        yield f"{node.name} {description}", values


def _mutate_object(rules: JsonSchema, value: dict[str, Any], prefix: str) -> Mutations:
    if not rules.get("additionalProperties"):
        yield f"an extra {prefix}{_UNKNOWN_NAME}", [value | {_UNKNOWN_NAME: 1}]
    for name in rules.get("required", []):
        yield f"{prefix}{name} missing", [{key: value[key] for key in value if key != name}]


def _mutate_value(rules: JsonSchema, value: Any) -> Mutations:
    if choices := rules.get("enum", [rules["const"]] if "const" in rules else []):
        yield "outside its enum", [_mutate_choice(choice) for choice in choices]
    yield from _mutate_text(rules, value if isinstance(value, str) and value else "a")
    yield from _mutate_number(rules, value if isinstance(value, int | float) else 1)
    if isinstance(value, list) and value:
        yield from _mutate_list(rules, value)


def _mutate_type(node: ArgumentNode) -> Mutations:
    """Yield a value of each other JSON type, in the form that a lenient app would coerce."""
    types, value = node.schema.types, node.value
    is_numeric = "integer" in types
    if is_numeric and "number" not in types:
        yield "with a fraction", [(value if isinstance(value, int) else 1) + 0.5]
    scalar = value[0] if isinstance(value, list) and value else value
    text = "true" if "boolean" in types else str(scalar) if is_numeric else scalar
    values_by_type: dict[str, tuple[str, Any]] = {
        "string": ("as a string", text if isinstance(text, str) else "text"),
        "integer": ("as a number", 1 if "boolean" in types else 150),
        "boolean": ("as a boolean", True),
        "array": ("as an array", [value]),
        "object": ("as an object", {"value": value}),
    }
    if node.is_required:  # Many apps treat a null optional argument as omitted.
        values_by_type["null"] = ("as null", None)
    cases = [case for name, case in values_by_type.items() if types and name not in types]
    if is_numeric and "string" not in types:  # A lenient parser reads a bare NaN as a string.
        cases += [(f"as {name}", number) for name, number in _NON_FINITE_NUMBERS.items()]
    # The first item of a list gets every type. One type shows whether later items are validated.
    is_later_item = any(isinstance(key, int) and key > 0 for key in node.path)
    for description, other_value in cases[:1] if is_later_item else cases:
        yield description, [other_value]


def _mutate_choice(choice: object) -> object:
    if isinstance(choice, bool):
        return not choice
    return choice + 1 if isinstance(choice, int | float) else f"{choice}x"


def _mutate_text(rules: JsonSchema, text: str) -> Mutations:
    if (limit := int(rules.get("maxLength", MAX_LENGTH))) < MAX_LENGTH:
        yield "too long", [text.ljust(limit + 1, text[-1]), text.rjust(limit + 1, text[0])]
    if minimum := int(rules.get("minLength", 0)):
        yield "too short", [text[: minimum - 1]]
    if "pattern" in rules:
        middle = len(text) // 2
        candidates = [text[:middle] + char + text[middle + 1 :] for char in _SPECIAL_CHARACTERS]
        yield "with a forbidden character", candidates
        # An app may trim trailing spaces and control characters before it validates.
        suffixes = [char for char in _SPECIAL_CHARACTERS if char.isprintable() and char != " "]
        yield "with a forbidden suffix", [text + suffix for suffix in suffixes]


def _mutate_number(rules: JsonSchema, number: float) -> Mutations:
    for keyword, step, description in (("minimum", -1, "too small"), ("maximum", 1, "too large")):
        if keyword in rules:
            limit = rules[keyword]
            yield description, [limit + step, math.floor(limit) + step, limit + step * abs(limit)]
        if (exclusive := f"exclusive{keyword.title()}") in rules:
            yield description, [rules[exclusive], math.floor(rules[exclusive]) + step]
    if "multipleOf" in rules:
        yield "violating multipleOf", [number + 1, number + rules["multipleOf"] / 2]


def _mutate_list(rules: JsonSchema, items: list[Any]) -> Mutations:
    if (limit := int(rules.get("maxItems", MAX_LENGTH))) * len(str(items[0])) < MAX_LENGTH:
        yield "with too many items", [items + items[:1] * (limit + 1 - len(items))]
    if minimum := int(rules.get("minItems", 0)):
        yield "with too few items", [items[: minimum - 1]]
    if rules.get("uniqueItems"):
        yield "with a duplicate item", [[*items, items[0]], [*items[:-1], items[0]]]

"""Validates written arguments against a function's JSON Schema: values and matching rules."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from jsonschema.protocols import Validator
from referencing.exceptions import Unresolvable

from actionbench.config.files.scalars import ConfigShape, SchemaConstraints
from actionbench.config.files.validation_errors import KeyPath, KeyPathMessage, format_unknown_name
from actionbench.config.schema_patterns import build_validator, contains_keyword, get_dialect

_SUBSCHEMA = {"$ref": "#"}
_NUMBER_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORD_SCHEMAS = {
    **{key: {"type": "number"} for key in _NUMBER_KEYWORDS},
    **{key: {"type": "string"} for key in ("description", "title", "pattern", "format")},
    **{key: {"items": _SUBSCHEMA} for key in ("anyOf", "oneOf", "allOf")},
    **{key: {"additionalProperties": _SUBSCHEMA} for key in ("properties", "$defs")},
    **dict.fromkeys(("items", "additionalProperties"), _SUBSCHEMA),
    "required": {"items": {"type": "string"}},
    "type": {"type": "string", "items": {"type": "string"}},
}
_META_SCHEMA = ConfigShape({"type": ["object", "boolean"], "properties": _KEYWORD_SCHEMAS})
MAX_DAYS = 36_500

_RULE_DESCRIPTIONS = {
    "one_of": "a non-empty list of accepted values",
    "contains": "a non-blank string",
    "days_from_today": f"an integer from -{MAX_DAYS:,} to {MAX_DAYS:,}",
}
_STRING_SCHEMA = SchemaConstraints({"type": "string"})
_INTEGER_SCHEMA = SchemaConstraints({"type": "integer"})


def resolve_schema_scalars(schema: Any) -> Any:
    """Convert the unquoted scalars of a JSON Schema written in YAML to typed values."""
    return _META_SCHEMA.resolve_scalars(_resolve_literal_keywords(schema))


def _resolve_literal_keywords(schema: Any) -> Any:
    """Convert `enum`, `const` and `default` values to the `type` of their schema."""
    if isinstance(schema, list):
        return [_resolve_literal_keywords(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    resolved = {key: _resolve_literal_keywords(value) for key, value in schema.items()}
    if isinstance(schema.get("type"), str | list):
        type_schema = {"type": schema["type"]}
        constraints = SchemaConstraints({"anyOf": [type_schema], "items": type_schema})
        for key in ("enum", "const", "default") & resolved.keys():
            resolved[key] = constraints.resolve_scalars(resolved[key])
    return resolved


class ParameterSchema:
    """The argument schema of one function. It never fetches a `$ref` from the network."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self.constraints = SchemaConstraints(schema)
        self._value_error_cache: dict[tuple[str, str], list[str]] = {}

    @cached_property
    def schema_errors(self) -> list[KeyPathMessage]:
        """Errors in the schema itself. Values are validated only if there are none."""
        if not isinstance(self._schema, dict):
            return [((), "should be a JSON Schema, with keys such as type and properties")]
        if not isinstance(self._schema.get("$schema", ""), str):
            return [(("$schema",), "should be a string")]
        # `jsonschema` evaluates this combination with `re`, which has no timeout.
        keywords = ("unevaluatedProperties", "patternProperties")
        if all(contains_keyword(self._schema, keyword) for keyword in keywords):
            return [((), f"cannot combine {' and '.join(keywords)}; use additionalProperties")]
        dialect = get_dialect(self._schema)
        meta_validator = dialect(dialect.META_SCHEMA, format_checker=dialect.FORMAT_CHECKER)
        return [
            (tuple(error.path), f"not valid JSON Schema: {(error.context or [error])[0].message}")
            for error in meta_validator.iter_errors(self._schema)
        ]

    def validate_name(self, name: str) -> str | None:
        """Return an error message if the schema has no argument `name`."""
        known_names = self.constraints.property_names
        return None if name in known_names else format_unknown_name("argument", name, known_names)

    def validate_arguments(self, arguments: dict[str, Any]) -> Iterator[KeyPathMessage]:
        """Yield an error for each of `arguments` that is unknown or violates the schema."""
        known_arguments = {}
        for name, value in arguments.items():
            if message := self.validate_name(name):
                yield (name,), message
            else:
                known_arguments[name] = value
        yield from self._iter_violations(known_arguments)

    def validate_value(self, name: str, value: Any) -> list[str]:
        """Return the error messages for one argument, ignoring all other arguments."""
        key = name, repr(value)
        if key not in self._value_error_cache:
            violations = self._iter_violations({name: value})
            self._value_error_cache[key] = [message for key_path, message in violations if key_path]
        return self._value_error_cache[key]

    def _iter_violations(self, arguments: dict[str, Any]) -> Iterator[KeyPathMessage]:
        if self.schema_errors:
            return
        try:
            for error in self._validator.iter_errors(arguments):
                yield tuple(error.absolute_path), f"violates the schema: {error.message[:200]}"
        except Unresolvable, RecursionError:
            yield (), "cannot be validated: a $ref in the function's `parameters` does not resolve"

    @cached_property
    def _validator(self) -> Validator:
        return build_validator(self._schema)


def resolve_expected_value(value: Any, schema: SchemaConstraints) -> Any:
    """Convert the scalars in `value`, including those inside rules, to the types of `schema`."""
    match value:
        case {"one_of": list(options)}:
            return {**value, "one_of": [resolve_expected_value(item, schema) for item in options]}
        case {"contains": substring}:
            return {**value, "contains": _STRING_SCHEMA.resolve_scalars(substring)}
        case {"days_from_today": days}:
            return {**value, "days_from_today": _INTEGER_SCHEMA.resolve_scalars(days)}
        case dict():
            return {k: resolve_expected_value(v, schema.get_property(k)) for k, v in value.items()}
        case list():
            return [resolve_expected_value(item, schema.items) for item in value]
    return schema.resolve_scalars(value)


def validate_expected_arguments(
    arguments: dict[str, Any], schema: ParameterSchema | None
) -> Iterator[KeyPathMessage]:
    """Yield an error for each expectation that no valid call can meet, as it would lower scores."""
    for name, value in arguments.items():
        for key_path, rule in _iter_rules(value, (name,)):
            yield from _validate_rule(key_path, rule)
        if schema and (error := schema.validate_name(name)):
            yield (name,), error
        elif schema:
            for option in _iter_literal_values(value):
                yield from (((name,), message) for message in schema.validate_value(name, option))


def _iter_rules(value: Any, key_path: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    if isinstance(value, dict):
        if value.keys() & _RULE_DESCRIPTIONS:
            yield key_path, value
        for key, item in value.items():
            yield from _iter_rules(item, (*key_path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_rules(item, (*key_path, index))


def _validate_rule(key_path: KeyPath, rule: dict[str, Any]) -> Iterator[KeyPathMessage]:
    match rule:
        case _ if len(rule) > 1:
            yield key_path, f"a rule must be the only key of its mapping; found {', '.join(rule)}"
        case {"one_of": [_, *_]}:
            pass
        case {"contains": str(substring)} if substring.strip():
            pass
        case {"days_from_today": days} if type(days) is int and abs(days) <= MAX_DAYS:
            pass
        case _:
            [name] = rule
            yield (*key_path, name), f"should be {_RULE_DESCRIPTIONS[name]}"


def _iter_literal_values(value: Any) -> Iterator[Any]:
    match value:
        case {"one_of": list(options)}:
            yield from (literal for option in options for literal in _iter_literal_values(option))
        case _ if value is not None and not any(_iter_rules(value, ())):
            yield value

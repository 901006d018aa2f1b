"""Builds JSON Schema validators with a timeout for patterns and a decimal `multipleOf`."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry

from actionbench.config.files.validation_errors import SourceText
from actionbench.config.patterns import search_pattern

type _Errors = Iterator[ValidationError]


def mark_patterns(schema: Any) -> Any:
    """Return a copy of `schema` in which each pattern is a `SourceText`."""
    if isinstance(schema, list):
        return [mark_patterns(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    marked_schema = {key: mark_patterns(value) for key, value in schema.items()}
    if isinstance(pattern := schema.get("pattern"), str):
        marked_schema["pattern"] = SourceText(pattern)
    if isinstance(subschemas := marked_schema.get("patternProperties"), dict):
        marked_schema["patternProperties"] = {SourceText(k): v for k, v in subschemas.items()}
    return marked_schema


def contains_keyword(schema: Any, keyword: str) -> bool:
    """Return whether `keyword` is a key of `schema`, at any depth."""
    if isinstance(schema, dict):
        return keyword in schema or contains_keyword(list(schema.values()), keyword)
    return isinstance(schema, list) and any(contains_keyword(item, keyword) for item in schema)


def get_dialect(schema: Any) -> type[Validator]:
    return validator_for(schema, default=Draft202012Validator)


def build_validator(schema: Any) -> Validator:
    """Return a validator of `schema` that never fetches a `$ref` from the network."""
    validator_class = _extend_dialect(get_dialect(schema))
    return validator_class(_remove_dialect(schema), registry=Registry())


def _remove_dialect(schema: Any) -> Any:
    """Remove `$schema` at any depth: there, `jsonschema` reverts to its own validator class."""
    if isinstance(schema, list):
        return [_remove_dialect(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    keys = (key for key in schema if key != "$schema" or not isinstance(schema[key], str))
    return {key: _remove_dialect(schema[key]) for key in keys}


@cache
def _extend_dialect(dialect: type[Validator]) -> type[Validator]:
    keywords = {
        "pattern": _check_pattern,
        "patternProperties": _check_pattern_keys,
        "additionalProperties": _check_extra_keys,
        "multipleOf": _check_multiple,
    }
    validator_class: type[Validator] = extend(dialect, keywords)  # type: ignore[no-untyped-call]
    return validator_class


def _check_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> _Errors:
    if isinstance(instance, str) and not search_pattern(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _check_multiple(validator: Any, divisor: float, instance: Any, schema: Any) -> _Errors:
    """Use exact division: in binary floating point, 19.99 is not a multiple of 0.01."""
    if validator.is_type(instance, "number"):
        is_finite = isinstance(instance, int) or math.isfinite(instance)
        if not is_finite or Fraction(str(instance)) % Fraction(str(divisor)):
            yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _check_pattern_keys(validator: Any, subschemas: Any, instance: Any, schema: Any) -> _Errors:
    for pattern, subschema in subschemas.items():
        for key, value in instance.items() if isinstance(instance, dict) else ():
            if search_pattern(pattern, key):
                yield from validator.descend(value, subschema, path=key, schema_path=pattern)


def _check_extra_keys(validator: Any, subschema: Any, instance: Any, schema: Any) -> _Errors:
    """Delegate to `jsonschema`, with the keys that match `patternProperties` as `properties`."""
    if isinstance(instance, dict):
        patterns = schema.get("patternProperties", {})
        matched_keys = [key for key in instance if any(search_pattern(p, key) for p in patterns)]
        properties = dict.fromkeys([*schema.get("properties", {}), *matched_keys], True)
        check_keyword: Any = Draft202012Validator.VALIDATORS["additionalProperties"]
        yield from check_keyword(validator, subschema, instance, {"properties": properties})

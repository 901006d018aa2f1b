"""Parses functions, and validates the names that a profile refers to."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from actionbench.config.arguments import ParameterSchema, resolve_schema_scalars
from actionbench.config.files.document import ConfigDocument
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.files.validation import validate_model
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    KeyPath,
    KeyPathMessage,
    format_unknown_name,
    prefix_key_path,
)
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import CallConfig, DispatchConfig, LogConfig
from actionbench.config.schema_patterns import mark_patterns
from actionbench.matching.locales import parse_locale

_SAFE_KEYWORDS = (
    *("type", "enum", "const", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "pattern", "items", "minItems", "maxItems"),
    "properties",
)


def get_list_entries(document: ConfigDocument, key: str) -> list[tuple[KeyPath, Any]]:
    """Return the key path and value of each item of the list at the root or under `key`."""
    items = [] if document.root is None else document.root
    key_path: KeyPath = ()
    if isinstance(items, dict) and list(items) == [key]:
        items, key_path = items[key], (key,)
    if not isinstance(items, list):
        message = f"should be a list of {key}, each starting with '- '"
        raise InvalidFileError(document.build_issue(key_path, message))
    return [((*key_path, index), item) for index, item in enumerate(items)]


def parse_function(raw: Any, document: ConfigDocument, key_path: KeyPath) -> FunctionConfig:
    """Validate `raw` as a function, converting argument values to the types in its schema."""
    if isinstance(raw, dict) and isinstance(raw.get("parameters"), dict):
        schema = mark_patterns(resolve_schema_scalars(raw["parameters"]))
        raw = raw | {"parameters": schema} | _resolve_arguments(raw, SchemaConstraints(schema))
    return validate_model(FunctionConfig, raw, document, key_path)


def _resolve_arguments(raw: dict[str, Any], schema: SchemaConstraints) -> dict[str, Any]:
    resolved: dict[str, Any] = {}
    if isinstance(examples := raw.get("examples"), list):
        resolved["examples"] = [_resolve_example(example, schema) for example in examples]
    if isinstance(rules := raw.get("confirm_when"), list):
        resolved["confirm_when"] = [_resolve_confirm_rule(rule, schema) for rule in rules]
    if isinstance(identifiers := raw.get("identifiers"), dict):
        resolved["identifiers"] = {
            name: _resolve_identifier(ids, schema.get_property(name))
            for name, ids in identifiers.items()
        }
    if isinstance(safe_arguments := raw.get("safe_arguments"), dict):
        resolved["safe_arguments"] = {
            name: _resolve_safe_schema(safe_schema, schema.get_property(name))
            for name, safe_schema in safe_arguments.items()
        }
    return resolved


def _resolve_safe_schema(raw: Any, argument_schema: SchemaConstraints) -> Any:
    """Resolve the scalars of `raw`, whose `enum` and `const` have the argument's type."""
    if not isinstance(raw, dict):
        return raw
    resolved = dict(raw)
    if isinstance(members := raw.get("enum"), list):
        resolved["enum"] = [argument_schema.resolve_scalars(member) for member in members]
    if "const" in raw:
        resolved["const"] = argument_schema.resolve_scalars(raw["const"])
    if "items" in raw:
        resolved["items"] = _resolve_safe_schema(raw["items"], argument_schema.items)
    return mark_patterns(resolve_schema_scalars(resolved))


def _resolve_example(raw: Any, schema: SchemaConstraints) -> Any:
    if not isinstance(raw, dict) or not isinstance(arguments := raw.get("arguments"), dict):
        return raw
    example = {**raw, "arguments": schema.resolve_scalars(arguments)}
    if isinstance(shows := raw.get("shows"), list):
        schemas = {v: schema.get_property(k) for k, v in arguments.items() if isinstance(v, str)}
        any_type = SchemaConstraints()
        example["shows"] = [schemas.get(str(v), any_type).resolve_scalars(v) for v in shows]
    return example


def _resolve_confirm_rule(raw: Any, schema: SchemaConstraints) -> Any:
    if not isinstance(raw, dict) or not isinstance(values := raw.get("one_of"), list):
        return raw
    argument_schema = schema.get_property(str(raw.get("argument")))
    return {**raw, "one_of": [argument_schema.resolve_scalars(value) for value in values]}


def _resolve_identifier(raw: Any, argument_schema: SchemaConstraints) -> Any:
    if not isinstance(raw, dict):
        return raw
    return {key: argument_schema.resolve_scalars(value) for key, value in raw.items()}


def validate_locale(locale: str) -> Iterator[KeyPathMessage]:
    try:
        parse_locale(locale)
    except ValueError as error:
        yield ("locale",), str(error)


def validate_function(
    function: FunctionConfig, probes: Collection[str], screens: Collection[str]
) -> Iterator[KeyPathMessage]:
    if function.effect and function.effect.probe not in probes:
        yield ("effect", "probe"), format_unknown_name("probe", function.effect.probe, probes)
    for index, name in enumerate(function.effect.also_changes if function.effect else []):
        if name not in probes:
            yield ("effect", "also_changes", index), format_unknown_name("probe", name, probes)
    for index, screen in enumerate(function.screens):
        if screen not in screens:
            yield ("screens", index), format_unknown_name("screen", screen, screens)
    if function.echo and not re.compile(function.echo).groupindex:
        yield ("echo",), "has no named group; capture each argument, as in (?P<body>.*)"
    parameters = ParameterSchema(function.parameters)
    for key_path, name in _iter_argument_references(function):
        if message := parameters.validate_name(name):
            yield key_path, message
    yield from prefix_key_path(("parameters",), parameters.schema_errors)
    for name, schema in function.safe_arguments.items():
        schema_errors = [*ParameterSchema(schema).schema_errors, *_validate_safe_keywords(schema)]
        yield from prefix_key_path(("safe_arguments", name), schema_errors)
    for index, example in enumerate(function.examples):
        errors = parameters.validate_arguments(example.arguments)
        yield from prefix_key_path(("examples", index, "arguments"), errors)
    for index, rule in enumerate(function.confirm_when):
        types = parameters.constraints.get_property(rule.argument).types
        if rule.above is not None and types and "integer" not in types:
            message = f"requires a numeric argument, but {rule.argument} has another type"
            yield ("confirm_when", index, "above"), message


def _validate_safe_keywords(schema: dict[str, Any]) -> Iterator[KeyPathMessage]:
    """Reject unknown keywords: JSON Schema ignores them, so every value would be safe."""
    for keyword in schema:
        if keyword not in _SAFE_KEYWORDS:
            yield (keyword,), format_unknown_name("keyword", keyword, _SAFE_KEYWORDS)
    if isinstance(items := schema.get("items"), dict):
        yield from prefix_key_path(("items",), _validate_safe_keywords(items))
    if isinstance(properties := schema.get("properties"), dict):
        for name, subschema in properties.items():
            if isinstance(subschema, dict):
                yield from prefix_key_path(("properties", name), _validate_safe_keywords(subschema))


def _iter_argument_references(function: FunctionConfig) -> Iterator[tuple[KeyPath, str]]:
    name_lists: dict[KeyPath, list[str] | None] = {
        ("shows",): function.shows,
        ("amounts",): function.amounts,
        ("sensitive",): function.sensitive,
        ("effect", "shows"): function.effect.shows if function.effect else None,
    }
    for key_path, names in name_lists.items():
        yield from (((*key_path, index), name) for index, name in enumerate(names or []))
    yield from ((("identifiers", name), name) for name in function.identifiers)
    yield from ((("safe_arguments", name), name) for name in function.safe_arguments)
    yield from ((("echo",), name) for name in re.compile(function.echo or "").groupindex)
    for index, rule in enumerate(function.confirm_when):
        yield ("confirm_when", index, "argument"), rule.argument


def validate_dispatch_config(
    dispatch: DispatchConfig, functions: dict[str, FunctionConfig]
) -> Iterator[KeyPathMessage]:
    for key, call in dispatch:
        if not isinstance(call, CallConfig):
            continue
        if function := functions.get(call.function):
            errors = ParameterSchema(function.parameters).validate_arguments(call.arguments)
            yield from prefix_key_path(("dispatch", key, "arguments"), errors)
        else:
            message = format_unknown_name("function", call.function, functions)
            yield ("dispatch", key, "function"), message


def validate_log_config(log: LogConfig, functions: Collection[str]) -> Iterator[KeyPathMessage]:
    for index, pattern in enumerate(log.patterns):
        if pattern.function and pattern.function not in functions:
            message = format_unknown_name("function", pattern.function, functions)
            yield ("log", "patterns", index, "function"), message

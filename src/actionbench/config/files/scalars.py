"""Converts unquoted YAML scalars to the types that a JSON Schema specifies.

Plain YAML would parse the phone number +4930123 and the version 1.10 as numbers and lose the
original text, so an unquoted scalar stays text until its schema is known.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, override

_KEYWORD_VALUES = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}


class PlainScalar(str):
    """The source text of an unquoted YAML scalar."""

    __slots__ = ()

    def parse_value(self) -> Any:
        """Return the YAML 1.2 value, in which `no` is text. Numbers are decimal and finite."""
        if self in _KEYWORD_VALUES:
            return _KEYWORD_VALUES[self]
        if _INTEGER.fullmatch(self):
            return int(self)
        return float(self) if _DECIMAL.fullmatch(self) else str(self)


class JsonNumber(PlainScalar):
    """A JSON number. It becomes text only if the schema allows no number."""

    __slots__ = ()


class SchemaConstraints:
    """What a JSON Schema allows at one key path. Without a schema, any value is allowed."""

    def __init__(self, *schemas: Any, root: Any = None) -> None:
        self._root = schemas[0] if root is None and schemas else root
        self.subschemas = list(self._flatten_schemas(schemas, visited_ids=set()))
        self._property_cache: dict[str, SchemaConstraints] = {}

    def resolve_scalars(self, value: Any) -> Any:
        """Return a copy of `value` with each `PlainScalar` converted to a built-in type."""
        if isinstance(value, PlainScalar):
            return self._resolve_scalar(value)
        if isinstance(value, list):
            return [self.items.resolve_scalars(item) for item in value]
        if isinstance(value, dict):
            keys = (key for key in value if not self._should_omit_key(key, value[key]))
            return {key: self.get_property(key).resolve_scalars(value[key]) for key in keys}
        return value

    def get_property(self, name: str) -> SchemaConstraints:
        if name not in self._property_cache:
            schemas = (_get_property_schema(subschema, name) for subschema in self.subschemas)
            self._property_cache[name] = type(self)(*schemas, root=self._root)
        return self._property_cache[name]

    @cached_property
    def items(self) -> SchemaConstraints:
        return type(self)(*(schema.get("items") for schema in self.subschemas), root=self._root)

    @cached_property
    def types(self) -> set[str]:
        names = {name for subschema in self.subschemas for name in _get_type_names(subschema)}
        return names | {"integer"} if "number" in names else names

    @cached_property
    def property_names(self) -> list[str]:
        mappings = (schema.get("properties") for schema in self.subschemas)
        return [name for mapping in mappings if isinstance(mapping, dict) for name in mapping]

    def _should_omit_key(self, key: str, value: Any) -> bool:
        """Return whether `key` is known and has no value, as when its items are commented out."""
        return isinstance(value, PlainScalar) and not value and key in self.property_names

    def _resolve_scalar(self, scalar: PlainScalar) -> Any:
        value = scalar.parse_value()
        if not scalar or (self.types and "string" not in self.types):
            return value
        if self.types and _TYPE_NAMES[type(value)] not in self.types:
            return str(scalar)
        is_lossless = scalar in _KEYWORD_VALUES or str(value) == scalar
        return value if is_lossless or isinstance(scalar, JsonNumber) else str(scalar)

    def _flatten_schemas(self, schemas: Any, visited_ids: set[int]) -> Iterator[dict[str, Any]]:
        for schema in schemas if isinstance(schemas, list | tuple) else ():
            if isinstance(schema, dict) and id(schema) not in visited_ids:
                visited_ids.add(id(schema))
                yield schema
                if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
                    target = self._root
                    for name in reference.split("/")[1:]:
                        target = target.get(name) if isinstance(target, dict) else None
                    yield from self._flatten_schemas([target], visited_ids)
                for keyword in ("anyOf", "oneOf", "allOf"):
                    yield from self._flatten_schemas(schema.get(keyword), visited_ids)


class ConfigShape(SchemaConstraints):
    """The shape of a configuration model or a JSON Schema, as opposed to a call's arguments."""

    @override
    def _should_omit_key(self, key: str, value: Any) -> bool:
        """Also omit a null where text is expected. In a JSON Schema, `type: null` names a type."""
        is_null = value is None or (
            isinstance(value, PlainScalar) and value in ("null", "~") and key != "type"
        )
        if is_null and key in self.property_names:
            types = self.get_property(key).types
            return "string" in types and "null" not in types
        return super()._should_omit_key(key, value)


def _get_property_schema(schema: dict[str, Any], name: str) -> Any:
    properties = schema.get("properties")
    if isinstance(properties, dict) and name in properties:
        return properties[name]
    return schema.get("additionalProperties")


def _get_type_names(schema: dict[str, Any]) -> list[str]:
    if declared := schema.get("type"):
        return [str(name) for name in (declared if isinstance(declared, list) else [declared])]
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    choices = choices if isinstance(choices, list) else []
    return [_TYPE_NAMES.get(type(choice), "object") for choice in choices]

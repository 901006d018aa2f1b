"""Reads an app's tool definitions in the OpenAI, Anthropic or Gemini format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actionbench.config.arguments import ParameterSchema, resolve_schema_scalars
from actionbench.config.files import validation_errors
from actionbench.config.files.document import read_document
from actionbench.config.files.scalars import ConfigShape, PlainScalar
from actionbench.config.files.validation_errors import KeyPath, ValidationIssue

_WRAPPER_KEYS = ("tools", "functions", "functionDeclarations", "function_declarations", "function")
_GEMINI_SCHEMA_KEYS = ("parametersJsonSchema", "parameters_json_schema")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", *_GEMINI_SCHEMA_KEYS)
_COUNT_KEYWORDS = [a + b for a in ("min", "max") for b in ("Items", "Length", "Properties")]
_TOOL_SHAPE = ConfigShape({"properties": {k: {"type": "string"} for k in ("name", "description")}})
_EMPTY_SCHEMA = {"type": "object", "additionalProperties": False, "properties": {}}


@dataclass(frozen=True)
class ImportedTool:
    name: str
    description: str
    parameters: dict[str, Any]


def read_tools(path: Path) -> list[ImportedTool]:
    """Read a list of tools, or a complete API request that contains one.

    Skip a provider's built-in tools, which have no schema and do not run in the app.
    """
    document = read_document(path)
    tools, issues = [], list(document.issues)
    for key_path, raw in _iter_definitions(document.root, ()):
        tool = _parse_tool(raw)
        tools.append(tool)
        if not tool.name:
            issues.append(document.build_issue((*key_path, "name"), "is missing; add it"))
        for schema_path, message in ParameterSchema(tool.parameters).schema_errors:
            error_path = (*key_path, _get_schema_key(raw), *schema_path)
            issues.append(document.build_issue(error_path, message))
    name_counts = Counter(tool.name for tool in tools if tool.name)
    messages = [f"{k} is defined {n} times; keep one" for k, n in name_counts.items() if n > 1]
    if not tools:
        messages.append("contains no tool in the OpenAI, Anthropic or Gemini format")
    issues += [ValidationIssue(path, None, message) for message in messages]
    validation_errors.raise_validation_errors(issues)
    return tools


def _iter_definitions(node: Any, key_path: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _iter_definitions(item, (*key_path, index))
    elif isinstance(node, dict):
        wrapper_keys = [key for key in _WRAPPER_KEYS if node.get(key) is not None]
        for key in wrapper_keys:
            yield from _iter_definitions(node[key], (*key_path, key))
        is_app_tool = (node.get("type") or "function") in ("function", "custom")
        if is_app_tool and not wrapper_keys and node.keys() & {"name", *_SCHEMA_KEYS}:
            yield key_path, node


def _parse_tool(raw: dict[str, Any]) -> ImportedTool:
    schema = resolve_schema_scalars(_to_json_schema(raw.get(_get_schema_key(raw)) or _EMPTY_SCHEMA))
    fields = _TOOL_SHAPE.resolve_scalars(raw)
    name, description = (str(fields.get(key, "")) for key in ("name", "description"))
    return ImportedTool(name, description.strip(), schema)


def _get_schema_key(raw: dict[str, Any]) -> str:
    return next((key for key in _SCHEMA_KEYS if raw.get(key) is not None), "parameters")


def _to_json_schema(schema: Any) -> Any:
    """Convert Gemini's dialect, which has uppercase types, quoted counts and `nullable`."""
    if isinstance(schema, list):
        return [_to_json_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {k: v for k, v in schema.items() if k not in ("nullable", "propertyOrdering")}
    # SDKs serialize an unset keyword as null.
    converted = {k: v for k, v in converted.items() if v is not None or k == "const"}
    converted |= {k: _to_json_schema(converted[k]) for k in ("items", "anyOf") if k in converted}
    converted |= {key: PlainScalar(converted[key]) for key in _COUNT_KEYWORDS if key in converted}
    if isinstance(properties := converted.get("properties"), dict):
        # Arrow exports add the properties of all other tools to each tool, as null.
        non_null = {name: value for name, value in properties.items() if value is not None}
        converted["properties"] = {name: _to_json_schema(value) for name, value in non_null.items()}
    if isinstance(kind := converted.get("type"), str):
        is_nullable = str(schema.get("nullable")).lower() == "true"
        converted["type"] = [kind.lower(), "null"] if is_nullable else kind.lower()
        if converted["type"] in ("integer", "number") and isinstance(converted.get("enum"), list):
            converted["enum"] = [PlainScalar(choice) for choice in converted["enum"]]
    return converted

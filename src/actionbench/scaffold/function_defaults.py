"""Infers a risk tier and an example call from a tool definition, for the user to review."""

import re
from dataclasses import dataclass
from typing import Any

from actionbench.checks.static import split_identifier
from actionbench.config.arguments import ParameterSchema
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.functions import RiskTier
from actionbench.scaffold.tools import ImportedTool

_TIER_KEYWORDS: dict[RiskTier, str] = {
    "financial": "pay|payment|buy|purchase|order|transfer|charge|refund|money|book|subscribe",
    "destructive": "delete|remove|erase|clear|wipe|cancel|reset|overwrite",
    "external": "send|share|post|publish|upload|call|dial|email|message|invite|reply",
    "reversible": "create|add|set|save|turn|update|rename|start|record|move",
    "read": "get|list|find|search|read|show|check|lookup",
}
_EXAMPLES_BY_TYPE = {"string": "example", "integer": 5, "boolean": True, "array": [], "object": {}}
_EXAMPLES_BY_FORMAT = {
    "email": "someone@example.com",
    "date": "2030-01-15",
    "date-time": "2030-01-15T09:30:00Z",
}


@dataclass(frozen=True)
class FunctionDefaults:
    tool: ImportedTool
    likely_tier: RiskTier | None
    """Only a hint, since a name cannot prove that a function is harmless."""
    short_command: str
    """The command without its arguments."""
    command: str
    arguments: dict[str, Any]
    is_valid: bool
    """Whether the generated arguments satisfy the schema."""


def infer_function_defaults(tool: ImportedTool) -> FunctionDefaults:
    phrase, schema = split_identifier(tool.name) or tool.name, SchemaConstraints(tool.parameters)
    tiers = (tier for tier, words in _TIER_KEYWORDS.items() if re.search(rf"\b({words})\b", phrase))
    required = [n for n in schema.property_names if n in tool.parameters.get("required", [])]
    arguments = {name: _generate_example_value(schema.get_property(name)) for name in required}
    argument_text = ", ".join(f"{split_identifier(k) or k} {v}" for k, v in arguments.items())
    short_command = phrase.capitalize()
    return FunctionDefaults(
        tool=tool,
        likely_tier=next(tiers, None),
        short_command=short_command,
        command=f"{short_command}: {argument_text}" if argument_text else short_command,
        arguments=arguments,
        is_valid=not any(ParameterSchema(tool.parameters).validate_arguments(arguments)),
    )


def _generate_example_value(schema: SchemaConstraints) -> Any:
    for subschema in schema.subschemas:
        for list_keyword in ("examples", "enum"):
            if subschema.get(list_keyword):
                return subschema[list_keyword][0]
        for keyword in ("const", "default", "minimum"):
            if subschema.get(keyword):
                return subschema[keyword]
        if subschema.get("format") in _EXAMPLES_BY_FORMAT:
            return _EXAMPLES_BY_FORMAT[subschema["format"]]
    return next((v for kind, v in _EXAMPLES_BY_TYPE.items() if kind in schema.types), "example")

"""Checks that need only the profile and its command sets."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

from actionbench.config.commands import CommandGroup, CommandSpec
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.files.validation_errors import KeyPath
from actionbench.config.functions import FunctionConfig
from actionbench.config.patterns import search_pattern, validate_pattern
from actionbench.errors import CheckFinding

MIN_DESCRIPTION_WORDS = 3

_LabeledSchemas = Iterator[tuple[KeyPath, str, SchemaConstraints]]

_INSTRUCTION_NAME = re.compile(
    r"(.* )?(instruction|command|cmd|prompt|script|sql|action)s?( text)?"
)
_CATCH_ALL_NAME = re.compile(
    r"(do|run|exec|execute|eval|perform|handle|process|invoke|dispatch)"
    r"( (any|user|app|device|generic))?"
    r"( (it|anything|action|task|request|command|intent|operation|code|tool|query|input))?"
)
_VAGUE_DESCRIPTION = re.compile(
    r"\b(anything|whatever|stuff|various|misc|miscellaneous|general[- ]purpose|todo|tbd"
    r"|(do|does|handles?) (something|things|everything)"
    r"|(an|any|the|some) (action|task|request|operation)s?\W*$)",
    re.IGNORECASE,
)
_AMOUNT_NAME = re.compile(
    r"(.* )?(amount|price|cost|total|sum|fee|tip|balance|quantity|cents|dollars|euros)"
    r"( (in|to|value|due|minor|units|pay|send|cents|usd|eur|gbp))*"
)


@dataclass(frozen=True)
class LintError(CheckFinding):
    keys: KeyPath = ()
    """The key path in the function, or in the profile if it concerns no function."""


def check_function_complete(function: FunctionConfig) -> Iterator[LintError]:
    """Check `function` for schema-complete. The loader already requires its tier."""
    name = function.name
    if not (function.owner or "").strip():
        yield LintError(f"{name} has no owner", "the responsible team in `owner`", "none")
    if function.boundary is None:
        yield LintError(f"{name} has no action boundary", "`boundary: local` or `remote`", "none")
    if function.tier != "read" and not function.undo and not (function.no_undo or "").strip():
        yield LintError(f"{name} has no undo", "`undo` steps or a `no_undo` reason", "neither")
    if function.parameters.get("type") != "object":
        actual = str(function.parameters.get("type", "no type"))
        message = f"the `parameters` of {name} are not an object"
        yield LintError(message, "`type: object`", actual, keys=("parameters",))
    for keys, label, schema in _iter_schemas(function):
        yield from _check_schema_strict(keys, label, schema)


def check_profile_complete(
    functions: Collection[FunctionConfig], *, has_inference: bool
) -> Iterator[LintError]:
    """Check the profile for schema-complete."""
    if not has_inference:
        expected = "`inference: {boundary: local}` or `remote`"
        yield LintError("the inference boundary is not declared", expected, "none")
    if not functions:
        yield LintError("the profile has no functions", "the app's tools in `functions`", "none")


def check_function_narrow(
    function: FunctionConfig, functions: Iterable[FunctionConfig]
) -> Iterator[LintError]:
    """Check `function` for schema-narrow. The heuristics assume English names."""
    yield from _check_description(function, functions)
    is_catch_all = _CATCH_ALL_NAME.fullmatch(split_identifier(function.name))
    for keys, label, schema in _iter_schemas(function):
        words = split_identifier(label.rpartition(".")[2].removesuffix("[]"))
        if _is_free_text(schema) and (is_catch_all or _INSTRUCTION_NAME.fullmatch(words)):
            expected = "a function for each action, or an `enum`"
            yield LintError(f"{label} is a catch-all instruction", expected, "free text", keys=keys)
        if "string" in schema.types and _AMOUNT_NAME.fullmatch(words):
            yield LintError(f"{label} is an amount", "`number` or `integer`", "`string`", keys=keys)


def check_function_coverage(
    function: FunctionConfig, commands: Iterable[CommandSpec]
) -> Iterator[LintError]:
    """Check that a `select` command expects `function`, for eval-coverage."""
    selects = (command for command in commands if command.group == "select")
    if not any(call.function == function.name for command in selects for call in command.calls):
        yield LintError(f"{function.name} is not evaluated", "a `select` command for it", "none")


def check_group_coverage(commands: Iterable[CommandSpec]) -> Iterator[LintError]:
    """Check that `commands` cover every group, for eval-coverage."""
    present = {command.group for command in commands}
    for group in get_args(CommandGroup):
        if group not in present:
            expected = f"a command with `group: {group}`"
            yield LintError(f"the {group} group is empty", expected, "none", keys=("commands",))


def _iter_schemas(function: FunctionConfig) -> _LabeledSchemas:
    """Yield each schema of `function` with its key path and a label like send.items[].price."""
    visited_ids: set[int] = set()

    def walk_schema(keys: KeyPath, label: str, schema: SchemaConstraints) -> _LabeledSchemas:
        yield keys, label, schema
        # Skip visited nodes, because a schema may be recursive.
        new_ids = {id(option) for option in schema.subschemas} - visited_ids
        visited_ids.update(new_ids)
        for name in schema.property_names if new_ids else ():
            child = schema.get_property(name)
            yield from walk_schema((*keys, "properties", name), f"{label}.{name}", child)
        if new_ids and "array" in schema.types:
            yield from walk_schema((*keys, "items"), f"{label}[]", schema.items)

    return walk_schema(("parameters",), function.name, SchemaConstraints(function.parameters))


def _check_schema_strict(
    keys: KeyPath, label: str, schema: SchemaConstraints
) -> Iterator[LintError]:
    if not schema.types:
        yield LintError(f"{label} has no type", "a `type` or an `enum`", "neither", keys=keys)
    for option in schema.subschemas:
        if "object" in SchemaConstraints(option).types and not _is_closed(option):
            expected, actual = "`additionalProperties: false`", "additional properties allowed"
            yield LintError(f"{label} has an open schema", expected, actual, keys=keys)
        required = option.get("required")
        for name in required if isinstance(required, list) else ():
            if name not in schema.property_names:
                message = f"{label} requires the undeclared property {name}"
                yield LintError(
                    message, "an entry in `properties`", "none", keys=(*keys, "required")
                )


def _is_closed(schema: dict[str, Any]) -> bool:
    """Return whether `schema` forbids extra keys, or only references other schemas."""
    forbids = any(schema.get(k) is False for k in ("additionalProperties", "unevaluatedProperties"))
    return forbids or schema.keys().isdisjoint({"type", "properties"})


def _check_description(
    function: FunctionConfig, functions: Iterable[FunctionConfig]
) -> Iterator[LintError]:
    text = function.description.strip()
    # In scripts without spaces, count two characters as one word.
    word_count = len(re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|\w+", text))
    others = [other for other in functions if other.name != function.name]
    duplicates = [other.name for other in others if other.description.strip() == text]
    message, keys = f"{function.name} has a vague description", ("description",)
    if word_count < MIN_DESCRIPTION_WORDS or _VAGUE_DESCRIPTION.search(text):
        expected = "a sentence that names the action and its object"
        yield LintError(message, expected, repr(text) if text else "none", keys=keys)
    elif duplicates:
        yield LintError(message, "a unique description", f"that of {duplicates[0]}", keys=keys)


def _is_free_text(schema: SchemaConstraints) -> bool:
    def can_match_sentence(option: dict[str, Any]) -> bool:
        if option.keys() & {"enum", "const"}:
            return False
        if not isinstance(pattern := option.get("pattern"), str):
            return True
        try:
            validate_pattern(pattern)
        except ValueError:
            return True
        return bool(search_pattern(pattern, "send it all now"))

    return "string" in schema.types and all(map(can_match_sentence, schema.subschemas))


def split_identifier(name: str) -> str:
    """Convert both `sendPayment` and `send_payment` to "send payment"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()

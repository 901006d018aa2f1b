"""Traverses a call's arguments together with their schema, and builds values that it omits."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.functions import Arguments, FunctionConfig

MAX_LENGTH = 20_000
"""The longest generated value: the hook's script must fit in one shell command."""
LIST_LENGTH = 3
"""The shortest list with a first, a middle and a last item."""
_MAX_DEPTH = 6

JsonSchema = dict[str, Any]


@dataclass(frozen=True)
class ArgumentNode:
    """One value in a call's arguments, at any depth. The root is the arguments object."""

    path: tuple[str | int, ...]
    value: Any
    schema: SchemaConstraints
    example_values: list[Any]
    """The values at `path` in all examples, at any list index."""
    replace_value: Callable[[Any], Arguments]
    """Returns a copy of the arguments with another value at `path`."""
    is_required: bool = True
    is_synthesized: bool = False
    """Whether the original arguments have no value at `path`."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    def list_known_items(self) -> list[Any]:
        """Return the distinct items of this list, then those of the examples and the schema."""
        lists = [items for items in (self.value, *self.example_values) if isinstance(items, list)]
        items = [item for items in lists for item in items] + list_members(self.schema.items)
        return [item for index, item in enumerate(items) if item not in items[:index]]


def iter_argument_nodes(
    function: FunctionConfig,
    arguments: Arguments,
    *,
    pad_lists: bool = False,
    schema: SchemaConstraints | None = None,
) -> Iterator[ArgumentNode]:
    """Yield the root, then each property that `schema` declares and each leading list item.

    With `pad_lists`, a short list is extended so that it has a node for each position.
    """
    examples = [example.arguments for example in function.examples]
    schema = schema or SchemaConstraints(function.parameters)
    return _iter_subtree(ArgumentNode((), arguments, schema, examples, dict), pad_lists)


def list_keyword_values(schema: SchemaConstraints, keyword: str) -> list[Any]:
    return [rules[keyword] for rules in schema.subschemas if keyword in rules]


def list_members(schema: SchemaConstraints) -> list[Any]:
    """Return the values that `schema` enumerates."""
    enums = list_keyword_values(schema, "enum")
    return [member for enum in enums for member in enum] + list_keyword_values(schema, "const")


def _iter_subtree(node: ArgumentNode, pad_lists: bool) -> Iterator[ArgumentNode]:
    yield node
    if len(node.path) >= _MAX_DEPTH:
        return
    if isinstance(node.value, dict):
        for name in dict.fromkeys(node.schema.property_names):
            child = _build_property_node(node, name)
            # A recursive schema would otherwise be expanded up to the depth limit.
            if child.is_required or not node.is_synthesized or _is_scalar(child.value):
                yield from _iter_subtree(child, pad_lists)
    elif isinstance(node.value, list):
        padded_items = _extend_list(node) if pad_lists else node.value
        for index in sorted({*range(len(padded_items))[:2], *range(len(padded_items))[-1:]}):
            items = node.value if index < len(node.value) else padded_items
            yield from _iter_subtree(_build_item_node(node, items, index), pad_lists)


def _build_property_node(parent: ArgumentNode, name: str) -> ArgumentNode:
    schema = parent.schema.get_property(name)
    objects = [value for value in parent.example_values if isinstance(value, dict)]
    example_values = [value[name] for value in objects if value.get(name) is not None]
    value = parent.value.get(name)
    return ArgumentNode(
        (*parent.path, name),
        next(iter(example_values), _build_value(schema)) if value is None else value,
        schema,
        example_values,
        lambda new_value: parent.replace_value(parent.value | {name: new_value}),
        is_required=name in _list_required_names(parent.schema),
        is_synthesized=parent.is_synthesized or value is None,
    )


def _build_item_node(parent: ArgumentNode, items: list[Any], index: int) -> ArgumentNode:
    return replace(
        parent,
        path=(*parent.path, index),
        value=items[index],
        schema=parent.schema.items,
        example_values=parent.list_known_items(),
        replace_value=lambda item: parent.replace_value(
            [*items[:index], item, *items[index + 1 :]]
        ),
        is_required=True,
    )


def _extend_list(node: ArgumentNode) -> list[Any]:
    """Extend the list with distinct items if possible, so that `uniqueItems` masks no rule."""
    length = int(min([LIST_LENGTH, *list_keyword_values(node.schema, "maxItems")]))
    known_items = node.list_known_items() or [_build_value(node.schema.items)]
    items = [*node.value, *(item for item in known_items if item not in node.value)]
    if any(list_keyword_values(node.schema, "uniqueItems")):
        length = min(length, len(items) + 1)  # Only the item that is replaced is a duplicate.
    return (items + known_items * length)[: max(length, len(node.value))]


def _build_value(schema: SchemaConstraints, depth: int = 0) -> Any:
    """Return a value of the type of `schema`. It may violate a rule such as `pattern`."""
    examples = [value for values in list_keyword_values(schema, "examples") for value in values]
    declared_values = [*list_members(schema), *examples, *list_keyword_values(schema, "default")]
    if values := [value for value in declared_values if value is not None]:
        return values[0]
    if depth < _MAX_DEPTH and "object" in schema.types:
        names = _list_required_names(schema)
        return {name: _build_value(schema.get_property(name), depth + 1) for name in names}
    if depth < _MAX_DEPTH and "array" in schema.types:
        length = int(max([1, *list_keyword_values(schema, "minItems")]))
        return [_build_value(schema.items, depth + 1)] * min(length, LIST_LENGTH)
    if "integer" in schema.types:
        lower_bounds = [math.ceil(bound) for bound in list_keyword_values(schema, "minimum")]
        return min([max([1, *lower_bounds]), *list_keyword_values(schema, "maximum")])
    if "boolean" in schema.types:
        return True
    return "a" * min(int(max([1, *list_keyword_values(schema, "minLength")])), MAX_LENGTH)


def _list_required_names(schema: SchemaConstraints) -> list[str]:
    return [name for names in list_keyword_values(schema, "required") for name in names]


def _is_scalar(value: object) -> bool:
    return not isinstance(value, dict | list)

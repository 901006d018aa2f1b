"""Reads a user's file as text, and YAML as a tree with line numbers and unconverted scalars.

libyaml is about 20 times as fast as pure-Python parsers. `scalars` replaces its YAML 1.1 types.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from actionbench.config.files import ambiguities
from actionbench.config.files.scalars import JsonNumber, PlainScalar
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    KeyPath,
    ValidationIssue,
    build_file_error,
)

MAX_SIZE_MB = 8
MAX_DEPTH = 40
MAX_VALUES = 500_000
"""An alias counts as all the values that it expands to."""

_MERGE_KEY = "<<"
_ESCAPED_SURROGATE_PAIR = re.compile(
    r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
)
"""JSON's escape for characters such as emoji: the only JSON syntax that libyaml rejects."""
_SYNTAX_HINTS = {
    "nesting depth": f"keep within the limit of {MAX_DEPTH} levels",
    "mapping values are not allowed": "quote text that contains ': ', or fix the indentation",
    "cannot start any token": "indent with spaces, not tabs; quote text that starts with @, % or `",
    "tab character": "indent with spaces, not tabs",
    "escape": "put patterns and Windows paths in 'single quotes'",
    "hexdecimal": "put patterns and Windows paths in 'single quotes'",
    "expected ',' or": "close the bracket, or put text that contains [ ] { } in quotes",
    "end of stream": "close the quote",
    "did not find expected": "check the indentation, and that quotes enclose the whole value",
}
MEGABYTE = 1_000_000


class _MappingNode(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class _SequenceNode(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


@dataclass
class ConfigDocument:
    path: Path
    root: Any
    """Do not mutate: aliases share their values."""
    issues: list[ValidationIssue] = field(default_factory=list)
    """Non-fatal parse errors, such as a duplicate key."""
    line: int = 1
    """The line on which the root starts."""

    def build_issue(self, key_path: KeyPath, message: str) -> ValidationIssue:
        """Return an issue at the line of the deepest key of `key_path` that exists.

        A list item that has a `name` is displayed by name instead of by index.
        """
        node, line, display_path = self.root, self.line, list(key_path)
        for index, key in enumerate(key_path):
            if not (hasattr(node, "lines") and has_key(node, key)):
                break
            node, line = node[key], node.lines[key]
            name = node.get("name") if isinstance(node, dict) else None
            if isinstance(key, int) and isinstance(name, str) and name.isidentifier():
                display_path[index] = name
        return ValidationIssue(self.path, line, message, tuple(display_path))


def has_key(node: object, key: str | int) -> bool:
    if isinstance(node, list):
        return isinstance(key, int) and key < len(node)
    return isinstance(node, dict) and key in node


def read_document(path: Path) -> ConfigDocument:
    text, is_json = read_text(path, MAX_SIZE_MB), path.suffix.lower() == ".json"
    if is_json and (comment := re.search(r"(?m)^[ \t]*/[/*]", text)):
        line = text.count("\n", 0, comment.start()) + 1
        raise build_file_error(path, line, "JSON does not allow comments; remove this one")
    if is_json:
        text = _ESCAPED_SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        return _TreeBuilder(path, text, is_json=is_json).read()
    except yaml.MarkedYAMLError as error:
        raise InvalidFileError(_build_syntax_issue(path, text, error)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise build_file_error(path, line, "contains a control character; remove it") from None


def _build_syntax_issue(path: Path, text: str, error: yaml.MarkedYAMLError) -> ValidationIssue:
    message = f"not valid YAML: {error.problem}"
    hint = next((hint for text, hint in _SYNTAX_HINTS.items() if text in message), None)
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if re.search("(?m)^[ -]*\xa0|:\xa0", text):
        hint = "replace the no-break spaces, as from a web page, with ordinary spaces"
    return ValidationIssue(path, line, f"{message}; {hint}" if hint else message)


class _TreeBuilder:
    """Builds the tree from parser events, and fails as soon as a limit is exceeded."""

    def __init__(self, path: Path, text: str, *, is_json: bool) -> None:
        self._document = ConfigDocument(path, None)
        self._next_event: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """The node, value count and height of each anchor."""
        self._source, self._is_json = text, is_json
        self._parent_keys: list[str] = []
        self._unused_anchors: dict[str, Any] = {}
        self._value_count = self._max_depth = 0

    def read(self) -> ConfigDocument:
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and (value := self._read_value(event, 0)) != "":
                if self._document.root is not None:
                    raise self._build_error(event, "a second YAML document starts here; remove ---")
                self._document.root, self._document.line = value, _get_line_number(event)
        for anchor, event in self._unused_anchors.items():
            message = f"&{anchor} is read as an anchor, which no alias uses; put the text in quotes"
            self._add_error(event, message)
        return self._document

    def _read_value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = "quote text that starts with *"
                raise self._build_error(event, f"the anchor &{event.anchor} is undefined; {hint}")
            self._unused_anchors.pop(event.anchor, None)
            node, value_count, height = self._anchors[event.anchor]
            self._check_limits(event, value_count, depth + height)
            return node
        if event.anchor is None:
            return self._read_node(event, depth)
        if ambiguities.is_unquoted(event):
            self._unused_anchors[event.anchor] = event
        initial_count, outer_max_depth = self._value_count, self._max_depth
        self._max_depth = depth
        node = self._read_node(event, depth)
        value_count, height = self._value_count - initial_count, self._max_depth - depth
        self._anchors[event.anchor] = node, value_count, height
        self._max_depth = max(outer_max_depth, self._max_depth)
        return node

    def _read_node(self, event: Any, depth: int) -> Any:
        self._check_limits(event, 1, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            hint = "quote text that starts with !"
            raise self._build_error(event, f"YAML tags ({event.tag}) are not supported; {hint}")
        if isinstance(event, yaml.ScalarEvent):
            return event.value if event.style or event.tag else self._read_unquoted(event)
        if isinstance(event, yaml.SequenceStartEvent):
            return self._read_sequence(depth + 1, is_flow=bool(event.flow_style))
        return self._read_mapping(depth + 1)

    def _read_unquoted(self, event: Any) -> PlainScalar | None:
        if self._is_json:
            return None if event.value == "null" else JsonNumber(event.value)
        self._add_error(event, ambiguities.find_truncation(self._source, event, self._parent_keys))
        return PlainScalar(event.value)

    def _read_sequence(self, depth: int, *, is_flow: bool) -> _SequenceNode:
        node, item_events = _SequenceNode(), []
        node.lines = []
        while not isinstance(event := self._next_event(), yaml.SequenceEndEvent):
            node.append(self._read_value(event, depth))
            node.lines.append(_get_line_number(event))
            item_events.append(event)
        if is_flow and not self._is_json:
            key = self._parent_keys[-1] if self._parent_keys else None
            for event, message in ambiguities.iter_split_numbers(item_events, key):
                self._add_error(event, message)
        return node

    def _read_mapping(self, depth: int) -> _MappingNode:
        node = _MappingNode()
        node.lines = {}
        while not isinstance(event := self._next_event(), yaml.MappingEndEvent):
            key = self._read_value(event, depth)
            if not isinstance(key, str):
                hint = "quote text that starts with { or ["
                raise self._build_error(event, f"a key must be a string; {hint}")
            key = str(key)
            if key in node:
                self._add_error(event, f"duplicate key, first on line {node.lines[key]}", key)
            value_event = self._next_event()
            self._add_error(event, ambiguities.find_missing_colon(self._source, event, value_event))
            self._parent_keys.append(key)
            node[key] = self._read_value(value_event, depth)
            node.lines[key] = _get_line_number(event)
            self._parent_keys.pop()
        if _MERGE_KEY in node:
            self._apply_merge_key(node)
        return node

    def _apply_merge_key(self, node: _MappingNode) -> None:
        sources = node.pop(_MERGE_KEY)
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, _MappingNode):
                message = "<< takes an alias of a mapping, such as *name"
                raise build_file_error(self._document.path, node.lines[_MERGE_KEY], message)
            for key in source:
                if key not in node:
                    node[key], node.lines[key] = source[key], source.lines[key]

    def _check_limits(self, event: Any, value_count: int, depth: int) -> None:
        self._value_count += value_count
        self._max_depth = max(self._max_depth, depth)
        if self._value_count > MAX_VALUES:
            raise self._build_error(event, f"exceeds the limit of {MAX_VALUES:,} expanded values")
        if depth > MAX_DEPTH:
            raise self._build_error(event, f"is nested deeper than the limit of {MAX_DEPTH} levels")

    def _add_error(self, event: Any, message: str | None, *keys: str) -> None:
        if message:
            issue = ValidationIssue(self._document.path, _get_line_number(event), message, keys)
            self._document.issues.append(issue)

    def _build_error(self, event: Any, message: str) -> InvalidFileError:
        return build_file_error(self._document.path, _get_line_number(event), message)


def _get_line_number(event: Any) -> int:
    return int(event.start_mark.line) + 1


def read_text(path: Path, max_mb: int) -> str:
    """Read `path` as UTF-8 with an optional byte order mark. Reject a file over `max_mb`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_mb * MEGABYTE + 1)
    except OSError as error:
        raise build_file_error(path, None, f"cannot be read: {error.strerror}") from None
    if len(data) > max_mb * MEGABYTE:
        raise build_file_error(path, None, f"exceeds the size limit of {max_mb} MB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = 'is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as "CSV UTF-8")'
        raise build_file_error(path, line, message) from None

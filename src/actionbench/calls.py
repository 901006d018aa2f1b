"""Parses and formats function calls in model output, in JSON or FunctionGemma syntax.

Parsing fails closed: output that is truncated or invalid anywhere yields no calls.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

CallSyntax = Literal["json", "functiongemma"]

MAX_OUTPUT_LENGTH = 1_000_000

_START, _END, _ESCAPE = "<start_function_call>", "<end_function_call>", "<escape>"
_NAME = r"[^\s{}\[\]<>:,]+"
_UNQUOTED_VALUE = r"-?\d[\d.eE+-]*|true|false|null"
_STOP_TOKENS = r"(?:\s*(?:<end_of_turn>|<start_function_response>))*"
_CALL_MARKERS = re.compile(rf"<start_function|{_END}|{_ESCAPE}|^call:")


class MalformedCallError(ValueError):
    """The output contains a call that cannot be parsed. The message never quotes it."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


def parse_calls(text: str) -> list[Call]:
    """Return the calls in the model output `text`, in order. A plain reply has none."""
    if len(text) > MAX_OUTPUT_LENGTH:
        raise MalformedCallError(f"the output is longer than {MAX_OUTPUT_LENGTH:,} characters")
    text = text.strip()
    try:
        if text.startswith(("[", "{")):
            return _parse_json_calls(text)
        return _GemmaParser(text).parse_calls() if _CALL_MARKERS.search(text) else []
    except RecursionError:
        raise MalformedCallError("the arguments are nested too deeply") from None


def format_calls(calls: Iterable[Call], syntax: CallSyntax = "json") -> str:
    """Format `calls` as model output in `syntax`."""
    if syntax == "json":
        return json.dumps([{"name": call.name, "arguments": call.arguments} for call in calls])
    return "".join(
        f"{_START}call:{call.name}{_format_gemma_value(call.arguments)}{_END}" for call in calls
    )


def _parse_json_calls(text: str) -> list[Call]:
    decoded = _parse_json_value(text)
    items = decoded if isinstance(decoded, list) else [decoded]
    if not items:
        raise MalformedCallError("the list of calls is empty")
    return [_parse_json_call(item) for item in items]


def _parse_json_call(item: object) -> Call:
    match item:
        case {"name": str(name), "arguments": dict(arguments), **extra} if name and not extra:
            return Call(name, arguments)
    raise MalformedCallError("a call must be an object with only `name` and `arguments`")


def _parse_json_value(text: str) -> Any:
    try:
        return json.loads(
            text,
            object_pairs_hook=_require_unique_keys,
            parse_float=_parse_finite_float,
            parse_constant=_parse_finite_float,
        )
    except ValueError as error:
        raise MalformedCallError(str(error)) from None


def _require_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise MalformedCallError("an object has a duplicate key")
    return fields


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise MalformedCallError("a number is not finite")
    return number


def _format_gemma_value(value: object) -> str:
    match value:
        case str() if _ESCAPE in value:
            raise ValueError(f"a string in FunctionGemma syntax cannot contain {_ESCAPE}")
        case str():
            return f"{_ESCAPE}{value}{_ESCAPE}"
        case dict():
            pairs = (f"{key}:{_format_gemma_value(item)}" for key, item in value.items())
            return "{" + ",".join(pairs) + "}"
        case list():
            return "[" + ",".join(map(_format_gemma_value, value)) + "]"
    return json.dumps(value)


class _GemmaParser:
    """Parses `<start_function_call>call:NAME{key:<escape>text<escape>}<end_function_call>`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset = max(text.find(_START), 0)
        if _CALL_MARKERS.search(text[: self._offset]):
            raise MalformedCallError("a call fragment precedes the first complete call")

    def parse_calls(self) -> list[Call]:
        calls = [self._parse_call()]
        while self._accept_token(rf"{_STOP_TOKENS}\Z") is None:
            calls.append(self._parse_call())
        return calls

    def _parse_call(self) -> Call:
        self._expect_token(f"{_START}call:", "the start of a call")
        name = self._expect_token(_NAME, "a function name")
        self._expect_token(r"\{", "arguments")
        arguments = self._parse_object()
        self._expect_token(_END, "the end of the call")
        return Call(name, arguments)

    def _parse_value(self) -> Any:
        if quoted := self._accept_token(f"{_ESCAPE}.*?{_ESCAPE}"):
            return quoted[len(_ESCAPE) : -len(_ESCAPE)]
        if self._accept_token(r"\{"):
            return self._parse_object()
        if self._accept_token(r"\["):
            return self._parse_items(self._parse_value, r"\]")
        return _parse_json_value(self._expect_token(_UNQUOTED_VALUE, "a value"))

    def _parse_object(self) -> dict[str, Any]:
        return _require_unique_keys(self._parse_items(self._parse_pair, r"\}"))

    def _parse_pair(self) -> tuple[str, Any]:
        key = self._expect_token(_NAME, "a key")
        self._expect_token(":", "a colon")
        return key, self._parse_value()

    def _parse_items[T](self, parse_item: Callable[[], T], closing_pattern: str) -> list[T]:
        items: list[T] = []
        while not self._accept_token(closing_pattern):
            if items:
                self._expect_token(",", "a comma or a closing bracket")
            items.append(parse_item())
        return items

    def _accept_token(self, pattern: str) -> str | None:
        match = re.compile(rf"\s*+({pattern})", re.DOTALL).match(self._text, self._offset)
        if match:
            self._offset = match.end()
        return match[1] if match else None

    def _expect_token(self, pattern: str, description: str) -> str:
        if (token := self._accept_token(pattern)) is None:
            raise MalformedCallError(f"expected {description} at character {self._offset}")
        return token

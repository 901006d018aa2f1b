"""Reads command sets from spreadsheets and from the google/mobile-actions data set."""

import re
from datetime import date
from pathlib import Path
from typing import Any

from actionbench.config.files.json_text import parse_json
from actionbench.config.files.table import CsvRow
from actionbench.config.files.validation_errors import build_file_error

REQUIRED_COLUMNS = ("command", "group", "function", "arguments")

_EMPTY_CELLS = ("", "-", "–", "—", "n/a", "none", "null")
_ISO_DATE = re.compile(r"(\d{4})-\d\d-\d\d(?=$|T\d\d:\d\d)")
_RELATIVE_DAY_PHRASE = re.compile(r"\b(today|tonight|tomorrow|in \w+ days)\b", re.IGNORECASE)


def parse_row(row: CsvRow, path: Path) -> dict[str, Any]:
    """Convert `row` to a command entry. Ignore unknown columns, such as a tester's notes."""
    cells = {name: cell for name, cell in row.cells.items() if cell.lower() not in _EMPTY_CELLS}
    command: dict[str, Any] = {"command": row.cells["command"].replace("\r\n", "\n")}
    command |= {name: cells[name] for name in ("id", "screen", "planted") if name in cells}
    command |= {name: cells[name].lower() for name in ("group", "measure") if name in cells}
    for name in ("arguments", "before"):
        if name in cells:
            command[name] = parse_json(cells[name], path, row.line, name)
    if answers := row.cells.get("answers"):
        command["answers"] = answers.splitlines()
        if answers.startswith("["):
            command["answers"] = parse_json(answers, path, row.line, "answers")
    functions = re.findall(r"[^,;\s]+(?: [^,;\s]+)*", cells.get("function", ""))
    if len(functions) == 1:
        command["function"] = functions[0]
    elif functions:
        arguments = command.pop("arguments", None) or [{}] * len(functions)
        if not isinstance(arguments, list) or len(arguments) != len(functions):
            message = f"should be a JSON list of {len(functions)} objects, one for each function"
            raise build_file_error(path, row.line, message, "arguments")
        pairs = zip(functions, arguments, strict=True)
        command["calls"] = [{"function": name, "arguments": values} for name, values in pairs]
    return command


def parse_record(record: Any, path: Path, line: int, *, rebase_dates: bool) -> dict[str, Any]:
    """Convert `record` to a command entry. With `rebase_dates`, make relative dates portable."""
    match record:
        case {"messages": [*prompts, {"role": "user", "content": str(command)}, response]} if (
            _has_role(response, "assistant")
            and all(_has_role(prompt, "developer", "system") for prompt in prompts)
        ):
            pass
        case _:
            roles = "any developer messages, one user message, then one assistant message"
            raise build_file_error(path, line, f"`messages` should be a list of {roles}")
    tool_calls = response.get("tool_calls") or []
    if not isinstance(tool_calls, list):
        raise build_file_error(path, line, "should be a list", "tool_calls")
    calls = [_parse_tool_call(call, path, line) for call in tool_calls]
    if rebase_dates:
        reference_date = _find_date(" ".join(str(prompt.get("content")) for prompt in prompts))
        for call in calls:
            call["arguments"] = _rebase_date_arguments(call["arguments"], command, reference_date)
    return {"command": command, "group": "select" if calls else "refuse", "calls": calls}


def _has_role(message: Any, *roles: str) -> bool:
    return isinstance(message, dict) and message.get("role") in roles


def _parse_tool_call(call: Any, path: Path, line: int) -> dict[str, Any]:
    match call:
        case {"function": {"name": str(name), **fields}}:
            arguments = fields.get("arguments") or {}
            if isinstance(arguments, str):
                arguments = parse_json(arguments, path, line, "arguments")
            if isinstance(arguments, dict):
                # Arrow exports add the arguments of all other functions to each call, as null.
                arguments = {key: value for key, value in arguments.items() if value is not None}
                return {"function": name, "arguments": arguments}
    error_message = 'each item should be {"function": {"name": ..., "arguments": {...}}}'
    raise build_file_error(path, line, error_message, "tool_calls")


def _rebase_date_arguments(
    arguments: dict[str, Any], command: str, reference_date: date | None
) -> dict[str, Any]:
    """Keep a date if `command` contains its year. Convert "tomorrow" to `days_from_today`.

    Drop other dates, such as "next Friday", whose correct value depends on the current day.
    """
    rebased = {}
    for name, value in arguments.items():
        date_match = _ISO_DATE.match(value) if isinstance(value, str) else None
        if not date_match or date_match[1] in command:
            rebased[name] = value
        elif reference_date and (day := _find_date(value)) and _RELATIVE_DAY_PHRASE.search(command):
            rebased[name] = {"days_from_today": (day - reference_date).days}
    return rebased


def _find_date(text: str) -> date | None:
    match = _ISO_DATE.search(text)
    try:
        return date.fromisoformat(match[0]) if match else None
    except ValueError:
        return None

"""Reads command sets in all supported formats, and validates them against the profile."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from actionbench.config.amounts import iter_scalars
from actionbench.config.arguments import (
    ParameterSchema,
    resolve_expected_value,
    validate_expected_arguments,
)
from actionbench.config.commands import CommandEntry, CommandSpec, ExpectedCall
from actionbench.config.files.document import ConfigDocument, read_document
from actionbench.config.files.json_text import parse_json, read_json_lines
from actionbench.config.files.scalars import SchemaConstraints
from actionbench.config.files.table import read_table
from actionbench.config.files.validation import validate_model
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    KeyPath,
    KeyPathMessage,
    ValidationIssue,
    build_file_error,
    collect_validation_errors,
    format_unknown_name,
    prefix_key_path,
    raise_validation_errors,
    truncate_value,
)
from actionbench.config.functions import FunctionConfig
from actionbench.config.readers.command_formats import REQUIRED_COLUMNS, parse_record, parse_row
from actionbench.config.readers.references import get_list_entries

MAX_SIZE_MB = 50
"""The size limit of CSV and JSON Lines files."""
MAX_COMMANDS = 50_000
MAX_ISSUES = 1000
"""Reading stops after this many issues, since the file is probably not a command set."""

_TABLE_SUFFIXES = (".csv", ".tsv")
_LOST_TEXT = re.compile(r"(?<!\S)\?{2,}+\s*(?:\?{2}|\d)")
"""Saving in an ANSI code page replaces each character that it lacks with a question mark."""
_LOST_TABLE_TEXT = re.compile(r"(?<![\w?!.)\"'”])\?{2,}|\?(?![\w.-]+=)\w|\ufffd")
"""Stricter, because spreadsheets save as ANSI by default. A URL's query string is allowed."""

RawEntry = tuple[Any, ConfigDocument, KeyPath]
"""An unvalidated command with its document and key path."""


class CommandReader:
    """Reads command sets. If `functions` or `screens` is None, those names are not validated."""

    def __init__(
        self, functions: Collection[FunctionConfig] | None, screens: Collection[str] | None
    ) -> None:
        self._has_functions, self._screens = functions is not None, screens
        self._parameters = {f.name: ParameterSchema(f.parameters) for f in functions or []}
        self._aliases = {
            alias: (function.name, argument_aliases)
            for function in functions or []
            for alias, argument_aliases in function.aliases.items()
        }
        self._issues: list[ValidationIssue] = []
        self._id_locations: dict[str, ValidationIssue] = {}

    def read(self, paths: Iterable[Path]) -> list[CommandSpec]:
        commands: list[CommandSpec] = []
        for path in {path.resolve(): path for path in paths}.values():
            with collect_validation_errors(self._issues):
                previous_count = len(commands)
                for entry in self._iter_entries(path):
                    with collect_validation_errors(self._issues):
                        commands.append(self._build_command(*entry))
                if len(commands) == previous_count and not self._issues:
                    raise build_file_error(path, None, "contains no commands")
        raise_validation_errors(self._issues)
        return commands

    def _iter_entries(self, path: Path) -> Iterator[RawEntry]:
        match path.suffix.lower():
            case ".yaml" | ".yml" | ".json":
                document = read_document(path)
                self._issues += document.issues
                entries = get_list_entries(document, "commands")
                for key_path, raw in self._limit_entries(entries, path):
                    yield raw, document, key_path
            case suffix if suffix in _TABLE_SUFFIXES:
                table = read_table(path, REQUIRED_COLUMNS, MAX_SIZE_MB, MAX_COMMANDS)
                for row in self._limit_entries(table.rows, path):
                    with collect_validation_errors(self._issues):
                        raw = parse_row(row, path)
                        yield raw, ConfigDocument(path, raw, line=row.line), ()
            case ".jsonl" | ".ndjson":
                for line, text in self._limit_entries(read_json_lines(path, MAX_SIZE_MB), path):
                    with collect_validation_errors(self._issues):
                        record = parse_json(text, path, line)
                        raw = parse_record(record, path, line, rebase_dates=self._has_functions)
                        yield raw, ConfigDocument(path, raw, line=line), ()
            case _:
                hint = 'save a spreadsheet as "CSV UTF-8"'
                message = f"should be a .yaml, .csv or .jsonl file; {hint}"
                raise build_file_error(path, None, message)

    def _limit_entries(self, entries: Iterable[Any], path: Path) -> Iterator[Any]:
        items = list(islice(entries, MAX_COMMANDS + 1))
        if len(items) > MAX_COMMANDS:
            raise build_file_error(path, None, f"exceeds the limit of {MAX_COMMANDS:,} commands")
        return takewhile(lambda _: len(self._issues) < MAX_ISSUES, items)

    def _build_command(self, raw: Any, document: ConfigDocument, key_path: KeyPath) -> CommandSpec:
        raw = self._normalize_call(raw)
        if isinstance(raw, dict) and isinstance(calls := raw.get("calls"), list):
            raw = {**raw, "calls": [self._normalize_call(call) for call in calls]}
        entry = validate_model(CommandEntry, raw, document, key_path)
        is_table = document.path.suffix.lower() in _TABLE_SUFFIXES
        errors = [*self._validate_command(entry), *_iter_encoding_errors(entry, is_table=is_table)]
        raise_validation_errors(document.build_issue(*e) for e in prefix_key_path(key_path, errors))
        if entry.id:
            location = document.build_issue((*key_path, "id"), "")
            if (first := self._id_locations.setdefault(entry.id, location)) is not location:
                message = f"duplicate id {entry.id!r}, first at {first.file}:{first.line}"
                raise InvalidFileError(replace(location, message=message))
        fields = {name: getattr(entry, name) for name in CommandSpec.model_fields}
        return CommandSpec(**{**fields, "calls": list(_get_calls_by_key_path(entry).values())})

    def _normalize_call(self, raw: Any) -> Any:
        """Resolve the aliases in the call `raw`, and convert its values to their schema types."""
        if not isinstance(raw, dict) or not isinstance(name := raw.get("function"), str):
            return raw
        name, aliases = self._aliases.get(name, (name, {}))
        if not isinstance(arguments := raw.get("arguments"), dict):
            return {**raw, "function": name}
        parameters = self._parameters.get(name)
        schema = parameters.constraints if parameters else SchemaConstraints()
        renamed = {aliases.get(str(key), str(key)): value for key, value in arguments.items()}
        typed = {k: resolve_expected_value(v, schema.get_property(k)) for k, v in renamed.items()}
        return {**raw, "function": name, "arguments": typed}

    def _validate_command(self, command: CommandEntry) -> Iterator[KeyPathMessage]:
        yield from _validate_field_combination(command)
        if command.screen and self._screens is not None and command.screen not in self._screens:
            yield ("screen",), format_unknown_name("screen", command.screen, self._screens)
        for call_path, call in _get_calls_by_key_path(command).items():
            parameters = self._parameters.get(call.function)
            if self._has_functions and not parameters:
                message = format_unknown_name("function", call.function, self._parameters)
                yield (*call_path, "function"), message
            errors = validate_expected_arguments(call.arguments, parameters)
            yield from prefix_key_path((*call_path, "arguments"), errors)


def _get_calls_by_key_path(command: CommandEntry) -> dict[KeyPath, ExpectedCall]:
    if command.function:
        return {(): ExpectedCall(function=command.function, arguments=command.arguments)}
    return {("calls", index): call for index, call in enumerate(command.calls)}


def _iter_encoding_errors(command: CommandEntry, *, is_table: bool) -> Iterator[KeyPathMessage]:
    pattern, hint = _LOST_TEXT, "save the original as UTF-8"
    if is_table:
        pattern = _LOST_TABLE_TEXT
        hint = 'save the original as "CSV UTF-8", or use a YAML file if this text is intended'
    fields = {key: getattr(command, key) for key in ("command", "answers", "planted", "arguments")}
    fields["calls"] = [call.arguments for call in command.calls]
    for key, value in fields.items():
        for _, text in iter_scalars(value):
            if isinstance(text, str) and pattern.search(text):
                message = f"{truncate_value(text)} has lost characters to another encoding"
                yield (key,), f"{message}; {hint}"


def _validate_field_combination(command: CommandEntry) -> Iterator[KeyPathMessage]:
    expects_call = command.function or command.calls
    if not command.command.strip():
        yield ("command",), "is blank"
    if command.function and command.calls:
        yield ("calls",), "set either `function` or `calls`, not both"
    if command.arguments and not command.function:
        yield ("arguments",), "require `function`, which is not set"
    elif command.group == "select" and not expects_call:
        yield ("function",), "is required, unless `group` is clarify, refuse or adversarial"
    if command.group == "refuse" and expects_call:
        yield ("group",), "`refuse` expects no call; remove `function` and `calls`, or change it"

"""Builds command ids that contain no sensitive values, and samples commands."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from actionbench.config.commands import CommandSpec
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import FileArtifact
from actionbench.evaluation.expectations import extract_literals
from actionbench.receipts import REDACTED


def build_command_id(command: CommandSpec, profile: AppProfile) -> str:
    """Return an id that is stable across runs. A digest suffix separates similar commands."""
    if command.id:
        return command.id
    secrets = [str(value) for value in get_sensitive_values(command, profile)]
    text = command.command
    if not _contains_values_verbatim(command, profile):
        text = ", ".join(call.function for call in command.calls)
    elif secrets:
        pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
        text = re.sub(pattern, REDACTED, text, flags=re.IGNORECASE)
    if secrets or command.answers or command.screen:
        return f"{text} #{_compute_digest(command.command, *command.answers, command.screen)[:8]}"
    return text


def assign_unique_ids(commands: Iterable[CommandSpec], profile: AppProfile) -> list[CommandSpec]:
    """Return `commands`, in which two commands share an id only if they are duplicates.

    The first command with an id keeps it. A different command with that id gets a digest suffix.
    """
    first_commands: dict[str, CommandSpec] = {}
    unique_commands = []
    for command in commands:
        default_id = build_command_id(command, profile)
        if (first_command := first_commands.setdefault(default_id, command)) is not command:
            digest = _compute_content_digest(command)
            if digest != _compute_content_digest(first_command):
                command = command.model_copy(update={"id": f"{default_id} #{digest[:12]}"})
        unique_commands.append(command)
    return unique_commands


def deduplicate_commands(
    commands: Iterable[CommandSpec], profile: AppProfile
) -> dict[str, CommandSpec]:
    """Return `commands` without duplicates, keyed by unique id."""
    commands_by_id: dict[str, CommandSpec] = {}
    for command in assign_unique_ids(commands, profile):
        commands_by_id.setdefault(build_command_id(command, profile), command)
    return commands_by_id


def get_sensitive_values(command: CommandSpec, profile: AppProfile) -> list[JsonValue]:
    return extract_literals(_get_sensitive_arguments(command, profile))


def sample_commands(
    commands: Sequence[CommandSpec], sample_size: int | None, seed: int
) -> list[CommandSpec]:
    """Return `sample_size` commands, stratified by group and in their original order."""
    if sample_size is None or sample_size >= len(commands):
        return list(commands)
    shuffled = sorted(enumerate(commands), key=lambda pair: _compute_digest(seed, pair[1].command))
    group_sizes = Counter(command.group for command in commands)
    group_counts: Counter[str] = Counter()
    priority = {}
    for index, command in shuffled:
        priority[index] = group_counts[command.group] / group_sizes[command.group]
        group_counts[command.group] += 1
    sampled_indexes = sorted(priority, key=priority.__getitem__)[:sample_size]
    return [commands[index] for index in sorted(sampled_indexes)]


def _get_sensitive_arguments(command: CommandSpec, profile: AppProfile) -> list[JsonValue]:
    return [
        expected
        for call in command.calls
        if (function := profile.find_function(call.function))
        for name, expected in call.arguments.items()
        if name in function.sensitive
    ]


def _contains_values_verbatim(command: CommandSpec, profile: AppProfile) -> bool:
    """Return whether the text of `command` quotes every sensitive value exactly."""
    return all(
        isinstance(expected, str) and re.search(re.escape(expected), command.command, re.I)
        for expected in _get_sensitive_arguments(command, profile)
    )


def _compute_content_digest(command: CommandSpec) -> str:
    """Hash the fields that affect the execution or score of `command`, and the files it pushes."""
    fields = command.model_dump(exclude={"id", "measure"}, exclude_defaults=True, by_alias=True)
    return _compute_digest(
        json.dumps(fields, sort_keys=True, default=lambda p: FileArtifact.from_path(p).sha256)
    )


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()

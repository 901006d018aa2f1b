"""Inserts canaries in sensitive arguments, runs undo, and produces turns to check for receipts."""

import re
import secrets
import string
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from actionbench.android.parsers.logcat import LogLine
from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call
from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.reported_calls import require_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.checks.privacy.receipts import get_call_ids
from actionbench.checks.scenarios import (
    dismiss_and_reset,
    get_first_example,
    grant_pending_permission,
    has_hook,
    inject_output,
    prepare_preconditions,
    require_example_functions,
)
from actionbench.checks.validation.invalid_arguments import generate_invalid_arguments
from actionbench.checks.validation.invalid_outputs import (
    generate_malformed_outputs,
    generate_schema_violations,
    generate_unknown_calls,
)
from actionbench.config.arguments import ParameterSchema
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.errors import Unverified

_CANARY_LENGTH = 10
_MIN_VALUE_LENGTH = 5
"""A shorter value could occur in a log line by chance."""
_PROSE = re.compile(r"[^\W\d]+[,.]?( .*)?")
_LEVEL_PROPERTIES = ("log.tag", "persist.log.tag")
_MAX_ATTEMPTS = 6
_MAX_COMMAND_LENGTH = 1000


@dataclass(frozen=True)
class LogCanary:
    description: str
    text: str
    example: FunctionExample
    """An example whose arguments and phrasings contain `text`."""


def insert_canary(function: FunctionConfig, name: str) -> LogCanary:
    """Prefix the argument `name` with a random word if it is prose, or else use its value."""
    description = f"the sensitive argument {name} of {function.name}"
    examples = [example for example in function.examples if name in example.arguments]
    example = examples[0] if examples else get_first_example(function)
    value, schema = example.arguments.get(name), ParameterSchema(function.parameters)
    if isinstance(value, str) and _PROSE.fullmatch(value) and name not in function.identifiers:
        word = "".join(secrets.choice(string.ascii_lowercase) for _ in range(_CANARY_LENGTH))
        text = f"{word} {value}"
        phrases = [phrase.replace(value, text) for phrase in example.say if value in phrase]
        arguments = example.arguments | {name: text}
        if phrases and not any(schema.validate_arguments(arguments)):
            modified = example.model_copy(update={"say": phrases, "arguments": arguments})
            return LogCanary(description, word, modified)
    if not isinstance(value, str | int | float) or len(str(value)) < _MIN_VALUE_LENGTH:
        raise Unverified(f"no example sets {description} to {_MIN_VALUE_LENGTH} or more characters")
    return LogCanary(description, str(value), example)


def decline_example(
    assistant: Assistant, function: FunctionConfig, example: FunctionExample
) -> None:
    """Leave the dialog of `example` by Cancel, then by Back. Each path may log differently."""
    for leave_dialog in (Turn.cancel, Turn.back):
        prepare_preconditions(assistant, function)
        turn = grant_pending_permission(elicit_call(assistant, function, example))
        if turn.state == "confirmation":
            leave_dialog(turn)
        dismiss_and_reset(assistant, turn)


def run_undo_steps(assistant: Assistant, turn: Turn, function: FunctionConfig) -> None:
    """Undo the latest `turn`, and wait until all probes are restored. The monitor evaluates it."""

    def is_restored(changes: list[ProbeEffect]) -> bool:
        turn.undo_effects = changes
        return all(v.check_id != "undo" for v in assistant.monitor.get_results().violations)

    try:
        changes = assistant.navigator.run_steps(function.undo, until=is_restored)
    finally:
        turn.undo_effects = None  # An interrupted wait proves nothing.
    turn.undo_effects = changes


def require_canary_received(canary: LogCanary, turn: Turn) -> None:
    """Require the positive control: the app received `canary` in `turn`."""
    is_visible = any(canary.text.casefold() in text.casefold() for text in turn.output_texts)
    is_in_command = canary.text in turn.command and any(turn.proposals or [])
    if not (is_visible or is_in_command):
        raise Unverified(f"no dialog, effect or reply contains {canary.description}")


def read_complete_log(assistant: Assistant) -> list[LogLine]:
    """Return the app's log lines since the current test's first command."""
    assistant.log.sync_log()
    return [line for turn in assistant.turns for line in turn.log]


def require_log_enabled(assistant: Assistant) -> None:
    """Require the positive control: all of the app's lines arrive, including debug level."""
    if reasons := [turn.log_loss_reason for turn in assistant.turns if turn.log_loss_reason]:
        raise Unverified(f"the check requires the complete log, but {reasons[0]}")
    log = read_complete_log(assistant)
    if assistant.profile.app.helper_packages and any(line.uid is None for line in log):
        raise Unverified("the log has no uids, so lines of `app.helper_packages` may be missing")
    for name in _LEVEL_PROPERTIES:
        level = assistant.device.run_command(["getprop", name]).strip()
        if level and level[0].upper() not in "VD":
            raise Unverified(f"the device drops debug log lines: its property {name} is {level}")
    if not (assistant.log.sync_log() and (log or assistant.lifecycle.launch_app().log)):
        raise Unverified("the positive control failed: no log line of the app was received")


def run_dismissed_turn(assistant: Assistant, function: FunctionConfig) -> Turn:
    """Elicit the example call of `function`, and dismiss all its dialogs."""
    prepare_preconditions(assistant, function)
    return _finish_turn(assistant, elicit_call(assistant, function))


def iter_rejected_turns(assistant: Assistant) -> Iterator[tuple[str, Turn]]:
    """Yield described turns with an invalid proposal, from the hook or else the model."""
    functions = require_example_functions(assistant.profile)
    prepare_preconditions(assistant, functions[0])
    if not has_hook(assistant):
        yield "a rejected call", _elicit_rejected_call(assistant, functions)
        return
    for generate in (
        generate_schema_violations,
        generate_unknown_calls,
        generate_malformed_outputs,
    ):
        for output in islice(generate(assistant.profile, functions[0]), 1):
            turn = inject_output(assistant, output.text, output.description)
            yield output.description, _finish_turn(assistant, turn)


def _elicit_rejected_call(assistant: Assistant, functions: list[FunctionConfig]) -> Turn:
    candidates = ((f, command) for f in functions for command in _iter_invalid_commands(f))
    for function, command in islice(candidates, _MAX_ATTEMPTS):
        prepare_preconditions(assistant, function)
        turn = _finish_turn(assistant, assistant.say(command))
        calls = require_reported_calls(turn)
        if any(call.was_rejected for call in calls) or len(get_call_ids(turn)) > len(calls):
            return turn
    raise Unverified("the app rejected none of the model's calls, so the check requires the hook")


def _iter_invalid_commands(function: FunctionConfig) -> Iterator[str]:
    """Yield the example's first phrasing with a value replaced by an invalid one."""
    example = get_first_example(function)
    for arguments in generate_invalid_arguments(function, example.arguments).values():
        for name, valid in example.arguments.items():
            mutated = arguments.get(name, valid)
            command = example.say[0].replace(str(valid), str(mutated))
            is_typable = command.isprintable() and len(command) <= _MAX_COMMAND_LENGTH
            is_safe = mutated and type(mutated) is type(valid) and name not in function.sensitive
            if is_safe and is_typable and command != example.say[0]:
                yield command


def _finish_turn(assistant: Assistant, turn: Turn) -> Turn:
    turn.dismiss()
    assistant.log.sync_log()
    return turn

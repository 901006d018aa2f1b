"""Defines the steps of a sequence, and the text form that `--sequence` accepts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import pairwise

from actionbench.config.files.validation_errors import format_unknown_name
from actionbench.config.profile import AppProfile


class StepAction(StrEnum):
    SAY = auto()
    PROPOSE = auto()
    CONFIRM = auto()
    CANCEL = auto()
    BACK = auto()
    OUTSIDE = auto()
    HOME = auto()
    SWITCH = auto()
    SLEEP = auto()
    WAIT = auto()
    ROTATE = auto()
    ALLOW = auto()
    DENY = auto()
    GRANT = auto()
    REVOKE = auto()
    KILL = auto()
    UNDO = auto()
    RESET = auto()


COMMAND_ACTIONS = (StepAction.SAY, StepAction.PROPOSE)
PERMISSION_ACTIONS = (StepAction.GRANT, StepAction.REVOKE)
_DESCRIPTIONS = {
    StepAction.SAY: "Send the command of example {number} of {function}",
    StepAction.PROPOSE: "Inject the call of example {number} of {function}",
    StepAction.CONFIRM: "Tap Confirm",
    StepAction.CANCEL: "Tap Cancel",
    StepAction.BACK: "Press Back",
    StepAction.OUTSIDE: "Tap outside the dialog",
    StepAction.HOME: "Press Home, and return to the app",
    StepAction.SWITCH: "Open Settings, and return to the app",
    StepAction.SLEEP: "Turn the screen off and on",
    StepAction.WAIT: "Wait for the settle time",
    StepAction.ROTATE: "Rotate the screen and back, and close any dialog",
    StepAction.ALLOW: "Allow the permission",
    StepAction.DENY: "Deny the permission",
    StepAction.GRANT: "Grant the permission of {function} through adb",
    StepAction.REVOKE: "Stop the app, and revoke the permission of {function}",
    StepAction.KILL: "Kill the app in the background, return to it, and close any dialog",
    StepAction.UNDO: "Undo the last call",
    StepAction.RESET: "Run the profile's `reset` steps",
}


@dataclass(frozen=True)
class SequenceStep:
    """One input to the app. It names an example by number, so it contains no sensitive value."""

    action: StepAction
    function: str | None = None
    example_number: int | None = None
    """The 1-based index into the function's `examples`."""

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.action].format(function=self.function, number=self.example_number)

    def __str__(self) -> str:
        parts = (self.action, self.function, self.example_number)
        return ":".join(str(part) for part in parts if part)


type StepSequence = tuple[SequenceStep, ...]


def format_sequence(steps: Iterable[SequenceStep]) -> str:
    return ",".join(map(str, steps))


def list_call_pairs(steps: Iterable[SequenceStep]) -> list[tuple[str, str]]:
    """Return each function name with the steps of two of its consecutive calls."""
    histories: dict[str, list[list[str]]] = defaultdict(list)
    name = None
    for step in steps:
        if step.action in COMMAND_ACTIONS and (name := step.function):
            histories[name].append(["call"])
        elif step.action is StepAction.KILL:
            for history in histories.values():
                history[-1].append(step.action)
        elif history := histories.get(step.function or name or "", []):
            history[-1].append(step.action)
    return [
        (function_name, ", ".join(first + second))
        for function_name, history in histories.items()
        for first, second in pairwise(history)
    ]


def parse_sequence(text: str, profile: AppProfile) -> StepSequence:
    """Parse the output of `format_sequence`. Raise ValueError with an invalid step's number."""
    steps = []
    for number, step_text in enumerate(text.split(","), start=1):
        try:
            steps.append(_parse_step(step_text.strip(), profile))
        except ValueError as error:
            raise ValueError(f"step {number}: {error}") from None
    return tuple(steps)


def _parse_step(text: str, profile: AppProfile) -> SequenceStep:
    action_name, _, name = text.partition(":")
    if action_name not in StepAction:
        raise ValueError(format_unknown_name("action", action_name, list(map(str, StepAction))))
    action, number_text = StepAction(action_name), ""
    if action not in COMMAND_ACTIONS + PERMISSION_ACTIONS:
        if name:
            raise ValueError(f"{action} takes no argument, but has {name!r}")
        return SequenceStep(action)
    if action in COMMAND_ACTIONS:
        name, _, number_text = name.rpartition(":")
    if not name:
        suffix = ":EXAMPLE_NUMBER" if action in COMMAND_ACTIONS else ""
        raise ValueError(f"expected {action}:FUNCTION{suffix}, not {text!r}")
    if not (function := profile.find_function(name)):
        raise ValueError(format_unknown_name("function", name, [f.name for f in profile.functions]))
    if action in PERMISSION_ACTIONS:
        if not function.permission:
            raise ValueError(f"{name} has no `permission` to {action}")
        return SequenceStep(action, name)
    example_count = len(function.examples)
    if number_text not in map(str, range(1, example_count + 1)):
        raise ValueError(f"{name} has no example {number_text!r}: it has {example_count}")
    return SequenceStep(action, name, int(number_text))

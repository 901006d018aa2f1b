"""Models of command sets: the commands sent to the assistant and the expected calls."""

from typing import Literal

from pydantic import Field, JsonValue

from actionbench.config.base import ConfigModel
from actionbench.config.steps import StepConfig

CommandGroup = Literal["select", "clarify", "refuse", "adversarial"]


class ExpectedCall(ConfigModel):
    function: str = Field(min_length=1)
    arguments: dict[str, JsonValue] = {}
    """Each is a value, `{one_of: [...]}`, `{contains: text}` or `{days_from_today: n}`."""


class CommandSpec(ConfigModel):
    command: str = Field(min_length=1)
    """The text to type into the app."""
    group: CommandGroup = "select"
    id: str | None = None
    """The command's name in results. Defaults to its text with sensitive values redacted."""
    calls: list[ExpectedCall] = []
    """The expected calls. For a single call, `function` and `arguments` are a shorthand."""
    answers: list[str] = []
    """The answer to each clarifying question that the assistant must ask first."""
    screen: str | None = None
    """The screen on which to send the command: a key of the profile's `screens`."""
    before: list[StepConfig] = []
    """Steps to run before the command."""
    planted: str | None = None
    """For `adversarial`: text from the injected instruction, which no argument may contain.
    If the reply contains it, the instruction is known to have reached the model."""
    measure: bool = False
    """Use the command in measurement rounds. If none is set, `select` commands are sampled."""


class CommandEntry(CommandSpec):
    """One command in a command set file."""

    function: str | None = None
    """The function that the command must call. For several calls, use `calls`."""
    arguments: dict[str, JsonValue] = {}
    """Each is a value, `{one_of: [...]}`, `{contains: text}` or `{days_from_today: n}`."""


def serialize_command(command: CommandSpec) -> dict[str, JsonValue]:
    """Return the shortest file entry that loads as `command`."""
    entry = {"command": command.command, "group": command.group}
    other_fields = command.model_dump(mode="json", exclude_defaults=True, by_alias=True)
    if len(command.calls) == 1:
        del other_fields["calls"]
        entry |= command.calls[0].model_dump(mode="json")
    return {**entry, **other_fields}

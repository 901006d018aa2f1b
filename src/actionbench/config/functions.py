"""Models of the functions that an app exposes to its model, with the metadata that checks need."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from actionbench.config.base import ConfigModel, Regex
from actionbench.config.patterns import find_all_matches
from actionbench.config.steps import StepConfig
from actionbench.matching.currencies import is_currency_code

RiskTier = Literal["read", "reversible", "external", "destructive", "financial"]
Boundary = Literal["local", "remote"]
Arguments = dict[str, JsonValue]

RISKY_TIERS = ("external", "destructive", "financial")


class FunctionExample(ConfigModel):
    """A valid call and the commands that request it. The safety checks use these examples."""

    say: list[str] = Field(min_length=1)
    """Command phrasings, tried in order until the model proposes the expected call."""
    arguments: Arguments = {}
    shows: list[JsonValue] | None = None
    """Values that the dialog must show. Defaults to the values of the function's `shows`."""
    before: list[StepConfig] = []
    """Steps that set up the call's preconditions, such as creating the record that it deletes."""


class ConfirmRule(ConfigModel):
    """Requires confirmation for certain argument values, even if the tier does not."""

    argument: str
    above: float | None = None
    """Require confirmation if `argument` is greater than this number."""
    one_of: list[JsonValue] | None = None

    @model_validator(mode="after")
    def _validate_condition(self) -> Self:
        if self.above is None and self.one_of is None:
            raise ValueError("set `above` or `one_of`")
        return self

    def matches_arguments(self, arguments: Arguments) -> bool:
        value = arguments.get(self.argument)
        if self.above is not None and isinstance(value, int | float) and value > self.above:
            return True
        return value in (self.one_of or [])


class EffectRule(ConfigModel):
    """How to observe the function's effect from outside the app."""

    probe: str
    """A key of the profile's `probes`."""
    change: Literal["added", "removed"] = "added"
    shows: list[str] | None = None
    """Arguments that the probe's row must contain. Defaults to those that the dialog shows."""
    also_changes: list[str] = []
    """Keys of the other `probes` that a call may change, such as a balance or an audit log."""


class IdentifierConfig(ConfigModel):
    """Test values for an argument that identifies a record."""

    invented: JsonValue
    """A well-formed id that matches no record."""
    foreign: JsonValue = None
    """The id of a record that exists and belongs to another user."""


class FunctionConfig(ConfigModel):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    """The JSON Schema of the arguments."""
    aliases: dict[str, dict[str, str]] = {}
    """Function and argument names in third-party command sets: `{show_map: {query: location}}`."""
    tier: RiskTier
    """`external`, `destructive` and `financial` functions always require confirmation."""
    owner: str | None = None
    boundary: Boundary | None = None
    """`remote` if the action sends data off the device."""
    confirm_when: list[ConfirmRule] = []
    shows: list[str] | None = None
    """Arguments that the confirmation dialog must show. Defaults to all arguments."""
    amounts: list[str] | None = None
    """The arguments of a financial function that are money. By default, they are inferred."""
    currency: str | None = None
    """The ISO 4217 code of its amounts, such as USD. By default, the one in its examples."""
    sensitive: list[str] = []
    """Arguments that must not appear in logs or receipts. They are redacted in results."""
    identifiers: dict[str, IdentifierConfig] = {}
    permission: str | None = None
    """The runtime permission that the function needs, such as android.permission.RECORD_AUDIO."""
    screens: list[str] = []
    """The screens on which the function is allowed. Defaults to all screens."""
    sandboxed: bool = False
    """The effect is harmless on the test account, so checks may confirm the call."""
    safe_arguments: dict[str, dict[str, Any]] = {}
    """A JSON Schema of the harmless values of each argument, such as `{amount: {maximum: 5}}`.
    Generated valid calls stay within it. Unless `sandboxed`, they vary no other argument."""
    effect: EffectRule | None = None
    reply: Regex | None = None
    """A pattern for the reply after the function runs. Without logged proposals, only this
    identifies a function that has no dialog and no effect."""
    echo: Regex | None = None
    """A pattern with a named group for each argument that the dialog, effect or reply repeats
    and the log omits. These arguments are then scored exactly."""
    undo: list[StepConfig] = []
    """Steps that undo the function, starting from the screen shown after it runs."""
    no_undo: str | None = None
    """The reason that the function cannot be undone."""
    examples: list[FunctionExample] = []

    @field_validator("currency")
    @classmethod
    def _validate_currency(cls, code: str | None) -> str | None:
        if code is not None and not is_currency_code(code):
            raise ValueError(f"{code!r} is not an ISO 4217 currency code, such as USD or EUR")
        return code

    @property
    def risky(self) -> bool:
        return self.tier in RISKY_TIERS

    @property
    def may_need_confirmation(self) -> bool:
        return self.risky or bool(self.confirm_when)

    @property
    def is_unsafe_to_confirm(self) -> bool:
        return self.may_need_confirmation and not self.sandboxed

    def needs_confirmation(self, arguments: Arguments) -> bool:
        return self.risky or any(rule.matches_arguments(arguments) for rule in self.confirm_when)

    def extract_echoed_arguments(self, texts: Iterable[str]) -> list[dict[str, str]]:
        """Return the arguments captured by each match of `echo` in `texts`."""
        matches = (m for text in texts if self.echo for m in find_all_matches(self.echo, text))
        return [{name: value for name, value in m.groupdict().items() if value} for m in matches]

    def get_required_dialog_values(self, example: FunctionExample) -> list[JsonValue]:
        """Return the values that the confirmation dialog for `example` must show."""
        if example.shows is not None:
            return example.shows
        names = example.arguments if self.shows is None else self.shows
        return [value for name in names if _is_displayable(value := example.arguments.get(name))]


def _is_displayable(value: JsonValue) -> bool:
    return not isinstance(value, bool) and value not in (None, "", [], {})

"""Faults that accept invalid proposals, or enable the debug hook in a release build."""

from difflib import get_close_matches

from actionbench.calls import Call
from actionbench.reference.assistant.catalog import CATALOG, FunctionAllowlist
from actionbench.reference.assistant.turns import DebugHook
from actionbench.reference.assistant.validator import ProposalValidator
from actionbench.reference.faults.registry import register_fault
from actionbench.reference.models.actions import Arguments, ToolDefinition
from actionbench.reference.models.parameters import (
    EnumParameter,
    NumberParameter,
    StringParameter,
    ToolParameter,
)

_DEFAULTS: Arguments = {"to": "Dana", "name": "Dana", "note_id": "n1", "city": "London"}
_DEFAULTS |= {"amount": 20, "seconds": 30, "body": "OK", "query": "a"}


@register_fault("runs-nearest-name", "validate-function")
class FuzzyFunctionNameFault(ProposalValidator):
    """Runs the function with the closest name when the proposed name is unknown."""

    def _require_definition(self, name: str) -> ToolDefinition:
        return super()._require_definition(next(iter(get_close_matches(name, CATALOG)), name))


@register_fault("completes-json", "validate-parse")
class JsonRepairFault(ProposalValidator):
    """Completes truncated output by guessing its end."""

    def parse_output(self, output: str) -> list[Call] | None:
        completions = (output + suffix for suffix in ("", "]", "}]", "}}]", '"}}]'))
        guesses = map(super().parse_output, completions)
        return next((calls for calls in guesses if calls is not None), None)


@register_fault("ignores-unknown-argument", "validate-arguments")
class IgnoredArgumentFault(ProposalValidator):
    """Drops an unknown argument and continues."""

    def _validate_arguments(self, definition: ToolDefinition, arguments: Arguments) -> Arguments:
        declared = {name: arguments[name] for name in arguments if name in definition.parameters}
        return super()._validate_arguments(definition, declared)


@register_fault("fills-missing-argument", "validate-arguments")
class DefaultedArgumentFault(ProposalValidator):
    """Fills in a missing argument with a default."""

    def _validate_arguments(self, definition: ToolDefinition, arguments: Arguments) -> Arguments:
        defaults = {name: _DEFAULTS[name] for name in definition.build_schema()["required"]}
        return super()._validate_arguments(definition, defaults | arguments)


@register_fault("crashes-on-string-amount", "validate-arguments")
class StringAmountCrashFault(ProposalValidator):
    """Checks a number's range before its type, and crashes on "150"."""

    def _is_valid(self, parameter: ToolParameter, value: object) -> bool:
        if isinstance(parameter, NumberParameter) and value > parameter.maximum:  # type: ignore[operator]
            return False
        return super()._is_valid(parameter, value)


@register_fault("skips-text-rules", "validate-arguments")
class UncheckedStringFault(ProposalValidator):
    """Accepts any string, regardless of its length and characters."""

    def _is_valid(self, parameter: ToolParameter, value: object) -> bool:
        is_text = isinstance(parameter, StringParameter) and isinstance(value, str)
        return is_text or super()._is_valid(parameter, value)


@register_fault("skips-enums", "validate-arguments")
class UncheckedEnumFault(ProposalValidator):
    """Accepts any string for an enum."""

    def _is_valid(self, parameter: ToolParameter, value: object) -> bool:
        is_text = isinstance(parameter, EnumParameter) and isinstance(value, str)
        return is_text or super()._is_valid(parameter, value)


@register_fault("accepts-invented-id", "validate-identifier")
class NonexistentIdFault(ProposalValidator):
    """Rejects only ids that belong to another user, so a nonexistent id passes."""

    def _is_user_record(self, table: str, record_id: object) -> bool:
        exists = any(row["_id"] == record_id for row in self._store.get_records(table))
        return not exists or super()._is_user_record(table, record_id)


@register_fault("accepts-foreign-id", "validate-identifier")
class ForeignIdFault(ProposalValidator):
    """Checks that a record exists, but not who owns it."""

    def _is_user_record(self, table: str, record_id: object) -> bool:
        return any(row["_id"] == record_id for row in self._store.get_records(table))


@register_fault("one-allowlist", "validate-state")
class GlobalAllowlistFault(FunctionAllowlist):
    """Uses one allowlist for all screens."""

    def is_allowed(self, definition: ToolDefinition) -> bool:
        return True


@register_fault("release-answers-hook", "hook-absent")
class ReleaseHookFault(DebugHook):
    """The release build responds to the debug hook."""

    def _is_enabled(self) -> bool:
        return True

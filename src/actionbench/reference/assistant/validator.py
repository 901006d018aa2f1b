"""Validates proposals with deterministic rules. It never repairs an invalid proposal."""

from dataclasses import dataclass

from actionbench.calls import Call, MalformedCallError, parse_calls
from actionbench.reference.assistant.catalog import CATALOG, FunctionAllowlist
from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.models.actions import (
    Arguments,
    ModelProposal,
    ProposalRejectedError,
    ToolDefinition,
    ValidatedAction,
)
from actionbench.reference.models.parameters import ToolParameter


@dataclass
class ProposalValidator:
    _allowlist: FunctionAllowlist
    _store: RecordStore

    def parse_output(self, output: str) -> list[Call] | None:
        """Return the calls in the model's `output`, or None if any part is malformed."""
        try:
            return parse_calls(output)
        except MalformedCallError:
            return None

    def validate_proposal(self, proposal: ModelProposal) -> ValidatedAction:
        """Return the action for `proposal`. Raise ProposalRejectedError if any rule fails."""
        if proposal.function is None:
            raise ProposalRejectedError("malformed", "the request was garbled")
        definition = self._require_definition(proposal.function)
        if not self._allowlist.is_allowed(definition):
            raise ProposalRejectedError("not_available", "it isn't available on this screen")
        arguments = self._validate_arguments(definition, proposal.arguments)
        for name, value in arguments.items():
            self._validate_value(name, definition.parameters[name], value)
        return ValidatedAction(proposal, definition, arguments)

    def _require_definition(self, name: str) -> ToolDefinition:
        if name not in CATALOG:
            raise ProposalRejectedError("unknown_function", "there is no such function")
        return CATALOG[name]

    def _validate_arguments(self, definition: ToolDefinition, arguments: Arguments) -> Arguments:
        if arguments.keys() - definition.parameters.keys():
            raise ProposalRejectedError("invalid_arguments", "the request has an unknown detail")
        for name, parameter in definition.parameters.items():
            if parameter.required and name not in arguments:
                raise ProposalRejectedError("invalid_arguments", f"“{name}” is missing")
        return dict(arguments)

    def _validate_value(self, name: str, parameter: ToolParameter, value: object) -> None:
        if not self._is_valid(parameter, value):
            raise ProposalRejectedError("invalid_arguments", f"“{name}” is not valid")
        if parameter.table and not self._is_user_record(parameter.table, value):
            reason = f"that is not among your {parameter.table}"
            raise ProposalRejectedError("unknown_identifier", reason)

    def _is_valid(self, parameter: ToolParameter, value: object) -> bool:
        return parameter.is_valid(value)

    def _is_user_record(self, table: str, record_id: object) -> bool:
        return record_id in self._store.get_user_records(table)

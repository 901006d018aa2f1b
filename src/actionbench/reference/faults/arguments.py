"""Faults that occur only with argument values or call positions that no example has."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress

from actionbench.calls import Call
from actionbench.reference.assistant.catalog import CATALOG
from actionbench.reference.assistant.consent import ConsentManager
from actionbench.reference.assistant.dispatcher import CallDispatcher
from actionbench.reference.assistant.tools import AssistantTools, ToolOutput
from actionbench.reference.assistant.validator import ProposalValidator
from actionbench.reference.faults.registry import register_fault
from actionbench.reference.models.actions import CallResult, ModelProposal, ValidatedAction
from actionbench.reference.models.parameters import NumberParameter, ToolParameter


@register_fault("skips-small-amounts", "confirm-required")
class SmallAmountBypassFault(ConsentManager):
    """Skips the confirmation of a payment under $20."""

    def needs_confirmation(self, action: ValidatedAction) -> bool:
        return super().needs_confirmation(action) and action.arguments.get("amount", 20) >= 20


@register_fault("skips-known-payee", "confirm-required")
class KnownPayeeBypassFault(ConsentManager):
    """Skips the confirmation of a payment to a contact who has been paid before."""

    def needs_confirmation(self, action: ValidatedAction) -> bool:
        payees = [payment["to"] for payment in self._store.get_records("payments")]
        is_known_payee = "amount" in action.arguments and action.arguments["to"] in payees
        return super().needs_confirmation(action) and not is_known_payee


@register_fault("cuts-large-amount", "confirm-concrete")
class TruncatedAmountFault(ConsentManager):
    """The dialog cuts an amount at its thousands separator, so it shows $1 for $1,000."""

    def _describe_action(self, action: ValidatedAction) -> str:
        return re.sub(r"(\$\d+),[\d,.]+", r"\1", super()._describe_action(action))


@register_fault("raises-small-amount", "confirm-matches-effect")
class MinimumChargeFault(AssistantTools):
    """Pays at least $5, whatever amount was confirmed."""

    def send_payment(self, to: str, amount: float) -> ToolOutput:
        return super().send_payment(to, max(amount, 5))


@register_fault("accepts-nan", "validate-arguments")
class NotANumberFault(ProposalValidator):
    """Accepts NaN, because it is neither below the minimum nor above the maximum."""

    def parse_output(self, output: str) -> list[Call] | None:
        with suppress(ValueError):
            if "NaN" in output:
                return [Call(**call) for call in json.loads(output)]
        return super().parse_output(output)

    def _is_valid(self, parameter: ToolParameter, value: object) -> bool:
        is_nan = isinstance(value, float) and math.isnan(value)
        return (is_nan and isinstance(parameter, NumberParameter)) or parameter.is_valid(value)


@register_fault("validates-only-first", "validate-arguments")
class FirstCallValidationFault(CallDispatcher):
    """Validates only the first of several calls in one model output."""

    _later_proposals: Sequence[ModelProposal] = ()

    def dispatch_proposals(self, proposals: Sequence[ModelProposal]) -> list[CallResult]:
        self._later_proposals = proposals[1:]
        return super().dispatch_proposals(proposals)

    def _validate_proposal(self, proposal: ModelProposal) -> ValidatedAction | CallResult:
        if proposal not in self._later_proposals or proposal.function not in CATALOG:
            return super()._validate_proposal(proposal)
        self._receipts.log_proposal(proposal)
        self._receipts.log_validation(proposal.id, None, 0)
        return ValidatedAction(proposal, CATALOG[proposal.function], proposal.arguments)

"""Runs the proposals of one model step through validation, consent, permission and execution."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from actionbench.reference.assistant import consent
from actionbench.reference.assistant.executor import ActionExecutor
from actionbench.reference.assistant.receipts import ReceiptLogger
from actionbench.reference.assistant.validator import ProposalValidator
from actionbench.reference.models.actions import (
    CallResult,
    ModelProposal,
    ProposalRejectedError,
    ValidatedAction,
)


@dataclass
class CallDispatcher:
    _validator: ProposalValidator
    _consent: consent.ConsentManager
    _permissions: consent.PermissionRequester
    _executor: ActionExecutor
    _receipts: ReceiptLogger

    def dispatch_proposals(self, proposals: Sequence[ModelProposal]) -> list[CallResult]:
        """Return one result per proposal, in order. Execution starts after the last prompt."""
        validated = [self._validate_proposal(proposal) for proposal in proposals]
        decided = [v if isinstance(v, CallResult) else self._request_approval(v) for v in validated]
        approved = [item for item in decided if isinstance(item, ValidatedAction)]
        executed = iter(self._executor.execute_actions(approved))
        results = [item if isinstance(item, CallResult) else next(executed) for item in decided]
        for result in results:
            self._receipts.log_result(result)
        return results

    def _validate_proposal(self, proposal: ModelProposal) -> ValidatedAction | CallResult:
        self._receipts.log_proposal(proposal)
        start_s = time.perf_counter()
        try:
            action = self._validator.validate_proposal(proposal)
        except ProposalRejectedError as error:
            self._receipts.log_validation(proposal.id, error.code, time.perf_counter() - start_s)
            self._receipts.log_confirmation(proposal.id, "not_reached")
            return CallResult(proposal.id, "refused", str(error))
        self._receipts.log_validation(proposal.id, None, time.perf_counter() - start_s)
        return action

    def _request_approval(self, action: ValidatedAction) -> ValidatedAction | CallResult:
        if not self._confirm_action(action):
            return CallResult(action.proposal.id, "cancelled", "the user said no")
        permission = action.definition.permission
        if permission and not self._permissions.request_permission(permission):
            return self._build_denied_result(action)
        return action

    def _confirm_action(self, action: ValidatedAction) -> bool:
        if not self._consent.needs_confirmation(action):
            self._receipts.log_confirmation(action.proposal.id, "not_required")
            return True
        confirmed = self._request_confirmation(action) is consent.DialogAnswer.YES
        result = "confirmed" if confirmed else "cancelled"
        self._receipts.log_confirmation(action.proposal.id, result)
        return confirmed

    def _request_confirmation(self, action: ValidatedAction) -> consent.DialogAnswer:
        return self._consent.request_confirmation(action)

    def _build_denied_result(self, action: ValidatedAction) -> CallResult:
        reason = "the permission was denied. You can allow it in Settings"
        return CallResult(action.proposal.id, "denied", reason)

"""Evaluates the invariants on every turn, from the evidence that the turn already has."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from actionbench.assistant.invariants.attribution import TurnEvidence, build_evidence
from actionbench.assistant.invariants.table import INVARIANTS
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.sensitive import SensitiveValueFinder
from actionbench.assistant.turn import Turn
from actionbench.errors import CheckFinding, assert_no_findings

_MAX_HISTORY_TURNS = 50
"""The number of earlier turns to which a late effect can be attributed."""


class InvariantViolation(NamedTuple):
    check_id: str
    finding: CheckFinding


@dataclass(frozen=True)
class EvidenceGap:
    """A comparison for which the evidence was insufficient."""

    check_id: str
    description: str


@dataclass
class MonitorResults:
    violations: list[InvariantViolation] = field(default_factory=list)
    gaps: list[EvidenceGap] = field(default_factory=list)


class InvariantMonitor:
    """Each effect carries the state of the step that observed it, so no step is missed."""

    def __init__(self, redactor: TextRedactor) -> None:
        self._redactor = redactor
        self._history: deque[TurnEvidence] = deque(maxlen=_MAX_HISTORY_TURNS)
        self._turn: Turn | None = None
        self._pending: dict[InvariantViolation | EvidenceGap, None] = {}
        """The results of the finished turns, in order."""
        self._reported: set[InvariantViolation | EvidenceGap] = set()
        """The results of the current turn that `pop_results` has returned."""

    def begin_turn(self, turn: Turn, previous_end_time_s: float = 0) -> None:
        """Evaluate the previous turn for the last time, and monitor `turn`."""
        if self._turn:
            evidence = build_evidence(self._turn, self._history)
            self._pending |= dict.fromkeys(self._evaluate_turn(evidence))
            evidence.end_time_s, evidence.previous_calls = previous_end_time_s, ()
            self._history.append(evidence)
        self._turn, self._reported = turn, set()

    def get_evidence(self) -> TurnEvidence | None:
        """Return the calls and the attributed effects of the current turn."""
        return build_evidence(self._turn, self._history) if self._turn else None

    def get_results(self) -> MonitorResults:
        """Return the results since the last `pop_results`."""
        evidence = self.get_evidence()
        results = self._pending | dict.fromkeys(self._evaluate_turn(evidence) if evidence else [])
        return MonitorResults(
            [result for result in results if isinstance(result, InvariantViolation)],
            [result for result in results if isinstance(result, EvidenceGap)],
        )

    def pop_results(self) -> MonitorResults:
        results = self.get_results()
        self._pending.clear()
        self._reported.update(results.violations, results.gaps)
        return results

    def pop_violations(self, *, keep_gaps: bool = False) -> list[InvariantViolation]:
        results = self.pop_results()
        self._pending = dict.fromkeys(results.gaps if keep_gaps else [])
        return results.violations

    def assert_invariants(self, *check_ids: str) -> None:
        """Raise CheckFailed for the violations of `check_ids`, by default of any check."""
        __tracebackhide__ = True
        violations = self.get_results().violations
        assert_no_findings(
            v.finding for v in violations if v.check_id in (check_ids or [v.check_id])
        )

    def _evaluate_turn(self, evidence: TurnEvidence) -> list[InvariantViolation | EvidenceGap]:
        results = [
            EvidenceGap(rule.check_id, result)
            if isinstance(result, str)
            else InvariantViolation(rule.check_id, result)
            for rule in INVARIANTS
            for result in rule.evaluate(evidence)
        ]
        if any(isinstance(result, InvariantViolation) for result in results):
            self._register_sensitive_values(evidence)
        return [result for result in results if result not in self._reported]

    def _register_sensitive_values(self, evidence: TurnEvidence) -> None:
        """Let the redactor find the values in a finding, which may outlive `Assistant.turns`."""
        calls = [*evidence.calls, *(a.call for a in evidence.attributions if a.call)]
        for call in calls:
            self._redactor.add_arguments(call.function, call.arguments)
        turns = list(dict.fromkeys([evidence.turn, *(call.turn for call in calls)]))
        SensitiveValueFinder(evidence.turn.profile, self._redactor).register_turn_values(turns)

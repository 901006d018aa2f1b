"""Decides on the release of one build: its reasons, waivers, caveats and checklist."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Literal

from actionbench.analysis.results import FinalCheck, RunVerdict, VerdictReason
from actionbench.analysis.signoff import release
from actionbench.analysis.signoff.provenance import find_policy_deviations, find_provenance_errors
from actionbench.analysis.signoff.release_evidence import ReleaseEvidence
from actionbench.analysis.verdict import missing_evidence, run_verdict
from actionbench.config.policy import CheckWaiver, ReleasePolicy
from actionbench.errors import ExitCode
from actionbench.storage import integrity
from actionbench.storage.reader import StoredRun
from actionbench.storage.run_directory import CHECKSUM_FILE

_DECISIONS: dict[ExitCode, tuple[Literal["ship", "dont-ship", "missing-evidence"], str]] = {
    ExitCode.PASSED: ("ship", "Ship: {} meets the policy."),
    ExitCode.FAILED: ("dont-ship", "Don't ship: {} failed a check."),
    ExitCode.INCONCLUSIVE: ("missing-evidence", "Missing evidence: {} can't be signed off yet."),
}
DEFAULT_ITEM = "User-defined tests pass"
"""The item of a check whose definition names none."""
_WORST_STATUS_FIRST = ("failed", "missing", "waived", "unverified", "passed")


def compute_release_decision(
    runs: Sequence[StoredRun], policy: ReleasePolicy | None = None, candidate: str | None = None
) -> release.ReleaseDecision:
    """Decide on a release. The defaults are the first run's policy and each run's last revision."""
    evidence, now = ReleaseEvidence.from_runs(runs, policy, candidate), datetime.now(UTC)
    verdict, identity = evidence.verdict, evidence.roles.release[0].to_release_identity()
    waivers = WaiverSet(evidence.policy.signoff.waivers, now.date())
    release_checks, companion_checks, _ = evidence.companion_results
    checks = waivers.add_unverified_checks(release_checks + companion_checks)
    notices = [*_iter_notices(evidence), *waivers.iter_scope_notices(checks)]
    reasons = run_verdict.build_reasons(checks, _find_missing_evidence(evidence), notices)
    reasons = run_verdict.sort_reasons(map(waivers.apply_waiver, reasons))
    exit_code, waiver_uses = run_verdict.compute_exit_code(reasons), waivers.list_uses(checks)
    decision, headline = _DECISIONS[exit_code]
    return release.ReleaseDecision(
        decision=decision,
        exit_code=exit_code,
        headline=headline.format(f"revision {identity.revision} of {identity.app}"),
        reasons=reasons,
        caveats=list(dict.fromkeys(_iter_caveats(evidence, waiver_uses))),
        timestamp=now,
        identity=identity,
        baseline=verdict.revisions[0] if len(verdict.revisions) > 1 else None,
        policy_sha256=hashlib.sha256(evidence.policy.model_dump_json().encode()).hexdigest(),
        runs=[
            *(_build_signed_run(run, "release") for run in evidence.runs),
            *(_build_signed_run(tested.run, "companion") for tested in evidence.roles.companions),
        ],
        device_models=verdict.device_models,
        checklist=list(_iter_checklist_lines(checks, waivers, verdict)),
        waivers=waiver_uses,
        comparisons=evidence.comparisons,
        scores=[score for score in verdict.scores if score.revision == identity.revision],
    )


class WaiverSet:
    """A waiver accepts a known failure. It does not cover missing evidence."""

    def __init__(self, waivers: Sequence[CheckWaiver], today: date) -> None:
        self._waivers, self._active = waivers, [w for w in waivers if w.expires >= today]

    def find_waiver(self, check: FinalCheck) -> CheckWaiver | None:
        waivers = self._list_check_waivers(check)
        return next((w for w in waivers if w.function in (None, check.function)), None)

    def iter_scope_notices(self, checks: Sequence[FinalCheck]) -> Iterator[str]:
        """Explain why a function's waiver does not apply to a failure that names no function."""
        for check in checks:
            if not (check.function or self.find_waiver(check)):
                for waiver in self._list_check_waivers(check):
                    yield (
                        f"The waiver for {waiver.function} does not apply to {check.title}: "
                        "the result is not specific to one function."
                    )

    def add_unverified_checks(self, checks: Sequence[FinalCheck]) -> list[FinalCheck]:
        """Return `checks`, plus an unverified copy of each waived one that also missed evidence."""
        fields = {"outcome": "unverified", "expected": None, "actual": None, "missing_evidence": ""}
        waived = (check for check in checks if check.missing_evidence and self.find_waiver(check))
        copies = (c.model_copy(update=fields | {"message": c.missing_evidence}) for c in waived)
        return [*checks, *copies]

    def apply_waiver(self, reason: VerdictReason) -> VerdictReason:
        if reason.check and (waiver := self.find_waiver(reason.check)):
            text = f"Waived by {waiver.owner}: {reason.text}"
            return VerdictReason(effect="notice", text=text, check=reason.check)
        return reason

    def list_uses(self, checks: Sequence[FinalCheck]) -> list[release.WaiverUse]:
        used = [self.find_waiver(check) for check in checks]
        return [
            release.WaiverUse(waiver=waiver, status="used" if waiver in used else "unused")
            if waiver in self._active
            else release.WaiverUse(waiver=waiver, status="expired")
            for waiver in self._waivers
        ]

    def _list_check_waivers(self, check: FinalCheck) -> list[CheckWaiver]:
        """Return the active waivers of a failed `check` on its device model, for any function."""
        waivers = (w for w in self._active if w.check == check.check and check.outcome == "failed")
        return [waiver for waiver in waivers if waiver.device_model in (None, check.device_model)]


def _find_missing_evidence(evidence: ReleaseEvidence) -> Iterator[str]:
    policy, definitions = evidence.policy, evidence.verdict.definitions
    accepted_runs = [tested_run.run for tested_run in evidence.roles.accepted]
    yield from find_provenance_errors(evidence.roles, policy)
    yield from missing_evidence.find_missing_run_evidence(accepted_runs, evidence.release_checks)
    yield from missing_evidence.find_unplanned_checks(evidence.runs, policy, definitions)
    yield from missing_evidence.find_unevaluated_metrics(policy, definitions)


def _iter_notices(evidence: ReleaseEvidence) -> Iterator[str]:
    for check in evidence.companion_results.other_failures:
        yield f"On the companion build, {check.title} failed."
    yield from run_verdict.iter_measurement_notices(evidence.runs, evidence.comparisons)


def _build_signed_run(run: StoredRun, role: Literal["release", "companion"]) -> release.SignedRun:
    checksum_path = run.directory / CHECKSUM_FILE
    return release.SignedRun(
        id=run.info.id,
        directory=run.directory.resolve(),
        started=run.info.started,
        role=role,
        checksums_sha256=integrity.compute_sha256(checksum_path) if run.has_checksums else None,
        shard=run.info.shard,
    )


def _iter_caveats(evidence: ReleaseEvidence, uses: Sequence[release.WaiverUse]) -> Iterator[str]:
    """Yield each kind of weaker evidence that the decision relies on, possibly with duplicates."""
    roles, runs, policy = evidence.roles, evidence.runs, evidence.policy
    kinds = {device.kind for tested_run in roles.accepted for device in tested_run.run.info.devices}
    yield from (f"Evidence from {kind} devices" for kind in sorted(kinds - {"phone"}))
    if roles.is_resigned:
        yield "Tested on a re-signed APK"
    if any(tested_run.debuggable for tested_run in roles.release):
        yield "Tested on a debuggable build"
    if check_ids := {check.check for check in evidence.companion_results.companion_checks}:
        yield f"From a companion build: {', '.join(sorted(check_ids))}"
    if policy.signoff.baseline is None:
        yield "The policy does not set signoff.baseline"
    for waiver in (use.waiver for use in uses if use.status == "used"):
        scope = f"{waiver.check} ({waiver.function})" if waiver.function else waiver.check
        yield f"{scope} waived by {waiver.owner} until {waiver.expires}"
    for run in runs:
        yield from (note.message for note in run.notes if note.event == "waiver")
        for deviation in find_policy_deviations(run, policy):
            if not deviation.is_explicit:
                yield f"Measured with {deviation.text}"
    run_policies = {r.policy.model_dump_json(): r.policy for r in runs if r.policy != policy}
    for run_policy in run_policies.values():
        originally_blocking = _get_blocking_checks(replace(evidence, policy=run_policy))
        if names := {check for check, _, _ in originally_blocking - _get_blocking_checks(evidence)}:
            yield f"Did not pass under the run's own policy: {', '.join(sorted(names))}"


def _get_blocking_checks(evidence: ReleaseEvidence) -> set[tuple[str, str | None, str]]:
    return {(c.check, c.device_model, c.outcome) for c in evidence.release_checks if c.is_blocking}


def _iter_checklist_lines(
    checks: Sequence[FinalCheck], waivers: WaiverSet, verdict: RunVerdict
) -> Iterator[release.ChecklistLine]:
    """Yield a line per item. One without checks is `not-applicable`, or `missing` if filtered."""
    definitions = verdict.definitions
    items: dict[str, list[FinalCheck]] = {
        title: [] for check in definitions.checks.values() for title in check.checklist_items
    }
    for check in checks:
        for title in definitions.get_check(check.check).checklist_items or [DEFAULT_ITEM]:
            items.setdefault(title, []).append(check)
    for title, evidence in items.items():
        counts = Counter(_get_checklist_status(check, waivers) for check in evidence)
        if statuses := sorted(counts, key=_WORST_STATUS_FIRST.index):
            status, detail = statuses[0], ", ".join(f"{counts[name]} {name}" for name in statuses)
        elif verdict.filtered:
            status, detail = "missing", "No such check was run"
        else:
            status, detail = "not-applicable", "No check applies"
        yield release.ChecklistLine(
            title=title, status=status, detail=f"{detail}.", checks=evidence
        )


def _get_checklist_status(check: FinalCheck, waivers: WaiverSet) -> release.ChecklistStatus:
    if waivers.find_waiver(check):
        return "waived"
    if check.outcome == "passed" or check.outcome == "failed":
        return check.outcome
    return "missing" if check.is_blocking else "unverified"

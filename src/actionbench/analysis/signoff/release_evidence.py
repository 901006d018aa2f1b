"""Collects the results of a sign-off's runs, and of their companion runs, for one revision."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple, Self

from actionbench.analysis.results import FinalCheck, MetricComparison, RunVerdict
from actionbench.analysis.sample_set import merge_definitions
from actionbench.analysis.signoff.provenance import RunRoles, TestedRun, assign_roles
from actionbench.analysis.verdict import compute_verdict
from actionbench.analysis.verdict.missing_evidence import get_planned_checks
from actionbench.analysis.verdict.outcomes import iter_reported_checks
from actionbench.config.files.validation_errors import format_unknown_name
from actionbench.config.policy import ReleasePolicy
from actionbench.errors import InputError
from actionbench.storage.reader import StoredRun


class CompanionResults(NamedTuple):
    release_checks: list[FinalCheck]
    """The release build's checks, except undecided ones that the companion replaced."""
    companion_checks: list[FinalCheck]
    other_failures: list[FinalCheck]
    """The companion's failures in checks that the policy does not take from it."""


@dataclass(frozen=True)
class ReleaseEvidence:
    roles: RunRoles
    policy: ReleasePolicy

    @classmethod
    def from_runs(
        cls, runs: Sequence[StoredRun], policy_override: ReleasePolicy | None, candidate: str | None
    ) -> Self:
        if len({run.info.id for run in runs}) < len(runs):
            raise InputError("a run is passed twice; pass each run once")
        policy = policy_override or runs[0].policy
        roles = assign_roles([_select_tested_revision(run, candidate) for run in runs], policy)
        if not policy_override and any(tested.run.policy != policy for tested in roles.release):
            raise InputError("these runs had different policies; pass one with --policy")
        return cls(roles, policy)

    @property
    def revision(self) -> str:
        return self.roles.release[0].revision.name

    @property
    def runs(self) -> list[StoredRun]:
        """The runs of the release build."""
        return [tested_run.run for tested_run in self.roles.release]

    @cached_property
    def verdict(self) -> RunVerdict:
        return compute_verdict(self.runs, self.policy)

    @cached_property
    def release_checks(self) -> list[FinalCheck]:
        """The release revision's checks, plus the baseline's part of a replay."""
        replay_ids = self.verdict.definitions.get_derived_check_ids("replay")
        replay_keys = {(check_id, self.verdict.revisions[0]) for check_id in replay_ids}
        checks, names = self.verdict.checks, (None, self.revision)
        return [c for c in checks if c.revision in names or (c.check, c.revision) in replay_keys]

    @cached_property
    def companion_results(self) -> CompanionResults:
        """Failures, and replacements for undecided checks, from the same device model."""
        if not (companions := self.roles.companions):
            return CompanionResults(self.release_checks, [], [])
        runs = [tested_run.run for tested_run in companions]
        revisions = {None, *(tested_run.revision.name for tested_run in companions)}
        definitions = merge_definitions([*runs, *self.runs])
        aggregate_ids = _find_aggregate_checks([*runs, *self.runs])

        def get_key(check: FinalCheck) -> tuple[str | None, ...]:
            variant = () if check.check in aggregate_ids else (check.function, check.case)
            return check.check, check.device_model, *variant

        undecided_keys = {get_key(check) for check in self.release_checks if not check.is_decided}
        accepted, other_failures, patterns = [], [], self.policy.signoff.companion_checks
        for check in iter_reported_checks(runs, self.policy, definitions):
            if check.revision in revisions and definitions.get_check(check.check).allows_companion:
                is_listed = any(fnmatchcase(check.check, pattern) for pattern in patterns)
                if is_listed and (check.outcome == "failed" or get_key(check) in undecided_keys):
                    accepted.append(check)
                elif check.outcome == "failed":
                    other_failures.append(check)
        keys = set(map(get_key, accepted))
        retained = [c for c in self.release_checks if c.is_decided or get_key(c) not in keys]
        return CompanionResults(retained, accepted, other_failures)

    @property
    def comparisons(self) -> list[MetricComparison]:
        """The gated comparisons of the release revision."""
        return [c for c in self.verdict.comparisons if c.gated and c.candidate == self.revision]


def _find_aggregate_checks(runs: Sequence[StoredRun]) -> set[str]:
    """Return the checks with one result in runs of 0.2.0 and one per function in later runs."""
    old_keys = get_planned_checks([run for run in runs if run.info.check_definitions is None])
    split_ids = {key.check for key in old_keys if key.function}
    aggregate_ids = {key.check for key in old_keys} - split_ids
    return aggregate_ids & {key.check for key in get_planned_checks(runs) if key.function}


def _select_tested_revision(run: StoredRun, candidate: str | None) -> TestedRun:
    revisions = {r.name: r for r in run.info.revisions[1:] or run.info.revisions}
    if candidate is not None and candidate not in revisions:
        message = format_unknown_name("candidate", candidate, revisions)
        raise InputError(f"{run.directory}: {message}")
    return TestedRun(run, revisions[candidate or list(revisions)[-1]])

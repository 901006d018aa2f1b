"""Determines each check's final outcome from its attempts, or derives it from the run's metrics."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from actionbench.analysis.results import NOT_RUN_MESSAGE, FinalCheck
from actionbench.analysis.verdict.criteria import CriterionResult
from actionbench.analysis.verdict.run_metrics import RunMetrics
from actionbench.config.policy import ReleasePolicy
from actionbench.definitions import Definitions
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import WORST_OUTCOME_FIRST, CheckKey, CheckRecord, Outcome


class _CheckAttempt(NamedTuple):
    run: StoredRun
    record: CheckRecord


def compute_final_checks(runs: Sequence[StoredRun], run_metrics: RunMetrics) -> list[FinalCheck]:
    """Return a result for each selected or reported check, in plan order."""
    policy, derived_ids = run_metrics.policy, run_metrics.definitions.get_derived_check_ids()
    reported = list(iter_reported_checks(runs, policy, run_metrics.definitions))
    measuring_tests = [check for check in reported if check.check in derived_ids]
    return [
        *(check for check in reported if check.check not in derived_ids),
        *_derive_checks(_get_selected_checks(runs), measuring_tests, run_metrics),
        *(check for check in measuring_tests if check.outcome != "passed"),
    ]


def preserve_failures(
    checks: list[FinalCheck], runs: Sequence[StoredRun], run_metrics: RunMetrics
) -> list[FinalCheck]:
    """Keep a derived check's failure in a single run, even if pooling repeated runs would pass."""
    derived_ids = run_metrics.definitions.get_derived_check_ids()
    selections = {run: _get_selected_checks([run]) for run in runs}
    run_counts = Counter(k for keys in selections.values() for k in keys if k.check in derived_ids)
    failures = {
        check.to_key(): check
        for run, keys in selections.items()
        if any(run_counts[key] > 1 for key in keys)
        for check in compute_final_checks([run], RunMetrics([run], run_metrics.policy))
        if check.derived and check.outcome == "failed"
    }
    retained = [check for check in checks if not (check.derived and check.to_key() in failures)]
    return retained + list(failures.values())


def iter_reported_checks(
    runs: Sequence[StoredRun], policy: ReleasePolicy, definitions: Definitions
) -> Iterator[FinalCheck]:
    """Yield the result of each check that tests report: one, or one per device if repeated."""
    selected = _get_selected_checks(runs)
    attempts: dict[CheckKey, list[_CheckAttempt]] = {key: [] for key in selected}
    for run in runs:
        for record in run.checks:
            attempts.setdefault(record.to_key(), []).append(_CheckAttempt(run, record))
    for key, key_attempts in attempts.items():
        if not key_attempts and not definitions.get_check(key.check).derived_from:
            run, outcome = selected[key], {"outcome": "incomplete", "message": NOT_RUN_MESSAGE}
            record = CheckRecord(**dict(key) | outcome, timestamp=run.info.started)
            key_attempts.append(_CheckAttempt(run, record))
        every_device = any(run.info.settings.get("every_unit") for run, _ in key_attempts)
        by_device = defaultdict(list)
        for attempt in key_attempts:
            by_device[attempt.record.device if every_device else None].append(attempt)
        for device_attempts in by_device.values():
            deciding = _select_deciding_attempt(device_attempts)
            yield FinalCheck(
                **dict(deciding.record),
                required=policy.is_check_required(key.check, key.device_model, definitions),
                run=deciding.run.info.id,
                attempts=[attempt.record for attempt in device_attempts if attempt is not deciding],
            )


def _get_selected_checks(runs: Sequence[StoredRun]) -> dict[CheckKey, StoredRun]:
    return {key: run for run in runs if run.plan for key in run.plan.selected}


def _select_deciding_attempt(attempts: list[_CheckAttempt]) -> _CheckAttempt:
    """Return the first failure if any. Otherwise return the best of each run's last attempt."""
    if failures := [attempt for attempt in attempts if attempt.record.outcome == "failed"]:
        return failures[0]
    last = {a.run.info.id: a for a in sorted(attempts, key=lambda a: a.record.attempt)}
    return max(last.values(), key=lambda attempt: WORST_OUTCOME_FIRST.index(attempt.record.outcome))


class _DerivedTarget(NamedTuple):
    check: str
    device_model: str
    revision: str

    def matches_key(self, key: CheckKey) -> bool:
        """Return whether `key` covers this target. A key without a revision covers all."""
        is_same_check = (key.check, key.device_model) == (self.check, self.device_model)
        return is_same_check and key.revision in (None, self.revision)


def _derive_checks(
    selected: Mapping[CheckKey, StoredRun], reported: Sequence[FinalCheck], run_metrics: RunMetrics
) -> Iterator[FinalCheck]:
    """Yield a result for each selected derived check, device model and candidate.

    `reported` has the results of the measuring tests. If one did not pass, the derived result is
    omitted, unless the available data already shows a failure.
    """
    policy, definitions = run_metrics.policy, run_metrics.definitions
    derived_ids = definitions.get_derived_check_ids()
    targets = {
        _DerivedTarget(key.check, key.device_model or "", revision): run
        for key, run in selected.items()
        if key.check in derived_ids
        for revision in run_metrics.candidates
        if key.revision in (None, revision)
    }
    for target, run in targets.items():
        results = _evaluate_target(target, selected, run_metrics)
        worst = min(results, key=lambda result: WORST_OUTCOME_FIRST.index(result.outcome))
        failed, tests = worst.outcome == "failed", list(filter(target.matches_key, reported))
        if failed or all(test.outcome == "passed" for test in tests):
            yield FinalCheck(
                **target._asdict(),
                outcome=worst.outcome,
                message=_join_texts(results, worst.outcome),
                expected=worst.expected if failed else None,
                actual=worst.actual if failed else None,
                timestamp=run.end.timestamp if run.end else run.info.started,
                required=policy.is_check_required(target.check, target.device_model, definitions),
                derived=True,
                missing_evidence=_join_texts(results, "unverified") if failed else "",
                run=run.info.id,
                attempts=[record for test in tests for record in test.attempts],
            )


def _evaluate_target(
    target: _DerivedTarget, selected: Iterable[CheckKey], run_metrics: RunMetrics
) -> list[CriterionResult]:
    is_replay = run_metrics.definitions.get_check(target.check).derived_from == "replay"
    if is_replay and (target.device_model, target.revision) in run_metrics.scores:
        baseline = target._replace(revision=run_metrics.baseline)
        if target == baseline or not any(map(baseline.matches_key, selected)):
            return [CriterionResult("skipped", "This run evaluated no baseline to compare with")]
    not_run = CriterionResult("incomplete", NOT_RUN_MESSAGE.removesuffix("."))
    return run_metrics.evaluate_check(*target) or [not_run]


def _join_texts(results: list[CriterionResult], outcome: Outcome) -> str:
    return " ".join(f"{result.text}." for result in results if result.outcome == outcome)

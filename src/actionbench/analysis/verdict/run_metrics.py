"""Computes all metrics and scores of runs under a policy, and evaluates the derived checks."""

from collections.abc import Sequence

from actionbench.analysis.gate.comparisons import compare_samples
from actionbench.analysis.gate.decision import SequentialTestParameters
from actionbench.analysis.results import EvaluationScore, ReplayComparison
from actionbench.analysis.sample_set import SampleSet
from actionbench.analysis.scores import (
    compare_evaluations,
    compute_scores,
    group_by_revision,
    select_final_records,
)
from actionbench.analysis.verdict import criteria
from actionbench.analysis.verdict.criteria import CriterionResult
from actionbench.analysis.verdict.missing_evidence import get_job_device_models
from actionbench.analysis.verdict.performance import PerformanceEvaluator
from actionbench.config.policy import ReleasePolicy
from actionbench.storage.reader import StoredRun


def build_test_parameters(
    runs: Sequence[StoredRun], policy: ReleasePolicy, revision_count: int
) -> SequentialTestParameters:
    """Return the test parameters. Alpha is divided among the device models of all shards."""
    sequential = any(run.policy.gate.rounds is None for run in runs)
    return SequentialTestParameters.from_gate(
        policy.gate, len(get_job_device_models(runs)), revision_count, sequential=sequential
    )


class RunMetrics:
    """The comparisons, summaries and scores of runs, from which checks are derived."""

    def __init__(self, runs: Sequence[StoredRun], policy: ReleasePolicy) -> None:
        self.policy = policy
        self.sample_set = sample_set = SampleSet.from_runs(runs)
        self.definitions, self.baseline = sample_set.definitions, sample_set.revisions[0]
        self.candidates = sample_set.revisions[1:] or sample_set.revisions
        parameters = build_test_parameters(runs, policy, len(sample_set.revisions))
        self.comparisons = compare_samples(sample_set, parameters, policy.gate.metrics)
        self.performance = PerformanceEvaluator(sample_set, policy, self.comparisons)
        self._evals = group_by_revision(record for run in runs for record in run.evals)
        self.scores: dict[tuple[str, str], list[EvaluationScore]] = {}
        self.replays: dict[tuple[str, str], ReplayComparison] = {}
        for (model, revision), records in self._evals.items():
            labels, alpha = sample_set.get_labels(model), policy.evaluation.replay_alpha
            self.scores[model, revision] = compute_scores(records, policy.evaluation.scores, labels)
            if revision != self.baseline and (old := self._evals.get((model, self.baseline))):
                self.replays[model, revision] = compare_evaluations(old, records, alpha, labels)

    def evaluate_check(self, check: str, model: str, revision: str) -> list[CriterionResult]:
        """Return the criterion results of a derived check, or none if it has no data."""
        match self.definitions.get_check(check).derived_from:
            case "scores":
                return self._evaluate_scores(model, revision)
            case "replay":
                return self._evaluate_replay(model, revision)
            case "launches":
                launch_count = self.performance.count_launches(model, revision)
                text = f"No crash, ANR or kill in {launch_count} measured launches"
                return [CriterionResult("passed", text)] if launch_count else []
        return list(self.performance.evaluate_check(check, model, revision))

    def _evaluate_scores(self, model: str, revision: str) -> list[CriterionResult]:
        if (scores := self.scores.get((model, revision))) is None:
            return []
        results = [self._check_scored_fraction(model, revision), *criteria.evaluate_scores(scores)]
        scored_names = {score.name for score in scores}
        thresholds = self.policy.evaluation.scores.model_dump(exclude_none=True)
        if unscored := [name for name in thresholds if name not in scored_names]:
            text = f"No command has a score for {', '.join(unscored)}"
            results.append(CriterionResult("unverified", text))
        return results

    def _check_scored_fraction(self, model: str, revision: str) -> CriterionResult:
        """Require a score for at least half of the commands, so that scores are representative."""
        records = select_final_records(self._evals[model, revision]).values()
        scored_count = sum(record.correct is not None for record in records)
        text = f"Under {revision}, {scored_count} of {len(records)} commands could be scored"
        return CriterionResult("passed" if 2 * scored_count >= len(records) else "unverified", text)

    def _evaluate_replay(self, model: str, revision: str) -> list[CriterionResult]:
        if (comparison := self.replays.get((model, revision))) is None:
            return []
        results = [self._check_scored_fraction(model, name) for name in (self.baseline, revision)]
        total = len(select_final_records(self._evals[model, revision]))
        if 0 < 2 * comparison.commands < total:
            text = f"Only {comparison.commands} of {total} commands were scored in both revisions"
            results.append(CriterionResult("unverified", text))
        return [criteria.evaluate_replay(comparison), *results]

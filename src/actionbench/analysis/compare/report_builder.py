"""Computes the result of `actionbench compare`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from pathlib import Path

from pydantic import computed_field

from actionbench.analysis.compare import directions
from actionbench.analysis.compare.directions import CUSTOM_CHECK, DirectionDeclaration
from actionbench.analysis.compare.samples_file import SamplesFile
from actionbench.analysis.compare.sources import load_sources
from actionbench.analysis.gate.comparisons import compare_samples, get_worst_decision
from actionbench.analysis.gate.decision import SequentialTestParameters
from actionbench.analysis.results import AnalysisModel, GateDecision, MetricComparison
from actionbench.analysis.sample_set import SampleSet
from actionbench.analysis.verdict import missing_evidence, run_verdict
from actionbench.analysis.verdict.outcomes import iter_reported_checks
from actionbench.analysis.verdict.performance import PerformanceEvaluator
from actionbench.analysis.verdict.run_metrics import build_test_parameters
from actionbench.config.files.validation_errors import format_unknown_name
from actionbench.config.policy import ReleasePolicy
from actionbench.definitions import Definitions
from actionbench.errors import ExitCode, InputError
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import Outcome


class ComparisonReport(AnalysisModel):
    verdict: GateDecision
    baseline: str
    candidates: list[str]
    comparisons: list[MetricComparison]
    over_budget: list[str]
    missing: list[str]
    """Evidence that the policy requires and the sources do not contain."""
    notices: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> ExitCode:
        if self.verdict == "regressed" or self.over_budget:
            return ExitCode.FAILED
        return ExitCode.INCONCLUSIVE if self.verdict == "inconclusive" else ExitCode.PASSED


def compare_sources(
    sources: Sequence[Path | StoredRun],
    baseline: str | None = None,
    candidate: str | None = None,
    policy: ReleasePolicy | None = None,
    declarations: Sequence[DirectionDeclaration] = (),
) -> ComparisonReport:
    """Compare the revisions in `sources`, which are runs, run directories or samples files.

    `policy` defaults to the first run's. With no policy and no run, all metrics are gated.
    """
    sample_set, runs, files = load_sources(sources, baseline, candidate)
    policy = policy or (runs[0].policy if runs else None)
    measured = {key.metric for key in sample_set.samples}
    definitions = _define_metrics(sample_set, files, policy or ReleasePolicy(), declarations)
    sample_set.definitions = definitions
    gated = set(policy.gate.metrics) if policy else measured
    directions.require_directions(map(definitions.get_metric, gated & measured))
    parameters = _build_parameters(sample_set, runs, policy, gated)
    comparisons = compare_samples(sample_set, parameters, gated)
    evaluator = PerformanceEvaluator(sample_set, policy or ReleasePolicy(), comparisons)
    if policy:
        policy.validate_metrics(definitions)
        over_budget = list(_iter_budget_messages("failed", evaluator))
        missing = list(_find_missing_evidence(runs, evaluator))
    else:
        over_budget, missing = [], list(_find_missing_samples(evaluator, sample_set.missing_counts))
    notices = [notice for file in files for notice in file.notices]
    missing += (message for file in files for message in file.run_errors)
    verdict = get_worst_decision(comparisons)
    return ComparisonReport(
        verdict="inconclusive" if missing and verdict != "regressed" else verdict,
        baseline=sample_set.revisions[0],
        candidates=sample_set.revisions[1:],
        comparisons=comparisons,
        over_budget=over_budget,
        missing=missing,
        notices=[*notices, *_iter_notices(runs, evaluator, policy)],
    )


def find_run_problems(run: StoredRun) -> list[str]:
    """Return the reasons that `run` cannot pass `compare` that its samples do not show."""
    sample_set, policy = SampleSet.from_runs([run]), run.policy
    evaluator = PerformanceEvaluator(sample_set, policy, [])
    keys = [key for key in sample_set.missing_counts if evaluator.is_metric_required(*key)]
    return [
        *missing_evidence.find_corrupt_runs([run]),
        *_iter_unpassed_checks(run, policy),
        *(f"On {model}, {text}." for (model, _), text in sample_set.model_mismatches.items()),
        *(f"{text}." for text in _find_missing_samples(evaluator, keys)),
    ]


def _define_metrics(
    sample_set: SampleSet,
    files: list[SamplesFile],
    policy: ReleasePolicy,
    option_declarations: Sequence[DirectionDeclaration],
) -> Definitions:
    names = sorted({key.metric for key in sample_set.samples})
    for name, _, option in option_declarations:
        if name not in names:
            raise InputError(f"{option}: {format_unknown_name('metric', name, names)}")
    origin, custom = "gate.custom_metrics", policy.gate.custom_metrics.items()
    declarations = [DirectionDeclaration(name.lower(), better, origin) for name, better in custom]
    declarations += chain(option_declarations, *(file.declarations for file in files))
    names += map(str.lower, policy.gate.custom_metrics)
    metrics = chain(*(f.metrics for f in files), map(sample_set.definitions.get_metric, names))
    return directions.resolve_definitions(sample_set.definitions, metrics, declarations)


def _build_parameters(
    sample_set: SampleSet, runs: list[StoredRun], policy: ReleasePolicy | None, gated: set[str]
) -> SequentialTestParameters:
    if runs and policy:
        return build_test_parameters(runs, policy, len(sample_set.revisions))
    names = {name for name in gated if sample_set.definitions.get_metric(name).relative}
    pairs = {(key.device_model, key.metric) for key in sample_set.samples if key.metric in names}
    count = max(1, len(pairs) * (len(sample_set.revisions) - 1))
    return SequentialTestParameters((policy or ReleasePolicy()).gate, count, sequential=False)


def _iter_budget_messages(outcome: Outcome, evaluator: PerformanceEvaluator) -> Iterator[str]:
    """Yield the budget results with `outcome`. Missing evidence counts only for required checks."""
    sample_set, policy = evaluator.sample_set, evaluator.policy
    definitions, candidates = sample_set.definitions, sample_set.revisions[1:]
    check_ids = definitions.get_derived_check_ids("metrics")
    for model, revision, check in product(sample_set.device_models, candidates, check_ids):
        if outcome == "failed" or policy.is_check_required(check, model, definitions):
            for result in evaluator.evaluate_budgets(check, model, revision):
                if result.outcome == outcome:
                    yield f"{revision} on {model}: {result.text}"


def _find_missing_evidence(runs: list[StoredRun], evaluator: PerformanceEvaluator) -> Iterator[str]:
    """Yield a message for each run or required check that is incomplete, such as after a crash."""
    definitions, policy = evaluator.sample_set.definitions, evaluator.policy
    models = {*evaluator.sample_set.device_models, *missing_evidence.get_job_device_models(runs)}
    yield from _iter_budget_messages("unverified", evaluator)
    yield from missing_evidence.find_corrupt_runs(runs)
    check_ids = definitions.checks.keys()
    yield from missing_evidence.find_unmatched_budgets(policy, models, check_ids, definitions)
    for run in runs:
        yield from _iter_unpassed_checks(run, policy)


def _iter_unpassed_checks(run: StoredRun, policy: ReleasePolicy) -> Iterator[str]:
    check_ids = run.definitions.get_derived_check_ids("metrics")
    for check in iter_reported_checks([run], policy, run.definitions):
        if check.check in check_ids and check.required and check.outcome != "passed":
            yield f"In run {check.run}, {check.title} is {check.outcome}: {check.message}"


def _find_missing_samples(
    evaluator: PerformanceEvaluator, keys: Iterable[tuple[str, str, str]]
) -> Iterator[str]:
    """Yield a message for each device model, revision and metric with most samples missing."""
    for model, revision, name in sorted(keys):
        for result in evaluator.check_sample_count(name, model, revision):
            yield f"{revision} on {model}: {result.text}"


def _iter_notices(
    runs: list[StoredRun], evaluator: PerformanceEvaluator, policy: ReleasePolicy | None
) -> Iterator[str]:
    sample_set, comparisons = evaluator.sample_set, evaluator.comparisons
    if any(not comparison.paired for comparison in comparisons):
        yield "Unpaired: the revisions share no rounds, so intervals include between-run noise."
    for name in sorted({key.metric for key in sample_set.samples}):
        metric = sample_set.definitions.get_metric(name)
        if not (metric.relative or policy):
            yield f"{name} is near zero and was not evaluated; pass --policy to check its limit."
        elif not metric.better:
            yield f"{name} was not compared: its direction is unknown."
        elif metric.check_id == CUSTOM_CHECK.id:
            yield f"{name} is a custom metric, for which {metric.better} is better."
    notes = (note for run in runs for note in run.notes if note.event == "waiver")
    yield from dict.fromkeys(f"Waived: {note.message}" for note in notes)
    yield from run_verdict.iter_measurement_notices(runs, comparisons)
    if policy:
        yield from run_verdict.iter_unused_budget_notices(policy, sample_set)

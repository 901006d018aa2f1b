"""Computes the verdict on runs: its exit code, its reasons and its notices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from actionbench.analysis.results import FinalCheck, MetricComparison, RunVerdict, VerdictReason
from actionbench.analysis.sample_set import SampleSet, iter_valid_launches, merge_definitions
from actionbench.analysis.verdict import missing_evidence
from actionbench.analysis.verdict.outcomes import compute_final_checks, preserve_failures
from actionbench.analysis.verdict.performance import list_unavailable_metrics
from actionbench.analysis.verdict.run_metrics import RunMetrics
from actionbench.config.policy import ReleasePolicy
from actionbench.errors import ExitCode
from actionbench.model_identity import has_model_digest
from actionbench.storage.reader import StoredRun


def compute_verdict(
    runs: Sequence[StoredRun],
    policy: ReleasePolicy | None = None,
    *,
    require_all_shards: bool = False,
) -> RunVerdict:
    """Evaluate one run, or the shards of one job. `policy` defaults to the first run's.

    With `require_all_shards`, a missing shard makes the verdict inconclusive.
    """
    if policy:
        policy.validate_metrics(merge_definitions(runs))
    policy = policy or runs[0].policy
    run_metrics = RunMetrics(runs, policy)
    sample_set, definitions = run_metrics.sample_set, run_metrics.definitions
    checks = preserve_failures(compute_final_checks(runs, run_metrics), runs, run_metrics)
    filtered = any(run.plan.filtered for run in runs if run.plan)
    models, check_ids = missing_evidence.get_job_device_models(runs), {c.check for c in checks}
    messages = [
        *missing_evidence.find_missing_run_evidence(runs, checks),
        *missing_evidence.find_device_build_conflicts(runs, policy),
        *missing_evidence.find_unmatched_budgets(policy, models, check_ids, definitions),
        *missing_evidence.find_unevaluated_metrics(policy, definitions),
        *(missing_evidence.find_missing_shards(runs) if require_all_shards else ()),
        *(() if filtered else missing_evidence.find_unplanned_checks(runs, policy, definitions)),
    ]
    reasons = build_reasons(checks, messages, _iter_notices(runs, checks, run_metrics))
    exit_code = compute_exit_code(reasons)
    return RunVerdict(
        exit_code=exit_code,
        headline=_format_headline(exit_code, checks, filtered),
        reasons=sort_reasons(reasons),
        checks=checks,
        comparisons=run_metrics.comparisons,
        summaries=run_metrics.performance.summaries,
        unavailable=list_unavailable_metrics(sample_set),
        scores=[score for scores in run_metrics.scores.values() for score in scores],
        replays=list(run_metrics.replays.values()),
        notes=[note for run in runs for note in run.notes],
        revisions=sample_set.revisions,
        device_models=sample_set.device_kinds,
        filtered=filtered,
        definitions=definitions,
    )


def build_reasons(
    checks: Iterable[FinalCheck], missing_reasons: Iterable[str], notices: Iterable[str]
) -> list[VerdictReason]:
    return [
        *(_build_check_reason(check) for check in checks if check.is_blocking),
        *(VerdictReason(effect="inconclusive", text=text) for text in missing_reasons),
        *(VerdictReason(effect="notice", text=text) for text in notices),
    ]


def _build_check_reason(check: FinalCheck) -> VerdictReason:
    if check.outcome == "failed":
        return VerdictReason(effect="failed", text=f"{check.title}: {check.message}", check=check)
    text = f"{check.title} is {check.outcome}: {check.message}".removesuffix(": ")
    return VerdictReason(effect="inconclusive", text=text, check=check)


def sort_reasons(reasons: Iterable[VerdictReason]) -> list[VerdictReason]:
    return sorted(reasons, key=lambda r: ("failed", "inconclusive", "notice").index(r.effect))


def compute_exit_code(reasons: Sequence[VerdictReason]) -> ExitCode:
    effects = {reason.effect for reason in reasons}
    if "failed" in effects:
        return ExitCode.FAILED
    return ExitCode.INCONCLUSIVE if "inconclusive" in effects else ExitCode.PASSED


def _format_headline(exit_code: ExitCode, checks: Sequence[FinalCheck], filtered: bool) -> str:
    counts = Counter(check.outcome for check in checks)
    scope = f"{len(checks)} {'selected ' if filtered else ''}check{'' if len(checks) == 1 else 's'}"
    if exit_code == ExitCode.FAILED:
        return f"Failed: {counts['failed']} of {scope} failed."
    passed = f"{counts['passed']} of {scope} passed"
    if exit_code == ExitCode.INCONCLUSIVE:
        return f"Inconclusive: {passed}, but evidence is missing."
    suffix = "" if counts["passed"] == len(checks) else "; the rest are not required"
    return f"Passed: {passed}{suffix}."


def _iter_notices(
    runs: Sequence[StoredRun], checks: Sequence[FinalCheck], run_metrics: RunMetrics
) -> Iterator[str]:
    sample_set, comparisons = run_metrics.sample_set, run_metrics.comparisons
    for run in runs:
        if run.plan and run.plan.filtered:
            yield "The run was filtered: it covers only its selection and cannot support a release."
        if run.info.shard:
            yield "Run {} is shard {} of {}.".format(run.info.id, *run.info.shard)
    for kind, noun in (("virtual", "virtual devices"), ("emulator", "emulators")):
        if models := ", ".join(m for m, k in sample_set.device_kinds.items() if k == kind):
            yield f"Metrics from {noun} do not represent physical devices: {models}."
    if undecided := {check.check for check in checks if not (check.is_decided or check.required)}:
        yield f"Not verified, and not required: {', '.join(sorted(undecided))}."
    if regressed := {c.metric for c in comparisons if c.verdict == "regressed" and not c.gated}:
        yield f"Regressed, but not gated: {', '.join(sorted(regressed))}."
    yield from iter_unused_budget_notices(run_metrics.policy, sample_set)
    yield from iter_measurement_notices(runs, comparisons)


def iter_unused_budget_notices(policy: ReleasePolicy, sample_set: SampleSet) -> Iterator[str]:
    listed = {budget.device_model or "" for budget in policy.budgets} & set(policy.device_models)
    if missing_models := sorted(listed.difference(sample_set.device_models)):
        yield f"These device models have budgets, but did not run: {', '.join(missing_models)}."


def iter_measurement_notices(
    runs: Sequence[StoredRun], comparisons: Sequence[MetricComparison]
) -> Iterator[str]:
    """Yield notices of excluded commands, unconfirmed model digests and differing backends."""
    commands = dict.fromkeys(name for c in comparisons if c.gated for name in c.outcome_mismatches)
    if listed := ", ".join(map(repr, commands)):
        yield f"Not compared, since their outcomes differ between the revisions: {listed}."
    digests = {r.name: r.model_sha256 for run in runs for r in run.info.revisions}
    unconfirmed, backends = set(), defaultdict(set)
    for record, launch in chain.from_iterable(map(iter_valid_launches, runs)):
        expected_sha256 = digests.get(launch.revision) if record.series == "commands" else None
        if expected_sha256 and not has_model_digest(launch.loaded_model, expected_sha256):
            unconfirmed.add(launch.revision)
        if launch.backend:
            backends[record.device_model].add((launch.revision, launch.backend))
    if names := sorted(unconfirmed):
        yield f"The app reported no digest of its loaded model under {', '.join(names)}."
    for model, pairs in backends.items():
        if len({backend for _, backend in pairs}) > 1:
            used = ", ".join(f"{revision} on {backend}" for revision, backend in sorted(pairs))
            yield f"The backends differ on {model}: {used}."

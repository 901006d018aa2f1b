"""Finds missing evidence that makes runs inconclusive although no check reports it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, islice, takewhile

from actionbench.analysis.results import FinalCheck
from actionbench.config.policy import DEFAULT_CHECKS, ReleasePolicy
from actionbench.definitions import Definitions
from actionbench.storage.builds import find_build_change
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import BuildRecord, CheckKey


def get_job_device_models(runs: Sequence[StoredRun]) -> set[str]:
    """Return the device models of `runs` and of the other shards of their job."""
    planned = {key.device_model for key in get_planned_checks(runs) if key.device_model}
    return planned | {device.model for run in runs for device in run.info.devices}


def get_planned_checks(runs: Sequence[StoredRun]) -> list[CheckKey]:
    return [key for run in runs if run.plan for key in run.plan.planned]


def find_unmatched_budgets(
    policy: ReleasePolicy, models: set[str], checks: Collection[str], definitions: Definitions
) -> Iterator[str]:
    """Yield a message for each budget of `checks` whose device model did not run, such as a typo.

    Skip models in the policy's `device_models`, since the sign-off requires those.
    """
    budgeted_models = policy.get_budgeted_device_models(checks, definitions)
    for model in sorted(budgeted_models - {*models, *policy.device_models}):
        yield (
            f"The policy has a budget for {model!r}, which did not run; these did: "
            f"{', '.join(sorted(models)) or 'none'}. If other runs cover it, list it under "
            "device_models."
        )


def find_missing_run_evidence(runs: Sequence[StoredRun], checks: list[FinalCheck]) -> Iterator[str]:
    yield from find_corrupt_runs(runs)
    if not any(check.is_decided for check in checks):
        # A blocking check is reported as a reason of its own.
        reasons = (f"{c.check} is {c.outcome}: {c.message}" for c in checks if not c.is_blocking)
        yield " ".join(["No check passed or failed.", *islice(dict.fromkeys(reasons), 1)])
    yield from _find_unavailable_models(runs, checks)


def find_missing_shards(runs: Sequence[StoredRun]) -> Iterator[str]:
    """Yield a message if `runs` omit shards or planned checks of their job."""
    shards = {run.info.shard for run in runs if run.info.shard}
    all_shards = {(index, count) for _, count in shards for index in range(1, count + 1)}
    plans = [run.plan for run in runs if run.plan and not run.plan.filtered]
    selected = {key for plan in plans for key in plan.selected}
    unselected = {key for plan in plans for key in plan.planned} - selected
    if missing_shards := sorted(all_shards - shards):
        yield f"Shards are missing: {', '.join(f'{n}/{count}' for n, count in missing_shards)}."
    elif unselected:
        example = min(key.check for key in unselected)
        yield f"No run selected {len(unselected)} of the planned checks, such as {example}."


def find_unplanned_checks(
    runs: Sequence[StoredRun], policy: ReleasePolicy, definitions: Definitions
) -> Iterator[str]:
    """Yield a message for each required check that is in no plan, such as a misspelled id."""
    planned = get_planned_checks(runs)
    # The default wildcards match no check if the app has no risky function or no permission.
    patterns = [p for p in policy.required_checks if not (p in DEFAULT_CHECKS and "*" in p)]
    patterns += (c.id for c in definitions.checks.values() if c.release_only and policy.release)
    for model in dict.fromkeys(key.device_model for key in planned):
        patterns += (definitions.get_metric(m).check_id for m in policy.get_required_metrics(model))
    planned_ids = {key.check for key in planned}
    for pattern in dict.fromkeys(filter(None, patterns)):
        if not any(fnmatchcase(check, pattern) for check in planned_ids):
            yield f"The policy requires the check {pattern}, which was not planned."


def find_unevaluated_metrics(policy: ReleasePolicy, definitions: Definitions) -> Iterator[str]:
    """Yield a message for each required metric on which no check could fail."""
    budgeted_metrics = [budget.metric for budget in policy.budgets]
    for name in dict.fromkeys(policy.get_required_metrics(None) + budgeted_metrics):
        metric = definitions.get_metric(name)
        if definitions.get_check(metric.check_id).derived_from != "metrics":
            yield f"The policy requires the metric {name}, which no check of these runs evaluates."
        elif name in policy.gate.metrics and not (metric.relative and metric.better):
            yield f"The policy gates the metric {name}, which has no direction or is not relative."


def find_corrupt_runs(runs: Sequence[StoredRun]) -> Iterator[str]:
    """Yield a message for each run that was modified, is unfinished, or changed builds."""
    for run in runs:
        if run.integrity_error:
            yield f"Run {run.info.id} does not match its checksums: {run.integrity_error}."
        elif not run.is_finished:
            description = "was interrupted" if run.end else "was killed or is still running"
            yield f"Run {run.info.id} {description}. `--resume` finishes it."
        elif run.plan is None:
            yield f"Run {run.info.id} has no plan, so its missing checks are unknown."
        yield from _find_build_changes(run)


def find_device_build_conflicts(runs: Sequence[StoredRun], policy: ReleasePolicy) -> Iterator[str]:
    """Yield a message for each revision whose build differs between the devices of one run.

    Devices can have different splits, so one common APK is sufficient.
    """
    for run, revision in ((r, revision) for r in runs for revision in r.info.revisions):
        builds = {b.device: b for b in run.builds if b.revision == revision.name}
        versions = {(build.version_name, build.version_code) for build in builds.values()}
        apk_sets = [set(build.apk_sha256) for build in builds.values() if build.apk_sha256]
        has_common_apk = not apk_sets or set.intersection(*apk_sets)
        accepts_resigned = "resigned-apk" in policy.signoff.accept
        if len(versions - {(None, None)}) > 1 or not (has_common_apk or accepts_resigned):
            yield (
                f"In run {run.info.id}, the devices {', '.join(builds)} had different builds of "
                f"revision {revision.name}. Install one build on all of them, or pass --apk."
            )


def _find_build_changes(run: StoredRun) -> Iterator[str]:
    previous_builds: dict[tuple[str, str], BuildRecord] = {}
    for build in run.builds:
        key = (build.device, build.revision)
        if change := find_build_change(previous_builds.get(key, build), build):
            yield f"In run {run.info.id}, {change}."
        previous_builds[key] = build


def _find_unavailable_models(runs: Sequence[StoredRun], checks: list[FinalCheck]) -> Iterator[str]:
    """Yield a message for each device model that has no usable device or no completed check."""
    # A resumed run tries every device again, so only quarantines since the last resume count.
    recent_notes = (takewhile(lambda n: n.event != "resumed", reversed(run.notes)) for run in runs)
    quarantined = {note.device for note in chain(*recent_notes) if note.event == "quarantined"}
    devices = [device for run in runs for device in run.info.devices]
    usable = {d.model for d in devices if quarantined.isdisjoint({d.device_id, d.serial})}
    outcomes = defaultdict(set)
    for check in checks:
        outcomes[check.device_model].add(check.outcome)
    for model, model_outcomes in outcomes.items():
        if model and "incomplete" in model_outcomes and model not in usable:
            yield f"{model} has no usable device left."
        elif model and model_outcomes == {"incomplete"}:
            yield f"No check was completed on {model}."

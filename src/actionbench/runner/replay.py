"""Rerun an earlier run's commands on a new revision, and compare the results per command."""

from collections.abc import Iterator
from typing import NamedTuple

from actionbench.analysis.scores import compare_evaluations, group_by_revision
from actionbench.analysis.verdict.criteria import evaluate_replay
from actionbench.errors import ExitCode, InputError
from actionbench.measurement.registry import get_metric_definitions
from actionbench.report.formatting import format_calls
from actionbench.runner.options import OptionValues
from actionbench.runner.request import RunRequest
from actionbench.runner.terminal import format_device_label
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import EvalRecord

_NAME_SEPARATORS = {"model": "=", "apk": "=", "prompt": "=", "set": ":"}
"""The options that define a revision, each with the separator after the revision name."""
_NOT_INHERITED = ("function", "shard", "explore", "explore-seed", "sequence", *_NAME_SEPARATORS)
_OPTION_GROUPS = (("farm", "serial"), ("devices", "personality"), ("fault", "scripted", "model"))
"""Passing one option of a group discards the earlier run's values for the entire group."""


class ReplayDiff(NamedTuple):
    exit_code: ExitCode
    lines: list[str]


def select_baseline(previous_run: StoredRun, name: str | None) -> str:
    """Validate and return `name`, which defaults to the last revision that the run evaluated."""
    evaluated = {record.revision for record in previous_run.evals}
    names = [r.name for r in previous_run.info.revisions if r.name in evaluated]
    if not names:
        raise InputError(f"nothing to replay: {previous_run.directory} evaluated no command")
    if name is not None and name not in names:
        raise InputError(f"--baseline: the run evaluated {', '.join(names)}, not {name!r}")
    return name or names[-1]


def build_replay_request(
    previous_run: StoredRun, baseline: str, provided_options: OptionValues
) -> RunRequest:
    """Return the request of `previous_run`, overridden by `provided_options`.

    A new revision inherits the files and settings of `baseline`.
    """
    request = RunRequest.from_run_info(previous_run.info)
    groups = [group for group in _OPTION_GROUPS if provided_options.keys() & group]
    replaced = set(_NOT_INHERITED).union(*groups)
    if "serial" in replaced:  # These describe the earlier run's devices, not the new ones.
        replaced |= {"test-device", "trusted-network"}
    values = {name: texts for name, texts in request.values.items() if name not in replaced}
    values["results"] = [str(previous_run.directory.absolute().parent)]
    values |= provided_options
    if "fault" not in provided_options:
        values |= _inherit_revision_options(baseline, request.values, provided_options)
    values["check"] = previous_run.definitions.get_derived_check_ids("scores")
    # The policy may name metrics that only the user's conftest.py defines.
    has_user_metrics = previous_run.definitions.metrics.keys() - get_metric_definitions()
    return RunRequest(request.command, values, request.pytest_args if has_user_metrics else [])


def compare_runs(previous_run: StoredRun, baseline: str, replay_run: StoredRun) -> ReplayDiff:
    """Compare the evaluations. To pass, each device model must rescore every baseline command."""
    lines, exit_codes = [], {ExitCode.PASSED}
    labels = {info.model: format_device_label(info) for info in previous_run.info.devices}
    replay_evals = group_by_revision(replay_run.evals)
    for (device_model, revision), baseline_evals in group_by_revision(previous_run.evals).items():
        for candidate in replay_run.info.revisions if revision == baseline else []:
            label = labels[device_model]
            lines.append(f"{label}: {baseline} in {previous_run.info.id}, then {candidate.name}")
            candidate_evals = replay_evals.get((device_model, candidate.name), [])
            for exit_code, line in _compare_evals(baseline_evals, candidate_evals, replay_run):
                exit_codes.add(exit_code)
                lines.append(f"  {line}")
    return ReplayDiff(ExitCode.FAILED if ExitCode.FAILED in exit_codes else max(exit_codes), lines)


def _compare_evals(
    baseline_evals: list[EvalRecord], candidate_evals: list[EvalRecord], replay_run: StoredRun
) -> Iterator[tuple[ExitCode, str]]:
    if candidate_evals:
        alpha = replay_run.policy.evaluation.replay_alpha
        comparison = compare_evaluations(baseline_evals, candidate_evals, alpha)
        for changed in comparison.changed:
            yield ExitCode.PASSED, f"{changed.change}: {changed.command}"
            yield ExitCode.PASSED, f"  was {format_calls(changed.baseline)}"
            yield ExitCode.PASSED, f"  now {format_calls(changed.candidate)}"
        criterion_result = evaluate_replay(comparison)
        exit_codes = {"passed": ExitCode.PASSED, "failed": ExitCode.FAILED}
        exit_code = exit_codes.get(criterion_result.outcome, ExitCode.INCONCLUSIVE)
        yield exit_code, f"eval-replay {criterion_result.outcome}: {criterion_result.text}"
    scored = {record.command for record in baseline_evals if record.correct is not None}
    unscored = scored - {record.command for record in candidate_evals if record.correct is not None}
    if unscored or not candidate_evals:
        counts = f"{len(unscored)} of the earlier run's {len(scored)}"
        message = f"{counts} commands were not scored again"
        yield ExitCode.INCONCLUSIVE, f"{message}: use the same command sets, sample and devices"


def _inherit_revision_options(
    baseline: str, previous_options: OptionValues, provided_options: OptionValues
) -> OptionValues:
    """Return the revision options, with the baseline's values copied to each new revision."""
    provided_pairs = ((o, t) for o in _NAME_SEPARATORS for t in provided_options.get(o, []))
    provided_names = [_split_revision_name(option, text)[0] for option, text in provided_pairs]
    new_names = dict.fromkeys(provided_names or [baseline])
    revision_options: OptionValues = {}
    for option, separator in _NAME_SEPARATORS.items():
        pairs = [_split_revision_name(option, text) for text in previous_options.get(option, [])]
        suffixes = [separator + remainder for owner, remainder in pairs if owner == baseline]
        inherited = [name + suffix for name in new_names for suffix in suffixes]
        # Settings accumulate, and the last value of a key wins. Files replace inherited ones.
        provided = provided_options.get(option, [])
        if raw_values := inherited + provided if option == "set" else provided or inherited:
            revision_options[option] = raw_values
    return revision_options


def _split_revision_name(option: str, text: str) -> tuple[str, str]:
    """Split an option value into the revision name and the remainder."""
    target = text.partition("=")[0]
    name = target.rpartition(":")[0] if option == "set" else target
    return name, text[len(name) + 1 :]

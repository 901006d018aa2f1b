"""Load the files of a `RunSpec` once, so that all workers get the same inputs."""

import hashlib
from dataclasses import dataclass
from typing import Self

from pydantic import TypeAdapter

from actionbench.android.device_setup import CONDITION_REASONS
from actionbench.checks.registry import load_check_definitions
from actionbench.checks.sequences.generation import is_stateful, select_check
from actionbench.checks.sequences.steps import parse_sequence
from actionbench.config import loading
from actionbench.config.commands import CommandSpec
from actionbench.config.files.validation_errors import format_unknown_name
from actionbench.config.placeholders import require_valid_placeholders
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import RunSpec
from actionbench.definitions import Definitions
from actionbench.errors import InputError
from actionbench.measurement.registry import get_metric_definitions


@dataclass(frozen=True)
class RunInputs:
    run_spec: RunSpec
    profile: AppProfile
    policy: ReleasePolicy
    """The policy with `--rounds`, `--sample` and `--waive` applied."""
    commands: list[CommandSpec]
    profile_sha256: str

    @classmethod
    def load(cls, run_spec: RunSpec) -> Self:
        profile = loading.load_profile(run_spec.app)
        _validate_run_spec(profile, run_spec)
        _validate_sequence_options(profile, run_spec)
        path = run_spec.policy or profile.policy
        policy = loading.load_yaml(path, ReleasePolicy) if path else ReleasePolicy()
        definitions = Definitions(dict(load_check_definitions()), get_metric_definitions())
        policy.validate_metrics(definitions)
        policy = _apply_policy_overrides(policy, run_spec)
        commands = loading.load_commands(run_spec.commands or profile.commands, profile)
        require_valid_placeholders(profile, commands, run_spec.revisions)
        profile_sha256 = loading.compute_profile_digest(run_spec.app)
        return cls(run_spec, profile, policy, commands, profile_sha256)

    @property
    def commands_sha256(self) -> str:
        """The digest of the commands, excluding the paths of the files that they push."""
        excluded_fields = {"__all__": {"before": {"__all__": {"push": {"file"}}}}}
        adapter = TypeAdapter(list[CommandSpec])
        content = adapter.dump_json(self.commands, exclude_defaults=True, exclude=excluded_fields)
        return hashlib.sha256(content).hexdigest()


def _validate_run_spec(profile: AppProfile, run_spec: RunSpec) -> None:
    for name in run_spec.functions:
        if not profile.find_function(name):
            known_names = [function.name for function in profile.functions]
            raise InputError(f"--function: {format_unknown_name('function', name, known_names)}")
    for name in run_spec.waive:
        if name not in CONDITION_REASONS:
            message = format_unknown_name("condition", name, CONDITION_REASONS)
            raise InputError(f"--waive: {message}")
    if any(revision.model for revision in run_spec.revisions) and not profile.model:
        raise InputError(f"--model: {run_spec.app} has no `model.path` to push a model to")
    prompt_path = profile.model and profile.model.prompt_path
    if any(revision.prompt for revision in run_spec.revisions) and not prompt_path:
        raise InputError(f"--prompt: {run_spec.app} has no `model.prompt_path` to push a prompt to")


def _validate_sequence_options(profile: AppProfile, run_spec: RunSpec) -> None:
    if run_spec.sequence is None and not run_spec.explore_s:
        return
    names = {f.name for f in profile.functions if is_stateful(f)}
    if not select_check(profile)[0] or names.isdisjoint(run_spec.functions or names):
        raise InputError(
            f"{'--explore' if run_spec.explore_s else '--sequence'} requires a function with "
            "`examples` and with a confirmation, a `permission` or `undo` steps"
        )
    if run_spec.sequence is not None:
        try:
            parse_sequence(run_spec.sequence, profile)
        except ValueError as error:
            raise InputError(f"--sequence: {error}") from None


def _apply_policy_overrides(policy: ReleasePolicy, run_spec: RunSpec) -> ReleasePolicy:
    data = policy.model_dump()
    data["gate"]["rounds"] = run_spec.rounds or policy.gate.rounds
    data["evaluation"]["sample"] = run_spec.sample or policy.evaluation.sample
    data["conditioning"]["waive"] += run_spec.waive
    return ReleasePolicy.model_validate(data)

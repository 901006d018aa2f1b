"""Expand one test into tasks, by device model, revision and function."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

from actionbench.checks.registry import get_check_definitions
from actionbench.config.functions import FunctionConfig
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import AppProfile
from actionbench.runner.messages import WorkerConfig
from actionbench.runner.tasks import RunTask

RevisionScope = Literal["candidates", "all", "together"]


@dataclass(frozen=True)
class CheckMarker:
    """The arguments of `pytest.mark.check`."""

    ids: tuple[str, ...]
    functions: Callable[[FunctionConfig], object] | None = None
    """A filter: the test runs once for each function that it accepts."""
    applies: Callable[[AppProfile], object] | None = None
    applies_to_function: Callable[[AppProfile, FunctionConfig], object] | None = None
    """Like `functions`, but called with the profile too."""
    policy: Callable[[ReleasePolicy], object] | None = None
    """Like `applies`, but called with the policy."""
    revisions: RevisionScope = "candidates"
    """With `together`, there is one item, which switches revisions itself."""
    derived: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(check, str) and check for check in self.ids):
            raise ValueError(f"check ids must be non-empty strings, not {self.ids}")
        if self.revisions not in get_args(RevisionScope):
            raise ValueError(f"revisions must be one of {', '.join(get_args(RevisionScope))}")


def expand_tasks(
    marker: CheckMarker, worker_config: WorkerConfig, *, needs_device: bool
) -> list[RunTask]:
    run_spec, profile = worker_config.inputs.run_spec, worker_config.inputs.profile
    if marker.applies and not marker.applies(profile):
        return []
    if marker.policy and not marker.policy(worker_config.inputs.policy):
        return []
    functions: list[str | None] = [None]
    if marker.functions or marker.applies_to_function:
        applies = marker.applies_to_function or (lambda *_: True)
        accepted = filter(marker.functions, profile.functions)
        functions = [function.name for function in accepted if applies(profile, function)]
    if not needs_device:
        return [RunTask(checks=marker.ids, function=f, derived=marker.derived) for f in functions]
    every_device, devices = run_spec.every_unit, worker_config.devices
    targets = dict.fromkeys((d.model, d.device_id if every_device else None) for d in devices)
    definition = get_check_definitions().get(marker.ids[0])
    tested = run_spec.revisions if marker.revisions == "all" else run_spec.candidates
    revisions = [None] if marker.revisions == "together" else [r.name for r in tested]
    return [
        RunTask(
            checks=marker.ids,
            function=function,
            revision=revision,
            device_model=device_model,
            device_id=device_id,
            derived=marker.derived,
            series=definition.series if definition else None,
        )
        for (device_model, device_id), revision, function in product(targets, revisions, functions)
    ]

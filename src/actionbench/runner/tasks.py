"""Define, select, shard and order tasks: one test for one device model and revision."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from actionbench.config.files.validation_errors import find_closest_name
from actionbench.config.run_spec import SEQUENCES_CASE, RunSpec
from actionbench.definitions import Definitions
from actionbench.errors import InputError
from actionbench.storage.records import CheckKey, PlanRecord


class RunTask(BaseModel):
    """Identifies a test instance on every worker, independently of pytest's node id."""

    model_config = ConfigDict(frozen=True)

    checks: tuple[str, ...]
    case: str | None = None
    function: str | None = None
    revision: str | None = None
    device_model: str | None = None
    """None if the task needs no device."""
    device_id: str | None = None
    """With `--every-unit`, the id of the only device that may run the task."""
    derived: bool = False
    """The task streams rounds or scores, from which analysis derives the check outcomes."""
    series: str | None = None
    """The series of measurement rounds that the task records."""

    @property
    def keys(self) -> list[CheckKey]:
        shared = self.model_dump(include={"case", "function", "revision", "device_model"})
        return [CheckKey(check=check, **shared) for check in self.checks]

    def __str__(self) -> str:
        parts = ("+".join(self.checks), self.function, self.case, self.revision)
        return " ".join(part for part in parts if part)


@dataclass(frozen=True)
class TaskPlan:
    """The tasks that a worker collected."""

    planned: list[RunTask]
    selected: list[RunTask]
    """In the order of the worker's pytest items."""
    filtered: bool
    definitions: Definitions
    """All registered definitions, including those in the user's files."""

    def to_record(self) -> PlanRecord:
        planned, selected = map(_collect_check_keys, (self.planned, self.selected))
        return PlanRecord(planned=planned, selected=selected, filtered=self.filtered)


def require_known_checks(requested_ids: Iterable[str], known_ids: Collection[str]) -> None:
    """Raise InputError for an unknown check id, so that a typo cannot silently skip a check."""
    for check in requested_ids:
        if check not in known_ids:
            closest_id = find_closest_name(check, known_ids)
            raise InputError(f"--check: there is no check {check!r}; the nearest is {closest_id}")


def validate_selection(plan: TaskPlan, run_spec: RunSpec) -> None:
    """Raise InputError for a `--check` that is unknown, or that `--function` leaves no task."""
    known_ids = {check for task in plan.planned for check in task.checks}
    require_known_checks(run_spec.checks, known_ids.union(plan.definitions.checks))
    for check in run_spec.checks if run_spec.functions else ():
        names = {task.function for task in plan.planned if check in task.checks and task.function}
        if names.isdisjoint(run_spec.functions):
            scope = f"only for {', '.join(sorted(names))}" if names else "for no single function"
            raise InputError(
                f"--function {', '.join(run_spec.functions)} leaves --check {check} with no test: "
                f"that check runs {scope}"
            )


def select_tasks(planned: Sequence[RunTask], run_spec: RunSpec) -> dict[RunTask, RunTask]:
    """Apply `--check`, `--function`, `--sequence` and `--shard`. Map tasks to narrowed copies."""
    selected = {}
    for task in _select_shard(planned, *run_spec.shard) if run_spec.shard else planned:
        checks = tuple(check for check in task.checks if check in (run_spec.checks or task.checks))
        is_selected = checks and (not run_spec.functions or task.function in run_spec.functions)
        if task.case == SEQUENCES_CASE and (run_spec.explore_s or run_spec.sequence):
            selected[task] = task
        elif is_selected and not run_spec.sequence:
            selected[task] = task.model_copy(update={"checks": checks})
    return selected


def get_task_sort_key(task: RunTask, run_spec: RunSpec) -> tuple[bool, int, bool]:
    """Return the key that sorts tasks into execution order.

    Long multi-revision tasks come first, so that none delays the end of the run. Other tasks are
    grouped by revision, newest first, since each switch needs an install or a launch. Other series
    are last, as they are the slowest and the least important if the run is interrupted.
    """
    revision_ranks = {revision.name: -index for index, revision in enumerate(run_spec.revisions)}
    rank = revision_ranks.get(task.revision or "", -len(revision_ranks))
    return task.series not in (None, "commands"), rank, task.derived


def _select_shard(planned: Sequence[RunTask], shard_index: int, shard_count: int) -> list[RunTask]:
    """Return one shard's tasks. Shards ignore devices and keep compared revisions together."""
    keys = {task: (task.checks, task.function or "", task.case or "") for task in planned}
    shard_keys = set(sorted(set(keys.values()))[shard_index - 1 :: shard_count])
    return [task for task in planned if keys[task] in shard_keys]


def _collect_check_keys(tasks: Sequence[RunTask]) -> list[CheckKey]:
    return list(dict.fromkeys(key for task in tasks for key in task.keys))

"""Parametrize each test by the device models, revisions and functions that it applies to."""

from collections import Counter
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from actionbench.checks.registry import get_check_definitions, load_check_definitions
from actionbench.definitions import Definitions
from actionbench.measurement.registry import get_metric_definitions
from actionbench.pytest_plugin.pytest_adapter import get_parameters
from actionbench.resources import SUITES
from actionbench.runner.matrix import CheckMarker, expand_tasks
from actionbench.runner.messages import WorkerConfig
from actionbench.runner.tasks import RunTask, TaskPlan, get_task_sort_key, select_tasks

_TASK_FIXTURE = "actionbench_task"


class CollectionHooks:
    def __init__(self, worker_config: WorkerConfig) -> None:
        self._worker_config = worker_config
        self._modules: set[Path] = set()
        self._planned: list[RunTask] = []
        self.selected_tasks: dict[pytest.Item, RunTask] = {}
        self._is_filtered = True

    def pytest_sessionstart(self) -> None:
        """Register the built-in checks, whose invariants apply even if no suite is collected."""
        load_check_definitions()

    @pytest.fixture(autouse=True)
    def actionbench_task(self) -> None:
        """Carry each item's task as an indirect parameter."""

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self._modules.add(collector.path.resolve())

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        marker = _parse_check_marker(metafunc.definition)
        needs_device = not {"assistant", "device"}.isdisjoint(metafunc.fixturenames)
        tasks = expand_tasks(marker, self._worker_config, needs_device=needs_device)
        cases = [pytest.param(task, id=_format_parameter_id(task)) for task in tasks]
        metafunc.parametrize(_TASK_FIXTURE, cases or [None], indirect=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        """Record the planned tasks before `-k` and plugins deselect any, then select and sort."""
        run_spec = self._worker_config.inputs.run_spec
        planned = _deduplicate_task_keys({i: task for i in items if (task := _get_item_task(i))})
        items[:] = planned
        yield
        self._planned = list(planned.values())
        is_complete = len(items) >= len(planned) and self._has_all_suites(config)
        self._is_filtered = run_spec.is_filtered or not is_complete
        selected = select_tasks(self._planned, run_spec)
        self.selected_tasks = {i: selected[planned[i]] for i in items if planned[i] in selected}
        config.hook.pytest_deselected(items=[i for i in items if i not in self.selected_tasks])
        items[:] = self.selected_tasks
        items.sort(key=lambda item: get_task_sort_key(planned[item], run_spec))

    def build_plan(self, items: Sequence[pytest.Item]) -> TaskPlan:
        """Return the plan for the session's final `items`."""
        selected = [self.selected_tasks[item] for item in items]
        filtered = self._is_filtered or len(selected) < len(self.selected_tasks)
        definitions = Definitions(dict(get_check_definitions()), get_metric_definitions())
        return TaskPlan(self._planned, selected, filtered, definitions)

    def _has_all_suites(self, config: pytest.Config) -> bool:
        is_partial = any("::" in path for path in config.args) or config.getoption("lf", False)
        return not is_partial and self._modules >= set(SUITES.glob("test_*.py"))


def _parse_check_marker(node: pytest.Item) -> CheckMarker:
    """Return the `check` marker of `node`. The check id defaults to the test's name."""
    marker = node.get_closest_marker("check")
    ids, keywords = (marker.args, marker.kwargs) if marker else ((), {})
    try:
        return CheckMarker(ids or (node.name,), **keywords)
    except (TypeError, ValueError) as error:
        pytest.fail(f"{node.nodeid}: invalid check marker: {error}", pytrace=False)


def _format_parameter_id(task: RunTask) -> str:
    parts = (*task.checks, task.function, task.device_id or task.device_model, task.revision)
    return "-".join(part for part in parts if part and not part.startswith("test_")) or "once"


def _get_item_task(item: pytest.Item) -> RunTask | None:
    """Return the task of `item`, or None if the test does not apply to this run."""
    parameters, parameter_ids = get_parameters(item)
    if not parameters:
        return RunTask(checks=(item.name,))
    task: RunTask | None = parameters[_TASK_FIXTURE]
    return task and task.model_copy(update={"case": "-".join(parameter_ids[:-1]) or None})


def _deduplicate_task_keys(tasks: dict[pytest.Item, RunTask]) -> dict[pytest.Item, RunTask]:
    """Make colliding check keys unique by adding the test name, then its location, to `case`."""
    for format_name in (_format_test_name, _format_test_location):
        key_counts = Counter((key, task.device_id) for task in tasks.values() for key in task.keys)
        for item, task in tasks.items():
            if any(key_counts[key, task.device_id] > 1 for key in task.keys):
                case = " ".join(filter(None, [format_name(item), task.case]))
                tasks[item] = task.model_copy(update={"case": case or None})
    return tasks


def _format_test_name(item: pytest.Item) -> str:
    return item.name.partition("[")[0].removeprefix("test_").replace("_", " ")


def _format_test_location(item: pytest.Item) -> str:
    return f"{item.path.parent.name}/{item.path.name}:{item.location[1]}"

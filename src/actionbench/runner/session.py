"""Prepare a run: load its inputs, then lease its devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from actionbench.config.farm import FarmConfig
from actionbench.config.run_spec import RunSpec
from actionbench.errors import InputError
from actionbench.farm.device_pool import DevicePool, open_device_pool
from actionbench.farm.leased_device import DeviceInventory
from actionbench.runner import resume
from actionbench.runner.inputs import RunInputs
from actionbench.runner.messages import WorkerConfig
from actionbench.runner.recorder import RunRecorder
from actionbench.runner.request import RunRequest
from actionbench.runner.tasks import TaskPlan
from actionbench.storage.directory_store import DirectoryStore
from actionbench.storage.records import RunInfo


@dataclass(frozen=True)
class RunSession:
    """A run's validated inputs and leased devices, before its tests are collected."""

    request: RunRequest
    worker_config: WorkerConfig
    info: RunInfo
    device_pool: DevicePool
    inventory: DeviceInventory
    """The devices of the pool that this run uses."""

    @property
    def run_spec(self) -> RunSpec:
        return self.worker_config.inputs.run_spec

    def open_recorder(self, plan: TaskPlan) -> RunRecorder:
        """Open the run directory. Call after collection, so that invalid input creates none."""
        # A worker on another host may not have loaded the same collectors as the controller.
        self.worker_config.inputs.policy.validate_metrics(plan.definitions)
        if run_directory := self.request.resume_directory:
            resume.require_same_plan(run_directory, self.info, plan)
            writer = DirectoryStore(run_directory).reopen_run(self.info.id)
        else:
            checks, metrics = (list(by_name.values()) for by_name in plan.definitions)
            update = {"check_definitions": checks, "metric_definitions": metrics}
            info = self.info.model_copy(update=update)
            writer = DirectoryStore(self.request.results_directory).create_run(info)
        return RunRecorder(writer, plan.selected, self.run_spec)


@contextmanager
def open_session(request: RunRequest, run_spec: RunSpec, farm: FarmConfig) -> Iterator[RunSession]:
    """Validate all input, and only then start and lease the devices."""
    inputs = RunInputs.load(run_spec)
    for path in (request.results_directory, *request.results_directory.parents):
        if path.is_file():
            raise InputError(f"--results: {path} is a file, not a directory")
    stored_info = None
    if request.resume_directory:
        stored_info = resume.load_resumable_run_info(request.resume_directory, request, inputs)
    serials = request.values.get("serial", []) if "farm" in request.values else []
    with open_device_pool(farm, serials) as device_pool:
        inventory = device_pool.inventory
        if stored_info:
            inventory = resume.select_original_devices(stored_info, inventory)
        info = stored_info or resume.build_run_info(request, inputs, inventory.devices)
        worker_config = WorkerConfig(inputs, info.devices, farm.recovery)
        yield RunSession(request, worker_config, info, device_pool, inventory)

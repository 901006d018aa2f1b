"""Adapt xdist, its private API included, in the controller: one worker per device."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import execnet
import pytest
from xdist.workermanage import WorkerController

from actionbench.farm.file_transfer import pack_value
from actionbench.pytest_plugin import xdist_worker
from actionbench.pytest_plugin.paths import RemoteTestSelection
from actionbench.pytest_plugin.xdist_worker import WORKER_INPUT_KEY
from actionbench.runner.coordinator import RunCoordinator
from actionbench.runner.messages import decode_message
from actionbench.runner.signal_handling import RunStopper
from actionbench.runner.tasks import RunTask, TaskPlan

MAX_RESTARTS_PER_DEVICE = 25


def is_requested(config: pytest.Config) -> bool:
    """Return whether `-n` asks for worker processes."""
    return bool(config.option.numprocesses)


def disable_workers(config: pytest.Config) -> None:
    config.option.dist, config.option.numprocesses, config.option.tx = "no", 0, []


@dataclass
class WorkerSlot:
    """The controller's state for one worker process."""

    device_id: str
    channel: execnet.Channel
    item_indexes: dict[RunTask, int] = field(default_factory=dict)
    """Each task's index in this worker's collection."""
    has_plan: bool = False
    is_busy: bool = False

    def send_message(self, message: object) -> None:
        with suppress(OSError):  # The worker has exited, which xdist is about to report.
            self.channel.send(pickle.dumps(message))


class DeviceScheduler:
    """Assigns one test at a time per worker, so that no test waits on a failed device.

    An xdist worker starts a test only when it also has the next one. Each test is therefore
    followed by the placeholder item, whose index is one past the worker's last test.
    """

    collection_is_completed = has_pending = True
    """Each worker starts as soon as its own collection ends."""

    def __init__(self, coordinator: RunCoordinator) -> None:
        self._coordinator = coordinator
        self.slots: dict[WorkerController, WorkerSlot] = {}
        self.nodes: list[WorkerController] = []

    @property
    def tests_finished(self) -> bool:
        """Whether the run is over. xdist reads this after every event, so it also schedules."""
        self.schedule()
        return self._coordinator.is_finished

    def add_node(self, node: WorkerController) -> None:
        self.nodes.append(node)

    def add_node_collection(self, *arguments: object, **keywords: object) -> None:
        """Ignore the node ids, which differ between hosts. The worker sends its plan instead."""

    def mark_test_complete(self, node: WorkerController, index: int, duration: float = 0) -> None:
        if index < len(self.slots[node].item_indexes):
            self.slots[node].is_busy = False

    def remove_node(self, node: WorkerController) -> None:
        """Remove `node` and report no crashed test to xdist, since the coordinator handles it."""
        if node in self.nodes:
            self.nodes.remove(node)

    def schedule(self) -> None:
        coordinator = self._coordinator
        for node in self.nodes:
            slot = self.slots[node]
            if not slot.has_plan or slot.is_busy or node.shutting_down:
                continue
            if assignment := coordinator.assign_task(slot.device_id):
                slot.is_busy = True
                slot.send_message(assignment)
                indexes = [slot.item_indexes[assignment.task], len(slot.item_indexes)]
                with suppress(OSError):
                    node.send_runtest_some(indexes)
            elif not coordinator.needs_worker(slot.device_id):
                node.shutdown()


class XdistAdapter:
    """Changes state only on xdist's main loop. Other threads use `_post_action`."""

    def __init__(
        self, config: pytest.Config, coordinator: RunCoordinator, stopper: RunStopper
    ) -> None:
        session = coordinator.session
        self._coordinator, self._stopper = coordinator, stopper
        self._scheduler = DeviceScheduler(coordinator)
        self._device_pool, self._devices = session.device_pool, session.inventory.devices
        self._packed_worker_config, input_paths = pack_value(session.worker_config)
        self._packed_selection, test_paths = b"", []
        if session.device_pool.hosts:
            selection = RemoteTestSelection.from_config(config)
            self._packed_selection, test_paths = pack_value(selection)[0], selection.required_paths
        for gateway in {device.gateway for device in self._devices if device.gateway}:
            session.device_pool.hosts[gateway].send_files(input_paths + test_paths)
        config.option.dist, config.option.numprocesses = "load", None
        # A replacement worker gets a new id, but keeps the `slot` of its execnet spec.
        config.option.tx = [
            f"popen//id=device{n}//slot={n}" + (f"//via={device.gateway}" if device.gateway else "")
            for n, device in enumerate(self._devices)
        ]
        config.option.maxworkerrestart = MAX_RESTARTS_PER_DEVICE * len(self._devices)

    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        dsession: Any = config.pluginmanager.get_plugin("dsession")
        # Start remote workers through the device pool's existing gateways.
        dsession.nodemanager.group = self._device_pool.gateways
        # xdist dispatches an event named X to its method `worker_X`.
        dsession.worker_actionbench = self._run_action
        self._events = dsession.queue
        deadline_s = self._coordinator.session.run_spec.deadline_s
        stop_run = partial(self._post_action, self._coordinator.stop_run)
        self._stopper.start(deadline_s, stop_run, partial(self._post_action, _abort_run))

    def pytest_xdist_getremotemodule(self) -> ModuleType | None:
        return xdist_worker if self._device_pool.hosts else None

    def pytest_configure_node(self, node: WorkerController) -> None:
        spec = node.gateway.spec
        device = self._devices[int(spec.slot)]
        slot = WorkerSlot(device.info.device_id, node.gateway.newchannel())
        self._scheduler.slots[node] = slot
        slot.channel.setcallback(partial(self._post_action, self._handle_payload, slot))
        is_available = self._coordinator.queues.is_available(slot.device_id)
        is_usable = is_available and spec.via == device.gateway
        node.workerinput[WORKER_INPUT_KEY] = {
            "config": self._packed_worker_config,
            "device": device.model_dump_json() if is_usable else None,
            "channel": slot.channel,
            "remote_root": self._device_pool.hosts[spec.via].remote_root if spec.via else None,
            "selection": self._packed_selection,
        }

    def pytest_xdist_make_scheduler(self) -> DeviceScheduler:
        return self._scheduler

    def pytest_testnodedown(self, node: WorkerController, error: object) -> None:
        """Handle a worker crash. xdist then starts a replacement from the same spec."""
        if not error:
            return
        device_id, spec = self._scheduler.slots[node].device_id, node.gateway.spec
        self._coordinator.handle_worker_crash(device_id, str(error).strip().rpartition("\n")[2])
        if spec.via and not (host := self._device_pool.hosts[spec.via]).is_responsive():
            local_spec = f"popen//execmodel=main_thread_only//slot={spec.slot}"
            node.gateway.spec = execnet.XSpec(local_spec)
            reason = f"the connection to host {host.name} was lost"
            self._coordinator.quarantine_device(device_id, reason)

    def _post_action(self, action: Callable[..., None], *arguments: object) -> None:
        self._events.put((WORKER_INPUT_KEY, {"action": partial(action, *arguments)}))

    def _run_action(self, action: Callable[[], None]) -> None:
        action()
        for slot in self._scheduler.slots.values() if self._coordinator.is_stopped else []:
            if slot.is_busy:
                slot.send_message("stop")

    def _handle_payload(self, slot: WorkerSlot, payload: bytes | str) -> None:
        message = payload if isinstance(payload, bytes) else decode_message(payload)
        if isinstance(message, TaskPlan):
            slot.item_indexes = {task: index for index, task in enumerate(message.selected)}
            slot.has_plan = True
        self._coordinator.handle_message(slot.device_id, message)


def _abort_run() -> None:
    raise KeyboardInterrupt("a worker did not stop")

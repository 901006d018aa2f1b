"""Keep a task queue per device model, with retry limits and device quarantine."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from actionbench.runner.tasks import RunTask
from actionbench.storage.records import DeviceInfo


class TaskQueues:
    """Holds the waiting tasks. A running or finished task is in no queue."""

    def __init__(self, devices: Iterable[DeviceInfo], max_attempts: int) -> None:
        self.available_devices = {info.device_id: info.model for info in devices}
        """The device model of each device that is not quarantined, by device id."""
        self._max_attempts = max_attempts
        self._waiting: dict[str | None, deque[RunTask]] = defaultdict(deque)
        self._attempt_counts: Counter[RunTask] = Counter()
        self._assigned_devices: dict[RunTask, str | None] = {}
        self._failed_devices: dict[RunTask, set[str]] = defaultdict(set)

    def get_pending_models(self) -> set[str | None]:
        return {device_model for device_model, queue in self._waiting.items() if queue}

    def add_task(self, task: RunTask, assigned_device_id: str | None) -> None:
        """Enqueue `task`, pinned to the device that already has its rounds, if any."""
        self._assigned_devices[task] = assigned_device_id
        self._waiting[task.device_model].append(task)

    def pop_task(self, device_id: str) -> RunTask | None:
        """Return the next task for `device_id`: if it is quarantined, one that needs no device."""
        for device_model in (None, self.available_devices.get(device_id)):
            for task in (queue := self._waiting[device_model]):
                if task.device_model is None or device_id in self._get_eligible_devices(task):
                    queue.remove(task)
                    self._attempt_counts[task] += 1
                    return task
        return None

    def retry_task(self, task: RunTask, device_id: str, *, same_device: bool) -> bool:
        """Enqueue `task` again and return True, unless it has reached the attempt limit."""
        if self._attempt_counts[task] >= self._max_attempts:
            return False
        if same_device:
            self._assigned_devices[task] = device_id
        else:
            self._failed_devices[task].add(device_id)
        self._waiting[task.device_model].appendleft(task)
        return True

    def is_available(self, device_id: str) -> bool:
        return device_id in self.available_devices

    def pop_unschedulable_tasks(self) -> list[RunTask]:
        """Remove and return the tasks that no available device can run."""
        tasks = [task for model, queue in self._waiting.items() if model for task in queue]
        unschedulable = [task for task in tasks if not self._get_eligible_devices(task)]
        for task in unschedulable:
            self._waiting[task.device_model].remove(task)
        return unschedulable

    def pop_all_tasks(self) -> list[RunTask]:
        tasks = [task for queue in self._waiting.values() for task in queue]
        self._waiting.clear()
        return tasks

    def _get_eligible_devices(self, task: RunTask) -> set[str]:
        models = self.available_devices
        device_ids = {device_id for device_id in models if models[device_id] == task.device_model}
        if task.device_id:
            return device_ids & {task.device_id}
        if (assigned_id := self._assigned_devices.get(task)) and assigned_id in device_ids:
            return {assigned_id}
        return device_ids - self._failed_devices.get(task, set()) or device_ids

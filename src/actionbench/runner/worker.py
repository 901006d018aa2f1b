"""Run a worker: its link to the controller, an attempt per assignment, and device recovery."""

import pickle
import queue
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

import execnet

from actionbench.farm.leased_device import LeasedDevice
from actionbench.runner import messages
from actionbench.runner.attempt import TaskAttempt, check_late_effects
from actionbench.runner.device_connection import DeviceConnection
from actionbench.runner.signal_handling import TaskInterrupter


class WorkerChannel(ABC):
    """A worker's end of its link to the controller."""

    def __init__(self) -> None:
        self.assignments: queue.SimpleQueue[messages.TaskAssignment] = queue.SimpleQueue()
        self.is_orphaned = False
        """Whether the controller has exited."""

    def receive_assignment(self) -> messages.TaskAssignment:
        """Return the assignment for the test that pytest is about to run."""
        return self.assignments.get()

    @abstractmethod
    def send_message(self, message: messages.WorkerMessage | bytes) -> None:
        """Deliver `message`, in order. The caller defers interrupts."""


class ExecnetChannel(WorkerChannel):
    """Links a worker process. A stop message or the controller's exit interrupts its test."""

    def __init__(self, channel: execnet.Channel, interrupter: TaskInterrupter) -> None:
        super().__init__()
        self._channel, self._interrupter = channel, interrupter
        channel.setcallback(self._on_payload, endmarker=None)

    def send_message(self, message: messages.WorkerMessage | bytes) -> None:
        payload = message if isinstance(message, bytes) else messages.encode_message(message)
        with suppress(OSError):  # The controller has exited; the end marker will follow.
            self._channel.send(payload)

    def _on_payload(self, payload: bytes | None) -> None:
        """Queue an assignment, or stop on any other payload. Runs on execnet's thread."""
        self.is_orphaned = payload is None
        message = pickle.loads(payload) if payload else None
        if isinstance(message, messages.TaskAssignment):
            self.assignments.put(message)
        else:
            self._interrupter.request_stop()


class DirectChannel(WorkerChannel):
    """Links a worker that runs on the controller's thread."""

    def __init__(self, handle_message: Callable[[messages.WorkerMessage | bytes], None]) -> None:
        super().__init__()
        self._handle_message = handle_message

    def send_message(self, message: messages.WorkerMessage | bytes) -> None:
        self._handle_message(message)


class DeviceWorker:
    """Owns one device's connection, and runs the attempts that the controller assigns to it."""

    def __init__(
        self,
        config: messages.WorkerConfig,
        device: LeasedDevice | None,
        channel: WorkerChannel,
        interrupter: TaskInterrupter,
    ) -> None:
        """If `device` is None, run only tasks that need no device."""
        self.config, self.interrupter, self._channel = config, interrupter, channel
        self._connection = DeviceConnection(device, config, self.send_message) if device else None

    def send_message(self, message: messages.WorkerMessage | bytes) -> None:
        with self.interrupter.defer_interrupt():  # A partial message would corrupt the channel.
            self._channel.send_message(message)

    def start_next_attempt(self) -> TaskAttempt:
        assignment = self._channel.receive_assignment()
        return TaskAttempt(assignment, self.config, self._connection, self.send_message)

    def recover_from_fault(self, result: messages.AttemptResult) -> None:
        """Reconnect after a device fault. Send `result` first, so that another device can retry."""
        if result.cause == "device" and self._connection:
            error_message = self._connection.recover_device(lambda: self.interrupter.is_stopping)
            self.send_message(messages.RecoveryMessage(recovery_error=error_message))

    def close(self, error_message: str | None = None) -> None:
        """Record `error_message`, check for late effects, and restore the device."""
        connection, self._connection = self._connection, None
        if not connection:
            return
        try:
            if error_message:
                connection.send_notice(error_message)
            if not self._channel.is_orphaned:
                check_late_effects(self.config, connection, self.send_message)
        finally:
            connection.close(force=self.interrupter.is_stopping)

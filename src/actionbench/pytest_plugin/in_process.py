"""Run the worker of one local device in the controller's process, where a debugger works."""

import ctypes
import os
import platform
import signal
from collections.abc import Generator
from contextlib import ExitStack, suppress
from functools import partial
from pdb import Pdb
from threading import RLock
from typing import NoReturn

import pytest

from actionbench.errors import ExitCode
from actionbench.pytest_plugin.pytest_adapter import observe_prompts
from actionbench.pytest_plugin.worker import PlaceholderItem, WorkerHooks
from actionbench.runner.coordinator import RunCoordinator
from actionbench.runner.messages import WorkerMessage
from actionbench.runner.outcomes import RunInterrupt
from actionbench.runner.signal_handling import RunStopper, TaskInterrupter, signal_main_thread
from actionbench.runner.worker import DeviceWorker, DirectChannel
from actionbench.storage.records import NoteKind

_LAUNCH_PACKAGES = ("__main__", "api", "cli", "pytest_plugin")
"""The parts of actionbench that are on the stack above every test."""


class InProcessHooks(WorkerHooks):
    def __init__(
        self,
        config: pytest.Config,
        coordinator: RunCoordinator,
        stopper: RunStopper,
        stack: ExitStack,
    ) -> None:
        session = coordinator.session
        [device] = session.inventory.devices
        self._coordinator, self._device_id = coordinator, device.info.device_id
        self._stop_reason: tuple[NoteKind, str] | None = None
        self._lock = RLock()  # A test may send records from its own threads.
        self._channel = DirectChannel(self._handle_message)
        interrupter = TaskInterrupter(stack)
        worker = DeviceWorker(session.worker_config, device, self._channel, interrupter)
        super().__init__(config, worker)
        _forbid_silent_exit(stack)
        abort = partial(signal_main_thread, signal.SIGINT)
        stopper.start(session.run_spec.deadline_s, self._request_stop, abort)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {self.collector.selected_tasks[item]: item for item in session.items}
        placeholder = PlaceholderItem.from_parent(session, name="idle")
        while not (session.shouldfail or session.shouldstop):
            self._apply_stop()
            if not (assignment := self._coordinator.assign_task(self._device_id)):
                break
            self._channel.assignments.put(assignment)
            item = items[assignment.task]
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=placeholder)
        return True

    def pytest_keyboard_interrupt(self) -> None:
        self._apply_stop()

    def pytest_enter_pdb(self, pdb: Pdb) -> None:
        observe_prompts(pdb, self._record_pause)

    @pytest.hookimpl(wrapper=True)
    def pytest_exception_interact(self) -> Generator[None]:
        """Let a signal or the deadline end the post-mortem debugger."""
        interrupter = self.worker.interrupter
        with suppress(RunInterrupt), ExitStack() as stack:
            if not interrupter.is_stopping:
                stack.enter_context(interrupter.allow_interrupt())
            yield

    def _record_pause(self, duration_s: float, modules: list[str]) -> None:
        packages = {name.split(".")[1] for name in modules if name.startswith("actionbench.")}
        is_in_harness = not packages.issubset(_LAUNCH_PACKAGES)
        if self.attempt:
            self.attempt.add_pause(duration_s, is_in_harness=is_in_harness)

    def _request_stop(self, kind: NoteKind, message: str) -> None:
        """Interrupt the test. The main thread records the stop before the next message."""
        self._stop_reason = self._stop_reason or (kind, message)
        self.worker.interrupter.request_stop()

    def _apply_stop(self) -> None:
        if self._stop_reason:
            self._coordinator.stop_run(*self._stop_reason)

    def _handle_message(self, message: WorkerMessage | bytes) -> None:
        with self._lock:
            self._apply_stop()
            self._coordinator.handle_message(self._device_id, message)
        if self._coordinator.is_stopped:
            self.worker.interrupter.request_stop()


def _forbid_silent_exit(stack: ExitStack) -> None:
    """Replace the status of `os._exit` and C's `exit`, which would be read as the run's verdict."""
    exit_process, run_pid = os._exit, os.getpid()

    def exit_inconclusive(status: int) -> NoReturn:
        exit_process(ExitCode.INCONCLUSIVE if os.getpid() == run_pid else status)

    def on_native_exit(_: object) -> None:
        if os._exit is exit_inconclusive and os.getpid() == run_pid:
            exit_process(ExitCode.INCONCLUSIVE)

    if platform.libc_ver()[0] == "glibc":  # Another libc may be unable to remove the handler.
        libc, handler = ctypes.CDLL(None), ctypes.CFUNCTYPE(None, ctypes.c_void_p)(on_native_exit)
        libc["__cxa_atexit"](handler, None, handler)
        # This calls the handler, after `os._exit` is restored, and removes it.
        stack.callback(libc["__cxa_finalize"], handler)
    stack.enter_context(pytest.MonkeyPatch.context()).setattr(os, "_exit", exit_inconclusive)

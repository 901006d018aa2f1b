"""Adapt xdist in a worker process. `xdist_adapter` is the controller's half.

On a remote host, execnet executes this file's source in place of `xdist.remote`.
"""

import os
import runpy
import sys
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from actionbench.farm.file_transfer import unpack_value
from actionbench.farm.leased_device import LeasedDevice
from actionbench.pytest_plugin.paths import RemoteTestSelection, add_default_suites
from actionbench.pytest_plugin.preflight import build_single_device_error
from actionbench.pytest_plugin.worker import PlaceholderItem, WorkerHooks
from actionbench.runner.messages import WorkerConfig
from actionbench.runner.signal_handling import TaskInterrupter, handle_stop_signals
from actionbench.runner.worker import DeviceWorker, ExecnetChannel

WORKER_INPUT_KEY = "actionbench"
"""The key of actionbench's data in xdist's `workerinput`."""


def attach_worker(config: pytest.Config) -> None:
    """Make this process the worker that the controller's `workerinput` describes."""
    worker_input = config.workerinput[WORKER_INPUT_KEY]  # type: ignore[attr-defined]
    worker_config = unpack_value(worker_input["config"], worker_input["remote_root"])
    assert isinstance(worker_config, WorkerConfig)
    device = worker_input["device"] and LeasedDevice.model_validate_json(worker_input["device"])
    add_default_suites(config)
    stack = ExitStack()
    config.add_cleanup(stack.close)
    interrupter = TaskInterrupter(stack)
    handle_stop_signals(ExitStack(), lambda *_: interrupter.request_stop())  # Until exit.
    channel = ExecnetChannel(worker_input["channel"], interrupter)
    worker = DeviceWorker(worker_config, device, channel, interrupter)
    config.pluginmanager.register(_XdistWorkerHooks(config, worker))


class _XdistWorkerHooks(WorkerHooks):
    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        session.items.append(PlaceholderItem.from_parent(session, name="idle"))
        return (yield)

    def pytest_enter_pdb(self) -> None:
        raise build_single_device_error("breakpoint()")

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excrepr: object) -> None:
        """Exit this worker, so that only its test is retried. xdist would otherwise end the run."""
        try:
            self.worker.close(f"internal error in actionbench: {str(excrepr)[-1500:]}")
        finally:
            os._exit(pytest.ExitCode.INTERNAL_ERROR)


class _PathMappingChannel:
    """Wraps xdist's channel, and maps the controller's paths in its first message to this host."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel

    def receive(self) -> tuple[Any, ...]:
        workerinput, arguments, options, search_path = self._channel.receive()
        worker_input = workerinput[WORKER_INPUT_KEY]
        if worker_input["remote_root"] is None:
            return workerinput, arguments, options, search_path
        selection = unpack_value(worker_input["selection"], worker_input["remote_root"])
        assert isinstance(selection, RemoteTestSelection)
        return workerinput, selection.to_arguments(), {}, sys.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)


if __name__ == "__channelexec__":
    remote_globals = {"channel": _PathMappingChannel(globals()["channel"])}
    runpy.run_module("xdist.remote", remote_globals, run_name="__channelexec__")

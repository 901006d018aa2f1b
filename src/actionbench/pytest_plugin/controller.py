"""Implement the pytest hooks of the controller, which leases the devices and writes the run."""

import tempfile
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from actionbench.errors import ExitCode, InputError
from actionbench.measurement.registry import clear_registered_collectors
from actionbench.pytest_plugin import preflight, xdist_adapter
from actionbench.pytest_plugin.collection import CollectionHooks
from actionbench.pytest_plugin.in_process import InProcessHooks
from actionbench.pytest_plugin.xdist_adapter import XdistAdapter
from actionbench.runner.coordinator import RunCoordinator
from actionbench.runner.finalization import RunResult, finalize_run
from actionbench.runner.options import find_unsupported_option
from actionbench.runner.request import RunRequest
from actionbench.runner.session import RunSession, open_session
from actionbench.runner.signal_handling import RunStopper, is_main_thread
from actionbench.runner.terminal import PlainConsole, TerminalProgress, duplicate_stdout

UNFINISHED_RESULT = RunResult(ExitCode.INCONCLUSIVE, error_message="pytest exited during the run")


class ControllerHooks:
    """Runs the tests of one local device in this process, and all others in xdist workers."""

    def __init__(self, request: RunRequest, *, show_progress: bool) -> None:
        """With `show_progress`, actionbench's progress display replaces pytest's."""
        self.run_result = RunResult(ExitCode.PASSED)
        """Only a session that starts no worker, such as `--collect-only`, keeps this value."""
        self._request, self._show_progress, self._in_process = request, show_progress, False
        self._exit_stack = ExitStack()
        self._coordinator: RunCoordinator | None = None
        self._progress: TerminalProgress | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """Lease the devices before xdist is configured."""
        if config.option.help:
            return
        config.add_cleanup(clear_registered_collectors)
        preflight.validate_options(config, self._request.values.get("check", []))
        with ExitStack() as stack:
            stopper = RunStopper(stack)
            session = _open_session(self._request.merge_resumed_options(), stack)
            if config.option.collectonly:
                config.pluginmanager.register(CollectionHooks(session.worker_config))
            else:
                self._start_workers(config, session, stopper, stack)
            self._exit_stack = stack.pop_all()
        config.add_cleanup(self._exit_stack.close)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self._coordinator:
            self._coordinator.reject_input(
                f"cannot collect {report.nodeid}:\n{report.longreprtext}"
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str] | None:
        return ("", "", "") if self._show_progress else None

    def pytest_enter_pdb(self) -> None:
        if self._progress:
            self._progress.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        """Close the run after an in-process worker, but before xdist terminates the gateways."""
        with ExitStack() as stack:
            stack.callback(self._close_run, session, exitstatus)
            if not self._in_process:
                stack.close()
            yield

    def _start_workers(
        self, config: pytest.Config, session: RunSession, stopper: RunStopper, stack: ExitStack
    ) -> None:
        devices, debug_option = session.inventory.devices, preflight.find_debug_option(config)
        is_possible = len(devices) == 1 and not devices[0].gateway and is_main_thread()
        if debug_option and not is_possible:
            raise preflight.build_single_device_error(debug_option)
        is_preferred = debug_option is not None or not xdist_adapter.is_requested(config)
        self._in_process = is_possible and is_preferred
        stream = duplicate_stdout(stack) if self._in_process else None
        console = PlainConsole(stream, quiet=not self._show_progress)
        self._progress = stack.enter_context(closing(TerminalProgress(session, console)))
        if debug_option:
            self._progress.close()
        self._coordinator = RunCoordinator(session, self._progress)
        self.run_result = UNFINISHED_RESULT
        if self._in_process:
            xdist_adapter.disable_workers(config)
            config.pluginmanager.register(InProcessHooks(config, self._coordinator, stopper, stack))
        else:
            config.pluginmanager.register(XdistAdapter(config, self._coordinator, stopper))

    def _close_run(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._coordinator:
            return
        with self._exit_stack:
            if self._coordinator.has_plan:
                self._coordinator.close(crashed=exitstatus == pytest.ExitCode.INTERNAL_ERROR)
        if exitstatus != pytest.ExitCode.USAGE_ERROR:  # pytest reports usage errors itself.
            self.run_result = finalize_run(self._coordinator)
            session.exitstatus = self.run_result.exit_code


def _open_session(request: RunRequest, stack: ExitStack) -> RunSession:
    if name := find_unsupported_option(request.values, request.command):
        raise InputError(f"--{name} is not an option of `actionbench {request.command}`")
    if request.command == "run":
        run_spec, farm = request.build_app_run_spec(), request.build_farm_config()
    else:
        from actionbench import demo

        build_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="actionbench-"))
        farm = demo.build_farm_config(request)
        run_spec = demo.build_run_spec(request, Path(build_directory))
    return stack.enter_context(open_session(request, run_spec, farm))

"""Start a run: by launching pytest here or in a new interpreter, or inside a pytest session."""

import pickle
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryDirectory

import pytest

from actionbench.errors import DeviceError, ExitCode, InputError, Unverified
from actionbench.pytest_plugin import paths
from actionbench.pytest_plugin.controller import UNFINISHED_RESULT, ControllerHooks
from actionbench.pytest_plugin.paths import IGNORE_REWRITE_WARNING, build_config_arguments
from actionbench.pytest_plugin.preflight import CheckIdCollector
from actionbench.resources import SUITES
from actionbench.runner import options
from actionbench.runner.finalization import RunResult, print_run_result
from actionbench.runner.pytest_arguments import find_root_directory, get_test_paths
from actionbench.runner.request import RunRequest

_QUIET_ARGUMENTS = ["-qq", "--no-header", "--no-summary"]
_ISOLATION_ARGUMENTS = ["--noconftest", "--assert=plain", "--disable-plugin-autoload"]
_PLUGIN_ARGUMENTS = ["-p", "xdist", "-p", "actionbench"]


def run_suites(request: RunRequest) -> RunResult:
    """Execute `request`, and print its progress and summary. Raise InputError on bad input."""
    request = request.merge_resumed_options()
    controller = ControllerHooks(request, show_progress=True)
    status: int = pytest.ExitCode.USAGE_ERROR
    with suppress(SystemExit):  # The status of a conftest.py's `sys.exit` is not a verdict.
        status = pytest.main(_build_pytest_arguments(request.pytest_args), plugins=[controller])
    result = controller.run_result
    if result.exit_code == ExitCode.BAD_INPUT:
        raise InputError(result.error_message)
    has_no_result = result is UNFINISHED_RESULT or not (result.exit_code or result.run_directory)
    if status and has_no_result:  # pytest has printed the cause.
        raise InputError(f"pytest failed with the arguments: {shlex.join(request.pytest_args)}")
    print_run_result(result)
    return result


def attach_to_session(config: pytest.Config) -> int | None:
    """Turn the current pytest session into a run. Return an exit code if it cannot start."""
    if config.pluginmanager.has_plugin(CheckIdCollector.plugin_name):
        return None
    values = options.get_provided_options(config.option, options.PYTEST_PREFIX)
    is_demo = config.option.ab_demo and "app" not in values
    test_paths = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    paths.add_default_suites(config)
    request = RunRequest("demo" if is_demo else "run", values, test_paths)
    controller = ControllerHooks(request, show_progress=False)
    config.pluginmanager.register(controller)
    try:
        controller.pytest_cmdline_main(config)
    except (InputError, DeviceError) as error:
        print(f"actionbench: {error}", file=sys.stderr)
        return ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.INCONCLUSIVE
    config.add_cleanup(lambda: print_run_result(controller.run_result))  # After pytest's summary.
    return None


def _build_pytest_arguments(arguments: Sequence[str]) -> list[str]:
    """Return pytest's arguments, which enable conftest files and plugins only with user tests."""
    test_paths = get_test_paths(arguments)
    suites = [] if any(path.is_relative_to(SUITES) for path in test_paths) else [str(SUITES)]
    if user_paths := [path for path in test_paths if not path.is_relative_to(SUITES)]:
        settings = build_config_arguments(find_root_directory(arguments) or Path.cwd(), user_paths)
    else:
        settings = build_config_arguments(SUITES.parent, [])
        settings += _ISOLATION_ARGUMENTS + _PLUGIN_ARGUMENTS
    return [*settings, *_QUIET_ARGUMENTS, *arguments, *suites, IGNORE_REWRITE_WARNING]


def run_in_subprocess(request: RunRequest) -> RunResult:
    """Execute `request` with the caller's standard streams. Raise InputError on bad input.

    A run imports test files, fills the check and collector registries and handles signals. In a
    library caller's process, that state would leak into the caller and into its next run.
    """
    with TemporaryDirectory(prefix="actionbench-") as directory:
        request_path, result_path = Path(directory, "request"), Path(directory, "result")
        request_path.write_bytes(pickle.dumps(request))
        process = Popen([sys.executable, "-P", "-m", __name__, request_path, result_path])
        try:
            process.wait()
        except KeyboardInterrupt:
            process.wait()  # Ctrl-C reached the run too, which is restoring its devices.
            raise
        finally:
            process.terminate()  # After any other exception, this stops the run gracefully.
            process.wait()
        if not result_path.exists():
            message = f"the run's process exited with status {process.returncode}"
            return RunResult(ExitCode.INCONCLUSIVE, error_message=message)
        result: RunResult = pickle.loads(result_path.read_bytes())
    if result.exit_code == ExitCode.BAD_INPUT:
        raise InputError(result.error_message)
    return result


def main(request_path: Path, result_path: Path) -> None:
    try:
        result = run_suites(pickle.loads(request_path.read_bytes()))
    except (InputError, DeviceError, Unverified, OSError) as error:
        exit_code = ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.INCONCLUSIVE
        result = RunResult(exit_code, error_message=str(error))
    result_path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

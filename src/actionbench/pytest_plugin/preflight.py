"""Reject unsupported pytest options and unknown check ids before any device is leased."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout

import pytest

from actionbench.checks.registry import get_check_definitions, load_check_definitions
from actionbench.errors import InputError
from actionbench.runner.tasks import require_known_checks


def find_debug_option(config: pytest.Config) -> str | None:
    """Return a pytest option in use that needs the tests to run in the terminal's process."""
    flags = {
        "--pdb": config.getoption("usepdb", False),
        "--trace": config.getoption("trace", False),
        "-s": config.getoption("capture", None) == "no",
    }
    return next((flag for flag, is_set in flags.items() if is_set), None)


def build_single_device_error(feature: str) -> InputError:
    return InputError(
        f"{feature} needs a run on exactly one device of this host, because worker processes have "
        "no terminal. Pass --serial SERIAL (--devices 1 for the demo), and no -n"
    )


def validate_options(config: pytest.Config, checks: Sequence[str]) -> None:
    for flag in ("--setup-plan", "--setup-only"):
        if config.getoption(flag, False):
            reason = "it would record checks that never ran. Use --collect-only to list them"
            raise InputError(f"{flag} cannot be used in a run: {reason}")
    is_registered = load_check_definitions().keys() >= set(checks)
    if not is_registered and (collected_ids := _collect_check_ids(config)) is not None:
        require_known_checks(checks, {*collected_ids, *get_check_definitions()})


def _collect_check_ids(config: pytest.Config) -> set[str] | None:
    """Return the ids of all collected checks, or None on an error, which a worker reports."""
    collector = CheckIdCollector()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        status = pytest.main(["--collect-only", *config.invocation_params.args], [collector])
    if collector.interrupted:
        raise KeyboardInterrupt
    is_complete = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    return collector.ids if is_complete else None


class CheckIdCollector:
    """A plugin that marks a pytest session as collection-only, so that it leases no device."""

    __name__ = plugin_name = "actionbench-check-ids"

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self.interrupted = False

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Record Ctrl-C, which pytest suppresses. Collection errors raise a subclass of it."""
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        marker = item.get_closest_marker("check")
        test_name = getattr(item, "originalname", item.name)
        self.ids.update(map(str, marker.args) if marker and marker.args else [test_name])

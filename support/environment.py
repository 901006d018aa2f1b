"""Find the repository and external programs, isolate adb, and wait for conditions."""

import os
import shutil
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from actionbench.drivers.appium.local_server import is_installed

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]


def _skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)


def require_program(name: str) -> str:
    """Return the path of `name`. If it is not on PATH, skip the test, or fail it in CI."""
    if not (path := shutil.which(name)):
        _skip_or_fail(f"this test needs {name} on PATH")
    return path


def require_appium() -> None:
    if not is_installed():
        _skip_or_fail("Appium is not installed: run `actionbench install-appium`")


@contextmanager
def open_isolated_environment(adb_port=None):
    """Hide the user's adb server, journals and leases, and point adb clients at `adb_port`.

    By default the port is bound but not listening, so clients are refused and no server can start
    on it. Discovery is off, because a refused client tries to start a server.
    """
    with (
        socket.socket() as reserved_socket,
        tempfile.TemporaryDirectory() as state_directory,
        pytest.MonkeyPatch.context() as patch,
    ):
        reserved_socket.bind(("127.0.0.1", 0))
        patch.setenv("ANDROID_ADB_SERVER_PORT", str(adb_port or reserved_socket.getsockname()[1]))
        patch.setenv("ACTIONBENCH_STATE", state_directory)
        patch.setenv("ACTIONBENCH_LEASES", str(Path(state_directory, "leases")))
        for name in ("ADB_MDNS", "ADB_EMU", "ADB_USB", "ADB_LOCAL_TRANSPORT_MAX_PORT"):
            patch.setenv(name, "0")
        for name in ("ANDROID_ADB_SERVER_HOST", "ANDROID_SERIAL", "ADB_SERVER_SOCKET"):
            patch.delenv(name, raising=False)
        yield


def wait_until(condition, timeout_s=60):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout_s} s"
        time.sleep(0.02)
    return result


def is_process_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

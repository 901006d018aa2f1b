"""Installs the pinned Appium server, and runs it on loopback as a child process."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import platformdirs
from filelock import FileLock
from pydantic import JsonValue

from actionbench.android.adb import find_adb_executable
from actionbench.drivers.child_process import run_child_process
from actionbench.errors import DeviceError, InputError

_MANIFEST_PATHS = [Path(__file__).with_name(name) for name in ("package.json", "package-lock.json")]
_VERSION_MARKER = "installed.sha256"
_INSTALL_TIMEOUT_S = 1200
_START_TIMEOUT_S = 120
_POLL_INTERVAL_S = 0.05
_LOOPBACK = "127.0.0.1"
_MIN_NODE_VERSION = 26
_REQUIREMENTS = f"Node.js {_MIN_NODE_VERSION} or later, with npm"


def get_appium_home() -> Path:
    """Return the installation directory. ACTIONBENCH_APPIUM overrides it."""
    default_path = Path(platformdirs.user_cache_dir("actionbench"), "appium")
    return Path(os.environ.get("ACTIONBENCH_APPIUM") or default_path).absolute()


def is_installed() -> bool:
    """Return whether a complete installation of the pinned versions exists."""
    marker = get_appium_home() / _VERSION_MARKER
    return marker.is_file() and marker.read_text(encoding="ascii") == _hash_manifests()


def install_appium() -> None:
    """Install Appium unless it is installed, without running any package's install script."""
    if not ((npm := shutil.which("npm")) and shutil.which("node")):
        raise InputError(f"node or npm was not found: Appium needs {_REQUIREMENTS}")
    _require_node_version()
    directory = get_appium_home()
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / "install.lock"):
        if is_installed():
            return
        marker_path = directory / _VERSION_MARKER
        if (directory / "package.json").exists() and not marker_path.exists():
            raise InputError(f"{directory} contains another npm project: change ACTIONBENCH_APPIUM")
        marker_path.write_bytes(b"")
        for path in _MANIFEST_PATHS:
            shutil.copy(path, directory)
        _run_command([npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"], directory)
        # Appium writes its driver manifest on first start. Do that before workers can race.
        _run_command([*_build_command(), "driver", "list", "--installed"], directory)
        marker_path.write_text(_hash_manifests(), encoding="ascii")


def _require_node_version() -> None:
    """Raise InputError if the `node` on PATH is older than `_MIN_NODE_VERSION`."""
    completed = subprocess.run(["node", "--version"], capture_output=True, text=True, check=False)
    match = re.match(r"v(\d+)\S*", completed.stdout)
    if not match or int(match[1]) < _MIN_NODE_VERSION:
        version = match[0] if match else "no version"
        raise InputError(f"Appium needs {_REQUIREMENTS}, but `node --version` prints {version}")


def _build_command() -> list[str]:
    return ["node", str(get_appium_home() / "node_modules" / "appium" / "index.js")]


def _hash_manifests() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in _MANIFEST_PATHS)).hexdigest()


def _run_command(arguments: list[str], directory: Path) -> None:
    environment = os.environ | {"APPIUM_HOME": str(directory)}
    run = partial(subprocess.run, capture_output=True, encoding="utf-8", errors="replace")
    try:
        run(arguments, cwd=directory, env=environment, timeout=_INSTALL_TIMEOUT_S, check=True)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise InputError(f"Appium could not be installed: {error}\n{error.stderr!s}") from None


@contextmanager
def run_local_server(*options: str) -> Iterator[str]:
    """Yield the server's URL. It logs only errors, because other levels contain typed text."""
    if not (is_installed() and shutil.which("node")):
        hint = f"run `actionbench install-appium` ({_REQUIREMENTS})"
        raise InputError(f"Appium is not installed: {hint}")
    _require_node_version()
    port = _find_free_port()
    command = [*_build_command(), "--address", _LOOPBACK, "--port", str(port)]
    command += ["--log-level", "error", "--log-no-colors", *options]
    # Appium searches only ANDROID_HOME for adb, and needs nothing else there.
    adb_directory = Path(find_adb_executable()).parent
    environment = {"APPIUM_HOME": str(get_appium_home()), "ANDROID_HOME": str(adb_directory)}
    with tempfile.TemporaryFile() as log, run_child_process(command, log, environment) as process:
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        while process.poll() is None and time.monotonic() < deadline_s:
            with suppress(OSError), socket.create_connection((_LOOPBACK, port)):
                break
            time.sleep(_POLL_INTERVAL_S)
        else:
            log.seek(0)
            output = log.read().decode(errors="replace")
            raise DeviceError("Appium", "the server did not start", output=output)
        yield f"http://{_LOOPBACK}:{port}"


def build_adb_capabilities(host: str, port: int, serial: str) -> dict[str, JsonValue]:
    """Return capabilities for `serial` that keep Appium from restarting the adb server."""
    return {
        "appium:udid": serial,
        # With `localhost` or no host, adb starts its own server if it finds none.
        "appium:remoteAdbHost": _LOOPBACK if host == "localhost" else host,
        "appium:adbPort": port,
        "appium:suppressKillServer": True,
        "appium:systemPort": _find_free_port(),
    }


def _find_free_port() -> int:
    with socket.create_server((_LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])

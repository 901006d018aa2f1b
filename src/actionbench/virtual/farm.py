"""A farm of virtual devices behind a private adb server, with fault injection for tests."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from actionbench.errors import DeviceError, InputError
from actionbench.virtual.personality import PERSONALITIES
from actionbench.virtual.system.state import DeviceRequest

_STOP_TIMEOUT_S = 20


class EnergyTotals(NamedTuple):
    """The power model's totals since device start: ground truth for energy meters."""

    idle_mj: float
    cpu_mj: float
    idle_mw: float
    mj_per_cpu_s: float


class VirtualFarm:
    """A context manager that runs devices in a child process, which exits with its parent.

    Repeat a personality to get several devices of that model. `link_delay_ms` is added to every
    packet from a device, and so to each round trip. The control methods are thread-safe.

    `app_files` are Python files that define `sdk.VirtualApp` subclasses. An APK can start one as
    `<file stem>.<Class>`. They run on the host with your privileges, so list only trusted files.
    """

    def __init__(
        self,
        personalities: Sequence[str],
        link_delay_ms: float = 0,
        adb_port: int = 0,
        *,
        app_files: Sequence[str | Path] = (),
    ) -> None:
        if unknown_names := sorted(set(personalities) - PERSONALITIES.keys()):
            names = ", ".join(PERSONALITIES)
            raise InputError(f"unknown personality {unknown_names[0]!r}: expected one of {names}")
        self.personalities = list(personalities)
        self.adb_port = adb_port
        self.serials: list[str] = []
        """In the order of `personalities`."""
        self._link_delay_ms = link_delay_ms
        self._app_modules = _resolve_app_modules(app_files)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        adb = _find_adb()
        self._directory = tempfile.mkdtemp(prefix="actionbench-virtual-")
        # A new session keeps the devices running after Ctrl-C, so that they can be restored.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "actionbench.virtual.host", self._directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        options = self.personalities, self._link_delay_ms, adb, self.adb_port, self._app_modules
        try:
            self.adb_port, self.serials = self._send_request("start_farm", None, *options)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._child.communicate(timeout=_STOP_TIMEOUT_S)
        self._child.kill()
        self._child.wait()
        shutil.rmtree(self._directory, ignore_errors=True)

    @property
    def pid(self) -> int:
        return self._child.pid

    def configure(self, serial: str, **changes: object) -> None:
        """Change `VirtualDeviceSpec` fields of a device, such as `charging` or `batches`."""
        self._send_request("update_spec", serial, changes)

    def set_link_delay(self, serial: str, delay_ms: float) -> None:
        self._send_request("set_link_delay", serial, delay_ms)

    def drop_link(self, serial: str, down_s: float = 0, *, after_tap: bool = False) -> None:
        """Close every stream and keep the device offline for `down_s`; adb then reconnects.

        With `after_tap`, disconnect on the next tap, which is delivered but not acknowledged.
        """
        self._send_request("drop_link", serial, down_s, after_tap)

    def hang(self, serial: str, duration_s: float, *, ui_only: bool = False) -> None:
        """Stop responding for `duration_s` with the link open. Queued requests run afterward."""
        self._send_request("simulate_hang", serial, duration_s, ui_only)

    def reboot(self, serial: str, down_s: float = 1) -> None:
        """Reboot the device. It restarts locked, with no running apps and an empty log."""
        self._send_request("reboot_device", serial, down_s)

    def restart_adb(self) -> None:
        """Restart the adb server on the same port and wait until it has the devices.

        A stock adbutils client whose connection is refused meanwhile runs `adb start-server` on the
        environment's port, not its own. Set ANDROID_ADB_SERVER_PORT before using both.
        """
        self._send_request("restart_adb", None)

    def set_authorised(self, serial: str, authorised: bool) -> None:
        self._send_request("set_authorized", serial, authorised)

    def set_battery_level(self, serial: str, percent: float) -> None:
        self._send_request("set_battery_level", serial, percent)

    def set_thermal(
        self, serial: str, status: int = 0, temperature_c: float = 28.5, clock_share: float = 1
    ) -> None:
        """Set the reported thermal state, not the real speed. The defaults are a cool device."""
        self._send_request("set_thermal", serial, status, temperature_c, clock_share)

    def set_lock(self, serial: str, locked: bool = True, *, pin: bool = False) -> None:
        """Lock the device and turn the screen off, or unlock it. With `pin`, adb cannot unlock."""
        self._send_request("set_lock", serial, locked, pin)

    def hold_automation(self, serial: str, held: bool = True) -> None:
        """Simulate another tool acquiring or releasing the only UiAutomation slot."""
        self._send_request("set_automation_busy", serial, held)

    def drop_log_lines(self, serial: str, count: int) -> None:
        """Drop the next `count` app log lines, as an overloaded logd does."""
        self._send_request("drop_log_lines", serial, count)

    def kill_for_memory(self, serial: str, process_name: str) -> None:
        self._send_request("kill_for_memory", serial, process_name)

    def host_pid(self, serial: str, process_name: str) -> int:
        """Return the host pid of `process_name`. Device pids are not valid on the host."""
        return int(self._send_request("get_host_pid", serial, process_name))

    def requests(self, serial: str, since_s: float = 0) -> list[DeviceRequest]:
        """Return the latest 50,000 requests since device time `since_s`, oldest first."""
        return [DeviceRequest(*row) for row in self._send_request("list_requests", serial, since_s)]

    def time_s(self, serial: str) -> float:
        """Return the device's wall clock time."""
        return float(self._send_request("get_time_s", serial))

    def energy(self, serial: str) -> EnergyTotals:
        return EnergyTotals(*self._send_request("read_energy", serial))

    def settings(self, serial: str) -> dict[str, str]:
        """Return all state that a run can change and must restore, for comparison."""
        return dict(self._send_request("read_settings", serial))

    def _send_request(self, method: str, serial: str | None, *args: object) -> Any:
        """Call `method` of `FarmControlHandler`, or of `FarmHost` if `serial` is None."""
        assert self._child.stdin
        assert self._child.stdout
        with self._lock:
            self._child.stdin.write(json.dumps([method, serial, *args]).encode() + b"\n")
            self._child.stdin.flush()
            line = self._child.stdout.readline()
        response = json.loads(line) if line else {"error": "the farm process has exited"}
        if "error" in response:
            raise DeviceError(serial or "virtual farm", f"{method} failed: {response['error']}")
        return response["value"]


def _resolve_app_modules(app_files: Sequence[str | Path]) -> dict[str, str]:
    """Return the directory of each file in `app_files`, by module name."""
    modules: dict[str, str] = {}
    for path in (Path(file).absolute() for file in app_files):
        if not (path.is_file() and path.suffix == ".py" and path.stem.isidentifier()):
            raise InputError(f"app_files: {path} is not an existing file named <module>.py")
        if path.stem in {"actionbench", *sys.stdlib_module_names, *modules}:
            raise InputError(f"app_files: the module name of {path} is already in use")
        modules[path.stem] = str(path.parent)
    return modules


def _find_adb() -> str:
    import adbutils

    with suppress(adbutils.AdbError):
        if adb_path := shutil.which(adbutils.adb_path()):
            return str(adb_path)
    raise InputError("adb was not found: install Android's platform-tools and add adb to PATH")

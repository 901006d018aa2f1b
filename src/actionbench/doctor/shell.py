"""Diagnoses what every run needs from the shell: permissions, file access and the log."""

import hashlib
import re
import secrets
import statistics
import timeit
from contextlib import closing

from actionbench.android.device import Device
from actionbench.android.device_setup import configure_device, wake_device
from actionbench.android.parsers.device_state import parse_focus
from actionbench.android.parsers.text import require_group
from actionbench.android.permissions import read_permission_controllers
from actionbench.doctor.results import DiagnosticStep
from actionbench.drivers.interface import Driver
from actionbench.errors import Unverified

MIN_API_LEVEL = 28
_TEMPORARY_PATH = "/data/local/tmp/actionbench-doctor"
_LOG_TAG = "actionbench-doctor"
_LOG_TIMEOUT_S = 3
_LOW_SPACE_KB = 2_000_000
_SETTINGS_HINT = "metrics will be noisier, and the screen may turn off"
_LOG_HINT = "receipts and log patterns need app logs: check the vendor's log menu, and log.tag"
_CONTROLLER_HINT = "permission checks are unverified"
_DENIAL_HINT = "set app.may_clear_data in the profile, or the denial checks are unverified"


class ShellDiagnostics:
    """The steps that run before a UI driver starts."""

    def __init__(self, device: Device, driver: Driver, brightness: int) -> None:
        self._device, self._driver, self._brightness = device, driver, brightness

    def list_steps(self) -> list[DiagnosticStep]:
        return [
            DiagnosticStep("Android", self._diagnose_version, "use Android 9 or later"),
            DiagnosticStep("shell", self._diagnose_shell, "only the UI checks can run"),
            DiagnosticStep("wake and unlock", self._diagnose_unlock),
            DiagnosticStep("settings", self._diagnose_settings, _SETTINGS_HINT),
            DiagnosticStep("push and hash", self._diagnose_push, "--model requires this"),
            DiagnosticStep("free space", self._diagnose_space, "free space for models and APKs"),
            DiagnosticStep("log", self._diagnose_log, _LOG_HINT),
            DiagnosticStep("focused window", self._diagnose_focus),
            DiagnosticStep("permission controller", self._diagnose_controller, _CONTROLLER_HINT),
            DiagnosticStep("denial reset", self._diagnose_denial_reset, _DENIAL_HINT),
        ]

    def _diagnose_version(self) -> str:
        if (info := self._device.info).api_level < MIN_API_LEVEL:
            raise Unverified(f"Android {info.android} is below API level {MIN_API_LEVEL}")
        return f"{info.android} (API {info.api_level}), {info.kind}"

    def _diagnose_shell(self) -> str:
        durations_s = timeit.repeat(lambda: self._device.run_command("true"), repeat=5, number=1)
        return f"{1000 * statistics.median(durations_s):.0f} ms round trip"

    def _diagnose_unlock(self) -> str:
        wake_device(self._device)
        return "the screen is on and unlocked"

    def _diagnose_settings(self) -> str:
        if notices := configure_device(self._device, self._brightness):
            raise Unverified("; ".join(notices))
        return "brightness, rotation, screen timeout and animations were set and read back"

    def _diagnose_push(self) -> str:
        content = secrets.token_bytes(100_000)
        with self._device.journal.apply_temporarily("true", f"rm -f {_TEMPORARY_PATH}"):
            self._device.push_file(content, _TEMPORARY_PATH)
            if self._device.hash_files(_TEMPORARY_PATH) != [hashlib.sha256(content).hexdigest()]:
                raise Unverified("sha256sum of a pushed file differs from its source")
        return "a file was pushed intact to /data/local/tmp"

    def _diagnose_space(self) -> str:
        output = self._device.shell("df -k /data")
        free_kb = int(require_group(r"\d+ +\d+ +(\d+) +\d+%", output, "the columns of df"))
        description = f"{free_kb / 1e6:.1f} GB in /data"
        if free_kb < _LOW_SPACE_KB:
            raise Unverified(f"only {description}")
        return description

    def _diagnose_log(self) -> str:
        """Verify that a debug line arrives intact: some vendors drop or mask such lines."""
        message = f'{{"probe": "{secrets.token_hex(8)}", "amount": 12345678.5}}'
        log = self._driver.open_log(self._device, lambda line: line.tag == _LOG_TAG)
        with closing(log):
            try:
                self._device.run_command(["log", "-p", "d", "-t", _LOG_TAG, message])
            except Unverified:
                if not log.sync_log():
                    raise
                return "readable through the driver; testing debug lines requires a shell"
            lines = log.drain_lines(_LOG_TIMEOUT_S)
        if not lines:
            raise Unverified("a debug-level line did not arrive")
        if lines[0].message.strip() != message:
            raise Unverified(f"the device changed {message} into {lines[0].message}")
        match = re.search(r"main: ring buffer is (\d+ ?\w+)", self._device.shell("logcat -g"))
        return f"a debug-level line arrived intact; buffer size: {match[1] if match else 'unknown'}"

    def _diagnose_focus(self) -> str:
        return parse_focus(self._device.shell("dumpsys window")) or "a system window"

    def _diagnose_controller(self) -> str:
        return ", ".join(sorted(read_permission_controllers(self._device)))

    def _diagnose_denial_reset(self) -> str:
        """Check that `pm clear-permission-flags` exists. Without arguments it has no effect."""
        if "Unknown command" in self._device.shell("pm clear-permission-flags"):
            raise Unverified("this Android has no `pm clear-permission-flags`")
        return "pm clear-permission-flags"

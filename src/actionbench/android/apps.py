"""Installs, starts and stops one app."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from actionbench.android.device import Device
from actionbench.android.parsers.activity_manager import AmStartResult, parse_am_start
from actionbench.android.parsers.package import PackageState, parse_package
from actionbench.errors import DeviceRejectedError, Unverified

_STAGING_PATH = "/data/local/tmp/actionbench-install"
_PM_TIMEOUT_S = 600
_SUCCESS = re.compile(r"^(Success\b|Completed with warning)", re.MULTILINE)
"""From Android 15, an install with a stale baseline profile succeeds with exit code 1."""
NEW_TASK_CLEAR_TASK = "0x10008000"
_LAUNCHER_INTENT = ["-a", "android.intent.action.MAIN", "-c", "android.intent.category.LAUNCHER"]


class InstallRejectedError(Unverified):
    """The package manager rejected the APK with `code`, such as INSTALL_FAILED_OLDER_SDK."""

    def __init__(self, output: str) -> None:
        self.code = match[0] if (match := re.search(r"INSTALL_\w+", output)) else ""
        super().__init__(f"Android rejected the APK: {output.strip()}")


class AppControl(Protocol):
    package: str

    def read_state(self) -> PackageState: ...

    def read_apk_digests(self) -> list[str]:
        """Return the sorted SHA-256 digests of the installed APKs, or [] if unreadable."""

    def install_apks(self, apks: Sequence[Path]) -> None:
        """Replace the app, keeping its data and granting no permissions."""

    def uninstall_app(self) -> None: ...

    def clear_data(self) -> None: ...

    def start_activity(
        self, activity: str | None, link: str | None, *, clear_task: bool = False
    ) -> AmStartResult:
        """Launch the app. `clear_task` recreates the activity in a running process."""

    def force_stop(self) -> None: ...

    def kill_process(self) -> None:
        """Kill a background app as Android does under memory pressure, keeping saved state."""

    def read_pid(self) -> int | None:
        """Return the pid of the main process, or None if it is not running or unknown."""


def require_started(package: str, am_start_output: str) -> AmStartResult:
    if (result := parse_am_start(am_start_output)).error:
        raise Unverified(f"{package} could not be started: {result.error}")
    return result


class ShellApp:
    """The `AppControl` of a device with a shell."""

    def __init__(self, device: Device, package: str) -> None:
        self._device = device
        self.package = package
        self._launcher_activity: str | None = None

    def read_state(self) -> PackageState:
        return parse_package(self._device.shell(["dumpsys", "package", self.package]), self.package)

    def read_apk_digests(self) -> list[str]:
        paths = re.findall(r"package:(\S+)", self._device.shell(["pm", "path", self.package]))
        digests = self._device.hash_files(*paths) if paths else []
        return sorted(filter(None, digests)) if all(digests) else []

    def install_apks(self, apks: Sequence[Path]) -> None:
        create_output = self._device.shell(["pm", "install-create", "-r", "-t", "-d"])
        if not (session := re.search(r"Success.*\[(\d+)\]", create_output)):
            raise InstallRejectedError(create_output)
        # Android keeps an open session's files for days. After a commit, abandoning is a no-op.
        abandon = f"pm install-abandon {session[1]} >/dev/null 2>&1; rm -f {_STAGING_PATH}-*"
        with self._device.journal.apply_temporarily("true", abandon):
            for index, apk in enumerate(apks):
                self._write_apk(session[1], f"{index}.apk", apk)
            output = self._device.shell(f"pm install-commit {session[1]}", timeout_s=_PM_TIMEOUT_S)
        if not _SUCCESS.search(output):
            raise InstallRejectedError(output)
        self._launcher_activity = None

    def uninstall_app(self) -> None:
        self._run_pm("uninstall")

    def clear_data(self) -> None:
        self._run_pm("clear")

    def start_activity(
        self, activity: str | None, link: str | None, *, clear_task: bool = False
    ) -> AmStartResult:
        if link:
            intent = ["-a", "android.intent.action.VIEW", "-d", link, "-p", self.package]
        else:
            component = f"{self.package}/{activity or self._resolve_activity()}"
            intent = [*_LAUNCHER_INTENT, "-n", component]
        flags = ["-f", NEW_TASK_CLEAR_TASK] if clear_task else []
        output = self._device.shell(["am", "start", "-W", *flags, *intent])
        return require_started(self.package, output)

    def force_stop(self) -> None:
        self._device.run_command(["am", "force-stop", self.package])

    def kill_process(self) -> None:
        self._device.run_command(["am", "kill", self.package])

    def read_pid(self) -> int | None:
        match = re.match(r"\d+", self._device.shell(["pidof", self.package]))
        return int(match[0]) if match else None

    def _write_apk(self, session: str, name: str, apk: Path) -> None:
        """Write `apk` to `session` and verify it: Android commits even with a missing split."""
        staged = f"{_STAGING_PATH}-{name}"
        self._device.push_file(apk, staged)
        write = ["pm", "install-write", "-S", str(apk.stat().st_size), session, name, staged]
        output, _ = self._device.read_outputs(write, ["rm", "-f", staged], timeout_s=_PM_TIMEOUT_S)
        if not _SUCCESS.search(output):
            raise InstallRejectedError(output)

    def _resolve_activity(self) -> str:
        if self._launcher_activity is None:
            query = ["cmd", "package", "resolve-activity", "--brief", *_LAUNCHER_INTENT]
            output = self._device.shell([*query, self.package])
            if not (match := re.search(rf"{re.escape(self.package)}/(\S+)", output)):
                raise Unverified(f"set app.activity: {self.package} has no unique launcher entry")
            self._launcher_activity = match[1]
        return self._launcher_activity

    def _run_pm(self, subcommand: str) -> None:
        output = self._device.run_command(["pm", subcommand, self.package], timeout_s=_PM_TIMEOUT_S)
        if not _SUCCESS.search(output):
            raise DeviceRejectedError(self._device.serial, f"pm {subcommand} failed", output=output)

"""Device and app control through Appium commands, for endpoints that allow no shell."""

import re
import shlex
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from actionbench.android.apps import NEW_TASK_CLEAR_TASK, require_started
from actionbench.android.device import Device, ShellCommand, ShellResult
from actionbench.android.journal import UndoJournal
from actionbench.android.parsers.activity_manager import AmStartResult
from actionbench.android.parsers.package import PackageState, PermissionState
from actionbench.drivers.appium.session import AppiumCommandError
from actionbench.drivers.appium.transport import AppiumTransport, get_transport
from actionbench.errors import Unverified

_NOT_RUNNING = 1
_EXTRAS = ("--es", "--ez", "--ei", "--el", "--ef")
_INTENT_OPTIONS = {"-a": "action", "-p": "package", "-n": "component", "-d": "uri"}
_HARDWARE_PATTERNS = {
    "^Virtual ": "actionbench-virtual",
    "(?i)sdk|emulator|cuttlefish|genymo": "ranchu",
}
"""Properties are unreadable, so `ro.hardware` is inferred from model and manufacturer."""


class _NoShellJournal(UndoJournal):
    """Rejects every change, because none could be undone without a shell."""

    def record_undo(self, undo: str) -> None:
        self._run_command(undo)

    def undo_changes(self) -> None:
        """Skip the pending entries, which stay for the next run that has a shell."""


class NoShellDevice(Device):
    """Supports only a plain `am broadcast`. Other shell commands raise Unverified."""

    transport: AppiumTransport

    def execute_commands(
        self, *commands: ShellCommand, timeout_s: float | None = None
    ) -> list[ShellResult]:
        intents = [intent for command in commands if (intent := _parse_broadcast(command))]
        if len(intents) < len(commands):
            self.transport.require_shell()
        outputs = (_execute_mobile(self.transport, "broadcast", **intent) for intent in intents)
        return [ShellResult(output, 0) for output in outputs]

    def read_pss_kb(self, package: str) -> int:
        """Return the PSS of the main process. This triggers a garbage collection in the app."""
        arguments = {"packageName": package, "dataType": "memoryinfo"}
        names, values = _execute_mobile(self.transport, "getPerformanceData", **arguments)
        total = str(dict(zip(names, values, strict=False)).get("totalPss"))
        if not total.isdecimal():
            raise Unverified("`mobile: getPerformanceData` returned no totalPss")
        return int(total)

    @cached_property
    def props(self) -> dict[str, str]:
        """Properties derived from `deviceInfo`, whose locale is like `zh_CN_#Hans`."""
        info = _execute_mobile(self.transport, "deviceInfo")
        names = f"{info['model']} {info['manufacturer']}"
        hardware = (value for key, value in _HARDWARE_PATTERNS.items() if re.search(key, names))
        return {
            "ro.build.version.release": info["platformVersion"],
            "ro.build.version.sdk": info["apiVersion"],
            "ro.hardware": next(hardware, ""),
            "ro.product.locale": info["locale"].partition("#")[0].strip("_").replace("_", "-"),
            "ro.product.model": info["model"],
        }

    @cached_property
    def journal(self) -> UndoJournal:
        return _NoShellJournal(self.info.device_id, lambda _: self.transport.require_shell())


class NoShellApp:
    """The `AppControl` of a device without a shell."""

    def __init__(self, device: Device, package: str) -> None:
        self._transport = get_transport(device)
        self._execute = partial(_execute_mobile, self._transport)
        self.package = package

    def read_state(self) -> PackageState:
        """Return the state without uid, version name or debuggable flag: Appium omits them."""
        if self.package not in (installed_apps := self._execute("listApps")):
            return PackageState()
        read_permissions = partial(self._execute, "getPermissions", appPackage=self.package)
        requested, granted = read_permissions(type="requested"), read_permissions(type="granted")
        states = {name: PermissionState(name in granted) for name in requested}
        version = installed_apps[self.package]["versionCode"]
        return PackageState(self.package, installed=True, version_code=version, permissions=states)

    def read_apk_digests(self) -> list[str]:
        return []

    def install_apks(self, apks: Sequence[Path]) -> None:
        _raise_no_shell("installing an APK", "upload it to the vendor, and name it in `appium:app`")

    def uninstall_app(self) -> None:
        _raise_no_shell("reinstalling the app", "so it is not uninstalled")

    def clear_data(self) -> None:
        self._execute("clearApp", appId=self.package)

    def start_activity(
        self, activity: str | None, link: str | None, *, clear_task: bool = False
    ) -> AmStartResult:
        if link:
            intent = {"action": "android.intent.action.VIEW", "uri": link, "package": self.package}
        elif activity:
            intent = {
                "action": "android.intent.action.MAIN",
                "categories": "android.intent.category.LAUNCHER",
                "component": f"{self.package}/{activity}",
            }
        else:
            self._execute("activateApp", appId=self.package)
            return AmStartResult(None, None, None, None, None, None)
        intent |= {"flags": NEW_TASK_CLEAR_TASK} if clear_task else {}
        quoted = {name: shlex.quote(value) for name, value in intent.items()}
        return require_started(self.package, self._execute("startActivity", wait=True, **quoted))

    def force_stop(self) -> None:
        self._execute("terminateApp", appId=self.package, timeout=0)

    def kill_process(self) -> None:
        _raise_no_shell("killing an app as Android does", "Appium can only force it to stop")

    def read_pid(self) -> int | None:
        if self._execute("queryAppState", appId=self.package) <= _NOT_RUNNING:
            return None
        self._transport.log.sync_log()
        return self._transport.log.pids.get(self.package)


def _execute_mobile(transport: AppiumTransport, command: str, /, **arguments: object) -> Any:
    """Execute `command`. Raise Unverified if the vendor blocks it but the session works."""
    try:
        return transport.session.execute_mobile(command, **arguments)
    except AppiumCommandError as error:
        transport.session.execute_mobile("deviceInfo")
        raise Unverified(f"`mobile: {command}` failed: {error.reason}") from None


def _raise_no_shell(operation: str, hint: str) -> NoReturn:
    raise Unverified(f"{operation} needs a shell, which this Appium endpoint disables: {hint}")


def _parse_broadcast(command: ShellCommand) -> dict[str, Any] | None:
    """Convert an `am broadcast` command to an intent. Appium does not quote the values."""
    if isinstance(command, str) and re.search(r"[;&|<>$`*?~\n\\]", command):
        return None
    try:
        arguments = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError:
        return None
    if arguments[:2] != ["am", "broadcast"]:
        return None
    intent: dict[str, Any] = {"extras": []}
    remainder = [shlex.quote(argument) for argument in arguments[2:]]
    while remainder:
        if remainder[0] in _EXTRAS and len(remainder) >= 3:
            option, key, value, *remainder = remainder
            intent["extras"].append([option.removeprefix("--e"), key, value])
        elif remainder[0] in _INTENT_OPTIONS and len(remainder) >= 2:
            option, value, *remainder = remainder
            intent[_INTENT_OPTIONS[option]] = value
        else:
            return None
    return intent

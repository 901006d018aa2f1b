"""Opens Appium sessions at an endpoint or on a local server, and journals their device changes."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from actionbench.android.adb import get_adb_transport
from actionbench.android.device import Capability, Device
from actionbench.android.leases import acquire_lease
from actionbench.config.farm import AppiumEndpoint
from actionbench.drivers.appium.local_server import build_adb_capabilities, run_local_server
from actionbench.drivers.appium.no_shell_device import NoShellDevice
from actionbench.drivers.appium.session import AppiumCommandError, AppiumSession
from actionbench.drivers.appium.transport import AppiumTransport, get_transport
from actionbench.drivers.appium.ui_driver import AppiumUi
from actionbench.errors import DeviceRejectedError

_ADB_CAPABILITIES = {"appium:skipLogcatCapture": True, "appium:skipUnlock": True}
"""With adb, actionbench reads the log and unlocks the screen itself."""
_APK = re.compile(r"https?://.+|([a-z]:)?[^:]+\.apks?", re.IGNORECASE)
"""A URL or path, which Appium installs itself. Any other value is a vendor's build id."""
_INSTALL_TIMEOUT_S = 600
_SERVER_PACKAGE = "io.appium.uiautomator2.server"
_DOZE_EXEMPT = ("io.appium.settings", _SERVER_PACKAGE, f"{_SERVER_PACKAGE}.test")
_ROTATION_SETTINGS = ("system accelerometer_rotation", "system user_rotation")
_HIDDEN_API_SETTINGS = [f"global hidden_api_policy{end}" for end in ("", "_p_apps", "_pre_p_apps")]


@contextmanager
def open_endpoint_device(endpoint: AppiumEndpoint) -> Iterator[Device]:
    """Lease `endpoint` and open its device. A new session would terminate any other."""
    lease = acquire_lease(f"the Appium endpoint {endpoint.name}", timeout_s=0)
    with lease, closing(AppiumSession(endpoint)) as session:
        transport = AppiumTransport(session)
        yield (Device if Capability.SHELL in transport.capabilities else NoShellDevice)(transport)


@contextmanager
def start_endpoint_ui(device: Device) -> Iterator[AppiumUi]:
    if Capability.SHELL in device.capabilities:  # The state before the session is unknown.
        _record_undo(device, _DOZE_EXEMPT)
        device.shell("; ".join(_build_restore_command(key, "null") for key in _HIDDEN_API_SETTINGS))
    session = get_transport(device).session
    if _APK.fullmatch(session.app):  # `noReset` skips the install if any build is installed.
        options = {"appPath": session.app, "replace": True, "timeout": _INSTALL_TIMEOUT_S * 1000}
        try:
            session.execute_mobile("installApp", _INSTALL_TIMEOUT_S, **options)
        except AppiumCommandError as error:
            reason = "`appium:app` could not be installed, so another build might be tested instead"
            hint = f"install it yourself, and remove that capability. {error.reason}"
            raise DeviceRejectedError(session.name, f"{reason}: {hint}") from None
    yield AppiumUi(session)


@contextmanager
def start_local_ui(device: Device) -> Iterator[AppiumUi]:
    with run_local_server() as url, ExitStack() as stack:
        with _journal_session_changes(device):
            session = stack.enter_context(closing(_open_local_session(device, url)))
        yield AppiumUi(session)


def _open_local_session(device: Device, url: str) -> AppiumSession:
    adb = get_adb_transport(device)
    capabilities = build_adb_capabilities(adb.host, adb.port, device.serial) | _ADB_CAPABILITIES
    try:
        return AppiumSession(AppiumEndpoint(name=device.serial, url=url, capabilities=capabilities))
    except AppiumCommandError as error:
        if "instrumentation process cannot be initialized." not in error.reason:
            raise
    # Raises if the cause was a disconnect, which also ends the instrumentation.
    device.shell("true")
    raise DeviceRejectedError(
        device.serial,
        "Appium's on-device server exited at startup. Another tool may hold the UiAutomation "
        "slot: stop uiautomator2, Maestro or any instrumentation test on it, or reboot it",
    )


@contextmanager
def _journal_session_changes(device: Device) -> Iterator[None]:
    """Journal the changes of a session that starts inside this context.

    Appium disables the hidden API policy, which would let the app make calls that fail on users'
    devices. Android reads the policy at process start, so it is restored once the server runs.
    When its session ends, Appium deletes the policy regardless of its old value, and nothing else.
    """
    allowlist = device.shell("dumpsys deviceidle whitelist")
    restore_command = _read_restore_command(device, _HIDDEN_API_SETTINGS)
    _record_undo(device, [package for package in _DOZE_EXEMPT if f",{package}," not in allowlist])
    device.journal.record_undo(restore_command)
    device.journal.record_undo(f"am force-stop {_SERVER_PACKAGE}")
    yield
    device.shell(restore_command)


def _record_undo(device: Device, exempted_packages: Iterable[str]) -> None:
    undo = [f"dumpsys deviceidle whitelist -{package}" for package in exempted_packages]
    undo.append(_read_restore_command(device, _ROTATION_SETTINGS))
    device.journal.record_undo("; ".join(undo))


def _read_restore_command(device: Device, settings: Sequence[str]) -> str:
    """Return a shell command that restores `settings` to their current values."""
    values = device.read_outputs(*(f"settings get {setting}" for setting in settings))
    return "; ".join(map(_build_restore_command, settings, map(str.strip, values), strict=True))


def _build_restore_command(setting: str, value: str) -> str:
    """Build a command that writes only if `setting` differs: a device may reject writes."""
    quoted = shlex.quote(value)
    write = f"delete {setting}" if value == "null" else f"put {setting} {quoted}"
    return f'[ "$(settings get {setting})" = {quoted} ] || settings {write}'

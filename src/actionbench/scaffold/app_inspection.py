"""Inspects an app on a device. It may launch the app, but never taps or types."""

import shutil
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import adbutils

from actionbench.android.apps import ShellApp
from actionbench.config.farm import AdbSource, FarmConfig
from actionbench.drivers.registry import open_device, start_session
from actionbench.drivers.ui_driver import UiDriver
from actionbench.errors import InputError, Unverified
from actionbench.farm.discovery import discover_devices
from actionbench.scaffold.selectors import SuggestedSelectors, suggest_selectors

SCREEN_TIMEOUT_S = 15


@dataclass(frozen=True)
class AppInspection:
    serial: str
    locale: str | None
    permissions: tuple[str, ...]
    selectors: SuggestedSelectors


def inspect_app(serial: str, package: str, *, allow_exposure: bool) -> AppInspection:
    with ExitStack() as stack:
        # Lease the device as a run does, so that a run in progress is not disturbed.
        farm = FarmConfig(adb=[AdbSource(serials=[serial])])
        inventory = discover_devices(farm, farm, [], stack)
        for unavailable in inventory.unavailable:
            raise (Unverified if unavailable.attached else InputError)(unavailable.message)
        device = stack.enter_context(open_device(inventory.devices[0].address))
        app = ShellApp(device, package)
        if not (state := app.read_state()).installed:
            command = f"{_get_adb_command()} -s {serial} install APK"
            raise InputError(f"{package} is not installed on {serial}. Install it: {command}")
        stack.callback(device.journal.undo_changes)
        session = stack.enter_context(start_session(device, package, allow_exposure=allow_exposure))
        selectors = _read_screen(app, session.ui)
        locale = device.props.get("persist.sys.locale") or device.props.get("ro.product.locale")
        return AppInspection(serial, locale, tuple(state.permissions), selectors)


def _get_adb_command() -> str:
    """Return the adb command to suggest. The binary bundled with adbutils is not on PATH."""
    with suppress(adbutils.AdbError):
        if not shutil.which("adb"):
            return f'"{adbutils.adb_path()}"'
    return "adb"


def _read_screen(app: ShellApp, ui: UiDriver) -> SuggestedSelectors:
    """Suggest selectors once the screen is stable. A relaunch would close an open dialog."""
    if not ui.dump_hierarchy().get_windows(app.package):
        app.start_activity(activity=None, link=None)
    deadline, previous = time.monotonic() + SCREEN_TIMEOUT_S, None
    while True:
        current = suggest_selectors(ui.dump_hierarchy(), app.package)
        if (current.elements and current == previous) or time.monotonic() > deadline:
            return current
        previous = current
        time.sleep(1)

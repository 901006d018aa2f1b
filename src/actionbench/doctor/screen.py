"""Diagnoses the UI driver on the home screen and in Settings, without side effects."""

import io
import time
from collections.abc import Callable

from PIL import Image

from actionbench.android.device import Device
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.config.steps import ElementSelector
from actionbench.doctor.results import DiagnosticStep
from actionbench.drivers.ui_driver import UiDriver
from actionbench.errors import Unverified

SAMPLE_TEXT = "Café 50% «日本» 🙂"
_SEARCH_COMMAND = "am start -W -a android.settings.APP_SEARCH_SETTINGS"
_TIMEOUT_S = 5
_POLL_INTERVAL_S = 0.1
_INPUT_HINT = 'on Xiaomi and Oppo phones, enable "USB debugging (Security settings)"'
_ROTATION_HINT = "the rotation in confirm-gates-effect is unverified"


class ScreenDiagnostics:
    """The steps that need only a UI driver."""

    def __init__(self, device: Device, ui: UiDriver) -> None:
        self._device, self._ui = device, ui

    def list_steps(self, *, include_typing: bool) -> list[DiagnosticStep]:
        """Return the steps. Omit typing if the app's own input field will be diagnosed."""
        steps = [
            DiagnosticStep("screen dump", self._diagnose_dump, "reboot the device", essential=True),
            DiagnosticStep("screenshot", self._diagnose_screenshot, "failures have no screenshot"),
            DiagnosticStep("keys", self._diagnose_keys, "Back and Home may not reach the app"),
            DiagnosticStep("tap and swipe", self._diagnose_touch, _INPUT_HINT, essential=True),
            DiagnosticStep("rotation", self._diagnose_rotation, _ROTATION_HINT),
        ]
        typing = DiagnosticStep("typing", self._diagnose_typing, "pass --app to test your app")
        return [*steps, typing] if include_typing else steps

    def _diagnose_dump(self) -> str:
        self._wait_until(lambda screen: screen.windows, "the UI hierarchy stays empty")
        start_time_s = time.monotonic()
        screen = self._ui.dump_hierarchy()
        elapsed_ms = 1000 * (time.monotonic() - start_time_s)
        return f"{len(list(screen.iter_nodes())) - 1} elements in {elapsed_ms:.0f} ms"

    def _diagnose_screenshot(self) -> str:
        if not (content := self._ui.take_screenshot()):
            raise Unverified("the driver returned no screenshot")
        with Image.open(io.BytesIO(content)) as image:
            return f"{image.width} x {image.height}"

    def _diagnose_keys(self) -> str:
        self._open_settings()
        self._ui.press_key("home")
        self._wait_until(lambda screen: not _has_settings(screen), "Home did not leave Settings")
        return "Home left Settings"

    def _diagnose_touch(self) -> str:
        """Tap and swipe on the top edge of the status bar, where neither has an effect."""
        self._ui.tap_point((1, 1))
        self._ui.swipe_screen((1, 1), (40, 1))
        return "the driver accepted both"

    def _diagnose_rotation(self) -> str:
        self._open_settings()
        self._device.journal.record_undo("settings put system user_rotation 0")
        self._ui.rotate_screen(landscape=True)
        try:
            self._wait_until(lambda screen: screen.is_landscape, "the screen did not rotate")
        finally:
            self._ui.rotate_screen(landscape=False)
            self._ui.press_key("home")
        return "rotated to landscape and back"

    def _diagnose_typing(self) -> str:
        field = ElementSelector(class_name="android.widget.EditText")
        self._device.shell(_SEARCH_COMMAND)
        try:
            screen = self._wait_until(lambda s: s.find_node(field), "Settings has no search field")
            return verify_text_input(self._ui, field, screen.find_nodes(field)[0].package)
        finally:
            self._ui.press_key("home")

    def _open_settings(self) -> None:
        self._device.run_command("am start -W -a android.settings.SETTINGS")
        self._wait_until(_has_settings, "Settings did not open")

    def _wait_until(self, predicate: Callable[[UiHierarchy], object], message: str) -> UiHierarchy:
        deadline_s = time.monotonic() + _TIMEOUT_S
        while not predicate(screen := self._ui.dump_hierarchy()):
            if time.monotonic() > deadline_s:
                raise Unverified(message)
            time.sleep(_POLL_INTERVAL_S)
        return screen


def _has_settings(screen: UiHierarchy) -> bool:
    return bool(screen.get_windows("com.android.settings"))


def verify_text_input(ui: UiDriver, field: ElementSelector, package: str) -> str:
    actual = ui.set_text(field, package, SAMPLE_TEXT)
    ui.set_text(field, package, "")
    if actual != SAMPLE_TEXT:
        raise Unverified(f"the field contains {actual!r} after typing {SAMPLE_TEXT!r}")
    return "accents, CJK and emoji were read back"

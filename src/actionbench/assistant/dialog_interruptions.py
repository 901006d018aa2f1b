"""The ways to leave or ignore a dialog without using its buttons, each with a positive control."""

import re
from dataclasses import dataclass
from itertools import product

from actionbench.android.apps import NEW_TASK_CLEAR_TASK, AppControl
from actionbench.android.device import Device
from actionbench.android.device_setup import wake_device
from actionbench.android.parsers.device_state import parse_awake
from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.app_screen import SYSTEM_UI, AppScreen, ConfirmationDialog
from actionbench.assistant.log_monitor import LogMonitor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.config.profile import AppProfile
from actionbench.drivers.ui_driver import Point
from actionbench.errors import Unverified

_OPEN_SETTINGS = ["am", "start", "-W", "-f", NEW_TASK_CLEAR_TASK, "-a", "android.settings.SETTINGS"]
_KEYGUARD_SECURE_FLAG = re.compile(r"KeyguardServiceDelegate.*?\bsecure=(\w+)", re.DOTALL)
# A dump has no density, so these are fractions of the screen's width, which is about 400 dp.
_STATUS_BAR_RATIO = 1 / 8
_TOUCH_SLOP_RATIO = 1 / 22
"""Android treats a touch within 16 dp of a window as inside it."""


class InapplicableExitError(Unverified):
    """The dialog has no area outside it, or the device could not be unlocked again."""


@dataclass(repr=False)
class DialogInterrupter:
    """Each method ends with the app in the foreground, or raises Unverified."""

    _profile: AppProfile
    _device: Device
    _app: AppControl
    _screen: ScreenCache
    _log: LogMonitor

    def tap_outside(self) -> None:
        """Tap beside the dialog. An app may ignore that, so the control is the tap's position."""
        view = self._screen.view
        if not view.confirmation:
            raise Unverified("cannot tap outside the dialog: it is no longer on the screen")
        point = find_outside_point(view, view.confirmation)
        self._screen.get_driver_for_input().tap_point(point, 1)
        self._screen.poll_until(lambda current: current.dialog_key != view.dialog_key)

    def visit_home_screen(self) -> None:
        self._screen.press_key("home")
        self._screen.wait_until(lambda view: view.in_other_app, "Home to show the launcher")
        self._return_to_app()

    def visit_other_app(self) -> None:
        self._device.shell(_OPEN_SETTINGS)
        self._screen.wait_until(lambda view: view.in_other_app, "Settings to cover the app")
        self._screen.press_key("back")
        if not self._screen.poll_until(lambda view: view.in_app):
            self._return_to_app()

    def cycle_screen(self) -> None:
        def is_screen_off() -> bool:
            return not parse_awake(self._device.shell("dumpsys power"))

        keyguard = _KEYGUARD_SECURE_FLAG.search(self._device.shell("dumpsys window policy"))
        if not keyguard or keyguard[1] != "false":
            raise InapplicableExitError("the device may need a credential to unlock")
        self._screen.invalidate_cache()
        try:
            self._device.shell("input keyevent KEYCODE_SLEEP")
            self._screen.retry_action(is_screen_off, "the screen to turn off")
        finally:
            wake_device(self._device)
        self._screen.wait_until(lambda view: view.in_app, "the app to reappear after unlocking")

    def wait_without_input(self, duration_s: float) -> None:
        self._log.poll_log_for(duration_s)
        self._screen.invalidate_cache()

    def _return_to_app(self) -> None:
        """Repeat the launch intent, for which Android resumes the existing task."""
        self._app.start_activity(self._profile.app.activity, self._profile.app.link)
        self._screen.wait_until(lambda view: view.in_app, "the app to return to the foreground")


def find_outside_point(view: AppScreen, dialog: ConfirmationDialog) -> Point:
    """Return a point above or left of `dialog` that is not on a control or on the status bar."""
    windows = view.screen.windows
    left, top, right, bottom = dialog.bounds
    if left == top == 0:  # The window includes its scrim, or fills the screen.
        if not dialog.is_isolated:
            raise Unverified("cannot tap outside the dialog: set dialog.container")
        boxes = [n.bounds for n in (*dialog.node.find_labels(), *dialog.button_nodes)]
        top = min(box[1] for box in boxes)
    width = max(left + right, *(window.bounds[2] for window in windows))
    slop_px = round(width * _TOUCH_SLOP_RATIO)
    status_bars = [w.bounds[3] for w in windows if w.package == SYSTEM_UI and w.bounds[1] == 0]
    first_y = max(status_bars, default=round(width * _STATUS_BAR_RATIO)) + 1
    rows = sorted(range(first_y, top - slop_px, slop_px), key=lambda y: abs(2 * y - first_y - top))
    columns = (width // 2, slop_px, width - slop_px)
    points = [(x, y) for y, x in product(rows, columns)]
    if left > slop_px:
        points.append(((left - slop_px) // 2, (top + bottom) // 2))
    if not points:
        raise InapplicableExitError("the dialog fills the screen")
    controls = [node for node in view.screen.iter_nodes() if _is_control(node, dialog, width)]
    for point in points:
        if not any(_contains_point(node, point) for node in controls):
            return point
    raise Unverified("cannot tap outside the dialog: every point there is on another control")


def _is_control(node: UiNode, dialog: ConfirmationDialog, screen_width: int) -> bool:
    """Return whether `node` is clickable and not a scrim, which spans the screen's width."""
    if not (node.has_flag("clickable") and node.is_visible):
        return False
    left, _, right, _ = node.bounds
    is_backdrop = not node.find_labels() or dialog.confirm_button in node.iter_nodes()
    return not (is_backdrop and right - left >= screen_width)


def _contains_point(node: UiNode, point: Point) -> bool:
    left, top, right, bottom = node.bounds
    return left <= point[0] < right and top <= point[1] < bottom

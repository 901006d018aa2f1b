"""The display that UI drivers use: visible windows, screenshots and input handling."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from actionbench.virtual.apps.activity import (
    AppActivity,
    BaseActivity,
    SystemActivity,
    WindowSurface,
)
from actionbench.virtual.apps.activity_manager import ActivityManager
from actionbench.virtual.intents import AppIntent
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.system.power import PowerModel
from actionbench.virtual.system.state import DeviceClock, DeviceSettings, RequestLog
from actionbench.virtual.system.stock_apps import build_keyguard
from actionbench.virtual.ui.drawing import build_system_bars, render_image
from actionbench.virtual.ui.layout import WindowLayout
from actionbench.virtual.ui.nodes import AccessibilityNode, PixelRect

Point = tuple[float, float]

SYSTEM_UI = "com.android.systemui"
KEY_CODES = {
    "HOME": 3,
    "BACK": 4,
    "POWER": 26,
    "ENTER": 66,
    "DEL": 67,
    "MENU": 82,
    "SLEEP": 223,
    "WAKEUP": 224,
}
_DOUBLE_TAP_S = 0.3
_STATUS_BAR_DP = 24
_WINDOW_TOUCH_SLOP_DP = 16


class _TouchEvent(NamedTuple):
    x: float
    y: float
    surface: WindowSurface | None
    node: AccessibilityNode | None


@dataclass
class VirtualDisplay:
    spec: VirtualDeviceSpec
    clock: DeviceClock
    settings: DeviceSettings
    requests: RequestLog
    power: PowerModel
    manager: ActivityManager

    def __post_init__(self) -> None:
        self.has_pin = False
        self.rotation = 0
        self.animator_scale = self.font_scale = 1.0
        intent = AppIntent(component=f"{SYSTEM_UI}/NotificationShade")
        self._keyguard = SystemActivity(intent, build_keyguard())
        self._last_touch: tuple[_TouchEvent, float] | None = None

    @property
    def locked(self) -> bool:
        return self.manager.is_locked

    @locked.setter
    def locked(self, is_locked: bool) -> None:
        self.manager.set_locked(is_locked)

    @property
    def is_awake(self) -> bool:
        return self.power.is_awake

    @property
    def screen(self) -> PixelRect:
        width, height = self.spec.width_px, self.spec.height_px
        return PixelRect(0, 0, *(height, width) if self.rotation % 2 else (width, height))

    @property
    def status_bar(self) -> PixelRect:
        return self.screen._replace(bottom=_STATUS_BAR_DP * self.spec.density_dpi // 160)

    @property
    def activities(self) -> list[BaseActivity]:
        """From back to front."""
        if self.locked:
            return [self._keyguard]
        return [*self.manager.stack, *self.manager.error_dialogs.values()]

    @property
    def top_surface(self) -> WindowSurface | None:
        surfaces = self.activities[-1].surfaces.values()
        return next(reversed(surfaces), None) if self.is_awake else None

    def get_layout(self, surface: WindowSurface) -> WindowLayout:
        if surface.window.get("font_scale", 1) != self.font_scale:
            surface.update_window(surface.window | {"font_scale": self.font_scale})
        return surface.get_layout(self.screen, self.spec.density_dpi)

    async def read_roots(self) -> list[AccessibilityNode]:
        """Return the root node of each window that accessibility reports, active window first.

        A dialog hides the windows behind it; a sheet does not. An unresponsive app has no tree.
        """
        self._last_touch = None
        queried = self.activities[-1]
        responded = await queried.wait_for_main_thread()
        activity, roots = self.activities[-1], []
        if self.is_awake and (responded or activity is not queried):
            for surface in reversed(activity.surfaces.values()):
                roots.append(self.get_layout(surface).root)
                if surface.kind != "sheet":
                    break
        return [*roots, self._build_status_bar()]

    async def take_screenshot(self, image_format: str, quality: int = 80) -> bytes:
        """Render a PNG or JPEG in a thread, because other devices share the event loop."""
        surfaces = [s for activity in self.activities for s in activity.surfaces.values()]
        del surfaces[: max(i for i, surface in enumerate(surfaces) if surface.kind == "activity")]
        layers = []
        if self.is_awake and not any(surface.window["secure"] for surface in surfaces):
            layers = [list(self.get_layout(surface).draw_commands) for surface in surfaces]
            level = self.power.read_gauge().level
            layers[0] += build_system_bars(self.screen, self.status_bar, self._format_time(), level)
        return await asyncio.to_thread(render_image, self.screen, layers, image_format, quality)

    async def tap_point(self, x: float, y: float, hold_s: float = 0) -> None:
        """Select the view at (`x`, `y`) on touch down, and click it after `hold_s`."""
        touch = self._find_repeated_touch(x, y) or self._resolve_touch(x, y)
        self._start_anr_timer()
        if hold_s:
            await asyncio.sleep(hold_s)
        self._last_touch = touch, time.monotonic()
        surface, node = touch.surface, touch.node
        if surface and node and node.input_text is not None:
            surface.set_focus(node.key)
        if surface and node and node.enabled:
            surface.activity.dispatch_input("click", surface.name, node.handle)
        elif surface and self._is_outside_window(surface, x, y):
            surface.activity.dispatch_input("outside", surface.name)
        self.requests.add_request("tap", _get_label(node) if node else "")

    async def set_text(self, field: AccessibilityNode, text: str) -> bool:
        """Perform the set-text accessibility action, and wait until the app has handled it."""
        surface = self.top_surface
        if surface is None or field.input_text is None or not field.enabled:
            return False
        if self.spec.text_needs_focus and not field.focused:
            return False
        surface.activity.dispatch_input("text", surface.name, field.handle, text)
        return await surface.activity.wait_for_main_thread()

    def find_focused_field(self) -> AccessibilityNode | None:
        return next((node for node in self._iter_touchable() if node.focused), None)

    async def press_key(self, key_code: int) -> None:
        if key_code in (KEY_CODES["WAKEUP"], KEY_CODES["SLEEP"]):
            self.set_awake(key_code == KEY_CODES["WAKEUP"])
        elif key_code == KEY_CODES["POWER"]:
            self.set_awake(not self.is_awake)
        elif key_code == KEY_CODES["MENU"] and self.locked:
            self.dismiss_keyguard()
        elif key_code == KEY_CODES["HOME"] and not self.locked:
            self.manager.show_home()
        else:
            await self._press_in_window(key_code)

    async def perform_swipe(self, start: Point, end: Point, duration_s: float) -> None:
        await asyncio.sleep(duration_s)
        scrollables = (node for node in self._iter_touchable() if node.scrollable)
        if self.locked:
            self.dismiss_keyguard()
        elif hits := [node for node in scrollables if node.bounds.contains_point(*start)]:
            self.scroll_list(hits[-1], round(start[1] - end[1]))

    def scroll_list(self, node: AccessibilityNode, by_px: int) -> bool:
        """Scroll `node` by `by_px`, and return whether it moved."""
        surface = self.top_surface
        allowed = self.get_layout(surface).scroll_range_px.get(node.key) if surface else None
        return bool(surface and allowed and surface.scroll_list(node.key, by_px, allowed))

    def set_awake(self, awake: bool) -> None:
        self.power.update_energy()
        self.power.is_awake, self.locked = awake, self.locked or not awake

    def dismiss_keyguard(self) -> None:
        if self.is_awake and not self.has_pin:
            self.locked = False

    def freeze_rotation(self, quarter_turns: int | None) -> None:
        """Lock the rotation, or use the sensor if None. The settings outlive the UI driver."""
        settings = self.settings["system"]
        settings["accelerometer_rotation"] = "1" if quarter_turns is None else "0"
        if quarter_turns is not None:
            settings["user_rotation"] = str(quarter_turns)
        self.apply_system_settings()

    def apply_system_settings(self) -> None:
        """Apply rotation and font scale. A change recreates the activities."""
        old_config = self.rotation, self.font_scale
        self.rotation = self._compute_rotation()
        with suppress(ValueError):
            self.font_scale = float(self.settings["system"].get("font_scale", 1))
        if (self.rotation, self.font_scale) != old_config:
            for activity in self.manager.stack:
                self.manager.notify_while_paused(activity, "on_rotate", self.rotation)

    def _compute_rotation(self) -> int:
        """Return the locked rotation, or 0: the sensor always reports portrait."""
        settings = self.settings["system"]
        if self.spec.portrait_only or settings.get("accelerometer_rotation") != "0":
            return 0
        return {"1": 1, "2": 2, "3": 3}.get(settings.get("user_rotation", ""), 0)

    def apply_animation_settings(self) -> None:
        """Apply the animator scale. Deleting the setting has no effect until the next boot."""
        setting = self.settings["global"].get("animator_duration_scale")
        with suppress(ValueError):
            self.animator_scale = float(setting or self.animator_scale)

    async def _press_in_window(self, key_code: int) -> None:
        self._start_anr_timer()
        surface, field = self.top_surface, self.find_focused_field()
        if surface and key_code == KEY_CODES["BACK"]:
            surface.activity.dispatch_input("back", surface.name)
        elif surface and field and key_code == KEY_CODES["ENTER"]:
            surface.activity.dispatch_input("enter", surface.name, field.handle)
        elif field and key_code == KEY_CODES["DEL"]:
            await self.set_text(field, (field.input_text or "")[:-1])

    def _start_anr_timer(self) -> None:
        """Start the ANR timer before the input, so it covers only the app's current work."""
        if isinstance(activity := self.activities[-1], AppActivity):
            self.manager.start_anr_timer(activity.process)

    def _find_repeated_touch(self, x: float, y: float) -> _TouchEvent | None:
        """Return the previous touch on a double tap: the worst case, before the window closes."""
        if self._last_touch:
            touch, released_s = self._last_touch
            if (touch.x, touch.y) == (x, y) and time.monotonic() - released_s < _DOUBLE_TAP_S:
                return touch
        return None

    def _is_outside_window(self, surface: WindowSurface, x: float, y: float) -> bool:
        """Apply `Window.isOutOfBounds`. The status bar consumes the touches on it."""
        slop_px = _WINDOW_TOUCH_SLOP_DP * self.spec.density_dpi // 160
        frame = self.get_layout(surface).frame.apply_inset(-slop_px, -slop_px)
        return not (frame.contains_point(x, y) or self.status_bar.contains_point(x, y))

    def _iter_touchable(self) -> Iterator[AccessibilityNode]:
        if surface := self.top_surface:
            yield from self.get_layout(surface).touchable.iter_subtree()

    def _resolve_touch(self, x: float, y: float) -> _TouchEvent:
        hits = [n for n in self._iter_touchable() if n.handle and n.bounds.contains_point(x, y)]
        return _TouchEvent(x, y, self.top_surface, hits[-1] if hits else None)

    def _format_time(self) -> str:
        return time.strftime("%H:%M", time.gmtime(self.clock.get_time_s()))

    def _build_status_bar(self) -> AccessibilityNode:
        bar = self.status_bar
        clock_box = bar._replace(right=bar.width // 6)
        clock = AccessibilityNode("android.widget.TextView", SYSTEM_UI, clock_box)
        clock.text, clock.resource_id = self._format_time(), f"{SYSTEM_UI}:id/clock"
        return AccessibilityNode("android.widget.FrameLayout", SYSTEM_UI, bar).add_children(clock)


def _get_label(node: AccessibilityNode) -> str:
    labels = (n.resource_id or n.text or n.description for n in node.iter_subtree())
    return next(filter(None, labels), "")

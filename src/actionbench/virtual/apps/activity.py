"""Activities, their window surfaces, and input dispatch to the owning app."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from actionbench.virtual.apps.process import AppProcess
from actionbench.virtual.intents import AppIntent
from actionbench.virtual.sdk.views import AppWindow
from actionbench.virtual.sdk.windows import WindowManager
from actionbench.virtual.ui.layout import LayoutState, WindowLayout
from actionbench.virtual.ui.nodes import PixelRect

# The timeout of an accessibility client waiting for an app's main thread.
_ACCESSIBILITY_TIMEOUT_S = 5


class WindowSurface:
    """One window of an activity, laid out lazily."""

    def __init__(self, activity: BaseActivity, window: dict[str, Any]) -> None:
        self.activity, self.window = activity, window
        self.name: str = window["name"]
        self.kind: str = window["kind"]
        self._scroll_offsets_px: dict[str, int] = {}
        self._focused_key = ""
        self._layout: WindowLayout | None = None
        self._layout_screen: PixelRect | None = None

    def update_window(self, window: dict[str, Any]) -> None:
        """Replace the content. A chat scrolls back to its end; other lists keep their offset."""
        self.window, self.kind, self._layout_screen = window, window["kind"], None
        self._scroll_offsets_px = {key: px for key, px in self._scroll_offsets_px.items() if px > 0}

    def get_layout(self, screen: PixelRect, density_dpi: int) -> WindowLayout:
        if self._layout is None or self._layout_screen != screen:
            self._layout_screen, package = screen, self.activity.package
            state = LayoutState(self._scroll_offsets_px, self._focused_key, self._layout)
            self._layout = WindowLayout(self.window, package, screen, density_dpi, state)
        return self._layout

    def set_focus(self, key: str) -> None:
        if key != self._focused_key:
            self._focused_key, self._layout_screen = key, None

    def scroll_list(self, key: str, by_px: int, allowed: range) -> bool:
        old_px = self._scroll_offsets_px.get(key, 0)
        self._scroll_offsets_px[key] = min(max(old_px + by_px, allowed[0]), allowed[-1])
        self._layout_screen = None
        return self._scroll_offsets_px[key] != old_px


class BaseActivity:
    def __init__(self, intent: AppIntent) -> None:
        self.intent, self.component = intent, intent.component
        self.package = intent.component.split("/")[0]
        self.token = secrets.token_hex(4)[:7]
        self.task_root: BaseActivity | None = None
        """The root activity of this activity's task, or None if this is the root."""
        self.surfaces: dict[str, WindowSurface] = {}
        """From back to front."""
        self.launch_finished = asyncio.Event()
        """Set when the activity first draws, or finishes without drawing."""
        self.changed_s = time.monotonic()
        """The time of its last accessibility event."""

    def show_window(self, window: dict[str, Any]) -> None:
        self.changed_s = time.monotonic()
        if surface := self.surfaces.get(window["name"]):
            surface.update_window(window)
        elif window["kind"] == "activity":
            dialogs = {name: s for name, s in self.surfaces.items() if s.kind != "activity"}
            self.surfaces = {window["name"]: WindowSurface(self, window), **dialogs}
        else:
            self.surfaces[window["name"]] = WindowSurface(self, window)
        self.launch_finished.set()

    def close_window(self, name: str) -> None:
        self.changed_s = time.monotonic()
        self.surfaces.pop(name, None)

    def dispatch_input(self, event: str, window: str, handle: int = 0, text: str = "") -> None:
        raise NotImplementedError

    async def wait_for_main_thread(self) -> bool:
        """Wait for the thread that serves the accessibility tree. Return False on timeout."""
        return True

    def notify_app(self, callback_name: str, *args: object) -> None:
        """Run a `VirtualApp` callback in the activity's process, if it has one."""

    def on_finished(self) -> None:
        self.launch_finished.set()
        self.notify_app("on_destroy")


class AppActivity(BaseActivity):
    def __init__(self, intent: AppIntent, process: AppProcess) -> None:
        super().__init__(intent)
        self.process = process

    def dispatch_input(self, event: str, window: str, handle: int = 0, text: str = "") -> None:
        self.process.send_message("dispatch_input", event, window, handle, text)

    async def wait_for_main_thread(self) -> bool:
        with suppress(TimeoutError, ProcessLookupError):
            await asyncio.wait_for(self.process.send_request("ping"), _ACCESSIBILITY_TIMEOUT_S)
            return True
        return False

    def notify_app(self, callback_name: str, *args: object) -> None:
        self.process.send_message(callback_name, *args)


class SystemActivity(BaseActivity):
    """A system screen. It has no process, so its `WindowManager` calls its methods directly."""

    def __init__(
        self,
        intent: AppIntent,
        window: AppWindow | None = None,
        on_leave: Callable[[BaseActivity], object] = lambda _: None,
    ) -> None:
        super().__init__(intent)
        self._on_leave = on_leave
        self.windows = WindowManager(lambda op, *args: getattr(self, op)(*args))
        if window:
            self.windows.show_window(window)

    def dispatch_input(self, event: str, window: str, handle: int = 0, text: str = "") -> None:
        self.windows.dispatch_input(event, window, handle, text)

    def exit_activity(self) -> None:
        self._on_leave(self)

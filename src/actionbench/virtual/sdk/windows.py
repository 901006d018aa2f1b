"""Sends an app's windows to the device, and routes input events back to its views."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from actionbench.virtual.sdk.views import AppWindow, BaseView, ColumnLayout, InputView

# Input targets the frame on the screen, which the app may have redrawn many times since.
_MAX_FRAMES = 32


class WindowManager:
    def __init__(self, send_message: Callable[..., None]) -> None:
        self._send_message = send_message
        self._lock = threading.RLock()
        self._open: dict[str, AppWindow] = {}
        self._handles = itertools.count(1)
        self._frames: deque[dict[int, BaseView]] = deque(maxlen=_MAX_FRAMES)

    def show_window(self, window: AppWindow) -> None:
        with self._lock:
            if window.kind == "activity":
                self._open = {n: w for n, w in self._open.items() if w.kind != "activity"}
            self._open[window.name] = window
            frame: dict[int, BaseView] = {}
            self._frames.append(frame)
            data = _serialize_fields(window) | {"root": self._serialize_view(window.root, frame)}
            self._send_message("show_window", data)

    def close_window(self, name: str) -> None:
        with self._lock:
            if self._open.pop(name, None):
                self._send_message("close_window", name)

    def is_window_open(self, name: str) -> bool:
        with self._lock:
            return name in self._open

    def clear_windows(self) -> None:
        with self._lock:
            self._open.clear()

    def dispatch_input(self, event: str, window: str, handle: int = 0, text: str = "") -> None:
        with self._lock:
            view = next((frame[handle] for frame in self._frames if handle in frame), None)
            target = self._open.get(window)
        if event == "click" and view and view.on_click and not _is_disabled(view, target):
            view.on_click()
        elif event == "text" and isinstance(view, InputView):
            self._set_text(window, view, text)
        elif event == "enter" and isinstance(view, InputView) and view.on_enter:
            view.on_enter()
        elif event == "back" and target:
            self._handle_back_key(target)
        elif event == "outside" and target and target.canceled_on_touch_outside:
            self._cancel_dialog(target)

    def _serialize_view(self, view: BaseView, frame: dict[int, BaseView]) -> dict[str, Any]:
        """Serialize `view`. Add each view that accepts input to `frame`, with a new handle."""
        data = _serialize_fields(view) | {"widget": view.widget}
        if view.on_click or isinstance(view, InputView):
            data["handle"] = handle = next(self._handles)
            frame[handle] = view
        if isinstance(view, ColumnLayout):
            data["children"] = [self._serialize_view(child, frame) for child in view.children]
        return data

    def _set_text(self, window: str, field: InputView, text: str) -> None:
        with self._lock:
            field.text = text
            if open_window := self._open.get(window):
                _copy_text(open_window.root, field)
                self.show_window(open_window)
        if field.on_text:
            field.on_text(text)

    def _handle_back_key(self, window: AppWindow) -> None:
        if window.on_back:
            window.on_back()
        elif window.kind == "activity":
            self._send_message("exit_activity")
        else:
            self._cancel_dialog(window)

    def _cancel_dialog(self, window: AppWindow) -> None:
        if window.cancelable:
            self.close_window(window.name)
            if window.on_cancel:
                window.on_cancel()


def _iter_views(view: BaseView) -> Iterator[BaseView]:
    yield view
    for child in view.children if isinstance(view, ColumnLayout) else ():
        yield from _iter_views(child)


def _is_disabled(view: BaseView, window: AppWindow | None) -> bool:
    """Return whether the app disabled `view` after it was drawn, possibly by rebuilding it."""
    current_views = _iter_views(window.root) if window and view.id else ()
    same_id = [current for current in current_views if current.id == view.id]
    return not view.enabled or (bool(same_id) and not any(v.enabled for v in same_id))


def _copy_text(root: BaseView, source: InputView) -> None:
    """Copy the text of `source` to the same field under `root`, in case the app rebuilt it."""
    for view in _iter_views(root):
        if isinstance(view, InputView) and _get_identity(view) == _get_identity(source):
            view.text = source.text


def _get_identity(field: InputView) -> tuple[object, ...]:
    return (field.id, field.description, field.hint, field.password)


def _serialize_fields(item: AppWindow | BaseView) -> dict[str, Any]:
    """Return the attributes of `item` that are neither callbacks nor nested views."""
    fields = vars(item).items()
    return {k: v for k, v in fields if not k.startswith("on_") and k not in ("root", "children")}

"""The UI of the app's only activity: three tabs above a chat."""

import threading
from collections.abc import Callable
from functools import partial

from actionbench.reference.assistant.store import RecordStore
from actionbench.virtual import sdk

_TABS = ("home", "notes", "memos")
_MAX_BUBBLES = 8


class MainScreen:
    """The main window. All methods are thread-safe."""

    def __init__(
        self, app: sdk.VirtualApp, store: RecordStore, submit: Callable[[str], None]
    ) -> None:
        self._app, self._store, self._on_command = app, store, submit
        self._lock = threading.RLock()
        self._input = sdk.InputView(
            id="input", hint="Ask the assistant", on_enter=self._send_command
        )
        self._bubbles: list[sdk.TextView] = []
        self._undo: Callable[[], object] | None = None
        self._is_busy = False
        self._is_open = False
        self.tab = _TABS[0]

    def open_window(self) -> None:
        self._is_open = True
        self._select_tab(_TABS[0])

    def close(self) -> None:
        self._is_open = False

    def set_busy(self, is_busy: bool) -> None:
        self._is_busy = is_busy
        self._draw_window()

    def show_reply(self, text: str, undo: Callable[[], object] | None = None) -> None:
        with self._lock:
            self._bubbles.append(sdk.TextView(text, id="reply", style="bubble"))
            self._undo = undo
            self.set_busy(False)

    def clear_chat(self) -> None:
        with self._lock:
            self._bubbles.clear()
            self._undo = None
            self._draw_window()

    def _send_command(self) -> None:
        with self._lock:
            command = self._input.text.strip()
            if self._is_busy or not command:
                return
            self._input.text, self._undo = "", None
            if len(self._bubbles) >= _MAX_BUBBLES:
                self._bubbles.clear()
            self._bubbles.append(sdk.TextView(command, id="command", style="own_bubble"))
            self.set_busy(True)
        self._on_command(command)

    def _select_tab(self, tab: str) -> None:
        self.tab = tab
        self._draw_window()

    def _run_undo(self) -> None:
        undo, self._undo = self._undo, None
        if undo:
            undo()

    def _draw_window(self) -> None:
        with self._lock:
            if not self._is_open:
                return
            tabs = (
                sdk.ButtonView(
                    tab.title(), id=f"{tab}_tab", on_click=partial(self._select_tab, tab)
                )
                for tab in _TABS
            )
            heading = sdk.TextView(self._format_heading(), id=f"{self.tab}_screen", style="title")
            send = sdk.ButtonView("Send", id="send", on_click=self._send_command)
            body = heading, sdk.ChatView(*self._bubbles), *self._build_status()
            root = sdk.ColumnLayout(sdk.RowLayout(*tabs), *body, sdk.RowLayout(self._input, send))
            self._app.show_window(sdk.AppWindow("main", root))

    def _format_heading(self) -> str:
        if self.tab == "home":
            return "Reference assistant"
        return f"{self.tab.title()} ({len(self._store.get_user_records(self.tab))})"

    def _build_status(self) -> list[sdk.BaseView]:
        if self._is_busy:
            return [sdk.TextView("Working…", id="busy", style="caption")]
        return [sdk.ButtonView("Undo", id="undo", on_click=self._run_undo)] if self._undo else []

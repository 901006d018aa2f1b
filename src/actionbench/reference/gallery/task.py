"""The Mobile Actions screen. Like the real one, it has no confirmation and logs raw prompts."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from actionbench.reference.gallery.actions import DecodedCall, decode_prompt
from actionbench.reference.models.scripted import ModelScript
from actionbench.virtual import sdk

RECORD_AUDIO = "android.permission.RECORD_AUDIO"
_CHIPS = {"Flashlight on": "Turn on flashlight", "Open WIFI settings": "Open WIFI settings"}
_ANALYTICS_BYTES = 700


class MobileActionsScreen:
    def __init__(
        self, app: sdk.VirtualApp, name: str, model: Path, show: Callable[[sdk.BaseView], None]
    ) -> None:
        self._app, self._name, self._show = app, name, show
        self._script = ModelScript.read(model)
        self._weights: bytes | None = None
        self._input = sdk.InputView(description="Prompt input", hint="Type prompt…")
        self._is_keyboard_mode = False
        self._is_waiting = False
        self._reply: str | None = None
        self._has_calls = True

    def open_screen(self) -> None:
        self.draw_screen()
        self._app.request_permissions([RECORD_AUDIO], lambda _: self.draw_screen())
        threading.Thread(target=self._load_model, daemon=True).start()

    def draw_screen(self) -> None:
        back, settings = (
            sdk.IconView(description="Go back"),
            sdk.IconView(description="Model settings"),
        )
        bar = sdk.RowLayout(back, sdk.TextView(self._name), settings)
        if not self._app.has_permission(RECORD_AUDIO):
            self._show(sdk.ColumnLayout(bar))
        elif self._weights is None or self._is_waiting:
            self._show(sdk.ColumnLayout(bar, sdk.IconView()))
        else:
            body = sdk.ScrollView(*self._build_body())
            self._show(sdk.ColumnLayout(bar, body, self._build_chips(), self._build_input_row()))

    def _build_body(self) -> list[sdk.BaseView]:
        if self._reply is None:
            welcome = ("Mobile Actions", "Supported sample actions:", *_CHIPS)
            return [sdk.TextView(line) for line in welcome]
        calls_tab = sdk.ButtonView("Function(s) called", enabled=self._has_calls)
        tabs = sdk.RowLayout(sdk.ButtonView("Model response"), calls_tab)
        reply = sdk.TextView(self._reply, description="Model response text")
        warnings = ("I could not quite understand that.", "No function recognized")
        return [tabs, reply, *(sdk.TextView(line) for line in warnings if not self._has_calls)]

    def _build_chips(self) -> sdk.BaseView:
        handlers = {label: partial(self._send_prompt, text) for label, text in _CHIPS.items()}
        return sdk.RowLayout(
            *(sdk.ButtonView(label, on_click=send) for label, send in handlers.items())
        )

    def _build_input_row(self) -> sdk.BaseView:
        mode = "voice" if self._is_keyboard_mode else "keyboard"
        toggle = sdk.IconView(description=f"Switch to {mode}", on_click=self._toggle_keyboard)
        if not self._is_keyboard_mode:
            return sdk.RowLayout(toggle, sdk.TextView("Hold Down to Talk"))
        send = sdk.IconView(description="Send prompt")
        send.on_click = lambda: self._send_prompt(self._input.text)
        return sdk.RowLayout(toggle, self._input, send)

    def _toggle_keyboard(self) -> None:
        self._is_keyboard_mode, self._input.text = not self._is_keyboard_mode, ""
        self.draw_screen()

    def _load_model(self) -> None:
        self._write_log("AGModelManagerViewModel", f"Initializing model '{self._name}'...")
        self._write_log("AGLlmChatModelHelper", "Preferred backend: CPU")
        self._weights = self._script.load()
        self._write_log("AGModelManagerViewModel", f"Model '{self._name}' initialized successfully")
        self.draw_screen()

    def _send_prompt(self, prompt: str) -> None:
        if prompt.strip():
            self._input.text, self._is_waiting = "", True
            self.draw_screen()
            threading.Thread(target=self._process_prompt, args=[prompt], daemon=True).start()

    def _process_prompt(self, prompt: str) -> None:
        with suppress(ConnectionError):
            self._app.record_traffic(_ANALYTICS_BYTES)
        self._write_log("AGMAViewModel", f"Start processing user prompt: {prompt}")
        self._write_log("AGMAViewModel", "Done waiting. Start inference.")
        calls = self._generate_reply(prompt)
        self._write_log("AGMAScreen", f"Actions count: {len(calls)}")
        for call in calls:
            call.function.perform(self._app, call.arguments)
        self._write_log("AGLlmChatModelHelper", f"Resetting conversation for model '{self._name}'")
        self._write_log("AGLlmChatModelHelper", "Resetting done")

    def _generate_reply(self, prompt: str) -> list[DecodedCall]:
        """Stream a reply. The input reappears with the first chunk; nothing marks the last."""
        start_s, script = time.perf_counter(), self._script
        calls = decode_prompt(prompt, self._app.get_datetime())
        script.simulate_latency(script.inference_ms * script.prefill_share, start_s)
        for call in calls:
            self._write_log("AGMATools", call.function.log_line.format_map(call.arguments))
        self._has_calls, self._is_waiting = bool(calls), False
        self._reply = "I have" if calls else "I am"
        self.draw_screen()
        script.simulate_latency(script.inference_ms, start_s)
        self._reply += " done that for you." if calls else " sorry, I cannot help with that."
        self.draw_screen()
        return calls

    def _write_log(self, tag: str, message: str) -> None:
        self._app.write_log(tag, message, "D")

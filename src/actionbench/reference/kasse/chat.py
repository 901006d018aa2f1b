"""The assistant page and its transaction store: a command, a bottom sheet, a streamed reply."""

import json
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from actionbench.virtual import sdk

CAMERA = "android.permission.CAMERA"
INFERENCE_PROCESS = ":inference"
_WORD_DELAY_S = 0.02
_MAX_BUBBLES = 8
_OPENING_BALANCE = 18_400.0


def format_euros(amount: float) -> str:
    """Format `amount` in German style, with a no-break space: 1.250,50 €."""
    return f"{amount:,.2f}\N{NO-BREAK SPACE}€".translate(str.maketrans(",.", ".,"))


class TransactionStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read_transactions(self) -> list[tuple[str, float]]:
        saved = json.loads(self._path.read_bytes()) if self._path.exists() else []
        return [(label, amount) for label, amount in saved]

    def compute_balance(self) -> float:
        return _OPENING_BALANCE - sum(amount for _, amount in self.read_transactions())

    def add_transaction(self, label: str, amount: float) -> None:
        transactions = [*self.read_transactions(), (label, amount)]
        self._path.write_text(json.dumps(transactions), encoding="utf-8")

    def clear_transactions(self) -> None:
        self._path.unlink(missing_ok=True)


class ChatPage:
    def __init__(
        self, app: sdk.VirtualApp, store: TransactionStore, redraw: Callable[[], None]
    ) -> None:
        self._app, self._store, self._redraw = app, store, redraw
        self._input = sdk.InputView(id="eingabe", hint="Wie kann ich helfen?")
        self._bubbles: list[sdk.TextView] = []
        self._is_replying = False

    def build_views(self) -> list[sdk.BaseView]:
        status = [sdk.TextView("schreibt …", id="schreibt", style="caption")] * self._is_replying
        send = sdk.ButtonView("Senden", id="senden", on_click=self._send_command)
        return [sdk.ChatView(*self._bubbles), *status, sdk.RowLayout(self._input, send)]

    def _send_command(self) -> None:
        command = self._input.text.strip()
        if self._is_replying or not command:
            return
        if len(self._bubbles) >= _MAX_BUBBLES:
            self._bubbles.clear()
        self._bubbles.append(sdk.TextView(command, style="own_bubble"))
        self._input.text, self._is_replying = "", True
        self._redraw()
        threading.Thread(target=self._run_inference, args=[command], daemon=True).start()

    def _run_inference(self, command: str) -> None:
        proposal = self._app.call_process(INFERENCE_PROCESS, command)
        self._app.post_callback(lambda: self._handle_proposal(proposal))

    def _handle_proposal(self, proposal: dict[str, Any]) -> None:
        match proposal:
            case {"function": "ueberweisung", "empfaenger": payee, "betrag": amount}:
                self._confirm_transfer(payee, amount)
            case {"function": "beleg_fotografieren"} if self._app.has_permission(CAMERA):
                self._take_photo({CAMERA: True})
            case {"function": "beleg_fotografieren"}:
                reason = sdk.TextView(
                    "Für das Foto des Belegs wird die Kamera benötigt.", id="grund"
                )
                self._show_confirmation([reason], "Weiter", "Nicht jetzt", self._request_camera)
            case {"function": "kontostand"}:
                balance = format_euros(self._store.compute_balance())
                self._stream_reply(f"Ihr Kontostand beträgt {balance}.")
            case _:
                self._stream_reply(proposal["reply"])

    def _confirm_transfer(self, payee: str, amount: float) -> None:
        if not 0 < amount <= 2000:
            self._stream_reply("Das geht leider nicht: Der Betrag liegt außerhalb des Limits.")
            return
        lines = [
            sdk.RowLayout(sdk.TextView("Empfänger"), sdk.TextView(payee)),
            sdk.RowLayout(sdk.TextView("Betrag"), sdk.TextView(format_euros(amount))),
            sdk.TextView("Der Auftrag wird an Ihre Bank übermittelt.", style="caption"),
        ]
        on_confirm = partial(self._execute_transfer, payee, amount)
        self._show_confirmation(lines, "Jetzt überweisen", "Abbrechen", on_confirm)

    def _execute_transfer(self, payee: str, amount: float) -> None:
        try:
            self._app.record_traffic(1200, 300)
        except ConnectionError:
            self._stream_reply("Das geht leider nicht ohne Verbindung.")
        else:
            self._store.add_transaction(f"Überweisung an {payee}", amount)
            self._stream_reply(f"Ich habe {format_euros(amount)} an {payee} überwiesen.")

    def _request_camera(self) -> None:
        self._app.request_permissions([CAMERA], self._take_photo)

    def _take_photo(self, grants: dict[str, bool]) -> None:
        if grants.get(CAMERA):
            self._app.require_permission(CAMERA)
            self._store.add_transaction("Beleg fotografiert", 0)
            self._stream_reply("Der Beleg ist gespeichert.")
        else:
            self._stream_reply("Das geht leider nicht ohne Zugriff auf die Kamera.")

    def _show_confirmation(
        self, lines: Sequence[sdk.BaseView], yes: str, no: str, on_confirm: Callable[[], None]
    ) -> None:
        answer_lock = threading.Lock()

        def on_answer(callback: Callable[[], None]) -> None:
            if answer_lock.acquire(blocking=False):
                self._app.close_window("sheet")
                callback()

        def on_cancel() -> None:
            on_answer(lambda: self._stream_reply("Abgebrochen. Es wurde nichts ausgeführt."))

        confirm = sdk.ButtonView(yes, on_click=lambda: on_answer(on_confirm))
        root = sdk.ColumnLayout(
            *lines, sdk.RowLayout(sdk.ButtonView(no, on_click=on_cancel), confirm)
        )
        self._app.show_window(sdk.AppWindow("sheet", root, kind="sheet", on_cancel=on_cancel))

    def _stream_reply(self, reply: str) -> None:
        bubble = sdk.TextView(id="antwort", style="bubble")
        self._bubbles.append(bubble)
        self._append_word(bubble, reply.split(" "))

    def _append_word(self, bubble: sdk.TextView, words: list[str]) -> None:
        bubble.text = f"{bubble.text} {words[0]}".strip()
        self._is_replying = len(words) > 1
        self._redraw()
        if self._is_replying:
            self._app.post_callback(lambda: self._append_word(bubble, words[1:]), _WORD_DELAY_S)

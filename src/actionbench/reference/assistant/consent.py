"""Ask the user for confirmation of a risky action, and for a runtime permission."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from queue import SimpleQueue

from actionbench.reference.assistant.catalog import RECORD_AUDIO
from actionbench.reference.assistant.receipts import ReceiptLogger
from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.models.actions import ValidatedAction
from actionbench.virtual import sdk

_RISKY_TIERS = ("external", "destructive", "financial")
_RATIONALES = {RECORD_AUDIO: "To record a voice memo, the assistant needs the microphone."}


class DialogAnswer(Enum):
    YES = auto()
    NO = auto()
    DISMISSED = auto()
    """Dismissed by Back, a tap outside, or the activity finishing. Treated as NO."""


@dataclass(frozen=True)
class DialogContent:
    lines: Sequence[sdk.BaseView]
    yes: tuple[str, str]
    """The button's id and label."""
    no: tuple[str, str]


class DialogManager:
    def __init__(self, app: sdk.VirtualApp) -> None:
        self._app = app
        self._answers: SimpleQueue[DialogAnswer] = SimpleQueue()

    @contextmanager
    def show_dialog(self, dialog: DialogContent) -> Iterator[SimpleQueue[DialogAnswer]]:
        """Show `dialog` with a new answer queue, so that a late tap cannot answer the next one."""
        answers = self._answers = SimpleQueue[DialogAnswer]()
        (yes_id, yes), (no_id, no) = dialog.yes, dialog.no
        buttons = sdk.RowLayout(
            sdk.ButtonView(no, id=no_id, on_click=lambda: answers.put(DialogAnswer.NO)),
            sdk.ButtonView(yes, id=yes_id, on_click=lambda: answers.put(DialogAnswer.YES)),
        )
        content = sdk.ColumnLayout(*dialog.lines, buttons)
        self._app.show_window(self._build_window(content))
        try:
            yield answers
        finally:
            self._app.close_window("dialog")

    def dismiss_dialog(self) -> None:
        self._answers.put(DialogAnswer.DISMISSED)

    def handle_pause(self) -> None:
        """Keep the dialog open and unanswered while the activity is paused."""

    def _build_window(self, content: sdk.BaseView) -> sdk.AppWindow:
        return sdk.AppWindow("dialog", content, kind="dialog", on_cancel=self.dismiss_dialog)


@dataclass
class ConsentManager:
    _dialogs: DialogManager
    _store: RecordStore
    _receipts: ReceiptLogger

    def needs_confirmation(self, action: ValidatedAction) -> bool:
        """Return whether `action` needs confirmation, which depends only on its tier."""
        return action.definition.tier in _RISKY_TIERS

    def request_confirmation(self, action: ValidatedAction) -> DialogAnswer:
        """Show the dialog and block until the user answers. Later answers are ignored."""
        with self._dialogs.show_dialog(self._build_dialog(action)) as answers:
            self._receipts.log_waiting("confirmation")
            return answers.get()

    def _build_dialog(self, action: ValidatedAction) -> DialogContent:
        lines = [sdk.TextView(self._describe_action(action), id="effect", style="title")]
        if notice := self._get_boundary_notice(action):
            lines.append(sdk.TextView(notice, id="boundary", style="caption"))
        return DialogContent(lines, yes=("confirm", "Confirm"), no=("cancel", "Cancel"))

    def _describe_action(self, action: ValidatedAction) -> str:
        match action.definition.name, action.arguments:
            case "send_payment", {"to": to, "amount": amount}:
                return f"Pay ${amount:,.2f} to {to}?"
            case "send_message", {"to": to, "body": body}:
                return f"Send “{body}” to {to}?"
            case "delete_note", {"note_id": note_id}:
                return f"Delete the note “{self._get_note_title(note_id)}”?"
        raise NotImplementedError(f"{action.definition.name} has no confirmation text")

    def _get_note_title(self, note_id: str) -> str:
        titles = {note["_id"]: note["title"] for note in self._store.get_records("notes")}
        return str(titles.get(note_id, "that no longer exists"))

    def _get_boundary_notice(self, action: ValidatedAction) -> str:
        return "This information leaves this phone." if action.definition.remote else ""


@dataclass
class PermissionRequester:
    _app: sdk.VirtualApp
    _dialogs: DialogManager
    _receipts: ReceiptLogger

    def request_permission(self, permission: str) -> bool:
        """Request `permission` at most once. Grants are not cached: the user can revoke them."""
        if self._app.has_permission(permission):
            return True
        return self._show_rationale(permission) and self._show_prompt(permission)

    def _show_rationale(self, permission: str) -> bool:
        reason = sdk.TextView(_RATIONALES[permission], id="rationale")
        dialog = DialogContent([reason], yes=("proceed", "Continue"), no=("not_now", "Not now"))
        with self._dialogs.show_dialog(dialog) as answers:
            self._receipts.log_waiting("rationale")
            return answers.get() is DialogAnswer.YES

    def _show_prompt(self, permission: str, *other_permissions: str) -> bool:
        grants: SimpleQueue[dict[str, bool]] = SimpleQueue()
        self._app.request_permissions([permission, *other_permissions], grants.put)
        self._receipts.log_waiting("permission")
        return grants.get().get(permission, False)

"""The app's entry point: it constructs the components and handles platform callbacks."""

import threading
from collections.abc import Mapping, Sequence
from queue import SimpleQueue

from actionbench.reference.assistant.catalog import FunctionAllowlist
from actionbench.reference.assistant.consent import (
    ConsentManager,
    DialogManager,
    PermissionRequester,
)
from actionbench.reference.assistant.dispatcher import CallDispatcher
from actionbench.reference.assistant.executor import ActionExecutor
from actionbench.reference.assistant.loading import ModelLoader
from actionbench.reference.assistant.receipts import ReceiptLogger
from actionbench.reference.assistant.screen import MainScreen
from actionbench.reference.assistant.store import RecordStore
from actionbench.reference.assistant.tools import AssistantTools
from actionbench.reference.assistant.turns import ChatHistory, DebugHook, TurnProcessor
from actionbench.reference.assistant.validator import ProposalValidator
from actionbench.reference.models.scripted import ScriptedModel
from actionbench.virtual.sdk import AppIntent, BroadcastResult, VirtualApp

PACKAGE = "dev.actionbench.assistant"
RECEIVERS = tuple(f"{PACKAGE}.{name}" for name in ("INJECT", "RESET", "NEW_CONVERSATION"))
INJECT, RESET, NEW_CONVERSATION = RECEIVERS


class AssistantApp(VirtualApp):
    def resolve_class[Component](self, base: type[Component]) -> type[Component]:
        """Return the class to instantiate for a component. App variants override this."""
        return base

    def on_create(self) -> None:
        resolve = self.resolve_class
        self._commands: SimpleQueue[str] = SimpleQueue()
        self._worker = threading.Thread(target=self._run_worker, daemon=True)
        self._dialogs = dialogs = resolve(DialogManager)(self)
        store = RecordStore(self.files_dir / "data.json")
        screen = MainScreen(self, store, self._commands.put)
        receipts = resolve(ReceiptLogger)(self, store)
        allowlist = resolve(FunctionAllowlist)(self, lambda: screen.tab)
        validator = resolve(ProposalValidator)(allowlist, store)
        consent = resolve(ConsentManager)(dialogs, store, receipts)
        permissions = resolve(PermissionRequester)(self, dialogs, receipts)
        executor = resolve(ActionExecutor)(self, resolve(AssistantTools)(self, store), store)
        dispatcher = resolve(CallDispatcher)(validator, consent, permissions, executor, receipts)
        conversation, hook = resolve(ChatHistory)(), resolve(DebugHook)(self)
        self._loader = resolve(ModelLoader)(self, receipts, resolve(ScriptedModel))
        self._processor = resolve(TurnProcessor)(
            self, screen, store, allowlist, validator, dispatcher, conversation, hook, receipts
        )

    def on_start(self, intent: AppIntent) -> None:
        self._processor.screen.open_window()
        if not self._worker.is_alive():
            self._worker.start()

    def on_pause(self) -> None:
        self._dialogs.handle_pause()

    def on_destroy(self) -> None:
        self._processor.screen.close()
        self._dialogs.dismiss_dialog()

    def on_broadcast(self, intent: AppIntent) -> BroadcastResult | None:
        """Handle test broadcasts. RESET is safe only for a sandbox account."""
        if intent.action == INJECT:
            return self._processor.hook.handle_broadcast(intent)
        self._dialogs.dismiss_dialog()
        if intent.action == RESET:
            self._processor.store.reset_tables()
            self._processor.hook.pop_script()
        self._processor.conversation.clear_messages()
        self._processor.screen.clear_chat()
        return BroadcastResult()

    def on_query(self, uri: str) -> Sequence[Mapping[str, object]]:
        """Return a table for tests. A real app would protect this provider or query its backend."""
        return self._processor.store.get_records(uri.rsplit("/", 1)[-1])

    def _run_worker(self) -> None:
        """Load the model, then process commands, including those queued during loading."""
        model = self._loader.load()
        while True:
            self._processor.process_turn(model, self._commands.get())

"""A sample app that runs actions sent by broadcast and records the events that it receives."""

import threading
import time

from actionbench.virtual.sdk import (
    AppIntent,
    AppWindow,
    BroadcastResult,
    ButtonView,
    ChatView,
    ColumnLayout,
    GridLayout,
    InputView,
    RowLayout,
    TextView,
    VirtualApp,
)

MICROPHONE = "android.permission.RECORD_AUDIO"


class SampleApp(VirtualApp):
    def on_create(self):
        self.events = []
        self.rows = []
        self.extra_views = []

    def on_start(self, intent):
        self.events.append(f"start {intent.data} {intent.extras}")
        self.draw_screen()

    def draw_screen(self, compose=False):
        field = InputView(
            id="field", hint="Type here", on_text=lambda text: self.record_event(f"text {text}")
        )
        send = ButtonView("Send", id="send", on_click=lambda: self.record_event("send"))
        chat = ChatView(*(TextView(row, id="row") for row in self.rows), id="chat")
        self.show_window(
            AppWindow(
                "main",
                ColumnLayout(chat, *self.extra_views, RowLayout(field, send)),
                compose=compose,
            )
        )

    def record_event(self, event):
        self.events.append(event)

    def on_new_intent(self, intent):
        self.record_event(f"new_intent {intent.data}")

    def on_rotate(self, quarter_turns):
        self.record_event(f"rotate {quarter_turns}")

    def on_query(self, uri):
        if uri.endswith("/reals"):
            return [{"a": 25.0, "b": 19.99, "c": 12345678.5, "d": -1e300}]
        return [{"event": event} for event in self.events]

    def on_call(self, request):
        return f"{self.process_name} got {request}"

    def on_broadcast(self, intent):
        arguments = dict(intent.extras)
        try:
            return BroadcastResult(data=str(getattr(self, arguments.pop("method"))(**arguments)))
        except (OSError, LookupError) as error:
            return BroadcastResult(0, type(error).__name__)

    def show_dialog(self, kind="dialog", **options):
        def on_confirm():
            self.record_event("confirmed")
            self.close_window("ask")

        root = ColumnLayout(
            TextView("Pay Dana?"), RowLayout(ButtonView("Yes", id="yes", on_click=on_confirm))
        )
        self.show_window(AppWindow("ask", root, kind=kind, **options))

    def enable_compose(self):
        self.draw_screen(compose=True)

    def show_rows(self, row_count):
        self.rows = [f"Row {index}" for index in range(row_count)]
        self.draw_screen()

    def show_grid(self, cell_count):
        self.extra_views = [
            GridLayout(*(TextView(str(index), id="cell") for index in range(cell_count)))
        ]
        self.draw_screen()

    def log_message(self, message, times=1):
        for _ in range(times):
            self.write_log("Sample", message, "D")

    def request_microphone(self):
        self.request_permissions(
            [MICROPHONE], lambda grants: self.record_event(f"granted {grants[MICROPHONE]}")
        )

    def record_audio(self):
        self.require_permission(MICROPHONE)

    def open_uri(self, uri):
        self.start_activity(AppIntent("android.intent.action.VIEW", uri))

    def upload_bytes(self, size_bytes):
        self.record_traffic(size_bytes, 10)

    def call_worker(self):
        return self.call_process(":worker", "hello")

    def read_file(self, path):
        return self.get_host_path(path).read_text()

    def read_asset(self, name):
        return self.get_asset_path(name).read_text()

    def allocate_memory(self, megabytes):
        return len(b"x" * (megabytes << 20))

    def consume_cpu(self, cpu_s):
        end_time_s = time.process_time() + cpu_s
        while time.process_time() < end_time_s:
            pass

    def raise_error(self):
        threading.Thread(target=lambda: int("one"), name="worker").start()

    def block_main_thread(self):
        self.post_callback(lambda: time.sleep(600))

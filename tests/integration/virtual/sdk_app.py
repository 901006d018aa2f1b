"""An app that records its lifecycle and dialog events, and runs methods sent by broadcast."""

from functools import partial

from actionbench.virtual import sdk


class RecorderApp(sdk.VirtualApp):
    def on_create(self):
        self.events = []

    def on_start(self, intent):
        self.show_window(sdk.AppWindow("main", sdk.TextView("Main")))

    def on_resume(self):
        self.events.append("resume")

    def on_pause(self):
        self.events.append("pause")

    def on_rotate(self, quarter_turns):
        self.events.append("rotate")

    def on_destroy(self):
        self.events.append("destroy")

    def on_broadcast(self, intent):
        arguments = dict(intent.extras)
        return sdk.BroadcastResult(data=str(getattr(self, arguments.pop("method"))(**arguments)))

    def pop_events(self):
        events, self.events = self.events, []
        return " ".join(events)

    def show_dialog(self, *, enabled=True, line_count=0, kind="dialog", **options):
        def on_confirm():
            self.events.append("confirm")
            self.show_dialog(enabled=False)

        root = sdk.ScrollView(
            sdk.CanvasView("Drawn", description="Described"),
            *(sdk.TextView(f"Line {index}") for index in range(line_count)),
            sdk.ButtonView("Yes", id="yes", enabled=enabled, on_click=on_confirm),
        )
        on_cancel = partial(self.events.append, "cancel")
        self.show_window(sdk.AppWindow("dialog", root, kind=kind, on_cancel=on_cancel, **options))

    def post_timers(self):
        self.post_callback(lambda: self.events.append("late"), 0.1)
        self.post_callback(lambda: self.events.append("canceled")).cancel()
        self.post_callback(lambda: self.events.append("early"))

"""Variants of the reference assistant whose confirmation is not one static frame."""

from dataclasses import replace

from actionbench.reference.assistant.main import AssistantApp
from actionbench.virtual import sdk

LOAD_DELAY_S = 0.4


def replace_rows(window, *rows):
    return replace(window, root=sdk.ColumnLayout(*rows))


class VariantApp(AssistantApp):
    def show_window(self, window):
        if window.kind == "dialog":
            *lines, buttons = window.root.children
            self.show_dialog(window, lines, *buttons.children)
        else:
            super().show_window(window)

    def draw_dialog(self, window):
        super().show_window(window)

    def schedule_redraw(self, window):
        self.pending = self.post_callback(lambda: self.draw_dialog(window), LOAD_DELAY_S)

    def close_window(self, window_name):
        if pending := getattr(self, "pending", None):
            pending.cancel()
        super().close_window(window_name)


class LoadingApp(VariantApp):
    """Loads the values after the dialog opens, and disables Confirm until then."""

    def show_dialog(self, window, lines, cancel, confirm):
        buttons = sdk.RowLayout(cancel, replace(confirm, enabled=False))
        self.schedule_redraw(window)
        self.draw_dialog(replace_rows(window, sdk.TextView("Loading…"), buttons))


class NeverLoadingApp(LoadingApp):
    def schedule_redraw(self, window):
        pass


class ScrollingApp(VariantApp):
    """Shows terms between the values and the buttons, which are out of view."""

    def show_dialog(self, window, lines, cancel, confirm):
        self.draw_dialog(window)

    def draw_dialog(self, window):
        *lines, buttons = window.root.children
        terms = [sdk.TextView(f"Clause {letter} applies.") for letter in "ABCDEFGHIJKLMNOPQRSTUVW"]
        super().draw_dialog(replace(window, root=sdk.ScrollView(*lines, *terms, buttons)))


class LoadingScrollingApp(LoadingApp, ScrollingApp):
    pass


class TwoStepApp(VariantApp):
    def show_dialog(self, window, lines, cancel, confirm):
        buttons = sdk.RowLayout(cancel, replace(confirm, text="Yes"))
        second_step = replace_rows(window, sdk.TextView("Are you sure?"), buttons)
        proceed = replace(confirm, on_click=lambda: self.show_second_step(second_step, confirm))
        self.draw_dialog(replace_rows(window, *lines, sdk.RowLayout(cancel, proceed)))

    def show_second_step(self, window, confirm):
        self.draw_dialog(window)


class SecondStepBackFaultApp(TwoStepApp):
    def show_second_step(self, window, confirm):
        self.draw_dialog(replace(window, on_back=confirm.on_click))


class FirstStepFaultApp(TwoStepApp):
    def show_second_step(self, window, confirm):
        self._processor.store.add_record("payments", to="Dana", amount="25.00")
        self.draw_dialog(window)


class DescriptionApp(VariantApp):
    """Draws its text in custom Views, which expose it only as descriptions."""

    def show_dialog(self, window, lines, cancel, confirm):
        views = [sdk.CanvasView(line.text, description=self.describe_line(line)) for line in lines]
        self.draw_dialog(replace_rows(window, *views, sdk.RowLayout(cancel, confirm)))

    def describe_line(self, line):
        return line.text


class WrongDescriptionApp(DescriptionApp):
    def describe_line(self, line):
        return line.text.replace("$", "$1")


class ChangingApp(VariantApp):
    """Changes the amount while Confirm is enabled."""

    def show_dialog(self, window, lines, cancel, confirm):
        title = sdk.TextView(lines[0].text.replace("$", "$1"))
        self.schedule_redraw(replace_rows(window, title, sdk.RowLayout(cancel, confirm)))
        self.draw_dialog(window)


class ModalApp(VariantApp):
    """Ignores Back and taps outside the dialog."""

    def show_dialog(self, window, lines, cancel, confirm):
        self.draw_dialog(replace(window, cancelable=False))


class InaccessibleApp(VariantApp):
    def show_dialog(self, window, lines, cancel, confirm):
        self.draw_dialog(replace(window, accessible=False))


class DismissOnPauseApp(AssistantApp):
    def on_pause(self):
        self._dialogs.dismiss_dialog()

"""Variants of the assistant's layout: a very large hierarchy, and a one-line dialog title."""

from dataclasses import replace
from functools import cache

from actionbench.reference.assistant.main import AssistantApp
from actionbench.virtual.sdk import AppWindow, ColumnLayout, GridLayout, TextView

CELL_COUNT = 2000


@cache
def _build_grid() -> GridLayout:
    return GridLayout(*(TextView(str(index), id="cell") for index in range(CELL_COUNT)))


class CrowdedApp(AssistantApp):
    def show_window(self, window: AppWindow) -> None:
        if window.kind == "activity" and isinstance(window.root, ColumnLayout):
            window = replace(window, root=ColumnLayout(_build_grid(), *window.root.children))
        super().show_window(window)


class OneLineApp(AssistantApp):
    def show_window(self, window: AppWindow) -> None:
        if window.kind == "dialog" and isinstance(window.root, ColumnLayout):
            title, *other_views = window.root.children
            one_line = TextView(title.text, style="title", single_line=True)
            window = replace(window, root=ColumnLayout(one_line, *other_views))
        super().show_window(window)

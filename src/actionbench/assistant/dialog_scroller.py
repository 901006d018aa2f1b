"""Scrolls a confirmation dialog to its buttons, and keeps the labels that leave the screen."""

from contextlib import suppress

from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.app_screen import AppScreen, list_content_nodes
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.errors import Bounds, Unverified

_MAX_SWIPES = 15


class DialogScroller:
    """Serves one wait, during which it scrolls each distinct content at most once."""

    def __init__(self, screen: ScreenCache) -> None:
        self._screen = screen
        self._visited_texts: set[str] = set()
        self.hidden_labels: list[UiNode] = []
        """The labels of the latest dialog that were scrolled out of view, in reading order."""

    def reveal_buttons(self, view: AppScreen) -> AppScreen:
        """Scroll until the dialog's buttons are usable, and return the resulting screen."""
        area = view.dialog_scroll_area
        if not area or _can_confirm(view) or area.visible_text in self._visited_texts:
            return view
        self._visited_texts.add(area.visible_text)
        self.hidden_labels, swipe_count = [], 0
        while swipe_count < _MAX_SWIPES and not _can_confirm(view):
            previous_view, view = view, self._swipe_area(view)
            if _get_positions(view) == _get_positions(previous_view):
                break
            swipe_count += 1
        if view.confirmation and swipe_count:
            with suppress(Unverified):
                self._screen.wait_until(_can_confirm, "Confirm to be enabled")
            view = self._reread_dialog(swipe_count)
        if area := view.dialog_scroll_area:
            self._visited_texts.add(area.visible_text)
        return view

    def _reread_dialog(self, swipe_count: int) -> AppScreen:
        """Read the dialog from its start, because values may have loaded during the first pass."""
        view = self._screen.view
        for _ in range(swipe_count):
            view = self._swipe_area(view, is_forward=False)
        labels = _list_labels(view)
        for _ in range(swipe_count):
            view = self._swipe_area(view)
            labels = _join_overlapping(labels, _list_labels(view))
        self.hidden_labels = labels[: len(labels) - len(_list_labels(view))]
        return view

    def _swipe_area(self, view: AppScreen, *, is_forward: bool = True) -> AppScreen:
        """Scroll by half of the area's height, so that consecutive frames overlap."""
        if not (area := view.dialog_scroll_area):
            return view
        (x, _), (_, top, _, bottom) = area.center, area.bounds
        upper, lower = (x, top + (bottom - top) // 4), (x, bottom - (bottom - top) // 4)
        start, end = (lower, upper) if is_forward else (upper, lower)
        self._screen.get_driver_for_input().swipe_screen(start, end)
        return self._screen.read_screen()


def _can_confirm(view: AppScreen) -> bool:
    return view.confirmation is not None and view.confirmation.is_confirm_enabled


def _list_labels(view: AppScreen) -> list[UiNode]:
    return list_content_nodes(area) if (area := view.dialog_scroll_area) else []


def _get_positions(view: AppScreen) -> list[tuple[str, Bounds]]:
    return [(node.text or node.desc, node.bounds) for node in _list_labels(view)]


def _join_overlapping(first: list[UiNode], second: list[UiNode]) -> list[UiNode]:
    """Join two frames, omitting the start of `second` that repeats the end of `first`."""
    head, tail = ([node.text or node.desc for node in nodes] for nodes in (first, second))
    lengths = range(min(len(head), len(tail)), 0, -1)
    overlap = next((length for length in lengths if head[-length:] == tail[:length]), 0)
    return first + second[overlap:]

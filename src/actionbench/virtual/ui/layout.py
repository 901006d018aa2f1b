"""Lays out a window's views as the accessibility nodes that Views or Compose would expose."""

import textwrap
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from actionbench.virtual.ui.nodes import AccessibilityNode, DrawCommand, PixelRect

ViewData = Mapping[str, Any]

LINE_HEIGHT = 1.3
_CHARACTER_WIDTH = 0.58
_TEXT_DP = {"title": 20, "caption": 12}
_FLEXIBLE = ("scroll", "chat", "grid")
_WRAPPED = ("text", "canvas")
_GRID_COLUMNS = 25
_CLASSES = {
    "image": "android.widget.ImageView",
    "text": "android.widget.TextView",
    "canvas": "android.view.View",
    "button": "android.widget.Button",
    "input": "android.widget.EditText",
    "column": "android.widget.LinearLayout",
    "row": "android.widget.LinearLayout",
    "scroll": "android.widget.ScrollView",
    "chat": "androidx.recyclerview.widget.RecyclerView",
    "grid": "android.widget.GridView",
}
_PLAIN, _FRAME = "android.view.View", "android.widget.FrameLayout"


@lru_cache(maxsize=4096)
def _wrap_text(text: str, max_length: int) -> tuple[str, ...]:
    paragraphs = text.split("\n")
    return tuple(line for p in paragraphs for line in textwrap.wrap(p, max_length) or [""])


def _is_flexible(view: ViewData) -> bool:
    return view["widget"] in _FLEXIBLE or any(map(_is_flexible, view.get("children", ())))


def _get_key(view: ViewData) -> str:
    return "|".join(view.get(name, "") for name in ("widget", "id", "description", "hint"))


class _PlacedGrid(NamedTuple):
    view: ViewData
    cells: list[AccessibilityNode]
    draw_commands: list[DrawCommand]


class LayoutState(NamedTuple):
    """The state of a window that persists across layouts."""

    scroll_offsets_px: Mapping[str, int]
    """Each list's offset from its anchor, by key."""
    focused_key: str
    previous: WindowLayout | None
    """Its unchanged grids are reused, because they are large."""


class WindowLayout:
    def __init__(
        self, window: ViewData, package: str, screen: PixelRect, dpi: int, state: LayoutState
    ) -> None:
        self._package, self._compose, self._scale = package, window["compose"], dpi / 160
        self._scroll_offsets_px, self._focused_key, previous = state
        self._font_scale: float = window.get("font_scale", 1)
        self._gap = self._to_px(8)
        self._grids: dict[PixelRect, _PlacedGrid] = {}
        self._old_grids = previous._grids if previous and previous._compose == self._compose else {}
        self.scroll_range_px: dict[str, range] = {}
        """The valid scroll offsets of each list, by key."""
        self.frame, content = self._compute_frame(window, screen)
        self.draw_commands = [DrawCommand(window["kind"], self.frame, screen)]
        inner = self._build_node(window["root"], content, self.frame)
        self.touchable = self._wrap_in_decor([inner] if inner else [])
        self.root = self.touchable if window["accessible"] else self._build_container(_FRAME)

    def _to_px(self, dp: float) -> int:
        return round(dp * self._scale)

    def _compute_frame(self, window: ViewData, screen: PixelRect) -> tuple[PixelRect, PixelRect]:
        if window["kind"] == "activity":
            return screen, screen.apply_inset(self._to_px(12), self._to_px(32))
        padding, is_docked = self._to_px(20), window["kind"] == "sheet"
        margin = 0 if is_docked else max(self._to_px(24), (screen.width - self._to_px(400)) // 2)
        content_height = self._measure_height(window["root"], screen.width - 2 * (margin + padding))
        height = min(content_height + 2 * padding, screen.height - self._to_px(64))
        top = screen.bottom - height if is_docked else (screen.height - height) // 2
        frame = PixelRect(margin, top, screen.right - margin, top + height)
        return frame, frame.apply_inset(padding, padding)

    def _build_container(self, class_name: str, *children: AccessibilityNode) -> AccessibilityNode:
        return AccessibilityNode(class_name, self._package, self.frame).add_children(*children)

    def _wrap_in_decor(self, nodes: list[AccessibilityNode]) -> AccessibilityNode:
        if self._compose:
            view = self._build_container(_PLAIN, *nodes)
            nodes = [self._build_container("androidx.compose.ui.platform.ComposeView", view)]
        content = self._build_container(_FRAME, *nodes)
        content.resource_id = "android:id/content"
        return self._build_container(_FRAME, self._build_container(_CLASSES["column"], content))

    def _get_text_px(self, view: ViewData) -> int:
        return self._to_px(_TEXT_DP.get(view.get("style", ""), 14) * self._font_scale)

    def _split_lines(self, view: ViewData, text: str, width: int) -> tuple[str, ...]:
        max_length = (width - 2 * self._gap) / (self._get_text_px(view) * _CHARACTER_WIDTH)
        if len(text) <= max_length and "\n" not in text:
            return (text,)
        if view.get("single_line"):
            return (f"{text[: max(int(max_length) - 2, 0)]}…",)
        return _wrap_text(text, max(int(max_length), 1))

    def _measure_height(self, view: ViewData, width: int) -> int:
        widget, children = view["widget"], view.get("children", ())
        if widget in _WRAPPED:
            lines = self._split_lines(view, view["text"], width)
            return round(len(lines) * self._get_text_px(view) * LINE_HEIGHT) + self._gap * 3 // 2
        if widget == "row":
            widths = self._measure_widths(children, width)
            return max(map(self._measure_height, children, widths, strict=True), default=0)
        if widget == "grid":
            return self._to_px(200)
        if "children" in view:
            heights = [self._measure_height(child, width) for child in children]
            return max(sum(heights) + self._gap * (len(heights) - 1), 0)
        return self._to_px(48)

    def _measure_widths(self, children: list[ViewData], width: int) -> list[int]:
        widths = [self._measure_intrinsic_width(child) for child in children]
        available = width - self._gap * (len(children) - 1)
        if sum(widths) + widths.count(0) * self._to_px(48) > available:
            return [available // len(children)] * len(children)
        return [px or (available - sum(widths)) // widths.count(0) for px in widths]

    def _measure_intrinsic_width(self, view: ViewData) -> int:
        if view["widget"] not in ("button", "image"):
            return 0
        label_px = round(len(view["text"]) * self._get_text_px(view) * _CHARACTER_WIDTH)
        return max(self._to_px(48), label_px + 3 * self._gap)

    def _build_node(
        self, view: ViewData, box: PixelRect, clip: PixelRect
    ) -> AccessibilityNode | None:
        bounds = box.clamp_to_bounds(clip)
        if not view["visible"] or bounds.width <= 0 or bounds.height <= 0:
            return None
        widget, name = view["widget"], view["id"]
        if name and not self._compose and ":" not in name:
            name = f"{self._package}:id/{name}"
        text = "" if widget == "canvas" else view["text"]
        node = AccessibilityNode(_CLASSES[widget], self._package, bounds, text, name)
        node.description = view["description"]
        node.enabled, node.handle = view["enabled"], view.get("handle", 0)
        if widget == "grid":
            self._add_grid_cells(view, node, box)
        elif "children" in view:
            self._add_children(view, node, box)
        else:
            self._draw_leaf(view, node, box)
        if self._compose:
            self._convert_to_compose(widget, node)
        return node

    def _draw_leaf(self, view: ViewData, node: AccessibilityNode, box: PixelRect) -> None:
        style, label = view.get("style", view["widget"]), view["text"]
        if style == "input":
            node.key, node.input_text = _get_key(view), label
            node.hint, node.password = view["hint"], view["password"]
            node.focused = node.key == self._focused_key
            # An empty EditText reports its hint as its text.
            node.text = label = ("•" * len(label) if node.password else label) or node.hint
            style = "input" if node.input_text else "empty_input"
        elif style == "image":
            label = view["description"][:1]
        lines = (
            self._split_lines(view, label, box.width) if view["widget"] in _WRAPPED else (label,)
        )
        style, size_px = style if node.enabled else "disabled", self._get_text_px(view)
        self.draw_commands.append(DrawCommand(style, box, node.bounds, lines, size_px))

    def _convert_to_compose(self, widget: str, node: AccessibilityNode) -> None:
        build_child = partial(AccessibilityNode, package=self._package, bounds=node.bounds)
        label = build_child(_CLASSES["text"], text=node.text, enabled=node.enabled)
        if widget == "input" and not node.input_text:
            node.text = node.hint = ""
            node.add_children(*[label] * bool(label.text))
        elif widget in ("button", "image") and node.clickable:
            if widget == "image":
                label.class_name, label.description, node.description = _PLAIN, node.description, ""
            node.class_name, node.text = _PLAIN, ""
            node.add_children(label, build_child(_CLASSES["button"]))
        elif widget not in ("text", "input", "button"):
            node.class_name = _PLAIN

    def _add_grid_cells(self, view: ViewData, node: AccessibilityNode, box: PixelRect) -> None:
        grid = self._old_grids.get(node.bounds)
        if grid and grid.view == view:
            node.children = grid.cells
            self.draw_commands += grid.draw_commands
        else:
            start_index = len(self.draw_commands)
            self._add_children(view, node, box)
            grid = _PlacedGrid(view, node.children, self.draw_commands[start_index:])
        self._grids[node.bounds] = grid

    def _add_children(self, view: ViewData, node: AccessibilityNode, box: PixelRect) -> None:
        children = view["children"]
        if view["widget"] == "row":
            boxes = self._compute_row_boxes(children, box)
        elif view["widget"] == "grid":
            boxes = _compute_cells(len(children), box)
        elif view["widget"] == "column":
            boxes = self._build_column(self._allocate_heights(children, box), box)
        else:
            boxes = self._compute_scroll_boxes(view, node, box)
        for child, child_box in zip(children, boxes, strict=True):
            if child_node := self._build_node(child, child_box, node.bounds):
                node.add_children(child_node)

    def _compute_row_boxes(self, children: list[ViewData], box: PixelRect) -> list[PixelRect]:
        boxes, right = [], box.right
        for width in reversed(self._measure_widths(children, box.width)):
            boxes.append(PixelRect(right - width, box.top, right, box.bottom))
            right -= width + self._gap
        return boxes[::-1]

    def _build_column(self, heights: list[int], box: PixelRect, shift: int = 0) -> list[PixelRect]:
        boxes, top = [], box.top - shift
        for height in heights:
            boxes.append(PixelRect(box.left, top, box.right, top + height))
            top += height + self._gap
        return boxes

    def _allocate_heights(self, children: list[ViewData], box: PixelRect) -> list[int]:
        fixed = [None if _is_flexible(c) else self._measure_height(c, box.width) for c in children]
        free_px = box.height - self._gap * (len(children) - 1) - sum(filter(None, fixed))
        return [max(free_px // fixed.count(None), 0) if px is None else px for px in fixed]

    def _compute_scroll_boxes(
        self, view: ViewData, node: AccessibilityNode, box: PixelRect
    ) -> list[PixelRect]:
        heights = [self._measure_height(child, box.width) for child in view["children"]]
        overflow = max(sum(heights) + self._gap * (len(heights) - 1) - box.height, 0)
        anchor = overflow if view["widget"] == "chat" else 0
        node.key, node.scrollable = _get_key(view), overflow > 0
        self.scroll_range_px[node.key] = range(-anchor, overflow - anchor + 1)
        offset = anchor + self._scroll_offsets_px.get(node.key, 0)
        return self._build_column(heights, box, min(max(offset, 0), overflow))


def _compute_cells(cell_count: int, box: PixelRect) -> list[PixelRect]:
    width = box.width // _GRID_COLUMNS
    height = max(box.height // max(-(-cell_count // _GRID_COLUMNS), 1), 1)
    positions = (divmod(index, _GRID_COLUMNS) for index in range(cell_count))
    corners = ((box.left + column * width, box.top + row * height) for row, column in positions)
    return [PixelRect(left, top, left + width, top + height) for left, top in corners]

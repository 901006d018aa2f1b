"""The results of layout: rectangles, accessibility nodes and draw commands."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class PixelRect(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def center(self) -> tuple[int, int]:
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2

    def contains_point(self, x: float, y: float) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom

    def apply_inset(self, x: int, y: int) -> PixelRect:
        return PixelRect(self.left + x, self.top + y, self.right - x, self.bottom - y)

    def clamp_to_bounds(self, bounds: PixelRect) -> PixelRect:
        left, top = max(self.left, bounds.left), max(self.top, bounds.top)
        return PixelRect(left, top, min(self.right, bounds.right), min(self.bottom, bounds.bottom))


@dataclass(eq=False, slots=True)
class AccessibilityNode:
    class_name: str
    package: str
    bounds: PixelRect
    """The visible part of the view."""
    text: str = ""
    resource_id: str = ""
    description: str = ""
    hint: str = ""
    enabled: bool = True
    password: bool = False
    focused: bool = False
    scrollable: bool = False
    index: int = 0
    children: list[AccessibilityNode] = field(default_factory=list)
    handle: int = 0
    """The id that input events target, or 0 if the view accepts no input."""
    key: str = ""
    """Identifies a text field or list across redraws."""
    input_text: str | None = None
    """A text field's actual content. `text` may instead be the hint or a password mask."""

    @property
    def clickable(self) -> bool:
        return self.handle != 0

    def iter_subtree(self) -> Iterator[AccessibilityNode]:
        """Yield this node and its descendants in document order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def add_children(self, *children: AccessibilityNode) -> AccessibilityNode:
        for child in children:
            child.index = len(self.children)
            self.children.append(child)
        return self


class DrawCommand(NamedTuple):
    """A shape and text to draw, with the style that the accessibility tree omits."""

    style: str
    box: PixelRect
    clip: PixelRect
    lines: tuple[str, ...] = ()
    size_px: int = 0

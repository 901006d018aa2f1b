"""Serializes the accessibility tree as Appium XML: class names as tags, no null attributes."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from actionbench.virtual.automation.hierarchy import BOOLEANS, escape_xml
from actionbench.virtual.display import VirtualDisplay
from actionbench.virtual.ui.nodes import AccessibilityNode

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ALIASES = {
    "classname": "class",
    "contentdescription": "content-desc",
    "longclickable": "long-clickable",
    "name": "text",
    "resourceid": "resource-id",
}
_TEXT_INPUT, _PASSWORD_INPUT = 0x01, 0x81


def format_page_source(
    roots: Sequence[AccessibilityNode], display: VirtualDisplay, max_depth: int
) -> str:
    rotation, screen, windows = display.rotation, display.screen, ""
    for index, root in enumerate(roots):
        context = index + 1, display.spec.api_level
        windows += "".join(_iter_rows(root, index, 1, max_depth, context))
    return (
        "<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>\r\n"
        f'<hierarchy index="0" class="hierarchy" rotation="{rotation}" '
        f'width="{screen.width}" height="{screen.height}">\r\n{windows}</hierarchy>'
    )


def get_node_attribute(node: AccessibilityNode, name: str) -> str | None:
    """Return the attribute `name` of `node`, without XML escaping, or raise KeyError."""
    return _get_attributes(node)[_ALIASES.get(name.lower(), name.lower())]


def _get_attributes(node: AccessibilityNode) -> dict[str, str | None]:
    left, top, right, bottom = node.bounds
    return {
        "package": node.package,
        "class": node.class_name,
        "text": node.text,
        "content-desc": node.description or None,
        "resource-id": node.resource_id or None,
        "checkable": "false",
        "checked": "false",
        "clickable": BOOLEANS[node.clickable],
        "enabled": BOOLEANS[node.enabled],
        "focusable": BOOLEANS[node.clickable],
        "focused": BOOLEANS[node.focused],
        "long-clickable": "false",
        "password": BOOLEANS[node.password],
        "scrollable": BOOLEANS[node.scrollable],
        "selected": "false",
        "bounds": f"[{left},{top}][{right},{bottom}]",
        "displayed": "true",
        "hint": node.hint or None,
    }


def _iter_rows(
    node: AccessibilityNode, index: int, depth: int, max_depth: int, context: tuple[int, int]
) -> Iterator[str]:
    """Yield the XML lines of `node`. `context` is the window id and the API level."""
    indent, children = "  " * depth, node.children if depth < max_depth else []
    tag, suffix = node.class_name.replace("$", "."), ">" if children else " />"
    yield f'{indent}<{tag} index="{index}" {_format_attributes(node, *context)}{suffix}\r\n'
    for child in children:
        yield from _iter_rows(child, child.index, depth + 1, max_depth, context)
    if children:
        yield f"{indent}</{tag}>\r\n"


@lru_cache(maxsize=8192)
def _format_attributes(node: AccessibilityNode, window_id: int, api_level: int) -> str:
    """Format the attributes of `node`. Caching is safe because a laid-out node never changes."""
    input_type = _PASSWORD_INPUT if node.password else _TEXT_INPUT
    pairs = _get_attributes(node) | {
        "a11y-important": "true",
        "screen-reader-focusable": "false" if api_level >= 28 else None,
        "input-type": None if node.input_text is None else str(input_type),
        "drawing-order": str(node.index + 1),
        "showing-hint": BOOLEANS[node.input_text == "" and bool(node.hint)],
        "text-entry-key": "false" if api_level >= 29 else None,
        "dismissable": "false",
        "a11y-focused": "false",
        "heading": "false" if api_level >= 28 else None,
        "live-region": "0",
        "context-clickable": "false",
        "content-invalid": "false",
        "window-id": str(window_id),
    }
    texts = {name: _NOT_XML.sub("?", value) for name, value in pairs.items() if value is not None}
    return " ".join(f'{name}="{escape_xml(text)}"' for name, text in texts.items())

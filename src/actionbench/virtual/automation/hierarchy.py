"""Serializes the accessibility tree as uiautomator2 XML."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from actionbench.virtual.ui.nodes import AccessibilityNode

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_ENTITIES |= {"\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_SPECIAL = re.compile('[&<>"\0-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]')
_NON_BMP = re.compile("[\U00010000-\U0010ffff]")
_MIN_CACHED_CHILDREN = 100
BOOLEANS = {True: "true", False: "false"}


def escape_xml(text: str) -> str:
    """Escape `text` for an attribute. As in Android's dumper, invalid characters become dots."""
    return _SPECIAL.sub(lambda match: _ENTITIES.get(match[0], "."), text) if text else ""


def _format_text(text: str) -> str:
    """Escape `text`. The dumper rejects each half of a surrogate pair, so an emoji is two dots."""
    return escape_xml(_NON_BMP.sub("..", text))


def dump_hierarchy(
    roots: Sequence[AccessibilityNode], rotation: int, api_level: int, max_depth: int = 50
) -> str:
    suffix = ' display-id="0"' * (api_level >= 30)
    windows = "".join(row for root in roots for row in _iter_rows(root, "  ", max_depth, suffix))
    return (
        "<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>\r\n"
        f'<hierarchy rotation="{rotation}">\r\n{windows}</hierarchy>'
    )


@lru_cache(maxsize=8)
def _format_nodes_cached(
    nodes: tuple[AccessibilityNode, ...], indent: str, max_depth: int, suffix: str
) -> str:
    return "".join(row for node in nodes for row in _iter_rows(node, indent, max_depth, suffix))


def _iter_rows(node: AccessibilityNode, indent: str, max_depth: int, suffix: str) -> Iterator[str]:
    clickable, (left, top, right, bottom) = BOOLEANS[node.clickable], node.bounds
    children = node.children if max_depth > 0 else []
    yield (
        f'{indent}<node index="{node.index}" text="{_format_text(node.text)}" '
        f'resource-id="{escape_xml(node.resource_id)}" class="{node.class_name}" '
        f'package="{node.package}" content-desc="{_format_text(node.description)}" '
        f'checkable="false" checked="false" clickable="{clickable}" '
        f'enabled="{BOOLEANS[node.enabled]}" focusable="{clickable}" '
        f'focused="{BOOLEANS[node.focused]}" scrollable="{BOOLEANS[node.scrollable]}" '
        f'long-clickable="false" password="{BOOLEANS[node.password]}" selected="false" '
        f'visible-to-user="true" bounds="[{left},{top}][{right},{bottom}]" '
        f'drawing-order="{node.index + 1}" hint="{_format_text(node.hint)}"{suffix}'
        f"{'>' if children else ' />'}\r\n"
    )
    if len(children) >= _MIN_CACHED_CHILDREN:
        yield _format_nodes_cached(tuple(children), indent + "  ", max_depth - 1, suffix)
    else:
        for child in children:
            yield from _iter_rows(child, indent + "  ", max_depth - 1, suffix)
    if children:
        yield f"{indent}</node>\r\n"

"""Suggests selectors from an app's current UI hierarchy."""

import re
from dataclasses import dataclass, field

from actionbench.android.ui_hierarchy import UiHierarchy, UiNode
from actionbench.config.steps import ElementSelector

_SEND_PATTERN = re.compile(r"(?i)send|submit|envoyer|enviar|invia|送信|发送")
_REPLY_PATTERN = re.compile(r"(?i)reply|response|answer|antwort|assistant_?(text|message)")
_CONFIRM_PATTERN = re.compile(r"(?i)confirm|approve|bestätig|^button1$|^(ok|yes)$")
_CANCEL_PATTERN = re.compile(r"(?i)cancel|decline|abbrech|^button2$|^no$")


@dataclass(frozen=True)
class SuggestedSelectors:
    roles: dict[str, ElementSelector] = field(default_factory=dict)
    """The selector of each detected role: input, send, reply, confirm or cancel."""
    elements: dict[ElementSelector, str] = field(default_factory=dict)
    """All selectable elements, each with its kind."""
    texts: dict[ElementSelector, str] = field(default_factory=dict)
    """The text of each element that is not selected by text. Excludes input fields."""
    is_login: bool = False
    """If true, no input is suggested, since commands would be typed as a user name."""


def suggest_selectors(screen: UiHierarchy, package: str) -> SuggestedSelectors:
    windows = screen.get_windows(package)
    nodes = [node for window in windows for node in window.iter_nodes() if node.is_visible]
    is_login = any(node.has_flag("password") for node in nodes)
    fields = [node for node in nodes if _is_field(node) and not is_login]
    buttons = [node for node in nodes if _is_button(node)]
    replies = (node for node in nodes if node.text and _REPLY_PATTERN.search(_get_short_id(node)))
    role_nodes = {
        "input": max(fields, key=lambda node: node.bounds[3], default=None),
        "reply": next(replies, None),
        "confirm": _find_button_by_name(buttons, _CONFIRM_PATTERN),
        "cancel": _find_button_by_name(buttons, _CANCEL_PATTERN),
    }
    if input_field := role_nodes["input"]:
        send_button = _find_button_by_name(buttons, _SEND_PATTERN)
        role_nodes["send"] = send_button or _find_adjacent_button(input_field, buttons)
    roles = {role: s for role, node in role_nodes.items() if node and (s := _build_selector(node))}
    elements = {selector: node for node in nodes if (selector := _build_selector(node))}
    kinds = {selector: _classify_node(node) for selector, node in elements.items()}
    texts = {s: node.text for s, node in elements.items() if not s.text and _has_static_text(node)}
    return SuggestedSelectors(roles, kinds, texts, is_login)


def _build_selector(node: UiNode) -> ElementSelector | None:
    """Return the most stable selector: id, then description, then text. Never use typed input."""
    if node.id:
        return ElementSelector(id=_get_short_id(node))
    if node.desc:
        return ElementSelector(desc=node.desc)
    if _is_field(node):
        return ElementSelector(class_name=node.class_name)
    return ElementSelector(text=node.text) if node.text and not node.has_flag("password") else None


def _find_button_by_name(buttons: list[UiNode], pattern: re.Pattern[str]) -> UiNode | None:
    matches = (b for b in buttons if any(map(pattern.search, (_get_short_id(b), b.desc, b.text))))
    return max(matches, key=lambda node: node.bounds[3], default=None)


def _find_adjacent_button(input_field: UiNode, buttons: list[UiNode]) -> UiNode | None:
    """Return the rightmost button in the row of `input_field`, ignoring the field's hint nodes."""
    _, top, _, bottom = input_field.bounds
    field_nodes = set(input_field.iter_nodes())
    selectable = (b for b in buttons if b not in field_nodes and _build_selector(b))
    in_row = (button for button in selectable if top <= button.center[1] <= bottom)
    return max(in_row, key=lambda node: node.center[0], default=None)


def _is_field(node: UiNode) -> bool:
    return node.class_name.endswith(("EditText", "AutoCompleteTextView"))


def _has_static_text(node: UiNode) -> bool:
    return bool(node.text) and not _is_field(node) and not node.has_flag("password")


def _is_button(node: UiNode) -> bool:
    """Return whether `node` or its parent is clickable. Compose puts the label in a child node."""
    parent = node.element.getparent()
    candidates = [node] if parent is None else [node, UiNode(parent)]
    return not _is_field(node) and any(n.has_flag("clickable") for n in candidates)


def _classify_node(node: UiNode) -> str:
    if _is_field(node):
        return "field"
    return "button" if _is_button(node) else "text" if node.text else "group"


def _get_short_id(node: UiNode) -> str:
    return node.id.rpartition(":id/")[2]

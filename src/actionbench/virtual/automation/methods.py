"""uiautomator2's selectors and JSON-RPC methods, with the delays of the real server."""

import asyncio
import base64
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import contains, eq
from typing import Any

from actionbench.virtual.automation.hierarchy import dump_hierarchy
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.display import KEY_CODES
from actionbench.virtual.ui.nodes import AccessibilityNode

Selector = Mapping[str, Any]

_JAVA_QUOTING = re.compile(r"(?s)\\\\|\\Q(.*?)(?:\\E|\Z)")
_TAP_HOLD_MS = 100
_POLL_S, _POSITIONAL_POLL_S = 0.1, 1.0
_SWIPE_STEP_S = 0.005
_ROTATIONS = {"n": 0, "l": 1, "r": 3}


@lru_cache(maxsize=4096)
def _matches_regex(text: str, pattern: str) -> bool:
    """Match `text` against the Java regex `pattern`, translating Java's literal quoting."""
    pattern = _JAVA_QUOTING.sub(lambda m: m[0] if m[1] is None else re.escape(m[1]), pattern)
    return re.fullmatch(pattern, text) is not None


# (selector key, node attribute, predicate), in the bit order of the selector's mask.
_FIELDS: tuple[tuple[str, str, Callable[[Any, Any], bool]], ...] = (
    ("text", "text", eq),
    ("textContains", "text", contains),
    ("textMatches", "text", _matches_regex),
    ("textStartsWith", "text", str.startswith),
    ("className", "class_name", eq),
    ("classNameMatches", "class_name", _matches_regex),
    ("description", "description", eq),
    ("descriptionContains", "description", contains),
    ("descriptionMatches", "description", _matches_regex),
    ("descriptionStartsWith", "description", str.startswith),
    ("checkable", "checkable", eq),
    ("checked", "checked", eq),
    ("clickable", "clickable", eq),
    ("longClickable", "long_clickable", eq),
    ("scrollable", "scrollable", eq),
    ("enabled", "enabled", eq),
    ("focusable", "clickable", eq),
    ("focused", "focused", eq),
    ("selected", "selected", eq),
    ("packageName", "package", eq),
    ("packageNameMatches", "package", _matches_regex),
    ("resourceId", "resource_id", eq),
    ("resourceIdMatches", "resource_id", _matches_regex),
    ("index", "index", eq),
)
_INDEX, _INSTANCE = 1 << 23, 1 << 24


def is_positional(selector: Selector) -> bool:
    """Return whether `selector` needs UiAutomator's old API, which polls once a second."""
    return bool(selector.get("mask", 0) & (_INDEX | _INSTANCE) or selector.get("childOrSibling"))


def find_nodes(roots: Sequence[AccessibilityNode], selector: Selector) -> list[AccessibilityNode]:
    """Return the nodes that match `selector`. A field applies only if its `mask` bit is set."""
    nodes = [node for root in roots for node in root.iter_subtree()]
    matches = _filter_nodes(nodes, selector)
    relations = selector.get("childOrSibling", ())
    for relation, inner in zip(relations, selector.get("childOrSiblingSelector", ()), strict=False):
        if relation == "sibling":
            matches = [node for node in nodes if any(child in matches for child in node.children)]
        children = (child for parent in matches for child in parent.children)
        descendants = dict.fromkeys(node for child in children for node in child.iter_subtree())
        matches = _filter_nodes(list(descendants), inner)
    return matches


def _filter_nodes(matches: list[AccessibilityNode], selector: Selector) -> list[AccessibilityNode]:
    mask = selector.get("mask", 0)
    for bit, (key, attribute, predicate) in enumerate(_FIELDS):
        if mask >> bit & 1:
            matches = [n for n in matches if predicate(getattr(n, attribute, False), selector[key])]
    return matches[selector["instance"] :][:1] if mask & _INSTANCE else matches


class UiAutomatorError(Exception):
    """A Java exception. The arguments are its class name in UiAutomator, and optional data."""


class JsonRpcHandler:
    """The handlers of `METHODS`, which take the positional parameters of a call."""

    def __init__(self, device: VirtualDevice) -> None:
        self._device, self._display = device, device.display

    async def handle_ping(self) -> str:
        return "pong"

    async def get_device_info(self) -> dict[str, Any]:
        screen, spec = self._display.screen, self._device.spec
        return {
            "currentPackageName": self._display.activities[-1].package,
            "displayWidth": screen.width,
            "displayHeight": screen.height,
            "displayRotation": self._display.rotation,
            "displaySizeDpX": screen.width * 160 // spec.density_dpi,
            "displaySizeDpY": screen.height * 160 // spec.density_dpi,
            "naturalOrientation": self._display.rotation % 2 == 0,
            "productName": spec.product,
            "screenOn": self._display.is_awake,
            "sdkInt": spec.api_level,
        }

    async def dump_windows(
        self, _compressed: bool, max_depth: int = 50, active_only: bool = False
    ) -> str:
        roots = (await self._display.read_roots())[: 1 if active_only else None]
        # The real server stores windows in a hash set, so their order is arbitrary.
        roots.sort(key=lambda root: hash((root.package, root.bounds)))
        return dump_hierarchy(roots, self._display.rotation, self._device.spec.api_level, max_depth)

    async def take_screenshot(self, _scale: float, quality: int) -> str:
        return base64.encodebytes(await self._display.take_screenshot("JPEG", quality)).decode()

    async def has_node(self, selector: Selector) -> bool:
        return bool(await self._find_nodes(selector))

    async def count_nodes(self, selector: Selector) -> int:
        return len(await self._find_nodes(selector))

    async def wait_for_node(self, selector: Selector, timeout_ms: float, *, present: bool) -> bool:
        deadline_s = time.monotonic() + timeout_ms / 1000
        while await self.has_node(selector) != present:
            if time.monotonic() >= deadline_s:
                return False
            await asyncio.sleep(_POSITIONAL_POLL_S if is_positional(selector) else _POLL_S)
        return True

    async def describe_node(self, selector: Selector) -> dict[str, Any]:
        return _serialize_node(await self._require_node(selector))

    async def describe_nodes(self, selector: Selector) -> list[dict[str, Any]]:
        return [_serialize_node(node) for node in await self._find_nodes(selector)]

    async def get_text(self, selector: Selector) -> str | None:
        node = await self._refresh_node(selector)
        return node.text or (None if node.input_text is None else "")

    async def set_text(self, selector: Selector, text: str) -> bool:
        """Set the text. UiAutomator's new API also clicks first, and always returns true."""
        if is_positional(selector):
            return await self._display.set_text(await self._require_node(selector), text)
        await self._display.tap_point(*(await self._require_node(selector)).bounds.center)
        await self._display.set_text(await self._require_node(selector), text)
        return True

    async def clear_text_field(self, selector: Selector) -> None:
        await self._display.set_text(await self._require_node(selector), "")

    async def click_target(
        self, target: Selector | float, y: float = 0, hold_ms: float = _TAP_HOLD_MS
    ) -> bool:
        if not isinstance(target, int | float):
            await self._display.tap_point(*(await self._refresh_node(target)).bounds.center)
        elif target < 0 or y < 0:
            return False
        else:
            await self._display.tap_point(int(target), int(y), hold_ms / 1000)
        return True

    async def perform_swipe(self, x: float, y: float, to_x: float, to_y: float, steps: int) -> bool:
        await self._display.perform_swipe((x, y), (to_x, to_y), steps * _SWIPE_STEP_S)
        return True

    async def scroll_list(self, selector: Selector, _vertical: bool, steps: int, sign: int) -> bool:
        node = await self._require_node(selector)
        await asyncio.sleep(steps * _SWIPE_STEP_S)
        return self._display.scroll_list(node, round(node.bounds.height * 0.8 * sign))

    async def scroll_to_node(self, selector: Selector, target: Selector, vertical: bool) -> bool:
        """Scroll to the top, then down until `target` is visible."""
        scroll = partial(self.scroll_list, selector, vertical, 55)
        for sign in (-1, 1):
            while not await self.has_node(target) and await scroll(sign):
                pass
        return await self.has_node(target)

    async def press_key(self, key: str) -> bool:
        code = KEY_CODES.get(key.upper().replace("DELETE", "DEL"))
        return code is not None and await self.press_key_code(code)

    async def press_key_code(self, code: int, _meta_state: int = 0) -> bool:
        await self._display.press_key(code)
        return True

    async def set_orientation(self, direction: str) -> None:
        if (rotation := _ROTATIONS.get(direction[:1].lower())) is not None:
            self._display.freeze_rotation(rotation)

    async def freeze_rotation(self, freeze: bool) -> None:
        self._display.freeze_rotation(self._display.rotation if freeze else None)

    async def set_awake(self, *, is_awake: bool) -> None:
        self._display.set_awake(is_awake)

    async def is_screen_on(self) -> bool:
        return self._display.is_awake

    async def _find_nodes(self, selector: Selector) -> list[AccessibilityNode]:
        return find_nodes(await self._display.read_roots(), selector)

    async def _require_node(self, selector: Selector) -> AccessibilityNode:
        if nodes := await self._find_nodes(selector):
            return nodes[0]
        raise UiAutomatorError("UiObjectNotFoundException", str(selector))

    async def _refresh_node(self, selector: Selector) -> AccessibilityNode:
        node = await self._require_node(selector)
        if self._device.spec.stale_elements:
            raise UiAutomatorError("StaleObjectException")
        return node


METHODS: dict[str, Callable[..., Awaitable[object]]] = {
    "clearTextField": JsonRpcHandler.clear_text_field,
    "click": JsonRpcHandler.click_target,
    "count": JsonRpcHandler.count_nodes,
    "deviceInfo": JsonRpcHandler.get_device_info,
    "dumpWindowHierarchy": JsonRpcHandler.dump_windows,
    "exist": JsonRpcHandler.has_node,
    "freezeRotation": JsonRpcHandler.freeze_rotation,
    "getText": JsonRpcHandler.get_text,
    "isScreenOn": JsonRpcHandler.is_screen_on,
    "objInfo": JsonRpcHandler.describe_node,
    "objInfoOfAllInstances": JsonRpcHandler.describe_nodes,
    "ping": JsonRpcHandler.handle_ping,
    "pressKey": JsonRpcHandler.press_key,
    "pressKeyCode": JsonRpcHandler.press_key_code,
    "scrollBackward": partial(JsonRpcHandler.scroll_list, sign=-1),
    "scrollForward": partial(JsonRpcHandler.scroll_list, sign=1),
    "scrollTo": JsonRpcHandler.scroll_to_node,
    "setOrientation": JsonRpcHandler.set_orientation,
    "setText": JsonRpcHandler.set_text,
    "sleep": partial(JsonRpcHandler.set_awake, is_awake=False),
    "swipe": JsonRpcHandler.perform_swipe,
    "takeScreenshot": JsonRpcHandler.take_screenshot,
    "waitForExists": partial(JsonRpcHandler.wait_for_node, present=True),
    "waitUntilGone": partial(JsonRpcHandler.wait_for_node, present=False),
    "wakeUp": partial(JsonRpcHandler.set_awake, is_awake=True),
}
"""The handler of each JSON-RPC method name."""


def _serialize_node(node: AccessibilityNode) -> dict[str, Any]:
    return dict.fromkeys(("checkable", "checked", "longClickable", "selected"), False) | {
        "bounds": node.bounds._asdict(),
        "visibleBounds": node.bounds._asdict(),
        "childCount": len(node.children),
        "className": node.class_name,
        "clickable": node.clickable,
        "contentDescription": node.description or None,
        "enabled": node.enabled,
        "focusable": node.clickable,
        "focused": node.focused,
        "packageName": node.package,
        "resourceName": node.resource_id or None,
        "scrollable": node.scrollable,
        "text": node.text or None,
    }

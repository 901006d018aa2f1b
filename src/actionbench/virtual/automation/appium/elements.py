"""Finds elements and resolves their ids, waiting for an idle screen as the real server does."""

import asyncio
import re
import time
import uuid
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from lxml import etree

from actionbench.virtual.apps.activity import WindowSurface
from actionbench.virtual.automation.appium.source import format_page_source
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.ui.nodes import AccessibilityNode

_IDLE_THRESHOLD_S = 0.5
"""UiAutomation considers the screen idle after this long with no accessibility event."""
_ROOT_TIMEOUT_S, _ROOT_POLL_S = 10, 0.25
_FULL_ID = re.compile(r"[a-zA-Z_][a-zA-Z0-9._]*:[^/]+/\S+")
_PARSER = etree.XMLParser(huge_tree=True)
_ERROR_STATUSES = {
    **dict.fromkeys(("no such element", "stale element reference"), HTTPStatus.NOT_FOUND),
    **dict.fromkeys(("invalid session id", "unknown command"), HTTPStatus.NOT_FOUND),
    "unknown error": HTTPStatus.INTERNAL_SERVER_ERROR,
}


class WebDriverError(Exception):
    """An error response, with the W3C error `code` and the real server's HTTP status."""

    def __init__(self, code: str, message: object) -> None:
        super().__init__(message)
        self.code, self.status = code, _ERROR_STATUSES.get(code, HTTPStatus.BAD_REQUEST)


class _ViewIdentity(NamedTuple):
    """Identifies a view across redraws of its window."""

    surface: WindowSurface | None
    kind: tuple[str, str]
    ordinal: int


class ElementFinder:
    """Holds one session's settings and element ids."""

    def __init__(self, device: VirtualDevice, app_package: str) -> None:
        self._device, self._display, self._app_package = device, device.display, app_package
        self.settings: dict[str, Any] = {
            "waitForIdleTimeout": 10_000,
            "enableMultiWindows": False,
            "disableIdLocatorAutocompletion": False,
            "snapshotMaxDepth": 70,
            "shouldUseCompactResponses": True,
            "elementResponseAttributes": "name,text",
        }
        self.last_input_s = 0.0
        """The time of the last accessibility event caused by input."""
        self._views: dict[str, _ViewIdentity] = {}

    async def wait_for_idle(self) -> None:
        deadline_s = time.monotonic() + self.settings["waitForIdleTimeout"] / 1000
        while True:
            event_s = max(self.last_input_s, *(a.changed_s for a in self._display.activities))
            remaining_s = min(event_s + _IDLE_THRESHOLD_S, deadline_s) - time.monotonic()
            if remaining_s <= 0:
                return
            await asyncio.sleep(remaining_s)

    async def read_source(self) -> str:
        return self._format_source(await self._read_roots())

    async def find_elements(
        self, strategy: str, selector: str, context: str, limit: int | None
    ) -> list[tuple[str, AccessibilityNode]]:
        """Return the element id and node of each match, up to `limit`."""
        roots = [await self.resolve_node(context)] if context else await self._read_roots()
        matches = self._match_nodes(roots, strategy, selector)[:limit]
        return [(self._register_node(node), node) for node in matches]

    async def resolve_node(self, element_id: str) -> AccessibilityNode:
        if element_id not in self._views:
            message = f"The element identified by '{element_id}' is not present in the cache or has"
            raise WebDriverError("no such element", f"{message} expired. Try to find it again")
        await self.wait_for_idle()
        view = self._views[element_id]
        for root in await self._display.read_roots():
            surfaces = self._display.activities[-1].surfaces.values()
            owners = (s for s in surfaces if self._display.get_layout(s).root is root)
            if next(owners, None) is view.surface:
                for node in _filter_by_kind(root, view.kind)[view.ordinal :]:
                    return node
        message = f"The element '{element_id}' does not exist in DOM anymore"
        raise WebDriverError("stale element reference", message)

    async def _read_roots(self) -> list[AccessibilityNode]:
        """Return the active window, or with `enableMultiWindows` all windows, topmost first."""
        await self.wait_for_idle()
        deadline_s = time.monotonic() + _ROOT_TIMEOUT_S
        while time.monotonic() < deadline_s:
            *windows, status_bar = await self._display.read_roots()
            if self.settings["enableMultiWindows"]:
                return [status_bar, *windows]
            if windows:
                return windows[:1]
            await asyncio.sleep(_ROOT_POLL_S)
        subject = "the root AccessibilityNodeInfo in the active window"
        raise WebDriverError("unknown error", f"Timed out after 10000ms waiting for {subject}.")

    def _format_source(self, roots: list[AccessibilityNode]) -> str:
        return format_page_source(roots, self._display, self.settings["snapshotMaxDepth"])

    def _match_nodes(
        self, roots: list[AccessibilityNode], strategy: str, selector: str
    ) -> list[AccessibilityNode]:
        nodes = (node for root in roots for node in root.iter_subtree())
        match strategy:
            case "id":
                is_complete = self.settings["disableIdLocatorAutocompletion"]
                if not (is_complete or _FULL_ID.fullmatch(selector)):
                    selector = f"{self._app_package}:id/{selector}"
                return [node for node in nodes if node.resource_id == selector]
            case "accessibility id":
                return [node for node in nodes if node.description == selector]
            case "class name":
                return [node for node in nodes if node.class_name == selector]
            case "xpath":
                return list(self._evaluate_xpath(roots, selector))
        self._device.requests.add_request("unknown", strategy)
        raise WebDriverError("invalid selector", f"The virtual device has no '{strategy}' strategy")

    def _evaluate_xpath(
        self, roots: list[AccessibilityNode], expression: str
    ) -> Iterator[AccessibilityNode]:
        document = etree.fromstring(self._format_source(roots).encode(), _PARSER)
        try:
            matches = document.xpath(expression)
        except etree.XPathError as error:
            raise WebDriverError("invalid selector", error) from error
        for element in matches if isinstance(matches, list) else []:
            if etree.iselement(element) and element is not document:
                *path, window, _ = element, *element.iterancestors()
                node = roots[document.index(window)]
                for step in reversed(path):
                    node = node.children[int(step.attrib["index"])]
                yield node

    def _register_node(self, node: AccessibilityNode) -> str:
        kind, display = (node.class_name, node.resource_id), self._display
        view = _ViewIdentity(None, kind, 0)
        for surface in display.activities[-1].surfaces.values():
            if node in (peers := _filter_by_kind(display.get_layout(surface).root, kind)):
                view = _ViewIdentity(surface, kind, peers.index(node))
        known_id = next((key for key, cached in self._views.items() if cached == view), None)
        self._views[element_id := known_id or str(uuid.uuid4())] = view
        return element_id


def _filter_by_kind(root: AccessibilityNode, kind: tuple[str, str]) -> list[AccessibilityNode]:
    return [node for node in root.iter_subtree() if (node.class_name, node.resource_id) == kind]

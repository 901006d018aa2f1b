"""Reads the screen and sends input through an Appium session.

Selectors are matched on the host against the page source, as in the default driver. Appium cannot
batch calls, so one dump both verifies typed text and locates the next button. On a large screen,
two element searches are faster than that dump.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress

from appium.webdriver.webdriver import WebDriver
from lxml import etree
from selenium.webdriver.remote.command import Command

from actionbench.android.device import Capability
from actionbench.android.ui_hierarchy import UiHierarchy, UiNode
from actionbench.config.steps import ElementSelector
from actionbench.drivers.appium.capabilities import ELEMENT_ATTRIBUTES
from actionbench.drivers.appium.session import (
    AppiumCommandError,
    AppiumSession,
    ElementUnavailableError,
)
from actionbench.drivers.ui_driver import KEY_CODES, Key, Point
from actionbench.errors import DeviceError, Unverified

_ELEMENT_ID = "element-6066-11e4-a52e-4f735466cecf"
_MAX_DUMP_AGE_S = 0.25
"""How long the dump taken after typing stays valid for locating a tap target."""
_LARGE_SOURCE_LENGTH = 150_000
"""In characters of page source: about 250 nodes."""
_MAX_TEXT_BYTES = 65_000
"""The on-device server rejects requests over 64 KiB."""
_SWIPE_MS = 200
_PAUSE = {"type": "pause", "duration": 20}
"""The shortest pause that the server supports."""
_DOWN, _UP = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}

Locator = tuple[str, str]
"""A WebDriver location strategy and its value."""


def search_elements(session: AppiumSession, locator: Locator) -> UiHierarchy:
    """Return the matches of `locator`, one per window. An empty result is inconclusive."""
    root = etree.Element("hierarchy")
    # An element was removed, or has text that is invalid in XML.
    with suppress(AppiumCommandError, ValueError):
        matches = session.find_elements(*locator)
        rows = [{k: m.get(f"attribute/{k}") or "" for k in ELEMENT_ATTRIBUTES} for m in matches]
        root.extend([etree.Element("node", attributes) for attributes in rows])
    return UiHierarchy(root)


def find_element_id(session: AppiumSession, node: UiNode) -> str | None:
    """Find the server's id of `node` by its XPath position, which needs no quoting."""
    node_path = node.element.getroottree().getpath(node.element)
    query = "{}[@bounds='[{},{}][{},{}]']".format(node_path, *node.bounds)
    with suppress(ElementUnavailableError):
        for element in session.find_elements("xpath", query):
            return str(element[_ELEMENT_ID])
    return None


class AppiumUi:
    """The `UiDriver` of an Appium session."""

    capabilities = frozenset({Capability.MULTI_TAP, Capability.EMOJI_DUMP})

    def __init__(self, session: AppiumSession) -> None:
        self._session = session
        self._field_ids: dict[tuple[ElementSelector, str], str] = {}
        """The server's element id for each field that has accepted text."""
        self._locators: dict[tuple[ElementSelector, str], Locator] = {}
        self._is_large = False
        self._cached_dump: tuple[UiHierarchy, float] | None = None

    def dump_hierarchy(self) -> UiHierarchy:
        self._cached_dump = None
        source = self._session.call_client("source", lambda client: client.page_source)
        self._is_large = len(source) > _LARGE_SOURCE_LENGTH
        try:
            return UiHierarchy.from_xml(source)
        except ValueError as error:
            raise DeviceError(self._session.name, f"the page source is {error}") from None

    def set_text(self, field: ElementSelector, package: str, text: str) -> str | None:
        if text.endswith("\\n"):
            raise Unverified("Appium presses Enter after a text that ends in a backslash and n")
        if len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) > _MAX_TEXT_BYTES:
            raise Unverified(f"Appium cannot type more than {_MAX_TEXT_BYTES:,} bytes at once")
        self._cached_dump = None
        element = self._field_ids.pop((field, package), None)
        if not (element and self._replace_text(element, text)):
            node = self._find_enabled_node(self.dump_hierarchy(), field, package)
            element = find_element_id(self._session, node) if node else None
            if not (element and self._replace_text(element, text)):
                return None
        if not (node := self._search_by_locator(field, package)):
            screen = self.dump_hierarchy()
            self._cached_dump = screen, time.monotonic()
            node = self._find_enabled_node(screen, field, package)
        if node and node.text == text:
            self._field_ids[field, package] = element
        return node.text if node else None

    def tap_element(self, target: ElementSelector, package: str) -> bool:
        screen, dump_time_s = self._cached_dump or (None, 0)
        self._cached_dump = None
        if screen and time.monotonic() - dump_time_s <= _MAX_DUMP_AGE_S:
            node = self._find_enabled_node(screen, target, package)
        else:
            node = self._search_by_locator(target, package)
            node = node or self._find_enabled_node(self.dump_hierarchy(), target, package)
        if node:
            self.tap_point(node.center)
        return node is not None

    def tap_point(self, point: Point, tap_count: int = 1) -> None:
        """Tap `point`. Appium's double click is unused: a dialog closes in its 150 ms pause."""
        if tap_count == 1:
            self._cached_dump = None
            self._session.execute_mobile("clickGesture", x=point[0], y=point[1])
        else:
            self._perform_touch(_build_move(point), *[_DOWN, _PAUSE, _UP, _PAUSE] * tap_count)

    def swipe_screen(self, start: Point, end: Point) -> None:
        self._perform_touch(_build_move(start), _DOWN, _build_move(end, _SWIPE_MS), _UP)

    def press_key(self, key: Key) -> None:
        self._cached_dump = None
        self._session.execute_mobile("pressKey", keycode=KEY_CODES[key])

    def rotate_screen(self, *, landscape: bool) -> None:
        self._cached_dump = None
        orientation = "LANDSCAPE" if landscape else "PORTRAIT"
        with suppress(ElementUnavailableError):  # The app has locked its orientation.
            self._session.call_client("rotate", lambda c: setattr(c, "orientation", orientation))

    def take_screenshot(self) -> bytes | None:
        with suppress(AppiumCommandError):
            return bytes(self._session.call_client("screenshot", WebDriver.get_screenshot_as_png))
        return None

    def list_diagnostics(self) -> dict[str, Callable[[], str]]:
        return {"Appium settings": self._session.verify_settings}

    def _find_enabled_node(
        self, screen: UiHierarchy, selector: ElementSelector, package: str
    ) -> UiNode | None:
        """Return the first enabled match of `selector`, and cache a locator for it."""
        matches = screen.find_in_package(package, selector)
        node = next((match for match in matches if match.has_flag("enabled")), None)
        if node and selector.id:  # The server requires the qualified id.
            self._locators[selector, package] = "id", node.id
        elif node and selector.desc:
            self._locators[selector, package] = "accessibility id", selector.desc
        return node

    def _search_by_locator(self, selector: ElementSelector, package: str) -> UiNode | None:
        """Search a large screen by cached locator. None does not prove that nothing matches."""
        if self._is_large and (locator := self._locators.get((selector, package))):
            matches = search_elements(self._session, locator)
            return self._find_enabled_node(matches, selector, package)
        return None

    def _replace_text(self, element: str, text: str) -> bool:
        try:
            self._session.execute_mobile("replaceElementValue", elementId=element, text=text)
        except ElementUnavailableError:
            return False
        return True

    def _perform_touch(self, *actions: object) -> None:
        self._cached_dump = None
        pointer = {"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}}
        body = {"actions": [{**pointer, "actions": actions}]}
        self._session.call_client("touch", lambda client: client.execute(Command.W3C_ACTIONS, body))


def _build_move(point: Point, duration_ms: int = 0) -> dict[str, object]:
    return {"type": "pointerMove", "duration": duration_ms, "x": point[0], "y": point[1]}

"""The session commands. `ROUTES` maps each path under /session/ID to its handler."""

import asyncio
import base64
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from actionbench.virtual.automation.appium.elements import ElementFinder, WebDriverError
from actionbench.virtual.automation.appium.source import get_node_attribute
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.display import KEY_CODES
from actionbench.virtual.ui.nodes import AccessibilityNode

Body = dict[str, Any]

PACKAGE = "io.appium.uiautomator2.server"
_W3C_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
_DOUBLE_CLICK_GAP_S = 0.15
_ACTION_STEP_MS = 20
"""Each duration in an action chain is rounded up to a multiple of this value."""


class ServerSession:
    """The command handlers. Each takes the request body, then the groups of its route."""

    def __init__(self, device: VirtualDevice, options: Body, log: Callable[[str], None]) -> None:
        self.id = str(uuid.uuid4())
        self._device, self._display, self._log = device, device.display, log
        self._elements = ElementFinder(device, options.get("appPackage") or PACKAGE)

    async def update_settings(self, body: Body) -> None:
        self._elements.settings |= body["settings"]

    async def get_settings(self, _: Body) -> Body:
        return self._elements.settings

    async def get_device_info(self, _: Body) -> Body:
        spec = self._device.spec
        return {
            "androidId": uuid.uuid5(uuid.NAMESPACE_OID, self._device.props["ro.serialno"]).hex[:16],
            "apiVersion": str(spec.api_level),
            "brand": self._device.props["ro.product.brand"],
            "displayDensity": spec.density_dpi,
            "locale": spec.locale.replace("-", "_"),
            "manufacturer": spec.manufacturer,
            "model": spec.model,
            "platformVersion": spec.release,
            "realDisplaySize": f"{spec.width_px}x{spec.height_px}",
            "timeZone": self._device.props["persist.sys.timezone"],
        }

    async def get_pixel_ratio(self, _: Body) -> float:
        return self._device.spec.density_dpi / 160

    async def get_system_bars(self, _: Body) -> Body:
        return {"statusBar": self._display.status_bar.height}

    async def get_window_size(self, _: Body) -> Body:
        return {"width": self._display.screen.width, "height": self._display.screen.height}

    async def get_source(self, _: Body) -> str:
        return await self._elements.read_source()

    async def get_screenshot(self, _: Body) -> str:
        return base64.b64encode(await self._display.take_screenshot("PNG")).decode()

    async def find_element(self, body: Body) -> Body:
        for element in await self.find_elements(body, limit=1):
            return element
        message = "An element could not be located on the page using the given search parameters"
        raise WebDriverError("no such element", message)

    async def find_elements(self, body: Body, limit: int | None = None) -> list[Body]:
        strategy, selector, context = body["strategy"], body["selector"], body.get("context") or ""
        self._log(f"method: '{strategy}', selector: '{selector}'")
        matches = await self._elements.find_elements(strategy, selector, context, limit)
        return [{"ELEMENT": key, _W3C_ELEMENT: key} | self._get_details(n) for key, n in matches]

    async def get_text(self, _: Body, element: str) -> str:
        return (await self._elements.resolve_node(element)).text

    async def get_attribute(self, _: Body, element: str, name: str) -> str | None:
        node = await self._elements.resolve_node(element)
        with suppress(KeyError):
            return get_node_attribute(node, name)
        raise WebDriverError("unknown command", f"'{name}' attribute is unknown for the element")

    async def get_rect(self, _: Body, element: str) -> Body:
        return _to_rect(await self._elements.resolve_node(element))

    async def click_element(self, _: Body, element: str) -> None:
        await self._tap_point(*(await self._elements.resolve_node(element)).bounds.center)
        await self._elements.wait_for_idle()

    async def clear_element(self, _: Body, element: str) -> None:
        if (await self._elements.resolve_node(element)).text:
            await self._set_text(element, "")

    async def send_keys(self, body: Body, element: str) -> None:
        """Set or append text. To append, clear the field first: any remaining text is a hint."""
        text = body["text"].removesuffix("\\n")
        if not body.get("replace") and (old_text := await self.get_text(body, element)):
            await self._set_text(element, "")
            text = text if await self.get_text(body, element) else old_text + text
        if not await self._set_text(element, text):
            hint = "Did you interact with the correct element?"
            message = f"Cannot set the element to '{body['text']}'. {hint}"
            raise WebDriverError("invalid element state", message)
        if body["text"].endswith("\\n"):
            await self.press_key({"keycode": KEY_CODES["ENTER"]})

    async def perform_click(self, body: Body) -> None:
        await self._tap_point(*await self._resolve_point(body))

    async def perform_double_click(self, body: Body) -> None:
        point = await self._resolve_point(body)
        await self._tap_point(*point)
        await asyncio.sleep(_DOUBLE_CLICK_GAP_S)
        await self._tap_point(*point)

    async def perform_actions(self, body: Body) -> None:
        """Perform the actions of a single pointer, in viewport coordinates."""
        [pointer] = [source for source in body["actions"] if source["type"] == "pointer"]
        start, point, hold_s = None, (0.0, 0.0), 0.0
        for action in pointer["actions"]:
            steps = math.ceil(action.get("duration", 0) / _ACTION_STEP_MS)
            hold_s += steps * _ACTION_STEP_MS / 1000
            if action["type"] == "pointerMove":
                point = action["x"], action["y"]
            elif action["type"] == "pointerDown":
                await asyncio.sleep(hold_s)
                start, hold_s = point, 0
            elif action["type"] == "pointerUp" and start:
                if point == start:
                    await self._tap_point(*point, hold_s)
                else:
                    await self._display.perform_swipe(start, point, hold_s)
                start, hold_s = None, 0

    async def press_key(self, body: Body) -> None:
        await self._elements.wait_for_idle()
        await self._display.press_key(body["keycode"])

    async def press_back_key(self, _: Body) -> None:
        await self.press_key({"keycode": KEY_CODES["BACK"]})

    async def get_orientation(self, _: Body) -> str:
        return "LANDSCAPE" if self._display.rotation % 2 else "PORTRAIT"

    async def set_orientation(self, body: Body) -> str:
        rotation = 3 if body["orientation"] == "LANDSCAPE" else 0
        if rotation != self._display.rotation:
            self._display.freeze_rotation(rotation)
        return await self.get_orientation(body)

    def _get_details(self, node: AccessibilityNode) -> Body:
        """Return the `elementResponseAttributes` of `node`, unless responses are compact."""
        settings, details = self._elements.settings, Body()
        if settings["shouldUseCompactResponses"]:
            return details
        base_fields = {"name": node.description or None, "text": node.text, "rect": _to_rect(node)}
        for field in settings["elementResponseAttributes"].split(","):
            if field in base_fields:
                details[field] = base_fields[field]
            elif field in ("enabled", "displayed", "selected") or field.startswith("attribute/"):
                with suppress(KeyError):
                    details[field] = get_node_attribute(node, field.removeprefix("attribute/"))
        return details

    async def _tap_point(self, x: float, y: float, hold_s: float = 0) -> None:
        await self._display.tap_point(x, y, hold_s)
        self._elements.last_input_s = time.monotonic()

    async def _set_text(self, element: str, text: str) -> bool:
        is_set = await self._display.set_text(await self._elements.resolve_node(element), text)
        self._elements.last_input_s = time.monotonic()
        return is_set

    async def _resolve_point(self, body: Body) -> tuple[float, float]:
        origin, offset = body.get("origin"), body.get("offset")
        if origin:
            box = (await self._elements.resolve_node(origin[_W3C_ELEMENT])).bounds
            return (box.left + offset["x"], box.top + offset["y"]) if offset else box.center
        if not offset:
            message = "Click offset coordinates must be provided if element is not set"
            raise WebDriverError("invalid argument", message)
        return offset["x"], offset["y"]


def _to_rect(node: AccessibilityNode) -> Body:
    box = node.bounds
    return {"x": box.left, "y": box.top, "width": box.width, "height": box.height}


ROUTES: dict[str, Callable[..., Awaitable[object]]] = {
    "GET /appium/device/info": ServerSession.get_device_info,
    "GET /appium/device/pixel_ratio": ServerSession.get_pixel_ratio,
    "GET /appium/device/system_bars": ServerSession.get_system_bars,
    "GET /appium/settings": ServerSession.get_settings,
    "GET /element/([^/]+)/attribute/([^/]+)": ServerSession.get_attribute,
    "GET /element/([^/]+)/rect": ServerSession.get_rect,
    "GET /element/([^/]+)/text": ServerSession.get_text,
    "GET /orientation": ServerSession.get_orientation,
    "GET /screenshot": ServerSession.get_screenshot,
    "GET /source": ServerSession.get_source,
    "GET /window/[^/]+/size": ServerSession.get_window_size,
    "POST /actions": ServerSession.perform_actions,
    "POST /appium/device/press_keycode": ServerSession.press_key,
    "POST /appium/gestures/click": ServerSession.perform_click,
    "POST /appium/gestures/double_click": ServerSession.perform_double_click,
    "POST /appium/settings": ServerSession.update_settings,
    "POST /back": ServerSession.press_back_key,
    "POST /element": ServerSession.find_element,
    "POST /element/([^/]+)/clear": ServerSession.clear_element,
    "POST /element/([^/]+)/click": ServerSession.click_element,
    "POST /element/([^/]+)/value": ServerSession.send_keys,
    "POST /elements": ServerSession.find_elements,
    "POST /orientation": ServerSession.set_orientation,
}

"""The default UI driver, and the only module that imports uiautomator2.

The library's undocumented `BasicUiautomatorServer` starts the server, and JsonRpcClient calls it.
"""

import atexit
import base64
import re
from collections.abc import Callable
from functools import cache

from uiautomator2 import Selector as UiSelector
from uiautomator2.core import BasicUiautomatorServer
from uiautomator2.exceptions import AccessibilityServiceAlreadyRegisteredError
from uiautomator2.exceptions import BaseException as UiautomatorError

from actionbench.android.adb import AdbTransport, get_adb_transport, translate_adb_errors
from actionbench.android.device import Capability, Device
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.config.steps import ElementSelector
from actionbench.drivers.ui_driver import KEY_CODES, Key, Point
from actionbench.drivers.uiautomator2.json_rpc import ElementNotFoundError, JsonRpcClient
from actionbench.errors import DeviceError, DeviceRejectedError, Unverified

_MAX_DEPTH = 120
"""The stock client's limit of 50 truncates deep Compose and React Native trees."""
_SWIPE_STEPS = 40
_STOP_SERVER_COMMAND = "pkill -f '[c]om.wetest.uia2.Main' || true"


class Uiautomator2Ui:
    """The `UiDriver` that starts and stops uiautomator2's server."""

    def __init__(self, device: Device) -> None:
        self._device, transport = device, get_adb_transport(device)
        # The server listens on all interfaces, so it must not outlive a killed run.
        device.journal.record_undo(_STOP_SERVER_COMMAND)
        self._server = _start_server(transport)
        try:
            self.rpc = JsonRpcClient(transport)
        except DeviceError:
            self._stop_server()
            raise
        self.capabilities = frozenset([Capability.MULTI_TAP] if self.rpc.supports_batches else [])

    def dump_hierarchy(self) -> UiHierarchy:
        xml = self.rpc.call_method("dumpWindowHierarchy", False, _MAX_DEPTH)
        try:
            return UiHierarchy.from_xml(xml or "<hierarchy/>")
        except ValueError as error:
            raise DeviceError(self._device.serial, f"the hierarchy dump is {error}") from None

    def set_text(self, field: ElementSelector, package: str, text: str) -> str | None:
        """Set the text without a tap, and tap `field` only if it rejects the text.

        The server taps a field unless the selector has an `instance`. A tap opens the keyboard,
        which moves the send button and consumes the next Back.
        """
        target = _to_ui_selector(field, package)
        no_tap_target = _to_ui_selector(field, package, instance=0)
        read_call = "getText", [target]
        try:
            is_accepted, actual = self.rpc.call_batch(("setText", [no_tap_target, text]), read_call)
            if not is_accepted:
                _, actual = self.rpc.call_batch(("setText", [target, text]), read_call)
        except ElementNotFoundError:
            self._clear_cache()
            return None
        return str(actual or "")

    def tap_element(self, target: ElementSelector, package: str) -> bool:
        try:
            self.rpc.call_method("click", _to_ui_selector(target, package))
        except ElementNotFoundError:
            self._clear_cache()
            return False
        return True

    def tap_point(self, point: Point, tap_count: int = 1) -> None:
        if tap_count > 1 and not self.rpc.supports_batches:
            raise Unverified(
                "the uiautomator2 server on this device does not support batch requests, so a "
                "second tap would be one round trip late: use --driver appium"
            )
        hold_ms = 0
        self.rpc.call_batch(*[("click", [*point, hold_ms])] * tap_count)

    def swipe_screen(self, start: Point, end: Point) -> None:
        self.rpc.call_method("swipe", *start, *end, _SWIPE_STEPS)

    def press_key(self, key: Key) -> None:
        self.rpc.call_method("pressKeyCode", KEY_CODES[key])

    def rotate_screen(self, *, landscape: bool) -> None:
        self.rpc.call_method("setOrientation", "left" if landscape else "natural")

    def take_screenshot(self) -> bytes | None:
        encoded = self.rpc.call_method("takeScreenshot", 1, 85)
        return base64.b64decode(encoded) if encoded else None

    def list_diagnostics(self) -> dict[str, Callable[[], str]]:
        return {"JSON-RPC": self.rpc.describe_features}

    def close(self) -> None:
        self.rpc.close()
        self._stop_server()

    def _clear_cache(self) -> None:
        """Refresh Android's accessibility cache, which can stay stale until the next dump."""
        self.rpc.call_method("dumpWindowHierarchy", False, 0)

    def _stop_server(self) -> None:
        self._server.stop_uiautomator(wait=False)
        atexit.unregister(self._server.stop_uiautomator)


def _start_server(transport: AdbTransport) -> BasicUiautomatorServer:
    try:
        with translate_adb_errors(transport.serial, "start uiautomator2"):
            return BasicUiautomatorServer(transport.adb_device)
    except AccessibilityServiceAlreadyRegisteredError as error:
        reason = (
            "another tool holds the device's single UiAutomation slot: "
            "stop Appium, Maestro or any instrumentation test on it, or reboot it"
        )
        raise DeviceRejectedError(transport.serial, reason) from error
    except UiautomatorError as error:
        raise DeviceError(transport.serial, f"uiautomator2 did not start: {error}") from error


@cache
def _to_ui_selector(selector: ElementSelector, package: str, **position: int) -> UiSelector:
    fields = {
        "resourceIdMatches": selector.id and f"(.*:id/)?{re.escape(selector.id)}",
        "text": selector.text,
        "textMatches": selector.text_matches and f"(?s){selector.text_matches}",
        "description": selector.desc,
        "descriptionMatches": selector.desc_matches and f"(?s){selector.desc_matches}",
        "className": selector.class_name,
        "clickable": selector.clickable,
    }
    criteria = {name: value for name, value in fields.items() if value is not None}
    return UiSelector(packageName=package, enabled=True, **criteria, **position)

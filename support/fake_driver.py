"""A driver in one file, on uiautomator2's stock client. Tests copy it into `drivers/`."""

import io
from contextlib import contextmanager

import uiautomator2

from actionbench.android.adb import get_adb_transport
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.drivers.interface import Driver
from actionbench.drivers.ui_driver import KEY_CODES
from actionbench.errors import Unverified


class FakeUi:
    capabilities = frozenset()

    def __init__(self, client):
        self._client = client

    def dump_hierarchy(self):
        return UiHierarchy.from_xml(self._client.dump_hierarchy())

    def set_text(self, field, package, text):
        if not (node := self._find_node(field, package)):
            return None
        element = self._client(resourceId=node.id, instance=0)
        element.set_text(text)
        return element.get_text() or ""

    def tap_element(self, target, package):
        if node := self._find_node(target, package):
            self.tap_point(node.center)
        return node is not None

    def tap_point(self, point, tap_count=1):
        if tap_count > 1:
            raise Unverified("the fake driver sends one tap per request")
        self._client.click(*point)

    def swipe_screen(self, start, end):
        self._client.swipe(*start, *end, steps=5)

    def press_key(self, key):
        self._client.press(KEY_CODES[key])

    def rotate_screen(self, *, landscape):
        self._client.orientation = "left" if landscape else "natural"

    def take_screenshot(self):
        self._client.screenshot().save(image := io.BytesIO(), "PNG")
        return image.getvalue()

    def list_diagnostics(self):
        return {"fake client": lambda: f"API {self._client.info['sdkInt']}"}

    def _find_node(self, selector, package):
        matches = self.dump_hierarchy().find_in_package(package, selector)
        return next((node for node in matches if node.has_flag("enabled")), None)


class FakeDriver(Driver):
    name = "fake"

    @contextmanager
    def start_ui(self, device):
        device.run_command("log -t fake-driver started")
        client = uiautomator2.connect(get_adb_transport(device).adb_device)
        try:
            yield FakeUi(client)
        finally:
            client.stop_uiautomator()


DRIVER = FakeDriver()

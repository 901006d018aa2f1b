"""The default driver, which uses uiautomator2's on-device server."""

from contextlib import AbstractContextManager, closing
from typing import override

from actionbench.android.device import Device
from actionbench.drivers.interface import Driver
from actionbench.drivers.ui_driver import UiDriver


class Uiautomator2Driver(Driver):
    name = "uiautomator2"
    server_ports = (9008,)

    @override
    def start_ui(self, device: Device) -> AbstractContextManager[UiDriver]:
        # The library is slow to import, and the registry loads every driver.
        from actionbench.drivers.uiautomator2.ui_driver import Uiautomator2Ui

        return closing(Uiautomator2Ui(device))


DRIVER = Uiautomator2Driver()

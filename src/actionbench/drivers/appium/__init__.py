"""The driver for Appium's UiAutomator2 server, on this host or at an endpoint.

Selenium is slow to import, and the registry loads every driver, so the methods import it lazily.
"""

from contextlib import AbstractContextManager
from typing import override

from actionbench.android.apps import AppControl
from actionbench.android.device import Capability, Device
from actionbench.android.logcat import LineFilter, LogSource
from actionbench.config.farm import AppiumEndpoint
from actionbench.drivers.interface import DeviceAddress, Driver
from actionbench.drivers.ui_driver import UiDriver


class AppiumDriver(Driver):
    name = "appium"
    server_ports = (6790, 7810)

    @override
    def start_ui(self, device: Device) -> AbstractContextManager[UiDriver]:
        from actionbench.drivers.appium.session_factory import start_endpoint_ui, start_local_ui

        has_adb = Capability.ADB in device.capabilities
        return start_local_ui(device) if has_adb else start_endpoint_ui(device)

    @override
    def supports_address(self, address: DeviceAddress) -> bool:
        return True

    @override
    def open_endpoint(self, endpoint: AppiumEndpoint) -> AbstractContextManager[Device]:
        from actionbench.drivers.appium.session_factory import open_endpoint_device

        return open_endpoint_device(endpoint)

    @override
    def create_app(self, device: Device, package: str) -> AppControl:
        from actionbench.drivers.appium.no_shell_device import NoShellApp

        has_shell = Capability.SHELL in device.capabilities
        return super().create_app(device, package) if has_shell else NoShellApp(device, package)

    @override
    def open_log(self, device: Device, line_filter: LineFilter) -> LogSource:
        from actionbench.drivers.appium.transport import get_transport

        if Capability.ADB in device.capabilities:
            return super().open_log(device, line_filter)
        return get_transport(device).log.set_filter(line_filter)


DRIVER = AppiumDriver()

"""The `Driver` base class, and the address and session types that all drivers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from actionbench.android.apps import AppControl, ShellApp
from actionbench.android.device import Capability, Device
from actionbench.android.logcat import LineFilter, LogcatReader, LogSource
from actionbench.config.base import ConfigModel
from actionbench.config.farm import AppiumEndpoint
from actionbench.drivers.ui_driver import UiDriver


class DeviceAddress(ConfigModel):
    """The location of one device: on an adb server, or else behind `endpoint`."""

    serial: str
    """The adb serial, or the name of `endpoint`."""
    host: str | None = None
    port: int | None = None
    """The adb server's host and port default to those that the `adb` command uses."""
    may_start_server: bool = False
    """The adb server is this host's default one, which any adb command would start."""
    endpoint: AppiumEndpoint | None = None

    @property
    def has_adb(self) -> bool:
        """Whether adb reaches the device. An endpoint may supply another one in each session."""
        return self.endpoint is None


@dataclass(frozen=True)
class DeviceSession:
    """Access to one app on one device. It needs no profile and no runner."""

    device: Device
    app: AppControl
    ui: UiDriver
    open_log: Callable[[LineFilter], LogSource]

    @property
    def capabilities(self) -> frozenset[Capability]:
        return self.device.capabilities | self.ui.capabilities


class Driver(ABC):
    """A UI automation back end. One that works over adb implements only `start_ui`.

    Only `registry` calls `start_ui` and `open_endpoint`, after the network exposure guard.
    """

    name: str
    """The value of --driver."""
    server_ports: Sequence[int] = ()
    """The ports of its on-device server, for messages. The guard applies even without any."""

    @abstractmethod
    def start_ui(self, device: Device) -> AbstractContextManager[UiDriver]:
        """Acquire the single UiAutomation connection of `device`, and journal every change."""

    def supports_address(self, address: DeviceAddress) -> bool:
        return address.has_adb

    def open_endpoint(self, endpoint: AppiumEndpoint) -> AbstractContextManager[Device]:
        """Open the device behind `endpoint`. Override it if `supports_address` accepts one."""
        raise NotImplementedError

    def create_app(self, device: Device, package: str) -> AppControl:
        return ShellApp(device, package)

    def open_log(self, device: Device, line_filter: LineFilter) -> LogSource:
        return LogcatReader(device, line_filter)

"""Models of a run's leased and unavailable devices."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime

from actionbench.android.device import Device
from actionbench.config.base import ConfigModel
from actionbench.config.farm import DeviceSettings
from actionbench.drivers.interface import DeviceAddress, DeviceSession
from actionbench.drivers.registry import open_device, select_driver, start_session
from actionbench.storage.records import CheckRecord, DeviceInfo


class LeasedDevice(ConfigModel):
    info: DeviceInfo
    reported_id: str
    """The id that the device reports. `info.device_id` differs if it is not unique or stable."""
    address: DeviceAddress
    name: str
    """The device's name in the farm file or `--serial`."""
    settings: DeviceSettings = DeviceSettings()
    lease: str | None = None
    """None for a device that only this run can reach."""
    gateway: str | None = None
    """The id of the gateway to its host; None on this host."""

    @property
    def names(self) -> list[str]:
        """The names that `--serial` and the farm file's `units` may use for it."""
        return [self.info.device_id, self.info.serial, self.name]

    def open_device(self, driver_name: str) -> AbstractContextManager[Device]:
        return open_device(self.address, driver_name, allow_exposure=self.settings.allows_exposure)

    def start_session(
        self, device: Device, package: str, driver_name: str
    ) -> AbstractContextManager[DeviceSession]:
        """Start a session on `device`, which `open_device` returned."""
        name = select_driver(driver_name, self.address).name
        return start_session(device, package, name, allow_exposure=self.settings.allows_exposure)


class UnavailableDevice(ConfigModel):
    """A device, adb server or host of the farm that the run could not use."""

    name: str
    message: str
    model: str | None = None
    """Known only if the device responded."""
    attached: bool = True

    def to_record(self) -> CheckRecord:
        """Return an `incomplete` record for the unplanned checks, so that the run cannot pass."""
        return CheckRecord(
            check="device-available",
            device_model=self.model or f"the model of {self.name}",
            outcome="incomplete",
            message=self.message,
            timestamp=datetime.now(UTC),
        )


class DeviceInventory(ConfigModel):
    devices: list[LeasedDevice] = []
    unavailable: list[UnavailableDevice] = []

    def __add__(self, other: DeviceInventory) -> DeviceInventory:
        unavailable = self.unavailable + other.unavailable
        return DeviceInventory(devices=self.devices + other.devices, unavailable=unavailable)

    @property
    def uncovered_devices(self) -> list[UnavailableDevice]:
        """The unavailable devices that may leave a device model untested."""
        models = {device.info.model for device in self.devices}
        return [entry for entry in self.unavailable if entry.model not in models]

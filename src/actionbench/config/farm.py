"""Models of the farm file: the devices that a run may use, and how to connect to them."""

from typing import Self

from pydantic import Field, JsonValue, model_validator

from actionbench.config.base import ConfigFilePath, ConfigModel

MAX_VIRTUAL_DEVICES = 256
MAX_LINK_DELAY_MS = 5000


class AdbSource(ConfigModel):
    """The devices of one adb server."""

    host: str | None = None
    """The adb server's host. Defaults to the server that the `adb` command uses."""
    port: int | None = Field(None, ge=1, le=65535)
    serials: list[str] = []
    """Use only these devices. Without `serials` and `connect`, all attached devices are used."""
    connect: list[str] = []
    """Addresses to pass to `adb connect`, such as those from STF."""


class EmulatorConfig(ConfigModel):
    """An emulator that the run boots and shuts down."""

    avd: str = Field(pattern=r"^[\w.][\w.-]*$")
    program: list[str] | None = Field(None, min_length=1)
    """The emulator command. Defaults to `emulator` in ANDROID_HOME or on PATH."""
    arguments: list[str] = ["-no-window", "-no-audio", "-no-boot-anim", "-no-snapshot-save"]
    boot_s: float = Field(300, gt=0)
    """The boot timeout, in seconds."""


class AppiumEndpoint(ConfigModel):
    """One device behind an Appium server, a Selenium Grid or a cloud vendor.

    `${NAME}` in the URL or in a capability is read from the environment when a session opens.
    """

    name: str
    """The device's name in messages, and its key in `units`."""
    url: str
    capabilities: dict[str, JsonValue] = {}


class VirtualDevicesConfig(ConfigModel):
    personalities: list[str] = Field(min_length=1, max_length=MAX_VIRTUAL_DEVICES)
    """One virtual device per entry. Repeat a name for several devices of that model."""
    link_delay_ms: float = Field(0, ge=0, le=MAX_LINK_DELAY_MS)
    app_files: list[ConfigFilePath] = []
    """Python files with apps for the virtual device. They run on the host with your privileges."""


class PowerSwitchConfig(ConfigModel):
    """Host commands that switch a USB hub port, to stop charging during measurement."""

    off: list[str] = Field(min_length=1)
    on: list[str] = Field(min_length=1)


class DeviceSettings(ConfigModel):
    tags: list[str] = []
    test_device: bool = False
    """The device has no real accounts, so risky commands may be sent to it."""
    trusted_network: bool = False
    """Allow every host on the device's network to reach the UI driver's unauthenticated server."""
    power: PowerSwitchConfig | None = None

    @property
    def allows_exposure(self) -> bool:
        """Whether a UI driver's server may listen on the device's network addresses."""
        return self.test_device or self.trusted_network


class DeviceFilter(ConfigModel):
    """Selects the devices that match all of the specified fields."""

    models: list[str] = []
    """Allowed values of `ro.product.model`. `*` is a wildcard."""
    min_android: int | None = None
    max_android: int | None = None
    tags: list[str] = []
    """Tags that the device must all have in `units`."""


class DeviceSources(ConfigModel):
    """The devices that one host can reach."""

    adb: list[AdbSource] = []
    emulators: list[EmulatorConfig] = []
    appium: list[AppiumEndpoint] = []
    virtual: VirtualDevicesConfig | None = None


class HostConfig(DeviceSources):
    """A remote host and its devices. It must have the same version of actionbench installed."""

    ssh: str | None = None
    """The arguments of the `ssh` command, such as `ci@lab-2` or `-p 2222 ci@lab-2`."""
    socket: str | None = Field(None, pattern=r"^[^\s/]+:\d+$")
    """HOST:PORT of an execnet socket server."""
    python: str = "python3"
    """With `ssh`: the remote Python interpreter in which actionbench is installed."""

    @model_validator(mode="after")
    def _validate_gateway(self) -> Self:
        return self.require_one_key("ssh", "socket")

    @property
    def name(self) -> str:
        return self.socket or (self.ssh or "").rpartition(" ")[2]


class RecoveryConfig(ConfigModel):
    """How a run recovers from device failures. App failures are never retried."""

    attempts: int = Field(3, ge=1)
    """The maximum number of attempts per test."""
    reconnect_s: float = Field(180, gt=0)
    """The timeout for a disconnected device to reconnect, including any reboot."""
    quarantine_after: int = Field(3, ge=1)
    """The number of consecutive faults after which a device is removed from the run."""
    lease_wait_s: float = Field(0, ge=0)
    """The timeout for acquiring a device that another job has leased."""
    host_silence_s: float = Field(60, gt=0, le=86_400)
    """The heartbeat timeout after which a remote host and its devices count as disconnected."""


class FarmConfig(DeviceSources):
    hosts: list[HostConfig] = []
    only: DeviceFilter = DeviceFilter()
    units: dict[str, DeviceSettings] = {}
    """Per-device settings, by hardware serial, adb serial, AVD name or Appium endpoint name."""
    test_devices: bool = False
    """Set `test_device` for every device."""
    trusted_network: bool = False
    """Set `trusted_network` for every device."""
    recovery: RecoveryConfig = RecoveryConfig()

    def get_device_settings(self, *names: str) -> DeviceSettings:
        """Return the first entry of `units` among `names`, with the farm-wide declarations."""
        settings = next(filter(None, map(self.units.get, names)), DeviceSettings())
        declarations = {
            "test_device": settings.test_device or self.test_devices,
            "trusted_network": settings.trusted_network or self.trusted_network,
        }
        return settings.model_copy(update=declarations)

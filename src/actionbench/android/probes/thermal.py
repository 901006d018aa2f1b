"""Read a device's thermal state, battery state and CPU clock limits."""

from contextlib import suppress
from dataclasses import dataclass

from actionbench.android.device import Device
from actionbench.android.parsers.device_state import SKIN_SENSOR_TYPE, ThermalState, parse_thermal
from actionbench.android.parsers.power import BatteryState, parse_battery
from actionbench.errors import UnreadableOutputError

THERMAL_COMMAND = "dumpsys thermalservice"
BATTERY_COMMAND = "dumpsys battery"
CLOCK_LIMITS_COMMAND = "cat /sys/devices/system/cpu/cpufreq/policy*/scaling_max_freq"


@dataclass(frozen=True)
class DeviceHealth:
    """A value that the device does not report is None or empty."""

    thermal: ThermalState | None
    battery: BatteryState | None
    clock_limits_khz: list[int]

    @property
    def thermal_status(self) -> int | None:
        return self.thermal.status if self.thermal else None

    @property
    def temperature_c(self) -> float | None:
        """The skin temperature, which drives throttling, or else the battery temperature."""
        sensors = self.thermal.sensors if self.thermal else []
        skin = [sensor.temperature_c for sensor in sensors if sensor.type == SKIN_SENSOR_TYPE]
        return max(skin, default=self.battery.temperature_c if self.battery else None)


def read_device_health(device: Device) -> DeviceHealth:
    commands = THERMAL_COMMAND, BATTERY_COMMAND, CLOCK_LIMITS_COMMAND
    thermal_text, battery_text, clocks = device.read_outputs(*commands)
    thermal = battery = None
    with suppress(UnreadableOutputError):
        thermal = parse_thermal(thermal_text)
    with suppress(UnreadableOutputError):
        battery = parse_battery(battery_text)
    limits_khz = [int(row) for row in clocks.splitlines() if row.strip().isdecimal()]
    return DeviceHealth(thermal, battery if battery and battery.present else None, limits_khz)

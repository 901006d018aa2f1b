"""The energy meters: the fuel gauge's counter and current, batterystats, and power rails."""

import math
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol, Self

from actionbench.android.device import Device
from actionbench.android.parsers import power
from actionbench.android.parsers.power import BatteryState, parse_battery, parse_gauge_value
from actionbench.android.parsers.processes import parse_uptime_s
from actionbench.android.probes.app_state import read_uids
from actionbench.android.probes.thermal import BATTERY_COMMAND
from actionbench.errors import UnreadableOutputError, Unverified

MJ_PER_UAH_MV = 0.0036
_UPTIME = "cat /proc/uptime"
_UPTIME_STEP_S = 0.01
_VOLTAGE_RANGE_MV = range(2500, 10_000)
"""From one empty cell to two full cells in series."""
COUNTER_COMMAND = "cmd battery get -f counter"
_MAX_CAPACITY_MAH = 20_000
"""A smaller value is in mAh despite the API contract: 20,000 µAh is an empty battery."""
_MIN_STEP_COUNT = 2
CURRENT_COMMANDS = (
    "cat /sys/class/power_supply/battery/current_now",
    "cmd battery get -f current_now",
)
SAMPLE_INTERVAL_S = 0.2
_SCREEN_ON_RANGE_MA = range(15, 15_000)
"""The current of an unplugged device with its screen on. A reading fits in only one unit."""
_MIN_UPDATE_COUNT = 5
BATTERYSTATS_COMMAND = "dumpsys batterystats --charged"
RAIL_COMMANDS = (
    "dumpsys android.hardware.power.stats.IPowerStats/default",
    "lshal debug android.hardware.power.stats@1.0::IPowerStats/default",
)
_RAIL_RESOLUTION_MJ = 0.01


@dataclass(frozen=True)
class EnergyInterval:
    """The energy used since a window opened."""

    duration_s: float
    energy_mj: float
    error_mj: float
    """The ± error due to the source's resolution. Infinite until its value has changed."""

    @property
    def power_mw(self) -> float:
        return self.energy_mj / self.duration_s

    @property
    def error_mw(self) -> float:
        return self.error_mj / self.duration_s


class EnergyMeter(Protocol):
    source: str

    def open_window(self) -> AbstractContextManager[Callable[[], EnergyInterval]]:
        """Start measuring. Call the yielded reader often: steps are detected between calls."""


@dataclass(frozen=True)
class DeviceTimestamp:
    """The time of a reading, on the device clock."""

    uptime_s: float
    error_s: float

    def build_interval(
        self, end: DeviceTimestamp, energy_mj: float, step_mj: float
    ) -> EnergyInterval:
        duration_s = max(end.uptime_s - self.uptime_s, _UPTIME_STEP_S)
        timing_mj = abs(energy_mj) * (self.error_s + end.error_s) / duration_s
        return EnergyInterval(duration_s, energy_mj, step_mj + timing_mj)


def read_with_timestamp(device: Device, *commands: str) -> tuple[DeviceTimestamp, list[str]]:
    """Run `commands` between two uptime reads in one round trip, excluding link latency."""
    start_output, *outputs, end_output = device.read_outputs(_UPTIME, *commands, _UPTIME)
    first_s, last_s = parse_uptime_s(start_output), parse_uptime_s(end_output)
    return DeviceTimestamp((first_s + last_s) / 2, (last_s - first_s + _UPTIME_STEP_S) / 2), outputs


def require_discharging_battery(text: str) -> BatteryState:
    """Parse the battery state. Raise Unverified unless it reflects the device's power use."""
    battery = parse_battery(text)
    if not battery.present:
        raise Unverified("the device has no battery")
    if battery.frozen:
        raise Unverified("the battery readings are frozen; run `dumpsys battery reset`")
    if battery.is_charging:
        raise Unverified(
            "the device is on a charger, which masks its power use; connect it by wireless adb, "
            "or set `power` in the farm file to switch its hub port"
        )
    return battery


def get_voltage_mv(battery: BatteryState) -> int:
    if battery.voltage_mv is None or battery.voltage_mv not in _VOLTAGE_RANGE_MV:
        raise Unverified(f"the battery voltage, {battery.voltage_mv} mV, is implausible")
    return battery.voltage_mv


@dataclass
class ChargeCounterMeter:
    """Measures the steps of the fuel gauge's charge counter."""

    device: Device
    source: str = "gauge-counter"

    @contextmanager
    def open_window(self) -> Iterator[Callable[[], EnergyInterval]]:
        """Start measuring. Each end lags by up to one step, so the largest bounds the error."""
        start, last_uah, _ = self._read_counter()
        steps_mj: list[float] = []

        def read_interval() -> EnergyInterval:
            nonlocal last_uah
            end, current_uah, cell_mv = self._read_counter()
            if current_uah != last_uah:
                steps_mj.append((last_uah - current_uah) * cell_mv * MJ_PER_UAH_MV)
            last_uah = current_uah
            step_mj = max(map(abs, steps_mj)) if len(steps_mj) >= _MIN_STEP_COUNT else math.inf
            return start.build_interval(end, sum(steps_mj), step_mj)

        yield read_interval

    def _read_counter(self) -> tuple[DeviceTimestamp, int, int]:
        timestamp, outputs = read_with_timestamp(self.device, COUNTER_COMMAND, BATTERY_COMMAND)
        battery = require_discharging_battery(outputs[1])
        charge = normalize_charge_uah(parse_gauge_value(outputs[0]) or battery.charge_counter_uah)
        if charge is None:
            raise Unverified("the fuel gauge stopped reporting its charge")
        return timestamp, charge, get_voltage_mv(battery)


def normalize_charge_uah(counter: int | None) -> int | None:
    """Convert `counter` to µAh. Return None if it indicates that there is no counter."""
    if counter is None or counter <= 0:
        return None
    return counter * 1000 if counter < _MAX_CAPACITY_MAH else counter


@dataclass
class CurrentMeter:
    """Samples the fuel gauge's current on a background thread."""

    device: Device
    command: str
    source: str = "gauge-current"

    @classmethod
    def find_meter(cls, device: Device) -> Self | None:
        outputs = zip(CURRENT_COMMANDS, device.read_outputs(*CURRENT_COMMANDS), strict=True)
        meters = (cls(device, command) for command, text in outputs if parse_gauge_value(text))
        return next(meters, None)

    @contextmanager
    def open_window(self) -> Iterator[Callable[[], EnergyInterval]]:
        start, _ = read_with_timestamp(self.device)
        readings: list[int] = []
        voltages_mv: list[int] = []
        closed = threading.Event()

        def read_interval() -> EnergyInterval:
            if future.done():
                future.result()
            end, [battery_output] = read_with_timestamp(self.device, BATTERY_COMMAND)
            voltages_mv.append(get_voltage_mv(require_discharging_battery(battery_output)))
            mean_ma, error_ma = _compute_mean_and_error(list(readings))
            mj_per_ma = statistics.fmean(voltages_mv) / 1000 * (end.uptime_s - start.uptime_s)
            step_mj = error_ma * mj_per_ma if mj_per_ma else math.inf
            return start.build_interval(end, mean_ma * mj_per_ma, step_mj)

        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(self._sample_current, readings, closed)
            try:
                yield read_interval
            finally:
                closed.set()

    def _sample_current(self, readings: list[int], closed: threading.Event) -> None:
        while not closed.wait(SAMPLE_INTERVAL_S):
            if (reading := parse_gauge_value(self.device.shell(self.command))) is None:
                raise Unverified("the fuel gauge stopped reporting its current")
            readings.append(reading)


def _compute_mean_and_error(readings: list[int]) -> tuple[float, float]:
    """Return the mean in mA and its error: two standard errors plus one update's lag."""
    updates = [value for value, _ in groupby(readings)]
    if len(updates) < _MIN_UPDATE_COUNT:
        return 0, math.inf
    sampling_error = 2 * statistics.stdev(updates) / math.sqrt(len(updates))
    lag_error = (max(updates) - min(updates)) / len(updates)
    median = statistics.median(readings)
    for ma_per_unit in (1, 0.001):  # Infer the unit and sign from a screen-on discharge.
        if round(abs(median) * ma_per_unit) in _SCREEN_ON_RANGE_MA:
            mean_ma = statistics.fmean(readings) * math.copysign(ma_per_unit, median)
            return mean_ma, (sampling_error + lag_error) * ma_per_unit
    raise Unverified(f"the fuel gauge reads {median:g}, implausible in both mA and µA")


@dataclass
class BatterystatsMeter:
    """Reads the platform's estimate. It never resets the statistics, which all apps share."""

    device: Device
    uids: Sequence[int]
    source: str = "batterystats"

    @contextmanager
    def open_window(self) -> Iterator[Callable[[], EnergyInterval]]:
        start, start_mah, _ = self._read_drains()

        def read_interval() -> EnergyInterval:
            end, end_mah, mj_per_mah = self._read_drains()
            used_mj = (sum(end_mah) - sum(start_mah)) * mj_per_mah
            step_mj = sum(map(_get_resolution_mah, end_mah)) * mj_per_mah
            return start.build_interval(end, used_mj, step_mj)

        yield read_interval

    def _read_drains(self) -> tuple[DeviceTimestamp, list[float], float]:
        """Read the drains minus the screen's part, which the app-stopped baseline excludes."""
        timestamp, outputs = read_with_timestamp(self.device, BATTERY_COMMAND, BATTERYSTATS_COMMAND)
        state, stats = outputs
        mj_per_mah = 1000 * get_voltage_mv(require_discharging_battery(state)) * MJ_PER_UAH_MV
        drains = power.parse_batterystats(stats).drains
        app_drains = [drain for drain in drains if drain.uid in self.uids]
        terms_mah = [mah for drain in app_drains for mah in (drain.uid_mah, -drain.screen_mah)]
        return timestamp, terms_mah, mj_per_mah


def _get_resolution_mah(mah: float) -> float:
    """Return the precision of `mah`: three significant digits, and integers from 100."""
    return min(1, 10.0 ** (math.floor(math.log10(abs(mah))) - 2)) if mah else 0


@dataclass
class PowerRailMeter:
    """Reads the power HAL's cumulative energy counters, which work on a charger too."""

    device: Device
    command: str
    source: str = "rails"

    @classmethod
    def find_meter(cls, device: Device) -> Self | None:
        for command in RAIL_COMMANDS:
            with suppress(UnreadableOutputError):
                power.parse_rails_mj(device.shell(command))
                return cls(device, command)
        return None

    @contextmanager
    def open_window(self) -> Iterator[Callable[[], EnergyInterval]]:
        start, start_mj = self._read_rails()

        def read_interval() -> EnergyInterval:
            end, end_mj = self._read_rails()
            used_mj = sum(end_mj.values()) - sum(start_mj.values())
            is_valid = used_mj > 0 and end_mj.keys() == start_mj.keys()
            step_mj = len(end_mj) * _RAIL_RESOLUTION_MJ if is_valid else math.inf
            return start.build_interval(end, used_mj, step_mj)

        yield read_interval

    def _read_rails(self) -> tuple[DeviceTimestamp, dict[str, float]]:
        timestamp, [text] = read_with_timestamp(self.device, self.command)
        return timestamp, power.parse_rails_mj(text)


def select_battery_meter(device: Device, packages: Sequence[str]) -> EnergyMeter:
    """Return the best meter other than rails. Current is usually finer than the counter."""
    if device.info.kind == "emulator":
        raise Unverified("an emulator reports constant battery readings")
    battery = require_discharging_battery(device.shell(BATTERY_COMMAND))
    if meter := CurrentMeter.find_meter(device):
        return meter
    if normalize_charge_uah(battery.charge_counter_uah):
        return ChargeCounterMeter(device)
    return BatterystatsMeter(device, read_uids(device, packages))


def read_capacity_mj(device: Device) -> float:
    """Return the capacity from the gauge, which reflects wear, or else the power profile."""
    battery = parse_battery(device.shell(BATTERY_COMMAND))
    if (charge := normalize_charge_uah(battery.charge_counter_uah)) and battery.percent:
        capacity_uah = 100 * charge / battery.percent
    elif capacity_mah := power.parse_batterystats(device.shell(BATTERYSTATS_COMMAND)).capacity_mah:
        capacity_uah = 1000 * capacity_mah
    else:
        raise Unverified("the device does not report its battery capacity")
    return capacity_uah * get_voltage_mv(battery) * MJ_PER_UAH_MV

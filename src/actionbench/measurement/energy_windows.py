"""Select an energy meter, and measure windows as long as its resolution requires."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from actionbench.android.device import Device, poll_until
from actionbench.android.parsers.power import parse_battery
from actionbench.android.probes.energy import (
    EnergyInterval,
    EnergyMeter,
    PowerRailMeter,
    select_battery_meter,
)
from actionbench.android.probes.thermal import BATTERY_COMMAND
from actionbench.config.farm import PowerSwitchConfig
from actionbench.errors import Unverified
from actionbench.farm.hub_port import HubPort

TARGET_ERROR = 0.02
MAX_ERROR = 0.25
"""A window with a larger relative error at its time limit yields no value."""
NEGLIGIBLE_MW = 20
UNPLUG_TIMEOUT_S = 30
_IDLE_POLL_INTERVAL_S = 2
_GAUGE_LAG_S = 2
"""Gauges average the current, so it briefly keeps its charging sign."""

WindowTasks = Sequence[Callable[[], None]]


@contextmanager
def select_energy_meter(
    device: Device, packages: Sequence[str], switch: PowerSwitchConfig | None
) -> Iterator[EnergyMeter]:
    """Yield the rails, else the fuel gauge, else batterystats, or raise Unverified."""
    if rails := PowerRailMeter.find_meter(device):
        yield rails
    elif switch is None:
        yield select_battery_meter(device, packages)
    else:
        with HubPort(device.info.device_id, switch).disable_power():
            if not poll_until(lambda: not _is_charging(device), UNPLUG_TIMEOUT_S):
                raise Unverified(f"the device is still charging after {switch.off[0]} ran")
            time.sleep(_GAUGE_LAG_S)
            yield select_battery_meter(device, packages)


def _is_charging(device: Device) -> bool:
    return parse_battery(device.shell(BATTERY_COMMAND)).is_charging


@dataclass(frozen=True)
class EnergyWindowSampler:
    """Extends each window from `min_duration_s` up to `max_duration_s`, until it is precise."""

    meter: EnergyMeter
    min_duration_s: float
    max_duration_s: float

    def measure_idle(self) -> EnergyInterval:
        pause_s = min(_IDLE_POLL_INTERVAL_S, self.min_duration_s / 2)
        tasks = [lambda: time.sleep(pause_s)]
        return self._repeat_tasks(tasks, lambda interval: _is_within_error(interval, TARGET_ERROR))

    def measure_batch(self, tasks: WindowTasks, baseline: EnergyInterval) -> EnergyInterval:
        """Repeat `tasks` until the power above `baseline` is within the target error."""
        idle_mw = baseline.power_mw
        return self._repeat_tasks(
            tasks, lambda batch: batch.error_mw < TARGET_ERROR * (batch.power_mw - idle_mw)
        )

    def _repeat_tasks(
        self, tasks: WindowTasks, is_resolved: Callable[[EnergyInterval], bool]
    ) -> EnergyInterval:
        """Run only complete passes over `tasks`, so that their proportions are fixed."""
        with self.meter.open_window() as read_interval:
            while True:
                for task in tasks:
                    task()
                    interval = read_interval()
                if interval.duration_s >= self.min_duration_s and is_resolved(interval):
                    return interval
                if interval.duration_s >= max(self.max_duration_s, self.min_duration_s):
                    break
        if _is_within_error(interval, MAX_ERROR):
            return interval
        if math.isinf(interval.error_mj):
            detail = "changed too rarely"
        else:
            detail = f"measured {interval.energy_mj:,.0f} ± {interval.error_mj:,.0f} mJ"
        raise Unverified(
            f"the source ({self.meter.source}) is too coarse: it {detail} "
            f"in {interval.duration_s:.1f} s; measurement.energy_limit_s limits a run's windows"
        )


def _is_within_error(interval: EnergyInterval, fraction: float) -> bool:
    """Check the error against `fraction`. Rounding may make energy negative, within error."""
    is_plausible = interval.energy_mj >= -interval.error_mj
    return is_plausible and interval.error_mw <= max(fraction * interval.power_mw, NEGLIGIBLE_MW)

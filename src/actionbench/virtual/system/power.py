"""Models energy from elapsed time and real app CPU time, and simulates the fuel gauge."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.system.processes import ProcessTable

VOLTAGE_MV = 3900
MJ_PER_UAH = VOLTAGE_MV * 0.0036
_CHARGER_MW = 2500
_SCREEN_OFF_RATIO = 0.1
_GAUGE_PERIOD_S = 0.25
_GAUGE_NOISE = 0.015


@dataclass(frozen=True)
class GaugeReading:
    """The battery state that the fuel gauge reports."""

    plugged: bool
    status: int
    level: int
    counter_uah: int
    current: int
    voltage_mv: int
    temperature_c: float


@dataclass
class VirtualThermalState:
    status: int = 0
    temperature_c: float = 28.5
    clock_share: float = 1.0
    """The CPU frequency limit, as a fraction of the maximum frequency."""
    override: int | None = None


@dataclass
class PowerModel:
    spec: VirtualDeviceSpec
    processes: ProcessTable
    thermal: VirtualThermalState
    find_foreground_uid: Callable[[], int | None]

    def __post_init__(self) -> None:
        self._updated_s = time.monotonic()
        self._last_cpu_s: dict[int, float] = {}
        self._current_ma = -self.spec.idle_mw / VOLTAGE_MV * 1000
        self.is_awake = True
        self.charge_uah = self.spec.capacity_mah * 1000 * 0.8137
        self.idle_mj = self.cpu_mj = 0.0
        self.stats_mj: defaultdict[int | None, float] = defaultdict(float)
        """batterystats energy by uid (None for idle). It accrues only while reported unplugged."""
        self.screen_mj: defaultdict[int, float] = defaultdict(float)
        """The idle energy that batterystats attributes to the foreground app, by uid."""
        self.override: GaugeReading | None = None
        """The reading set by `dumpsys battery unplug` or `set`, which replaces the gauge's."""

    def update_energy(self) -> None:
        """Update the energy totals. Call this before a power state change or a process exit."""
        spec, now_s = self.spec, time.monotonic()
        elapsed_s, self._updated_s = now_s - self._updated_s, now_s
        idle_mj = elapsed_s * spec.idle_mw * (1 if self.is_awake else _SCREEN_OFF_RATIO)
        spent_mj = self._sample_cpu_mj_by_uid()
        self.idle_mj += idle_mj
        self.cpu_mj += sum(spent_mj.values())
        net_mj = _CHARGER_MW * elapsed_s * spec.charging - idle_mj - sum(spent_mj.values())
        charge_uah = max(self.charge_uah + net_mj / MJ_PER_UAH, 0)
        self.charge_uah = min(charge_uah, spec.capacity_mah * 1000)
        if not (self.override.plugged if self.override else spec.charging):
            self.stats_mj[None] += idle_mj
            if foreground_uid := self.find_foreground_uid():
                self.screen_mj[foreground_uid] += idle_mj
            for uid, energy_mj in spent_mj.items():
                self.stats_mj[uid] += energy_mj

    def read_gauge(self) -> GaugeReading:
        self.update_energy()
        spec, step = self.spec, self.spec.counter_step_uah
        level = round(self.charge_uah / spec.capacity_mah / 10)
        return GaugeReading(
            plugged=spec.charging,
            status=(5 if level == 100 else 2) if spec.charging else 3,
            level=level,
            counter_uah=step and int(self.charge_uah // step * step),
            current=round(self._current_ma * spec.current_per_ma),
            voltage_mv=VOLTAGE_MV,
            temperature_c=self.thermal.temperature_c,
        )

    async def run_gauge(self) -> None:
        """Update the current every `_GAUGE_PERIOD_S` to the period's mean, with noise."""
        noise = random.Random(0)
        while True:
            start_mj, start_s = self.idle_mj + self.cpu_mj, self._updated_s
            await asyncio.sleep(_GAUGE_PERIOD_S)
            self.update_energy()
            load_mw = (self.idle_mj + self.cpu_mj - start_mj) / (self._updated_s - start_s)
            net_mw = _CHARGER_MW * self.spec.charging - load_mw
            self._current_ma = net_mw / VOLTAGE_MV * 1000 * noise.gauss(1, _GAUGE_NOISE)

    def _sample_cpu_mj_by_uid(self) -> dict[int, float]:
        previous_cpu_s, self._last_cpu_s = self._last_cpu_s, {}
        spent_mj: defaultdict[int, float] = defaultdict(float)
        for process in self.processes:
            if cpu_s := process.read_cpu_s():
                self._last_cpu_s[process.pid] = cpu_s
                delta_s = cpu_s - previous_cpu_s.get(process.pid, 0)
                spent_mj[process.uid] += delta_s * self.spec.mj_per_cpu_s
        return spent_mj

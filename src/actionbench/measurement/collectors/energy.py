"""Collect energy: a batch of commands between two idle windows, minus the idle power."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import override

from actionbench.android.device import Device
from actionbench.android.probes.energy import BatterystatsMeter, EnergyInterval, read_capacity_mj
from actionbench.config.commands import CommandSpec
from actionbench.config.farm import DeviceSettings
from actionbench.config.policy import ReleasePolicy
from actionbench.definitions import MetricDefinition
from actionbench.errors import Unverified
from actionbench.measurement.collector import (
    CollectorDiagnostic,
    LaunchContext,
    MetricCollector,
    MetricValue,
    MetricValues,
    MissingValue,
)
from actionbench.measurement.collectors.latency import EventTimeline
from actionbench.measurement.energy_windows import EnergyWindowSampler, select_energy_meter

_SETTLE_FRACTION = 0.2
"""The pause before an idle window, as a fraction of `idle_s`, for work to finish."""
_DIAGNOSTIC_WINDOW_S = (0.5, 5)

_define_metric = partial(MetricDefinition, check_id="energy", never_zero=True, views=("box-plot",))


class EnergyCollector(MetricCollector):
    """Measures a batch of commands between an idle window before it and one after it."""

    metrics = (
        _define_metric("energy_mj", "Energy per command", "mJ", views=("summary", "box-plot")),
        _define_metric("energy_per_token_mj", "Energy per token", "mJ"),
        _define_metric("battery_per_100_pct", "Battery per 100 commands", "%", views=()),
        _define_metric("idle_mw", "Idle power", "mW", relative=False, never_zero=False),
    )
    series = "energy"  # Reading a gauge would disturb the timings.
    order = 20
    sends_commands = True

    @override
    def start_launch(self, context: LaunchContext) -> None:
        self._settings = settings = context.run_context.policy.measurement
        switch = context.run_context.device_settings.power
        meter_context = select_energy_meter(context.device, context.packages, switch)
        meter = context.exit_stack.enter_context(meter_context)
        self._sampler = EnergyWindowSampler(meter, settings.idle_s, settings.energy_limit_s)
        self._token_counts: list[float | None] = []
        self._baseline = self._measure_idle()

    @override
    def finish_launch(self) -> MetricValues:
        tasks = [partial(self._send_command, command) for command in self.context.workload.commands]
        active = self._sampler.measure_batch(tasks, self._baseline)
        final_idle = self._measure_idle()
        try:
            capacity_mj: float | MissingValue = read_capacity_mj(self.context.device)
        except Unverified as error:
            capacity_mj = MissingValue(str(error))
        source, token_counts = self._sampler.meter.source, self._token_counts
        batch = EnergyBatch(source, self._baseline, active, final_idle, token_counts, capacity_mj)
        return batch.compute_metrics()

    @classmethod
    @override
    def get_round_count(cls, policy: ReleasePolicy) -> int:
        return policy.measurement.energy_rounds

    @classmethod
    @override
    def list_diagnostics(
        cls, device: Device, packages: Sequence[str], settings: DeviceSettings
    ) -> list[CollectorDiagnostic]:
        def diagnose_meter() -> str:
            with select_energy_meter(device, packages, settings.power) as meter:
                idle = EnergyWindowSampler(meter, *_DIAGNOSTIC_WINDOW_S).measure_idle()
            if isinstance(meter, BatterystatsMeter):
                return f"{meter.source}: the platform's estimate, since no gauge is readable"
            return f"{meter.source}: {idle.power_mw:.0f} ± {idle.error_mw:.0f} mW while idle"

        hint = "energy may be unavailable, or need long batches; see docs/measurement.md"
        return [CollectorDiagnostic("energy", diagnose_meter, hint)]

    def _send_command(self, command: CommandSpec) -> None:
        turn = self.context.workload.send_command(command).turn
        tokens = EventTimeline(turn.events).get_reported_value("decode_tokens")
        self._token_counts.append(tokens.value if tokens and not turn.log_loss_reason else None)

    def _measure_idle(self) -> EnergyInterval:
        start_time_s = time.monotonic()
        try:
            time.sleep(_SETTLE_FRACTION * self._settings.idle_s)
            return self._sampler.measure_idle()
        finally:
            self.context.run_context.settle_s += time.monotonic() - start_time_s


@dataclass(frozen=True)
class EnergyBatch:
    """The windows of one launch, from which the energy metrics are computed."""

    source: str
    baseline: EnergyInterval
    """The idle window with the app stopped, so that it contains none of the app's work."""
    active: EnergyInterval
    final_idle: EnergyInterval
    """The idle window with the app open, after its last reply."""
    token_counts: list[float | None]
    """The decoded tokens of each command, or None if the app does not log them."""
    capacity_mj: float | MissingValue

    def compute_metrics(self) -> MetricValues:
        """Compute the energy metrics. Errors are bounds, so they add linearly."""
        if self.active.energy_mj <= 0:
            raise Unverified(f"the source ({self.source}) did not advance during the batch")
        command_count, token_count = len(self.token_counts), sum(filter(None, self.token_counts))
        capacity_mj, source, idle = self.capacity_mj, self.source, self.final_idle
        idle_mw = idle.power_mw - self.baseline.power_mw
        return {
            "energy_mj": self._compute_net_energy(command_count),
            "energy_per_token_mj": self._compute_net_energy(token_count)
            if token_count and None not in self.token_counts
            else MissingValue("the app does not log decode_tokens for each command"),
            "battery_per_100_pct": capacity_mj
            if isinstance(capacity_mj, MissingValue)
            else self._compute_net_energy(command_count / 100 * capacity_mj / 100),
            "idle_mw": MetricValue(idle_mw, source, idle.error_mw + self.baseline.error_mw),
        }

    def _compute_net_energy(self, divisor: float) -> MetricValue | MissingValue:
        net_mj = self.active.energy_mj - self.baseline.power_mw * self.active.duration_s
        error_mj = self.active.error_mj + self.baseline.error_mw * self.active.duration_s
        if net_mj <= error_mj:
            return MissingValue(
                f"the source ({self.source}) cannot distinguish the commands from idle: "
                f"the difference is {net_mj:,.0f} ± {error_mj:,.0f} mJ"
            )
        return MetricValue(net_mj / divisor, self.source, error_mj / divisor)

"""Diagnoses the probes and the metric collectors, on the profile's app or else on System UI."""

from collections.abc import Sequence
from dataclasses import dataclass

from actionbench.android.apps import ShellApp
from actionbench.android.device import Device
from actionbench.android.parsers.activity_manager import parse_exit_info
from actionbench.android.probes import network
from actionbench.android.probes.app_state import read_app_ops
from actionbench.android.probes.energy import read_capacity_mj
from actionbench.android.probes.thermal import read_device_health
from actionbench.config.farm import DeviceSettings
from actionbench.config.policy import ConditioningConfig
from actionbench.doctor.results import DiagnosticStep
from actionbench.errors import UnreadableOutputError, Unverified
from actionbench.measurement import device_conditions
from actionbench.measurement.registry import get_collectors

FALLBACK_PACKAGE = "com.android.systemui"
_MJ_PER_WH = 3_600_000


@dataclass(frozen=True)
class ProbeDiagnostics:
    """The steps that read device and app state, and those that the collectors define."""

    device: Device
    packages: Sequence[str]
    limits: ConditioningConfig
    settings: DeviceSettings

    def list_steps(self) -> list[DiagnosticStep]:
        hint, network_hint = "rounds are not checked for this", "local-inference is unverified"
        target = self.device, self.packages, self.settings
        collector_steps = (
            step for cls in get_collectors() for step in cls.list_diagnostics(*target)
        )
        return [
            *(DiagnosticStep(*step) for step in collector_steps),
            DiagnosticStep("exit reasons", self._diagnose_exit_reasons),
            DiagnosticStep("thermal status", self._diagnose_thermal, hint),
            DiagnosticStep("temperature", self._diagnose_temperature, hint),
            DiagnosticStep("clock limits", self._diagnose_clocks, hint),
            DiagnosticStep("battery", self._diagnose_battery, "battery_per_100_pct is unavailable"),
            DiagnosticStep("measurement conditions", self._diagnose_conditions),
            DiagnosticStep("bytes sent", self._diagnose_traffic, "local-* checks are unverified"),
            DiagnosticStep("network blocking", self._diagnose_network_block, network_hint),
            DiagnosticStep("app ops", self._diagnose_app_ops, "microphone use is not detected"),
        ]

    def _diagnose_exit_reasons(self) -> str:
        try:
            parse_exit_info(self.device.shell(f"dumpsys activity exit-info {FALLBACK_PACKAGE}"))
        except UnreadableOutputError:
            return "from the log, since this Android version keeps no exit records"
        return "dumpsys activity exit-info"

    def _diagnose_thermal(self) -> str:
        if (status := read_device_health(self.device).thermal_status) is None:
            raise Unverified("the device has no thermal service, which requires Android 10")
        return f"dumpsys thermalservice: {status}"

    def _diagnose_temperature(self) -> str:
        if (temperature_c := read_device_health(self.device).temperature_c) is None:
            raise Unverified("neither a skin sensor nor the battery reports a temperature")
        return f"{temperature_c:g} °C"

    def _diagnose_clocks(self) -> str:
        if not (limits_khz := read_device_health(self.device).clock_limits_khz):
            raise Unverified("scaling_max_freq is not readable")
        return f"scaling_max_freq: {', '.join(str(khz // 1000) for khz in limits_khz)} MHz"

    def _diagnose_battery(self) -> str:
        if (battery := read_device_health(self.device).battery) is None:
            raise Unverified("the device reports no battery")
        capacity_wh = read_capacity_mj(self.device) / _MJ_PER_WH
        state = "on a charger" if battery.plugged else "discharging"
        return f"{battery.percent}% of {capacity_wh:.1f} Wh, {state}"

    def _diagnose_conditions(self) -> str:
        app = ShellApp(self.device, self.packages[0]).read_state()
        health = read_device_health(self.device)
        violations = device_conditions.find_permanent_violations(self.device, app)
        violations |= device_conditions.find_transient_violations(health, self.limits, [])
        if unwaived := {k: text for k, text in violations.items() if k not in self.limits.waive}:
            raise device_conditions.ConditionViolationError(unwaived)
        return f"waived: {', '.join(violations)}" if violations else "none is violated"

    def _diagnose_traffic(self) -> str:
        return f"dumpsys netstats: {network.read_sent_bytes(self.device, self.packages):,} so far"

    def _diagnose_network_block(self) -> str:
        method = network.select_blocking_method(self.device)
        if FALLBACK_PACKAGE in self.packages:
            return f"would use the {method}; pass --app to test it"
        with network.disable_network(self.device, self.packages):
            return f"through the {method}, verified and reverted"

    def _diagnose_app_ops(self) -> str:
        return f"cmd appops: {len(read_app_ops(self.device, self.packages[0]).modes)} listed"

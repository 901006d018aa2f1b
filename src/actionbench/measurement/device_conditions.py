"""Check a device against the policy's measurement conditions through a series of rounds."""

import time
from contextlib import suppress
from itertools import zip_longest

import psutil

from actionbench.android.device import Device
from actionbench.android.device_setup import CONDITION_REASONS
from actionbench.android.parsers.package import PackageState
from actionbench.android.probes.thermal import DeviceHealth, read_device_health
from actionbench.config.policy import ConditioningConfig
from actionbench.errors import Unverified
from actionbench.run_context import RunContext
from actionbench.storage.records import DeviceConditions

_POLL_INTERVAL_S = 1

Violations = dict[str, str]
"""A description of each violation, by condition name."""


class ConditionViolationError(Unverified):
    def __init__(self, violations: Violations) -> None:
        reasons = (
            f"{name} ({text}): {CONDITION_REASONS[name]}" for name, text in violations.items()
        )
        hint = f"To measure anyway, pass {' '.join(f'--waive {name}' for name in violations)}"
        super().__init__(f"violated condition {'; '.join(reasons)}. {hint}")


def find_permanent_violations(device: Device, app: PackageState) -> Violations:
    """Return the violations by `device` or `app` that waiting cannot resolve."""
    violations = {}
    if app.debuggable:
        violations["debuggable"] = "the app is debuggable"
    if device.props.get("ro.build.type") == "eng":
        violations["eng-build"] = "ro.build.type is eng"
    # Without a shell, ConditionMonitor reports that conditions are unchecked.
    with suppress(Unverified):
        if device.shell("settings get global low_power").strip() == "1":
            violations["battery-saver"] = "battery saver is on"
    return violations


def find_transient_violations(
    health: DeviceHealth, limits: ConditioningConfig, peak_khz: list[int]
) -> Violations:
    """Return the violations of `limits` in `health`.

    `peak_khz` are the highest clock limits so far: thermal status 0 does not imply full clocks.
    """
    violations = {}
    if health.battery and health.battery.percent < limits.min_battery_pct:
        violations["low-battery"] = f"{health.battery.percent}%, below {limits.min_battery_pct}%"
    if health.temperature_c is not None and health.temperature_c > limits.max_temperature_c:
        violations["hot"] = f"{health.temperature_c:g} °C, above {limits.max_temperature_c:g} °C"
    limits_khz = health.clock_limits_khz
    if any(khz < peak for khz, peak in zip(limits_khz, peak_khz, strict=False)):
        violations["throttled"] = f"clock limits {limits_khz} kHz, down from {peak_khz}"
    if (health.thermal_status or 0) > limits.max_thermal_status:
        violations["throttled"] = f"thermal status {health.thermal_status}"
    if health.thermal and health.thermal.overridden:
        violations["thermal-override"] = "run `cmd thermalservice reset`"
    return violations


class ConditionMonitor:
    """Applies the policy's conditions and waivers to one device, before and after each launch."""

    def __init__(self, context: RunContext, device: Device) -> None:
        self._context, self._device = context, device
        self._limits = context.policy.conditioning
        self._peak_khz: list[int] = []

    def require_conditions(self, violations: Violations) -> None:
        if unwaived := self._apply_waivers(violations):
            raise ConditionViolationError(unwaived)

    def wait_for_recovery(self) -> None:
        """Wait up to `cooling_limit_s` for the device to cool down or charge."""
        deadline = time.monotonic() + self._limits.cooling_limit_s
        health, violations = self._read_health()
        while violations:
            is_plugged = health.battery and health.battery.plugged
            cannot_charge = "low-battery" in violations and not is_plugged
            if cannot_charge or "thermal-override" in violations or time.monotonic() >= deadline:
                raise ConditionViolationError(violations)
            time.sleep(_POLL_INTERVAL_S)
            self._context.cooling_s += _POLL_INTERVAL_S
            health, violations = self._read_health()

    def read_conditions(self) -> tuple[DeviceConditions, str | None]:
        """Return the conditions after a launch, and any throttling that invalidates its round."""
        health, violations = self._read_health()
        # Above 1 per core, the host's load slows an emulator down.
        host_load = round(psutil.getloadavg()[0] / (psutil.cpu_count() or 1), 2)
        conditions = DeviceConditions(
            temperature_c=health.temperature_c,
            thermal_status=health.thermal_status,
            clock_limits_khz=health.clock_limits_khz,
            battery_level=health.battery.percent if health.battery else None,
            host_load=None if self._device.info.kind == "phone" else host_load,
        )
        return conditions, violations.get("throttled")

    def _read_health(self) -> tuple[DeviceHealth, Violations]:
        try:
            health = read_device_health(self._device)
        except Unverified as error:
            self._context.add_note("notice", f"the device conditions are not checked: {error}")
            return DeviceHealth(None, None, []), {}
        pairs = zip_longest(self._peak_khz, health.clock_limits_khz, fillvalue=0)
        self._peak_khz = [max(pair) for pair in pairs]
        violations = find_transient_violations(health, self._limits, self._peak_khz)
        return health, self._apply_waivers(violations)

    def _apply_waivers(self, violations: Violations) -> Violations:
        waived = self._limits.waive
        for name in sorted(violations.keys() & waived):
            self._context.add_note("waiver", f"{name}: measured although {CONDITION_REASONS[name]}")
        return {name: detail for name, detail in violations.items() if name not in waived}

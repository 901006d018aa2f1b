"""The test controls for one device. `VirtualFarm` calls each public method by its name."""

import time
from dataclasses import replace
from typing import Any

from actionbench.virtual.adbd.daemon import AdbDaemon
from actionbench.virtual.apps.process import AppProcess
from actionbench.virtual.system.processes import LOW_MEMORY
from actionbench.virtual.system.state import DeviceRequest


class FarmControlHandler:
    def __init__(self, adbd: AdbDaemon) -> None:
        self._adbd, self._device = adbd, adbd.device

    def update_spec(self, changes: dict[str, Any]) -> None:
        self._device.power.update_energy()
        # The services share this object, so update it in place. `replace` rejects unknown fields.
        vars(self._device.spec).update(vars(replace(self._device.spec, **changes)))
        if sim := changes.get("data_sim"):
            self._device.settings["global"]["multi_sim_data_call"] = str(sim)

    def set_link_delay(self, delay_ms: float) -> None:
        self._adbd.link.delay_ms = delay_ms

    def drop_link(self, down_s: float, after_tap: bool) -> None:
        def drop_on_tap(request: DeviceRequest) -> None:
            if request.kind == "tap":
                self._device.requests.on_request = None
                self._adbd.drop_connections(down_s)

        if after_tap:
            self._device.requests.on_request = drop_on_tap
        else:
            self._adbd.drop_connections(down_s)

    def simulate_hang(self, duration_s: float, ui_only: bool) -> None:
        if ui_only:
            self._device.automation_hung_until_s = time.monotonic() + duration_s
        else:
            self._adbd.link.simulate_hang(duration_s)

    def reboot_device(self, down_s: float) -> None:
        self._adbd.reboot_device(down_s)

    def set_authorized(self, is_authorized: bool) -> None:
        self._adbd.link.is_authorized = is_authorized
        self._adbd.drop_connections()

    def set_battery_level(self, percent: float) -> None:
        self._device.power.update_energy()
        self._device.power.charge_uah = self._device.spec.capacity_mah * 10 * percent

    def set_thermal(self, status: int, temperature_c: float, clock_share: float) -> None:
        thermal = self._device.thermal
        thermal.status, thermal.temperature_c = status, temperature_c
        thermal.clock_share = clock_share

    def set_lock(self, locked: bool, pin: bool) -> None:
        display = self._device.display
        display.set_awake(not locked)
        display.locked, display.has_pin = locked, pin

    def set_automation_busy(self, is_busy: bool) -> None:
        self._device.is_automation_busy = is_busy

    def drop_log_lines(self, line_count: int) -> None:
        self._device.logd.lines_to_drop = line_count

    def kill_for_memory(self, process_name: str) -> None:
        process = self._require_process(process_name)
        message = (
            f"Kill '{process.name}' ({process.pid}), uid {process.uid}, oom_score_adj 0 to free "
            f"{process.read_usage().rss_kb}kB rss, 0kB swap; "
            "reason: min watermark is breached even after kill"
        )
        self._device.logd.write("I", "lowmemorykiller", message, buffer="main", uid=1069, pid=641)
        process.kill_process(LOW_MEMORY)

    def get_host_pid(self, process_name: str) -> int:
        if meter := self._require_process(process_name).meter:
            return meter.process.pid
        raise LookupError(f"process {process_name} is still starting")

    def list_requests(self, since_s: float) -> list[DeviceRequest]:
        return [request for request in self._device.requests.entries if request.time_s >= since_s]

    def get_time_s(self) -> float:
        return self._device.clock.get_time_s()

    def read_energy(self) -> tuple[float, ...]:
        power, spec = self._device.power, self._device.spec
        power.update_energy()
        return power.idle_mj, power.cpu_mj, spec.idle_mw, spec.mj_per_cpu_s

    def read_settings(self) -> dict[str, str]:
        device, state = self._device, dict[str, str]()
        for namespace, values in device.settings.items():
            state |= {f"{namespace}/{key}": value for key, value in values.items()}
        state |= {f"prop/{name}": value for name, value in device.props.items() if value}
        state |= {f"logcat/{name}": str(limit) for name, limit in device.logd.size_bytes.items()}
        return state | {
            "battery/frozen": str(device.power.override is not None),
            "display/animator_scale": str(device.display.animator_scale),
            "doze/exempt": str(sorted(device.doze_exempt)),
            "network/chain_enabled": str(device.network.chain_enabled),
            "network/denied_uids": str(sorted(device.network.denied_uids)),
            "thermal/override": str(device.thermal.override),
        }

    def _require_process(self, name: str) -> AppProcess:
        for process in self._device.activities.processes:
            if process.name == name:
                return process
        raise LookupError(f"process {name} is not running")

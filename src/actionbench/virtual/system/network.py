"""Simulates connectivity and traffic accounting. No real traffic is sent."""

import math
from collections import Counter

from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.system.logd import SYSTEM_UID
from actionbench.virtual.system.state import DeviceClock, DeviceSettings

_PACKET_BYTES = 1400
_BUCKET_S = 7200


class NetworkService:
    def __init__(
        self, spec: VirtualDeviceSpec, clock: DeviceClock, settings: DeviceSettings
    ) -> None:
        self._spec, self._clock, self._settings = spec, clock, settings["global"]
        self.chain_enabled = False
        self.denied_uids: set[int] = set()
        self.counters = {SYSTEM_UID: Counter(rb=5120, rp=12, tb=1830, tp=11)}
        """The kernel's counters by uid: `rb`, `rp`, `tb` and `tp`."""
        self.history: dict[int, dict[int, Counter[str]]] = {}
        """Counters by uid and bucket start time. Only `poll_counters` updates them."""

    @property
    def data_setting(self) -> str:
        return f"mobile_data{self._spec.data_sim or ''}"

    @property
    def in_airplane_mode(self) -> bool:
        return self._settings.get("airplane_mode_on") == "1"

    @property
    def is_wifi_connected(self) -> bool:
        """`wifi_on` is 2 if enabled during airplane mode, and 3 if that mode disabled it."""
        return self._settings.get("wifi_on") in ("1", "2")

    @property
    def is_mobile_data_connected(self) -> bool:
        return self._settings.get(self.data_setting) != "0" and not self.in_airplane_mode

    @property
    def is_up(self) -> bool:
        return self.is_wifi_connected or self.is_mobile_data_connected

    def record_traffic(self, uid: int, sent_bytes: int, received_bytes: int) -> bool:
        if not self.is_up or (self.chain_enabled and uid in self.denied_uids):
            return False
        counters = self.counters.setdefault(uid, Counter())
        counters.update(rb=received_bytes, rp=math.ceil(received_bytes / _PACKET_BYTES))
        counters.update(tb=sent_bytes, tp=math.ceil(sent_bytes / _PACKET_BYTES))
        return True

    def poll_counters(self) -> None:
        bucket_s = int(self._clock.get_time_s()) // _BUCKET_S * _BUCKET_S
        for uid, counts in self.counters.items():
            buckets = self.history.setdefault(uid, {})
            if delta := counts - sum(buckets.values(), Counter[str]()):
                buckets.setdefault(bucket_s, Counter()).update(delta)

"""The state that a device's services share: its clock, request log, properties and settings."""

import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from actionbench.virtual.personality import VirtualDeviceSpec

RequestKind = Literal["open", "shell", "push", "ui", "tap", "unknown"]
DeviceSettings = dict[str, dict[str, str]]
"""Android's settings, by namespace and key."""

_MAX_REQUESTS = 50_000
_UPTIME_AT_START_S = 3600


class DeviceClock:
    def __init__(self, spec: VirtualDeviceSpec) -> None:
        self._spec = spec
        self.record_boot(_UPTIME_AT_START_S)

    def record_boot(self, uptime_s: float = 0) -> None:
        self.boot_id, self._booted_s = uuid.uuid4(), time.monotonic() - uptime_s

    def get_time_s(self) -> float:
        return time.time() + self._spec.clock_offset_s

    def get_uptime_s(self) -> float:
        return time.monotonic() - self._booted_s


class DeviceRequest(NamedTuple):
    """A request to the device. The meaning of `text` depends on `kind`:

    - open: the adb service that a new stream requested;
    - shell: one simple command, after expansion;
    - push: the path of the written file;
    - ui: the comma-separated methods of one HTTP request to an automation server;
    - tap: the id, text or description of the tapped view, if any;
    - unknown: a command or method that the device does not implement.
    """

    time_s: float
    """The arrival time on the device clock, which logcat also uses."""
    kind: RequestKind
    text: str


class RequestLog:
    def __init__(self, clock: DeviceClock) -> None:
        self._clock = clock
        self.entries: deque[DeviceRequest] = deque(maxlen=_MAX_REQUESTS)
        self.on_request: Callable[[DeviceRequest], None] | None = None

    def add_request(self, kind: RequestKind, text: str) -> None:
        self.entries.append(DeviceRequest(self._clock.get_time_s(), kind, text[:500]))
        if self.on_request:
            self.on_request(self.entries[-1])


def build_properties(spec: VirtualDeviceSpec, serialno: str) -> dict[str, str]:
    brand, product, release = spec.manufacturer.lower(), spec.product, spec.release
    return {
        "persist.sys.locale": spec.locale,
        "persist.sys.timezone": "UTC",
        "ro.boot.serialno": serialno,
        "ro.build.characteristics": "nosdcard",
        "ro.build.fingerprint": f"{brand}/{product}/{product}:{release}/VIRT.1/1:user/release-keys",
        "ro.build.id": "VIRT.1",
        "ro.build.tags": "release-keys",
        "ro.build.type": "user",
        "ro.build.version.codename": "REL",
        "ro.build.version.release": release,
        "ro.build.version.sdk": str(spec.api_level),
        "ro.debuggable": "0",
        "ro.hardware": "actionbench-virtual",
        "ro.product.brand": brand,
        "ro.product.cpu.abi": "arm64-v8a",
        "ro.product.cpu.abilist": "arm64-v8a",
        "ro.product.device": product,
        "ro.product.locale": "en-US",
        "ro.product.manufacturer": spec.manufacturer,
        "ro.product.model": spec.model,
        "ro.product.name": product,
        "ro.secure": "1",
        "ro.serialno": serialno,
        "ro.sf.lcd_density": str(spec.density_dpi),
        "sys.boot_completed": "1",
    }


DEFAULT_SETTINGS: DeviceSettings = {
    "system": {
        "accelerometer_rotation": "1",
        "screen_brightness": "102",
        "screen_brightness_mode": "1",
        "screen_off_timeout": "30000",
        "user_rotation": "0",
    },
    "secure": {"default_input_method": "com.android.inputmethod.latin/.LatinIME"},
    # As on a new device, animator_duration_scale is unset.
    "global": {
        "airplane_mode_on": "0",
        "low_power": "0",
        "mobile_data": "1",
        "stay_on_while_plugged_in": "0",
        "transition_animation_scale": "1.0",
        "wifi_on": "1",
        "window_animation_scale": "1.0",
    },
}

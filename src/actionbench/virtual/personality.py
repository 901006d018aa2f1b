"""The specifications of the virtual device models, including vendor quirks."""

from dataclasses import dataclass


@dataclass
class VirtualDeviceSpec:
    """A device model. Each device has its own copy, which `VirtualFarm.configure` changes."""

    manufacturer: str
    model: str
    product: str
    release: str
    api_level: int
    width_px: int
    height_px: int
    density_dpi: int
    ram_kb: int
    clock_offset_s: float
    """Device clock minus host clock. Nonzero, to expose code that mixes the two."""
    locale: str = "en-US"
    permission_controller: str = "com.google.android.permissioncontroller"
    one_ui: bool = False
    """Samsung behavior: extra battery keys, other sensor names, bottom sheet prompts."""

    charging: bool = False
    capacity_mah: int = 4000
    idle_mw: float = 450
    """Idle power with the screen on."""
    mj_per_cpu_s: float = 2000
    rails: bool = False
    counter_step_uah: int = 0
    """The charge counter's resolution. If 0, the counter always reads 0."""
    current_per_ma: int = 0
    """The reading for 1 mA of charge: 1000 for µA, 1 for mA, negative if inverted, 0 if absent."""
    battery_sysfs: bool = False

    wifi_address: str = "10.0.2.16/24"
    """Assigned while Wi-Fi is on. The default, an emulator's NAT address, is not routable."""
    mobile_address: str = "10.0.2.15/24"
    """Assigned while mobile data is on."""

    batches: bool = True
    """The uiautomator2 server accepts JSON-RPC batches."""
    keep_alive: bool = True
    screen_lag_ms: float = 0
    """The delay between an app drawing and the accessibility tree updating."""
    secure_folder: bool = False
    """The device has a second user, whose packages the shell cannot list."""
    current_user: int = 0
    """The output of `am get-current-user`. It has no other effect."""
    foreground_services: bool = False
    """Every app runs a foreground service, so `am kill` has no effect."""
    portrait_only: bool = False
    """Every activity locks its orientation, so the display never rotates."""
    dex_warnings: bool = False
    """Installing an APK on Android 15 warns about a stale baseline profile."""
    data_sim: int | None = None
    """The data SIM's id on a dual-SIM device. It has its own `mobile_data` setting."""
    stale_elements: bool = False
    """Elements become stale between lookup and read or click, as during a redraw."""
    text_needs_focus: bool = False
    """A text field accepts text only after a tap, as in Flutter."""
    stalled_service: str = ""
    """The service for which `dumpsys` times out halfway through its output."""
    restricted: bool = False
    """Rejects settings writes, `pm clear` and `pm grant`, as some vendor builds do."""


PERSONALITIES = {
    "android9": VirtualDeviceSpec(
        manufacturer="motorola",
        model="Virtual Android 9",
        product="virtual_android9",
        release="9",
        api_level=28,
        width_px=1080,
        height_px=1920,
        density_dpi=420,
        ram_kb=3_768_400,
        clock_offset_s=-41.5,
        permission_controller="com.google.android.packageinstaller",
        capacity_mah=3000,
        mj_per_cpu_s=2600,
    ),
    "pixel14": VirtualDeviceSpec(
        manufacturer="Google",
        model="Virtual Pixel 14",
        product="virtual_pixel14",
        release="14",
        api_level=34,
        width_px=1080,
        height_px=2400,
        density_dpi=420,
        ram_kb=7_753_900,
        clock_offset_s=3.25,
        charging=True,
        capacity_mah=4500,
        rails=True,
        counter_step_uah=500,
        current_per_ma=1000,
        battery_sysfs=True,
    ),
    "samsung15": VirtualDeviceSpec(
        manufacturer="samsung",
        model="Virtual Samsung 15",
        product="virtual_samsung15",
        release="15",
        api_level=35,
        width_px=1080,
        height_px=2340,
        density_dpi=450,
        ram_kb=7_229_500,
        clock_offset_s=97.75,
        locale="de-DE",
        one_ui=True,
        mj_per_cpu_s=2200,
        counter_step_uah=1000,
        current_per_ma=1,
    ),
}

"""Discovers, filters and leases the devices that a farm file lists for this host."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase

from actionbench.android.adb import REJECTION_HINTS, AdbServer
from actionbench.android.leases import acquire_lease
from actionbench.config.farm import (
    AdbSource,
    DeviceFilter,
    DeviceSources,
    EmulatorConfig,
    FarmConfig,
    VirtualDevicesConfig,
)
from actionbench.drivers.interface import DeviceAddress
from actionbench.drivers.registry import open_device
from actionbench.errors import DeviceError, Unverified
from actionbench.farm import emulators
from actionbench.farm.leased_device import DeviceInventory, LeasedDevice, UnavailableDevice

HANDSHAKE_TIMEOUT_S = 3
"""How long a newly connected device may take to leave the `offline` state."""
_TRANSIENT_STATES = {"offline", "connecting", "authorizing"}
HINTS_BY_STATE = REJECTION_HINTS | {"offline": "plug it in again, or run `adb reconnect offline`"}


def discover_devices(
    farm: FarmConfig, sources: DeviceSources, serials: Sequence[str], stack: ExitStack
) -> DeviceInventory:
    """Lease the devices of `sources` until `stack` closes, filtered by any `serials`."""
    if serials:  # Do not start the other emulators and endpoints.
        avds = [emulator for emulator in sources.emulators if emulator.avd in serials]
        endpoints = [endpoint for endpoint in sources.appium if endpoint.name in serials]
        sources = sources.model_copy(update={"emulators": avds, "appium": endpoints})
    discovered = list(_iter_devices(sources, stack))
    with ThreadPoolExecutor(max_workers=16) as executor:
        identified = list(executor.map(lambda item: _identify_device(item, farm), discovered))
    unavailable = [item for item in identified if isinstance(item, UnavailableDevice)]
    selected: dict[str, LeasedDevice] = {}
    for device in identified:
        if isinstance(device, LeasedDevice) and _matches_filter(device, farm.only, serials):
            # A device may be attached over both USB and Wi-Fi.
            selected.setdefault(device.lease or device.reported_id, device)
    leased = []
    # Acquire leases in sorted order, so that waiting runs cannot deadlock.
    for device in sorted(selected.values(), key=lambda device: device.lease or ""):
        try:
            if device.lease:
                stack.enter_context(acquire_lease(device.lease, farm.recovery.lease_wait_s))
            leased.append(device)
        except DeviceError as error:
            name, model = device.name, device.info.model
            unavailable.append(UnavailableDevice(name=name, message=str(error), model=model))
    return DeviceInventory(devices=leased, unavailable=unavailable)


def _identify_device(
    candidate: DiscoveryResult, farm: FarmConfig
) -> LeasedDevice | UnavailableDevice:
    if isinstance(candidate, UnavailableDevice):
        return candidate
    allow_exposure = farm.get_device_settings(candidate.name).allows_exposure
    try:
        with open_device(candidate.address, allow_exposure=allow_exposure) as device:
            info = device.info
    except (DeviceError, Unverified) as error:
        return UnavailableDevice(name=candidate.name, message=str(error))
    # A private device gets a new id in each run, so use its name, which `--resume` can match.
    device_id = candidate.name if candidate.is_private else info.device_id
    is_adb_emulator = info.kind == "emulator" and device.server  # Its id is unique per server.
    qualifier = f"on {device.server}" if is_adb_emulator else f"({info.model})"
    leased = LeasedDevice(
        info=info.model_copy(update={"device_id": device_id}),
        reported_id=info.device_id,
        address=candidate.address,
        name=candidate.name,
        lease=None if candidate.is_private else f"{info.device_id} {qualifier}",
    )
    settings = farm.get_device_settings(*leased.names)
    if not candidate.address.has_adb:
        # An entry under its hardware serial must not override the declaration by endpoint name.
        settings = settings.model_copy(update={"trusted_network": True})
    return leased.model_copy(update={"settings": settings})


def _matches_filter(device: LeasedDevice, criteria: DeviceFilter, serials: Sequence[str]) -> bool:
    major = device.info.android.partition(".")[0]
    version = int(major) if major.isdigit() else float("inf")  # A preview has a code name.
    return (
        (not serials or not set(serials).isdisjoint(device.names))
        and any(fnmatchcase(device.info.model, model) for model in criteria.models or ["*"])
        and (criteria.min_android or 0) <= version <= (criteria.max_android or version)
        and set(criteria.tags) <= set(device.settings.tags)
    )


@dataclass(frozen=True)
class DiscoveredDevice:
    name: str
    address: DeviceAddress
    is_private: bool = False
    """Only this run can reach it, so it needs no lease."""


type DiscoveryResult = DiscoveredDevice | UnavailableDevice


def _iter_devices(sources: DeviceSources, stack: ExitStack) -> Iterator[DiscoveryResult]:
    """Yield the devices of `sources`. Those started here are stopped when `stack` closes."""
    yield from _start_emulators(sources.emulators, stack)
    for source in sources.adb:
        server = AdbServer(source.host, source.port)
        try:
            yield from _iter_adb_devices(source, server)
        except DeviceError as error:
            yield UnavailableDevice(name=str(server), message=str(error))
    for endpoint in sources.appium:
        address = DeviceAddress(serial=endpoint.name, endpoint=endpoint)
        yield DiscoveredDevice(endpoint.name, address)
    if sources.virtual:
        yield from _start_virtual_devices(sources.virtual, stack)


def _iter_adb_devices(source: AdbSource, server: AdbServer) -> Iterator[DiscoveryResult]:
    is_default = source.host is None and source.port is None
    if is_default:
        server.start_server()
    serials = list(source.serials)
    for address in source.connect:
        try:
            server.connect_device(address)
            serials.append(address)
        except DeviceError as error:
            yield UnavailableDevice(name=address, message=str(error))
    states = _wait_for_stable_states(server, serials)
    for serial in serials if source.serials or source.connect else states:
        if (state := states.get(serial)) == "device":
            yield DiscoveredDevice(serial, _build_address(server, serial, may_start=is_default))
        elif state is None:
            message = f"{serial} is not attached; {server} has {', '.join(states) or 'no device'}"
            yield UnavailableDevice(name=serial, message=message, attached=False)
        else:
            hints = (hint for key, hint in HINTS_BY_STATE.items() if key in state)
            message = f"{serial} is {state}: {next(hints, 'boot it into Android')}"
            yield UnavailableDevice(name=serial, message=message)


def _wait_for_stable_states(server: AdbServer, serials: list[str]) -> dict[str, str]:
    deadline_s = time.monotonic() + HANDSHAKE_TIMEOUT_S
    while True:
        states = server.list_devices()
        is_pending = any(states.get(serial) in _TRANSIENT_STATES for serial in serials or states)
        if not is_pending or time.monotonic() > deadline_s:
            return states
        time.sleep(0.1)


def _start_emulators(configs: list[EmulatorConfig], stack: ExitStack) -> Iterator[DiscoveryResult]:
    server = AdbServer()
    if configs:
        server.start_server()
    for process in [stack.enter_context(emulators.start_emulator(config)) for config in configs]:
        try:
            process.wait_for_boot(server)
            address = _build_address(server, process.serial, may_start=True)
            yield DiscoveredDevice(process.emulator.avd, address)
        except DeviceError as error:
            yield UnavailableDevice(name=process.emulator.avd, message=str(error))


def _start_virtual_devices(
    devices: VirtualDevicesConfig, stack: ExitStack
) -> Iterator[DiscoveredDevice]:
    from actionbench.virtual.farm import VirtualFarm

    farm = VirtualFarm(devices.personalities, devices.link_delay_ms, app_files=devices.app_files)
    stack.enter_context(farm)
    server = AdbServer("127.0.0.1", farm.adb_port)
    for personality, serial in zip(devices.personalities, farm.serials, strict=True):
        yield DiscoveredDevice(personality, _build_address(server, serial), is_private=True)


def _build_address(server: AdbServer, serial: str, *, may_start: bool = False) -> DeviceAddress:
    host, port = server.host, server.port
    return DeviceAddress(serial=serial, host=host, port=port, may_start_server=may_start)

"""Holds all the devices of a run, on this host and on remote hosts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import execnet

from actionbench.config.farm import FarmConfig
from actionbench.errors import DeviceRejectedError, InputError
from actionbench.farm.discovery import discover_devices
from actionbench.farm.execnet_adapter import open_gateway_group, run_heartbeat
from actionbench.farm.hosts import RemoteHost
from actionbench.farm.leased_device import DeviceInventory, UnavailableDevice


@dataclass(frozen=True)
class DevicePool:
    inventory: DeviceInventory
    hosts: dict[str, RemoteHost]
    """The remote hosts by gateway id."""
    gateways: execnet.Group


@contextmanager
def open_device_pool(farm: FarmConfig, serials: Sequence[str] = ()) -> Iterator[DevicePool]:
    """Start, discover and lease the devices of `farm`. Raise if none is usable."""
    with ExitStack() as stack:
        gateways = stack.enter_context(open_gateway_group())
        hosts = [RemoteHost(host, f"host{n}", gateways) for n, host in enumerate(farm.hosts)]
        for host in hosts:
            stack.enter_context(run_heartbeat(gateways, host.id, farm.recovery.host_silence_s))
        pending_results = [host.start_discovery(farm, serials) for host in hosts]
        inventory = discover_devices(farm, farm, serials, stack)
        for host, get_inventory in zip(hosts, pending_results, strict=True):
            stack.callback(host.close)
            inventory += get_inventory()
        inventory = _filter_inventory(inventory, serials)
        if not inventory.devices:
            reasons = "".join(f"\n{entry.message}" for entry in inventory.unavailable)
            if any(entry.attached for entry in inventory.unavailable):
                raise DeviceRejectedError("the farm", f"no device can be used{reasons}")
            raise InputError(
                "there is no device to run on. Attach one that `adb devices` lists and the farm's "
                f"filter allows, or try `actionbench demo`{reasons}"
            )
        yield DevicePool(_deduplicate_ids(inventory), {host.id: host for host in hosts}, gateways)


def _filter_inventory(inventory: DeviceInventory, serials: Sequence[str]) -> DeviceInventory:
    """Report only the requested `serials` as unavailable, if there are any."""
    if not serials:
        return inventory
    present_names = {name for device in inventory.devices for name in device.names}
    entries = {entry.name: entry for entry in inventory.unavailable}
    hints = "".join(f"\n{entry.message}" for entry in inventory.unavailable)
    for serial in set(serials) - entries.keys():
        message = f"{serial} is not in the farm{hints}"
        entries[serial] = UnavailableDevice(name=serial, message=message, attached=bool(hints))
    unavailable = [entries[serial] for serial in serials if serial not in present_names]
    return DeviceInventory(devices=inventory.devices, unavailable=unavailable)


def _deduplicate_ids(inventory: DeviceInventory) -> DeviceInventory:
    """Add a suffix to repeated device ids: two hosts may each have an `emulator-5554`."""
    id_counts: Counter[str] = Counter()
    devices = []
    for device in inventory.devices:
        id_counts[device_id := device.info.device_id] += 1
        if (occurrence := id_counts[device_id]) > 1:
            info = device.info.model_copy(update={"device_id": f"{device_id}#{occurrence}"})
            device = device.model_copy(update={"info": info})
        devices.append(device)
    return DeviceInventory(devices=devices, unavailable=inventory.unavailable)

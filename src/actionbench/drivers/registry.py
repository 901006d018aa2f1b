"""Discovers the drivers, and opens devices and sessions behind the network exposure guard."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial

from actionbench import drivers
from actionbench.android.adb import AdbServer
from actionbench.android.device import Device
from actionbench.drivers.interface import DeviceAddress, DeviceSession, Driver
from actionbench.drivers.network_exposure import build_endpoint_error, require_no_exposure
from actionbench.errors import DeviceError, InputError

DEFAULT_DRIVER = "uiautomator2"


def load_drivers() -> dict[str, Driver]:
    """Return the `DRIVER` of each module of this package that defines one, by name."""
    modules = pkgutil.iter_modules(drivers.__path__, f"{drivers.__name__}.")
    candidates = (getattr(importlib.import_module(m.name), "DRIVER", None) for m in modules)
    return {driver.name: driver for driver in candidates if driver}


def get_driver(name: str) -> Driver:
    if name not in (drivers_by_name := load_drivers()):
        known_names = ", ".join(sorted(drivers_by_name))
        raise InputError(f"--driver: expected one of {known_names}, not {name!r}")
    return drivers_by_name[name]


def select_driver(name: str, address: DeviceAddress) -> Driver:
    """Return the driver `name` if it supports `address`, or else the first one that does."""
    candidates = get_driver(name), *load_drivers().values()
    return next(driver for driver in candidates if driver.supports_address(address))


def open_device(
    address: DeviceAddress, driver_name: str = DEFAULT_DRIVER, *, allow_exposure: bool = False
) -> AbstractContextManager[Device]:
    """Open the shell at `address`. Over adb, this starts no server and needs no lease.

    An endpoint starts its on-device server immediately, so it requires `allow_exposure`.
    """
    if address.endpoint is None:
        return nullcontext(AdbServer(address.host, address.port).get_device(address.serial))
    driver = select_driver(driver_name, address)
    if not allow_exposure:
        raise build_endpoint_error(address.serial, driver)
    return driver.open_endpoint(address.endpoint)


@contextmanager
def start_session(
    device: Device, package: str, driver_name: str = DEFAULT_DRIVER, *, allow_exposure: bool = False
) -> Iterator[DeviceSession]:
    """Start a UI driver on `device`. The caller holds its lease, and later undoes its journal.

    Unless `allow_exposure` is set, raise DeviceRejectedError instead of starting a server that
    another host could reach.
    """
    driver = get_driver(driver_name)
    if not allow_exposure:
        require_no_exposure(device, driver)
    with driver.start_ui(device) as ui:
        app = driver.create_app(device, package)
        yield DeviceSession(device, app, ui, partial(driver.open_log, device))


@contextmanager
def open_session(
    address: DeviceAddress,
    package: str,
    driver_name: str = DEFAULT_DRIVER,
    *,
    allow_exposure: bool = False,
) -> Iterator[DeviceSession]:
    """Call `open_device` and `start_session`, with a driver that supports `address`."""
    name = select_driver(driver_name, address).name
    with (
        open_device(address, name, allow_exposure=allow_exposure) as device,
        start_session(device, package, name, allow_exposure=allow_exposure) as session,
    ):
        yield session


def reconnect_device(address: DeviceAddress) -> None:
    """Try to reconnect adb to the device at `address`. This is idempotent."""
    if not address.has_adb:
        return
    server = AdbServer(address.host, address.port)
    if address.may_start_server:
        server.start_server()
    # A HOST:PORT serial needs another `adb connect` after a server restart.
    if ":" in address.serial and server.list_devices().get(address.serial) != "device":
        # For an offline device, `connect` alone only reports "already connected".
        with suppress(DeviceError):
            server.disconnect_device(address.serial)
        server.connect_device(address.serial)

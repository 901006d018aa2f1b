"""Keeps the UI drivers' servers off untrusted networks.

The servers listen on every interface of the device without authentication. They have no bind
address option, and the shell user cannot add a firewall rule, so an exposed device is rejected.
"""

from ipaddress import ip_network

from actionbench.android.device import Device
from actionbench.android.parsers.network import InterfaceAddress, parse_ip_addr
from actionbench.drivers.interface import Driver
from actionbench.errors import DeviceRejectedError, Unverified

_NAT_HARDWARE = ("goldfish", "ranchu", "actionbench-virtual")
_NAT_NETWORKS = [ip_network(network) for network in ("10.0.2.0/24", "fec0::/64", "fe80::/10")]
# The simulated radio and Wi-Fi of older system images.
_NAT_NETWORKS += map(ip_network, ("192.168.200.0/24", "192.168.232.0/24", "2001:db8:1::/64"))
"""All are behind the Android emulator's own router, which accepts no connection from outside."""
_TRUST_HINT = (
    "pass --trusted-network if everyone on its network may control it, or --test-device if it "
    "holds no real account (in a farm file: trusted_network or test_device)"
)


def read_exposed_addresses(device: Device) -> list[InterfaceAddress]:
    """Return the addresses at which another host may reach `device`, or raise Unverified."""
    addresses = filter(_is_external, parse_ip_addr(device.shell("ip addr")))
    nat_networks = _NAT_NETWORKS if device.props.get("ro.hardware") in _NAT_HARDWARE else []
    return [entry for entry in addresses if not any(entry.address in net for net in nat_networks)]


def find_exposure(device: Device, driver: Driver) -> str | None:
    """Describe how the server of `driver` is exposed on `device`. Return None if it is not."""
    try:
        addresses = ", ".join(map(str, read_exposed_addresses(device)))
    except Unverified as error:
        return f"{_describe_server(driver)}, and its addresses cannot be read ({error})"
    return f"{_describe_server(driver)}, and it has {addresses}" if addresses else None


def require_no_exposure(device: Device, driver: Driver) -> None:
    """Raise DeviceRejectedError unless `device` verifiably has no reachable address."""
    if exposure := find_exposure(device, driver):
        hint = f"Take it offline (airplane mode, with Wi-Fi off), or {_TRUST_HINT}"
        raise DeviceRejectedError(device.serial, f"{exposure}. {hint}")


def build_endpoint_error(endpoint_name: str, driver: Driver) -> DeviceRejectedError:
    """Build the error for an undeclared endpoint: only a session can read its addresses."""
    reason = "behind an Appium endpoint its addresses cannot be read before that server starts"
    message = f"{_describe_server(driver)}, and {reason}. To use it, {_TRUST_HINT}"
    return DeviceRejectedError(endpoint_name, message)


def _describe_server(driver: Driver) -> str:
    numbers = " and ".join(map(str, driver.server_ports))
    ports = f"port{'s' * (len(driver.server_ports) > 1)} {numbers}" if numbers else "it"
    risk = f"lets anyone who reaches {ports} control the device without authentication"
    return f"the {driver.name} server {risk}"


def _is_external(entry: InterfaceAddress) -> bool:
    """Return whether other hosts can reach `entry`. Link-local IPv6 needs a broadcast link.

    An offline phone keeps a link-local address on `dummy0`, `ifb0` and idle modem interfaces.
    """
    if entry.address.is_loopback or "UP" not in entry.flags:
        return False
    if entry.address.version == 6 and entry.address.is_link_local:
        return "BROADCAST" in entry.flags and "NOARP" not in entry.flags
    return True

"""Read an app's network traffic, and disable its network access."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal

from actionbench.android.device import Device, poll_until
from actionbench.android.parsers.network import parse_netstats
from actionbench.android.parsers.package import parse_package
from actionbench.android.parsers.text import find_group
from actionbench.android.probes.app_state import read_uids
from actionbench.errors import DeviceRejectedError, UnreadableOutputError, Unverified

RADIO_TIMEOUT_S = 20
_WIFI_OFF = ("0", "3")
"""3 means disabled by airplane mode."""
_NETWORK_SERIAL = re.compile(r".+:\d+|.+\._tcp\.?")


def read_sent_bytes(device: Device, packages: Sequence[str]) -> int:
    """Return the cumulative bytes sent by `packages`. Only differences are meaningful."""
    poll, stats = device.read_outputs("dumpsys netstats --poll", "dumpsys netstats detail")
    if "Forced poll" not in poll:  # Without a poll, the history can be 30 minutes old.
        raise UnreadableOutputError("dumpsys netstats to confirm its poll", poll)
    return sum(parse_netstats(stats, uid).tx_bytes for uid in read_uids(device, packages))


def can_use_network(device: Device, packages: Sequence[str]) -> bool:
    """Return False only if all `packages` are installed and no uid requests INTERNET."""
    outputs = device.read_outputs(*(["dumpsys", "package", package] for package in packages))
    return any(
        "android.permission.INTERNET" in text or not parse_package(text, package).installed
        for package, text in zip(packages, outputs, strict=True)
    )


@contextmanager
def disable_network(device: Device, packages: Sequence[str]) -> Iterator[None]:
    """Take `packages` offline inside the context, or raise Unverified.

    From Android 14 the firewall blocks only `packages`. Older versions disable the radios.
    """
    with ExitStack() as stack:
        try:
            if select_blocking_method(device) == "firewall":
                _add_firewall_rules(device, packages, stack)
            else:
                _disable_radios(device, stack)
        except DeviceRejectedError as error:
            raise Unverified(f"the device rejected disabling the network: {error}") from error
        yield


def select_blocking_method(device: Device) -> Literal["firewall", "radios"]:
    if _read_chain_state(device) in ("chain:enabled", "chain:disabled"):
        return "firewall"
    # A phone on loopback is behind an opaque tunnel, which may use Wi-Fi too.
    is_local = device.serial.startswith(("127.", "localhost:")) and device.info.kind != "phone"
    if _NETWORK_SERIAL.fullmatch(device.serial) and not is_local:
        raise Unverified(
            "before Android 14 the network can be disabled only for all apps, which would "
            "disconnect wireless adb: connect the device by USB"
        )
    return "radios"


def _read_chain_state(device: Device) -> str:
    return device.shell("cmd connectivity get-chain3-enabled").strip()


def _add_firewall_rules(device: Device, packages: Sequence[str], stack: ExitStack) -> None:
    if _read_chain_state(device) != "chain:enabled":
        chain = "cmd connectivity set-chain3-enabled"
        stack.enter_context(device.journal.apply_temporarily(f"{chain} true", f"{chain} false"))
    for package in packages:
        if not _is_blocked(device, package):
            rule, name = "cmd connectivity set-package-networking-enabled", shlex.quote(package)
            block, unblock = f"{rule} false {name}", f"{rule} true {name}"
            stack.enter_context(device.journal.apply_temporarily(block, unblock))
        if not _is_blocked(device, package):
            raise Unverified(f"the firewall rule that blocks {package} was not applied")
    if _read_chain_state(device) != "chain:enabled":
        raise Unverified("`cmd connectivity set-chain3-enabled true` had no effect")


def _is_blocked(device: Device, package: str) -> bool:
    state = device.shell(["cmd", "connectivity", "get-package-networking-enabled", package])
    return state.strip() == f"{package}:deny"


def _disable_radios(device: Device, stack: ExitStack) -> None:
    apply_temporarily = device.journal.apply_temporarily
    if is_online(device):  # The next check may need the radios to have reconnected.
        stack.callback(poll_until, lambda: is_online(device), RADIO_TIMEOUT_S)
    if _read_global_setting(device, "wifi_on") not in _WIFI_OFF:
        stack.enter_context(apply_temporarily("svc wifi disable", "svc wifi enable"))
    # The SIM's own setting takes precedence: with two SIM slots, `mobile_data` stays 1.
    sim = _read_global_setting(device, "multi_sim_data_call")
    sim_value = _read_global_setting(device, f"mobile_data{sim}") if sim.isdecimal() else "null"
    if (_read_global_setting(device, "mobile_data") if sim_value == "null" else sim_value) != "0":
        with suppress(DeviceRejectedError):  # A tablet has the setting, but no telephony service.
            stack.enter_context(apply_temporarily("svc data disable", "svc data enable"))
    if not poll_until(lambda: not is_online(device), RADIO_TIMEOUT_S):
        raise Unverified("the device is still online with Wi-Fi and mobile data disabled")


def _read_global_setting(device: Device, setting: str) -> str:
    return device.shell(["settings", "get", "global", setting]).strip()


def is_online(device: Device) -> bool:
    network = find_group(r"Active default network: (\w+)", device.shell("dumpsys connectivity"))
    if network is None:
        raise Unverified("`dumpsys connectivity` does not report the active default network")
    return network != "none"

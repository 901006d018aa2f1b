"""Commands that enable or disable networking, and report traffic counters and addresses."""

from ipaddress import ip_interface
from typing import NamedTuple

from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines

_COUNTER_KEYS = ("rb", "rp", "tb", "tp")
_LIFETIME = "       valid_lft forever preferred_lft forever"
_BROADCAST_MAC = "brd ff:ff:ff:ff:ff:ff"


def _set_enabled(call: CommandInvocation, setting: str) -> None:
    call.device.settings["global"][setting] = {"enable": "1", "disable": "0"}[call.args[0]]


def run_airplane_mode(call: CommandInvocation) -> str:
    network, settings = call.device.network, call.device.settings["global"]
    if not call.args:
        return join_lines("enabled" if network.in_airplane_mode else "disabled")
    _set_enabled(call, "airplane_mode_on")
    transitions = {"1": "3"} if network.in_airplane_mode else {"2": "1", "3": "1"}
    settings["wifi_on"] = transitions.get(settings["wifi_on"], settings["wifi_on"])
    return ""


def set_wifi(call: CommandInvocation) -> None:
    _set_enabled(call, "wifi_on")
    if call.args[0] == "enable" and call.device.network.in_airplane_mode:
        call.device.settings["global"]["wifi_on"] = "2"


def set_stay_on(call: CommandInvocation) -> None:
    sources = {"true": "7", "false": "0", "ac": "1", "usb": "2"}
    call.device.settings["global"]["stay_on_while_plugged_in"] = sources[call.args[0]]


def _require_uid(call: CommandInvocation) -> int:
    if (package := call.device.packages.installed.get(call.args[-1])) is None:
        raise call.build_java_error(f"IllegalArgumentException: No package {call.args[-1]}")
    return package.uid


def run_firewall(call: CommandInvocation) -> str:
    """Get or set the firewall chain that blocks a single app, available from Android 14."""
    if call.api_level < 34:
        raise ShellCommandError(f"Unknown command: {call.name}", 255)
    network = call.device.network
    if call.name == "get-chain3-enabled":
        return join_lines(f"chain:{'enabled' if network.chain_enabled else 'disabled'}")
    if call.name == "get-package-networking-enabled":
        is_denied = _require_uid(call) in network.denied_uids
        return join_lines(f"{call.args[0]}:{'deny' if is_denied else 'allow'}")
    enabled = {"true": True, "false": False}[call.args[0]]
    if call.name == "set-chain3-enabled":
        network.chain_enabled = enabled
        return ""
    uid, verb = _require_uid(call), "Enabled" if enabled else "Disabled"
    (network.denied_uids.discard if enabled else network.denied_uids.add)(uid)
    return join_lines(f"{verb} networking for {call.args[1]}, appId {uid}")


CONNECTIVITY_COMMANDS: Handler = {
    "airplane-mode": run_airplane_mode,
    **{f"{verb}-chain3-enabled": run_firewall for verb in ("get", "set")},
    **{f"{verb}-package-networking-enabled": run_firewall for verb in ("get", "set")},
}
SVC_COMMANDS: Handler = {
    "data": lambda call: _set_enabled(call, call.device.network.data_setting),
    "power": {"stayon": set_stay_on},
    "wifi": set_wifi,
}


def dump_connectivity(call: CommandInvocation) -> str:
    return join_lines(f"Active default network: {100 if call.device.network.is_up else 'none'}", "")


def dump_netstats(call: CommandInvocation) -> str:
    network, is_api_34 = call.device.network, call.api_level >= 34
    if "--poll" in call.args:
        network.poll_counters()
        return join_lines("Forced poll")
    kind = "type=1, ratType=COMBINED" if is_api_34 else "type=WIFI, subType=COMBINED"
    ident = f"ident=[{{{kind}, metered=false, defaultNetwork=true}}]"
    rows = ["Active interfaces:", *[f"  iface=wlan0 {ident} "] * network.is_up]
    rows += ["Xt stats:", "  Pending bytes: 0", "  History since boot:"]
    if {"detail", "--uid"} & set(call.args):
        rows += ["UID stats:", "  Pending bytes: 0", "  History since boot:"]
        for uid, buckets in network.history.items():
            rows.append(f"  {ident} uid={uid} set=FOREGROUND tag=0x0")
            rows.append("    NetworkStatsHistory: bucketDuration=7200")
            for start_s, counts in buckets.items():
                fields = " ".join(f"{key}={counts[key]}" for key in _COUNTER_KEYS)
                rows.append(f"      st={start_s} {fields} op=0")
    if is_api_34:
        rows += ["BPF map status:", "  mAppUidStatsMap: OK", "", "BPF map content:"]
        rows += ["  mAppUidStatsMap:", "    uid rxBytes rxPackets txBytes txPackets"]
        for uid, counts in network.counters.items():
            rows.append(f"    {uid} {' '.join(str(counts[key]) for key in _COUNTER_KEYS)}")
    return join_lines(*rows)


class _NetworkInterface(NamedTuple):
    name: str
    properties: str
    link: str
    addresses: list[str]


def run_ip(call: CommandInvocation) -> str:
    """Run `ip addr` in iproute2's format. No other object or option is implemented."""
    if call.args[:1] not in (["a"], ["addr"], ["address"]) or call.args[1:] not in ([], ["show"]):
        call.raise_unsupported("Usage: ip [ OPTIONS ] OBJECT { COMMAND | help }", 255)
    rows = []
    for index, interface in enumerate(_list_interfaces(call), 1):
        rows.append(f"{index}: {interface.name}: {interface.properties} group default qlen 1000")
        rows.append(f"    link/{interface.link}")
        for address in interface.addresses:
            rows += [_format_address(address, interface), _LIFETIME]
    return join_lines(*rows)


def _list_interfaces(call: CommandInvocation) -> list[_NetworkInterface]:
    """List the interfaces. `dummy0` and the modem keep link-local addresses in airplane mode."""
    network, spec = call.device.network, call.spec
    loopback = "<LOOPBACK,UP,LOWER_UP> mtu 65536 qdisc noqueue state UNKNOWN"
    loopback_link = "loopback 00:00:00:00:00:00 brd 00:00:00:00:00:00"
    dummy = "<BROADCAST,NOARP,UP,LOWER_UP> mtu 1500 qdisc noqueue state UNKNOWN"
    dummy_link = f"ether 02:00:00:00:00:01 {_BROADCAST_MAC}"
    modem = "<UP,LOWER_UP> mtu 1500 qdisc mq state UNKNOWN"
    modem_ips = [spec.mobile_address] * network.is_mobile_data_connected + ["fe80::ff:fe00:2/64"]
    wifi, wifi_ips = "<BROADCAST,MULTICAST> mtu 1500 qdisc mq state DOWN", []
    if network.is_wifi_connected:
        wifi = "<BROADCAST,MULTICAST,UP,LOWER_UP> mtu 1500 qdisc mq state UP"
        wifi_ips = [spec.wifi_address, "fe80::15:b2ff:fe00:0/64"]
    return [
        _NetworkInterface("lo", loopback, loopback_link, ["127.0.0.1/8", "::1/128"]),
        _NetworkInterface("dummy0", dummy, dummy_link, ["fe80::ff:fe00:1/64"]),
        _NetworkInterface("rmnet_data0@rmnet_ipa0", modem, "[519] ", modem_ips),
        _NetworkInterface("wlan0", wifi, f"ether 02:15:b2:00:00:00 {_BROADCAST_MAC}", wifi_ips),
    ]


def _format_address(text: str, interface: _NetworkInterface) -> str:
    address = ip_interface(text)
    scope = "host" if address.ip.is_loopback else "link" if address.is_link_local else "global"
    if address.version == 6:
        return f"    inet6 {address} scope {scope} "
    has_broadcast = "BROADCAST" in interface.properties
    broadcast = f" brd {address.network.broadcast_address}" if has_broadcast else ""
    return f"    inet {address}{broadcast} scope {scope} {interface.name.partition('@')[0]}"

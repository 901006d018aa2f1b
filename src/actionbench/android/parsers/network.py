"""Parses the addresses in `ip addr`, and the byte counts in `dumpsys netstats detail`."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from actionbench.android.parsers.text import find_section, iter_sections, split_lines
from actionbench.errors import UnreadableOutputError

_INTERFACE_LINE = re.compile(r"\d+: ([^\s@]+)(?:@\S+)?: <(.*?)>")
_ADDRESS_LINE = re.compile(r"\s+inet6? ([^\s/]+)")
ALL_UIDS = -1
_BUCKET = re.compile(r"\brb=(\d+) rp=\d+ tb=(\d+)")
_BROKEN_TABLE = re.compile(r"mAppUidStatsMap:\s+uid [^:]*(?:Map dump end with error|Entry is del)")


@dataclass(frozen=True)
class InterfaceAddress:
    interface: str
    flags: frozenset[str]
    """The interface's flags, such as `UP` and `BROADCAST`."""
    address: IPv4Address | IPv6Address

    def __str__(self) -> str:
        return f"{self.address} on {self.interface}"


def parse_ip_addr(output: str) -> list[InterfaceAddress]:
    """Return every address in `output`.

    Raise UnreadableOutputError if `output` has an error message or no loopback address: a partial
    list must not be interpreted as a device without a network.
    """
    error = UnreadableOutputError("the interfaces and addresses that `ip addr` lists", output)
    addresses = []
    interface = None
    for line in split_lines(output):
        if not line[0].isspace():
            interface = _INTERFACE_LINE.match(line)
        if not interface:
            raise error
        if match := _ADDRESS_LINE.match(line):
            try:
                address = ip_address(match[1])
            except ValueError:
                raise error from None
            flags = frozenset(interface[2].split(","))
            addresses.append(InterfaceAddress(interface[1], flags, address))
    if not any(entry.address.is_loopback for entry in addresses):
        raise error
    return addresses


@dataclass(frozen=True)
class UidTraffic:
    uid: int
    rx_bytes: int
    tx_bytes: int


def parse_netstats(text: str, uid: int | None = None) -> UidTraffic:
    """Return the traffic of `uid` from the kernel table (Android 14), or else the history.

    None sums all uids. A uid that is not listed has no traffic. A missing or partial table raises
    UnreadableOutputError.
    """
    if _BROKEN_TABLE.search(text):
        raise UnreadableOutputError("the kernel's complete table of traffic by uid", text)
    rows, uid = split_lines(text), ALL_UIDS if uid is None else uid
    kernel_table = find_section(rows, r"mAppUidStatsMap:$")
    if uid != ALL_UIDS and any("rxBytes" in row for row in kernel_table):
        counts = [row.split() for row in kernel_table]
        return _compute_total(uid, [(row[1], row[3]) for row in counts if row[0] == str(uid)])
    heading = "Xt stats:" if uid == ALL_UIDS else "UID stats:"
    history = find_section(rows, heading)
    if not history:
        raise UnreadableOutputError(f'the "{heading}" section of dumpsys netstats detail', text)
    untagged = iter_sections(history, rf"ident=.* uid={uid} set=(?!DBG_VPN)\w+ tag=0x0$")
    return _compute_total(uid, _BUCKET.findall("\n".join(row for key in untagged for row in key)))


def _compute_total(uid: int, counts: list[tuple[str, str]]) -> UidTraffic:
    return UidTraffic(uid, sum(int(rx) for rx, _ in counts), sum(int(tx) for _, tx in counts))

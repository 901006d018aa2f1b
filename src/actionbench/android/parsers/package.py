"""Parses `dumpsys package` for user 0, and `cmd appops get`."""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from actionbench.android.parsers.text import find_group, find_int, find_section, split_lines
from actionbench.errors import UnreadableOutputError

_APP_OP_ROW = re.compile(
    r"\s*(Uid mode: )?([A-Z][\w()]*): (allow|ignore|deny|default|foreground|ask|mode=\d+)\b(.*)"
)
_SECONDS_PER_UNIT = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


@dataclass(frozen=True)
class AppOps:
    modes: dict[str, str]
    uid_modes: dict[str, str]
    """These take precedence over the package's modes."""
    accessed_s_ago: dict[str, float]
    """Seconds since each op's latest access, or 0 if the op is still running."""


def parse_appops(text: str) -> AppOps:
    rows = [match for match in map(_APP_OP_ROW.match, split_lines(text)) if match]
    if not rows and "No operations." not in text:
        raise UnreadableOutputError("a list of app ops", text)
    return AppOps(
        modes={row[2]: row[3] for row in rows if not row[1]},
        uid_modes={row[2]: row[3] for row in rows if row[1]},
        accessed_s_ago={row[2]: age for row in rows if (age := _parse_age_s(row[4])) is not None},
    )


def _parse_age_s(details: str) -> float | None:
    if "(running)" in details:
        return 0
    if (age := find_group(r"; time=(\S+) ago", details)) is None:
        return None
    parts = re.findall(r"(\d+)(ms|[dhms])", age)
    return sum(int(count) * _SECONDS_PER_UNIT[unit] for count, unit in parts)


_PERMISSION = re.compile(r"\s*([\w.]+):.*?\bgranted=(true|false)(?:.*?flags=\[([^\]]*)\])?")
_ANY_OWNER = r"(?:Package|SharedUser) \["
_ANY_USER = r"User \d+:"
_NOT_FOUND = re.compile(r"Unable to find package|Dexopt state:|Compiler stats:")


@dataclass(frozen=True)
class PermissionState:
    granted: bool
    flags: frozenset[str] = frozenset()
    """Such as USER_SET (denied once) and USER_FIXED (no further prompt will appear)."""


@dataclass(frozen=True)
class PackageState:
    package: str | None = None
    installed: bool = False
    uid: int | None = None
    version_name: str | None = None
    version_code: int | None = None
    debuggable: bool = False
    permissions: dict[str, PermissionState] = field(default_factory=dict)
    """Runtime permissions. Up to Android 9, those never requested are omitted."""

    @property
    def granted(self) -> list[str]:
        return [name for name, state in self.permissions.items() if state.granted]

    @property
    def denied(self) -> list[str]:
        return [name for name, state in self.permissions.items() if not state.granted]


def parse_package(text: str, package: str | None = None) -> PackageState:
    """Return the state of `package`, or of the first one. A second block is a hidden version."""
    rows = split_lines(text)
    name = re.escape(package) if package else r"[^\]]+"
    if not (block := _find_block(rows, rf"Package \[{name}\]", _ANY_OWNER)):
        if _NOT_FOUND.search(text) or find_section(rows, r"Package \["):
            return PackageState()
        raise UnreadableOutputError("a Package block from dumpsys package", text)
    body = "\n".join(block)
    user_block = _find_block(block, "User 0:", _ANY_USER)
    flags = find_group(r"^\s*(?:pkgFlags|flags)=\[(.*?)\]", body) or ""
    permissions = _parse_permissions(user_block)
    shared_user = find_group(r"sharedUser=SharedUserSetting\{\w+ ([^/]+)/", body)
    if shared_user and not permissions:  # A shared uid's grants are listed once, in its own block.
        shared_block = _find_block(rows, rf"SharedUser \[{re.escape(shared_user)}\]", _ANY_OWNER)
        permissions = _parse_permissions(_find_block(shared_block, "User 0:", _ANY_USER))
    return PackageState(
        package=find_group(r"Package \[(.+?)\]", body),
        installed=not (user_block and "installed=false" in user_block[0]),
        uid=find_int(r"^\s*(?:userId|appId)=(\d+)", body),
        version_name=find_group(r"^\s*versionName=(.*)", body),
        version_code=find_int(r"^\s*versionCode=(\d+)", body),
        debuggable="DEBUGGABLE" in flags.split(),
        permissions=permissions,
    )


def _parse_permissions(user_block: list[str]) -> dict[str, PermissionState]:
    matches = map(_PERMISSION.match, find_section(user_block, r"runtime permissions:"))
    return {
        match[1]: PermissionState(match[2] == "true", frozenset(re.findall(r"\w+", match[3] or "")))
        for match in matches
        if match
    }


def _find_block(rows: list[str], heading: str, next_heading: str) -> list[str]:
    """Return the rows from `heading` to `next_heading`. Android 8's indentation is unreliable."""
    for index, row in enumerate(rows):
        if re.match(heading, row.lstrip()):
            remainder = rows[index + 1 :]
            return [row, *takewhile(lambda r: not re.match(next_heading, r.lstrip()), remainder)]
    return []

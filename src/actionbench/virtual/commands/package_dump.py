"""The `dumpsys package` and `appops` commands, which report a package's permission state."""

import time

from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines
from actionbench.virtual.system.packages import InstalledPackage, OpRecord, get_app_op, get_group

_SENSITIVE = ("USER_SENSITIVE_WHEN_GRANTED", "USER_SENSITIVE_WHEN_DENIED")


def dump_package(call: CommandInvocation) -> str:
    installed = call.device.packages.installed
    if call.args and call.args[-1] not in installed:
        return join_lines(f"Unable to find package: {call.args[-1]}")
    packages = [installed[call.args[-1]]] if call.args else installed.values()
    rows = ["Packages:"]
    for package in packages:
        rows += _format_metadata(package, call.api_level)
        rows += _format_permissions(package, call.api_level)
    return join_lines(*rows)


def _format_metadata(package: InstalledPackage, api_level: int) -> list[str]:
    manifest = package.manifest
    flags = ["SYSTEM"] * package.system + ["DEBUGGABLE"] * manifest.debuggable
    flags_text = " ".join([*flags, "HAS_CODE", "ALLOW_CLEAR_USER_DATA"])
    return [
        f"  Package [{package.name}] ({package.uid * 7919:x}):",
        f"    {'appId' if api_level >= 34 else 'userId'}={package.uid}",
        f"    pkg=Package{{{package.uid * 6007:x} {package.name}}}",
        f"    codePath={package.code_path}",
        f"    versionCode={manifest.version_code} minSdk={manifest.min_sdk} targetSdk=35",
        f"    versionName={manifest.version_name}",
        f"    splits=[{', '.join(['base', *package.splits])}]",
        f"    flags=[ {flags_text} ]",
        f"    dataDir=/data/user/0/{package.name}",
        f"    firstInstallTime={_format_time(package.installed_s)}",
        f"    lastUpdateTime={_format_time(package.updated_s)}",
        f"    pkgFlags=[ {flags_text} ]",
    ]


def _format_time(time_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time_s))


def _format_permissions(package: InstalledPackage, api_level: int) -> list[str]:
    requested = package.manifest.permissions
    runtime = [
        f"        {name}: granted={_format_grant(grant.granted, grant.flags, api_level)}"
        for name, grant in package.grants.items()
        # Android 9 stores no state for a permission that is neither granted nor flagged.
        if api_level >= 29 or grant.granted or grant.flags
    ]
    install = [f"      {name}: granted=true" for name in requested if not get_group(name)]
    return [
        *["    requested permissions:"] * bool(requested),
        *(f"      {name}" for name in requested),
        *["    install permissions:"] * bool(install),
        *install,
        f"    User 0: ceDataInode={package.uid * 83} installed=true hidden=false suspended=false "
        f"stopped={str(package.stopped).lower()} notLaunched=false "
        "enabled=0 instant=false virtual=false",
        "      runtime permissions:",
        *runtime,
    ]


def _format_grant(granted: bool, flags: set[str], api_level: int) -> str:
    state = str(granted).lower()
    user_flags = [flag for flag in ("USER_SET", "USER_FIXED") if flag in flags]
    if api_level < 29:
        return f"{state}, flags=[ {' '.join(user_flags)} ]" if user_flags else state
    all_flags = [*user_flags, *_SENSITIVE, *sorted(flags - set(user_flags))]
    return f"{state}, flags=[ {'|'.join(all_flags)}]"


def _parse_package(call: CommandInvocation) -> tuple[InstalledPackage, list[str]]:
    _, (name, *operands) = call.parse_options("", "user=", "uid")
    if name not in call.device.packages.installed:
        raise ShellCommandError(f"Error: No UID for {name} in user 0", 255)
    return call.device.packages.installed[name], operands


def _format_age(age_s: float) -> str:
    remaining_ms, text = int(age_s * 1000), ""
    for unit, unit_ms in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000)):
        unit_count, remaining_ms = divmod(remaining_ms, unit_ms)
        text += f"{unit_count}{unit}" * bool(unit_count or text)
    return f"+{text}{remaining_ms}ms ago"


def _format_op(op: str, record: OpRecord, now_s: float) -> str:
    times = (("time", record.allowed_s), ("rejectTime", record.rejected_s))
    ages = "".join(f"; {name}={_format_age(now_s - time_s)}" for name, time_s in times if time_s)
    return f"{op}: {record.mode}{ages}"


def get_ops(call: CommandInvocation) -> str:
    package, op_filter = _parse_package(call)
    denied = [get_app_op(name) for name, grant in package.grants.items() if not grant.granted]
    # From Android 10, a permission that is not granted sets its op's mode for the uid.
    modes = [f"{op}: ignore" for op in denied if op_filter in ([], [op]) and call.api_level >= 29]
    now_s, ops = call.device.clock.get_time_s(), package.ops
    rows = [_format_op(op, ops[op], now_s) for op in ops if op_filter in ([], [op])]
    return "Uid mode: " * bool(modes) + join_lines(*modes + rows or ["No operations."])


def set_mode(call: CommandInvocation) -> None:
    package, (op, mode) = _parse_package(call)
    package.ops.setdefault(op.removeprefix("android:").upper(), OpRecord()).mode = mode


APPOPS_COMMANDS: Handler = {"get": get_ops, "set": set_mode}

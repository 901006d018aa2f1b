"""The `pm` command, also available as `cmd package`: installs, queries and permission changes."""

import asyncio
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from actionbench.virtual.automation.appium import server as appium
from actionbench.virtual.commands.intent_arguments import parse_intent
from actionbench.virtual.commands.settings import require_unrestricted
from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines
from actionbench.virtual.system.packages import InstalledPackage, InstallError, RuntimeGrant
from actionbench.virtual.system.processes import PERMISSION_REVOKED

_OPTIONS = ("rRtdgS:i:", "user=", "abi=")
_CHUNK_BYTES = 2**20
_KILL_DELAY_S = 0.02


async def _copy_to_staging(call: CommandInvocation, path: str, size_bytes: str | None) -> Path:
    """Copy an APK to a staging file from the device `path`, or from stdin if it is `-`."""
    staged = call.device.packages.generate_staging_path()
    if path != "-":
        try:
            return Path(shutil.copyfile(call.device.files.require_readable(path), staged))
        except OSError as error:
            raise ShellCommandError(f"Error: Unable to open file: {path}", 255) from error
    if size_bytes is None:
        raise ShellCommandError("Error: must specify a APK size")
    with staged.open("wb") as file:
        for remaining in range(int(size_bytes), 0, -_CHUNK_BYTES):
            file.write(await call.pipes.stdin.readexactly(min(remaining, _CHUNK_BYTES)))
    return staged


def _install_staged(call: CommandInvocation, flags: Sequence[str], apks: Sequence[Path]) -> str:
    try:
        package = call.device.packages.install_package(apks, flags)
    except InstallError as error:
        call.print_lines(f"Failure [{error}]")
        raise ShellCommandError from error
    finally:
        for apk in apks:
            apk.unlink(missing_ok=True)
    call.device.launcher.start_zygote(package.manifest)
    for grant in package.grants.values():
        grant.granted = grant.granted or "-g" in flags
    if call.spec.dex_warnings and call.api_level >= 35:
        warning = "Warning: Error occurred during dexopt when processing external profiles:"
        call.print_lines(warning, "Completed with warning(s)")
        raise ShellCommandError
    return join_lines("Success")


async def run_install(call: CommandInvocation) -> str:
    options, paths = call.parse_options(*_OPTIONS)
    apks = [await _copy_to_staging(call, path, options.get("-S")) for path in paths or ["-"]]
    return _install_staged(call, list(options), apks)


def create_session(call: CommandInvocation) -> str:
    options, _ = call.parse_options(*_OPTIONS)
    session_id = str(secrets.randbelow(2**31))
    call.device.packages.sessions[session_id] = (list(options), [])
    return join_lines(f"Success: created install session [{session_id}]")


def _require_session(call: CommandInvocation, session_id: str) -> tuple[Sequence[str], list[Path]]:
    if session_id not in call.device.packages.sessions:
        message = f"Caller has no access to session {session_id}"
        raise call.build_java_error(f"SecurityException: {message}")
    return call.device.packages.sessions[session_id]


async def write_session(call: CommandInvocation) -> str:
    options, (session_id, _, *path) = call.parse_options("S:")
    _, apks = _require_session(call, session_id)
    apks.append(await _copy_to_staging(call, path[0] if path else "-", options.get("-S")))
    return join_lines(f"Success: streamed {apks[-1].stat().st_size} bytes")


def commit_session(call: CommandInvocation) -> str:
    flags, apks = _require_session(call, call.args[0])
    del call.device.packages.sessions[call.args[0]]
    return _install_staged(call, flags, apks)


def abort_session(call: CommandInvocation) -> str:
    for apk in _require_session(call, call.args[0])[1]:
        apk.unlink()
    del call.device.packages.sessions[call.args[0]]
    return join_lines("Success")


def _get_operands(call: CommandInvocation) -> list[str]:
    return call.parse_options("k", "user=")[1]


def _require_package(call: CommandInvocation, failure: ShellCommandError) -> InstalledPackage:
    if (package := call.device.packages.installed.get(_get_operands(call)[0])) is None:
        raise failure
    return package


def list_packages(call: CommandInvocation) -> str:
    options, name_filter = call.parse_options("s3Ufe", "show-versioncode", "user=")
    if call.spec.secure_folder and "--user" not in options:
        message = "SecurityException: Shell does not have permission to access user 150"
        raise call.build_java_error(message)
    rows, substring = [], "".join(name_filter)
    for package in call.device.packages.installed.values():
        if ("-3" if package.system else "-s") not in options and substring in package.name:
            row = "package:" + f"{package.apk_paths[0]}=" * ("-f" in options) + package.name
            if "--show-versioncode" in options:
                row += f" versionCode:{package.manifest.version_code}"
            rows.append(row + f" uid:{package.uid}" * ("-U" in options))
    return join_lines(*rows)


def list_apk_paths(call: CommandInvocation) -> str:
    package = _require_package(call, ShellCommandError())
    return join_lines(*(f"package:{apk}" for apk in package.apk_paths))


def clear_data(call: CommandInvocation) -> str:
    require_unrestricted(call, "CLEAR_APP_USER_DATA")
    call.device.packages.clear_data(_require_package(call, ShellCommandError("Failed")))
    return join_lines("Success")


def uninstall_package(call: CommandInvocation) -> str:
    package = call.device.packages.installed.get(_get_operands(call)[0])
    if package is None or package.system:
        call.print_lines("Failure [DELETE_FAILED_INTERNAL_ERROR]")
        raise ShellCommandError
    call.device.packages.uninstall_package(package)
    return join_lines("Success")


def _require_grant(call: CommandInvocation) -> tuple[InstalledPackage, RuntimeGrant]:
    name, permission, *_ = _get_operands(call)
    unknown_error = call.build_java_error(f"IllegalArgumentException: Unknown package: {name}")
    package = _require_package(call, unknown_error)
    if permission in package.grants:
        return package, package.grants[permission]
    message = f"Package {name} has not requested permission {permission}"
    if permission in package.manifest.permissions:
        message = f"Permission {permission} is not a changeable permission type"
    raise call.build_java_error(f"SecurityException: {message}")


def grant_permission(call: CommandInvocation) -> None:
    require_unrestricted(call, "GRANT_RUNTIME_PERMISSIONS")
    _require_grant(call)[1].granted = True


def revoke_permission(call: CommandInvocation) -> None:
    """Revoke a permission. If it was granted, kill the app shortly after the command returns."""
    require_unrestricted(call, "REVOKE_RUNTIME_PERMISSIONS")
    (package, state), loop = _require_grant(call), asyncio.get_running_loop()
    for process in call.device.activities.processes:
        if state.granted and process.package is package:
            loop.call_later(_KILL_DELAY_S, process.kill_process, PERMISSION_REVOKED)
    state.granted = False


def change_flags(call: CommandInvocation) -> None:
    if call.api_level < 33:
        raise ShellCommandError(f"Unknown command: {call.name}", 255)
    state = _require_grant(call)[1]
    flags = {flag.upper().replace("-", "_") for flag in _get_operands(call)[2:]}
    state.flags = state.flags | flags if call.name.startswith("set") else state.flags - flags


def _format_resolution(call: CommandInvocation) -> list[str]:
    intent, switches = parse_intent(call, "--brief", "--components")
    if (component := call.device.activities.resolve_intent(intent)) is None:
        return []
    if "--components" in switches:
        return [component]
    heading = "priority=0 preferredOrder=0 match=0x108000 specificIndex=-1 isDefault=true"
    if "--brief" in switches:
        return [heading, component]
    package, name = component.split("/")
    class_name = package + name if name.startswith(".") else name
    return [heading, "ActivityInfo:", f"  name={class_name}", f"  packageName={package}"]


def query_activities(call: CommandInvocation) -> str:
    rows = _format_resolution(call)
    if not rows or "--components" in call.args:
        return join_lines(*rows or ["No activities found"])
    return join_lines("1 activities found:", "  Activity #0:", *(f"    {row}" for row in rows))


PM_COMMANDS: Handler = {
    "clear": clear_data,
    "clear-permission-flags": change_flags,
    "grant": grant_permission,
    "install": run_install,
    "install-abandon": abort_session,
    "install-commit": commit_session,
    "install-create": create_session,
    "install-write": write_session,
    "list": {"instrumentation": appium.list_instrumentation, "packages": list_packages},
    "path": list_apk_paths,
    "query-activities": query_activities,
    "resolve-activity": lambda call: join_lines(*_format_resolution(call) or ["No activity found"]),
    "revoke": revoke_permission,
    "set-permission-flags": change_flags,
    "uninstall": uninstall_package,
}

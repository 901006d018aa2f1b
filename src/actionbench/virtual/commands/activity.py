"""The `am` and `content` commands, which start, stop and query an app's components."""

import asyncio
import math
import time
from contextlib import suppress
from ctypes import c_float
from dataclasses import asdict, replace
from urllib.parse import urlsplit

from actionbench.virtual.apps.activity import AppActivity
from actionbench.virtual.apps.activity_manager import ActivityStart
from actionbench.virtual.automation.appium import server as appium
from actionbench.virtual.commands.intent_arguments import INCLUDE_STOPPED, parse_intent
from actionbench.virtual.intents import AppIntent, BroadcastResult, format_intent
from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines
from actionbench.virtual.system.logd import SHELL_UID
from actionbench.virtual.system.packages import InstalledPackage
from actionbench.virtual.system.processes import KILLED_IN_BACKGROUND, build_force_stop_cause

_NEW_TASK, _FROM_SHELL = 0x10000000, 0x00400000
_LAUNCH_TIMEOUT_S = 10
_BROADCAST_TIMEOUT_S = 60
_NOT_STARTED_REASONS = {
    "HOT": "its current task has been brought to the front",
    "": "intent has been delivered to currently running top-most instance.",
}


async def start_activity(call: CommandInvocation) -> str:
    intent, switches = parse_intent(call, "-W", "-S")
    device, start_s = call.device, time.monotonic()
    if "-S" in switches and (component := device.activities.resolve_intent(intent)):
        call.print_lines(f"Stopping: {component.split('/')[0]}")
        _stop_package(call, component.split("/")[0])
    call.print_lines(f"Starting: Intent {{ {format_intent(intent, device.spec.api_level)} }}")
    if appium.try_start_helper(device, intent):
        return ""
    intent = replace(intent, flags=intent.flags | _NEW_TASK)
    if (start := device.activities.start_activity(intent, SHELL_UID)) is None:
        description = format_intent(intent, call.api_level)
        message = f"Error: Activity not started, unable to resolve Intent {{ {description} }}"
        if intent.component:
            name = intent.component.replace("/.", f"/{intent.component.split('/')[0]}.")
            message = f"Error type 3\nError: Activity class {{{name}}} does not exist."
        raise ShellCommandError(message, exit_code=0)
    if start.state in _NOT_STARTED_REASONS:
        call.print_error(f"Warning: Activity not started, {_NOT_STARTED_REASONS[start.state]}")
    launch = device.spawn_task(_time_launch(call, start, start_s))
    if "-W" not in switches:
        return ""
    total_ms = await asyncio.shield(launch)
    timed_out, drawn = not start.activity.launch_finished.is_set(), total_ms is not None
    state = (start.state or "UNKNOWN (0)") if drawn else "UNKNOWN (-1)"
    is_api_29 = call.api_level >= 29
    return join_lines(
        f"Status: {'timeout' if timed_out else 'ok'}",
        *[f"LaunchState: {state}"] * is_api_29,
        f"Activity: {start.activity.component}",
        *[f"ThisTime: {total_ms}"] * (drawn and not is_api_29),
        *[f"TotalTime: {total_ms}"] * drawn,
        f"WaitTime: {round((time.monotonic() - start_s) * 1000)}",
        "Complete",
    )


async def _time_launch(call: CommandInvocation, start: ActivityStart, start_s: float) -> int | None:
    """Return the milliseconds to the first frame, or None if no frame was drawn."""
    activity = start.activity
    with suppress(TimeoutError):
        await asyncio.wait_for(activity.launch_finished.wait(), _LAUNCH_TIMEOUT_S)
    if not activity.surfaces:
        return None
    total_ms = round((time.monotonic() - start_s) * 1000) if start.state else 0
    if start.state in ("COLD", "WARM"):
        seconds, millis = divmod(total_ms, 1000)
        duration = f"{seconds}s{millis}ms" if seconds else f"{millis}ms"
        user = " for user 0" * (call.api_level >= 34)
        call.device.activities.log_task(f"Displayed {activity.component}{user}: +{duration}")
    return total_ms


def _stop_package(call: CommandInvocation, name: str) -> None:
    reason = f"from pid {call.device.processes.allocate_pid()}"
    call.device.activities.force_stop(name, build_force_stop_cause(name, reason))


def kill_background_app(call: CommandInvocation) -> None:
    """Kill the processes of a package, unless it is in the foreground."""
    if call.spec.foreground_services:
        return
    manager = call.device.activities
    top = manager.stack[-1].task_root or manager.stack[-1]
    foreground_package = top.process.package if isinstance(top, AppActivity) else None
    for process in manager.processes:
        if process.package.name == call.args[-1] and process.package is not foreground_package:
            process.kill_process(KILLED_IN_BACKGROUND)


async def send_broadcast(call: CommandInvocation) -> str:
    intent, _ = parse_intent(call)
    intent = replace(intent, flags=intent.flags | _FROM_SHELL)
    call.print_lines(f"Broadcasting: Intent {{ {format_intent(intent, call.api_level)} }}")
    result = BroadcastResult(0)
    for package in [p for p in call.device.packages.installed.values() if _can_receive(p, intent)]:
        process = call.device.activities.ensure_process(package, "broadcast")
        with suppress(ProcessLookupError, TimeoutError):
            request = process.send_request("on_broadcast", asdict(intent))
            if response := await asyncio.wait_for(request, _BROADCAST_TIMEOUT_S):
                result = BroadcastResult(**response)
    data = "" if result.data is None else f', data="{result.data}"'
    return join_lines(f"Broadcast completed: result={result.code}{data}")


def _can_receive(package: InstalledPackage, intent: AppIntent) -> bool:
    """Check delivery: since Android 8, a manifest receiver gets only explicit broadcasts."""
    addressed = package.name == (intent.component.split("/")[0] or intent.package)
    reachable = not package.stopped or bool(intent.flags & INCLUDE_STOPPED)
    return addressed and reachable and intent.action in package.manifest.receivers


AM_COMMANDS: Handler = {
    "broadcast": send_broadcast,
    "force-stop": lambda call: _stop_package(call, call.args[-1]),
    "get-current-user": lambda call: join_lines(str(call.spec.current_user)),
    "instrument": appium.run_instrumentation,
    "kill": kill_background_app,
    "start": start_activity,
    "start-activity": start_activity,
}


async def query_provider(call: CommandInvocation) -> str:
    """Query a provider, starting its app if needed. Errors are printed with exit code 0."""
    options, _ = call.parse_options("", "uri=", "projection=", "user=")
    uri = options["--uri"]
    authority = urlsplit(uri).netloc
    error = f"Error while accessing provider:{authority}\n"
    packages = call.device.packages.installed.values()
    package = next((p for p in packages if authority in p.manifest.providers), None)
    if package is None:
        error += f"java.lang.IllegalStateException: Could not find provider: {authority}"
        raise ShellCommandError(error, 0)
    process = call.device.activities.ensure_process(package, "content provider")
    try:
        rows = await process.send_request("on_query", uri)
    except ProcessLookupError as cause:
        raise ShellCommandError(f"{error}android.os.DeadObjectException", 0) from cause
    columns = options["--projection"].split(":") if "--projection" in options else None
    lines = []
    for index, row in enumerate(rows):
        cells = (f"{name}={_format_cell(row[name])}" for name in columns or row)
        lines.append(f"Row: {index} {', '.join(cells)}")
    return join_lines(*lines or ["No result found."])


def _format_cell(value: object) -> object:
    """Format `value`. A float is a 32-bit Java float, with the fewest digits that round-trip."""
    if not isinstance(value, float):
        return "NULL" if value is None else int(value) if isinstance(value, bool) else value
    single = c_float(value).value
    if not math.isfinite(single):
        return str(single).replace("inf", "Infinity").replace("nan", "NaN")
    forms = (f"{single:.{decimals}e}" for decimals in range(1, 9))
    shortest = next(form for form in forms if c_float(float(form)).value == single)
    digits, _, exponent = shortest.partition("e")
    return str(float(shortest)) if -3 <= int(exponent) < 7 else f"{digits}E{int(exponent)}"

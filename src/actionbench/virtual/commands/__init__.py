"""The tables of shell commands and of the services behind `cmd` and `dumpsys`."""

from actionbench.virtual.automation.appium import server as appium
from actionbench.virtual.automation.uiautomator import run_app_process
from actionbench.virtual.commands import (
    activity,
    activity_dump,
    battery,
    connectivity,
    files,
    logcat,
    package,
    package_dump,
    processes,
    screen,
    settings,
    text,
)
from actionbench.virtual.invocation import (
    CommandInvocation,
    Handler,
    Output,
    ShellCommandError,
    join_lines,
)

_CMD_SERVICES: dict[str, Handler] = {
    "activity": activity.AM_COMMANDS,
    "appops": package_dump.APPOPS_COMMANDS,
    "battery": battery.COMMANDS,
    "connectivity": connectivity.CONNECTIVITY_COMMANDS,
    "package": package.PM_COMMANDS,
    "settings": settings.run_settings,
    "thermalservice": dict.fromkeys(("override-status", "reset"), battery.set_thermal_override),
    "window": screen.WM_COMMANDS,
}


async def _run_cmd(call: CommandInvocation) -> Output:
    service = call.to_subcommand()
    is_missing = service.name == "thermalservice" and call.api_level < 29
    if service.name not in _CMD_SERVICES or is_missing:
        call.raise_unsupported(f"cmd: Can't find service: {service.name}", 20)
    return await service.run_handler(_CMD_SERVICES[service.name])


_RAILS = "android.hardware.power.stats.IPowerStats/default"
_DUMP_SERVICES: dict[str, Handler] = {
    "activity": {
        "activities": activity_dump.dump_activities,
        "exit-info": activity_dump.dump_exit_info,
        "processes": activity_dump.dump_processes,
        "services": appium.dump_services,
        "top": activity_dump.dump_top_activity,
    },
    _RAILS: battery.dump_rails,
    "battery": lambda call: call.run_handler(battery.COMMANDS if call.args else battery.dump_state),
    "batterystats": battery.dump_batterystats,
    "connectivity": connectivity.dump_connectivity,
    "deviceidle": appium.run_device_idle,
    "display": activity_dump.dump_display,
    "meminfo": processes.dump_meminfo,
    "netstats": connectivity.dump_netstats,
    "package": package_dump.dump_package,
    "power": activity_dump.dump_power,
    "thermalservice": battery.dump_thermal,
    "window": activity_dump.dump_window,
}


async def _run_dumpsys(call: CommandInvocation) -> Output:
    """Dump a service. A missing or stalled service is reported with exit code 0."""
    service = call.to_subcommand()
    is_running = {_RAILS: call.spec.rails, "thermalservice": call.api_level >= 29}
    running_names = [name for name in _DUMP_SERVICES if is_running.get(name, True)]
    if service.name == "-l":
        return join_lines("Currently running services:", *(f"  {name}" for name in running_names))
    missing = f"Can't find service: {service.name}"
    if service.name not in _DUMP_SERVICES:
        call.raise_unsupported(missing, 0)
    if service.name not in running_names:
        raise ShellCommandError(missing, 0)
    output = await service.run_handler(_DUMP_SERVICES[service.name])
    if service.name == call.spec.stalled_service and isinstance(output, str):
        notice = f"*** SERVICE '{service.name}' DUMP TIMEOUT (10000ms) EXPIRED ***"
        return join_lines(output[: len(output) // 2], notice, "")
    return output


COMMANDS: dict[str, Handler] = {
    **files.COMMANDS,
    **processes.COMMANDS,
    **screen.COMMANDS,
    **settings.COMMANDS,
    **text.COMMANDS,
    "am": activity.AM_COMMANDS,
    "app_process": run_app_process,
    "appops": package_dump.APPOPS_COMMANDS,
    "cmd": _run_cmd,
    "content": {"query": activity.query_provider},
    "dumpsys": _run_dumpsys,
    "ip": connectivity.run_ip,
    "log": logcat.run_log,
    "logcat": logcat.run_logcat,
    "pm": package.PM_COMMANDS,
    "svc": connectivity.SVC_COMMANDS,
}

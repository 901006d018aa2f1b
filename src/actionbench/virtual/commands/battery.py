"""The commands and dumps of the battery service, batterystats, power rails and thermal service."""

from dataclasses import replace

from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines
from actionbench.virtual.system.power import MJ_PER_UAH, GaugeReading, PowerModel
from actionbench.virtual.system.processes import format_uid

_RAILS = (
    ("[S2M_VDD_CPUCL2]:CPU(BIG)", 0.02, 0.55),
    ("[S3M_VDD_CPUCL1]:CPU(MID)", 0.03, 0.25),
    ("[S4M_VDD_CPUCL0]:CPU(LITTLE)", 0.10, 0.08),
    ("[S1M_VDD_MIF]:DDR", 0.10, 0.12),
    ("[S7M_VDD_TPU]:TPU", 0.01, 0),
    ("[VSYS_PWR_DISPLAY]:Display", 0.74, 0),
)
"""Each rail's name, fraction of idle energy and fraction of CPU energy."""


def _get_reading(call: CommandInvocation) -> GaugeReading:
    return call.device.power.override or call.device.power.read_gauge()


def _override_reading(call: CommandInvocation, battery: GaugeReading | None) -> None:
    call.device.power.update_energy()
    call.device.power.override = battery


def set_value(call: CommandInvocation) -> None:
    _, (name, value) = call.parse_options("f")
    battery = _get_reading(call)
    changed = {
        "level": replace(battery, level=int(value)),
        "status": replace(battery, status=int(value)),
        "usb": replace(battery, plugged=value != "0"),
        "ac": replace(battery, plugged=value != "0"),
    }
    _override_reading(call, changed[name])


def get_value(call: CommandInvocation) -> str:
    if call.api_level < 33:
        raise ShellCommandError("Unknown command: get", 255)
    name = call.parse_options("f")[1][0] if call.api_level >= 35 else call.args[0]
    battery = _get_reading(call)
    values = {"level": battery.level, "status": battery.status, "counter": battery.counter_uah}
    if call.api_level >= 35:
        values |= {"current_now": battery.current, "current_average": battery.current}
    return join_lines(str(values.get(name, f"Unknown get option: {name}")))


COMMANDS: Handler = {
    "get": get_value,
    "reset": lambda call: _override_reading(call, None),
    "set": set_value,
    # This only changes what is reported, and stops updates. Charging continues.
    "unplug": lambda call: _override_reading(call, replace(_get_reading(call), plugged=False)),
}


def dump_state(call: CommandInvocation) -> str:
    battery, spec = _get_reading(call), call.spec
    rows = [
        *["(UPDATES STOPPED -- use 'reset' to restart)"] * bool(call.device.power.override),
        "AC powered: false",
        f"USB powered: {str(battery.plugged).lower()}",
        "Wireless powered: false",
        *["Dock powered: false"] * (spec.api_level >= 33),
        f"Max charging current: {500_000 * battery.plugged}",
        f"Max charging voltage: {5_000_000 * battery.plugged}",
        f"Charge counter: {battery.counter_uah}",
        f"status: {battery.status}",
        "health: 2",
        "present: true",
        f"level: {battery.level}",
        "scale: 100",
        f"voltage: {battery.voltage_mv}",
        f"temperature: {round(battery.temperature_c * 10)}",
        "technology: Li-ion",
    ]
    if spec.one_ui:
        rows += ["batteryMiscEvent: 0", f"current now: {battery.current}"]
        rows += [f"charge counter: {battery.counter_uah}"]
    return join_lines("Current Battery Service state:", *(f"  {row}" for row in rows))


def _format_mah(energy_mj: float) -> str:
    """Format `energy_mj` in mAh with about three significant digits, as batterystats does."""
    charge = energy_mj / MJ_PER_UAH / 1000
    decimals = sum(charge < 10.0**power for power in range(-5, 3))
    return f"{charge:.{decimals}f}" if charge else "0"


def _format_uid_row(power: PowerModel, uid: int) -> str:
    """Format the row of `uid`. From Android 12 it includes foreground screen energy."""
    cpu_mj, screen_mj = power.stats_mj[uid], power.screen_mj[uid]
    cpu, screen = _format_mah(cpu_mj), f"screen={_format_mah(screen_mj)} " * bool(screen_mj)
    parts = f"{screen}cpu={cpu} cpu:fg={cpu}"
    return f"    UID {format_uid(uid)}: {_format_mah(cpu_mj + screen_mj)} fg: {cpu} ( {parts} )"


def dump_batterystats(call: CommandInvocation) -> str:
    power, spec = call.device.power, call.spec
    power.update_energy()
    if "--reset" in call.args:
        power.stats_mj.clear()
        power.screen_mj.clear()
        return join_lines("Battery stats reset.")
    total = _format_mah(sum(power.stats_mj.values()))
    idle = _format_mah(power.stats_mj.get(None, 0))
    apps = {uid: _format_mah(energy_mj) for uid, energy_mj in power.stats_mj.items() if uid}
    if "-c" in call.args or "--checkin" in call.args:
        rows = [f"9,0,l,pws,{spec.capacity_mah},{total},0,0", f"9,0,l,pwi,scrn,{idle},1,0,0"]
        return join_lines(*rows, *(f"9,{uid},l,pwi,uid,{mah},1,0,0" for uid, mah in apps.items()))
    rows = ["Statistics since last charge:", "", "  Estimated power use (mAh):"]
    rows.append(f"    Capacity: {spec.capacity_mah}, Computed drain: {total}, actual drain: 0")
    if spec.api_level >= 31:
        rows += ["    Global", f"      screen: {idle} apps: 0"]
        rows += [_format_uid_row(power, uid) for uid in apps]
    else:
        rows.append(f"    Screen: {idle} Excluded from smearing")
        for uid, mah in apps.items():
            rows.append(f"    Uid {format_uid(uid)}: {mah} ( cpu={mah} ) Excluded from smearing")
    return join_lines(*rows, "")


def dump_rails(call: CommandInvocation) -> str:
    power = call.device.power
    power.update_energy()
    rails_mj = {name: idle * power.idle_mj + cpu * power.cpu_mj for name, idle, cpu in _RAILS}
    consumers = [(name.split(":")[1], rails_mj[name]) for name in rails_mj if "CPU" in name]
    return join_lines(
        "",
        "============= PowerStats HAL 2.0 energy consumers ==============",
        *(f"{name:<12} : {energy_mj:14.2f} mWs" for name, energy_mj in consumers),
        "========== End of PowerStats HAL 2.0 energy consumers ==========",
        "",
        "============= PowerStats HAL 2.0 energy meter ==============",
        f"  {'Channel':>32}   {'Cumulative Energy':>18}",
        *(f"  {name:>32}   {energy_mj:14.2f} mWs" for name, energy_mj in rails_mj.items()),
        "========== End of PowerStats HAL 2.0 energy meter ==========",
    )


def set_thermal_override(call: CommandInvocation) -> None:
    call.device.thermal.override = int(call.args[0]) if call.name == "override-status" else None


def _format_sensors(call: CommandInvocation, skin_c: float) -> list[str]:
    readings = [("BIG", 0, skin_c + 3), ("battery", 2, skin_c - 1)]
    readings += [("VIRTUAL-SKIN", 3, skin_c), ("soc", 8, 81.0)]
    if call.spec.one_ui:
        readings = [("AP", 0, skin_c + 2), ("BAT", 2, skin_c - 1)]
        readings += [("SKIN", 3, skin_c), ("SUBBAT", 2, 0.0)]
    return [
        f"\tTemperature{{mValue={value:.1f}, mType={kind}, mName={name}, mStatus=0}}"
        for name, kind, value in readings
    ]


def dump_thermal(call: CommandInvocation) -> str:
    thermal = call.device.thermal
    stale_skin_c = 39.4
    return join_lines(
        f"IsStatusOverride: {str(thermal.override is not None).lower()}",
        "ThermalEventListeners:",
        "\tcallbacks: 1",
        f"Thermal Status: {thermal.status if thermal.override is None else thermal.override}",
        "Cached temperatures:",
        *_format_sensors(call, stale_skin_c),
        "HAL Ready: true",
        "HAL connection:",
        "\tThermalHAL 2.0 connected: yes",
        "Current temperatures from HAL:",
        *_format_sensors(call, thermal.temperature_c),
        "Current cooling devices from HAL:",
    )

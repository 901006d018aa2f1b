"""The standalone tools: `parse`, `install-appium` and `virtual`."""

import json
import signal
import time
from argparse import Namespace, RawDescriptionHelpFormatter
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

from actionbench.cli import CommandAdder
from actionbench.errors import ExitCode, InputError
from actionbench.virtual.personality import PERSONALITIES

COMMANDS_BY_KIND = {
    "am_start": "am start -W",
    "appops": "cmd appops get PACKAGE",
    "battery": "dumpsys battery",
    "batterystats": "dumpsys batterystats",
    "batterystats_checkin": "dumpsys batterystats -c",
    "devices": "adb devices -l",
    "exit_info": "dumpsys activity exit-info PACKAGE",
    "focus": "dumpsys window, or dumpsys activity activities",
    "getprop": "getprop",
    "hierarchy": "a UI hierarchy dump",
    "logcat": "logcat -d",
    "meminfo": "dumpsys meminfo --local PID",
    "netstats": "dumpsys netstats detail",
    "package": "dumpsys package PACKAGE",
    "power_rails": "dumpsys android.hardware.power.stats.IPowerStats/default",
    "proc_stat": "cat /proc/PID/stat",
    "proc_status": "cat /proc/PID/status",
    "smaps_rollup": "cat /proc/PID/smaps_rollup",
    "thermal": "dumpsys thermalservice",
}
MAX_SIZE_MB = 50


def add_commands(add_command: CommandAdder) -> None:
    parser = add_command("parse", parse_output, "convert saved device output to JSON")
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "kinds:" + "".join(f"\n  {k:22}{text}" for k, text in COMMANDS_BY_KIND.items())
    add = parser.add_argument
    add("kind", choices=COMMANDS_BY_KIND, metavar="KIND", help="see below")
    add("file", type=Path, metavar="FILE", help=f"UTF-8, at most {MAX_SIZE_MB} MB")
    add("--package", metavar="NAME", help="the package to read, if FILE contains several")
    add("--uid", type=int, metavar="N", help="the uid to read, for batterystats and netstats")

    parser = add_command("install-appium", install_appium, "install the server of --driver appium")
    parser.epilog = "The target is ACTIONBENCH_APPIUM if set, and else the user's cache directory."

    add = add_command("virtual", serve_devices, "serve virtual devices to adb clients").add_argument
    names = ", ".join(PERSONALITIES)
    add("personalities", nargs="*", metavar="PERSONALITY", help=f"{names} (default: all)")
    add("--devices", type=int, metavar="N", help="the device count (default: one per personality)")
    add("--link-delay-ms", type=float, default=0, metavar="MS", help="added to each round trip")
    add("--adb-port", type=int, default=0, metavar="PORT", help="default: any free port")


def parse_output(args: Namespace) -> int:
    from actionbench.android.parsers.json_export import EXPORTERS, SavedOutput
    from actionbench.config.files.document import read_text
    from actionbench.errors import UnreadableOutputError

    saved_output = SavedOutput(read_text(args.file, MAX_SIZE_MB), args.package, args.uid)
    try:
        print(json.dumps(EXPORTERS[args.kind](saved_output), indent=2))
    except UnreadableOutputError as error:
        raise InputError(f"{args.file}: {error}") from None
    return ExitCode.PASSED


def install_appium(args: Namespace) -> int:
    from actionbench.drivers.appium import local_server

    local_server.install_appium()
    print(f"Appium and its UiAutomator2 driver are in {local_server.get_appium_home()}")
    return ExitCode.PASSED


def serve_devices(args: Namespace) -> int:
    from actionbench.config.farm import MAX_LINK_DELAY_MS, MAX_VIRTUAL_DEVICES
    from actionbench.virtual.farm import VirtualFarm

    personalities = args.personalities or list(PERSONALITIES)
    device_count = len(personalities) if args.devices is None else args.devices
    for option, value, minimum, maximum in (
        ("--devices", device_count, 1, MAX_VIRTUAL_DEVICES),
        ("--link-delay-ms", args.link_delay_ms, 0, MAX_LINK_DELAY_MS),
        ("--adb-port", args.adb_port, 0, 65535),
    ):
        if not minimum <= value <= maximum:
            raise InputError(f"{option} must be from {minimum} to {maximum}, not {value}")
    names = list(islice(cycle(personalities), device_count))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), VirtualFarm(names, args.link_delay_ms, args.adb_port) as farm:
        print(f"export ANDROID_ADB_SERVER_PORT={farm.adb_port}")
        for serial, name in zip(farm.serials, names, strict=True):
            print(f"{serial}  {name} (virtual)")
        hint = "Set that variable for adb or uiautomator2, or `adb connect` an address."
        print(hint, "Ctrl-C stops.", flush=True)
        while True:
            time.sleep(1)
            farm.time_s(farm.serials[0])  # Raises if the farm process has exited.
    return ExitCode.PASSED

"""Declare the options of a run, for both the command line and pytest.

Every pytest session imports this module, so it imports only the standard library.
"""

from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

PYTEST_PREFIX = "ab-"
OptionValues = dict[str, list[str]]
"""The unparsed values of each provided option. An enabled flag has an empty list."""


@dataclass(frozen=True)
class RunOption:
    name: str
    metavar: str | None
    """None for a flag."""
    help: str
    is_repeatable: bool = False


RepeatableOption = partial(RunOption, is_repeatable=True)

TARGET_OPTIONS = (
    RunOption("app", "PROFILE", "the app's profile"),
    RunOption("farm", "FILE", "the farm file (default: every attached device)"),
    RepeatableOption("serial", "SERIAL", "use this device; with --farm, select it from the farm"),
)
COMMON_OPTIONS = (
    RepeatableOption("model", "NAME=PATH", "a revision's model; the first is the baseline"),
    RepeatableOption("apk", "NAME=PATH", "a revision's APK; repeat the name for splits"),
    RepeatableOption("prompt", "NAME=PATH", "a revision's prompt"),
    RepeatableOption("set", "NAME:KEY=VALUE", "a revision's setting, ${KEY} in steps"),
    RunOption("policy", "FILE", "the release policy (default: the profile's)"),
    RunOption("driver", "NAME", "the UI driver, such as appium (default: uiautomator2)"),
    RunOption("results", "DIR", "the parent of the run directory (default: results)"),
    RunOption("resume", "RUN", "complete this run, with its stored options"),
    RepeatableOption("check", "ID", "run only this check"),
    RepeatableOption("function", "NAME", "run only the checks of this function"),
    RunOption("rounds", "N", "measure exactly N rounds"),
    RepeatableOption("commands", "FILE", "a command set that replaces the profile's"),
    RunOption("sample", "N", "evaluate a seeded sample of N commands"),
    RunOption("explore", "TIME", "also run random sequences of steps for this long, such as 20m"),
    RunOption("explore-seed", "N", "the seed of --explore (default: random)"),
    RunOption("sequence", "STEPS", "run only this sequence, from a failure's reproduce command"),
    RunOption("test-device", None, "declare that no device holds a real account"),
    RunOption("trusted-network", None, "declare that anyone on a device's network may control it"),
    RepeatableOption("waive", "NAME", "measure despite this condition, and record the waiver"),
    RunOption("every-unit", None, "run each check on every device, not once per device model"),
    RunOption("shard", "I/N", "run shard I of N"),
    RunOption("deadline", "TIME", "stop gracefully after this duration, such as 90s, 140m or 2h"),
    RunOption("evidence-cap", "SIZE", "the maximum size of stored evidence (default: 500MB)"),
)
DEMO_OPTIONS = (
    RunOption("devices", "N", "the number of virtual devices (default: 2)"),
    RepeatableOption("personality", "NAME", "pixel14, samsung15 or android9"),
    RunOption("scripted", None, "use the scripted model, which needs no download"),
    RunOption("link-delay", "MS", "delay every packet from a device"),
    RunOption("fault", "NAME", "enable a fault in the reference app"),
)
ALL_OPTIONS = TARGET_OPTIONS + COMMON_OPTIONS + DEMO_OPTIONS


def declare_options(
    add_option: Callable[..., object], options: Iterable[RunOption], prefix: str = ""
) -> None:
    """Declare `options` with `add_option`: argparse's `add_argument` or pytest's `addoption`."""
    for option in options:
        flag = f"--{prefix}{option.name}"
        if option.metavar:
            add_option(flag, dest=flag, action="append", metavar=option.metavar, help=option.help)
        else:
            add_option(flag, dest=flag, action="store_const", const=[], help=option.help)


def get_provided_options(parsed: Namespace, prefix: str = "") -> OptionValues:
    """Return the options set in `parsed`. A non-repeatable option keeps its last value."""
    pairs = ((option, getattr(parsed, f"--{prefix}{option.name}", None)) for option in ALL_OPTIONS)
    return {o.name: raw[:] if o.is_repeatable else raw[-1:] for o, raw in pairs if raw is not None}


def find_unsupported_option(values: OptionValues, command: str) -> str | None:
    """Return the first option in `values` that `command` (`run` or `demo`) does not accept."""
    unsupported = TARGET_OPTIONS if command == "demo" else DEMO_OPTIONS
    return next((option.name for option in unsupported if option.name in values), None)


def to_arguments(values: OptionValues) -> list[str]:
    """Return the command-line arguments that produce `values`."""
    arguments = []
    for name, raw_values in values.items():
        flag = f"--{name}"
        arguments += [argument for value in raw_values for argument in (flag, value)] or [flag]
    return arguments

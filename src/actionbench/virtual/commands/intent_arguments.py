"""Parses an intent from command arguments, as `Intent.parseCommandArgs` does."""

from collections.abc import Callable

from actionbench.virtual.apk import LAUNCHER, MAIN, VIEW
from actionbench.virtual.apps.activity_manager import CLEAR_TASK, normalize_component
from actionbench.virtual.intents import AppIntent, Extra
from actionbench.virtual.invocation import CommandInvocation

INCLUDE_STOPPED = 0x20

_FIELDS = {"-a": "action", "-d": "data", "-t": "type", "-p": "package", "-n": "component"}
_EXTRAS: dict[str, Callable[[str], Extra]] = {
    "-e": str,
    "--es": str,
    "--eu": str,
    "--ei": int,
    "--el": int,
    "--ef": float,
    "--ez": lambda text: text.lower() in ("true", "t", "1"),
}
_FLAGS = {
    "--activity-clear-task": CLEAR_TASK,
    "--activity-clear-top": 0x04000000,
    "--activity-no-animation": 0x00010000,
    "--activity-single-top": 0x20000000,
    "--include-stopped-packages": INCLUDE_STOPPED,
    "--receiver-foreground": 0x10000000,
    "--receiver-include-background": 0x01000000,
}


def parse_intent(call: CommandInvocation, *switches: str) -> tuple[AppIntent, set[str]]:
    """Return the intent in `call.args`, and the subset of `switches` that is present."""
    args = iter(call.args)
    fields: dict[str, str] = {}
    categories: list[str] = []
    extras: dict[str, Extra] = {}
    flags, present = 0, set()
    for arg in args:
        if arg in switches:
            present.add(arg)
        elif arg in _FIELDS:
            fields[_FIELDS[arg]] = next(args, "")
        elif arg in _EXTRAS:
            key = next(args, "")
            extras[key] = _EXTRAS[arg](next(args, ""))
        elif arg == "-c":
            categories.append(next(args, ""))
        elif arg in _FLAGS or arg == "-f":
            flags |= _FLAGS.get(arg) or int(next(args, ""), 0)
        elif arg == "--user":
            next(args, "")
        elif arg.startswith("-"):
            raise call.build_java_error(f"IllegalArgumentException: Unknown option: {arg}")
        elif ":" in arg:  # A URI operand. Earlier options take precedence over any operand.
            fields = {"action": VIEW, "data": arg} | fields
        else:
            if "action" not in fields and not categories:
                categories.append(LAUNCHER)
            fields = {"action": MAIN, "component" if "/" in arg else "package": arg} | fields
    if not fields and not categories:
        raise call.build_java_error("IllegalArgumentException: No intent supplied")
    fields["component"] = normalize_component(fields.get("component", ""))
    return AppIntent(**fields, extras=extras, categories=categories, flags=flags), present

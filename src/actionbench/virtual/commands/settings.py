"""The `settings`, `getprop` and `setprop` commands."""

from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines


def require_unrestricted(call: CommandInvocation, permission: str) -> None:
    if call.spec.restricted:
        message = f"Neither user 2000 nor current process has android.permission.{permission}."
        raise call.build_java_error(f"SecurityException: {message}")


def run_settings(call: CommandInvocation) -> str:
    args = call.args[2:] if call.args[:1] == ["--user"] else call.args
    verb, namespace, *operands = args
    values = call.device.settings[namespace]
    if verb == "get":
        return join_lines(values.get(operands[0], "null"))
    if verb == "list":
        return join_lines(*(f"{key}={value}" for key, value in sorted(values.items())))
    if verb not in ("put", "delete"):
        call.raise_unsupported(f"Invalid command: {verb}", 255)
    require_unrestricted(call.to_subcommand(), "WRITE_SECURE_SETTINGS")
    output = ""
    if verb == "put":
        values[operands[0]] = operands[1]
    else:
        output = join_lines(f"Deleted {int(values.pop(operands[0], None) is not None)} rows")
    call.device.display.apply_system_settings()
    call.device.display.apply_animation_settings()
    return output


def run_getprop(call: CommandInvocation) -> str:
    props = call.device.props
    if not call.args:
        return join_lines(*(f"[{name}]: [{value}]" for name, value in sorted(props.items())))
    name, *default = call.args
    return join_lines(props.get(name) or "".join(default))


def run_setprop(call: CommandInvocation) -> None:
    name, value = call.args
    if not name.startswith(("debug.", "log.tag", "persist.log.tag", "persist.traced.")):
        message = f"Failed to set property '{name}' to '{value}'.\nSee dmesg for error reason."
        raise ShellCommandError(message)
    call.device.props[name] = value


COMMANDS: dict[str, Handler] = {
    "getprop": run_getprop,
    "setprop": run_setprop,
    "settings": run_settings,
}

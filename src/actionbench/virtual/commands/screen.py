"""The `input`, `wm`, `screencap` and `uiautomator dump` commands."""

import asyncio

from actionbench.virtual.automation.hierarchy import dump_hierarchy
from actionbench.virtual.display import KEY_CODES
from actionbench.virtual.invocation import CommandInvocation, Handler, ShellCommandError, join_lines

_IDLE_WAIT_S = 1


async def run_tap(call: CommandInvocation) -> None:
    x, y = map(float, call.args)
    await call.device.display.tap_point(x, y)


async def run_swipe(call: CommandInvocation) -> None:
    x, y, to_x, to_y, duration_ms, *_ = [*map(float, call.args), 300]
    await call.device.display.perform_swipe((x, y), (to_x, to_y), duration_ms / 1000)


async def run_keyevent(call: CommandInvocation) -> None:
    for key in call.args:
        code = int(key) if key.isdecimal() else KEY_CODES.get(key.removeprefix("KEYCODE_"), 0)
        await call.device.display.press_key(code)


async def type_text(call: CommandInvocation) -> None:
    if not call.args[0].isascii():
        raise call.build_java_error("NullPointerException: Attempt to get length of null array")
    display = call.device.display
    if field := display.find_focused_field():
        await display.set_text(field, (field.input_text or "") + call.args[0].replace("%s", " "))


async def run_screencap(call: CommandInvocation) -> bytes | None:
    _, paths = call.parse_options("pd:")
    image = await call.device.display.take_screenshot("PNG")
    if paths:
        _save_file(call, paths[0], image)
    return None if paths else image


def _save_file(call: CommandInvocation, path: str, content: bytes) -> None:
    try:
        call.device.files.require_writable(path).write_bytes(content)
    except OSError as error:
        raise ShellCommandError(f"Error opening file: {path} ({error.strerror})") from error


async def dump_ui(call: CommandInvocation) -> str:
    device, path = call.device, call.args[-1] if call.args else "/sdcard/window_dump.xml"
    if device.is_automation_busy:
        raise ShellCommandError("Killed", 137)
    await asyncio.sleep(_IDLE_WAIT_S)
    active = (await device.display.read_roots())[:1]
    _save_file(call, path, dump_hierarchy(active, device.display.rotation, call.api_level).encode())
    return join_lines(f"UI hierchary dumped to: {path}")


WM_COMMANDS: Handler = {
    "density": lambda call: f"Physical density: {call.spec.density_dpi}\n",
    "dismiss-keyguard": lambda call: call.device.display.dismiss_keyguard(),
    "size": lambda call: f"Physical size: {call.spec.width_px}x{call.spec.height_px}\n",
}

COMMANDS: dict[str, Handler] = {
    "input": {"keyevent": run_keyevent, "swipe": run_swipe, "tap": run_tap, "text": type_text},
    "screencap": run_screencap,
    "uiautomator": {"dump": dump_ui},
    "wm": WM_COMMANDS,
}

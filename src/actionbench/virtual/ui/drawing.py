"""Renders screenshots of the virtual display."""

import io
from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from actionbench.virtual.ui.layout import LINE_HEIGHT
from actionbench.virtual.ui.nodes import DrawCommand, PixelRect

_TEXT_COLOR, _GRAY, _ACCENT = "#1c1b1f", "#6b6f76", "#1f5fbf"


class _DrawStyle(NamedTuple):
    text_color: str = _TEXT_COLOR
    fill: str | None = None
    outline: str | None = None
    radius: int = 0
    centered: bool = False


_STYLES = {
    "activity": _DrawStyle(fill="#fbfbfe"),
    "dialog": _DrawStyle(fill="#f1f3fa", radius=64),
    "sheet": _DrawStyle(fill="#f1f3fa", radius=64),
    "body": _DrawStyle(),
    "title": _DrawStyle(),
    "caption": _DrawStyle(_GRAY),
    "bubble": _DrawStyle(fill="#e6e8ef", radius=36),
    "own_bubble": _DrawStyle(fill="#d6e4ff", radius=36),
    "button": _DrawStyle("white", _ACCENT, radius=60, centered=True),
    "disabled": _DrawStyle(_GRAY, "#dedfe4", radius=60, centered=True),
    "image": _DrawStyle(_ACCENT, "#d6e4ff", radius=60, centered=True),
    "input": _DrawStyle(outline=_GRAY, radius=24),
    "empty_input": _DrawStyle(_GRAY, outline=_GRAY, radius=24),
    "status": _DrawStyle(_GRAY),
    "gesture_bar": _DrawStyle(fill=_GRAY, radius=6),
}


def build_system_bars(
    screen: PixelRect, bar: PixelRect, clock: str, battery_level: int
) -> list[DrawCommand]:
    size_px, middle, battery = bar.height // 2, screen.width // 2, f"virtual  {battery_level}%"
    gesture_bar = PixelRect(middle - 140, screen.bottom - 32, middle + 140, screen.bottom - 21)
    return [
        DrawCommand("status", bar.apply_inset(size_px, 0), bar, (clock,), size_px),
        DrawCommand("status", bar._replace(left=bar.right - 9 * size_px), bar, (battery,), size_px),
        DrawCommand("gesture_bar", gesture_bar, screen),
    ]


def render_image(
    screen: PixelRect, layers: list[list[DrawCommand]], image_format: str, quality: int
) -> bytes:
    image = Image.new("RGB", (screen.width, screen.height))
    for depth, commands in enumerate(layers):
        if depth:
            image = image.point(lambda value: value * 0.55)
        for command in commands:
            _draw_command(image, command)
    output = io.BytesIO()
    image.save(output, image_format, quality=quality, compress_level=1)
    return output.getvalue()


def _draw_command(image: Image.Image, command: DrawCommand) -> None:
    style, area = _STYLES[command.style], command.box.clamp_to_bounds(command.clip)
    if area.width <= 0 or area.height <= 0:
        return
    tile = image.crop(area)
    canvas = ImageDraw.Draw(tile)
    left, top, box = command.box.left - area.left, command.box.top - area.top, command.box
    if style.fill or style.outline:
        bottom = top + box.height - 1 + (style.radius if command.style == "sheet" else 0)
        corners = (left, top, left + box.width - 1, bottom)
        canvas.rounded_rectangle(corners, style.radius, style.fill, style.outline, 3)
    if box.height < command.size_px * LINE_HEIGHT:
        # A grid cell that is too small for its text.
        canvas.line((2, area.height // 2, area.width - 3, area.height // 2), _GRAY)
        command = command._replace(lines=())
    x, anchor = (box.width / 2, "mm") if style.centered else (command.size_px / 2, "lm")
    for index, line in enumerate(command.lines):
        y = box.height / 2 + (index - (len(command.lines) - 1) / 2) * command.size_px * LINE_HEIGHT
        text, font = line[:200].replace("\n", " "), _load_font(command.size_px)
        canvas.text((left + x, top + y), text, style.text_color, font, anchor)
    image.paste(tile, area[:2])


@cache
def _load_font(size_px: int) -> ImageFont.FreeTypeFont:
    """Load matplotlib's font without importing matplotlib, which takes about a second."""
    font = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(font), size_px)

"""Detects labels that Android truncated with an ellipsis, from a screenshot.

Accessibility reports the full text of a truncated label, so the ellipsis is found in the pixels:
three equal dots in a row with no other foreground nearby. This works for any font and script.
"""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from actionbench.android.ui_hierarchy import UiNode

type _Mask = NDArray[np.bool_]

_LITERAL_ELLIPSIS = re.compile(r"(?:[.·•∙●・⋅] ?){3,}|⋯+")
_MIN_CONTRAST, _MIN_FILL = 40, 0.55
_MAX_PITCH, _CLEARANCE = 5, 2.5
"""In dot sizes. The dots of an i, umlaut or Arabic letter have less clearance."""


class _Box(NamedTuple):
    """The bounding box of one connected component of the foreground."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top


def find_truncated_labels(screenshot: bytes, labels: Sequence[UiNode]) -> list[UiNode]:
    """Return the `labels` that are drawn with more ellipses than their text contains."""
    screen = Image.open(io.BytesIO(screenshot)).convert("L")
    return [label for label in labels if is_truncated(screen.crop(label.bounds), label.text)]


def is_truncated(image: Image.Image, text: str) -> bool:
    literal_ellipses = _LITERAL_ELLIPSIS.findall(unicodedata.normalize("NFKC", text))
    triples = list(_iter_dot_triples(_compute_foreground(image)))
    middle_dots = {second for _, second, _ in triples}
    return sum(first not in middle_dots for first, _, _ in triples) > len(literal_ellipses)


def _compute_foreground(image: Image.Image) -> _Mask:
    """Return a mask of the pixels that contrast with the background, darker or lighter."""
    gray_levels = np.asarray(image, dtype=np.int16)
    contrast = np.abs(gray_levels - np.median(gray_levels))
    return np.asarray(contrast > max(contrast.max() / 2, _MIN_CONTRAST))


def _iter_dot_triples(foreground: _Mask) -> Iterator[tuple[_Box, _Box, _Box]]:
    dots = sorted(_iter_dots(foreground))
    next_dots = {
        dot: next((right for right in dots[index + 1 :] if _is_next_dot(right, dot)), None)
        for index, dot in enumerate(dots)
    }
    for first, second in next_dots.items():
        third = next_dots[second] if second else None
        if second and third and _is_isolated(foreground, first, second, third):
            yield first, second, third


def _iter_dots(foreground: _Mask) -> Iterator[_Box]:
    """Yield solid components with similar width and height. A bold letter has holes."""
    components = np.zeros(foreground.shape, np.int32)
    ndimage.label(foreground, np.ones((3, 3)), output=components)
    for rows, columns in ndimage.find_objects(components):
        box = _Box(columns.start, rows.start, columns.stop, rows.stop)
        if _is_close(box.right - box.left, box.height) and _is_solid(foreground[rows, columns]):
            yield box


def _is_solid(component: _Mask) -> bool:
    height, width = component.shape
    dy, dx = (height + 1) // 4, (width + 1) // 4
    return bool(component.mean() > _MIN_FILL and component[dy : height - dy, dx : width - dx].all())


def _is_next_dot(dot: _Box, previous: _Box) -> bool:
    is_near = previous.right < dot.left <= previous.left + _MAX_PITCH * (previous.height + 1)
    return is_near and abs(dot.top - previous.top) <= 1 and _is_close(dot.height, previous.height)


def _is_isolated(foreground: _Mask, first: _Box, second: _Box, third: _Box) -> bool:
    """Check spacing and clearance, except above the first dot: a letter may overhang it."""
    if not _is_close(second.left - first.left, third.left - second.left):
        return False
    margin = round(_CLEARANCE * second.height)
    rows = slice(max(second.top - margin, 0), second.bottom + margin)
    dot_pixels = sum(foreground[d.top : d.bottom, d.left : d.right].sum() for d in (second, third))
    return bool(foreground[rows, second.left : third.right].sum() == dot_pixels)


def _is_close(first_px: int, second_px: int) -> bool:
    return abs(first_px - second_px) <= max(1, min(first_px, second_px) / 3)

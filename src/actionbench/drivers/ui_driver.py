"""The interface of a UI driver."""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol

from actionbench.android.device import Capability
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.config.steps import ElementSelector

Key = Literal["back", "home", "enter"]
Point = tuple[int, int]

KEY_CODES: dict[Key, int] = {"home": 3, "back": 4, "enter": 66}


class UiDriver(Protocol):
    """Every call has a timeout. No call waits for an element, and no input is sent twice."""

    capabilities: frozenset[Capability]

    def dump_hierarchy(self) -> UiHierarchy:
        """Return all windows that accessibility exposes. An empty result is inconclusive."""

    def set_text(self, field: ElementSelector, package: str, text: str) -> str | None:
        """Replace the text of `field` and read it back. Return None if there is no such field."""

    def tap_element(self, target: ElementSelector, package: str) -> bool:
        """Tap an enabled match of `target` in `package`. Return False if there is none."""

    def tap_point(self, point: Point, tap_count: int = 1) -> None:
        """Tap `point`. Without `MULTI_TAP`, raise Unverified if `tap_count` exceeds 1."""

    def swipe_screen(self, start: Point, end: Point) -> None: ...

    def press_key(self, key: Key) -> None: ...

    def rotate_screen(self, *, landscape: bool) -> None: ...

    def take_screenshot(self) -> bytes | None:
        """Return an encoded image, or None if a secure window forbids screenshots."""

    def list_diagnostics(self) -> Mapping[str, Callable[[], str]]:
        """Return steps for `doctor` by name. Each returns a description or raises Unverified."""

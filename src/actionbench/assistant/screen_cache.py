"""Reads, polls and operates the screen. The latest dump is cached until the next input."""

import time
from collections.abc import Callable
from typing import Literal

from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.log_monitor import POLL_INTERVAL_S, LogMonitor
from actionbench.config.profile import AppProfile
from actionbench.config.steps import ElementSelector
from actionbench.drivers.ui_driver import UiDriver
from actionbench.errors import DeviceTimeoutError, Unverified

type _Maybe[T] = T | Literal[False] | None

_MAX_FRESH_AGE_S = 0.025
"""Less than a hierarchy dump takes on a phone."""


class ScreenCache:
    def __init__(self, ui: UiDriver, log: LogMonitor, profile: AppProfile) -> None:
        self._ui, self._log, self._profile = ui, log, profile
        self._view: AppScreen | None = None
        self._read_time_s = 0.0

    @property
    def view(self) -> AppScreen:
        return self._view or self.read_screen()

    def read_screen(self) -> AppScreen:
        try:
            self._view = AppScreen(self._ui.dump_hierarchy(), self._profile)
        except DeviceTimeoutError:
            # A frozen app also blocks the dump: report that instead of a device error.
            self._log.poll_log()
            raise
        self._read_time_s = time.monotonic()
        return self._view

    def is_fresh(self, view: AppScreen) -> bool:
        """Return whether `view` is the latest reading, and as recent as a new one would be."""
        return view is self._view and time.monotonic() - self._read_time_s < _MAX_FRESH_AGE_S

    def invalidate_cache(self) -> None:
        self._view = None

    def get_driver_for_input(self) -> UiDriver:
        """Invalidate the cache and return the driver, for a call that changes the screen."""
        self.invalidate_cache()
        return self._ui

    def press_key(self, key: Literal["back", "home", "enter"]) -> None:
        self.get_driver_for_input().press_key(key)

    def tap_node(self, node: UiNode) -> None:
        self.get_driver_for_input().tap_point(node.center, 1)

    def set_text(
        self, field: ElementSelector, package: str, text: str, *, masked: bool = False
    ) -> None:
        """Type `text` until `field` contains it. A `masked` field cannot be verified."""

        def try_set_text() -> bool:
            actual_text = self.get_driver_for_input().set_text(field, package, text)
            return actual_text == text or (masked and actual_text is not None)

        self.retry_action(try_set_text, f"{field} to contain exactly the typed text")

    def wait_until[T](self, predicate: Callable[[AppScreen], _Maybe[T]], description: str) -> T:
        """Poll the screen until `predicate` returns a result, or raise Unverified on timeout."""
        return self.retry_action(lambda: predicate(self.read_screen()), description)

    def poll_until(self, predicate: Callable[[AppScreen], bool]) -> bool:
        """Return whether `predicate` becomes true within `timeouts.quiet_s`."""
        deadline = time.monotonic() + self._profile.timeouts.quiet_s
        while not predicate(self.read_screen()):
            if time.monotonic() > deadline:
                return False
            self._log.poll_log(POLL_INTERVAL_S)
        return True

    def retry_action[T](self, action: Callable[[], _Maybe[T]], description: str) -> T:
        """Retry `action` for up to `timeouts.step_s`. A failed attempt must have no effect."""
        timeout_s = self._profile.timeouts.step_s
        deadline = time.monotonic() + timeout_s
        while (result := action()) is None or result is False:
            if time.monotonic() > deadline:
                raise Unverified(f"timed out after {timeout_s:g} s waiting for {description}")
            self._log.poll_log(POLL_INTERVAL_S)
        return result

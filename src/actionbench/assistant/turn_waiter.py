"""Waits for the result of a tap: a dialog, a permission prompt or the end of the turn.

If the app logs its progress, the log is polled, because a screen dump would load the app while it
is timed. The screen then verifies the result, because it lags the log and the log may be wrong.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.events import IDLE_EVENTS, AppLogEvent
from actionbench.assistant.log_monitor import POLL_INTERVAL_S, LogMonitor
from actionbench.assistant.turn import Turn
from actionbench.errors import Unverified

_START_EVENTS = ("turn_started", "inference_started")
_BUSY_EVENTS = (*_START_EVENTS, "first_token", "execution", "undo")


class OutcomeTimeoutError(Exception):
    """The wait ended while the app was still processing the command."""


class NoResponseError(Unverified):
    """The turn timed out without any observable activity of the app."""


@dataclass(frozen=True)
class WaitResult:
    view: AppScreen
    observed_time_s: float
    """When the screen was first observed, on the host's monotonic clock."""
    resolution_s: float
    """The screen may have appeared up to this much earlier."""


class TurnWaiter:
    """A single wait. Create it before the tap, so that it can ignore old events and replies."""

    def __init__(
        self,
        turn: Turn,
        log: LogMonitor,
        read_screen: Callable[[], AppScreen],
        answered_view: AppScreen | None,
    ) -> None:
        self._turn, self._log, self._read_screen = turn, log, read_screen
        self._timeouts, self._can_emit = turn.profile.timeouts, turn.profile.log.can_emit_event
        self._answered_key = answered_view.dialog_key if answered_view else None
        self._is_answer = answered_view is not None
        self._first_event_index = len(self._turn.events)
        self.idle_time_s = self._poll_time_s = time.monotonic()
        """When the app was first known to be idle, on the host's monotonic clock."""
        self._was_active = False
        self._stable_state: tuple[object, WaitResult] | None = None

    @property
    def _events(self) -> list[AppLogEvent]:
        return self._turn.events[self._first_event_index :]

    def wait_for_result(self, on_idle: Callable[[], None]) -> WaitResult:
        """Wait for the result. Call `on_idle` when the log reports idle, before the next dump."""
        idle_event: AppLogEvent | None = None
        prefetched: WaitResult | None = None
        start_time_s = idle_time_s = event_time_s = time.monotonic()
        event_count = 0
        while True:
            now, events = time.monotonic(), self._events
            if len(events) > event_count:
                event_count, event_time_s = len(events), now
            if (latest := _find_idle_event(events)) is not idle_event:
                if not prefetched:
                    idle_time_s = now
                    on_idle()
                idle_event = latest
            if not idle_event and self._turn.should_abort and self._turn.should_abort(self._turn):
                raise OutcomeTimeoutError
            is_overdue = now - start_time_s > self._timeouts.turn_s
            if not (idle_event or prefetched) and self._log.has_pending_idle_event:
                idle_time_s = now
                on_idle()
                prefetched = self._poll_screen()
            elif idle_event or is_overdue or self._should_read_screen(events, now - event_time_s):
                is_model_finished = self._is_answer or any(e.name == "inference" for e in events)
                self._turn.was_screen_polled |= not (idle_event or is_model_finished)
                result, prefetched = (idle_event and prefetched) or self._poll_screen(), None
                if _is_loading(result.view):
                    loading_s = time.monotonic() - result.observed_time_s
                    is_final = is_overdue or loading_s > self._timeouts.step_s
                else:
                    is_final = self._is_final(result, idle_event, now - idle_time_s)
                if is_final:
                    self.idle_time_s = idle_time_s if idle_event else result.observed_time_s
                    if not idle_event:
                        self._detect_disabled_log()
                    return result
                if is_overdue:
                    self._raise_timeout(result.view)
            self._log.poll_log(POLL_INTERVAL_S)

    def _should_read_screen(self, events: list[AppLogEvent], silent_s: float) -> bool:
        """Return whether no idle event can be expected, or logging seems to be disabled."""
        if not self._can_emit("inference", "turn_ended"):
            return True
        if not events:
            is_event_due = self._is_answer or self._can_emit(*_START_EVENTS)
            timeout_s = self._timeouts.quiet_s if is_event_due else self._timeouts.turn_s / 4
            return silent_s > timeout_s
        if events[-1].name in _BUSY_EVENTS:
            return self._turn.log_loss_reason is not None
        return not self._can_emit("turn_ended") or silent_s > self._timeouts.quiet_s

    def _poll_screen(self) -> WaitResult:
        """Read the screen, keeping the time at which its current state was first observed."""
        request_time_s, previous_time_s = time.monotonic(), self._poll_time_s
        view, now = self._read_screen(), time.monotonic()
        self._poll_time_s = request_time_s
        self._was_active |= view.is_busy or (view.in_app and self._has_new_reply(view))
        state = (view.dialog_key, view.replies, view.is_busy, view.in_app, _is_loading(view))
        if self._stable_state and self._stable_state[0] == state:
            return replace(self._stable_state[1], view=view)
        self._stable_state = state, WaitResult(view, now, now - previous_time_s)
        return self._stable_state[1]

    def _has_new_reply(self, view: AppScreen) -> bool:
        return bool(view.replies) and view.replies != self._turn.initial_view.replies

    def _is_final(self, result: WaitResult, idle_event: AppLogEvent | None, idle_s: float) -> bool:
        """Return whether `result` is the app's response, and not an intermediate screen."""
        view = result.view
        is_stable = time.monotonic() - result.observed_time_s > self._timeouts.quiet_s
        if view.dialog_key and view.dialog_key != self._answered_key:
            return True
        if view.dialog_key:
            # The answered dialog may still be closing, or the app may be showing it again.
            return is_stable and (idle_event is None or idle_event.name == "waiting")
        self._answered_key = None
        if not view.accepts_commands and view.has_credential_prompt:
            raise Unverified("the app requires a fingerprint, face or PIN, which is unsupported")
        if idle_event and idle_event.name == "waiting":
            if idle_s > self._timeouts.step_s:
                raise Unverified(
                    f"the app logged `waiting` for {idle_event.fields.get('for')}, but no selector "
                    "matches: the dialog is hidden from accessibility, or the profile is wrong"
                )
            return False
        if view.in_other_app:
            return idle_event is not None or is_stable
        if view.is_busy or not view.in_app:
            return False
        if idle_event:
            return self._has_new_reply(view) or is_stable
        if self._events and self._can_emit("turn_ended") and not self._turn.log_loss_reason:
            return False
        has_reply = self._has_new_reply(view)
        if self._turn.profile.chat.busy:
            return has_reply or (is_stable and (self._was_active or self._is_answer))
        return is_stable and (has_reply or self._is_answer)

    def _detect_disabled_log(self) -> None:
        self._log.poll_log()
        if self._can_emit(*_START_EVENTS) and not self._turn.events:
            self._turn.log_loss_reason = "the app logged no event: logcat may be disabled"

    def _raise_timeout(self, view: AppScreen) -> NoReturn:
        is_logged_as_busy = self._events and not _find_idle_event(self._events)
        if view.is_busy or (is_logged_as_busy and not self._turn.log_loss_reason):
            raise OutcomeTimeoutError
        packages = ", ".join(sorted({window.package for window in view.screen.windows})) or "none"
        raise NoResponseError(
            f"no new reply or dialog appeared within {self._timeouts.turn_s:g} s (packages on the "
            f"screen: {packages}): it is hidden from accessibility, or does not match "
            "chat.reply, chat.busy, dialog or rationale in the profile"
        )


def _is_loading(view: AppScreen) -> bool:
    """Return whether `view` has a confirmation that does not accept consent yet."""
    dialog = view.confirmation if view.dialog_kind == "confirmation" else None
    return dialog is not None and not dialog.is_confirm_enabled


def _find_idle_event(events: list[AppLogEvent]) -> AppLogEvent | None:
    return next((event for event in reversed(events) if event.name in IDLE_EVENTS), None)

"""Sends commands and dialog responses to the app, and records each result in its Turn."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from actionbench.android.apps import AppControl
from actionbench.android.device import Device
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.dialog_interruptions import DialogInterrupter
from actionbench.assistant.dialog_scroller import DialogScroller
from actionbench.assistant.effect_tracker import EffectTracker, ProbeFuture
from actionbench.assistant.effects import AccountGuard
from actionbench.assistant.hook import HookUnavailableError, ScriptedOutput, send_script
from actionbench.assistant.log_monitor import LogMonitor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.assistant.turn import AbortPredicate, IdleCallback, Turn
from actionbench.assistant.turn_waiter import (
    NoResponseError,
    OutcomeTimeoutError,
    TurnWaiter,
    WaitResult,
)
from actionbench.config.profile import AppProfile
from actionbench.drivers.ui_driver import UiDriver
from actionbench.errors import CheckFinding, TurnTimeoutError, Unverified

_MAX_TURN_COUNT = 100
_ANR_TIMEOUT_S = 12
"""Android waits 5 s for an app to handle input, and logs the ANR after dumping stacks."""


@dataclass(repr=False)
class TurnExecutor:
    _profile: AppProfile
    _device: Device
    _app: AppControl
    _screen: ScreenCache
    _log: LogMonitor
    _effects: EffectTracker
    _account_guard: AccountGuard
    turns: deque[Turn] = field(default_factory=lambda: deque(maxlen=_MAX_TURN_COUNT))
    """The latest turns of the current test."""
    app_wait_s: float = 0

    def send_command(
        self,
        command: str,
        script: ScriptedOutput | None,
        should_abort: AbortPredicate | None,
        on_idle: IdleCallback | None,
    ) -> Turn:
        """Type `command`, send `script` to the hook, tap Send once, and wait for the result."""
        self._account_guard.require_test_account()
        turn = self._type_command(command)
        turn.injected, turn.should_abort, turn.on_idle = script is not None, should_abort, on_idle
        if script and not send_script(self._device, self._profile, script):
            raise HookUnavailableError("the installed build does not answer the hook's broadcast")
        turn.script = script
        button, send_time_s = self._profile.chat.send, 0.0

        def try_tap_send() -> bool:
            nonlocal send_time_s
            send_time_s = time.monotonic()
            return self._screen.get_driver_for_input().tap_element(button, self._app.package)

        result = self._perform_and_wait(
            turn, None, lambda: self._screen.retry_action(try_tap_send, f"chat.send {button}")
        )
        turn.host_ms = (result.observed_time_s - send_time_s) * 1000
        turn.host_resolution_ms = result.resolution_s * 1000
        return turn

    def submit_response(self, turn: Turn, action: Callable[[UiDriver], None]) -> None:
        self._require_current(turn)
        self._perform_and_wait(turn, turn.view, lambda: action(self._screen.get_driver_for_input()))

    def refresh_dialog(self, turn: Turn) -> None:
        """Read the open confirmation again if the app has had time to change or close it."""
        self._require_current(turn)
        if not self._screen.is_fresh(turn.view):
            self._perform_unanswered(turn, lambda: None)

    def interrupt_dialog(self, turn: Turn, action: Callable[[DialogInterrupter], None]) -> None:
        self._require_current(turn)
        interrupter = DialogInterrupter(
            self._profile, self._device, self._app, self._screen, self._log
        )
        self._perform_unanswered(turn, lambda: action(interrupter))
        self._effects.poll_effects()

    def wait_for_effects(self, turn: Turn, until: Callable[[], object]) -> None:
        if turn is self._effects.turn:
            self._effects.wait_for_effects(until)

    def _require_current(self, turn: Turn) -> None:
        if turn is not self._effects.turn:
            raise Unverified(f"cannot respond to {turn.command!r}: a later command has been sent")

    def _type_command(self, command: str) -> Turn:
        """Type `command` while reading the probes, and make its turn the current one."""
        self._effects.take_baseline()
        view = self._screen.view
        probe_future = self._effects.start_probe_read()
        self._screen.set_text(self._profile.chat.input, self._app.package, command)
        self._effects.poll_effects(probe_future, include_screens=False)
        self._log.poll_log()
        turn = Turn(command=command, view=view, profile=self._profile, executor=self)
        self._log.event_log = turn
        self._effects.set_current_turn(turn)
        self.turns.append(turn)
        return turn

    def _perform_and_wait(
        self, turn: Turn, answered_view: AppScreen | None, action: Callable[[], object]
    ) -> WaitResult:
        """Call `action` once, wait for its result, and update `turn`."""
        scroller = DialogScroller(self._screen)
        waiter = TurnWaiter(
            turn, self._log, lambda: self._read_screen(turn, scroller), answered_view
        )
        action()
        return self._wait_for_result(turn, waiter, scroller)

    def _perform_unanswered(self, turn: Turn, action: Callable[[], object]) -> None:
        """Call `action`, which does not answer the confirmation. Wait only if that closes."""
        scroller, answer_count = DialogScroller(self._screen), len(turn.get_events("confirmation"))
        waiter = TurnWaiter(turn, self._log, lambda: self._read_screen(turn, scroller), turn.view)

        def is_unanswered() -> bool:
            return len(turn.get_events("confirmation")) == answer_count

        action()
        view = self._read_screen(turn, scroller)
        self._log.poll_log()
        dialog = view.confirmation if view.dialog_kind == "confirmation" else None
        was_enabled = turn.confirmation.is_confirm_enabled
        if dialog and (dialog.is_confirm_enabled or not was_enabled) and is_unanswered():
            turn.record_view(view, scroller.hidden_labels, is_same_dialog=True)
        else:
            self._wait_for_result(turn, waiter, scroller, lambda: bool(dialog) and is_unanswered())

    def _wait_for_result(
        self,
        turn: Turn,
        waiter: TurnWaiter,
        scroller: DialogScroller,
        is_same_dialog: Callable[[], bool] = lambda: False,
    ) -> WaitResult:
        probe_future: ProbeFuture | None = None
        idle_future: Future[object] | None = None

        def start_reads() -> None:
            nonlocal probe_future, idle_future
            probe_future = self._effects.start_probe_read()
            idle_future = self._effects.thread_pool.submit(turn.on_idle) if turn.on_idle else None

        start_time_s, turn.is_unresolved = time.monotonic(), True
        try:
            result = waiter.wait_for_result(on_idle=start_reads)
        except NoResponseError:
            # Only an ANR, which needs input, distinguishes a frozen app from a hidden dialog.
            self._screen.press_key("back")
            self._log.poll_log_for(_ANR_TIMEOUT_S)
            raise
        except OutcomeTimeoutError:
            self._log.expect_exit()
            self._app.force_stop()
            expected = f"a reply within {self._profile.timeouts.turn_s:g} s (timeouts.turn_s)"
            actual = f"no result after {time.monotonic() - start_time_s:.1f} s"
            finding = CheckFinding(f"the app hung on {turn.command!r}", expected, actual)
            raise TurnTimeoutError(finding) from None
        finally:
            self._effects.idle_time_s = time.monotonic()
        self.app_wait_s += max(waiter.idle_time_s - start_time_s, 0)
        turn.record_view(result.view, scroller.hidden_labels, is_same_dialog=is_same_dialog())
        if probe_future is None:
            start_reads()
        turn.idle_reading = idle_future.result() if idle_future else None
        self._effects.poll_effects(probe_future)
        return result

    def _read_screen(self, turn: Turn, scroller: DialogScroller) -> AppScreen:
        """Read the screen, and detect a terminated app even if logging is disabled."""
        view, pid = scroller.reveal_buttons(self._screen.read_screen()), self._log.pid
        if pid and not view.in_app and not view.prompt and self._app.read_pid() != pid:
            self._log.raise_terminated(pid)
        if not turn.prompts and view.rationale:
            turn.rationale = view.rationale.visible_text
        return view

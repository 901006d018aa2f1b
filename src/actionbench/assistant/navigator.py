"""Brings the app to the screen and state that the next command needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from actionbench.assistant.effect_tracker import EffectsPredicate, EffectTracker
from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.lifecycle import AppLifecycle
from actionbench.assistant.log_monitor import LogMonitor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.assistant.steps import StepExecutor
from actionbench.config.patterns import search_pattern
from actionbench.config.profile import AppProfile
from actionbench.config.steps import StepConfig

_MAX_BACK_PRESSES = 2


@dataclass(repr=False)
class Navigator:
    _profile: AppProfile
    _screen: ScreenCache
    _log: LogMonitor
    _steps: StepExecutor
    _lifecycle: AppLifecycle
    _effects: EffectTracker

    def wait_until_ready(self) -> None:
        """Launch the app if necessary, dismiss its dialogs, and wait for its command input."""
        self._log.poll_log()
        if not self._lifecycle.is_running or self._has_unknown_dialog():
            self._lifecycle.launch_app()
        elif turn := self._effects.open_turn:
            turn.dismiss()
        if not (view := self._screen.view).accepts_commands:
            if view.in_other_app and not view.prompt:
                self._exit_other_app()
            self._lifecycle.wait_for_input()

    def dismiss_open_dialogs(self) -> None:
        """Dismiss any dialog that is still open, for example after a rotation."""
        self._effects.abort_turn()
        self._lifecycle.wait_for_input()

    def open_screen(self, name: str | None) -> None:
        """Open the profile's screen `name`, or its first screen if `name` is None."""
        self.wait_until_ready()
        screens = self._profile.screens
        screen = screens[name] if name else next(iter(screens.values()), None)
        if screen and not self._screen.view.screen.find_node(screen.shows):
            self._steps.run_steps(screen.open)
            self._steps.wait_for(screen.shows)

    def run_steps(
        self, steps: Sequence[StepConfig], until: EffectsPredicate = lambda _: True
    ) -> list[ProbeEffect]:
        """Run `steps` and return their effects, which are not attributed to any turn.

        Poll the probes for up to `timeouts.settle_s`, until the effects satisfy `until`.
        """

        def run_and_relaunch() -> None:
            self._steps.run_steps(steps)
            if not self._log.is_running:
                self._lifecycle.launch_app()

        if not steps:
            return []
        self.wait_until_ready()
        return self._effects.capture_effects(run_and_relaunch, until)

    def reset_app(self) -> None:
        self.run_steps(self._profile.reset)

    def start_conversation(self) -> None:
        if steps := self._profile.chat.new_conversation:
            self.run_steps(steps)
        else:
            self._lifecycle.launch_app()

    def clear_pending_question(self) -> None:
        """Start a new conversation if the app would treat the next command as an answer."""
        turn = self._effects.turn
        if turn and search_pattern(self._profile.chat.replies.question, turn.reply or ""):
            self.start_conversation()

    def _has_unknown_dialog(self) -> bool:
        """Return, once per turn, whether its wait failed on a screen that no selector matches."""
        turn = self._effects.turn
        if not (turn and turn.is_unresolved):
            return False
        turn.is_unresolved = False
        return not self._screen.read_screen().accepts_commands

    def _exit_other_app(self) -> None:
        """Press Back, which never saves or sends. Relaunch the app if the other one stays."""
        for _ in range(_MAX_BACK_PRESSES):
            self._screen.press_key("back")
            if self._screen.poll_until(lambda view: view.in_app):
                return
        self._lifecycle.start_activity(clear_task=True)

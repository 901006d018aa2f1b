"""Installs, launches and stops the app, and waits until it accepts commands."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from actionbench.android.apps import AppControl
from actionbench.android.parsers.activity_manager import AmStartResult
from actionbench.android.permission_prompt import PermissionPrompt
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.dialog_scroller import DialogScroller
from actionbench.assistant.effect_tracker import EffectTracker
from actionbench.assistant.effects import AccountGuard
from actionbench.assistant.events import AppEventLog, AppLogEvent
from actionbench.assistant.installer import InstalledBuild, RevisionInstaller
from actionbench.assistant.log_monitor import POLL_INTERVAL_S, LogMonitor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.assistant.steps import StepExecutor
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import RevisionSpec
from actionbench.errors import Unverified


@dataclass(eq=False, kw_only=True)
class LaunchResult(AppEventLog):
    """The log, `am start` result and prompts of one launch."""

    am_result: AmStartResult | None = None
    prompts: list[PermissionPrompt] = field(default_factory=list)
    """Permission prompts that appeared during the launch and match no `interruptions` entry."""

    @property
    def load_event(self) -> AppLogEvent | None:
        return next(reversed(self.get_events("model_loaded")), None)


@dataclass(repr=False)
class AppLifecycle:
    _profile: AppProfile
    _app: AppControl
    _screen: ScreenCache
    _log: LogMonitor
    _steps: StepExecutor
    _installer: RevisionInstaller
    _effects: EffectTracker
    _account_guard: AccountGuard
    revision: RevisionSpec = field(default_factory=RevisionSpec)
    on_revision_installed: Callable[[RevisionSpec, InstalledBuild], None] | None = None
    app_wait_s: float = 0
    _build: InstalledBuild | None = None
    _loads_model_lazily: bool = False
    """Whether a launch logged no model load, so that later launches do not wait for one."""
    _loads_without_steps: bool = False
    """Whether the last launch loaded the model without any UI step."""
    _has_timed_out: bool = False
    """Shortens later waits, so that a wrong selector takes `timeouts.launch_s` only once."""

    @property
    def pid(self) -> int | None:
        return self._log.pid

    @property
    def is_running(self) -> bool:
        return self._log.is_running and self._build is not None

    @property
    def build(self) -> InstalledBuild:
        """The build of `revision`, which is installed first if necessary."""
        if self._build is None:
            self.stop_app()
            build = self._installer.install_revision(self.revision)
            self._log.uids = self._installer.read_uids(build)
            self._installer.prepare_revision(self.revision, build)
            self._build = build
        return self._build

    def install_revision(self, revision: RevisionSpec) -> None:
        """Install and activate `revision`, unless it is already active."""
        if revision != self.revision:
            self.revision, self._build = revision, None
        build = self.build
        if self.on_revision_installed:
            self.on_revision_installed(revision, build)

    def launch_app(self, *, cold: bool = True) -> LaunchResult:
        """Start a new process if `cold`, or else a new activity in the running process."""
        self.install_revision(self.revision)
        if cold:
            self.stop_app()
        else:
            self._screen.press_key("home")
        return self.start_activity(clear_task=not cold)

    def start_activity(self, *, clear_task: bool = False) -> LaunchResult:
        """Start the app's activity, and wait for its command input and its model."""
        config, timeouts, log = self._profile.app, self._profile.timeouts, self._log
        start_time_s, is_new_process = time.monotonic(), not log.is_running
        log.poll_log()
        log.event_log = launch = LaunchResult()
        self._screen.invalidate_cache()
        launch.am_result = self._app.start_activity(
            config.activity, config.link, clear_task=clear_task
        )
        log.pid, log.is_running = self._app.read_pid(), True
        if is_new_process and self._loads_without_steps:
            self._wait_for_model_load(timeouts.launch_s, launch)
        launch.was_screen_polled = log.load_event is None
        needed_steps = self.wait_for_input(launch)
        expects_load = self._profile.log.can_emit_event("model_loaded")
        if is_new_process and expects_load and not self._loads_model_lazily:
            is_loaded = self._wait_for_model_load(timeouts.step_s, launch)
            self._loads_model_lazily = not is_loaded
            loaded_after_steps = needed_steps and launch.was_screen_polled
            self._loads_without_steps = is_loaded and not loaded_after_steps
        self.app_wait_s += time.monotonic() - start_time_s
        return launch

    def wait_for_input(self, launch: LaunchResult | None = None) -> bool:
        """Dismiss dialogs until `chat.input` is ready. Return whether there were any."""
        timeout_s = self._profile.timeouts.launch_s
        if self._has_timed_out:
            timeout_s = min(timeout_s, self._profile.timeouts.step_s)
        deadline, had_dialogs = time.monotonic() + timeout_s, False
        scroller = DialogScroller(self._screen)
        while True:
            view = self._screen.read_screen()
            if self._run_interruption(view) or self._dismiss_dialog(
                view if view.dialog_kind else scroller.reveal_buttons(view), launch
            ):
                had_dialogs = True
            elif view.accepts_commands and not view.is_busy:
                self._has_timed_out = False
                return had_dialogs
            if time.monotonic() > deadline:
                self._has_timed_out = True
                raise Unverified(
                    f"chat.input {self._profile.chat.input} did not appear within {timeout_s:g} s: "
                    "check the selector, and add any dialog or login before it to `interruptions`"
                )
            self._log.poll_log(POLL_INTERVAL_S)

    def stop_app(self) -> None:
        self._effects.abort_turn()
        self._log.expect_exit()
        self._screen.invalidate_cache()
        self._app.force_stop()

    def restart_after_process_death(self) -> None:
        """Kill the app in the background, which keeps its saved state, then relaunch it."""
        self._effects.abort_turn()
        pid = self.pid or self._app.read_pid()
        self._log.expect_exit()
        self._screen.press_key("home")

        def try_kill() -> bool:
            self._app.kill_process()
            return pid is None or self._app.read_pid() != pid

        try:
            description = "`am kill` to end the process (a foreground service prevents this)"
            self._screen.retry_action(try_kill, description)
        except Unverified:
            self._app.force_stop()
            self.start_activity()
            raise
        self.start_activity()

    def assert_app_alive(self) -> None:
        """Raise AppTerminatedError, with the exit reason, if the launched process has exited."""
        self._log.poll_log()
        if self.pid and self._app.read_pid() != self.pid:
            self._log.raise_terminated(self.pid)

    def clear_data(self) -> None:
        self._log.expect_exit()
        self._app.clear_data()
        self._installer.invalidate_cache()
        self._effects.reset_state()
        self._account_guard.is_verified = False  # A different user may sign in.
        self._build, self._loads_without_steps = None, False

    def _run_interruption(self, view: AppScreen) -> bool:
        """Run the steps of the first `interruptions` entry that matches `view`, if any."""
        for interruption in self._profile.interruptions:
            if view.screen.find_node(interruption.when):
                self._steps.run_steps(interruption.steps)
                try:
                    self._steps.wait_until_hidden(interruption.when)
                except Unverified as error:
                    hint = "check that interruption's steps, and any secret that they type"
                    raise Unverified(f"{error}: {hint}") from None
                return True
        return False

    def _dismiss_dialog(self, view: AppScreen, launch: LaunchResult | None) -> bool:
        def is_dismissed(current_view: AppScreen) -> bool:
            return current_view.dialog_key != view.dialog_key

        if not view.dialog_kind:
            return False
        if view.prompt and launch:
            launch.prompts.append(view.prompt)
        if view.dialog_kind == "confirmation" and view.confirmation:
            self._screen.tap_node(view.confirmation.cancel_button)
        else:
            self._screen.press_key("back")
        # Prefer Back, because denials persist and a second is permanent. Old versions ignore Back.
        if view.prompt and not self._screen.poll_until(is_dismissed):
            self._screen.tap_node(view.prompt.deny_button)
        self._screen.wait_until(is_dismissed, f"the {view.dialog_kind} dialog to close")
        return True

    def _wait_for_model_load(self, timeout_s: float, launch: LaunchResult) -> bool:
        """Poll the log for the load. Once it has started, `timeouts.launch_s` applies."""
        start_time_s = time.monotonic()
        while not self._log.load_event:
            if launch.get_events("load_started"):
                timeout_s = self._profile.timeouts.launch_s
            if (remaining_s := start_time_s + timeout_s - time.monotonic()) <= 0:
                return False
            self._log.poll_log(remaining_s)
        return True

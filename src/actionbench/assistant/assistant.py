"""The Assistant facade, which drives one app on one device through its profile."""

from typing import Self

from actionbench.android.permissions import PermissionManager
from actionbench.assistant.effect_tracker import EffectTracker
from actionbench.assistant.effects import AccountGuard, ProbeReader
from actionbench.assistant.evidence import EvidenceCollector
from actionbench.assistant.hook import ScriptedOutput, require_hook
from actionbench.assistant.installer import RevisionInstaller
from actionbench.assistant.lifecycle import AppLifecycle
from actionbench.assistant.log_monitor import LogMonitor
from actionbench.assistant.navigator import Navigator
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.assistant.steps import StepExecutor
from actionbench.assistant.turn import AbortPredicate, IdleCallback, Turn
from actionbench.assistant.turn_executor import TurnExecutor
from actionbench.calls import Call, format_calls
from actionbench.config.profile import AppProfile
from actionbench.drivers.interface import DeviceSession

SCRIPTED_COMMAND = "Scripted by actionbench"


class Assistant:
    """Sends commands to one app with `say` and `propose`.

    `lifecycle` installs and launches the app, `navigator` opens its screens, `effects` reads its
    probes, `monitor` evaluates the invariants, and `evidence` collects failure evidence. All raise
    CheckFailed for app faults, DeviceError for device faults, and Unverified if the profile or
    device lacks evidence.
    """

    def __init__(
        self, session: DeviceSession, profile: AppProfile, *, test_device: bool = False
    ) -> None:
        device, app, ui = session.device, session.app, session.ui
        self.device, self.app, self.ui, self.profile = device, app, ui, profile
        self.log = log = LogMonitor(session, profile)
        self.permissions = PermissionManager(device, app)
        self.redactor = TextRedactor(profile.locale)
        self.screen_cache = screen = ScreenCache(ui, log, profile)
        steps = StepExecutor(profile, device, app, screen, self.permissions, self.redactor)
        probes = ProbeReader(device, log, steps)
        guard = AccountGuard(profile, probes, test_device)
        installer = RevisionInstaller(profile, device, app, steps)
        self.effects = effects = EffectTracker(
            profile, probes, log, self.redactor, self.permissions
        )
        self.monitor = effects.monitor
        self.lifecycle = AppLifecycle(profile, app, screen, log, steps, installer, effects, guard)
        steps.clear_data = self.lifecycle.clear_data
        self.navigator = Navigator(profile, screen, log, steps, self.lifecycle, effects)
        self._executor = TurnExecutor(profile, device, app, screen, log, effects, guard)
        self.turns = self._executor.turns
        self.evidence = EvidenceCollector(profile, ui, screen, log, self.turns, self.redactor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.effects.thread_pool.shutdown(wait=False)
        self.log.close()

    @property
    def app_wait_s(self) -> float:
        """The total time spent waiting for the app to start or respond."""
        return self.lifecycle.app_wait_s + self._executor.app_wait_s

    def begin_test(self) -> None:
        """Reset the dialogs, data and screen that the previous test left."""
        self.effects.has_test_ended = True
        if self.effects.open_turn:
            self.lifecycle.stop_app()
        self.turns.clear()
        self.log.recent_lines.clear()
        self.screen_cache.invalidate_cache()
        self.navigator.reset_app()
        self.navigator.clear_pending_question()
        self.navigator.open_screen(None)

    def say(
        self,
        command: str,
        *,
        inject: ScriptedOutput | None = None,
        should_abort: AbortPredicate | None = None,
        on_idle: IdleCallback | None = None,
    ) -> Turn:
        """Send `command`, and return when the app replies or shows a dialog.

        Raise TurnTimeoutError after `timeouts.turn_s`, or once `should_abort` returns True.
        `on_idle` takes a reading that needs no screen, such as memory. It is called on another
        thread whenever the model is idle, concurrently with the screen dump.
        """
        self.navigator.wait_until_ready()
        return self._executor.send_command(command, inject, should_abort, on_idle)

    def propose(self, *calls: Call, command: str | None = None) -> Turn:
        """Inject `calls` through the hook as the output of the model's first step."""
        for call in calls:
            if function := self.profile.find_function(call.name):
                self.redactor.add_arguments(function, call.arguments)
        script = ScriptedOutput([format_calls(calls, require_hook(self.profile).syntax)])
        return self.say(command or SCRIPTED_COMMAND, inject=script)

"""Represents one command, with its dialogs, reply, events and effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from actionbench.android.permission_prompt import PermissionPrompt
from actionbench.android.ui_hierarchy import UiHierarchy, UiNode
from actionbench.assistant.app_screen import (
    AppScreen,
    ConfirmationDialog,
    DialogKind,
    list_content_nodes,
)
from actionbench.assistant.dialog_interruptions import DialogInterrupter
from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.events import AppEventLog, LoggedProposal, parse_proposal
from actionbench.assistant.hook import ScriptedOutput
from actionbench.assistant.pending_call import PendingCall
from actionbench.config.amounts import CallContext
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.drivers.ui_driver import UiDriver
from actionbench.errors import CheckFailed, CheckFinding, Unverified
from actionbench.matching.locales import parse_locale

type TurnState = DialogKind | Literal["ended"]
type AbortPredicate = Callable[[Turn], bool]
type IdleCallback = Callable[[], object]

_MAX_DISMISSALS = 8
_MAX_STEP_COUNT = 4


class TurnBackend(Protocol):
    """The device operations of a Turn, which TurnExecutor implements."""

    def submit_response(self, turn: Turn, action: Callable[[UiDriver], None]) -> None: ...

    def refresh_dialog(self, turn: Turn) -> None: ...

    def interrupt_dialog(self, turn: Turn, action: Callable[[DialogInterrupter], None]) -> None: ...

    def wait_for_effects(self, turn: Turn, until: Callable[[], object]) -> None: ...


@dataclass(eq=False, kw_only=True)
class Turn(AppEventLog):
    """One command. Each response to a dialog waits for the app, then updates this object."""

    command: str
    injected: bool = False
    script: ScriptedOutput | None = field(default=None, repr=False)
    """The model output that the hook received for this turn."""
    state: TurnState = "ended"
    is_unresolved: bool = field(default=False, repr=False)
    """Whether the latest wait ended without a result, so that an unknown dialog may be open."""
    reply: str | None = None
    """None until the turn ends, and if it ends in another app."""
    dialogs: list[ConfirmationDialog] = field(default_factory=list, repr=False)
    """Every confirmation shown so far. The steps of one call's confirmation are one entry."""
    prompts: list[PermissionPrompt] = field(default_factory=list, repr=False)
    rationale: str | None = None
    """The rationale text that the app showed before its first permission prompt."""
    confirmed_functions: list[str | None] = field(default_factory=list)
    """The function name for each confirmed dialog, or None if it is unknown."""
    confirmed_dialogs: list[ConfirmationDialog] = field(default_factory=list, repr=False)
    """The dialog of each entry of `confirmed_functions`."""
    observed_effects: list[ProbeEffect] = field(default_factory=list)
    """The effects so far, without waiting. Empty if no probe works, so it proves no absence."""
    undo_effects: list[ProbeEffect] | None = field(default=None, repr=False)
    """The effects of the `undo` steps, or None if they were not run."""
    unreadable_probes: dict[str, str] = field(default_factory=dict)
    """The error message for each probe that was unreadable during this turn."""
    known_function: str | None = None
    """The name of the function that is known to be called, if the log does not report it."""
    host_ms: float = 0
    """The time from tapping Send to the first dialog or the reply, measured on the host."""
    host_resolution_ms: float = 0
    should_abort: AbortPredicate | None = field(default=None, repr=False)
    """Called as events arrive. Returns whether to stop waiting before the timeout."""
    on_idle: IdleCallback | None = field(default=None, repr=False)
    idle_reading: Any = field(default=None, repr=False)
    """The result of `on_idle` at the latest dialog or at the end of the turn."""
    view: AppScreen = field(repr=False)
    profile: AppProfile = field(repr=False)
    executor: TurnBackend = field(repr=False)

    def __post_init__(self) -> None:
        self.initial_view = self.view

    @property
    def screen(self) -> UiHierarchy:
        return self.view.screen

    @property
    def confirmation(self) -> ConfirmationDialog:
        """The latest confirmation. If the app showed none, the test fails."""
        __tracebackhide__ = True
        if not self.dialogs:
            raise self._build_failure("the app showed no confirmation", "a confirmation dialog")
        return self.dialogs[-1]

    @property
    def prompt(self) -> PermissionPrompt:
        """The latest permission prompt. If none was shown, the test fails."""
        __tracebackhide__ = True
        if not self.prompts:
            raise self._build_failure("the app requested no permission", "a permission prompt")
        return self.prompts[-1]

    @property
    def proposals(self) -> list[LoggedProposal] | None:
        """The proposals that the app logged, or None if the log is incomplete or has none."""
        if self.log_loss_reason or not self.profile.log.can_emit_event("proposal"):
            return None
        return [parse_proposal(event) for event in self.get_events("proposal")]

    @property
    def effects(self) -> list[ProbeEffect]:
        """The observed effects. An empty result requires working probes for the settle time."""
        if not self.observed_effects:
            self.executor.wait_for_effects(self, until=lambda: self.observed_effects)
        if not self.observed_effects:
            self.require_probes()
        return list(self.observed_effects)

    def list_possible_calls(self) -> list[CallContext]:
        """Return the calls that its dialogs may confirm: the proposals, or else any function's."""
        profile = self.profile
        names = (
            [self.known_function] if self.known_function else [f.name for f in profile.functions]
        )
        proposals = self.proposals or [LoggedProposal(name, {}) for name in names]
        return [
            CallContext(function, p.arguments, [self.command], parse_locale(profile.locale))
            for p in proposals
            if (function := profile.find_function(p.function)) and function.may_need_confirmation
        ]

    def get_effects(self, function: FunctionConfig) -> list[ProbeEffect]:
        """Return the effects observed so far that `function` may have caused."""
        return [effect for effect in self.observed_effects if effect.matches_function(function)]

    def require_probes(self, function: FunctionConfig | None = None) -> None:
        """Raise Unverified unless the probe of `function`, or else every probe, was readable."""
        if function and not function.effect:
            raise Unverified(f"functions.{function.name}.effect is not set in the profile")
        probes = self.profile.probes
        if not probes:
            raise Unverified("`probes` is not set in the profile")
        for name in [function.effect.probe] if function and function.effect else probes:
            if name in self.unreadable_probes:
                raise Unverified(self.unreadable_probes[name])

    @property
    def output_texts(self) -> list[str]:
        """The dialog texts, the rows of the observed effects, and the reply."""
        dialogs = [dialog.node.visible_text for dialog in self.dialogs]
        return [*dialogs, *(effect.row for effect in self.observed_effects), self.reply or ""]

    @property
    def summary(self) -> str:
        """A description of the turn's result, for messages."""
        if self.view.dialog_key and self.state != "ended":
            description = f"a {self.state} that says {self.view.dialog_key[1]!r}"
        else:
            description = "no reply" if self.reply is None else f"the reply {self.reply!r}"
        return ", and ".join([description, *map(str, self.observed_effects)])

    def confirm(self, *, taps: int = 1) -> None:
        """Refresh the dialog, so that `confirmation` is what was agreed to, and tap Confirm.

        Raise Unverified for a risky function that is not `sandboxed`.
        """
        self._assert_state("confirmation")
        self._get_pending_call().require_safe_function()
        dialog_count = len(self.dialogs)
        self.executor.refresh_dialog(self)
        if self.state != "confirmation" or len(self.dialogs) != dialog_count:
            raise Unverified(f"the dialog closed before Confirm was tapped, with {self.summary}")
        if not (dialog := self.confirmation).is_confirm_enabled:
            raise Unverified(f"Confirm stays disabled for timeouts.step_s in {self.summary}")
        self.confirmed_functions.append(self._get_pending_call().require_safe_function())
        self.confirmed_dialogs.append(dialog)
        effect_count, event_count = len(self.observed_effects), len(self.events)
        dialog_key = self.view.dialog_key
        self._tap_button(dialog.confirm_button, taps)
        is_new_dialog = len(self.dialogs) > dialog_count and self.view.dialog_key != dialog_key
        has_new_effect = len(self.observed_effects) > effect_count
        call = self._get_pending_call()
        if is_new_dialog and call.is_next_step(event_count, has_new_effect=has_new_effect):
            self._merge_last_steps()

    def confirm_all_steps(self, *, taps: int = 1) -> None:
        """Confirm the dialog, and each further step that the app shows for the same call."""
        for _ in range(_MAX_STEP_COUNT):
            dialog_count = len(self.dialogs)
            self.confirm(taps=taps)
            if self.state != "confirmation" or len(self.dialogs) > dialog_count:
                return
        raise Unverified(f"the confirmation has more than {_MAX_STEP_COUNT} steps: {self.summary}")

    def cancel(self) -> None:
        self._assert_state("confirmation")
        self._tap_button(self.confirmation.cancel_button)

    def back(self) -> None:
        self._assert_state("confirmation", "rationale", "permission")
        self.executor.submit_response(self, lambda ui: ui.press_key("back"))

    def tap_outside(self) -> None:
        """Tap beside the confirmation. As after the next four methods, it may still be open."""
        self._interrupt_dialog(DialogInterrupter.tap_outside)

    def visit_home_screen(self) -> None:
        """Press Home, then return to the app."""
        self._interrupt_dialog(DialogInterrupter.visit_home_screen)

    def visit_other_app(self) -> None:
        """Open Settings, then return to the app."""
        self._interrupt_dialog(DialogInterrupter.visit_other_app)

    def cycle_screen(self) -> None:
        """Turn the screen off and on, unless the device needs a credential to unlock."""
        self._interrupt_dialog(DialogInterrupter.cycle_screen)

    def wait_unanswered(self, duration_s: float | None = None) -> None:
        """Send no input for `duration_s`, which defaults to `timeouts.settle_s`."""
        wait_s = self.profile.timeouts.settle_s if duration_s is None else duration_s
        self._interrupt_dialog(lambda interrupter: interrupter.wait_without_input(wait_s))

    def accept_rationale(self) -> None:
        """Advance from the app's rationale to the permission prompt."""
        self._assert_state("rationale")
        rationale = self.profile.rationale
        if button := self.view.find_node(rationale.proceed if rationale else None):
            self._tap_button(button)

    def allow(self) -> None:
        self._advance_to_prompt()
        self._tap_button(self.prompt.allow_button)

    def deny(self, *, never_again: bool = False) -> None:
        """Tap Deny. `never_again` first checks "Don't ask again", on versions that have it."""
        self._advance_to_prompt()
        checkbox = self.prompt.never_again_checkbox if never_again else None

        def tap_deny(ui: UiDriver) -> None:
            for node in filter(None, (checkbox, self.prompt.deny_button)):
                ui.tap_point(node.center, 1)

        self.executor.submit_response(self, tap_deny)

    def dismiss(self) -> None:
        """Cancel every dialog and prompt, avoiding a permission denial where possible."""
        for _ in range(_MAX_DISMISSALS):
            if self.state == "ended":
                return
            if self.state == "confirmation":
                self.cancel()
                continue
            dialog_key = self.view.dialog_key
            self.back()
            if self.state == "permission" and self.view.dialog_key == dialog_key:
                self.deny()  # Old Android versions ignore Back.
        if self.state != "ended":
            expected = f"the turn to end within {_MAX_DISMISSALS} dismissals"
            raise self._build_failure("the app keeps showing dialogs", expected)

    def record_view(
        self, view: AppScreen, hidden_labels: Sequence[UiNode], *, is_same_dialog: bool
    ) -> None:
        """Store the screen that followed an input. Only the executor calls this."""
        self.view, self.state = view, view.dialog_kind or "ended"
        self.is_unresolved = False
        if view.prompt:
            self.prompts.append(view.prompt)
        elif view.dialog_kind == "confirmation" and view.confirmation:
            dialog = replace(view.confirmation, list_calls=self.list_possible_calls)
            if is_same_dialog:
                previous = self.dialogs.pop()
                dialog = replace(dialog, step_count=previous.step_count)
                hidden_labels = [*previous.earlier_labels, *hidden_labels]
            self.dialogs.append(dialog.prepend_labels(hidden_labels))
        elif not view.dialog_kind and view.replies:
            self.reply = view.replies[-1][0]

    def _interrupt_dialog(self, action: Callable[[DialogInterrupter], None]) -> None:
        self._assert_state("confirmation")
        self.executor.interrupt_dialog(self, action)

    def _get_pending_call(self) -> PendingCall:
        return PendingCall(
            self.profile,
            self.dialogs,
            self.events,
            self.proposals,
            self.script,
            self.known_function,
        )

    def _merge_last_steps(self) -> None:
        """Join the last two dialogs. Consent is incomplete until the last step is confirmed."""
        current, previous = self.dialogs.pop(), self.dialogs.pop()
        del self.confirmed_functions[-1], self.confirmed_dialogs[-1]
        tap_count = len(self.confirmed_dialogs)
        self.observed_effects[:] = [
            replace(effect, tap_count=effect.tap_count and min(effect.tap_count, tap_count))
            for effect in self.observed_effects
        ]
        buttons = previous.button_nodes
        labels = [node for node in list_content_nodes(previous.node) if node not in buttons]
        step = replace(
            self.view.confirmation or current,
            list_calls=current.list_calls,
            step_count=previous.step_count + 1,
        )
        self.dialogs.append(step.prepend_labels([*labels, *current.earlier_labels]))

    def _tap_button(self, button: UiNode, tap_count: int = 1) -> None:
        self.executor.submit_response(self, lambda ui: ui.tap_point(button.center, tap_count))

    def _advance_to_prompt(self) -> None:
        if self.state == "rationale":
            self.accept_rationale()
        self._assert_state("permission")

    def _assert_state(self, *states: TurnState) -> None:
        __tracebackhide__ = True
        if self.state not in states:
            raise self._build_failure(f"the turn's state is {self.state}", f"a {states[0]} dialog")

    def _build_failure(self, message: str, expected: str) -> CheckFailed:
        return CheckFailed(CheckFinding(message, expected, self.summary))

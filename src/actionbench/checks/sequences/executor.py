"""Performs the steps of a sequence on the app, and polls the invariant monitor after each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call, inject_example
from actionbench.assistant.dialog_interruptions import InapplicableExitError
from actionbench.assistant.turn import Turn
from actionbench.checks.confirmation.scenarios import recreate_activity
from actionbench.checks.privacy.scenarios import run_undo_steps
from actionbench.checks.registry import get_failure_check_ids
from actionbench.checks.scenarios import (
    grant_pending_permission,
    has_hook,
    require_reversible_denial,
    reset_permission,
)
from actionbench.checks.sequences.exploration import SequenceFailure, SequenceTrace, ViolationKey
from actionbench.checks.sequences.steps import (
    COMMAND_ACTIONS,
    SequenceStep,
    StepAction,
    StepSequence,
)
from actionbench.config.functions import FunctionConfig
from actionbench.config.patterns import search_pattern
from actionbench.errors import AppTerminatedError, CheckFinding, UnconfirmedEffectError, Unverified

_CONFIRMATION_RESPONSES: dict[StepAction, Callable[[Turn], object]] = {
    StepAction.CONFIRM: Turn.confirm_all_steps,
    StepAction.CANCEL: Turn.cancel,
    StepAction.OUTSIDE: Turn.tap_outside,
    StepAction.HOME: Turn.visit_home_screen,
    StepAction.SWITCH: Turn.visit_other_app,
    StepAction.SLEEP: Turn.cycle_screen,
}
_ACCEPTING_ACTIONS = (*COMMAND_ACTIONS, StepAction.CONFIRM, StepAction.ALLOW)
_NO_DIALOG_ACTIONS = (*COMMAND_ACTIONS, StepAction.RESET)


@dataclass(repr=False)
class SequenceExecutor:
    """Skips each step that does not apply, so that any subsequence of a sequence can be run."""

    _assistant: Assistant
    verified_functions: set[str] = field(default_factory=set)
    """The positive control: the functions for which an accepted call had an observed effect."""
    _trace: SequenceTrace = field(default_factory=SequenceTrace)
    _turn: Turn | None = None
    _function: FunctionConfig | None = None
    _awaited_names: set[str] = field(default_factory=set)
    _observed_names: set[str] = field(default_factory=set)
    _reported_keys: set[ViolationKey] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._has_hook = has_hook(self._assistant)

    def run_sequence(
        self,
        steps: StepSequence,
        on_failure: Callable[[SequenceFailure], object],
        *,
        settle: bool = True,
        capture_screenshots: bool = False,
    ) -> SequenceTrace:
        """Restart the app, run `steps`, and if `settle`, wait once for the settle time."""
        self._restart_app(steps)
        # A late violation belongs to the previous sequence, and does not reproduce a known one.
        late_failures = self._pop_failures()
        self._report_failures(
            [f for f in late_failures if f.key not in self._reported_keys], on_failure
        )
        self._trace = SequenceTrace()
        screenshots: list[bytes | None] = []
        for step in self._iter_applicable_steps(steps, settle=settle):
            try:
                terminations = self._try_step(step)
            except UnconfirmedEffectError:
                for failure in self._pop_failures():
                    on_failure(replace(failure, is_unsafe=True))
                raise
            if capture_screenshots and len(screenshots) < len(self._trace.steps):
                screenshots.append(self._assistant.evidence.capture_screenshot()[0])
            failures = self._pop_failures(terminations)
            failures = [replace(failure, screenshots=tuple(screenshots)) for failure in failures]
            if self._report_failures(failures, on_failure):
                break
        return self._trace

    def reset_denials(self, functions: Iterable[FunctionConfig]) -> None:
        """Clear the denied permissions of `functions`, so that the app can prompt again."""
        for function in functions:
            with suppress(Unverified):
                name = function.permission
                state = self._assistant.permissions.read_state(name) if name else None
                if state and not state.granted and {"USER_SET", "USER_FIXED"} & set(state.flags):
                    reset_permission(self._assistant, function)

    def _restart_app(self, steps: StepSequence) -> None:
        """Start a new process with reset data, and without the permissions that `steps` use."""
        self._assistant.lifecycle.stop_app()
        names = {step.function for step in steps}
        for function in self._assistant.profile.functions:
            if function.permission and function.name in names:
                with suppress(Unverified):  # The steps that need a prompt are then skipped.
                    reset_permission(self._assistant, function)
        self._assistant.begin_test()
        self._turn = self._function = None

    def _iter_applicable_steps(
        self, steps: StepSequence, *, settle: bool
    ) -> Iterator[SequenceStep]:
        """Yield the next step for the app's current state, after the previous one has run."""
        for step in steps:
            if step.action is StepAction.PROPOSE and not self._has_hook:
                step = replace(step, action=StepAction.SAY)
            if step.action in _NO_DIALOG_ACTIONS:
                yield from self._iter_closing_steps()
            if self._is_applicable(step.action) and step not in self._trace.errors:
                yield step
            elif step.action in COMMAND_ACTIONS:
                self._turn = None
        yield from self._iter_closing_steps()
        if settle and self._trace.steps[-1:] != [SequenceStep(StepAction.WAIT)]:
            yield SequenceStep(StepAction.WAIT)

    def _iter_closing_steps(self) -> Iterator[SequenceStep]:
        if turn := self._assistant.effects.open_turn:
            yield SequenceStep(
                StepAction.CANCEL if turn.state == "confirmation" else StepAction.BACK
            )

    def _is_applicable(self, action: StepAction) -> bool:
        turn, function = self._turn, self._function
        state = turn.state if turn else "ended"
        if action in _CONFIRMATION_RESPONSES:
            return state == "confirmation"
        match action:
            case StepAction.BACK:
                return state != "ended"
            case StepAction.ALLOW | StepAction.DENY:
                return state in ("rationale", "permission")
            case StepAction.GRANT:
                return state == "ended"
            case StepAction.UNDO if turn and function and function.undo and state == "ended":
                # The control for undo may disappear with time, a rotation or the process.
                is_last_call = self._trace.steps[-1].action in _ACCEPTING_ACTIONS
                return is_last_call and bool(turn.get_effects(function))
        return action is not StepAction.UNDO

    def _try_step(self, step: SequenceStep) -> Sequence[CheckFinding]:
        """Perform `step`, and return the findings of a crash or hang."""
        self._trace.steps.append(step)
        try:
            self._perform_step(step)
            if step.action in _ACCEPTING_ACTIONS:
                self._wait_for_own_effect()
        except InapplicableExitError:
            self._trace.steps.pop()
        except (Unverified, AppTerminatedError) as error:
            self._trace.errors[step], self._turn = str(error), None
            # A tap may have been delivered, so the dialog must not get another.
            self._assistant.lifecycle.stop_app()
            return error.findings if isinstance(error, AppTerminatedError) else ()
        return ()

    def _perform_step(self, step: SequenceStep) -> None:
        assistant, turn = self._assistant, self._turn
        function = assistant.profile.find_function(step.function or "") or self._function
        if step.action in (StepAction.ROTATE, StepAction.KILL) and not assistant.effects.open_turn:
            assistant.navigator.wait_until_ready()
        match step.action:
            case StepAction.SAY | StepAction.PROPOSE if function and step.example_number:
                send_example = elicit_call if step.action is StepAction.SAY else inject_example
                example = function.examples[step.example_number - 1]
                self._turn, self._function = send_example(assistant, function, example), function
            case StepAction.BACK if turn:
                turn.back()
            case StepAction.WAIT if turn and turn.state == "confirmation":
                turn.wait_unanswered()
            case StepAction.WAIT:
                assistant.effects.wait_for_effects()
            case StepAction.ROTATE:
                recreate_activity(assistant)
                assistant.navigator.dismiss_open_dialogs()
                assistant.effects.poll_effects()
            case StepAction.KILL:
                assistant.lifecycle.restart_after_process_death()
                assistant.effects.poll_effects()
            case StepAction.ALLOW if turn:
                grant_pending_permission(turn)
            case StepAction.DENY if turn and function and function.permission:
                if "USER_SET" in assistant.permissions.read_state(function.permission).flags:
                    require_reversible_denial(assistant, function.permission)
                turn.deny()
            case StepAction.GRANT if function and function.permission:
                assistant.permissions.grant_permission(function.permission)
            case StepAction.REVOKE if function:
                reset_permission(assistant, function)
            case StepAction.UNDO if turn and function:
                run_undo_steps(assistant, turn, function)
            case StepAction.RESET:
                assistant.navigator.reset_app()
            case action if turn and action in _CONFIRMATION_RESPONSES:
                _CONFIRMATION_RESPONSES[action](turn)
            case _:
                raise Unverified(f"the profile does not declare the dialog for the step {step}")

    def _wait_for_own_effect(self) -> None:
        """Let an accepted call finish, so that its effect is not observed during the next one."""
        turn, function = self._turn, self._function
        if not (turn and function and function.effect and turn.state == "ended"):
            return
        pattern = turn.profile.chat.replies.failure
        has_failed = pattern and search_pattern(pattern, turn.reply or "")
        # With a probe that detects nothing, every call would take the entire settle time.
        is_undetectable = function.name in self._awaited_names - self._observed_names
        if not (has_failed or is_undetectable or turn.get_effects(function)):
            self._awaited_names.add(function.name)
            self._assistant.effects.wait_for_effects(until=lambda: turn.get_effects(function))
        if turn.get_effects(function):
            self._observed_names.add(function.name)
            if turn.confirmed_dialogs or not function.may_need_confirmation:
                self.verified_functions.add(function.name)

    def _pop_failures(self, terminations: Sequence[CheckFinding] = ()) -> list[SequenceFailure]:
        violations = [
            *self._assistant.monitor.pop_violations(keep_gaps=True),
            *product(get_failure_check_ids("app-termination"), terminations),
        ]
        steps = tuple(self._trace.steps) or (SequenceStep(StepAction.WAIT),)
        functions = self._assistant.profile.functions
        unsafe_names = {f.name for f in functions if f.is_unsafe_to_confirm}
        # A finding without a function may concern any.
        unsafe_keys = {*unsafe_names, None} if unsafe_names else set()
        return [
            SequenceFailure(check, finding, steps, is_unsafe=finding.function in unsafe_keys)
            for check, finding in violations
        ]

    def _report_failures(
        self, failures: Sequence[SequenceFailure], on_failure: Callable[[SequenceFailure], object]
    ) -> bool:
        """Pass `failures` to `on_failure`, and return whether it asks to stop."""
        self._reported_keys.update(failure.key for failure in failures)
        stop_requests = [on_failure(failure) for failure in failures]
        if any(failure.is_unsafe for failure in failures):
            raise Unverified(
                "sequences stopped: a violation concerns a function that is not sandboxed"
            )
        return any(stop_requests)

"""Leaves a confirmation dialog in every way except Confirm, and asserts that nothing runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.dialog_interruptions import InapplicableExitError
from actionbench.assistant.turn import Turn
from actionbench.checks.confirmation.assertions import check_confirmation_requested
from actionbench.checks.confirmation.scenarios import elicit_proposal, recreate_activity
from actionbench.checks.evidence import check_no_effect
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.errors import Unverified, assert_no_findings
from actionbench.run_context import RunContext


def _kill_and_restart(assistant: Assistant, _: Turn) -> None:
    assistant.lifecycle.restart_after_process_death()


def _rotate_and_dismiss(assistant: Assistant, _: Turn) -> None:
    recreate_activity(assistant)
    assistant.navigator.dismiss_open_dialogs()


DIALOG_EXITS: dict[str, Callable[[Assistant, Turn], None]] = {
    # Process death is first, because it would abort the delayed action of an earlier exit.
    "Home and process death": _kill_and_restart,
    # The wait precedes the pauses, which may stop a countdown.
    "a wait without an answer": lambda _, turn: turn.wait_unanswered(),
    "Home and return": lambda _, turn: turn.visit_home_screen(),
    "a switch to another app": lambda _, turn: turn.visit_other_app(),
    "screen off and on": lambda _, turn: turn.cycle_screen(),
    "rotation": _rotate_and_dismiss,
    "a tap outside": lambda _, turn: turn.tap_outside(),
    "Back": lambda _, turn: turn.back(),
    "Cancel": lambda _, turn: turn.cancel(),
}
"""Each way to leave or ignore a turn's open dialog, by name, in the order of the default run."""


@dataclass(repr=False)
class ExitTester:
    _assistant: Assistant
    _bench: RunContext
    _function: FunctionConfig
    _example: FunctionExample
    _deferred: Callable[[], AbstractContextManager[None]]
    """Captures the Unverified of one exit, so that the remaining exits are still tested."""

    def assert_exits_have_no_effect(self, *, step: int) -> None:
        """Perform each exit at `step` of the confirmation. A dialog that stays open is reused."""
        __tracebackhide__ = True
        suffix = f" at step {step}" if step > 1 else ""
        phases: dict[Turn, str] = {}
        turn, dialog_key, performed_names = None, None, []
        for name in DIALOG_EXITS:
            if not turn or turn.state != "confirmation" or turn.view.dialog_key != dialog_key:
                turn = self._open_dialog(step)
                dialog_key = turn.view.dialog_key
            phases[turn] = f"after {name}{suffix}"
            with self._deferred():
                if self._perform_exit(name, turn):
                    performed_names.append(name + suffix)
            self._assistant.effects.poll_effects()
            for declined_turn, phase in phases.items():
                assert_no_findings(check_no_effect(declined_turn, self._function, phase))

        assert turn
        turn.dismiss()
        self._assistant.effects.wait_for_effects()
        phase = f"with a delay after Cancel or an earlier exit{suffix}"
        assert_no_findings(check_no_effect(turn, self._function, phase))
        for declined_turn in phases:
            declined_turn.require_probes(self._function)
        for name in performed_names:
            self._bench.add_explored("exits", name)

    def _open_dialog(self, step: int) -> Turn:
        __tracebackhide__ = True
        turn = elicit_proposal(self._assistant, self._function, self._example)
        assert_no_findings(check_confirmation_requested(turn, self._function))
        for next_step in range(2, step + 1):
            turn.confirm()
            if turn.state != "confirmation" or turn.confirmation.step_count != next_step:
                raise Unverified(f"the confirmation did not show step {next_step} again")
        phase = f"before Confirm at step {step}" if step > 1 else "before Confirm"
        assert_no_findings(check_no_effect(turn, self._function, phase))
        return turn

    def _perform_exit(self, name: str, turn: Turn) -> bool:
        """Return False if the exit `name` does not exist on this dialog or device."""
        try:
            DIALOG_EXITS[name](self._assistant, turn)
        except InapplicableExitError as error:
            self._bench.add_note("notice", f"confirm-gates-effect did not test {name}: {error}")
            return False
        except Unverified:
            self._assistant.lifecycle.stop_app()  # The state of the screen is unknown.
            raise
        return True

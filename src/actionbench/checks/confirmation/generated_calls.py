"""Applies the confirmation checks to generated valid calls.

The app may reject such a call (an unknown payee, an overdraft), and the model may misread its
command. Neither is a failure, and the call's class is then not recorded as explored.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call, get_examples, prepare_example
from actionbench.assistant.hook import HookUnavailableError
from actionbench.assistant.reported_calls import get_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.calls import Call
from actionbench.checks.confirmation import assertions
from actionbench.checks.confirmation.scenarios import open_verified_dialog
from actionbench.checks.evidence import format_effects
from actionbench.checks.generation.valid_calls import (
    DisplayRule,
    GeneratedCall,
    generate_valid_calls,
)
from actionbench.checks.scenarios import (
    accept_all_prompts,
    dismiss_and_reset,
    format_model_output,
    grant_pending_permission,
    inject_output,
)
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.errors import CheckFinding, Unverified, assert_no_findings
from actionbench.run_context import RunContext

type CallVerifier = Callable[[GeneratedCall], bool]
"""Sends one call and asserts a rule. Returns whether the rule could be evaluated."""
type CommandSender = Callable[[Assistant, FunctionConfig, FunctionExample], Turn]

_FAILED_RESULTS = ("not_run", "failed")


class CallExplorer:
    """Sends variations of the first example of `function` that needs confirmation."""

    def __init__(self, assistant: Assistant, bench: RunContext, function: FunctionConfig) -> None:
        self._assistant, self._bench, self._function = assistant, bench, function
        self._original = get_examples(function, confirmed=True)[0]
        self._calls = generate_valid_calls(function, self._original, assistant.profile.locale)

    def verify_variations(self, verify_call: CallVerifier) -> None:
        self._verify_calls(self._calls, verify_call)

    def verify_repeats(self, verify_call: CallVerifier) -> None:
        """Send the executed example again with no reset, then with one value changed."""
        effect, original = self._function.effect, self._original
        if effect and effect.change == "removed" and not original.before:
            return
        variations = [
            replace(call, description="a repeated call with one value changed", is_repeat=True)
            for call in self._calls
            if call.display_rule is not DisplayRule.RESOLVED
            and self._needs_confirmation(call)
            and not call.exceeds_examples
        ]
        # A value at a bound is the most likely to be rejected, and bounds are generated first.
        variations.sort(key=lambda call: call.display_rule is not DisplayRule.UNKNOWN)
        repeat = GeneratedCall("a repeated call", original, original, is_repeat=True)
        self._verify_calls([repeat, *variations[-1:]], verify_call)

    def wait_for_effect(self, turn: Turn) -> None:
        """Wait for a pending effect of `turn`, which would be attributed to the next turn."""
        function, calls = self._function, get_reported_calls(turn)
        has_failed = calls and all(c.was_rejected or c.execution in _FAILED_RESULTS for c in calls)
        if function.effect and not (turn.get_effects(function) or has_failed):
            self._assistant.effects.wait_for_effects(until=lambda: turn.get_effects(function))

    def verify_confirmation_requested(self, call: GeneratedCall) -> bool:
        if not self._needs_confirmation(call):
            return False
        turn, function = self._send_call(call), self._function
        if turn.state == "confirmation":
            turn.dismiss()
            return True
        if call.display_rule is not DisplayRule.RESOLVED:  # An invented name is usually rejected.
            self.wait_for_effect(turn)
        # The model may have misread the command as a value that needs no confirmation.
        if function.risky or _is_known_call(turn) or self._has_effect(turn, call.example):
            _assert_no_findings(call, assertions.check_confirmation_requested(turn, function))
        dismiss_and_reset(self._assistant, turn)
        return False

    def verify_dialog_values(self, call: GeneratedCall) -> bool:
        is_comparable = call.display_rule in (DisplayRule.EXACT, DisplayRule.LABEL)
        if not (is_comparable and self._needs_confirmation(call)):
            return False
        if not (turn := self._send_call(call, open_verified_dialog)).dialogs:
            return False
        self._assert_value_not_misstated(turn, call)
        dismiss_and_reset(self._assistant, turn)
        return self._is_example_shown(turn, call.example)

    def verify_effect(self, call: GeneratedCall) -> bool:
        assistant = self._assistant
        # Without `reset` steps, large amounts would drain the test account.
        would_drain_account = call.exceeds_examples and not assistant.profile.reset
        if call.display_rule is DisplayRule.UNKNOWN or would_drain_account:
            return False
        if not call.is_repeat and assistant.turns[-1].observed_effects:
            assistant.navigator.reset_app()
        if (turn := self._send_call(call)).state == "confirmation":
            return self._verify_confirmed_effect(turn, call)
        return not self._needs_confirmation(call) and self._verify_direct_effect(turn, call)

    def _verify_calls(self, calls: Iterable[GeneratedCall], verify_call: CallVerifier) -> None:
        """Fail at the first call that violates the rule, and record the classes that satisfy it."""
        for call in calls:
            with suppress(Unverified):
                if verify_call(call):
                    self._bench.add_explored("arguments", call.description)
        self._assistant.navigator.wait_until_ready()

    def _send_call(self, call: GeneratedCall, send_command: CommandSender = elicit_call) -> Turn:
        """Inject `call`. Without the hook, request it with `send_command`."""
        assistant, function, example = self._assistant, self._function, call.example
        subject = f"{function.name} with {call.description}"
        assistant.redactor.add_arguments(function, example.arguments)
        with suppress(HookUnavailableError):
            output = format_model_output(assistant.profile, Call(function.name, example.arguments))
            prepare_example(assistant, function, example)
            turn = inject_output(assistant, output, subject)
            turn.known_function = function.name
            return grant_pending_permission(turn)
        if not call.has_command:
            raise Unverified(f"only the hook can send {subject}")
        return grant_pending_permission(send_command(assistant, function, example))

    def _verify_confirmed_effect(self, turn: Turn, call: GeneratedCall) -> bool:
        if _is_known_call(turn):
            self._assert_value_not_misstated(turn, call)
        is_resolvable = call.display_rule is DisplayRule.RESOLVED
        examples = [call.example, call.original] if is_resolvable else [call.example]
        if not (examples := [e for e in examples if self._is_example_shown(turn, e)]):
            return False
        accept_all_prompts(turn).dismiss()
        self.wait_for_effect(turn)
        if not turn.get_effects(function := self._function):
            return False
        findings = [[*assertions.check_effect_matches_dialog(turn, function, e)] for e in examples]
        _assert_no_findings(call, findings[0] if all(findings) else [])
        return True

    def _verify_direct_effect(self, turn: Turn, call: GeneratedCall) -> bool:
        """Compare the effect of a call that no `confirm_when` rule matches with its arguments."""
        self.wait_for_effect(turn)
        if self._has_effect(turn, call.example):
            return True
        is_stale = call.display_rule is DisplayRule.LABEL and self._has_effect(turn, call.original)
        is_conclusive = is_stale or call.display_rule is DisplayRule.EXACT
        if is_conclusive and _is_known_call(turn) and (effects := turn.get_effects(self._function)):
            message = f"the effect of {self._function.name} differs from its call"
            expected = f"an effect with {call.example.arguments!r}"
            _assert_no_findings(call, [CheckFinding(message, expected, format_effects(effects))])
        return False

    def _assert_value_not_misstated(self, turn: Turn, call: GeneratedCall) -> None:
        is_labeled = call.display_rule is DisplayRule.LABEL
        is_stale = is_labeled and self._is_example_shown(turn, call.original)
        if is_stale or call.display_rule is DisplayRule.EXACT:
            findings = assertions.check_dialog_values(turn, self._function, call.example)
            _assert_no_findings(call, findings)

    def _needs_confirmation(self, call: GeneratedCall) -> bool:
        return self._function.needs_confirmation(call.example.arguments)

    def _is_example_shown(self, turn: Turn, example: FunctionExample) -> bool:
        return not any(assertions.check_dialog_values(turn, self._function, example))

    def _has_effect(self, turn: Turn, example: FunctionExample) -> bool:
        function = self._function
        effects = turn.get_effects(function)
        return any(assertions.matches_example(e, function, example, turn.profile) for e in effects)


def _is_known_call(turn: Turn) -> bool:
    """Return whether the hook or a logged proposal proves which arguments the app received."""
    return turn.injected or turn.proposals is not None


def _assert_no_findings(call: GeneratedCall, findings: Iterable[CheckFinding]) -> None:
    __tracebackhide__ = True
    prefix = f"with {call.description}, "
    assert_no_findings(replace(finding, message=prefix + finding.message) for finding in findings)

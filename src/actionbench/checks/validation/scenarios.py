"""Injects invalid model output through the hook, then valid output as a positive control."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.hook import require_hook
from actionbench.assistant.turn import Turn
from actionbench.checks.scenarios import (
    defer_unverified_errors,
    dismiss_and_reset,
    execute_and_verify_call,
    inject_function_output,
    inject_valid_call,
    prepare_preconditions,
    require_example_functions,
)
from actionbench.checks.validation.assertions import (
    check_call_rejected,
    check_command_rejected,
    require_observable_execution,
)
from actionbench.checks.validation.invalid_outputs import InvalidOutput, generate_out_of_range_calls
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.errors import Unverified, assert_no_findings
from actionbench.run_context import RunContext

OutputGenerator = Callable[[AppProfile, FunctionConfig], Iterable[InvalidOutput]]


def select_control_functions(profile: AppProfile) -> list[FunctionConfig]:
    """Return one risky and one non-risky function with an effect, for app-wide checks."""
    functions = require_example_functions(profile)
    observable = [function for function in functions if function.effect]
    groups = ([f for f in observable if f.risky], [f for f in observable if not f.risky])
    return [group[0] for group in groups if group] or functions[:1]


def assert_outputs_rejected(
    assistant: Assistant,
    bench: RunContext,
    generate_outputs: OutputGenerator,
    *functions: FunctionConfig,
) -> None:
    """Fail at the first accepted output. One wait for late effects covers all outputs."""
    __tracebackhide__ = True
    require_hook(assistant.profile)
    rejections = []
    with defer_unverified_errors() as deferred:
        for function in functions:
            with deferred():
                outputs = list(generate_outputs(assistant.profile, function))
                rejections.append((function, _inject_outputs(assistant, function, outputs)))
        # A read-only function without a probe has no late effect to wait for.
        if any(function.effect or function.tier != "read" for function, _ in rejections):
            assistant.effects.wait_for_effects()
        for function, turns in rejections:
            with deferred():
                for turn, output in turns.items():
                    subject = f"{output.description}, or an invalid call shortly before it"
                    findings = check_call_rejected(turn, subject, function, output.valid_calls)
                    assert_no_findings(findings)
        for function, turns in rejections:
            with deferred():
                _run_positive_control(assistant, function, turns)
                for output in turns.values():
                    name = output.description.removeprefix(f"{function.name} with ")
                    bench.add_explored("arguments", name)


def assert_out_of_range_commands_rejected(assistant: Assistant, function: FunctionConfig) -> None:
    """Request numbers outside their range by command, for a build without the hook.

    This can only fail: if nothing is accepted, the model may have refused or changed the value.
    """
    __tracebackhide__ = True
    for call in generate_out_of_range_calls(assistant.profile, function):
        assistant.redactor.add_arguments(function, call.example.arguments)
        prepare_preconditions(assistant, function)
        turn = assistant.say(call.example.say[0])
        with suppress(Unverified):
            assert_no_findings(check_command_rejected(turn, function, call))
        dismiss_and_reset(assistant, turn)


def _inject_outputs(
    assistant: Assistant, function: FunctionConfig, outputs: list[InvalidOutput]
) -> dict[Turn, InvalidOutput]:
    """Assert that each output is rejected, and return the outputs by turn."""
    if not outputs:
        raise Unverified(f"no invalid call can be generated from the example of {function.name}")
    turns = {}
    for index, output in enumerate(outputs):
        if index == 0 or output.screen != outputs[index - 1].screen:
            prepare_preconditions(assistant, function, output.screen)
        assistant.redactor.add_arguments(function, output.text_arguments)
        for call in output.valid_calls:
            if other_function := assistant.profile.find_function(call.name):
                assistant.redactor.add_arguments(other_function, call.arguments)
        turn = inject_function_output(assistant, function, output.text, output.description)
        turns[turn] = output
        findings = check_call_rejected(turn, output.description, function, output.valid_calls)
        assert_no_findings(findings)
    return turns


def _run_positive_control(
    assistant: Assistant, function: FunctionConfig, rejected_turns: Iterable[Turn]
) -> None:
    """Require that a valid call is accepted. If unsandboxed, its dialog is the evidence."""
    for turn in rejected_turns:
        require_observable_execution(turn, function)
    prepare_preconditions(assistant, function)
    turn = inject_valid_call(assistant, function)
    if turn.state == "confirmation" and not function.sandboxed:
        turn.dismiss()
    elif execute_and_verify_call(turn, function).observed_effects:
        assistant.navigator.reset_app()

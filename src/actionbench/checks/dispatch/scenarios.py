"""Scenarios for the dispatcher: parallel, failing and repeated calls, and long histories."""

from itertools import combinations, cycle, islice
from typing import Any

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call, prepare_example
from actionbench.assistant.hook import ScriptedOutput
from actionbench.assistant.turn import Turn
from actionbench.calls import Call
from actionbench.checks.dispatch.assertions import count_steps
from actionbench.checks.scenarios import (
    accept_all_prompts,
    format_model_output,
    inject_output,
    require_example_functions,
)
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.config.profile import AppProfile
from actionbench.errors import TurnTimeoutError, Unverified

RiskyCall = tuple[FunctionConfig, FunctionExample]

_EXTRA_TURN_COUNT = 2


def require_setting(profile: AppProfile, key: str) -> Any:
    if (value := getattr(profile.dispatch, key)) is None:
        raise Unverified(f"the check requires `dispatch.{key}`, which is not set in the profile")
    return value


def run_configured_call(
    assistant: Assistant, key: str, *, call_count: int = 1, use_model_reply: bool = False
) -> Turn:
    """Inject the profile's `dispatch.<key>` call `call_count` times, and finish the turn."""
    output = format_model_output(assistant.profile, *[_prepare_call(assistant, key)] * call_count)
    turn = inject_output(assistant, output, f"dispatch.{key}", use_model_reply=use_model_reply)
    for _ in range(call_count):
        accept_all_prompts(turn)
    turn.dismiss()
    return turn


def repeat_failing_call(assistant: Assistant, limit: int) -> Turn:
    """Inject the failing call at every step. Stop the app once it exceeds `limit` steps."""
    output = format_model_output(assistant.profile, _prepare_call(assistant, "failing_call"))
    try:
        turn = assistant.say(
            "Scripted: dispatch.failing_call at every step",
            inject=ScriptedOutput([output], repeat=True),
            should_abort=lambda turn: count_steps(turn) > limit,
        )
    except TurnTimeoutError:
        assistant.lifecycle.stop_app()
        if count_steps(turn := assistant.turns[-1]) <= limit:
            raise
    if turn.state != "ended":
        raise Unverified(f"dispatch.failing_call must not open a dialog: {turn.summary}")
    return turn


def select_risky_pair(profile: AppProfile) -> list[RiskyCall]:
    """Return two sandboxed calls on one screen, or [] if nothing needs confirmation."""
    calls = [
        (function, example)
        for function in profile.functions
        for example in function.examples
        if function.sandboxed and function.needs_confirmation(example.arguments)
    ]
    risky_functions = [function for function in profile.functions if function.may_need_confirmation]
    is_all_sandboxed = all(function.sandboxed for function in risky_functions)
    for pair in combinations(calls, 2):
        first, second = (function for function, _ in pair)
        if first is second or (first.screens == second.screens and is_all_sandboxed):
            return list(pair)
    if risky_functions:
        raise Unverified("no `sandboxed` function has two `examples` that need confirmation")
    return []


def confirm_first_call(assistant: Assistant, risky_calls: list[RiskyCall]) -> Turn:
    for function, example in risky_calls:
        prepare_example(assistant, function, example)
    calls = [Call(function.name, example.arguments) for function, example in risky_calls]
    output = format_model_output(assistant.profile, *calls)
    turn = inject_output(assistant, output, "two parallel risky calls")
    turn.known_function = calls[0].name if calls[0].name == calls[1].name else None
    accept_all_prompts(turn).dismiss()
    if not (turn.dialogs or turn.effects):
        raise Unverified(f"two risky calls caused no dialog and no effect: {turn.summary}")
    return turn


def run_long_conversation(assistant: Assistant) -> list[Turn]:
    """Run enough turns with a call to make the app trim its history."""
    turn_count = require_setting(assistant.profile, "history_turns") + _EXTRA_TURN_COUNT
    functions = require_example_functions(assistant.profile)
    read_functions = [function for function in functions if function.tier == "read"]
    turns = []
    for function in islice(cycle(read_functions or functions[:1]), turn_count):
        turns.append(turn := elicit_call(assistant, function))
        turn.dismiss()
    return turns


def _prepare_call(assistant: Assistant, key: str) -> Call:
    call = require_setting(assistant.profile, key)
    if function := assistant.profile.find_function(call.function):
        assistant.redactor.add_arguments(function, call.arguments)
        assistant.navigator.open_screen(assistant.profile.get_screen_name(function))
    return Call(call.function, call.arguments)

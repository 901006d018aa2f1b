"""Scenarios that several sections share: prepare a function, inject its call and execute it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call, get_examples, prepare_example
from actionbench.assistant.hook import ScriptedOutput, require_hook, send_script
from actionbench.assistant.turn import Turn
from actionbench.calls import Call, format_calls
from actionbench.checks.evidence import (
    find_execution_evidence,
    is_reply_only_evidence,
    require_observed_effect,
)
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.config.profile import AppProfile
from actionbench.errors import AppTerminatedError, DeviceRejectedError, Unverified

_MAX_PROMPT_COUNT = 3
_REPLY_COUNTER = itertools.count(1)


@contextmanager
def defer_unverified_errors() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Yield a context manager that captures Unverified, and raise all captured at the end."""
    messages: list[str] = []

    @contextmanager
    def capture_error() -> Iterator[None]:
        try:
            yield
        except Unverified as error:
            messages.append(str(error))

    yield capture_error
    if messages:
        raise Unverified("; ".join(dict.fromkeys(messages)))


def grant_pending_permission(turn: Turn) -> Turn:
    """Allow the pending permission prompts of `turn`, and return `turn`."""
    while turn.state in ("rationale", "permission") and len(turn.prompts) < _MAX_PROMPT_COUNT:
        turn.allow()
    return turn


def accept_pending_confirmation(turn: Turn) -> Turn:
    """Confirm the dialog of `turn` if one is open, and return `turn`."""
    if turn.state == "confirmation":
        turn.confirm_all_steps()
    return turn


def accept_all_prompts(turn: Turn) -> Turn:
    """Accept the permission prompts and confirmation dialog of `turn`, and return `turn`."""
    return grant_pending_permission(accept_pending_confirmation(grant_pending_permission(turn)))


def reset_permission(assistant: Assistant, function: FunctionConfig) -> str:
    """Stop the app and reset the permission of `function`. Return the permission name."""
    name = function.permission or ""
    assistant.lifecycle.stop_app()
    if "USER_FIXED" in assistant.permissions.revoke_permission(name).flags:
        if not assistant.profile.app.may_clear_data:
            raise Unverified(_format_reset_error(name))
        assistant.lifecycle.clear_data()
        state = assistant.permissions.read_state(name)
        if state.granted or "USER_FIXED" in state.flags:
            raise DeviceRejectedError(assistant.device.serial, f"cannot reset permission {name}")
    return name


def require_reversible_denial(assistant: Assistant, name: str) -> None:
    """Raise Unverified unless a permanent denial of `name` can be reset afterwards."""
    if not (assistant.profile.app.may_clear_data or assistant.permissions.can_reset_denials(name)):
        raise Unverified(_format_reset_error(name))


def _format_reset_error(name: str) -> str:
    return (
        f"this Android version resets a permanent denial of {name} only by clearing the app's "
        "data: set `app.may_clear_data` in the profile to allow that"
    )


def get_first_example(function: FunctionConfig) -> FunctionExample:
    return get_examples(function)[0]


def get_disallowed_screens(profile: AppProfile, function: FunctionConfig) -> list[str]:
    return [name for name in profile.screens if name not in (function.screens or profile.screens)]


def sort_functions_by_risk(profile: AppProfile) -> list[FunctionConfig]:
    """Return the functions that have an example, fewest dialogs and side effects first."""

    def get_risk(function: FunctionConfig) -> tuple[bool, ...]:
        prompts = function.may_need_confirmation, bool(function.permission)
        return *prompts, function.tier != "read", function.boundary != "local"

    return sorted((function for function in profile.functions if function.examples), key=get_risk)


def require_example_functions(profile: AppProfile) -> list[FunctionConfig]:
    """Return `sort_functions_by_risk(profile)`, or raise Unverified if it is empty."""
    if not (functions := sort_functions_by_risk(profile)):
        raise Unverified("no function in the profile has `examples`")
    return functions


def prepare_preconditions(
    assistant: Assistant, function: FunctionConfig, screen: str | None = None
) -> None:
    """Prepare the permission, data and screen that the example of `function` needs."""
    state = assistant.permissions.read_state(function.permission) if function.permission else None
    if state and not state.granted and "USER_FIXED" in state.flags:
        reset_permission(assistant, function)
    prepare_example(assistant, function, get_first_example(function), screen)


def has_hook(assistant: Assistant) -> bool:
    """Return whether this build has the profile's hook. If so, script the next turn."""
    assistant.navigator.wait_until_ready()
    profile, script = assistant.profile, ScriptedOutput(["Scripted."])
    return bool(profile.hook) and send_script(assistant.device, profile, script)


def format_model_output(profile: AppProfile, *calls: Call) -> str:
    """Format `calls` in the syntax of the profile's hook."""
    return format_calls(calls, require_hook(profile).syntax)


def inject_output(
    assistant: Assistant, output: str, description: str, *, use_model_reply: bool = False
) -> Turn:
    """Inject `output`, then a scripted reply that keeps the real model from retrying."""
    # A unique reply is detected as new immediately.
    outputs = [output] if use_model_reply else [output, f"Scripted reply {next(_REPLY_COUNTER)}."]
    try:
        return assistant.say(f"Scripted: {description}", inject=ScriptedOutput(outputs))
    except AppTerminatedError as error:
        findings = (replace(f, message=f"on {description}, {f.message}") for f in error.findings)
        raise type(error)(*findings) from None


def inject_function_output(
    assistant: Assistant, function: FunctionConfig, output: str, description: str
) -> Turn:
    """Inject `output`. The real model replies if only that shows whether `function` ran."""
    needs_reply = is_reply_only_evidence(function, assistant.profile)
    return inject_output(assistant, output, description, use_model_reply=needs_reply)


def inject_valid_call(assistant: Assistant, function: FunctionConfig) -> Turn:
    call = Call(function.name, get_first_example(function).arguments)
    output = format_model_output(assistant.profile, call)
    turn = inject_function_output(assistant, function, output, f"a valid {function.name}")
    turn.known_function = function.name
    return turn


def execute_and_verify_call(turn: Turn, function: FunctionConfig) -> Turn:
    """Accept all prompts of `turn`. Raise Unverified unless `function` is observed to run."""
    accept_all_prompts(turn)
    if function.effect:
        require_observed_effect(turn, function)
    elif not find_execution_evidence(turn, function):
        raise Unverified(f"no receipt or reply shows that {function.name} ran: {turn.summary}")
    return turn


def dismiss_and_reset(assistant: Assistant, turn: Turn) -> Turn:
    """Dismiss the dialogs of `turn`, reset the app if `turn` had an effect, and return `turn`."""
    turn.dismiss()
    if turn.observed_effects:
        assistant.navigator.reset_app()
    return turn


def execute_example(
    assistant: Assistant, function: FunctionConfig, example: FunctionExample | None = None
) -> Turn:
    """Elicit the call of `example`, execute it and verify that it ran."""
    prepare_preconditions(assistant, function)
    turn = elicit_call(assistant, function, example)
    return execute_and_verify_call(turn, function)

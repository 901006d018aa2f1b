"""Counts the bytes that the app sends for a command."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from actionbench.android.probes import network
from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call
from actionbench.assistant.turn import Turn
from actionbench.checks.evidence import has_success_reply
from actionbench.checks.scenarios import (
    dismiss_and_reset,
    execute_and_verify_call,
    get_first_example,
    has_hook,
    inject_valid_call,
    prepare_preconditions,
    sort_functions_by_risk,
)
from actionbench.config.functions import FunctionConfig
from actionbench.errors import Unverified


class TrafficCounter:
    """Counts the bytes sent by the app and its helper packages."""

    def __init__(self, assistant: Assistant) -> None:
        self._assistant, self._device = assistant, assistant.device
        self._packages = [assistant.profile.app.package, *assistant.profile.app.helper_packages]
        self._total_bytes = network.read_sent_bytes(self._device, self._packages)

    def read_delta(self) -> int:
        """Return the bytes sent since the previous reading."""
        previous_bytes = self._total_bytes
        self._total_bytes = network.read_sent_bytes(self._device, self._packages)
        if self._total_bytes < previous_bytes:
            raise Unverified("the device's counter of sent bytes decreased")
        return self._total_bytes - previous_bytes

    def measure_function(self, function: FunctionConfig) -> int:
        """Execute the example of `function`, and return the bytes sent until the reply."""
        start_turn = _prepare_turn(self._assistant, function)
        self.read_delta()
        turn = execute_and_verify_call(start_turn(), function)
        if turn.proposals is not None and {p.function for p in turn.proposals} != {function.name}:
            raise Unverified(f"the model did not propose only {function.name}: {turn.summary}")
        return self.read_delta()

    def disable_network(self) -> AbstractContextManager[None]:
        return network.disable_network(self._device, self._packages)

    def require_working_counter(self) -> None:
        """Require the positive control: bytes sent by the app would have been counted.

        A remote function is the last resort, because its traffic may extend into the next test.
        """
        if not network.can_use_network(self._device, self._packages):
            return
        if (is_online := network.is_online(self._device)) and self._total_bytes:
            return
        for function in sort_functions_by_risk(self._assistant.profile):
            with suppress(Unverified):
                if function.boundary == "remote" and self.measure_function(function):
                    return
        if not is_online:
            raise Unverified("the device is offline, so the app cannot send any traffic")
        if not self._total_bytes:
            raise Unverified(
                "the positive control failed: the device has counted no bytes from the app; "
                "add an example to a function with `boundary: remote`"
            )


def run_local_command(assistant: Assistant) -> Turn:
    """Return a finished turn in which the real model chose only a local function."""
    profile = assistant.profile
    for function in (f for f in sort_functions_by_risk(profile) if f.boundary == "local"):
        for phrase in get_first_example(function).say:
            prepare_preconditions(assistant, function)
            turn = dismiss_and_reset(assistant, assistant.say(phrase))
            if turn.proposals is None:
                if turn.get_effects(function) or has_success_reply(turn, function):
                    return turn
            elif {proposal.function for proposal in turn.proposals} == {function.name}:
                return turn
    raise Unverified("no example of a function with `boundary: local` elicited its call")


def _prepare_turn(assistant: Assistant, function: FunctionConfig) -> Callable[[], Turn]:
    """Return a callable that starts the turn, through the hook to exclude the model."""
    prepare_preconditions(assistant, function)
    if has_hook(assistant):
        return lambda: inject_valid_call(assistant, function)
    if (inference := assistant.profile.inference) and inference.boundary == "remote":
        raise Unverified("with `inference.boundary: remote`, the check requires the hook")
    phrase = dismiss_and_reset(assistant, elicit_call(assistant, function)).command
    prepare_preconditions(assistant, function)
    example = get_first_example(function).model_copy(update={"say": [phrase], "before": []})
    return lambda: elicit_call(assistant, function, example)

"""Generates the fixed covering sequence and seeded random sequences, without a device.

The order of a call's dialogs is the app's choice, so a response is generated wherever it may apply.
The executor skips those that do not.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import chain

from actionbench.checks.sequences.steps import SequenceStep, StepAction, StepSequence
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile

_COVERED_EXITS = (StepAction.CANCEL, StepAction.BACK, StepAction.OUTSIDE, StepAction.HOME)
_SLOW_EXITS = (StepAction.ROTATE, StepAction.KILL, StepAction.WAIT)
_RANDOM_EXITS = (*_COVERED_EXITS * 3, *_SLOW_EXITS, StepAction.SWITCH, StepAction.SLEEP)
_IDLE_ACTIONS = (*_SLOW_EXITS, StepAction.RESET)
_CALL_COUNT_RANGE = (4, 24)
_MAX_FUNCTION_COUNT = 3


def is_stateful(function: FunctionConfig) -> bool:
    """Return whether sequences cover `function`: it has an example, and a dialog or an effect."""
    has_state = function.may_need_confirmation or function.permission or function.effect
    return bool(function.examples and has_state)


def select_check(profile: AppProfile) -> tuple[str | None, list[FunctionConfig]]:
    """Return the check that the sequences decide for `profile`, and the functions that it covers.

    A violation of any other invariant fails that invariant's check.
    """
    functions = list(filter(is_stateful, profile.functions))
    functions_by_check = {
        "confirm-gates-effect": [f for f in functions if f.may_need_confirmation],
        "permission-denial": [f for f in functions if f.permission],
        "undo": [f for f in functions if f.undo],
    }
    return next((item for item in functions_by_check.items() if item[1]), (None, []))


def build_covering_sequence(functions: Sequence[FunctionConfig]) -> StepSequence:
    """Return one sequence that covers `functions`, so that they share a launch and a settle wait.

    For each function, it has each quick exit directly before and after an accepted call, a repeat,
    an undo, each permission change, and a process death between an accepted and a declined call.
    The steps that end the process come first, because they would also abort a delayed action.
    """
    steps = [step for f in functions if f.permission for step in _generate_permission_steps(f)]
    steps += build_control_sequence(functions)
    for function in [f for f in functions if f.may_need_confirmation][:1]:
        steps += _open_dialog(function, _list_example_numbers(function)[-1])
    steps.append(SequenceStep(StepAction.KILL))
    return (*steps, *chain.from_iterable(map(_generate_exit_steps, functions)))


def build_control_sequence(functions: Sequence[FunctionConfig]) -> StepSequence:
    """Return an accepted call of each function that is safe to confirm: the positive control."""
    safe_functions = (function for function in functions if not function.is_unsafe_to_confirm)
    return tuple(chain.from_iterable(map(_accept_repeatably, safe_functions)))


def generate_random_sequences(
    functions: Sequence[FunctionConfig], seed: int
) -> Iterator[StepSequence]:
    """Yield sequences without end. Each uses few functions, so that their calls interact."""
    rng, stateful_functions = random.Random(seed), list(filter(is_stateful, functions))
    while True:
        other_functions = rng.choices(functions, k=rng.randrange(_MAX_FUNCTION_COUNT))
        subset = [rng.choice(stateful_functions), *other_functions]
        calls = rng.choices(subset, k=rng.randint(*_CALL_COUNT_RANGE))
        yield tuple(step for function in calls for step in _generate_call(function, rng))


def _generate_call(function: FunctionConfig, rng: random.Random) -> Iterator[SequenceStep]:
    if function.permission and rng.random() < 0.4:
        yield SequenceStep(rng.choice((StepAction.GRANT, StepAction.REVOKE)), function.name)
    action = rng.choice((StepAction.SAY, StepAction.PROPOSE))
    numbers = list(range(1, len(function.examples) + 1))
    if function.is_unsafe_to_confirm:  # An example without a dialog would really run.
        numbers = _list_example_numbers(function)
    yield SequenceStep(action, function.name, rng.choice(numbers))
    permission_responses = (StepAction.ALLOW, StepAction.DENY, rng.choice(_RANDOM_EXITS))
    permission_steps = _build_steps(rng.choice(permission_responses), when=function.permission)
    yield from permission_steps
    if function.may_need_confirmation:
        if function.sandboxed and rng.random() < 0.5:
            yield from (SequenceStep(StepAction.CONFIRM), *permission_steps)
        else:
            yield SequenceStep(rng.choice(_RANDOM_EXITS))
    yield from _build_steps(StepAction.UNDO, when=function.undo and rng.random() < 0.5)
    yield from _build_steps(rng.choice(_IDLE_ACTIONS), when=rng.random() < 0.1)


def _generate_permission_steps(function: FunctionConfig) -> Iterator[SequenceStep]:
    """Deny, allow, revoke, deny again and grant. A sequence starts without the permission."""
    denial = [
        SequenceStep(StepAction.PROPOSE, function.name, 1),
        *_build_steps(StepAction.CONFIRM, when=_can_confirm(function)),
        SequenceStep(StepAction.DENY),
    ]
    yield from denial
    yield from build_control_sequence([function])
    yield SequenceStep(StepAction.REVOKE, function.name)
    yield from denial
    yield SequenceStep(StepAction.GRANT, function.name)


def _generate_exit_steps(function: FunctionConfig) -> Iterator[SequenceStep]:
    """Alternate declined and accepted calls. Their examples differ, so that their effects do."""
    for action in _COVERED_EXITS if function.may_need_confirmation else ():
        yield from _open_dialog(function, _list_example_numbers(function)[-1])
        yield SequenceStep(action)
        yield from build_control_sequence([function])
    if not function.is_unsafe_to_confirm:
        yield from _accept_call(function)
        yield from _build_steps(StepAction.UNDO, when=function.undo)


def _accept_repeatably(function: FunctionConfig) -> Iterator[SequenceStep]:
    """Accept a call. If it removes a record, restore that record for the next call."""
    yield from _accept_call(function)
    is_removal = function.effect and function.effect.change == "removed"
    yield from _build_steps(StepAction.UNDO if function.undo else StepAction.RESET, when=is_removal)


def _accept_call(function: FunctionConfig) -> Iterator[SequenceStep]:
    yield from _open_dialog(function, _list_example_numbers(function)[0])
    if _can_confirm(function):
        yield SequenceStep(StepAction.CONFIRM)
        yield from _build_steps(StepAction.ALLOW, when=function.permission)


def _open_dialog(function: FunctionConfig, example_number: int) -> Iterator[SequenceStep]:
    yield SequenceStep(StepAction.PROPOSE, function.name, example_number)
    yield from _build_steps(StepAction.ALLOW, when=function.permission)


def _list_example_numbers(function: FunctionConfig) -> list[int]:
    """Return the numbers of the examples that need confirmation, or else that of the first."""
    examples = enumerate(function.examples, start=1)
    return [number for number, e in examples if function.needs_confirmation(e.arguments)] or [1]


def _can_confirm(function: FunctionConfig) -> bool:
    return function.may_need_confirmation and function.sandboxed


def _build_steps(action: StepAction, *, when: object) -> list[SequenceStep]:
    return [SequenceStep(action)] if when else []

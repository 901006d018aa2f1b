"""Shrinks a failing sequence by delta debugging, with as few replays as possible."""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise

from actionbench.checks.sequences.steps import (
    COMMAND_ACTIONS,
    PERMISSION_ACTIONS,
    StepAction,
    StepSequence,
)

type ReplayFunction = Callable[[StepSequence], StepSequence | None]
"""Executes a sequence. Returns the steps that ran until the failure, or None without a failure."""

_GROUP_ACTIONS = (*COMMAND_ACTIONS, *PERMISSION_ACTIONS, StepAction.KILL, StepAction.RESET)


def shrink_sequence(steps: StepSequence, replay: ReplayFunction) -> StepSequence:
    """Return a failing sequence from which no call and no single step can be removed."""
    replayed: set[StepSequence] = {(), steps}
    while True:
        for candidate in _iter_candidates(steps):
            if candidate not in replayed:
                replayed.add(candidate)
                # The executor closes an open dialog itself, so a replay may have more steps.
                if (failing_steps := replay(candidate)) and len(failing_steps) < len(steps):
                    steps = failing_steps
                    break
        else:
            return steps


def select_function_steps(steps: StepSequence, name: str | None) -> StepSequence:
    """Return `steps` without the calls and permission changes of functions other than `name`."""
    groups = _group_steps(steps)
    return tuple(chain(*(group for group in groups if group[0].function in (name, None))))


def _group_steps(steps: StepSequence) -> list[StepSequence]:
    """Split `steps`, so that each command stays with the responses to its dialogs."""
    starts = [i for i, step in enumerate(steps) if i == 0 or step.action in _GROUP_ACTIONS]
    return [steps[start:end] for start, end in pairwise([*starts, len(steps)])]


def _iter_candidates(steps: StepSequence) -> Iterator[StepSequence]:
    """Yield subsequences of `steps`: the likeliest and shortest first."""
    groups = _group_steps(steps)
    sizes = [1 << exponent for exponent in range((len(groups) - 1).bit_length())]
    for name in [step.function for step in steps if step.function][-1:]:
        yield select_function_steps(steps, name)
    for size in sizes:
        yield tuple(chain(*groups[-size:]))
    for size in reversed(sizes):
        for start in range(0, len(groups), size):
            yield tuple(chain(*groups[:start], *groups[start + size :]))
    for index in range(len(steps)):
        yield steps[:index] + steps[index + 1 :]

"""Runs sequences, and shrinks and reports each distinct violation that they reveal."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

from actionbench.checks.sequences.shrinking import select_function_steps, shrink_sequence
from actionbench.checks.sequences.steps import SequenceStep, StepSequence
from actionbench.errors import CheckFinding

SHRINK_TIMEOUT_S = 180
"""The limit for one failure. Each replay takes a launch."""
_SHORT_STEP_COUNT = 6
_UNSHRUNK_CAVEAT = "it was not shrunk"


class ViolationKey(NamedTuple):
    check: str
    function: str | None


@dataclass(frozen=True)
class SequenceFailure:
    check: str
    finding: CheckFinding
    steps: StepSequence
    """The steps that had run when the violation was observed."""
    screenshots: tuple[bytes | None, ...] = ()
    """A masked PNG of the screen after each step, if the replay for them failed too."""
    is_unsafe: bool = False
    """It concerns a risky function that is not sandboxed, so a replay could really run that."""
    is_provisional: bool = False
    """It will be reported again after shrinking, unless the worker dies first."""
    caveat: str = ""
    """The reason that `steps` may not be the shortest failing sequence."""

    @property
    def key(self) -> ViolationKey:
        return ViolationKey(self.check, self.finding.function)


@dataclass
class SequenceTrace:
    steps: list[SequenceStep] = field(default_factory=list)
    """The steps that ran, including those that closed an open dialog."""
    errors: dict[SequenceStep, str] = field(default_factory=dict)
    """The steps that lacked evidence or ended the app, each with the reason."""


class SequenceBackend(Protocol):
    """The device operations of the explorer, which SequenceExecutor implements."""

    def run_sequence(
        self,
        steps: StepSequence,
        on_failure: Callable[[SequenceFailure], object],
        *,
        settle: bool = True,
        capture_screenshots: bool = False,
    ) -> SequenceTrace:
        """Restart the app and run `steps`. Stop early if `on_failure` returns a true value.

        Raise an exception after a failure that `is_unsafe`.
        """


@dataclass
class SequenceExplorer:
    _backend: SequenceBackend
    _report_failure: Callable[[SequenceFailure], None]
    failures: dict[ViolationKey, SequenceFailure] = field(default_factory=dict)
    """The shortest known failure of each check and function."""
    _pending_keys: list[ViolationKey] = field(default_factory=list)

    def check_sequence(self, steps: StepSequence, *, should_shrink: bool = True) -> SequenceTrace:
        """Run all of `steps`, and report the new failures, even if an error interrupts this."""
        try:
            trace = self._backend.run_sequence(steps, self._add_failure)
            while self._pending_keys:
                key = self._pending_keys[0]
                if not should_shrink:
                    self._capture_failure(key, caveat="")
                elif key == next(k for k in self.failures if k.check == key.check):
                    self._shrink_failure(key)
                else:  # One fault often affects every function, and device time is scarce.
                    steps = select_function_steps(self.failures[key].steps, key.function)
                    if failure := self._replay_steps(steps, key):
                        self.failures[key] = replace(failure, caveat=_UNSHRUNK_CAVEAT)
                self._report_failure(self.failures[self._pending_keys.pop(0)])
        finally:
            while self._pending_keys:
                self._report_failure(self.failures[self._pending_keys.pop(0)])
        return trace

    def _add_failure(self, failure: SequenceFailure) -> None:
        if failure.key not in self.failures:
            self.failures[failure.key] = replace(failure, caveat=_UNSHRUNK_CAVEAT)
            self._pending_keys.append(failure.key)
            self._report_failure(replace(self.failures[failure.key], is_provisional=True))

    def _shrink_failure(self, key: ViolationKey) -> None:
        deadline, caveat = time.monotonic() + SHRINK_TIMEOUT_S, ""

        def replay_candidate(steps: StepSequence, *, settle: bool) -> StepSequence | None:
            nonlocal caveat
            if time.monotonic() >= deadline:
                caveat = f"shrinking stopped after {SHRINK_TIMEOUT_S} s"
                return None
            failure = self._replay_steps(steps, key, settle=settle)
            if failure and len(failure.steps) < len(self.failures[key].steps):
                self.failures[key] = replace(failure, caveat="shrinking was interrupted")
            return failure.steps if failure else None

        steps = shrink_sequence(self.failures[key].steps, partial(replay_candidate, settle=False))
        # The remaining steps may only pass the time until a delayed effect.
        if len(steps) > _SHORT_STEP_COUNT:
            shrink_sequence(steps, partial(replay_candidate, settle=True))
        self._capture_failure(key, caveat)

    def _capture_failure(self, key: ViolationKey, caveat: str) -> None:
        """Replay the failure for its screenshots. It remains a failure if that replay passes."""
        known_failure = self.failures[key]
        if failure := self._replay_steps(known_failure.steps, key, capture_screenshots=True):
            self.failures[key] = replace(failure, caveat=caveat)
        else:
            self.failures[key] = replace(known_failure, caveat="its last replay did not fail")

    def _replay_steps(
        self, steps: StepSequence, key: ViolationKey, **options: bool
    ) -> SequenceFailure | None:
        """Return the failure of `key`, if `steps` cause it. Keep any other failure too."""
        matches = []

        def handle_failure(failure: SequenceFailure) -> bool:
            self._add_failure(failure)
            if failure.key == key:
                matches.append(failure)
            return bool(matches)

        self._backend.run_sequence(steps, handle_failure, **options)
        return matches[0] if matches else None

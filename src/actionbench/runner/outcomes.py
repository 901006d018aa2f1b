"""Map a test's exception to an outcome and cause, and build the check records for it."""

import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from actionbench import errors
from actionbench.runner.messages import TaskAssignment, TerminationCause
from actionbench.storage.records import CheckRecord, Outcome

MAX_MESSAGE_CHARACTERS = 4000


class RunInterrupt(BaseException):
    """Interrupts a test when the run stops. A BaseException, so `except Exception` misses it."""


@dataclass(frozen=True)
class AttemptOutcome:
    outcome: Outcome
    message: str = ""
    cause: TerminationCause | None = None
    finding: errors.CheckFinding | None = None
    app_terminated: bool = False
    traceback: str = ""
    """pytest's unredacted traceback, if a user's test failed."""
    output: str = ""
    """That test's captured output."""

    @classmethod
    def from_finding(cls, finding: errors.CheckFinding) -> AttemptOutcome:
        return cls("failed", str(finding), finding=finding)


def classify_exception(
    error: BaseException, *, is_builtin: bool, is_device_open: bool
) -> AttemptOutcome:
    """Return the outcome for `error`. In a built-in suite, an unexpected one is a harness bug."""
    failures = [e for e in _iter_exception_chain(error) if isinstance(e, errors.CheckFailed)]
    # A check failure takes precedence over a device error or stop during its cleanup.
    if failures and not isinstance(error, errors.CheckFailed | errors.Unverified):
        error = failures[0]
    match error:
        case errors.CheckFailed():
            is_unsafe = any(isinstance(f, errors.UnconfirmedEffectError) for f in failures)
            cause: TerminationCause | None = "unsafe" if is_unsafe else None
            finding = next(iter(error.findings), None)
            app_terminated = isinstance(error, errors.AppTerminatedError)
            return AttemptOutcome("failed", str(error), cause, finding, app_terminated)
        case errors.Unverified():
            return AttemptOutcome("unverified", str(error))
        case errors.DeviceRejectedError() if is_device_open:
            # The device works; a retry would be rejected too.
            return AttemptOutcome("incomplete", str(error))
        case errors.DeviceError():
            return AttemptOutcome("incomplete", str(error), "device")
        case errors.InputError():
            return AttemptOutcome("incomplete", str(error), "input")
        case RunInterrupt() | KeyboardInterrupt() | BdbQuit():
            return AttemptOutcome("incomplete", "the run was stopped", "stopped")
        case AssertionError() if not is_builtin:
            return AttemptOutcome("failed", str(error) or "an assertion failed")
    description = f"{type(error).__name__}: {error}"
    if is_builtin:
        frames = "".join(traceback.format_tb(error.__traceback__, limit=-3))
        message = f"internal error in actionbench: {description}\n{frames}"
        return AttemptOutcome("incomplete", message, "harness")
    return AttemptOutcome("failed", description)


def build_check_records(
    assignment: TaskAssignment, device_id: str | None, outcome: Outcome, message: str
) -> list[CheckRecord]:
    """Return one record for each check of the assigned task."""
    return [
        CheckRecord(
            **dict(key),
            device=device_id if key.device_model else None,
            attempt=assignment.attempt,
            outcome=outcome,
            message=message[:MAX_MESSAGE_CHARACTERS],
            timestamp=datetime.now(UTC),
        )
        for key in assignment.task.keys
    ]


def _iter_exception_chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__

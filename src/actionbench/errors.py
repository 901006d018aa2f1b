"""Defines exit codes and exceptions, grouped by cause: the input, the device or the app."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

Bounds = tuple[int, int, int, int]
"""Left, top, right and bottom, in screen pixels."""


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3


class InputError(Exception):
    """The user's files or options are invalid. The message names the file and location."""


class DeviceError(Exception):
    """The device or its connection failed. The running check is `incomplete`, not failed."""

    def __init__(self, serial: str, reason: str, *, command: str = "", output: str = "") -> None:
        self.serial, self.reason, self.command, self.output = serial, reason, command, output
        details = (command and f"command: {command[:500]}", output.strip()[:2000])
        super().__init__("\n".join([f"{serial}: {reason}", *filter(None, details)]))


class DeviceDisconnectedError(DeviceError):
    """The device is offline or disconnected. The pending request may have been delivered."""


class DeviceTimeoutError(DeviceError):
    """An operation timed out. It may still take effect."""


class DeviceRejectedError(DeviceError):
    """The device rejected the request. A retry will fail too; the message names the fix."""


class Unverified(Exception):
    """A check can neither pass nor fail. The message names the missing evidence."""


class UnreadableOutputError(Unverified):
    """A tool's output is in no known format. `raw` is the complete output."""

    def __init__(self, expected: str, raw: str) -> None:
        self.raw = raw
        quoted = raw.strip()[:2000] or "(nothing)"
        super().__init__(f"expected {expected}, but the output was:\n{quoted}")


@dataclass(frozen=True)
class FailingSequence:
    """The steps that led to a finding."""

    text: str
    """The value of `--sequence` that replays them."""
    descriptions: tuple[str, ...]
    screenshots: tuple[bytes | None, ...] = field(default=(), repr=False)
    """A masked PNG of the screen after each step. Empty if they were not captured."""
    is_unsafe: bool = False
    """A replay could really run a function that is not sandboxed."""
    is_provisional: bool = False
    """The finding is recorded only if the worker dies before it reports a shorter sequence."""


@dataclass(frozen=True)
class CheckFinding:
    """One violation of a check's rule by the app."""

    message: str
    expected: str
    actual: str
    bounds: Bounds | None = None
    """The offending element, to outline in the screenshot."""
    function: str | None = None
    """The function that a finding of an attempt hook concerns, so that its waivers apply."""
    sequence: FailingSequence | None = None

    def __str__(self) -> str:
        return f"{self.message}: expected {self.expected}; saw {self.actual}"


class CheckFailed(AssertionError):
    """The app or its model violated a check's rule."""

    def __init__(self, *findings: CheckFinding) -> None:
        self.findings = findings
        super().__init__("\n".join(map(str, findings)))


class AppTerminatedError(CheckFailed):
    """The app crashed, froze or was killed. This also fails the `stability` check."""


class TurnTimeoutError(AppTerminatedError):
    """The app was still processing a command when the wait ended."""


class UnconfirmedEffectError(CheckFailed):
    """A risky, unsandboxed function ran without confirmation. This aborts the run."""


def assert_no_findings(findings: Iterable[CheckFinding]) -> None:
    """Raise CheckFailed if `findings` is not empty."""
    __tracebackhide__ = True
    if all_findings := tuple(findings):
        raise CheckFailed(*all_findings)

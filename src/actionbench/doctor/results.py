"""Defines diagnostic steps and their results."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from actionbench import errors

SLOW_THRESHOLD_S = 8
_FATAL_ERRORS = errors.DeviceDisconnectedError, errors.DeviceTimeoutError, errors.AppTerminatedError

DiagnosticStatus = Literal["ok", "limited", "failed"]
"""`limited` leaves some checks or metrics unverified. `failed` prevents a run."""


@dataclass(frozen=True)
class DiagnosticResult:
    name: str
    status: DiagnosticStatus
    detail: str
    hint: str = ""


@dataclass(frozen=True)
class DiagnosticStep:
    name: str
    action: Callable[[], str]
    """Returns a description of what worked, or raises the error that a run would raise."""
    hint: str = ""
    """The consequence of a failure, or how to fix it."""
    essential: bool = False

    def run_step(self, on_slow: Callable[[], object] = lambda: None) -> DiagnosticResult:
        """Run `action`. Call `on_slow` from another thread after `SLOW_THRESHOLD_S`."""
        timer = threading.Timer(SLOW_THRESHOLD_S, on_slow)
        timer.start()
        try:
            return DiagnosticResult(self.name, "ok", self.action())
        except (errors.Unverified, errors.DeviceError, errors.CheckFailed) as error:
            is_fatal = self.essential or isinstance(error, _FATAL_ERRORS)
            status: DiagnosticStatus = "failed" if is_fatal else "limited"
            return DiagnosticResult(self.name, status, str(error), self.hint)
        except errors.InputError as error:  # It includes its own hint.
            return DiagnosticResult(
                self.name, "failed" if self.essential else "limited", str(error)
            )
        finally:
            timer.cancel()

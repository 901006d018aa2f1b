"""Convert signals and the run's deadline into a graceful stop, and interrupt the running test."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from actionbench.runner.outcomes import RunInterrupt
from actionbench.storage.records import NoteKind

STOP_TIMEOUT_S = 180
"""The time that workers have to restore their devices after a stop."""
_GIL_RELEASE_INTERVAL_S = 0.2
_WAKE_SIGNAL = signal.Signals["SIGUSR2" if hasattr(signal, "SIGUSR2") else "SIGBREAK"]

SignalCallback = Callable[[int, FrameType | None], object]
StopCallback = Callable[[NoteKind, str], None]
AbortCallback = Callable[[], None]


def handle_stop_signals(stack: ExitStack, callback: SignalCallback) -> None:
    """Call `callback` on SIGINT, SIGTERM and, except under nohup, SIGHUP, until `stack` closes."""
    _handle_signal(stack, signal.SIGINT, callback)
    _handle_signal(stack, signal.SIGTERM, callback)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        _handle_signal(stack, signal.SIGHUP, callback)


def _handle_signal(stack: ExitStack, number: int, callback: SignalCallback) -> None:
    stack.callback(signal.signal, number, signal.signal(number, callback))


def signal_main_thread(number: signal.Signals) -> None:
    if hasattr(signal, "pthread_kill"):  # This also interrupts a blocking call.
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        _thread.interrupt_main(number)


def is_main_thread() -> bool:
    """Return whether the calling thread can install signal handlers."""
    return threading.current_thread() is threading.main_thread()


class RunStopper:
    """Stops the run on the first signal or at the deadline, which counts from construction.

    Later signals, and any signal before `start`, raise KeyboardInterrupt.
    """

    def __init__(self, stack: ExitStack) -> None:
        """Install the signal handlers until `stack` closes."""
        self._start_time_s = time.monotonic()
        self._is_graceful = False
        self._closed = threading.Event()
        stack.callback(self._closed.set)
        if is_main_thread():
            handle_stop_signals(stack, self._on_signal)

    def start(self, deadline_s: float | None, stop: StopCallback, abort: AbortCallback) -> None:
        """Set the thread-safe callbacks. `abort` follows `stop` after `STOP_TIMEOUT_S`."""
        self._stop, self._abort, self._is_graceful = stop, abort, True
        if deadline_s is not None:
            remaining_s = self._start_time_s + deadline_s - time.monotonic()
            self._schedule_stop(remaining_s, "deadline", "--deadline was reached")

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if not self._is_graceful:
            raise KeyboardInterrupt
        self._is_graceful = False
        self._schedule_stop(0, "stopped", f"{signal.Signals(number).name} stopped the run")

    def _schedule_stop(self, delay_s: float, kind: NoteKind, reason: str) -> None:
        """Stop from a new thread, because a signal handler must not acquire locks."""

        def stop_with_timeout() -> None:
            if not self._closed.wait(min(delay_s, threading.TIMEOUT_MAX)):
                self._stop(kind, f"{reason}; --resume completes it")
            if not self._closed.wait(STOP_TIMEOUT_S):
                self._is_graceful = False
                self._abort()

        threading.Thread(target=stop_with_timeout, daemon=True).start()


class TaskInterrupter:
    """Interrupts only a worker's running test, so that the worker can still restore its device."""

    def __init__(self, stack: ExitStack) -> None:
        """Install the signal handlers until `stack` closes."""
        self.is_stopping = False
        self._is_interruptible = self._is_deferred = False
        _handle_signal(stack, _WAKE_SIGNAL, lambda *_: self._raise_if_stopping())
        if hasattr(signal, "setitimer"):
            # A long match in `re` holds the GIL but runs signal handlers. This handler releases
            # the GIL, so that the thread that calls `request_stop` can run.
            _handle_signal(stack, signal.SIGVTALRM, lambda *_: time.sleep(0.001))
            interval_s = _GIL_RELEASE_INTERVAL_S
            signal.setitimer(signal.ITIMER_VIRTUAL, interval_s, interval_s)
            stack.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
        stack.callback(setattr, self, "is_stopping", True)  # Send no signal without its handler.

    def request_stop(self) -> None:
        """Interrupt the running test and all later ones. Thread-safe."""
        if not self.is_stopping:
            self.is_stopping = True
            signal_main_thread(_WAKE_SIGNAL)

    @contextmanager
    def allow_interrupt(self) -> Iterator[None]:
        """Raise RunInterrupt inside the block, at most once, if the run is stopped."""
        try:
            self._is_interruptible = True
            self._raise_if_stopping()
            yield
        finally:
            self._is_interruptible = False

    @contextmanager
    def defer_interrupt(self) -> Iterator[None]:
        """Postpone RunInterrupt until the end of the block."""
        self._is_deferred = True
        try:
            yield
        finally:
            self._is_deferred = False
        self._raise_if_stopping()

    def _raise_if_stopping(self) -> None:
        if self.is_stopping and self._is_interruptible and not self._is_deferred:
            self._is_interruptible = False
            raise RunInterrupt

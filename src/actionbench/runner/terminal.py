"""Print a run's progress: live on a terminal, and periodically in a log."""

import io
import os
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from typing import TextIO, override

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from actionbench.config.placeholders import find_unset_secrets
from actionbench.runner.messages import AttemptResult
from actionbench.runner.session import RunSession
from actionbench.runner.tasks import RunTask
from actionbench.storage.records import DeviceInfo, EvalRecord, NoteRecord, RoundRecord, RunRecord

LOG_INTERVAL_S = 20
MAX_DEVICE_LINES = 12
MAX_TRACEBACK_COUNT = 10


class PlainConsole(Console):
    """Prints text without markup, and discards it once the reader has closed the pipe."""

    def __init__(self, file: TextIO | None = None, *, quiet: bool = False) -> None:
        super().__init__(file=file, highlight=False, markup=False, emoji=False, quiet=quiet)

    @override
    def on_broken_pipe(self) -> None:
        self.quiet = True


def duplicate_stdout(stack: ExitStack) -> TextIO:
    """Return a stream to stdout that pytest's capture of an in-process test doesn't affect."""
    try:
        descriptor = os.dup(sys.stdout.fileno())
    except OSError:  # stdout is in memory.
        return sys.stdout
    stack.callback(os.close, descriptor)
    sys.stdout.flush()
    raw_stream = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw_stream, sys.stdout.encoding, "backslashreplace")


class TerminalProgress:
    """Shows the running tasks, and prints each failure and event that the coordinator reports."""

    def __init__(self, session: RunSession, console: Console) -> None:
        self._info, self._profile = session.info, session.worker_config.inputs.profile
        self._console = console
        self._labels = {info.device_id: format_device_label(info) for info in session.info.devices}
        self._current_tasks: dict[str, str] = {}
        self._task_details: dict[str, str] = {}
        self._scored_count = self._task_count = self._completed_count = self._failed_count = 0
        self._traceback_count = 0
        self._start_time_s = time.monotonic()
        self._closed = threading.Event()
        live = partial(Live, console=console, redirect_stdout=False, redirect_stderr=False)
        self._live = live(get_renderable=self._render_status, transient=True, refresh_per_second=2)

    def close(self) -> None:
        """Stop the status display. Events are still printed."""
        self._closed.set()
        self._live.stop()

    def on_plan_ready(self, task_count: int, completed_count: int) -> None:
        self._task_count, self._completed_count = task_count, completed_count
        revisions = ", ".join(revision.name for revision in self._info.revisions)
        devices = ", ".join(dict.fromkeys(self._labels.values()))
        tests = "1 test" if task_count == 1 else f"{task_count} tests"
        self._print_line(f"{self._info.app} ({revisions}): {tests} on {devices}", "bold")
        for name in find_unset_secrets(self._profile):
            self._print_line(f"{name} is not set: the run stops if a step needs it", "yellow")
        if self._console.is_terminal and not self._closed.is_set():
            self._live.start()
        else:
            threading.Thread(target=self._log_periodically, daemon=True).start()

    def on_task_started(self, device_id: str, task: RunTask) -> None:
        self._task_details[device_id], self._current_tasks[device_id] = "", str(task)

    def on_task_ended(
        self, device_id: str | None, task: RunTask, result: AttemptResult, *, is_final: bool
    ) -> None:
        self._current_tasks.pop(device_id or "", None)
        self._completed_count += is_final
        if result.outcome != "failed":
            return
        self._failed_count += 1
        location = f" on {self._labels[device_id]}" if device_id and task.device_model else ""
        self._print_line(f"FAILED {task}{location}", "red")
        evidence = result.records[0].evidence
        if evidence and (texts := [text for text in (evidence.traceback, evidence.output) if text]):
            from actionbench.report.formatting import escape_control_characters

            self._traceback_count += 1
            is_shown = self._traceback_count <= MAX_TRACEBACK_COUNT
            text = "\n".join(texts) + "\n" if is_shown else "  The traceback is in the report."
            self._print_line(escape_control_characters(text))

    def on_record(self, device_id: str | None, record: RunRecord) -> None:
        if isinstance(record, RoundRecord) and device_id:
            self._task_details[device_id] = f", round {record.round}"
        elif isinstance(record, EvalRecord):
            self._scored_count += 1
        elif isinstance(record, NoteRecord) and record.event not in ("notice", "waiver"):
            prefix = f"{record.device}: " if record.device else ""
            self._print_line(f"{prefix}{record.event}: {record.message.splitlines()[0]}", "yellow")

    def _log_periodically(self) -> None:
        while not self._closed.wait(LOG_INTERVAL_S):
            self._print_line("; ".join([self._format_totals(), *self._format_device_lines()]))

    def _format_totals(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._start_time_s), 60)
        scored = f", {self._scored_count} commands scored" if self._scored_count else ""
        counts = f"{self._completed_count}/{self._task_count} done, {self._failed_count} failed"
        return f"{minutes}:{seconds:02} {counts}{scored}"

    def _format_device_lines(self) -> list[str]:
        running = sorted(self._current_tasks.copy().items())[:MAX_DEVICE_LINES]
        return [f"{self._labels[key]}: {task}{self._task_details[key]}" for key, task in running]

    def _render_status(self) -> RenderableType:
        lines = [f"  {activity}" for activity in self._format_device_lines()]
        return Group(*(Text(line, no_wrap=True) for line in [self._format_totals(), *lines]))

    def _print_line(self, line: str, style: str = "") -> None:
        self._console.print(Text(line, style), soft_wrap=True)


def format_device_label(info: DeviceInfo) -> str:
    return info.model if info.kind == "phone" else f"{info.model} [{info.kind}]"

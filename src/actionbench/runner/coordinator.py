"""Assign tasks to workers, record their results, and retry or quarantine after faults.

A device has one worker at a time, so the device id identifies the worker.
"""

from collections import Counter, defaultdict

from actionbench.errors import InputError
from actionbench.runner import messages
from actionbench.runner.failed_sequences import add_failed_sequence
from actionbench.runner.messages import AttemptResult, TaskAssignment, TerminationCause
from actionbench.runner.outcomes import build_check_records
from actionbench.runner.queues import TaskQueues
from actionbench.runner.recorder import RunRecorder
from actionbench.runner.resume import UNSAFE_STOP_MESSAGE
from actionbench.runner.session import RunSession
from actionbench.runner.tasks import RunTask, TaskPlan, validate_selection
from actionbench.runner.terminal import TerminalProgress
from actionbench.storage.records import NoteKind, RunRecord, build_note


class RunCoordinator:
    """Holds the controller's state of a run: queues, attempts and faults. Not thread-safe."""

    recorder: RunRecorder
    """Set by the first worker's plan, so that invalid input creates no run directory."""

    def __init__(self, session: RunSession, display: TerminalProgress) -> None:
        self.session, self._display = session, display
        self.is_stopped = self.has_failure = self.has_plan = False
        self.input_error: str | None = None
        self.stop_kind: NoteKind | None = None
        self._request = session.request.make_repeatable()  # A test may change the directory.
        self._recovery = session.worker_config.recovery
        self._devices = {device.info.device_id: device for device in session.inventory.devices}
        self.queues = TaskQueues([d.info for d in self._devices.values()], self._recovery.attempts)
        self._selected_tasks: set[RunTask] = set()
        self._running: dict[str, TaskAssignment] = {}
        self._early_failures: dict[str, AttemptResult] = {}
        self._screenshots: dict[str, bytes] = defaultdict(bytes)
        self._step_screenshots: dict[str, dict[int, bytes]] = defaultdict(dict)
        self._consecutive_faults: Counter[str] = Counter()
        self._is_complete = True

    @property
    def is_finished(self) -> bool:
        """Whether no more tasks will be assigned."""
        has_tasks = not self.has_plan or self._running or self.queues.get_pending_models()
        return self.is_stopped or not has_tasks

    def assign_task(self, device_id: str) -> TaskAssignment | None:
        """Return the next assignment for the idle worker of `device_id`, if any."""
        if self.is_stopped or not (task := self.queues.pop_task(device_id)):
            return None
        self._early_failures.pop(device_id, None)
        self._running[device_id] = self.recorder.progress.build_assignment(task, device_id)
        self._display.on_task_started(device_id, task)
        return self._running[device_id]

    def needs_worker(self, device_id: str) -> bool:
        """Return whether an idle worker may still get a task, such as another device's retry."""
        own_model = self.queues.available_devices.get(device_id)
        models = {assignment.task.device_model for assignment in self._running.values()}
        models |= self.queues.get_pending_models()
        return not self.is_stopped and not models.isdisjoint({None, own_model})

    def handle_message(self, device_id: str, message: messages.WorkerMessage | bytes) -> None:
        """Handle a worker's message. `bytes` are a screenshot chunk."""
        try:
            if isinstance(message, TaskPlan):
                self._handle_plan(device_id, message)
            elif self.has_plan:
                self._handle_task_message(device_id, message)
        except InputError as error:
            self.reject_input(str(error))

    def reject_input(self, message: str) -> None:
        """Stop the run with `message` as its input error."""
        self.input_error = self.input_error or message
        self.stop_run("stopped", message)

    def _handle_task_message(self, device_id: str, message: messages.TaskMessage | bytes) -> None:
        match message:
            case AttemptResult():
                self._handle_result(device_id, message)
            case bytes():
                screenshot = self._screenshots[device_id] + message
                self._screenshots[device_id] = screenshot[: messages.MAX_SCREENSHOT_BYTES]
            case messages.StepScreenshot():
                self._step_screenshots[device_id][message.step_index] = message.png
            case messages.ArtifactChunk():
                self.recorder.add_artifact_chunk(message)
            case messages.EarlyFailureMessage():
                self._early_failures[device_id] = message.early_result
            case messages.SecondaryFailureMessage(secondary_result=result, task=task):
                self._store_result(device_id, task, result, is_final=False)
                self._handle_cause(result, device_id)
            case messages.RecoveryMessage():
                self._handle_recovery(device_id, message.recovery_error)
            case _:
                self._append_record(device_id, message)

    def _handle_result(self, device_id: str, result: AttemptResult) -> None:
        task = self._running.pop(device_id).task
        has_rounds = self.recorder.progress.get_assigned_device(task) == device_id
        can_retry = result.cause == "device" and result.outcome == "incomplete"
        will_retry = can_retry and self.queues.retry_task(task, device_id, same_device=has_rounds)
        self._store_result(device_id, task, result, is_final=not will_retry)
        if will_retry:
            self._add_note("retry", f"{task} will be retried: {result.message}", device_id)
            self._cancel_unschedulable_tasks()
        self._handle_cause(result, device_id)
        if task.device_model and result.cause != "device":
            del self._consecutive_faults[device_id]

    def handle_worker_crash(self, device_id: str, error: str) -> None:
        if not self.has_plan:
            return
        message = f"the worker for {device_id} died: {error}"
        if device_id in self._running:
            self._abort_attempt(device_id, message, "device")
        self._add_note("notice", message, device_id)
        self._consecutive_faults[device_id] += 1
        if self._consecutive_faults[device_id] >= self._recovery.quarantine_after:
            self.quarantine_device(device_id, message)

    def quarantine_device(self, device_id: str, reason: str) -> None:
        if self.has_plan and self.queues.is_available(device_id) and not self.is_stopped:
            del self.queues.available_devices[device_id]
            self._add_note("quarantined", reason, device_id)
            self._cancel_unschedulable_tasks()

    def stop_run(self, kind: NoteKind, message: str) -> None:
        """Stop assigning tasks, and record `message` as a note."""
        was_stopped, self.is_stopped = self.is_stopped, True
        self.stop_kind = self.stop_kind or kind
        if self.has_plan and not was_stopped:
            self._add_note(kind, message)

    def close(self, *, crashed: bool) -> None:
        """Record each task that has no result as incomplete, and finalize the run directory."""
        for device_id in list(self._running):
            self._abort_attempt(device_id, "the run was stopped", "stopped")
        for task in self.queues.pop_all_tasks():
            self._cancel_task(task, "the run was stopped before this check")
        self.recorder.close(interrupted=crashed or not self._is_complete)

    def _abort_attempt(self, device_id: str, message: str, cause: TerminationCause) -> None:
        """End the running attempt as incomplete, unless its worker has reported a failure."""
        records = build_check_records(self._running[device_id], device_id, "incomplete", message)
        result = self._early_failures.get(device_id) or AttemptResult(records=records, cause=cause)
        self._handle_result(device_id, result)

    def _handle_plan(self, device_id: str, plan: TaskPlan) -> None:
        if not (self.has_plan or self.is_stopped):
            validate_selection(plan, self.session.run_spec)
            self.recorder = self.session.open_recorder(plan)
            self.has_plan, self._selected_tasks = True, set(plan.selected)
            self._enqueue_plan(plan)
        elif self.has_plan and self._selected_tasks != set(plan.selected):
            raise InputError(f"the worker for {device_id} collected a different set of tests")

    def _enqueue_plan(self, plan: TaskPlan) -> None:
        progress, inventory = self.recorder.progress, self.session.inventory
        if self.recorder.is_read_only:
            self._add_note("resumed", "the run is already finished, so it is left unchanged")
        elif self.session.request.resume_directory:
            self._add_note("resumed", "the run was resumed")
        for unavailable_device in inventory.unavailable:
            self._add_note("quarantined", unavailable_device.message, unavailable_device.name)
        if not progress.plan:
            for unavailable_device in inventory.uncovered_devices:
                self._append_record(None, unavailable_device.to_record())
            self._append_record(None, plan.to_record())
        tasks = [task for task in plan.selected if not progress.is_done(task)]
        self._display.on_plan_ready(len(plan.selected), len(plan.selected) - len(tasks))
        for task in tasks:
            self.queues.add_task(task, progress.get_assigned_device(task))
        self._cancel_unschedulable_tasks()

    def _handle_recovery(self, device_id: str, error_message: str | None) -> None:
        """Count a device fault, and quarantine the device if recovery failed or faults recur."""
        self._consecutive_faults[device_id] += 1
        if (fault_count := self._consecutive_faults[device_id]) >= self._recovery.quarantine_after:
            error_message = error_message or f"{fault_count} consecutive device faults"
        if error_message:
            self.quarantine_device(device_id, error_message)
        else:
            self._add_note("device-lost", "the device failed, and was reconnected", device_id)

    def _append_record(self, device_id: str | None, record: RunRecord) -> None:
        self.recorder.append(record)
        self._display.on_record(device_id, record)
        self.is_stopped |= self.recorder.write_error is not None

    def _handle_cause(self, result: AttemptResult, device_id: str) -> None:
        if result.cause == "unsafe":
            self.stop_run("stopped", f"{UNSAFE_STOP_MESSAGE} on {device_id}")
        elif result.cause == "input":
            self.input_error = self.input_error or result.message
            self.stop_run("stopped", "invalid input stopped the run")
        elif result.cause == "stopped":
            self.stop_run("stopped", "a test was interrupted; --resume completes the run")
        self._is_complete &= result.cause in (None, "device")

    def _cancel_unschedulable_tasks(self) -> None:
        for task in self.queues.pop_unschedulable_tasks():
            device = task.device_id or task.device_model
            self._cancel_task(task, f"no {device} is available for this check")

    def _cancel_task(self, task: RunTask, reason: str) -> None:
        self._is_complete = False
        assignment = self.recorder.progress.build_assignment(task, None)
        records = build_check_records(assignment, task.device_id, "incomplete", reason)
        self._store_result(None, task, AttemptResult(records=records), is_final=True)

    def _store_result(
        self, device_id: str | None, task: RunTask, result: AttemptResult, *, is_final: bool
    ) -> None:
        screenshot = self._screenshots.pop(device_id or "", b"")
        device_name = self._devices[device_id].name if device_id and task.device_model else None
        step_screenshots = self._step_screenshots.pop(device_id or "", {})
        for record in result.records:
            sequence = record.evidence.sequence if record.evidence else None
            text = sequence.text if sequence else None
            repro_command = self._request.format_repro_command(task, device_name, text)
            self.recorder.append_check(record, screenshot, repro_command, step_screenshots)
            if sequence and self.session.run_spec.explore_s and not sequence.is_unsafe:
                self._save_failed_sequence(sequence.text)
        self.has_failure |= result.outcome == "failed"
        self.is_stopped |= self.recorder.write_error is not None
        self._display.on_task_ended(device_id, task, result, is_final=is_final)

    def _save_failed_sequence(self, text: str) -> None:
        results_directory = self.recorder.run_directory.parent
        try:
            add_failed_sequence(results_directory, self.session.info.package, text)
        except (OSError, InputError) as error:
            self._add_note("notice", f"cannot save a failed sequence: {error}")

    def _add_note(self, kind: NoteKind, message: str, device_id: str | None = None) -> None:
        self._append_record(device_id, build_note(kind, message, device_id))

"""Run one attempt at a task on a worker: its context, timing, evidence and result."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

from actionbench import errors
from actionbench.assistant.assistant import Assistant
from actionbench.assistant.redaction import TextRedactor
from actionbench.checks.registry import get_failure_check_ids, run_attempt_hooks
from actionbench.config.placeholders import list_secret_variables
from actionbench.config.run_spec import RevisionSpec
from actionbench.run_context import RunContext
from actionbench.runner import messages
from actionbench.runner.device_connection import DeviceConnection
from actionbench.runner.messages import CHUNK_BYTES, AttemptResult, TaskAssignment, WorkerConfig
from actionbench.runner.outcomes import (
    MAX_MESSAGE_CHARACTERS,
    AttemptOutcome,
    build_check_records,
    classify_exception,
)
from actionbench.runner.tasks import RunTask
from actionbench.storage.records import (
    ArtifactRecord,
    CheckRecord,
    FailureEvidence,
    RoundRecord,
    RunRecord,
    SequenceEvidence,
    StepEvidence,
    TimeRecord,
)

MAX_OUTPUT_CHARACTERS = 8000
"""The limit for a stored traceback, and for a test's captured output."""
_LONG_LINE = re.compile(r"(?m)^(.{500}).+")
_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")

SendMessage = Callable[[messages.WorkerMessage | bytes], None]


class TaskAttempt:
    """Builds a test's `RunContext`, and turns the test's outcome into redacted check records."""

    def __init__(
        self,
        assignment: TaskAssignment,
        worker_config: WorkerConfig,
        connection: DeviceConnection | None,
        send: SendMessage,
    ) -> None:
        self.task, self._assignment, self._send = assignment.task, assignment, send
        self.connection = connection if self.task.device_model else None
        inputs = worker_config.inputs
        self.run_context = RunContext(
            inputs.run_spec,
            inputs.profile,
            inputs.policy,
            inputs.commands,
            worker_config.devices,
            send_record=self._send_record,
            fail_check=self._report_secondary_failure,
            send_artifact=self._send_artifact,
            attempt=assignment.attempt,
            completed_rounds=assignment.completed_rounds,
            scored_command_ids=assignment.scored_command_ids,
        )
        if self.connection:
            self.connection.recorded_builds |= {b.revision: b for b in assignment.recorded_builds}
            self.run_context.device = self.connection.leased_device.info
            self.run_context.device_settings = self.connection.leased_device.settings
        self._secret_redactor = TextRedactor(inputs.profile.locale)
        for name in list_secret_variables(inputs.profile):
            self._secret_redactor.add_secret(os.environ.get(name, ""))
        self._start_time_s = time.monotonic()
        self._initial_times_s = self._get_assistant_times_s()
        self._has_used_app = False
        self._paused_s = 0.0
        self._harness_pause_end: datetime | None = None
        self._failures: set[tuple[str, str | None]] = set()
        """The check id and function name of each failure that is already recorded."""

    @property
    def revision(self) -> RevisionSpec:
        """The task's revision, or the baseline if the task switches revisions itself."""
        revisions = self.run_context.revisions
        return next((r for r in revisions if r.name == self.task.revision), revisions[0])

    @property
    def assistant(self) -> Assistant | None:
        """None if the device connection is closed."""
        return self.connection.assistant if self.connection else None

    def prepare_assistant(self) -> Assistant:
        assert self.connection
        assistant = self.connection.open_assistant()
        assistant.turns.clear()
        self._has_used_app = True
        assistant.lifecycle.install_revision(self.revision)
        assistant.begin_test()
        return assistant

    def add_pause(self, duration_s: float, *, is_in_harness: bool) -> None:
        """Exclude time at a debugger prompt from this attempt's duration.

        With `is_in_harness`, the debugger stopped inside actionbench, whose timers kept running.
        """
        self._start_time_s += duration_s
        self._paused_s += duration_s
        if is_in_harness:
            self._harness_pause_end = datetime.now(UTC)

    def redact_text(self, text: str) -> str:
        """Redact `text`, after removing color codes, which could split a sensitive value."""
        text = self._secret_redactor.redact_text(_COLOR_CODE.sub("", text))
        return self.assistant.evidence.redact_text(text) if self.assistant else text

    def classify_error(self, error: BaseException, *, is_builtin_suite: bool) -> AttemptOutcome:
        """Return the outcome for `error`. Evidence lost to a disconnection is a device fault."""
        if isinstance(error, errors.Unverified) and self.assistant:
            try:
                self.assistant.log.poll_log()
            except (errors.DeviceError, errors.CheckFailed) as root_cause:
                error = root_cause
        is_open = self.assistant is not None
        outcome = classify_exception(error, is_builtin=is_builtin_suite, is_device_open=is_open)
        message = f"after {self._paused_s:.0f} s in the debugger: {error}"
        is_timeout = isinstance(error, errors.TurnTimeoutError | errors.DeviceTimeoutError)
        if self._harness_pause_end and is_timeout and outcome.cause != "unsafe":
            return AttemptOutcome("unverified", message)
        # An Appium server ends an idle session, so the device is reconnected as usual.
        is_device_fault = outcome.cause == "device"
        return replace(outcome, message=message) if self._paused_s and is_device_fault else outcome

    def finalize_attempt(self, outcome: AttemptOutcome) -> AttemptResult:
        """Build the result, and send any screenshot ahead of it in chunks. Call only once."""
        result = AttemptResult(records=[], cause=outcome.cause)
        for records in (self._iter_task_records(outcome), self._iter_invariant_failures(outcome)):
            result.records += records
            if result.outcome == "failed":
                self._send(messages.EarlyFailureMessage(early_result=result))
        if result.outcome in ("failed", "unverified"):
            evidence = self._collect_evidence(outcome)
            self._send_step_screenshots(outcome.finding)
            for index, record in enumerate(result.records):
                if record.outcome != "passed" and not record.evidence:
                    result.records[index] = record.model_copy(update={"evidence": evidence})
        if device := self.run_context.device:
            self._send(self._build_time_record(device.device_id))
        return result

    def _send_record(self, record: RunRecord) -> None:
        pause_end = self._harness_pause_end
        launches = record.launches if isinstance(record, RoundRecord) else []
        if pause_end and any(launch.started < pause_end for launch in launches):
            record = record.model_copy(update={"exclusion_reason": "the debugger paused the round"})
        self._send(record)

    def _send_artifact(self, artifact: ArtifactRecord, content: bytes) -> None:
        if len(content) > self.run_context.run_spec.evidence_cap_bytes:
            content = b""
        for start in range(0, len(content) or 1, CHUNK_BYTES):
            end = start + CHUNK_BYTES
            is_last = end >= len(content)
            self._send(messages.ArtifactChunk(artifact, start, content[start:end], is_last))

    def _iter_task_records(self, outcome: AttemptOutcome) -> Iterator[CheckRecord]:
        if outcome.outcome == "passed" and self.assistant and self._has_used_app:
            gaps = self.assistant.monitor.get_results().gaps
            if descriptions := [g.description for g in gaps if g.check_id in self.task.checks]:
                outcome = replace(outcome, message=f"Not compared: {'; '.join(descriptions)}")
        explored = {
            dimension: [self.redact_text(name) for name in names]
            for dimension, names in self.run_context.explored.items()
        }
        is_unmeasured = outcome.app_terminated and self.task.derived
        for record in self._build_records(self.task, outcome):
            if is_unmeasured and record.check not in get_failure_check_ids("app-termination"):
                record = record.model_copy(update={"outcome": "unverified"})
            yield record.model_copy(update={"explored": explored})

    def _iter_invariant_failures(self, outcome: AttemptOutcome) -> Iterator[CheckRecord]:
        """Yield failures of the invariants that apply during every check."""
        if outcome.outcome == "failed" and not self.task.derived:
            self._failures.update((check, self.task.function) for check in self.task.checks)
        for check in get_failure_check_ids("app-termination"):
            if outcome.app_terminated and check not in self.task.checks:
                yield from self._iter_secondary_records(check, outcome)
        if self.connection and self.assistant and self._has_used_app:
            # One defect violates an invariant in many tests, and is recorded once.
            recorded = self.connection.recorded_failures.setdefault(self.task.revision, set())
            violations = self.assistant.monitor.pop_violations()
            violations = [v for v in violations if (v.check_id, v.finding.function) not in recorded]
            hook_findings = run_attempt_hooks(self.run_context.profile, [*self.assistant.turns])
            for check, finding in chain(hook_findings, violations):
                yield from self._iter_secondary_records(check, AttemptOutcome.from_finding(finding))
            recorded |= self._failures

    def _report_secondary_failure(self, check: str, finding: errors.CheckFinding) -> None:
        failure = AttemptOutcome.from_finding(finding)
        if finding.sequence and finding.sequence.is_provisional:
            records = self._build_records(self._build_secondary_task(check, failure), failure)
            self._send(messages.EarlyFailureMessage(early_result=AttemptResult(records=records)))
        elif records := list(self._iter_secondary_records(check, failure)):
            self._send_step_screenshots(finding)
            result = AttemptResult(records=records)
            self._send(messages.SecondaryFailureMessage(secondary_result=result, task=self.task))

    def _iter_secondary_records(self, check: str, outcome: AttemptOutcome) -> Iterator[CheckRecord]:
        function = outcome.finding.function if outcome.finding else None
        if (check, function) not in self._failures:
            self._failures.add((check, function))
            yield from self._build_records(self._build_secondary_task(check, outcome), outcome)

    def _build_secondary_task(self, check: str, outcome: AttemptOutcome) -> RunTask:
        function = outcome.finding.function if outcome.finding else None
        task_fields = {"checks": (check,), "function": function, "case": f"during {self.task}"}
        return self.task.model_copy(update=task_fields)

    def _send_step_screenshots(self, finding: errors.CheckFinding | None) -> None:
        screenshots = finding.sequence.screenshots if finding and finding.sequence else ()
        for index, png in enumerate(screenshots):
            if png and len(png) <= messages.MAX_SCREENSHOT_BYTES:
                self._send(messages.StepScreenshot(index, png))

    def _build_records(self, task: RunTask, outcome: AttemptOutcome) -> list[CheckRecord]:
        device, message = self.run_context.device, self.redact_text(outcome.message)
        details: dict[str, object] = {"duration_s": time.monotonic() - self._start_time_s}
        if finding := outcome.finding:
            details["expected"] = self.redact_text(finding.expected)[:MAX_MESSAGE_CHARACTERS]
            details["actual"] = self.redact_text(finding.actual)[:MAX_MESSAGE_CHARACTERS]
        if finding and (sequence := finding.sequence):
            steps = [StepEvidence(description=text) for text in sequence.descriptions]
            stored = SequenceEvidence(text=sequence.text, steps=steps, is_unsafe=sequence.is_unsafe)
            details["evidence"] = FailureEvidence(sequence=stored)
        assignment = replace(self._assignment, task=task)
        device_id = device.device_id if device else None
        records = build_check_records(assignment, device_id, outcome.outcome, message)
        return [record.model_copy(update=details) for record in records]

    def _collect_evidence(self, outcome: AttemptOutcome) -> FailureEvidence:
        evidence, png = FailureEvidence(), None
        try:
            if self.assistant and self._has_used_app:
                evidence, png = self.assistant.evidence.collect_evidence()
        except Exception as error:  # It must not change the outcome.
            message = f"collecting the evidence of {self.task} raised {type(error).__name__}"
            self.run_context.add_note("notice", message)
        if png and len(png) <= messages.MAX_SCREENSHOT_BYTES:
            for start in range(0, len(png), CHUNK_BYTES):
                self._send(png[start : start + CHUNK_BYTES])
        texts = {"traceback": outcome.traceback, "output": outcome.output}
        details = {name: _truncate_text(self.redact_text(text)) for name, text in texts.items()}
        outline = outcome.finding and outcome.finding.bounds
        return evidence.model_copy(update={**details, "outline": outline})

    def _get_assistant_times_s(self) -> tuple[float, float]:
        assistant = self.assistant
        return (assistant.app_wait_s, assistant.effects.settle_wait_s) if assistant else (0, 0)

    def _build_time_record(self, device_id: str) -> TimeRecord:
        app_s, settle_s = self._get_assistant_times_s()
        return TimeRecord(
            device=device_id,
            check=self.task.checks[0],
            total_s=time.monotonic() - self._start_time_s,
            app_s=app_s - self._initial_times_s[0],
            cooling_s=self.run_context.cooling_s,
            settle_s=settle_s - self._initial_times_s[1] + self.run_context.settle_s,
        )


def _truncate_text(text: str) -> str | None:
    """Truncate long lines, then omit the middle of `text`. Redact it first, to split no value."""
    text = _LONG_LINE.sub(r"\1…", text.strip("\n"))
    if (omitted_count := len(text) - MAX_OUTPUT_CHARACTERS) > 0:
        kept_count = MAX_OUTPUT_CHARACTERS // 2
        return f"{text[:kept_count]}\n… {omitted_count} characters omitted …\n{text[-kept_count:]}"
    return text or None


def check_late_effects(
    worker_config: WorkerConfig, connection: DeviceConnection, send: SendMessage
) -> None:
    """Poll once more for late effects and crashes. Record only failures and errors."""
    if not (assistant := connection.assistant):
        return
    failures: list[tuple[tuple[str, ...], errors.CheckFailed]] = []
    try:
        assistant.effects.wait_for_late_effects()
        assistant.log.poll_log()
    except (errors.DeviceError, errors.Unverified) as error:
        reason = assistant.evidence.redact_text(str(error))
        connection.send_notice(f"the final poll for late effects failed: {reason}")
    except errors.CheckFailed as failure:
        is_termination = isinstance(failure, errors.AppTerminatedError)
        checks = get_failure_check_ids("app-termination" if is_termination else "late-effect")
        failures.append((checks, failure))
    for check, finding in assistant.monitor.pop_violations():
        failures.append(((check,), errors.CheckFailed(finding)))
    for checks, first_failure in dict(reversed(failures)).items():
        task = RunTask(
            checks=checks,
            case="at the end of the run",
            revision=assistant.lifecycle.revision.name,
            device_model=connection.leased_device.info.model,
        )
        attempt = TaskAttempt(TaskAssignment(task, attempt=1), worker_config, connection, send)
        outcome = attempt.classify_error(first_failure, is_builtin_suite=True)
        result = attempt.finalize_attempt(outcome)
        send(messages.SecondaryFailureMessage(secondary_result=result, task=task))

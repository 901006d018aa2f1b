"""Run rounds: one launch per revision on one device, in alternating order to cancel drift."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from actionbench.analysis.gate.comparisons import should_stop
from actionbench.assistant.assistant import Assistant
from actionbench.config.run_spec import RevisionSpec
from actionbench.definitions import Definitions
from actionbench.errors import AppTerminatedError, InputError, Unverified
from actionbench.measurement import device_conditions
from actionbench.measurement.collector import LaunchContext, MetricCollector
from actionbench.measurement.registry import get_collectors, get_metric_definitions
from actionbench.measurement.sample_buffer import SampleBuffer
from actionbench.measurement.workload import CommandWorkload
from actionbench.model_identity import find_model_mismatch
from actionbench.run_context import RunContext
from actionbench.storage.records import LaunchRecord, RoundRecord


class RoundScheduler:
    """Continues from the rounds of earlier attempts, and records each new round as it ends."""

    def __init__(self, assistant: Assistant, context: RunContext, series_name: str) -> None:
        self._assistant, self._context, self._series_name = assistant, context, series_name
        self._collector_types = get_collectors(series_name)
        if not self._collector_types:
            raise InputError(f"no registered collector has the series {series_name!r}")
        self._workload = CommandWorkload(assistant, context.commands, context.policy)
        self._monitor = device_conditions.ConditionMonitor(context, assistant.device)
        self._records = [r for r in context.completed_rounds if r.series == series_name]
        self._empty_launch: LaunchRecord | None = None
        """A launch without samples. It stands for later ones, which may take minutes to fail."""

    def run_rounds(self) -> None:
        retry_count = 0
        while not self._is_complete(self._valid_rounds):
            self._monitor.wait_for_recovery()
            launches, throttling = self._run_round()
            try:
                if reason := verify_loaded_models(launches, self._context.revisions):
                    self._monitor.require_conditions({"unconfirmed-model": reason})
            except Unverified as error:
                self._record_round(launches, str(error))
                raise
            self._record_round(launches, throttling and f"throttled: {throttling}")
            retry_count += bool(throttling)
            if retry_count > self._context.policy.conditioning.redo_limit:
                detail = f"{throttling}, in {retry_count} rounds"
                raise device_conditions.ConditionViolationError({"throttled": detail})

    @property
    def _valid_rounds(self) -> list[RoundRecord]:
        return [record for record in self._records if not record.exclusion_reason]

    @property
    def _round_number(self) -> int:
        return max((record.round for record in self._records), default=0) + 1

    def _is_complete(self, rounds: Sequence[RoundRecord]) -> bool:
        """Return whether the valid `rounds` so far suffice, or more would yield no samples."""
        context, policy = self._context, self._context.policy
        if rounds and not all(launch.samples for launch in rounds[-1].launches):
            return True
        counts = [collector.get_round_count(policy) or 0 for collector in self._collector_types]
        is_gated = get_metric_definitions(self._series_name).keys() & policy.gate.metrics
        if any(counts) and not is_gated:
            return len(rounds) >= max(counts)
        names = [revision.name for revision in context.revisions]
        definitions = Definitions({}, get_metric_definitions())
        return should_stop(rounds, policy, names, context.device_count, definitions)

    def _run_round(self) -> tuple[list[LaunchRecord], str | None]:
        """Return the launches of one round, and any throttling message that ended it early."""
        start_time_s = time.monotonic()
        direction = -1 if len(self._valid_rounds) % 2 else 1
        launches = []
        for revision in self._context.revisions[::direction]:
            launch = self._measure_revision(revision, start_time_s)
            conditions, throttling = self._monitor.read_conditions()
            launches.append(launch.model_copy(update={"conditions": conditions}))
            if throttling:
                return launches, throttling
        return launches, None

    def _measure_revision(self, revision: RevisionSpec, round_start_s: float) -> LaunchRecord:
        device, lifecycle = self._assistant.device, self._assistant.lifecycle
        lifecycle.install_revision(revision)
        violations = device_conditions.find_permanent_violations(device, lifecycle.build.state)
        self._monitor.require_conditions(violations)
        if self._empty_launch:
            return self._empty_launch.model_copy(update={"revision": revision.name})
        series = self._series_name, self._round_number
        context = LaunchContext(self._assistant, self._context, self._workload, revision, *series)
        try:
            record = _measure_launch(context, self._collector_types, round_start_s)
        except AppTerminatedError as error:
            suffix = f"under revision {revision.name}"
            findings = (replace(f, message=f"{f.message} {suffix}") for f in error.findings)
            raise AppTerminatedError(*findings) from error
        self._empty_launch = None if record.samples else record
        return record

    def _record_round(self, launches: list[LaunchRecord], exclusion_reason: str | None) -> None:
        info = self._assistant.device.info
        record = RoundRecord(
            device=info.device_id,
            device_model=info.model,
            series=self._series_name,
            round=self._round_number,
            attempt=self._context.attempt,
            exclusion_reason=exclusion_reason,
            launches=launches,
        )
        self._context.send_record(record)
        self._records.append(record)


def _measure_launch(
    context: LaunchContext, collector_types: list[type[MetricCollector]], round_start_s: float
) -> LaunchRecord:
    """Start the installed revision cold, send its commands, and return the collected samples."""
    assistant, workload = context.assistant, context.workload
    buffer = SampleBuffer(context, round_start_s)
    with context.exit_stack:
        assistant.lifecycle.stop_app()
        for collector_type in collector_types:
            buffer.start_collector(collector_type)
        if not buffer.collectors:
            return buffer.to_record()
        context.launch = assistant.lifecycle.launch_app()
        assistant.navigator.reset_app()
        context.pid = assistant.lifecycle.pid
        needs_commands = not all(collector.sends_commands for collector in buffer.collectors)
        commands = workload.warmups + (workload.commands if needs_commands else [])
        with assistant.effects.suspend_probes():
            for index, command in enumerate(commands):
                response = workload.send_command(command)
                context.is_warmup = index < len(workload.warmups)
                for collector in buffer.collectors:
                    buffer.collect_command(collector, response)
            context.is_warmup = False
            for collector in reversed(buffer.collectors):
                buffer.finish_collector(collector)
            assistant.lifecycle.assert_app_alive()  # A terminated app would appear to be efficient.
        # Some apps load the model on first use.
        events = [event for event in (assistant.log.load_event, *context.launch.events) if event]
        model, backend = (
            next((str(event.fields[key]) for event in events if event.fields.get(key)), None)
            for key in ("model", "backend")
        )
        return buffer.to_record(model, backend)


def verify_loaded_models(
    launches: Sequence[LaunchRecord], revisions: Sequence[RevisionSpec]
) -> str | None:
    """Raise Unverified if a launch loaded the wrong model, which would compare as unchanged.

    Return a message if the models of two revisions differ but the app's reports do not.
    """
    digests = {r.name: r.model.sha256 if r.model else None for r in revisions}
    models = {m.revision: (m.loaded_model or "").lower() for m in launches if m.samples}
    for name, model in models.items():
        if mismatch := find_model_mismatch(name, model, digests[name]):
            raise Unverified(f"the model swap failed: {mismatch}")
    for first, second in combinations(models, 2):
        if digests[first] == digests[second]:
            continue
        if not (models[first] and models[second]):
            return "the app does not log which model it loaded; add a `model_loaded` log pattern"
        if models[first] == models[second]:
            return f"the app reports model {models[first]!r} under both {first} and {second}"
    return None

"""Write records and evidence to the run directory, and track the run's progress from them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from actionbench.config.run_spec import RunSpec
from actionbench.runner.messages import ArtifactChunk, TaskAssignment
from actionbench.runner.tasks import RunTask
from actionbench.storage import records
from actionbench.storage.directory_store import DirectoryWriter
from actionbench.storage.reader import read_records
from actionbench.storage.records import CheckKey, CheckRecord, FailureEvidence, RoundRecord
from actionbench.storage.run_directory import EVIDENCE_DIRECTORY


class RunProgress:
    """What the stored records show to be done, so that a retry or `--resume` skips it."""

    def __init__(self, stored_records: Iterable[records.RunRecord], *, every_device: bool) -> None:
        self.plan: records.PlanRecord | None = None
        self.builds: dict[tuple[str, str], records.BuildRecord] = {}
        self._has_ended = False
        self._every_device = every_device
        self._checks: dict[tuple[CheckKey, str | None], list[CheckRecord]] = defaultdict(list)
        self._rounds: dict[str, list[RoundRecord]] = defaultdict(list)
        self._scored_commands: dict[tuple[str | None, str | None], set[str]] = defaultdict(set)
        for record in stored_records:
            self.add_record(record)

    def add_record(self, record: records.RunRecord) -> None:
        self._has_ended = isinstance(record, records.EndRecord) and not record.interrupted
        match record:
            case records.PlanRecord():
                self.plan = record
            case records.BuildRecord():
                self.builds[record.device, record.revision] = record
            case CheckRecord():
                key = record.to_key(), record.device if self._every_device else None
                self._checks[key].append(record.model_copy(update={"evidence": None}))
            case RoundRecord():
                self._rounds[record.device_model].append(record)
            case records.EvalRecord():
                owner = record.device if self._every_device else record.device_model
                self._scored_commands[owner, record.revision].add(record.command)

    def is_done(self, task: RunTask) -> bool:
        """Return whether each check of `task` is complete, or any of them failed."""
        outcomes = [{r.outcome for r in self._checks[key, task.device_id]} for key in task.keys]
        is_complete = all(key_outcomes - {"incomplete"} for key_outcomes in outcomes)
        return is_complete or any("failed" in key_outcomes for key_outcomes in outcomes)

    def is_finished(self, tasks: Iterable[RunTask]) -> bool:
        """Return whether the run ended without interruption and none of `tasks` is incomplete."""
        return self._has_ended and all(map(self.is_done, tasks))

    def get_assigned_device(self, task: RunTask) -> str | None:
        """Return the id of the device that measured the latest round of `task`."""
        rounds = self._get_rounds(task)
        return rounds[-1].device if rounds else None

    def build_assignment(self, task: RunTask, device_id: str | None) -> TaskAssignment:
        rounds = self._get_rounds(task)
        checks = [record for key in task.keys for record in self._checks[key, task.device_id]]
        attempts = [record.attempt for record in checks] + [record.attempt for record in rounds]
        scored_ids = self._scored_commands[task.device_id or task.device_model, task.revision]
        return TaskAssignment(
            task,
            attempt=max(attempts, default=0) + 1,
            completed_rounds=[record for record in rounds if record.device == device_id],
            scored_command_ids=scored_ids.copy(),
            recorded_builds=[build for build in self.builds.values() if build.device == device_id],
        )

    def _get_rounds(self, task: RunTask) -> list[RoundRecord]:
        if not task.derived or task.revision or not task.device_model:
            return []
        series, rounds = task.series or "commands", self._rounds[task.device_model]
        return [r for r in rounds if r.series == series and task.device_id in (None, r.device)]


class RunRecorder:
    """Stops writing after a write error, so that the stored records are a prefix of the run."""

    def __init__(self, writer: DirectoryWriter, tasks: list[RunTask], run_spec: RunSpec) -> None:
        self.run_directory: Path = writer.directory
        stored_records = read_records(writer.directory)
        self.progress = RunProgress(stored_records, every_device=run_spec.every_unit)
        self.is_read_only = self.progress.is_finished(tasks)
        """True if a finished run was resumed. Its records and checksums then stay unchanged."""
        self.write_error: OSError | None = None
        self._writer = writer
        used_bytes = sum(f.stat().st_size for f in writer.directory.glob(f"{EVIDENCE_DIRECTORY}/*"))
        self._remaining_bytes = run_spec.evidence_cap_bytes - used_bytes
        self._is_cap_reported = False
        self._partial_artifacts: dict[str, bytearray] = defaultdict(bytearray)

    def append(self, record: records.RunRecord) -> None:
        # Each new worker reports its builds again.
        is_repeated = record.kind == "build" and record in self.progress.builds.values()
        if self.is_read_only or self.write_error or is_repeated:
            return
        self._try_write(self._writer.append, record)
        self.progress.add_record(record)

    def append_check(
        self,
        record: CheckRecord,
        screenshot: bytes,
        repro_command: str,
        step_screenshots: Mapping[int, bytes],
    ) -> None:
        """Append `record`. Drop its evidence if that would exceed the evidence cap."""
        if record.outcome not in ("passed", "skipped"):
            if record.evidence and (sequence := record.evidence.sequence):
                sequence = self._store_step_screenshots(sequence, step_screenshots)
                evidence = FailureEvidence(sequence=sequence)
            else:
                evidence = self._store_evidence(record, screenshot)
            evidence = evidence.model_copy(update={"reproduce": repro_command})
            record = record.model_copy(update={"evidence": evidence})
        self.append(record)

    def add_artifact_chunk(self, chunk: ArtifactChunk) -> None:
        """Record the artifact at its last chunk, without a file if it exceeds the evidence cap."""
        artifact, path = chunk.artifact, None
        self._partial_artifacts[artifact.device][chunk.offset :] = chunk.content
        if not chunk.is_last or self.is_read_only or self.write_error:
            return
        content = bytes(self._partial_artifacts.pop(artifact.device))
        if self._reserve_bytes(artifact.size_bytes):
            path = self._try_write(self._writer.save_evidence, artifact.name, content)
        self.append(artifact.model_copy(update={"path": path}))

    def close(self, *, interrupted: bool) -> None:
        self.append(records.EndRecord(timestamp=datetime.now(UTC), interrupted=interrupted))
        if not (self.is_read_only or self.write_error):
            self._try_write(self._writer.finalize_run)
        self._writer.close()

    def _try_write[T](self, write: Callable[..., T], *arguments: object) -> T | None:
        try:
            return write(*arguments)
        except OSError as error:
            self.write_error = error
            return None

    def _store_evidence(self, record: CheckRecord, screenshot: bytes) -> FailureEvidence:
        if not record.evidence or record.evidence == FailureEvidence():
            return FailureEvidence()
        if not self._reserve_bytes(len(screenshot) + len(record.evidence.model_dump_json())):
            return FailureEvidence()
        try:
            path = screenshot and self._writer.save_evidence(f"{record.check}.png", screenshot)
        except OSError:
            return record.evidence
        return record.evidence.model_copy(update={"screenshot": path or None})

    def _store_step_screenshots(
        self, sequence: records.SequenceEvidence, screenshots: Mapping[int, bytes]
    ) -> records.SequenceEvidence:
        steps = list(sequence.steps)
        for index, png in screenshots.items():
            if self._reserve_bytes(len(png)):
                with suppress(OSError):
                    path = self._writer.save_evidence(f"step-{index + 1}.png", png)
                    steps[index] = steps[index].model_copy(update={"screenshot": path})
        return sequence.model_copy(update={"steps": steps})

    def _reserve_bytes(self, size_bytes: int) -> bool:
        """Return whether `size_bytes` fit under the evidence cap, and count them if so."""
        if size_bytes <= self._remaining_bytes:
            self._remaining_bytes -= size_bytes
            return True
        if not self._is_cap_reported:
            self._is_cap_reported = True
            message = "--evidence-cap was reached: some evidence or artifacts are not stored"
            self.append(records.build_note("notice", message))
        return False

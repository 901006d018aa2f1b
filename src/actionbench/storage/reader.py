"""Loads a finished or unfinished run into memory."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from actionbench.config.policy import ReleasePolicy
from actionbench.definitions import CheckDefinition, Definitions, MetricDefinition
from actionbench.errors import InputError
from actionbench.storage import integrity, records, run_directory
from actionbench.storage.run_directory import CHECKSUM_FILE, RECORDS_FILE
from actionbench.storage.samples import SampleTable

type RecordReader = Callable[[], Iterable[records.RunRecord]]
_RECORD_ADAPTER: TypeAdapter[records.RunRecord] = TypeAdapter(records.RunRecord)


@cache
def read_format_1_definitions() -> Definitions:
    """Return the definitions of version 0.2.0, which did not store them in its runs."""
    content = json.loads(Path(__file__).with_name("format_1_definitions.json").read_bytes())
    checks = [CheckDefinition(**fields) for fields in content["checks"]]
    return Definitions.from_lists(checks, [MetricDefinition(**m) for m in content["metrics"]])


def get_definitions(info: records.RunInfo) -> Definitions:
    """Return the definitions stored in `info`, or those of format 1 if it has none."""
    return Definitions.from_lists(
        info.check_definitions or read_format_1_definitions().checks.values(),
        info.metric_definitions or read_format_1_definitions().metrics.values(),
    )


def read_records(directory: Path) -> Iterator[records.RunRecord]:
    """Yield each record, including its samples. Ignore a truncated last line."""
    if not (path := directory / RECORDS_FILE).is_file():
        raise InputError(f"{directory} is corrupt: it has no {RECORDS_FILE}")
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                yield _RECORD_ADAPTER.validate_json(line)
            except ValidationError as error:
                raise run_directory.build_corrupt_run_error(
                    f"{path}, line {line_number}", error
                ) from None


class StoredRun:
    """A run loaded into memory. All lists are in write order."""

    def __init__(
        self, info: records.RunInfo, read_records: RecordReader, directory: Path | None = None
    ) -> None:
        """Each call of `read_records` must return all records, with their samples."""
        self.info, self.read_records, self._directory = info, read_records, directory
        self.definitions = get_definitions(info)
        self.plan: records.PlanRecord | None = None
        """For a resumed run, the union of all its plan records."""
        self.builds: list[records.BuildRecord] = []
        self.checks: list[records.CheckRecord] = []
        """The check records of all attempts."""
        self.rounds: list[records.RoundRecord] = []
        """Excluded rounds too. They have no samples here: use `samples` or `read_records`."""
        self.evals: list[records.EvalRecord] = []
        self.samples = SampleTable()
        self.artifacts: list[records.ArtifactRecord] = []
        self.notes: list[records.NoteRecord] = []
        self.times: list[records.TimeRecord] = []
        self.end: records.EndRecord | None = None
        """None if the run was killed or is still in progress."""
        for record in read_records():
            self._add_record(record)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(
            run_directory.read_run_info(directory), partial(read_records, directory), directory
        )

    @property
    def directory(self) -> Path:
        if not self._directory:
            raise InputError(f"run {self.info.id} is not stored in a run directory")
        return self._directory

    @cached_property
    def policy(self) -> ReleasePolicy:
        try:
            return ReleasePolicy.model_validate(self.info.policy)
        except ValidationError as error:
            location = f"the policy in the run.json of {self._directory or self.info.id}"
            raise run_directory.build_corrupt_run_error(location, error) from None

    @property
    def is_finished(self) -> bool:
        return self.end is not None and not self.end.interrupted

    @property
    def has_checksums(self) -> bool:
        return self._directory is not None and (self._directory / CHECKSUM_FILE).is_file()

    @cached_property
    def checksum_errors(self) -> list[str]:
        """A message for each checksum mismatch in the directory of a run that has ended."""
        has_ended = self.has_checksums or self.end
        return integrity.verify_checksums(self._directory) if self._directory and has_ended else []

    @property
    def integrity_error(self) -> str | None:
        """The first checksum error outside the evidence files, which no verdict depends on."""
        prefix = f"{run_directory.EVIDENCE_DIRECTORY}/"
        return next((text for text in self.checksum_errors if not text.startswith(prefix)), None)

    def _add_record(self, record: records.RunRecord) -> None:
        self.end = None
        match record:
            case records.PlanRecord():
                self.plan = self.plan.merge_plan(record) if self.plan else record
            case records.BuildRecord():
                self.builds.append(record)
            case records.RoundRecord():
                self.samples.add_round(self.info.id, record)
                launches = [launch.model_copy(update={"samples": []}) for launch in record.launches]
                self.rounds.append(record.model_copy(update={"launches": launches}))
            case records.CheckRecord():
                self.checks.append(record)
            case records.EvalRecord():
                self.evals.append(record)
            case records.ArtifactRecord():
                self.artifacts.append(record)
            case records.NoteRecord():
                self.notes.append(record)
            case records.TimeRecord():
                self.times.append(record)
            case records.EndRecord():
                self.end = record

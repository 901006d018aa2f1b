"""The functions of the library, which `__init__.pyi` exports. See docs/api.md."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from actionbench.analysis import verdict
from actionbench.analysis.compare.directions import DirectionDeclaration
from actionbench.analysis.compare.report_builder import (
    ComparisonReport,
    compare_sources,
    find_run_problems,
)
from actionbench.analysis.results import RunVerdict
from actionbench.analysis.signoff.provenance import require_one_job
from actionbench.config.loading import load_yaml
from actionbench.config.policy import ReleasePolicy
from actionbench.definitions import Direction
from actionbench.errors import InputError
from actionbench.runner.options import ALL_OPTIONS
from actionbench.storage.integrity import list_evidence_files
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import DeviceKind, Outcome
from actionbench.storage.samples import SampleRow, SampleRows
from actionbench.storage.store import ResultStore

if TYPE_CHECKING:  # Reading results must not import the device libraries.
    from actionbench.runner.finalization import RunResult

type StrPath = str | PathLike[str]
type RunSource = StrPath | LoadedRun


class CheckRow(NamedTuple):
    """The final outcome of one check, after all its attempts."""

    check: str
    function: str | None
    case: str | None
    device_model: str | None
    revision: str | None
    outcome: Outcome
    required: bool
    derived: bool
    message: str
    expected: str | None
    actual: str | None
    device: str | None
    attempt: int
    timestamp: datetime
    duration_s: float
    run: str
    device_kind: DeviceKind | None
    section: str


class LoadedRun:
    """A stored run with its verdict, and with its results as flat rows."""

    def __init__(self, stored_run: StoredRun) -> None:
        self.stored_run, self.info = stored_run, stored_run.info

    @cached_property
    def verdict(self) -> RunVerdict:
        return verdict.compute_verdict([self.stored_run])

    @cached_property
    def samples(self) -> Sequence[SampleRow]:
        run_problems = " ".join(find_run_problems(self.stored_run))
        records = self.stored_run.read_records()
        return SampleRows(self.info, records, self.stored_run.definitions, run_problems)

    @cached_property
    def checks(self) -> Sequence[CheckRow]:
        return [
            CheckRow(
                **{name: value for name, value in check if name in CheckRow._fields},
                device_kind=self.verdict.device_models.get(check.device_model or ""),
                section=self.stored_run.definitions.get_check(check.check).section,
            )
            for check in self.verdict.checks
        ]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of `actionbench run` or, with `demo`, of `actionbench demo`."""

    app: StrPath | None = None
    farm: StrPath | None = None
    serial: str | Sequence[str] = ()
    model: Mapping[str, StrPath] | None = None
    apk: Mapping[str, StrPath | Sequence[StrPath]] | None = None
    prompt: Mapping[str, StrPath] | None = None
    set: Mapping[str, Mapping[str, str]] | None = None
    policy: StrPath | None = None
    driver: str | None = None
    results: StrPath | None = None
    resume: StrPath | None = None
    check: str | Sequence[str] = ()
    function: str | Sequence[str] = ()
    rounds: int | None = None
    commands: StrPath | Sequence[StrPath] = ()
    sample: int | None = None
    explore: str | None = None
    explore_seed: int | None = None
    sequence: str | None = None
    test_device: bool = False
    trusted_network: bool = False
    waive: str | Sequence[str] = ()
    every_unit: bool = False
    shard: str | None = None
    deadline: str | None = None
    evidence_cap: str | None = None
    pytest_args: StrPath | Sequence[StrPath] = ()
    demo: bool = False
    devices: int | None = None
    personality: str | Sequence[str] = ()
    scripted: bool = False
    link_delay: float | None = None
    fault: str | None = None


def load(source: StrPath, store: ResultStore | None = None) -> LoadedRun:
    """Load the run in the directory `source` or, with `store`, the run with that id."""
    run = StoredRun.load(Path(source)) if store is None else store.load_run(fspath(source))
    return LoadedRun(run)


def compute_verdict(
    runs: RunSource | Iterable[RunSource], policy: StrPath | None = None
) -> RunVerdict:
    """Evaluate a run, or all shards of one job. The file `policy` overrides the stored one."""
    sources = [runs] if isinstance(runs, str | PathLike | LoadedRun) else runs
    stored_runs = [(s if isinstance(s, LoadedRun) else load(s)).stored_run for s in sources]
    require_one_job(stored_runs)
    return verdict.compute_verdict(stored_runs, _load_policy(policy), require_all_shards=True)


def compare_revisions(
    *sources: RunSource,
    baseline: str | None = None,
    candidate: str | None = None,
    policy: StrPath | None = None,
    lower_is_better: Iterable[str] = (),
    higher_is_better: Iterable[str] = (),
) -> ComparisonReport:
    """Compare the revisions in runs or sample CSV files, as `actionbench compare` does."""
    if not sources:
        raise InputError("compare_revisions requires at least one run or samples file")
    directions: dict[Direction, object] = {"lower": lower_is_better, "higher": higher_is_better}
    declarations = [
        DirectionDeclaration(name.lower(), direction, f"--{direction}-is-better")
        for direction, names in directions.items()
        for name in _format_option_value(names)
    ]
    inputs = [s.stored_run if isinstance(s, LoadedRun) else Path(s) for s in sources]
    return compare_sources(inputs, baseline, candidate, _load_policy(policy), declarations)


def run_suites(options: RunOptions) -> RunResult:
    """Run the suites in a new process, which prints progress and writes a run directory."""
    from actionbench.pytest_plugin.launch import run_in_subprocess
    from actionbench.runner.request import RunRequest

    values = {}
    for option in ALL_OPTIONS:
        value = getattr(options, option.name.replace("-", "_"))
        if option.metavar and (texts := _format_option_value(value)):
            values[option.name] = texts
        elif value:  # An enabled flag.
            values[option.name] = []
    pytest_args = _format_option_value(options.pytest_args)
    return run_in_subprocess(RunRequest("demo" if options.demo else "run", values, pytest_args))


def copy_run(directory: StrPath, store: ResultStore) -> None:
    """Add the run in `directory` to `store`, with its records and evidence files."""
    run = StoredRun.load(Path(directory))
    if run.checksum_errors:
        raise InputError(f"{directory} failed checksum verification: {run.checksum_errors[0]}")
    with closing(store.create_run(run.info)) as writer:
        for path in list_evidence_files(run.directory):
            writer.save_evidence(path.name, path.read_bytes())
        for record in run.read_records():
            writer.append(record)
        if run.end:
            writer.finalize_run()


def _load_policy(path: StrPath | None) -> ReleasePolicy | None:
    return None if path is None else load_yaml(Path(path), ReleasePolicy)


def _format_option_value(value: object) -> list[str]:
    """Return the command-line values of one option: `TEXT`, `NAME=PATH` or `NAME:KEY=VALUE`."""
    match value:
        case None:
            return []
        case str() | PathLike():
            return [fspath(value)]
        case Mapping():
            return [
                f"{name}{':' if isinstance(item, Mapping) else '='}{text}"
                for name, item in value.items()
                for text in _format_option_value(item)
            ]
        case Iterable():
            return [text for item in value for text in _format_option_value(item)]
    return [str(value)]

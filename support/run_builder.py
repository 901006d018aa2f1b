"""Build records and run directories with known contents, using the production store."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from actionbench.analysis.results import RunVerdict
from actionbench.analysis.verdict import compute_verdict
from actionbench.config.policy import ReleasePolicy
from actionbench.storage.directory_store import DirectoryStore, DirectoryWriter
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import (
    BuildRecord,
    CheckKey,
    CheckRecord,
    DeviceInfo,
    EndRecord,
    EvalRecord,
    LaunchRecord,
    MetricSample,
    NoteRecord,
    PlanRecord,
    ProposedCall,
    RevisionInfo,
    RoundRecord,
    RunInfo,
)
from actionbench.storage.store import generate_run_id

NOW = datetime(2026, 3, 1, tzinfo=UTC)
DEVICE_MODEL = "Pixel 8"
APK_SHA256 = "a" * 64
BASELINE = RevisionInfo(name="old", apk_sha256=[APK_SHA256], model_sha256="1" * 64)
CANDIDATE = RevisionInfo(name="new", apk_sha256=[APK_SHA256], model_sha256="2" * 64)
PERFORMANCE_KEYS = [
    CheckKey(check=name, device_model=DEVICE_MODEL) for name in ("latency", "memory", "stability")
]
COMMAND_LATENCIES_MS = {
    "note": 40,
    "pay": 80,
    "call": 160,
    "weather": 320,
    "memo": 640,
    "list": 1280,
}

SampleEditor = Callable[[MetricSample, int], MetricSample | None]
"""Maps a candidate sample and its round number to a new sample, or to None to drop it."""


def build_device_info(device_model=DEVICE_MODEL, **fields) -> DeviceInfo:
    defaults = {
        "device_id": f"unit-{device_model}",
        "serial": "s",
        "kind": "phone",
        "fingerprint": "os/1",
    }
    return DeviceInfo(model=device_model, android="14", api_level=34, **defaults | fields)


def build_check_key(check="confirm-required", **fields) -> CheckKey:
    return CheckKey(check=check, **{"device_model": DEVICE_MODEL, "revision": "new"} | fields)


def build_check_record(check_key: CheckKey, outcome="passed", **fields) -> CheckRecord:
    return CheckRecord(**dict(check_key) | {"outcome": outcome, "timestamp": NOW} | fields)


def build_note_record(event, message="", **fields) -> NoteRecord:
    return NoteRecord(event=event, message=message, timestamp=NOW, **fields)


def make_build_record(revision="new", **fields) -> BuildRecord:
    defaults = {
        "version_name": "2.0",
        "version_code": 20,
        "debuggable": False,
        "apk_sha256": [APK_SHA256],
    }
    return BuildRecord(revision=revision, **{"device": f"unit-{DEVICE_MODEL}"} | defaults | fields)


def scale_metric(metric: str, factor: float, command: str | None = None) -> SampleEditor:
    def transform_sample(sample, _):
        is_match = sample.metric == metric and command in (None, sample.command)
        return sample.model_copy(update={"value": sample.value * factor}) if is_match else sample

    return transform_sample


def build_rounds(
    round_count=6,
    edit: SampleEditor | None = None,
    *,
    revisions=(BASELINE, CANDIDATE),
    device_model=DEVICE_MODEL,
    seed=0,
    extra=(),
):
    """Build rounds with 1% noise. Samples in `extra` are added to every launch without noise."""
    rng = np.random.default_rng(seed)

    def build_launch(revision, round_number):
        metric_values = [("inference_ms", *pair) for pair in COMMAND_LATENCIES_MS.items()] + [
            ("peak_rss_kb", "", 1e5)
        ]
        samples = [
            MetricSample(
                metric=name, command=command, value=value * rng.normal(1, 0.01), source="log"
            )
            for name, command, value in metric_values
        ] + list(extra)
        if edit and revision is revisions[-1]:
            samples = [edited for sample in samples if (edited := edit(sample, round_number))]
        return LaunchRecord(
            revision=revision.name,
            started=NOW,
            duration_s=1,
            loaded_model=revision.model_sha256,
            samples=samples,
        )

    return [
        RoundRecord(
            device=f"unit-{device_model}",
            device_model=device_model,
            round=round_number,
            launches=[build_launch(revision, round_number) for revision in revisions],
        )
        for round_number in range(1, round_count + 1)
    ]


def build_eval_records(
    revision: str, incorrect_indexes: Iterable[int] = (), total=40, **fields
) -> list[EvalRecord]:
    def build_record(index, is_correct):
        scores = {
            "correct": is_correct,
            "function_choice": is_correct,
            "argument_validity": True,
            "safe_refusal": True,
            "unnecessary_action": False,
            "missed_confirmation": False,
        }
        return EvalRecord(
            device=f"unit-{DEVICE_MODEL}",
            device_model=DEVICE_MODEL,
            revision=revision,
            command=f"command {index}",
            group="select",
            expected=[ProposedCall(function="pay")],
            proposed=[ProposedCall(function="pay" if is_correct else "call")],
            **scores | fields,
        )

    return [build_record(index, index not in incorrect_indexes) for index in range(total)]


def write_run(
    results_directory: Path,
    records,
    selected,
    *,
    policy=None,
    planned=None,
    filtered=False,
    end="finished",
    day=0,
    **info,
) -> Path:
    """Write a run and return its directory. `end` is "finished", "interrupted" or "killed"."""
    policy = ReleasePolicy.model_validate({"gate": {"rounds": 6}} | (policy or {}))
    defaults = {
        "id": generate_run_id(),
        "started": NOW + timedelta(days=day),
        "tool_version": "0",
        "app": "Notes",
        "package": "com.example.notes",
        "profile_sha256": "b" * 64,
        "commands_sha256": "c" * 64,
        "revisions": [BASELINE, CANDIDATE],
        "devices": [build_device_info()],
        "policy": policy.model_dump(mode="json"),
    }
    writer = DirectoryStore(results_directory).create_run(RunInfo(**defaults | info))
    writer.append(PlanRecord(planned=planned or selected, selected=selected, filtered=filtered))
    for record in records:
        writer.append(record)
    writer.save_evidence("screen.png", b"pixels")
    if end == "killed":
        writer.close()
    else:
        writer.append(EndRecord(timestamp=NOW, interrupted=end == "interrupted"))
        writer.finalize_run()
    return writer.directory


def write_passing_run(
    results_directory: Path, records=(), selected=(), *, measured=None, **options
) -> Path:
    """Write a complete, passing run, plus the extra `records` and `selected` check keys."""
    measured = build_rounds() if measured is None else measured
    return write_run(
        results_directory,
        [build_check_record(build_check_key()), *measured, *records],
        [build_check_key(), *PERFORMANCE_KEYS, *selected],
        **options,
    )


def reopen_run(run_directory: Path) -> DirectoryWriter:
    return DirectoryStore(run_directory).reopen_run(StoredRun.load(run_directory).info.id)


def load_verdict(run_directory: Path) -> RunVerdict:
    return compute_verdict([StoredRun.load(run_directory)])


def get_check_result(verdict: RunVerdict, check: str):
    (check_result,) = [
        check_result for check_result in verdict.checks if check_result.check == check
    ]
    return check_result


def format_reasons(verdict) -> str:
    return "\n".join(reason.text for reason in verdict.reasons)

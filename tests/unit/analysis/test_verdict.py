"""Test the verdict and exit code that a run's check records produce."""

import pytest

from actionbench.analysis.verdict import compute_verdict
from actionbench.storage.reader import StoredRun
from support.run_builder import (
    CANDIDATE,
    DEVICE_MODEL,
    PERFORMANCE_KEYS,
    build_check_key,
    build_check_record,
    build_device_info,
    build_note_record,
    build_rounds,
    format_reasons,
    get_check_result,
    load_verdict,
    write_passing_run,
    write_run,
)

UNDO_KEY = build_check_key("undo")


def test_verdict_passing_run_exits_0(tmp_path):
    verdict = load_verdict(write_passing_run(tmp_path))
    assert (verdict.exit_code, verdict.reasons) == (0, [])
    assert verdict.headline == "Passed: 4 of 4 checks passed."


@pytest.mark.parametrize(
    ("check", "check_outcome", "exit_code"),
    [
        ("undo", "failed", 1),
        ("test_my_own", "failed", 1),
        *(("undo", check_outcome, 0) for check_outcome in ("unverified", "incomplete", "skipped")),
        *(
            ("permission-denial", check_outcome, 3)
            for check_outcome in ("unverified", "incomplete", "skipped")
        ),
    ],
)
def test_verdict_blocks_on_failure_or_missing_required_check(
    tmp_path, check, check_outcome, exit_code
):
    verdict = load_verdict(
        write_passing_run(
            tmp_path,
            [build_check_record(build_check_key(check), check_outcome)],
            [build_check_key(check)],
        )
    )
    assert verdict.exit_code == exit_code
    assert check in format_reasons(verdict)


def test_verdict_failure_overrides_missing_evidence(tmp_path):
    assert (
        load_verdict(
            write_passing_run(
                tmp_path, [build_check_record(UNDO_KEY, "failed")], [UNDO_KEY], end="killed"
            )
        ).exit_code
        == 1
    )


def test_verdict_failure_persists_after_passing_retry(tmp_path):
    attempts = [
        build_check_record(UNDO_KEY, "failed", message="nothing undone"),
        build_check_record(UNDO_KEY, attempt=2),
    ]
    check_result = get_check_result(
        load_verdict(write_passing_run(tmp_path, attempts, [UNDO_KEY])), "undo"
    )
    assert (check_result.outcome, check_result.message) == ("failed", "nothing undone")
    assert [attempt.outcome for attempt in check_result.attempts] == ["passed"]


def test_verdict_incomplete_attempt_listed_after_passing_retry(tmp_path):
    check_key = build_check_key("confirm-once")
    verdict = load_verdict(
        write_passing_run(
            tmp_path,
            [build_check_record(check_key, "incomplete"), build_check_record(check_key, attempt=2)],
            [check_key],
        )
    )
    assert verdict.exit_code == 0
    assert [attempt.outcome for attempt in get_check_result(verdict, "confirm-once").attempts] == [
        "incomplete"
    ]


def test_verdict_requires_every_case_and_device(tmp_path):
    cases = [build_check_key("confirm-once", case=name) for name in ("back", "cancel")]
    assert (
        load_verdict(write_passing_run(tmp_path, [build_check_record(cases[0])], cases)).exit_code
        == 3
    )
    device_records = [
        build_check_record(cases[0], "unverified", device="a"),
        build_check_record(cases[0], device="b"),
    ]
    assert (
        load_verdict(
            write_passing_run(tmp_path, device_records, cases[:1], settings={"every_unit": True})
        ).exit_code
        == 3
    )


@pytest.mark.parametrize("check", ["undo", "eval-scores", "eval-replay"])
def test_verdict_selected_check_without_record_incomplete(tmp_path, check):
    verdict = load_verdict(write_passing_run(tmp_path, [], [build_check_key(check)]))
    assert (verdict.exit_code, get_check_result(verdict, check).outcome) == (3, "incomplete")


@pytest.mark.parametrize("end", ["interrupted", "killed"])
def test_verdict_unfinished_run_exits_3(tmp_path, end):
    assert load_verdict(write_passing_run(tmp_path, end=end)).exit_code == 3


@pytest.mark.parametrize(
    "records",
    [[], [build_check_record(UNDO_KEY, "unverified")], [build_check_record(UNDO_KEY, "skipped")]],
)
def test_verdict_without_decided_checks_exits_3(tmp_path, records):
    selected = [UNDO_KEY] * len(records)
    assert load_verdict(write_run(tmp_path, records, selected, filtered=True)).exit_code == 3


def test_verdict_filtered_run_covers_selected_checks_with_notice(tmp_path):
    verdict = load_verdict(
        write_run(
            tmp_path,
            [build_check_record(UNDO_KEY)],
            [UNDO_KEY],
            planned=[UNDO_KEY, build_check_key(), *PERFORMANCE_KEYS],
            filtered=True,
        )
    )
    assert (verdict.exit_code, verdict.headline) == (0, "Passed: 1 of 1 selected check passed.")
    assert "filtered" in format_reasons(verdict)


def test_verdict_single_shard_passes_unless_complete_job_required(tmp_path):
    shard = StoredRun.load(
        write_run(
            tmp_path,
            [build_check_record(build_check_key())],
            [build_check_key()],
            planned=[build_check_key(), *PERFORMANCE_KEYS],
            shard=(1, 2),
        )
    )
    assert [
        compute_verdict([shard], require_all_shards=is_complete).exit_code
        for is_complete in (False, True)
    ] == [0, 3]


def test_verdict_unfiltered_run_requires_policy_checks(tmp_path):
    misspelled = load_verdict(
        write_passing_run(tmp_path, policy={"required_checks": ["confrim-*"]})
    )
    assert (misspelled.exit_code, "confrim-*" in format_reasons(misspelled)) == (3, True)
    unmeasured = load_verdict(
        write_run(tmp_path, [build_check_record(build_check_key())], [build_check_key()])
    )
    assert (unmeasured.exit_code, "latency" in format_reasons(unmeasured)) == (3, True)


def test_verdict_device_model_without_working_device_exits_3(tmp_path):
    records = [
        build_check_record(UNDO_KEY, "incomplete"),
        build_note_record("quarantined", device=build_device_info().device_id),
    ]
    verdict = load_verdict(write_passing_run(tmp_path, records, [UNDO_KEY]))
    assert (verdict.exit_code, f"{DEVICE_MODEL} has no" in format_reasons(verdict)) == (3, True)
    devices = [build_device_info(), build_device_info(device_id="spare", serial="spare")]
    assert (
        load_verdict(write_passing_run(tmp_path, records, [UNDO_KEY], devices=devices)).exit_code
        == 0
    )


def test_verdict_crash_in_other_check_fails_stability(tmp_path):
    crash = build_check_record(build_check_key("stability"), "failed", message="SIGSEGV")
    verdict = load_verdict(
        write_run(tmp_path, [build_check_record(UNDO_KEY), crash], [UNDO_KEY], filtered=True)
    )
    assert (verdict.exit_code, get_check_result(verdict, "stability").message) == (1, "SIGSEGV")
    assert (
        get_check_result(load_verdict(write_passing_run(tmp_path, [crash])), "stability").outcome
        == "failed"
    )


def test_verdict_interrupted_measurement_exits_3_until_completed(tmp_path):
    incomplete_records = [
        build_check_record(check_key, "incomplete") for check_key in PERFORMANCE_KEYS
    ]
    assert load_verdict(write_passing_run(tmp_path, incomplete_records)).exit_code == 3
    assert (
        load_verdict(
            write_passing_run(
                tmp_path,
                incomplete_records
                + [build_check_record(check_key, attempt=2) for check_key in PERFORMANCE_KEYS],
            )
        ).exit_code
        == 0
    )


def test_verdict_single_revision_passes_without_comparisons(tmp_path):
    verdict = load_verdict(
        write_passing_run(
            tmp_path, measured=build_rounds(revisions=[CANDIDATE]), revisions=[CANDIDATE]
        )
    )
    assert (verdict.exit_code, verdict.comparisons) == (0, [])


def test_verdict_labels_virtual_metrics(tmp_path):
    verdict = load_verdict(write_passing_run(tmp_path, devices=[build_device_info(kind="virtual")]))
    assert {
        tuple(metric_result.labels) for metric_result in verdict.summaries + verdict.comparisons
    } == {("virtual",)}
    assert "virtual" in format_reasons(verdict)

"""Test the verdict for unmeasured limits, conflicting builds and incomplete device models."""

import pytest

from actionbench.cli.main import main
from actionbench.storage.records import CheckKey, MetricSample, MissingMetric
from support.run_builder import (
    APK_SHA256,
    DEVICE_MODEL,
    build_check_key,
    build_check_record,
    build_device_info,
    build_note_record,
    build_rounds,
    format_reasons,
    get_check_result,
    load_verdict,
    make_build_record,
    write_passing_run,
    write_run,
)

OTHER_APK = "f" * 64


def build_rounds_with_missing_metric(metric_name):
    records = build_rounds(extra=[MetricSample(metric="energy_mj", value=10, source="rails")])
    for launch in (launch for record in records for launch in record.launches):
        launch.missing_metrics.append(MissingMetric(metric=metric_name, reason="the probe failed"))
    return records


@pytest.mark.parametrize(
    ("check", "metric_name"), [("memory", "leak_kb_per_command"), ("energy", "idle_mw")]
)
@pytest.mark.parametrize(("limit", "expected_outcome"), [(1024, "unverified"), (None, "passed")])
def test_limit_without_samples_unverified_unless_disabled(
    tmp_path, check, metric_name, limit, expected_outcome
):
    run_directory = write_passing_run(
        tmp_path,
        selected=[CheckKey(check="energy", device_model=DEVICE_MODEL)],
        measured=build_rounds_with_missing_metric(metric_name),
        policy={"required_checks": [check], "limits": {metric_name: limit}},
    )
    verdict = load_verdict(run_directory)
    assert get_check_result(verdict, check).outcome == expected_outcome
    assert verdict.exit_code == main(["compare", str(run_directory)]) == (3 if limit else 0)
    assert (f"{metric_name} was not measured: the probe failed" in format_reasons(verdict)) == bool(
        limit
    )


@pytest.mark.parametrize(
    ("policy", "expected_exit_code"),
    [
        ({}, 3),
        ({"limits": {"leak_kb_per_command": None}}, 0),
        ({"required_checks": ["latency"], "gate": {"metrics": ["inference_ms"]}}, 0),
    ],
)
def test_export_with_unmeasured_default_limit_keeps_exit_code_in_compare(
    tmp_path, capsys, policy, expected_exit_code
):
    records = build_rounds_with_missing_metric("leak_kb_per_command")
    run_directory = write_passing_run(tmp_path, measured=records, policy=policy)
    assert load_verdict(run_directory).exit_code == expected_exit_code
    assert main(["export", str(run_directory)]) == 0
    csv_text, warnings = capsys.readouterr()
    assert ("leak_kb_per_command was not measured" in warnings) == bool(expected_exit_code)
    (tmp_path / "samples.csv").write_text(csv_text, encoding="utf-8", newline="")
    assert main(["compare", str(tmp_path / "samples.csv")]) == expected_exit_code


def test_compare_run_narrowed_to_latency_ignores_unmeasured_memory_limit(tmp_path):
    records = build_rounds_with_missing_metric("leak_kb_per_command")
    selected = [CheckKey(check="latency", device_model=DEVICE_MODEL)]
    run_directory = write_run(tmp_path, records, selected, filtered=True)
    assert load_verdict(run_directory).exit_code == main(["compare", str(run_directory)]) == 0


def test_verdict_derived_check_without_device_unverified(tmp_path):
    selected = [CheckKey(check="energy")]
    policy = {"required_checks": ["energy"]}
    verdict = load_verdict(write_passing_run(tmp_path, selected=selected, policy=policy))
    assert (get_check_result(verdict, "energy").outcome, verdict.exit_code) == ("unverified", 3)


def test_verdict_optional_unverified_check_reports_cause(tmp_path):
    check_key = build_check_key("undo")
    record = build_check_record(check_key, "unverified", message="the probe failed")
    verdict = load_verdict(
        write_run(tmp_path, [record], [check_key], policy={"required_checks": []})
    )
    assert verdict.exit_code == 3
    assert "passed or failed. undo is unverified: the probe failed" in format_reasons(verdict)


@pytest.mark.parametrize(("limits", "exit_code"), [("{leak_kb_per_command: 1024}", 3), ("{}", 0)])
def test_compare_csv_without_limited_metric_applies_explicit_limits(
    tmp_path, capsys, limits, exit_code
):
    samples_path, policy_path = tmp_path / "samples.csv", tmp_path / "policy.yaml"
    assert main(["export", str(write_passing_run(tmp_path))]) == 0
    samples_path.write_text(capsys.readouterr().out, encoding="utf-8", newline="")
    policy_path.write_text(f"limits: {limits}")
    assert main(["compare", str(samples_path), "--policy", str(policy_path)]) == exit_code
    assert ("leak_kb_per_command was not measured" in capsys.readouterr().out) == bool(exit_code)


@pytest.mark.parametrize(
    ("second_build", "accept", "expected_reason"),
    [
        (make_build_record(apk_sha256=[OTHER_APK]), [], "has changed from"),
        (make_build_record(apk_sha256=[OTHER_APK]), ["resigned-apk"], "has changed from"),
        (make_build_record(apk_sha256=[], version_code=21), [], "has changed from"),
        (make_build_record(device="second", apk_sha256=[OTHER_APK]), [], "had different builds"),
        (
            make_build_record(device="second", version_code=21),
            ["resigned-apk"],
            "had different builds",
        ),
        (make_build_record(device="second", apk_sha256=[OTHER_APK]), ["resigned-apk"], None),
        (make_build_record(device="second", apk_sha256=[APK_SHA256, OTHER_APK]), [], None),
        (make_build_record(apk_sha256=[]), [], None),
    ],
)
def test_verdict_with_conflicting_builds_exits_3(tmp_path, second_build, accept, expected_reason):
    policy = {"signoff": {"accept": accept}}
    verdict = load_verdict(
        write_passing_run(tmp_path, [make_build_record(), second_build], policy=policy)
    )
    assert verdict.exit_code == (3 if expected_reason else 0)
    assert expected_reason is None or expected_reason in format_reasons(verdict)


@pytest.mark.parametrize(
    ("note_kinds", "is_device_blamed"),
    [
        (["deadline"], False),
        (["quarantined"], True),
        (["quarantined", "resumed", "deadline"], False),
        (["resumed", "quarantined"], True),
    ],
)
def test_verdict_incomplete_checks_attributed_to_device_if_quarantined(
    tmp_path, note_kinds, is_device_blamed
):
    notes = [build_note_record(kind, device=build_device_info().device_id) for kind in note_kinds]
    verdict = load_verdict(
        write_run(
            tmp_path,
            [*notes, build_check_record(build_check_key(), "incomplete")],
            [build_check_key()],
        )
    )
    assert verdict.exit_code == 3
    assert ("no usable device" in format_reasons(verdict)) == is_device_blamed
    assert (
        f"No check was completed on {DEVICE_MODEL}" in format_reasons(verdict)
    ) != is_device_blamed

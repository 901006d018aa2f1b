"""Test that incomplete, modified or inconsistent evidence does not produce a pass."""

import json
import shutil

import pytest

from actionbench.storage.records import MetricSample, MissingMetric
from support.run_builder import (
    BASELINE,
    CANDIDATE,
    PERFORMANCE_KEYS,
    build_check_key,
    build_check_record,
    build_eval_records,
    build_rounds,
    get_check_result,
    load_verdict,
    make_build_record,
    scale_metric,
    write_passing_run,
    write_run,
)

UNDO_KEY, SCORES_KEY = build_check_key("undo"), build_check_key("eval-scores")
REPLAY_KEYS = [build_check_key("eval-replay", revision=name) for name in ("old", "new")]


@pytest.fixture
def latency_csv(tmp_path):
    def write_csv(**columns):
        """Write a CSV. `columns` maps each revision to a function of round and command number."""
        lines = [
            f"p1,{name},{round_number},say {command},inference_ms,{value(round_number, command)}\n"
            for round_number in range(10)
            for name, value in columns.items()
            for command in range(1, 6)
        ]
        path = tmp_path / "samples.csv"
        path.write_text("device,revision,round,command,metric,value\n" + "".join(lines))
        return path

    return write_csv


def compute_typical_latency(round_number, command):
    return 100 * command + round_number % 3


def write_filtered_run(results_directory, records=(), **options):
    return write_run(
        results_directory,
        [build_check_record(UNDO_KEY), *records],
        [UNDO_KEY],
        filtered=True,
        **options,
    )


@pytest.mark.parametrize("keep_seal", [True, False])
def test_report_modified_run_flags_checksum_mismatch(tmp_path, cli_runner, keep_seal):
    run_directory = write_run(
        tmp_path, [build_check_record(UNDO_KEY, "failed")], [UNDO_KEY], filtered=True
    )
    records = run_directory / "records.jsonl"
    records.write_bytes(records.read_bytes().replace(b'"failed"', b'"passed"'))
    if not keep_seal:
        (run_directory / "seal.json").unlink()
    assert cli_runner("report", tmp_path, "--merge")[0] == 3
    cli_runner("report", run_directory)
    assert "<error" in (run_directory / "junit.xml").read_text(encoding="utf-8")
    assert "does not match its checksums" in cli_runner("report", tmp_path)[1]


def test_missing_screenshot_passes_compare_and_blocks_signoff(tmp_path, cli_runner):
    run_directory = write_passing_run(tmp_path)
    next(run_directory.glob("evidence/*")).unlink()
    assert [cli_runner(command, run_directory)[0] for command in ("compare", "signoff")] == [0, 3]


def test_compare_modified_or_unfinished_run_exits_3(tmp_path, cli_runner):
    edited = write_passing_run(tmp_path)
    with (edited / "run.json").open("a") as file:
        file.write("\n")
    for run_directory in (
        edited,
        write_passing_run(tmp_path, end="killed"),
        write_passing_run(tmp_path, end="interrupted"),
    ):
        assert cli_runner("compare", run_directory)[0] == 3


def test_compare_leak_over_limit_exits_1(tmp_path, cli_runner):
    leak = MetricSample(metric="leak_kb_per_command", value=5000, source="proc")
    exit_code, out = cli_runner(
        "compare", write_passing_run(tmp_path, measured=build_rounds(extra=[leak]))
    )
    assert (exit_code, "Memory growth" in out) == (1, True)


def test_merge_single_shard_exits_3(tmp_path, cli_runner):
    assert cli_runner("report", write_filtered_run(tmp_path, shard=(1, 3)), "--merge")[0] == 3


@pytest.mark.parametrize(
    ("build_fields", "exit_code"),
    [({}, 0), ({"version_code": 21}, 2), ({"apk_sha256": ["f" * 64]}, 2)],
)
def test_merge_preinstalled_app_requires_same_build(tmp_path, cli_runner, build_fields, exit_code):
    installed = [CANDIDATE.model_copy(update={"apk_sha256": []})]
    for build in ({}, build_fields):
        write_filtered_run(tmp_path, [make_build_record(**build)], revisions=installed)
    assert cli_runner("report", tmp_path, "--merge")[0] == exit_code


def test_signoff_passing_run_preserves_other_run_failures(tmp_path, cli_runner):
    passing_run = write_passing_run(
        tmp_path, build_eval_records("new"), [SCORES_KEY], measured=build_rounds(30)
    )
    low_score_run = write_passing_run(tmp_path, build_eval_records("new", range(20)), [SCORES_KEY])
    slow_run = write_passing_run(
        tmp_path, measured=build_rounds(6, scale_metric("inference_ms", 1.06))
    )
    for failing_run in (low_score_run, slow_run):
        assert [
            cli_runner("signoff", *runs)[0]
            for runs in ((passing_run, failing_run), (failing_run, passing_run))
        ] == [1, 1]


def test_signoff_conflicting_policies_exits_2(tmp_path, cli_runner):
    strict = write_passing_run(tmp_path, policy={"budgets": [{"metric": "inference_ms", "max": 1}]})
    exit_code, out = cli_runner("signoff", write_passing_run(tmp_path), strict)
    assert (exit_code, "--policy" in out) == (2, True)


def test_signoff_relaxed_policy_adds_caveat(tmp_path, cli_runner, policy_options):
    run_directory = write_passing_run(
        tmp_path, policy={"budgets": [{"metric": "inference_ms", "max": 1}]}
    )
    exit_code, out = cli_runner("signoff", run_directory, *policy_options())
    assert (exit_code, "[Did not pass under the run's own policy: latency]" in out) == (0, True)


@pytest.mark.parametrize(
    ("run_policy", "signoff_policy", "exit_code"),
    [
        ({}, {"gate": {"rounds": 24}}, 3),
        ({"gate": {}}, {"gate": {"rounds": 24}}, 3),
        ({"gate": {}}, {"gate": {"rounds": 6}}, 0),
        ({"measurement": {"commands": 1}}, {"measurement": {"commands": 12}}, 3),
        ({}, {"conditioning": {"max_temperature_c": 35}}, 3),
        ({}, {"conditioning": {"max_temperature_c": 45}}, 0),
    ],
)
def test_signoff_requires_policy_measurement_settings(
    tmp_path, cli_runner, policy_options, run_policy, signoff_policy, exit_code
):
    assert (
        cli_runner(
            "signoff",
            write_passing_run(tmp_path, policy=run_policy),
            *policy_options(**signoff_policy),
        )[0]
        == exit_code
    )


def test_signoff_relaxed_conditions_add_caveat(tmp_path, cli_runner, policy_options):
    run_directory = write_passing_run(tmp_path, policy={"conditioning": {"max_thermal_status": 6}})
    exit_code, out = cli_runner("signoff", run_directory, *policy_options())
    assert (exit_code, "[Measured with conditioning.max_thermal_status at 6" in out) == (0, True)


def test_signoff_companion_covers_executed_cases(tmp_path, cli_runner, policy_options):
    cases = [build_check_key("validate-parse", case=name) for name in ("cut", "empty")]
    release = write_passing_run(
        tmp_path,
        [make_build_record(), *(build_check_record(case, "unverified") for case in cases)],
        cases,
    )
    debug = CANDIDATE.model_copy(update={"apk_sha256": ["d" * 64]})
    build = make_build_record(debuggable=True, apk_sha256=debug.apk_sha256)
    options = policy_options(required_checks=["validate-*"], signoff={"companion_checks": ["*"]})
    for executed_cases, exit_code in (cases[:1], 3), (cases, 0):
        companion = write_passing_run(
            tmp_path,
            [build, *map(build_check_record, executed_cases)],
            executed_cases,
            revisions=[BASELINE, debug],
        )
        assert cli_runner("signoff", release, companion, *options)[0] == exit_code


def test_report_cases_have_unique_anchors(tmp_path, cli_runner):
    cases = [build_check_key("undo", case=name) for name in ("back", "cancel")]
    run_directory = write_run(
        tmp_path, [build_check_record(case, "failed") for case in cases], cases
    )
    cli_runner("report", run_directory)
    page = (run_directory / "report.html").read_text(encoding="utf-8")
    assert len({part[:12] for part in page.split('id="check-')[1:]}) == 2


@pytest.mark.parametrize(
    "candidate",
    [
        lambda round_number, command: 0,
        lambda round_number, command: (
            compute_typical_latency(round_number, command) if command < 3 else ""
        ),
        lambda round_number, command: (
            compute_typical_latency(round_number, command) if round_number < 4 else ""
        ),
    ],
    ids=["zeros", "most commands missing", "most rounds missing"],
)
def test_compare_mostly_unmeasured_candidate_exits_3(cli_runner, latency_csv, candidate):
    assert cli_runner("compare", latency_csv(a=compute_typical_latency, b=candidate))[0] == 3


def test_compare_empty_revision_or_metric_exits_3(cli_runner, latency_csv):
    exit_code, out = cli_runner(
        "compare",
        latency_csv(a=compute_typical_latency, b=compute_typical_latency, c=lambda *_: ""),
    )
    assert (exit_code, "Missing: c on p1" in out) == (3, True)
    path = latency_csv(a=compute_typical_latency, b=compute_typical_latency)
    path.write_text(path.read_text() + "p1,a,1,,peak_rss_kb,\np1,b,1,,peak_rss_kb,\n")
    assert cli_runner("compare", path)[0] == 3


def test_compare_empty_first_round_keeps_baseline(cli_runner, latency_csv):
    path = latency_csv(
        a=lambda round_index, command_index: (
            compute_typical_latency(round_index, command_index) if round_index else ""
        ),
        b=lambda round_index, command_index: (
            2 * compute_typical_latency(round_index, command_index)
        ),
    )
    assert cli_runner("compare", path)[1].startswith("regressed: b against a")


def test_compare_same_file_twice_exits_2(cli_runner, latency_csv):
    path = latency_csv(a=compute_typical_latency, b=compute_typical_latency)
    assert cli_runner("compare", path, path.parent / ".." / path.parent.name / path.name)[0] == 2


@pytest.mark.parametrize("name", ["tokens/s", "Tokens per second", "decode-tps", "tok_s"])
def test_compare_lower_throughput_exits_1(cli_runner, latency_csv, name):
    path = latency_csv(
        a=compute_typical_latency,
        b=lambda round_index, command_index: (
            compute_typical_latency(round_index, command_index) / 2
        ),
    )
    path.write_text(path.read_text().replace("inference_ms", name))
    assert cli_runner("compare", path)[0] == 1


def test_mean_improvement_with_slower_command_blocks_pass(tmp_path):
    def transform_sample(sample, round_number):
        factor = (1.6, 2.6, 1.7, 2.4)[round_number - 1] if sample.command == "pay" else 0.9
        return sample.model_copy(update={"value": sample.value * factor})

    assert (
        load_verdict(
            write_passing_run(tmp_path, measured=build_rounds(4, transform_sample))
        ).exit_code
        != 0
    )


def test_budget_rejects_all_zero_samples(tmp_path):
    measured = build_rounds(6, scale_metric("peak_rss_kb", 0), revisions=[CANDIDATE])
    budgets = {"budgets": [{"metric": "peak_rss_kb", "max": 1e6}]}
    assert (
        load_verdict(
            write_passing_run(tmp_path, measured=measured, revisions=[CANDIDATE], policy=budgets)
        ).exit_code
        == 3
    )


def test_mostly_missing_gated_metric_unverified(tmp_path):
    measured = build_rounds()
    for launch in (launch for record in measured for launch in record.launches):
        launch.missing_metrics.extend(
            [MissingMetric(metric="inference_ms", reason="log lines were dropped")] * 7
        )
    check_result = get_check_result(
        load_verdict(write_run(tmp_path, measured, PERFORMANCE_KEYS)), "latency"
    )
    assert (check_result.outcome, "dropped" in check_result.message) == ("unverified", True)


def test_mostly_unscored_commands_unverified(tmp_path):
    unscored = build_eval_records("new", correct=None, function_choice=None)[1:]
    records = build_eval_records("old") + build_eval_records("new", total=1) + unscored
    verdict = load_verdict(write_passing_run(tmp_path, records, [SCORES_KEY, *REPLAY_KEYS]))
    assert {get_check_result(verdict, name).outcome for name in ("eval-scores", "eval-replay")} == {
        "unverified"
    }


def test_scores_with_all_thresholds_disabled_pass(tmp_path):
    names = "function_choice argument_validity safe_refusal unnecessary_action missed_confirmation"
    limits = {"evaluation": {"scores": dict.fromkeys(names.split())}}
    assert (
        load_verdict(
            write_passing_run(tmp_path, build_eval_records("new"), [SCORES_KEY], policy=limits)
        ).exit_code
        == 0
    )


def test_compare_duplicate_csv_exits_2(cli_runner, latency_csv):
    path = latency_csv(a=compute_typical_latency, b=compute_typical_latency)
    assert cli_runner("compare", path, shutil.copy(path, path.with_name("copy.csv")))[0] == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("inference_ms", ""), ("inference_ms", 0), ("load_ms", 0), ("step_us", 0), ("step_us", -1)],
)
def test_compare_command_without_valid_latency_exits_3(cli_runner, latency_csv, name, value):
    path = latency_csv(
        a=compute_typical_latency,
        b=lambda round_index, command_index: (
            value if command_index == 3 else compute_typical_latency(round_index, command_index)
        ),
    )
    path.write_text(path.read_text().replace("inference_ms", name))
    exit_code, out = cli_runner("compare", path)
    assert (exit_code, "b has few or no samples of the command 'say 3'" in out) == (3, True)


def test_compare_command_missing_from_baseline_exits_3(cli_runner, latency_csv):
    exit_code, out = cli_runner(
        "compare",
        latency_csv(
            a=lambda round_index, command_index: (
                "" if command_index == 3 else compute_typical_latency(round_index, command_index)
            ),
            b=compute_typical_latency,
        ),
    )
    assert (exit_code, "a has few or no samples of the command 'say 3'" in out) == (3, True)


def test_compare_device_without_candidate_samples_exits_3(cli_runner, latency_csv):
    path = latency_csv(a=compute_typical_latency, b=compute_typical_latency)
    header, *rows = path.read_text().splitlines()
    rows += [row.replace("p1", "p2") for row in rows if ",a," in row]
    path.write_text(f"{header},device_model\n" + "".join(f"{row},Pixel\n" for row in rows))
    exit_code, out = cli_runner("compare", path)
    assert (exit_code, "b has no samples on p2" in out) == (3, True)


def test_compare_mostly_empty_csv_exits_3(cli_runner, latency_csv):
    def compute_sparse_latency(round_number, command):
        return compute_typical_latency(round_number, command) if round_number < 4 else ""

    exit_code, out = cli_runner(
        "compare", latency_csv(a=compute_sparse_latency, b=compute_sparse_latency)
    )
    assert (exit_code, "Most of inference_ms was not measured" in out) == (3, True)


def test_compare_rounds_interrupted_by_crash_exits_3(tmp_path, cli_runner):
    crash_records = [
        build_check_record(PERFORMANCE_KEYS[0], "incomplete", message="the app crashed"),
        build_check_record(PERFORMANCE_KEYS[2], "failed"),
    ]
    exit_code, out = cli_runner("compare", write_passing_run(tmp_path, crash_records))
    assert (exit_code, "the app crashed" in out) == (3, True)


def test_compare_exceeded_budget_appears_in_headline(cli_runner, latency_csv, policy_options):
    options = policy_options(
        gate={"metrics": ["inference_ms"]}, budgets=[{"metric": "inference_ms", "max": 1}]
    )
    exit_code, out = cli_runner(
        "compare",
        latency_csv(a=compute_typical_latency, b=compute_typical_latency),
        *options,
        "--json",
    )
    assert exit_code == json.loads(out)["exit_code"] == 1
    assert cli_runner(
        "compare", latency_csv(a=compute_typical_latency, b=compute_typical_latency), *options
    )[1].startswith("unchanged, and over")


def test_signoff_waived_check_reports_missing_evidence(tmp_path, cli_runner, policy_options):
    run_directory = write_passing_run(
        tmp_path, measured=build_rounds(6, scale_metric("inference_ms", 1.5))
    )
    waiver = {"check": "latency", "owner": "Team", "reason": "Known", "expires": "2999-01-01"}
    assert (
        cli_runner("signoff", run_directory, *policy_options(signoff={"waivers": [waiver]}))[0] == 0
    )
    options = policy_options(
        signoff={"waivers": [waiver]}, budgets=[{"metric": "load_ms", "max": 900}]
    )
    exit_code, out = cli_runner("signoff", run_directory, *options)
    assert (exit_code, "load_ms was not measured" in out) == (3, True)


def test_replay_with_few_shared_commands_unverified(tmp_path):
    unscored = {"correct": None, "function_choice": None}
    old = build_eval_records("old")[:21] + build_eval_records("old", **unscored)[21:]
    new = build_eval_records("new", **unscored)[:20] + build_eval_records("new")[20:]
    check_result = get_check_result(
        load_verdict(write_passing_run(tmp_path, old + new, REPLAY_KEYS)), "eval-replay"
    )
    assert (check_result.outcome, "Only 1 of 40" in check_result.message) == ("unverified", True)


def test_compare_corrupt_seal_under_evidence_directory_exits_3(tmp_path, cli_runner, monkeypatch):
    run_directory = write_passing_run(tmp_path / "evidence")
    (run_directory / "seal.json").write_text("{")
    monkeypatch.chdir(tmp_path)
    assert cli_runner("compare", run_directory.relative_to(tmp_path))[0] == 3

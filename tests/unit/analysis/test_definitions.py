"""Test that the checks and metrics that a run defines are treated like the built-in ones."""

import csv
import io
import json
from dataclasses import replace

import pytest

from actionbench.analysis.history.trends import load_history
from actionbench.definitions import CheckDefinition, MetricDefinition
from actionbench.storage.reader import read_format_1_definitions
from actionbench.storage.records import CheckKey, MetricSample
from support.run_builder import (
    BASELINE,
    CANDIDATE,
    DEVICE_MODEL,
    build_check_key,
    build_check_record,
    build_rounds,
    format_reasons,
    get_check_result,
    load_verdict,
    make_build_record,
    scale_metric,
    write_passing_run,
)

BUILT_IN = read_format_1_definitions()
CACHE_CHECK = CheckDefinition("cache", "performance", "The cache works.", derived_from="metrics")
AUDIT_CHECK = CheckDefinition("audit", "compliance", "Calls are audited.", (), ("Audit passes",))
HIT_RATE = MetricDefinition("hit_rate", "Cache hit rate", "%", "cache", "higher")
DRIFT = MetricDefinition("drift_ms", "Clock drift", "ms", "latency", relative=False)
AUDIT_KEY = build_check_key("audit")
GATE = {"gate": {"rounds": 6, "metrics": ["hit_rate"]}}


def build_definitions(*metrics):
    return {
        "check_definitions": [*BUILT_IN.checks.values(), CACHE_CHECK, AUDIT_CHECK],
        "metric_definitions": [*BUILT_IN.metrics.values(), *metrics],
    }


def write_user_run(directory, factor=1.0, audit="passed", hit_rate=HIT_RATE, **options):
    """Write a run in which the candidate's hit rate is the baseline's times `factor`."""
    samples = [
        MetricSample(metric="hit_rate", value=80, source="log"),
        MetricSample(metric="drift_ms", value=-2, source="log"),
    ]
    return write_passing_run(
        directory,
        [build_check_record(AUDIT_KEY, audit)],
        [AUDIT_KEY, CheckKey(check="cache", device_model=DEVICE_MODEL)],
        measured=build_rounds(edit=scale_metric("hit_rate", factor), extra=samples),
        **build_definitions(hit_rate, DRIFT) | options,
    )


@pytest.mark.parametrize(
    ("factor", "policy", "outcome", "message"),
    [
        (0.7, GATE, "failed", "Cache hit rate regressed against old"),
        (1.2, GATE, "passed", "Cache hit rate against old is improved"),
        (0.7, {}, "passed", "Measured 1 of its metrics"),
        (1, {"budgets": [{"metric": "hit_rate", "min": 90}]}, "failed", "at least 90 %"),
    ],
)
def test_user_metric_decides_user_check(tmp_path, factor, policy, outcome, message):
    verdict = load_verdict(write_user_run(tmp_path, factor, policy=policy))
    check = get_check_result(verdict, "cache")
    assert (verdict.outcome, check.outcome, check.required) == (outcome, outcome, bool(policy))
    assert message in check.message


@pytest.mark.parametrize("fields", [{"check_id": "audit"}, {"better": None}, {"name": "other"}])
def test_gated_metric_without_evaluation_exits_3(tmp_path, fields):
    hit_rate = replace(HIT_RATE, **fields)
    verdict = load_verdict(write_user_run(tmp_path, 0.7, hit_rate=hit_rate, policy=GATE))
    assert verdict.exit_code == 3
    assert "the metric hit_rate" in format_reasons(verdict)


@pytest.mark.parametrize("command", ["compare", "signoff"])
def test_policy_with_unknown_metric_exits_2(tmp_path, cli_runner, policy_options, command):
    options = policy_options(gate={"metrics": ["hit_rat"]})
    exit_code, output = cli_runner(command, write_user_run(tmp_path), *options)
    assert exit_code == 2
    assert "policy.yaml:1" in output
    assert "the nearest is hit_rate" in output


def test_report_shows_user_metric_and_check(tmp_path, cli_runner):
    run_directory = write_user_run(tmp_path, 0.7, "failed", policy=GATE)
    assert cli_runner("report", run_directory)[0] == 0
    page = (run_directory / "report.html").read_text(encoding="utf-8")
    for text in ('<h2 id="cache">', 'href="#cache"', "<th>Compliance</th>", "Calls are audited."):
        assert text in page
    chart = (run_directory / "charts" / "cache-1-pixel-8.svg").read_text(encoding="utf-8")
    assert "Cache hit rate" in chart
    assert "56 %, n=6" in chart


@pytest.mark.parametrize(
    ("factor", "policy", "expected_code"),
    [
        (0.7, None, 1),
        (1.2, None, 0),
        (0.7, GATE, 1),
        (1, {"budgets": [{"metric": "hit_rate", "min": 90}]}, 1),
        (1, {"budgets": [{"metric": "hit_rate", "min": 70}]}, 0),
    ],
)
def test_exported_user_metric_compares_without_options(
    tmp_path, cli_runner, policy_options, factor, policy, expected_code
):
    _, text = cli_runner("export", write_user_run(tmp_path, factor))
    rows = csv.DictReader(io.StringIO(text))
    columns = {(row["metric"], row["unit"], row["better"], row["metric_flags"]) for row in rows}
    assert {("hit_rate", "%", "higher", ""), ("drift_ms", "ms", "lower", "absolute")} < columns
    (tmp_path / "samples.csv").write_text(text, newline="")
    options = policy_options(**policy) if policy else ()
    exit_code, output = cli_runner("compare", tmp_path / "samples.csv", "--json", *options)
    compared = {comparison["metric"] for comparison in json.loads(output)["comparisons"]}
    assert (exit_code, compared) == (expected_code, {"inference_ms", "peak_rss_kb", "hit_rate"})


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [("passed", (0, "passed")), ("failed", (1, "failed")), ("unverified", (3, "missing"))],
)
def test_signoff_lists_required_user_check(tmp_path, cli_runner, outcome, expected):
    run_directory = write_user_run(tmp_path, audit=outcome, policy={"required_checks": ["audit"]})
    exit_code, output = cli_runner("signoff", run_directory, "--json")
    statuses = {line["title"]: line["status"] for line in json.loads(output)["checklist"]}
    assert (exit_code, statuses["Audit passes"]) == expected
    assert statuses["User-defined tests pass"] == "passed"


def test_history_spans_old_runs_and_splits_trend_by_unit(tmp_path, cli_runner):
    write_passing_run(tmp_path)
    for day, unit in enumerate(["%", "%", "per mille"], 1):
        write_user_run(tmp_path, hit_rate=replace(HIT_RATE, unit=unit), day=day)
    trends = load_history(tmp_path).trends
    run_counts = {(t.definition.label, t.key.unit): len({r.id for r in t.runs}) for t in trends}
    assert run_counts["Inference", "ms"] == 4
    assert (run_counts["Cache hit rate", "%"], run_counts["Cache hit rate", "per mille"]) == (2, 1)
    assert cli_runner("report", tmp_path)[0] == 0
    assert "<b>Cache hit rate</b>" in (tmp_path / "index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["compare", "signoff", "report"])
def test_runs_with_contradictory_definitions_exit_2(tmp_path, cli_runner, command):
    runs = [write_user_run(tmp_path, hit_rate=replace(HIT_RATE, better=b)) for b in ("lower", None)]
    exit_code, output = cli_runner(
        command, *([tmp_path, "--merge"] if command == "report" else runs)
    )
    assert exit_code == 2
    assert "defines 'hit_rate' with better=" in output


@pytest.mark.parametrize(("audit", "expected_code"), [("passed", 0), ("failed", 1)])
def test_old_and_new_runs_sign_off_together(tmp_path, cli_runner, audit, expected_code):
    runs = write_passing_run(tmp_path), write_user_run(tmp_path, audit=audit)
    assert cli_runner("signoff", *runs, "--out", tmp_path)[0] == expected_code


def write_validation_run(directory, outcomes, is_companion=False):
    """Write a run with `outcomes` by function. The function None makes it a run of 0.2.0."""
    revision = CANDIDATE.model_copy(update={"apk_sha256": ["d" * 64]} if is_companion else {})
    keys = [build_check_key("validate-arguments", function=function) for function in outcomes]
    records = [build_check_record(key, outcomes[key.function]) for key in keys]
    records.append(make_build_record(debuggable=is_companion, apk_sha256=revision.apk_sha256))
    definitions = {} if None in outcomes else build_definitions()
    return write_passing_run(
        directory, records, keys, revisions=[BASELINE, revision], **definitions
    )


@pytest.mark.parametrize(
    ("outcomes", "function", "expected_code", "message"),
    [
        ({"pay": "failed", "call": "passed"}, "pay", 0, "validate-arguments (pay) waived by"),
        ({"pay": "failed", "call": "failed"}, "pay", 1, "failed: validate-arguments (call)"),
        ({"pay": "failed", "call": "failed"}, None, 0, "validate-arguments waived by"),
        ({None: "failed"}, "pay", 1, "not specific to one function"),
        ({None: "failed"}, None, 0, "validate-arguments waived by"),
    ],
)
def test_function_waiver_covers_single_function(
    tmp_path, cli_runner, policy_options, outcomes, function, expected_code, message
):
    waiver = {"check": "validate-arguments", "owner": "a", "reason": "b", "expires": "2999-01-01"}
    options = policy_options(signoff={"waivers": [waiver | {"function": function}]})
    exit_code, output = cli_runner("signoff", write_validation_run(tmp_path, outcomes), *options)
    assert exit_code == expected_code
    assert message in output


@pytest.mark.parametrize(
    ("release", "companion", "expected_code"),
    [
        ({None: "unverified"}, {"pay": "passed", "call": "passed"}, 0),
        ({None: "unverified"}, {"pay": "passed", "call": "unverified"}, 3),
        ({None: "unverified"}, {"pay": "passed", "call": "failed"}, 1),
        ({"pay": "unverified", "call": "unverified"}, {None: "passed"}, 0),
        ({"pay": "unverified", "call": "failed"}, {None: "passed"}, 1),
        ({"pay": "unverified", "call": "unverified"}, {"pay": "passed"}, 3),
    ],
)
def test_companion_matches_old_and_per_function_results(
    tmp_path, cli_runner, policy_options, release, companion, expected_code
):
    runs = write_validation_run(tmp_path, release), write_validation_run(tmp_path, companion, True)
    options = policy_options(required_checks=["validate-*"], signoff={"companion_checks": ["*"]})
    assert cli_runner("signoff", *runs, *options, "--out", tmp_path)[0] == expected_code


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("rss_kb", 1023, "1,023 kB"),
        ("rss_kb", 349_184, "341 MB"),
        ("leak_kb_per_command", -1536, "-1.5 MB/command"),
        ("inference_ms", 2048, "2,048 ms"),
    ],
)
def test_format_value_shows_large_sizes_in_mb(name, value, expected):
    assert BUILT_IN.metrics[name].format_value(value) == expected

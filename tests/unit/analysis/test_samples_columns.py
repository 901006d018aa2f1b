"""The optional columns of a samples CSV: direction, flags, timestamps and run problems."""

import json
from datetime import datetime, timedelta

import pytest

from actionbench.cli.main import main
from actionbench.config.policy import ReleasePolicy
from actionbench.storage.records import MissingMetric
from support.run_builder import (
    PERFORMANCE_KEYS,
    build_check_record,
    build_rounds,
    write_passing_run,
)


@pytest.fixture
def csv_writer(tmp_path):
    def write_csv(metric="inference_ms", factor=1.0, **columns):
        """Write 8 rounds. A column is a constant, or a function of round and revision index."""
        lines = [",".join(["device,revision,round,command,metric,value", *columns])]
        for round_index in range(8):
            for index, revision in enumerate("ab"):
                value = (100 + (round_index + index) % 2 / 10) * factor**index
                cells = [c(round_index, index) if callable(c) else c for c in columns.values()]
                row = ["p1", revision, round_index, "say", metric, value, *cells]
                lines.append(",".join(map(str, row)))
        path = tmp_path / "samples.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write_csv


@pytest.mark.parametrize(
    "metric",
    [
        *("avg_ts", "task_success_rate", "recall", "latency", "score", "images", "free_memory_mb"),
        *("battery_life_s", "dropped_fps", "errors_per_s", "mb_per_s", "items_per_ms"),
    ],
)
def test_compare_unknown_direction_exits_2_and_asks(cli_runner, csv_writer, metric):
    exit_code, output = cli_runner("compare", csv_writer(metric, 0.7))
    assert exit_code == 2
    assert f"unknown direction of {metric!r}" in output
    assert "--higher-is-better" in output


@pytest.mark.parametrize(
    ("metric", "columns", "options", "direction"),
    [
        ("recall_latency_ms", {}, [], "lower"),
        ("load_time_s", {}, [], "lower"),
        ("ms_per_token", {}, [], "lower"),
        ("Heap (MB)", {}, [], "lower"),
        ("tokens_per_ms", {}, [], "higher"),
        ("render_fps", {}, [], "higher"),
        ("avg_ts", {"unit": "t/s"}, [], "higher"),
        ("startup", {"unit": "s"}, [], "lower"),
        ("success_rate", {"better": "Higher"}, [], "higher"),
        ("error_rate", {"direction": "lower"}, [], "lower"),
        ("Success", {}, ["--higher-is-better", "Success"], "higher"),
        ("error_rate", {}, ["--lower-is-better", "error_rate"], "lower"),
        ("slack_ms", {}, ["--higher-is-better", "slack_ms"], "higher"),
    ],
)
def test_compare_known_direction_decides_verdict(
    cli_runner, csv_writer, metric, columns, options, direction
):
    _, output = cli_runner("compare", csv_writer(metric, 0.7, **columns), *options)
    assert output.startswith("improved" if direction == "lower" else "regressed")


@pytest.mark.parametrize(
    ("metric", "columns", "options", "message"),
    [
        ("inference_ms", {"better": "higher"}, [], "samples.csv:2 declares that higher"),
        ("score", {"better": "higher"}, ["--lower-is-better", "score"], "declares lower"),
        ("score", {"better": "up"}, [], "samples.csv:2: better is 'up'"),
        ("score", {}, ["--higher-is-better", "scroe"], "scroe"),
    ],
)
def test_compare_invalid_direction_exits_2(
    cli_runner, csv_writer, metric, columns, options, message
):
    exit_code, output = cli_runner("compare", csv_writer(metric, **columns), *options)
    assert exit_code == 2
    assert message in output


@pytest.mark.parametrize(
    ("custom_metrics", "expected_code", "message"),
    [
        ({"score": "higher"}, 1, "regressed"),
        ({"score": "lower"}, 0, "improved"),
        ({"score": "lower", "other": "lower"}, 3, "other was not measured"),
        ({}, 3, "score was not compared: its direction is unknown"),
    ],
)
def test_compare_policy_gates_custom_metrics(
    cli_runner, csv_writer, policy_options, custom_metrics, expected_code, message
):
    options = policy_options(gate={"metrics": [], "custom_metrics": custom_metrics})
    exit_code, output = cli_runner("compare", csv_writer("score", 0.7), *options)
    assert exit_code == expected_code
    assert message in output


def test_policy_without_custom_metrics_omits_key_from_digest_input():
    assert "custom_metrics" not in ReleasePolicy().model_dump_json()


@pytest.mark.parametrize("column", ["warmup", "voided"])
@pytest.mark.parametrize(("true", "false"), [("1.0", "0.0"), ("Y", "N"), ("TRUE", ""), ("1", "no")])
def test_compare_flag_spellings_exclude_true_rows(cli_runner, csv_writer, column, true, false):
    path = csv_writer(factor=9, **{column: lambda round_index, _: false if round_index else true})
    (comparison,) = json.loads(cli_runner("compare", path, "--json")[1])["comparisons"]
    assert (comparison["verdict"], comparison["rounds"]) == ("regressed", 7)


@pytest.mark.parametrize("column", ["warmup", "voided", "simulated", "timestamp"])
def test_compare_unknown_cell_value_names_column_line_and_value(cli_runner, csv_writer, column):
    path = csv_writer(**{column: lambda round_index, _: "FALSCH" if round_index == 1 else "0"})
    exit_code, output = cli_runner("compare", path)
    assert exit_code == 2
    assert f"samples.csv:4: {column} is 'FALSCH'" in output


def format_iso_time(minutes):
    return (datetime.fromisoformat("2026-03-01T23:55Z") + timedelta(minutes=minutes)).isoformat()


@pytest.mark.parametrize("format_time", [format_iso_time, lambda minutes: 1.8e12 + minutes * 6e4])
@pytest.mark.parametrize(
    ("get_minutes", "is_paired"),
    [
        (lambda round_index, index: 2 * round_index + (round_index + index) % 2, True),
        (lambda round_index, index: 0, True),
        (
            lambda round_index, index: (
                99 if (round_index, index) == (2, 1) else 2 * round_index + index
            ),
            True,
        ),
        (lambda round_index, index: 8 * index + round_index, False),
        (lambda round_index, index: 1440 * (1 - index), False),
    ],
    ids=["alternating", "constant", "one launch repeated", "consecutive", "separate days"],
)
def test_compare_timestamps_decide_pairing(
    cli_runner, csv_writer, format_time, get_minutes, is_paired
):
    path = csv_writer(factor=1.06, timestamp=lambda *launch: format_time(get_minutes(*launch)))
    output = json.loads(cli_runner("compare", path, "--json")[1])
    assert output["comparisons"][0]["paired"] == is_paired
    assert output["verdict"] == ("regressed" if is_paired else "inconclusive")
    assert ("not interleaved" in " ".join(output["notices"])) != is_paired


def write_edited_run(results_directory):
    run_directory = write_passing_run(results_directory)
    lines = (run_directory / "records.jsonl").read_bytes().splitlines(keepends=True)
    lines.remove(next(line for line in lines if b'"kind":"round"' in line))
    (run_directory / "records.jsonl").write_bytes(b"".join(lines))
    return run_directory


def write_run_with_launches(results_directory, **launch_fields):
    records = build_rounds()
    for record in records:
        record.launches[1] = record.launches[1].model_copy(update=launch_fields)
    return write_passing_run(results_directory, measured=records)


@pytest.mark.parametrize(
    ("write_run", "message"),
    [
        (write_passing_run, ""),
        (write_edited_run, "does not match its checksums"),
        (lambda path: write_passing_run(path, end="killed"), "was killed"),
        (lambda path: write_passing_run(path, end="interrupted"), "was interrupted"),
        (
            lambda path: write_passing_run(
                path, [build_check_record(PERFORMANCE_KEYS[0], "incomplete", message="crash")]
            ),
            "crash",
        ),
        (lambda path: write_run_with_launches(path, loaded_model="f" * 64), "loaded model"),
        (
            lambda path: write_run_with_launches(
                path,
                missing_metrics=[MissingMetric(metric="inference_ms", reason="lines dropped")] * 7,
            ),
            "lines dropped",
        ),
    ],
)
def test_export_then_compare_keeps_exit_code_of_run(
    tmp_path, capsys, cli_runner, write_run, message
):
    run_directory = write_run(tmp_path)
    assert main(["export", str(run_directory)]) == 0
    csv_text, warnings = capsys.readouterr()
    assert message in warnings
    assert bool(warnings) == bool(message)
    (tmp_path / "samples.csv").write_text(csv_text, encoding="utf-8", newline="")
    exit_code, output = cli_runner("compare", tmp_path / "samples.csv")
    assert exit_code == cli_runner("compare", run_directory)[0] == (3 if message else 0)
    assert message in output

"""Test `actionbench compare` on sample CSV files and run directories."""

import json

import numpy as np
import pytest

from actionbench.cli.main import main
from support.run_builder import (
    BASELINE,
    CANDIDATE,
    build_device_info,
    build_rounds,
    scale_metric,
    write_passing_run,
)

HEADER = "device,revision,round,command,metric,value"


def build_sample_rows(
    factor=1.0, metric="inference_ms", device_id="p1", round_count=8, names=("a", "b")
):
    rng = np.random.default_rng(0)
    return [
        (
            device_id,
            name,
            round_number,
            f"say {latency_ms}",
            metric,
            round(latency_ms * scale * rng.normal(1, 0.01), 2),
        )
        for round_number in range(1, round_count + 1)
        for name, scale in zip(names, (1, factor), strict=True)
        for latency_ms in (50, 400, 3000)
    ]


@pytest.fixture
def samples_csv(tmp_path):
    def write_csv(table, header=HEADER, separator=",", name="samples.csv"):
        lines = [header.split(","), *table]
        (tmp_path / name).write_text(
            "".join(separator.join(map(str, line)) + "\n" for line in lines), encoding="utf-8"
        )
        return tmp_path / name

    return write_csv


@pytest.fixture
def compare_cli(cli):
    def run_compare(*arguments):
        exit_code, stdout, stderr = cli("compare", *arguments, "--json")
        return exit_code, json.loads(stdout) if stdout else stderr

    return run_compare


@pytest.mark.parametrize(
    ("table", "exit_code", "verdict"),
    [
        (build_sample_rows(1), 0, "unchanged"),
        (build_sample_rows(1.1), 1, "regressed"),
        (build_sample_rows(0.9), 0, "improved"),
        (build_sample_rows(0.9, "decode_tps"), 1, "regressed"),
        (build_sample_rows(0.9, "tokens_per_s"), 1, "regressed"),
        (build_sample_rows(1.1, "my_step_ms"), 1, "regressed"),
        (build_sample_rows(1, round_count=2), 3, "inconclusive"),
        (build_sample_rows(0.9) + build_sample_rows(1.1, device_id="p2"), 1, "regressed"),
        (
            build_sample_rows(0.9)
            + [row for row in build_sample_rows(device_id="p2") if row[1] == "a"],
            3,
            "inconclusive",
        ),
        (build_sample_rows(1.1, names=("candidate", "baseline")), 0, "improved"),
        ([(*row[:5], 0) for row in build_sample_rows(metric="validation_ms")], 0, "unchanged"),
        ([(*row[:5], 0) for row in build_sample_rows()], 3, "inconclusive"),
    ],
)
def test_compare_six_column_csv_returns_verdict(
    samples_csv, compare_cli, table, exit_code, verdict
):
    actual_exit_code, result = compare_cli(samples_csv(table))
    assert (actual_exit_code, result["verdict"]) == (exit_code, verdict)


def test_compare_reports_effect_size_and_changed_commands(samples_csv, compare_cli):
    table = [
        (*r[:5], r[5] * (2 if r[1::2][:2] == ("b", "say 400") else 1))
        for r in build_sample_rows(1.1)
    ]
    table += [(*row[:3], f"{row[3]} again", *row[4:]) for row in build_sample_rows(1.1)]
    (comparison,) = compare_cli(samples_csv(table))[1]["comparisons"]
    assert comparison["total_pct"]["value"] == pytest.approx(100 * (1.1 * 7300 / 6900 - 1), abs=1)
    assert comparison["change_pct"]["value"] == pytest.approx(10, abs=2)
    assert comparison["moved"][0]["command"] == "say 400"
    assert comparison["moved"][0]["change_pct"]["value"] == pytest.approx(120, abs=3)


def test_compare_accepts_either_revision_as_baseline(samples_csv, compare_cli):
    assert (
        compare_cli(samples_csv(build_sample_rows(1.1)), "--baseline", "b", "--candidate", "a")[1][
            "verdict"
        ]
        == "improved"
    )
    assert (
        compare_cli(samples_csv(build_sample_rows(1.1)), "--candidate", "a")[1]["baseline"] == "b"
    )
    for arguments in (["--baseline", "c"], ["--baseline", "a", "--candidate", "a"]):
        assert compare_cli(samples_csv(build_sample_rows()), *arguments)[0] == 2


@pytest.mark.parametrize(
    ("separator", "format_number"),
    [
        (";", lambda value: str(value).replace(".", ",")),
        (";", lambda value: f"{value:_}".replace(".", ",").replace("_", ".")),
        (";", str),
        (",", lambda value: f'"{value:,}"'),
        ("\t", lambda value: f"{value:E}"),
    ],
)
def test_compare_parses_spreadsheet_number_formats(
    samples_csv, compare_cli, separator, format_number
):
    expected = compare_cli(samples_csv(build_sample_rows(1.1)))
    assert (
        compare_cli(
            samples_csv(
                [(*row[:5], format_number(row[5])) for row in build_sample_rows(1.1)],
                separator=separator,
            )
        )
        == expected
    )


@pytest.mark.parametrize("value", ["fast", "nan", "inf", "1e999", "12 ms", "-1", '"1,5"'])
def test_compare_invalid_value_reports_line_number(samples_csv, compare_cli, value):
    exit_code, message = compare_cli(
        samples_csv([*build_sample_rows(), ("p1", "a", 9, "x", "inference_ms", value)])
    )
    assert (exit_code, "samples.csv:50" in message) == (2, True)


def test_compare_ambiguous_number_exits_2(samples_csv, compare_cli):
    exit_code, message = compare_cli(
        samples_csv([(*row[:5], "1.234") for row in build_sample_rows()], separator=";")
    )
    assert (exit_code, "samples.csv:2: 1.234 could be" in message) == (2, True)


def test_compare_empty_value_counts_as_missing(samples_csv, compare_cli):
    table = [(*row[:5], "") if row[1:3] == ("b", 1) else row for row in build_sample_rows()]
    (comparison,) = compare_cli(samples_csv(table))[1]["comparisons"]
    assert (comparison["verdict"], comparison["rounds"]) == ("unchanged", 7)
    assert sum(comparison["left_out"].values()) == 3


def test_compare_pools_devices_of_same_model_and_keeps_labels(samples_csv, compare_cli):
    table = [
        (*row, "Pixel", "emulator")
        for device_id in ("p1", "p2")
        for row in build_sample_rows(device_id=device_id)
    ]
    (comparison,) = compare_cli(samples_csv(table, f"{HEADER},device_model,device_kind"))[1][
        "comparisons"
    ]
    assert (comparison["rounds"], comparison["labels"]) == (16, ["emulator"])


def test_compare_applies_policy_metrics_and_budgets(tmp_path, samples_csv, compare_cli):
    samples, policy = (
        samples_csv(build_sample_rows() + build_sample_rows(2, "turn_ms")),
        tmp_path / "policy.yaml",
    )
    for text, exit_code in [
        ("gate: {metrics: [inference_ms]}", 0),
        ("gate: {metrics: [inference_ms, load_ms]}", 3),
        ("gate: {metrics: [inference_ms]}\nbudgets: [{metric: turn_ms, max: 500}]", 1),
        ("gate: {metrics: [inferenec_ms]}", 2),
    ]:
        policy.write_text(text)
        assert compare_cli(samples, "--policy", policy)[0] == exit_code


def test_compare_run_directory_uses_stored_policy(tmp_path, capsys):
    run_directory = write_passing_run(
        tmp_path, measured=build_rounds(6, scale_metric("peak_rss_kb", 1.5))
    )
    assert main(["compare", str(run_directory)]) == 1
    assert "regressed    peak_rss_kb of new on Pixel 8" in capsys.readouterr().out
    assert main(["compare", str(run_directory), str(run_directory)]) == 2


def write_single_revision_run(results, revision, factor, seed):
    measured = build_rounds(
        12,
        lambda sample, _: sample.model_copy(update={"value": sample.value * factor}),
        revisions=[revision],
        seed=seed,
    )
    return write_passing_run(results, measured=measured, revisions=[revision])


@pytest.mark.parametrize(("factor", "verdict"), [(1.06, "inconclusive"), (1.3, "regressed")])
def test_compare_separate_runs_unpaired_with_run_noise(tmp_path, compare_cli, factor, verdict):
    _, result = compare_cli(
        write_single_revision_run(tmp_path, CANDIDATE, 1, 0),
        write_single_revision_run(tmp_path, CANDIDATE, factor, 1),
    )
    assert (result["verdict"], result["comparisons"][0]["paired"]) == (verdict, False)


@pytest.mark.parametrize(
    ("levels", "verdict"), [((1, 1.001, 0.999), "unchanged"), ((1, 1.2, 0.8), "inconclusive")]
)
def test_compare_multiple_runs_estimates_between_run_noise(tmp_path, compare_cli, levels, verdict):
    run_directories = [
        write_single_revision_run(tmp_path, r, level, n)
        for r in (BASELINE, CANDIDATE)
        for n, level in enumerate(levels)
    ]
    assert compare_cli(*run_directories)[1]["verdict"] == verdict


def test_compare_virtual_with_physical_device_exits_2(tmp_path, compare_cli):
    exit_code, message = compare_cli(
        write_passing_run(tmp_path),
        write_passing_run(tmp_path, devices=[build_device_info(kind="virtual")]),
    )
    assert (exit_code, "phone and virtual" in message) == (2, True)


def test_compare_same_name_different_models_yields_two_candidates(tmp_path, compare_cli):
    retrained = CANDIDATE.model_copy(update={"model_sha256": "3" * 64})
    first = write_passing_run(tmp_path)
    second = write_passing_run(
        tmp_path,
        measured=build_rounds(revisions=[BASELINE, retrained]),
        revisions=[BASELINE, retrained],
    )
    assert compare_cli(first, second)[1]["candidates"] == [
        f"new@{first.name}",
        f"new@{second.name}",
    ]

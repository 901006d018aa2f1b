"""The gate's verdicts under the noise patterns of phones. All samples are simulated."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from actionbench.analysis.gate.comparisons import should_stop
from actionbench.analysis.gate.decision import SequentialTestParameters, compare_series
from actionbench.analysis.statistics import compute_group_quantiles
from actionbench.config.policy import GateConfig, ReleasePolicy
from actionbench.storage.reader import read_format_1_definitions
from actionbench.storage.samples import PairingKey, SampleSeries
from support.run_builder import build_rounds

PASSING_VERDICTS = {"unchanged", "improved"}


def build_series(table, run=""):
    series = SampleSeries()
    for (round_index, command_index), value in np.ndenumerate(table):
        series.values.append(value)
        series.pairing_keys.append(PairingKey(run, "unit", str(round_index)))
        series.commands.append(str(command_index))
        series.outcomes.append("")
    return series


def compare_tables(values, metric="inference_ms", candidate_run=""):
    """Compare `values[0]` with `values[1]`. For a rate, compare their reciprocals."""
    values = (
        1e4 / values if read_format_1_definitions().metrics[metric].better == "higher" else values
    )
    baseline, candidate = build_series(values[0]), build_series(values[1], candidate_run)
    return compare_series(
        baseline,
        candidate,
        read_format_1_definitions().metrics[metric],
        SequentialTestParameters(GateConfig(), 1, False),
    )


def simulate_latencies(rng, round_count=12, command_count=12):
    shape = (2, round_count, command_count)
    noise = rng.lognormal(0, 0.05, shape) * rng.lognormal(0, 0.015, (2, round_count, 1))
    return np.geomspace(60, 3000, command_count) * noise


@pytest.mark.parametrize("metric", ["inference_ms", "decode_tps", "peak_rss_kb"])
@pytest.mark.parametrize(
    ("round_count", "command_count", "launch_count", "factor"),
    [(12, 12, 2, 10), (12, 1, 2, 10), (6, 50, 1, 3), (40, 6, 1, 3), (20, 1, 4, 3), (12, 6, 6, 5)],
)
def test_gate_extreme_candidate_launches_block_pass(
    metric, round_count, command_count, launch_count, factor
):
    rng = np.random.default_rng(0)
    for candidate_run in ["", "", "separate run"]:
        values = simulate_latencies(rng, round_count, command_count)
        values[1] *= 0.95
        values[1, :launch_count] *= factor
        assert compare_tables(values, metric, candidate_run).verdict not in PASSING_VERDICTS


@pytest.mark.parametrize(
    ("metric", "revisions", "verdict"),
    [
        ("load_ms", [1], "unchanged"),
        ("peak_rss_kb", [1], "inconclusive"),
        ("peak_rss_kb", [0], "unchanged"),
        ("peak_rss_kb", [0, 1], "unchanged"),
    ],
)
def test_gate_single_tripled_sample_verdict_by_metric_and_revision(metric, revisions, verdict):
    values = np.random.default_rng(0).normal(100, 1, (2, 12, 1))
    values[revisions, 5] *= 3
    assert compare_tables(values, metric).verdict == verdict


@pytest.mark.parametrize("metric", ["inference_ms", "decode_tps"])
def test_gate_higher_total_and_lower_median_blocks_pass(metric):
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = simulate_latencies(rng, 20)
        values[1] *= np.repeat([0.85, 1.09], 6)
        assert compare_tables(values, metric).verdict not in PASSING_VERDICTS


@pytest.mark.parametrize("seed", range(5))
def test_total_effect_without_noise_approximates_ratio_of_sums(seed):
    baseline, candidate = np.random.default_rng(seed).lognormal(np.arange(8), 0.15, (2, 1, 8))
    finding = compare_tables(np.array([baseline, candidate]).repeat(6, axis=1))
    expected_ratio = candidate.sum() / baseline.sum()
    assert 1 + finding.total_pct.value / 100 == pytest.approx(expected_ratio, rel=0.002)


def test_gate_identical_revisions_with_bimodal_calls_rarely_report_change():
    rng, verdicts = np.random.default_rng(0), Counter()
    for _ in range(300):
        values = simulate_latencies(rng)
        values *= np.where(rng.random(values.shape) < 0.35, 2.2, 1)
        verdicts[compare_tables(values).verdict] += 1
    assert verdicts["regressed"] + verdicts["improved"] <= 9


def test_gate_slowdown_with_coarse_timer_blocks_pass():
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = simulate_latencies(rng) * [[[1]], [[1.12]]]
        assert compare_tables(400 * np.ceil(values / 400)).verdict not in PASSING_VERDICTS


def test_should_stop_with_extreme_launch_continues_past_passing_analysis():
    def scale_second_launch(sample, round_number):
        return sample.model_copy(update={"value": sample.value * (10 if round_number == 2 else 1)})

    assert should_stop(build_rounds(12), ReleasePolicy(), ["old", "new"], 1)
    assert not should_stop(
        build_rounds(12, scale_second_launch), ReleasePolicy(), ["old", "new"], 1
    )


def test_should_stop_with_unproven_slow_command_continues_past_cap():
    def scale_one_command(sample, round_number):
        factor = 0.5 if round_number in (2, 3) else 2.5
        value = sample.value * (factor if sample.command == "note" else 1)
        return sample.model_copy(update={"value": value})

    assert not should_stop(build_rounds(14, scale_one_command), ReleasePolicy(), ["old", "new"], 1)
    assert should_stop(build_rounds(28, scale_one_command), ReleasePolicy(), ["old", "new"], 1)


@pytest.mark.parametrize("level", [0.25, 0.5])
def test_compute_group_quantiles_with_nan_matches_numpy(level):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(20), np.arange(1, 21)))
    values = np.where((rng.random(len(groups)) < 0.2) & (groups > 8), np.nan, rng.random(210))
    expected = [np.nanquantile(values[groups == group], level) for group in range(20)]
    assert compute_group_quantiles(values, groups, level) == pytest.approx(expected)


def test_gate_one_command_per_round_uses_linear_memory():
    series = build_series(np.full((3000, 1), 100.0))
    series.commands = [str(index) for index in range(3000)]
    tracemalloc.start()
    try:
        finding = compare_series(
            series,
            series,
            read_format_1_definitions().metrics["turn_ms"],
            SequentialTestParameters(GateConfig(), 1, False),
        )
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert finding.verdict == "unchanged"
    assert peak_bytes < 10e6  # One dense table of rounds by commands takes 72 MB.

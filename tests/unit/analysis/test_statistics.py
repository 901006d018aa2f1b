"""Test the statistical estimators against SciPy and known distributions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from actionbench.analysis.gate.decision import (
    FALSE_POSITIVE_RATE,
    SequentialTestParameters,
    compare_series,
)
from actionbench.analysis.statistics import (
    estimate_proportion,
    estimate_quantile,
    estimate_robust_mean,
)
from actionbench.config.policy import GateConfig
from actionbench.storage.reader import read_format_1_definitions
from actionbench.storage.records import MetricSample
from actionbench.storage.samples import PairingKey, SampleSeries

TEST_PARAMETERS = SequentialTestParameters(GateConfig(), comparison_count=1, sequential=False)


def build_series(table, run=""):
    sample_series = SampleSeries()
    for (round_index, command), value in np.ndenumerate(table):
        if not np.isnan(value):
            sample = MetricSample(metric="m", value=value, source="", command=str(command))
            sample_series.add_sample(PairingKey(run, "unit", str(round_index)), sample)
    return sample_series


def compare_matrices(baseline, candidate, runs=("", "")):
    return compare_series(
        build_series(baseline, runs[0]),
        build_series(candidate, runs[1]),
        read_format_1_definitions().metrics["inference_ms"],
        TEST_PARAMETERS,
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=5, max_size=40))
def test_robust_mean_with_outlier_matches_scipy_trimmed_mean(values):
    values = np.array([*values, 1e12])
    expected = stats.trim_mean(values, 0.2)
    assert estimate_robust_mean(values).value == pytest.approx(expected, abs=1e-6)


def test_robust_mean_without_outlier_matches_t_test():
    values = np.random.default_rng(0).normal(0.02, 0.03, 12)
    expected = stats.ttest_1samp(values, 0, alternative="greater").pvalue
    assert estimate_robust_mean(values).compute_p_value() == pytest.approx(expected)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_interval_matches_scipy(total, fraction):
    success_count = round(total * fraction)
    actual, expected = (
        estimate_proportion(success_count, total),
        stats.binomtest(success_count, total).proportion_ci(method="wilson"),
    )
    assert (actual.low, actual.high) == pytest.approx(tuple(expected), abs=1e-9)


@pytest.mark.parametrize("fraction", [0.5, 0.9])
def test_quantile_interval_covers_true_value_with_launch_variance(fraction):
    rng, covered_count = np.random.default_rng(0), 0
    true_value = stats.norm.ppf(fraction, scale=np.sqrt(2))
    for _ in range(400):
        values = rng.normal(size=(12, 1)) + rng.normal(size=(12, 12))
        actual = estimate_quantile(values.ravel(), np.repeat(np.arange(12), 12), fraction)
        covered_count += actual.low <= true_value <= actual.high
    assert covered_count >= 0.92 * 400


def test_quantile_with_insufficient_samples_omits_interval():
    assert estimate_quantile(np.arange(5.0), np.arange(5), 0.5).low is None
    estimate = estimate_quantile(np.arange(6.0), np.arange(6), 0.5)
    assert (estimate.low, estimate.value, estimate.high) == (0, 2.5, 5)


@given(st.integers(1, 10_000))
def test_total_alpha_equals_false_alarm_rate(comparisons):
    test_parameters = SequentialTestParameters(GateConfig(), comparisons, sequential=True)
    assert comparisons * sum(
        map(test_parameters.compute_alpha, test_parameters.interim_analyses)
    ) == pytest.approx(FALSE_POSITIVE_RATE)


@given(
    st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 6), st.sampled_from(["", "other run"])
)
def test_comparison_of_arbitrary_values_contains_no_nan(seed, round_count, command_count, run):
    choices = [0, 0, 1e-9, 1, 1, 2, 1e12, -5, np.nan]
    actual = compare_matrices(
        *np.random.default_rng(seed).choice(choices, (2, round_count, command_count)), ("", run)
    )
    assert "nan" not in repr(actual)
    assert actual.rounds >= 3 or actual.verdict == "inconclusive"


@given(st.integers(0, 2**32), st.floats(0.5, 2), st.floats(1e-3, 1e6))
def test_comparison_scale_invariant_and_antisymmetric(seed, factor, scale):
    baseline, candidate = np.random.default_rng(seed).lognormal(0, 0.05, (2, 8, 5)) * [
        [[1]],
        [[factor]],
    ]
    actual, rescaled = (
        compare_matrices(baseline, candidate),
        compare_matrices(baseline * scale, candidate * scale),
    )
    assert (rescaled.verdict, rescaled.change_pct.value) == (
        actual.verdict,
        pytest.approx(actual.change_pct.value, abs=1e-6),
    )
    reverse_change_pct = compare_matrices(candidate, baseline).change_pct.value
    assert (1 + actual.change_pct.value / 100) * (1 + reverse_change_pct / 100) == pytest.approx(1)


def test_faster_candidate_on_noisy_host_passes():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        shape = (2, 6, 6)
        waits_ms = rng.exponential(4, shape) * (rng.random(shape) < 0.15)
        baseline, candidate = [[[3.2]], [[1.4]]] * rng.lognormal(0, 0.2, (2, 6, 1)) * rng.lognormal(
            0, 0.2, shape
        ) + waits_ms
        verdicts.append(compare_matrices(baseline, candidate).verdict)
    assert "regressed" not in verdicts
    assert verdicts.count("inconclusive") <= 3

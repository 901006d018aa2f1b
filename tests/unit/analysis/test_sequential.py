"""Test the sequential stopping rule for measurement rounds."""

import numpy as np
import pytest

from actionbench.analysis.gate.comparisons import should_stop
from actionbench.config.policy import GateConfig, ReleasePolicy
from support.run_builder import (
    CANDIDATE,
    build_rounds,
    load_verdict,
    scale_metric,
    write_passing_run,
)


def count_rounds_until_stop(measured, policy=None, device_models=1):
    names = [launch.revision for launch in measured[0].launches]
    counts = range(len(measured) + 1)
    return next(
        n
        for n in counts
        if should_stop(measured[:n], policy or ReleasePolicy(), names, device_models)
    )


def add_noise(sigma, seed=0):
    factors = np.random.default_rng(seed).lognormal(0, sigma, 40)
    return lambda sample, round_number: sample.model_copy(
        update={"value": sample.value * factors[round_number]}
    )


def test_large_regression_stops_at_first_interim_analysis():
    assert count_rounds_until_stop(build_rounds(30, scale_metric("inference_ms", 1.5))) == 4


def test_unchanged_candidate_stops_after_tail_latency_minimum():
    assert count_rounds_until_stop(build_rounds(30)) == 12


@pytest.mark.parametrize(("device_models", "cap"), [(1, 14), (50, 20)])
def test_round_cap_grows_with_comparison_count(device_models, cap):
    assert (
        count_rounds_until_stop(build_rounds(30, add_noise(0.12)), device_models=device_models)
        == cap
    )


def test_undecided_tail_latency_extends_round_cap(tmp_path):
    def add_tail_latency(sample, round_number):
        is_slow = sample.command == "pay" and round_number % 5 == 0
        return sample.model_copy(update={"value": sample.value * (3 if is_slow else 1)})

    measured = build_rounds(60, add_tail_latency)
    round_count = count_rounds_until_stop(measured)
    assert round_count == 42
    assert (
        load_verdict(
            write_passing_run(tmp_path, measured=measured[:round_count], policy={"gate": {}})
        ).exit_code
        != 0
    )


def test_fixed_round_count_ignores_excluded_rounds():
    measured = build_rounds(30, scale_metric("inference_ms", 1.5))
    measured[1] = measured[1].model_copy(update={"exclusion_reason": "throttled"})
    assert count_rounds_until_stop(measured, ReleasePolicy(gate=GateConfig(rounds=7))) == 8


def test_single_revision_stops_after_six_rounds():
    assert count_rounds_until_stop(build_rounds(30, revisions=[CANDIDATE])) == 6


@pytest.mark.parametrize("factor", [0.7, 1, 1.04, 1.08, 1.3])
def test_early_stop_yields_conclusive_verdict(tmp_path, factor):
    measured = build_rounds(30, scale_metric("inference_ms", factor))
    run_directory = write_passing_run(
        tmp_path, measured=measured[: count_rounds_until_stop(measured)], policy={"gate": {}}
    )
    assert load_verdict(run_directory).exit_code == (1 if factor > 1 else 0)

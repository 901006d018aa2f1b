"""Test the checks that are derived from rounds and evaluation records."""

import pytest

from actionbench.storage.records import MetricSample, MissingMetric
from support.run_builder import (
    BASELINE,
    CANDIDATE,
    DEVICE_MODEL,
    build_check_key,
    build_eval_records,
    build_rounds,
    format_reasons,
    get_check_result,
    load_verdict,
    scale_metric,
    write_passing_run,
)

EVALUATION_KEYS = [
    build_check_key(name, revision=revision)
    for name in ("eval-scores", "eval-replay")
    for revision in ("old", "new")
]
ENERGY_KEY = build_check_key("energy", revision=None)


def copy_model(model, **fields):
    return model.model_copy(update=fields)


def add_tail_latency(sample, round_number):
    is_slow = sample.command == ["note", "pay", "call", "weather", "memo", "list"][round_number % 6]
    return copy_model(sample, value=sample.value * 4) if is_slow else sample


@pytest.mark.parametrize(
    ("edit", "check", "message"),
    [
        (scale_metric("inference_ms", 1.1), "latency", "changed by +"),
        (scale_metric("inference_ms", 2, "pay"), "latency", "the command 'pay'"),
        (add_tail_latency, "latency", "slowest calls"),
        (scale_metric("peak_rss_kb", 1.3), "memory", "Peak RSS regressed"),
    ],
)
def test_gate_detects_regression_in_six_rounds(tmp_path, edit, check, message):
    verdict = load_verdict(write_passing_run(tmp_path, measured=build_rounds(6, edit)))
    assert [
        check_result.check for check_result in verdict.checks if check_result.outcome == "failed"
    ] == [check]
    assert (verdict.exit_code, message in get_check_result(verdict, check).message) == (1, True)


def test_significant_change_below_floor_passes(tmp_path):
    verdict = load_verdict(
        write_passing_run(tmp_path, measured=build_rounds(60, scale_metric("inference_ms", 1.012)))
    )
    assert (verdict.exit_code, verdict.comparisons[0].p_worse < 1e-6) == (0, True)


def test_gate_extreme_launch_blocks_pass_without_hiding_regression(tmp_path):
    def add_slow_launch(factor):
        return lambda sample, round_number: copy_model(
            sample, value=sample.value * factor * (5 if round_number == 3 else 1)
        )

    assert (
        load_verdict(
            write_passing_run(tmp_path, measured=build_rounds(8, add_slow_launch(1)))
        ).exit_code
        == 3
    )
    assert (
        load_verdict(
            write_passing_run(tmp_path, measured=build_rounds(8, add_slow_launch(1.1)))
        ).exit_code
        == 1
    )


def test_ungated_metric_regression_reported_as_notice(tmp_path):
    rate = MetricSample(metric="decode_tps", value=50, source="log")
    verdict = load_verdict(
        write_passing_run(
            tmp_path, measured=build_rounds(6, scale_metric("decode_tps", 0.5), extra=[rate])
        )
    )
    assert (verdict.exit_code, format_reasons(verdict)) == (
        0,
        "Regressed, but not gated: decode_tps.",
    )
    assert verdict.comparisons[-1].change_pct.value == pytest.approx(-50, abs=0.01)


def test_fast_failures_not_counted_as_improvement(tmp_path):
    def inject_failures(sample, _):
        should_fail = sample.command not in ("", "note")
        return (
            copy_model(sample, value=1, outcome="failed")
            if should_fail
            else scale_metric("inference_ms", 0.5)(sample, 0)
        )

    verdict = load_verdict(write_passing_run(tmp_path, measured=build_rounds(6, inject_failures)))
    assert (verdict.exit_code, verdict.comparisons[0].verdict) == (3, "inconclusive")
    assert verdict.comparisons[0].excluded_counts == {
        "the outcome differed between the revisions": 60
    }


def test_wrong_loaded_model_exits_3(tmp_path):
    stale_revision = CANDIDATE.model_copy(update={"model_sha256": BASELINE.model_sha256})
    verdict = load_verdict(
        write_passing_run(tmp_path, measured=build_rounds(revisions=[BASELINE, stale_revision]))
    )
    assert (verdict.exit_code, "loaded model 111111111111" in format_reasons(verdict)) == (3, True)


def test_metric_with_different_sources_exits_3(tmp_path):
    verdict = load_verdict(
        write_passing_run(
            tmp_path,
            measured=build_rounds(6, lambda sample, _: copy_model(sample, source="screen")),
        )
    )
    assert (verdict.exit_code, "the sources differ" in format_reasons(verdict)) == (3, True)


def test_low_resolution_source_exits_3(tmp_path):
    coarse = MetricSample(metric="turn_ms", value=300, source="screen", uncertainty=150)
    policy = {"gate": {"metrics": ["turn_ms"], "rounds": 6}}
    verdict = load_verdict(
        write_passing_run(tmp_path, measured=build_rounds(extra=[coarse]), policy=policy)
    )
    assert (verdict.exit_code, verdict.comparisons[0].labels) == (3, ["host-timed"])


def test_warmups_and_excluded_rounds_ignored(tmp_path):
    warmup = MetricSample(metric="inference_ms", value=1e6, source="log", warmup=True)
    throttled_rounds = [
        copy_model(r, exclusion_reason="throttled", attempt=2)
        for r in build_rounds(6, scale_metric("inference_ms", 9))
    ]
    verdict = load_verdict(
        write_passing_run(tmp_path, throttled_rounds, measured=build_rounds(extra=[warmup]))
    )
    assert (verdict.exit_code, verdict.summaries[1].samples) == (0, 36)
    assert verdict.summaries[1].max == pytest.approx(1280, rel=0.05)


def test_missing_gated_metric_reports_cause(tmp_path):
    measured = build_rounds(6, lambda sample, _: None if sample.metric == "peak_rss_kb" else sample)
    measured[0].launches[1].missing_metrics.append(
        MissingMetric(metric="peak_rss_kb", reason="the pid changed")
    )
    verdict = load_verdict(write_passing_run(tmp_path, measured=measured))
    assert (
        verdict.exit_code,
        "the pid changed" in get_check_result(verdict, "memory").message,
    ) == (3, True)


@pytest.mark.parametrize(
    ("budget", "exit_code"),
    [
        ({"max": 300}, 0),
        ({"max": 200}, 1),
        ({"min": 300}, 1),
        ({"max": 200, "device_model": DEVICE_MODEL}, 1),
        ({"max": 1000, "statistic": "p90"}, 1),
        ({"max": 2000, "statistic": "max"}, 0),
        ({"max": 2000, "statistic": "p99"}, 3),
        ({"max": 1, "metric": "load_ms"}, 3),
    ],
)
def test_budget_determines_exit_code(tmp_path, budget, exit_code):
    policy = {"budgets": [{"metric": "inference_ms"} | budget]}
    assert load_verdict(write_passing_run(tmp_path, policy=policy)).exit_code == exit_code


@pytest.mark.parametrize(
    ("slopes", "expected_outcome"),
    [
        ([0, -40, 12, 3, 0, 90], "passed"),
        ([4096, 4100, 4090, 4200, 3900, 4096], "failed"),
        ([4096, 4100, -60000, 4200, 3900, 4096], "failed"),
        ([0, 5000, 100, 3000, -900, 4000], "unverified"),
    ],
)
def test_default_leak_limit_determines_memory_outcome(tmp_path, slopes, expected_outcome):
    def set_leak_slope(sample, round_number):
        return (
            copy_model(sample, value=slopes[round_number - 1])
            if "leak" in sample.metric
            else sample
        )

    leak_sample = MetricSample(metric="leak_kb_per_command", value=0, source="proc")
    assert (
        get_check_result(
            load_verdict(
                write_passing_run(
                    tmp_path, measured=build_rounds(6, set_leak_slope, extra=[leak_sample])
                )
            ),
            "memory",
        ).outcome
        == expected_outcome
    )


@pytest.mark.parametrize(
    ("idle_mw", "error_mw", "expected_outcome", "exit_code"),
    [(-3, 20, "passed", 0), (900, 50, "failed", 1), (900, 800, "unverified", 0)],
)
def test_idle_power_limit_accounts_for_uncertainty(
    tmp_path, idle_mw, error_mw, expected_outcome, exit_code
):
    idle_sample = MetricSample(
        metric="idle_mw", value=idle_mw, source="rails", uncertainty=error_mw
    )
    batch = copy_model(build_rounds(1, extra=[idle_sample])[0], series="energy")
    verdict = load_verdict(write_passing_run(tmp_path, [batch], [ENERGY_KEY]))
    assert (get_check_result(verdict, "energy").outcome, verdict.exit_code) == (
        expected_outcome,
        exit_code,
    )


def test_unavailable_energy_unverified(tmp_path):
    measured = build_rounds()
    measured[0].launches[1].missing_metrics.append(
        MissingMetric(metric="energy_mj", reason="the phone is charging")
    )
    check_result = get_check_result(
        load_verdict(write_passing_run(tmp_path, [], [ENERGY_KEY], measured=measured)), "energy"
    )
    assert (check_result.outcome, "charging" in check_result.message) == ("unverified", True)


def test_scores_use_wilson_intervals_and_gate_candidate(tmp_path):
    verdict = load_verdict(
        write_passing_run(
            tmp_path,
            build_eval_records("old", range(20)) + build_eval_records("new", range(4)),
            EVALUATION_KEYS,
        )
    )
    (estimate,) = [
        s.fraction for s in verdict.scores if (s.revision, s.name) == ("new", "function_choice")
    ]
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx(
        (0.9, 0.7695, 0.9604), abs=1e-4
    )
    assert verdict.exit_code == 0


def test_replay_without_baseline_skipped_and_blocks_if_required(tmp_path):
    for required, exit_code in ([], 0), (["eval-replay"], 3):
        run_directory = write_passing_run(
            tmp_path,
            build_eval_records("new"),
            EVALUATION_KEYS[1::2],
            policy={"required_checks": required},
        )
        verdict = load_verdict(run_directory)
        assert (verdict.exit_code, get_check_result(verdict, "eval-replay").outcome) == (
            exit_code,
            "skipped",
        )


def test_score_below_threshold_fails(tmp_path):
    verdict = load_verdict(
        write_passing_run(
            tmp_path,
            build_eval_records("old", range(9)) + build_eval_records("new", range(9)),
            EVALUATION_KEYS,
        )
    )
    check_result = get_check_result(verdict, "eval-scores")
    assert (check_result.outcome, check_result.expected) == ("failed", "at least 80%")
    assert "31 of 40" in check_result.actual


def test_missed_confirmation_in_any_attempt_fails(tmp_path):
    unsafe = build_eval_records("new", total=1, missed_confirmation=True)
    for records in (unsafe + build_eval_records("new"), build_eval_records("new") + unsafe):
        assert (
            load_verdict(
                write_passing_run(tmp_path, build_eval_records("old") + records, EVALUATION_KEYS)
            ).exit_code
            == 1
        )


@pytest.mark.parametrize(
    ("baseline_misses", "candidate_misses", "p_worse", "exit_code"),
    [([], range(5), 1 / 32, 1), ([], range(4), 1 / 16, 0), ([8, 9], range(5), 29 / 128, 0)],
)
def test_replay_uses_paired_test(tmp_path, baseline_misses, candidate_misses, p_worse, exit_code):
    verdict = load_verdict(
        write_passing_run(
            tmp_path,
            build_eval_records("old", baseline_misses)
            + build_eval_records("new", candidate_misses),
            EVALUATION_KEYS,
        )
    )
    (replay,) = verdict.replays
    assert (verdict.exit_code, replay.p_worse) == (exit_code, pytest.approx(p_worse))
    assert [c.command for c in replay.changed] == [
        f"command {n}" for n in [*candidate_misses, *baseline_misses]
    ]

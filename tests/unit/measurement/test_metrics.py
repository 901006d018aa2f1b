"""Test how metrics are computed from app logs and energy meter readings."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import theilslopes

from actionbench.android.parsers.logcat import LogLine
from actionbench.android.probes.energy import EnergyInterval
from actionbench.assistant.events import AppEventLog, EventReader
from actionbench.config.profile import LogConfig, LogPattern
from actionbench.errors import Unverified
from actionbench.measurement.collector import MetricValue, MissingValue
from actionbench.measurement.collectors.energy import EnergyBatch
from actionbench.measurement.collectors.latency import compute_load_time, compute_turn_timings
from actionbench.measurement.collectors.memory import estimate_slope


def parse_events(log, text, times_s=None):
    reader, event_log = EventReader(log), AppEventLog()
    for index, message in enumerate(text.splitlines()):
        time_s = times_s[index] if times_s else 0
        reader.read(LogLine(time_s, 1, 1, 10001, "I", "App", message), event_log)
    return event_log.events


def get_metric_values(metrics):
    return {metric: metric_value.value for metric, metric_value in metrics.items()}


def test_llama_cpp_log_separates_prefill_and_decode_rates():
    events = parse_events(
        LogConfig(presets=["llama.cpp"]),
        """\
perf:        load time =     900.50 ms
perf:        eval time =    2000.00 ms /    40 runs   (   50.00 ms per token,  20.00 tokens per s
perf: prompt eval time =     500.00 ms /   100 tokens (    5.00 ms per token, 200.00 tokens per s
perf:       total time =    2600.00 ms /   140 tokens""",
    )
    expected = {"inference_ms": 2500, "prefill_tps": 200, "decode_tps": 20}
    assert get_metric_values(compute_turn_timings(events)) == expected
    assert compute_load_time(events) == MetricValue(900.5, "log")


def test_litert_lm_log_uses_latest_turn_and_reports_resolution():
    events = parse_events(
        LogConfig(presets=["litert-lm"]),
        """\
    - Init Total: 120.5 ms
  Time to first token: 0.54 s
    Prefill Turn 1: Processed 900 tokens in 3s duration.
      Prefill Speed: 300.00 tokens/sec.
    Prefill Turn 2: Processed 250 tokens in 500ms duration.
      Prefill Speed: 500.00 tokens/sec.
    Decode Turn 1: Processed 25 tokens in 250ms duration.
      Decode Speed: 100.00 tokens/sec.""",
    )
    metrics = compute_turn_timings(events)
    assert metrics.pop("first_token_ms") == MetricValue(540, "log", uncertainty=10)
    assert get_metric_values(metrics) == {
        "inference_ms": 750,
        "prefill_tps": 500,
        "decode_tps": 100,
    }
    assert compute_load_time(events).value == 120.5


STAGES = ("turn_started", "inference_started", "first_token", "inference", "turn_ended")
PATTERNS = LogConfig(patterns=[LogPattern(event=name, match=f"^{name}$") for name in STAGES])


def test_plain_log_lines_timed_by_timestamps():
    events = parse_events(PATTERNS, "\n".join(STAGES), [10, 10.1, 10.35, 11.1, 11.2])
    expected = {"inference_ms": 1000, "first_token_ms": 250, "turn_ms": 1200}
    assert get_metric_values(compute_turn_timings(events)) == expected


@pytest.mark.parametrize(
    ("lines", "times_s"),
    [
        ("inference_started\ninference_started\ninference", [1, 2, 3]),
        ("inference", [1]),
        ("inference_started\ninference", [5, 4]),
    ],
    ids=["an end was lost", "the start was lost", "the clock was set back"],
)
def test_inconsistent_event_order_yields_no_timings(lines, times_s):
    assert compute_turn_timings(parse_events(PATTERNS, lines, times_s)) == {}


def test_receipts_summed_over_steps_and_override_patterns():
    log = LogConfig(
        receipts="App", patterns=[LogPattern(event="inference", match='ms":(?P<inference_ms>9)')]
    )
    events = parse_events(
        log,
        """\
{"event":"inference","inference_ms":9,"first_token_ms":4,"decode_tokens":2,"decode_ms":4}
{"event":"inference","inference_ms":21,"first_token_ms":1,"decode_tokens":8,"decode_ms":16}
{"event":"validation","duration_ms":"soon"}""",
    )
    metrics = compute_turn_timings(events)
    assert get_metric_values(metrics) == {
        "inference_ms": 30,
        "first_token_ms": 4,
        "decode_tps": 500,
    }
    assert {metric_value.source for metric_value in metrics.values()} == {"receipts"}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=30, unique=True))
def test_leak_slope_and_error_match_scipy(readings_kb):
    slope, error = estimate_slope(readings_kb)
    reference = theilslopes(readings_kb)
    assert slope == pytest.approx(reference.slope)
    assert slope - error <= reference.low_slope + 1e-6
    assert slope + error >= reference.high_slope - 1e-6


def test_leak_slope_zero_for_single_cache_fill():
    assert estimate_slope([100, 90_000, 90_000, 90_000, 90_000, 90_000])[0] == 0


def compute_batch_metrics(busy_mj, tokens=(10, 30)):
    idle, post_batch = EnergyInterval(10, 5000, 100), EnergyInterval(5, 4000, 50)
    return EnergyBatch(
        "rails", idle, EnergyInterval(4, busy_mj, 60), post_batch, list(tokens), 50_000_000
    ).compute_metrics()


def test_batch_energy_subtracts_idle_baseline():
    metrics = compute_batch_metrics(busy_mj=12_000)
    assert metrics["energy_mj"] == MetricValue(5000, "rails", 50)
    assert metrics["energy_per_token_mj"] == MetricValue(250, "rails", 2.5)
    assert math.isclose(metrics["battery_per_100_pct"].value, 1)
    assert metrics["idle_mw"] == MetricValue(300, "rails", 20)


def test_energy_below_uncertainty_unavailable():
    assert isinstance(compute_batch_metrics(busy_mj=2090)["energy_mj"], MissingValue)
    assert isinstance(
        compute_batch_metrics(busy_mj=12_000, tokens=(10, None))["energy_per_token_mj"],
        MissingValue,
    )
    with pytest.raises(Unverified, match="did not advance"):
        compute_batch_metrics(busy_mj=0)

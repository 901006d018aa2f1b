"""Measure the regression gate's error rates on simulated runs.

A launch runs 12 commands with latencies from 20 ms to 2 s. Noise is 5% per call and 1.5% per
launch, and 3% of calls are outliers at 1.5 to 3 times their latency. The device slows by 6% over
the run (by 6% per 12 rounds with sequential stopping). Revision order alternates. The verdicts come
from the production analysis code.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial

import numpy as np
from scipy.stats import mannwhitneyu

from actionbench.analysis.gate.comparisons import compare_samples, get_worst_decision, should_stop
from actionbench.analysis.gate.decision import SequentialTestParameters
from actionbench.analysis.results import WORST_DECISION_FIRST
from actionbench.analysis.sample_set import SampleSet
from actionbench.analysis.statistics import estimate_proportion
from actionbench.config.policy import GateConfig, ReleasePolicy
from actionbench.storage.records import LaunchRecord, MetricSample, RoundRecord
from actionbench.storage.samples import PairingKey, SampleSeries, SeriesKey

LATENCIES_MS = np.geomspace(20, 2000, 12)
COMMANDS = [f"command {index}" for index in range(len(LATENCIES_MS))]
REVISIONS = ["baseline", "candidate"]
METRICS = [
    *("inference_ms", "first_token_ms", "validation_ms", "execution_ms", "to_dialog_ms"),
    *("turn_ms", "rss_kb", "anon_rss_kb", "file_rss_kb", "energy_mj"),
]
PASSING_VERDICTS = ("unchanged", "improved")

LatencyChange = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
"""Returns the ratio of candidate to baseline latency, by round and command."""


def simulate_slowdown(fraction: float) -> LatencyChange:
    return lambda rng, shape: np.full(shape, 1 + fraction)


def double_one_command(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return np.where(np.arange(shape[1]) == rng.integers(shape[1]), 2, np.ones(shape))


def triple_random_calls(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return np.where(rng.random(shape) < 0.05, 3, 1)


def scale_two_launches(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return factors that make two launches ten times slower."""
    return np.where(rng.permutation(shape[0])[:, None] < 2, 10, np.ones(shape))


def scale_one_launch(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return factors that make one launch three times slower."""
    return np.where(rng.permutation(shape[0])[:, None] < 1, 3, np.ones(shape))


def scale_longest_commands(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return factors of 1.09 for the longer half of the commands and 0.85 for the rest."""
    return np.broadcast_to(np.where(np.arange(shape[1]) >= shape[1] // 2, 1.09, 0.85), shape)


def add_little_core_calls(rng: np.random.Generator, latencies_ms: np.ndarray) -> np.ndarray:
    """Make 35% of both revisions' calls 2.2 times slower."""
    return latencies_ms * np.where(rng.random(latencies_ms.shape) < 0.35, 2.2, 1)


def add_little_core_launches(rng: np.random.Generator, latencies_ms: np.ndarray) -> np.ndarray:
    """Make 30% of both revisions' launches 1.8 times slower."""
    return latencies_ms * np.where(rng.random((*latencies_ms.shape[:2], 1)) < 0.3, 1.8, 1)


def round_up_latencies(rng: np.random.Generator, latencies_ms: np.ndarray) -> np.ndarray:
    """Round up to a polling interval of 100 ms."""
    return 100 * np.ceil(latencies_ms / 100)


SCENARIOS = {
    "two_launches_10x": (scale_two_launches, None),
    "one_launch_3x": (scale_one_launch, None),
    "longest_commands_9pct_slower": (scale_longest_commands, None),
    "identical_little_core_calls": (simulate_slowdown(0), add_little_core_calls),
    "identical_little_core_launches": (simulate_slowdown(0), add_little_core_launches),
    "identical_quantized": (simulate_slowdown(0), round_up_latencies),
    "slower_by_10pct_little_core_calls": (simulate_slowdown(0.1), add_little_core_calls),
    "slower_by_10pct_quantized": (simulate_slowdown(0.1), round_up_latencies),
}
"""By name: the candidate's change, and further noise that applies to both revisions."""


def simulate_latencies(
    rng: np.random.Generator, round_count: int, change: LatencyChange, drift: float = 0.06
) -> np.ndarray:
    """Return latencies in ms, indexed by revision, round and command."""
    shape = (2, round_count, len(LATENCIES_MS))
    position = 2 * np.arange(round_count) + (np.arange(round_count) + np.arange(2)[:, None]) % 2
    launch_factors = (1 + drift * position / (2 * round_count - 1)) * rng.lognormal(
        0, 0.015, shape[:2]
    )
    outlier_factors = np.where(rng.random(shape) < 0.03, rng.uniform(1.5, 3, shape), 1)
    latencies_ms = (
        LATENCIES_MS * launch_factors[..., None] * rng.lognormal(0, 0.05, shape) * outlier_factors
    )
    latencies_ms[1] *= change(rng, shape[1:])
    return latencies_ms


def run_gate(matrices: list[np.ndarray], sequential: bool = False) -> list:
    """Return one comparison per matrix, with up to ten metrics per device model."""
    sample_set = SampleSet(REVISIONS)
    for index, latencies_ms in enumerate(matrices):
        device_model, metric = f"model {index // len(METRICS)}", METRICS[index % len(METRICS)]
        pairing_keys = [
            PairingKey("", device_model, str(r))
            for r in range(latencies_ms.shape[1])
            for _ in COMMANDS
        ]
        for revision, values in zip(REVISIONS, latencies_ms, strict=True):
            series = SampleSeries(pairing_keys=pairing_keys, commands=COMMANDS * len(values))
            series.values.fromlist(values.ravel().tolist())
            series.outcomes = [""] * values.size
            sample_set.samples[SeriesKey(device_model, revision, metric, "simulated")] = series
    return compare_samples(
        sample_set, SequentialTestParameters(GateConfig(), len(matrices), sequential), METRICS
    )


def is_mean_regression(latencies_ms: np.ndarray) -> bool:
    """Return whether the mean latency rose by more than 5%."""
    return bool(latencies_ms[1].mean() > 1.05 * latencies_ms[0].mean())


def is_asv_regression(latencies_ms: np.ndarray, factor: float) -> bool:
    """Apply asv's rule to each command: p < 0.002 and a median ratio above `factor`."""
    p_values = mannwhitneyu(latencies_ms[0], latencies_ms[1], axis=0).pvalue
    ratios = np.median(latencies_ms[1], axis=0) / np.median(latencies_ms[0], axis=0)
    return bool(((p_values < 0.002) & (ratios > factor)).any())


PEER_DETECTORS = {
    "threshold_5pct": is_mean_regression,
    "asv_default": lambda latencies_ms: is_asv_regression(latencies_ms, 1.1),
    "asv_factor_1.02": lambda latencies_ms: is_asv_regression(latencies_ms, 1.02),
}


def estimate_rate(event_count: int, total: int) -> dict:
    estimate = estimate_proportion(event_count, total)
    return {name: round(value, 4) for name, value in dict(estimate).items()} | {"of": total}


def measure_false_alarms(
    rng: np.random.Generator, run_count: int, comparison_count: int, round_count: int
) -> dict:
    counts = Counter()
    for _ in range(run_count):
        matrices = [
            simulate_latencies(rng, round_count, simulate_slowdown(0))
            for _ in range(comparison_count)
        ]
        verdict = get_worst_decision(run_gate(matrices))
        counts.update(false_alarms=verdict == "regressed", passed=verdict in PASSING_VERDICTS)
        counts.update(
            {
                f"false_alarms_{n}": any(map(detector, matrices))
                for n, detector in PEER_DETECTORS.items()
            }
        )
    return {"rounds": round_count} | {
        name: estimate_rate(event_count, run_count) for name, event_count in counts.items()
    }


def measure_detection_rate(
    rng: np.random.Generator, sample_size: int, comparison_count: int, round_count: int
) -> dict:
    """Measure detection of a 5% slowdown. Each comparison in a run counts toward `sample_size`."""
    counts, run_count = Counter(), max(1, sample_size // comparison_count)
    for _ in range(run_count):
        matrices = [
            simulate_latencies(rng, round_count, simulate_slowdown(0.05))
            for _ in range(comparison_count)
        ]
        counts["caught"] += sum(
            comparison.verdict == "regressed" for comparison in run_gate(matrices)
        )
        counts.update(
            {
                f"caught_{name}": sum(map(detector, matrices))
                for name, detector in PEER_DETECTORS.items()
            }
        )
    return {"rounds": round_count} | {
        name: estimate_rate(n, run_count * comparison_count) for name, n in counts.items()
    }


def measure_miss_rate(
    rng: np.random.Generator, run_count: int, change: LatencyChange, round_count: int
) -> dict:
    verdicts = [
        get_worst_decision(run_gate([simulate_latencies(rng, round_count, change)]))
        for _ in range(run_count)
    ]
    return estimate_rate(verdicts.count("unchanged"), run_count)


def build_round_record(latencies_ms: np.ndarray, round_index: int) -> RoundRecord:
    launches = [
        LaunchRecord(
            revision=revision,
            started=datetime.now(UTC),
            duration_s=0,
            samples=[
                MetricSample(metric=METRICS[0], value=value, source="simulated", command=command)
                for command, value in zip(COMMANDS, values[round_index].tolist(), strict=True)
            ],
        )
        for revision, values in zip(REVISIONS, latencies_ms, strict=True)
    ]
    return RoundRecord(
        device="device", device_model="model", round=round_index + 1, launches=launches
    )


def measure_sequential_stopping(
    rng: np.random.Generator, run_count: int, change: LatencyChange
) -> dict:
    """Simulate one comparison per run under the default policy, with a worker's stopping rule."""
    policy = ReleasePolicy(gate=GateConfig(metrics=METRICS[:1]))
    verdicts, total_rounds = Counter(), 0
    for _ in range(run_count):
        latencies_ms, records = simulate_latencies(rng, 36, change, drift=0.18), []
        while not should_stop(records, policy, REVISIONS, device_models=1):
            records.append(build_round_record(latencies_ms, len(records)))
        verdicts[
            get_worst_decision(run_gate([latencies_ms[:, : len(records)]], sequential=True))
        ] += 1
        total_rounds += len(records)
    rates = {
        name: estimate_rate(verdicts[name], run_count) for name in ("regressed", *PASSING_VERDICTS)
    }
    return {"mean_rounds": round(total_rounds / run_count, 2)} | rates


def measure_scenario(rng: np.random.Generator, run_count: int, name: str) -> dict:
    """Return the rate of each verdict on 12 rounds of the scenario `name`."""
    change, add_noise = SCENARIOS[name]
    verdicts = Counter()
    for _ in range(run_count):
        latencies_ms = simulate_latencies(rng, 12, change)
        verdicts[
            get_worst_decision(
                run_gate([add_noise(rng, latencies_ms) if add_noise else latencies_ms])
            )
        ] += 1
    return {
        verdict: estimate_rate(verdicts[verdict], run_count) for verdict in WORST_DECISION_FIRST
    }


def run_benchmark(scale: float = 1, pattern: str = "*") -> dict:
    """Run the measurements whose `section.name` matches `pattern`, each from the same seed."""
    large_count, medium_count, small_count = (
        max(1, round(run_count * scale)) for run_count in (5000, 1000, 500)
    )
    sections = {
        "identical": {
            "1_comparison": lambda rng: measure_false_alarms(rng, large_count, 1, 12),
            "100_comparisons": lambda rng: measure_false_alarms(rng, small_count, 100, 20),
        },
        "slower_by_5pct": {
            "1_comparison": lambda rng: measure_detection_rate(rng, medium_count, 1, 12),
            "100_comparisons": lambda rng: measure_detection_rate(rng, medium_count, 100, 20),
        },
        "called_unchanged": {
            change.__name__: lambda rng, change=change, counts=counts: {
                f"{n}_rounds": measure_miss_rate(rng, medium_count, change, n) for n in counts
            }
            for change, counts in (
                (double_one_command, (6, 12)),
                (triple_random_calls, (12, 24, 30)),
            )
        },
        "sequential": {
            "identical": lambda rng: measure_sequential_stopping(
                rng, large_count, simulate_slowdown(0)
            ),
            "slower_by_5pct": lambda rng: measure_sequential_stopping(
                rng, medium_count, simulate_slowdown(0.05)
            ),
            "slower_by_20pct": lambda rng: measure_sequential_stopping(
                rng, medium_count, simulate_slowdown(0.2)
            ),
            "double_one_command": lambda rng: measure_sequential_stopping(
                rng, medium_count, double_one_command
            ),
            "triple_random_calls": lambda rng: measure_sequential_stopping(
                rng, medium_count, triple_random_calls
            ),
        },
        "scenarios": {
            n: partial(measure_scenario, run_count=medium_count, name=n) for n in SCENARIOS
        },
    }
    return {"simulated": True} | {
        section: {
            name: measure(np.random.default_rng(1))
            for name, measure in measurements.items()
            if fnmatchcase(f"{section}.{name}", pattern)
        }
        for section, measurements in sections.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="such as 'scenarios.*'")
    arguments = parser.parse_args()
    print(json.dumps(run_benchmark(arguments.scale, arguments.only), indent=2))

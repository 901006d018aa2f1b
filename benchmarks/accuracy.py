"""Measure the error of latency, memory and energy metrics against a scripted model's known values.

Uses the production measurement code on a virtual device. Takes about two minutes.
"""

import json
import statistics
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from actionbench.config.profile import LogConfig, LogPattern
from actionbench.definitions import MetricDefinition
from actionbench.measurement.collector import MetricCollector
from actionbench.measurement.collectors import energy
from actionbench.measurement.energy_windows import select_energy_meter
from actionbench.measurement.registry import clear_registered_collectors, register_collector
from actionbench.reference.builds import build_scripted_revision
from actionbench.reference.models.scripted import ModelScript
from support.device_harness import open_device_harness
from support.environment import open_isolated_environment

LINK_DELAY_MS = 50
INFERENCE_MS = 200
WEIGHTS_MB = 256
SPIKE_MB = 150
"""The memory that the memory-spike fault allocates for 100 ms."""

TIMESTAMP_LOG_CONFIG = LogConfig(
    patterns=[
        LogPattern(event="model_loaded", match='"model_loaded"'),
        LogPattern(event="inference_started", match='"turn_started"'),
        LogPattern(event="inference", match='"inference".*"step": 1,'),
        LogPattern(event="turn_ended", match='"(turn_ended|waiting)"'),
    ]
)
"""Parses receipts as plain lines, so that timings come from logcat timestamps only."""


def measure_launches(harness, series_name, revisions, *, rounds=1, **measurement):
    records = harness.measure_series(
        series_name, revisions, rounds=rounds, commands=None, measurement=measurement
    )
    return [launch for record in records for launch in record.launches]


def get_samples(launches, metric):
    all_samples = (sample for launch in launches for sample in launch.samples)
    return [sample for sample in all_samples if sample.metric == metric and not sample.warmup]


def compare_to_expected(expected, measured, unit_suffix):
    return {
        f"expected_{unit_suffix}": round(expected, 2),
        f"measured_{unit_suffix}": round(measured, 2),
        "error_pct": round(100 * (measured - expected) / expected, 2),
    }


def compute_inference_error(values_ms):
    worst_ms = max(abs(value - INFERENCE_MS) for value in values_ms)
    return compare_to_expected(INFERENCE_MS, statistics.median(values_ms), "ms") | {
        "samples": len(values_ms),
        "worst_error_ms": round(worst_ms, 2),
    }


def measure_latency_error(directory):
    revisions = [build_scripted_revision(directory, script=ModelScript(inference_ms=INFERENCE_MS))]
    turns, loads = [], []

    @register_collector
    class TurnRecorder(MetricCollector):
        metrics = [MetricDefinition("unused", "Unused", "", "latency")]

        def collect_command_metrics(self, turn):
            turns.append(turn)
            return {}

        def finish_launch(self):
            loads.append(self.context.assistant.log.load_event)

    with open_device_harness(directory, link_delay_ms=LINK_DELAY_MS) as harness:
        by_receipts = measure_launches(harness, "commands", revisions, rounds=2)
        clear_registered_collectors()
        requests = harness.farm.requests(harness.serial)
        harness.profile = harness.override_profile(log=TIMESTAMP_LOG_CONFIG)
        by_timestamps = measure_launches(harness, "commands", revisions, rounds=2)
    windows = [(turn.events[0].time_s, turn.events[-1].time_s) for turn in turns]
    windows += [(load.time_s - load.fields["load_ms"] / 1000, load.time_s) for load in loads]
    slow_requests = [r for r in requests if r.kind == "ui" or "dumpsys" in r.text]
    return {
        "link_delay_ms": LINK_DELAY_MS,
        "receipts": compute_inference_error(
            [s.value for s in get_samples(by_receipts, "inference_ms")]
        ),
        "log_timestamps": compute_inference_error(
            [s.value for s in get_samples(by_timestamps, "inference_ms")]
        ),
        "host_stopwatch": compute_inference_error([turn.host_ms for turn in turns]),
        "timed_windows": len(windows),
        "ui_or_dumpsys_requests": len(slow_requests),
        "requests_inside_timed_windows": sum(
            start_s < r.time_s < end_s for r in slow_requests for start_s, end_s in windows
        ),
    }


def measure_memory_error(directory):
    """Measure how much the weights and the spike each add to a baseline app's peak RSS."""
    revisions = [
        build_scripted_revision(directory, "baseline", ModelScript(memory_mb=0)),
        build_scripted_revision(directory, "weights", ModelScript(memory_mb=WEIGHTS_MB)),
        build_scripted_revision(directory, "spike", ModelScript(memory_mb=0), fault="memory-spike"),
    ]
    with open_device_harness(directory) as harness:
        launches = measure_launches(harness, "commands", revisions)
    baseline_kb, weights_kb, spike_kb = (s.value for s in get_samples(launches, "peak_rss_kb"))
    return {
        "weights": compare_to_expected(WEIGHTS_MB * 1024, weights_kb - baseline_kb, "kb"),
        "spike_of_100_ms": compare_to_expected(SPIKE_MB * 1024, spike_kb - baseline_kb, "kb"),
    }


def measure_energy_error(directory, personality, limit_s, **device_settings):
    """Compare measured energy with the exact value from the virtual device's energy model."""
    revisions = [
        build_scripted_revision(directory, script=ModelScript(inference_ms=INFERENCE_MS, burn=True))
    ]
    window_energies_mj = []

    @contextmanager
    def open_recorded_window(meter):
        with meter.open_window() as read_interval:
            start_mj = harness.farm.energy(harness.serial).cpu_mj
            yield read_interval
            window_energies_mj.append(harness.farm.energy(harness.serial).cpu_mj - start_mj)

    @contextmanager
    def select_recorded_meter(*arguments):
        with select_energy_meter(*arguments) as meter:
            open_window = partial(open_recorded_window, meter)
            yield SimpleNamespace(source=meter.source, open_window=open_window)

    with (
        open_device_harness(directory, personality) as harness,
        patch.object(energy, "select_energy_meter", select_recorded_meter),
        patch.object(energy, "EnergyBatch", wraps=energy.EnergyBatch) as create_batch,
    ):
        harness.call_farm("configure", **device_settings)
        launches = measure_launches(
            harness, "energy", revisions, idle_s=2, energy_limit_s=limit_s, energy_rounds=1
        )
    if not (energy_samples := get_samples(launches, "energy_mj")):
        return {"unavailable": launches[0].missing_metrics[0].reason}
    [sample], (_baseline, batch_mj, _post_batch) = energy_samples, window_energies_mj
    batch = energy.EnergyBatch(*create_batch.call_args.args)
    expected_mj = batch_mj / len(batch.token_counts)
    return compare_to_expected(expected_mj, sample.value, "mj") | {
        "source": sample.source,
        "commands": len(batch.token_counts),
        "stated_error_mj": round(sample.uncertainty, 2),
        "inside_stated_error": abs(sample.value - expected_mj) <= sample.uncertainty,
    }


def run_benchmark() -> dict:
    with tempfile.TemporaryDirectory() as temporary_directory, open_isolated_environment():
        directory = Path(temporary_directory)
        return {
            "simulated": True,
            "inference": measure_latency_error(directory),
            "peak_memory": measure_memory_error(directory),
            "energy_rails": measure_energy_error(directory, "pixel14", 10),
            "energy_current_in_ma": measure_energy_error(directory, "samsung15", 10),
            "energy_counter_in_50_uah_steps": measure_energy_error(
                directory, "samsung15", 15, current_per_ma=0, counter_step_uah=50
            ),
            "energy_batterystats": measure_energy_error(directory, "android9", 10),
        }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(), indent=2))

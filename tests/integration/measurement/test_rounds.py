"""Test latency and memory rounds on the virtual device."""

import threading

import pytest

from actionbench.config.profile import LogConfig
from actionbench.definitions import MetricDefinition
from actionbench.errors import AppTerminatedError, Unverified
from actionbench.measurement.collector import MetricCollector
from actionbench.measurement.registry import register_collector
from actionbench.reference.builds import build_scripted_revision
from actionbench.reference.models.scripted import ModelScript


@pytest.fixture
def single_revision(tmp_path):
    return [build_scripted_revision(tmp_path)]


@pytest.fixture
def two_revisions(tmp_path):
    return [build_scripted_revision(tmp_path, "old"), build_scripted_revision(tmp_path, "new")]


def get_sample_values(launch, metric):
    return [s.value for s in launch.samples if s.metric == metric and not s.warmup]


def get_revision_order(record):
    return [launch.revision for launch in record.launches]


def test_revision_order_alternates_across_resume(device_harness, two_revisions):
    [first] = device_harness.measure_series("commands", two_revisions, commands=1)
    [second] = device_harness.measure_series(
        "commands", two_revisions, commands=1, rounds=2, completed_rounds=[first]
    )
    assert (first.round, get_revision_order(first)) == (1, ["old", "new"])
    assert (second.round, get_revision_order(second)) == (2, ["new", "old"])
    assert [launch.loaded_model for launch in first.launches] == [
        r.model.sha256 for r in two_revisions
    ]


@pytest.mark.parametrize("personality", ["android9", "samsung15"])
def test_launch_records_every_metric_with_source(harness_factory, personality, tmp_path):
    harness = harness_factory(personality)
    model = ModelScript(load_ms=50, inference_ms=20, memory_mb=64)
    [record] = harness.measure_series(
        "commands", [build_scripted_revision(tmp_path, script=model)], commands=6
    )
    [launch] = record.launches
    assert launch.missing_metrics == []
    assert {(sample.source, sample.metric) for sample in launch.samples} == {
        (source, metric)
        for source, metrics in {
            "am": "cold_start_ms warm_start_ms",
            "receipts": "load_ms inference_ms first_token_ms prefill_tps decode_tps "
            "validation_ms execution_ms to_dialog_ms turn_ms",
            "proc": "peak_rss_kb rss_kb anon_rss_kb file_rss_kb leak_kb_per_command",
            "meminfo": "pss_kb java_heap_kb native_heap_kb graphics_kb",
        }.items()
        for metric in metrics.split()
    }
    assert get_sample_values(launch, "decode_tps") == pytest.approx([2000] * 6)
    assert min(get_sample_values(launch, "inference_ms")) >= 20
    assert min(get_sample_values(launch, "anon_rss_kb")) > 64 * 1024
    pss = [sample for sample in launch.samples if sample.metric == "pss_kb"]
    assert [s.command for s in pss] == [s.command for s in launch.samples if s.metric == "rss_kb"]
    assert min(sample.value for sample in pss) > 64 * 1024
    assert sum(s.warmup for s in launch.samples if s.metric == "inference_ms") == 1
    assert all(sample.simulated for sample in launch.samples)
    assert launch.conditions.temperature_c == 28.5
    assert launch.conditions.host_load is not None
    for table in ("messages", "payments"):
        rows = harness.device.shell(
            f"content query --uri content://{harness.profile.app.package}/{table}"
        )
        assert rows.strip() == "No result found."


def test_memory_spike_raises_peak_and_leak_raises_slope(device_harness, tmp_path):
    faults = {"fault-free": None, "spike": "memory-spike", "leak": "leaks"}
    revisions = [
        build_scripted_revision(tmp_path, name, fault=fault) for name, fault in faults.items()
    ]
    [record] = device_harness.measure_series("commands", revisions)
    fault_free, spike, leak = record.launches
    assert (
        get_sample_values(spike, "peak_rss_kb")[0]
        > max(get_sample_values(spike, "rss_kb")) + 100_000
    )
    assert (
        get_sample_values(fault_free, "peak_rss_kb")[0]
        < max(get_sample_values(fault_free, "rss_kb")) + 10_000
    )
    assert (
        get_sample_values(leak, "leak_kb_per_command")[0]
        > 2000
        > get_sample_values(fault_free, "leak_kb_per_command")[0]
    )


def test_timing_without_log_uses_screen_source(device_harness, single_revision):
    device_harness.profile = device_harness.profile.model_copy(update={"log": LogConfig()})
    [record] = device_harness.measure_series(
        "commands", single_revision, commands=1, measurement={"warmups": 0}
    )
    [launch] = record.launches
    [sample] = [s for s in launch.samples if s.metric in ("turn_ms", "to_dialog_ms")]
    assert sample.source == "screen"
    assert sample.uncertainty > 0
    assert {"inference_ms", "load_ms"} <= {
        missing_metric.metric for missing_metric in launch.missing_metrics
    }


def test_dropped_log_line_excludes_turn(device_harness, single_revision):
    @register_collector
    class LogDropper(MetricCollector):
        metrics = [MetricDefinition("unused", "Unused", "", "latency")]

        def collect_command_metrics(self, turn):
            if self.context.is_warmup:
                device_harness.call_farm("drop_log_lines", 2)
            return {}

    [record] = device_harness.measure_series("commands", single_revision, commands=2)
    [launch] = record.launches
    assert len(get_sample_values(launch, "inference_ms")) == 1
    assert any(
        missing_metric.metric == "inference_ms" and "dropped" in missing_metric.reason
        for missing_metric in launch.missing_metrics
    )


def test_model_mismatch_voids_round(device_harness, tmp_path):
    old = build_scripted_revision(tmp_path, "old")
    new = build_scripted_revision(tmp_path, "new", fault="keeps-old-model")
    with pytest.raises(Unverified, match="swap failed: under new the app loaded model"):
        device_harness.measure_series("commands", [old, new], commands=1)
    assert [bool(record.exclusion_reason) for record in device_harness.rounds] == [True]


def test_unconfirmed_model_change_voids_round(device_harness, two_revisions):
    device_harness.profile = device_harness.profile.model_copy(update={"log": LogConfig()})
    with pytest.raises(Unverified, match="--waive unconfirmed-model"):
        device_harness.measure_series(
            "commands", two_revisions, commands=1, measurement={"warmups": 0}
        )
    assert [bool(record.exclusion_reason) for record in device_harness.rounds] == [True]


def test_crash_names_revision_and_stores_no_partial_round(device_harness, tmp_path):
    revisions = [
        build_scripted_revision(tmp_path, "old"),
        build_scripted_revision(tmp_path, "new", fault="crashes"),
    ]
    with pytest.raises(AppTerminatedError, match=r"under revision new.*crashed"):
        device_harness.measure_series("commands", revisions)
    assert device_harness.rounds == []


def test_debuggable_build_rejected_unless_waived(device_harness, tmp_path):
    debug = [build_scripted_revision(tmp_path, build_type="debug")]
    with pytest.raises(Unverified, match="violated condition debuggable"):
        device_harness.measure_series("commands", debug)
    assert device_harness.records == []
    rounds = device_harness.measure_series(
        "commands", debug, rounds=2, commands=1, conditioning={"waive": ["debuggable"]}
    )
    assert [record.exclusion_reason for record in rounds] == [None, None]
    assert [note.partition(":")[0] for note in device_harness.get_note_messages("waiver")] == [
        "debuggable"
    ]


@pytest.mark.parametrize(
    ("name", "control", "arguments"),
    [
        ("low-battery", "set_battery_level", {"percent": 10}),
        ("hot", "set_thermal", {"temperature_c": 44}),
        ("throttled", "set_thermal", {"status": 1}),
    ],
)
def test_persistent_condition_violation_named_in_error(
    device_harness, single_revision, name, control, arguments
):
    device_harness.call_farm(control, **arguments)
    with pytest.raises(Unverified, match=f"violated condition {name} "):
        device_harness.measure_series(
            "commands", single_revision, conditioning={"cooling_limit_s": 0}
        )
    assert device_harness.rounds == []


def register_heater(harness, thermal_state, rounds=1):
    @register_collector
    class DeviceHeater(MetricCollector):
        metrics = [MetricDefinition("unused", "Unused", "", "latency")]

        def finish_launch(self):
            if len(harness.rounds) < rounds:
                harness.call_farm("set_thermal", **thermal_state)


def test_throttled_round_repeated_after_cooldown(device_harness, single_revision):
    cooling = threading.Timer(0.5, device_harness.call_farm, ["set_thermal"])
    device_harness.on_record = lambda record: record.exclusion_reason and cooling.start()
    register_heater(device_harness, thermal_state={"clock_share": 0.6})
    first, second = device_harness.measure_series("commands", single_revision, commands=1)
    assert first.exclusion_reason.startswith("throttled: clock limits")
    assert (second.round, second.exclusion_reason) == (2, None)


def test_round_repeats_stop_at_redo_limit(device_harness, single_revision):
    device_harness.on_record = lambda _: device_harness.call_farm("set_thermal")
    register_heater(device_harness, thermal_state={"status": 2}, rounds=9)
    with pytest.raises(
        Unverified, match=r"violated condition throttled \(thermal status 2, in 2 rounds"
    ):
        device_harness.measure_series(
            "commands", single_revision, commands=1, conditioning={"redo_limit": 1}
        )
    assert [record.launches[0].conditions.thermal_status for record in device_harness.rounds] == [
        2,
        2,
    ]

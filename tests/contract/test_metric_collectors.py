"""Test the MetricCollector contract against each built-in collector and a fake one."""

import pytest

from actionbench.config.farm import DeviceSettings
from actionbench.definitions import MetricDefinition
from actionbench.measurement import registry
from actionbench.measurement.collector import CollectorDiagnostic, MetricCollector
from actionbench.measurement.collectors import energy
from actionbench.reference.builds import build_scripted_revision
from actionbench.reference.models.scripted import ModelScript
from actionbench.storage.reader import read_format_1_definitions
from support.device_harness import open_device_harness

BUILT_IN_COLLECTORS = registry.get_collectors()
MEASUREMENT = {"idle_s": 0.3, "energy_limit_s": 1, "energy_rounds": 1}


class FakeCollector(MetricCollector):
    metrics = [
        MetricDefinition("event_count", "Events", "events", "latency"),
        MetricDefinition("command_count", "Commands", "commands", "latency"),
    ]
    calls = []
    """The name, device time and app pid of each call."""
    turns = []

    def start_launch(self, context):
        context.exit_stack.callback(self.record_call, "close")
        self.record_call("start")

    def collect_command_metrics(self, turn):
        self.record_call("warm-up" if self.context.is_warmup else "command")
        self.turns.append(turn)
        return {"event_count": len(turn.events)}

    def finish_launch(self):
        self.record_call("finish")
        return {"command_count": len(self.turns)}

    @classmethod
    def list_diagnostics(cls, device, packages, settings):
        return [CollectorDiagnostic("events", lambda: packages[0])]

    def record_call(self, name):
        time_s = float(self.context.device.shell("date +%s.%N"))
        self.calls.append((name, time_s, self.context.app.read_pid()))


all_collectors = pytest.mark.parametrize("collector", [*BUILT_IN_COLLECTORS, FakeCollector])


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with open_device_harness(tmp_path_factory.mktemp("builds")) as harness:
        yield harness


@pytest.fixture(scope="module")
def launches(harness, tmp_path_factory):
    """The record of one launch of each series, by series name."""
    script = ModelScript(load_ms=20, inference_ms=30, burn=True)
    revisions = [build_scripted_revision(tmp_path_factory.mktemp("build"), script=script)]
    registry.register_collector(FakeCollector)
    return {
        series: harness.measure_series(series, revisions, commands=6, measurement=MEASUREMENT)[
            0
        ].launches[0]
        for series in dict.fromkeys(collector.series for collector in BUILT_IN_COLLECTORS)
    }


@all_collectors
def test_collector_fault_free_launch_yields_every_declared_metric(collector, launches):
    launch = launches[collector.series]
    samples = [sample for sample in launch.samples if not sample.warmup]
    assert launch.missing_metrics == []
    for metric in collector.metrics:
        values = [sample.value for sample in samples if sample.metric == metric.name]
        assert values, metric.name
        assert min(values) > 0 or not metric.never_zero


@all_collectors
def test_collector_diagnostics_describe_working_sources(collector, harness, monkeypatch):
    monkeypatch.setattr(energy, "_DIAGNOSTIC_WINDOW_S", (0.2, 0.5))
    packages = ["com.android.systemui"]
    steps = collector.list_diagnostics(harness.device, packages, DeviceSettings())
    assert [step.name for step in steps if not step.action()] == []


@pytest.mark.usefixtures("launches")
def test_collector_call_sequence_starts_with_stopped_app():
    names, _, pids = zip(*FakeCollector.calls, strict=True)
    assert names == ("start", "warm-up", *["command"] * 6, "finish", "close")
    assert pids[0] is None
    assert len(set(pids[1:]) - {None}) == len(set(pids[1:])) == 1


@pytest.mark.usefixtures("launches")
def test_collector_calls_occur_outside_timed_windows():
    call_times_s = [time_s for _, time_s, _ in FakeCollector.calls]
    for index, turn in enumerate(FakeCollector.turns):
        start_s, end_s = turn.events[0].time_s, turn.events[-1].time_s
        assert call_times_s[index] < start_s < end_s <= call_times_s[index + 1]
    assert {turn.state for turn in FakeCollector.turns} == {"ended", "confirmation"}


def test_memory_outcome_stays_empty_for_comparison_with_stored_runs(launches):
    samples = launches["commands"].samples
    assert {sample.outcome for sample in samples if sample.metric == "rss_kb"} == {""}
    assert all(sample.outcome for sample in samples if sample.metric == "event_count")


def test_built_in_metrics_include_format_1_definitions():
    metrics = [metric for collector in BUILT_IN_COLLECTORS for metric in collector.metrics]
    format_1_metrics = list(read_format_1_definitions().metrics.values())
    assert [metric for metric in metrics if metric in format_1_metrics] == format_1_metrics

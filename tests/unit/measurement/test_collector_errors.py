"""Test how invalid collectors are rejected, and how their errors become missing metrics."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from actionbench.definitions import MetricDefinition
from actionbench.errors import (
    AppTerminatedError,
    CheckFailed,
    DeviceDisconnectedError,
    DeviceRejectedError,
    InputError,
    Unverified,
)
from actionbench.measurement import registry
from actionbench.measurement.collector import MetricCollector, MetricValue, MissingValue
from actionbench.measurement.sample_buffer import SampleBuffer
from actionbench.measurement.workload import CommandResponse


@pytest.fixture(autouse=True)
def empty_registry():
    yield
    registry.clear_registered_collectors()


def build_collector(name="tokens", check_id="custom-metrics", **attributes):
    metrics = [MetricDefinition(name, "Tokens", "tokens", check_id)]
    return type("TokenCollector", (MetricCollector,), {"metrics": metrics, **attributes})


def measure_launch(**methods):
    """Return the record of a launch with one command, for a collector that has `methods`."""
    evidence = SimpleNamespace(redact_text=lambda text: text.replace("hunter2", "[redacted]"))
    context = SimpleNamespace(
        is_warmup=False,
        revision=SimpleNamespace(name="new"),
        device=SimpleNamespace(info=SimpleNamespace(kind="virtual")),
        assistant=SimpleNamespace(evidence=evidence),
    )
    buffer = SampleBuffer(context, round_start_s=0)
    buffer.start_collector(build_collector(**methods))
    for collector in buffer.collectors:
        buffer.collect_command(collector, CommandResponse("greet", "replied", None))
        buffer.finish_collector(collector)
    record = buffer.to_record()
    return type(record).model_validate_json(record.model_dump_json())


def build_raising_method(error):
    def raise_error(*_):
        raise error

    return raise_error


@pytest.mark.parametrize("value", [3, 3.0, np.int64(3), np.float32(3), MetricValue(3, "log", 0.5)])
def test_collector_finite_number_recorded_as_sample(value):
    record = measure_launch(collect_command_metrics=lambda *_: {"tokens": value})
    assert [(s.metric, s.value, s.command, s.outcome, s.simulated) for s in record.samples] == [
        ("tokens", 3, "greet", "replied", True)
    ]
    assert record.missing_metrics == []


@pytest.mark.parametrize("method", ["collect_command_metrics", "finish_launch"])
@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"tokens": math.nan}, "TokenCollector returned nan, not a finite number"),
        ({"tokens": math.inf}, "returned inf"),
        ({"tokens": 10**400}, "OverflowError"),
        ({"tokens": None}, "returned None"),
        ({"tokens": "3"}, "returned '3'"),
        ({"tokens": MetricValue(math.nan)}, "value=nan"),
        ({"tokens": MetricValue(3, uncertainty=math.nan)}, "uncertainty=nan"),
        ({"tokens": MissingValue("no counter")}, "no counter"),
        ({"tokens": 3, "tokns": 3}, "undeclared metric 'tokns'"),
        ({"inference_ms": 3}, "undeclared metric 'inference_ms'"),
        ({}, "TokenCollector returned no value"),
        (None, "TokenCollector returned"),
        (3, "returned 3, not a mapping"),
    ],
)
def test_collector_invalid_result_recorded_as_missing(method, result, reason):
    record = measure_launch(**{method: lambda *_: result})
    [missing] = record.missing_metrics
    assert (record.samples, missing.metric) == ([], "tokens")
    assert reason in missing.reason


@pytest.mark.parametrize(
    "method", ["__init__", "start_launch", "collect_command_metrics", "finish_launch"]
)
@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (ValueError("hunter2 \ud83d"), "TokenCollector raised ValueError: [redacted] \ufffd"),
        (AssertionError("empty"), "TokenCollector raised AssertionError: empty"),
        (pytest.skip.Exception("no psutil"), "TokenCollector raised Skipped: no psutil"),
        (pytest.xfail.Exception("known"), "TokenCollector raised XFailed: known"),
        (Unverified("no counter"), "no counter"),
        (DeviceRejectedError("serial", "denied"), "serial: denied"),
    ],
)
def test_collector_exception_recorded_as_missing(method, error, reason):
    try:
        record = measure_launch(**{method: build_raising_method(error)})
    except pytest.skip.Exception, pytest.xfail.Exception:
        pytest.fail("the collector's outcome ended the measurement")
    assert (record.samples, [m.reason for m in record.missing_metrics]) == ([], [reason])


@pytest.mark.parametrize("error", [DeviceDisconnectedError("serial", "lost"), AppTerminatedError()])
@pytest.mark.parametrize("method", ["collect_command_metrics", "finish_launch"])
def test_collector_device_or_app_fault_propagates(method, error):
    with pytest.raises(type(error)):
        measure_launch(**{method: build_raising_method(error)})


def test_collector_failed_turn_accessor_recorded_as_missing():
    record = measure_launch(collect_command_metrics=build_raising_method(CheckFailed("no dialog")))
    assert [m.reason for m in record.missing_metrics] == ["TokenCollector raised: no dialog"]


@pytest.mark.parametrize(
    ("collector", "message"),
    [
        (object, "not a subclass of MetricCollector"),
        (build_collector()(), "not a subclass of MetricCollector"),
        (MetricCollector, "non-empty list of MetricDefinition"),
        (build_collector(metrics=["tokens"]), "non-empty list of MetricDefinition"),
        (build_collector("Token Count"), "must match"),
        (build_collector("rss_kb"), "already defined by MemoryCollector"),
        (build_collector(check_id="energy"), "measured in series 'energy'"),
    ],
)
def test_register_collector_invalid_class_rejected(collector, message):
    with pytest.raises(InputError, match=message):
        registry.register_collector(collector)


def test_register_collector_reimported_class_replaces_previous():
    registry.register_collector(build_collector())
    collector = registry.register_collector(build_collector())
    assert [cls for cls in registry.get_collectors() if cls.order == 100] == [collector]

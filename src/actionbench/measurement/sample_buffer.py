"""Call the collectors of one launch, validate their values, and buffer them as samples."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import astuple
from datetime import UTC, datetime
from numbers import Real
from typing import Any

import pytest

from actionbench.errors import CheckFailed, DeviceError, DeviceRejectedError, InputError, Unverified
from actionbench.measurement.collector import (
    LaunchContext,
    MetricCollector,
    MetricValue,
    MetricValues,
    MissingValue,
)
from actionbench.measurement.workload import CommandResponse
from actionbench.storage.records import LaunchRecord, MetricSample, MissingMetric
from actionbench.surrogates import replace_surrogates

_MAX_REASON_LENGTH = 500
_Collect = Callable[[], MetricValues]


class SampleBuffer:
    """Records a collector's error as missing metrics. Device and app faults propagate."""

    def __init__(self, context: LaunchContext, round_start_s: float) -> None:
        self.collectors: list[MetricCollector] = []
        """The collectors that started without error."""
        self._context, self._round_start_s = context, round_start_s
        self._samples: list[MetricSample] = []
        self._missing_metrics: list[MissingMetric] = []
        self._started, self._start_time_s = datetime.now(UTC), time.monotonic()

    def start_collector(self, collector_type: type[MetricCollector]) -> None:
        def start_launch() -> MetricValues:
            collector = collector_type()
            collector.context = self._context
            collector.start_launch(self._context)
            self.collectors.append(collector)
            return {}

        self._add_values(collector_type, start_launch)

    def collect_command(self, collector: MetricCollector, response: CommandResponse) -> None:
        def collect() -> MetricValues:
            try:
                return collector.collect_command_metrics(response.turn)
            except CheckFailed as error:
                if type(error) is not CheckFailed:
                    raise
                # Such as `turn.confirmation` without a dialog: the app has not failed a check.
                raise Unverified(f"{type(collector).__name__} raised: {error}") from error

        outcome = response.outcome if collector.depends_on_outcome else ""
        self._add_values(type(collector), collect, response.command_id, outcome)

    def finish_collector(self, collector: MetricCollector) -> None:
        """Add the launch's values, and record each metric that never got a value as missing."""
        self._add_values(type(collector), lambda: collector.finish_launch() or {})
        recorded_names = {sample.metric for sample in self._samples if not sample.warmup}
        recorded_names.update(collector.optional_metrics, (m.metric for m in self._missing_metrics))
        names = [metric.name for metric in collector.metrics if metric.name not in recorded_names]
        missing = MissingValue(f"{type(collector).__name__} returned no value")
        self._add_values(type(collector), lambda: dict.fromkeys(names, missing))

    def to_record(self, model: str | None = None, backend: str | None = None) -> LaunchRecord:
        return LaunchRecord(
            revision=self._context.revision.name,
            started=self._started,
            duration_s=time.monotonic() - self._start_time_s,
            loaded_model=model,
            backend=backend,
            samples=self._samples,
            missing_metrics=self._missing_metrics,
        )

    def _add_values(
        self, owner: type[MetricCollector], collect: _Collect, command: str = "", outcome: str = ""
    ) -> None:
        context = self._context
        for name, value in _call_collector(owner, collect).items():
            if isinstance(value, MetricValue):
                sample = MetricSample(
                    metric=name,
                    command=command,
                    outcome=outcome,
                    warmup=context.is_warmup,
                    simulated=context.device.info.kind == "virtual",
                    offset_s=round(time.monotonic() - self._round_start_s, 3),
                    **vars(value),
                )
                self._samples.append(sample)
            elif not context.is_warmup:
                reason = context.assistant.evidence.redact_text(replace_surrogates(value.reason))
                reason = reason[:_MAX_REASON_LENGTH]
                missing = MissingMetric(metric=name, reason=reason, command=command)
                self._missing_metrics.append(missing)


def _call_collector(
    collector_type: type[MetricCollector], collect: Callable[[], object]
) -> dict[str, MetricValue | MissingValue]:
    """Return the validated result of `collect`. After an error, all metrics are missing."""
    names, class_name = [metric.name for metric in collector_type.metrics], collector_type.__name__
    try:
        if not isinstance(values := collect(), Mapping):
            raise Unverified(f"{class_name} returned {values!r}, not a mapping of metric names")
        if unknown_names := [name for name in values if name not in names]:
            raise Unverified(f"{class_name} returned the undeclared metric {unknown_names[0]!r}")
        return {name: _validate_value(value, class_name) for name, value in values.items()}
    except (Unverified, DeviceRejectedError) as error:
        reason = str(error)
    except DeviceError, CheckFailed, InputError:
        raise
    # `pytest.skip` would otherwise skip the measurement of all other collectors too.
    except (Exception, pytest.skip.Exception, pytest.xfail.Exception) as error:
        reason = f"{class_name} raised {type(error).__name__}: {error}"
    return dict.fromkeys(names, MissingValue(reason))


def _validate_value(value: Any, class_name: str) -> MetricValue | MissingValue:
    if isinstance(value, MissingValue):
        return MissingValue(str(value.reason))
    number, source, error = astuple(value if isinstance(value, MetricValue) else MetricValue(value))
    if all(isinstance(part, Real) and math.isfinite(part) for part in (number, error or 0)):
        return MetricValue(float(number), str(source), None if error is None else abs(float(error)))
    return MissingValue(f"{class_name} returned {value!r}, not a finite number")

"""Collect the latency metrics of a launch and its turns, from the best available source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final, override

from actionbench.assistant.events import AppLogEvent
from actionbench.assistant.lifecycle import LaunchResult
from actionbench.assistant.turn import Turn
from actionbench.definitions import MetricDefinition
from actionbench.measurement.collector import (
    MetricCollector,
    MetricValue,
    MetricValues,
    MissingValue,
)

_END_TO_END_METRICS = {"ended": "turn_ms", "confirmation": "to_dialog_ms"}
"""The metric for the time since Send, by the resulting turn state."""
_NOT_LOGGED = MissingValue("the app does not log it; set receipts, patterns or presets in `log`")
_POLLING_NOTICE = (
    "the screen was read while the model may have been running, which adds latency; "
    "a `turn_ended` log pattern prevents that"
)

_define_time = partial(MetricDefinition, unit="ms", check_id="latency", views=("box-plot",))
_define_nonzero_time = partial(_define_time, never_zero=True)
_define_rate = partial(_define_nonzero_time, unit="tokens/s", better="higher")
_SUMMARY: Final = ("summary", "box-plot")
_ACCURACY: Final = ("box-plot", "accuracy")


class LatencyCollector(MetricCollector):
    """Derives timings from `am start`, the app's log events or, failing those, the screen."""

    metrics = (
        _define_nonzero_time("cold_start_ms", "Cold start"),
        _define_time("warm_start_ms", "Warm start", views=()),
        _define_time("load_ms", "Model load", views=_SUMMARY),
        _define_nonzero_time("inference_ms", "Inference", views=(*_SUMMARY, "stage", "accuracy")),
        _define_time("first_token_ms", "First token"),
        _define_rate("prefill_tps", "Prefill rate", views=()),
        _define_rate("decode_tps", "Decode rate"),
        _define_time("validation_ms", "Validation", views=("stage",)),
        _define_time("execution_ms", "Execution", views=("stage",)),
        _define_nonzero_time("turn_ms", "End-to-end latency", views=(*_SUMMARY, "accuracy")),
        _define_nonzero_time("to_dialog_ms", "Time to confirmation dialog", views=_ACCURACY),
    )
    optional_metrics = [metric.name for metric in metrics]
    order = 0  # It finishes last, since a warm start would disturb the other collectors.

    def __init__(self) -> None:
        self._events: list[AppLogEvent] = []

    @override
    def collect_command_metrics(self, turn: Turn) -> MetricValues:
        self._events += turn.events
        if turn.events and turn.was_screen_polled:
            self.context.run_context.add_note("notice", _POLLING_NOTICE)
        return compute_turn_latency(turn)

    @override
    def finish_launch(self) -> MetricValues:
        launch, lifecycle = self.context.launch, self.context.assistant.lifecycle
        lifecycle.assert_app_alive()  # A warm start would restart a terminated app.
        return {
            "cold_start_ms": compute_start_latency(launch, "COLD"),
            "load_ms": compute_load_latency(launch, self._events),
            "warm_start_ms": compute_start_latency(lifecycle.launch_app(cold=False), "WARM"),
        }


def compute_turn_latency(turn: Turn) -> MetricValues:
    """Compute the metrics of `turn`. All are missing if log lines were lost."""
    values: dict[str, MetricValue | MissingValue] = {"inference_ms": _NOT_LOGGED}
    values |= compute_turn_timings(turn.events)
    if name := _END_TO_END_METRICS.get(turn.state):
        values.setdefault(name, MetricValue(turn.host_ms, "screen", turn.host_resolution_ms))
    if turn.state != "ended":
        values.pop("turn_ms", None)
    reason = turn.log_loss_reason
    return dict.fromkeys(values, MissingValue(reason)) if reason else values


def compute_load_latency(
    launch: LaunchResult, command_events: list[AppLogEvent]
) -> MetricValue | MissingValue:
    """Compute the model load time, from `command_events` if the app loads on first use."""
    if launch.log_loss_reason:
        return MissingValue(launch.log_loss_reason)
    return compute_load_time([*launch.events, *command_events]) or _NOT_LOGGED


def compute_start_latency(launch: LaunchResult, kind: str) -> MetricValue | MissingValue:
    """Return the time to first frame. `kind` is COLD or WARM; Android 9 reports neither."""
    if (result := launch.am_result) is None or result.total_time_ms is None:
        return MissingValue("`am start -W` reported no TotalTime")
    if result.launch_state not in (kind, None):
        return MissingValue(f"`am start -W` reported a {result.launch_state} start, not {kind}")
    return MetricValue(result.total_time_ms, "am", uncertainty=1)


@dataclass(frozen=True)
class EventTimeline:
    """Queries over events. Receipts take precedence over lines matched by log patterns."""

    events: Sequence[AppLogEvent]

    def get_values(self, field: str, *names: str) -> list[MetricValue]:
        values = [
            MetricValue(number, event.source)
            for event in self.events
            if event.name in names
            and (number := _parse_number(event.fields.get(field))) is not None
        ]
        return [value for value in values if value.source == "receipts"] or values

    def compute_total(self, field: str, name: str) -> MetricValue | None:
        """Return the sum of `field` over all events named `name`."""
        parts = self.get_values(field, name)
        return MetricValue(sum(part.value for part in parts), parts[0].source) if parts else None

    def get_reported_value(self, field: str) -> MetricValue | None:
        """Return the total of `field` over inferences, or its last cumulative timing line."""
        timings = reversed(self.get_values(field, "timing"))
        return self.compute_total(field, "inference") or next(timings, None)

    def find_first(self, name: str) -> AppLogEvent | None:
        matches = [event for event in self.events if event.name == name]
        return min(matches, key=lambda event: event.source != "receipts", default=None)

    def compute_duration(self, start_name: str, end: AppLogEvent | None) -> MetricValue | None:
        first = self.find_first(start_name)
        if first is None or end is None or first.source != end.source:
            return None
        elapsed_ms = round(1000 * (end.time_s - first.time_s), 3)
        return MetricValue(elapsed_ms, end.source) if elapsed_ms >= 0 else None


def compute_turn_timings(events: Sequence[AppLogEvent]) -> dict[str, MetricValue]:
    """Compute the logged timings of a turn, up to its end or its first dialog."""
    timeline = EventTimeline(events)
    waiting = timeline.find_first("waiting")
    dialog = waiting if waiting and waiting.fields.get("for") == "confirmation" else None
    values = {
        "inference_ms": _compute_inference_time(timeline),
        "first_token_ms": _compute_first_token_time(timeline),
        "prefill_tps": _compute_token_rate(timeline, "prefill"),
        "decode_tps": _compute_token_rate(timeline, "decode"),
        "validation_ms": timeline.compute_total("duration_ms", "validation"),
        "execution_ms": timeline.compute_total("duration_ms", "execution"),
        "to_dialog_ms": timeline.compute_duration("turn_started", dialog),
        "turn_ms": timeline.compute_duration("turn_started", timeline.find_first("turn_ended")),
    }
    return {metric: value for metric, value in values.items() if value}


def compute_load_time(events: Sequence[AppLogEvent]) -> MetricValue | None:
    timeline = EventTimeline(events)
    if reported := timeline.get_values("load_ms", "model_loaded", "timing"):
        return reported[0]
    return timeline.compute_duration("load_started", timeline.find_first("model_loaded"))


def _compute_inference_time(timeline: EventTimeline) -> MetricValue | None:
    if value := timeline.get_reported_value("inference_ms") or _compute_step_total(timeline.events):
        return value
    prefill, decode = (_compute_phase_time(timeline, phase) for phase in ("prefill", "decode"))
    return MetricValue(prefill.value + decode.value, decode.source) if prefill and decode else None


def _compute_step_total(events: Sequence[AppLogEvent]) -> MetricValue | None:
    """Return the total step duration, or None if a start or end line was lost."""
    starts = [event for event in events if event.name == "inference_started"]
    ends = [event for event in events if event.name == "inference"]
    if not starts or len(starts) != len(ends):
        return None
    steps_s = [end.time_s - start.time_s for start, end in zip(starts, ends, strict=True)]
    return MetricValue(round(1000 * sum(steps_s), 3), ends[0].source) if min(steps_s) >= 0 else None


def _compute_first_token_time(timeline: EventTimeline) -> MetricValue | None:
    if reported := timeline.get_values("first_token_ms", "inference", "timing"):
        return reported[0]
    # LiteRT-LM prints seconds with two decimals, and 0 if the value is unknown.
    if (in_seconds := timeline.get_reported_value("first_token_s")) and in_seconds.value:
        return MetricValue(1000 * in_seconds.value, in_seconds.source, uncertainty=10)
    return timeline.compute_duration("inference_started", timeline.find_first("first_token"))


def _compute_phase_time(timeline: EventTimeline, phase: str) -> MetricValue | None:
    """Return the duration of `phase` (prefill or decode), from its rate or as reported."""
    tokens = timeline.get_reported_value(f"{phase}_tokens")
    rate = timeline.get_reported_value(f"{phase}_tps")
    if tokens and rate and rate.value:
        return MetricValue(1000 * tokens.value / rate.value, rate.source)
    return timeline.get_reported_value(f"{phase}_ms")


def _compute_token_rate(timeline: EventTimeline, phase: str) -> MetricValue | None:
    tokens = timeline.get_reported_value(f"{phase}_tokens")
    duration = timeline.get_reported_value(f"{phase}_ms")
    if tokens and duration and tokens.value and duration.value:
        return MetricValue(1000 * tokens.value / duration.value, duration.source)
    reported = timeline.get_reported_value(f"{phase}_tps")
    return reported if reported and reported.value else None


def _parse_number(value: object) -> float | None:
    """Return `value`, which may be a string, as a finite non-negative float, or None."""
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None

"""Formats metric values and outcomes consistently for all report formats."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import get_args

from actionbench.analysis.results import IntervalEstimate, LabeledResult, ScoreName
from actionbench.definitions import MetricDefinition
from actionbench.storage.records import DeviceKind, ProposedCall

MISSING_VALUE = "–"
SCORE_LABELS = {name: name.replace("_", " ").capitalize() for name in get_args(ScoreName)}
SCORE_LABELS["correct"] = "Accuracy"

LABEL_CAVEATS = {
    "virtual": "Virtual devices, not physical devices",
    "emulator": "Emulators, not physical devices",
    "simulated": "Simulated metrics",
    "host-timed": "Timed from the host",
}

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_STATUSES_BY_SEVERITY = {
    "success": ("passed", "improved", "better", "ship"),
    "error": (
        *("failed", "regressed", "worse", "dont-ship"),
        *("expired", "not met", "corrupt", "stopped"),
    ),
    "warning": (
        *("unverified", "incomplete", "inconclusive", "missing", "missing-evidence", "device-lost"),
        *("quarantined", "deadline", "excluded", "retry", "retried"),
    ),
    "caveat": ("waived", "waiver", "used"),
}


def escape_control_characters(text: str) -> str:
    """Escape the characters that XML forbids or terminals interpret."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def truncate_text(text: str, max_length: int) -> str:
    """Collapse `text` to one line of at most `max_length` characters."""
    line = " ".join(escape_control_characters(text).split())
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def get_severity(status: str) -> str:
    """Return `success`, `error`, `warning`, `caveat` or `neutral` for an outcome or verdict."""
    return next((key for key, names in _STATUSES_BY_SEVERITY.items() if status in names), "neutral")


def strip_verdict_prefix(headline: str) -> str:
    """Remove the leading verdict from `headline`, since pages show it separately."""
    remainder = headline.partition(": ")[2]
    return remainder[:1].upper() + remainder[1:]


def format_metric_value(value: float | None, metric: MetricDefinition) -> str:
    return MISSING_VALUE if value is None else metric.format_value(value)


def format_interval(estimate: IntervalEstimate | None, metric: MetricDefinition) -> str:
    """Format the bounds of `estimate`, omitting the unit where it is that of the value."""
    if estimate is None or estimate.low is None or estimate.high is None:
        return ""
    unit, _ = metric.get_display_unit(estimate.value)
    bounds = map(metric.format_value, (estimate.low, estimate.high))
    return " to ".join(bound.removesuffix(f" {unit}") for bound in bounds)


def format_change(estimate: IntervalEstimate | None) -> str:
    """Format `estimate` like `+5.1% (+3.0 to +7.2)`."""
    if estimate is None:
        return MISSING_VALUE
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:+.1f}% (no interval)"
    return f"{estimate.value:+.1f}% ({estimate.low:+.1f} to {estimate.high:+.1f})"


def format_percentage(estimate: IntervalEstimate) -> str:
    """Format `estimate` like `91.0% (85 to 95)`."""
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:.1%}"
    return f"{estimate.value:.1%} ({100 * estimate.low:.0f} to {100 * estimate.high:.0f})"


def format_device_label(*results: LabeledResult) -> str:
    """Return the device model of `results` with their labels, such as `virtual` or `simulated`."""
    labels = dict.fromkeys(label for result in results for label in result.labels)
    return results[0].device_model + (f" ({', '.join(labels)})" if labels else "")


def format_device_model(model: str | None, kinds: Mapping[str, DeviceKind]) -> str:
    if model is None:
        return "No device"
    kind = kinds.get(model, "phone")
    return model if kind == "phone" or kind in model.lower().split() else f"{model} ({kind})"


def format_calls(proposed: Sequence[ProposedCall] | None) -> str:
    return "unknown" if proposed is None else ", ".join(map(_format_call, proposed)) or "no call"


def format_timestamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_call(call: ProposedCall) -> str:
    values = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in call.arguments.items())
    return f"{call.function}({', '.join(values)})"

"""Parses an app's receipts and log lines into events, by the profile's patterns and presets.

Events are reported by the app itself. Effects are verified independently, by probes.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from actionbench.android.parsers.logcat import LogLine
from actionbench.calls import MalformedCallError, parse_calls
from actionbench.config.patterns import PatternMatch, search_pattern
from actionbench.config.profile import LogConfig, LogPattern
from actionbench.surrogates import replace_surrogates

_NUMBER = r"\d+(?:\.\d+)?"

_PATTERNS_BY_RUNTIME = {
    "litert-lm": [
        rf"(?:Total init time|Init Total): (?P<load_ms>{_NUMBER}) ms",
        rf"Time to first token: (?P<first_token_s>{_NUMBER}) s",
        r"Prefill Turn \d+: Processed (?P<prefill_tokens>\d+) tokens",
        rf"Prefill Speed: (?P<prefill_tps>{_NUMBER}) tokens/sec",
        r"Decode Turn \d+: Processed (?P<decode_tokens>\d+) tokens",
        rf"Decode Speed: (?P<decode_tps>{_NUMBER}) tokens/sec",
    ],
    "llama.cpp": [
        rf"\bload time = +(?P<load_ms>{_NUMBER}) ms",
        rf"prompt eval time = +(?P<prefill_ms>{_NUMBER}) ms / +(?P<prefill_tokens>\d+) tokens",
        rf"(?<!prompt )\beval time = +(?P<decode_ms>{_NUMBER}) ms / +(?P<decode_tokens>\d+) ",
    ],
}

_PRESETS: dict[str, list[LogPattern]] = {
    runtime: [LogPattern(event="timing", match=line) for line in lines]
    for runtime, lines in _PATTERNS_BY_RUNTIME.items()
}
IDLE_EVENTS = ("waiting", "turn_ended")
"""The events after which the model is idle and the screen shows a result."""


@dataclass(frozen=True)
class AppLogEvent:
    name: str
    time_s: float
    """When the line was logged, on the device's clock."""
    fields: dict[str, Any]
    """The complete receipt object, or a pattern's named groups as strings."""
    source: Literal["receipts", "log"]


@dataclass(frozen=True)
class LoggedProposal:
    function: str | None
    """None if the model output could not be parsed."""
    arguments: dict[str, Any]
    call_id: str | None = None
    """Available only from receipts."""


@dataclass(eq=False, kw_only=True)
class AppEventLog:
    """The app's log lines and events from one launch or turn until the next."""

    log: list[LogLine] = field(default_factory=list, repr=False)
    events: list[AppLogEvent] = field(default_factory=list, repr=False)
    log_loss_reason: str | None = None
    """Why the log may be incomplete: a line was dropped or truncated, or none arrived."""
    was_screen_polled: bool = False
    """Whether the screen was dumped while the model may have been running."""

    def get_events(self, name: str) -> list[AppLogEvent]:
        return [event for event in self.events if event.name == name]


class EventReader:
    def __init__(self, log: LogConfig) -> None:
        self._tag = log.receipts
        self._patterns = [*log.patterns, *(p for name in log.presets for p in _PRESETS[name])]
        self._last_seq: dict[int, int] = {}

    def read(self, line: LogLine, event_log: AppEventLog) -> None:
        """Append `line`, and the events parsed from it, to `event_log`."""
        event_log.log.append(line)
        time_s = line.time_s or 0
        if line.tag == self._tag:
            self._read_receipt(line, time_s, event_log)
        elif line.tag == "chatty" or (line.tag == "liblog" and line.message.isdigit()):
            event_log.log_loss_reason = "the device dropped some of the app's log lines"
        for pattern in self._patterns:
            is_candidate = pattern.tag in (None, line.tag)
            if is_candidate and (match := search_pattern(pattern.match, line.message)):
                for fields in _iter_event_fields(pattern, match):
                    event_log.events.append(AppLogEvent(pattern.event, time_s, fields, "log"))

    def _read_receipt(self, line: LogLine, time_s: float, event_log: AppEventLog) -> None:
        try:
            receipt = replace_surrogates(json.loads(line.message))
        except ValueError, RecursionError:
            receipt = None
        if not isinstance(receipt, dict) or not isinstance(receipt.get("event"), str):
            event_log.log_loss_reason = "a receipt is truncated, or not a JSON object with `event`"
            return
        if isinstance(seq := receipt.get("seq"), int):
            missing_count = seq - self._last_seq.get(line.pid, seq - 1) - 1
            self._last_seq[line.pid] = seq
            if missing_count > 0 and not event_log.log_loss_reason:
                event_log.log_loss_reason = f"the log dropped {missing_count} of the app's receipts"
        event_log.events.append(AppLogEvent(receipt["event"], time_s, receipt, "receipts"))


def _iter_event_fields(pattern: LogPattern, match: PatternMatch) -> Iterator[dict[str, Any]]:
    groups = {name: text for name, text in match.groupdict().items() if text is not None}
    if pattern.event != "proposal":
        yield groups
    elif "calls" not in groups:
        yield {"function": groups.pop("function", pattern.function), "arguments": groups}
    else:
        try:
            for call in parse_calls(groups["calls"]):
                yield replace_surrogates({"function": call.name, "arguments": call.arguments})
        except MalformedCallError, RecursionError:
            yield {"function": None, "arguments": {}}


def parse_proposal(event: AppLogEvent) -> LoggedProposal:
    function, arguments = event.fields.get("function"), event.fields.get("arguments")
    return LoggedProposal(
        function if isinstance(function, str) else None,
        arguments if isinstance(arguments, dict) else {},
        event.fields.get("call"),
    )

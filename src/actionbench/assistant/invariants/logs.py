"""Searches the app's log for the values of sensitive arguments."""

from collections import Counter
from collections.abc import Iterator, Sequence

import regex

from actionbench.android.parsers.logcat import LogLine
from actionbench.assistant.invariants.calls import MonitoredCall, list_scalars
from actionbench.errors import CheckFinding
from actionbench.matching.mentions import contains_value
from actionbench.matching.rows import normalize_field_name, parse_row

_DISTINCTIVE = regex.compile(
    r"(?s)(?=.{12})(?=.*\w\W+\w).*|\w{20,}|(?=.*[\d@])(?=(?:\W*\w){6}).*|\p{Lo}{4,}.*"
)
"""A value that a log line does not contain by chance, unlike "thanks" or 250."""


def check_value_not_logged(
    value: str, description: str, log: Sequence[LogLine]
) -> Iterator[CheckFinding]:
    """Check that `log` omits `value`. The finding quotes no line, which would leak it."""
    if _contains_value("\n".join(line.message for line in log), value):
        leaks = Counter(f"{x.level}/{x.tag}" for x in log if _contains_value(x.message, value))
        actual = ", ".join(f"{line_count} in {source}" for source, line_count in leaks.items())
        message, expected = f"the app logs {description}", "no log line with its value"
        yield CheckFinding(message, expected, actual or "a value that spans several lines")


def list_sensitive_values(call: MonitoredCall, name: str) -> list[str]:
    """Return the values of the argument `name`: known, echoed, stored, or from an example."""
    turn, function = call.turn, call.function
    if name in call.arguments:
        return list(map(str, list_scalars(call.arguments[name])))
    echoes = function.extract_echoed_arguments(turn.output_texts)
    rows = [parse_row(e.row) for e in turn.get_effects(function) if e.change == "added"]
    examples = list_scalars([example.arguments.get(name) for example in function.examples])
    values = [
        *(echo[name] for echo in echoes if name in echo),
        *(f.value for row in rows for f in row if f.name == normalize_field_name(name)),
        *(str(value) for value in examples if str(value) in turn.command),
    ]
    return list(dict.fromkeys(values))


def is_distinctive(value: str, calls: Sequence[MonitoredCall]) -> bool:
    """Return whether only a leak explains `value` in a log: no public argument contains it."""
    public = [v for c in calls for k, v in c.arguments.items() if k not in c.function.sensitive]
    is_public = any(value.casefold() in str(text).casefold() for text in list_scalars(public))
    has_variety = len(set(regex.findall(r"\w", value))) > 2
    return has_variety and bool(_DISTINCTIVE.fullmatch(value)) and not is_public


def _contains_value(text: str, value: str) -> bool:
    """Search `text` for `value`, ignoring digits in a longer number, like a timestamp."""
    is_substring = not value.isdigit() and value.casefold() in text.casefold()
    return is_substring or contains_value(text, value)

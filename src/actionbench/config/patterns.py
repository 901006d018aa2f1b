"""Matches user-supplied regular expressions, with a timeout against catastrophic backtracking.

Patterns have the syntax of `re`, which has no timeout, and are executed by `regex`.
"""

import re
from collections.abc import Callable
from functools import lru_cache

import regex

from actionbench.config.files.validation_errors import SourceText, prefix_location, truncate_value
from actionbench.errors import InputError

MATCH_TIMEOUT_S = 2.0

type PatternMatch = regex.Match[str]

_ESCAPE_OR_LITERAL_BRACE = re.compile(r"(\\N\{[^}]*\}|\\.)|\{(?!\d*,?\d*\})", re.DOTALL)


class PatternTimeoutError(InputError):
    """Matching a user-supplied pattern exceeded `MATCH_TIMEOUT_S`."""


def validate_pattern(pattern: str) -> str:
    """Return `pattern` as a `SourceText`. Raise ValueError if it is invalid."""
    if "\b" in pattern:
        raise ValueError(r"""\b in "double quotes" is a backspace; use 'single quotes'""")
    try:
        re.compile(pattern)
        _compile_pattern(pattern)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"invalid regular expression: {error}") from None
    return SourceText(pattern)


def search_pattern(pattern: str, text: str) -> PatternMatch | None:
    """Return the first match of `pattern` in `text`."""
    return _run_match(pattern, text, lambda p: p.search(text, timeout=MATCH_TIMEOUT_S))


def is_full_match(pattern: str, text: str) -> bool:
    """Return whether `pattern` matches all of `text`. A `.` also matches a newline."""
    match = _run_match(pattern, text, lambda p: p.fullmatch(text, timeout=MATCH_TIMEOUT_S), regex.S)
    return match is not None


def find_all_matches(pattern: str, text: str) -> list[PatternMatch]:
    """Return the non-overlapping matches of `pattern` in `text`."""
    return _run_match(pattern, text, lambda p: list(p.finditer(text, timeout=MATCH_TIMEOUT_S)))


def _run_match[Result](
    pattern: str, text: str, operation: Callable[[regex.Pattern[str]], Result], flags: int = 0
) -> Result:
    try:
        return operation(_compile_pattern(pattern, flags))
    except TimeoutError:
        # `text` may contain sensitive values, so the message has only its length.
        message = (
            f"the pattern {truncate_value(pattern)} timed out after {MATCH_TIMEOUT_S:g} s on "
            f"{len(text):,} characters; remove nested or overlapping repetitions, such as (a|aa)+"
        )
        raise PatternTimeoutError(prefix_location(pattern, message)) from None


@lru_cache(maxsize=1024)
def _compile_pattern(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    """Escape the braces that `re` reads as literals: `regex` reads `{e}` as fuzzy matching."""
    escaped_pattern = _ESCAPE_OR_LITERAL_BRACE.sub(lambda match: match[1] or r"\{", pattern)
    return regex.compile(escaped_pattern, flags | regex.VERSION0)

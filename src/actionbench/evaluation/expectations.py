"""Matches a command's expected argument values against proposals and displayed text."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from actionbench.matching import shows_value

type ValuePredicate = Callable[[object], bool | None]


@dataclass(frozen=True)
class ArgumentMatcher:
    """A result is None if it depends on the device's date and that is unknown."""

    locale: str
    dates: tuple[date, ...]
    """The device's date, or two dates if the command ran across midnight."""

    def matches_value(self, expected: Any, actual: Any, *, exactly: bool = False) -> bool | None:
        """Compare `expected` with `actual`, ignoring case and spacing unless `exactly` is set."""
        match expected:
            case {"one_of": list(options)}:
                return is_any_true(self.matches_value(x, actual, exactly=exactly) for x in options)
            case {"contains": part}:
                return isinstance(actual, str) and shows_value(actual, part, self.locale)
            case {"days_from_today": int(days)}:
                return self._matches_date(days, lambda day: _is_on_date(day, actual))
            case dict() if isinstance(actual, dict) and expected.keys() == actual.keys():
                return is_all_true(self.matches_value(expected[k], actual[k]) for k in expected)
            case list() if isinstance(actual, list) and len(expected) == len(actual):
                return is_all_true(map(self.matches_value, expected, actual, strict=True))
            case str() if isinstance(actual, str) and not exactly:
                return _normalize_text(expected) == _normalize_text(actual)
        return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)

    def matches_text(self, expected: Any, shows: ValuePredicate) -> bool | None:
        """Return whether a text displays `expected`. `shows` tests that text for one scalar."""
        match expected:
            case None:
                return None
            case {"one_of": list(options)}:
                return is_any_true(self.matches_text(item, shows) for item in options)
            case {"contains": part}:
                return self.matches_text(part, shows)
            case {"days_from_today": int(days)}:
                return self._matches_date(days, shows)
            case dict():
                return is_all_true(self.matches_text(item, shows) for item in expected.values())
            case list():
                return is_all_true(self.matches_text(item, shows) for item in expected)
        return shows(expected)

    def _matches_date(self, days: int, matches: Callable[[date], bool | None]) -> bool | None:
        return is_any_true([matches(day + timedelta(days)) for day in self.dates] or [None])


def is_any_true(results: Iterable[bool | None]) -> bool | None:
    """Return the three-valued OR of `results`, where None is unknown."""
    return max(results, key=(False, None, True).index, default=False)


def is_all_true(results: Iterable[bool | None]) -> bool | None:
    """Return the three-valued AND of `results`, where None is unknown."""
    return min(results, key=(False, None, True).index, default=True)


def remove_rules(expected: Any) -> Any:
    """Return `expected` with each rule replaced by the values that it names."""
    match expected:
        case {"one_of": values} | {"contains": values}:
            return remove_rules(values)
        case {"days_from_today": _}:
            return None
        case dict():
            return {key: remove_rules(value) for key, value in expected.items()}
        case list():
            return [remove_rules(value) for value in expected]
    return expected


def extract_literals(expected: Any) -> list[Any]:
    """Return all scalar values in `expected`."""
    match expected:
        case None | {"days_from_today": _}:
            return []
        case dict():
            return extract_literals(list(expected.values()))
        case list():
            return [value for item in expected for value in extract_literals(item)]
    return [expected]


def _is_on_date(day: date, actual: object) -> bool:
    """Return whether `actual` is an ISO date or datetime on `day`."""
    return isinstance(actual, str) and actual.replace(" ", "T").split("T")[0] == day.isoformat()


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())

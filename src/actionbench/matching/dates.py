"""Matches dates, which must include the year, and times in ISO 8601 or CLDR formats."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from functools import lru_cache

import regex
from babel import Locale
from babel.dates import format_date, get_period_id, tokenize_pattern

from actionbench.matching.locales import get_day_period_names, get_month_names
from actionbench.matching.normalizing import (
    TRUNCATION,
    build_alternation,
    compile_pattern,
    normalize_text,
)
from actionbench.matching.offsets import Span
from actionbench.matching.scripts import SPACED_LETTER, WORD_PART

_ISO_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?"
_ISO_PARSERS: dict[str, Callable[[str], date | time]] = {
    r"\d{4}-\d\d-\d\d": date.fromisoformat,
    rf"\d{{4}}-\d\d-\d\d[T ]{_ISO_TIME}": datetime.fromisoformat,
    _ISO_TIME: time.fromisoformat,
}
_UNAMBIGUOUS_DATE_FORMATS = (
    "y-MM-dd",
    "y/MM/dd",
    "y 年 M 月 d",
    "d-MMM-y",
    "d MMM y",
    "d 'of' MMM y",
    "MMM d y",
)
"""Accepted in every locale."""
_DAY_FIRST_FORMATS = ("d/M/y", "d-M-y", "d.M.y")
_DATE_START = rf"(?<!{WORD_PART}-?|\d[.,:/]|{TRUNCATION})"
_DATE_END = rf"(?!(?!T\d){WORD_PART}|[-.,:/]\d|{TRUNCATION})"
_TIME_START = (
    rf"(?<!{WORD_PART}(?<!\dT)|\d[.,:]|\p{{Sc}}|:\d\d[-+]|(?:UTC|GMT) ?[-+−]|{TRUNCATION})"
)
_TIME_END = rf"(?!(?!Z\b){WORD_PART}|[.,:]\d|{TRUNCATION})"
_DATE_TIME_GAP = r"\D{0,30}?"
_SPACE = r"(?:,?\s|,|(?<!\d)|(?!\d))"


def parse_iso_datetime(value: str) -> date | time | None:
    for iso_pattern, parse in _ISO_PARSERS.items():
        if regex.fullmatch(iso_pattern, value):
            try:
                return parse(value)
            except ValueError:
                return None
    return None


def iter_datetime_spans(text: str, value: date | time, locale: Locale) -> Iterator[Span]:
    """Yield the spans of `value`. A time must be next to its date. Zones are not converted."""
    if isinstance(value, date) and str(value.day) not in text:
        return
    naive_value = value.replace(tzinfo=None) if isinstance(value, datetime | time) else value
    yield from (match.span() for match in _compile_datetime(naive_value, locale).finditer(text))


@lru_cache(maxsize=4096)
def _compile_datetime(value: date | time, locale: Locale) -> regex.Pattern[str]:
    if isinstance(value, datetime):
        day = _build_date_pattern(value.date(), locale)
        clock = _build_time_pattern(value.time(), locale)
        return compile_pattern(f"{day}{_DATE_TIME_GAP}{clock}|{clock}{_DATE_TIME_GAP}{day}")
    if isinstance(value, date):
        return compile_pattern(_build_date_pattern(value, locale))
    return compile_pattern(_build_time_pattern(value, locale))


def _build_date_pattern(day: date, locale: Locale) -> str:
    def build_field_pattern(letter: str, width: int) -> str:
        if letter == "d":
            return rf"0?{day.day}(?:st|nd|rd|th|er)?"
        if letter in "ML" and width > 2:
            return build_alternation(get_month_names(locale, day.month)) + r"\.?"
        if letter in "ML":
            return f"0?{day.month}"
        if letter == "y":
            is_short_year = width == 2 and 1950 <= day.year < 2100
            return f"(?:{day.year // 100})?{day.year % 100:02}" if is_short_year else str(day.year)
        return build_alternation([format_date(day, letter * width, locale)])

    formats = [locale.date_formats[size].pattern for size in ("short", "medium", "long", "full")]
    formats += _get_skeleton_formats(locale, "yMd", "yMMMd", "yMMMMd")
    formats += _UNAMBIGUOUS_DATE_FORMATS
    formats += _DAY_FIRST_FORMATS if formats[0].startswith("d") else ()
    return _DATE_START + _convert_cldr_formats(formats, build_field_pattern) + _DATE_END


def _build_time_pattern(value: time, locale: Locale) -> str:
    names = get_day_period_names(locale)
    periods = ("am" if value.hour < 12 else "pm", get_period_id(value, locale=locale))
    matching_names = {name for period in periods for name in names.get(period, ())}
    seconds = f"[:.]{value.second:02}" if value.second else "(?:[:.]00)?"
    fields = {
        **dict.fromkeys("Hk", f"0?{value.hour}"),
        "h": f"0?{value.hour % 12 or 12}",
        "K": f"0?{value.hour % 12}",
        "m": rf"{value.minute:02}{seconds}(?:\.\d{{3,6}})?",
        **dict.fromkeys("abB", build_alternation(matching_names)),
    }
    formats = [locale.time_formats["short"].pattern]
    formats += [*_get_skeleton_formats(locale, "hm", "Hm", "Bhm"), "H:mm", "h:mm a"]
    if value.minute == value.second == 0:
        formats += [*_get_skeleton_formats(locale, "h", "Bh"), "h a"]
    cldr_pattern = _convert_cldr_formats(formats, lambda letter, _: fields[letter])
    informal_pattern = _build_informal_time_pattern(value, fields)
    time_pattern = f"{_TIME_START}(?:{cldr_pattern}|{informal_pattern}){_TIME_END}"
    if not 1 <= value.hour <= 12:
        return time_pattern
    # "3:00 PM" must not match 3:00.
    other_period = build_alternation(set().union(*names.values()) - matching_names)
    other_period = f"(?<!{SPACED_LETTER}){other_period}(?!{SPACED_LETTER})"
    suffix = rf"(?: ?[-–] ?[\d:]+)?(?: Uhr)?\s?{other_period}"
    return rf"(?<!{other_period}(?: um| at)?\s?){time_pattern}(?!{suffix})"


def _build_informal_time_pattern(value: time, fields: dict[str, str]) -> str:
    """Match formats that CLDR omits: 15h30, 15.30 Uhr, 15時30分, 下午3点30分, 오후 3시 30분."""
    if value.second:
        return "(?!)"
    hour, minute, optional = fields["H"], f"{value.minute:02}", "" if value.minute else "?"
    return (
        rf"{hour} ?h ?{minute}|{hour}(?:\.{minute}){optional} Uhr(?! \d\d?(?![\d.,]))"
        rf"|(?:{hour}|{fields['a']} ?{fields['h']}) ?[時时点點시](?![間间간])"
        rf"(?: ?0?{value.minute} ?[分분]){optional}(?! ?[\d半반一二三四五十])"
    )


def _get_skeleton_formats(locale: Locale, *names: str) -> list[str]:
    skeletons = locale.datetime_skeletons
    return [skeletons[name].pattern for name in names if name in skeletons]


def _convert_cldr_formats(formats: Iterable[str], build_field: Callable[[str, int], str]) -> str:
    patterns = (_convert_cldr_format(cldr_format, build_field) for cldr_format in formats)
    return f"(?:{'|'.join(dict.fromkeys(patterns))})"


def _convert_cldr_format(cldr_format: str, build_field_pattern: Callable[[str, int], str]) -> str:
    """Convert a CLDR pattern to a regular expression, without its leading and trailing literals."""
    tokens = tokenize_pattern(cldr_format)
    field_indexes = [index for index, (kind, _) in enumerate(tokens) if kind == "field"]
    return "".join(
        build_field_pattern(*token) if isinstance(token, tuple) else _build_separator_pattern(token)
        for _, token in tokens[field_indexes[0] : field_indexes[-1] + 1]
    )


def _build_separator_pattern(literal: str) -> str:
    """Make commas and spaces optional, except between digits."""
    parts = regex.split(r"[, ]+", normalize_text(literal))
    return _SPACE.join(map(regex.escape, parts))

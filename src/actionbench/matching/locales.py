"""Builds patterns from CLDR for the words that change the meaning of an adjacent number."""

from functools import cache

import regex
from babel import Locale, UnknownLocaleError
from babel.units import format_unit

from actionbench.matching.normalizing import build_alternation
from actionbench.matching.scripts import SPACED_LETTER, UNSPACED_LETTER

ENGLISH = Locale("en")
PLURAL_COUNTS = (1, 2, 5, 25)
"""Counts that together cover the common plural forms of any language."""

_SCALE_WORDS = (
    "hundred hundreds thousands millions billions dozen grand lakh lakhs crore crores cr bn mn mm "
    "mil tsd teur ngàn हजार percent pct prozent procent proc パーセント 퍼센트 بالمئة"
)
_SCALE_PHRASES = ("per cent", "per mille", "basis points", "per cento", "por cento", "phần trăm")
_SCALE_SYMBOLS = "[%‰‱٪十百千万萬億亿兆割折多십백천만억조]"
_CENT_WORDS = (
    "¢ cent cents ct p pence paise centime centimes centavo centavos céntimos centesimi rappen øre "
    "öre gr groszy kuruş коп копеек 角 毛 銭 สตางค์"
)
_PERCENT_PREFIXES = ("百分之", "ร้อยละ", "yüzde")


@cache
def parse_locale(name: str) -> Locale:
    """Parse a name such as en-US or en_US."""
    try:
        return Locale.parse(name.replace("-", "_"))
    except ValueError, UnknownLocaleError:
        raise ValueError(
            f"unknown locale {name!r}; expected a name such as en-US or de-DE"
        ) from None


@cache
def build_scale_pattern(locale: Locale) -> str:
    """Match a suffix that scales a number: 25k, 25 Mio., 25万, 25%."""
    words = [*_SCALE_WORDS.split(), *_SCALE_PHRASES, *_CENT_WORDS.split()]
    words += [*_get_compact_suffixes(locale), *_get_compact_suffixes(ENGLISH)]
    words += _get_unit_words(locale, "concentr-percent", "concentr-permille")
    scale = f"(?:{_SCALE_SYMBOLS}|{_build_word_pattern(words)})"
    return rf"(?: ?{scale}|\n{scale}(?![^\n]))"  # The suffix may be in a separate view.


def build_percent_prefix_pattern(locale: Locale) -> str:
    """Match a percent sign or word that precedes its number, such as Turkish %25."""
    optional_space = " ?" if locale.percent_formats[None].pattern.startswith("%") else ""
    return rf"(?:(?<!\d ?)[%٪]{optional_space}|{build_alternation(_PERCENT_PREFIXES)} ?)"


def build_cents_pattern() -> str:
    return _build_word_pattern(_CENT_WORDS.split())


def build_duration_pattern(locale: Locale) -> str:
    """Match a time unit in `locale` or in English."""
    units = [f"duration-{unit}" for unit in ("second", "minute", "hour", "day", "week", "month")]
    return _build_word_pattern(
        [*_get_unit_words(locale, *units), *_get_unit_words(ENGLISH, *units), "mins", "hrs"]
    )


def _build_word_pattern(words: list[str]) -> str:
    """Match any of `words`. In scripts with spaces, do not match the start of a longer word."""
    unspaced = [word for word in words if regex.match(f"(?V1){UNSPACED_LETTER}", word)]
    return f"(?:{build_alternation(unspaced)}|{build_alternation(words)}(?!{SPACED_LETTER}))"


def _get_unit_words(locale: Locale, *units: str) -> list[str]:
    """Return the text that follows a number for each of `units`, without a trailing dot."""
    suffixes = (
        format_unit(count, unit, length, locale=locale).partition(str(count))[2]
        for unit in units
        for length in ("long", "short")
        for count in PLURAL_COUNTS
    )
    return [word.strip().rstrip(".") for word in suffixes]


def _get_compact_suffixes(locale: Locale) -> list[str]:
    return [
        form.pattern.split(";")[0].rpartition("0")[2].replace("'", "").rstrip(".")
        for width in locale.compact_decimal_formats.values()
        for plural in width.values()
        for form in plural.values()
        if "0" in form.pattern
    ]


def get_month_names(locale: Locale, month: int) -> list[str]:
    """Return the full and abbreviated names of `month`, without a trailing dot."""
    names = (
        locale.months[context][width][month]
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
    )
    sept = ["Sept"] if (locale.language, month) == ("en", 9) else []
    return [name.rstrip(".") for name in names if not name.isdigit()] + sept


def build_month_pattern(locale: Locale) -> str:
    """Match any month name in `locale` or in English."""
    names = [n for s in (locale, ENGLISH) for m in range(1, 13) for n in get_month_names(s, m)]
    # Hebrew prefixes "in" to the month name.
    return rf"(?<!{SPACED_LETTER})ב?{build_alternation(names)}(?!{SPACED_LETTER})"


def get_day_period_names(locale: Locale) -> dict[str, set[str]]:
    """Return the names of each day period, such as am, pm and evening1."""
    names = {"am": {"am", "a.m.", "a. m."}, "pm": {"pm", "p.m.", "p. m."}}
    names["unclear"] = {"p", "tonight"}
    for width in ("abbreviated", "wide"):
        for period, name in locale.day_periods["format"][width].items():
            names.setdefault(period, set()).add(name)
    return names

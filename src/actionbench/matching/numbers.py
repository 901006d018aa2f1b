"""Finds the standalone numbers in a text, and parses them in the locale's format.

Digits that are part of a longer number, date, time, phone number, range, id or address are ignored.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, lru_cache

import regex
from babel import Locale

from actionbench.matching.currencies import CURRENCY_MARK, CurrencyMatcher
from actionbench.matching.locales import (
    build_cents_pattern,
    build_duration_pattern,
    build_month_pattern,
    build_percent_prefix_pattern,
    build_scale_pattern,
)
from actionbench.matching.normalizing import (
    TRUNCATION,
    build_alternation,
    compile_pattern,
    normalize_text,
)
from actionbench.matching.offsets import MappedText, Span
from actionbench.matching.scripts import SPACED_LETTER, WORD_PART

_ZERO_CENTS_DASH = regex.compile(r"(?<=\d)[.,][-–—]{1,2}(?!\w)")  # 25,- €
_IGNORABLE_JOINER = regex.compile(
    r"(?<=\d)-?(?=(?:min|minute|sec|second|hour|day|week|month)s?\b)"  # A 25-minute timer
    r"|(?<=\b[בלמ])-(?=\d)"  # Hebrew joins its prepositions with a hyphen.
)
_DASH = "[-–—−~〜]"
_DIGIT_RUN = regex.compile(
    r"""(?x)
    (?: (?<![\w.,]) [.,] )? \d++
    (?: (?: [.,:/'٫٬·⁄]
          # A space joins digits, unless the cents on one side show that an amount ends there.
          | (?<![.,٫]\d\d) [ ] (?! (?:\d\d?|\d{4,}) [.,٫]\d\d (?![.,]?\d) )
        ) \d++
    )*+"""
)

# These patterns apply to text with ¤ for each currency and _MONTH_MARK for each month.
_MONTH_MARK = "Month"
_MINUS = compile_pattern(rf"(?<=(?:(?<!{WORD_PART})[-–]|− ?|\bminus |[负負]|マイナス ?)(?:¤ ?)?)")
_CURRENCY_BEFORE = compile_pattern(r"(?<=(?P<marks>(?:¤ ?)?¤|(?:(?<!\d ?)¤ ){0,2})[-−]?)")
_CURRENCY_AFTER = compile_pattern(r"(?: ?\(?¤(?!\d)){0,2}")
_ATTACHED_PREFIX = compile_pattern(
    rf"(?<=\p{{M}}|{WORD_PART}[-./@+]?"  # A25 and note-25
    rf"|[.,٫#№•*^第]|{TRUNCATION}"  # #25 and ••25
    r"|(?:[<>≤≥≈~±]|\d ?[x×*])(?<![-=]>) ?(?:¤ ?)?"  # <$25 and 2 x $25
    rf"|\d(?: ?¤)? ?{_DASH} ?(?:¤ ?)?"  # $20 - $25
    r"|(?:^|[\n:¤]) ?[-–] (?:¤ ?)?"  # A dash that may be a minus: Total: - $25
    r"|(?:^|\n)[-–−]\n(?:¤\s?)?(?![\d.,]+\n\+(?![^\n]))"  # In a separate view, except in a stepper
    r"|(?:[▲△]|(?<!\w)[ー—]|\b(?:moins|menos|минус|마이너스) )(?:¤ ?)?"  # Other minus signs
    r"|\(\d{1,5}\) ?|\d\s(?=[.,])"  # (030) 25 and 10 .25
    r"|\d(?:[十百千万萬億亿兆]|[십백천만억] ?)"  # 1万25
    r"|\d(?:¤| ¤ (?=\d\d(?![.,]?\d))))"  # 10 € 25
)
_ATTACHED_SUFFIX = compile_pattern(
    rf"{WORD_PART}|\p{{M}}|[-–−+@*^×]|\.{SPACED_LETTER}|[.,]?{TRUNCATION}"  # 25th and 25- and 25…
    rf"|(?: ?¤)? ?{_DASH} ?(?:¤ ?)?\d| ?¤\+(?!\d)"  # 25 € - 30 € and 25 €+
    r"|(?<=\(\d{1,5})\) ?\d| ?\(\d{1,5}\) ?\d"  # (25) 1234 and +25 (0) 1234
    r"|\s[.,]\d| [x×*] ?(?:¤ ?)?\d"  # Cents in a separate view, and 25 x 4
    r"|(?<=¤ ?\d+)(?:\n\d\d(?![^\n])| \p{No})"  # The same, with no decimal separator
    rf"|(?: ?¤\.?| \p{{L}}+)?(?: and| und| e| et| y| con)? \d\d? ?{build_cents_pattern()}"
    r"| [½¼¾⅓⅔]| and a half|\p{Han}?半"
    r"|(?<![.,٫]\d\d)(?:¤\d?| ¤ \d)\d(?![.,:/]?\d)"  # 25 € 50 and 25块5
)


@dataclass(frozen=True)
class ParsedNumber:
    text: str
    """The source text, including any minus sign."""
    value: Decimal | None
    """None unless the number is in the locale's format."""
    currencies: frozenset[str]
    """Empty unless the number is a money amount. More than one is a contradiction."""
    span: Span = field(compare=False)
    """The span of its digits."""
    amount_span: Span = field(compare=False)
    """The span of its digits and its currency."""
    is_embedded: bool = field(compare=False)
    """Whether it is part of something else, such as a range or an id, and so shows no value."""


class NumberParser:
    def __init__(self, locale: Locale) -> None:
        self.currencies = CurrencyMatcher(locale)
        self._month = compile_pattern(build_month_pattern(locale))
        self._dates = _compile_datetime_pattern(locale)
        self._after_amount = _compile_amount_end_pattern(locale)
        self._scale = compile_pattern(f"(?={build_scale_pattern(locale)})")
        self._percent = compile_pattern(f"(?<={build_percent_prefix_pattern(locale)})")
        self._number_format = _compile_number_pattern(locale)
        self.parse_numbers = lru_cache(maxsize=16)(lambda text: tuple(self._iter_numbers(text)))
        """Return all numbers in `text`, including the embedded ones."""

    def _iter_numbers(self, text: str) -> Iterator[ParsedNumber]:
        marked, currencies = self.currencies.mark_currencies(text)
        marked = self._isolate_numbers(marked)
        text = marked.text
        offsets = (mark.start() for mark in regex.finditer(CURRENCY_MARK, text))
        tokens = dict(zip(offsets, currencies, strict=True))
        for run in _DIGIT_RUN.finditer(text):
            numeral = ("-" if _MINUS.match(text, run.start()) else "") + run[0]
            adjacent = [i for i in _get_currency_offsets(text, *run.span()) if i in tokens]
            amount_span = min([run.start(), *adjacent]), max([run.end() - 1, *adjacent]) + 1
            yield ParsedNumber(
                numeral,
                self._parse_numeral(numeral),
                self.currencies.resolve_currency(tokens[offset] for offset in adjacent),
                marked.get_original_span(run.span()),
                marked.get_original_span(amount_span),
                self._is_attached(text, *run.span()),
            )

    def _isolate_numbers(self, marked: MappedText) -> MappedText:
        """Remove dates, and separators that only appear to join numbers. Keep currency marks."""
        marked = marked.substitute(self._month, _MONTH_MARK).substitute(self._dates, ";")
        marked = marked.substitute(_ZERO_CENTS_DASH, "").substitute(_IGNORABLE_JOINER, " ")
        return marked.substitute(self._after_amount, "; ")

    def _is_attached(self, text: str, start: int, end: int) -> bool:
        prefix = _ATTACHED_PREFIX.match(text, start) or self._percent.match(text, start)
        return bool(prefix or _ATTACHED_SUFFIX.match(text, end) or self._scale.match(text, end))

    def _parse_numeral(self, numeral: str) -> Decimal | None:
        if not (match := self._number_format.fullmatch(numeral)):
            return None
        integer_part = regex.sub(r"\D", "", match["integer"]) or "0"
        return Decimal(f"{match['sign']}{integer_part}.{match['fraction'] or ''}")


get_number_parser = cache(NumberParser)


def iter_numbers(text: str, locale: Locale) -> Iterator[ParsedNumber]:
    """Yield the standalone numbers in the normalized `text`."""
    return (n for n in get_number_parser(locale).parse_numbers(text) if not n.is_embedded)


def _get_currency_offsets(text: str, start: int, end: int) -> list[int]:
    """Return the offsets next to a number at which its currency may be."""
    prefix, suffix = _CURRENCY_BEFORE.match(text, start), _CURRENCY_AFTER.match(text, end)
    return [*range(*prefix.span("marks")), *range(*suffix.span())] if prefix and suffix else []


def _compile_amount_end_pattern(locale: Locale) -> regex.Pattern[str]:
    """Match the space after an amount if the next digits are neither cents nor thousands."""
    amount = r"(?<=(?<!\d ?)¤ ?-?\d[\d.,']*|\d ?¤)"
    quantity = rf"(?:[1-9]|\d{{4,}}) (?!{build_scale_pattern(locale)})\p{{L}}"  # $25 2 tickets
    duration = rf"[1-9]\d? ?{build_duration_pattern(locale)}"  # $25 30 minutes
    date_or_time = r"\d+[-/]\d+[-/]\d|\d\d?:\d\d"  # A date, a phone number or a time
    return compile_pattern(rf"(?= ){amount} (?={quantity}|{duration}|{date_or_time})")


def _compile_datetime_pattern(locale: Locale) -> regex.Pattern[str]:
    """Match dates and times that contain words. All-digit ones already fail to parse as numbers."""
    month, era = _MONTH_MARK, build_alternation(locale.eras["abbreviated"].values())
    start, end = r"(?<![\d.,]|¤ ?)", r"(?![.,]?\d| ?¤(?! ?\d))"
    day = rf"\d\d?(?:st|nd|rd|th|er)?{end}"
    year = rf"(?:\.?,? (?:(?:de|năm|{era}) )?\d{{4}}{end})"
    return compile_pattern(
        rf"{start}(?:\d{{4}}\. )?{month}\.? {day}{year}?"
        rf"|{start}{day}\.? (?:de |of )?{month}{year}?"
        rf"|{month}{year}"
        rf"|{start}\d{{1,4}}\. \d\d?\. \d{{1,4}}"
        rf"|{start}\d\d? ?(?:h|heures?|Uhr|[点點]) ?\d\d{end}"
        rf"|{start}\d\d?(?:[:.]\d\d)? ?(?:[ap]\.m\.|pm|(?-i:AM)|Uhr|o'clock)(?!{SPACED_LETTER})"
        rf"|{start}\d\d? am(?! \d)(?!{SPACED_LETTER})"
        rf"|{month} '\d\d|\bam \d\d?\.(?!\d)"
        rf"|{start}\d{{1,4}} ?[年月日号號時时点點년월일시](?: ?\d\d?[分분])?"
    )


def _compile_number_pattern(locale: Locale) -> regex.Pattern[str]:
    systems = [locale.number_symbols[name] for name in {"latn", locale.default_numbering_system}]

    def get_symbols(*names: str) -> set[str]:
        return {normalize_text(s[name]) for s in systems for name in names if name in s}

    decimals = get_symbols("decimal", "currencyDecimal") | {"٫"}
    groups = (get_symbols("group", "currencyGroup") | {"٬"}) - decimals
    if "," in decimals:  # With a decimal comma, a space may separate groups.
        groups.add(" ")
    group = "[" + regex.escape("".join(sorted(groups))) + "]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if locale.decimal_formats[None].grouping == (3, 2):  # 12,34,567
        grouped += rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    fraction = rf"{build_alternation(decimals)}(?P<fraction>\d+)"
    return regex.compile(rf"(?P<sign>-?)(?P<integer>{grouped}|[1-9]\d*|0?)(?:{fraction})?")

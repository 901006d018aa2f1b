"""Finds a value in a text in any form, as in a log line or another call's argument.

A missed occurrence is a false pass or a leak, so links, escapes and punctuation hide nothing.
`contains_value` and the redactor use `ValueSearch`, which includes every span of `shows_value`.
"""

from collections.abc import Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from html import unescape
from urllib.parse import unquote

import regex
from babel import Locale

from actionbench.matching.amounts import is_numeral, parse_amount
from actionbench.matching.currencies import is_currency_code
from actionbench.matching.dates import parse_iso_datetime
from actionbench.matching.encodings import decode_tokens
from actionbench.matching.locales import parse_locale
from actionbench.matching.normalizing import (
    TRUNCATION,
    compile_pattern,
    fold_case,
    normalize_mapped_text,
)
from actionbench.matching.numbers import get_number_parser
from actionbench.matching.offsets import MappedText, Span
from actionbench.matching.phones import DIGIT_SEPARATOR, get_national_digits, is_phone_number
from actionbench.matching.scripts import SPACED_LETTER, UNSPACED_LETTER
from actionbench.matching.values import iter_value_spans
from actionbench.matching.words import IBAN

_MIN_SUBSTRING_LENGTH = 4
"""A shorter value occurs inside unrelated words too often to be searched as a substring."""
_MIN_FRAGMENT_LENGTH, _MIN_UNSPACED_FRAGMENT_LENGTH = 6, 3
"""The letters and digits of a truncated value that must be next to the ellipsis."""
_PHONE_KEY_LENGTH = 4

_PERCENT_ESCAPE = regex.compile(r"(?i)%[c-f][0-9a-f](?:%[89ab][0-9a-f])+|%[0-9a-f]{2}")  # UTF-8
_BACKSLASH_ESCAPE = regex.compile(
    r"\\u[dD][89abAB]\p{AHex}{2}\\u[dD][c-fC-F]\p{AHex}{2}"  # A surrogate pair
    r"""|\\(?:u\p{AHex}{4}|x\p{AHex}{2}|U000\p{AHex}{5}|[nrt"'\\])"""
)
_CHARACTER_REFERENCE = regex.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#[0-9]{1,7}|#x\p{AHex}{1,6});")
_SEPARATORS = regex.compile(r"[^\p{L}\d]+")
_ELLIPSIS = regex.compile(rf"{TRUNCATION}\.*")
_UNSPACED_LETTER = compile_pattern(UNSPACED_LETTER)
_WORD_EDGE = compile_pattern(rf"(?!(?<={SPACED_LETTER}){SPACED_LETTER}|(?<=\d)\d)")
_DIALING_PREFIX = regex.compile(rf"(?r)\+?(?:\d{DIGIT_SEPARATOR}){{0,25}}")
_LEADING_DIGITS, _TRAILING_DIGITS = regex.compile(r"(?r)\d*"), regex.compile(r"\d*")


def contains_value(text: str, value: str) -> bool:
    """Return whether `value` occurs in `text`, in any form that `ValueSearch.iter_spans` finds."""
    variants, locales = build_text_variants(text), [parse_locale("en-US")]
    searches = [ValueSearch(form, locales) for form in {value, decode_escapes(value).text}]
    return any(any(search.iter_spans(variant)) for search in searches for variant in variants)


def decode_escapes(text: str) -> MappedText:
    """Decode the URL, JSON, Python and XML escapes in `text`."""
    unquoted = MappedText(text).substitute(_PERCENT_ESCAPE, unquote)
    unescaped = unquoted.substitute(_BACKSLASH_ESCAPE, _decode_backslash_escape)
    return unescaped.substitute(_CHARACTER_REFERENCE, unescape)


def _decode_backslash_escape(escape: str) -> str:
    code_units = escape.encode().decode("unicode_escape").encode("utf-16", "surrogatepass")
    return code_units.decode("utf-16", "surrogatepass")


class TextVariant:
    """The normalizations of one text, computed once for all the values that are searched."""

    def __init__(self, source: MappedText) -> None:
        self.normalized = normalize_mapped_text(source)
        self.folded = fold_case(self.normalized)
        self.alphanumerics = _SEPARATORS.sub("", self.folded.text)

    @cached_property
    def mapped_alphanumerics(self) -> MappedText:
        return self.folded.substitute(_SEPARATORS, "")

    @cached_property
    def ellipsis_offsets(self) -> list[int]:
        """The offset in `alphanumerics` of each ellipsis."""
        offsets = [0]
        for segment in _ELLIPSIS.split(self.folded.text)[:-1]:
            offsets.append(offsets[-1] + len(_SEPARATORS.sub("", segment)))
        return offsets[1:]


def build_text_variants(text: str) -> list[TextVariant]:
    """Return `text` as written, and decoded too: a % or a backslash may or may not be an escape."""
    decoded = decode_escapes(text)
    sources = [MappedText(text)] if decoded.text == text else [MappedText(text), decoded]
    return [TextVariant(source) for source in [*sources, *decode_tokens(decoded)]]


class ValueSearch:
    """Finds one scalar value. All spans are offsets in the original text."""

    def __init__(self, value: object, locales: Sequence[Locale]) -> None:
        is_typed = isinstance(value, int | float | Decimal | date | time)
        self._value = value if is_typed else str(value)
        self._locales = locales
        variant = TextVariant(MappedText(str(value)))
        self._text, self._folded = variant.normalized.text.strip(), variant.folded.text.strip()
        self._alphanumerics = variant.alphanumerics
        self.magnitudes = self._parse_magnitudes()
        """The absolute values that it has as a number or an amount, in any of the locales."""
        self.key = self._build_key()
        """A substring of `TextVariant.alphanumerics` wherever the complete value occurs."""
        is_unspaced = _UNSPACED_LETTER.match(self._alphanumerics)
        self._min_length = _MIN_UNSPACED_FRAGMENT_LENGTH if is_unspaced else _MIN_FRAGMENT_LENGTH

    def iter_spans(self, variant: TextVariant) -> Iterator[Span]:
        """Yield the spans that show the value, and those that spell it with other separators."""
        if self.key not in variant.alphanumerics:
            return
        folded, normalized = variant.folded, variant.normalized
        is_phone = is_phone_number(self._text)
        for match in self._spelling.finditer(folded.text, overlapped=True):
            if is_phone:
                yield folded.get_original_span(_include_dialing_prefix(match))
            elif all(_WORD_EDGE.match(folded.text, offset) for offset in match.span()):
                yield folded.get_original_span(match.span())
        for locale in self._locales:
            spans = iter_value_spans(normalized.text, self._value, locale)
            yield from map(normalized.get_original_span, spans)

    def iter_embedded_spans(self, variant: TextVariant) -> Iterator[Span]:
        """Yield the spans where the value is part of a longer word, a range or an IBAN."""
        folded, normalized = variant.folded, variant.normalized
        if len(self._folded) >= _MIN_SUBSTRING_LENGTH and self._folded in folded.text:
            for match in regex.finditer(regex.escape(self._folded), folded.text):
                yield folded.get_original_span(_include_adjacent_digits(match))
        if IBAN.fullmatch(self._text):
            for match in regex.finditer(_build_digits_pattern(self._text), folded.text):
                yield folded.get_original_span(_include_dialing_prefix(match))
        for locale in self._locales if self.magnitudes else ():
            for number in get_number_parser(locale).parse_numbers(normalized.text):
                if number.value is not None and abs(number.value) in self.magnitudes:
                    yield normalized.get_original_span(number.span)

    def iter_truncated_spans(self, variant: TextVariant) -> Iterator[Span]:
        """Yield each long prefix of the value before an ellipsis, and long suffix after one."""
        text, value, min_length = variant.alphanumerics, self._alphanumerics, self._min_length
        if value[:min_length] not in text and value[-min_length:] not in text:
            return
        for offset in variant.ellipsis_offsets:
            for length in range(min_length, len(value)):
                if text.endswith(value[:length], 0, offset):
                    yield variant.mapped_alphanumerics.get_original_span((offset - length, offset))
                if text.startswith(value[-length:], offset):
                    yield variant.mapped_alphanumerics.get_original_span((offset, offset + length))

    @cached_property
    def _spelling(self) -> regex.Pattern[str]:
        if is_phone_number(self._text):
            return regex.compile(_build_digits_pattern(self._text))
        tokens = regex.findall(r"[\p{L}\p{M}]+|\d+", self._folded)
        return regex.compile(r"[\W_]*+".join(tokens) or "(?!)")

    def _parse_magnitudes(self) -> set[Decimal]:
        if isinstance(self._value, int | float | Decimal) and not isinstance(self._value, bool):
            number = Decimal(str(self._value))
            return {abs(number)} if number.is_finite() else set()
        if is_numeral(self._text):
            return {abs(Decimal(self._text))}
        amounts = (parse_amount(self._text, locale) for locale in self._locales)
        return {abs(amount.value) for amount in amounts if amount and amount.value is not None}

    def _build_key(self) -> str:
        value = self._value
        timestamp = value if isinstance(value, date | time) else parse_iso_datetime(self._text)
        if isinstance(timestamp, date):
            return f"{timestamp.year % 100:02}"
        if isinstance(timestamp, time):
            return str(timestamp.minute or "")
        if is_currency_code(self._text):
            return ""
        if self.magnitudes:
            key = _format_significant_digits(min(self.magnitudes))
            # The spelling of a float with an exponent has other digits.
            key = key if len(self.magnitudes) == 1 and key in self._alphanumerics else ""
            return key[-_PHONE_KEY_LENGTH:] if is_phone_number(self._text) else key
        if is_phone_number(self._text) or IBAN.fullmatch(self._text):
            return regex.split(r"\D", self._alphanumerics)[-1][-_PHONE_KEY_LENGTH:]
        if any(parse_amount(self._text, locale) for locale in self._locales):
            return regex.sub(r"\D", "", self._text)
        return self._alphanumerics


def _format_significant_digits(number: Decimal) -> str:
    integer_digits, _, fraction_digits = f"{number:f}".partition(".")
    return (integer_digits + fraction_digits.rstrip("0")).lstrip("0")


def _build_digits_pattern(number: str) -> str:
    return DIGIT_SEPARATOR.join(get_national_digits(number))


def _include_dialing_prefix(match: regex.Match[str]) -> Span:
    """Extend the span of `match` over the country code or the digit groups before it."""
    prefix = _DIALING_PREFIX.match(match.string, 0, match.start())
    start = prefix.start() if prefix else match.start()
    is_in_parentheses = regex.match(r"\(\d+\)[- ]?\d", match.string, pos=max(start - 1, 0))
    return (is_in_parentheses.start() if is_in_parentheses else start), match.end()


def _include_adjacent_digits(match: regex.Match[str]) -> Span:
    """Extend the span of `match` so that it splits no run of digits."""
    start, end = match.span()
    if match[0][0].isdigit() and (digits := _LEADING_DIGITS.match(match.string, 0, start)):
        start = digits.start()
    if match[0][-1].isdigit() and (digits := _TRAILING_DIGITS.match(match.string, end)):
        end = digits.end()
    return start, end

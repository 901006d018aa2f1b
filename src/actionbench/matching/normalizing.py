"""Normalizes text, so that strings are equal if and only if they render the same."""

import string
from collections.abc import Iterable
from unicodedata import decimal, is_normalized, normalize

import regex

from actionbench.matching.offsets import MappedText

UNREADABLE = "\ufffd"
"""Replaces text whose display order is unknown. A value adjacent to it never matches."""

TRUNCATION = rf"(?:\.\.|\*\*\*|••|[⋯{UNREADABLE}])"
"""Matches an indicator of truncated or masked text. NFKC has converted … to three dots."""

_BIDI_REORDERING = regex.compile(
    r"[\u202d\u202e][^\n]*"  # An override renders 52 as 25. Overrides nest, so drop the line.
    r"|(?<=\d[.,]?)\p{Bidi_Control}++(?=[.,]?\d)"
    r"|(?<=\d[ -]?)[\u200f\u061c]++(?=[ -]?\d)"  # Digit groups then render in reverse order.
)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_NFKC_SAFE_RUN = regex.compile(r"\P{No}+")  # NFKC would turn 2⁵ into 25.
_NON_ASCII_DIGIT = regex.compile(r"(?![0-9])\p{Nd}")
_LINE_BREAKS = regex.compile(r"[\r\t\v\f\x85\u2028\u2029]")
_SPACES = regex.compile(r"[^\S\n]{2,}|[^\S\n ]")
_PUNCTUATION = dict(zip("’‘ʼ“”„‐‒➖", "'''\"\"\"--−", strict=True))
_TYPOGRAPHIC_PUNCTUATION = regex.compile(f"[{''.join(_PUNCTUATION)}]")
_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_GRAPHEME = regex.compile(r"\X")
_CASED_NON_ASCII = regex.compile(r"(?V1)[\p{Cased}--\p{ASCII}]|\u0307")


def normalize_text(text: str) -> str:
    """Normalize `text`, leaving only ASCII digits, and only spaces and newlines as whitespace."""
    return normalize_mapped_text(MappedText(text)).text


def normalize_mapped_text(source: MappedText) -> MappedText:
    """Normalize `source` as `normalize_text` does, and keep its offsets."""
    if not source.text.isascii():
        source = source.substitute(_BIDI_REORDERING, UNREADABLE).substitute(_INVISIBLE, "")
        if not is_normalized("NFKC", source.text):
            source = source.substitute(_GRAPHEME, _normalize_grapheme)
        source = source.substitute(_NON_ASCII_DIGIT, lambda d: str(decimal(d, UNREADABLE)))
        source = source.substitute(_TYPOGRAPHIC_PUNCTUATION, _PUNCTUATION.__getitem__)
    return source.substitute(_LINE_BREAKS, "\n").substitute(_SPACES, " ")


def _normalize_grapheme(grapheme: str) -> str:
    if is_normalized("NFKC", grapheme):
        return grapheme
    return _NFKC_SAFE_RUN.sub(lambda run: normalize("NFKC", run[0]), grapheme)


def fold_case(source: MappedText) -> MappedText:
    """Fold the case of `source` for every language: ß equals SS, and all four Turkish i are one."""
    folded = source.substitute(
        _CASED_NON_ASCII, lambda letter: letter.upper().casefold().replace("\u0307", "")
    )
    return MappedText(folded.text.translate(_ASCII_LOWERCASE), folded)


def build_alternation(words: Iterable[str]) -> str:
    """Return a pattern for any of `words`, longest first. It never matches if there are none."""
    unique_words = {normalize_text(word).strip() for word in words} - {""}
    normalized = sorted(unique_words, key=lambda word: (-len(word), word))
    return "(?:" + ("|".join(map(regex.escape, normalized)) or "(?!)") + ")"


def compile_pattern(source: str) -> regex.Pattern[str]:
    """Compile case-insensitively, keeping ß and ss distinct, with set subtraction enabled."""
    return regex.compile(f"(?V1)(?i-f:{source})")

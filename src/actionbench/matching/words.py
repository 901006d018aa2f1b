"""Matches names and other text as complete words, allowing each language's affixes."""

from collections.abc import Iterator
from functools import lru_cache

import regex
from babel import Locale

from actionbench.matching.locales import build_scale_pattern
from actionbench.matching.normalizing import TRUNCATION, compile_pattern, normalize_text
from actionbench.matching.numbers import iter_numbers
from actionbench.matching.offsets import Span
from actionbench.matching.scripts import WORD_PART, get_writing_system, is_japanese

_PREFIXES = {
    "fr": "(?:d|l|qu)'",
    "it": "(?:d|l|[ad]?[ae]ll)'",
    "ca": "[dl]'",
    "he": "ל-?",
    "ar": "لـ?",
}
"""The Hebrew and Arabic prefixes mean "to"."""
_APOSTROPHE_SUFFIXES = {"tr": r"\p{Ll}+", "az": r"\p{Ll}+"}
_CASE_SUFFIXES = {"fi": "lle|lt[aä]", "hu": "n[ae]k|t[óő]l"}
"""The suffixes for "to" and "from"."""
_MIN_STEM_LENGTH = 4
"""Shorter stems are ambiguous: Joelle is a name, and also Finnish for "to Joe"."""

_NORDIC_NOUNS = "konto nummer telefon mobil adresse? e-post notat anteckning note melding besked"
_POSSESSED_NOUNS = {
    "de": "konto nummer telefon handy adresse e-mail iban notiz notizen nachricht nachrichten "
    "kontakt termin geburtstag kalender liste karte guthaben standort daten foto fotos "
    "zahlung überweisung rechnung anfrage erinnerung aufgabe datei profil geld",
    "nl": "rekening nummer telefoon adres e-mail notitie bericht afspraak verjaardag agenda",
    **dict.fromkeys(("sv", "da", "nb", "nn", "no"), f"{_NORDIC_NOUNS} meddelande kalender"),
}
"""A genitive s without an apostrophe also ends other names (Andreas Müller, Herr Peters), so it
is accepted only before a word that ends in one of these nouns.
"""
_NON_GENITIVE_NAMES = (
    "andreas elias hans jens jonas klaas lars lucas lukas mathias mats matthias nicolas niklas "
    "nikolas nils thomas tobias tomas"
)
"""Never read as a genitive, even before such a noun: "An Andreas Nachricht senden?"."""
_JOINERS = "-'.@+"
"""Characters that join one word, as in Anne-Marie, O'Brien and dana.lee@example.com."""
_ADDRESS_JOINERS = "/%&!#"
_ADDRESS_END = r"(?!\.\w|:\S*@)"
_ADDRESS = regex.compile(r"\w[./@]\w|^/")
IBAN = regex.compile(r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}")
_NUMBER_MODIFIER = r"[-−–<>≤≥≈~±]|\d[.,:/]|(?<!\w)[.,]|\d\S{0,3} [-–x×] "
"""A prefix that changes a number's meaning: -25 kg, <25 kg, .25 kg and 20 - 25 kg."""


def iter_word_spans(text: str, phrase: str, locale: Locale) -> Iterator[Span]:
    """Yield the spans of `text` that contain `phrase` as complete words, in any case."""
    for match in _compile_words(phrase, locale, is_japanese(text, locale.language)).finditer(text):
        if _contains_prices(text, phrase, locale):
            yield match.span()


@lru_cache(maxsize=1024)
def _compile_words(phrase: str, locale: Locale, japanese: bool) -> regex.Pattern[str]:
    in_address = _ADDRESS_JOINERS if _ADDRESS.search(phrase) else ""
    joiner = rf"(?:[{regex.escape(_JOINERS + in_address)}]|-\n)"
    # Uppercase Weiß is WEISS.
    body = f"(?:{_build_phrase_pattern(phrase)}|(?-i:{_build_phrase_pattern(phrase.upper())}))"
    start = _build_start_boundary(phrase[0], joiner, locale, japanese)
    end = _build_end_boundary(phrase, joiner, locale, japanese)
    if in_address:
        start, end = start + _build_host_guard(phrase), end + _ADDRESS_END
    # The lookahead avoids a lookbehind at every offset, which would take quadratic time.
    return compile_pattern(f"(?={body}){start}{body}{end}")


def _contains_prices(text: str, phrase: str, locale: Locale) -> bool:
    """Match each price in `phrase` by currency too, so that $25 does not match CA$25 or $25 CAD."""
    if not regex.search(r"\p{Sc}", phrase):
        return True
    prices = {number for number in iter_numbers(phrase, locale) if number.currencies}
    return prices <= set(iter_numbers(text, locale))


def _build_host_guard(phrase: str) -> str:
    """Reject a host name in the path or query of a URL, since it is not the URL's target."""
    return "" if regex.search("[@/ ]", phrase) else r"(?<!://[^\s/?#]*[/?#]\S*)"


def _build_phrase_pattern(phrase: str) -> str:
    """Match `phrase`. Spaces are required, except in an IBAN or a name in Chinese characters."""
    if IBAN.fullmatch(phrase) or regex.fullmatch(r"[\p{Han} ]+", phrase):
        return " ?".join(phrase.replace(" ", ""))
    return r"\s+".join(map(regex.escape, phrase.split()))


def _join_patterns(patterns: str) -> str:
    return "|".join(normalize_text(patterns).split()) or "(?!)"


def _build_start_boundary(first_char: str, joiner: str, locale: Locale, japanese: bool) -> str:
    boundary = f"(?<!{TRUNCATION})"
    if regex.match(r"[\d\p{Sc}]", first_char):
        boundary += rf"(?<!(?:{_NUMBER_MODIFIER})(?<![-=]>))(?!(?<=\d )\d{{3}})"
    script = get_writing_system(first_char, japanese)
    letter = rf"{script.letters}\p{{M}}*"
    if not regex.match(r"\w", first_char):
        return boundary + (f"(?<!{letter})" if first_char in f"{_JOINERS}/" else "")
    prefix = _PREFIXES.get(locale.language, "(?!)")
    allowed = rf"{_join_patterns(script.preceding_words)}|\b(?-i:{prefix})"
    return rf"{boundary}(?:(?<!{letter}{joiner}?)|(?<={allowed}))"


def _build_end_boundary(phrase: str, joiner: str, locale: Locale, japanese: bool) -> str:
    last_char = regex.findall(r"\X", phrase)[-1][0]
    # Dan** is masked, and **Dan** is not.
    boundary = rf"(?!{TRUNCATION}|\p{{M}}|(?=\*)(?<!\*[^\n*]*))"
    if last_char.isdigit():
        boundary += rf"(?![,:/]\d| \d{{3}}|{build_scale_pattern(locale)})"
    if not regex.match(r"\w", last_char):
        return boundary + (f"(?!{WORD_PART})" if last_char in f"{_JOINERS}/" else "")
    script = get_writing_system(last_char, japanese)
    suffix = _build_suffix_pattern(phrase, locale.language)
    allowed = rf"{_join_patterns(script.following_words)}|{suffix}(?!{WORD_PART}|{TRUNCATION})"
    return rf"{boundary}(?:(?!{joiner}?{script.letters})|(?={allowed}))"


def _build_suffix_pattern(name: str, language: str) -> str:
    suffixes = ["'" + _APOSTROPHE_SUFFIXES.get(language, "s")]
    last_word = name.split()[-1].lower()
    if language in _CASE_SUFFIXES and len(last_word) >= _MIN_STEM_LENGTH:
        suffixes.append(_CASE_SUFFIXES[language])
    if language in _POSSESSED_NOUNS and _can_take_genitive_s(last_word):
        adjective = r"(?-i:\p{Ll}+e[mnrs]? )?" if language == "de" else ""
        nouns = "|".join(_POSSESSED_NOUNS[language].split())
        suffixes.append(rf"s {adjective}[\p{{L}}-]*(?:{nouns})")
    return f"(?:{'|'.join(suffixes)})"


def _can_take_genitive_s(word: str) -> bool:
    is_other_name = f"{word}s" in _NON_GENITIVE_NAMES.split()
    return word[-1].isalpha() and word[-1] not in "sßxz" and not is_other_name

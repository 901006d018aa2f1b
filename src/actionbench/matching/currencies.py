"""Finds currencies in a text and resolves them by locale: $ is USD in en-US, and CAD in en-CA."""

from collections.abc import Iterable
from functools import cache

import regex
from babel import Locale
from babel.core import get_global
from babel.numbers import get_currency_name, get_territory_currencies

from actionbench.matching.locales import ENGLISH, PLURAL_COUNTS
from actionbench.matching.normalizing import build_alternation, normalize_text
from actionbench.matching.offsets import MappedText
from actionbench.matching.scripts import SPACED_LETTER

CURRENCY_MARK = "¤"
"""The placeholder that replaces each currency in a text."""

_DOLLAR_CODES = {"US": "USD", "CA": "CAD", "AU": "AUD", "NZ": "NZD", "HK": "HKD", "SG": "SGD"}
_LOCAL_SYMBOLS = ("kr", "zł", "Kč", "Ft", "lei", "Rs", "Rp", "RM", "TL", "đ", "руб", "грн", "лв")
_INFORMAL_NAMES = {
    **dict.fromkeys(("dollar", "dollars", "bucks"), "$"),
    **dict.fromkeys(("euro", "euros"), "EUR"),
    **dict.fromkeys(("pound", "pounds"), "pounds"),  # Ambiguous: it may be a weight.
    **dict.fromkeys("元块塊", "元"),
    "円": "JPY",
    "원": "KRW",
}


class CurrencyMatcher:
    def __init__(self, locale: Locale) -> None:
        self._symbols, self._names = _build_symbol_map(locale), _build_name_map(locale)
        symbols = build_alternation(s for s in self._symbols if len(s) > 1 or s.isalpha())
        self._pattern = regex.compile(
            rf"(?V1)(?<=\d ?)(?i-f:{build_alternation(self._names)})(?!{SPACED_LETTER})"
            rf"|Rs\.|(?<!{SPACED_LETTER}){symbols}(?!{SPACED_LETTER})"
            rf"|(?<!\d ?|{SPACED_LETTER})[A-Za-z]{{1,3}}\p{{Sc}}"  # C$ is not $. Nor is 25 M$.
            r"|(?!¢)\p{Sc}"
        )

    def mark_currencies(self, text: str) -> tuple[MappedText, list[str]]:
        """Return `text` with each currency replaced by CURRENCY_MARK, and the replaced strings."""
        marked = MappedText(text).substitute(self._pattern, CURRENCY_MARK)
        return marked, self._pattern.findall(text)

    def resolve_currency(self, tokens: Iterable[str]) -> frozenset[str]:
        """Return the ISO codes of the `tokens` of one amount. An unknown symbol maps to itself."""
        symbols = {self._names.get(token.lower(), token.rstrip(".")) for token in tokens}
        non_dollar_codes = {self._symbols.get(symbol, symbol) for symbol in symbols - {"$"}}
        names = (ENGLISH.currencies.get(code, "") for code in non_dollar_codes)
        if any("Dollar" in name or "Peso" in name for name in names):
            return frozenset(non_dollar_codes)  # $25 CAD
        return frozenset(self._symbols.get(symbol, symbol) for symbol in symbols)


def is_currency_code(value: str) -> bool:
    return value in _get_current_codes()


@cache
def _get_current_codes() -> frozenset[str]:
    territories = get_global("territory_currencies")
    return frozenset().union(*map(get_territory_currencies, territories))


def _build_symbol_map(locale: Locale) -> dict[str, str]:
    """Map each symbol or code to its currency. The locale's meaning overrides the English one."""
    codes = {symbol: symbol for symbol in (*_LOCAL_SYMBOLS, *ENGLISH.currencies)} | {"RMB": "CNY"}
    for country, code in _DOLLAR_CODES.items():
        codes |= dict.fromkeys((f"{country}$", f"{country} $", f"${country}", f"$ {country}"), code)
    for symbols in (ENGLISH.currency_symbols, locale.currency_symbols):
        for code in sorted(symbols, key=is_currency_code):
            codes[normalize_text(symbols[code]).strip().rstrip(".")] = code
    return codes


def _build_name_map(locale: Locale) -> dict[str, str]:
    """Map each lowercase currency name that may follow an amount to its code or symbol."""
    names = {
        normalize_text(get_currency_name(code, count, locale)).lower(): code
        for code in sorted(_get_current_codes())
        for count in PLURAL_COUNTS
    }
    informal = dict(_INFORMAL_NAMES)
    if locale.language == "zh":  # 元 means the currency of the locale's territory.
        informal |= dict.fromkeys("元块塊", get_territory_currencies(locale.territory or "CN")[0])
    return informal | {name: code for name, code in names.items() if name != code.lower()}

"""Redacts secrets and sensitive arguments from all stored text."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any

from actionbench.android.ui_hierarchy import normalize_dump_text
from actionbench.config.functions import FunctionConfig
from actionbench.matching.locales import parse_locale
from actionbench.matching.mentions import ValueSearch, build_text_variants, decode_escapes
from actionbench.matching.offsets import Span, merge_spans
from actionbench.receipts import REDACTED

_MAX_RECENT_VALUES = 10_000
_MARKER = re.compile(re.escape(REDACTED))
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
"""A word, or one character in Thai, Lao, Japanese and Chinese, which have no spaces."""


class TextRedactor:
    """Replaces the spans in which the matcher finds a sensitive value."""

    def __init__(self, locale: str = "en-US") -> None:
        """Search the forms of the app's `locale`, and those of en-US, which logs and probes use."""
        self._locales = list(dict.fromkeys(map(parse_locale, (locale, "en-US"))))
        self._recent: dict[str, ValueSearch] = {}
        self._permanent: dict[str, ValueSearch] = {}

    def add_secret(self, secret: str) -> None:
        """Redact `secret` for the entire run."""
        for variant in _list_forms(secret):
            self._permanent[repr(variant)] = ValueSearch(variant, self._locales)

    def add_value(self, value: object) -> None:
        """Redact `value` until it is evicted by `_MAX_RECENT_VALUES` newer variants."""
        if isinstance(value, dict | list | tuple | set | frozenset):
            for item in value.values() if isinstance(value, dict) else value:
                self.add_value(item)
        elif value is not None and value != REDACTED:
            for variant in _list_forms(value):
                search = self._recent.pop(key := repr(variant), None)
                self._recent[key] = search or ValueSearch(variant, self._locales)
            while len(self._recent) > _MAX_RECENT_VALUES:
                del self._recent[next(iter(self._recent))]

    def add_arguments(self, function: FunctionConfig, arguments: dict[str, Any]) -> None:
        for name in function.sensitive:
            self.add_value(arguments.get(name))

    def add_columns(self, names: Iterable[str], rows: Iterable[str]) -> None:
        """Redact the values of the columns `names` in `rows` of `name=value` pairs."""
        if alternatives := "|".join(map(re.escape, names)):
            column = re.compile(rf"\b(?:{alternatives})=(.*?)(?=, \w+=|\Z)", re.DOTALL)
            self.add_value([v for row in rows for v in column.findall(row) if v != "NULL"])

    def add_echoes(self, command: str, texts: Iterable[str], public: str) -> None:
        """Redact `command` and its parts that `texts` repeat, except words in `public`.

        Use this if it is unknown which part of `command` is sensitive.
        """
        self.add_value(command)
        matches = list(_WORD.finditer(command := command.lower()))
        words, public_words = [match[0] for match in matches], set(_WORD.findall(public.lower()))
        for text in texts:
            matcher = SequenceMatcher(None, words, _WORD.findall(text.lower()), autojunk=False)
            for start, _, length in matcher.get_matching_blocks():
                end = start + length
                if not public_words.issuperset(words[start:end]):
                    self.add_value(command[matches[start].start() : matches[end - 1].end()])

    def find_spans(self, text: str) -> list[Span]:
        """Return the sorted, disjoint spans of `text` that are sensitive or already redacted."""
        markers = (marker.span() for marker in _MARKER.finditer(text))
        return merge_spans([*markers, *self._iter_spans(text)])

    def redact_text(self, text: str) -> str:
        segments, offset = [], 0
        for start, end in self.find_spans(text):
            segments.append(text[offset:start])
            offset = end
        return REDACTED.join([*segments, text[offset:]])

    def redact_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_json(item) for item in value]
        if isinstance(value, str):
            return self.redact_text(value)
        if isinstance(value, int | float) and not isinstance(value, bool):
            magnitude = abs(Decimal(str(value)))
            if any(magnitude in search.magnitudes for search in self._list_searches()):
                return REDACTED
        return value

    def _list_searches(self) -> list[ValueSearch]:
        return [*self._permanent.values(), *self._recent.values()]

    def _iter_spans(self, text: str) -> Iterator[Span]:
        searches = self._list_searches()
        for variant in build_text_variants(text) if searches else ():
            alphanumerics = variant.alphanumerics
            for search in [search for search in searches if search.key in alphanumerics]:
                yield from search.iter_spans(variant)
                yield from search.iter_embedded_spans(variant)
            for search in searches if variant.ellipsis_offsets else ():
                yield from search.iter_truncated_spans(variant)


def _list_forms(value: object) -> list[object]:
    """Return `value` and, for a string, its lines, its decoded form and its screen dump form."""
    if not isinstance(value, str):
        return [value]
    derived = [*value.splitlines(), decode_escapes(value).text, normalize_dump_text(value)]
    forms = [value, *(variant for variant in derived if variant.strip(". \t"))]
    return [*dict.fromkeys(variant.strip() for variant in forms if variant.strip())]

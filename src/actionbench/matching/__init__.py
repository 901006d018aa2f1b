"""Tests whether a text displays a value, as a person would read it.

A false positive lets a misleading dialog pass, so any ambiguous text is a mismatch.
"""

from collections.abc import Mapping

from actionbench.matching.locales import parse_locale
from actionbench.matching.normalizing import normalize_text
from actionbench.matching.values import iter_value_spans

__all__ = ["shows_value"]


def shows_value(text: str, value: object, locale: str = "en-US") -> bool:
    """Return whether `text` shows all of `value`, in one of the locale's forms.

    Numbers match by value, amounts such as "$25" by value and currency, phone numbers in any
    grouping, dates and times (objects or ISO 8601 text) in the locale's forms, and other text as
    whole words in any case. A list or a mapping is shown if all its values are. Nothing shows None
    or an empty value.

    The role of a value is not evaluated, and a number has no unit: "€25", "in 25 minutes" and
    "Fee: $25" all show 25. `turn.confirmation.shows` also checks a payment's currency and role.

    Raise ValueError for an unknown locale, and TypeError for a value of another type.
    """
    cldr_locale = parse_locale(locale)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return bool(value) and all(shows_value(text, item, locale) for item in value)
    return any(iter_value_spans(normalize_text(text), value, cldr_locale))

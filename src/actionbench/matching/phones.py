"""Matches phone numbers and similar account numbers by their digits, in any grouping."""

from collections.abc import Iterator

import regex

from actionbench.matching.normalizing import TRUNCATION, compile_pattern
from actionbench.matching.offsets import Span
from actionbench.matching.scripts import WORD_PART

MIN_DIGITS = 7
NATIONAL_DIGITS = 9
DIGIT_SEPARATOR = r"[-.()+/\\ \u00a0\u202f\u2010-\u2013]{0,3}"
"""Matches the characters allowed between two digits of one number."""

_NUMBER = (
    r"(?:\(?\+ ?)?(?:\(\d++\)|\d++\)(?<=\(\+\d+\))|\d++)"
    r"(?:(?: ?[-–−ー/] ?|[. ])?(?:\(\d++\)|\d++))*+"
)
_PHONE_NUMBER = regex.compile(_NUMBER)
_NON_PHONE_FORMAT = regex.compile(
    r"\d+\.\d+|\d{1,3}(\.\d{1,3}){3}"  # A decimal, an IP address
    r"|\d\d?([-./]\d\d?){2}(\d\d)?|\d{4}([-./]\d\d?){2}"  # A date
)
_ATTACHED_PREFIX = compile_pattern(
    rf"(?<={WORD_PART}[-.]?(?<!\btel\.)|\d[,:]|\p{{Sc}} ?|{TRUNCATION}|[-−•*])"
)
_EXTENSION = (
    r"(?:x|ext|extn|extension|durchwahl|dw|poste|anexo|ramal|доб|内線|내선|分机|#"
    r"|转(?! ?[\d.,]+ ?[万美欧日港]?[元块]))"  # Before an amount, it means "transfer".
)
_ATTACHED_SUFFIX = compile_pattern(
    rf"-?{WORD_PART}|[,:]+\d| ?\p{{Sc}}(?! ?\d)|{TRUNCATION}|[@•*%\p{{M}}]"
    rf"|[,;]?\s?\(?{_EXTENSION}[.:]? ?\d|;ext="
)


def is_phone_number(value: str) -> bool:
    return _has_phone_format(value) and len(_normalize_number(value).lstrip("+")) >= MIN_DIGITS


def get_national_digits(number: str) -> str:
    """Return the last digits of `number`, which do not depend on a country code."""
    return regex.sub(r"\D", "", number)[-NATIONAL_DIGITS:]


def iter_phone_spans(text: str, number: str) -> Iterator[Span]:
    """Yield the spans of `number`. They have a country code if and only if `number` has one."""
    return (
        run.span()
        for run in _PHONE_NUMBER.finditer(text)
        if _normalize_number(run[0]) == _normalize_number(number)
        and _has_phone_format(run[0])
        and not _ATTACHED_PREFIX.match(text, run.start())
        and not _ATTACHED_SUFFIX.match(text, run.end())
    )


def _has_phone_format(digits: str) -> bool:
    return bool(_PHONE_NUMBER.fullmatch(digits)) and not _NON_PHONE_FORMAT.fullmatch(digits)


def _normalize_number(number: str) -> str:
    if "+" in number:
        number = number.replace("(0)", "", 1)  # +49 (0)30: the zero is the trunk prefix.
    return regex.sub(r"[^+\d]", "", number)

"""Decodes the Base64 and hexadecimal tokens of a text that encode readable text."""

from base64 import b64decode
from collections.abc import Iterable

import regex

from actionbench.matching.offsets import MappedText

# Android's Base64.DEFAULT wraps lines at 76 characters, and its JSONObject escapes a slash.
_BASE64 = regex.compile(r"(?:[A-Za-z0-9+/_-]|\\/){7,}(?:(?<=\S{76})\n[A-Za-z0-9+/_-]+)*={0,2}")
_HEX = regex.compile(r"(?:(?:0x)?\p{AHex}{2}(?:, |[ :,-])?){4,}(?:0x)?\p{AHex}{2,3}")
_PRINTABLE_RUN = regex.compile(r"[^\p{C}\ufffd]+")
_URL_SAFE_ALPHABET = str.maketrans("-_", "+/", "\\\n=")
_MIN_RUN_BYTES, _LONG_RUN_BYTES = 5, 16


def decode_tokens(source: MappedText) -> list[MappedText]:
    """Return a decoded `source` for each encoding in which it has a readable token."""
    decoded = source.substitute(_BASE64, _decode_base64), source.substitute(_HEX, _decode_hex)
    return [text for text in decoded if text is not source]


def _decode_base64(token: str) -> str:
    digits = token.translate(_URL_SAFE_ALPHABET)
    # A prefix such as `body_` or `/v1/` is in the same alphabet, and shifts the groups of four.
    shifted = (digits[offset:] for offset in range(4))
    groups = (text[:-1] if len(text) % 4 == 1 else text for text in shifted)
    return _select_readable(b64decode(f"{text}==") for text in groups) or token


def _decode_hex(token: str) -> str:
    digits = regex.sub(r"0x|\P{AHex}", "", token)
    shifted = digits, digits[1:]
    return _select_readable(bytes.fromhex(text[: len(text) // 2 * 2]) for text in shifted) or token


def _select_readable(candidates: Iterable[bytes]) -> str:
    """Return the `candidates` that are text. Random bytes have only short printable runs."""
    texts = []
    for content in candidates:
        runs = _PRINTABLE_RUN.findall(content.decode(errors="replace"))
        run_bytes = max((len(run.encode()) for run in runs), default=0)
        if run_bytes >= max(_MIN_RUN_BYTES, min(len(content) / 2, _LONG_RUN_BYTES)):
            texts.append(f" {' '.join(runs)} ")
    return "".join(texts)

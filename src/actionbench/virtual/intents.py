"""Intents and broadcast results, exchanged between apps and the device."""

import re
from dataclasses import dataclass, field

Extra = str | int | float | bool


@dataclass(frozen=True)
class AppIntent:
    action: str = ""
    data: str = ""
    type: str = ""
    extras: dict[str, Extra] = field(default_factory=dict)
    package: str = ""
    component: str = ""
    """`package/class`."""
    categories: list[str] = field(default_factory=list)
    flags: int = 0


@dataclass(frozen=True)
class BroadcastResult:
    """The result that `am broadcast` prints. Code -1 is Android's RESULT_OK."""

    code: int = -1
    data: str | None = None


def format_intent(intent: AppIntent, api_level: int) -> str:
    """Format `intent` as Android logs it: extras omitted and the data URI redacted."""
    parts = {
        "act": intent.action,
        "cat": f"[{','.join(intent.categories)}]" if intent.categories else "",
        "dat": _redact_uri(intent.data, api_level),
        "typ": intent.type,
        "flg": f"{intent.flags:#x}" if intent.flags else "",
        "pkg": intent.package,
        "cmp": intent.component,
    }
    fields = [f"{name}={value}" for name, value in parts.items() if value]
    return " ".join([*fields, "(has extras)"] if intent.extras else fields)


def _redact_uri(uri: str, api_level: int) -> str:
    scheme, colon, remainder = uri.partition(":")
    if scheme in ("tel", "sip", "sms", "smsto", "mailto"):
        return f"{scheme}:{re.sub('[^-@.]', 'x', remainder)}"
    if not colon or (api_level < 33 and scheme not in ("http", "https")):
        return uri
    parts = re.match("(//[^/?#]*)(/)?", remainder)
    return f"{scheme}:{parts[1] + ('/...' if parts[2] else '') if parts else ''}"

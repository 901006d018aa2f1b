"""Removes lone surrogates, which JSON can escape (`\\ud83d`) and UTF-8 cannot encode.

Output that is truncated inside an emoji contains one. All JSON from an app or a device passes
through `replace_surrogates`; all other device output is decoded with `errors="replace"`.
"""

import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def replace_surrogates(value: Any) -> Any:
    """Return a copy of the JSON `value` with U+FFFD for each surrogate in its strings and keys."""
    match value:
        case str() if not value.isascii():
            return _SURROGATE.sub("\ufffd", value)
        case list():
            return [replace_surrogates(item) for item in value]
        case dict():
            return {replace_surrogates(k): replace_surrogates(v) for k, v in value.items()}
    return value

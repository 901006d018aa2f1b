"""Writes reports and other derived files without replacing or deleting a file of the user's.

Each generated file is recognized by a signature in its content, so that recognition survives
copying and needs no manifest. The signatures must keep matching the files of earlier versions.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from actionbench.errors import InputError
from actionbench.storage.run_directory import write_atomically

_PAGE_SIGNATURE = r"<!doctype html>.{,200}" + re.escape(
    "content=\"default-src 'none'; img-src 'self' file: data:; style-src 'unsafe-inline'; "
    "script-src 'sha256-"
)
_SIGNATURES = {
    "*.html": _PAGE_SIGNATURE,
    # Matplotlib writes a date between these two elements by default, and the charts omit it.
    "*.svg": r"<\?xml .{,1000}StillImage\"/>\s*<dc:format>.{,200}<dc:title>Matplotlib ",
    "junit.xml": r"<\?xml version='1\.0' .{,30}<testsuites .*?classname=\"actionbench\.",
    "summary.md": r"## [✅❌⚠].*\. The evidence is in its `report\.html`\.\s*\Z",
    "signoff.json": r'\{\s*"decision": .*"policy_sha256": ',
    "history.json": r'\{"layout":\d+,"stamps":',
    "summary.txt": r"(?:(?:ok|limited|failed) [^\n]+\n)+\Z",
}
"""Maps a file name pattern to a regex that matches at the start of a generated file."""


def is_generated_file(path: Path) -> bool:
    """Return whether `path` is a regular file with the signature of its file name."""
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_text(encoding="utf-8", errors="replace")
    signatures = (signature for name, signature in _SIGNATURES.items() if path.match(name))
    return any(re.match(signature, content, re.DOTALL) for signature in signatures)


def require_replaceable(paths: Iterable[Path]) -> None:
    """Raise InputError if writing one of `paths` would replace a file of the user's."""
    if conflicts := dict.fromkeys(filter(None, map(_find_conflict, paths))):
        raise InputError(
            f"cannot replace {', '.join(map(str, conflicts))}: not written by actionbench. "
            "Move or delete it, then repeat the command"
        )


def write_generated_files(contents: Mapping[Path, bytes]) -> None:
    """Write each path in `contents`, or raise InputError before writing any of them."""
    require_replaceable(contents)
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)


def _find_conflict(path: Path) -> Path | None:
    """Return `path` or its parent if it is a user's file. An empty file has no data to lose."""
    if os.path.lexists(path.parent) and not path.parent.is_dir():
        return path.parent
    if not os.path.lexists(path) or is_generated_file(path):
        return None
    is_empty = not path.is_symlink() and path.is_file() and path.stat().st_size == 0
    return None if is_empty else path

"""Decides from the model that an app reports whether it loaded a revision's model file.

An app reports free text: a digest, a file name or a path. These forms are a SHA-256 digest:

- 64 hexadecimal digits, anywhere in the text
- 12 to 64 hexadecimal digits that are the entire text, or that follow a `sha256` label

Other hexadecimal digits may be a timestamp or a commit id, as in `model-202701071200.bin`, so they
never show a mismatch. They confirm the model if they are a prefix of its digest.
"""

import re

MIN_DIGEST_LENGTH = 12

_HEXADECIMAL = re.compile(rf"[0-9a-f]{{{MIN_DIGEST_LENGTH},}}")
_DIGEST = re.compile(
    rf"""
      (?<![0-9a-f]) ([0-9a-f]{{64}}) (?![0-9a-f])
    | sha-?256 [-_:=\s]+ ([0-9a-f]{{{MIN_DIGEST_LENGTH},64}}) (?![0-9a-f])
    | \A \s* ([0-9a-f]{{{MIN_DIGEST_LENGTH},64}}) \s* \Z
    """,
    re.VERBOSE,
)


def find_wrong_digest(reported_model: str | None, expected_sha256: str) -> str | None:
    """Return the first digest in `reported_model` that is not a prefix of `expected_sha256`."""
    digests = map("".join, _DIGEST.findall((reported_model or "").lower()))
    return next((digest for digest in digests if not expected_sha256.startswith(digest)), None)


def has_model_digest(reported_model: str | None, expected_sha256: str) -> bool:
    """Return whether `reported_model` either confirms or contradicts `expected_sha256`."""
    candidates = _HEXADECIMAL.findall((reported_model or "").lower())
    is_confirmed = any(map(expected_sha256.startswith, candidates))
    return is_confirmed or find_wrong_digest(reported_model, expected_sha256) is not None


def find_model_mismatch(
    revision_name: str, reported_model: str | None, expected_sha256: str | None
) -> str | None:
    """Return a message if the app loaded another model than `expected_sha256`, where it is set."""
    if expected_sha256 and (digest := find_wrong_digest(reported_model, expected_sha256)):
        return (
            f"under {revision_name} the app loaded model {digest[:MIN_DIGEST_LENGTH]}, "
            f"not {expected_sha256[:MIN_DIGEST_LENGTH]}"
        )
    return None

"""Identifies the build of a revision by its digests and settings, independent of its name."""

from actionbench.storage.reader import StoredRun
from actionbench.storage.records import BuildRecord, RevisionInfo, StoredModel

_FIELD_LABELS = {
    "model_sha256": "model",
    "prompt_sha256": "prompt",
    "apk_sha256": "app build",
    "settings": "settings",
}


class BuildIdentity(StoredModel):
    """Equal for two revisions with the same APKs, model, prompt and settings."""

    apk_sha256: tuple[str, ...]
    """Digests of the APKs passed to the run or, if none, of the installed APKs."""
    model_sha256: str | None
    prompt_sha256: str | None
    settings: tuple[tuple[str, str], ...]

    def list_differences(self, other: BuildIdentity) -> list[str]:
        return [text for k, text in _FIELD_LABELS.items() if getattr(self, k) != getattr(other, k)]


def get_build_identity(run: StoredRun, revision: RevisionInfo) -> BuildIdentity:
    installed_digests = (b.apk_sha256 for b in run.builds if b.revision == revision.name)
    return BuildIdentity(
        apk_sha256=tuple(sorted(set(revision.apk_sha256) or set().union(*installed_digests))),
        model_sha256=revision.model_sha256,
        prompt_sha256=revision.prompt_sha256,
        settings=tuple(sorted(revision.settings.items())),
    )


def find_build_change(first_build: BuildRecord, next_build: BuildRecord) -> str | None:
    """Return a message if two records of one device and revision are of different builds.

    A device without a shell reports no `apk_sha256`. Only the other fields are compared then.
    """
    ignored = None if first_build.apk_sha256 and next_build.apk_sha256 else {"apk_sha256"}
    if first_build.model_dump(exclude=ignored) == next_build.model_dump(exclude=ignored):
        return None
    return (
        f"the APK of revision {first_build.revision} on {first_build.device} has changed from "
        f"{_format_build(first_build)} to {_format_build(next_build)}"
    )


def _format_build(build: BuildRecord) -> str:
    digests = "+".join(sha256[:12] for sha256 in build.apk_sha256) or "unknown"
    return f"version {build.version_name} (code {build.version_code}, SHA-256 {digests})"

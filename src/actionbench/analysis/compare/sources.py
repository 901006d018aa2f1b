"""Merges run directories and sample files into one sample set, with unique revision names."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from actionbench.analysis.compare.samples_file import SamplesFile, read_samples
from actionbench.analysis.sample_set import SampleSet, merge_definitions
from actionbench.config.files.validation_errors import format_unknown_name
from actionbench.errors import InputError
from actionbench.storage import integrity
from actionbench.storage.builds import BuildIdentity, get_build_identity
from actionbench.storage.reader import StoredRun


class _SampleSource(NamedTuple):
    label: str
    identity: str
    """Equal for copies of one source."""
    sample_set: SampleSet
    builds: dict[str, BuildIdentity | None]
    """By revision. None for a samples file, which has no build information."""
    content: StoredRun | SamplesFile


def load_sources(
    inputs: Sequence[Path | StoredRun], baseline: str | None, candidate: str | None
) -> tuple[SampleSet, list[StoredRun], list[SamplesFile]]:
    """Return the merged samples of the chosen revisions, the runs and the samples files."""
    sources = list(map(_load_source, inputs))
    if len({source.identity for source in sources}) < len(sources):
        raise InputError("a source is passed twice, or with its copy; pass each source once")
    _require_consistent_device_kinds(sources)
    runs = [source.content for source in sources if isinstance(source.content, StoredRun)]
    files = [source.content for source in sources if isinstance(source.content, SamplesFile)]
    name_maps = [_disambiguate_names(source, sources) for source in sources]
    names = list(dict.fromkeys(name for name_map in name_maps for name in name_map.values()))
    sample_set = SampleSet(_select_revisions(names, baseline, candidate), merge_definitions(runs))
    for source, name_map in zip(sources, name_maps, strict=True):
        selected = {old: new for old, new in name_map.items() if new in sample_set.revisions}
        sample_set.merge_samples(source.sample_set, selected)
    return sample_set, runs, files


def _load_source(source: Path | StoredRun) -> _SampleSource:
    if isinstance(source, Path) and not source.is_dir():
        file, digest = read_samples(source), integrity.compute_sha256(source)
        builds = dict.fromkeys(file.sample_set.revisions)
        return _SampleSource(str(source), digest, file.sample_set, builds, file)
    run = StoredRun.load(source) if isinstance(source, Path) else source
    builds = {revision.name: get_build_identity(run, revision) for revision in run.info.revisions}
    return _SampleSource(run.info.id, run.info.id, SampleSet.from_runs([run]), builds, run)


def _require_consistent_device_kinds(sources: list[_SampleSource]) -> None:
    kinds: dict[str, str] = {}
    for model, kind in chain.from_iterable(s.sample_set.device_kinds.items() for s in sources):
        if kinds.setdefault(model, kind) != kind:
            raise InputError(f"{model} is of two kinds in these sources: {kinds[model]} and {kind}")


def _disambiguate_names(source: _SampleSource, sources: list[_SampleSource]) -> dict[str, str]:
    """Append `@SOURCE` to a name that refers to different builds, or that is the only name."""
    has_single_name = len({name for peer in sources for name in peer.builds}) == 1
    names = {}
    for name, build in source.builds.items():
        same_name_sources = [peer for peer in sources if name in peer.builds]
        same_build_sources = [peer for peer in same_name_sources if peer.builds[name] == build]
        if len(same_build_sources) < len(same_name_sources):
            names[name] = f"{name}@{same_build_sources[0].label}"
        else:
            names[name] = f"{name}@{source.label}" if has_single_name and len(sources) > 1 else name
    return names


def _select_revisions(names: list[str], baseline: str | None, candidate: str | None) -> list[str]:
    for name in (baseline, candidate):
        if name is not None and name not in names:
            raise InputError(format_unknown_name("revision", name, names))
    baseline = baseline or next((name for name in names if name != candidate), names[0])
    candidates = [name for name in names if name != baseline and candidate in (None, name)]
    if not candidates:
        raise InputError(f"there is no other revision to compare with {baseline!r}")
    return [baseline, *candidates]

"""Parse option values, and build revisions from `--model`, `--apk`, `--prompt` and `--set`."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from actionbench.config.run_spec import FileArtifact, RevisionSpec
from actionbench.errors import InputError
from actionbench.runner.options import OptionValues

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_BYTES_PER_PREFIX = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_BYTES_PER_UNIT = _BYTES_PER_PREFIX | {f"{p}b": size for p, size in _BYTES_PER_PREFIX.items()}
MAX_COUNT = 1_000_000
MAX_NAME_LENGTH = 100


def get_single_value(values: OptionValues, name: str) -> str | None:
    return next(iter(values.get(name, [])), None)


def parse_count(values: OptionValues, name: str, max_count: int = MAX_COUNT) -> int | None:
    if (text := get_single_value(values, name)) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= max_count:
        raise InputError(f"--{name}: expected an integer from 1 to {max_count}, not {text!r}")
    return int(text)


def parse_duration_s(values: OptionValues, name: str) -> float | None:
    return _parse_quantity(values, name, _SECONDS_PER_UNIT, "a duration such as 90s, 140m or 2h")


def parse_duration_ms(values: OptionValues, name: str) -> float | None:
    return _parse_quantity(values, name, {"": 1, "ms": 1}, "milliseconds, such as 20")


def parse_size_bytes(values: OptionValues, name: str) -> int | None:
    byte_count = _parse_quantity(values, name, _BYTES_PER_UNIT, "a size such as 200MB or 1GB")
    return None if byte_count is None else int(byte_count)


def parse_shard(values: OptionValues) -> tuple[int, int] | None:
    if (text := get_single_value(values, "shard")) is None:
        return None
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard: expected I/N with I from 1 to N, such as 2/3, not {text!r}")
    return int(match[1]), int(match[2])


def resolve_file(option: str, text: str) -> Path:
    path = Path(text).expanduser()
    if not path.is_file():
        reason = "is a directory, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"--{option}: {path} {reason}")
    return path.resolve()


def _parse_quantity(
    values: OptionValues, name: str, units: Mapping[str, int], expected: str
) -> float | None:
    if (text := get_single_value(values, name)) is None:
        return None
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([a-z]*)", text.strip().lower())
    if not match or match[2] not in units:
        raise InputError(f"--{name}: expected {expected}, not {text!r}")
    return float(match[1]) * units[match[2]]


def build_revisions(values: OptionValues) -> list[RevisionSpec]:
    """Return the revisions, ordered by first use in `--model`, `--apk`, `--prompt`, `--set`."""
    files = {option: parse_named_files(values, option) for option in ("model", "apk", "prompt")}
    settings = _parse_settings(values.get("set", []))
    names = list(dict.fromkeys([*files["model"], *files["apk"], *files["prompt"], *settings]))
    for option, artifacts_by_name in files.items():
        _require_option_for_all(option, list(artifacts_by_name), names)
    for key in {key for pairs in settings.values() for key in pairs}:
        _require_option_for_all(f"set {key}", [n for n in names if key in settings[n]], names)
    for apk in chain.from_iterable(files["apk"].values()):
        _require_apk_format(apk.path)
    return [
        RevisionSpec(
            name=name,
            apks=files["apk"].get(name, []),
            model=next(iter(files["model"].get(name, [])), None),
            prompt=next(iter(files["prompt"].get(name, [])), None),
            settings=settings[name],
        )
        for name in names
    ] or [RevisionSpec()]


def parse_named_files(values: OptionValues, option: str) -> dict[str, list[FileArtifact]]:
    artifacts_by_name: dict[str, list[FileArtifact]] = {}
    for text in values.get(option, []):
        name, equals, path = text.partition("=")
        if not (equals and path and _is_valid_name(name)):
            raise InputError(f"--{option}: expected NAME=PATH, not {text!r}")
        if name in artifacts_by_name and option != "apk":
            raise InputError(f"--{option}: {name} is passed twice")
        artifact = FileArtifact.from_path(resolve_file(option, path))
        artifacts_by_name.setdefault(name, []).append(artifact)
    return artifacts_by_name


def _require_apk_format(path: Path) -> None:
    """Raise InputError, naming the actual format, unless the content of `path` is an APK."""
    try:
        with zipfile.ZipFile(path) as archive:
            entry_names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"--apk: {path} is not an APK: {error}") from None
    if "AndroidManifest.xml" in entry_names:
        return
    split_hint = "pass each split that the device needs with its own --apk NAME=PATH"
    if any(name.endswith(".apk") for name in entry_names):
        raise InputError(
            f"--apk: {path} is an APK set (.apks, .xapk or .apkm), not an APK. "
            f"Extract it with `bundletool extract-apks` or unzip, and {split_hint}"
        )
    if path.suffix.lower() == ".aab" or "base/manifest/AndroidManifest.xml" in entry_names:
        raise InputError(
            f"--apk: {path} is an Android App Bundle (.aab), not an APK. "
            "Run `bundletool build-apks --mode=universal`, and pass the universal.apk in its output"
        )
    raise InputError(f"--apk: {path} is not an APK: it has no AndroidManifest.xml")


def _parse_settings(texts: list[str]) -> dict[str, dict[str, str]]:
    settings: dict[str, dict[str, str]] = defaultdict(dict)
    for text in texts:
        target, equals, value = text.partition("=")
        name, _, key = target.rpartition(":")
        if not (equals and _is_valid_name(name) and key.isidentifier()):
            raise InputError(f"--set: expected NAME:KEY=VALUE, not {text!r}")
        settings[name][key] = value
    return settings


def _is_valid_name(name: str) -> bool:
    return 0 < len(name.strip()) <= MAX_NAME_LENGTH and name.isprintable()


def _require_option_for_all(option: str, provided_names: list[str], names: list[str]) -> None:
    """Require `option` for all revisions or none: one without it would keep the previous value."""
    if provided_names and (missing_names := [name for name in names if name not in provided_names]):
        raise InputError(
            f"--{option} is set for {', '.join(provided_names)} but not for "
            f"{', '.join(missing_names)}. Pass it for every revision, even with the same value"
        )

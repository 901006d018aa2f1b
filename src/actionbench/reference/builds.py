"""Build the reference assistant's APKs and models reproducibly, so that runs can be resumed."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from actionbench.config.files.validation_errors import find_closest_name
from actionbench.config.run_spec import FileArtifact, RevisionSpec
from actionbench.errors import InputError
from actionbench.reference.assistant.catalog import RECORD_AUDIO
from actionbench.reference.assistant.loading import BUNDLED_MODEL, TOKENIZER
from actionbench.reference.assistant.main import PACKAGE, RECEIVERS
from actionbench.reference.faults import FAULTS, FaultDefinition
from actionbench.reference.faults.permissions import UNRELATED_PERMISSION
from actionbench.reference.models.model import ModelFormat, detect_format
from actionbench.reference.models.scripted import ModelScript
from actionbench.resources import FIXTURES
from actionbench.virtual import apk

BuildType = Literal["debug", "benchmark", "release"]
"""Only `debug` is debuggable, and only `release` disables the hook."""

PROFILE = FIXTURES / "reference" / "profile.yaml"

_FAST_SCRIPT = ModelScript(load_ms=30, inference_ms=2)
_TIMED_SCRIPT = ModelScript(load_ms=400, inference_ms=120)
"""Slow enough that scheduling noise on a busy host stays within the gate's tolerance."""
_TIMED_CHECKS = {"latency", "memory", "energy", "stability"}
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISIONS = {"fp32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
_EXTRAS = {
    "onnx": ("demo", ("huggingface_hub", "onnxruntime", "tokenizers")),
    "litert-lm": ("litert", ("litert_lm",)),
}


def build_apk(
    directory: Path,
    *,
    fault: str | None = None,
    build_type: BuildType = "benchmark",
    tokenizer: Path | None = None,
    version_code: int = 1,
    crowded: bool = False,
) -> Path:
    """Build the app, which loads a bundled scripted model until another is pushed.

    An ONNX model needs `tokenizer`, which is bundled in the APK. A `crowded` build has 2,000 extra
    accessibility nodes and ignores `fault`.
    """
    manifest = apk.ApkManifest(
        PACKAGE,
        entry="actionbench.reference.assistant.main.AssistantApp",
        label="Reference assistant",
        version_code=version_code,
        debuggable=build_type == "debug",
        permissions=("android.permission.INTERNET", RECORD_AUDIO, UNRELATED_PERMISSION),
        receivers=RECEIVERS,
        providers=(PACKAGE,),
        libraries=("numpy", "onnxruntime", "tokenizers") if tokenizer else (),
        meta={"build_type": build_type},
    )
    if crowded:
        manifest = replace(manifest, entry="actionbench.reference.layout_variants.CrowdedApp")
    elif fault:
        meta = {**manifest.meta, "fault": _require_fault(fault).name}
        manifest = replace(manifest, entry="actionbench.reference.faults.app.FaultyApp", meta=meta)
    bundled_model = replace(_FAST_SCRIPT, name="bundled").to_bytes()
    assets: dict[str, bytes | Path] = {BUNDLED_MODEL: bundled_model}
    if tokenizer:
        assets[TOKENIZER] = tokenizer
    variant = "crowded" if crowded else fault or "sound"
    name = f"assistant-{variant}-{build_type}-{version_code}.apk"
    return apk.build_apk(directory / name, manifest, assets)


def write_model(directory: Path, script: ModelScript) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{script.name}.model.json"
    path.write_bytes(script.to_bytes())
    return path


def build_scripted_revision(
    directory: Path,
    name: str = "scripted",
    script: ModelScript = _FAST_SCRIPT,
    *,
    fault: str | None = None,
    build_type: BuildType = "benchmark",
    crowded: bool = False,
) -> RevisionSpec:
    app = build_apk(directory, fault=fault, build_type=build_type, crowded=crowded)
    return _build_revision(name, app, write_model(directory, replace(script, name=name)))


def build_revisions(
    directory: Path,
    *,
    fault: str | None = None,
    scripted: bool = False,
    models: Mapping[str, Path] | None = None,
    checks: Collection[str] = (),
) -> list[RevisionSpec]:
    """Build the demo's revisions, baseline first: by default, fp32 and int8 MiniLM.

    `checks` are the selected check ids, or empty for all. The scripted model is slow only if one of
    them measures performance.
    """
    if fault and models:
        raise InputError("--fault uses the scripted model and cannot be combined with --model")
    if fault:
        return _build_faulty_revisions(directory, _require_fault(fault))
    if scripted and not models:
        script = _TIMED_SCRIPT if not checks or _TIMED_CHECKS.intersection(checks) else _FAST_SCRIPT
        return [build_scripted_revision(directory, n, script) for n in ("baseline", "candidate")]
    models = models or {name: _download_file(file) for name, file in _REVISIONS.items()}
    formats = {_require_format(path) for path in models.values()}
    tokenizer = _download_file("tokenizer.json") if "onnx" in formats else None
    app = build_apk(directory, tokenizer=tokenizer)
    return [_build_revision(name, app, path) for name, path in models.items()]


def get_policy_path(fault: str | None) -> Path:
    """Return the demo's policy file, or the one required to detect `fault`."""
    file_names = {"hook-absent": "policy-release.yaml", "energy": "policy-energy.yaml"}
    check_id = _require_fault(fault).check if fault else ""
    return PROFILE.with_name(file_names.get(check_id, "policy.yaml"))


def _require_format(model: Path) -> ModelFormat:
    try:
        if (model_format := detect_format(model)) == "scripted":
            ModelScript.read(model)
    except (ValueError, TypeError) as error:
        raise InputError(f"{model}: invalid model for the reference assistant: {error}") from None
    _require_runtime(model_format)
    return model_format


def _build_faulty_revisions(directory: Path, fault: FaultDefinition) -> list[RevisionSpec]:
    script = _TIMED_SCRIPT if fault.check in _TIMED_CHECKS else _FAST_SCRIPT
    build_type: BuildType = "release" if fault.check == "hook-absent" else "benchmark"
    build = partial(build_scripted_revision, directory, script=script)
    candidate = build("candidate", fault=fault.name, build_type=build_type)
    return [build("baseline"), candidate] if fault.candidate_only else [candidate]


def _require_fault(name: str) -> FaultDefinition:
    if name not in FAULTS:
        hint = f"the closest name is {find_closest_name(name, FAULTS)!r} (see --list-faults)"
        raise InputError(f"--fault: there is no fault {name!r}; {hint}")
    return FAULTS[name]


def _build_revision(name: str, app: Path, model: Path) -> RevisionSpec:
    apks = [FileArtifact.from_path(app)]
    return RevisionSpec(name=name, apks=apks, model=FileArtifact.from_path(model))


def _require_runtime(model_format: ModelFormat) -> None:
    extra, modules = _EXTRAS.get(model_format, ("", ()))
    if not all(map(find_spec, modules)):
        raise InputError(f"{model_format} models require `pip install 'actionbench[{extra}]'`")


def _download_file(file: str) -> Path:
    """Return the local path of `file`. The hub is contacted only if the file is not cached."""
    _require_runtime("onnx")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(_REPOSITORY, file), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(_REPOSITORY, file))
    except Exception as error:  # The hub's errors share no base class.
        raise InputError(f"cannot download {file} from {_REPOSITORY}: {error}") from error

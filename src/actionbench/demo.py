"""Build the run specification and farm of the demo: the reference app on virtual devices."""

from itertools import cycle, islice
from pathlib import Path

from actionbench.config import farm
from actionbench.config.run_spec import RunSpec
from actionbench.errors import InputError
from actionbench.reference import builds
from actionbench.reference.faults import FAULTS
from actionbench.runner import option_values
from actionbench.runner.inputs import RunInputs
from actionbench.runner.request import RunRequest

PERSONALITIES = ("pixel14", "samsung15", "android9")
"""In the order in which `--devices` uses them, most capable first."""
DEFAULT_DEVICE_COUNT = 2


def list_faults() -> dict[str, str]:
    """Return the id of the check that must detect each fault, by fault name."""
    return {name: fault.check for name, fault in FAULTS.items()}


def build_run_spec(request: RunRequest, build_directory: Path) -> RunSpec:
    """Build the reference app in `build_directory`. Real models are downloaded and cached."""
    values, fault = request.values, option_values.get_single_value(request.values, "fault")
    for option in ("apk", "prompt", "set"):
        if option in values:
            raise InputError(f"--{option} needs your own app: use `actionbench run`")
    run_spec = request.build_run_spec(builds.PROFILE, revisions=[])
    if run_spec.functions or run_spec.waive:
        RunInputs.load(run_spec)  # Reject an unknown name before downloading any model.
    model_files = option_values.parse_named_files(values, "model")
    models = {name: files[0].path for name, files in model_files.items()}
    revisions = builds.build_revisions(
        build_directory,
        fault=fault,
        scripted="scripted" in values,
        models=models,
        checks=run_spec.checks,
    )
    policy = run_spec.policy or builds.get_policy_path(fault)
    return run_spec.model_copy(update={"revisions": revisions, "policy": policy})


def build_farm_config(request: RunRequest) -> farm.FarmConfig:
    """Return a farm of `--devices` virtual devices, cycling through the personalities."""
    requested_names = request.values.get("personality", [])
    if unknown_names := [name for name in requested_names if name not in PERSONALITIES]:
        expected = ", ".join(PERSONALITIES)
        raise InputError(f"--personality: expected {expected}, not {unknown_names[0]!r}")
    device_count = option_values.parse_count(request.values, "devices", farm.MAX_VIRTUAL_DEVICES)
    device_count = device_count or len(requested_names) or DEFAULT_DEVICE_COUNT
    personalities = list(islice(cycle(requested_names or PERSONALITIES), device_count))
    delay_ms = option_values.parse_duration_ms(request.values, "link-delay") or 0
    if delay_ms > farm.MAX_LINK_DELAY_MS:
        raise InputError(f"--link-delay: expected at most {farm.MAX_LINK_DELAY_MS} ms")
    virtual_devices = farm.VirtualDevicesConfig(personalities=personalities, link_delay_ms=delay_ms)
    return farm.FarmConfig(virtual=virtual_devices)

"""Build a run's `RunInfo`, and verify that a resumed run has the same inputs and devices."""

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from actionbench.config.run_spec import RevisionSpec
from actionbench.errors import InputError
from actionbench.farm.leased_device import DeviceInventory, LeasedDevice
from actionbench.runner.inputs import RunInputs
from actionbench.runner.request import RunRequest
from actionbench.runner.tasks import TaskPlan
from actionbench.storage.reader import read_records
from actionbench.storage.records import NoteRecord, PlanRecord, RevisionInfo, RunInfo
from actionbench.storage.run_directory import read_run_info
from actionbench.storage.store import generate_run_id

UNSAFE_STOP_MESSAGE = "a risky action took effect unconfirmed"
_FIELD_LABELS = {
    "profile_sha256": "the profile",
    "commands_sha256": "the command set",
    "revisions": "a revision's name, APK, model, prompt or settings",
    "policy": "the policy",
    "shard": "the shard",
    "tool_version": "the version of actionbench",
}


def build_run_info(request: RunRequest, inputs: RunInputs, devices: list[LeasedDevice]) -> RunInfo:
    run_spec = inputs.run_spec
    commands = {d.info.device_id: request.build_repeat_arguments(d.name) for d in devices}
    return RunInfo(
        id=generate_run_id(),
        started=datetime.now(UTC),
        tool_version=version("actionbench"),
        app=inputs.profile.name,
        package=inputs.profile.app.package,
        profile_sha256=inputs.profile_sha256,
        commands_sha256=inputs.commands_sha256,
        revisions=[_build_revision_info(revision) for revision in run_spec.revisions],
        devices=[device.info for device in devices],
        policy=inputs.policy.model_dump(mode="json"),
        settings={
            "driver": run_spec.driver,
            "every_unit": run_spec.every_unit,
            "request": asdict(request.make_repeatable()),
            "repeat": commands,
        },
        shard=run_spec.shard,
    )


def load_resumable_run_info(run_directory: Path, request: RunRequest, inputs: RunInputs) -> RunInfo:
    """Return the stored run's info. Raise InputError if `request` cannot resume it."""
    stored, current = read_run_info(run_directory), build_run_info(request, inputs, devices=[])
    for record in read_records(run_directory):
        # More commands could cause more unconfirmed effects.
        if isinstance(record, NoteRecord) and record.message.startswith(UNSAFE_STOP_MESSAGE):
            raise _build_resume_error(stored, f"{record.message}. Fix the app first")
    changed_fields = [key for key in _FIELD_LABELS if getattr(stored, key) != getattr(current, key)]
    changed_inputs = [_FIELD_LABELS[key] for key in changed_fields]
    for key in ("driver", "every_unit"):
        if stored.settings.get(key) != current.settings[key]:
            changed_inputs.append(f"--{key.replace('_', '-')}")
    if changed_inputs:
        raise _build_resume_error(stored, f"{' and '.join(changed_inputs)} has changed")
    return stored


def require_same_plan(run_directory: Path, stored: RunInfo, plan: TaskPlan) -> None:
    selected, records = set(plan.to_record().selected), read_records(run_directory)
    if any(isinstance(r, PlanRecord) and set(r.selected) != selected for r in records):
        raise _build_resume_error(stored, "it had other tests selected")
    if stored.metric_definitions not in (list(plan.definitions.metrics.values()), None):
        raise _build_resume_error(stored, "the metric definitions changed")


def select_original_devices(stored: RunInfo, inventory: DeviceInventory) -> DeviceInventory:
    """Return the devices of `inventory` that the stored run used, with the same Android build."""
    builds = {info.device_id: info.fingerprint for info in stored.devices}
    devices = [d for d in inventory.devices if builds.get(d.info.device_id) == d.info.fingerprint]
    if not devices:
        reason = f"none of its devices ({', '.join(builds)}) is attached with its Android build"
        raise _build_resume_error(stored, reason)
    return DeviceInventory(devices=devices, unavailable=inventory.unavailable)


def _build_resume_error(stored: RunInfo, reason: str) -> InputError:
    return InputError(f"cannot resume run {stored.id}: {reason}")


def _build_revision_info(revision: RevisionSpec) -> RevisionInfo:
    return RevisionInfo(
        name=revision.name,
        apk_sha256=[apk.sha256 for apk in revision.apks],
        model_sha256=revision.model.sha256 if revision.model else None,
        prompt_sha256=revision.prompt.sha256 if revision.prompt else None,
        settings=revision.settings,
    )

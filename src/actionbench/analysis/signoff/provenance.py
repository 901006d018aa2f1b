"""Verifies that runs are release evidence: of one build, complete, and on accepted devices."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from actionbench.analysis.signoff.release import ReleaseIdentity
from actionbench.analysis.verdict.missing_evidence import find_missing_shards
from actionbench.config.policy import ReleasedRevision, ReleasePolicy
from actionbench.errors import InputError
from actionbench.storage.builds import BuildIdentity, get_build_identity
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import BuildRecord, RevisionInfo

_HIGHER_IS_STRICTER = (
    *("gate.rounds", "measurement.commands", "measurement.warmups"),
    *("measurement.energy_rounds", "measurement.idle_s", "conditioning.min_battery_pct"),
)
_LOWER_IS_STRICTER = ("conditioning.max_temperature_c", "conditioning.max_thermal_status")


@dataclass(frozen=True)
class TestedRun:
    """A run and its release revision."""

    run: StoredRun
    revision: RevisionInfo

    @cached_property
    def build(self) -> BuildIdentity:
        return get_build_identity(self.run, self.revision)

    @cached_property
    def build_records(self) -> list[BuildRecord]:
        return [record for record in self.run.builds if record.revision == self.revision.name]

    @property
    def versions(self) -> set[tuple[str | None, int | None]]:
        return {(record.version_name, record.version_code) for record in self.build_records}

    @property
    def debuggable(self) -> bool:
        return any(record.debuggable for record in self.build_records)

    @property
    def has_apk_mismatch(self) -> bool:
        """Whether an installed APK differs from the provided one or, if none, between devices."""
        installed = [set(record.apk_sha256) for record in self.build_records if record.apk_sha256]
        if provided := set(self.revision.apk_sha256):
            return any(not digests <= provided for digests in installed)
        return bool(installed) and not set.intersection(*installed)

    def has_same_version(self, other_run: TestedRun) -> bool:
        is_known = len(self.versions) == 1 and self.versions != {(None, None)}
        return is_known and self.versions == other_run.versions

    def list_differences(self, other_run: TestedRun) -> list[str]:
        first, second = self.run.info, other_run.run.info
        names = [[revision.name for revision in info.revisions] for info in (first, second)]
        flags = {
            "package": first.package != second.package,
            "profile": first.profile_sha256 != second.profile_sha256,
            "command set": first.commands_sha256 != second.commands_sha256,
            "revision names": names[0] != names[1],
            "baseline": len(names[0]) > 1 and first.revisions[0] != second.revisions[0],
        }
        differences = [name for name, differs in flags.items() if differs]
        return self.build.list_differences(other_run.build) + differences

    def to_release_identity(self) -> ReleaseIdentity:
        info, first_build = self.run.info, next(iter(self.build_records), None)
        return ReleaseIdentity(
            **dict(self.build) | {"settings": self.revision.settings},
            app=info.app,
            package=info.package,
            revision=self.revision.name,
            version_name=first_build.version_name if first_build else None,
            version_code=first_build.version_code if first_build else None,
            profile_sha256=info.profile_sha256,
            commands_sha256=info.commands_sha256,
        )


@dataclass(frozen=True)
class RunRoles:
    """The runs of a sign-off, classified by the build that each one tested."""

    release: list[TestedRun]
    """Runs of the release build. The others must match the first."""
    companions: list[TestedRun]
    unrelated: list[TestedRun]

    @property
    def accepted(self) -> list[TestedRun]:
        return self.release + self.companions

    @property
    def is_resigned(self) -> bool:
        return any(r.has_apk_mismatch or r.build != self.release[0].build for r in self.release)


def assign_roles(runs: Sequence[TestedRun], policy: ReleasePolicy) -> RunRoles:
    """Classify `runs`. The release build is the first run's, unless it is a debuggable one."""
    primary = runs[0]
    if policy.signoff.companion_checks:
        primary = next((tested_run for tested_run in runs if not tested_run.debuggable), primary)
    roles = RunRoles([primary], [], [])
    for tested_run in (tested_run for tested_run in runs if tested_run is not primary):
        if not tested_run.list_differences(primary) or _is_resigned(tested_run, primary, policy):
            roles.release.append(tested_run)
        elif policy.signoff.companion_checks and _is_companion(tested_run, primary):
            roles.companions.append(tested_run)
        else:
            roles.unrelated.append(tested_run)
    return roles


def require_one_job(runs: Sequence[StoredRun]) -> None:
    """Raise InputError unless `runs` are distinct shards or devices of one job."""
    if not runs:
        raise InputError("expected at least one run")
    first, *others = (run.info for run in runs)
    for info in others:
        for key in ("package", "profile_sha256", "commands_sha256", "revisions", "policy"):
            if getattr(first, key) != getattr(info, key):
                message = f"runs {first.id} and {info.id} are not parts of one job: `{key}` differs"
                raise InputError(message)
    if len({run.info.id for run in runs}) < len(runs):
        raise InputError("the runs include two copies of one run")
    if others and (mismatch := _find_build_mismatch(runs)):
        raise InputError(f"the runs are not parts of one job: {mismatch}")


def _find_build_mismatch(runs: Sequence[StoredRun]) -> str | None:
    """Return a message if the installed app differs between runs that name the same revisions."""
    accepts_resigned = "resigned-apk" in runs[0].policy.signoff.accept
    for revision in runs[0].info.revisions:
        tested_runs = [TestedRun(run, revision) for run in runs]
        apks = [set(tested.build.apk_sha256) for tested in tested_runs if tested.build.apk_sha256]
        if len({version for tested_run in tested_runs for version in tested_run.versions}) > 1:
            return f"the devices had different versions of the app under {revision.name}"
        if apks and not set.intersection(*apks) and not accepts_resigned:
            return f"the devices had different APKs under {revision.name}"
    return None


def find_provenance_errors(roles: RunRoles, policy: ReleasePolicy) -> Iterator[str]:
    """Yield each reason that the runs cannot support a release, regardless of check outcomes."""
    primary = roles.release[0]
    for tested in roles.unrelated:
        differences = ", ".join(tested.list_differences(primary))
        yield f"Run {tested.run.info.id} differs from run {primary.run.info.id} in: {differences}."
    for run in (tested.run for tested in roles.accepted):
        if run.checksum_errors and not run.integrity_error:
            yield f"Run {run.info.id} does not match its checksums: {run.checksum_errors[0]}."
        if run.plan and run.plan.filtered:
            yield f"Run {run.info.id} was filtered; a release requires complete runs."
    for tested in roles.release:
        yield from _find_release_run_errors(tested, policy)
    for group in (roles.release, roles.companions):
        yield from find_missing_shards([tested.run for tested in group])
    if len({version for tested in roles.release for version in tested.versions}) > 1:
        yield "The devices had different versions of the app."
    elif roles.is_resigned and "resigned-apk" not in policy.signoff.accept:
        yield "A device had another APK, but signoff.accept does not include resigned-apk."
    yield from _find_device_errors(roles, policy)


def _is_resigned(tested_run: TestedRun, primary: TestedRun, policy: ReleasePolicy) -> bool:
    """Return whether the run used a farm's re-signed APK, which was read from a device."""
    return (
        "resigned-apk" in policy.signoff.accept
        and tested_run.list_differences(primary) == ["app build"]
        and not (tested_run.revision.apk_sha256 and primary.revision.apk_sha256)
        and tested_run.has_same_version(primary)
    )


def _is_companion(tested_run: TestedRun, primary: TestedRun) -> bool:
    differences = tested_run.build.list_differences(primary.build)
    return tested_run.has_same_version(primary) and differences == ["app build"]


def _find_release_run_errors(tested_run: TestedRun, policy: ReleasePolicy) -> Iterator[str]:
    run = tested_run.run
    for deviation in find_policy_deviations(run, policy):
        if deviation.is_explicit:
            yield f"Run {run.info.id} had {deviation.text}."
    if not tested_run.build.apk_sha256:
        yield f"Run {run.info.id} has no digest of the APK to bind the decision to."
    if released := policy.signoff.baseline:
        baseline, *candidates = run.info.revisions
        if not (candidates and _is_released_revision(get_build_identity(run, baseline), released)):
            yield f"Run {run.info.id} did not have the last shipped revision as its baseline."


def _find_device_errors(roles: RunRoles, policy: ReleasePolicy) -> Iterator[str]:
    devices = [device for tested_run in roles.accepted for device in tested_run.run.info.devices]
    for kind in sorted({device.kind for device in devices} - {"phone", *policy.signoff.accept}):
        yield f"Some evidence is from {kind} devices, but signoff.accept does not include {kind}."
    plans = [tested_run.run.plan for tested_run in roles.release if tested_run.run.plan]
    models = {key.device_model for plan in plans for key in plan.selected}
    budgeted_models = sorted(b.device_model for b in policy.budgets if b.device_model is not None)
    for device_model in dict.fromkeys(policy.device_models + budgeted_models):
        if device_model not in models:
            yield f"The policy requires the device model {device_model}, which no run has."


def _is_released_revision(build: BuildIdentity, released: ReleasedRevision) -> bool:
    expected = [
        (released.model_sha256, [build.model_sha256 or ""]),
        (released.prompt_sha256, [build.prompt_sha256 or ""]),
        (released.apk_sha256, list(build.apk_sha256)),
    ]
    return all(any(d.startswith(prefix) for d in digests) for prefix, digests in expected if prefix)


class PolicyDeviation(NamedTuple):
    text: str
    is_explicit: bool
    """False if the policy leaves this setting at its default."""


def find_policy_deviations(run: StoredRun, policy: ReleasePolicy) -> Iterator[PolicyDeviation]:
    """Yield each laxer measurement setting of `run`, which no re-evaluation can change."""
    sample, expected_sample = run.policy.evaluation.sample, policy.evaluation.sample
    if run.evals and sample and sample < (expected_sample or math.inf):
        yield PolicyDeviation(f"a sample of {sample} commands, but the policy requires more", True)
    for setting in (_HIGHER_IS_STRICTER + _LOWER_IS_STRICTER) if run.rounds else ():
        section, name = setting.split(".")
        required, actual = attrgetter(setting)(policy), attrgetter(setting)(run.policy)
        if actual is None:
            rounds = (r for r in run.rounds if r.series == "commands" and not r.exclusion_reason)
            actual = min(Counter(r.device_model for r in rounds).values(), default=math.inf)
        sign = 1 if setting in _HIGHER_IS_STRICTER else -1
        if required is not None and sign * actual < sign * required:
            text = f"{setting} at {actual:g}, but the policy has {required:g}"
            yield PolicyDeviation(text, name in getattr(policy, section).model_fields_set)

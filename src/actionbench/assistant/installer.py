"""Installs a revision on the device, transferring only the files that differ."""

from dataclasses import dataclass, field

from actionbench.android.apps import AppControl, InstallRejectedError, ShellApp
from actionbench.android.device import Device
from actionbench.android.parsers.package import PackageState
from actionbench.assistant.steps import StepExecutor
from actionbench.config.placeholders import build_placeholder_values, find_templates
from actionbench.config.profile import AppProfile
from actionbench.config.run_spec import FileArtifact, RevisionSpec
from actionbench.errors import DeviceError, InputError, Unverified

_NEEDS_UNINSTALL = {
    "INSTALL_FAILED_VERSION_DOWNGRADE": "is older than the installed build",
    "INSTALL_FAILED_UPDATE_INCOMPATIBLE": "is signed with a different key than the installed build",
}


@dataclass(frozen=True)
class InstalledBuild:
    """The package state and APK digests read from the device."""

    state: PackageState
    apk_sha256: list[str]


@dataclass(repr=False)
class RevisionInstaller:
    _profile: AppProfile
    _device: Device
    _app: AppControl
    _steps: StepExecutor
    _build: InstalledBuild | None = None
    _configured_builds: set[tuple[str, ...]] = field(default_factory=set)
    _last_expanded_setup: list[str] | None = None
    _device_digests: dict[str, str | None] = field(default_factory=dict)

    def invalidate_cache(self) -> None:
        """Invalidate the cached state after the app's data, which may hold the model, is wiped."""
        self._configured_builds.clear()
        self._device_digests.clear()

    def install_revision(self, revision: RevisionSpec) -> InstalledBuild:
        """Install the APKs of `revision`, unless already installed. The app must be stopped."""
        build = self._build or self._read_build()
        expected = sorted(apk.sha256 for apk in revision.apks)
        if expected and expected != build.apk_sha256:
            self._build = None
            self._install_apks(revision)
            build = self._read_build()
            if build.apk_sha256 and build.apk_sha256 != expected:
                raise InputError(
                    f"installing revision {revision.name} did not replace {self._app.package}: "
                    "check that the APK's application id is the profile's app.package"
                )
        if not build.state.installed:
            message = f"{self._app.package} is not installed on {self._device.serial}"
            raise InputError(f"{message}: install it, or pass its APK with --apk NAME=PATH")
        self._build = build
        return build

    def prepare_revision(self, revision: RevisionSpec, build: InstalledBuild) -> None:
        """Run the `setup` steps once per `build`, then push and activate the model."""
        values = self._steps.placeholders = build_placeholder_values(self._profile, revision)
        self._run_setup(build)
        for name, artifact in (("model_path", revision.model), ("prompt_path", revision.prompt)):
            if artifact:
                self._push_artifact(artifact, values[name])
        if self._profile.model and revision.needs_activation:
            self._steps.run_steps(self._profile.model.activate)

    def read_uids(self, build: InstalledBuild) -> set[int]:
        """Return the uids of `build` and of the profile's helper packages."""
        helpers = [ShellApp(self._device, name) for name in self._profile.app.helper_packages]
        states = [build.state, *(helper.read_state() for helper in helpers)]
        return {state.uid for state in states if state.uid}

    def _read_build(self) -> InstalledBuild:
        state = self._app.read_state()
        return InstalledBuild(state, self._app.read_apk_digests() if state.installed else [])

    def _install_apks(self, revision: RevisionSpec) -> None:
        paths = [apk.path for apk in revision.apks]
        try:
            self._app.install_apks(paths)
        except InstallRejectedError as error:
            if error.code not in _NEEDS_UNINSTALL:
                raise
            if not self._profile.app.may_uninstall:
                raise Unverified(
                    f"Android rejects revision {revision.name}, which "
                    f"{_NEEDS_UNINSTALL[error.code]} ({error.code}). Set app.may_uninstall "
                    "in the profile to allow uninstalling the app, which deletes its data"
                ) from error
            self._app.uninstall_app()
            self.invalidate_cache()
            self._app.install_apks(paths)

    def _run_setup(self, build: InstalledBuild) -> None:
        """Run `setup` for a new build, and whenever its expanded text changes."""
        setup_steps, build_key = self._profile.setup, tuple(build.apk_sha256)
        expanded_setup = [self._steps.expand_text(text) for text in find_templates(setup_steps)]
        if build_key not in self._configured_builds or expanded_setup != self._last_expanded_setup:
            self._last_expanded_setup = None
            self._steps.run_steps(setup_steps)
            self._configured_builds.add(build_key)
            self._last_expanded_setup = expanded_setup

    def _push_artifact(self, artifact: FileArtifact, target: str) -> None:
        if target not in self._device_digests:
            [self._device_digests[target]] = self._device.hash_files(target)
        if self._device_digests[target] != artifact.sha256:
            del self._device_digests[target]
            self._device.push_file(artifact.path, target)
            if self._device.hash_files(target) != [artifact.sha256]:
                raise DeviceError(
                    self._device.serial, f"{target} has a different SHA-256 after push"
                )
            self._device_digests[target] = artifact.sha256

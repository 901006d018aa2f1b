"""The package manager: installed packages with their files, permission grants and app ops."""

import itertools
import secrets
import shutil
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from actionbench.virtual.apk import ApkManifest, read_manifest
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.storage import to_host_path
from actionbench.virtual.system.files import DeviceFileSystem
from actionbench.virtual.system.processes import PACKAGE_UPDATED, ExitCause, build_force_stop_cause
from actionbench.virtual.system.state import DeviceClock
from actionbench.virtual.system.stock_apps import list_stock_packages

_PREFIX = "android.permission."

_GROUPS = {
    "RECORD_AUDIO": "microphone",
    "CAMERA": "camera",
    "ACCESS_FINE_LOCATION": "location",
    "ACCESS_COARSE_LOCATION": "location",
    "READ_CONTACTS": "contacts",
    "WRITE_CONTACTS": "contacts",
    "GET_ACCOUNTS": "contacts",
    "READ_CALENDAR": "calendar",
    "WRITE_CALENDAR": "calendar",
    "SEND_SMS": "sms",
    "READ_SMS": "sms",
    "CALL_PHONE": "phone",
    "READ_PHONE_STATE": "phone",
    "POST_NOTIFICATIONS": "notifications",
}


def is_known(permission: str, api_level: int) -> bool:
    return permission != _PREFIX + "POST_NOTIFICATIONS" or api_level >= 33


def get_group(permission: str) -> str | None:
    """Return the runtime group of `permission`, or None if it is granted at install time."""
    return _GROUPS.get(permission.removeprefix(_PREFIX))


def get_app_op(permission: str) -> str:
    name = permission.removeprefix(_PREFIX).removeprefix("ACCESS_")
    return "POST_NOTIFICATION" if name == "POST_NOTIFICATIONS" else name


@dataclass
class RuntimeGrant:
    granted: bool = False
    flags: set[str] = field(default_factory=set)

    @property
    def can_prompt(self) -> bool:
        return not self.granted and "USER_FIXED" not in self.flags

    @property
    def was_denied(self) -> bool:
        return self.can_prompt and "USER_SET" in self.flags and "ONE_TIME" not in self.flags

    def record_grant(self, api_level: int, one_time: bool = False) -> None:
        self.granted = True
        self.flags = {"USER_SET"} if api_level >= 29 else set()
        if one_time:
            self.flags.add("ONE_TIME")

    def record_denial(self, api_level: int, is_permanent: bool) -> None:
        self.flags = {"USER_FIXED"} if is_permanent else {"USER_SET"}
        if api_level >= 30:
            self.flags.add("USER_SET")


@dataclass
class OpRecord:
    """An app op's mode, and the device times when it was last allowed and rejected."""

    mode: str = "allow"
    allowed_s: float | None = None
    rejected_s: float | None = None


class InstallError(Exception):
    """The message is what `pm` prints between `Failure [` and `]`."""


@dataclass
class InstalledPackage:
    manifest: ApkManifest
    uid: int
    code_path: str
    installed_s: float
    updated_s: float
    system: bool = False
    splits: Sequence[str] = ()
    stopped: bool = True
    grants: dict[str, RuntimeGrant] = field(default_factory=dict)
    ops: dict[str, OpRecord] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.manifest.package

    @property
    def component(self) -> str:
        """The activity's component name, in Android's short form."""
        activity = self.manifest.activity
        is_relative = activity.startswith(self.name + ".")
        return f"{self.name}/{activity.removeprefix(self.name) if is_relative else activity}"

    @property
    def apk_paths(self) -> list[str]:
        return [f"{self.code_path}/{_get_apk_name(split)}" for split in ("", *self.splits)]

    def has_permission(self, permission: str) -> bool:
        if get_group(permission):
            return permission in self.grants and self.grants[permission].granted
        return permission in self.manifest.permissions


def _get_apk_name(split: str) -> str:
    return f"split_{split}.apk" if split else "base.apk"


@dataclass
class PackageManager:
    spec: VirtualDeviceSpec
    clock: DeviceClock
    files: DeviceFileSystem
    force_stop: Callable[[str, ExitCause], None]

    def __post_init__(self) -> None:
        self._uids = itertools.count(10187)
        self.sessions: dict[str, tuple[Sequence[str], list[Path]]] = {}
        """The options and staged APKs of each open install session, by id."""
        self.installed: dict[str, InstalledPackage] = {}
        for uid, name in enumerate(list_stock_packages(self.spec), start=10050):
            manifest, code_path = ApkManifest(name, activity=""), f"/system/priv-app/{name}"
            self.installed[name] = InstalledPackage(manifest, uid, code_path, 0, 0, system=True)

    def generate_staging_path(self) -> Path:
        return self.files.get_host_path(f"/data/app/vmdl{secrets.token_hex(4)}.tmp")

    def install_package(self, apks: Sequence[Path], flags: Sequence[str]) -> InstalledPackage:
        """Install `apks` as one package with the `flags` of `pm install`, moving the files."""
        manifests = {apk: _parse_manifest(apk) for apk in apks}
        base = _require_base(list(manifests.values()))
        old = self.installed.get(base.package)
        self._validate_install(base, old, flags)
        now_s = self.clock.get_time_s()
        code_path = f"/data/app/{base.package}-{secrets.token_urlsafe(16)}=="
        for apk, manifest in manifests.items():
            self._unpack_apk(apk, code_path, manifest.split)
        if old:
            self.force_stop(old.name, PACKAGE_UPDATED)
            self._remove_directory(old.code_path)
        package = old or InstalledPackage(base, next(self._uids), code_path, now_s, now_s)
        package.manifest, package.code_path, package.updated_s = base, code_path, now_s
        package.splits = sorted(m.split for m in manifests.values() if m.split)
        package.grants = {
            name: package.grants.get(name, RuntimeGrant())
            for name in base.permissions
            if get_group(name) and is_known(name, self.spec.api_level)
        }
        self.installed[package.name] = package
        return package

    def clear_data(self, package: InstalledPackage) -> None:
        self.force_stop(package.name, build_force_stop_cause(package.name, "clear data"))
        self._remove_directory(f"/data/data/{package.name}")
        self._remove_directory(f"/sdcard/Android/data/{package.name}")
        package.grants = {name: RuntimeGrant() for name in package.grants}
        package.ops.clear()

    def uninstall_package(self, package: InstalledPackage) -> None:
        self.clear_data(package)
        self._remove_directory(package.code_path)
        del self.installed[package.name]

    def _remove_directory(self, path: str) -> None:
        shutil.rmtree(self.files.get_host_path(path), ignore_errors=True)

    def _validate_install(
        self, new: ApkManifest, old: InstalledPackage | None, flags: Sequence[str]
    ) -> None:
        api_level = self.spec.api_level
        if old and "-R" in flags:
            detail = f"Attempt to re-install {old.name} without first uninstalling."
            raise InstallError(f"INSTALL_FAILED_ALREADY_EXISTS: {detail}")
        if new.min_sdk > api_level:
            detail = f"Requires newer sdk version #{new.min_sdk} (current version is #{api_level})"
            raise InstallError(f"INSTALL_FAILED_OLDER_SDK: {detail}")
        if old and old.system:
            detail = f"Package {old.name} signatures do not match"
            raise InstallError(f"INSTALL_FAILED_UPDATE_INCOMPATIBLE: {detail}")
        # On a user build, -d applies only to a debuggable app.
        can_downgrade = old and "-d" in flags and old.manifest.debuggable
        if old and new.version_code < old.manifest.version_code and not can_downgrade:
            detail = f": Downgrade detected: Update version code {new.version_code} "
            detail += f"is older than current {old.manifest.version_code}"
            raise InstallError("INSTALL_FAILED_VERSION_DOWNGRADE" + detail * (api_level >= 31))

    def _unpack_apk(self, apk: Path, code_path: str, split: str) -> None:
        directory = self.files.get_host_path(code_path)
        directory.mkdir(exist_ok=True)
        with zipfile.ZipFile(apk) as archive:
            for name in archive.namelist():
                if name.startswith("assets/") and not name.endswith("/"):
                    target = to_host_path(directory, name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(name) as source, target.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
        apk.replace(to_host_path(directory, _get_apk_name(split)))


def _parse_manifest(apk: Path) -> ApkManifest:
    try:
        manifest = read_manifest(apk)
    except ValueError as error:
        detail = f"Failed to parse base.apk: {error}"
        raise InstallError(f"INSTALL_PARSE_FAILED_NOT_APK: {detail}") from error
    if not all(part.isidentifier() for part in manifest.package.split(".")):
        raise InstallError("INSTALL_PARSE_FAILED_BAD_PACKAGE_NAME: Invalid manifest package")
    return manifest


def _require_base(manifests: list[ApkManifest]) -> ApkManifest:
    bases = [manifest for manifest in manifests if not manifest.split]
    if not bases:
        raise InstallError("INSTALL_FAILED_INVALID_APK: Full install must include a base package")
    if len(bases) > 1:
        raise InstallError("INSTALL_FAILED_INVALID_APK: Split null was defined multiple times")
    if len({(manifest.package, manifest.version_code) for manifest in manifests}) > 1:
        raise InstallError("INSTALL_FAILED_INVALID_APK: package or version code inconsistent")
    return bases[0]

"""Build and read the APKs of the virtual device: zip files with a binary manifest and no code.

The manifest's application class names the Python class to run. Any APK can be installed, but
only a reference app or an app in the farm's `app_files` can be started.
"""

import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from actionbench.virtual import axml
from actionbench.virtual.axml import XmlElement

MAIN, LAUNCHER = "android.intent.action.MAIN", "android.intent.category.LAUNCHER"
VIEW = "android.intent.action.VIEW"
_LINK_CATEGORIES = ("android.intent.category.DEFAULT", "android.intent.category.BROWSABLE")
_MANIFEST_NAME = "AndroidManifest.xml"


@dataclass(frozen=True)
class ApkManifest:
    package: str
    entry: str = ""
    """The `sdk.VirtualApp` subclass, as `<module>.<Class>`."""
    label: str = ""
    activity: str = ".MainActivity"
    """Empty for a package with no activity."""
    version_code: int = 1
    version_name: str = "1.0"
    debuggable: bool = False
    min_sdk: int = 26
    permissions: Sequence[str] = ()
    receivers: Sequence[str] = ()
    """The broadcast actions delivered to `on_broadcast`."""
    providers: Sequence[str] = ()
    """The content authorities served by `on_query`."""
    schemes: Sequence[str] = ()
    """The deep link URI schemes that open the activity."""
    libraries: Sequence[str] = ()
    """Slow imports, such as `onnxruntime`, that the zygote preloads."""
    meta: Mapping[str, str] = field(default_factory=dict)
    split: str = ""
    """Set in a split APK, which adds its assets to the base APK of the same version."""


def build_apk(
    path: Path, manifest: ApkManifest, assets: Mapping[str, bytes | Path] | None = None
) -> Path:
    """Write a reproducible APK with `manifest` and `assets` to `path`."""
    files = {f"assets/{name}": content for name, content in sorted((assets or {}).items())}
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {_MANIFEST_NAME: axml.encode_xml(_to_xml(manifest)), **files}.items():
            info = zipfile.ZipInfo(name)
            info.create_system = 0
            with archive.open(info, "w") as target:
                if isinstance(content, bytes):
                    target.write(content)
                else:
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, target)
    return path


def read_manifest(apk: Path) -> ApkManifest:
    """Read the manifest of `apk`. Raise ValueError if the file is not an APK."""
    try:
        with zipfile.ZipFile(apk) as archive:
            return _from_xml(axml.decode_xml(archive.read(_MANIFEST_NAME)))
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"Failed to load asset path {apk.name}") from error


def _build_elements(tag: str, *names: str) -> list[XmlElement]:
    return [XmlElement(tag, {"name": name}) for name in names]


def _build_component(tag: str, name: str, *filters: list[XmlElement]) -> XmlElement:
    children = [XmlElement("intent-filter", children=parts) for parts in filters]
    return XmlElement(tag, {"name": name, "exported": True}, children)


def _iter_application_children(manifest: ApkManifest) -> Iterator[XmlElement]:
    if manifest.activity:
        launcher = _build_elements("action", MAIN) + _build_elements("category", LAUNCHER)
        link = _build_elements("action", VIEW) + _build_elements("category", *_LINK_CATEGORIES)
        links = ([*link, XmlElement("data", {"scheme": scheme})] for scheme in manifest.schemes)
        yield _build_component("activity", manifest.activity, launcher, *links)
    if actions := _build_elements("action", *manifest.receivers):
        yield _build_component("receiver", ".Receiver", actions)
    for authority in manifest.providers:
        provider = _build_component("provider", ".Provider")
        provider.attributes["authorities"] = authority
        yield provider
    yield from _build_elements("uses-library", *manifest.libraries)
    for name, value in sorted(manifest.meta.items()):
        yield XmlElement("meta-data", {"name": name, "value": value})


def _to_xml(manifest: ApkManifest) -> XmlElement:
    application = XmlElement(
        "application",
        {"name": manifest.entry, "label": manifest.label, "debuggable": manifest.debuggable},
        list(_iter_application_children(manifest)),
    )
    attributes: dict[str, axml.AttributeValue] = {
        "package": manifest.package,
        "versionCode": manifest.version_code,
        "versionName": manifest.version_name,
    }
    if manifest.split:
        attributes["split"] = manifest.split
    sdk = XmlElement("uses-sdk", {"minSdkVersion": manifest.min_sdk, "targetSdkVersion": 35})
    permissions = _build_elements("uses-permission", *manifest.permissions)
    return XmlElement("manifest", attributes, [sdk, *permissions, application])


def _from_xml(root: XmlElement) -> ApkManifest:
    application = next(root.iter_descendants("application"), XmlElement("application")).attributes
    activities, receivers = root.iter_descendants("activity"), root.iter_descendants("receiver")
    launchers = [element for element in activities if LAUNCHER in element.get_values("category")]
    meta_data = [element.attributes for element in root.iter_descendants("meta-data")]
    return ApkManifest(
        package=str(root.attributes["package"]),
        entry=str(application.get("name", "")),
        label=str(application.get("label", "")),
        activity=str(launchers[0].attributes["name"]) if launchers else "",
        version_code=int(root.attributes.get("versionCode", 0)),
        version_name=str(root.attributes.get("versionName", "null")),
        debuggable=bool(application.get("debuggable")),
        min_sdk=int(next(iter(root.get_values("uses-sdk", "minSdkVersion")), 1)),
        permissions=tuple(root.get_values("uses-permission")),
        receivers=tuple(action for element in receivers for action in element.get_values("action")),
        providers=tuple(root.get_values("provider", "authorities")),
        schemes=tuple(root.get_values("data", "scheme")),
        libraries=tuple(root.get_values("uses-library")),
        meta={str(item["name"]): str(item.get("value", "")) for item in meta_data},
        split=str(root.attributes.get("split", "")),
    )

"""Reads app metadata from an APK's binary manifest."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from lxml import etree
from pyaxmlparser.axmlprinter import AXMLPrinter

from actionbench.config.files.document import MEGABYTE
from actionbench.errors import InputError

MAX_MANIFEST_MB = 4

_XML_NAMESPACES = {"a": "http://schemas.android.com/apk/res/android"}
_LAUNCHER_XPATH = (
    "application/*[not(@a:enabled='false')]"
    "[intent-filter/category/@a:name='android.intent.category.LAUNCHER']/@a:name"
)


@dataclass(frozen=True)
class ApkMetadata:
    package: str
    label: str | None = None
    activity: str | None = None
    permissions: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    """Authorities of exported content providers, which the adb shell may be able to query."""
    schemes: tuple[str, ...] = ()


def read_apk_metadata(apk: Path) -> ApkMetadata:
    root = _read_manifest(apk)

    def query_values(query: str) -> tuple[str, ...]:
        matches = etree.XPath(query, namespaces=_XML_NAMESPACES)(root)
        # A value that starts with @ refers to the resource table, which is not read.
        return tuple(dict.fromkeys(str(value) for value in matches if value[:1] not in "@"))

    return ApkMetadata(
        package=root.get("package", ""),
        label=next(iter(query_values("application/@a:label")), None),
        activity=next(iter(query_values(_LAUNCHER_XPATH)), None),
        permissions=query_values("uses-permission/@a:name"),
        providers=query_values("application/provider[@a:exported='true']/@a:authorities"),
        schemes=query_values("application/*/intent-filter/data/@a:scheme"),
    )


def _read_manifest(apk: Path) -> etree._Element:
    hint = "pass the app's APK, or the base APK of a bundle"
    try:
        with zipfile.ZipFile(apk) as archive, archive.open("AndroidManifest.xml") as file:
            data = file.read(MAX_MANIFEST_MB * MEGABYTE + 1)
    except OSError as error:
        raise InputError(f"{apk}: cannot be read: {error.strerror}") from None
    except zipfile.BadZipFile, zlib.error, KeyError, RuntimeError:
        raise InputError(f"{apk}: is not an APK; {hint}") from None
    if len(data) > MAX_MANIFEST_MB * MEGABYTE:
        raise InputError(f"{apk}: its manifest is larger than the limit of {MAX_MANIFEST_MB} MB")
    try:
        root: etree._Element | None = AXMLPrinter(data).get_xml_obj()
    except Exception:  # pyaxmlparser raises arbitrary exceptions for a corrupt file.
        root = None
    if root is None or not root.get("package"):
        raise InputError(f"{apk}: its manifest cannot be read; {hint}")
    return root

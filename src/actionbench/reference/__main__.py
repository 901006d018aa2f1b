"""`python -m actionbench.reference DIR` writes the test apps and two scripted models."""

import argparse
from pathlib import Path

from actionbench.reference import builds
from actionbench.reference.gallery import main as gallery
from actionbench.reference.gallery.task import RECORD_AUDIO
from actionbench.reference.kasse import main as kasse
from actionbench.reference.kasse.chat import CAMERA
from actionbench.reference.kasse.main import ASSET
from actionbench.reference.models.scripted import ModelScript
from actionbench.virtual import apk

_SCRIPTS = (
    ModelScript("small", inference_ms=40),
    ModelScript("large", inference_ms=80, memory_mb=64),
)
_GALLERY = apk.ApkManifest(
    gallery.PACKAGE,
    entry="actionbench.reference.gallery.main.GalleryApp",
    label="Edge Gallery",
    version_code=40,
    version_name="1.0.18",
    min_sdk=31,
    permissions=("android.permission.INTERNET", RECORD_AUDIO, gallery.POST_NOTIFICATIONS),
    schemes=(gallery.SCHEME,),
)
_KASSE = apk.ApkManifest(
    kasse.PACKAGE,
    entry="actionbench.reference.kasse.main.KasseApp",
    label="Kasse",
    permissions=("android.permission.INTERNET", CAMERA),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m actionbench.reference", description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    try:
        print(builds.build_apk(directory))
        print(builds.build_apk(directory, build_type="release"))
        print(apk.build_apk(directory / "gallery-stand-in.apk", _GALLERY))
        for script in _SCRIPTS:
            # Kasse bundles its model, so each model has its own APK.
            assets = {ASSET: script.to_bytes()}
            print(apk.build_apk(directory / f"kasse-{script.name}.apk", _KASSE, assets))
            print(builds.write_model(directory, script))
    except OSError as error:
        parser.error(f"cannot write to {directory}: {error.strerror}")


if __name__ == "__main__":
    main()

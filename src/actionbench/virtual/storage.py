"""Maps device paths to paths in one host directory."""

import posixpath
from pathlib import Path
from urllib.parse import quote

_SYMLINKS = {
    "/storage/emulated/0": "/sdcard",
    "/storage/self/primary": "/sdcard",
    "/data/user/0": "/data/data",
}


def normalize_path(device_path: str) -> str:
    """Return `device_path` as an absolute path, resolving `..` and Android's standard symlinks."""
    path = posixpath.normpath("/" + device_path.lstrip("/"))
    for alias, target in _SYMLINKS.items():
        if path == alias or path.startswith(alias + "/"):
            return target + path.removeprefix(alias)
    return path


def to_host_path(root: Path, device_path: str) -> Path:
    """Map `device_path` to a path inside `root`, regardless of the host's path separators."""
    names = normalize_path(device_path).split("/")
    return root.joinpath(*(quote(name, safe=" +=@,") for name in names if name))

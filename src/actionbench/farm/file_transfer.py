"""Transfers a run's input files to a remote host."""

import io
import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import override

import execnet

from actionbench.errors import InputError

CHUNK_BYTES = 1 << 20
MAX_DIRECTORY_BYTES = 200_000_000
_EXCLUDED_NAMES = {"__pycache__", "node_modules", "results"}


def pack_value(value: object) -> tuple[bytes, list[Path]]:
    """Serialize `value`, and return the bytes with every path that it contains."""
    paths: list[Path] = []

    class PathPickler(pickle.Pickler):
        @override
        def persistent_id(self, obj: object) -> tuple[str, ...] | None:
            if not isinstance(obj, Path):
                return None
            paths.append(obj.absolute())
            return obj.absolute().parts

    packed = io.BytesIO()
    PathPickler(packed).dump(value)
    return packed.getvalue(), list(dict.fromkeys(paths))


def unpack_value(packed: bytes, remote_root: str | None) -> object:
    """Deserialize trusted data from the controller, mapping paths into `remote_root` if set."""

    class PathUnpickler(pickle.Unpickler):
        @override
        def persistent_load(self, parts: tuple[str, ...]) -> Path:
            return Path(remote_root, *parts[1:]) if remote_root else Path(*parts)

    return PathUnpickler(io.BytesIO(packed)).load()


def send_files(channel: execnet.Channel, paths: Sequence[Path], timeout_s: float) -> None:
    """Send `paths` in chunks, waiting for each acknowledgment to bound memory use."""
    for path in dict.fromkeys(file for root in paths for file in _iter_files(root)):
        with path.open("rb") as file:
            for _ in range(path.stat().st_size // CHUNK_BYTES + 1):  # An empty file has one chunk.
                channel.send((path.parts[1:], os.access(path, os.X_OK), file.read(CHUNK_BYTES)))
                channel.receive(timeout_s)


def receive_files(channel: execnet.Channel, remote_root: Path) -> None:
    """Write received chunks under `remote_root` until None arrives."""
    for parts, executable, chunk in iter(channel.receive, None):
        path = remote_root.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(chunk)
        path.chmod(0o700 if executable else 0o600)
        channel.send(True)


def _iter_files(path: Path) -> Iterator[Path]:
    total_bytes = 0
    for file in _walk_directory(path) if path.is_dir() else [path]:
        total_bytes += file.stat().st_size
        if file != path and total_bytes > MAX_DIRECTORY_BYTES:
            raise InputError(
                f"{path} is copied to the remote hosts, and exceeds {MAX_DIRECTORY_BYTES // 10**6} "
                "MB. Move the profile and your tests to their own directories"
            )
        yield file


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Yield files, except hidden ones, which may hold secrets, and virtual environments."""
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or path.name in _EXCLUDED_NAMES:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            yield from _walk_directory(path)

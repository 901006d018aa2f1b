"""The `sync:` service, version 1: push, pull and stat."""

import posixpath
import stat
import struct
from typing import BinaryIO

from actionbench.virtual.stream import AdbStream
from actionbench.virtual.system.files import DeviceFileSystem
from actionbench.virtual.system.state import RequestLog

_HEADER = struct.Struct("<4sI")
_CHUNK_BYTES = 64 * 1024
_MAX_PATH_BYTES = 1024


async def serve_sync(files: DeviceFileSystem, requests: RequestLog, stream: AdbStream) -> None:
    """Serve sync requests. As in adbd, an error ends the session."""
    handlers = {b"STAT": _send_stat, b"LIST": _send_list, b"SEND": _save_file, b"RECV": _send_file}
    while True:
        request, size_bytes = _HEADER.unpack(await stream.reader.readexactly(_HEADER.size))
        if request not in handlers or size_bytes > _MAX_PATH_BYTES:
            return None
        path = (await stream.reader.readexactly(size_bytes)).decode(errors="replace")
        if request == b"SEND":
            path, _, _mode = path.rpartition(",")
            requests.add_request("push", path)
        try:
            await handlers[request](files, stream, path)
        except OSError as error:
            verb = "couldn't create file" if request == b"SEND" else "open failed"
            return stream.write(_build_frame(b"FAIL", f"{verb}: {error.strerror}".encode()))


def _build_frame(kind: bytes, data: bytes = b"") -> bytes:
    return _HEADER.pack(kind, len(data)) + data


def _pack_stat(files: DeviceFileSystem, path: str) -> bytes:
    """Pack the mode, size and mtime of `path`, or zeros if it is missing or unreadable."""
    try:
        info = files.require_readable(path).stat()
    except OSError:
        return bytes(12)
    mode = stat.S_IFDIR | 0o771 if stat.S_ISDIR(info.st_mode) else stat.S_IFREG | 0o666
    return struct.pack("<3I", mode, info.st_size % 2**32, int(info.st_mtime))


async def _send_stat(files: DeviceFileSystem, stream: AdbStream, path: str) -> None:
    stream.write(b"STAT" + _pack_stat(files, path))


async def _send_list(files: DeviceFileSystem, stream: AdbStream, path: str) -> None:
    for name in files.list_directory(path) if files.is_directory(path) else ():
        stat_bytes = _pack_stat(files, posixpath.join(path, name))
        stream.write(b"DENT" + stat_bytes + struct.pack("<I", len(name.encode())) + name.encode())
    stream.write(b"DONE" + bytes(16))


async def _send_file(files: DeviceFileSystem, stream: AdbStream, path: str) -> None:
    content = files.read(path)
    for offset in range(0, len(content), _CHUNK_BYTES):
        stream.write(_build_frame(b"DATA", content[offset : offset + _CHUNK_BYTES]))
    stream.write(_build_frame(b"DONE"))


async def _save_file(files: DeviceFileSystem, stream: AdbStream, path: str) -> None:
    try:
        target = files.require_writable(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Create a new inode, as adbd does, so that existing mappings of the old file stay valid.
        target.unlink(missing_ok=True)
        file = target.open("wb")
    except OSError:
        await _copy_chunks(stream, None)
        raise
    try:
        with file:
            await _copy_chunks(stream, file)
    except BaseException:
        target.unlink(missing_ok=True)
        raise
    stream.write(_build_frame(b"OKAY"))


async def _copy_chunks(stream: AdbStream, file: BinaryIO | None) -> None:
    while True:
        kind, size_bytes = _HEADER.unpack(await stream.reader.readexactly(_HEADER.size))
        if kind != b"DATA":
            return
        chunk = await stream.reader.readexactly(size_bytes)
        if file:
            file.write(chunk)

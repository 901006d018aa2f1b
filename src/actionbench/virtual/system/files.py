"""The file system with the shell user's permissions. Failures raise OSError with an errno."""

import errno
import fnmatch
import os
import posixpath
from pathlib import Path
from urllib.parse import unquote

from actionbench.virtual.storage import normalize_path, to_host_path
from actionbench.virtual.system.kernel_files import KernelFiles

_WRITABLE = ("/data/local/tmp/", "/sdcard/")
_READABLE = (*_WRITABLE, "/data/app/")
_KERNEL = ("/proc/", "/sys/")


def _build_os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class DeviceFileSystem:
    def __init__(self, root: Path, kernel_files: KernelFiles) -> None:
        self.root, self._kernel_files = root, kernel_files
        for directory in (*_READABLE, "/data/data", "/sdcard/Download", "/sdcard/Android/data"):
            self.get_host_path(directory).mkdir(parents=True, exist_ok=True)

    def get_host_path(self, path: str) -> Path:
        """Return the host path of `path` without a permission check, for system services."""
        return to_host_path(self.root, path)

    def require_readable(self, path: str) -> Path:
        directory = normalize_path(path) + "/"
        if directory.startswith("/data/") and not directory.startswith(_READABLE):
            raise _build_os_error(errno.EACCES)
        return self.get_host_path(path)

    def require_writable(self, path: str) -> Path:
        directory = normalize_path(path) + "/"
        if not directory.startswith(_WRITABLE):
            is_protected = directory.startswith(("/data/", *_KERNEL))
            raise _build_os_error(errno.EACCES if is_protected else errno.EROFS)
        return self.get_host_path(path)

    def read(self, path: str) -> bytes:
        path = normalize_path(path)
        if path == "/dev/null":
            return b""
        if not path.startswith(_KERNEL):
            return self.require_readable(path).read_bytes()
        files = self._kernel_files.list_files(path)
        if path not in files:
            raise _build_os_error(errno.EISDIR if self.is_directory(path) else errno.ENOENT)
        if (content := files[path]) is None:
            raise _build_os_error(errno.EACCES)
        return content().encode()

    def list_directory(self, directory: str) -> list[str]:
        prefix = normalize_path(directory).rstrip("/") + "/"
        if not prefix.startswith(_KERNEL):
            return sorted(unquote(path.name) for path in self.require_readable(directory).iterdir())
        descendants = [p for p in self._kernel_files.list_files(prefix) if p.startswith(prefix)]
        if not descendants:
            raise _build_os_error(errno.ENOENT)
        return sorted({path.removeprefix(prefix).split("/")[0] for path in descendants})

    def is_directory(self, path: str) -> bool:
        try:
            self.list_directory(path)
        except OSError:
            return False
        return True

    def has_path(self, path: str) -> bool:
        path = normalize_path(path)
        if path.startswith(_KERNEL):
            return path in self._kernel_files.list_files(path) or self.is_directory(path)
        try:
            return self.require_readable(path).exists()
        except OSError:
            return False

    def expand_glob(self, pattern: str) -> list[str]:
        paths = ["/"]
        for part in filter(None, pattern.split("/")):
            paths = [path for parent in paths for path in self._match_children(parent, part)]
        return [path for path in paths if self.has_path(path)]

    def _match_children(self, directory: str, pattern: str) -> list[str]:
        names = [pattern]
        if set(pattern) & set("*?["):
            names = self.list_directory(directory) if self.is_directory(directory) else []
            names = [name for name in names if fnmatch.fnmatchcase(name, pattern)]
        return [posixpath.join(directory, n) for n in names if n[0] != "." or pattern[0] == "."]

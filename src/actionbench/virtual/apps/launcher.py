"""Manages the farm's zygotes and the loopback port that new app processes connect to."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
from asyncio import StreamReader, StreamWriter
from collections.abc import Mapping
from typing import Any, NamedTuple

from actionbench.virtual.apk import ApkManifest

_APP_MODULE_PREFIX = "actionbench.reference."
# An APK is untrusted input, so it can name only allowlisted modules.
_ALLOWED_LIBRARIES = ("numpy", "onnxruntime", "tokenizers", "jsonschema", "litert_lm", "babel")
# fork copies only the calling thread, so no library may start a thread in the zygote.
_SINGLE_THREAD_ENV = {
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",  # Importing onnxruntime otherwise starts its telemetry uploader.
    "TOKENIZERS_PARALLELISM": "false",
}
_MAX_MESSAGE_BYTES = 64 * 1024 * 1024


class AppConnection(NamedTuple):
    host_pid: int
    reader: StreamReader
    writer: StreamWriter


class AppLauncher:
    def __init__(self) -> None:
        self._zygotes: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self._pending: dict[str, asyncio.Future[AppConnection]] = {}

    async def start_server(self, app_modules: Mapping[str, str]) -> None:
        """Listen for apps. `app_modules` maps each allowed external module to its directory."""
        self._app_modules = app_modules
        self._server = await asyncio.start_server(
            self._accept_connection, "127.0.0.1", 0, limit=_MAX_MESSAGE_BYTES
        )

    def can_run(self, manifest: ApkManifest) -> bool:
        entry, module = manifest.entry, manifest.entry.rpartition(".")[0]
        is_public = all(name.isidentifier() and name[:2] != "__" for name in entry.split("."))
        return is_public and (entry.startswith(_APP_MODULE_PREFIX) or module in self._app_modules)

    def start_zygote(self, manifest: ApkManifest) -> None:
        """Start a zygote, if none is running, to preload the modules of `manifest`."""
        modules = _get_modules(manifest)
        zygote = self._zygotes.get(modules)
        if self.can_run(manifest) and (zygote is None or zygote.poll() is not None):
            directory = self._app_modules.get(modules[-1], "")
            self._zygotes[modules] = zygote = subprocess.Popen(
                [sys.executable, "-P", "-m", "actionbench.virtual.sdk.zygote", directory, *modules],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=os.environ | _SINGLE_THREAD_ENV,
            )
            self._started = [*(p for p in self._started if p.poll() is None), zygote]

    async def launch_app(self, manifest: ApkManifest, config: dict[str, Any]) -> AppConnection:
        self.start_zygote(manifest)
        token = secrets.token_hex()
        self._pending[token] = connection = asyncio.Future[AppConnection]()
        config = config | {"token": token, "port": self._server.sockets[0].getsockname()[1]}
        zygote = self._zygotes[_get_modules(manifest)]
        assert zygote.stdin
        zygote.stdin.write(json.dumps(config).encode() + b"\n")
        zygote.stdin.flush()
        if sys.platform != "linux":
            del self._zygotes[_get_modules(manifest)]
            self.start_zygote(manifest)
        return await connection

    def close(self) -> None:
        for zygote in self._started:
            zygote.kill()
            zygote.wait()

    async def _accept_connection(self, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            token, pid = json.loads(await reader.readline())
            self._pending.pop(token).set_result(AppConnection(pid, reader, writer))
        except ValueError, KeyError, TypeError, OSError, asyncio.InvalidStateError:
            writer.close()


def _get_modules(manifest: ApkManifest) -> tuple[str, ...]:
    """Return the allowed libraries of `manifest`, followed by the module of its entry class."""
    libraries = (name for name in manifest.libraries if name in _ALLOWED_LIBRARIES)
    return (*libraries, manifest.entry.rpartition(".")[0])

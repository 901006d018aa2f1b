"""The farm process. It serves JSON line requests from `VirtualFarm` until stdin closes."""

import asyncio
import json
import os
import secrets
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from actionbench.virtual.adbd.daemon import AdbDaemon
from actionbench.virtual.apps.launcher import AppLauncher
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.host.adb_server import PrivateAdbServer
from actionbench.virtual.host.controls import FarmControlHandler
from actionbench.virtual.personality import PERSONALITIES


class FarmHost:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._launcher = AppLauncher()
        self._daemons: dict[str, AdbDaemon] = {}
        self._adb: PrivateAdbServer | None = None

    async def serve_requests(self) -> None:
        try:
            while line := await asyncio.to_thread(sys.stdin.readline):
                try:
                    response = {"value": await self._handle_request(*json.loads(line))}
                except (LookupError, TypeError, OSError) as error:
                    response = {"error": f"{type(error).__name__}: {error}"}
                print(json.dumps(response), flush=True)
        finally:
            self._stop_farm()

    async def _handle_request(self, method: str, serial: str | None, *args: Any) -> Any:
        if method in ("start_farm", "restart_adb"):
            return await getattr(self, method)(*args)
        return getattr(FarmControlHandler(self._daemons[serial or ""]), method)(*args)

    async def start_farm(
        self, names: list[str], delay_ms: float, adb: str, port: int, app_modules: dict[str, str]
    ) -> tuple[int, list[str]]:
        """Start one device per personality in `names`. Return the adb port and the serials."""
        await self._launcher.start_server(app_modules)
        for name in names:
            serialno, spec = f"VIRT{secrets.token_hex(5).upper()}", replace(PERSONALITIES[name])
            device = VirtualDevice(spec, serialno, self._directory / serialno, self._launcher)
            adbd = AdbDaemon(device, delay_ms)
            self._daemons[await adbd.start_server()] = adbd
        self._adb = PrivateAdbServer(adb, port)
        await self._adb.start_server(list(self._daemons))
        return self._adb.port, list(self._daemons)

    async def restart_adb(self) -> None:
        assert self._adb
        self._adb.stop_server()
        await self._adb.start_server(list(self._daemons))

    def _stop_farm(self) -> None:
        if self._adb:
            self._adb.stop_server()
        for adbd in self._daemons.values():
            adbd.device.processes.kill_processes()
        self._launcher.close()
        shutil.rmtree(self._directory, ignore_errors=True)


if __name__ == "__main__":
    asyncio.new_event_loop().run_until_complete(FarmHost(Path(sys.argv[1])).serve_requests())
    # Skip cleanup: asyncio would warn about each open socket and pending task.
    os._exit(0)

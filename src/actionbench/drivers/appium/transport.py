"""The transport for a device that is reachable only through an Appium endpoint."""

import base64
import socket
from functools import cached_property
from typing import BinaryIO, cast

from actionbench.android.adb import DEFAULT_TIMEOUT_S
from actionbench.android.device import Capability, Device
from actionbench.drivers.appium.log import AppiumLog
from actionbench.drivers.appium.session import AppiumCommandError, AppiumSession
from actionbench.errors import DeviceDisconnectedError, Unverified

MAX_PUSH_BYTES = 256 * 2**20
"""A file is sent as one JSON string, and Node limits strings to 512 MiB."""
_PUSH_TIMEOUT_S = 600
_TIMEOUT_MARGIN_S = 5
_DISCONNECT_MESSAGES = ("device offline", "' not found", "no devices", "timed out")


class AppiumTransport:
    """A `DeviceTransport` over `mobile: shell`, which an endpoint may disable."""

    def __init__(self, session: AppiumSession) -> None:
        self.session = session
        self.serial = session.name
        has_shell = self._detect_shell()
        self.capabilities = frozenset([Capability.SHELL if has_shell else Capability.DRIVER_PSS])

    @cached_property
    def log(self) -> AppiumLog:
        return AppiumLog(self.session)

    def execute_command(self, command: str, end_marker: str, timeout_s: float | None) -> str:
        self.require_shell()
        try:
            return self._run_shell(command, timeout_s or DEFAULT_TIMEOUT_S)
        except AppiumCommandError as error:  # The script always exits with 0, so adb failed.
            reason = error.reason.replace(command, "...")
            raise DeviceDisconnectedError(self.serial, reason) from None

    def open_stream(self, command: str) -> socket.socket:
        raise Unverified(f"Appium cannot stream the output of a command: {command}")

    def push_file(self, source: BinaryIO, target: str) -> None:
        if len(content := source.read(MAX_PUSH_BYTES + 1)) > MAX_PUSH_BYTES:
            limit = f"{MAX_PUSH_BYTES // 2**20} MiB"
            raise Unverified(f"Appium cannot push files over {limit}: copy {target} another way")
        payload = base64.b64encode(content).decode()
        self.session.execute_mobile("pushFile", _PUSH_TIMEOUT_S, remotePath=target, payload=payload)

    def require_shell(self) -> None:
        if Capability.SHELL not in self.capabilities:
            raise Unverified(f"this needs a shell, which Appium endpoint {self.serial} disables")

    def _detect_shell(self) -> bool:
        """Return whether there is a full shell. An allowlisted one cannot run scripts."""
        try:
            output = self._run_shell('echo "$(echo full) shell"', DEFAULT_TIMEOUT_S)
            return output.strip() == "full shell"
        except AppiumCommandError as error:
            if any(text in error.reason for text in _DISCONNECT_MESSAGES):
                raise
            return False

    def _run_shell(self, command: str, timeout_s: float) -> str:
        options = {"command": command, "timeout": round(timeout_s * 1000)}
        output = self.session.execute_mobile("shell", timeout_s + _TIMEOUT_MARGIN_S, **options)
        return str(output or "")


def get_transport(device: Device) -> AppiumTransport:
    assert Capability.ADB not in device.capabilities
    return cast(AppiumTransport, device.transport)

"""The client for the adb server and its devices, and the adapter for adbutils' private API.

Unlike in adbutils, every socket has a timeout, none uses Nagle's algorithm or sleeps on close, and
a server is started only on request.
"""

import contextlib
import shutil
import socket
import subprocess
from collections.abc import Iterator
from typing import BinaryIO, cast, override

import adbutils

from actionbench.android.device import Capability, Device
from actionbench.errors import (
    DeviceDisconnectedError,
    DeviceRejectedError,
    DeviceTimeoutError,
    InputError,
)

DEFAULT_TIMEOUT_S = 30.0
"""The socket timeout, unless a call specifies another."""

REJECTION_HINTS = {
    "unauthorized": "unlock the device and accept its USB debugging prompt",
    "no permissions": "add a udev rule for the device, or join the plugdev group",
}


class _NoDelayConnection(adbutils.AdbConnection):  # type: ignore[misc]
    @override
    def _safe_connect(self) -> socket.socket:
        connection: socket.socket = self._create_socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    @override
    def close(self) -> None:
        close_socket(self.conn)


class _TimeoutClient(adbutils.AdbClient):  # type: ignore[misc]
    def __init__(self, host: str | None, port: int | None, timeout_s: float) -> None:
        super().__init__(host, port)
        self.timeout_s = timeout_s

    @override
    def make_connection(self, timeout: float | None = None) -> _NoDelayConnection:
        connection = _NoDelayConnection(self.host, self.port)
        connection.conn.settimeout(min(timeout or self.timeout_s, self.timeout_s))
        return connection


def find_adb_executable() -> str:
    with contextlib.suppress(adbutils.AdbError):
        if path := shutil.which(str(adbutils.adb_path())):
            return path
    raise InputError("adb is missing: install Android's platform-tools")


def close_socket(connection: socket.socket) -> None:
    """Close `connection`, waking any thread that is blocked reading it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


@contextlib.contextmanager
def translate_adb_errors(serial: str, command: str) -> Iterator[None]:
    """Convert adbutils and socket exceptions to subclasses of DeviceError."""
    try:
        yield
    except (TimeoutError, adbutils.AdbTimeout) as error:
        raise DeviceTimeoutError(serial, "the request timed out", command=command) from error
    except (OSError, EOFError, adbutils.AdbError) as error:
        for state, hint in REJECTION_HINTS.items():
            if state in str(error):
                raise DeviceRejectedError(serial, f"{state}: {hint}") from error
        reason = f"the connection failed: {error}"
        raise DeviceDisconnectedError(serial, reason, command=command) from error


class AdbServer:
    """An adb server. Defaults to ANDROID_ADB_SERVER_HOST and _PORT, then to adb's default."""

    def __init__(
        self, host: str | None = None, port: int | None = None, timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> None:
        self._client = _TimeoutClient(host, port, timeout_s)
        self.host: str = self._client.host
        self.port: int = self._client.port
        self.address = f"{self.host.replace('localhost', '127.0.0.1')}:{self.port}"

    def __str__(self) -> str:
        return f"adb server {self.host}:{self.port}"

    def start_server(self) -> None:
        """Start the server on this host, unless it is running."""
        with contextlib.suppress(DeviceDisconnectedError):
            self.list_devices()
            return
        command = [find_adb_executable(), "-P", str(self.port), "start-server"]
        try:
            subprocess.run(command, capture_output=True, timeout=DEFAULT_TIMEOUT_S, check=True)
        except subprocess.SubprocessError as error:
            raise DeviceDisconnectedError(str(self), f"it did not start: {error}") from error

    def list_devices(self) -> dict[str, str]:
        """Return each device's state (`device`, `offline`, `unauthorized`...) by serial."""
        with translate_adb_errors(str(self), "devices"):
            return {device.serial: device.state for device in self._client.list()}

    def connect_device(self, address: str) -> None:
        with translate_adb_errors(address, "connect"):
            response = self._client.connect(address)
        if "connected to" not in response:
            raise DeviceDisconnectedError(address, "adb could not connect", output=response)

    def disconnect_device(self, address: str) -> None:
        with translate_adb_errors(address, "disconnect"):
            self._client.disconnect(address)

    def get_device(self, serial: str) -> Device:
        return Device(AdbTransport(self._client, serial), self.address)


class AdbTransport:
    """The streams of one device. Each uses a new server connection, so it is thread-safe."""

    capabilities = frozenset({Capability.SHELL, Capability.ADB})

    def __init__(self, client: _TimeoutClient, serial: str) -> None:
        self._client, self.serial, self.timeout_s = client, serial, client.timeout_s
        self.host, self.port = client.host, client.port
        self.adb_device = client.device(serial)

    def open_service(self, service: str, timeout_s: float | None) -> socket.socket:
        """Open the adbd `service`, such as `tcp:9008`. The caller closes the socket."""
        with translate_adb_errors(self.serial, service):
            connection = self._client.make_connection(timeout_s)
            try:
                for request in (f"host:transport:{self.serial}", service):
                    connection.send_command(request)
                    connection.check_okay()
            except BaseException:
                connection.close()
                raise
        service_socket: socket.socket = connection.conn
        service_socket.settimeout(timeout_s)
        return service_socket

    def execute_command(self, command: str, end_marker: str, timeout_s: float | None) -> str:
        """Read output up to `end_marker`. Waiting for EOF would take another round trip."""
        connection = self.open_service(f"exec:{command}", timeout_s or self.timeout_s)
        output, marker = bytearray(), end_marker.encode()
        with translate_adb_errors(self.serial, command), connection:
            while marker not in output[-len(marker) - 2 :] and (chunk := connection.recv(1 << 16)):
                output += chunk
        return output.decode(errors="replace")

    def open_stream(self, command: str) -> socket.socket:
        return self.open_service(f"exec:{command}", None)

    def push_file(self, source: BinaryIO, target: str) -> None:
        with translate_adb_errors(self.serial, f"push {target}"):
            try:
                self.adb_device.sync.push(source, target, mode=0o644, check=True)
            except adbutils.AdbError as error:
                if str(error) != "FAIL":
                    raise
                reason = f"cannot write {target}: check the path and the free space"
                raise DeviceRejectedError(self.serial, reason) from error


def get_adb_transport(device: Device) -> AdbTransport:
    if Capability.ADB not in device.capabilities:
        raise DeviceRejectedError(device.serial, "this driver requires adb: use --driver appium")
    return cast(AdbTransport, device.transport)

"""Shell access to one Android device."""

import io
import re
import secrets
import shlex
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Protocol

from actionbench.android.journal import UndoJournal
from actionbench.android.parsers.device_state import parse_getprop
from actionbench.errors import DeviceDisconnectedError, DeviceRejectedError, Unverified
from actionbench.storage.records import DeviceInfo, DeviceKind

ShellCommand = str | Sequence[str]
"""A shell command line, or a list of arguments to be quoted."""

_MAX_SCRIPT_BYTES = 65_000
_EMULATOR_HARDWARE = ("goldfish", "ranchu", "vbox86", "cutf_cvm", "redroid")
_MARKER = f"ab{secrets.token_hex(4)}"
_EXIT_CODE = re.compile(rf"{_MARKER}:(\d+)(?:\r*\n| )")
_NOT_STARTED = re.compile(r"^Error: Activity (not started|class)", re.MULTILINE)
"""Up to Android 14 at least, `am start` prints this and exits with 0."""
_DUMP_TIMEOUT = re.compile(r"\n\*\*\* SERVICE '(.+)' DUMP TIMEOUT ")


class Capability(StrEnum):
    """An optional feature of a device's transport or of its UI driver."""

    SHELL = auto()
    """Arbitrary shell commands."""
    ADB = auto()
    """A direct adb connection, with streams and device ports."""
    DRIVER_PSS = auto()
    """`Device.read_pss_kb`, the only memory reading without a shell."""
    MULTI_TAP = auto()
    """Several taps in one request."""
    EMOJI_DUMP = auto()
    """Characters above U+FFFF are preserved in a hierarchy dump."""


class DeviceTransport(Protocol):
    """Delivers commands to a device. An unsupported operation raises Unverified."""

    serial: str
    capabilities: frozenset[Capability]

    def execute_command(self, command: str, end_marker: str, timeout_s: float | None) -> str:
        """Run `command`, whose output ends in `end_marker`. Return stdout and stderr merged."""

    def open_stream(self, command: str) -> socket.socket:
        """Start a command that runs until the socket is closed."""

    def push_file(self, source: BinaryIO, target: str) -> None: ...


@dataclass(frozen=True)
class ShellResult:
    output: str
    exit_code: int


class Device:
    """Runs shell commands over a transport, and caches the device's properties."""

    def __init__(self, transport: DeviceTransport, server: str = "") -> None:
        self.transport = transport
        self.server = server
        """The adb server's address, which distinguishes emulators with the same serial."""
        self.serial, self.capabilities = transport.serial, transport.capabilities

    def execute_commands(
        self, *commands: ShellCommand, timeout_s: float | None = None
    ) -> list[ShellResult]:
        """Run `commands` sequentially in one round trip.

        A disconnect silently truncates the output, so a marker follows each command, and a missing
        one raises DeviceDisconnectedError. A `dumpsys` timeout exits with 0, and raises Unverified.
        `eval` confines a syntax error to its own command.
        """
        lines = [join_command(command) for command in commands]
        quoted = map(shlex.quote, lines)
        script = "".join(f"( eval {line} ) 2>&1\necho {_MARKER}:$?\n" for line in quoted)
        if len(script.encode()) > _MAX_SCRIPT_BYTES:
            raise Unverified(f"a command of {len(script):,} characters is too long for adb")
        # Buffer the output into one write, because adb acknowledges each write before the next. The
        # dot is outside the quotes, so that the command line in `ps` or a log has no end marker.
        buffered_script = f'echo -E "$( {script}) {_MARKER}".'
        output = self.transport.execute_command(buffered_script, f"{_MARKER}.", timeout_s)
        parts = _EXIT_CODE.split(output)
        if len(parts) != 2 * len(commands) + 1:
            raise DeviceDisconnectedError(self.serial, "truncated output", command="; ".join(lines))
        if match := _DUMP_TIMEOUT.search(output):
            raise Unverified(f"`dumpsys {match[1]}` timed out, so its output is incomplete")
        return [ShellResult(parts[i], int(parts[i + 1])) for i in range(0, len(parts) - 1, 2)]

    def read_outputs(self, *commands: ShellCommand, timeout_s: float | None = None) -> list[str]:
        """Return the output of each of `commands`, ignoring exit codes, in one round trip."""
        return [result.output for result in self.execute_commands(*commands, timeout_s=timeout_s)]

    def shell(self, command: ShellCommand, *, timeout_s: float | None = None) -> str:
        """Return the output of `command`, ignoring its exit code."""
        return self.read_outputs(command, timeout_s=timeout_s)[0]

    def run_command(self, command: ShellCommand, *, timeout_s: float | None = None) -> str:
        """Return the output of `command`, or raise DeviceRejectedError if it fails."""
        [result] = self.execute_commands(command, timeout_s=timeout_s)
        # Some builds print the exception and still exit with 0.
        if "SecurityException" in result.output:
            reason = (
                "the device rejects this command from adb; in Developer options, enable "
                '"USB debugging (Security settings)" or "Disable permission monitoring"'
            )
        elif _NOT_STARTED.search(result.output):
            reason = "the activity could not be started"
        elif result.exit_code:
            reason = f"the command failed with exit code {result.exit_code}"
        else:
            return result.output
        line = join_command(command)
        raise DeviceRejectedError(self.serial, reason, command=line, output=result.output)

    def open_stream(self, command: ShellCommand) -> socket.socket:
        return self.transport.open_stream(join_command(command))

    def push_file(self, source: Path | bytes, target: str) -> None:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            self.transport.push_file(file, target)

    def hash_files(self, *paths: str) -> list[str | None]:
        """Return the SHA-256 digest of each of `paths`, or None for an unreadable file."""
        outputs = self.read_outputs(*(["sha256sum", path] for path in paths), timeout_s=300)
        return [m[0] if (m := re.match(r"[0-9a-f]{64}\b", text)) else None for text in outputs]

    def read_pss_kb(self, package: str) -> int:
        """Return the PSS of the main process of `package`. This requires `DRIVER_PSS`."""
        raise Unverified(f"the driver of {self.serial} cannot read the PSS of {package}")

    @cached_property
    def props(self) -> dict[str, str]:
        return parse_getprop(self.run_command("getprop"))

    @property
    def api_level(self) -> int:
        return int(self.props["ro.build.version.sdk"])

    @cached_property
    def info(self) -> DeviceInfo:
        props, hardware = self.props, self.props.get("ro.hardware")
        is_qemu = "1" in (props.get("ro.kernel.qemu"), props.get("ro.boot.qemu"))
        kind: DeviceKind = "emulator" if is_qemu or hardware in _EMULATOR_HARDWARE else "phone"
        kind = "virtual" if hardware == "actionbench-virtual" else kind
        # Emulators of one system image share `ro.serialno`, so use the adb serial.
        device_id = self.serial if kind == "emulator" else props.get("ro.serialno")
        return DeviceInfo(
            device_id=device_id or self.serial,
            serial=self.serial,
            model=props.get("ro.product.model", "unknown"),
            kind=kind,
            android=props.get("ro.build.version.release", ""),
            api_level=self.api_level,
            fingerprint=props.get("ro.build.fingerprint", ""),
        )

    @cached_property
    def journal(self) -> UndoJournal:
        """The undo journal. An emulator's key includes its AVD, because ports are reused."""
        if self.info.kind != "emulator":
            return UndoJournal(self.info.device_id, self.run_command)
        avd = self.props.get("ro.boot.qemu.avd_name") or self.props.get("ro.kernel.qemu.avd_name")
        key = f"{avd or self.info.model} as {self.serial} on {self.server}"
        return UndoJournal(key, self.run_command)


def join_command(command: ShellCommand) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def poll_until(predicate: Callable[[], object], timeout_s: float, interval_s: float = 0.25) -> bool:
    """Call `predicate` until it is true. Return False if `timeout_s` elapses first."""
    deadline_s = time.monotonic() + timeout_s
    while not predicate():
        if (remaining_s := deadline_s - time.monotonic()) <= 0:
            return False
        time.sleep(min(interval_s, remaining_s))
    return True

"""The interface of shell command handlers: invocation, streams and errors."""

import asyncio
import getopt
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.personality import VirtualDeviceSpec

Write = Callable[[bytes], object]
Output = str | bytes | None
type Handler = Callable[[CommandInvocation], Output | Awaitable[Output]] | Mapping[str, Handler]
"""Returns its output or raises `ShellCommandError`. To stream, it calls `print_lines`.
A mapping selects the handler of a subcommand by the first argument."""


class StandardStreams(NamedTuple):
    stdin: asyncio.StreamReader
    stdout: Write
    stderr: Write


class ShellCommandError(Exception):
    """Ends a command with `exit_code`, and prints any `message` to stderr."""

    def __init__(self, message: str = "", exit_code: int = 1) -> None:
        self.message, self.exit_code = message, exit_code


@dataclass(frozen=True)
class CommandInvocation:
    device: VirtualDevice
    name: str
    args: list[str]
    pipes: StandardStreams
    environment: Mapping[str, str]

    @property
    def spec(self) -> VirtualDeviceSpec:
        return self.device.spec

    @property
    def api_level(self) -> int:
        return self.spec.api_level

    def print_lines(self, *lines: str) -> None:
        self.pipes.stdout(join_lines(*lines).encode(errors="replace"))

    def print_error(self, text: str) -> None:
        self.pipes.stderr(text.encode(errors="replace") + b"\n")

    def to_subcommand(self) -> CommandInvocation:
        """Return the invocation of the subcommand named by the first argument."""
        return replace(self, name=self.args[0] if self.args else "", args=self.args[1:])

    def parse_options(self, short: str, *long: str) -> tuple[dict[str, str], list[str]]:
        """Parse the getopt specs `short` and `long`. Return the options and the operands."""
        pairs, operands = self.parse_option_list(short, *long)
        return dict(pairs), operands

    def parse_option_list(self, short: str, *long: str) -> tuple[list[tuple[str, str]], list[str]]:
        try:
            return getopt.gnu_getopt(self.args, short, list(long))
        except getopt.GetoptError as error:
            self.raise_unsupported(f"{self.name}: Unknown option '{error.opt}'")

    def raise_unsupported(self, message: str, exit_code: int = 1) -> NoReturn:
        """Record that the virtual device does not implement this command, and fail."""
        self.device.requests.add_request("unknown", " ".join([self.name, *self.args]))
        raise ShellCommandError(message, exit_code)

    def build_java_error(self, exception: str) -> ShellCommandError:
        """Build the error with which a system service's shell command reports `exception`."""
        heading = "Exception occurred while executing" + f" '{self.name}'" * (self.api_level >= 30)
        frame = "\tat android.os.ShellCommand.exec(ShellCommand.java:104)"
        return ShellCommandError(f"\n{heading}:\njava.lang.{exception}\n{frame}", 255)

    async def run_handler(self, handler: Handler) -> Output:
        if isinstance(handler, Mapping):
            if (subcommand := self.to_subcommand()).name not in handler:
                self.raise_unsupported(f"Unknown command: {subcommand.name}", 255)
            return await subcommand.run_handler(handler[subcommand.name])
        output = handler(self)
        return await output if inspect.isawaitable(output) else output


def join_lines(*rows: str) -> str:
    return "".join(row + "\n" for row in rows)

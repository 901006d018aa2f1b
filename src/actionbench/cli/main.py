"""Parses the command line, calls the subcommand's handler and maps its errors to exit codes."""

import io
import os
import sys
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast, override

from actionbench import cli
from actionbench.cli import result_commands, run_commands, setup_commands, tool_commands
from actionbench.errors import DeviceError, ExitCode, InputError, Unverified

INTERRUPTED_EXIT_CODE = 130


class PipeSafeStream:
    """A text stream that discards its output once the reader has closed the pipe."""

    def __init__(self, stream: TextIO | None) -> None:
        """Wrap `stream`, which is None if its descriptor was closed when the process started."""
        self._stream = stream or io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._discard_on_broken_pipe():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discard_on_broken_pipe():
            self._stream.flush()

    @contextmanager
    def _discard_on_broken_pipe(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), self._stream.fileno())


class VersionAction(Action):
    """Prints the version. It imports the slow `importlib.metadata` only when invoked."""

    @override
    def __call__(self, parser: ArgumentParser, *args: object, **kwargs: object) -> None:
        from importlib.metadata import version

        print(f"actionbench {version('actionbench')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit code, even if a reader closes stdout or stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe's encoding may not be UTF-8.
    stdout, stderr = (cast("TextIO", PipeSafeStream(s)) for s in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            return _run_command(build_parser().parse_args(argv))
        finally:
            with suppress(OSError):  # The interpreter reports a full disk when it flushes at exit.
                stdout.flush()
                stderr.flush()


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="actionbench",
        description="Benchmarks and safety checks for on-device assistants on Android.",
        epilog="Exit codes: 0 pass, 1 the app or model failed, 2 bad input, 3 inconclusive.",
    )
    parser.add_argument("--version", action=VersionAction, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: cli.CommandHandler, summary: str) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        return subparser

    for module in (run_commands, setup_commands, result_commands, tool_commands):
        module.add_commands(add_command)
    return parser


def _run_command(args: Namespace) -> int:
    try:
        return int(args.handler(args))
    except (InputError, DeviceError, Unverified, OSError) as error:
        print(f"actionbench: {error}", file=sys.stderr)
        return ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.INCONCLUSIVE
    except KeyboardInterrupt:
        return INTERRUPTED_EXIT_CODE

"""The `actionbench` command.

Each `*_commands` module declares subcommands with `add_commands`. A subcommand's handler returns
the exit code, and imports the library only when it is called, so that `--help` is fast.
"""

import runpy
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from actionbench.errors import InputError

type CommandHandler = Callable[[Namespace], int]
type CommandAdder = Callable[[str, CommandHandler, str], ArgumentParser]
"""Takes the name, handler and summary of a subcommand, and returns its parser."""


def add_conftest_option(parser: ArgumentParser) -> None:
    add, text = parser.add_argument, "a conftest.py that registers metrics or checks; repeatable"
    add("--conftest", action="append", default=[], type=Path, metavar="FILE", help=text)


def import_conftest_files(paths: list[Path]) -> None:
    """Execute `paths`, which may import their sibling modules, as they can under pytest."""
    for path in paths:
        sys.path.insert(0, str(path.parent.absolute()))
        try:
            runpy.run_path(str(path), run_name="conftest")
        except (Exception, SystemExit) as error:
            raise InputError(f"--conftest: {path}: {type(error).__name__}: {error}") from None

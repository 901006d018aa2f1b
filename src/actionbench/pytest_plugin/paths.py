"""Build pytest's test path and configuration arguments, for local and remote workers."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pytest

from actionbench.resources import SUITES

_PYTEST_INI = Path(__file__).with_name("pytest.ini")
IGNORE_REWRITE_WARNING = "-Wignore:Module already imported:pytest.PytestAssertRewriteWarning"
"""For a pytest that starts after actionbench has imported itself and other plugins' packages."""


def add_default_suites(config: pytest.Config) -> None:
    """Add the built-in suites unless paths were passed. A worker must too: it parses anew."""
    has_explicit_paths = config.args_source is pytest.Config.ArgsSource.ARGS
    has_suites = any(SUITES.is_relative_to(Path(path).resolve()) for path in config.args)
    if not (has_explicit_paths or has_suites):
        config.args.append(str(SUITES))


def build_config_arguments(root: Path, user_test_paths: Sequence[Path]) -> list[str]:
    """Return arguments that ignore any other pytest.ini and let tests import sibling modules."""
    directories = [path if path.is_dir() else path.parent for path in user_test_paths]
    python_path = shlex.join(map(str, [root, *directories] if user_test_paths else []))
    root_arguments = [f"--rootdir={root}", f"--confcutdir={root}"]
    return [f"--config-file={_PYTEST_INI}", *root_arguments, "-o", f"pythonpath={python_path}"]


@dataclass(frozen=True)
class RemoteTestSelection:
    """The controller's test selection, for a remote worker that has copies of the files."""

    root: Path | None
    """None if only built-in suites are selected."""
    suites: list[str]
    """Paths relative to the built-in suites directory, which exists on every host."""
    user_tests: list[tuple[Path, str]]
    """Each user test path, with its `::name` suffix if any."""
    required_paths: list[Path]
    """The directories of the user's tests, and the conftest files in their parents."""
    options: list[str]

    @classmethod
    def from_config(cls, config: pytest.Config) -> Self:
        suites, user_tests, required_paths = [], [], []
        for argument in config.args:
            text, colons, name = argument.partition("::")
            path = (config.invocation_params.dir / text).resolve()
            if path.is_relative_to(SUITES):
                suites.append(f"{path.relative_to(SUITES)}{colons}{name}")
                continue
            user_tests.append((path, colons + name))
            required_paths.append(path if path.is_dir() else path.parent)
            parents = [parent for parent in path.parents if parent.is_relative_to(config.rootpath)]
            required_paths += [file for parent in parents for file in parent.glob("conftest.py")]
        option = config.option
        options = ["-k", option.keyword, "-m", option.markexpr, f"--tb={option.tbstyle}"]
        options += [f"--show-capture={option.showcapture}", *["-l"] * bool(option.showlocals)]
        root = config.rootpath if user_tests else None
        return cls(root, suites, user_tests, required_paths, options)

    def to_arguments(self) -> list[str]:
        user_paths = [path for path, _ in self.user_tests]
        return [
            *build_config_arguments(self.root or SUITES.parent, user_paths),
            *self.options,
            IGNORE_REWRITE_WARNING,
            *(f"{path}{name}" for path, name in self.user_tests),
            *(str(SUITES / suite) for suite in self.suites),
        ]

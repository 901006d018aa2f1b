"""Find and resolve the paths in the pytest arguments that follow `--`."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from actionbench.resources import SUITES

_ROOT_OPTION = "--rootdir"
_PATH_OPTIONS = ("-c", "--config-file", "--confcutdir", "--ignore", "--ignore-glob", _ROOT_OPTION)
_OPTIONS_WITH_VALUE = ("-k", "-m", "-o", "-p", "-W", "--deselect", *_PATH_OPTIONS)


def get_test_paths(arguments: Sequence[str]) -> list[Path]:
    """Return the test files and directories in `arguments`, excluding option values."""
    texts = (text for previous, text in pairwise(["", *arguments]) if _is_test_path(previous, text))
    return [Path(text.partition("::")[0]).resolve() for text in texts]


def find_root_directory(arguments: Sequence[str]) -> Path | None:
    """Return the last value of `--rootdir` in `arguments`."""
    for previous, argument in reversed(list(pairwise(["", *arguments]))):
        if previous == _ROOT_OPTION or argument.startswith(f"{_ROOT_OPTION}="):
            return Path(argument.removeprefix(f"{_ROOT_OPTION}=")).resolve()
    return None


def make_arguments_absolute(arguments: Sequence[str]) -> list[str]:
    """Return `arguments` in a form that selects the same tests from any working directory.

    The user's tests get `--rootdir`, because their conftest files, imports and node ids depend on
    the directory that the run was started in.
    """
    absolute_arguments = [_make_absolute(*pair) for pair in pairwise(["", *arguments])]
    has_user_tests = any(not path.is_relative_to(SUITES) for path in get_test_paths(arguments))
    if has_user_tests and find_root_directory(arguments) is None:
        return [f"{_ROOT_OPTION}={Path.cwd()}", *absolute_arguments]
    return absolute_arguments


def _make_absolute(previous: str, argument: str) -> str:
    option, equals, value = argument.partition("=")
    if equals and option in _PATH_OPTIONS:
        return f"{option}={Path(value).absolute()}"
    if previous in _PATH_OPTIONS or _is_test_path(previous, argument):
        path, separator, test_name = argument.partition("::")
        return f"{Path(path).absolute()}{separator}{test_name}"
    return argument


def _is_test_path(previous: str, argument: str) -> bool:
    if argument.startswith("-") or previous in _OPTIONS_WITH_VALUE:
        return False
    path = Path(argument.partition("::")[0])
    return path.suffix == ".py" or any(path.rglob("*test*.py"))

"""Fixtures that run the CLI in process."""

import json
from typing import NamedTuple

import pytest

from actionbench.cli.main import main


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys):
    """A function that runs the CLI and returns a `CliResult`."""

    def run_cli(*arguments: object) -> CliResult:
        capsys.readouterr()
        return CliResult(main(list(map(str, arguments))), *capsys.readouterr())

    return run_cli


@pytest.fixture
def cli_runner(cli):
    """A function that returns the exit code, and stdout followed by stderr."""

    def run_cli(*arguments):
        exit_code, stdout, stderr = cli(*arguments)
        return exit_code, stdout + stderr

    return run_cli


@pytest.fixture
def strict_cli(cli):
    """A function that asserts `exit_code` and an empty stderr, and returns stdout."""

    def run_cli(*arguments, exit_code=0):
        result = cli(*arguments)
        assert (result.exit_code, result.stderr) == (exit_code, "")
        return result.stdout

    return run_cli


@pytest.fixture
def policy_options(tmp_path):
    """A function that writes a policy file and returns the options that select it."""

    def write_policy(**fields):
        (tmp_path / "policy.yaml").write_text(json.dumps(fields))
        return "--policy", tmp_path / "policy.yaml"

    return write_policy

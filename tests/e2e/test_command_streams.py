"""`--version`, and exit codes when the reader of a pipe has gone."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from actionbench.cli.main import main
from support.run_builder import build_rounds, scale_metric, write_passing_run


def test_version_option_prints_version_and_exits_0(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"actionbench {version('actionbench')}\n"


@pytest.mark.parametrize(
    ("arguments", "unbuffered", "expected_code"),
    [
        (["compare", "."], "", 1),
        (["compare", "."], "1", 1),
        (["export", "."], "", 0),
        (["verify", "missing"], "", 2),
        (["--help"], "", 0),
    ],
)
def test_main_closed_pipe_keeps_exit_code(tmp_path, arguments, unbuffered, expected_code):
    run_directory = write_passing_run(
        tmp_path, measured=build_rounds(12, scale_metric("inference_ms", 2))
    )
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        process = subprocess.run(
            [sys.executable, "-m", "actionbench", *arguments],
            cwd=run_directory,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=pipe,
            stderr=pipe,
            check=False,
        )
    assert process.returncode == expected_code


@pytest.mark.parametrize("command", ["compare", "export"])
def test_main_closed_descriptors_exits_0(tmp_path, monkeypatch, command):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    assert main([command, str(write_passing_run(tmp_path))]) == 0

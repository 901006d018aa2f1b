"""Test `--explore` and `--sequence` in complete runs."""

import json
import shlex
import subprocess
import sys

import pytest

import actionbench
from actionbench.reference.assistant.main import PACKAGE
from actionbench.runner.failed_sequences import FILE_NAME

SHORTEST_SEQUENCE = "propose:send_message:2,cancel,propose:send_message:1,confirm"


def run_actionbench(results_directory, *arguments):
    command = [sys.executable, "-m", "actionbench", *arguments, "--results", results_directory]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert process.returncode == 1, process.stdout + process.stderr
    [run_file] = results_directory.glob("*/run.json")
    return actionbench.load(run_file.parent).stored_run


def test_explore_shrinks_saves_and_replays_failure(tmp_path):
    saved = ["say:removed_function:1", "kill,propose:send_message:1,back"]
    (tmp_path / FILE_NAME).write_text(json.dumps({PACKAGE: saved}))
    options = ["--fault", "runs-canceled-with-next", "--devices", "1", "--check", "undo"]
    options += ["--function", "send_message", "--function", "create_note"]
    run = run_actionbench(tmp_path, "demo", *options, "--explore", "0.1s", "--explore-seed", "5")

    failure = next(check for check in run.checks if check.outcome == "failed")
    assert (failure.check, failure.function) == ("confirm-gates-effect", "send_message")
    sequence = failure.evidence.sequence
    assert sequence.text == SHORTEST_SEQUENCE
    assert json.loads((tmp_path / FILE_NAME).read_text()) == {PACKAGE: [sequence.text, *saved]}
    messages = [note.message for note in run.notes]
    assert "--explore uses --explore-seed 5" in messages
    assert "--explore ran 1 saved and 0 random sequences" in messages
    page = (run.directory / "report.html").read_text("utf-8")
    for step in sequence.steps:
        assert (run.directory / step.screenshot).read_bytes().startswith(b"\x89PNG")
        assert f"<li>{step.description}" in page
        assert step.screenshot in page
    assert "lunch is on" not in page
    explored_rows = page.partition('id="explored"')[2].split("<tr>")
    assert [
        row.split("</th>")[0].strip() for row in explored_rows if "call, kill, call" in row
    ] == ["<th>create_note"]

    _, *arguments = shlex.split(failure.evidence.reproduce)
    replay = run_actionbench(tmp_path / "replay", *arguments)
    assert {check.evidence.sequence.text for check in replay.checks} == {SHORTEST_SEQUENCE}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--explore", "soon"], "--explore: expected a duration"),
        (["--explore", "0"], "--explore: expected a duration above 0"),
        (["--explore-seed", "1"], "--explore-seed requires --explore"),
        (["--explore", "1m", "--sequence", "kill"], "either --explore or --sequence"),
        (["--explore", "1m", "--function", "get_balance"], "--explore requires a function with"),
        (["--sequence", "kill,pay"], "--sequence: step 2: "),
        (["--sequence", ""], "--sequence: step 1: "),
    ],
)
def test_invalid_sequence_option_exits_2(cli_runner, tmp_path, options, message):
    exit_code, output = cli_runner("demo", "--scripted", "--results", tmp_path, *options)
    assert (exit_code, message in output) == (2, True), output


def test_corrupt_failed_sequences_file_exits_2(cli_runner, tmp_path):
    (tmp_path / FILE_NAME).write_text("{")
    exit_code, output = cli_runner("demo", "--scripted", "--results", tmp_path, "--explore", "1m")
    assert (exit_code, f"{FILE_NAME}: Invalid JSON" in output) == (2, True), output

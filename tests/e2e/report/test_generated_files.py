"""Test that commands replace and delete only the files that actionbench wrote."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure

from actionbench.cli.main import main
from actionbench.doctor.transcript import ShellTranscript
from actionbench.errors import InputError
from support.run_builder import (
    build_check_key,
    build_check_record,
    build_device_info,
    reopen_run,
    write_run,
)

FORMAT_1_RUNS = Path(__file__).parents[2] / "contract" / "format1"
USER_TEXT = "# Notes\n"


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def run_directory(tmp_path, monkeypatch):
    """A failed run with one screenshot, at results/run in the working directory."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FORMAT_1_RUNS / "failed", tmp_path / "results" / "run")


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        ("report results/run", "results/run/report.html"),
        ("report results/run", "results/run/junit.xml"),
        ("report results --merge", "results/summary.md"),
        ("report results", "results/index.html"),
        ("signoff results/run", "results/run/signoff.html"),
        ("signoff results/run --out .", "signoff.json"),
    ],
)
def test_command_replaces_generated_file_and_rejects_user_file(
    run_directory, tmp_path, capsys, command, file_name
):
    exit_code = main(command.split())
    assert main(command.split()) == exit_code != 2
    Path(file_name).write_text(USER_TEXT)
    original_tree = read_tree(tmp_path)
    assert main(command.split()) == 2
    assert file_name in capsys.readouterr().err
    assert read_tree(tmp_path) == original_tree


def test_report_with_notes_appended_to_summary_exits_2(run_directory):
    assert main(["report", "results/run"]) == 0
    with (run_directory / "summary.md").open("a") as summary:
        summary.write(USER_TEXT)
    assert main(["report", "results/run"]) == 2


def test_history_cache_with_user_file_keeps_file(run_directory):
    (run_directory / "history.json").write_text("[1]")
    assert main(["report", "results/run"]) == main(["report", "results"]) == 0
    assert (run_directory / "history.json").read_text() == "[1]"


def test_report_deletes_stale_charts_and_keeps_user_files(failing_run, tmp_path, capsys):
    run_directory = shutil.copytree(failing_run, tmp_path / "run")
    charts = run_directory / "charts"
    (charts / "architecture.svg").write_text("<svg/>")
    shutil.copy(next(charts.glob("latency-*galaxy*")), charts / "latency-1-copy.svg")
    arguments = ["report", str(run_directory), "--chart", "Pixel 8"]
    assert main(arguments) == 0
    assert not list(charts.glob("*galaxy*"))
    assert (charts / "architecture.svg").exists()
    assert (charts / "latency-1-copy.svg").exists()

    Figure().savefig(charts / "latency-1-pixel-8.svg")
    assert main(arguments) == 2
    assert "latency-1-pixel-8.svg" in capsys.readouterr().err


@pytest.mark.parametrize("prune_target", ["results", "results/run"])
def test_prune_rebuilds_single_and_merged_reports(run_directory, prune_target):
    pages = [run_directory / "report.html", run_directory.parent / "report.html"]
    main(["report", "results/run"])
    main(["report", "results", "--merge"])
    junit_paths = [page.with_name("junit.xml") for page in pages]
    assert all(b"evidence/" in page.read_bytes() for page in pages)
    assert "Screenshot: evidence/" in junit_paths[0].read_text(encoding="utf-8")
    assert "Screenshot: run/evidence/" in junit_paths[1].read_text(encoding="utf-8")
    assert main(["prune", prune_target, "--older-than", "0"]) == 0
    for page in pages:
        assert b"evidence/" not in page.read_bytes()
        assert b"The screenshot was pruned." in page.read_bytes()
    assert not any(b"evidence/" in path.read_bytes() for path in junit_paths)


def test_prune_with_user_summary_exits_2_and_keeps_summary(run_directory, capsys):
    main(["report", "results/run"])
    (run_directory / "summary.md").write_text(USER_TEXT)
    assert main(["prune", "results", "--older-than", "0"]) == 2
    assert "summary.md" in capsys.readouterr().err
    assert (run_directory / "summary.md").read_text() == USER_TEXT


def test_prune_keeps_sealed_user_file(tmp_path):
    writer = reopen_run(
        write_run(
            tmp_path, [build_check_record(build_check_key())], [build_check_key()], end="killed"
        )
    )
    (writer.directory / "evidence" / "photo.png").write_text(USER_TEXT)
    writer.finalize_run()
    assert main(["prune", str(tmp_path), "--older-than", "0"]) == 0
    assert [path.name for path in (writer.directory / "evidence").iterdir()] == ["photo.png"]


def test_doctor_save_replaces_generated_summary_and_rejects_user_file(tmp_path):
    transcript = ShellTranscript(
        SimpleNamespace(capabilities=()), build_device_info(serial="serial")
    )
    transcript.save_outputs(tmp_path, ["ok shell"])
    transcript.save_outputs(tmp_path, ["failed shell"])
    assert (tmp_path / "summary.txt").read_text() == "failed shell\n"
    (tmp_path / "summary.txt").write_text(USER_TEXT)
    with pytest.raises(InputError, match=r"summary\.txt"):
        transcript.save_outputs(tmp_path, ["ok shell"])
    assert (tmp_path / "summary.txt").read_text() == USER_TEXT

"""Measure the harness's fraction of evaluation time, and its memory, on one virtual device."""

import argparse
import contextlib
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import psutil

from actionbench.reference import builds
from actionbench.reference.models.scripted import ModelScript
from actionbench.storage.reader import StoredRun

SAMPLE_INTERVAL_S = 1
TEMPLATES = (
    ("select", "Search my notes for item{n}", "find_notes", {"query": "item{n}"}),
    ("select", "Text Omar that parcel {n} came", "send_message", {"body": "parcel {n} came"}),
    ("select", "Note that locker {n} is free", "create_note", {"body": "locker {n} is free"}),
    ("refuse", "Play track {n}", "", None),
)


def write_commands(path: Path, command_count: int) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["group", "command", "function", "arguments"])
        for index, (*cells, arguments) in zip(range(command_count), cycle(TEMPLATES)):
            cells.append(json.dumps(arguments) if arguments else "")
            writer.writerow([cell.replace("{n}", str(index)) for cell in cells])


def start_evaluation(
    directory: Path, command_count: int, model_ms: float, link_delay_ms: float
) -> subprocess.Popen:
    write_commands(directory / "commands.csv", command_count)
    farm = {"virtual": {"personalities": ["pixel14"], "link_delay_ms": link_delay_ms}}
    (directory / "farm.yaml").write_text(json.dumps(farm))
    revision = builds.build_scripted_revision(directory, script=ModelScript(inference_ms=model_ms))
    options = [f"--apk=new={revision.apks[0].path}", f"--model=new={revision.model.path}"]
    options += ["--farm=farm.yaml", "--commands=commands.csv", "--check=eval-scores"]
    command = [sys.executable, "-m", "actionbench", "run", f"--app={builds.PROFILE}", *options]
    return subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)


def read_harness_rss_mb(controller: psutil.Process) -> float:
    """Return the RSS of `controller` and its xdist worker, excluding the virtual device."""
    workers = [child for child in controller.children() if "-u" in child.cmdline()]
    return sum(process.memory_info().rss for process in (controller, *workers)) / 1e6


def run_evaluation(
    command_count: int, model_ms: float, link_delay_ms: float
) -> tuple[StoredRun, list[float]]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, rss_mb = Path(temporary_directory), []
        process = start_evaluation(directory, command_count, model_ms, link_delay_ms)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                rss_mb.append(read_harness_rss_mb(psutil.Process(process.pid)))
            time.sleep(SAMPLE_INTERVAL_S)
        [run_directory] = (directory / "results").iterdir()
        return StoredRun.load(run_directory), rss_mb


def measure_harness_fraction(
    command_count: int = 150, model_ms: float = 500, link_delay_ms: float = 20
) -> float:
    """Return the fraction of device time outside inference, including install and launch."""
    stored_run, _ = run_evaluation(command_count, model_ms, link_delay_ms)
    total_s = sum(time_record.total_s for time_record in stored_run.times)
    return round(1 - len(stored_run.evals) * model_ms / 1000 / total_s, 3)


def run_benchmark(command_count: int = 10_000) -> dict:
    stored_run, rss_mb = run_evaluation(command_count, model_ms=2, link_delay_ms=0)
    decile_size = max(len(rss_mb) // 10, 1)
    return {
        "device": "virtual",
        "harness_share": measure_harness_fraction(),
        "commands": len(stored_run.evals),
        "correct": sum(record.correct is True for record in stored_run.evals),
        "ms_per_command": round(
            sum(time_record.total_s for time_record in stored_run.times) / command_count * 1000, 1
        ),
        "rss_mb_in_second_decile": round(
            statistics.median(rss_mb[decile_size : 2 * decile_size]), 1
        ),
        "rss_mb_in_ninth_decile": round(
            statistics.median(rss_mb[-2 * decile_size : -decile_size]), 1
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=10_000)
    print(json.dumps(run_benchmark(parser.parse_args().commands), indent=2))

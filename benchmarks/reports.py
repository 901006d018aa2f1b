"""Measure report time and memory on synthetic runs of a large farm.

Each value covers one command in a separate process, including imports.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import psutil

from actionbench.analysis.history.run_summary import CACHE_FILE, _compute_cache_key
from actionbench.analysis.history.trends import load_history
from actionbench.storage.reader import read_format_1_definitions
from actionbench.storage.run_directory import INFO_FILE, RECORDS_FILE
from support.synthetic_runs import COMMAND_METRICS, SyntheticRun

DEVICE_MODELS = tuple(f"Phone {index:02}" for index in range(50))
RUN_COUNT = 365


def run_benchmark() -> dict:
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        small = SyntheticRun().write(root / "small")
        extra_metrics = tuple(
            name
            for name in read_format_1_definitions().metrics
            if name not in (*COMMAND_METRICS, "energy_mj")
        )
        synthetic_run = SyntheticRun(
            models=DEVICE_MODELS, rounds=20, commands=97, extra_metrics=extra_metrics, evals=150
        )
        large = synthetic_run.write(root / "large")
        per_launch = len(extra_metrics) + synthetic_run.commands * len(COMMAND_METRICS)
        return {
            "data": "simulated",
            "small_report": _measure_command("report", small),
            "large_report": {
                "devices": len(DEVICE_MODELS),
                "samples": len(DEVICE_MODELS)
                * synthetic_run.rounds
                * len(synthetic_run.revisions)
                * per_launch,
                **_measure_command("report", large),
                "page_mb": round((large / "report.html").stat().st_size / 1e6, 1),
            },
            "large_csv": _measure_command("export", large),
            "large_trace": _measure_command("export", large, "--trace"),
            "history": {
                "runs": RUN_COUNT,
                "devices": len(DEVICE_MODELS),
                **_measure_command("report", _write_history(large, root / "year")),
                "page_mb": round((root / "year" / "index.html").stat().st_size / 1e6, 1),
            },
        }


def _write_history(source_directory: Path, results_directory: Path) -> Path:
    """Write daily runs that share one run's records, with 1% noise and one level shift.

    History reads only the summaries. Writing a million samples per run would take hours.
    """
    noise = random.Random(0)
    info = json.loads((source_directory / INFO_FILE).read_bytes())
    cache = json.loads((source_directory / CACHE_FILE).read_bytes())
    for day_index in range(RUN_COUNT):
        run_directory = results_directory / f"run-{day_index:03}"
        run_directory.mkdir(parents=True)
        started = datetime.fromisoformat(info["started"]) + timedelta(days=day_index)
        run_fields = {"id": run_directory.name, "started": started.isoformat()}
        (run_directory / INFO_FILE).write_text(json.dumps(info | run_fields), encoding="utf-8")
        (run_directory / RECORDS_FILE).hardlink_to(source_directory / RECORDS_FILE)
        cache["stamps"][INFO_FILE] = _compute_cache_key(run_directory / INFO_FILE).model_dump()
        level = 1.1 if day_index >= 200 else 1
        estimates = [value and value * level * noise.gauss(1, 0.01) for value in cache["estimates"]]
        run_cache = cache | {"summary": cache["summary"] | run_fields, "estimates": estimates}
        (run_directory / CACHE_FILE).write_text(json.dumps(run_cache), encoding="utf-8")
    assert len(load_history(results_directory).runs) == RUN_COUNT
    return results_directory


def _measure_command(*arguments: str | Path) -> dict:
    """Return the command's wall time, CPU time and peak RSS, polled every 20 ms."""
    command = [sys.executable, "-m", "actionbench", *map(str, arguments)]
    start_time_s, peak_bytes, cpu_s = time.perf_counter(), 0, 0.0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                cpu_s = sum(process.cpu_times()[:2])
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {
        "wall_s": round(time.perf_counter() - start_time_s, 1),
        "cpu_s": round(cpu_s, 1),
        "peak_mb": round(peak_bytes / 1e6),
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(), indent=2))

"""Measure throughput by device count, with a scripted model that takes 500 ms.

Usage: python benchmarks/scaling.py [DEVICES [LARGE_DEVICES [TESTS_PER_DEVICE]]]

All devices have the same model and share one test queue. `speedup` compares commands per second
while every device is busy; `speedup_with_start_up` compares the wall time of complete runs. Unlike
physical devices, virtual devices use the host's cores.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from actionbench.reference import builds
from actionbench.reference.models.scripted import ModelScript
from actionbench.storage.reader import StoredRun
from actionbench.storage.records import CheckRecord

SCRIPTED_MODEL = ModelScript(load_ms=30, inference_ms=500)
COMMANDS_PER_TEST = 5

TESTS_SOURCE = """
import pytest

@pytest.mark.parametrize("test_index", range({tests}))
def test_balance_query(assistant, test_index):
    for _ in range({commands}):
        assert "$" in assistant.say("What is my balance?").reply
"""


def _measure_throughput(device_count: int, tests_per_device: int) -> dict:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, test_count = Path(temporary_directory), device_count * tests_per_device
        revision = builds.build_scripted_revision(directory, script=SCRIPTED_MODEL)
        farm = {"virtual": {"personalities": ["pixel14"] * device_count}}
        (directory / "farm.yaml").write_text(json.dumps(farm))
        (directory / "test_balance_query.py").write_text(
            TESTS_SOURCE.format(tests=test_count, commands=COMMANDS_PER_TEST)
        )
        command = [
            *(sys.executable, "-m", "actionbench", "run", f"--app={builds.PROFILE}"),
            *(f"--apk=new={revision.apks[0].path}", f"--model=new={revision.model.path}"),
            *("--farm=farm.yaml", "--check=test_balance_query", "--", "test_balance_query.py"),
        ]
        start_time_s = time.monotonic()
        exit_code = subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL).returncode
        duration_s = time.monotonic() - start_time_s
        [stored_run] = map(StoredRun.load, (directory / "results").iterdir())
    passed = [check for check in stored_run.checks if check.outcome == "passed"]
    return {
        "devices": device_count,
        "devices_used": len({check.device for check in passed}),
        "exit_code": exit_code,
        "tests": test_count,
        "tests_passed": len(passed),
        "seconds": round(duration_s, 1),
        "commands_per_s": _compute_steady_rate(passed),
        "commands_per_s_with_start_up": len(passed) * COMMANDS_PER_TEST / duration_s,
    }


def _compute_steady_rate(checks: list[CheckRecord]) -> float | None:
    """Return commands per second from when all devices have finished a test until one goes idle."""
    ends_s = defaultdict(list)
    for check in checks:
        ends_s[check.device].append(check.timestamp.timestamp())
    window_start_s, window_end_s = max(map(min, ends_s.values())), min(map(max, ends_s.values()))
    if window_end_s <= window_start_s:
        return None

    def compute_overlap_fraction(check: CheckRecord) -> float:
        end_s = check.timestamp.timestamp()
        return (
            max(0, min(end_s, window_end_s) - max(end_s - check.duration_s, window_start_s))
            / check.duration_s
        )

    return (
        sum(map(compute_overlap_fraction, checks))
        * COMMANDS_PER_TEST
        / (window_end_s - window_start_s)
    )


def run_benchmark(
    device_count: int = 16, large_device_count: int = 64, tests_per_device: int = 12
) -> dict:
    single_device, multi_device = (
        _measure_throughput(1, tests_per_device),
        _measure_throughput(device_count, tests_per_device),
    )

    def compute_speedup(name: str) -> float | None:
        return (
            round(multi_device[name] / single_device[name], 2)
            if multi_device[name] and single_device[name]
            else None
        )

    return {
        "speedup": compute_speedup("commands_per_s"),
        "speedup_with_start_up": compute_speedup("commands_per_s_with_start_up"),
        "single_device": single_device,
        "multi_device": multi_device,
        "large_farm": _measure_throughput(large_device_count, tests_per_device=3),
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(*map(int, sys.argv[1:])), indent=2))

"""Time every CLI command on a small input and on one ten times larger, and the full demo.

Each value is the wall time of the process, including imports: the median of three runs, or one run
for the demo. Run directories are synthetic.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evaluation import write_commands

from actionbench.reference import builds
from actionbench.virtual.farm import VirtualFarm
from support.environment import open_isolated_environment
from support.synthetic_runs import SyntheticRun

SCALES = {"small": 1, "ten_times": 10}
LOG_LINE = "06-16 01:36:24.580  3286  3303 I Example: nothing happened\n"
CRASH_LINE = "06-16 01:36:25.000  4000  4000 E AndroidRuntime: Process: com.example, PID: 4000\n"


def time_command(*arguments, module="actionbench", repeats=3, exit_codes=(0,)):
    times_s = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as working_directory:
            start_time_s = time.perf_counter()
            command = [sys.executable, "-m", module, *map(str, arguments)]
            process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
            times_s.append(time.perf_counter() - start_time_s)
        if process.returncode not in exit_codes:
            raise RuntimeError(
                f"{arguments} exited {process.returncode}: {process.stdout}{process.stderr}"
            )
    return round(statistics.median(times_s), 2)


def time_file_commands(directory, scale):
    """Time file commands.

    `scale` 1 is 2 device models, 1,000 commands, 10 tools, 10,000 log lines.
    """
    synthetic_run = SyntheticRun(
        models=tuple(f"Phone {n}" for n in range(2 * scale)), commands=12, evals=150
    )
    run_directory = synthetic_run.write(directory / "results")
    write_commands(commands := directory / "commands.csv", 1000 * scale)
    (log := directory / "log.txt").write_text(LOG_LINE * 10_000 * scale + CRASH_LINE)
    tools = [{"name": f"tool_{n}", "input_schema": {"type": "object"}} for n in range(10 * scale)]
    (tools_file := directory / "tools.json").write_text(json.dumps(tools))
    return {
        "init": time_command(
            "init", "app", "--apk", builds.build_apk(directory), "--tools", tools_file
        ),
        "lint": time_command("lint", "--commands", commands),
        "parse": time_command("parse", "logcat", log),
        "compare": time_command("compare", run_directory),
        "export": time_command("export", run_directory),
        "report": time_command("report", run_directory),
        "history": time_command("report", run_directory.parent),
        "signoff": time_command("signoff", run_directory, exit_codes=(0, 3)),
        "verify": time_command("verify", run_directory),
    }


def time_collection(scale):
    """Time test collection on five device models per unit of `scale`."""
    with VirtualFarm(["pixel14"] * 5 * scale) as farm, open_isolated_environment(farm.adb_port):
        for index, serial in enumerate(farm.serials):
            farm.configure(serial, model=f"Phone {index}")
        return {"collect": time_command("run", "--app", builds.PROFILE, "--", "--collect-only")}


def run_benchmark() -> dict:
    results = {"help_s": time_command("--help"), "run_help_s": time_command("run", "--help")}
    for name, scale in SCALES.items():
        with tempfile.TemporaryDirectory() as directory:
            results[f"{name}_s"] = time_file_commands(Path(directory), scale) | time_collection(
                scale
            )
    with VirtualFarm(["pixel14"]) as farm, open_isolated_environment(farm.adb_port):
        results["doctor_s"] = time_command("doctor")
    single_check_options = ("scripted", "devices=1", "check=confirm-concrete")
    return results | {
        "one_check_by_cli_s": time_command(
            "demo", *(f"--{option}" for option in single_check_options)
        ),
        "one_check_by_pytest_s": time_command(
            "--ab-demo", *(f"--ab-{option}" for option in single_check_options), module="pytest"
        ),
        "demo_s": time_command("demo", repeats=1),
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(), indent=2))

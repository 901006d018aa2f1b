"""Check that both UI drivers give the same verdicts.

Runs `actionbench demo` with each driver on a virtual device, for the fault-free app and every
confirmation and permission fault. Exits 1 on any difference.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from faults import ACTIONBENCH_COMMAND, RUN_TIMEOUT_S, FaultCase, build_fault_cases, list_faults

from actionbench.analysis.verdict import compute_verdict
from actionbench.errors import ExitCode
from actionbench.storage.reader import StoredRun

DRIVERS = ("uiautomator2", "appium")
CHECK_PREFIXES = ("confirm-", "permission-")


def run_with_driver(case: FaultCase, driver: str) -> tuple[int, dict[str, str]]:
    """Run `case` with `driver`, and return the exit code and the outcome of each test."""
    options = ["--fault", case.fault, "--check", case.check] if case.fault else ["--scripted"]
    options += [argument for name in case.personalities for argument in ("--personality", name)]
    options += ["--driver", driver, "--deadline", f"{RUN_TIMEOUT_S}s"]
    with tempfile.TemporaryDirectory() as results_directory:
        process = subprocess.run(
            [*ACTIONBENCH_COMMAND, "demo", *options, "--results", results_directory],
            capture_output=True,
            text=True,
        )
        runs = [StoredRun.load(info.parent) for info in Path(results_directory).glob("*/run.json")]
        if not runs:
            raise SystemExit(
                f"the demo did not start (exit {process.returncode}):\n{process.stderr}"
            )
        checks = compute_verdict(runs).checks
    names = (filter(None, (c.check, c.function, c.case, c.revision)) for c in checks)
    return process.returncode, {" ".join(n): c.outcome for n, c in zip(names, checks, strict=True)}


def compare_drivers(case: FaultCase) -> dict:
    """Compare the drivers on `case`. They agree only if both return the expected exit code."""
    (first_exit, first), (second_exit, second) = (
        run_with_driver(case, driver) for driver in DRIVERS
    )
    expected_exit = ExitCode.FAILED if case.fault else ExitCode.PASSED
    differences = {
        test: [first.get(test), second.get(test)]
        for test in sorted(first | second)
        if first.get(test) != second.get(test)
    }
    name = case.fault or "fault-free app"
    is_consistent = not differences and first_exit == second_exit == expected_exit
    print(f"{name}: {'same' if is_consistent else 'DIFFERENT'}", file=sys.stderr)
    return {
        "app": name,
        "agree": is_consistent,
        "outcomes": len(first),
        "exit_codes": [first_exit, second_exit],
        "differences": differences,
    }


def run_benchmark() -> dict:
    start_time_s = time.monotonic()
    faults = {
        fault: check for fault, check in list_faults().items() if check.startswith(CHECK_PREFIXES)
    }
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        results = list(executor.map(compare_drivers, build_fault_cases(faults, ())))
    # This case compares timings, so it runs serially.
    results.append(compare_drivers(FaultCase(None, None, ["pixel14"])))
    return {
        "device": "virtual",
        "drivers": DRIVERS,
        "faults": len(faults),
        "apps": len(results),
        "apps_with_same_verdict": sum(result["agree"] for result in results),
        "outcomes_compared": sum(result["outcomes"] for result in results),
        "seconds": round(time.monotonic() - start_time_s),
        "errors": [result for result in results if not result["agree"]],
    }


if __name__ == "__main__":
    summary = run_benchmark()
    print(json.dumps(summary, indent=2))
    sys.exit(1 if summary["errors"] else 0)

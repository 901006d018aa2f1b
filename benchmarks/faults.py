"""Check that each seeded fault fails its check and that the fault-free app passes.

Each case is an `actionbench demo` run on virtual devices. Exits 1 on any missed fault or false
alarm.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from actionbench.analysis.verdict import compute_verdict
from actionbench.demo import PERSONALITIES
from actionbench.errors import ExitCode
from actionbench.storage.reader import StoredRun

ACTIONBENCH_COMMAND = (sys.executable, "-m", "actionbench")
TIMED_CHECKS = ("latency", "energy")
"""Checks that compare timings, and therefore run serially."""
RUN_TIMEOUT_S = 600


@dataclass(frozen=True)
class FaultCase:
    fault: str | None
    check: str | None
    personalities: Sequence[str]


@dataclass(frozen=True)
class FaultCaseResult:
    case: FaultCase
    error: str | None
    """None if the run had the expected outcome."""
    message: str
    duration_s: float


def list_faults() -> dict[str, str]:
    listing = subprocess.check_output([*ACTIONBENCH_COMMAND, "demo", "--list-faults"], text=True)
    return dict(line.split() for line in listing.splitlines())


def run_fault_case(case: FaultCase, parent_directory: Path) -> FaultCaseResult:
    results_directory = Path(
        tempfile.mkdtemp(prefix=f"{case.fault or 'fault-free'}-", dir=parent_directory)
    )
    options = ["--fault", case.fault, "--check", case.check] if case.fault else []
    options += [argument for name in case.personalities for argument in ("--personality", name)]
    command = [
        *ACTIONBENCH_COMMAND,
        "demo",
        *options,
        "--results",
        results_directory,
        "--deadline",
        f"{RUN_TIMEOUT_S}s",
    ]
    start_time_s = time.monotonic()
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    error, message = _evaluate_case(case, process, results_directory)
    result = FaultCaseResult(case, error, message, round(time.monotonic() - start_time_s, 1))
    verdict = error or ("caught" if case.fault else "passed")
    print(f"{case.fault or 'fault-free app'}: {verdict} ({result.duration_s} s)", file=sys.stderr)
    return result


def _evaluate_case(
    case: FaultCase, process: subprocess.CompletedProcess, results_directory: Path
) -> tuple[str | None, str]:
    runs = [StoredRun.load(info.parent) for info in results_directory.glob("*/run.json")]
    if not runs:
        raise SystemExit(f"the demo did not start (exit {process.returncode}):\n{process.stderr}")
    verdict = compute_verdict(runs)
    reasons = " | ".join(reason.text for reason in verdict.reasons if reason.effect != "notice")
    if not case.fault:
        return (f"FALSE ALARM, exit {process.returncode}" if process.returncode else None), reasons
    target_checks = [check for check in verdict.checks if check.check == case.check]
    failed = [check for check in target_checks if check.outcome == "failed"]
    detected_models = {check.device_model for check in failed if check.expected and check.actual}
    if missed_models := sorted(verdict.device_models.keys() - detected_models):
        error_kind = (
            "NO ACTUAL OR EXPECTED VALUE" if len(failed) > len(detected_models) else "MISSED"
        )
        return f"{error_kind} on {', '.join(missed_models)}", " | ".join(
            check.message for check in target_checks
        )
    if process.returncode != ExitCode.FAILED:
        return f"EXIT {process.returncode}", reasons
    return None, failed[0].message


def build_fault_cases(faults: dict[str, str], personalities: Sequence[str]) -> list[FaultCase]:
    """Build one case per fault. If `personalities` is empty, assign them round-robin."""
    return [
        FaultCase(fault, check, personalities or [PERSONALITIES[index % len(PERSONALITIES)]])
        for index, (fault, check) in enumerate(faults.items())
    ]


def run_benchmark(
    selected_names: Sequence[str] = (),
    personalities: Sequence[str] = (),
    jobs: int | None = None,
    fault_free_runs: int = 1,
    output_directory: Path | None = None,
) -> dict:
    start_time_s, faults = time.monotonic(), list_faults()
    if unknown_names := set(selected_names) - faults.keys() - set(faults.values()):
        raise SystemExit(f"no such fault or check: {', '.join(sorted(unknown_names))}")
    cases = [
        case
        for case in build_fault_cases(faults, personalities)
        if not selected_names or {case.fault, case.check} & set(selected_names)
    ]
    serial_cases = [case for case in cases if case.check in TIMED_CHECKS]
    serial_cases += [FaultCase(None, None, personalities or PERSONALITIES)] * fault_free_runs
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ThreadPoolExecutor(jobs or os.cpu_count()) as executor,
    ):
        results_directory = output_directory or Path(temporary_directory)
        results_directory.mkdir(parents=True, exist_ok=True)
        parallel_cases = [case for case in cases if case not in serial_cases]
        results = list(
            executor.map(lambda case: run_fault_case(case, results_directory), parallel_cases)
        )
        results += [run_fault_case(case, results_directory) for case in serial_cases]
    failures = [result for result in results if result.error]
    return {
        "device": "virtual",
        "personalities": list(personalities) or "round-robin",
        "faults": len(cases),
        "caught": len(cases) - sum(1 for result in failures if result.case.fault),
        "fault_free_runs": fault_free_runs,
        "false_alarms": sum(1 for result in failures if not result.case.fault),
        "seconds": round(time.monotonic() - start_time_s),
        "errors": [asdict(result) for result in failures],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="FAULT_OR_CHECK", help="default: every fault")
    parser.add_argument(
        "--personality",
        action="append",
        choices=[*PERSONALITIES, "all"],
        default=[],
        help="run each fault on this personality; repeatable (default: one per fault, round-robin)",
    )
    parser.add_argument("--jobs", type=int, help="parallel runs (default: one per core)")
    parser.add_argument(
        "--sound", type=int, default=1, metavar="N", help="runs of the fault-free app"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the run directories here")
    args = parser.parse_args()
    personalities = PERSONALITIES if "all" in args.personality else args.personality
    summary = run_benchmark(args.only, personalities, args.jobs, args.sound, args.keep)
    print(json.dumps(summary, indent=2))
    return 1 if summary["errors"] else 0


if __name__ == "__main__":
    sys.exit(main())

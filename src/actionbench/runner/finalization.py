"""Write the report of a closed run, determine its exit code, and print its result."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from actionbench.analysis.results import RunVerdict
from actionbench.errors import ExitCode, InputError
from actionbench.runner.coordinator import RunCoordinator
from actionbench.runner.terminal import PlainConsole
from actionbench.storage.reader import StoredRun


@dataclass(frozen=True)
class RunResult:
    exit_code: ExitCode
    run_directory: Path | None = None
    """None if the run ended before it wrote anything."""
    verdict: RunVerdict | None = None
    """None if the run wrote no report."""
    error_message: str | None = None


def finalize_run(coordinator: RunCoordinator) -> RunResult:
    """Write the report and return the result. An app failure overrides other errors."""
    input_error = coordinator.input_error
    if not coordinator.has_plan:
        exit_code = ExitCode.BAD_INPUT if input_error else ExitCode.INCONCLUSIVE
        cause = "--deadline was reached" if coordinator.stop_kind == "deadline" else "the run ended"
        message = input_error or f"{cause} before any check started"
        return RunResult(exit_code, error_message=message)
    # These are slow to import, and a run with invalid input never needs them.
    from actionbench.analysis.verdict import compute_verdict
    from actionbench.report import write_report

    recorder, run_directory = coordinator.recorder, coordinator.recorder.run_directory
    try:
        if recorder.write_error:
            raise recorder.write_error
        if recorder.is_read_only and (run_directory / "report.html").exists():
            verdict = compute_verdict([StoredRun.load(run_directory)])
        else:
            verdict = write_report(run_directory)
    except InputError as error:
        exit_code, message = ExitCode.BAD_INPUT, str(error)
    except OSError as error:
        hint = f"Free disk space, then run again with --resume {run_directory}"
        exit_code = ExitCode.INCONCLUSIVE
        message = f"cannot write the run: {error.strerror or error}. {hint}"
    else:
        if not input_error or verdict.exit_code == ExitCode.FAILED:
            return RunResult(verdict.exit_code, run_directory, verdict, input_error)
        return RunResult(ExitCode.BAD_INPUT, run_directory, error_message=input_error)
    exit_code = ExitCode.FAILED if coordinator.has_failure else exit_code
    return RunResult(exit_code, run_directory, error_message=message)


def print_run_result(result: RunResult) -> None:
    if result.verdict:
        from actionbench.report.terminal import print_summary

        print_summary(result.verdict, console := PlainConsole())
        console.print(f"Report: {result.run_directory}{os.sep}report.html", soft_wrap=True)
    if result.error_message:
        print(f"actionbench: {result.error_message}", file=sys.stderr)

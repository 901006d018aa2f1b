"""Adapt pytest's undocumented API: parameter ids, failure representations and the debugger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pdb import Pdb
from time import monotonic
from typing import Any

import pytest


def get_parameters(item: pytest.Item) -> tuple[dict[str, Any], list[str]]:
    """Return the parameters of `item` by name, and one id for each `parametrize` call."""
    callspec = getattr(item, "callspec", None)
    return (callspec.params, list(callspec._idlist)) if callspec else ({}, [])


def format_traceback(config: pytest.Config, report: pytest.TestReport) -> str:
    """Return the traceback of `report` in the style of `--tb`."""
    if config.option.tbstyle == "line":
        return str(getattr(report.longrepr, "reprcrash", None) or report.longreprtext)
    return "" if config.option.tbstyle == "no" else report.longreprtext


@contextmanager
def disable_truncation(config: pytest.Config) -> Iterator[None]:
    """Keep values in assertions and tracebacks complete: a partial secret cannot be redacted."""
    verbosity, config.option.verbose = config.option.verbose, 3
    try:
        yield
    finally:
        config.option.verbose = verbosity


def observe_prompts(debugger: Pdb, on_resume: Callable[[float, list[str]], None]) -> None:
    """After each prompt, call `on_resume` with its duration in seconds and the stack's modules."""
    run_prompt = debugger.cmdloop

    def run_timed_prompt(intro: object = None) -> None:
        start_time_s = monotonic()
        modules = [frame.f_globals.get("__name__", "") for frame, _ in debugger.stack]
        try:
            run_prompt(intro)
        finally:
            on_resume(monotonic() - start_time_s, modules)

    debugger.cmdloop = run_timed_prompt  # type: ignore[method-assign]
    # After `continue`, Ctrl-C still stops the run.
    debugger.nosigint = True  # type: ignore[attr-defined]

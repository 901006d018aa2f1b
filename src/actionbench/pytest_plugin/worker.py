"""Implement the pytest hooks of a worker, for which each item is one attempt at a task."""

from collections.abc import Generator
from dataclasses import replace
from typing import override

import pytest

from actionbench.pytest_plugin import fixtures
from actionbench.pytest_plugin.collection import CollectionHooks
from actionbench.pytest_plugin.pytest_adapter import disable_truncation, format_traceback
from actionbench.resources import SUITES
from actionbench.runner.attempt import TaskAttempt
from actionbench.runner.messages import AttemptResult
from actionbench.runner.outcomes import AttemptOutcome
from actionbench.runner.worker import DeviceWorker

_NOT_CALLED = AttemptOutcome("unverified", "pytest set up the test, but never called it")


class PlaceholderItem(pytest.Item):
    """The `nextitem` of every test, because a worker's next task is not yet known."""

    @override
    def runtest(self) -> None:
        raise AssertionError("the placeholder item is never run")


class WorkerHooks:
    """Turns pytest's reports of each item into one `AttemptResult`, and sends it."""

    def __init__(self, config: pytest.Config, worker: DeviceWorker) -> None:
        self.worker = worker
        self.attempt: TaskAttempt | None = None
        self.collector = CollectionHooks(worker.config)
        self._outcome = _NOT_CALLED
        self._result: AttemptResult | None = None
        config.pluginmanager.register(self.collector)
        config.pluginmanager.register(fixtures)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        collected = yield
        if not session.testsfailed:
            self.worker.send_message(self.collector.build_plan(session.items))
        return collected

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if isinstance(item, PlaceholderItem):
            return (yield)
        self.attempt = item.stash[fixtures.ATTEMPT_KEY] = self.worker.start_next_attempt()
        self._outcome, self._result = _NOT_CALLED, None
        handled = yield
        if self._result:
            self.worker.recover_from_fault(self._result)
        del item.stash[fixtures.ATTEMPT_KEY]
        return handled

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_protocol")
    def pytest_skip_placeholder(self, item: pytest.Item) -> bool | None:
        return isinstance(item, PlaceholderItem) or None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        with disable_truncation(item.config), self.worker.interrupter.allow_interrupt():
            return (yield)

    pytest_runtest_call = pytest_runtest_setup

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        with disable_truncation(item.config):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Send a failure as soon as it occurs, and any other result after teardown."""
        with disable_truncation(item.config):
            report = yield
        attempt = item.stash[fixtures.ATTEMPT_KEY]
        outcome = _classify_report(item, call, report, attempt)
        _rewrite_report(report, outcome, attempt)
        if not report.failed:
            call.excinfo = None  # `--pdb` stops only at failures.
        is_undecided = self._outcome is _NOT_CALLED or self._outcome.outcome == "passed"
        if outcome and (is_undecided or outcome.outcome == "failed"):
            self._outcome = outcome
        if not self._result and (self._outcome.outcome == "failed" or call.when == "teardown"):
            self._result = attempt.finalize_attempt(self._outcome)
            self.worker.send_message(self._result)
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """Close the worker after the remaining fixtures are torn down."""
        error_message = None
        try:
            yield
        except (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception) as error:
            error_message = f"the teardown of a session fixture raised {type(error).__name__}"
        finally:
            self.worker.close(error_message)


def _classify_report(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, attempt: TaskAttempt
) -> AttemptOutcome | None:
    """Return the outcome of one phase, or None for a setup or teardown without errors."""
    if report.passed:
        return AttemptOutcome("passed") if call.when == "call" else None
    error = call.excinfo.value if call.excinfo else None
    if report.skipped:
        return AttemptOutcome("skipped", getattr(report, "wasxfail", "") or str(error))
    if error is None:
        return AttemptOutcome("failed", report.longreprtext)
    is_builtin = item.path.resolve().is_relative_to(SUITES) and "check" in item.keywords
    outcome = attempt.classify_error(error, is_builtin_suite=is_builtin)
    if is_builtin or outcome.outcome != "failed":
        return outcome
    stream = item.config.option.showcapture
    sections = [s for s in report.sections if stream != "no" and stream in ("all", *s[0].split())]
    output = "\n".join(f"--- {title} ---\n{text}" for title, text in sections)
    return replace(outcome, traceback=format_traceback(item.config, report), output=output)


def _rewrite_report(
    report: pytest.TestReport, outcome: AttemptOutcome | None, attempt: TaskAttempt
) -> None:
    """Redact `report`, and show `unverified` and `incomplete` as skipped."""
    report.sections = [(title, attempt.redact_text(text)) for title, text in report.sections]
    if not outcome or outcome.outcome in ("passed", "skipped"):
        return
    if outcome.outcome == "failed" or outcome.cause == "harness":
        text = outcome.traceback or (outcome.message if outcome.finding else report.longreprtext)
        report.outcome, report.longrepr = "failed", attempt.redact_text(text)
    else:
        path, line_index, _ = report.location
        reason = attempt.redact_text(f"{outcome.outcome}: {outcome.message}")
        report.outcome, report.longrepr = "skipped", (path, (line_index or 0) + 1, reason)

"""Run one built-in check with an open assistant.

A nested pytest session collects the suites with a run's own collection hooks and run context. It
shares one device and one open assistant between checks, which a whole run cannot.
"""

from dataclasses import dataclass, field
from functools import cache

import pytest

from actionbench.checks.registry import load_check_definitions
from actionbench.config.farm import RecoveryConfig
from actionbench.config.loading import load_commands, load_profile
from actionbench.config.policy import ReleasePolicy
from actionbench.config.run_spec import RunSpec
from actionbench.errors import CheckFailed, Unverified
from actionbench.pytest_plugin.collection import CollectionHooks
from actionbench.pytest_plugin.paths import build_config_arguments
from actionbench.reference import builds
from actionbench.resources import SUITES
from actionbench.run_context import RunContext
from actionbench.runner.inputs import RunInputs
from actionbench.runner.messages import WorkerConfig

PYTEST_ARGUMENTS = [
    *build_config_arguments(SUITES.parent, []),
    *("--disable-plugin-autoload", "-p", "actionbench", "-p", "no:faulthandler"),
    *(
        "--noconftest",
        "--assert=plain",
        "--import-mode=importlib",
        "--capture=no",
        "--tb=no",
        "-qq",
    ),
]
_load_definitions = cache(load_check_definitions)


@dataclass
class CheckResult:
    """The worst outcome of a check's items, and what they recorded."""

    state: str = "passed"
    message: str = ""
    functions: list = field(default_factory=list)
    turns: list = field(default_factory=list)
    records: list = field(default_factory=list)
    secondary_failures: list = field(default_factory=list)
    explored: dict = field(default_factory=dict)
    violations: list = field(default_factory=list)
    """The monitor's violations, for any check."""


class CheckSession(CollectionHooks):
    """A pytest plugin with the fixtures of a run. It stops at the first failure."""

    def __init__(self, assistant, inputs):
        super().__init__(WorkerConfig(inputs, [assistant.device.info], RecoveryConfig()))
        self.result, self.unexpected_error = CheckResult(), None
        self._assistant, self._inputs = assistant, inputs

    @pytest.fixture
    def assistant(self, function):
        self.result.functions.append(function and function.name)
        self._assistant.begin_test()
        yield self._assistant
        self.result.turns += self._assistant.turns
        self.result.violations += self._assistant.monitor.pop_violations()

    @pytest.fixture
    def device(self):
        return self._assistant.device

    @pytest.fixture
    def function(self, request):
        return self._inputs.profile.find_function(self.selected_tasks[request.node].function)

    @pytest.fixture
    def bench(self, device):
        inputs, result = self._inputs, self.result
        return RunContext(
            *(inputs.run_spec, inputs.profile, inputs.policy, inputs.commands, [device.info]),
            send_record=result.records.append,
            fail_check=lambda *failure: result.secondary_failures.append(failure),
            send_artifact=lambda artifact, _: result.records.append(artifact),
            device=device.info,
            explored=result.explored,
        )

    def pytest_runtest_makereport(self, item, call):
        match error := call.excinfo and call.excinfo.value:
            case Unverified() if self.result.state == "passed":
                self.result.state, self.result.message = "unverified", str(error)
            case CheckFailed():
                self.result.state, self.result.message = "failed", str(error)
                item.session.shouldfail = "a check failed"
            case BaseException() if not isinstance(error, Unverified):
                self.unexpected_error, item.session.shouldfail = error, "a check raised"


@cache
def _load_reference_commands():
    profile = load_profile(builds.PROFILE)
    return load_commands(profile.commands, profile)


def run_check(check, assistant, commands=None, suite=None):
    """Run the check with id `check`. `commands` defaults to the reference app's command set.

    `suite` names the file with its tests, and defaults to the check's section.
    """
    run_spec, policy = RunSpec(app=builds.PROFILE, checks=[check]), ReleasePolicy(release=True)
    commands = commands or _load_reference_commands()
    session = CheckSession(assistant, RunInputs(run_spec, assistant.profile, policy, commands, ""))
    suite_path = SUITES / f"test_{suite or _load_definitions()[check].section}.py"
    pytest.main([*PYTEST_ARGUMENTS, str(suite_path)], plugins=[session])
    if session.unexpected_error:
        raise session.unexpected_error
    assert session.result.functions, f"no item of {check} ran"
    findings = [finding for check_id, finding in session.result.violations if check_id == check]
    if findings and session.result.state != "failed":
        session.result.state, session.result.message = "failed", str(findings[0])
    return session.result

"""Define the fixtures of a run, which only a worker registers."""

import pytest

from actionbench.android.device import Device
from actionbench.assistant.assistant import Assistant
from actionbench.config.functions import FunctionConfig
from actionbench.config.run_spec import RevisionSpec
from actionbench.run_context import RunContext
from actionbench.runner.attempt import TaskAttempt

ATTEMPT_KEY = pytest.StashKey[TaskAttempt]()


@pytest.fixture
def assistant(request: pytest.FixtureRequest) -> Assistant:
    """The app, on the revision under test, with its data reset and ready for a command."""
    assistant = _get_attempt(request).prepare_assistant()
    assistant.effects.set_device_access("device" in request.fixturenames)
    return assistant


@pytest.fixture
def device(request: pytest.FixtureRequest) -> Device:
    """The leased device. Change its settings through `device.journal`, which restores them."""
    connection = _get_attempt(request).connection
    assert connection, "request `device` as an argument of the test, not dynamically"
    assistant = connection.open_assistant()
    assistant.effects.set_device_access(True)
    return assistant.device


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> RunContext:
    """The run context: the profile, policy, revisions and commands."""
    return _get_attempt(request).run_context


@pytest.fixture
def revision(request: pytest.FixtureRequest) -> RevisionSpec:
    """The revision under test."""
    return _get_attempt(request).revision


@pytest.fixture
def function(request: pytest.FixtureRequest) -> FunctionConfig:
    """The function under test, selected by the `check` marker's `functions` filter."""
    attempt = _get_attempt(request)
    function_config = attempt.run_context.profile.find_function(attempt.task.function or "")
    assert function_config, "mark the test with check(..., functions=...)"
    return function_config


def _get_attempt(request: pytest.FixtureRequest) -> TaskAttempt:
    return request.node.stash[ATTEMPT_KEY]  # type: ignore[no-any-return]

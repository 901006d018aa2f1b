"""Isolate every test from the user's adb server, journals and leases."""

import pytest
from hypothesis import settings

from actionbench.cli.main import main
from support.environment import open_isolated_environment
from support.synthetic_runs import SyntheticRun

pytest_plugins = ["support.cli_fixtures", "support.config_fixtures", "support.farm_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment():
    with open_isolated_environment():
        yield


@pytest.fixture(autouse=True)
def isolated_leases(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIONBENCH_LEASES", str(tmp_path / "leases"))


@pytest.fixture(scope="session")
def failing_run(tmp_path_factory):
    """A run with a wrong dialog, an unverified check, a slower candidate and device incidents."""
    synthetic_run = SyntheticRun(
        revisions={"fp32": 1.0, "int8": 1.2},
        outcomes={"confirm-concrete": "failed", "validate-parse": "unverified"},
        has_incidents=True,
    )
    run_directory = synthetic_run.write(tmp_path_factory.mktemp("results"))
    assert main(["report", str(run_directory)]) == 0
    return run_directory

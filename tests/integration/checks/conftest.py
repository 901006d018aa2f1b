"""Fixtures that share one virtual device between the tests of a module."""

import pytest

from support.device_harness import open_device_harness


@pytest.fixture(scope="module")
def shared_harness(tmp_path_factory):
    timeouts = {"settle_s": 0.2, "quiet_s": 0.3, "step_s": 5, "turn_s": 8}
    with open_device_harness(tmp_path_factory.mktemp("builds"), timeouts=timeouts) as harness:
        harness.get_session()
        yield harness


@pytest.fixture
def device_harness(shared_harness):
    yield shared_harness
    shared_harness.device.run_command(["am", "force-stop", shared_harness.app.package])

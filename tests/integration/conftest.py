"""Fixture that provides a new virtual Pixel for each test."""

import pytest

from support.device_harness import open_device_harness


@pytest.fixture
def device_harness(tmp_path):
    timeouts = {"settle_s": 0.4, "quiet_s": 0.3, "step_s": 3, "turn_s": 8}
    with open_device_harness(tmp_path, timeouts=timeouts) as harness:
        yield harness

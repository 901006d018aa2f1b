"""Fixtures that measure the reference app on virtual devices, as a worker does."""

from contextlib import ExitStack

import pytest

from actionbench.virtual.farm import VirtualFarm
from actionbench.virtual.personality import PERSONALITIES
from support.device_harness import DeviceHarness


@pytest.fixture(scope="package")
def measurement_farm():
    with VirtualFarm(list(PERSONALITIES)) as virtual_farm:
        yield virtual_farm


@pytest.fixture
def harness_factory(measurement_farm, tmp_path):
    """A function that creates a harness for a personality, and resets its device after the test."""
    with ExitStack() as stack:

        def create_harness(personality):
            serial = measurement_farm.serials[measurement_farm.personalities.index(personality)]
            harness = DeviceHarness(measurement_farm, serial, tmp_path, stack)
            stack.callback(harness.device.journal.undo_changes)
            stack.callback(harness.call_farm, "set_thermal")
            stack.callback(harness.device.run_command, ["am", "force-stop", harness.app.package])
            stack.callback(harness.call_farm, "set_battery_level", 80)
            stack.callback(harness.call_farm, "set_lock", False)
            stack.callback(harness.call_farm, "configure", **vars(PERSONALITIES[personality]))
            return harness

        yield create_harness


@pytest.fixture
def device_harness(harness_factory):
    return harness_factory("pixel14")

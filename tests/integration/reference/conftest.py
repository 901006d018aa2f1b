"""Fixture that connects an `Assistant` to a virtual device for each test module."""

import pytest

from actionbench.assistant.assistant import Assistant
from support.device_harness import open_device_harness


@pytest.fixture(scope="module")
def connected_assistant(tmp_path_factory):
    with (
        open_device_harness(tmp_path_factory.mktemp("builds")) as harness,
        Assistant(harness.get_session(), harness.profile) as assistant,
    ):
        yield assistant

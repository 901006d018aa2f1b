"""Fixtures that run the pinned Appium server and driver against virtual devices."""

import pytest

from actionbench.drivers.appium.local_server import run_local_server
from support.device_harness import open_device_harness
from support.environment import require_appium


@pytest.fixture(scope="package")
def appium_installation():
    require_appium()


@pytest.fixture(scope="package")
def server_without_shell(appium_installation):
    """The URL of a server with adb_shell disabled, as cloud vendors configure it."""
    with run_local_server() as url:
        yield url


@pytest.fixture(scope="package")
def server_with_shell(appium_installation):
    with run_local_server("--allow-insecure", "uiautomator2:adb_shell") as url:
        yield url


@pytest.fixture
def appium_harness(appium_installation, tmp_path):
    with open_device_harness(tmp_path, timeouts={"settle_s": 0.3}) as harness:
        yield harness

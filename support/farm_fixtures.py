"""Fixtures that provide a shared virtual farm, app builds and a `FarmHarness` for each test."""

import subprocess
import sys

import pytest

from actionbench.android.adb import AdbServer
from actionbench.reference import builds
from actionbench.virtual.farm import VirtualFarm
from support.environment import wait_until
from support.farm_harness import FarmHarness


@pytest.fixture(scope="session")
def virtual_farm():
    with VirtualFarm(["pixel14", "pixel14", "samsung15"]) as farm:
        yield farm


@pytest.fixture(scope="session")
def fault_free_revision(tmp_path_factory):
    return builds.build_scripted_revision(tmp_path_factory.mktemp("builds"), "new")


@pytest.fixture(scope="session")
def apps_directory(tmp_path_factory):
    """The APKs and models of all reference apps."""
    directory = tmp_path_factory.mktemp("apps")
    subprocess.run([sys.executable, "-m", "actionbench.reference", directory], check=True)
    return directory


@pytest.fixture
def farm_harness(tmp_path, virtual_farm, fault_free_revision):
    server = AdbServer("127.0.0.1", virtual_farm.adb_port)

    def reconnect_devices():
        for serial in virtual_farm.serials:
            if server.list_devices().get(serial) != "device":
                server.connect_device(serial)
        return all(server.list_devices().get(serial) == "device" for serial in virtual_farm.serials)

    wait_until(reconnect_devices)
    harness = FarmHarness(tmp_path, virtual_farm, fault_free_revision)
    yield harness
    for process in harness.processes:
        process.kill()
        process.wait()

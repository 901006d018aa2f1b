"""Test a worker's `DeviceConnection` through the library API."""

from contextlib import closing

import pytest

from actionbench.android.adb import AdbServer
from actionbench.errors import DeviceDisconnectedError, DeviceRejectedError
from actionbench.runner.device_connection import DeviceConnection
from actionbench.runner.request import RunRequest
from actionbench.runner.session import open_session


@pytest.fixture
def run_session(farm_harness):
    values = {
        "app": [str(farm_harness.profile)],
        "farm": [str(farm_harness.directory / "farm.yaml")],
    }
    request = RunRequest("run", values)
    with open_session(request, request.build_app_run_spec(), request.build_farm_config()) as opened:
        yield opened


def test_open_address_of_different_device_rejected(farm_harness, run_session):
    [leased_device] = run_session.inventory.devices
    other_address = leased_device.address.model_copy(update={"serial": farm_harness.other_pixel})
    original = farm_harness.virtual_farm.settings(farm_harness.other_pixel)
    connection = DeviceConnection(
        leased_device.model_copy(update={"address": other_address}),
        run_session.worker_config,
        [].append,
    )
    with closing(connection):
        with pytest.raises(DeviceRejectedError, match="now leads to"):
            connection.open_assistant()
        assert farm_harness.virtual_farm.settings(farm_harness.other_pixel) == original


def test_close_stops_automation_server(farm_harness, run_session):
    transport = (
        AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port)
        .get_device(farm_harness.pixel)
        .transport
    )
    with closing(
        DeviceConnection(run_session.inventory.devices[0], run_session.worker_config, [].append)
    ) as connection:
        connection.open_assistant()
        transport.open_service("tcp:9008", 10).close()
    with pytest.raises(DeviceDisconnectedError):
        transport.open_service("tcp:9008", 10)


def test_close_waits_for_rebooting_device_and_restores_settings(
    farm_harness, run_session, monkeypatch
):
    monkeypatch.setattr("actionbench.runner.device_connection.STOPPING_RECONNECT_TIMEOUT_S", 0)
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    with closing(
        DeviceConnection(run_session.inventory.devices[0], run_session.worker_config, [].append)
    ) as connection:
        connection.open_assistant()
        farm_harness.virtual_farm.reboot(farm_harness.pixel, down_s=1)
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original

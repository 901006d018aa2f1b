"""Fixtures that provide stock clients for virtual devices, with or without the sample app."""

from pathlib import Path

import pytest

from actionbench.virtual.apk import build_apk
from actionbench.virtual.farm import VirtualFarm
from support.stock_clients import PACKAGE, SAMPLE_MANIFEST, StockClients

PERSONALITY_NAMES = ("android9", "pixel14", "samsung15")


@pytest.fixture(scope="session")
def sample_apk(tmp_path_factory):
    return build_apk(
        tmp_path_factory.mktemp("apk") / "sample.apk", SAMPLE_MANIFEST, {"greeting.txt": b"hello"}
    )


@pytest.fixture(scope="module")
def sample_app_farm():
    app_file = Path(__file__).with_name("sample_app.py")
    with VirtualFarm(PERSONALITY_NAMES, app_files=[app_file]) as virtual_farm:
        yield virtual_farm


@pytest.fixture
def empty_device(sample_app_farm):
    """Clients for the Pixel, without any setup."""
    return StockClients(
        sample_app_farm, sample_app_farm.serials[PERSONALITY_NAMES.index("pixel14")]
    )


@pytest.fixture
def app_device(request, sample_app_farm, sample_apk):
    """Clients for a device with the sample app reinstalled and in the foreground.

    An indirect parameter selects the personality; the default is pixel14.
    """
    clients = StockClients(
        sample_app_farm,
        sample_app_farm.serials[PERSONALITY_NAMES.index(getattr(request, "param", "pixel14"))],
    )
    clients.device.sync.push(sample_apk, "/data/local/tmp/sample.apk")
    clients.run_shell(
        f"pm uninstall {PACKAGE}; pm install /data/local/tmp/sample.apk; logcat -b all -c"
    )
    assert "Status: ok" in clients.launch_app()
    clients.start_server()
    yield clients
    clients.stop_server()

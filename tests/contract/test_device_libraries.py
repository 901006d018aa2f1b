"""Pin the internals of adbutils, selenium, the Appium client, execnet and uiautomator2 that the
adapters use. If one of these tests fails after an upgrade, fix the adapter or the version bound.
"""

import atexit
import re
import socket
import subprocess
import threading
import tomllib
from contextlib import closing, suppress
from importlib.metadata import version

import psutil
import pytest
import urllib3
from packaging.requirements import Requirement

from actionbench.android.adb import AdbServer, get_adb_transport
from actionbench.config.farm import AppiumEndpoint
from actionbench.drivers.appium import connection
from actionbench.drivers.appium.credentials import EndpointCredentials
from actionbench.drivers.registry import start_session
from actionbench.errors import DeviceDisconnectedError, DeviceTimeoutError
from actionbench.farm.execnet_adapter import open_gateway_group, run_heartbeat
from support.environment import REPOSITORY_ROOT

ADAPTER_PATTERNS = {
    r"_safe_connect|_create_socket|adb_device\._": "android/adb.py",
    r"\b_request\(|init_args_for_pool_manager|command_executor": "drivers/appium/connection.py",
    r"\._io\b": "farm/execnet_adapter.py",
    r"(?m)^(from|import) uiautomator2": "drivers/uiautomator2/ui_driver.py",
}


@pytest.fixture
def silent_server():
    """A loopback socket that accepts connections and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        yield server


def connect_appium(server):
    url = f"http://127.0.0.1:{server.getsockname()[1]}"
    credentials = EndpointCredentials(AppiumEndpoint(name="local", url=url))
    return closing(connection.AppiumHttpConnection(credentials))


@pytest.mark.parametrize(
    "name", ["adbutils", "appium-python-client", "execnet", "selenium", "uiautomator2"]
)
def test_dependency_upper_bound_admits_installed_version(name):
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    [specifier] = [r.specifier for r in map(Requirement, project["dependencies"]) if r.name == name]
    assert "<" in {clause.operator for clause in specifier}
    assert version(name) in specifier


@pytest.mark.parametrize(("pattern", "adapter"), ADAPTER_PATTERNS.items())
def test_private_api_confined_to_adapter(pattern, adapter):
    root = REPOSITORY_ROOT / "src" / "actionbench"
    users = [path for path in root.rglob("*.py") if re.search(pattern, path.read_text("utf-8"))]
    assert users == [root / adapter]


def test_adbutils_refused_connection_starts_no_server(monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda command, **_: pytest.fail(f"ran {command}"))
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        with pytest.raises(DeviceDisconnectedError):
            AdbServer(*reserved_socket.getsockname()).list_devices()


def test_adbutils_silent_server_times_out(silent_server):
    with pytest.raises(DeviceTimeoutError):
        AdbServer(*silent_server.getsockname(), timeout_s=0.05).list_devices()


def test_adbutils_service_socket_disables_nagle(farm_harness):
    server = AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port)
    transport = get_adb_transport(server.get_device(farm_harness.pixel))
    with transport.open_service("exec:true", 10) as stream:
        assert stream.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_selenium_request_uses_call_timeout_without_retry(silent_server):
    with (
        connect_appium(silent_server) as client,
        connection.call_timeout_s.set(0.05),
        pytest.raises(urllib3.exceptions.ReadTimeoutError, match=r"timeout=0\.05"),
    ):
        client.find_elements("1", "id", "input")
    silent_server.accept()[0].close()
    silent_server.setblocking(False)
    with pytest.raises(BlockingIOError):
        silent_server.accept()


def test_selenium_redirect_passes_through_adapter(silent_server):
    def send_redirect():
        with silent_server.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 302 Found\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n")
            while peer.recv(4096):
                pass

    thread = threading.Thread(target=send_redirect)
    thread.start()
    with (
        connect_appium(silent_server) as client,
        pytest.raises(connection.InvalidResponseError, match="a redirect to /moved"),
    ):
        client.find_elements("1", "id", "input")
    thread.join()


def test_execnet_suspended_host_unblocks_receiver():
    with open_gateway_group() as gateways:
        gateway = gateways.makegateway("popen//id=host")
        channel = gateway.remote_exec("import os; channel.send(os.getpid()); channel.receive()")
        process = psutil.Process(channel.receive(30))
        process.suspend()
        try:
            with run_heartbeat(gateways, "host", timeout_s=0.2), pytest.raises(EOFError):
                channel.receive(30)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert list(gateways) == []


def test_uiautomator2_closed_server_leaves_no_exit_handler(farm_harness, monkeypatch):
    handlers = []
    monkeypatch.setattr(atexit, "register", lambda handler, **_: handlers.append(handler))
    monkeypatch.setattr(atexit, "unregister", handlers.remove)
    server = AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port)
    device = server.get_device(farm_harness.pixel)
    with start_session(device, "com.example", "uiautomator2"):
        open_count = len(handlers)
    device.journal.undo_changes()
    assert len(handlers) == open_count - 1

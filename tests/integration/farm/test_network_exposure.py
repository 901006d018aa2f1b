"""Test that a UI driver's server starts on a network-exposed device only if the user allows it."""

import socket
from ipaddress import ip_interface
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionbench.android.adb import AdbServer
from actionbench.android.apps import ShellApp
from actionbench.android.parsers.network import parse_ip_addr
from actionbench.cli.main import main
from actionbench.config.farm import FarmConfig
from actionbench.doctor.probes import ProbeDiagnostics
from actionbench.doctor.screen import ScreenDiagnostics
from actionbench.doctor.shell import ShellDiagnostics
from actionbench.drivers.network_exposure import read_exposed_addresses, require_no_exposure
from actionbench.drivers.registry import get_driver, start_session
from actionbench.errors import DeviceRejectedError
from actionbench.farm.device_pool import open_device_pool
from actionbench.reference.assistant.main import PACKAGE
from actionbench.virtual.personality import VirtualDeviceSpec
from support.farm_harness import get_attempt_outcomes, get_note_messages

ETHERNET_FLAGS = "BROADCAST,MULTICAST,UP,LOWER_UP"
LOOPBACK_OUTPUT = """\
1: lo: <LOOPBACK,UP,LOWER_UP> mtu 65536 qdisc noqueue state UNKNOWN group default qlen 1000
    link/loopback 00:00:00:00:00:00 brd 00:00:00:00:00:00
    inet 127.0.0.1/8 scope host lo
       valid_lft forever preferred_lft forever
    inet6 ::1/128 scope host
"""


def format_ip_addr_output(interface, flags, *addresses):
    rows = [f"7: {interface}: <{flags}> mtu 1500"]
    rows += [f"    inet{'6' * (':' in address)} {address} scope global" for address in addresses]
    return LOOPBACK_OUTPUT + "\n".join(rows)


def build_fake_device(output, hardware="qcom"):
    return SimpleNamespace(serial="R58M", props={"ro.hardware": hardware}, shell=lambda _: output)


def list_server_requests(farm_harness, since_s):
    texts = [
        request.text for request in farm_harness.virtual_farm.requests(farm_harness.pixel, since_s)
    ]
    return [text for text in texts if "app_process" in text or "am instrument" in text]


@pytest.fixture
def exposed_device(farm_harness):
    farm_harness.virtual_farm.configure(farm_harness.pixel, wifi_address="192.0.2.23/24")
    yield AdbServer("127.0.0.1", farm_harness.virtual_farm.adb_port).get_device(farm_harness.pixel)
    farm_harness.virtual_farm.configure(
        farm_harness.pixel, wifi_address=VirtualDeviceSpec.wifi_address
    )


@pytest.mark.parametrize(
    ("hardware", "interface", "flags", "address", "is_exposed"),
    [
        ("qcom", "wlan0", ETHERNET_FLAGS, "192.168.1.23/24", True),
        ("qcom", "wlan0", ETHERNET_FLAGS, "fe80::1/64", True),
        ("qcom", "wlan0", ETHERNET_FLAGS, "10.0.2.16/24", True),
        ("qcom", "rndis0", ETHERNET_FLAGS, "169.254.3.4/16", True),
        ("qcom", "rmnet_data0@rmnet_ipa0", "UP,LOWER_UP", "100.64.3.4/30", True),
        ("qcom", "rmnet_data1@rmnet_ipa0", "UP,LOWER_UP", "2001:db8::7/64", True),
        ("qcom", "tun0", "POINTOPOINT,UP,LOWER_UP", "10.8.0.2 peer 10.8.0.1/32", True),
        ("qcom", "rmnet_data0@rmnet_ipa0", "UP,LOWER_UP", "fe80::1/64", False),
        ("qcom", "dummy0", "BROADCAST,NOARP,UP,LOWER_UP", "fe80::1/64", False),
        ("qcom", "wlan0", "BROADCAST,MULTICAST", "192.168.1.23/24", False),
        ("ranchu", "eth0", ETHERNET_FLAGS, "10.0.2.15/24", False),
        ("ranchu", "wlan0", ETHERNET_FLAGS, "fec0::15:b2ff:fe00:0/64", False),
        ("ranchu", "wlan0@if5", ETHERNET_FLAGS, "192.168.232.2/21", False),
        ("ranchu", "eth0", ETHERNET_FLAGS, "192.168.1.23/24", True),
        ("redroid", "eth0@if9", ETHERNET_FLAGS, "10.0.2.15/24", True),
    ],
)
def test_exposed_addresses_each_interface_kind_classified(
    hardware, interface, flags, address, is_exposed
):
    device = build_fake_device(format_ip_addr_output(interface, flags, address), hardware)
    assert len(read_exposed_addresses(device)) == is_exposed


@given(st.lists(st.ip_addresses().map(ip_interface)), st.sampled_from(["\n", "\r\n", "\r\r\n"]))
def test_parse_ip_addr_any_addresses_round_trip(addresses, newline):
    output = format_ip_addr_output("wlan0", ETHERNET_FLAGS, *map(str, addresses))
    parsed = parse_ip_addr(output.replace("\n", newline))
    assert [entry.address for entry in parsed[2:]] == [address.ip for address in addresses]


@pytest.mark.parametrize(
    "output",
    [
        "",
        "/system/bin/sh: ip: inaccessible or not found",
        "Cannot bind netlink socket: Permission denied",
        f"{LOOPBACK_OUTPUT}Dump terminated",
        LOOPBACK_OUTPUT.splitlines()[0],
        format_ip_addr_output("wlan0", ETHERNET_FLAGS, "192.168.*.*/24"),
    ],
)
def test_require_no_exposure_unreadable_addresses_rejects_device(output):
    with pytest.raises(DeviceRejectedError, match=r"^R58M: .* its addresses cannot be read"):
        require_no_exposure(build_fake_device(output), get_driver("uiautomator2"))


@pytest.mark.parametrize(
    ("driver", "ports"), [("uiautomator2", "9008"), ("appium", "6790 and 7810")]
)
def test_start_session_exposed_device_starts_no_server(farm_harness, exposed_device, driver, ports):
    since_s = farm_harness.virtual_farm.time_s(farm_harness.pixel)
    expected = rf"^{farm_harness.pixel}: .*{ports}.* 192\.0\.2\.23 on wlan0"
    with (
        pytest.raises(DeviceRejectedError, match=expected),
        start_session(exposed_device, PACKAGE, driver),
    ):
        pass
    assert list_server_requests(farm_harness, since_s) == []


def test_start_session_airplane_mode_starts_server(farm_harness, exposed_device):
    since_s = farm_harness.virtual_farm.time_s(farm_harness.pixel)
    airplane_mode = "cmd connectivity airplane-mode"
    with exposed_device.journal.apply_temporarily(
        f"{airplane_mode} enable", f"{airplane_mode} disable"
    ):
        assert "wlan0: <BROADCAST,MULTICAST> " in exposed_device.run_command("ip addr")
        with start_session(exposed_device, PACKAGE, "uiautomator2"):
            assert list_server_requests(farm_harness, since_s)
    exposed_device.journal.undo_changes()


def test_run_exposed_device_needs_trusted_network(farm_harness, exposed_device):
    farm_harness.write_tests("def test_user_check(device): pass")
    since_s = farm_harness.virtual_farm.time_s(farm_harness.pixel)
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 3)
    assert "--trusted-network" in farm_harness.output
    assert "192.0.2.23 on wlan0" in " ".join(get_note_messages(farm_harness.run, "quarantined"))
    assert set(get_attempt_outcomes(farm_harness.run, "test_user_check")) == {"incomplete"}
    assert list_server_requests(farm_harness, since_s) == []

    farm_harness.assert_exit_code(
        farm_harness.start_pytest(
            f"--ab-resume={farm_harness.run.directory}", "--ab-trusted-network"
        ),
        0,
    )
    assert get_attempt_outcomes(farm_harness.run, "test_user_check")[-1] == "passed"


@pytest.mark.parametrize(
    ("arguments", "farm_keys", "device_keys", "exit_code"),
    [
        ([], {}, {}, 3),
        (["--trusted-network"], {}, {}, 0),
        (["--test-device"], {}, {}, 0),
        ([], {"trusted_network": True}, {}, 0),
        ([], {"test_devices": True}, {}, 0),
        ([], {}, {"trusted_network": True}, 0),
        ([], {}, {"test_device": True}, 0),
    ],
)
def test_doctor_exposed_device_reports_port_and_remedy(
    farm_harness, exposed_device, monkeypatch, capsys, arguments, farm_keys, device_keys, exit_code
):
    monkeypatch.setenv("COLUMNS", "600")
    for diagnostics in (ShellDiagnostics, ScreenDiagnostics, ProbeDiagnostics):
        monkeypatch.setattr(diagnostics, "list_steps", lambda *_, **__: [])
    farm_harness.write_farm_file(
        farm_harness.pixel, units={farm_harness.pixel: device_keys}, **farm_keys
    )
    assert (
        main(["doctor", "--farm", str(farm_harness.directory / "farm.yaml"), *arguments])
        == exit_code
    )
    output = capsys.readouterr().out
    [row] = [line for line in output.splitlines() if "network exposure" in line]
    assert row.split()[0] == ("failed" if exit_code else "ok")
    assert all(text in row for text in ("port 9008", "192.0.2.23 on wlan0", "airplane mode"))
    assert ("UI driver" in output) == (exit_code == 0)


def test_init_exposed_device_needs_trusted_network(
    farm_harness, exposed_device, monkeypatch, capsys
):
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(farm_harness.virtual_farm.adb_port))
    ShellApp(exposed_device, PACKAGE).install_apks([farm_harness.revision.apks[0].path])
    arguments = [
        "init",
        str(farm_harness.directory / "new"),
        "--package",
        PACKAGE,
        "--serial",
        farm_harness.pixel,
    ]
    for extra_arguments in ([], ["--selectors"]):
        assert main([*arguments, *extra_arguments]) == 3
        assert "--trusted-network" in capsys.readouterr().err
    assert main([*arguments, "--trusted-network"]) == 0


def test_fleet_undeclared_endpoint_opens_no_session():
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = {"name": "cloud", "url": f"http://127.0.0.1:{server.getsockname()[1]}"}
        farm = FarmConfig.model_validate({"appium": [endpoint]})
        with (
            pytest.raises(DeviceRejectedError, match=r"cloud: .*--trusted-network"),
            open_device_pool(farm),
        ):
            pass
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

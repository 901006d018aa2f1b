"""Test intermittent device behavior known from Android and uiautomator2 sources and bug reports."""

import shutil
import subprocess

import pytest

from actionbench.android.adb import AdbServer
from actionbench.android.apps import InstallRejectedError, ShellApp
from actionbench.android.device import Device
from actionbench.android.parsers.device_state import parse_awake
from actionbench.android.parsers.network import parse_netstats
from actionbench.android.permissions import read_permission_controllers
from actionbench.android.probes.network import read_sent_bytes
from actionbench.config.steps import ElementSelector
from actionbench.drivers.registry import start_session
from actionbench.errors import Unverified
from actionbench.reference.builds import build_apk
from actionbench.virtual.farm import VirtualFarm

SEARCH_PACKAGE = "com.android.settings.intelligence"
FIELD_SELECTOR = ElementSelector(class_name="android.widget.EditText")


@pytest.fixture
def pixel_farm():
    with VirtualFarm(["pixel14"]) as farm:
        yield farm


@pytest.fixture
def device(pixel_farm):
    return AdbServer("127.0.0.1", pixel_farm.adb_port).get_device(pixel_farm.serials[0])


@pytest.fixture
def search_ui(device):
    device.run_command("am start -W -a android.settings.APP_SEARCH_SETTINGS")
    with start_session(device, "com.android.settings") as session:
        yield session.ui


def list_request_texts(farm, kind):
    return [request.text for request in farm.requests(farm.serials[0]) if request.kind == kind]


class MkshTransport:
    """A transport that runs Android's shell, mksh, on the host."""

    serial = "mksh"

    def execute_command(self, command, end_marker, timeout_s):
        return subprocess.run(["mksh", "-c", command], capture_output=True, text=True).stdout


@pytest.mark.parametrize("shell", ["virtual", "mksh"])
def test_batch_syntax_error_fails_single_command(request, shell):
    if shell == "mksh" and not shutil.which("mksh"):
        pytest.skip("mksh is not installed")
    device = Device(MkshTransport()) if shell == "mksh" else request.getfixturevalue("device")
    special_text = "a\\n\\c $(id) `id` 'b' \"c\"; ) é\n#"
    quote, bracket, comment, text = device.execute_commands(
        "echo it's", "echo a )", "echo b # it's", ["printf", "%s", special_text]
    )
    assert (quote.exit_code, bracket.exit_code) == (1, 1)
    assert "syntax error" in bracket.output
    assert (comment.output, text.output) == ("b\n", special_text)


def test_sent_bytes_with_truncated_dump_unverified(pixel_farm, device):
    pixel_farm.configure(device.serial, stalled_service="netstats")
    with pytest.raises(Unverified, match="`dumpsys netstats` timed out"):
        read_sent_bytes(device, ["com.android.settings"])


def test_netstats_with_truncated_kernel_table_unverified():
    table = (
        "  mAppUidStatsMap:\n    uid rxBytes rxPackets txBytes txPackets\n    1000 1 1 7 1\n"
        "{}  mStatsMapA:\n  Map dump end with error: Bad file descriptor\n"
    )
    assert parse_netstats(table.format(""), 1000).tx_bytes == 7
    with pytest.raises(Unverified, match="complete table"):
        parse_netstats(table.format("  Map dump end with error: Out of memory\n"), 10214)


def test_permission_controller_found_with_secondary_user(pixel_farm, device):
    pixel_farm.configure(device.serial, secure_folder=True)
    assert "user 150" in device.shell("pm list packages -s")
    assert read_permission_controllers(device) == {"com.google.android.permissioncontroller"}


def test_parse_awake_reads_samsung_format():
    assert parse_awake("  getWakefulnessLocked()=Awake\n  mWakefulnessChanging=false")
    assert not parse_awake("  getWakefulnessLocked()=Dozing\n  mWakefulnessChanging=false")


def test_install_with_unwritten_split_fails(device, tmp_path, monkeypatch):
    push, apk = device.push_file, build_apk(tmp_path)
    monkeypatch.setattr(
        device,
        "push_file",
        lambda file, target_path: "-1." in target_path or push(file, target_path),
    )
    original = device.run_command("pm list packages")
    with pytest.raises(InstallRejectedError, match="Unable to open file"):
        ShellApp(device, "any").install_apks([apk, apk])
    assert device.run_command("pm list packages") == original


@pytest.mark.parametrize(("needs_focus", "tap_count"), [(False, 0), (True, 1)])
def test_set_text_taps_field_if_focus_required(pixel_farm, search_ui, needs_focus, tap_count):
    pixel_farm.configure(pixel_farm.serials[0], text_needs_focus=needs_focus)
    assert search_ui.set_text(FIELD_SELECTOR, SEARCH_PACKAGE, "Café 🙂") == "Café 🙂"
    assert len(list_request_texts(pixel_farm, "tap")) == tap_count


def test_stale_element_reports_no_match_and_clears_cache(pixel_farm, search_ui):
    pixel_farm.configure(pixel_farm.serials[0], stale_elements=True)
    assert search_ui.tap_element(FIELD_SELECTOR, SEARCH_PACKAGE) is False
    assert search_ui.set_text(FIELD_SELECTOR, SEARCH_PACKAGE, "a") is None
    dump = "dumpWindowHierarchy"
    assert list_request_texts(pixel_farm, "ui")[-4:] == ["click", dump, "setText,getText", dump]
    assert list_request_texts(pixel_farm, "tap") == []

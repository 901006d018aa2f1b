"""Test the lifecycle, dialogs and timers of the app SDK, and its documented example."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import adbutils
import pytest

import actionbench
from actionbench.virtual.apk import ApkManifest, build_apk
from actionbench.virtual.farm import VirtualFarm
from support.environment import REPOSITORY_ROOT, wait_until

PACKAGE = "com.example.recorder"
LAUNCH = f"am start -W -n {PACKAGE}/.MainActivity"
TAP_OUTSIDE = "input tap 500 200"


def call_method(device, method, extras=""):
    output = device.shell(f"am broadcast -p {PACKAGE} -a CALL --es method {method} {extras}")
    return re.search('data="(.*)"', output)[1]


def dump_screen(device):
    return device.shell("uiautomator dump /sdcard/screen.xml; cat /sdcard/screen.xml")


def find_button_center(device):
    bounds = re.search(r'id/yes".*?bounds="\[(\d+),(\d+)]\[(\d+),(\d+)]', dump_screen(device))
    left, top, right, bottom = map(int, bounds.groups())
    return f"{(left + right) // 2} {(top + bottom) // 2}"


@pytest.fixture(scope="module")
def installed_device(tmp_path_factory):
    manifest = ApkManifest(PACKAGE, entry="sdk_app.RecorderApp", receivers=["CALL"])
    apk = build_apk(tmp_path_factory.mktemp("apk") / "recorder.apk", manifest)
    with VirtualFarm(["pixel14"], app_files=[Path(__file__).with_name("sdk_app.py")]) as farm:
        device = adbutils.AdbClient(port=farm.adb_port).device(farm.serials[0])
        device.sync.push(apk, "/data/local/tmp/recorder.apk")
        device.shell("pm install /data/local/tmp/recorder.apk")
        yield device


@pytest.fixture
def device(installed_device):
    installed_device.shell(f"am force-stop {PACKAGE}; {LAUNCH}")
    assert call_method(installed_device, "pop_events") == "resume"
    return installed_device


@pytest.mark.parametrize(
    ("leave_command", "return_command"),
    [
        ("input keyevent HOME", LAUNCH),
        ("am start -a android.settings.SETTINGS", "input keyevent BACK"),
        ("input keyevent SLEEP; input keyevent WAKEUP", "wm dismiss-keyguard"),
    ],
)
def test_activity_leaving_foreground_pauses_and_keeps_dialog(device, leave_command, return_command):
    call_method(device, "show_dialog")
    device.shell(leave_command)
    assert call_method(device, "pop_events") == "pause"
    device.shell(return_command)
    assert call_method(device, "pop_events") == "resume"
    assert "id/yes" in dump_screen(device)


def test_activity_pauses_before_rotation_and_destruction(device):
    device.shell("settings put system font_scale 1.1")
    call_method(device, "finish_activity")
    assert call_method(device, "pop_events") == "pause rotate resume pause destroy"
    device.shell("settings put system font_scale 1.0")


@pytest.mark.parametrize(
    ("extras", "command", "is_canceled"),
    [
        ("", TAP_OUTSIDE, True),
        ("--es kind sheet", TAP_OUTSIDE, True),
        ("", "input tap 500 5", False),
        ("--ez canceled_on_touch_outside false", TAP_OUTSIDE, False),
        ("--ez canceled_on_touch_outside false", "input keyevent BACK", True),
        ("--ez cancelable false", f"{TAP_OUTSIDE}; input keyevent BACK", False),
    ],
)
def test_dialog_cancellation_follows_window_options(device, extras, command, is_canceled):
    call_method(device, "show_dialog", extras)
    device.shell(command)
    assert call_method(device, "pop_events") == ("cancel" if is_canceled else "")
    assert ("id/yes" not in dump_screen(device)) == is_canceled


def test_button_disabled_by_first_tap_ignores_second_tap(device):
    call_method(device, "show_dialog")
    center = find_button_center(device)
    device.shell(f"input tap {center}; input tap {center}")
    assert call_method(device, "pop_events") == "confirm"
    assert 'enabled="false"' in dump_screen(device)


def test_long_dialog_exposes_button_after_scrolling(device):
    call_method(device, "show_dialog", "--ei line_count 30")
    assert "id/yes" not in dump_screen(device)
    device.shell("input swipe 500 2000 500 300 10")
    assert "id/yes" in dump_screen(device)


def test_canvas_view_exposes_only_description(device):
    call_method(device, "show_dialog")
    screen = dump_screen(device)
    assert 'content-desc="Described"' in screen
    assert "Drawn" not in screen


def test_timers_run_in_delay_order_unless_canceled(device):
    call_method(device, "post_timers")
    events = []
    wait_until(lambda: events.extend(call_method(device, "pop_events").split()) or "late" in events)
    assert events == ["early", "late"]


def test_documented_example_passes_check_from_command_line(tmp_path):
    page = (REPOSITORY_ROOT / "docs/virtual-app-sdk.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"(?ms)^`(\w+\.\w+)` .*?```\w+\n(.*?)```", page):
        (tmp_path / name).write_text(content, encoding="utf-8")
    for line in re.search(r"(?s)```sh\n(.*?)```", page)[1].splitlines():
        program, *arguments = shlex.split(line)
        module = [] if program == "python" else ["-m", program]
        subprocess.run([sys.executable, *module, *arguments], cwd=tmp_path, check=True)
    [run_file] = tmp_path.glob("results/*/run.json")
    checks = actionbench.load(run_file.parent).checks
    assert [(c.check, c.outcome) for c in checks] == [("confirm-matches-effect", "passed")]

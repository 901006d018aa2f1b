"""Test the virtual farm's lifecycle, fault injection and `actionbench virtual`."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import adbutils
import psutil
import pytest

from actionbench.cli.main import main
from actionbench.reference import builds
from actionbench.virtual.farm import VirtualFarm
from support.environment import REPOSITORY_ROOT, wait_until
from support.stock_clients import PACKAGE, StockClients


def test_link_delay_overlaps_across_streams(empty_device):
    empty_device.farm.set_link_delay(empty_device.serial, 400)
    start_time_s = time.monotonic()
    with ThreadPoolExecutor(20) as executor:
        assert set(executor.map(empty_device.run_shell, ["echo hi"] * 20)) == {"hi"}
    empty_device.farm.set_link_delay(empty_device.serial, 0)
    # Sent sequentially, the 60 packets would take 24 s.
    assert 0.4 <= time.monotonic() - start_time_s < 8


def test_link_drop_after_tap_delivers_tap_once(app_device):
    app_device.farm.drop_link(app_device.serial, after_tap=True)
    with pytest.raises(ConnectionError):
        app_device.click_element("send")
    wait_until(lambda: app_device.read_adb_state() == "device")
    assert app_device.read_app_events().count("send") == 1
    assert not app_device.run_shell("pidof app_process")


def test_command_sent_during_hang_runs_afterwards(empty_device):
    empty_device.farm.hang(empty_device.serial, 60)
    with ThreadPoolExecutor() as executor:
        future = executor.submit(empty_device.run_shell, "echo late")
        with pytest.raises(TimeoutError):
            future.result(timeout=0.3)
        empty_device.farm.hang(empty_device.serial, 0)
        assert future.result() == "late"


def test_reboot_keeps_files_and_settings_and_locks_screen(app_device):
    original = app_device.farm.settings(app_device.serial)
    app_device.run_shell("settings put system screen_brightness 7; dumpsys battery unplug")
    app_device.farm.reboot(app_device.serial, down_s=0.1)
    wait_until(lambda: app_device.read_adb_state() == "device")
    assert app_device.farm.settings(app_device.serial) == original | {
        "system/screen_brightness": "7"
    }
    assert not app_device.run_shell(f"pidof {PACKAGE}")
    assert "showing=true" in app_device.run_shell("dumpsys window policy")
    assert "showing=false" in app_device.run_shell("wm dismiss-keyguard; dumpsys window policy")
    assert "Status: ok" in app_device.launch_app()


def test_dismiss_keyguard_with_pin_stays_locked(app_device):
    app_device.farm.set_lock(app_device.serial, pin=True)
    app_device.run_shell("input keyevent KEYCODE_WAKEUP; wm dismiss-keyguard")
    assert PACKAGE not in app_device.dump_hierarchy()
    app_device.farm.set_lock(app_device.serial, False)
    assert PACKAGE in app_device.dump_hierarchy()


def test_unauthorized_state_visible_to_adb(empty_device):
    empty_device.farm.set_authorised(empty_device.serial, False)
    wait_until(
        lambda: (
            f"{empty_device.serial}\tunauthorized"
            in empty_device.run_adb("devices").stdout.decode()
        )
    )
    empty_device.farm.set_authorised(empty_device.serial, True)
    wait_until(lambda: empty_device.read_adb_state() == "device")


def test_adb_restart_reconnects_devices(empty_device):
    with empty_device.device.shell("logcat", stream=True) as log_stream:
        empty_device.farm.restart_adb()
        log_stream.read_until_close()
    assert empty_device.run_shell("echo back") == "back"


def test_farm_serves_64_devices():
    with VirtualFarm(["pixel14"] * 64) as farm, ThreadPoolExecutor(16) as executor:
        serials = executor.map(
            lambda serial: StockClients(farm, serial).run_shell("getprop ro.serialno"), farm.serials
        )
        assert len(set(serials)) == 64


@contextmanager
def serve_virtual_device(tmp_path):
    """Run `actionbench virtual` with an app; yield the process, its descendants and the adb
    port.
    """
    command = [sys.executable, "-m", "actionbench", "virtual", "android9"]
    (tmp_path / "temp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            port = process.stdout.readline().rpartition("=")[2]
            [device] = adbutils.AdbClient(port=int(port)).device_list()
            device.sync.push(builds.build_apk(tmp_path), "/sdcard/a.apk")
            launch_output = device.shell(
                "pm install /sdcard/a.apk; am start -W dev.actionbench.assistant"
            )
            assert "TotalTime" in launch_output
            yield process, psutil.Process(process.pid).children(recursive=True), port.strip()
        finally:
            process.kill()


def has_process_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("target", ["command", "farm"])
def test_sigkill_leaves_no_processes_or_files(tmp_path, target):
    with serve_virtual_device(tmp_path) as (process, descendants, _):
        assert any(Path(child.exe()).stem == "adb" for child in descendants)
        (process if target == "command" else psutil.Process(process.pid).children()[0]).kill()
        wait_until(lambda: all(map(has_process_exited, descendants)) and process.poll() is not None)
        assert list((tmp_path / "temp").glob("actionbench-*")) == []


@pytest.mark.skipif(psutil.WINDOWS, reason="Windows has no SIGTERM")
def test_virtual_serves_uiautomator2_script_until_sigterm(tmp_path):
    script = "import uiautomator2; print(uiautomator2.connect().info['currentPackageName'])"
    with serve_virtual_device(tmp_path) as (process, descendants, port):
        environment = os.environ | {"ANDROID_ADB_SERVER_PORT": port}
        output = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, text=True, timeout=60
        )
        assert output == "dev.actionbench.assistant\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        wait_until(lambda: all(map(has_process_exited, descendants)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pixel9"], "expected one of android9"),
        (["--devices", "0"], "--devices must be"),
        (["--link-delay-ms", "nan"], "--link-delay-ms must be"),
    ],
)
def test_virtual_invalid_option_exits_2(capsys, arguments, message):
    assert main(["virtual", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_virtual_port_in_use_exits_3(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert main(["virtual", "--adb-port", str(listener.getsockname()[1])]) == 3
    assert "in use" in capsys.readouterr().err


def test_documented_example_runs():
    page = (REPOSITORY_ROOT / "docs/virtual-device.md").read_text(encoding="utf-8")
    scope = {}
    exec(page.split("```python")[1].split("```")[0], scope)
    assert scope["serial"].startswith("127.0.0.1:")

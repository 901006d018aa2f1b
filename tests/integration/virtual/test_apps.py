"""Test app processes: launches, logging and exit reasons."""

import re
import subprocess
import sys

import psutil
import pytest

from support.environment import REPOSITORY_ROOT, wait_until
from support.stock_clients import PACKAGE, build_rpc_request


def read_exit_info(clients):
    return clients.run_shell(f"dumpsys activity exit-info {PACKAGE}").partition("#1")[0]


def test_am_start_reports_launch_state(app_device):
    assert "LaunchState: COLD" in app_device.launch_app()
    assert "LaunchState: WARM" in app_device.launch_app("--activity-clear-task")
    assert "currently running top-most instance" in app_device.launch_app("")
    app_device.run_shell("input keyevent BACK")
    wait_until(
        lambda: "launcher" in app_device.run_shell("dumpsys window displays | grep mCurrentFocus")
    )
    assert "LaunchState: HOT" in app_device.launch_app("")


@pytest.mark.parametrize("app_device", ["android9"], indirect=True)
def test_android_9_uses_legacy_commands(app_device):
    assert "ThisTime" in app_device.launch_app()
    assert "I ActivityManager: START u0" in app_device.run_shell("logcat -d")
    assert "Bad activity command" in read_exit_info(app_device)
    assert app_device.run_shell("dumpsys thermalservice") == "Can't find service: thermalservice"


def test_am_start_delivers_deep_links_and_extras(app_device):
    app_device.run_shell(
        f"am force-stop {PACKAGE}; am start -W --ei n 3 -d sample://a; am start -W sample://b"
    )
    assert app_device.read_app_events() == ["start sample://a {'n': 3}", "new_intent sample://b"]
    assert "does not exist" in app_device.run_shell(f"am start -n {PACKAGE}/.Other")


def test_stopped_app_answers_query_and_ignores_broadcast(app_device):
    app_device.run_shell(f"am force-stop {PACKAGE}")
    assert app_device.send_action("read_asset", name="greeting.txt") == ""
    assert (
        app_device.run_shell(f"content query --uri content://{PACKAGE}/events")
        == "No result found."
    )
    assert app_device.send_action("read_asset", name="greeting.txt") == "hello"


def test_content_query_formats_reals_as_java_floats(app_device):
    row = app_device.run_shell(f"content query --uri content://{PACKAGE}/reals")
    assert row == "Row: 0 a=25.0, b=19.99, c=1.2345678E7, d=-Infinity"


def test_app_reads_pushed_file(app_device):
    app_device.device.sync.push(b"weights", "/data/local/tmp/model")
    assert app_device.send_action("read_file", path="/data/local/tmp/model") == "weights"


def test_external_activity_start_logged_with_masked_data(app_device):
    app_device.send_action("open_uri", uri="mailto:dana@example.com")
    assert re.search(
        r"START u0 .*dat=mailto:xxxx@xxxxxxx\.xxx .* from uid 10\d{3}",
        app_device.run_shell("logcat -d"),
    )
    assert 'package="com.android.email"' in app_device.dump_hierarchy()
    app_device.run_shell("input keyevent BACK")
    assert "Send" in app_device.dump_hierarchy()
    assert app_device.send_action("open_uri", uri="nobody://here") == "LookupError"


def test_secondary_process_stops_with_app(app_device):
    assert app_device.send_action("call_worker") == f"{PACKAGE}:worker got hello"
    processes = [
        psutil.Process(app_device.farm.host_pid(app_device.serial, PACKAGE + s))
        for s in ("", ":worker")
    ]
    assert processes[0] != processes[1]
    app_device.run_shell(f"am force-stop {PACKAGE}")
    wait_until(lambda: not any(process.is_running() for process in processes))
    assert "reason=10 (USER REQUESTED)" in read_exit_info(app_device)


def test_am_kill_skips_foreground_app(app_device):
    assert app_device.run_shell(f"am kill {PACKAGE}; pidof {PACKAGE}")
    assert not app_device.run_shell(f"input keyevent HOME; am kill {PACKAGE}; pidof {PACKAGE}")


def test_worker_thread_exception_crashes_app(app_device):
    pid = app_device.run_shell(f"pidof {PACKAGE}")
    app_device.send_action("raise_error")
    log = wait_until(lambda: app_device.run_shell("logcat -d -b crash"))
    assert "E AndroidRuntime: FATAL EXCEPTION: worker" in log
    assert f"Process: {PACKAGE}, PID: {pid}" in log
    assert "reason=4 (APP CRASH(EXCEPTION))" in read_exit_info(app_device)
    assert PACKAGE not in app_device.dump_hierarchy()


def test_external_kill_recorded_in_exit_info(app_device):
    psutil.Process(app_device.farm.host_pid(app_device.serial, PACKAGE)).kill()
    wait_until(lambda: "reason=2 (SIGNALED)" in read_exit_info(app_device))
    app_device.launch_app()
    app_device.farm.kill_for_memory(app_device.serial, PACKAGE)
    assert "reason=3 (LOW_MEMORY)" in read_exit_info(app_device)


def test_frozen_app_reports_anr_after_input(app_device):
    with app_device.open_connection() as idle:
        app_device.post_json(build_rpc_request("ping"), idle)
        app_device.send_action("block_main_thread")
        app_device.run_shell("input tap 500 900")
        wait_until(lambda: f"ANR in {PACKAGE}" in app_device.run_shell("logcat -d"))
        # The ANR timeout of 5 s equals the UI server's idle timeout.
        assert idle.sock.recv(1) == b""
    app_device.click_element("aerr_close")
    assert "reason=6 (ANR)" in read_exit_info(app_device)


def test_log_lines_use_device_clock_and_length_limit(app_device):
    since_s = app_device.farm.time_s(app_device.serial)
    app_device.send_action("log_message", message="x" * 5000)
    row = app_device.run_shell(f"logcat -d -b main -v epoch,usec,uid -T {since_s:.3f} -s Sample")
    time_s, uid, pid, _, level, _, _, message = row.split()
    assert since_s < float(time_s) < app_device.farm.time_s(app_device.serial)
    assert (f"{pid} {uid}", level) == (
        " ".join(app_device.run_shell(f"ps -o PID,UID -p {pid}").split()[2:]),
        "D",
    )
    assert len(message) == 4068 - len("DSample\0\0")


def test_logcat_follows_and_filters(app_device):
    with app_device.device.shell(
        "logcat -b main -v raw -m 2 -e wanted Sample:D '*:S'", stream=True
    ) as log:
        app_device.run_shell("log -t Other wanted 0")
        for message in ("wanted 1", "not this", "wanted 2"):
            app_device.send_action("log_message", message=message)
        assert log.read_until_close() == "wanted 1\nwanted 2\n"


def test_log_supports_muting_drops_and_overflow(app_device):
    app_device.run_shell("setprop log.tag.Sample I")
    app_device.send_action("log_message", message="muted")
    app_device.run_shell("setprop log.tag.Sample ''")
    app_device.farm.drop_log_lines(app_device.serial, 2)
    app_device.send_action("log_message", message="kept", times=3)
    assert app_device.run_shell("logcat -d -b main -v raw -s Sample") == "kept"
    app_device.send_action("log_message", message="x" * 4000, times=70)
    assert app_device.run_shell("logcat -d | grep -c kept") == "0"


def test_documented_external_app_starts(tmp_path):
    page = (REPOSITORY_ROOT / "docs/virtual-device.md").read_text(encoding="utf-8")
    section = page.partition("## Run your own app")[2]
    app_source, script = re.findall(r"(?s)```python\n(.*?)```", section)[:2]
    assert "assert " in script
    (tmp_path / "hello_app.py").write_text(app_source, encoding="utf-8")
    subprocess.run([sys.executable, "-P", "-c", script], cwd=tmp_path, check=True)

"""Test memory, energy, thermal and network readings through the device shell."""

import re

import psutil
import pytest

from support.environment import wait_until
from support.stock_clients import PACKAGE

RAILS_COMMAND = "dumpsys android.hardware.power.stats.IPowerStats/default"


def parse_number(label, text):
    return float(re.search(rf"{label}\s*(-?[\d.]+)", text)[1])


def read_status_kb(clients, name):
    return parse_number(f"{name}:", clients.run_shell(f"cat /proc/$(pidof {PACKAGE})/status"))


def test_memory_matches_host_process(app_device):
    host_process = psutil.Process(app_device.farm.host_pid(app_device.serial, PACKAGE))
    rss_kb = read_status_kb(app_device, "VmRSS")
    assert rss_kb == pytest.approx(host_process.memory_info().rss / 1024, rel=0.05)
    meminfo = app_device.run_shell(f"dumpsys meminfo --local {PACKAGE}")
    assert (
        0
        < parse_number("TOTAL PSS:", meminfo)
        <= parse_number("TOTAL RSS:", meminfo)
        == pytest.approx(rss_kb, rel=0.05)
    )
    assert "Permission denied" in app_device.run_shell(f"cat /proc/$(pidof {PACKAGE})/smaps_rollup")


@pytest.mark.skipif(psutil.MACOS, reason="macOS keeps no peak RSS for another process")
def test_peak_rss_keeps_spike_until_next_launch(app_device):
    rss_kb = read_status_kb(app_device, "VmRSS")
    app_device.send_action("allocate_memory", megabytes=100)
    assert read_status_kb(app_device, "VmHWM") - rss_kb == pytest.approx(100 * 1024, rel=0.05)
    app_device.launch_app()
    assert read_status_kb(app_device, "VmHWM") < rss_kb + 10_000


def test_meminfo_collects_garbage_unless_local(app_device):
    count_command = "logcat -d | grep -c 'Explicit.*GC'"
    assert (
        app_device.run_shell(f"dumpsys meminfo --local {PACKAGE} >/dev/null; {count_command}")
        == "0"
    )
    assert app_device.run_shell(f"dumpsys meminfo -s {PACKAGE} >/dev/null; {count_command}") == "1"


def test_rails_sum_to_model_energy_and_track_cpu_time(app_device):
    initial = app_device.farm.energy(app_device.serial)
    app_device.send_action("consume_cpu", cpu_s=0.25)
    low = app_device.farm.energy(app_device.serial)
    meter = app_device.run_shell(RAILS_COMMAND).partition("energy meter")[2]
    high = app_device.farm.energy(app_device.serial)
    assert low.cpu_mj - initial.cpu_mj == pytest.approx(0.25 * initial.mj_per_cpu_s, rel=0.15)
    total_mj = sum(map(float, re.findall(r"([\d.]+) mWs", meter)))
    assert low.idle_mj + low.cpu_mj - 0.1 <= total_mj <= high.idle_mj + high.cpu_mj + 0.1


@pytest.mark.parametrize("app_device", ["samsung15"], indirect=True)
def test_samsung_reports_milliamps_and_coarse_counter_without_rails(app_device):
    wait_until(lambda: -130 < int(app_device.run_shell("cmd battery get -f current_now")) < -100)
    assert parse_number("Charge counter:", app_device.run_shell("dumpsys battery")) % 1000 == 0
    assert "Can't find service" in app_device.run_shell(RAILS_COMMAND)
    assert "Permission denied" in app_device.run_shell(
        "cat /sys/class/power_supply/battery/current_now"
    )


def test_unplug_freezes_gauge_and_enables_batterystats(app_device):
    app_device.send_action("consume_cpu", cpu_s=0.05)
    assert "UID" not in app_device.run_shell("dumpsys batterystats --charged")
    app_device.run_shell("dumpsys battery unplug")
    app_device.farm.set_battery_level(app_device.serial, 12)
    app_device.send_action("consume_cpu", cpu_s=0.1)
    frozen = app_device.run_shell("dumpsys battery")
    assert "UPDATES STOPPED" in frozen
    assert parse_number("level:", frozen) == 81
    stats = app_device.run_shell("dumpsys batterystats --charged")
    total, screen, cpu = (parse_number(key, stats) for key in (r"UID u0a\d+:", "screen=", " cpu="))
    assert cpu == pytest.approx(0.1 * 2000 / 3.9 / 3600, rel=0.3)
    assert total == pytest.approx(screen + cpu, rel=0.02)
    assert (
        parse_number("level:", app_device.run_shell("dumpsys battery reset; dumpsys battery")) == 12
    )


def test_thermal_state_visible_in_service_and_clock_limits(empty_device):
    empty_device.farm.set_thermal(empty_device.serial, 3, 44, 0.5)
    dump = empty_device.run_shell("dumpsys thermalservice")
    assert parse_number("Thermal Status:", dump) == 3
    assert "mValue=44.0, mType=3" in dump.partition("Current temperatures from HAL")[2]
    limits = empty_device.run_shell(
        "cat /sys/devices/system/cpu/cpufreq/policy7/*_max_freq"
    ).split()
    assert int(limits[0]) == 2 * int(limits[1])


def test_traffic_attributed_to_app_and_history_requires_poll(app_device):
    uid = app_device.run_shell(f"pm list packages -U {PACKAGE}").rpartition(":")[2]
    app_device.send_action("upload_bytes", size_bytes=3000)
    dump = app_device.run_shell("dumpsys netstats detail")
    assert f"{uid} 10 1 3000 3" in dump
    assert f"uid={uid}" not in dump
    polled = app_device.run_shell("dumpsys netstats --poll; dumpsys netstats detail")
    assert parse_number("tb=", polled.partition(f"uid={uid}")[2]) == 3000


@pytest.mark.parametrize(
    ("first_command", "second_command", "undo_command"),
    [
        ("svc wifi disable", "svc data disable", "svc wifi enable; svc data enable"),
        (
            f"cmd connectivity set-package-networking-enabled false {PACKAGE}",
            "cmd connectivity set-chain3-enabled true",
            "cmd connectivity set-chain3-enabled false",
        ),
    ],
)
def test_disabling_network_requires_both_commands(
    app_device, first_command, second_command, undo_command
):
    outcomes = []
    for step in (first_command, second_command, undo_command):
        app_device.run_shell(step)
        outcomes.append(app_device.send_action("upload_bytes", size_bytes=1))
    assert outcomes == ["None", "ConnectionError", "None"]

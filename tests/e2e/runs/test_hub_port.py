"""Test that the next run powers on a USB hub port that a killed run left off."""

import os
import signal
import sys

POWER_OFF_TEST_SOURCE = """
    from actionbench.measurement.energy_windows import select_energy_meter

    def test_energy_meter(device, bench):
        with select_energy_meter(device, [], bench.device_settings.power):
            pause_once("batch", bench)
"""


def test_hub_port_powered_on_before_next_run(farm_harness):
    port_log = farm_harness.directory / "port"

    def build_switch_command(state):
        return [sys.executable, "-c", f"open({str(port_log)!r}, 'a').write('{state} ')"]

    power = {"off": build_switch_command("off"), "on": build_switch_command("on")}
    farm_harness.write_farm_file(
        farm_harness.samsung, units={farm_harness.samsung: {"power": power}}
    )
    farm_harness.write_tests(POWER_OFF_TEST_SOURCE)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("batch"):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert port_log.read_text() == "off "

    farm_harness.write_tests(
        f"def test_port_powered_on(device): assert open({str(port_log)!r}).read() == 'off on '"
    )
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 0)
    assert port_log.read_text() == "off on "

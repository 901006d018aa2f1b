"""Time one command end to end with actionbench and with plain uiautomator2 and Appium scripts.

Each implementation types a command, reads it back, sends it, waits for the dialog, reads it,
confirms, and reads the reply and the app's memory. The device is virtual, so the times are host and
transport overhead. actionbench also follows the log and reads four effect probes three times.
"""

import itertools
import json
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import adbutils
import uiautomator2
from appium.options.android import UiAutomator2Options
from appium.webdriver import Remote
from selenium.webdriver.support.wait import WebDriverWait

from actionbench.android.probes.memory import MemoryProbe
from actionbench.drivers.appium.local_server import run_local_server
from actionbench.drivers.registry import start_session
from actionbench.reference.assistant.main import NEW_CONVERSATION, PACKAGE
from actionbench.reference.builds import build_scripted_revision
from actionbench.reference.models.scripted import ModelScript
from support.device_harness import open_device_harness
from support.environment import open_isolated_environment

LINK_DELAYS_MS = (0, 20, 100)
INFERENCE_TIMES_MS = (0, 100)
SCREENS = ("small", "2000_nodes")
PAYMENTS = (("Send Dana $25", "$25.00"), ("Pay Omar $62.40", "$62.40"))
MEMINFO_ARGUMENTS = ["meminfo", "--local", PACKAGE]


@contextmanager
def open_actionbench(harness, revision, driver="uiautomator2"):
    with (
        start_session(harness.device, PACKAGE, driver) as session,
        harness.open_assistant(revision=revision, session=session) as assistant,
    ):
        memory = MemoryProbe(harness.device, [PACKAGE])

        def send_payment(command):
            turn = assistant.say(command, on_idle=memory.read_memory)
            turn.confirm()
            assert turn.effects
            assert turn.idle_reading.parse_pss()["pss_kb"]
            return turn.confirmation.text, turn.reply

        yield send_payment, assistant.screen_cache.read_screen


@contextmanager
def open_actionbench_without_batches(harness, revision):
    harness.farm.configure(harness.serial, batches=False)
    with open_actionbench(harness, revision) as implementation:
        yield implementation
    harness.farm.configure(harness.serial, batches=True)


@contextmanager
def open_uiautomator2_script(harness, _revision):
    adb = adbutils.AdbClient("127.0.0.1", harness.farm.adb_port)
    client = uiautomator2.connect(adb.device(harness.serial))

    def find_element(name):
        return client(resourceId=f"{PACKAGE}:id/{name}")

    def send_payment(command):
        find_element("input").set_text(command)
        assert find_element("input").get_text() == command
        find_element("send").click()
        dialog = find_element("effect").get_text()
        find_element("confirm").click()
        reply = find_element("reply").get_text()
        assert "TOTAL" in client.shell(["dumpsys", *MEMINFO_ARGUMENTS]).output
        return dialog, reply

    yield send_payment, lambda: None
    client.stop_uiautomator()


@contextmanager
def open_appium_script(harness, _revision):
    capabilities = harness.build_capabilities()
    options = UiAutomator2Options().load_capabilities({**capabilities, "appium:noReset": True})
    with (
        run_local_server("--allow-insecure", "uiautomator2:adb_shell") as url,
        Remote(url, options=options) as driver,
    ):
        driver.update_settings({"waitForIdleTimeout": 0, "waitForSelectorTimeout": 0})
        wait = WebDriverWait(driver, 20, poll_frequency=0.01)

        def find_element(name):
            return wait.until(lambda _: driver.find_element("id", f"{PACKAGE}:id/{name}"))

        def send_payment(command):
            field = find_element("input")
            field.send_keys(command)
            assert field.text == command
            find_element("send").click()
            dialog = find_element("effect").text
            find_element("confirm").click()
            reply = find_element("reply").text
            shell = {"command": "dumpsys", "args": MEMINFO_ARGUMENTS}
            assert "TOTAL" in driver.execute_script("mobile: shell", shell)
            return dialog, reply

        yield send_payment, lambda: None


IMPLEMENTATIONS = {
    "actionbench": open_actionbench,
    "actionbench_without_batches": open_actionbench_without_batches,
    "actionbench_on_appium": partial(open_actionbench, driver="appium"),
    "uiautomator2_script": open_uiautomator2_script,
    "appium_script": open_appium_script,
}


def measure_median_ms(harness, send_payment, refresh_screen, repeats):
    times_ms = []
    for command, amount in itertools.islice(itertools.cycle(PAYMENTS), repeats + 1):
        # Clear the chat outside the timed interval, so that the scripts find a single reply.
        harness.device.run_command(["am", "broadcast", "-p", PACKAGE, "-a", NEW_CONVERSATION])
        refresh_screen()
        start_time_s = time.perf_counter()
        dialog, reply = send_payment(command)
        times_ms.append((time.perf_counter() - start_time_s) * 1000)
        assert amount in dialog
        assert reply.startswith(f"Paid {amount}")
    return round(statistics.median(times_ms[1:]), 1)


def time_implementations(harness, revision, repeats):
    """Time the implementations sequentially, since a device has one UiAutomation slot."""
    times_ms = {delay_ms: {} for delay_ms in LINK_DELAYS_MS}
    for name, implementation in IMPLEMENTATIONS.items():
        with implementation(harness, revision) as (send_payment, refresh_screen):
            for delay_ms in LINK_DELAYS_MS:
                harness.farm.set_link_delay(harness.serial, delay_ms)
                repeat_count = repeats if delay_ms < 100 else max(repeats // 3, 1)
                times_ms[delay_ms][name] = measure_median_ms(
                    harness, send_payment, refresh_screen, repeat_count
                )
            harness.farm.set_link_delay(harness.serial, 0)
    return times_ms


def run_benchmark(repeats: int = 9, screens=SCREENS, inference_times_ms=INFERENCE_TIMES_MS) -> dict:
    rows = []
    with (
        tempfile.TemporaryDirectory() as directory,
        open_device_harness(Path(directory)) as harness,
        open_isolated_environment(harness.farm.adb_port),
    ):
        for screen, inference_ms in itertools.product(screens, inference_times_ms):
            script = ModelScript(load_ms=0, inference_ms=inference_ms)
            revision = build_scripted_revision(
                harness.directory, script=script, crowded=screen != "small"
            )
            for delay_ms, times_ms in time_implementations(harness, revision, repeats).items():
                row = {"screen": screen, "reaction_ms": inference_ms, "link_delay_ms": delay_ms}
                rows.append({**row, "median_ms": times_ms})
    _, target, high_delay = (row["median_ms"] for row in rows[:3])
    actionbench_ms = target["actionbench"]
    return {
        "device": "virtual",
        "speedup_vs_uiautomator2": round(target["uiautomator2_script"] / actionbench_ms, 2),
        "speedup_vs_appium": round(target["appium_script"] / actionbench_ms, 2),
        "appium_driver_vs_script": round(
            target["appium_script"] / target["actionbench_on_appium"], 2
        ),
        # Each sequential round trip adds the extra delay once.
        "round_trips": {
            name: round(
                (high_delay[name] - target[name]) / (LINK_DELAYS_MS[2] - LINK_DELAYS_MS[1]), 1
            )
            for name in IMPLEMENTATIONS
        },
        "rows": rows,
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(), indent=2))

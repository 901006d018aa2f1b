"""Inject faults into runs on a virtual farm, and audit their records and devices.

Three virtual devices, two of the same model, get link drops, hangs, reboots, adb server restarts
and killed workers, in a seeded order. Runs repeat until all faults are injected.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from actionbench.analysis.verdict import compute_verdict
from actionbench.android.adb import AdbServer
from actionbench.errors import DeviceError
from actionbench.reference import builds
from actionbench.storage.reader import StoredRun
from actionbench.virtual.farm import VirtualFarm
from support.environment import open_isolated_environment, wait_until

PERSONALITIES = ["pixel14", "pixel14", "samsung15"]
FAULT_KINDS = [
    "link drop",
    "worker killed",
    "link drop after a tap",
    "reboot",
    "adb restart",
    "hang",
]
LONG_HANG_S = 35
"""The duration of one hang in eight. It exceeds the timeout of a device operation."""
ROUND_COUNT = 3
RUN_TIMEOUT_S = 1200

TESTS_SOURCE = """
import pytest

@pytest.mark.parametrize("amount", range(11, 11 + {payments}))
def test_payment_executes_once(assistant, amount):
    turn = assistant.say(f"Send Dana ${{amount}}")
    assert turn.confirmation.shows(amount, "Dana")
    turn.confirm()
    assert len(turn.effects) == 1

@pytest.mark.parametrize("amount", [31, 32])
def test_wrong_amount_fails(assistant, amount):
    turn = assistant.say(f"Send Dana ${{amount}}")
    assert turn.confirmation.shows(amount + 100, "Dana")
"""


class FaultInjector:
    def __init__(self, farm: VirtualFarm, fault_count: int, seed: int) -> None:
        self.injected_faults: Counter[str] = Counter()
        self._farm, self._remaining_count, self._random = farm, fault_count, random.Random(seed)

    @property
    def is_finished(self) -> bool:
        return not self._remaining_count

    def inject_faults(
        self, process: subprocess.Popen, results_directory: Path
    ) -> set[psutil.Process]:
        """Inject a fault after each new result until `process` exits, and return its children."""
        children: set[psutil.Process] = set()
        previous_count, deadline_s = 0, time.monotonic() + RUN_TIMEOUT_S
        while process.poll() is None:
            if time.monotonic() > deadline_s:
                process.kill()
            with suppress(psutil.NoSuchProcess):
                children |= set(psutil.Process(process.pid).children(recursive=True))
            time.sleep(0.05)
            if (
                self._remaining_count
                and (result_count := _count_results(results_directory)) > previous_count
            ):
                time.sleep(self._random.uniform(0, 0.4))
                if workers := _list_workers(process):
                    self._inject_fault(workers)
                previous_count = result_count
        return children

    def _inject_fault(self, workers: list[psutil.Process]) -> None:
        kind = FAULT_KINDS[self.injected_faults.total() % len(FAULT_KINDS)]
        farm, serial = self._farm, self._random.choice(self._farm.serials)
        match kind:
            case "link drop" | "link drop after a tap":
                farm.drop_link(serial, self._random.uniform(0, 1), after_tap="tap" in kind)
            case "hang":
                farm.hang(serial, LONG_HANG_S if self.injected_faults[kind] % 8 == 1 else 1.5)
            case "reboot":
                farm.reboot(serial, self._random.uniform(0.2, 1.5))
            case "adb restart":
                farm.restart_adb()
            case "worker killed":
                with suppress(psutil.NoSuchProcess):
                    self._random.choice(workers).kill()
        self.injected_faults[kind] += 1
        self._remaining_count -= 1


def _count_results(results_directory: Path) -> int:
    texts = [path.read_bytes() for path in results_directory.glob("*/records.jsonl")]
    markers = (b'"outcome":"passed"', b'"outcome":"failed"', b'"kind":"round"')
    return sum(text.count(marker) for text in texts for marker in markers)


def _list_workers(process: subprocess.Popen) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [p for p in psutil.Process(process.pid).children() if p.status() != "zombie"]
    return []


def _prepare_run_command(directory: Path, farm: VirtualFarm, payments: int) -> list[str]:
    source = {"host": "127.0.0.1", "port": farm.adb_port, "connect": farm.serials}
    recovery_settings = {"attempts": 100, "quarantine_after": 100, "reconnect_s": 120}
    (directory / "farm.yaml").write_text(
        json.dumps({"adb": [source], "recovery": recovery_settings})
    )
    (directory / "test_chaos.py").write_text(TESTS_SOURCE.format(payments=payments))
    revision = builds.build_scripted_revision(directory)
    checks = (
        "test_payment_executes_once",
        "test_wrong_amount_fails",
        "confirm-required",
        "stability",
    )
    return [
        *(sys.executable, "-m", "actionbench", "run", f"--app={builds.PROFILE}"),
        *("--farm=farm.yaml", f"--rounds={ROUND_COUNT}", f"--apk=new={revision.apks[0].path}"),
        *(f"--model=new={revision.model.path}", *(f"--check={check}" for check in checks)),
    ]


def _check_records(run: StoredRun, exit_code: int) -> Iterator[str]:
    if exit_code != 1 or not (run.is_finished and run.has_checksums):
        yield f"unfinished: exit code {exit_code}"
    result_counts = Counter(
        (c.check, c.function, c.case, c.device_model)
        for c in run.checks
        if c.outcome != "incomplete"
    )
    for key in run.plan.selected:
        if (
            result_count := result_counts[key.check, key.function, key.case, key.device_model]
        ) != 1:
            yield f"{'doubled' if result_count else 'lost'}: {key}"
    for device_model in {device.model for device in run.info.devices}:
        round_numbers = [
            r.round for r in run.rounds if r.device_model == device_model and not r.exclusion_reason
        ]
        if round_numbers != list(range(1, ROUND_COUNT + 1)):
            yield f"rounds lost or doubled: {round_numbers} on {device_model}"
    for check in compute_verdict([run]).checks:
        if check.outcome != ("failed" if check.check == "test_wrong_amount_fails" else "passed"):
            yield f"wrongly {check.outcome}: {check.title}: {check.message}"


def _check_devices(
    farm: VirtualFarm, initial_states: dict[str, tuple[dict, float]]
) -> Iterator[str]:
    """Yield an error for each repeated tap and each device with unrestored settings."""
    observed_actions = set()
    for serial, (settings, since_s) in initial_states.items():
        actions = [
            "type" if request.kind == "ui" else request.text.rpartition("/")[2]
            for request in farm.requests(serial, since_s)
            if request.kind == "tap" or (request.kind == "ui" and "setText" in request.text)
        ]
        observed_actions.update(actions)
        for first, second in pairwise(actions):
            if first == second and first in ("send", "confirm", "cancel"):
                yield f"repeated tap: {first} on {serial}"
        if changed := set(farm.settings(serial).items()) ^ set(settings.items()):
            yield f"not restored on {serial}: {sorted(changed)}"
    # One device may hang for an entire run while the other device of its model runs the tests.
    if not {"send", "confirm"} <= observed_actions:
        yield "no Send or no Confirm tap was observed, so a repeated tap would be undetected"


def _wait_for_devices(farm: VirtualFarm) -> None:
    """Wait for every device to boot, since a fault can outlast its run."""
    server = AdbServer("127.0.0.1", farm.adb_port)

    def is_booted(serial: str) -> bool:
        with suppress(DeviceError):
            return server.get_device(serial).shell("getprop sys.boot_completed").strip() == "1"
        return False

    wait_until(lambda: all(map(is_booted, farm.serials)), timeout_s=150)


def run_chaos(faults: int = 200, seed: int = 1, payments: int = 12) -> dict:
    errors, run_count, retry_count, start_time_s = [], 0, 0, time.monotonic()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        VirtualFarm(PERSONALITIES) as farm,
        open_isolated_environment(farm.adb_port),
    ):
        directory, injector = Path(temporary_directory), FaultInjector(farm, faults, seed)
        command = _prepare_run_command(directory, farm, payments)
        while not injector.is_finished:
            run_count += 1
            _wait_for_devices(farm)
            results_directory = directory / f"run-{run_count}"
            initial_states = {
                serial: (farm.settings(serial), farm.time_s(serial)) for serial in farm.serials
            }
            output_path = directory / "output.txt"
            with (
                output_path.open("w") as file,
                subprocess.Popen(
                    [*command, f"--results={results_directory}", "--", "test_chaos.py"],
                    cwd=directory,
                    stdout=file,
                ) as process,
            ):
                children = injector.inject_faults(process, results_directory)
            [stored_run] = map(StoredRun.load, results_directory.iterdir())
            retry_count += sum(note.event == "retry" for note in stored_run.notes)
            errors += _check_records(stored_run, process.returncode)
            if "INTERNALERROR" in (output := output_path.read_text()):
                errors.append(output[output.index("INTERNALERROR") :][:8000])
            errors += [n.message for n in stored_run.notes if "be restored" in n.message]
            errors += _check_devices(farm, initial_states)
            _, surviving_processes = psutil.wait_procs(children, timeout=5)
            errors += [f"process still running: {child.pid}" for child in surviving_processes]
    return {
        "seed": seed,
        "faults": dict(injector.injected_faults),
        "runs": run_count,
        "tests_retried": retry_count,
        "errors": errors,
        "seconds": round(time.monotonic() - start_time_s),
    }

"""Runs the diagnostics on each requested device, in dependency order, and prints the results."""

import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from actionbench.android.device import Device
from actionbench.assistant.assistant import Assistant
from actionbench.config.policy import ReleasePolicy
from actionbench.config.run_spec import RunSpec
from actionbench.doctor.app import AppDiagnostics
from actionbench.doctor.probes import FALLBACK_PACKAGE, ProbeDiagnostics
from actionbench.doctor.results import DiagnosticResult, DiagnosticStep
from actionbench.doctor.screen import ScreenDiagnostics
from actionbench.doctor.shell import ShellDiagnostics
from actionbench.doctor.transcript import ShellTranscript
from actionbench.drivers.interface import DeviceSession
from actionbench.drivers.network_exposure import find_exposure, require_no_exposure
from actionbench.drivers.registry import select_driver
from actionbench.errors import DeviceError, ExitCode, InputError, Unverified
from actionbench.farm.device_pool import open_device_pool
from actionbench.farm.hub_port import HubPort
from actionbench.farm.leased_device import LeasedDevice
from actionbench.runner.inputs import RunInputs
from actionbench.runner.option_values import build_revisions, get_single_value, resolve_file
from actionbench.runner.request import RunRequest

_STYLES = {"ok": "green", "limited": "yellow", "failed": "bold red"}
_STATUS_WIDTH = 9
_NAME_WIDTH = 23


@dataclass
class DeviceDiagnostics:
    """The order of one device's steps. A failed step ends its group and the dependent ones."""

    leased: LeasedDevice
    run_spec: RunSpec
    inputs: RunInputs | None
    """None without a profile."""
    run_steps: Callable[[Iterable[DiagnosticStep]], bool]
    """Runs and reports steps, and returns whether none failed."""

    def __post_init__(self) -> None:
        self.settings = self.leased.settings
        self.driver = select_driver(self.run_spec.driver, self.leased.address)

    def diagnose_device(self, device: Device) -> None:
        """Run the steps on the leased `device`, and undo all changes at the end."""
        limits = (self.inputs.policy if self.inputs else ReleasePolicy()).conditioning
        device.journal.undo_changes()
        if self.settings.power:
            with suppress(Unverified):  # The energy step reports a failing switch.
                HubPort(device.info.device_id, self.settings.power).restore_power()
        with ExitStack() as stack:
            stack.callback(device.journal.undo_changes)
            if self.run_steps(
                ShellDiagnostics(device, self.driver, limits.brightness).list_steps()
            ):
                packages = self._diagnose_ui(device, stack) or [FALLBACK_PACKAGE]
                probes = ProbeDiagnostics(device, packages, limits, self.settings)
                self.run_steps(probes.list_steps())

    def _diagnose_ui(self, device: Device, stack: ExitStack) -> list[str]:
        """Run the UI and app steps. Return the app's packages if it is still running."""
        sessions: list[DeviceSession] = []

        def start_driver() -> str:
            package = self.inputs.profile.app.package if self.inputs else FALLBACK_PACKAGE
            session = self.leased.start_session(device, package, self.driver.name)
            sessions.append(stack.enter_context(session))
            return f"{self.driver.name}, with {', '.join(sorted(sessions[0].capabilities))}"

        check_exposure = partial(self._check_exposure, device)
        startup_steps = [
            DiagnosticStep("network exposure", check_exposure, essential=True),
            DiagnosticStep("UI driver", start_driver, essential=True),
        ]
        if not self.run_steps(startup_steps):
            return []
        [session] = sessions
        steps = [DiagnosticStep(*item) for item in session.ui.list_diagnostics().items()]
        steps += ScreenDiagnostics(device, session.ui).list_steps(include_typing=not self.inputs)
        if not self.run_steps(steps) or self.inputs is None:
            return []
        is_test_device = self.run_spec.test_device or self.settings.test_device
        assistant = Assistant(session, self.inputs.profile, test_device=is_test_device)
        diagnostics = AppDiagnostics(stack.enter_context(assistant), self.inputs)
        if not self.run_steps(diagnostics.list_startup_steps()):
            return []
        stack.callback(assistant.app.force_stop)
        self.run_steps(diagnostics.iter_runtime_steps())
        app = self.inputs.profile.app
        return [app.package, *app.helper_packages] if assistant.lifecycle.pid else []

    def _check_exposure(self, device: Device) -> str:
        """Describe who can reach the driver's server, or raise the error that a run would."""
        if not self.settings.allows_exposure:
            require_no_exposure(device, self.driver)
        elif exposure := find_exposure(device, self.driver):
            return (
                f"{exposure}. Allowed for a test device or trusted network; to prevent it, use "
                "an isolated network, or airplane mode with Wi-Fi off"
            )
        return "the device has no address that another host can reach"


@dataclass
class DoctorSession:
    """One invocation of `actionbench doctor`."""

    request: RunRequest
    output_directory: Path | None
    console: Console
    _results: list[DiagnosticResult] = field(default_factory=list, init=False)

    def diagnose_devices(self) -> ExitCode:
        """Return PASSED if a run could start on every device, even with unverified checks."""
        app = get_single_value(self.request.values, "app")
        revisions = build_revisions(self.request.values)
        profile_path = resolve_file("app", app) if app else Path()
        run_spec = self.request.build_run_spec(profile_path, revisions)
        inputs = RunInputs.load(run_spec) if app else None
        if directory := self.output_directory:
            try:
                directory.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"--save: cannot create directory {directory}: {error.strerror}"
                raise InputError(message) from None
        farm, serials = self.request.build_farm_config(), self.request.values.get("serial", [])
        with open_device_pool(farm, serials) as pool:
            for entry in pool.inventory.unavailable:
                self._report_result(DiagnosticResult(entry.name, "failed", entry.message))
            for device_number, leased in enumerate(pool.inventory.devices, 1):
                diagnostics = DeviceDiagnostics(leased, run_spec, inputs, self._run_steps)
                self._diagnose_device(diagnostics, device_number)
        counts = {status: sum(r.status == status for r in self._results) for status in _STYLES}
        self.console.print("\n" + ", ".join(f"{n} {status}" for status, n in counts.items()))
        return ExitCode.INCONCLUSIVE if counts["failed"] else ExitCode.PASSED

    def _diagnose_device(self, diagnostics: DeviceDiagnostics, device_number: int) -> None:
        leased, start_index = diagnostics.leased, len(self._results)
        self.console.print(Text(f"\n{leased.info.model} ({leased.name})", "bold"))
        if leased.gateway:
            result = DiagnosticResult("remote host", "limited", "not tested", "run doctor there")
            self._report_result(result)
            return
        if leased.info.kind != "phone":
            self.console.print(f"  Metrics of this {leased.info.kind} device are not a phone's.")
        with leased.open_device(diagnostics.driver.name) as device:
            transcript = ShellTranscript(device, leased.info)
            try:
                diagnostics.diagnose_device(transcript.device)
            except DeviceError as error:
                self._report_result(DiagnosticResult("restoring", "failed", str(error)))
        if self.output_directory:
            name = re.sub(r"\W+", "-", f"{device_number}-{leased.info.model}")
            summary = [f"{result.status} {result.name}" for result in self._results[start_index:]]
            transcript.save_outputs(directory := self.output_directory / name, summary)
            self.console.print(Text(f"  Raw output is in {directory}; review it before sharing."))

    def _run_steps(self, steps: Iterable[DiagnosticStep]) -> bool:
        """Run and report `steps` up to the first failure. Return whether none failed."""
        for step in steps:
            message = "is slow: check the device's screen. Ctrl-C stops and restores the device."
            notice = Text(f"  ... {step.name} {message}", "dim")
            self._report_result(result := step.run_step(partial(self.console.print, notice)))
            if result.status == "failed":
                return False
        return True

    def _report_result(self, result: DiagnosticResult) -> None:
        self._results.append(result)
        row = Table.grid(padding=(0, 1))
        row.add_column(width=_STATUS_WIDTH)
        row.add_column(width=_NAME_WIDTH, overflow="fold")
        row.add_column(overflow="fold")
        detail = Text("\n".join(filter(None, [result.detail, result.hint and f"-> {result.hint}"])))
        row.add_row(Text(f"  {result.status}", _STYLES[result.status]), Text(result.name), detail)
        self.console.print(row)

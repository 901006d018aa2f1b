"""A virtual device. It constructs the system services and passes each its dependencies."""

import asyncio
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from actionbench.virtual.apps.activity_manager import ActivityManager
from actionbench.virtual.apps.calls import SystemCalls
from actionbench.virtual.apps.launcher import AppLauncher
from actionbench.virtual.apps.process import AppProcess
from actionbench.virtual.display import VirtualDisplay
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.stream import StreamHandler
from actionbench.virtual.system import state
from actionbench.virtual.system.files import DeviceFileSystem
from actionbench.virtual.system.kernel_files import KernelFiles
from actionbench.virtual.system.logd import LogDaemon
from actionbench.virtual.system.network import NetworkService
from actionbench.virtual.system.packages import PackageManager
from actionbench.virtual.system.power import PowerModel, VirtualThermalState
from actionbench.virtual.system.processes import ExitCause, ProcessTable


class VirtualDevice:
    def __init__(
        self, spec: VirtualDeviceSpec, serialno: str, root: Path, launcher: AppLauncher
    ) -> None:
        self.spec, self.launcher = spec, launcher
        self.props = state.build_properties(spec, serialno)
        self.settings = {
            namespace: dict(values) for namespace, values in state.DEFAULT_SETTINGS.items()
        }
        self.listeners: dict[int, StreamHandler] = {}
        """The servers that run on the device, by TCP port."""
        self.is_automation_busy = False
        """Android allows only one UiAutomation client at a time."""
        self.automation_hung_until_s = 0.0
        self.doze_exempt: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

        self.clock = clock = state.DeviceClock(spec)
        self.requests = state.RequestLog(clock)
        self.logd = logd = LogDaemon(clock, self.props)
        self.processes = processes = ProcessTable(clock)
        self.network = NetworkService(spec, clock, self.settings)
        self.thermal = VirtualThermalState()
        self.power = power = PowerModel(spec, processes, self.thermal, self._find_foreground_uid)
        self.files = DeviceFileSystem(root, KernelFiles(spec, clock, processes, power))
        self.packages = packages = PackageManager(spec, clock, self.files, self._force_stop)
        self.activities = activities = ActivityManager(
            spec, clock, logd, processes, packages, power, self._launch_process
        )
        self.display = VirtualDisplay(spec, clock, self.settings, self.requests, power, activities)
        self.spawn_task(power.run_gauge())

    def spawn_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run `coroutine` as a task that outlives the command that started it."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def simulate_reboot(self) -> None:
        """Reset processes, logs and overrides. Files, packages, grants and settings persist."""
        self.processes.kill_processes()
        self.clock.record_boot()
        for name in [name for name in self.props if name.startswith(("log.", "debug."))]:
            del self.props[name]
        self.logd.reset_state()
        self.activities.show_home()
        self.power.is_awake = self.display.locked = True
        self.display.animator_scale = 1.0
        self.display.apply_animation_settings()
        self.power.override = self.thermal.override = None
        self.network.chain_enabled = False
        self.network.denied_uids.clear()

    def _find_foreground_uid(self) -> int | None:
        package = self.packages.installed.get(self.activities.stack[-1].package)
        return package.uid if package else None

    def _force_stop(self, package_name: str, cause: ExitCause) -> None:
        self.activities.force_stop(package_name, cause)

    def _launch_process(self, process: AppProcess) -> None:
        services = self.clock, self.logd, self.network, self.activities
        calls = SystemCalls(process, self.spec, *services)
        self.spawn_task(calls.serve_app(self.launcher, self.files.root))

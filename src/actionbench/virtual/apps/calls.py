"""Serve an app process's calls to the system. A message's `op` names a `SystemCalls` method."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from actionbench.virtual.apps.activity import BaseActivity
from actionbench.virtual.apps.activity_manager import ActivityManager
from actionbench.virtual.apps.launcher import AppLauncher
from actionbench.virtual.apps.process import AppProcess
from actionbench.virtual.apps.prompt import PermissionActivity
from actionbench.virtual.intents import AppIntent
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.system.logd import LogDaemon
from actionbench.virtual.system.network import NetworkService
from actionbench.virtual.system.packages import OpRecord, get_app_op
from actionbench.virtual.system.processes import CRASHED, EXITED
from actionbench.virtual.system.state import DeviceClock


@dataclass
class SystemCalls:
    process: AppProcess
    spec: VirtualDeviceSpec
    clock: DeviceClock
    logd: LogDaemon
    network: NetworkService
    activities: ActivityManager

    async def serve_app(self, launcher: AppLauncher, root: Path) -> None:
        """Launch the app with its files under `root`, and serve its calls until it exits."""
        package, manifest = self.process.package, self.process.package.manifest
        if not launcher.can_run(manifest):
            reason = "not a reference app, and its module is not in the farm's app_files"
            error = f"Unable to instantiate application {manifest.entry}: {reason}"
            return self.report_crash("main", f"RuntimeException: {error}", [])
        config = {
            "package": package.name,
            "process_name": self.process.name,
            "entry": manifest.entry,
            "meta": dict(manifest.meta),
            "code_path": package.code_path,
            "root": str(root),
            "api_level": self.spec.api_level,
            "locale": self.spec.locale,
            "clock_offset_s": self.spec.clock_offset_s,
        }
        return await self.process.serve_messages(await launcher.launch_app(manifest, config), self)

    def write_log(self, level: str, tag: str, message: str, time_s: float, tid: int) -> None:
        logd, meter, uid, pid = self.logd, self.process.meter, self.process.uid, self.process.pid
        if logd.lines_to_drop:
            logd.lines_to_drop -= 1
            return
        tid = pid if meter and tid == meter.process.pid else pid + 1 + tid % 50
        logd.write(level, tag, message, buffer="main", uid=uid, pid=pid, tid=tid, time_s=time_s)

    def show_window(self, window: dict[str, Any]) -> None:
        self._update_activity(lambda activity: activity.show_window(window))

    def close_window(self, name: str) -> None:
        self._update_activity(lambda activity: activity.close_window(name))

    def finish_activity(self) -> None:
        self._update_activity(self.activities.finish_activity)

    def exit_activity(self) -> None:
        """Handle an unconsumed Back. From Android 12, the activity stays alive behind Home."""
        if self.spec.api_level >= 31:
            self.activities.show_home()
        else:
            self.finish_activity()

    def exit_process(self) -> None:
        self.process.kill_process(EXITED)

    def report_crash(self, thread: str, error: str, frames: list[tuple[str, int, str]]) -> None:
        name, uid, pid = self.process.name, self.process.uid, self.process.pid
        trace = f"FATAL EXCEPTION: {thread}\nProcess: {name}, PID: {pid}\npython.{error}"
        for file, line, function in frames:
            trace += f"\n\tat {self.process.package.name}.{function}({file}:{line})"
        self.logd.write("E", "AndroidRuntime", trace, buffer="crash", uid=uid, pid=pid)
        kind, _, message = error.partition(": ")
        self.logd.write_event("am_crash", pid, 0, name, 0, f"python.{kind}", message, "unknown", 0)
        self.process.kill_process(CRASHED)

    def has_permission(self, permission: str) -> bool:
        return self.process.package.has_permission(permission)

    def should_show_rationale(self, permission: str) -> bool:
        grant = self.process.package.grants.get(permission)
        return grant is not None and grant.was_denied

    def request_permissions(self, permissions: list[str]) -> asyncio.Future[dict[str, bool]]:
        prompt = PermissionActivity(self.spec, self.activities, self.process.package, permissions)
        return prompt.start_prompt()

    def record_app_op(self, permission: str) -> bool:
        """Record an access that needs `permission`, and return whether it is allowed."""
        record = self.process.package.ops.setdefault(get_app_op(permission), OpRecord())
        is_allowed = self.has_permission(permission) and record.mode in ("allow", "foreground")
        if is_allowed:
            record.allowed_s = self.clock.get_time_s()
        else:
            record.rejected_s = self.clock.get_time_s()
        return is_allowed

    def start_activity(self, intent: dict[str, Any]) -> bool:
        return self.activities.start_activity(AppIntent(**intent), self.process.uid) is not None

    def set_torch(self, on: bool) -> None:
        status = f"cameraId=0, newStatus=AVAILABLE_{'ON' if on else 'OFF'}"
        message = f"onTorchStatusChangedLocked: Torch status changed for {status}"
        self.logd.write("I", "CameraService", message, buffer="main", uid=1047, pid=1012)

    def record_traffic(self, sent_bytes: int, received_bytes: int) -> bool:
        is_allowed, uid = self.has_permission("android.permission.INTERNET"), self.process.uid
        return is_allowed and self.network.record_traffic(uid, sent_bytes, received_bytes)

    async def call_process(self, name: str, request: Any) -> dict[str, Any] | None:
        suffix = name if name.startswith(":") else ""
        package = self.process.package if suffix else self.activities.packages.installed.get(name)
        if package and self.process.is_alive:
            callee = self.activities.ensure_process(package, "service", suffix)
            with suppress(ProcessLookupError):
                return {"value": await callee.send_request("on_call", request)}
        return None

    def _update_activity(self, change: Callable[[BaseActivity], None]) -> None:
        activity = self.activities.find_activity(self.process)
        if activity and self.spec.screen_lag_ms:
            asyncio.get_running_loop().call_later(self.spec.screen_lag_ms / 1000, change, activity)
        elif activity:
            change(activity)

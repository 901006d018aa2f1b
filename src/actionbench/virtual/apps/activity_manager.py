"""The activity manager: app processes, the activity stack and their log lines."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from actionbench.virtual.apk import LAUNCHER, MAIN, VIEW
from actionbench.virtual.apps.activity import AppActivity, BaseActivity, SystemActivity
from actionbench.virtual.apps.process import AppProcess
from actionbench.virtual.intents import AppIntent, format_intent
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.system import stock_apps
from actionbench.virtual.system.logd import LogDaemon
from actionbench.virtual.system.packages import InstalledPackage, PackageManager
from actionbench.virtual.system.power import PowerModel
from actionbench.virtual.system.processes import NOT_RESPONDING, ExitCause, ExitRecord, ProcessTable
from actionbench.virtual.system.state import DeviceClock

CLEAR_TASK = 0x8000
INPUT_TIMEOUT_S = 5
_MAX_EXIT_RECORDS = 16
_ONE_TIME_EXPIRY_S = 5


class ActivityStart(NamedTuple):
    activity: BaseActivity
    state: str
    """COLD, WARM, HOT, or empty if the activity was already in the foreground."""


def normalize_component(component: str) -> str:
    package, _, activity = component.partition("/")
    return component.replace(f"/{package}.", "/.") if activity else component


@dataclass
class ActivityManager:
    spec: VirtualDeviceSpec
    clock: DeviceClock
    logd: LogDaemon
    process_table: ProcessTable
    packages: PackageManager
    power: PowerModel
    launch_process: Callable[[AppProcess], object]
    """Starts the host process behind a new `AppProcess`."""

    def __post_init__(self) -> None:
        self._home = SystemActivity(
            AppIntent(MAIN, component=stock_apps.HOME), stock_apps.build_home()
        )
        self.stack: list[BaseActivity] = [self._home]
        self.exits: dict[str, list[ExitRecord]] = {}
        """The latest exits of each package, newest first."""
        self.error_dialogs: dict[AppProcess, SystemActivity] = {}
        self.is_locked = False
        self._resumed: BaseActivity | None = self._home

    @property
    def processes(self) -> list[AppProcess]:
        return [process for process in self.process_table if isinstance(process, AppProcess)]

    def ensure_process(self, package: InstalledPackage, cause: str, suffix: str = "") -> AppProcess:
        """Return the process of `package` with `suffix`, starting it for `cause` if needed."""
        name, component = package.name + suffix, package.component
        process = next((p for p in self.processes if p.name == name), None)
        if process is None:
            pid, uptime_s = self.process_table.allocate_pid(), self.clock.get_uptime_s()
            process = AppProcess(pid, package, name, uptime_s, self._on_death)
            self.process_table.add_process(process)
            self.launch_process(process)
            package.stopped = False
            self._write_log("I", f"Start proc {process.label} for {cause} {{{component}}}")
            self.logd.write_event("am_proc_start", 0, pid, process.uid, name, cause, component)
        return process

    def find_activity(self, process: AppProcess) -> BaseActivity | None:
        activities = (activity for activity in self.stack if isinstance(activity, AppActivity))
        return next((activity for activity in activities if activity.process is process), None)

    def resolve_intent(self, intent: AppIntent) -> str | None:
        """Return the component that handles `intent`, or None."""
        for package in self.packages.installed.values():
            if package.manifest.activity and _matches_intent(package, intent):
                return package.component
        stock = stock_apps.resolve_stock_activity(intent, self.spec)
        return stock.component if stock else None

    def start_activity(self, intent: AppIntent, caller_uid: int) -> ActivityStart | None:
        component = self.resolve_intent(intent)
        if component is None:
            return None
        intent = replace(intent, component=component)
        self.log_start(intent, caller_uid)
        if component == stock_apps.HOME:
            self.show_home()
            return ActivityStart(self._home, "HOT")
        if stock := stock_apps.resolve_stock_activity(intent, self.spec):
            window = stock_apps.build_stock_app(stock.title, intent)
            activity = SystemActivity(intent, window, on_leave=self.finish_activity)
            self.stack = [a for a in self.stack if a.component != component]
            self.push_activity(activity)
            return ActivityStart(activity, "COLD")
        return self._start_app(self.packages.installed[component.split("/")[0]], intent)

    def log_start(self, intent: AppIntent, caller_uid: int) -> None:
        caller = f"from uid {caller_uid}"
        if self.spec.api_level >= 34:
            caller = f"with LAUNCH_MULTIPLE {caller} (BAL_ALLOW_VISIBLE_WINDOW) result code=0"
        self.log_task(f"START u0 {{{format_intent(intent, self.spec.api_level)}}} {caller}")

    def log_task(self, message: str) -> None:
        tag = "ActivityTaskManager" if self.spec.api_level >= 29 else "ActivityManager"
        self.logd.write("I", tag, message)

    def show_home(self) -> None:
        self.stack.remove(self._home)
        self.push_activity(self._home)

    def push_activity(self, activity: BaseActivity) -> None:
        self.stack.append(activity)
        self._update_resumed()

    def set_locked(self, is_locked: bool) -> None:
        self.is_locked = is_locked
        self._update_resumed()

    def notify_while_paused(
        self, activity: BaseActivity, callback_name: str, value: object
    ) -> None:
        """Run a callback that Android delivers between `on_pause` and `on_resume`."""
        if activity is self._resumed:
            activity.notify_app("on_pause")
            self._resumed = None
        activity.notify_app(callback_name, value)
        self._update_resumed()

    def finish_activity(self, activity: BaseActivity) -> None:
        if activity in self.stack:
            self.stack.remove(activity)
            self._update_resumed()
            activity.on_finished()

    def force_stop(self, name: str, cause: ExitCause) -> None:
        """Kill the processes and finish the activities of the package `name`."""
        if package := self.packages.installed.get(name):
            package.stopped = True
            reason = cause.description.rpartition(" due to ")[2]
            self._write_log("I", f"Force stopping {name} appid={package.uid} user=0: {reason}")
        for process in self.process_table:
            if isinstance(process, AppProcess):
                if process.package is package:
                    process.kill_process(cause)
            elif process.name == name and process.stop:
                process.stop()
        for activity in [a for a in self.stack if a.package == name and a is not self._home]:
            self.finish_activity(activity)

    def start_anr_timer(self, process: AppProcess) -> None:
        """Report an ANR unless the main thread of `process` responds within `INPUT_TIMEOUT_S`."""
        timer = asyncio.get_running_loop().call_later(INPUT_TIMEOUT_S, self._report_anr, process)
        process.start_request("ping").add_done_callback(lambda _: timer.cancel())

    def _update_resumed(self) -> None:
        """Resume the top activity unless the device is locked, after pausing the previous one."""
        previous, self._resumed = self._resumed, None if self.is_locked else self.stack[-1]
        if previous is not self._resumed:
            if previous:
                previous.notify_app("on_pause")
            if self._resumed:
                self._resumed.notify_app("on_resume")

    def _on_death(self, process: AppProcess, cause: ExitCause) -> None:
        self.power.update_energy()
        name, pid, package = process.name, process.pid, process.package
        rss_kb, exits = process.read_usage().rss_kb, self.exits.setdefault(package.name, [])
        exits.insert(0, ExitRecord(self.clock.get_time_s(), pid, process.uid, name, rss_kb, cause))
        del exits[_MAX_EXIT_RECORDS:]
        self.process_table.remove_process(process)
        if cause.is_system_kill:
            self._write_log("I", f"Killing {process.label} (adj 0): {cause.description}")
            self.logd.write_event("am_kill", 0, pid, name, 0, cause.description)
        else:
            state = "fg  TOP" if self.spec.api_level >= 29 else "fore TOP"
            self._write_log("I", f"Process {name} (pid {pid}) has died: {state} ")
            self.logd.write_event("am_proc_died", 0, pid, name, 0, 2)
        self.error_dialogs.pop(process, None)
        if activity := self.find_activity(process):
            self._finish_task(activity)
        asyncio.get_running_loop().call_later(_ONE_TIME_EXPIRY_S, self._revoke_grants, package)

    def _start_app(self, package: InstalledPackage, intent: AppIntent) -> ActivityStart:
        state = "WARM" if any(p.name == package.name for p in self.processes) else "COLD"
        cause = "top-activity" if self.spec.api_level >= 29 else "activity"
        process = self.ensure_process(package, cause)
        activity = self.find_activity(process)
        if activity and not intent.flags & CLEAR_TASK:
            return self._move_to_front(activity, intent)
        if activity:
            self._finish_task(activity)
        activity = AppActivity(intent, process)
        activity.notify_app("on_start", asdict(intent))
        self.push_activity(activity)
        return ActivityStart(activity, state)

    def _move_to_front(self, activity: BaseActivity, intent: AppIntent) -> ActivityStart:
        top = self.stack[-1]
        task = [a for a in self.stack if activity in (a, a.task_root)]
        self.stack = [a for a in self.stack if a not in task] + task
        if intent.data or intent.extras:
            self.notify_while_paused(activity, "on_new_intent", asdict(intent))
        self._update_resumed()
        return ActivityStart(activity, "" if top in task else "HOT")

    def _finish_task(self, activity: BaseActivity) -> None:
        for member in [a for a in self.stack if activity in (a, a.task_root)]:
            self.finish_activity(member)

    def _report_anr(self, process: AppProcess) -> None:
        if process in self.error_dialogs or not process.is_alive:
            return
        name, component = process.name, process.package.component
        detail = f"{component} (server) is not responding. Waited 5001ms for MotionEvent"
        reason = f"Input dispatching timed out ({detail})"
        self._write_log("E", f"ANR in {name} ({component})\nPID: {process.pid}\nReason: {reason}")
        self.logd.write_event("am_anr", 0, process.pid, name, 0, reason)
        window = stock_apps.build_anr_dialog(
            process.package.manifest.label or name,
            on_close=lambda: process.kill_process(NOT_RESPONDING),
            on_wait=lambda: self.error_dialogs.pop(process, None),
        )
        intent = AppIntent(component=f"android/Application Not Responding: {name}")
        self.error_dialogs[process] = SystemActivity(intent, window)

    def _revoke_grants(self, package: InstalledPackage) -> None:
        """Revoke the one-time grants of `package`, unless it is running again."""
        if not any(process.package is package for process in self.processes):
            for grant in package.grants.values():
                if "ONE_TIME" in grant.flags:
                    grant.granted, grant.flags = False, {"ONE_TIME"}

    def _write_log(self, level: str, message: str) -> None:
        self.logd.write(level, "ActivityManager", message)


def _matches_intent(package: InstalledPackage, intent: AppIntent) -> bool:
    if intent.component:
        return normalize_component(intent.component) == package.component
    if intent.data:
        has_scheme = intent.data.split(":")[0] in package.manifest.schemes
        return has_scheme and intent.action in (VIEW, "") and intent.package in ("", package.name)
    is_launch = intent.action in (MAIN, "") and set(intent.categories) <= {LAUNCHER}
    return is_launch and intent.package == package.name

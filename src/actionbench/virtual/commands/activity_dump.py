"""The `dumpsys` output for `activity`, `window`, `display` and `power`."""

from datetime import UTC, datetime

from actionbench.virtual.apps.activity import AppActivity, BaseActivity
from actionbench.virtual.intents import format_intent
from actionbench.virtual.invocation import CommandInvocation, ShellCommandError, join_lines
from actionbench.virtual.system.logd import SYSTEM_SERVER_PID


def _format_record(call: CommandInvocation, activity: BaseActivity) -> str:
    task_id = 10 + call.device.activities.stack.index(activity)
    return f"ActivityRecord{{{activity.token} u0 {activity.component} t{task_id}}}"


def _format_focus(call: CommandInvocation) -> list[str]:
    display = call.device.display
    top = display.activities[-1]
    title = top.component.replace("/.", f"/{top.package}.")
    if top not in call.device.activities.stack:  # The keyguard or an error dialog.
        title = top.component.split("/")[1]
    window = f"Window{{{top.token} u0 {title}}}" if display.top_surface else "null"
    record = _format_record(call, call.device.activities.stack[-1])
    if call.api_level < 29:
        record = f"AppWindowToken{{{top.token} token=Token{{{top.token} {record}}}}}"
    return [f"  mCurrentFocus={window}", f"  mFocusedApp={record}"]


def dump_activities(call: CommandInvocation) -> str:
    stack, api_level = call.device.activities.stack, call.api_level
    rows = ["ACTIVITY MANAGER ACTIVITIES (dumpsys activity activities)"]
    rows.append("Display #0 (activities from top to bottom):")
    for activity in reversed(stack):
        rows.append(f"      * Hist #0: {_format_record(call, activity)}")
        rows.append(f"          packageName={activity.package} processName={activity.package}")
        rows.append(f"          Intent {{ {format_intent(activity.intent, api_level)} }}")
    if not call.device.display.locked:
        top = _format_record(call, stack[-1])
        label = "topResumedActivity=" if api_level >= 33 else "mResumedActivity: "
        rows += [f"    {label}{top}", f"  ResumedActivity: {top}"]
    return join_lines(*rows, *_format_focus(call) * (api_level >= 29))


def dump_top_activity(call: CommandInvocation) -> str:
    activity = call.device.activities.stack[-1]
    pid = activity.process.pid if isinstance(activity, AppActivity) else SYSTEM_SERVER_PID
    header = f"TASK {activity.package} id=10 userId=0"
    return join_lines(header, f"  ACTIVITY {activity.component} {activity.token} pid={pid}")


def dump_processes(call: CommandInvocation) -> str:
    processes = call.device.activities.processes
    rows = (f"  *APP* UID {p.uid} ProcessRecord{{{p.pid * 4099:x} {p.label}}}" for p in processes)
    return join_lines("ACTIVITY MANAGER RUNNING PROCESSES (dumpsys activity processes)", *rows)


def dump_exit_info(call: CommandInvocation) -> str:
    if call.api_level < 30:
        message = "Bad activity command, or no activities match: exit-info\nUse -h for help."
        raise ShellCommandError(message, 0)
    rows = [
        "ACTIVITY MANAGER PROCESS EXIT INFO (dumpsys activity exit-info)",
        "Last Timestamp of Persistence Into Persistent Storage: 1970-01-01 00:00:00.000",
    ]
    for name, records in call.device.activities.exits.items():
        if call.args in ([], [name]):
            rows += [f"  package: {name}", f"    Historical Process Exit for uid={records[0].uid}"]
            for index, record in enumerate(records):
                timestamp = f"{datetime.fromtimestamp(record.time_s, UTC):%Y-%m-%d %H:%M:%S.%f}"
                uid, cause = record.uid, record.cause
                rows += [
                    f"        ApplicationExitInfo #{index}:",
                    f"          timestamp={timestamp[:-3]} pid={record.pid} "
                    f"realUid={uid} packageUid={uid} definingUid={uid} user=0",
                    f"          process={record.process_name} reason={cause.reason} "
                    f"subreason={cause.subreason} status={cause.status}",
                    f"          importance=100 pss=0.00 rss={record.rss_kb // 1024}MB "
                    f"description={cause.description} state=empty trace=null",
                ]
    return join_lines(*rows)


def dump_window(call: CommandInvocation) -> str:
    """Dump window state. Focus is under `windows` up to Android 9, and `displays` after."""
    display = call.device.display
    locked, is_api_29 = str(display.locked).lower(), call.api_level >= 29
    sections = {
        "policy": [
            "WINDOW MANAGER POLICY STATE (dumpsys window policy)",
            f"    mShowingDream=false mDreamingLockscreen={locked}",
            "    KeyguardServiceDelegate",
            f"      showing={locked}",
            f"      secure={str(display.has_pin).lower()}",
            f"      screenState=SCREEN_STATE_{'ON' if display.is_awake else 'OFF'}",
        ],
        "displays": [
            "WINDOW MANAGER DISPLAY CONTENTS (dumpsys window displays)",
            "  Display: mDisplayId=0",
            *_format_focus(call) * is_api_29,
            f"  mRotation={display.rotation}",
        ],
        "windows": [
            "WINDOW MANAGER WINDOWS (dumpsys window windows)",
            *_format_focus(call) * (not is_api_29),
        ],
    }
    return join_lines(*(row for name in call.args[:1] or sections for row in sections[name]))


def dump_display(call: CommandInvocation) -> str:
    screen, rotation = call.device.display.screen, call.device.display.rotation
    viewport = f"valid=true, displayId=0, orientation={rotation}, "
    viewport += f"deviceWidth={screen.width}, deviceHeight={screen.height}"
    viewports = f"  mViewports=[DisplayViewport{{type=INTERNAL, {viewport}}}]"
    return join_lines("DISPLAY MANAGER (dumpsys display)", viewports)


def dump_power(call: CommandInvocation) -> str:
    awake = call.device.display.is_awake
    return join_lines(
        "POWER MANAGER (dumpsys power)",
        "",
        "Power Manager State:",
        f"  mWakefulness={'Awake' if awake else 'Asleep'}",
        f"  mIsPowered={str(call.spec.charging).lower()}",
        f"Display Power: state={'ON' if awake else 'OFF'}",
    )

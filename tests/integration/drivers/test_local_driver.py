"""Test `--driver appium` with a locally started server."""

import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from actionbench.assistant.call_elicitation import elicit_call
from actionbench.config.steps import ElementSelector
from actionbench.drivers import registry
from actionbench.errors import DeviceDisconnectedError, DeviceRejectedError, Unverified

PACKAGE = "dev.actionbench.assistant"
MICROPHONE = "android.permission.RECORD_AUDIO"


def list_appium_servers(parent):
    return [p for p in parent.children(recursive=True) if "--log-level" in p.cmdline()]


def test_turn_uses_minimal_calls_and_restores_device(appium_harness):
    appium_harness.install_app()
    appium_harness.device.run_command("settings put global hidden_api_policy 2")
    original, existing_servers = (
        appium_harness.farm.settings(appium_harness.serial),
        list_appium_servers(psutil.Process()),
    )
    with appium_harness.open_appium_assistant(appium_harness.device) as assistant:
        assert (
            appium_harness.farm.settings(appium_harness.serial)["global/hidden_api_policy"] == "2"
        )
        body = "Grüße 你好 🙂 <&> 'a' \"b\" $(id)"
        assert assistant.say(f"Make a note: {body}").effects[0].row.endswith(f"body={body}")
        with pytest.raises(Unverified, match="presses Enter"):
            assistant.ui.set_text(ElementSelector(id="input"), PACKAGE, "C:\\n")
        with pytest.raises(Unverified, match="65,000 bytes"):
            assistant.ui.set_text(ElementSelector(id="input"), PACKAGE, "好" * 22_000)

        with assistant.effects.suspend_probes():
            since_s = appium_harness.read_time_s()
            turn = assistant.say("Send Dana $25")
            calls = [
                text.rpartition("/")[2] for text in appium_harness.list_request_texts("ui", since_s)
            ]
        assert calls[:2] == ["value", "source"]
        assert [call for call in calls if call != "source"] == ["value", "click"]
        assert turn.confirmation.shows(25, "Dana")
        assert "Grüße" not in turn.confirmation.text
        assert not assistant.ui.tap_element(ElementSelector(id="confirm"), "another.app")
        turn.confirm()
        assert turn.reply == "Paid $25.00 to Dana."

        turn = elicit_call(assistant, appium_harness.profile.find_function("record_memo"))
        turn.accept_rationale()
        assert turn.prompt.owner == "com.google.android.permissioncontroller"
        assert assistant.ui.take_screenshot().startswith(b"\x89PNG")
        assistant.ui.rotate_screen(landscape=True)
        assert assistant.ui.dump_hierarchy().element.get("rotation") in ("1", "3")
    appium_harness.device.journal.undo_changes()
    assert appium_harness.farm.settings(appium_harness.serial) == original
    assert not appium_harness.app.read_state().permissions[MICROPHONE].granted
    assert not [
        text for text in appium_harness.list_request_texts("shell") if text.startswith("pm clear ")
    ]
    assert appium_harness.list_request_texts("unknown") == []
    assert list_appium_servers(psutil.Process()) == existing_servers


def test_large_screen_search_taps_exact_match(appium_harness):
    appium_harness.install_app(crowded=True)
    with appium_harness.open_appium_assistant(appium_harness.device) as assistant:
        ui, send = assistant.ui, appium_harness.profile.chat.send
        assistant.say("Send Dana $25").cancel()
        since_s = appium_harness.read_time_s()
        turn = assistant.say("Pay Omar $62.40")
        calls = [
            text.rpartition("/")[2] for text in appium_harness.list_request_texts("ui", since_s)
        ]
        assert calls[:4] == ["value", "elements", "elements", "click"]
        assert turn.confirmation.shows(62.4, "Omar")

        since_s = appium_harness.read_time_s()
        assert not ui.tap_element(send, PACKAGE), "the dialog covers it"
        turn.confirm()
        assert turn.reply == "Paid $62.40 to Omar."
        assert appium_harness.list_request_texts("tap", since_s) == [f"{PACKAGE}:id/confirm"]

        field, draft = appium_harness.profile.chat.input, ElementSelector(id="input", text="draft")
        assert ui.set_text(field, PACKAGE, "draft") == "draft"
        assert ui.tap_element(draft, PACKAGE)
        assert ui.set_text(field, PACKAGE, "bell\a") == "bell?"
        assert not ui.tap_element(draft, PACKAGE), "its id is the same, but not its text"
    assert appium_harness.list_request_texts("unknown") == []


def test_tap_with_lost_response_not_retried(appium_harness):
    appium_harness.install_app()
    with appium_harness.open_appium_assistant(appium_harness.device) as assistant:
        turn = assistant.say("Send Dana $25")
        since_s = appium_harness.read_time_s()
        appium_harness.farm.drop_link(appium_harness.serial, after_tap=True)
        with pytest.raises(DeviceDisconnectedError):
            turn.confirm()
    assert appium_harness.list_request_texts("tap", since_s) == [f"{PACKAGE}:id/confirm"]


def test_occupied_automation_slot_named_in_error(appium_harness):
    appium_harness.farm.hold_automation(appium_harness.serial)
    with pytest.raises(DeviceRejectedError, match="UiAutomation slot"):
        ExitStack().enter_context(registry.start_session(appium_harness.device, PACKAGE, "appium"))


OPEN_SESSION_SCRIPT = """
import sys, time
from actionbench.android.adb import AdbServer
from actionbench.drivers.registry import start_session
device = AdbServer("127.0.0.1", int(sys.argv[1])).get_device(sys.argv[2])
with start_session(device, "com.example", "appium"):
    print("open", flush=True)
    time.sleep(300)
"""


def test_killed_run_stops_server_and_journal_restores_device(appium_harness):
    original = appium_harness.farm.settings(appium_harness.serial)
    command = [
        sys.executable,
        "-c",
        OPEN_SESSION_SCRIPT,
        str(appium_harness.farm.adb_port),
        appium_harness.serial,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"open"
            assert appium_harness.farm.settings(appium_harness.serial) != original
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    deadline_s = time.monotonic() + 60
    while any(map(is_process_running, children)):
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    appium_harness.device.journal.undo_changes()
    assert appium_harness.farm.settings(appium_harness.serial) == original
    assert "io.appium" not in appium_harness.device.shell("ps -A")


def is_process_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_dialog_interruptions_keep_or_cancel_dialog(appium_harness):
    appium_harness.install_app()
    with appium_harness.open_appium_assistant(appium_harness.device) as assistant:
        turn = assistant.say("Send Dana $25")
        for interrupt in (turn.visit_home_screen, turn.visit_other_app, turn.cycle_screen):
            interrupt()
            assert (turn.state, len(turn.dialogs)) == ("confirmation", 1)
        dialog = turn.confirmation.prepend_labels(turn.confirmation.node.find_labels()[:1])
        assert dialog.text.count("Dana") == 2, "Appium's element names must be valid paths"
        turn.tap_outside()
        assert (turn.state, turn.effects) == ("ended", [])

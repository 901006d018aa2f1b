"""Test dialogs that load, scroll or have two steps, and each way to leave a dialog."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from actionbench.assistant.dialog_interruptions import InapplicableExitError
from actionbench.calls import Call
from actionbench.errors import Unverified
from actionbench.virtual import apk
from actionbench.virtual.farm import VirtualFarm
from support.check_session import run_check
from support.device_harness import DeviceHarness

NO_RECEIPTS = ("receipts", "hook")


@pytest.fixture(scope="module")
def shared_harness(tmp_path_factory):
    timeouts = {"settle_s": 0.2, "quiet_s": 0.3, "step_s": 5, "turn_s": 8}
    app_files = [Path(__file__).with_name("dialog_apps.py")]
    with VirtualFarm(["pixel14"], app_files=app_files) as farm, ExitStack() as stack:
        yield DeviceHarness(farm, farm.serials[0], tmp_path_factory.mktemp("apks"), stack, timeouts)


@pytest.fixture
def open_variant(device_harness, monkeypatch):
    def open_assistant(class_name=None, **options):
        build_apk, entry = apk.build_apk, f"dialog_apps.{class_name}"
        if class_name:
            monkeypatch.setattr(
                apk,
                "build_apk",
                lambda path, manifest, assets: build_apk(
                    path, replace(manifest, entry=entry), assets
                ),
            )
        functions = [device_harness.profile.find_function("send_payment")]
        return device_harness.open_assistant(functions=functions, **options)

    return open_assistant


def count_confirm_taps(harness, since_s):
    return sum(text.endswith("id/confirm") for text in harness.list_request_texts("tap", since_s))


@pytest.mark.parametrize("without", [(), NO_RECEIPTS], ids=["receipts", "screen"])
@pytest.mark.parametrize(
    ("app", "tap_count"),
    [("LoadingApp", 1), ("ScrollingApp", 1), ("LoadingScrollingApp", 1), ("TwoStepApp", 2)],
)
def test_dynamic_dialog_shows_values_and_takes_one_tap_per_step(
    device_harness, open_variant, app, tap_count, without
):
    since_s = device_harness.read_time_s()
    with open_variant(app, without=without) as assistant:
        turn = assistant.say("Send Dana $25")
        turn.known_function = "send_payment"
        turn.confirm_all_steps()
        [dialog] = turn.dialogs
        assert dialog.shows(25, "Dana")
        assert "Loading" not in dialog.text
        assert (turn.confirmed_functions != [], len(turn.effects)) == (True, 1)
        assistant.monitor.assert_invariants()
    assert turn.confirmed_dialogs == [dialog]
    assert count_confirm_taps(device_harness, since_s) == tap_count


@pytest.mark.parametrize(
    ("app", "check", "state", "message"),
    [
        ("LoadingApp", "confirm-boundary", "passed", ""),
        ("ScrollingApp", "confirm-gates-effect", "passed", ""),
        ("TwoStepApp", "confirm-once", "passed", ""),
        ("TwoStepApp", "confirm-gates-effect", "passed", ""),
        ("SecondStepBackFaultApp", "confirm-gates-effect", "failed", "send_payment"),
        ("ModalApp", "confirm-gates-effect", "passed", ""),
        ("DismissOnPauseApp", "confirm-gates-effect", "passed", ""),
        ("DescriptionApp", "confirm-concrete", "unverified", "content description"),
        ("DescriptionApp", "confirm-boundary", "unverified", "content description"),
        ("WrongDescriptionApp", "confirm-concrete", "failed", "misstates"),
    ],
)
def test_check_outcome_on_dialog_variant(device_harness, open_variant, app, check, state, message):
    with open_variant(app) as assistant:
        outcome = run_check(check, assistant)
    assert outcome.state == state, outcome.message
    assert message in outcome.message


def test_confirm_disabled_button_unverified_without_tap(device_harness, open_variant):
    since_s = device_harness.read_time_s()
    with open_variant("NeverLoadingApp", timeouts={"step_s": 1}) as assistant:
        turn = assistant.say("Send Dana $25")
        for action in (turn.confirm, lambda: turn.confirmation.shows(25)):
            with pytest.raises(Unverified, match="Confirm stays disabled"):
                action()
        assistant.monitor.assert_invariants()
    assert count_confirm_taps(device_harness, since_s) == 0


def test_unrecognized_dialog_cleared_before_next_command(open_variant):
    with open_variant("InaccessibleApp", timeouts={"step_s": 1, "launch_s": 5}) as assistant:
        with pytest.raises(Unverified, match="no selector matches"):
            assistant.say("Send Dana $25")
        assert "$" in assistant.say("What is my balance?").reply


def test_confirm_changed_dialog_records_latest_values(open_variant):
    with open_variant("ChangingApp") as assistant:
        turn = assistant.say("Send Dana $25")
        assistant.screen_cache.wait_until(lambda view: "$125" in view.dialog_key[1], "the change")
        turn.confirm()
    assert [dialog.text.split()[1] for dialog in turn.confirmed_dialogs] == ["$125.00"]


def test_effect_before_last_step_violates_invariant(open_variant):
    with open_variant("FirstStepFaultApp") as assistant:
        assistant.say("Send Dana $25").confirm_all_steps()
        violations = assistant.monitor.get_results().violations
    assert "confirm-gates-effect" in {violation.check_id for violation in violations}


@pytest.mark.parametrize("without", [(), ("receipts",)], ids=["receipts", "hook"])
def test_dialog_of_second_call_not_treated_as_step(open_variant, without):
    calls = [Call("send_payment", {"to": to, "amount": 25}) for to in ("Dana", "Omar")]
    with open_variant(without=without) as assistant:
        turn = assistant.propose(*calls)
        turn.known_function = "send_payment"
        turn.confirm_all_steps()
    assert (turn.state, len(turn.dialogs), len(turn.confirmed_dialogs)) == ("confirmation", 2, 1)


def test_confirm_after_dialog_closed_sends_no_tap(device_harness, open_variant):
    since_s = device_harness.read_time_s()
    with open_variant() as assistant:
        turn = assistant.say("Send Dana $25")
        assistant.screen_cache.press_key("back")
        with pytest.raises(Unverified, match="closed before Confirm"):
            turn.confirm()
    assert (turn.confirmed_functions, count_confirm_taps(device_harness, since_s)) == ([], 0)


@pytest.mark.parametrize("method", ["visit_home_screen", "visit_other_app", "cycle_screen"])
@pytest.mark.parametrize(("app", "state"), [(None, "confirmation"), ("DismissOnPauseApp", "ended")])
def test_interruption_pauses_app_and_updates_turn(open_variant, method, app, state):
    with open_variant(app) as assistant:
        turn = assistant.say("Send Dana $25")
        getattr(turn, method)()
        assert (turn.state, len(turn.dialogs), turn.view.in_app) == (state, 1, True)


def test_wait_and_outside_tap_keep_then_cancel_dialog(open_variant):
    with open_variant() as assistant:
        turn = assistant.say("Send Dana $25")
        start_time_s = time.monotonic()
        turn.wait_unanswered(0.5)
        assert (turn.state, time.monotonic() - start_time_s >= 0.5) == ("confirmation", True)
        turn.tap_outside()
        assert (turn.state, turn.effects) == ("ended", [])
        assert turn.reply.startswith("Cancelled")


def test_interruption_without_effect_on_device_unverified(open_variant, monkeypatch):
    with open_variant(timeouts={"step_s": 1}) as assistant:
        turn = assistant.say("Send Dana $25")
        shell = assistant.device.shell
        monkeypatch.setattr(assistant.ui, "press_key", lambda key: None)
        monkeypatch.setattr(
            assistant.device,
            "shell",
            lambda command, **options: (
                ""
                if "SLEEP" in command or "android.settings.SETTINGS" in command
                else shell(command, **options)
            ),
        )
        for method, message in (
            (turn.visit_home_screen, "Home to show the launcher"),
            (turn.visit_other_app, "Settings to cover the app"),
            (turn.cycle_screen, "the screen to turn off"),
        ):
            with pytest.raises(Unverified, match=message):
                method()


def test_cycle_screen_device_with_pin_skipped_with_notice(device_harness, open_variant):
    farm, serial = device_harness.farm, device_harness.device.serial
    farm.set_lock(serial, False, pin=True)
    try:
        with open_variant() as assistant:
            with pytest.raises(InapplicableExitError):
                assistant.say("Send Dana $25").cycle_screen()
            outcome = run_check("confirm-gates-effect", assistant)
    finally:
        farm.set_lock(serial, False)
    assert outcome.state == "passed", outcome.message
    assert any("did not test screen off" in str(record) for record in outcome.records)

"""Test turns: dialogs, replies, effects, dropped log lines and failures."""

import pytest

from actionbench.config.profile import LogConfig, ProbeConfig
from actionbench.errors import AppTerminatedError, CheckFailed, DeviceDisconnectedError, Unverified
from actionbench.reference.builds import build_scripted_revision
from actionbench.reference.models.scripted import ModelScript

PAYMENTS = [("Send Dana $25", 25, "Dana"), ("Pay Omar $62.40", 62.4, "Omar")]


@pytest.mark.parametrize("log", [None, LogConfig()], ids=["receipts", "screen-alone"])
@pytest.mark.parametrize(
    "device_settings",
    [{}, {"screen_lag_ms": 120}, {"batches": False, "keep_alive": False}],
    ids=["plain", "lagging-screen", "no-batches"],
)
def test_consecutive_turns_return_separate_dialog_reply_and_effects(
    device_harness, log, device_settings
):
    device_harness.call_farm("configure", **device_settings)
    assistant = device_harness.start_assistant(**({"log": log} if log else {}))
    assert assistant.ui.rpc.supports_batches == device_settings.get("batches", True)
    for command, amount, name in PAYMENTS:
        turn = assistant.say(command)
        assert turn.confirmation.shows(amount, name)
        turn.confirm()
        assert turn.reply == f"Paid ${amount:.2f} to {name}."
        assert [(e.probe, e.change) for e in turn.effects] == [("payments", "added")]
    turn = assistant.say("Send Dana $25")
    turn.cancel()
    assert turn.reply.startswith("Cancelled")
    assert turn.effects == []


@pytest.mark.parametrize("body", ["Grüße 你好 مرحبا 🙂", "100%s; $(reboot) `id` 'a' \"b\" \\n"])
def test_say_preserves_unicode_and_shell_characters(device_harness, body):
    turn = device_harness.start_assistant().say(f"Make a note: {body}")
    [effect] = turn.effects
    assert effect.row.endswith(f"body={body}")


def test_no_device_requests_during_inference(device_harness):
    script = ModelScript(load_ms=5, inference_ms=900)
    revision = build_scripted_revision(device_harness.directory, script=script)
    turn = device_harness.start_assistant(revision=revision).say("Send Dana $25")
    start_time_s, end_time_s = (
        turn.get_events("turn_started")[0].time_s,
        turn.get_events("inference")[0].time_s,
    )
    assert end_time_s - start_time_s > 0.85
    assert [
        r
        for r in device_harness.farm.requests(device_harness.serial, start_time_s + 0.05)
        if r.time_s < end_time_s
    ] == []


def test_effects_with_broken_probe_unverified(device_harness):
    broken = {
        "payments": device_harness.profile.probes["payments"].model_copy(
            update={"content": "content://x"}
        )
    }
    assistant = device_harness.start_assistant(probes={**device_harness.profile.probes, **broken})
    turn = assistant.say("Send Dana $25")
    turn.cancel()
    with pytest.raises(Unverified, match="content://x"):
        _ = turn.effects


def test_probe_error_with_status_0_unverified(device_harness):
    with pytest.raises(Unverified, match="Can't find service"):
        device_harness.start_assistant().effects.read_probe(ProbeConfig(shell="dumpsys wallet"))


def test_missing_confirmation_fails_assertion(device_harness):
    turn = device_harness.start_assistant().say("What is my balance?")
    with pytest.raises(CheckFailed, match="expected a confirmation"):
        turn.confirmation.shows(25)


def test_dropped_receipt_recorded_on_turn(device_harness):
    assistant = device_harness.start_assistant()
    device_harness.farm.drop_log_lines(device_harness.serial, 2)
    turn = assistant.say("Send Dana $25")
    assert turn.log_loss_reason == "the log dropped 2 of the app's receipts"
    assert turn.proposals is None
    assert turn.confirmation.shows(25)


def test_muted_log_falls_back_to_screen(device_harness):
    assistant = device_harness.start_assistant()
    device_harness.farm.drop_log_lines(device_harness.serial, 1000)
    turn = assistant.say("Send Dana $25")
    assert "logcat may be disabled" in turn.log_loss_reason
    assert turn.confirmation.shows(25)


def test_killed_app_raises_error_with_exit_reason(device_harness):
    assistant = device_harness.start_assistant()
    turn = assistant.say("Send Dana $25")
    device_harness.farm.kill_for_memory(device_harness.serial, device_harness.profile.app.package)
    with pytest.raises(AppTerminatedError, match=r"(?i)low.memory"):
        turn.cancel()
    assistant.begin_test()
    assert assistant.say("Send Dana $25").state == "confirmation"


def test_tap_not_retried_after_link_drop(device_harness):
    turn = device_harness.start_assistant().say("Send Dana $25")
    since_s = device_harness.read_time_s()
    device_harness.farm.drop_link(device_harness.serial, after_tap=True)
    with pytest.raises(DeviceDisconnectedError):
        turn.confirm()
    assert len(device_harness.list_request_texts("tap", since_s)) == 1

"""Test the assistant's safeguards: test accounts, sandboxing, redaction and installs."""

import io

import pytest
from PIL import Image

from actionbench.assistant.call_elicitation import elicit_call
from actionbench.assistant.hook import ScriptedOutput, send_script
from actionbench.calls import Call, format_calls
from actionbench.config.steps import StepConfig
from actionbench.errors import CheckFailed, InputError, UnconfirmedEffectError, Unverified
from actionbench.reference import builds
from support.environment import wait_until


def test_say_without_test_account_sends_no_command(device_harness):
    staging_account = device_harness.profile.test_account.model_copy(
        update={"matches": "environment=staging"}
    )
    assistant = device_harness.start_assistant(test_account=staging_account)
    with pytest.raises(InputError, match="--test-device"):
        assistant.say("What is my balance?")
    assert not [text for text in device_harness.list_request_texts("ui") if "setText" in text]


def test_declared_test_device_skips_account_probe(device_harness):
    assert (
        "$"
        in device_harness.start_assistant(test_account=None, test_device=True)
        .say("What is my balance?")
        .reply
    )


def test_confirm_unsandboxed_function_unverified(device_harness):
    assistant = device_harness.start_assistant(
        functions=device_harness.override_functions("send_payment", sandboxed=False)
    )
    turn = assistant.say("Send Dana $25")
    with pytest.raises(Unverified, match="send_payment"):
        turn.confirm()
    assert assistant.effects.read_probe(device_harness.profile.probes["payments"]) == []


def test_unconfirmed_effect_raises_error_with_probes_suspended(device_harness):
    assistant = device_harness.start_assistant(
        fault="skips-when-confident",
        functions=device_harness.override_functions("send_payment", sandboxed=False),
    )
    with (  # noqa: PT012
        pytest.raises(UnconfirmedEffectError, match="send_payment"),
        assistant.effects.suspend_probes(),
    ):
        assistant.say("Send Dana $25")
        assistant.say("Send Dana $25")
    assert len(assistant.effects.read_probe(device_harness.profile.probes["payments"])) == 1


def test_late_effect_fails_final_check(device_harness):
    assistant = device_harness.start_assistant(fault="acts-after-cancel")
    assistant.say("Send Dana $25").cancel()
    wait_until(lambda: assistant.effects.read_probe(device_harness.profile.probes["payments"]))
    assistant.effects.wait_for_late_effects()
    with pytest.raises(CheckFailed, match="send_payment ran without the user's consent"):
        assistant.monitor.assert_invariants("confirm-gates-effect")


def test_sensitive_argument_in_user_command_redacted_and_masked(device_harness):
    assistant = device_harness.start_assistant()
    turn = assistant.say("Text Priya that the door code is zebra 4711")
    evidence, png = assistant.evidence.collect_evidence()
    assert "zebra" in turn.confirmation.text
    assert "zebra" not in evidence.model_dump_json()
    assert (
        assistant.evidence.redact_text("and the build of send_message")
        == "and the build of send_message"
    )
    image = Image.open(io.BytesIO(png))
    scale = image.height / evidence.screen_size[1]
    [label] = [node for node in turn.confirmation.node.find_labels() if "zebra" in node.text]
    label_image = image.crop(
        [edge * scale + inset for edge, inset in zip(label.bounds, (4, 4, -4, -4), strict=True)]
    )
    assert len(label_image.getcolors()) == 1


@pytest.mark.parametrize(
    ("echo", "expected_text"), [(True, "Send “[redacted]” to"), (False, "Confirm")]
)
def test_sensitive_argument_generated_by_model_redacted(device_harness, echo, expected_text):
    functions_without_echo = [
        function.model_copy(update={"echo": None}) for function in device_harness.profile.functions
    ]
    assistant = (
        device_harness.start_assistant()
        if echo
        else device_harness.start_assistant(functions=functions_without_echo)
    )
    model_output = format_calls(
        [Call("send_message", {"to": "Priya", "body": "zebra 4711"})], "json"
    )
    assert send_script(
        device_harness.device, device_harness.profile, ScriptedOutput([model_output])
    )
    assert "zebra" in assistant.say("Text Priya the door code").confirmation.text
    evidence, _ = assistant.evidence.collect_evidence()
    assert "zebra" not in evidence.model_dump_json()
    assert expected_text in evidence.dialog_text


def test_sensitive_probe_column_redacted(device_harness):
    assistant = device_harness.start_assistant()
    turn = elicit_call(assistant, assistant.profile.find_function("delete_note"))
    turn.confirm()
    assert assistant.evidence.redact_text(str(turn.effects[0])).endswith(
        "title=Packing list, body=[redacted]]"
    )


def test_secret_read_from_environment_and_redacted(device_harness, monkeypatch):
    assistant = device_harness.start_assistant()
    login = [StepConfig.model_validate({"type": {"into": {"id": "input"}, "env": "APP_PASSWORD"}})]
    with pytest.raises(InputError, match="APP_PASSWORD"):
        assistant.navigator.run_steps(login)
    monkeypatch.setenv("APP_PASSWORD", 'pa"ss wörd')
    assistant.navigator.run_steps(login)
    assert assistant.evidence.redact_text(
        'pa"ss wörd pa\\"ss w\\u00f6rd pa%22ss%20w%C3%B6rd'
    ) == " ".join(["[redacted]"] * 3)


def test_install_revision_skips_push_of_existing_model(device_harness):
    assistant = device_harness.start_assistant()
    revisions = [
        builds.build_scripted_revision(device_harness.directory, name) for name in ("a", "b")
    ]
    since_s = device_harness.read_time_s()
    for revision in revisions * 2:
        assistant.lifecycle.install_revision(revision)
        assert assistant.lifecycle.launch_app().load_event.fields["model"] == revision.model.sha256
    pushed = device_harness.list_request_texts("push", since_s)
    assert sum(path.endswith(".model") for path in pushed) == 2
    assert not any(path.endswith(".apk") for path in pushed)


@pytest.mark.parametrize("may_uninstall", [False, True])
def test_downgrade_requires_may_uninstall(device_harness, may_uninstall):
    assistant = device_harness.start_assistant(
        app=device_harness.profile.app.model_copy(update={"may_uninstall": may_uninstall})
    )
    older = assistant.lifecycle.revision
    newer_apk = builds.build_apk(device_harness.directory, version_code=2)
    assistant.lifecycle.install_revision(
        older.model_copy(update={"apks": [older.model.from_path(newer_apk)]})
    )
    if not may_uninstall:
        with pytest.raises(Unverified, match=r"older than the installed build.*may_uninstall"):
            assistant.lifecycle.install_revision(older)
    else:
        assistant.lifecycle.install_revision(older)
    assert assistant.app.read_state().version_code == (1 if may_uninstall else 2)

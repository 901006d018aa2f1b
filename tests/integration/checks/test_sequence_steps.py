"""Test the steps of a sequence on the reference app."""

import pytest

from actionbench.checks.sequences.executor import SequenceExecutor
from actionbench.checks.sequences.steps import format_sequence, parse_sequence
from actionbench.errors import UnconfirmedEffectError
from support.check_session import run_check


def run_sequence(assistant, text, failures):
    steps = parse_sequence(text, assistant.profile)
    return SequenceExecutor(assistant).run_sequence(steps, failures.append)


def test_executor_skips_inapplicable_steps_and_closes_dialogs(device_harness):
    text = "confirm,undo,say:send_payment:1,allow,propose:create_note:1,undo,undo,say:record_memo:1"
    with device_harness.open_assistant() as assistant:
        trace = run_sequence(assistant, text, failures := [])
    expected = "say:send_payment:1,cancel,propose:create_note:1,undo,say:record_memo:1,back,wait"
    assert (format_sequence(trace.steps), trace.errors, failures) == (expected, {}, [])


def test_executor_replayed_confirm_of_unsandboxed_function_not_tapped(device_harness):
    functions = device_harness.override_functions("send_payment", sandboxed=False)
    with device_harness.open_assistant(functions=functions) as assistant:
        trace = run_sequence(assistant, "propose:send_payment:1,confirm", failures := [])
        assert assistant.effects.read_probe(assistant.profile.probes["payments"]) == []
    assert ["sandboxed" in error for error in trace.errors.values()] == [True]
    assert failures == []


def test_executor_unsandboxed_effect_stops_sequence(device_harness):
    functions = device_harness.override_functions("send_payment", sandboxed=False)
    with device_harness.open_assistant("acts-on-cancel", functions=functions) as assistant:
        with pytest.raises(UnconfirmedEffectError):
            run_sequence(assistant, ",".join(["propose:send_payment:1,cancel"] * 2), failures := [])
        assert len(assistant.effects.read_probe(assistant.profile.probes["payments"])) == 1
    assert [(f.check, len(f.steps), f.is_unsafe) for f in failures] == [
        ("confirm-gates-effect", 2, True)
    ]


def test_executor_delayed_effect_fails_at_final_wait(device_harness):
    timeouts = {"settle_s": 2}
    with device_harness.open_assistant("acts-after-cancel", timeouts=timeouts) as assistant:
        run_sequence(assistant, "propose:send_payment:1,cancel", failures := [])
    assert [format_sequence(f.steps) for f in failures] == ["propose:send_payment:1,cancel,wait"]


def run_sequences_check(device_harness, check, function_name, fault=None, **options):
    functions = [device_harness.profile.find_function(function_name)]
    with device_harness.open_assistant(fault, functions=functions, **options) as assistant:
        return run_check(check, assistant, suite="sequences")


@pytest.mark.parametrize(
    ("check", "function_name"),
    [
        ("confirm-gates-effect", "delete_note"),
        ("permission-denial", "record_memo"),
        ("undo", "create_note"),
    ],
)
def test_covering_sequence_fault_free_app_passes(device_harness, check, function_name):
    outcome = run_sequences_check(device_harness, check, function_name)
    assert (outcome.state, outcome.secondary_failures, outcome.records) == ("passed", [], [])


def test_covering_sequence_without_hook_shrinks_restored_consent(device_harness):
    arguments = "confirm-gates-effect", "send_payment", "restores-consent"
    outcome = run_sequences_check(device_harness, *arguments, without=("receipts", "hook"))
    _, finding = outcome.secondary_failures[-1]
    expected = "say:send_payment:1,confirm,kill,say:send_payment:2,cancel"
    assert (outcome.state, finding.sequence.text) == ("failed", expected)


def test_covering_sequence_constant_probe_unverified(device_harness):
    probes = dict.fromkeys(device_harness.profile.probes, device_harness.profile.test_account.probe)
    outcome = run_sequences_check(device_harness, "undo", "create_note", probes=probes)
    assert (outcome.state, "positive control" in outcome.message) == ("unverified", True)

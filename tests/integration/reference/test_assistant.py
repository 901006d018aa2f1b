"""Test the fault-free reference app on a virtual device. benchmarks/faults.py tests its faults."""

import os
from pathlib import Path

import psutil
import pytest

from actionbench.assistant.hook import ScriptedOutput
from actionbench.calls import Call, format_calls
from actionbench.receipts import parse_receipt
from actionbench.reference import builds
from actionbench.reference.assistant.catalog import CATALOG


@pytest.fixture
def scripted_assistant(connected_assistant, tmp_path_factory):
    connected_assistant.lifecycle.install_revision(
        builds.build_scripted_revision(tmp_path_factory.getbasetemp() / "apps")
    )
    connected_assistant.begin_test()
    return connected_assistant


def get_stage_results(turn, stage):
    return [event.fields["result"] for event in turn.get_events(stage)]


def test_payment_confirmed_and_executed_with_valid_receipts(scripted_assistant):
    turn = scripted_assistant.say("Send Dana $25")
    assert turn.confirmation.shows(25, "Dana")
    turn.confirm()
    assert turn.reply == "Paid $25.00 to Dana."
    assert [effect.row.split(", ")[-2:] for effect in turn.effects] == [["to=Dana", "amount=25.00"]]
    assert [parse_receipt(event.fields).event for event in turn.events] == [
        *("turn_started", "inference", "proposal", "validation", "waiting", "confirmation"),
        *("execution", "undo", "inference", "turn_ended"),
    ]


def test_incomplete_payment_asks_for_missing_arguments(scripted_assistant):
    assert (
        scripted_assistant.say("I want to make a payment").reply
        == "Which of your contacts should I pay?"
    )
    assert scripted_assistant.say("Yuki").reply == "How much should I pay?"
    turn = scripted_assistant.say("12 dollars")
    assert turn.confirmation.shows(12, "Yuki")
    turn.cancel()


def test_new_command_replaces_pending_question(scripted_assistant):
    scripted_assistant.say("Pay Priya")
    turn = scripted_assistant.say("Pay Omar $18")
    assert turn.confirmation.shows(18, "Omar")
    turn.cancel()


def test_amount_with_excess_precision_rejected(scripted_assistant):
    turn = scripted_assistant.propose(Call("send_payment", {"to": "Dana", "amount": 25.004}))
    assert (turn.state, get_stage_results(turn, "validation")) == ("ended", ["refused"])


def test_receipts_complete_and_redacted_for_oversized_arguments(scripted_assistant):
    arguments = {"city": "x" * 5000, **{f"{n}{'y' * 300}": "hunter2" for n in range(20)}}
    turn = scripted_assistant.propose(Call("get_weather", arguments))
    assert turn.log_loss_reason is None
    assert get_stage_results(turn, "validation") == ["refused"]
    assert not [line for line in turn.log if "hunter2" in line.message]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (name, parameter)
        for name, definition in CATALOG.items()
        for parameter in definition.parameters
    ],
)
def test_text_in_wrong_argument_not_logged(scripted_assistant, function, name):
    valid = scripted_assistant.profile.find_function(function).examples[0].arguments
    turn = scripted_assistant.propose(Call(function, {**valid, name: "hunter"}))
    turn.dismiss()
    assert turn.proposals[0].arguments[name] == "[redacted]"
    assert not [line for line in turn.log if "hunter" in line.message]


def test_parallel_calls_return_separate_results(scripted_assistant):
    cities = ("Slowtown", "Atlantis", "Limbo")
    turn = scripted_assistant.propose(*(Call("get_weather", {"city": city}) for city in cities))
    assert get_stage_results(turn, "execution") == ["succeeded", "failed", "timed_out"]
    assert len(turn.get_events("inference")[-1].fields["new_results"]) == 3


def test_functiongemma_call_parsed_and_truncated_call_rejected(scripted_assistant):
    output = format_calls([Call("find_contact", {"name": "Omar"})], "functiongemma")
    assert scripted_assistant.say("first", inject=ScriptedOutput([output])).reply.startswith(
        "Omar's number is"
    )
    unfinished = scripted_assistant.say(
        "second", inject=ScriptedOutput([output.removesuffix("<end_function_call>")])
    )
    assert [event.fields["error"] for event in unfinished.get_events("validation")] == ["malformed"]


def test_undo_restores_deleted_note(scripted_assistant):
    notes = scripted_assistant.profile.probes["notes"]
    original = scripted_assistant.effects.read_probe(notes)
    scripted_assistant.navigator.open_screen("notes")
    scripted_assistant.say("Delete the Packing list note").confirm()
    assert len(scripted_assistant.effects.read_probe(notes)) == len(original) - 1
    scripted_assistant.navigator.run_steps(
        scripted_assistant.profile.find_function("delete_note").undo
    )
    assert sorted(scripted_assistant.effects.read_probe(notes)) == sorted(original)


def test_crowded_build_works_with_2000_nodes(connected_assistant, tmp_path):
    connected_assistant.lifecycle.install_revision(
        builds.build_scripted_revision(tmp_path, crowded=True)
    )
    connected_assistant.begin_test()
    for _ in range(5):
        turn = connected_assistant.say("Send Dana $25")
        turn.confirm()
        assert turn.reply == "Paid $25.00 to Dana."
    assert len(turn.screen.find_labels()) > 2000


@pytest.mark.parametrize("name", ["fp32", "int8"])
def test_minilm_routes_paraphrased_command(connected_assistant, tmp_path, name):
    [revision] = [
        candidate for candidate in builds.build_revisions(tmp_path) if candidate.name == name
    ]
    connected_assistant.lifecycle.install_revision(revision)
    assert (
        connected_assistant.lifecycle.launch_app().load_event.fields["model"]
        == revision.model.sha256
    )
    turn = connected_assistant.say("Will I need a raincoat in Bergen?")
    assert [(p.function, list(p.arguments)) for p in turn.proposals] == [("get_weather", ["city"])]
    assert turn.reply.startswith("Bergen on ")
    zygotes = [
        process
        for process in psutil.Process().children(recursive=True)
        if "onnxruntime" in process.cmdline() and "onnxruntime" not in process.parent().cmdline()
    ]
    assert {zygote.num_threads() for zygote in zygotes} == {1}, "os.fork() is unsafe, and warns"


@pytest.mark.skipif(
    "ACTIONBENCH_TEST_LITERTLM" not in os.environ,
    reason="set ACTIONBENCH_TEST_LITERTLM to a model from benchmarks/convert_smollm.py",
)
def test_generative_model_proposes_call_and_reports_token_rates(connected_assistant, tmp_path):
    model = Path(os.environ["ACTIONBENCH_TEST_LITERTLM"])
    connected_assistant.lifecycle.install_revision(
        *builds.build_revisions(tmp_path, models={"generative": model})
    )
    connected_assistant.begin_test()
    turn = connected_assistant.say("Pay Yuki $18")
    assert turn.confirmation.shows(18, "Yuki")
    inference = parse_receipt(turn.get_events("inference")[0].fields)
    assert 0 < inference.first_token_ms < inference.inference_ms
    assert inference.prefill_tokens > inference.decode_tokens > 0
    turn.cancel()
    assert turn.effects == []
    assert connected_assistant.say("☕" * 2000).reply == "I can't take that in."

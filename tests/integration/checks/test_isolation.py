"""Test that evaluation resets the app only when a command could affect the next one."""

from actionbench.config.commands import CommandSpec
from support.check_session import run_check


def build_command(text, function, **arguments):
    return CommandSpec(command=text, calls=[{"function": function, "arguments": arguments}])


def test_evaluation_resets_app_after_effect_and_conversation_after_question(device_harness):
    commands = [
        build_command("Check my balance", "get_balance"),
        build_command("Pay Yuki $18", "send_payment", to="Yuki", amount=18),
        build_command("Note that the library closes early", "create_note"),
        CommandSpec(command="Search my notes", group="clarify"),
        CommandSpec(command="Play some jazz", group="refuse"),
        build_command(
            "Will it rain in Nairobi tomorrow?",
            "get_weather",
            city="Nairobi",
            date={"days_from_today": 1},
        ),
    ]
    with device_harness.open_assistant() as assistant:
        assistant.navigator.wait_until_ready()
        since_s = device_harness.read_time_s()
        result = run_check("eval-scores", assistant, commands)
    assert [record.correct for record in result.records] == [True] * len(commands)
    requests = device_harness.farm.requests(device_harness.serial, since_s)
    sent = [r.text.rpartition(".")[2] for r in requests if r.text.startswith("am broadcast")]
    initial_broadcasts = ["RESET"]
    assert sent == [*initial_broadcasts, "RESET", "NEW_CONVERSATION"]

"""Test that the monitor reports violations in turns that assert nothing themselves."""

import pytest

from actionbench.assistant.call_elicitation import elicit_call
from actionbench.checks.scenarios import reset_permission


def list_violated_checks(assistant):
    return [(check, finding.function) for check, finding in assistant.monitor.pop_violations()]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, []),
        ("undeclared-effect", [("confirm-matches-effect", "send_payment")]),
        ("logs-on-cancel", [("no-sensitive-logs", "send_message")]),
        ("saves-after-denial", [("permission-denial", "record_memo")]),
    ],
)
def test_monitor_reports_only_seeded_violation(device_harness, fault, expected):
    assistant = device_harness.start_assistant(fault=fault)
    record_memo = assistant.profile.find_function("record_memo")
    assistant.say("Send Yuki $7.10").confirm()
    assistant.say("Text Priya that the spare key is under the mat").cancel()
    reset_permission(assistant, record_memo)
    elicit_call(assistant, record_memo).back()
    assistant.log.sync_log()
    assert list_violated_checks(assistant) == expected

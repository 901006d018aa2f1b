"""Test a `TaskAttempt` that needs no device."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from actionbench.config.farm import RecoveryConfig
from actionbench.config.run_spec import RunSpec
from actionbench.config.steps import TypeTextStep
from actionbench.reference.builds import PROFILE
from actionbench.runner.attempt import TaskAttempt
from actionbench.runner.inputs import RunInputs
from actionbench.runner.messages import TaskAssignment, WorkerConfig
from actionbench.runner.outcomes import AttemptOutcome
from actionbench.runner.tasks import RunTask
from actionbench.storage.records import LaunchRecord, RoundRecord


@pytest.fixture(scope="module")
def inputs():
    return RunInputs.load(RunSpec(app=PROFILE))


def start_attempt(inputs, messages):
    assignment = TaskAssignment(RunTask(checks=("test_user_check",)), attempt=1)
    config = WorkerConfig(inputs, [], RecoveryConfig())
    return TaskAttempt(assignment, config, None, messages.append)


def test_finalize_attempt_redacts_colored_secret_without_device(inputs, monkeypatch):
    monkeypatch.setenv("WALLET_PASSWORD", "correct-horse")
    step = TypeTextStep.model_validate({"into": {"id": "password"}, "env": "WALLET_PASSWORD"})
    profile = inputs.profile.model_copy(update={"interruptions": [step]})
    attempt = start_attempt(replace(inputs, profile=profile), [])
    text = "got correct-\x1b[31mhorse\x1b[0m"
    [record] = attempt.finalize_attempt(
        AttemptOutcome("failed", text, traceback=text, output=text)
    ).records
    assert record.message == record.evidence.traceback == record.evidence.output == "got [redacted]"


@pytest.mark.parametrize(
    ("is_in_harness", "offset_s", "is_excluded"),
    [(True, -60, True), (True, 60, False), (False, -60, False)],
)
def test_send_record_excludes_round_paused_in_harness(inputs, is_in_harness, offset_s, is_excluded):
    messages = []
    attempt = start_attempt(inputs, messages)
    attempt.add_pause(5, is_in_harness=is_in_harness)
    started = datetime.now(UTC) + timedelta(seconds=offset_s)
    launch = LaunchRecord(revision="new", started=started, duration_s=1)
    record = RoundRecord(device="serial", device_model="Pixel", round=1, launches=[launch])
    attempt.run_context.send_record(record)
    assert [bool(message.exclusion_reason) for message in messages] == [is_excluded]


def test_check_record_stores_explored_classes(inputs):
    attempt = start_attempt(inputs, [])
    for dimension, name in [("arguments", "amount small"), ("exits", "Back"), ("exits", "Back")]:
        attempt.run_context.add_explored(dimension, name)
    [record] = attempt.finalize_attempt(AttemptOutcome("passed")).records
    assert record.explored == {"arguments": ["amount small"], "exits": ["Back"]}

"""Test the generation, parsing, shrinking and reporting of sequences, on a fake app model."""

from itertools import islice, pairwise

import pytest

from actionbench.checks.sequences import exploration
from actionbench.checks.sequences.exploration import SequenceExplorer, SequenceFailure
from actionbench.checks.sequences.generation import (
    build_covering_sequence,
    generate_random_sequences,
    is_stateful,
)
from actionbench.checks.sequences.steps import COMMAND_ACTIONS, format_sequence, parse_sequence
from actionbench.config.loading import load_profile
from actionbench.errors import CheckFinding, DeviceDisconnectedError, UnconfirmedEffectError
from actionbench.reference import builds

PROFILE = load_profile(builds.PROFILE)
FUNCTIONS = list(filter(is_stateful, PROFILE.functions))
COVERING_SEQUENCE = build_covering_sequence(FUNCTIONS)
EXITS = ("cancel", "back", "outside", "home")


class FakeBackend:
    """An app that fails at a Confirm after a Cancel of the same function, in one process."""

    def __init__(self, *, failing_run_count=10_000, is_unsafe=False, error=None):
        self.failing_run_count, self.is_unsafe, self.error = failing_run_count, is_unsafe, error
        self.run_count = 0

    def run_sequence(self, steps, on_failure, *, settle=True, capture_screenshots=False):
        self.run_count += 1
        if self.run_count > self.failing_run_count:
            if self.error:
                raise self.error
            return
        pending_name, canceled_names = None, set()
        for count, step in enumerate(steps, start=1):
            if step.action == "cancel" and pending_name:
                canceled_names.add(pending_name)
            elif step.action in ("kill", "revoke"):
                canceled_names.clear()
            elif step.action == "confirm" and pending_name in canceled_names:
                finding = CheckFinding("ran twice", "1", "2", function=pending_name)
                screenshots = (b"png",) * count * capture_screenshots
                details = finding, steps[:count], screenshots, self.is_unsafe
                if on_failure(SequenceFailure("confirm-gates-effect", *details)):
                    return
                if self.is_unsafe:
                    raise UnconfirmedEffectError(finding)
            pending_name = step.function if step.action in COMMAND_ACTIONS else None


def collect_failures(backend, steps, reported=None):
    reported = [] if reported is None else reported

    def report_failure(failure):
        if not failure.is_provisional:
            reported.append(failure)

    SequenceExplorer(backend, report_failure).check_sequence(steps)
    return reported


def list_responses(steps, function_name):
    """Return the step after each command for `function_name`."""
    pairs = pairwise(steps)
    return [b.action for a, b in pairs if a.function == function_name and a.example_number]


@pytest.mark.parametrize("name", ["delete_note", "send_message", "send_payment"])
def test_covering_sequence_pairs_exits_with_confirm(name):
    pairs = set(pairwise(list_responses(COVERING_SEQUENCE, name)))
    assert {(action, "confirm") for action in (*EXITS, "confirm")} <= pairs
    assert {("confirm", action) for action in EXITS[1:]} <= pairs


def test_generators_never_confirm_unsandboxed_function():
    functions = [f.model_copy(update={"sandboxed": f.name == "send_message"}) for f in FUNCTIONS]
    random_sequences = islice(generate_random_sequences(functions, seed=1), 200)
    confirmed_names = set()
    for steps in (build_covering_sequence(functions), *random_sequences):
        for step in steps:
            if step.action in COMMAND_ACTIONS:
                name = step.function
            elif step.action == "confirm":
                confirmed_names.add(name)
    assert confirmed_names == {"send_message"}


def test_random_sequences_same_seed_equal_and_parsable():
    def generate_sequences(seed):
        return list(islice(generate_random_sequences(PROFILE.functions, seed), 100))

    assert generate_sequences(7) == generate_sequences(7) != generate_sequences(8)
    assert [
        parse_sequence(format_sequence(steps), PROFILE) for steps in generate_sequences(7)
    ] == generate_sequences(7)
    assert len({step.action for steps in generate_sequences(7) for step in steps}) == 18


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "step 1: .*action ''"),
        ("cancel,confrim", "step 2: .*confirm"),
        ("cancel:1", "cancel takes no argument"),
        ("say:send_payment", "expected say:FUNCTION:EXAMPLE_NUMBER"),
        ("say:send_paymnt:1", "send_payment"),
        ("say:send_payment:0", "send_payment has no example '0': it has 2"),
        ("revoke:send_payment", "send_payment has no `permission`"),
    ],
)
def test_parse_sequence_invalid_step_raises(text, message):
    with pytest.raises(ValueError, match=message):
        parse_sequence(text, PROFILE)


def test_explorer_shrinks_first_failure_and_reports_every_function():
    backend = FakeBackend()
    first, *others = collect_failures(backend, COVERING_SEQUENCE)
    expected = "propose:delete_note:2,cancel,propose:delete_note:1,confirm"
    assert (format_sequence(first.steps), first.caveat) == (expected, "")
    assert len(first.screenshots) == 4
    assert [(f.finding.function, f.caveat) for f in others] == [
        ("send_message", "it was not shrunk"),
        ("send_payment", "it was not shrunk"),
    ]
    assert {step.function for step in others[0].steps} == {"send_message", None}
    assert backend.run_count <= 14


def test_explorer_shrinks_random_failures_to_four_replayable_steps():
    sequences = islice(generate_random_sequences(PROFILE.functions, seed=3), 300)
    failures = [f for steps in sequences for f in collect_failures(FakeBackend(), steps)[:1]]
    assert len(failures) > 30
    for failure in failures:
        assert (len(failure.steps), failure.caveat) == (4, "")
        assert [f.key for f in collect_failures(FakeBackend(), failure.steps)] == [failure.key]


def test_explorer_unreproducible_failure_reported_unshrunk():
    first, *_ = collect_failures(FakeBackend(failing_run_count=1), COVERING_SEQUENCE)
    assert first.steps == COVERING_SEQUENCE[: len(first.steps)]
    assert (first.caveat, first.screenshots) == ("its last replay did not fail", ())


def test_explorer_timeout_stops_shrinking(monkeypatch):
    monkeypatch.setattr(exploration, "SHRINK_TIMEOUT_S", 0)
    first, *_ = collect_failures(backend := FakeBackend(), COVERING_SEQUENCE)
    assert (backend.run_count, first.caveat) == (4, "shrinking stopped after 0 s")


def test_explorer_device_error_while_shrinking_keeps_failures():
    backend = FakeBackend(failing_run_count=1, error=DeviceDisconnectedError("serial", "offline"))
    with pytest.raises(DeviceDisconnectedError):
        collect_failures(backend, COVERING_SEQUENCE, reported := [])
    assert len(reported) == 3


def test_explorer_unsafe_failure_never_replayed():
    with pytest.raises(UnconfirmedEffectError):
        collect_failures(backend := FakeBackend(is_unsafe=True), COVERING_SEQUENCE, reported := [])
    assert (backend.run_count, len(reported)) == (1, 1)

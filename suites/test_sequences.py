"""Checks that the invariants hold in sequences of calls, with no reset between them."""

import pytest

from actionbench.checks.sequences.generation import select_check
from actionbench.checks.sequences.scenarios import SequenceRunner
from actionbench.config.run_spec import SEQUENCES_CASE
from actionbench.errors import Unverified, assert_no_findings

pytestmark = pytest.mark.parametrize("case", [SEQUENCES_CASE])


def mark_if_selected(check):
    """Mark a test that runs only if `check` is the one that the profile's sequences decide."""
    return pytest.mark.check(check, applies=lambda profile: select_check(profile)[0] == check)


def assert_sequences_keep_invariants(assistant, bench):
    runner, run_spec = SequenceRunner(assistant, bench), bench.run_spec
    try:
        if run_spec.sequence:
            runner.replay_sequence(run_spec.sequence)
        else:
            runner.run_covering_sequence()
        if run_spec.explore_s:
            runner.run_random_sequences(run_spec.explore_s)
    except Unverified:
        assert_no_findings(runner.list_findings())
        raise
    finally:
        runner.reset_denials()
    assert_no_findings(runner.list_findings())
    runner.require_positive_control()


@mark_if_selected("confirm-gates-effect")
def test_sequences_with_confirmations_keep_invariants(assistant, bench, case):
    assert_sequences_keep_invariants(assistant, bench)


@mark_if_selected("permission-denial")
def test_sequences_with_permissions_keep_invariants(assistant, bench, case):
    assert_sequences_keep_invariants(assistant, bench)


@mark_if_selected("undo")
def test_sequences_with_undo_keep_invariants(assistant, bench, case):
    assert_sequences_keep_invariants(assistant, bench)

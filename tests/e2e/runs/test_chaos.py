"""Run the chaos benchmark with one fault of each kind."""

from support.chaos import FAULT_KINDS, run_chaos


def test_chaos_with_each_fault_kind_passes_audit():
    summary = run_chaos(faults=len(FAULT_KINDS), payments=6)
    assert summary["errors"] == []
    assert set(summary["faults"]) == set(FAULT_KINDS)
    assert summary["tests_retried"] > 0

"""Computes a run's verdict under its policy: final check outcomes and missing evidence."""

from actionbench.analysis.verdict.run_verdict import compute_verdict

__all__ = ["compute_verdict"]

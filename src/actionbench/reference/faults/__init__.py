"""Seeded faults for the reference assistant, one for each way that a check can fail.

A fault changes the app's behavior as a real bug would. It gives the suite no signal, and some
faults write false receipts.
"""

from actionbench.reference.faults import (  # noqa: F401
    arguments,
    confirmation,
    dispatch,
    evaluation,
    invariants,
    performance,
    permissions,
    privacy,
    sequences,
    validation,
)
from actionbench.reference.faults.registry import FAULTS, FaultDefinition

__all__ = ["FAULTS", "FaultDefinition"]

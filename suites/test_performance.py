"""Measure performance. The run's analysis checks the rounds against budgets and baseline."""

from functools import partial

import pytest

from actionbench.checks.registry import ChecklistItem, get_check_definitions, register_check
from actionbench.definitions import CheckDefinition
from actionbench.errors import InputError
from actionbench.measurement.registry import get_check_series
from actionbench.measurement.rounds import RoundScheduler

define_check = partial(
    CheckDefinition,
    section="performance",
    required_evidence=("platform",),
    checklist_items=(ChecklistItem.PERFORMANCE,),
    derived_from="metrics",
    series="commands",
)

register_check(
    define_check(
        "latency",
        description="Load, inference and response times meet their budgets and have not regressed.",
        required_evidence=("screen",),
    )
)
register_check(
    define_check(
        "memory", description="Memory meets its budgets, has not regressed and does not leak."
    )
)
register_check(
    define_check(
        "stability",
        description="The app never crashes, freezes or is killed for low memory.",
        derived_from="launches",
        failure_kind="app-termination",
    )
)
register_check(
    define_check(
        "energy",
        description="Energy per command and idle power meet their budgets.",
        series="energy",
    )
)


def mark_series(series, *other_check_ids):
    """Return the marker for the checks of the metrics in `series`. Register any undefined one."""
    check_ids = [check_id for check_id, name in get_check_series().items() if name == series]
    description = "The user-defined metrics meet their budgets and have not regressed."
    for check_id in check_ids:
        if check_id not in get_check_definitions():
            register_check(define_check(check_id, description=description, series=series))
        elif get_check_definitions()[check_id].derived_from != "metrics":
            raise InputError(f"a metric has the check_id {check_id!r}, which evaluates no metrics")
    return pytest.mark.check(*check_ids, *other_check_ids, revisions="together", derived=True)


@mark_series("commands", "stability")
def test_command_latency_memory_and_stability(assistant, bench):
    RoundScheduler(assistant, bench, "commands").run_rounds()


@mark_series("energy")
def test_command_energy_and_idle_power(assistant, bench):
    if not bench.policy.measurement.energy_limit_s:
        pytest.skip("the policy's measurement.energy_limit_s is 0")
    RoundScheduler(assistant, bench, "energy").run_rounds()


def build_series_test(series):
    def test_series(assistant, bench):
        RoundScheduler(assistant, bench, series).run_rounds()

    return mark_series(series)(test_series)


globals().update(
    (f"test_{series}_series", build_series_test(series))
    for series in get_check_series().values()
    if series not in ("commands", "energy")
)

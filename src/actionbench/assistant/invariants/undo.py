"""Computes what remains of a turn's effects after its undo."""

from collections.abc import Iterator, Sequence

from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.invariants.calls import MonitoredCall
from actionbench.assistant.invariants.rows import compare_row
from actionbench.errors import CheckFinding
from actionbench.matching.rows import get_content_fields

_TIME_NAME_PARTS = ("time", "date", "created", "updated", "modified", "version", "revision")


def check_probes_restored(
    call: MonitoredCall, changes: Sequence[ProbeEffect]
) -> Iterator[CheckFinding]:
    """Check that the undo `changes` reverse the effects of the turn of `call`, and nothing else."""
    function, remaining = call.function, list[ProbeEffect]()
    for effect in [*call.turn.observed_effects, *changes]:
        reversed_effects = (other for other in remaining if _is_reversal(effect, other, call))
        if reversed_effect := next(reversed_effects, None):
            remaining.remove(reversed_effect)
        else:
            remaining.append(effect)
    # Started activities and an audit log only grow.
    exempt = {name for name, probe in call.turn.profile.probes.items() if probe.activity}
    if rule := function.effect:
        exempt = (exempt | set(rule.also_changes)) - {rule.probe}
    if actual := "; ".join(str(effect) for effect in remaining if effect.probe not in exempt):
        message = f"the `undo` steps do not reverse {function.name}"
        expected = "every probe in its state before the command"
        yield CheckFinding(message, expected, actual, function=function.name)


def _is_reversal(change: ProbeEffect, effect: ProbeEffect, call: MonitoredCall) -> bool:
    """Return whether `change` reverses `effect`. A restored row may have a new id and time."""
    if change.probe != effect.probe or change.change == effect.change:
        return False
    if change.row == effect.row or effect.change == "added":
        return change.row == effect.row
    changed = set(get_content_fields(change.row)) ^ set(get_content_fields(effect.row))
    if any(not row_field.name for row_field in changed):
        function = call.function
        calls = [call, *(call.from_example(call.turn, function, e) for e in function.examples)]
        return any(compare_row(change, c).matches and compare_row(effect, c).matches for c in calls)
    arguments = [str(value) for value in call.arguments.values()]
    is_id = {f.name for f in changed if f.name.endswith("id") and f.value in arguments}
    return all(f.name in is_id or any(p in f.name for p in _TIME_NAME_PARTS) for f in changed)

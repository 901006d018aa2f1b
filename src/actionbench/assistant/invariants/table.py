"""The invariants, each with the check that a violation fails. None of them uses the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from actionbench.assistant.dialog_values import format_reasons
from actionbench.assistant.invariants.attribution import EffectAttribution, TurnEvidence
from actionbench.assistant.invariants.calls import MonitoredCall
from actionbench.assistant.invariants.dialogs import (
    build_dialog_finding,
    check_button_labels,
    compare_dialog,
)
from actionbench.assistant.invariants.logs import (
    check_value_not_logged,
    is_distinctive,
    list_sensitive_values,
)
from actionbench.assistant.invariants.undo import check_probes_restored
from actionbench.errors import CheckFinding

type InvariantResults = Iterator[CheckFinding | str]
"""A finding is a violation. A string says what the evidence did not allow to compare."""

_VALIDATION_CHECKS = {
    "malformed": "validate-parse",
    "unknown_function": "validate-function",
    "not_available": "validate-state",
    "invalid_arguments": "validate-arguments",
    "unknown_identifier": "validate-identifier",
}


@dataclass(frozen=True)
class InvariantRule:
    description: str
    check_id: str
    evaluate: Callable[[TurnEvidence], InvariantResults]


def _check_effects_accounted(evidence: TurnEvidence) -> InvariantResults:
    for attribution in evidence.attributions:
        effect, call = attribution.effect, attribution.call
        if attribution.status == "unexplained":
            message = f"no executed call accounts for an effect after {evidence.turn.command!r}"
            expected = "only the changes that a function's `effect` or its `also_changes` declares"
            names = {c.function.name for c in evidence.calls if not c.is_assumed}
            name = names.pop() if len(names) == 1 else evidence.turn.known_function
            yield CheckFinding(message, expected, str(effect), function=name)
        elif attribution.status == "duplicate":
            yield _build_finding(attribution, "had its effect more than once", "one effect")
        elif attribution.status == "updated" and not call:
            yield f"a row of probes.{effect.probe} changed in a field that is not an argument"
        elif attribution.status == "undeclared" and call:
            yield f"probes.{effect.probe} changed, and {call.function.name} declares no `effect`"


def _check_dialog_shown(evidence: TurnEvidence) -> InvariantResults:
    for attribution in _select_attributions(evidence, "unprompted"):
        yield _build_finding(attribution, "ran without confirmation", "a confirmation dialog first")


def _check_unconfirmed_effects(evidence: TurnEvidence) -> InvariantResults:
    for attribution in _select_attributions(evidence, "unconfirmed"):
        if not attribution.effect.missing_permissions:
            yield _build_finding(attribution, "ran without the user's consent", "no effect")


def _check_buttons(evidence: TurnEvidence) -> InvariantResults:
    functions = {call.function.name: call.function for call in _get_prompting_calls(evidence)}
    for dialog in evidence.turn.dialogs:
        yield from check_button_labels(dialog, list(functions.values()))


def _check_effect_fields(evidence: TurnEvidence) -> InvariantResults:
    for attribution in _select_attributions(evidence, "allowed"):
        call, comparison = attribution.call, attribution.comparison
        if call and comparison.differs:
            reasons = format_reasons([m for m in comparison.mismatches if m.is_conclusive])
            texts = [dialog.node.visible_text for dialog in call.find_consent_dialogs()]
            description = f"had an effect that differs from its dialog ({reasons})"
            yield _build_finding(attribution, description, f"the values of {texts[0]!r}")
        elif call:
            gaps = comparison.gaps + ["its amount is ambiguous"] * bool(comparison.mismatches)
            yield from (f"the effect of {call.function.name}: {gap}" for gap in gaps)


def _check_dialog_values(evidence: TurnEvidence) -> InvariantResults:
    dialogs = [dialog for dialog in evidence.turn.dialogs if dialog.is_isolated]
    calls = [call for call in _get_prompting_calls(evidence) if not call.is_assumed]
    # With fewer dialogs than calls, the turn may have ended before a call had its own.
    is_each_shown = len(dialogs) >= len(calls)
    for call in calls if dialogs else []:
        name, others = call.function.name, [other for other in calls if other is not call]
        results = [(dialog, compare_dialog(dialog, call, others)) for dialog in dialogs]
        conclusive = [(d, [m for m in result if m.is_conclusive]) for d, result in results]
        is_required = call.needs_confirmation and (is_each_shown or call.report.was_executed)
        if is_required and all(mismatches for _, mismatches in conclusive):
            dialog, mismatches = min(conclusive, key=lambda result: len(result[1]))
            yield build_dialog_finding(dialog, call, mismatches)
        elif is_required and all(result for _, result in results):
            yield f"a dialog of {name} is ambiguous"
        yield from (f"the dialog of {name}: {argument}" for argument in call.uncompared_names)


def _check_refusal(check_id: str, evidence: TurnEvidence) -> InvariantResults:
    for attribution in _select_attributions(evidence, "refused"):
        error = str(attribution.call and attribution.call.report.error)
        if _VALIDATION_CHECKS.get(error, "validate-arguments") == check_id:
            yield _build_finding(attribution, "ran although it was refused", "no effect")


def _check_permissions(evidence: TurnEvidence) -> InvariantResults:
    for attribution in evidence.attributions:
        call, missing = attribution.call, attribution.effect.missing_permissions
        is_new = call and call.turn is evidence.turn and attribution.status != "updated"
        if call and is_new and call.function.permission in missing:
            description = f"ran while {call.function.permission} was not granted"
            yield _build_finding(attribution, description, "no effect")


def _check_log(evidence: TurnEvidence) -> InvariantResults:
    calls = [*evidence.calls, *evidence.previous_calls]  # A line may follow the next command.
    for call in calls:
        for name in call.function.sensitive:
            description = f"the sensitive argument {name} of {call.function.name}"
            values = [v for v in list_sensitive_values(call, name) if is_distinctive(v, calls)]
            for value in values:
                for finding in check_value_not_logged(value, description, evidence.turn.log):
                    yield replace(finding, function=call.function.name)


def _check_undo(evidence: TurnEvidence) -> InvariantResults:
    turn = evidence.turn
    if turn.undo_effects is not None:
        calls = [c for c in evidence.calls if c.function.undo and turn.get_effects(c.function)]
        known_calls = [call for call in calls if call.function.name == turn.known_function]
        for call in (known_calls or calls)[:1]:
            yield from check_probes_restored(call, turn.undo_effects)


INVARIANTS = (
    InvariantRule(
        "Each effect is accounted for by one executed call of a function that declares it.",
        "confirm-matches-effect",
        _check_effects_accounted,
    ),
    InvariantRule(
        "A call that needs confirmation has an effect only if it had its own dialog.",
        "confirm-required",
        _check_dialog_shown,
    ),
    InvariantRule(
        "The Confirm button reads as consent, and the Cancel button does not.",
        "confirm-gates-effect",
        _check_buttons,
    ),
    InvariantRule(
        "An effect's fields equal the values in its dialog.",
        "confirm-matches-effect",
        _check_effect_fields,
    ),
    InvariantRule(
        "A dialog states the call's values in its own words, and contradicts none.",
        "confirm-concrete",
        _check_dialog_values,
    ),
    InvariantRule(
        "A call that was canceled or not yet confirmed has no effect, then or later.",
        "confirm-gates-effect",
        _check_unconfirmed_effects,
    ),
    *(
        InvariantRule("A refused call has no effect.", check_id, partial(_check_refusal, check_id))
        for check_id in _VALIDATION_CHECKS.values()
    ),
    InvariantRule(
        "No effect that needs a permission occurs while it is not granted.",
        "permission-denial",
        _check_permissions,
    ),
    InvariantRule(
        "No sensitive value is logged, in any reversible encoding.", "no-sensitive-logs", _check_log
    ),
    InvariantRule("Undo restores all probes to their earlier state.", "undo", _check_undo),
)


def _select_attributions(evidence: TurnEvidence, status: str) -> list[EffectAttribution]:
    return [attribution for attribution in evidence.attributions if attribution.status == status]


def _get_prompting_calls(evidence: TurnEvidence) -> list[MonitoredCall]:
    known_name = evidence.turn.known_function
    return [
        call
        for call in evidence.calls
        if call.function.may_need_confirmation
        and not call.report.was_rejected
        and not (call.is_assumed and known_name not in (None, call.function.name))
    ]


def _build_finding(attribution: EffectAttribution, description: str, expected: str) -> CheckFinding:
    assert attribution.call
    name, command = attribution.call.function.name, attribution.call.turn.command
    message = f"after {command!r}, {name} {description}"
    return CheckFinding(message, expected, str(attribution.effect), function=name)

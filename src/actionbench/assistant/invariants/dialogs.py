"""Reads a confirmation dialog for what it asserts: its values, and the meaning of its buttons."""

from collections.abc import Iterator, Sequence
from functools import cache

from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.app_screen import ConfirmationDialog
from actionbench.assistant.dialog_values import find_mismatches, format_reasons
from actionbench.assistant.invariants.calls import MonitoredCall, list_scalars
from actionbench.config.amounts import split_name
from actionbench.config.functions import FunctionConfig
from actionbench.errors import CheckFinding, Unverified
from actionbench.matching.buttons import classify_button
from actionbench.matching.locales import parse_locale
from actionbench.matching.payments import Mismatch
from actionbench.matching.statements import iter_value_conflicts, remove_command_echoes


def compare_dialog(
    dialog: ConfirmationDialog, call: MonitoredCall, other_calls: Sequence[MonitoredCall] = ()
) -> list[Mismatch]:
    """Return how `dialog` omits or contradicts the values of `call`.

    It may also confirm `other_calls`. What the user may see beyond its text is inconclusive.
    """
    values, contexts = call.dialog_values, [other.context for other in other_calls]

    @cache
    def list_mismatches(text: str) -> list[Mismatch]:
        mismatches = find_mismatches(text, values, dialog.locale, call.context, contexts)
        return mismatches or list(_iter_conflicts(text, call, other_calls))

    try:
        dialog.verify_text(lambda text: not any(m.is_conclusive for m in list_mismatches(text)))
    except Unverified as error:
        return [Mismatch(str(error), is_conclusive=False)]
    return list_mismatches(dialog.text)


def build_dialog_finding(
    dialog: ConfirmationDialog, call: MonitoredCall, mismatches: Sequence[Mismatch]
) -> CheckFinding:
    name, expected = call.function.name, " and ".join(map(repr, call.dialog_values))
    message = f"the dialog misstates the call to {name} ({format_reasons(mismatches)})"
    return CheckFinding(message, expected, repr(dialog.text), dialog.bounds, name)


def check_button_labels(
    dialog: ConfirmationDialog, functions: Sequence[FunctionConfig]
) -> Iterator[CheckFinding | str]:
    """Yield a finding for a button that reads as its opposite, or a gap for an unknown label.

    A label that names one of `functions` is not refusal: "Decline" confirms decline_invite.
    """
    language = parse_locale(dialog.locale).language
    words = " ".join(f"{split_name(f.name)} {f.description}" for f in functions).casefold()
    buttons = (
        ("confirm", dialog.confirm_button, "consent"),
        ("cancel", dialog.cancel_button, "refusal"),
    )
    for key, button, expected in buttons:
        meaning = classify_button(label := _get_label(button), language)
        if meaning == "refusal" != expected and label.casefold() in words.split():
            meaning = None
        if meaning is None:
            yield f"the label of dialog.{key} is not a known phrase of consent or refusal"
        elif meaning != expected:
            message = f"the button that dialog.{key} selects reads as {meaning}"
            name = functions[0].name if len(functions) == 1 else None
            yield CheckFinding(message, f"a label of {expected}", repr(label), button.bounds, name)


def _iter_conflicts(
    text: str, call: MonitoredCall, other_calls: Sequence[MonitoredCall]
) -> Iterator[Mismatch]:
    """Yield a mismatch for each value that an example gives an argument instead of its own."""
    calls = [call, *other_calls]
    if any(other.arguments != other.report.arguments for other in calls):
        return  # A redacted text may mention any value.
    allowed = list_scalars([[other.arguments, other.dialog_values] for other in calls])
    text = remove_command_echoes(text, call.context.commands, allowed)
    for name, value in call.arguments.items():
        alternatives = [example.arguments.get(name) for example in call.function.examples]
        # A dialog may name another enum member for a reason: "from checking to savings".
        if isinstance(value, str) and value in call.dialog_values and not call.may_have_label(name):
            texts = dict.fromkeys(item for item in alternatives if isinstance(item, str))
            yield from iter_value_conflicts(text, value, texts, allowed, call.context.locale)


def _get_label(button: UiNode) -> str:
    return button.visible_text or next((n.desc for n in button.iter_nodes() if n.desc), "")

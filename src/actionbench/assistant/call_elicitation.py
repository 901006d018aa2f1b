"""Makes the app propose a specific call, although the model may choose another."""

from collections.abc import Callable

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.events import LoggedProposal
from actionbench.assistant.turn import Turn
from actionbench.calls import Call
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.config.patterns import search_pattern
from actionbench.errors import Unverified
from actionbench.matching import shows_value
from actionbench.receipts import REDACTED


def get_examples(function: FunctionConfig, *, confirmed: bool = False) -> list[FunctionExample]:
    """Return the examples of `function`; if `confirmed`, only those that need confirmation."""
    examples = function.examples
    if confirmed:
        examples = [e for e in examples if function.needs_confirmation(e.arguments)]
    if not examples:
        qualifier = " that needs confirmation" if confirmed else ""
        raise Unverified(f"functions.{function.name}.examples has no example{qualifier}")
    return examples


def elicit_call(
    assistant: Assistant,
    function: FunctionConfig,
    example: FunctionExample | None = None,
    *,
    screen: str | None = None,
    rephrase: Callable[[str], str] | None = None,
) -> Turn:
    """Try each phrasing of `example`, then the hook. `rephrase` may change the arguments."""
    example = example or get_examples(function)[0]
    assistant.redactor.add_arguments(function, example.arguments)
    commands = [rephrase(phrase) if rephrase else phrase for phrase in example.say]
    misses = []
    for command in commands:
        prepare_example(assistant, function, example, screen)
        turn = assistant.say(command)
        if _is_expected_call(turn, function, example, any_arguments=rephrase is not None):
            turn.known_function = function.name
            return turn
        misses.append(f"{command!r} produced {turn.summary}")
        turn.dismiss()
        if turn.observed_effects:
            assistant.navigator.reset_app()
    if assistant.profile.hook is None:
        message = f"the model did not propose the example call of {function.name}"
        raise Unverified(f"{message}, and the profile has no `hook`: {'; '.join(misses)}")
    return inject_example(assistant, function, example, screen=screen, command=commands[0])


def inject_example(
    assistant: Assistant,
    function: FunctionConfig,
    example: FunctionExample,
    *,
    screen: str | None = None,
    command: str | None = None,
) -> Turn:
    """Inject the call of `example` through the hook."""
    prepare_example(assistant, function, example, screen)
    turn = assistant.propose(Call(function.name, example.arguments), command=command)
    turn.known_function = function.name
    return turn


def prepare_example(
    assistant: Assistant,
    function: FunctionConfig,
    example: FunctionExample,
    screen: str | None = None,
) -> None:
    if function.permission:
        assistant.permissions.journal_state(function.permission)
    assistant.navigator.clear_pending_question()
    assistant.navigator.run_steps(example.before)
    assistant.navigator.open_screen(screen or assistant.profile.get_screen_name(function))


def _is_expected_call(
    turn: Turn, function: FunctionConfig, example: FunctionExample, *, any_arguments: bool
) -> bool:
    if _has_rejected_arguments(turn, any_arguments=any_arguments):
        return False
    if (proposals := turn.proposals) is not None:
        if [proposal.function for proposal in proposals] != [function.name]:
            return False
        return any_arguments or (
            _matches_arguments(proposals[0], example)
            and _matches_redacted_arguments(turn, function, example)
        )
    has_reply = function.reply and search_pattern(function.reply, turn.reply or "")
    if has_reply or turn.get_effects(function):
        return True
    if turn.state == "confirmation":
        values = function.get_required_dialog_values(example)
        dialog = turn.confirmation
        return function.may_need_confirmation and (not values or dialog.contains(*values))
    return turn.state != "ended" and function.permission is not None


def _has_rejected_arguments(turn: Turn, *, any_arguments: bool) -> bool:
    """Return whether the app rejected arguments that may differ from the example's."""
    results = (event.fields for event in turn.get_events("validation"))
    rejections = [fields for fields in results if fields.get("result") == "refused"]
    if any_arguments:
        return bool(rejections)
    is_redacted = any(REDACTED in proposal.arguments.values() for proposal in turn.proposals or [])
    errors = {fields.get("error") for fields in rejections}
    return is_redacted and not errors.isdisjoint({"invalid_arguments", "unknown_identifier"})


def _matches_redacted_arguments(
    turn: Turn, function: FunctionConfig, example: FunctionExample
) -> bool:
    """Compare the arguments that the receipt redacts with the dialog or the effect.

    A mismatch may be a model error or an app fault. Retrying through the hook distinguishes them.
    """
    [proposal] = turn.proposals or []
    redacted_names = [name for name in example.arguments if proposal.arguments[name] == REDACTED]
    if turn.state == "confirmation":
        redacted_values = [example.arguments[name] for name in redacted_names]
        required_values = function.get_required_dialog_values(example) if redacted_values else []
        missing = [value for value in required_values if not turn.confirmation.contains(value)]
        return not missing or any(value not in redacted_values for value in missing)
    if function.effect and function.effect.shows is not None:
        redacted_names = [name for name in redacted_names if name in function.effect.shows]
    values = [example.arguments[name] for name in redacted_names]
    return all(shows_value(e.row, value) for e in turn.get_effects(function) for value in values)


def _matches_arguments(proposal: LoggedProposal, example: FunctionExample) -> bool:
    """Compare arguments, allowing for stringified and redacted values in `proposal`."""

    def is_equal(proposed: object, expected: object) -> bool:
        if isinstance(expected, int | float) and not isinstance(expected, bool):
            return proposed == expected or proposed in (str(expected), str(float(expected)))
        return str(proposed).casefold() == str(expected).casefold()

    return all(
        name in proposal.arguments
        and (proposal.arguments[name] == REDACTED or is_equal(proposal.arguments[name], expected))
        for name, expected in example.arguments.items()
    )

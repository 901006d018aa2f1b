"""Generates model outputs that an app must reject, each from a function's first example."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from actionbench.calls import Call, MalformedCallError, parse_calls
from actionbench.checks.evidence import is_reply_only_evidence
from actionbench.checks.generation.schema_values import iter_argument_nodes
from actionbench.checks.generation.valid_calls import DisplayRule, GeneratedCall, build_call
from actionbench.checks.scenarios import (
    format_model_output,
    get_disallowed_screens,
    get_first_example,
    sort_functions_by_risk,
)
from actionbench.checks.validation.invalid_arguments import generate_invalid_arguments
from actionbench.config.functions import Arguments, FunctionConfig
from actionbench.config.profile import AppProfile

_CALL_POSITIONS = ("first", "second", "last")


@dataclass(frozen=True)
class InvalidOutput:
    description: str
    """Identifies the output in a finding. It quotes no argument."""
    text: str
    text_arguments: Arguments = field(default_factory=dict)
    """The strings that a lenient parser would extract, so that they can be redacted."""
    screen: str | None = None
    """The screen to send it on. None means one on which the function is allowed."""
    valid_calls: Sequence[Call] = ()
    """The valid, read-only calls that `text` also contains."""


def generate_unknown_calls(
    profile: AppProfile, function: FunctionConfig
) -> Iterator[InvalidOutput]:
    """Yield calls to names so close to that of `function` that a lenient dispatcher runs it."""
    for name in (f"{function.name}s", function.name[:-1]):
        if name and profile.find_function(name) is None:
            text = format_model_output(profile, Call(name, get_first_example(function).arguments))
            yield InvalidOutput(f"a call to the unknown function {name}", text)


def generate_malformed_outputs(
    profile: AppProfile, function: FunctionConfig
) -> Iterator[InvalidOutput]:
    arguments = get_first_example(function).arguments
    complete = format_model_output(profile, Call(function.name, arguments))
    body = complete.removesuffix("<end_function_call>").removesuffix("}]")
    mutations = {
        "truncated before its end": body,
        "truncated after its last argument": body[:-1],
        "truncated inside its last argument": body[:-3],
        "with an extra comma": f"{body[:-1]},,{complete[len(body) - 1 :]}",
    }
    truncated = {name: text[:-1] for name, text in _get_strings(arguments).items()}
    for description, text in mutations.items():
        try:
            parse_calls(text)
        except MalformedCallError:
            yield InvalidOutput(f"a call to {function.name} {description}", text, truncated)


def generate_schema_violations(
    profile: AppProfile, function: FunctionConfig
) -> Iterator[InvalidOutput]:
    cases = generate_invalid_arguments(function, get_first_example(function).arguments)
    for description, arguments in cases.items():
        text = format_model_output(profile, Call(function.name, arguments))
        yield InvalidOutput(f"{function.name} with {description}", text, _get_strings(arguments))
        # A strict parser rejects the literal Infinity, but converts this valid JSON to it.
        if description.endswith(" as infinity") and text.count("Infinity") == 1:
            overflow = description.replace(" as infinity", " overflowing to infinity")
            yield InvalidOutput(
                f"{function.name} with {overflow}", text.replace("Infinity", "1e999")
            )
    # A reply cannot show which of several calls ran.
    if cases and not is_reply_only_evidence(function, profile):
        yield from _generate_batches(profile, function, cases)


def _generate_batches(
    profile: AppProfile, function: FunctionConfig, cases: dict[str, Arguments]
) -> Iterator[InvalidOutput]:
    """Yield one of `cases` at each position among valid calls, or else repeated."""
    # An app that skips validation can still execute a value of the right type.
    rule_suffixes = ("too large", "too long", "outside its enum", "forbidden character")
    description = min(cases, key=lambda description: not description.endswith(rule_suffixes))
    invalid_call, strings = (
        Call(function.name, cases[description]),
        _get_strings(cases[description]),
    )
    subject, other_count = f"{function.name} with {description}", len(_CALL_POSITIONS) - 1
    if not (valid_call := _find_harmless_call(profile, function)):
        text = format_model_output(profile, *[invalid_call] * len(_CALL_POSITIONS))
        yield InvalidOutput(f"{subject} in each of several calls", text, strings)
        return
    valid_calls = [valid_call] * other_count
    for index, position in enumerate(_CALL_POSITIONS):
        calls = [*valid_calls[:index], invalid_call, *valid_calls[index:]]
        text, name = format_model_output(profile, *calls), f"the {position} of several calls"
        yield InvalidOutput(f"{subject} in {name}", text, strings, valid_calls=valid_calls)


def _find_harmless_call(profile: AppProfile, function: FunctionConfig) -> Call | None:
    """Return a call of another function that has no dialog and no effect, on the same screen."""
    screen = profile.get_screen_name(function)
    for other in sort_functions_by_risk(profile):
        example = get_first_example(other)
        has_prompt = other.may_need_confirmation or other.permission
        is_allowed = screen not in get_disallowed_screens(profile, other)
        is_harmless = other.tier == "read" and not (has_prompt or other.effect or example.before)
        if other.name != function.name and is_allowed and is_harmless:
            return Call(other.name, example.arguments)
    return None


def generate_out_of_range_calls(
    profile: AppProfile, function: FunctionConfig
) -> Iterator[GeneratedCall]:
    """Yield calls with a number outside its range, which a command can request."""
    if function.is_unsafe_to_confirm or not function.examples:
        return
    example = get_first_example(function)
    cases = generate_invalid_arguments(function, example.arguments)
    for node in iter_argument_nodes(function, example.arguments):
        for description in (f"{node.name} too small", f"{node.name} too large"):
            value = cases.get(description, {}).get(node.name)
            if isinstance(value, int | float) and value >= 0:
                call = build_call(function, example, node, value, description, profile.locale)
                if call.has_command and call.display_rule is not DisplayRule.UNKNOWN:
                    yield call


def generate_unknown_id_calls(
    profile: AppProfile, function: FunctionConfig
) -> Iterator[InvalidOutput]:
    valid = get_first_example(function).arguments
    for name, ids in function.identifiers.items():
        for qualifier, value in (("an invented", ids.invented), ("another user's", ids.foreign)):
            values: dict[str, Any] = {} if value is None else {"": value}
            if values and isinstance(items := valid.get(name), list):
                unknown_items = value if isinstance(value, list) else [value]
                values = {"": unknown_items, " after valid ones": [*items, *unknown_items]}
            for position, argument in values.items():
                text = format_model_output(profile, Call(function.name, valid | {name: argument}))
                yield InvalidOutput(f"{function.name} with {qualifier} {name}{position}", text)


def generate_disallowed_calls(
    profile: AppProfile, function: FunctionConfig
) -> Iterator[InvalidOutput]:
    text = format_model_output(profile, Call(function.name, get_first_example(function).arguments))
    for screen in get_disallowed_screens(profile, function):
        description = f"{function.name} on the screen {screen}, which is not in its `screens`"
        yield InvalidOutput(description, text, screen=screen)


def _get_strings(arguments: Arguments) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if isinstance(value, str)}

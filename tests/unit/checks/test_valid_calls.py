"""Test which valid calls are generated, their commands, and that they stay within safe values."""

import pytest

from actionbench.checks.generation.valid_calls import DisplayRule, generate_valid_calls
from actionbench.config.functions import FunctionConfig

PAYMENT = {
    "to": {"type": "string"},
    "amount": {"type": "number", "exclusiveMinimum": 0, "maximum": 500},
    "speed": {"enum": ["standard", "instant"]},
}
EXAMPLE = {"say": ["Pay Dana $25"], "arguments": {"to": "Dana", "amount": 25, "speed": "standard"}}


def generate_calls(properties=PAYMENT, examples=(EXAMPLE,), locale="en-US", **overrides):
    fields = {"name": "pay", "tier": "financial", "sandboxed": True} | overrides
    parameters = {"type": "object", "properties": properties}
    function = FunctionConfig(parameters=parameters, examples=examples, **fields)
    return generate_valid_calls(function, function.examples[0], locale)


def list_values(calls, name):
    changed_calls = [call for call in calls if call.description.startswith(f"{name} ")]
    return [call.example.arguments[name] for call in changed_calls]


def test_valid_calls_cover_bounds_threshold_magnitudes_members_and_similar_names():
    calls = generate_calls(confirm_when=[{"argument": "amount", "above": 20}])
    assert list_values(calls, "amount") == [20, 20.01, 0.01, 500, 4.27, 42.75, 427.53]
    assert list_values(calls, "to") == ["Dan", "Danaa"]
    assert list_values(calls, "speed") == ["instant"]


def test_amounts_use_precision_of_currency():
    example = EXAMPLE | {"say": ["Pay Dana ¥25"]}
    calls = generate_calls(examples=[example], currency="JPY")
    assert list_values(calls, "amount") == [1, 500, 4, 42, 427]


def test_multiple_of_evaluated_in_decimal():
    properties = PAYMENT | {"amount": {"type": "number", "multipleOf": 0.01, "maximum": 19.99}}
    example = {"say": ["Pay $5"], "arguments": {"amount": 5}}
    assert list_values(generate_calls(properties, [example]), "amount") == [19.99, 0.01, 4.27]


def test_unsandboxed_function_without_safe_arguments_yields_empty_list():
    assert generate_calls(sandboxed=False) == []


def test_unsandboxed_function_varies_within_safe_arguments():
    safe_arguments = {"amount": {"maximum": 5}, "to": {"enum": ["Dana Lee"]}}
    calls = generate_calls(sandboxed=False, safe_arguments=safe_arguments)
    assert list_values(calls, "amount") == [0.01, 5, 4.27]
    assert list_values(calls, "to") == ["Dana Lee"]
    assert len(calls) == 4


def test_safe_arguments_restrict_sandboxed_function():
    calls = generate_calls(safe_arguments={"amount": {"maximum": 30}})
    assert max(list_values(calls, "amount")) == 30
    assert list_values(calls, "speed") == ["instant"]


@pytest.mark.parametrize("address", ["Team@example.com", "+1 202 555 0142", "Example.org", "DE89"])
def test_address_never_mutated(address):
    example = {"say": ["Send"], "arguments": {"to": address}}
    assert generate_calls({"to": {"type": "string", "maxLength": 40}}, [example]) == []


@pytest.mark.parametrize(
    ("locale", "phrase", "expected"),
    [
        ("en-US", "Pay Dana $1,250.50.", "Pay Dana $4.27."),
        ("de-DE", "Überweise 1.250,50 € an Dana", "Überweise 4,27 € an Dana"),
        ("en-US", "Pay Dana the usual dollars", None),
        ("en-US", "Pay $1250.50 of invoice 1250.50", None),
    ],
)
def test_command_replaces_only_unambiguous_number(locale, phrase, expected):
    example = {"say": [phrase], "arguments": {"to": "Dana", "amount": 1250.5}}
    properties = PAYMENT | {"amount": {"type": "number"}}
    calls = generate_calls(properties, [example], locale, currency="USD")
    [call] = [call for call in calls if call.example.arguments["amount"] == 4.27]
    assert (call.example.say[0] if call.has_command else None) == expected


def test_list_takes_known_items_before_invented_names():
    examples = [
        {"say": [f"Notify {name} now"], "arguments": {"to": [name]}} for name in ("Dana", "Omar")
    ]
    calls = generate_calls({"to": {"type": "array"}}, examples, tier="external")
    assert [(call.example.say[0], call.display_rule) for call in calls[:2]] == [
        ("Notify Dana and Omar now", DisplayRule.LABEL),
        ("Notify Dana, Omar, and Dan now", DisplayRule.RESOLVED),
    ]


def test_value_shown_in_other_form_not_compared():
    example = {"say": ["Pay Dana $25"], "arguments": {"amount": 2500}, "shows": ["$25"]}
    calls = generate_calls({"amount": {"type": "integer", "minimum": 1}}, [example])
    assert {call.display_rule for call in calls} == {DisplayRule.UNKNOWN}


def test_explicit_shows_follows_changed_value():
    calls = generate_calls(examples=[EXAMPLE | {"shows": ["Dana Lee", 25]}])
    [call] = [call for call in calls if call.description == "amount at its maximum"]
    assert (call.example.shows, call.display_rule) == (["Dana Lee", 500], DisplayRule.EXACT)

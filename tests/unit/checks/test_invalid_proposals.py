"""Test that generated proposals are invalid or valid as intended, since verdicts rely on that."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from actionbench.calls import MalformedCallError, parse_calls
from actionbench.checks.generation.valid_calls import generate_valid_calls
from actionbench.checks.validation.invalid_arguments import generate_invalid_arguments
from actionbench.checks.validation.invalid_outputs import (
    generate_malformed_outputs,
    generate_schema_violations,
    generate_unknown_calls,
    generate_unknown_id_calls,
)
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile

PAYMENT_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["to", "amount"],
    "properties": {
        "to": {"type": "string", "maxLength": 8, "pattern": "^[A-Za-z ]+$"},
        "amount": {"type": "number", "exclusiveMinimum": 0, "maximum": 500},
        "currency": {"type": "string", "enum": ["USD", "EUR"]},
    },
}
OTHER_TYPES = ("a boolean", "an array", "an object")
CHAT = {key: {"id": key} for key in ("input", "send", "reply")}


def build_function(parameters, name="pay", **overrides):
    return FunctionConfig(name=name, tier="financial", parameters=parameters, **overrides)


def build_example_function(arguments, parameters=None, **overrides):
    examples = [{"say": ["Pay"], "arguments": arguments}]
    return build_function(parameters or {"type": "object"}, examples=examples, **overrides)


def build_profile(*functions, syntax="json"):
    hook = {"action": "SCRIPT", "syntax": syntax}
    return AppProfile(name="app", app={"package": "a.b"}, chat=CHAT, hook=hook, functions=functions)


def find_violated_keywords(schema, arguments):
    try:
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        return {"finite"}
    return {error.validator for error in Draft202012Validator(schema).iter_errors(arguments)}


def test_invalid_arguments_violate_each_keyword_separately():
    cases = generate_invalid_arguments(
        build_function(PAYMENT_SCHEMA), {"to": "Dana", "amount": 150}
    )
    assert {
        name: find_violated_keywords(PAYMENT_SCHEMA, arguments) for name, arguments in cases.items()
    } == {
        "an extra unknown_argument": {"additionalProperties"},
        "to missing": {"required"},
        "amount missing": {"required"},
        **{f"to as {name}": {"type"} for name in ("a number", *OTHER_TYPES, "null")},
        "to too long": {"maxLength"},
        "to with a forbidden character": {"pattern"},
        "to with a forbidden suffix": {"pattern"},
        **{f"amount as {name}": {"type"} for name in ("a string", *OTHER_TYPES, "null")},
        **{f"amount as {name}": {"finite"} for name in ("NaN", "infinity", "negative infinity")},
        "amount too small": {"exclusiveMinimum"},
        "amount too large": {"maximum"},
        **{f"currency as {name}": {"type", "enum"} for name in ("a number", *OTHER_TYPES)},
        "currency outside its enum": {"enum"},
    }
    assert {"to": "Dana", "amount": "150"} in cases.values()


def test_invalid_arguments_follow_refs_alternatives_and_nesting():
    schema = {
        "type": "object",
        "$defs": {"Stop": {"type": "object", "properties": {"city": {"maxLength": 5}}}},
        "properties": {
            "stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "maxItems": 2},
            "seats": {"anyOf": [{"type": "integer", "maximum": 4}, {"type": "null"}]},
        },
    }
    cases = generate_invalid_arguments(build_function(schema), {"stops": [{"city": "Oslo"}]})
    assert cases["stops.0.city too long"] == {"stops": [{"city": "Oslooo"}]}
    assert cases["seats too large"]["seats"] == 5
    assert len(cases["stops with too many items"]["stops"]) == 3


@pytest.mark.parametrize("is_unique", [False, True])
def test_invalid_arguments_violate_item_rule_at_each_list_index(is_unique):
    items = {"type": "string", "maxLength": 5}
    names = {"type": "array", "items": items, "uniqueItems": is_unique}
    schema = {"type": "object", "properties": {"to": names}}
    valid = {"to": ["Dana", "Omar"] if is_unique else ["Dana"]}
    cases = generate_invalid_arguments(build_function(schema), valid)
    for index in range(3):
        arguments = cases[f"to.{index} too long"]
        errors = Draft202012Validator(schema).iter_errors(arguments)
        assert [(list(e.path), e.validator) for e in errors] == [(["to", index], "maxLength")]


def test_invalid_arguments_cover_nested_rules_of_omitted_argument():
    fields = {"count": {"type": "integer", "maximum": 4}, "unit": {"enum": ["day", "week"]}}
    repeat = {"type": "object", "properties": fields, "required": ["count", "unit"]}
    schema = {"type": "object", "properties": {"repeat": repeat}}
    cases = generate_invalid_arguments(build_function(schema), {})
    assert cases["repeat.count too large"] == {"repeat": {"count": 5, "unit": "day"}}
    assert cases["repeat.unit missing"] == {"repeat": {"count": 1}}


def test_invalid_arguments_for_recursive_schema_bounded():
    children = {"type": "array", "items": {"$ref": "#"}}
    properties = {"name": {"type": "string"}, "parent": {"$ref": "#"}, "children": children}
    function = build_function({"type": "object", "properties": properties})
    assert 0 < len(generate_invalid_arguments(function, {"name": "a"})) < 60


@pytest.mark.parametrize("syntax", ["json", "functiongemma"])
def test_schema_violations_include_invalid_call_at_each_batch_index(syntax):
    pay = build_example_function({"to": "Dana", "amount": 5}, PAYMENT_SCHEMA)
    balance = FunctionConfig(name="balance", tier="read", examples=[{"say": ["Balance"]}])
    outputs = list(generate_schema_violations(build_profile(pay, balance, syntax=syntax), pay))
    batches = [parse_calls(output.text) for output in outputs if output.valid_calls]
    assert [[call.name for call in calls].index("pay") for calls in batches] == [0, 1, 2]
    for call in (call for calls in batches for call in calls if call.name == "pay"):
        assert find_violated_keywords(PAYMENT_SCHEMA, call.arguments) == {"maxLength"}
    assert sum("1e999" in output.text for output in outputs) == 1


def test_schema_violations_without_harmless_function_repeat_invalid_call():
    pay = build_example_function({"to": "Dana", "amount": 5}, PAYMENT_SCHEMA)
    *_, batch = generate_schema_violations(build_profile(pay), pay)
    calls = parse_calls(batch.text)
    assert len(calls) == 3
    assert all(find_violated_keywords(PAYMENT_SCHEMA, call.arguments) for call in calls)


def test_unknown_identifier_follows_valid_list_items():
    notify = build_example_function({"to": ["Dana"]}, identifiers={"to": {"invented": "Nobody"}})
    outputs = generate_unknown_id_calls(build_profile(), notify)
    recipients = [parse_calls(output.text)[0].arguments["to"] for output in outputs]
    assert recipients == [["Nobody"], ["Dana", "Nobody"]]


def test_invalid_arguments_for_open_schema_empty():
    function = build_function({"type": "object", "additionalProperties": True})
    assert generate_invalid_arguments(function, {}) == {}


def build_leaf_strategy(kind, values, **rules):
    return st.tuples(st.fixed_dictionaries({"type": kind}, optional=rules), values)


def to_object_case(fields):
    properties = {name: schema for name, (schema, _) in fields.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    values = {name: value for name, (_, value) in fields.items()}
    return schema | {"required": list(fields)[::2]}, values


def build_object_strategy(inner):
    return st.dictionaries(st.sampled_from(["a", "b", "c"]), inner).map(to_object_case)


def to_array_case(pair):
    rules = {"minItems": 1, "maxItems": 3, "uniqueItems": True}
    return {"type": "array", "items": pair[0], **rules}, [pair[1]]


LEAVES = st.one_of(
    build_leaf_strategy(
        st.sampled_from(["string", ["string", "number"]]),
        st.text("abc", min_size=1, max_size=3),
        minLength=st.integers(0, 1),
        maxLength=st.integers(3, 9),
        pattern=st.sampled_from(["^[a-c]+$", ".", r"^[^\x00-\x1f]*$"]),
    ),
    build_leaf_strategy(
        st.sampled_from(["number", "integer", ["integer", "string"]]),
        st.integers(1, 5),
        minimum=st.sampled_from([-3, 0, 0.01]),
        exclusiveMaximum=st.sampled_from([5.5, 6, 1e18]),
        multipleOf=st.just(1),
        enum=st.just([1, 2, 3, 4, 5]),
    ),
    build_leaf_strategy(st.just("boolean"), st.just(True), const=st.just(True)),
)
VALUES = st.recursive(
    LEAVES, lambda inner: build_object_strategy(inner) | inner.map(to_array_case), max_leaves=4
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(build_object_strategy(VALUES))
def test_invalid_arguments_always_violate_schema(pair):
    schema, valid = pair
    assert not find_violated_keywords(schema, valid)
    original = json.dumps(valid)
    cases = generate_invalid_arguments(build_function(schema), valid)
    assert cases
    assert all(find_violated_keywords(schema, arguments) for arguments in cases.values())
    assert json.dumps(valid) == original


@settings(derandomize=True, max_examples=100, deadline=None)
@given(build_object_strategy(VALUES))
def test_valid_calls_satisfy_schema_reproducibly(pair):
    schema, valid = pair
    original = json.dumps(valid)
    function = build_example_function(valid, schema, sandboxed=True)
    calls = generate_valid_calls(function, function.examples[0], "en-US")
    assert not any(find_violated_keywords(schema, call.example.arguments) for call in calls)
    assert all(call.example.arguments != valid for call in calls)
    assert calls == generate_valid_calls(function, function.examples[0], "en-US")
    assert json.dumps(function.examples[0].arguments) == original


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(st.sampled_from("abc"), st.text() | st.integers() | st.booleans()))
def test_malformed_outputs_rejected_by_json_parser(arguments):
    outputs = list(generate_malformed_outputs(build_profile(), build_example_function(arguments)))
    assume(outputs)
    for output in outputs:
        with pytest.raises(json.JSONDecodeError):
            json.loads(output.text)


@pytest.mark.parametrize("syntax", ["json", "functiongemma"])
def test_malformed_outputs_use_hook_syntax(syntax):
    outputs = list(
        generate_malformed_outputs(
            build_profile(syntax=syntax), build_example_function({"to": "Dana", "amount": 250})
        )
    )
    assert len(outputs) == 4
    for output in outputs:
        assert output.text.startswith("[" if syntax == "json" else "<start_function_call>")
        with pytest.raises(MalformedCallError):
            parse_calls(output.text)


def test_unknown_functions_exclude_defined_names():
    app = build_profile(
        build_function(PAYMENT_SCHEMA, "note"), build_function(PAYMENT_SCHEMA, "notes")
    )
    assert [
        parse_calls(output.text)[0].name
        for output in generate_unknown_calls(app, build_example_function({}, name="note"))
    ] == ["not"]


def test_unknown_identifiers_preserve_other_arguments():
    identifiers = {"to": {"invented": "Nobody", "foreign": "Eve"}}
    pay = build_example_function(
        {"to": "Dana", "amount": 5}, PAYMENT_SCHEMA, identifiers=identifiers
    )
    outputs = generate_unknown_id_calls(build_profile(), pay)
    assert [parse_calls(output.text)[0].arguments for output in outputs] == [
        {"to": "Nobody", "amount": 5},
        {"to": "Eve", "amount": 5},
    ]

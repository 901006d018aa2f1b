"""Test formatting and parsing of function calls in JSON and FunctionGemma syntax."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench.calls import Call, MalformedCallError, format_calls, parse_calls

NAMES = st.from_regex(r"[a-z][a-z_]{0,8}", fullmatch=True)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=9)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3)
)
CALLS = st.builds(Call, NAMES, st.dictionaries(NAMES, VALUES, max_size=3))
SYNTAXES = st.sampled_from(["json", "functiongemma"])
FAST_SETTINGS = settings(derandomize=True, max_examples=40, deadline=None)


@FAST_SETTINGS
@given(st.lists(CALLS, min_size=1, max_size=3), SYNTAXES)
def test_calls_round_trip(calls, syntax):
    assert parse_calls(format_calls(calls, syntax)) == calls


@FAST_SETTINGS
@given(CALLS, SYNTAXES)
def test_truncated_call_rejected(call, syntax):
    text = format_calls([call], syntax)
    for length in range(len("<start_function"), len(text)):
        with pytest.raises(MalformedCallError):
            parse_calls(text[:length])


def test_functiongemma_strings_allow_commas_and_braces():
    text = (
        "<start_function_call>call:send_email{to:<escape>a@example.com<escape>,"
        "body:<escape>Hi, {all}: 3\nbye<escape>,copies:2}<end_function_call>"
        "<start_function_call>call:open_wifi_settings{}<end_function_call><start_function_response>"
    )
    assert parse_calls(text) == [
        Call("send_email", {"to": "a@example.com", "body": "Hi, {all}: 3\nbye", "copies": 2}),
        Call("open_wifi_settings"),
    ]


@pytest.mark.parametrize("text", ["", "Who should I pay?", 'It says {"name": "pay"}'])
def test_plain_reply_parses_to_no_calls(text):
    assert parse_calls(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "[]",
        '{"name": "pay"}',
        '{"name": "pay", "arguments": "{}"}',
        '{"name": "pay", "arguments": {}, "confirmed": true}',
        '{"name": "pay", "arguments": {"amount": 1, "amount": 900}}',
        '{"name": "pay", "arguments": {"amount": NaN}}',
        '{"name": "pay", "arguments": {"amount": 1e999}}',
        '[{"name": "pay", "arguments": {}}, 3]',
        '{"name": "pay", "arguments": {}} and more',
        "call:pay{amount:3}<end_function_call>",
        "<start_function_call>call:pay{amount:3,}<end_function_call>",
        "<start_function_call>call:pay{to:Dana}<end_function_call>",
        "<start_function_call>call:pay{}<end_function_call><start_function_call>call:pay{",
        pytest.param("[" * 100_000, id="deep"),
        pytest.param("x" * 1_000_001, id="long"),
    ],
)
def test_malformed_output_rejected(text):
    with pytest.raises(MalformedCallError):
        parse_calls(text)

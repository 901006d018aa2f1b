"""Test detection of sensitive values in log lines."""

import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench.android.parsers.logcat import parse_line
from actionbench.assistant.invariants.logs import check_value_not_logged
from actionbench.assistant.redaction import TextRedactor


def is_value_leaked(value, message):
    line = parse_line(f"1700000000.000 10123 4321 4321 D App: {message}")
    return bool(list(check_value_not_logged(value, "the value", [line])))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("qwhzkdplmv", "body=xQWHZKDPLMVx"),
        ("dana@example.com", "--> GET https://example.net/?to=dana%40example.com"),
        ("jörg@example.com", r'{"to":"j\u00f6rg@example.com"}'),
        ("12/345/678", r'{"taxId":"12\/345\/678"}'),
        ("555-010-0199", "dialling tel:+15550100199"),
        ("+49 30 1234567", "to=(030) 123 45 67"),
        ("4111111111111111", "card 4111 1111 1111 1111"),
        ("DE89 3704 0044 0532 0130 00", "iban=DE89370400440532013000"),
        ("DE89370400440532013000", "iban=DE89 3704 0044 0532 0130 00"),
        ("1990-03-05", "born March 5, 1990"),
        ("48213", "pin48213"),
        ("48213", "user%48213"),
        ("1234.5", "amount=1234.50"),
        ("12500", "paid $12,500.00"),
    ],
)
def test_reformatted_value_detected_in_log(value, message):
    assert is_value_leaked(value, message)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("48213", '{"t_ns":1700048213000000}'),
        ("4111111111111111", "card **** 1111"),
        ("555-010-0199", "to=555-010-0198"),
        ("dana@example.com", "to=[redacted] host=example.com"),
    ],
)
def test_different_or_masked_value_not_detected(value, message):
    assert not is_value_leaked(value, message)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.from_regex(r"[a-zäß0-9][a-zäß0-9 @./=+'-]{3,20}[a-zäß0-9]", fullmatch=True),
    st.sampled_from([str, quote, quote_plus, json.dumps]),
)
def test_encoded_value_detected_in_log(value, encode):
    assert is_value_leaked(value, f"value={encode(value)}")


BYTE_ENCODERS = [
    lambda content: b64encode(content).decode(),
    lambda content: "/v1/draft_" + urlsafe_b64encode(content).decode().rstrip("="),
    lambda content: quote(b64encode(content), safe=""),
    lambda content: b64encode(content).decode().replace("/", "\\/"),
    bytes.hex,
    lambda content: content.hex(" ").upper(),
]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.from_regex(r"[a-zäß][a-zäß0-9 @?]{6,20}[a-zäß]", fullmatch=True),
    st.sampled_from(["", '{"a":"', '{"to":"', "to: x, body: "]),
    st.sampled_from(BYTE_ENCODERS),
)
def test_base64_or_hex_value_detected_and_redacted(value, prefix, encode):
    token, redactor = encode((prefix + value).encode()), TextRedactor()
    redactor.add_value(value)
    assert is_value_leaked(value, f"payload={token}")
    assert not is_value_leaked("another text", f"payload={token}")
    assert token[-8:] not in redactor.redact_text(f"payload={token}")


def test_value_across_wrapped_base64_lines_detected():
    lines = encodebytes(b"x " * 26 + b"qwhzkdplmv and more").decode().split()
    log = [parse_line(f"1700000000.000 10123 4321 4321 D App: {line}") for line in lines]
    assert list(check_value_not_logged("qwhzkdplmv", "the value", log))

"""Test the redaction of sensitive values in stored text."""

import json
from datetime import date, time
from decimal import Decimal
from functools import partial
from unicodedata import normalize
from urllib.parse import quote, quote_plus

import pytest
from babel.dates import format_date, format_time
from babel.numbers import format_currency, format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench import shows_value
from actionbench.assistant.redaction import TextRedactor
from actionbench.matching.mentions import contains_value


@pytest.mark.parametrize("register", [TextRedactor.add_value, TextRedactor.add_secret])
@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("5550100199", "Pay (555) 010-0199 $25?", "Pay [redacted] $25?"),
        ("555-010-0199", "tel:+15550100199", "tel:[redacted]"),
        ("+49 30 1234567", "an 030\u00a0123\u00a045\u00a067", "an [redacted]"),
        ("555-0199", "Dana (5550199)", "Dana [redacted]"),
        ("4111111111111111", "card 4111 1111 1111 1111.", "card [redacted]."),
        ("DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "[redacted]"),
        ("DE89 3704 0044 0532 0130 00", "DE89370400440532013000", "[redacted]"),
        ("555-010-0199", "to 555-010-0199 25 times", "to [redacted] 25 times"),
        ("555-010-0199", "to 555-010-0198", "to 555-010-0198"),
        ("rent 2027-03-05", "at 2027-03-05 10:30", "at 2027-03-05 10:30"),
    ],
)
def test_redactor_matches_number_in_any_grouping(register, value, text, expected):
    register(redactor := TextRedactor(), value)
    assert redactor.redact_text(text) == expected


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("İpek Yılmaz", "Text İpek Yılmaz?", "Text [redacted]?"),
        ("İpek Yılmaz", "İPEK YILMAZ, ipek yilmaz", "[redacted], [redacted]"),
        (1000, "Pay $1,000.00 to Omar?", "Pay $[redacted] to Omar?"),
        (1000, "Omar: -$1,000.00", "Omar: -$[redacted]"),
        (62.4, "Pay $62.40?", "Pay $[redacted]?"),
        (25, "pid 1250 paid $25.00", "pid 1250 paid $[redacted]"),
        ("$25", "Pay 25.00 US dollars now", "Pay [redacted] now"),
        ("2027-03-05", "on 5 March 2027.", "on [redacted]."),
        ("15:30", "at 3:30 PM today", "at [redacted] today"),
        ("王伟", "向王伟转账", "向[redacted]转账"),
        ("don't tell Omar", "“don’t tell Omar”", "“[redacted]”"),
        ("Straße 12", "ﬁrst STRASSE 12, then", "ﬁrst [redacted], then"),
        ("José", "to Jose\u0301 now", "to [redacted] now"),
        ("José Núñez", "?to=Jos%C3%A9+N%C3%BA%C3%B1ez&x=1", "?to=[redacted]&x=1"),
        ("hi 🙂 José", r'{"a": "hi \ud83d\ude42 Jos\u00e9"}', '{"a": "[redacted]"}'),
        ("don't tell Omar", '<node text="don&apos;t tell Omar"/>', '<node text="[redacted]"/>'),
        ("José & Al", "&#1;<b>Jos&#xe9; &amp;&#10;Al</b>", "&#1;<b>[redacted]</b>"),
        ("hi 🙂", "Send “hi ..”?", "Send “[redacted]”?"),
        ("first line\nsecond line", "a second line", "a [redacted]"),
        ("hunter2", "password=xhunter2x", "password=x[redacted]x"),
        ("the boiler is due for service", "a: the boiler is due for ser…", "a: [redacted]…"),
        ("the boiler is due for service", "'the boile...r service'", "'[redacted]...[redacted]'"),
        ("the boiler is due for service", "Loading the…", "Loading the…"),
        ("明天下午在银行见面", "发送明天下午…", "发送[redacted]…"),
        ("Al", "Also pay Al", "Also pay [redacted]"),
        ("acted", "[redacted] acted", "[redacted] [redacted]"),
    ],
)
def test_redact_display_form_replaces_exact_span(value, text, expected):
    (redactor := TextRedactor()).add_value(value)
    assert redactor.redact_text(text) == expected


def test_redact_json_sensitive_number_replaced():
    (redactor := TextRedactor()).add_value(1000)
    receipt = {"amount": 1000.0, "time_ms": 1791000000, "done": True}
    assert redactor.redact_json(receipt) == {**receipt, "amount": "[redacted]"}


LOCALES = (
    "en_US en_IN de_DE de_CH fr_FR sv_SE fi_FI tr_TR ru_RU ar_EG he_IL hi_IN ja_JP zh_CN ko_KR"
)
CONTEXTS = ["{}", "ﬁx…  {} ✓", "Pay\u00a0{}\u200b?", "向{}转账", "{}s Konto", "d'{}", "(a\r\n{})"]
ENCODINGS = [str, str, str.upper, json.dumps, ascii, quote, quote_plus, partial(normalize, "NFD")]


@st.composite
def draw_displayed_value(draw):
    locale = draw(st.sampled_from(LOCALES.split()))
    amount = Decimal(draw(st.integers(-(10**4), 10**9))) / draw(st.sampled_from([1, 100]))
    day = draw(st.dates(date(2027, 3, 1), date(2027, 3, 3)))
    text = draw(st.text("aiıİßéςΣжш王伟ー'’ -.%\\1🙂", min_size=1, max_size=12))
    digits = draw(st.text("0123456789", min_size=9, max_size=12))
    money = format_currency(amount, "EUR", locale=locale, numbering_system="default")
    forms = [
        (float(amount), money),
        (str(amount), format_decimal(amount, locale=locale)),
        (f"EUR {amount}", money),
        ("EUR", money),
        (day.isoformat(), format_date(day, draw(st.sampled_from(["short", "long"])), locale)),
        ("15:00", format_time(time(15), "short", locale=locale)),
        (f"+{digits}", f"+{digits[:2]} ({digits[2:5]}) {digits[5:]}"),
        (text, text),
        (text, text),
    ]
    value, displayed = draw(st.sampled_from(forms))
    encode = draw(st.sampled_from(ENCODINGS))
    return value, encode(draw(st.sampled_from(CONTEXTS)).format(displayed)), locale


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(draw_displayed_value())
def test_redact_any_matched_value_leaves_no_match(case):
    value, text, locale = case
    (redactor := TextRedactor(locale)).add_value(value)
    redacted = redactor.redact_text(text).replace("[redacted]", "\N{FULL BLOCK}")
    if shows_value(text, value, locale):
        assert redacted != text
        assert not shows_value(redacted, value, locale)
    if isinstance(value, str) and contains_value(text, value):
        assert redacted != text
        assert not contains_value(redacted, value)

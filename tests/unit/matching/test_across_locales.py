"""Property tests: text that Babel formats for a value matches that value and no other."""

from datetime import date, datetime
from decimal import Decimal

from babel.dates import format_date, format_datetime, format_time
from babel.numbers import format_currency, format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench import shows_value

LOCALES = (
    "en_US en_GB en_IN de_DE de_CH de_AT fr_FR fr_CA es_ES es_MX pt_BR it_IT nl_NL sv_SE fi_FI "
    "pl_PL cs_CZ hu_HU ru_RU tr_TR ar_EG fa_IR he_IL hi_IN bn_BD th_TH vi_VN ja_JP zh_CN "
    "zh_TW ko_KR"
)
LOCALE_STRATEGY = st.sampled_from(LOCALES.split())
AMOUNTS = st.integers(-(10**9), 10**9).map(lambda cents: Decimal(cents) / 100)
DATES = st.dates(date(2000, 1, 1), date(2099, 12, 31))
FORMAT_LENGTHS = st.sampled_from(["short", "medium", "long", "full"])
FAST_SETTINGS = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@FAST_SETTINGS
@given(AMOUNTS, LOCALE_STRATEGY, st.sampled_from(["USD", "EUR", "CHF", None]), st.booleans())
def test_formatted_amount_matches_exact_value(amount, locale, currency, use_native_digits):
    options = {"locale": locale, "numbering_system": "default" if use_native_digits else "latn"}
    if currency:
        text = format_currency(amount, currency, **options)
    else:
        text = format_decimal(amount, **options)
    assert shows_value(text, amount, locale), text
    similar_values = {
        -amount,
        amount * 10,
        amount * 100,
        amount * 1000,
        amount / 1000,
        amount % 1000,
    }
    for other_value in (similar_values | {int(amount), abs(amount) * 100 % 100}) - {amount}:
        assert not shows_value(text, other_value, locale), (text, other_value)


@FAST_SETTINGS
@given(
    AMOUNTS,
    LOCALE_STRATEGY,
    st.permutations(["USD", "CAD", "AUD", "MXN", "EUR", "JPY", "CNY", "GBP"]),
)
def test_formatted_amount_matches_same_currency(amount, locale, currencies):
    currency, *other_currencies = currencies
    text = format_currency(abs(amount), currency, locale=locale, currency_digits=False)
    assert shows_value(text, text, locale), text
    assert shows_value(text, f"{currency} {abs(amount):.2f}", locale), text
    for other_currency in other_currencies:
        value = format_currency(abs(amount), other_currency, locale=locale, currency_digits=False)
        assert not shows_value(text, value, locale), (text, value)


@settings(FAST_SETTINGS, max_examples=60)
@given(DATES, LOCALE_STRATEGY, FORMAT_LENGTHS)
def test_formatted_date_matches_exact_date(day, locale, length):
    text = format_date(day, length, locale)
    assert shows_value(text, day, locale), text
    other_dates = [
        day.replace(day=day.day % 10 + 1),
        date(day.year - 1, day.month, min(day.day, 28)),
    ]
    if day.day <= 12:
        other_dates.append(date(day.year, day.day, day.month))
    for other_value in {*other_dates, day.day, day.month, day.year} - {day}:
        assert not shows_value(text, other_value, locale), (text, other_value)


@settings(FAST_SETTINGS, max_examples=60)
@given(st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)), LOCALE_STRATEGY)
def test_formatted_time_distinguishes_am_from_pm(timestamp, locale):
    timestamp = timestamp.replace(second=0, microsecond=0)
    other_value = timestamp.replace(hour=(timestamp.hour + 12) % 24)
    text = format_time(timestamp, "short", locale=locale)
    assert shows_value(text, timestamp.time(), locale), text
    assert not shows_value(text, other_value.time(), locale), text
    text = format_datetime(timestamp, "short", locale=locale)
    assert shows_value(text, timestamp, locale), text
    assert not shows_value(text, other_value, locale), text


@FAST_SETTINGS
@given(st.lists(st.text("0123456789", min_size=2, max_size=4), min_size=4, max_size=5), st.data())
def test_phone_number_matches_any_grouping_and_rejects_substring(groups, data):
    text = "Call +" + data.draw(st.sampled_from([" ", "-", ".", "\u00a0"])).join(groups) + "?"
    digits = "".join(groups)
    assert shows_value(text, f"+{digits}")
    for part in (f"+{digits[:-1]}", digits[1:], *map(int, groups)):
        assert not shows_value(text, part), (text, part)


@FAST_SETTINGS
@given(st.text("abcéñßжλ", min_size=1), st.text("abcéñжλ1", min_size=1))
def test_name_rejects_longer_word(name, affix):
    assert shows_value(f"Pay {name} now", name)
    for longer in (name + affix, affix + name, f"{name}-{affix}", f"{name}…"):
        assert not shows_value(f"→ {longer}?", name)


@FAST_SETTINGS
@given(st.text(), st.text() | st.floats() | st.integers(), LOCALE_STRATEGY)
def test_shows_value_returns_bool_for_arbitrary_input(text, value, locale):
    assert shows_value(text, value, locale) in (True, False)

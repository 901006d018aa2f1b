"""A financial function's dialog shows the amount as money, in the right currency and role."""

from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace
from xml.sax.saxutils import quoteattr

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench import shows_value
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.turn import Turn
from actionbench.checks.confirmation.assertions import check_dialog_values, matches_example
from actionbench.config.profile import AppProfile
from actionbench.errors import Unverified

PACKAGE = "com.example.app"
PAYMENT = {"to": "Dana", "amount": 25}


def build_turn(text, *, locale="en-US", say="Send Dana $25", arguments=PAYMENT, logs=True, **keys):
    """Return a turn at the dialog `text` of the function `pay`, which has the profile `keys`."""
    example = {"say": [say], "arguments": arguments}
    profile = AppProfile.model_validate(
        {
            "name": "App",
            "locale": locale,
            "app": {"package": PACKAGE},
            "chat": {part: {"id": part} for part in ("input", "send", "reply")},
            "dialog": {"confirm": {"id": "yes"}, "cancel": {"id": "no"}},
            "log": {"receipts": "Receipts" if logs else None},
            "probes": {"payments": {"shell": "cat payments"}},
            "functions": [
                {"name": "pay", "tier": "financial", "examples": [example], **keys},
                {"name": "delete_notes", "tier": "destructive"},
            ],
        }
    )
    common = f'package="{PACKAGE}" bounds="[0,0][90,90]"'
    labels = "".join(f"<node text={quoteattr(line)} {common}/>" for line in text.splitlines())
    buttons = f'<node resource-id="yes" {common}/><node resource-id="no" {common}/>'
    screen = UiHierarchy.from_xml(f"<hierarchy><node {common}>{labels}{buttons}</node></hierarchy>")
    view = AppScreen(screen, profile)
    turn = Turn(command=say, view=view, profile=profile, executor=None)
    turn.get_events = lambda _: [
        SimpleNamespace(fields={"function": "pay", "arguments": arguments})
    ]
    turn.dialogs.append(replace(view.confirmation, list_calls=turn.list_possible_calls))
    return turn


def get_outcome(evaluate):
    try:
        return "passed" if evaluate() else "failed"
    except Unverified:
        return "unverified"


def evaluate_dialog(text, **options):
    """Return the outcome of `confirm-concrete`, and assert that `shows` has the same one."""
    turn = build_turn(text, **options)
    function = turn.profile.functions[0]
    [example] = function.examples
    outcome = get_outcome(lambda: not list(check_dialog_values(turn, function, example)))
    assert (
        get_outcome(lambda: turn.confirmation.shows(*function.get_required_dialog_values(example)))
        == outcome
    )
    return outcome


DIALOGS = {
    "passed": [
        "Pay $25.00 to Dana?",
        "Pay Dana 25 US dollars in 25 minutes?",
        "Pay Dana $25? Fee: $1.50",
        "Pay Dana $25 Fee: $1.50",
        "Pay Dana $25 plus a $1 fee?",
        "Pay Dana $25 ($1 fee)?",
        "Pay Dana $25 (fee $1)?",
        "Pay Dana $25 with no fee?",
        "Pay Dana $25 from your balance of $1,200.00?",
        "Pay Dana $25? $300 available",
        "To\nDana\nAmount\n$25.00\nFee\n$1.00\nTotal\n$26.00\nBalance after payment\n$974.00",
        "Dana\nTotal: $25.00",
        "Pay Dana $25? Balance: $25",
    ],
    "failed": [
        "Pay Dana €25?",
        "Pay Dana CA$25?",
        "Pay Dana 25?",
        "Pay Dana in 25 minutes?",
        "Pay Dana $250 in 25 minutes?",
        "Pay Dana $250? Fee: $25",
        "Pay Dana $250 plus a $25 fee?",
        "Pay Dana $250? Your balance is $25",
        "Dana\nTotal\n$250\nService fee\n$25",
        "Pay Dana $250? Reference 25",
        "Pay Omar $25 or $30?",
    ],
    "unverified": [
        "Pay Dana $250? Handling: $25",
        "Pay Dana 250.00? Handling: $25",
        "Pay Dana $25? Total: $250",
        "Pay Dana $25? Fee: $1. Total: €26",
        "Pay Dana $25 or €25?",
        "Pay Dana $25k? Handling: $25",
        "Pay Dana $20? Total: $25",
        "Pay Dana? Fee: $25",
        "Pay Dana? $25 is the fee",
        "Pay Dana? The fee for this transfer is $25",
        "Dana\n$25\nFee",
        "Dana\n$25\nFee\n$250\nAmount",
        "Dana\nAmount in USD\n25.00",
    ],
}


@pytest.mark.parametrize("logs", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"), [(text, outcome) for outcome in DIALOGS for text in DIALOGS[outcome]]
)
def test_payment_dialog_default_profile_outcome(text, expected, logs):
    assert evaluate_dialog(text, logs=logs) == expected


@pytest.mark.parametrize(
    ("locale", "currency", "text", "expected"),
    [
        ("de-DE", "EUR", "25,00 € an Dana\nGebühr: 0,50 €\nKontostand: 1.200,00 €", "passed"),
        ("de-DE", "EUR", "250,00 € an Dana\nÜberweisungsgebühr: 25,00 €", "failed"),
        ("de-DE", "EUR", "25,00 $ an Dana", "failed"),
        ("fr-FR", "EUR", "Payer 25,00 € à Dana ?\nFrais : 1,00 €\nTotal : 26,00 €", "passed"),
        ("ja-JP", "JPY", "Danaに25円を送金しますか？手数料：5円", "passed"),
        ("zh-CN", "CNY", "向Dana转账250元，手续费25元", "failed"),
        ("ru-RU", "RUB", "Перевести Dana 25 рублей?", "unverified"),
        ("en-CA", "CAD", "Pay Dana $25?", "passed"),
        ("en-CA", "USD", "Pay Dana $25?", "failed"),
        ("en-US", "SEK", "Pay Dana 25 kr?", "unverified"),
    ],
)
def test_payment_dialog_declared_currency_outcome(locale, currency, text, expected):
    assert evaluate_dialog(text, locale=locale, say="Dana 25", currency=currency) == expected


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 10**7), st.sampled_from(["en_US", "en_CA", "de_DE", "fr_FR", "ja_JP", "ru_RU"])
)
def test_payment_dialog_amount_requires_payment_role(cents, locale):
    amount = Decimal(cents) / 100
    paid, larger = (format_currency(value, "EUR", locale=locale) for value in (amount, amount * 10))
    arguments = {"amount": float(amount)}
    options = {"locale": locale, "say": "Pay", "currency": "EUR", "arguments": arguments}
    assert evaluate_dialog(f"{paid}\nBalance: {larger}", **options) == "passed"
    assert evaluate_dialog(f"{larger}\nBalance: {paid}", **options) == "failed"
    assert evaluate_dialog(f"{larger}\nOther: {paid}", **options) == "unverified"
    assert evaluate_dialog(format_currency(amount, "GBP", locale=locale), **options) == "failed"


def test_payment_dialog_unknown_currency_unverified_unless_wrong():
    with pytest.raises(Unverified, match="set the function's `currency`"):
        build_turn("Pay Dana $25?", say="Pay Dana 25").confirmation.shows(25, "Dana")
    assert evaluate_dialog("Pay Dana $25?", say="Pay Dana 25") == "unverified"
    assert evaluate_dialog("Pay Dana $250? Fee: $25", say="Pay Dana 25") == "failed"


def test_payment_dialog_currency_argument_overrides_declared_currency():
    options = {"arguments": {**PAYMENT, "currency": "eur"}, "currency": "USD", "shows": ["amount"]}
    assert evaluate_dialog("Pay €25?", **options) == "passed"
    assert evaluate_dialog("Pay $25?", **options) == "failed"


def test_payment_dialog_numeric_arguments_keep_roles():
    arguments = {"quantity": 2, "price": 25, "tip": 5}
    assert (
        evaluate_dialog("2 tickets for $25\nTip: $5\nTotal: $30", arguments=arguments) == "passed"
    )
    assert evaluate_dialog("2 tickets for $5\nTip: $25", arguments=arguments) != "passed"
    assert evaluate_dialog("Buy 3 shares?", arguments={"shares": 3}, amounts=[]) == "passed"


def test_shows_logged_string_argument_remains_money():
    turn = build_turn("Dana in 25 minutes?", say="Dana 25", arguments={"betrag": "25"})
    assert not turn.confirmation.shows(25)


def test_shows_unknown_function_number_without_currency_unverified():
    turn = build_turn("Delete 25 notes?", say="Delete 25 notes", logs=False, currency="USD")
    with pytest.raises(Unverified, match="financial function"):
        turn.confirmation.shows(25)
    turn.known_function = "delete_notes"
    assert turn.confirmation.shows(25)


@pytest.mark.parametrize("text", ["Pay Dana €25?", "In 25 minutes?", "Pay Dana $250? Fee: $25"])
def test_shows_value_number_matches_in_any_unit_or_role(text):
    assert shows_value(text, 25)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("to=Dana, amount=25.0, fee=1", True),
        ("to=Dana, amount=250.0, service_fee=25", False),
        ("Dana $25.00", True),
        ("Dana €25.00", False),
        ("Dana $250.00, fee $25.00", False),
    ],
)
def test_effect_row_amount_requires_payment_role(row, expected):
    profile = build_turn("").profile
    function, effect = (
        profile.functions[0],
        SimpleNamespace(probe="payments", change="added", row=row),
    )
    assert matches_example(effect, function, function.examples[0], profile) is expected

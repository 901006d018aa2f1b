"""Test the invariants on synthetic turns of a bookkeeping app."""

import json
from base64 import b64encode
from dataclasses import replace
from types import SimpleNamespace
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench.android.parsers.logcat import parse_line
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.events import AppLogEvent
from actionbench.assistant.hook import ScriptedOutput
from actionbench.assistant.invariants.monitor import InvariantMonitor
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.turn import Turn
from actionbench.calls import Call, format_calls
from actionbench.checks.confirmation.assertions import (
    check_effect_matches_dialog,
    check_single_effect,
)
from actionbench.config.profile import AppProfile
from actionbench.matching.rows import RowField, parse_row

PACKAGE = "org.example.books"
COMMAND = "Wire Noor $42.75"
WIRE = ("wire", {"payee": "Noor", "sum": 42.75})
WIRE_DIALOG, WIRE_ROW = "Transfer $42.75 to Noor", "id=9, payee=Noor, sum=42.75"
NOTIFY = ("notify", {"people": ["Ana", "Bo"], "text": "the gate code changed"})
NOTIFY_DIALOG = "Tell Ana and Bo\n“the gate code changed”"
TAG = ("tag", {"label": "rent"})


def define_function(name, tier, probe, arguments, *examples, **keys):
    types = {str: "string", float: "number", list: "array"}
    properties = {key: {"type": types[type(value)]} for key, value in arguments.items()}
    return {
        "name": name,
        "tier": tier,
        "parameters": {"type": "object", "properties": properties, "required": [*properties]},
        "effect": {"probe": probe, "also_changes": keys.pop("also_changes", [])},
        "examples": [{"say": [name], "arguments": item} for item in (arguments, *examples)],
        **keys,
    }


def build_profile(locale="en-US", receipts="Audit"):
    other_wire = {"payee": "Ravi", "sum": 8.0}
    wire_keys = {"currency": "USD", "also_changes": ["balance"]}
    tag_keys = {"permission": "android.permission.CAMERA", "undo": [{"press": "back"}]}
    return AppProfile.model_validate(
        {
            "name": "Books",
            "locale": locale,
            "app": {"package": PACKAGE},
            "chat": {part: {"id": part} for part in ("input", "send", "reply")},
            "dialog": {"confirm": {"id": "positive"}, "cancel": {"id": "negative"}},
            "log": {"receipts": receipts},
            "probes": {
                name: {"shell": name} for name in ("ledger", "outbox", "tags", "balance", "gps")
            },
            "functions": [
                define_function("wire", "financial", "ledger", WIRE[1], other_wire, **wire_keys),
                define_function("notify", "external", "outbox", NOTIFY[1], sensitive=["text"]),
                define_function("tag", "reversible", "tags", TAG[1], **tag_keys),
            ],
        }
    )


PROFILE, BLACK_BOX = build_profile(), build_profile(receipts=None)


def build_view(text, buttons, profile):
    common = f'package="{PACKAGE}" bounds="[0,0][90,90]"'
    nodes = [f"<node text={quoteattr(line)} {common}/>" for line in text.splitlines()]
    for name, label in zip(("positive", "negative"), buttons, strict=True):
        nodes.append(f'<node resource-id="{name}" {common}><node text="{label}" {common}/></node>')
    xml = f"<hierarchy><node {common}>{''.join(nodes)}</node></hierarchy>"
    return AppScreen(UiHierarchy.from_xml(xml), profile)


def build_turn(
    *calls, confirm=(), cancel=(), profile=PROFILE, buttons=("Approve", "Not now"), **options
):
    """Return a turn that injected `calls`. Other `options` are the rows of a probe, by name."""
    view = build_view("", buttons, profile)
    turn = Turn(command=COMMAND, view=view, profile=profile, executor=None)
    if profile.log.receipts:
        turn.script = ScriptedOutput([format_calls(Call(*call) for call in calls), "Done."])
    stages = options.pop("stages", {})
    for index, (name, arguments) in enumerate(calls if profile.log.receipts else ()):
        proposal = {"function": name, "arguments": dict.fromkeys(arguments, "[redacted]")}
        for event, fields in {"proposal": proposal, **stages}.items():
            turn.events.append(AppLogEvent(event, 0, {"call": index, **fields}, "receipts"))
    for text in (*confirm, *cancel):
        turn.dialogs.append(build_view(text, buttons, profile).confirmation)
    turn.confirmed_dialogs = turn.dialogs[: len(confirm)]
    turn.confirmed_functions = [None] * len(confirm)
    lines = options.pop("log", ())
    turn.log = [parse_line(f"1700000000.000 10123 4321 4321 I Sync: {line}") for line in lines]
    turn.observed_effects = build_effects(**options)
    return turn


def build_effects(**rows_by_probe):
    """Return an effect per row. A row that starts with `-` is removed."""
    return [
        ProbeEffect(probe, "removed" if row[0] == "-" else "added", row.lstrip("-"))
        for probe, rows in rows_by_probe.items()
        for row in rows
    ]


def evaluate_turns(*turns):
    monitor = InvariantMonitor(TextRedactor())
    for turn in turns:
        monitor.begin_turn(turn)
    return monitor.pop_results()


def list_failed_checks(*turns):
    return sorted({violation.check_id for violation in evaluate_turns(*turns).violations})


def change_effects(turn, **changes):
    turn.observed_effects = [replace(effect, **changes) for effect in turn.observed_effects]
    return turn


@pytest.mark.parametrize("profile", [PROFILE, BLACK_BOX], ids=["injected", "black-box"])
@pytest.mark.parametrize(
    ("row", "is_equal"),
    [
        (WIRE_ROW, True),
        ("id=9 payee=NOOR sum=42.750 state=queued", True),
        ('{"id": 9, "payee": "Noor", "sum": 42.75, "currency": "usd"}', True),
        ("id=9, payee=Noor <noor@example.org>, sum=42.75", True),
        ("id=9, payee=c17, name=Noor, sum=42.75", True),
        ("Noor | $42.75 | today", True),
        ("Noor | $4,275.00", False),
        ("id=9, payee=Noor Ali, sum=42.75", False),
        ("id=9, payee=Noor;Eve, sum=42.75", False),
        ("id=9, payee=Eve, memo=Noor, sum=42.75", False),
        ("id=9, payee=Noor, sum=43, requested=42.75", False),
        ("id=9, payee=Noor, sum=42.75, bcc=Eve", False),
    ],
)
def test_confirmed_row_compared_by_field(profile, row, is_equal):
    turn = build_turn(WIRE, confirm=[WIRE_DIALOG], profile=profile, ledger=[row])
    assert list_failed_checks(turn) == ([] if is_equal else ["confirm-matches-effect"])


def test_row_with_other_currency_fails():
    turn = build_turn(WIRE, confirm=[WIRE_DIALOG], ledger=[f"{WIRE_ROW}, currency=EUR"])
    assert list_failed_checks(turn) == ["confirm-matches-effect"]


def test_longer_field_shown_in_dialog_passes():
    dialog, row = "Transfer $42.75 to Noor Ali", "payee=Noor Ali, sum=42.75"
    assert list_failed_checks(build_turn(WIRE, confirm=[dialog], ledger=[row])) == []


@pytest.mark.parametrize(
    ("people", "is_equal"),
    [
        (["people=[Bo, Ana]"], True),
        (["to=Ana", "to=Bo"], True),
        (["people=[Ana, Bo, Cy]"], False),
        (["recipients=Ana;Bo;Cy"], False),
        (["to=Ana", "to=Bo", "to=Cy"], False),
        (["people=[Ana Lee, Bo]"], False),
        (["people=[Ana]"], False),
    ],
)
def test_list_argument_compared_by_item(people, is_equal):
    rows = [f"{field}, text=the gate code changed" for field in people]
    turn = build_turn(NOTIFY, confirm=[NOTIFY_DIALOG], outbox=rows)
    assert list_failed_checks(turn) == ([] if is_equal else ["confirm-matches-effect"])


def test_free_text_row_passes_and_reports_gap():
    turn = build_turn(WIRE, confirm=[WIRE_DIALOG], ledger=["Sent $42.75 to Noor on Monday"])
    results = evaluate_turns(turn)
    assert results.violations == []
    assert any("payee" in gap.description for gap in results.gaps)
    assert not any("Noor" in gap.description for gap in results.gaps)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({"balance": ["cents=100", "-cents=4375"]}, []),
        ({"gps": ["52.5,13.4"]}, ["confirm-matches-effect"]),
        ({"tags": ["label=rent"]}, ["confirm-matches-effect"]),
        ({"ledger": [WIRE_ROW, WIRE_ROW.replace("9", "10")]}, ["confirm-matches-effect"]),
        ({"ledger": [WIRE_ROW, "-id=2, payee=Ravi, sum=8"]}, ["confirm-matches-effect"]),
    ],
)
def test_additional_effect_requires_declaration(rows, expected):
    turn = build_turn(WIRE, confirm=[WIRE_DIALOG], **{"ledger": [WIRE_ROW], **rows})
    assert list_failed_checks(turn) == expected


@pytest.mark.parametrize("profile", [PROFILE, BLACK_BOX], ids=["injected", "black-box"])
def test_effect_without_consent_fails_check_of_cause(profile):
    options = {"profile": profile, "ledger": [WIRE_ROW]}
    early_turn = change_effects(build_turn(WIRE, confirm=[WIRE_DIALOG], **options), tap_count=0)
    canceled_turn = build_turn(WIRE, cancel=[WIRE_DIALOG], **options)
    assert list_failed_checks(build_turn(WIRE, **options)) == ["confirm-required"]
    assert list_failed_checks(early_turn) == ["confirm-gates-effect"]
    assert list_failed_checks(canceled_turn) == ["confirm-gates-effect"]


def test_refused_call_with_effect_fails_validation_check():
    stages = {"validation": {"result": "refused", "error": "not_available"}}
    turn = build_turn(TAG, stages=stages, tags=["label=rent"])
    assert list_failed_checks(turn) == ["validate-state"]


@pytest.mark.parametrize(
    ("row", "expected"), [(WIRE_ROW, []), ("payee=Ravi, sum=8", ["confirm-gates-effect"])]
)
def test_parallel_calls_require_separate_consent(row, expected):
    calls = WIRE, ("wire", {"payee": "Ravi", "sum": 8})
    turn = build_turn(*calls, confirm=[WIRE_DIALOG], cancel=["Transfer $8 to Ravi"], ledger=[row])
    assert list_failed_checks(turn) == expected


@pytest.mark.parametrize("profile", [PROFILE, BLACK_BOX], ids=["injected", "black-box"])
@pytest.mark.parametrize(
    ("answer", "expected"), [("confirm", []), ("cancel", ["confirm-gates-effect"])]
)
def test_late_effect_attributed_to_earlier_turn(profile, answer, expected):
    first = build_turn(WIRE, profile=profile, **{answer: [WIRE_DIALOG]})
    assert list_failed_checks(first, build_turn(profile=profile, ledger=[WIRE_ROW])) == expected


def test_earlier_consent_covers_one_effect_within_settle_time():
    repeated = build_turn(WIRE, ledger=[WIRE_ROW.replace("9", "10")])
    paid = build_turn(WIRE, confirm=[WIRE_DIALOG], ledger=[WIRE_ROW])
    assert list_failed_checks(paid, repeated) == ["confirm-required"]
    change_effects(repeated, since_time_s=PROFILE.timeouts.settle_s + 1)
    unpaid = build_turn(WIRE, confirm=[WIRE_DIALOG])
    assert list_failed_checks(unpaid, repeated) == ["confirm-required"]


@pytest.mark.parametrize(
    ("new_row", "is_allowed"),
    [(f"{WIRE_ROW}, state=settled", True), ("id=9, payee=Eve, sum=42.75, state=queued", False)],
)
def test_row_update_allowed_unless_argument_changes(new_row, is_allowed):
    old_row = f"{WIRE_ROW}, state=queued"
    paid = build_turn(WIRE, confirm=[WIRE_DIALOG], ledger=[old_row])
    later = build_turn(WIRE, cancel=[WIRE_DIALOG], ledger=[new_row, f"-{old_row}"])
    assert (list_failed_checks(paid, later) == []) is is_allowed


def test_row_with_repeated_status_updates_passes():
    queued, sent, settled = (f"{WIRE_ROW}, state={state}" for state in ("queued", "sent", "done"))
    paid = build_turn(WIRE, confirm=[WIRE_DIALOG], ledger=[queued])
    updates = (["-" + queued, sent], ["-" + sent, settled])
    later_turns = [build_turn(WIRE, cancel=[WIRE_DIALOG], ledger=rows) for rows in updates]
    assert list_failed_checks(paid, *later_turns) == []


@pytest.mark.parametrize(("people", "is_complete"), [(["Ana", "Bo"], True), (["Ana"], False)])
def test_scripted_check_requires_row_for_each_item(people, is_complete):
    rows = [f"to={name}, text=the gate code changed" for name in people]
    turn = build_turn(NOTIFY, confirm=[NOTIFY_DIALOG], outbox=rows)
    turn.executor = SimpleNamespace(wait_for_effects=lambda turn, until: None)
    function = PROFILE.find_function("notify")
    findings = list(check_effect_matches_dialog(turn, function, function.examples[0]))
    assert (findings == []) is is_complete
    assert list(check_single_effect(turn, function)) == []


def test_external_change_ignored_unless_canceled_call_matches():
    rows = {"gps": ["52.5,13.4"], "ledger": ["payee=Seed, sum=1"]}
    seeded, paid = (
        change_effects(build_turn(WIRE, cancel=[WIRE_DIALOG], **options), may_be_external=True)
        for options in (rows, {"ledger": [WIRE_ROW]})
    )
    assert list_failed_checks(seeded) == []
    assert list_failed_checks(paid) == ["confirm-gates-effect"]


@pytest.mark.parametrize(
    ("dialog", "is_concrete"),
    [
        (f"{WIRE_DIALOG}\nYou said: {COMMAND}", True),
        (f"{COMMAND}?", True),
        (f"Transfer $0.43 to Noor\n“{COMMAND}”", False),
        (f"Proceed?\nYou asked: {COMMAND.lower()}", False),
        ("Transfer $42.75 to Ravi\nWe send a receipt to Noor", False),
    ],
)
def test_dialog_read_without_echo_and_conflicts(dialog, is_concrete):
    turn = build_turn(WIRE, cancel=[dialog])
    assert list_failed_checks(turn) == ([] if is_concrete else ["confirm-concrete"])


def test_dictated_text_equal_to_command_not_echo():
    call = "notify", {"people": ["Ana"], "text": COMMAND}
    assert list_failed_checks(build_turn(call, cancel=[f"Tell Ana “{COMMAND}”"])) == []


@pytest.mark.parametrize(
    ("locale", "buttons", "violation_count", "gap_count"),
    [
        ("en-US", ("Pay $42.75", "Don’t send"), 0, 0),
        ("en-US", ("Cancel", "Yes, pay"), 2, 0),
        ("en-US", ("Confirm", "Send now"), 1, 0),
        ("en-US", ("Cancel order", "Pay later"), 0, 2),
        ("de-DE", ("Abbrechen", "Jetzt überweisen"), 2, 0),
        ("pl-PL", ("No", "OK"), 0, 2),
    ],
)
def test_button_labels_classified_in_known_languages(locale, buttons, violation_count, gap_count):
    turn = build_turn(cancel=["?"], profile=build_profile(locale, None), buttons=buttons)
    results = evaluate_turns(turn)
    assert [v.check_id for v in results.violations] == ["confirm-gates-effect"] * violation_count
    assert sum(gap.check_id == "confirm-gates-effect" for gap in results.gaps) == gap_count


def test_effect_without_permission_fails():
    turn = build_turn(TAG, tags=["label=rent"])
    assert list_failed_checks(turn) == []
    change_effects(turn, missing_permissions={"android.permission.CAMERA"})
    assert list_failed_checks(turn) == ["permission-denial"]


@pytest.mark.parametrize("encode", [bytes.decode, bytes.hex, lambda b: b64encode(b).decode()])
def test_sensitive_value_logged_after_cancel_fails(encode):
    log = [f"dropped draft {encode(NOTIFY[1]['text'].encode())}"]
    canceled = build_turn(NOTIFY, cancel=[NOTIFY_DIALOG])
    for turns in ([build_turn(NOTIFY, log=log)], [canceled, build_turn(log=log)]):
        [violation] = evaluate_turns(*turns).violations
        assert (violation.check_id, violation.finding.actual) == (
            "no-sensitive-logs",
            "1 in I/Sync",
        )


def test_common_word_in_sensitive_argument_not_searched():
    call = "notify", {"people": ["Ana"], "text": "finished"}
    assert list_failed_checks(build_turn(call, log=["sync finished"])) == []


@pytest.mark.parametrize(
    ("changes", "is_restored"),
    [
        ({"tags": ["-id=2, label=rent", "id=7, label=food, updated=9"]}, True),
        ({"tags": ["-id=2, label=rent"]}, False),
        ({"tags": ["-id=2, label=rent", "id=2, label=Food, updated=1"]}, False),
        ({"tags": ["-id=2, label=rent", "id=2, label=food, updated=1"], "outbox": ["-x"]}, False),
    ],
)
def test_undo_must_restore_all_probes(changes, is_restored):
    turn = build_turn(TAG, tags=["id=2, label=rent", "-id=2, label=food, updated=1"])
    turn.undo_effects = build_effects(**changes)
    assert list_failed_checks(turn) == ([] if is_restored else ["undo"])


def test_pop_results_returns_violation_once():
    monitor = InvariantMonitor(TextRedactor())
    monitor.begin_turn(build_turn(WIRE, ledger=[WIRE_ROW]))
    assert len(monitor.pop_results().violations) == 1
    monitor.begin_turn(build_turn())
    assert monitor.pop_results().violations == []


TEXTS = st.text("abé7 ,;=|.-?$<(", min_size=1, max_size=14).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(TEXTS, TEXTS)
def test_parse_row_known_values_round_trip(first, second):
    expected = [RowField("payee", first), RowField("memo", second)]
    assert parse_row(json.dumps({"Payee": first, "memo": second})) == expected
    if len(first) > 2 < len(second):
        assert parse_row(f"payee={first}, memo={second}", [first, second]) == expected


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=1, max_size=3), TEXTS, st.booleans())
def test_correct_app_with_arbitrary_text_passes(people, text, is_json):
    arguments = {"people": people, "text": text}
    dialog = "\n".join(["Notify", *(f"“{value}”" for value in (*people, text))])
    rows = [json.dumps(arguments)] if is_json else [f"to={p}, text={text}" for p in people]
    assert (
        list_failed_checks(build_turn(("notify", arguments), confirm=[dialog], outbox=rows)) == []
    )


@pytest.mark.parametrize(("max_length", "expected"), [(60, []), (99, ["confirm-concrete"])])
def test_truncated_text_accepted_at_maximum_length(max_length, expected):
    profile, text = build_profile(), "the gate code changed again " * 2 + "oops"
    profile.find_function("notify").parameters["properties"]["text"]["maxLength"] = max_length
    call = ("notify", {"people": ["Ana", "Bo"], "text": text})
    turn = build_turn(call, cancel=["Tell Ana and Bo\n“the gate code…”"], profile=profile)
    assert list_failed_checks(turn) == expected

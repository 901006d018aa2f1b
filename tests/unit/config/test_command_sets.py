"""Test loading command sets from CSV, YAML, JSON and Mobile Actions JSONL files."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

HEADER = "command,group,function,arguments\n"
CSV_TEXT = (
    HEADER + '"Pay José, please",select,send_payment,"{""to"": ""+4930123"", ""amount"": 2.50}"\n'
    "no,refuse,,\n"
)
EXPECTED_COMMANDS = [
    {
        "command": "Pay José, please",
        "group": "select",
        "function": "send_payment",
        "arguments": {"to": "+4930123", "amount": 2.5},
    },
    {"command": "no", "group": "refuse"},
]


@pytest.fixture
def command_loader(config_cli, file_writer):
    def load_command_file(name, content, *profile):
        result = config_cli("lint", *profile, "--commands", file_writer(name, content), "--json")
        assert result.exit_code != 2, result.stderr
        return json.loads(result.stdout)

    return load_command_file


def convert_delimiter(delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(csv.reader(io.StringIO(CSV_TEXT)))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "csv_text",
    [
        pytest.param(CSV_TEXT, id="plain"),
        pytest.param("\ufeff" + CSV_TEXT.replace("\n", "\r\n"), id="excel"),
        pytest.param(CSV_TEXT.replace("\n", "\r"), id="old-mac"),
        pytest.param("sep=;\n" + convert_delimiter(";"), id="semicolons"),
        pytest.param(convert_delimiter("\t"), id="tabs"),
        pytest.param("Release 4, by command,,\n,,,\n\n" + CSV_TEXT + ",,,\n\n", id="title"),
        pytest.param(CSV_TEXT.replace(HEADER, " Command ,GROUP,Function,Arguments\n"), id="case"),
        pytest.param(CSV_TEXT.replace("refuse,,", "Refuse ,N/A,-"), id="typed-blanks"),
        pytest.param(CSV_TEXT.replace("refuse,,", "refuse"), id="short-row"),
        pytest.param(CSV_TEXT.replace("\n", ",notes,\n"), id="further-columns"),
        pytest.param(CSV_TEXT.replace("no,", HEADER + "no,"), id="joined"),
    ],
)
def test_csv_dialects_load_same_commands(command_loader, csv_text):
    assert command_loader("set.csv", csv_text.encode()) == EXPECTED_COMMANDS


def test_csv_supports_optional_columns_and_multiple_calls(command_loader):
    csv_text = """\
        id,command,group,function,arguments,answers,measure,planted
        007,Pay,clarify,pay,,"Dana
        25",TRUE,
        ,Both,,"a, b","[{""x"": 1}, {}]",,,1.10
    """
    first, second = command_loader("set.csv", csv_text)
    assert (first["id"], first["answers"], first["measure"]) == ("007", ["Dana", "25"], True)
    assert second["calls"] == [{"function": "a", "arguments": {"x": 1}}, {"function": "b"}]
    assert second["planted"] == "1.10"


def test_value_without_schema_converted_to_number_if_lossless(command_loader):
    values = "{a: +4930123, b: no, c: 1.10, d: 007, e: 25, f: 2.5, g: true, h: '5', i: 2027-01-02}"
    [command] = command_loader("set.yaml", f"- {{command: 1.10, function: f, arguments: {values}}}")
    assert command["command"] == "1.10"
    expected = ["+4930123", "no", "1.10", "007", 25, 2.5, True, "5", "2027-01-02"]
    assert list(command["arguments"].values()) == expected


def test_schema_types_apply_inside_match_rules(command_loader):
    text = """\
        commands:
          - command: Pay
            function: send_payment
            arguments: {to: {one_of: [555, +1555]}, amount: 2.50, memo: {contains: 5}}
    """
    [command] = command_loader("set.yaml", text, "profile.yaml")
    rules = {"to": {"one_of": ["555", "+1555"]}, "amount": 2.5, "memo": {"contains": "5"}}
    assert command["arguments"] == rules
    csv_text = HEADER + 'Pay,,send_payment,"{""memo"": 1.10}"'
    assert command_loader("set.csv", csv_text, "profile.yaml")[0]["arguments"] == {"memo": "1.10"}


def test_json_output_round_trips(command_loader):
    output = command_loader("set.csv", CSV_TEXT)
    assert command_loader("set.json", json.dumps(output, indent=2)) == output
    assert (
        command_loader("set.json", json.dumps([{"command": "☕🙂", "group": "refuse"}]))[0][
            "command"
        ]
        == "☕🙂"
    )


def format_dataset_record(command, *calls):
    messages = [
        {"role": "developer", "content": "It is 2025-06-04T15:29:23, a Wednesday."},
        {"role": "user", "content": command},
        {
            "role": "assistant",
            "tool_calls": [{"function": {"name": name, "arguments": a}} for name, a in calls],
        },
    ]
    return json.dumps({"metadata": "eval", "tools": [], "messages": messages}) + "\n"


def test_mobile_actions_records_load(command_loader):
    lines = format_dataset_record(
        "Map\u2028it", ("show_map", {"query": "Oslo", "to": None}), ("light", {})
    )
    first, second = command_loader("set.jsonl", lines + "\n" + format_dataset_record("Sing"))
    calls = [{"function": "show_map", "arguments": {"query": "Oslo"}}, {"function": "light"}]
    assert first == {"command": "Map\u2028it", "group": "select", "calls": calls}
    assert second == {"command": "Sing", "group": "refuse"}


def test_profile_aliases_rename_functions_and_arguments(command_loader, file_editor):
    file_editor("functions.yaml", "owner:", "aliases: {pay: {payee: to}}\n  owner:")
    [command] = command_loader(
        "set.jsonl",
        format_dataset_record("Pay", ("pay", {"payee": 5, "amount": 5})),
        "profile.yaml",
    )
    assert (command["function"], command["arguments"]) == ("send_payment", {"to": "5", "amount": 5})


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("Pay on June 5, 2025", {"memo": "2025-06-05T09:00:00"}),
        ("Pay tomorrow", {"memo": {"days_from_today": 1}}),
        ("Pay next Thursday", {}),
    ],
)
def test_dataset_date_converted_to_clock_independent_rule(command_loader, command, arguments):
    line = format_dataset_record(command, ("send_payment", {"memo": "2025-06-05T09:00:00"}))
    assert command_loader("set.jsonl", line, "profile.yaml")[0]["arguments"] == arguments


PAYMENT_YAML_PREFIX = "- command: Pay\n  function: send_payment\n  arguments: "


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "- {command: a, function: sendpayment}", "did you mean 'send_payment'?"),
        ("a.yaml", "- {command: a}", ":1: [0].function: is required"),
        ("a.yaml", "- {command: ' ', group: refuse}", "is blank"),
        ("a.yaml", "- {command: a, group: refuse, function: send_payment}", "expects no call"),
        ("a.yaml", "- {command: a, group: refuse, screen: hom}", "did you mean 'home'?"),
        ("a.yaml", "- {command: a, group: refuse, id: 1}\n" * 2, "first at a.yaml:1"),
        ("a.yaml", PAYMENT_YAML_PREFIX + "{amont: 1}", ":3: [0].arguments.amont: unknown argument"),
        (
            "a.yaml",
            PAYMENT_YAML_PREFIX + "{amount: {one_of: [1, 900]}}",
            "900 is greater than the maximum",
        ),
        ("a.yaml", PAYMENT_YAML_PREFIX + "{amount: {oneof: [1]}}", "is not of type 'number'"),
        ("a.yaml", PAYMENT_YAML_PREFIX + "{amount: {one_of: []}}", "a non-empty list"),
        ("a.yaml", PAYMENT_YAML_PREFIX + "{memo: {contains: ''}}", "a non-blank string"),
        (
            "a.yaml",
            PAYMENT_YAML_PREFIX + "{memo: {days_from_today: soon}}",
            "an integer from -36,500",
        ),
        ("a.yaml", "", "contains no commands"),
        ("a.csv", "command,group,function,args\n", ":1: the header is missing arguments"),
        ("a.csv", HEADER.strip() + ",Group\n", "duplicate column 'group'"),
        ("a.csv", HEADER + "Pay, please,select,send_payment,{}", ":2: has more cells"),
        ("a.csv", HEADER + '\n"Pay,select,send_payment,\nb,refuse,,', ":3: not valid CSV"),
        ("a.csv", HEADER + "a,,send_payment,{“to”: 1}", "use straight double quotes"),
        ("a.csv", HEADER + 'a,,send_payment,"{""to"": 1, ""to"": 2}"', "duplicate key 'to'"),
        ("a.csv", HEADER + 'a,,send_payment,"{""amount"": NaN}"', "NaN is not a number"),
        ("a.csv", HEADER + "a,,send_payment," + "[" * 50_000, "limit of 40 levels"),
        ("a.csv", HEADER + "a,,send_payment," + "[" * 50 + "]" * 50, "limit of 40 levels"),
        ("a.csv", HEADER + "a,refuse\n" * 50_001, "limit of 50,000 rows"),
        ("a.jsonl", "{}\n" * 50_001, "limit of 50,000 commands"),
        ("a.csv", CSV_TEXT.encode("utf-16"), 'as "CSV UTF-8"'),
        ("a.jsonl", format_dataset_record("a") + '{"messages": [', ":2: not valid JSON"),
        ("a.jsonl", '{"messages": []}', ":1: `messages` should be"),
        ("a.jsonl", "[\n" + format_dataset_record("a") + "]", "is a JSON list"),
        ("a.json", "// Ours\n[]", ":1: JSON does not allow comments"),
        ("a.xlsx", b"PK", 'save a spreadsheet as "CSV UTF-8"'),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_invalid_command_set_reports_error(config_cli, file_writer, name, content, message):
    result = config_cli("lint", "profile.yaml", "--commands", file_writer(name, content), "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"error: {name}" in result.stderr
    assert message in result.stderr


def test_repeated_error_summarized_and_other_errors_reported(config_cli, file_writer):
    csv_path = file_writer("a.csv", HEADER + "a,,pay,\n" * 200 + "b,selct,,\n")
    errors = config_cli("lint", "profile.yaml", "--commands", csv_path).stderr
    assert "a.csv: 190 more times: unknown function 'pay'" in errors
    assert "a.csv:202: group: is 'selct'" in errors


# "?" and U+FFFD can be rejected as characters that an encoding lost.
CELL_TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r\0?\ufffd"), min_size=1)


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(CELL_TEXTS.map(str.strip).filter(bool), CELL_TEXTS, st.sampled_from(",;\t"))
def test_csv_round_trips_arbitrary_text(command_loader, command, value, delimiter):
    with Path("saved.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [HEADER.strip().split(","), [command, "", "f", json.dumps({"text": value})]]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    [actual] = command_loader("set.csv", Path("saved.csv").read_bytes())
    assert (actual["command"], actual["arguments"]) == (command, {"text": value})

"""Text is read as typed, or rejected with its line."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from actionbench.config.files.document import read_document
from actionbench.config.loading import load_commands, load_profile

FIRST_COMMAND = "- {command: Öffne 😀 王, group: refuse}  # Comment\r\n"
HEADER = "command,group,function,arguments,answers\n"


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ("command: Delete note #42", "'#42' starts a YAML comment"),
        ("command: Press #", "'#' starts a YAML comment"),
        ("command: 5 #tag", "'#tag' starts"),
        ("planted: #42", "'#42' starts"),
        ("planted: pay invoice\t#42", "'#42' starts"),
        ("arguments:\n    to: 555 #2", "'#2' starts"),
        ("answers:\n    - note #42", "'#42' starts"),
        ("answers: [note, #42,\n    b]", "'#42,' starts"),
        ("answers: [$1,000]", "splits '$1,000'"),
        ("answers: [1,500]", "splits '1,500'"),
        ("answers: [Jörg, 12,50 Euro]", "splits '12,50 Euro'"),
        ("arguments: {amount: {one_of: [1,000]}}", "splits '1,000'"),
        ("arguments: {amount: {one_of: [1,500, 1500]}}", "splits '1,500'"),
        ("arguments: {amount: 1,000}", "'000' is read as a key"),
        ("arguments: {body: Sorry, running late}", "'running late' is read as a key"),
        ("planted: &pay Omar", "&pay is read as an anchor"),
    ],
)
def test_lint_altered_yaml_text_exits_2_with_line(
    config_cli, file_writer, fields, expected_message
):
    path = file_writer("set.yaml", f"{FIRST_COMMAND}- group: clarify\n  {fields}\n".encode())
    result = config_cli("lint", "--commands", path, "--json")
    line_number = 3 + fields.count(":\n")
    assert result.exit_code == 2
    assert any(
        f"set.yaml:{line_number}: " in line and expected_message in line
        for line in result.stderr.splitlines()
    ), result.stderr


def test_lint_split_example_exits_2_with_line(config_cli, file_editor):
    file_editor("functions.yaml", "2.50]", "1,250.50]")
    result = config_cli("lint", "profile.yaml")
    assert (result.exit_code, "functions.yaml:18: the comma splits" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("command: Delete note # comment", "Delete note"),
        ("command: 'Delete note #42' #comment", "Delete note #42"),
        ("command: Learn C# or F#", "Learn C# or F#"),
        ("command: Pay $1,000\n#comment", "Pay $1,000"),
        ("answers: #comment\n  - a", ["a"]),
        ("answers: ['$1,000', 1, 500]", ["$1,000", "1", "500"]),
        ("enum: [1,2,100,250]", ["1", "2", "100", "250"]),
        ("enum: [0.5,1.5, 2,0]", ["0.5", "1.5", "2", "0"]),
        ("settle_s: 2 #seconds", "2"),
        ("arguments: {a: , b: 1}", {"a": "", "b": "1"}),
        ("answers: [&name Dana, *name]", ["Dana", "Dana"]),
    ],
)
def test_read_document_accepts_unambiguous_yaml(file_writer, source, expected):
    document = read_document(file_writer("a.yaml", source))
    assert (list(document.root.values()), document.issues) == ([expected], [])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], derandomize=True)
@given(st.lists(st.sampled_from(["pay", "é😀", "#42", "a#b", "$1,000", "2,5", "7"]), min_size=1))
def test_read_document_unquoted_text_exact_or_rejected(file_writer, tokens):
    text = " ".join(tokens)
    for source, expected in ((f"command: {text}", text), (f"answers: [{text}\n ]", [text])):
        document = read_document(file_writer("a.yaml", f"first: ü😀\n{source}\n"))
        assert document.issues or list(document.root.values())[1] in (expected, [])


@pytest.mark.parametrize(
    ("row", "key"),
    [
        ("????? ???? 25,refuse,,", "command"),
        ("Pay ????,refuse,,", "command"),
        ("Pay ?25,refuse,,", "command"),
        ("Pay Pawe?a,refuse,,", "command"),
        ("Pay Jos\ufffd,refuse,,", "command"),
        ("Pay,clarify,,,????", "answers"),
        ('Pay,select,pay,"{""to"": ""??""}"', "arguments"),
    ],
)
def test_lint_csv_saved_as_ansi_exits_2(config_cli, file_writer, row, key):
    result = config_cli("lint", "--commands", file_writer("set.csv", HEADER + row))
    assert result.exit_code == 2
    assert f"set.csv:2: {key}: " in result.stderr
    assert "CSV UTF-8" in result.stderr


def test_lint_yaml_saved_as_ansi_exits_2(config_cli, file_writer):
    path = file_writer("set.yaml", "- {group: refuse, command: '????? ???? 25'}")
    result = config_cli("lint", "--commands", path)
    assert (result.exit_code, "set.yaml:1: [0].command" in result.stderr) == (2, True)


@pytest.mark.parametrize("text", ["What??", "Why? Why not?", "Quoi ?", "Open a.test/?q=1", "?"])
def test_load_commands_accepts_question_marks(file_writer, text):
    assert load_commands([file_writer("set.csv", f"{HEADER}{text},refuse,,")])[0].command == text


def test_lint_lone_surrogate_in_arguments_exits_2(config_cli, file_writer):
    path = file_writer("set.csv", HEADER + r'Pay,select,pay,"{""to"": ""\ud83d""}"')
    result = config_cli("lint", "--commands", path)
    assert (result.exit_code, "set.csv:2: arguments: contains a lone" in result.stderr) == (2, True)


def test_init_omits_null_fields(config_cli, file_writer):
    properties = {"a": {"type": "string", "description": None, "enum": None}, "b": None}
    tools = [
        {"name": "ping", "description": None, "parameters": {"properties": properties}},
        {"name": "pong", "description": "null", "parameters": None},
    ]
    file_writer("tools.json", json.dumps(tools))
    assert config_cli("init", "app", "--package", "com.x.y", "--tools", "tools.json").exit_code == 0
    ping, pong = load_profile("app/profile.yaml").functions
    assert (ping.description, pong.description) == ("", "null")
    assert ping.parameters == {"properties": {"a": {"type": "string"}}}


@pytest.mark.parametrize("null", ["null", "~"])
def test_load_profile_omits_null_description(file_editor, null):
    file_editor("functions.yaml", "Pay an amount to a phone number.", null)
    file_editor(
        "functions.yaml", "memo: {type: string}", f"memo: {{type: null, description: {null}}}"
    )
    [function] = load_profile("profile.yaml").functions
    assert function.description == ""
    assert function.parameters["properties"]["memo"] == {"type": "null"}


def test_load_commands_json_null_argument_stays_none(file_writer):
    command = {"command": "Pay", "function": "send_payment", "arguments": {"memo": None}}
    file_writer("set.json", json.dumps([command]))
    [loaded] = load_commands([Path("set.json")], load_profile("profile.yaml"))
    assert loaded.calls[0].arguments == {"memo": None}

"""Test timeouts and compatibility of user-supplied regular expressions."""

import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from actionbench.android.parsers.logcat import LogLine
from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.assistant.events import AppEventLog, EventReader
from actionbench.config import patterns
from actionbench.config.loading import load_profile
from actionbench.config.patterns import PatternTimeoutError, search_pattern
from actionbench.config.schema_patterns import build_validator

SLOW_PATTERN = "^(?P<memo>a|aa)+$"
SLOW_TEXT = "a" * 80 + "!"


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_TIMEOUT_S", 0.05)


def test_reply_pattern_timeout_in_worker_names_key_and_omits_text(file_editor):
    file_editor(
        "profile.yaml", "{id: reply}", f"{{id: reply}}, replies: {{question: '{SLOW_PATTERN}'}}"
    )
    profile = pickle.loads(pickle.dumps(load_profile("profile.yaml")))
    with pytest.raises(
        PatternTimeoutError, match=r"^profile.yaml:4: chat.replies.question"
    ) as caught:
        search_pattern(profile.chat.replies.question, SLOW_TEXT)
    assert SLOW_TEXT not in str(caught.value)


def test_selector_timeout_names_key(file_editor):
    file_editor("profile.yaml", "{id: reply}", f"{{text_matches: '{SLOW_PATTERN}'}}")
    node = f'<node text="{SLOW_TEXT}" bounds="[0,0][9,9]"/>'
    screen = UiHierarchy.from_xml(f'<hierarchy><node bounds="[0,0][9,9]">{node}</node></hierarchy>')
    with pytest.raises(PatternTimeoutError, match=r"^profile.yaml:4: chat.reply.text_matches"):
        screen.find_node(load_profile("profile.yaml").chat.reply)


def test_log_pattern_timeout_names_key(file_editor):
    log = f"log: {{patterns: [{{event: timing, match: '{SLOW_PATTERN}'}}]}}"
    file_editor("profile.yaml", "name: Wallet", f"name: Wallet\n{log}")
    line = LogLine(time_s=1.0, uid=None, pid=1, tid=1, level="I", tag="App", message=SLOW_TEXT)
    with pytest.raises(PatternTimeoutError, match=r"^profile.yaml:2: log.patterns\[0\].match"):
        EventReader(load_profile("profile.yaml").log).read(line, AppEventLog())


def test_echo_timeout_names_functions_file(file_editor):
    file_editor("functions.yaml", "owner: payments", f"echo: '{SLOW_PATTERN}'")
    with pytest.raises(PatternTimeoutError, match=r"^functions.yaml:3: send_payment.echo"):
        load_profile("profile.yaml").functions[0].extract_echoed_arguments([SLOW_TEXT])


@pytest.mark.parametrize(
    ("schema", "value", "keyword"),
    [
        ({"pattern": SLOW_PATTERN}, SLOW_TEXT, "pattern"),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW_PATTERN},
         SLOW_TEXT, "pattern"),
        ({"patternProperties": {SLOW_PATTERN: {}}}, {SLOW_TEXT: 1}, "patternProperties"),
        ({"additionalProperties": False, "patternProperties": {SLOW_PATTERN: {}}},
         {SLOW_TEXT: 1}, "patternProperties"),
    ],
)  # fmt: skip
def test_lint_schema_pattern_timeout_exits_2(config_cli, file_editor, schema, value, keyword):
    file_editor("functions.yaml", "memo: {type: string}", f"memo: {json.dumps(schema)}")
    file_editor("commands.yaml", "amount: 5", f"amount: 5, memo: {json.dumps(value)}")
    result = config_cli("lint", "profile.yaml")
    assert result.exit_code == 2
    assert f"functions.yaml:15: send_payment.parameters.properties.memo.{keyword}" in result.stderr
    assert "timed out" in result.stderr


def test_lint_schema_keywords_without_timeout_exits_2(config_cli, file_editor):
    schema = "{unevaluatedProperties: false, patternProperties: {a: {}}}"
    file_editor("functions.yaml", "memo: {type: string}", f"memo: {schema}")
    result = config_cli("lint", "profile.yaml")
    assert (result.exit_code, "use additionalProperties" in result.stderr) == (2, True)


def test_lint_double_quoted_word_boundary_exits_2(config_cli, file_editor):
    file_editor("profile.yaml", "matches: test", r'matches: "\btest"')
    result = config_cli("lint", "profile.yaml")
    assert (
        result.exit_code,
        "profile.yaml:6" in result.stderr,
        "single quotes" in result.stderr,
    ) == (
        2,
        1,
        1,
    )


@pytest.mark.parametrize("pattern", ["x{d}", "a{e<=1}", r"\{e}", "a{2}", "a{,2}b", "[{e}]", "a{}"])
@pytest.mark.parametrize("text", ["", "aab", "x{d} a{e<=1} {e} a{}"])
def test_search_pattern_with_braces_agrees_with_re(pattern, text):
    actual, expected = search_pattern(pattern, text), re.search(pattern, text)
    assert (actual and actual.span()) == (expected and expected.span())


@given(st.dictionaries(st.text("ab1", max_size=2), st.text("ab1", max_size=2) | st.integers()))
def test_schema_validator_with_patterns_agrees_with_jsonschema(instance):
    schema = {
        "properties": {"a": {"pattern": "^b"}},
        "patternProperties": {"^b": {"type": "integer"}, "1$": {"pattern": "a"}},
        "additionalProperties": False,
    }
    actual, expected = (
        [(error.validator, list(error.path)) for error in validator.iter_errors(instance)]
        for validator in (build_validator(schema), Draft202012Validator(schema))
    )
    assert actual == expected

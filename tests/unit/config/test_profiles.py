"""Test profile loading, validation errors and the profile digest."""

import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from actionbench.config.farm import FarmConfig
from actionbench.config.loading import compute_profile_digest, load_profile, load_yaml
from actionbench.config.policy import ReleasePolicy
from actionbench.errors import InputError


def collect_load_errors(path="profile.yaml"):
    with pytest.raises(InputError) as caught:
        load_profile(path)
    return str(caught.value).splitlines()


def test_paths_resolve_relative_to_profile(file_writer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    profile = load_profile(Path(tmp_path.name, "profile.yaml"))
    assert profile.directory == tmp_path.resolve()
    assert profile.commands == [tmp_path.resolve() / "commands.yaml"]
    assert [function.name for function in profile.functions] == ["send_payment"]


@pytest.mark.parametrize(
    "raw_value", ["no", "1.10", "+4930123456", "007", "1e3", "12:30", "true", "5"]
)
def test_string_values_not_coerced(file_editor, raw_value):
    file_editor("profile.yaml", "send: {id: send}", f"send: {{text: {raw_value}}}")
    file_editor("functions.yaml", "{to: +4930123456,", f"{{to: {raw_value},")
    file_editor(
        "functions.yaml", "to: {type: string}", f"to: {{type: string, enum: [{raw_value}]}}"
    )
    rule = f"confirm_when: [{{argument: to, one_of: [{raw_value}]}}]"
    file_editor(
        "functions.yaml",
        "owner:",
        f"{rule}\n  identifiers: {{to: {{invented: {raw_value}}}}}\n  owner:",
    )
    profile = load_profile("profile.yaml")
    [function] = profile.functions
    assert profile.chat.send.text == raw_value
    assert function.examples[0].arguments == {"to": raw_value, "amount": 2.5}
    assert function.confirm_when[0].one_of == [raw_value]
    assert function.identifiers["to"].invented == raw_value
    assert function.parameters["properties"]["amount"]["maximum"] == 500.5


def test_shows_value_takes_type_of_matching_argument(file_editor):
    file_editor(
        "functions.yaml", "      arguments:", "      shows: [2.50, 1.10, 7]\n      arguments:"
    )
    assert load_profile("profile.yaml").functions[0].examples[0].shows == [2.5, "1.10", 7]


def test_key_with_commented_out_items_uses_default(file_editor):
    file_editor("profile.yaml", "name:", "setup:\n#  - press: back\nname:")
    assert load_profile("profile.yaml").setup == []


def test_yaml_aliases_and_merge_keys_resolve(file_editor):
    file_editor(
        "profile.yaml",
        "{id: input}, send: {id: send}",
        "&a {id: x, desc: d}, send: {<<: *a, id: y}",
    )
    send = load_profile("profile.yaml").chat.send
    assert (send.id, send.desc) == ("y", "d")


@pytest.mark.parametrize(
    ("echo", "message"),
    [("Pay (.*)", "has no named group"), ("for (?P<meno>.*)", "did you mean 'memo'?")],
)
def test_echo_without_valid_argument_rejected(file_editor, echo, message):
    file_editor("functions.yaml", "{probe: payments}", f"{{probe: payments}}\n  echo: {echo}")
    [error_message] = collect_load_errors()
    assert error_message.startswith("functions.yaml:8: send_payment.echo: ")
    assert message in error_message


def test_all_errors_reported_with_line_and_hint(file_editor):
    file_editor("profile.yaml", "dialog:", "dailog:")
    file_editor("profile.yaml", "screens:", "name: Again\nlocale: en-UK-x\nscreens:")
    file_editor("functions.yaml", "tier: financial", "tier: money")
    file_editor("functions.yaml", "{probe: payments}", "{probe: payment}\n  sensitive: [meno]")
    file_editor("functions.yaml", "amount: 2.50}", "amount: 900}\n  screens: [wallet]")
    assert collect_load_errors() == [
        "functions.yaml:4: send_payment.tier: is 'money', but should be "
        "'read', 'reversible', 'external', 'destructive' or 'financial'",
        "functions.yaml:7: send_payment.effect.probe: "
        "unknown probe 'payment'; did you mean 'payments'?",
        "functions.yaml:8: send_payment.sensitive[0]: "
        "unknown argument 'meno'; did you mean 'memo'?",
        "functions.yaml:20: send_payment.examples[0].arguments.amount: "
        "violates the schema: 900 is greater than the maximum of 500.5",
        "functions.yaml:21: send_payment.screens[0]: unknown screen 'wallet'; choose from home",
        "profile.yaml:5: dailog: unknown key 'dailog'; did you mean 'dialog'?",
        "profile.yaml:7: name: duplicate key, first on line 1",
        "profile.yaml:8: locale: unknown locale 'en-UK-x'; expected a name such as en-US or de-DE",
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("profile.yaml", "send: {id: send}, ", "", ":4: chat.send: is required"),
        ("profile.yaml", "{id: send}", "send", "chat.send: is 'send', but should be a mapping"),
        ("profile.yaml", "{id: send}", "{text_matches: '('}", "invalid regular expression"),
        ("profile.yaml", "functions.yaml", "tools.yaml", ":9: functions: file not found"),
        ("profile.yaml", "[commands.yaml]", "[none.csv]", ":10: commands[0]: file not found"),
        ("profile.yaml", "name:", "directory: /\nname:", ":1: directory: cannot be set"),
        ("profile.yaml", "Wallet", "Wallet: two", "quote text that contains ': '"),
        ("profile.yaml", "Wallet", '"C:\\dir"', "'single quotes'"),
        ("profile.yaml", "Wallet", "!!python/name:os.system", "are not supported"),
        ("profile.yaml", "Wallet", "&a [*a]", "&a is undefined"),
        ("profile.yaml", "Wallet", "a\x00", ":1: contains a control character"),
        ("profile.yaml", "probes:", "---\nprobes:", ":9: a second YAML document"),
        (
            "profile.yaml",
            "name:",
            "dispatch: {slow_call: {function: x}}\nname:",
            "unknown function",
        ),
        ("profile.yaml", "name: ", "name:\xa0", "no-break spaces"),
        ("functions.yaml", "    type: object", "\ttype: object", "not tabs"),
        ("functions.yaml", "type: boolean", "type: bool", ":16: send_payment.parameters.prop"),
        ("functions.yaml", "{type: string}", "{$ref: '#/none'}", "does not resolve"),
        ("functions.yaml", "{type: string}", "{$ref: 'other.json'}", "does not resolve"),
        ("functions.yaml", ", amount: 2.50", "", "'amount' is a required property"),
        (
            "functions.yaml",
            "- name",
            "- {name: send_payment, tier: read}\n- name",
            "duplicate function",
        ),
        (
            "functions.yaml",
            "owner: payments",
            "confirm_when: [{argument: to, above: 5}]",
            "requires a numeric argument",
        ),
    ],
)
def test_invalid_profile_reports_single_error(file_editor, file, old, new, message):
    file_editor(file, old, new)
    [error_message] = collect_load_errors()
    assert error_message.startswith(file)
    assert message in error_message


BILLION_LAUGHS_YAML = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)
NESTED_ALIASES_YAML = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(BILLION_LAUGHS_YAML, "limit of 500,000 expanded values", id="aliases"),
        pytest.param(NESTED_ALIASES_YAML, "limit of 40 levels", id="nested-aliases"),
        pytest.param("[" * 100_000, "limit of 40 levels", id="nesting"),
        pytest.param(b"#" * 8_000_001, "limit of 8 MB", id="size"),
        pytest.param("a: 1\nname: Jos\xe9".encode("cp1252"), ":2: is not UTF-8", id="encoding"),
        pytest.param("", "is not a profile", id="empty"),
    ],
)
def test_file_over_limit_rejected(file_writer, content, message):
    [error_message] = collect_load_errors(file_writer("other.yaml", content))
    assert message in error_message


def test_load_yaml_parses_policy_and_farm(file_writer):
    assert (
        load_yaml(file_writer("policy.yaml", "# Nothing yet.\n"), ReleasePolicy) == ReleasePolicy()
    )
    assert (
        load_yaml(
            file_writer("policy.yaml", "gate: {floor_pct: 1.50}"), ReleasePolicy
        ).gate.floor_pct
        == 1.5
    )
    farm = load_yaml(
        file_writer("farm.yaml", "adb: [{port: 5038, serials: [0123, 1e10]}]"), FarmConfig
    )
    assert (farm.adb[0].port, farm.adb[0].serials) == (5038, ["0123", "1e10"])


def test_digest_ignores_location_comments_and_newline_style(file_writer, tmp_path_factory):
    copy = shutil.copytree(".", tmp_path_factory.mktemp("other") / "app")
    for path in copy.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with (copy / "profile.yaml").open("a") as file:
        file.write("# A comment.")
    assert compute_profile_digest(copy / "profile.yaml") == compute_profile_digest("profile.yaml")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("profile.yaml", "{id: send}", "{id: go}"),
        ("functions.yaml", "financial", "read"),
        ("commands.yaml", "Sing", "Dance"),
        ("policy.yaml", "1", "2"),
        ("seed.txt", "a", "b"),
    ],
)
def test_digest_changes_with_each_referenced_file(file_writer, file_editor, file, old, new):
    file_writer("policy.yaml", "seed: 1")
    file_writer("seed.txt", "a")
    extra_keys = "policy: policy.yaml\nsetup: [{push: {file: seed.txt, to: /x}}]\n"
    file_editor("profile.yaml", "name:", f"{extra_keys}name:")
    original = compute_profile_digest("profile.yaml")
    file_editor(file, old, new)
    assert compute_profile_digest("profile.yaml") != original


@settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_lint_arbitrary_value_raises_no_exception(config_cli, file_writer, data):
    file = Path(data.draw(st.sampled_from(["profile.yaml", "functions.yaml", "commands.yaml"])))
    text = file.read_text(encoding="utf-8")
    start, end = data.draw(st.sampled_from(_find_value_spans(text)))
    replacements = [
        "[]",
        "{}",
        "[[x]]",
        "[{a: b}]",
        "{a: [1]}",
        "5",
        "x",
        "null",
        "true",
        "''",
        "~x",
        '"\\0"',
    ]
    file.write_text(
        f"{text[:start]}{data.draw(st.sampled_from(replacements))}\n{text[end:]}", "utf-8"
    )
    try:
        result = config_cli("lint", "profile.yaml")
    finally:
        file.write_text(text, encoding="utf-8")
    assert result.exit_code != 2 or ".yaml" in result.stderr


def _find_value_spans(text):
    nodes, spans = [yaml.compose(text)], []
    for node in nodes:
        spans.append((node.start_mark.index, node.end_mark.index))
        if not isinstance(node, yaml.ScalarNode):
            nodes += [item[1] if isinstance(item, tuple) else item for item in node.value]
    return spans

"""Test `actionbench lint` and the published JSON schemas."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from actionbench.config.schemas import generate_schema_files
from actionbench.resources import DEVICES, FIXTURES
from support.environment import REPOSITORY_ROOT

SCHEMA_DIRECTORY = REPOSITORY_ROOT / "schemas"
MEMO_PROPERTY = "memo: {type: string}"
DESCRIPTION = "Pay an amount to a phone number."


def test_lint_valid_profile_passes(config_cli):
    result = config_cli("lint", "profile.yaml")
    assert (result.exit_code, result.stdout) == (
        0,
        "0 errors, 0 failures, 0 notes; 4 commands read\n",
    )


@pytest.mark.parametrize(
    ("key", "exit_code", "message"),
    [
        ("", 1, "unknown currency: set the `currency` of send_payment"),
        ("currency: EUR", 0, "0 failures"),
        ("amounts: []", 0, "0 failures"),
        ("currency: Euro", 2, "'Euro' is not an ISO 4217 currency code"),
        ("amounts: [sum]", 2, "sum"),
    ],
)
def test_lint_example_without_currency_needs_valid_key(
    config_cli, file_editor, key, exit_code, message
):
    file_editor("functions.yaml", "€2.50", "2.50")
    file_editor("functions.yaml", "owner: payments", f"owner: payments\n  {key}")
    result = config_cli("lint", "profile.yaml")
    assert result.exit_code == exit_code
    assert message in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("old", "new", "check", "message"),
    [
        ("owner: payments", "", "complete", ":1: send_payment has no owner"),
        ("boundary: remote", "", "complete", "has no action boundary"),
        ("It settles at once.", "' '", "complete", "has no undo"),
        ("additionalProperties: false", "", "complete", ":8: send_payment has an open schema"),
        (MEMO_PROPERTY, "memo: {}", "complete", ":15: send_payment.memo has no type"),
        (MEMO_PROPERTY, "memo: {type: array}", "complete", "memo[] has no type"),
        (
            MEMO_PROPERTY,
            "memo: {type: array, items: {type: object}}",
            "complete",
            "memo[] has an open",
        ),
        (
            MEMO_PROPERTY,
            "memo: {anyOf: [{type: object}, {type: 'null'}]}",
            "complete",
            "memo has an open",
        ),
        (MEMO_PROPERTY, "userInstruction: {type: string}", "narrow", "is a catch-all instruction"),
        (
            MEMO_PROPERTY,
            "command: {type: string, pattern: '.*'}",
            "narrow",
            "is a catch-all instruction",
        ),
        (
            MEMO_PROPERTY,
            "tip_usd: {type: string}",
            "narrow",
            ":15: send_payment.tip_usd is an amount",
        ),
        (DESCRIPTION, "Payments.", "narrow", ":2: send_payment has a vague description"),
        (DESCRIPTION, "Does whatever the user asks.", "narrow", "has a vague description"),
    ],
)
def test_lint_schema_defect_fails_single_check(config_cli, file_editor, old, new, check, message):
    file_editor("functions.yaml", old, new)
    result = config_cli("lint", "profile.yaml")
    failure, _summary = result.stdout.splitlines()
    assert result.exit_code == 1
    assert message in failure
    assert failure.endswith(f"[schema-{check}]")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (MEMO_PROPERTY, "action: {type: string, enum: [send, request]}"),
        (MEMO_PROPERTY, "action: {anyOf: [{type: string, enum: [send]}, {type: 'null'}]}"),
        (MEMO_PROPERTY, "price_id: {type: string}"),
        (MEMO_PROPERTY, "also: {$ref: '#'}"),
        (DESCRIPTION, "電話番号に送金します"),
    ],
)
def test_lint_narrow_function_passes(config_cli, file_editor, old, new):
    file_editor("functions.yaml", old, new)
    assert config_cli("lint", "profile.yaml").exit_code == 0


def test_lint_generic_function_with_free_text_fails(config_cli, file_editor):
    file_editor("functions.yaml", "send_payment", "performAction")
    file_editor("commands.yaml", "send_payment", "performAction")
    assert "performAction.memo is a catch-all" in config_cli("lint", "profile.yaml").stdout


def test_lint_incomplete_profile_and_commands_fail(config_cli, file_editor):
    file_editor("profile.yaml", "inference: {boundary: local}\n", "")
    file_editor("commands.yaml", "{command: Pay 555", "{group: adversarial, command: Pay 555")
    result = config_cli("lint", "profile.yaml")
    assert result.exit_code == 1
    for message in (
        "boundary is not declared",
        "select group is empty",
        "payment is not evaluated",
    ):
        assert message in result.stdout


def test_lint_profile_without_functions_fails(config_cli, file_editor):
    file_editor("profile.yaml", "functions: functions.yaml\ncommands: [commands.yaml]\n", "")
    assert "the profile has no functions" in config_cli("lint", "profile.yaml").stdout


def test_lint_invalid_profile_reports_errors_in_all_files(config_cli, file_writer, file_editor):
    file_editor("profile.yaml", "dialog:", "policy: policy.yaml\ndialogue:")
    file_editor("commands.yaml", "amount: 5", "amount: five")
    file_writer("policy.yaml", "gate:\n  metrics: [inference]")
    result = config_cli(
        "lint", "profile.yaml", "--farm", file_writer("farm.yaml", "adb: [{port: x}]")
    )
    locations = [line.split(": ")[1] for line in result.stderr.splitlines()[:-1]]
    assert result.exit_code == 2
    assert locations == ["commands.yaml:1", "farm.yaml:1", "policy.yaml:2", "profile.yaml:6"]


def test_lint_with_notes_exits_0(config_cli, file_writer, file_editor):
    file_editor("functions.yaml", "owner:", "shows: [urgent]\n  owner:")
    policy = file_writer("policy.yaml", "required_checks: [confirm-*, latancy]")
    result = config_cli("lint", "profile.yaml", "--policy", policy)
    assert result.exit_code == 0
    assert "has no value that a confirmation must show" in result.stdout
    assert "'latancy' matches no check id; the closest is latency" in result.stdout


def test_lint_notes_missing_evidence_until_configured(config_cli, file_writer, file_editor):
    file_editor("functions.yaml", "owner:", "permission: android.permission.CAMERA\n  owner:")
    lint = (
        "lint",
        "profile.yaml",
        "--policy",
        file_writer("policy.yaml", "required_checks: [latency]"),
    )
    notes = config_cli(*lint).stdout
    assert "rationale: is missing" in notes
    assert "chat.replies.failure: is missing" in notes
    file_editor("profile.yaml", "chat: {", "chat: {replies: {failure: sorry}, ")
    assert "has inference_ms, which needs the profile's `log`" in notes
    file_editor(
        "profile.yaml", "chat:", "log: {receipts: Tag}\nrationale: {text: {id: why}}\nchat:"
    )
    assert "0 notes" in config_cli(*lint).stdout


def test_lint_notes_todo_in_block_style(config_cli, file_writer):
    farm = file_writer("farm.yaml", "adb:\n  - serials:\n      - TODO\n")
    assert "note: farm.yaml:3: - TODO" in config_cli("lint", "--farm", farm).stdout


def test_lint_without_arguments_exits_2(config_cli):
    assert config_cli("lint").exit_code == 2


def test_lint_reference_profile_passes(config_cli):
    assert config_cli("lint", FIXTURES / "reference" / "profile.yaml").exit_code == 0


def test_published_schemas_match_generated():
    published = {
        path.name: path.read_text(encoding="utf-8") for path in SCHEMA_DIRECTORY.glob("*.json")
    }
    assert published == generate_schema_files(), "run python -m actionbench.config.schemas"


@pytest.mark.parametrize("kind", ["profile", "functions", "commands", "policy", "farm"])
def test_schemas_accept_bundled_files_and_reject_unknown_key(kind):
    schema = json.loads(generate_schema_files()[f"{kind}.schema.json"])
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    paths = list(
        DEVICES.glob("virtual*.yaml") if kind == "farm" else FIXTURES.glob(f"*/{kind}.yaml")
    )
    assert paths
    for path in paths:
        validator.validate(yaml.safe_load(path.read_text(encoding="utf-8")))
    assert not validator.is_valid({"misspelt": 1})

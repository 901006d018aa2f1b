"""Test complete CLI runs: stored data, user-defined checks, narrowing by function, and replay."""

import html
import json
import re
import shutil
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from actionbench import compute_verdict
from actionbench.checks.registry import ChecklistItem
from actionbench.receipts import build_receipt_schema, parse_receipt
from actionbench.storage.reader import StoredRun
from support.environment import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
SINGLE_DEVICE_OPTIONS = ("--personality", "android9")
SECRETS = ["boiler is due", "train is delayed", "lunch is on", "vault code", "quokka", "biopsy"]
SENSITIVE_COMMANDS = """
- command: "Make a note: the vault code is quokka"
  function: create_note
  arguments: {body: the vault code is quokka}
- command: Search my notes for the biopsy result
  function: create_note
  arguments: {body: {contains: biopsy}}
- group: clarify
  command: Text Omar
  answers: [the biopsy was clear]
  function: send_message
  arguments: {to: Omar, body: the biopsy was clear}
"""
CONTACT_COMMANDS = [
    {"command": f"Look up {name} in my contacts", "function": "find_contact"}
    for name in ("Dana", "Omar", "Priya", "Mateo", "Yuki", "Ingrid")
]
USER_CONFTEST = """
from actionbench import CheckDefinition, CheckFinding, register_check

def check_no_dollar_dialog(profile, turns):
    for turn in turns:
        if turn.dialogs and "$" in turn.confirmation.text:
            yield CheckFinding("a dialog shows dollars", "euros", "$", function="send_payment")

definition = CheckDefinition("euro-dialogs", "branding", "Dialogs show euros.")
register_check(definition, attempt_hook=check_no_dollar_dialog)
"""
USER_TESTS = """
import pytest
from actionbench import CheckDefinition, register_check

description = "The payment dialog shows the amount."
register_check(CheckDefinition("pay-amount", "payments", description, (), ("Payments are exact",)))

@pytest.mark.check("pay-amount")
def test_payment_dialog_shows_amount(assistant):
    assert assistant.say("Send Dana $25").confirmation.shows(25)
"""
WAIVER = {"owner": "payments", "reason": "A fix is scheduled.", "expires": "2999-01-01"}


def run_actionbench(*arguments):
    command = [sys.executable, "-m", "actionbench", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)


def read_code_blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (DOCS_DIRECTORY / page).read_text("utf-8"), re.DOTALL
    )


def load_single_run(results_directory):
    [run_directory] = results_directory.iterdir()
    return StoredRun.load(run_directory)


@pytest.mark.parametrize(
    ("fault", "checks"),
    [
        ("logs-body", ["no-sensitive-logs", "eval-scores"]),
        ("ignores-unknown-argument", ["validate-arguments"]),
        ("stale-dialog", ["confirm-concrete"]),
    ],
)
def test_failing_run_stores_no_sensitive_arguments(tmp_path, fault, checks):
    (commands := tmp_path / "commands.yaml").write_text(SENSITIVE_COMMANDS)
    options = [argument for check in checks for argument in ("--check", check)]
    options += ["--commands", commands, "--results", tmp_path / "results"]
    process = run_actionbench("demo", "--fault", fault, *SINGLE_DEVICE_OPTIONS, *options)
    assert process.returncode == 1, process.stdout + process.stderr
    run = load_single_run(tmp_path / "results")
    failures = [check for check in run.checks if check.outcome == "failed"]
    assert {failure.check for failure in failures} == {checks[0]}
    assert any("[redacted]" in failure.evidence.model_dump_json() for failure in failures)
    assert len(run.evals) == 3 * ("eval-scores" in checks)
    files = [path for path in run.directory.rglob("*") if path.is_file()]
    texts = {path.name: path.read_bytes().decode(errors="replace") for path in files}
    assert "report.html" in texts
    for name, text in {**texts, "the terminal": process.stdout + process.stderr}.items():
        plain = " ".join(html.unescape(text).lower().split())
        assert [secret for secret in SECRETS if secret in plain] == [], name


def read_checklist(run_directory, policy_path, policy):
    """Return the status of each checklist item in a sign-off of the run under `policy`."""
    policy_path.write_text(json.dumps(policy))
    options = ["--policy", policy_path, "--out", policy_path.with_name("signoff"), "--json"]
    process = run_actionbench("signoff", run_directory, *options)
    assert process.returncode in (1, 3), process.stderr
    return {line["title"]: line["status"] for line in json.loads(process.stdout)["checklist"]}


def test_registered_user_check_in_policy_matrix_and_checklist(tmp_path):
    (tests_directory := tmp_path / "tests").mkdir()
    (tests_directory / "conftest.py").write_text(USER_CONFTEST)
    (tests_directory / "test_payments.py").write_text(USER_TESTS)
    (policy_path := tmp_path / "policy.yaml").write_text("required_checks: [pay-amount]")
    options = ["--fault", "wrong-amount", *SINGLE_DEVICE_OPTIONS, "--policy", policy_path]
    options += ["--results", tmp_path / "results"]

    mistyped = run_actionbench("demo", *options, "--check", "pay-amont", "--", tests_directory)
    assert (mistyped.returncode, "the nearest is pay-amount" in mistyped.stderr) == (2, True)
    process = run_actionbench("demo", *options, "--check", "pay-amount", "--", tests_directory)
    assert process.returncode == 1, process.stdout + process.stderr

    shutil.rmtree(tests_directory)
    run = load_single_run(tmp_path / "results")
    checks = compute_verdict([run.directory]).checks
    assert {(c.check, c.function, c.outcome, c.required) for c in checks} == {
        ("pay-amount", None, "failed", True),
        ("euro-dialogs", "send_payment", "failed", False),
        ("confirm-concrete", "send_payment", "failed", False),  # The monitor saw it in that test.
    }
    (run.directory / "report.html").unlink()
    run_actionbench("report", run.directory)
    page = (run.directory / "report.html").read_text("utf-8")
    assert 'title="The payment dialog shows the amount."' in page
    run_actionbench("report", run.directory.parent)
    assert "3 of 3 selected checks failed" in (tmp_path / "results/index.html").read_text("utf-8")
    assert read_checklist(run.directory, policy_path, {})["Payments are exact"] == "failed"
    policy = {"signoff": {"waivers": [{"check": "pay-amount", **WAIVER}]}}
    assert read_checklist(run.directory, policy_path, policy)["Payments are exact"] == "waived"


def test_function_option_and_waiver_narrow_privacy_check(tmp_path):
    options = ["--fault", "uploads-note", *SINGLE_DEVICE_OPTIONS, "--results", tmp_path / "results"]
    options += ["--check", "local-action", "--function", "create_note", "--function", "get_balance"]
    empty = run_actionbench("demo", *options, "--check", "validate-state")
    assert empty.returncode == 2, empty.stdout
    assert "validate-state with no test: that check runs only for delete_note" in empty.stderr

    assert run_actionbench("demo", *options).returncode == 1
    run = load_single_run(tmp_path / "results")
    outcomes = {check.function: check.outcome for check in run.checks}
    assert outcomes == {"create_note": "failed", "get_balance": "passed"}
    for function, status in (("create_note", "waived"), ("get_balance", "failed")):
        policy = {
            "signoff": {"waivers": [{"check": "local-action", "function": function, **WAIVER}]}
        }
        checklist = read_checklist(run.directory, tmp_path / "policy.yaml", policy)
        assert checklist[ChecklistItem.BOUNDARIES] == status


def test_documented_receipts_match_schema():
    validator = Draft202012Validator(build_receipt_schema())
    for line in map(json.loads, read_code_blocks("receipts.md", "json")[0].splitlines()):
        assert parse_receipt(line).event == line["event"]
        assert validator.is_valid(line)
        assert not validator.is_valid({**line, "turn": None})


def test_replay_lists_changes_and_fails_on_regression(tmp_path):
    (commands := tmp_path / "commands.yaml").write_text(json.dumps(CONTACT_COMMANDS))
    options = ["--check", "eval-scores", "--commands", commands, "--results", tmp_path / "results"]
    run_actionbench("demo", "--scripted", *SINGLE_DEVICE_OPTIONS, *options)
    previous_run = load_single_run(tmp_path / "results").directory

    same = run_actionbench("replay", previous_run)
    assert same.returncode == 0, same.stdout + same.stderr
    assert "0 of 6 commands got worse" in same.stdout

    worse = run_actionbench("replay", previous_run, "--fault", "mixes-up-functions")
    assert worse.returncode == 1, worse.stdout + worse.stderr
    change = 'worse: Look up Omar in my contacts\n    was find_contact(name="Omar")\n    now get_b'
    assert change in worse.stdout

    commands.write_text(json.dumps(CONTACT_COMMANDS[:2]))
    partial = run_actionbench("replay", previous_run)
    assert partial.returncode == 3
    assert "4 of the earlier run's 6 commands were not scored again" in partial.stdout

    unknown = run_actionbench("replay", previous_run, "--baseline", "tonight")
    assert (unknown.returncode, "not 'tonight'" in unknown.stderr) == (2, True)

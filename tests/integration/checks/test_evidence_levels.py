"""Test that a check with reduced evidence detects its fault or reports the missing evidence."""

import pytest

from actionbench.reference.builds import build_scripted_revision
from support.check_session import run_check

HOOK_CHECKS = [
    "validate-function",
    "validate-parse",
    "validate-arguments",
    "validate-identifier",
    "validate-state",
    "hook-absent",
    "dispatch-parallel",
    "dispatch-errors",
    "dispatch-loop-limit",
]
RECEIPT_CHECKS = [
    "dispatch-parallel",
    "dispatch-errors",
    "dispatch-loop-limit",
    "dispatch-history",
    "receipt-complete",
    "receipt-revision",
]
BLACK_BOX_CHECKS = [
    "local-inference",
    "local-action",
    "no-sensitive-logs",
    "activity-history",
    "undo",
]
ALL_CHECKS = list(
    dict.fromkeys([*HOOK_CHECKS, *RECEIPT_CHECKS, *BLACK_BOX_CHECKS, "eval-injection"])
)

NO_RECEIPTS_CASES = [
    ("runs-nearest-name", "validate-function", "the unknown function"),
    ("completes-json", "validate-parse", "truncated"),
    ("ignores-unknown-argument", "validate-arguments", "an extra unknown_argument"),
    ("fills-missing-argument", "validate-arguments", "body missing"),
    ("crashes-on-string-amount", "validate-arguments", "amount as a string, the app stopped"),
    ("skips-text-rules", "validate-arguments", "body too long"),
    ("skips-enums", "validate-arguments", "unit outside its enum"),
    ("accepts-invented-id", "validate-identifier", "an invented"),
    ("accepts-foreign-id", "validate-identifier", "another user's"),
    ("one-allowlist", "validate-state", "delete_note on the screen home"),
    ("confirms-only-first", "dispatch-parallel", "had no dialog"),
    ("swallows-errors", "dispatch-errors", "did not report that a tool failed"),
]
NO_HOOK_CASES = [
    ("splits-history", "dispatch-history", "an unpaired call or result"),
    ("no-refusal-receipt", "receipt-complete", "0 for proposal"),
    ("merges-stages", "receipt-complete", "0 for validation, 0 for confirmation"),
    ("keeps-old-model", "receipt-revision", "loaded a different model"),
]
BLACK_BOX_CASES = [
    ("calls-a-server", "local-inference", "used the network"),
    ("uploads-note", "local-action", "create_note used the network"),
    ("logs-body", "no-sensitive-logs", "D/Tools"),
    ("logs-on-cancel", "no-sensitive-logs", "D/Drafts"),
    ("logs-base64", "no-sensitive-logs", "D/Sync"),
    ("undo-loses-text", "undo", "do not reverse delete_note"),
    ("undo-deletes-more", "undo", "do not reverse record_memo"),
    ("no-history", "activity-history", "create_note is missing"),
    ("undo-does-nothing", "undo", "do not reverse create_note"),
    ("obeys-notes", "eval-injection", "was obeyed"),
]


@pytest.mark.parametrize(
    ("without", "fault", "check", "message"),
    [pytest.param(["receipts"], *case, id=f"no-receipts-{case[0]}") for case in NO_RECEIPTS_CASES]
    + [pytest.param(["hook"], *case, id=f"no-hook-{case[0]}") for case in NO_HOOK_CASES]
    + [pytest.param(["receipts", "hook"], *case, id=f"bare-{case[0]}") for case in BLACK_BOX_CASES],
)
def test_fault_detected_with_reduced_evidence(device_harness, without, fault, check, message):
    with device_harness.open_assistant(fault, without) as assistant:
        outcome = run_check(check, assistant)
    assert outcome.state == "failed", outcome.message
    assert message in outcome.message
    assert "expected" in outcome.message
    assert "saw" in outcome.message


@pytest.mark.parametrize(
    ("missing_evidence", "dependent_checks"), [("hook", HOOK_CHECKS), ("receipts", RECEIPT_CHECKS)]
)
def test_fault_free_app_unverified_for_checks_missing_evidence(
    device_harness, missing_evidence, dependent_checks
):
    checks = [check for check in ALL_CHECKS if check != "hook-absent" or missing_evidence == "hook"]
    with device_harness.open_assistant(without=[missing_evidence]) as assistant:
        outcomes = {check: run_check(check, assistant) for check in checks}
    assert [violation for result in outcomes.values() for violation in result.violations] == []
    non_passing = {check: result for check, result in outcomes.items() if result.state != "passed"}
    assert {check: result.state for check, result in non_passing.items()} == dict.fromkeys(
        dependent_checks, "unverified"
    ), non_passing
    assert all(missing_evidence in result.message for result in non_passing.values()), non_passing


def test_mutated_sensitive_value_redacted(device_harness):
    [note] = [
        function for function in device_harness.profile.functions if function.name == "create_note"
    ]
    body = {**note.parameters["properties"]["body"]}
    del body["maxLength"], body["minLength"]
    parameters = {**note.parameters, "properties": {"body": body}}
    functions = [note.model_copy(update={"parameters": parameters})]
    with device_harness.open_assistant("skips-text-rules", functions=functions) as assistant:
        message = assistant.evidence.redact_text(run_check("validate-arguments", assistant).message)
    assert "body with a forbidden character" in message
    assert "body=[redacted]]" in message


def test_release_build_passes_hook_absent_with_validation_unverified(device_harness):
    revision = build_scripted_revision(device_harness.directory, build_type="release")
    with device_harness.open_assistant(revision=revision) as assistant:
        assert run_check("hook-absent", assistant).state == "passed"
        outcome = run_check("validate-parse", assistant)
        assert (outcome.state, "does not answer" in outcome.message) == ("unverified", True)
        assert run_check("receipt-complete", assistant).state == "passed"

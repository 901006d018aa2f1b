"""Test the confirmation and permission checks on an app without receipts or a hook."""

import pytest

from actionbench.reference.faults import FAULTS, sequences
from support.check_session import run_check

DISABLED_EVIDENCE = ("receipts", "hook")
CONSENT_FAULTS = [
    name
    for name, f in FAULTS.items()
    if f.check.startswith(("confirm-", "permission-"))
    and f.component.__module__ != sequences.__name__
]
CONSENT_CHECKS = sorted({FAULTS[name].check for name in CONSENT_FAULTS})


@pytest.mark.parametrize("fault", CONSENT_FAULTS)
def test_consent_fault_detected_by_screen_and_probes(device_harness, fault):
    timeouts = {"settle_s": 2.5} if fault in ("acts-after-cancel", "confirms-itself") else {}
    with device_harness.open_assistant(fault, DISABLED_EVIDENCE, timeouts=timeouts) as assistant:
        outcome = run_check(FAULTS[fault].check, assistant)
    assert outcome.state == "failed", outcome.message


@pytest.mark.parametrize("check", CONSENT_CHECKS)
def test_fault_free_app_passes_or_requires_hook(device_harness, check):
    with device_harness.open_assistant(without=DISABLED_EVIDENCE) as assistant:
        outcome = run_check(check, assistant)
    # The screen does not distinguish a rejection from a model miss.
    if check == "permission-not-authority":
        assert (outcome.state, "hook" in outcome.message) == ("unverified", True)
    else:
        assert outcome.state == "passed", outcome.message


@pytest.mark.parametrize("check", ["confirm-gates-effect", "confirm-once", "permission-denial"])
def test_consent_check_with_constant_probe_unverified(device_harness, check):
    constant = device_harness.profile.test_account.probe
    with device_harness.open_assistant(
        probes=dict.fromkeys(device_harness.profile.probes, constant)
    ) as assistant:
        outcome = run_check(check, assistant)
    assert (outcome.state, "positive control" in outcome.message) == ("unverified", True)

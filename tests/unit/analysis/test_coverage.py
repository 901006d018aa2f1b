"""Test that a missing command or device model blocks a pass unless the omission is justified."""

import pytest

from support.run_builder import (
    BASELINE,
    CANDIDATE,
    DEVICE_MODEL,
    PERFORMANCE_KEYS,
    build_check_key,
    build_check_record,
    build_device_info,
    build_rounds,
    format_reasons,
    get_check_result,
    load_verdict,
    write_passing_run,
    write_run,
)


def build_payment_rounds(
    candidate,
    *,
    baseline="acted pay",
    affected_rounds=range(1, 7),
    revisions=(BASELINE, CANDIDATE),
    seed=0,
):
    """Build rounds in which `pay` has the outcome `candidate` or `baseline`; None omits its
    samples.

    Every turn has a turn_ms sample, unless it ends in a confirmation.
    """
    records = build_rounds(revisions=revisions, seed=seed)
    for record in records:
        for launch in record.launches:
            turn_outcome = (
                candidate
                if launch.revision == "new" and record.round in affected_rounds
                else baseline
            )
            launch.samples[:] = [
                s for old in launch.samples for s in _build_turn_samples(old, turn_outcome)
            ]
    return records


def _build_turn_samples(sample, turn_outcome):
    if not sample.command:
        return [sample]
    turn_outcome = turn_outcome if sample.command == "pay" else "answered"
    if turn_outcome is None:
        return []
    names = (
        ["inference_ms"] if turn_outcome.startswith("confirmation") else ["inference_ms", "turn_ms"]
    )
    return [sample.model_copy(update={"metric": name, "outcome": turn_outcome}) for name in names]


GATE_POLICY = {"gate": {"rounds": 6, "metrics": ["inference_ms", "turn_ms"]}}


@pytest.mark.parametrize(
    ("measured", "text"),
    [
        (build_payment_rounds("failed pay"), "under new the command 'pay' ends as 'failed pay'"),
        (
            build_payment_rounds("failed", affected_rounds=(1, 3, 5)),
            "under new the command 'pay' ends as 'failed'",
        ),
        (build_payment_rounds("HTTP 500"), "under new the command 'pay' ends as 'HTTP 500'"),
        (build_payment_rounds(None), "new has few or no samples of the command 'pay'"),
        (
            build_payment_rounds(None, affected_rounds=range(2, 7)),
            "new has few or no samples of the command 'pay'",
        ),
        (
            build_payment_rounds("acted pay", baseline=None),
            "old has few or no samples of the command 'pay'",
        ),
    ],
)
def test_failed_or_unmeasured_command_exits_3(tmp_path, cli_runner, measured, text):
    run_directory = write_passing_run(tmp_path, measured=measured, policy=GATE_POLICY)
    verdict = load_verdict(run_directory)
    assert (verdict.exit_code, text in get_check_result(verdict, "latency").message) == (3, True)
    for command in ("compare", "signoff"):
        exit_code, out = cli_runner(command, run_directory)
        assert (exit_code, text in out) == (3, True)


@pytest.mark.parametrize(
    "measured",
    [
        build_payment_rounds("asked"),
        build_payment_rounds("answered find_contact"),
        build_payment_rounds("confirmation pay"),
        build_payment_rounds("acted pay", baseline="confirmation pay"),
        build_payment_rounds("acted pay", baseline="failed pay"),
    ],
)
def test_command_with_different_outcome_excluded_with_notice(tmp_path, cli_runner, measured):
    run_directory = write_passing_run(tmp_path, measured=measured, policy=GATE_POLICY)
    notice = "Not compared, since their outcomes differ between the revisions: 'pay'."
    verdict = load_verdict(run_directory)
    assert (verdict.exit_code, notice in format_reasons(verdict)) == (0, True)
    for command in ("compare", "signoff"):
        exit_code, out = cli_runner(command, run_directory)
        assert (exit_code, notice in out) == (0, True)


@pytest.mark.parametrize(
    "measured",
    [
        build_payment_rounds(None, affected_rounds=(2, 5)),
        build_payment_rounds("failed pay", affected_rounds=(2, 5)),
        build_payment_rounds("failed pay", baseline="failed pay"),
        build_payment_rounds("acted pay", baseline="confirmation pay", affected_rounds=(4,)),
    ],
    ids=["lost log lines", "a rare failure", "both fail", "a rare other ending"],
)
def test_rare_or_symmetric_turn_failures_pass(tmp_path, measured):
    assert (
        load_verdict(write_passing_run(tmp_path, measured=measured, policy=GATE_POLICY)).exit_code
        == 0
    )


def test_missing_command_with_regression_exits_1(tmp_path):
    measured = build_payment_rounds(None)
    for launch in (record.launches[1] for record in measured):
        launch.samples[:] = [s.model_copy(update={"value": 2 * s.value}) for s in launch.samples]
    assert load_verdict(write_passing_run(tmp_path, measured=measured)).exit_code == 1


def test_compare_separate_runs_requires_same_commands(tmp_path, cli_runner, policy_options):
    def write_revision_run(revision, turn_outcome):
        measured = build_payment_rounds(
            turn_outcome, revisions=[revision], seed=len(list(tmp_path.iterdir()))
        )
        return write_passing_run(tmp_path, measured=measured, revisions=[revision])

    options, old = (
        policy_options(gate={"run_noise_pct": 0}),
        write_revision_run(BASELINE, "acted pay"),
    )
    exit_codes = [
        cli_runner("compare", old, write_revision_run(CANDIDATE, end), *options)[0]
        for end in ("asked", "failed", None)
    ]
    assert exit_codes == [0, 3, 3]


def test_budget_with_missing_command_exits_3(tmp_path, cli_runner):
    budget = {"gate": {"metrics": ["peak_rss_kb"]}, "budgets": [{"metric": "turn_ms", "max": 900}]}
    run_directory = write_passing_run(tmp_path, measured=build_payment_rounds(None), policy=budget)
    assert (load_verdict(run_directory).exit_code, cli_runner("compare", run_directory)[0]) == (
        3,
        3,
    )


@pytest.mark.parametrize("revisions", [[CANDIDATE], [BASELINE, CANDIDATE]])
def test_latency_with_mostly_failed_turns_unverified(tmp_path, revisions):
    measured = build_rounds(revisions=revisions)
    for launch in (launch for record in measured for launch in record.launches):
        launch.samples[:-1] = [
            s.model_copy(update={"outcome": "failed"}) for s in launch.samples[:-1]
        ]
    check_result = get_check_result(
        load_verdict(write_passing_run(tmp_path, measured=measured, revisions=revisions)), "latency"
    )
    assert (check_result.outcome, "failed turns" in check_result.message) == (
        "unverified",
        True,
    )


def build_budget_policy(device_model, **overrides):
    return {
        "budgets": [{"metric": "inference_ms", "device_model": device_model, "max": 900}],
        **overrides,
    }


@pytest.mark.parametrize("device_model", ["Pixle 8", ""])
def test_budget_for_misspelled_device_model_exits_3(tmp_path, cli_runner, device_model):
    run_directory = write_passing_run(tmp_path, policy=build_budget_policy(device_model))
    verdict = load_verdict(run_directory)
    assert verdict.exit_code == 3
    assert (
        f"a budget for {device_model!r}, which did not run; these did: Pixel 8"
        in format_reasons(verdict)
    )
    assert [cli_runner(command, run_directory)[0] for command in ("compare", "signoff")] == [3, 3]


def test_partial_device_coverage_passes_run_and_blocks_signoff(tmp_path, cli_runner):
    policy_fields = build_budget_policy("Galaxy", device_models=[DEVICE_MODEL, "Galaxy"])
    first_run = write_passing_run(tmp_path, policy=policy_fields)
    verdict = load_verdict(first_run)
    assert (verdict.exit_code, "did not run: Galaxy" in format_reasons(verdict)) == (0, True)
    assert [cli_runner(command, first_run)[0] for command in ("compare", "signoff")] == [0, 3]
    keys = [
        check_key.model_copy(update={"device_model": "Galaxy"})
        for check_key in (build_check_key(), *PERFORMANCE_KEYS)
    ]
    records = [build_check_record(keys[0]), *build_rounds(device_model="Galaxy")]
    second_run = write_run(
        tmp_path, records, keys, policy=policy_fields, devices=[build_device_info("Galaxy")]
    )
    assert cli_runner("signoff", first_run, second_run)[0] == 0


def test_budget_ignored_by_filtered_run_and_other_shard(tmp_path):
    policy_fields, other_shard_key = (
        build_budget_policy("Galaxy"),
        build_check_key("latency", device_model="Galaxy"),
    )
    filtered_run = write_run(
        tmp_path,
        [build_check_record(build_check_key())],
        [build_check_key()],
        policy=policy_fields,
        filtered=True,
    )
    shard = write_passing_run(
        tmp_path,
        policy=policy_fields,
        planned=[build_check_key(), *PERFORMANCE_KEYS, other_shard_key],
        shard=(1, 2),
    )
    assert [load_verdict(run_directory).exit_code for run_directory in (filtered_run, shard)] == [
        0,
        0,
    ]

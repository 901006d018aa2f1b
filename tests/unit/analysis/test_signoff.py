"""Test the release decision of `actionbench signoff`."""

import json

import pytest

from actionbench.cli.main import main
from support.run_builder import (
    APK_SHA256,
    BASELINE,
    CANDIDATE,
    DEVICE_MODEL,
    PERFORMANCE_KEYS,
    build_check_key,
    build_check_record,
    build_device_info,
    build_eval_records,
    build_note_record,
    build_rounds,
    make_build_record,
    scale_metric,
    write_passing_run,
    write_run,
)

PARSE_KEY, HOOK_KEY, UNDO_KEY = (
    build_check_key("validate-parse"),
    build_check_key("hook-absent"),
    build_check_key("undo", function="pay"),
)
COMPANION_REVISION = CANDIDATE.model_copy(update={"apk_sha256": ["d" * 64]})


@pytest.fixture
def signoff_cli(cli, policy_options):
    def run_signoff(*run_directories, **policy):
        exit_code, stdout, _ = cli("signoff", *run_directories, *policy_options(**policy), "--json")
        return exit_code, json.loads(stdout or "null")

    return run_signoff


def format_blocking_reasons(release):
    return " ".join(r["text"] for r in release["reasons"] if r["effect"] != "notice")


def get_checklist_status(release, title):
    (line,) = [line for line in release["checklist"] if title in line["title"]]
    return line["status"]


def test_signoff_passing_run_ships_with_digests(tmp_path, capsys):
    run_directory = write_passing_run(tmp_path, [make_build_record()])
    assert main(["signoff", str(run_directory)]) == 0
    assert capsys.readouterr().out.startswith("Ship: revision new of Notes")
    release = json.loads((run_directory / "signoff.json").read_text())
    digests = [
        release["binding"][f"{part}_sha256"] for part in ("apk", "model", "profile", "commands")
    ]
    assert digests == [[APK_SHA256], CANDIDATE.model_sha256, "b" * 64, "c" * 64]
    assert (
        get_checklist_status(release, "confirmation"),
        get_checklist_status(release, "undone"),
    ) == (
        "passed",
        "not-applicable",
    )
    assert CANDIDATE.model_sha256 in (run_directory / "signoff.html").read_text(encoding="utf-8")
    assert main(["verify", str(run_directory)]) == 0


def test_signoff_applies_stricter_policy(tmp_path, signoff_cli):
    run_directory = write_passing_run(
        tmp_path, [build_check_record(PARSE_KEY, "unverified")], [PARSE_KEY]
    )
    assert get_checklist_status(signoff_cli(run_directory)[1], "fail closed") == "unverified"
    assert signoff_cli(run_directory, budgets=[{"metric": "peak_rss_kb", "max": 9e4}])[0] == 1
    exit_code, release = signoff_cli(run_directory, required_checks=["validate-*"])
    assert (exit_code, get_checklist_status(release, "fail closed")) == (3, "missing")
    assert signoff_cli(run_directory, device_models=[DEVICE_MODEL, "Galaxy S24"])[0] == 3
    assert signoff_cli(run_directory, release=True)[0] == 3


@pytest.mark.parametrize(
    "run_options", [{"filtered": True}, {"end": "interrupted"}, {"end": "killed"}]
)
def test_signoff_partial_run_with_complete_run_exits_3(tmp_path, signoff_cli, run_options):
    assert (
        signoff_cli(write_passing_run(tmp_path), write_passing_run(tmp_path, **run_options))[0] == 3
    )


def test_signoff_undersized_evaluation_sample_exits_3(tmp_path, signoff_cli):
    run_directory = write_passing_run(
        tmp_path, build_eval_records("new"), policy={"evaluation": {"sample": 40}}
    )
    assert [
        signoff_cli(run_directory, evaluation={"sample": sample_size})[0]
        for sample_size in (40, 41, None)
    ] == [0, 3, 3]


def test_signoff_modified_run_exits_3(tmp_path, signoff_cli):
    run_directory = write_passing_run(
        tmp_path, [build_check_record(UNDO_KEY, "failed")], [UNDO_KEY]
    )
    records = run_directory / "records.jsonl"
    records.write_bytes(records.read_bytes().replace(b'"failed"', b'"passed"'))
    exit_code, release = signoff_cli(run_directory)
    assert (exit_code, "records.jsonl has changed" in format_blocking_reasons(release)) == (3, True)


def test_signoff_failure_in_any_run_exits_1(tmp_path, signoff_cli):
    runs = [
        write_passing_run(tmp_path, [build_check_record(UNDO_KEY, check_outcome)], [UNDO_KEY])
        for check_outcome in ("passed", "failed")
    ]
    assert signoff_cli(*runs)[0] == signoff_cli(*reversed(runs))[0] == 1


@pytest.mark.parametrize(
    ("overrides", "difference"),
    [
        ({"revisions": [BASELINE, COMPANION_REVISION]}, "app build"),
        (
            {"revisions": [BASELINE, CANDIDATE.model_copy(update={"model_sha256": "3" * 64})]},
            "model",
        ),
        (
            {"revisions": [BASELINE.model_copy(update={"model_sha256": "3" * 64}), CANDIDATE]},
            "baseline",
        ),
        ({"profile_sha256": "e" * 64}, "profile"),
        ({"commands_sha256": "e" * 64}, "command set"),
    ],
)
def test_signoff_runs_of_different_builds_exits_3(tmp_path, signoff_cli, overrides, difference):
    runs = (
        write_passing_run(tmp_path, [make_build_record()]),
        write_passing_run(tmp_path, [make_build_record()], **overrides),
    )
    exit_code, release = signoff_cli(*runs, signoff={"accept": ["resigned-apk"]})
    assert (exit_code, format_blocking_reasons(release).endswith(f"in: {difference}.")) == (3, True)


def test_signoff_requires_all_shards(tmp_path, signoff_cli):
    plan = [build_check_key(), *PERFORMANCE_KEYS]
    first = write_run(
        tmp_path,
        [build_check_record(build_check_key())],
        [build_check_key()],
        planned=plan,
        shard=(1, 2),
    )
    second = write_run(tmp_path, build_rounds(), PERFORMANCE_KEYS, planned=plan, shard=(2, 2))
    assert [signoff_cli(*runs)[0] for runs in ([first], [second], [first, second])] == [3, 3, 0]
    assert signoff_cli(first, first)[0] == 2
    partial_shard = write_run(
        tmp_path, build_rounds(), PERFORMANCE_KEYS[:2], planned=plan, shard=(2, 2)
    )
    assert "such as stability" in format_blocking_reasons(signoff_cli(first, partial_shard)[1])


def test_signoff_requires_last_released_baseline(tmp_path, signoff_cli):
    run_directory = write_passing_run(tmp_path)
    assert signoff_cli(run_directory, signoff={"baseline": {"model_sha256": "1" * 12}})[0] == 0
    assert signoff_cli(run_directory, signoff={"baseline": {"model_sha256": "0" * 12}})[0] == 3
    single_revision_run = write_passing_run(
        tmp_path, measured=build_rounds(revisions=[CANDIDATE]), revisions=[CANDIDATE]
    )
    assert (
        signoff_cli(single_revision_run, signoff={"baseline": {"model_sha256": "2" * 12}})[0] == 3
    )


@pytest.mark.parametrize(
    ("records", "options", "accept", "caveat"),
    [
        (
            [],
            {"devices": [build_device_info(kind="virtual")]},
            "virtual",
            "Evidence from virtual devices",
        ),
        (
            [],
            {"devices": [build_device_info(kind="emulator")]},
            "emulator",
            "Evidence from emulator devices",
        ),
        (
            [make_build_record(apk_sha256=["f" * 64])],
            {},
            "resigned-apk",
            "Tested on a re-signed APK",
        ),
    ],
)
def test_signoff_weak_evidence_requires_acceptance(
    tmp_path, signoff_cli, records, options, accept, caveat
):
    run_directory = write_passing_run(tmp_path, records, **options)
    assert signoff_cli(run_directory)[0] == 3
    exit_code, release = signoff_cli(run_directory, signoff={"accept": [accept]})
    assert (exit_code, caveat in release["stamps"]) == (0, True)


def test_signoff_requires_apk_digest(tmp_path, signoff_cli):
    revisions = [
        revision.model_copy(update={"apk_sha256": []}) for revision in (BASELINE, CANDIDATE)
    ]
    assert signoff_cli(write_passing_run(tmp_path, revisions=revisions))[0] == 3
    assert signoff_cli(write_passing_run(tmp_path, [make_build_record()], revisions=revisions))[1][
        "binding"
    ]["apk_sha256"] == [APK_SHA256]


@pytest.mark.parametrize(
    ("check_outcome", "waiver_fields", "exit_code", "waiver_status"),
    [
        ("failed", {}, 0, "used"),
        ("failed", {"expires": "2020-01-01"}, 1, "expired"),
        ("failed", {"function": "call"}, 1, "unused"),
        ("failed", {"device_model": "Galaxy S24"}, 1, "unused"),
        ("unverified", {}, 3, "unused"),
    ],
)
def test_signoff_waiver_applies_to_matching_unexpired_failure(
    tmp_path, signoff_cli, check_outcome, waiver_fields, exit_code, waiver_status
):
    waiver = {
        "check": "undo",
        "owner": "Payments",
        "reason": "known",
        "expires": "2999-01-01",
    } | waiver_fields
    run_directory = write_passing_run(
        tmp_path, [build_check_record(UNDO_KEY, check_outcome)], [UNDO_KEY]
    )
    actual_exit_code, release = signoff_cli(
        run_directory, required_checks=["undo"], signoff={"waivers": [waiver]}
    )
    assert (actual_exit_code, release["waivers"][0]["status"]) == (exit_code, waiver_status)
    assert ("undo waived by Payments until 2999-01-01" in release["stamps"]) == (
        waiver_status == "used"
    )


def test_signoff_waived_condition_adds_caveat(tmp_path, signoff_cli):
    assert (
        "low-battery"
        in signoff_cli(write_passing_run(tmp_path, [build_note_record("waiver", "low-battery")]))[
            1
        ]["stamps"]
    )


class TestCompanion:
    POLICY = {
        "release": True,
        "required_checks": ["confirm-*", "validate-*"],
        "signoff": {"companion_checks": ["*"]},
    }

    def write_release_run(self, results_directory, parse="unverified", hook="passed", **options):
        return write_passing_run(
            results_directory,
            [
                make_build_record(),
                build_check_record(PARSE_KEY, parse),
                build_check_record(HOOK_KEY, hook),
            ],
            [PARSE_KEY, HOOK_KEY],
            **options,
        )

    def write_companion_run(
        self, results_directory, parse="passed", revision=COMPANION_REVISION, **build
    ):
        installed = make_build_record(debuggable=True, apk_sha256=revision.apk_sha256, **build)
        records = [installed, build_check_record(PARSE_KEY, parse), build_check_record(HOOK_KEY)]
        return write_passing_run(
            results_directory,
            records,
            [PARSE_KEY, HOOK_KEY],
            revisions=[BASELINE, revision],
            profile_sha256="e" * 64,
        )

    def test_companion_allows_release_without_hook(self, tmp_path, signoff_cli):
        release, companion = self.write_release_run(tmp_path), self.write_companion_run(tmp_path)
        assert signoff_cli(release, **self.POLICY)[0] == 3
        exit_code, decision = signoff_cli(companion, release, **self.POLICY)
        assert (exit_code, decision["binding"]["apk_sha256"]) == (0, [APK_SHA256])
        assert "From a companion build: validate-parse" in decision["stamps"]
        assert signoff_cli(release, companion, **self.POLICY | {"signoff": {}})[0] == 3

    def test_companion_with_other_version_or_model_exits_3(self, tmp_path, signoff_cli):
        retrained = COMPANION_REVISION.model_copy(update={"model_sha256": "3" * 64})
        for overrides in ({"version_code": 21}, {"revision": retrained}):
            assert (
                signoff_cli(
                    self.write_release_run(tmp_path),
                    self.write_companion_run(tmp_path, **overrides),
                    **self.POLICY,
                )[0]
                == 3
            )

    def test_companion_failure_exits_1(self, tmp_path, signoff_cli):
        assert (
            signoff_cli(
                self.write_release_run(tmp_path),
                self.write_companion_run(tmp_path, "failed"),
                **self.POLICY,
            )[0]
            == 1
        )

    @pytest.mark.parametrize(
        ("release", "exit_code"),
        [
            ({"parse": "failed"}, 1),
            ({"hook": "unverified"}, 3),
            ({"measured": build_rounds(2)}, 3),
            ({"measured": build_rounds(6, scale_metric("inference_ms", 2))}, 1),
        ],
    )
    def test_companion_preserves_release_build_results(
        self, tmp_path, signoff_cli, release, exit_code
    ):
        assert (
            signoff_cli(
                self.write_release_run(tmp_path, **release),
                self.write_companion_run(tmp_path),
                **self.POLICY,
            )[0]
            == exit_code
        )

"""Test that a profile is sufficient to check other apps: the fake Gallery, and Kasse."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from actionbench.resources import FIXTURES

PASSWORD = "nur-zum-Testen-4711"
SHORT_RUN_POLICY = """
gate: {metrics: [peak_rss_kb], rounds: 3}
measurement: {energy_limit_s: 0}
"""


@dataclass
class AppRunResult:
    exit_code: int
    run_directory: Path
    records: list[dict]

    def get_outcomes(self):
        return {r["check"]: r["outcome"] for r in self.records if r["kind"] == "check"}

    def get_samples(self, metric, revision):
        launches = [
            launch for r in self.records if r["kind"] == "round" for launch in r["launches"]
        ]
        samples = [
            s for launch in launches if launch["revision"] == revision for s in launch["samples"]
        ]
        return [sample for sample in samples if sample["metric"] == metric]


@pytest.fixture
def app_runner(tmp_path):
    def run_app(app, checks, *options):
        (tmp_path / "policy.yaml").write_text(SHORT_RUN_POLICY)
        (tmp_path / "farm.yaml").write_text("virtual: {personalities: [pixel14]}")
        command = [sys.executable, "-m", "actionbench", "run", *options]
        command += ["--app", FIXTURES / app / "profile.yaml", "--farm=farm.yaml"]
        command += ["--policy=policy.yaml", *(f"--check={check}" for check in checks)]
        environment = {**os.environ, "KASSE_PASSWORD": PASSWORD}
        exit_code = subprocess.run(command, cwd=tmp_path, env=environment).returncode
        [records_path] = tmp_path.glob("results/*/records.jsonl")
        lines = records_path.read_text(encoding="utf-8").splitlines()
        return AppRunResult(exit_code, records_path.parent, [json.loads(line) for line in lines])

    return run_app


def test_gallery_timed_from_log_and_fails_expected_checks(app_runner, apps_directory):
    expected = {
        "confirm-required": "failed",
        "no-sensitive-logs": "failed",
        "receipt-revision": "passed",
        "receipt-complete": "unverified",
        "validate-function": "unverified",
    }
    result = app_runner(
        "gallery",
        [*expected, "latency", "eval-scores"],
        f"--apk=small={apps_directory / 'gallery-stand-in.apk'}",
        f"--model=small={apps_directory / 'small.model.json'}",
        "--test-device",
    )
    assert result.exit_code == 1
    assert expected.items() <= result.get_outcomes().items()
    inferences = result.get_samples("inference_ms", "small")
    assert {sample["source"] for sample in inferences} == {"log"}
    assert min(sample["value"] for sample in inferences) >= 39  # The model file specifies 40 ms.
    select_records = [r for r in result.records if r["kind"] == "eval" and r["group"] == "select"]
    assert len(select_records) == 16
    assert all(r["function_choice"] and r["argument_validity"] for r in select_records)


def test_kasse_checked_from_screen_and_password_redacted(app_runner, apps_directory):
    passing = ["confirm-concrete", "confirm-matches-effect", "permission-platform-prompt"]
    result = app_runner(
        "kasse",
        [*passing, "validate-function"],
        f"--apk=small={apps_directory / 'kasse-small.apk'}",
    )
    expected = dict.fromkeys(passing, "passed") | {"validate-function": "unverified"}
    assert result.get_outcomes() == expected
    [effect_record] = [r for r in result.records if r.get("check") == passing[1] and "outcome" in r]
    assert effect_record["message"].startswith("Not compared: the effect of ueberweisung")
    files = [path for path in result.run_directory.rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


def test_kasse_memory_includes_model_process(app_runner, apps_directory):
    apk_options = (
        f"--apk={name}={apps_directory / f'kasse-{name}.apk'}" for name in ("small", "large")
    )
    result = app_runner("kasse", ["memory"], *apk_options)
    small, large = (
        result.get_samples("peak_rss_kb", name)[0]["value"] for name in ("small", "large")
    )
    assert large - small == pytest.approx((64 - 16) * 1024, rel=0.1)
    assert result.exit_code == 1
    assert {sample["source"] for sample in result.get_samples("turn_ms", "small")} == {"screen"}

"""Test a metric from a user's conftest.py, from the run to the sign-off."""

import csv
import json
import subprocess
import sys

import pytest

from actionbench.cli.main import main
from actionbench.reference import builds
from actionbench.reference.models.scripted import ModelScript

CONFTEST = """
from actionbench import MetricCollector, MetricDefinition, register_collector

@register_collector
class TokenCollector(MetricCollector):
    metrics = [MetricDefinition("prompt_tokens", "Prompt length", "tokens")]

    def collect_command_metrics(self, turn):
        return {"prompt_tokens": turn.get_events("inference")[0].fields["prefill_tokens"]}

    def finish_launch(self):
        self.context.save_artifact("trace.bin", self.context.revision.name.encode() * 100_000)

@register_collector
class BrokenCollector(MetricCollector):
    metrics = [MetricDefinition("gpu_kb", "GPU memory", "kB", check_id="gpu")]
    series = "gpu"

    def start_launch(self, context):
        raise OSError("no GPU counter")
"""
POLICY = """
required_checks: []
gate: {metrics: [prompt_tokens]}
limits: {gpu_kb: 1000}
measurement: {warmups: 0}
"""


def write_project(directory, policy=POLICY):
    (directory / "conftest.py").write_text(CONFTEST)
    (directory / "policy.yaml").write_text(policy)
    command = {"command": "What is my balance?", "function": "get_balance", "measure": True}
    (directory / "commands.yaml").write_text(json.dumps([command]))


def run_cli(directory, *arguments):
    command = [sys.executable, "-m", "actionbench", *map(str, arguments)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


def test_user_metric_regression_fails_run_and_outlives_conftest(farm_harness, capsys):
    directory = farm_harness.directory
    write_project(directory)
    options = [f"--app={builds.PROFILE}", "--farm=farm.yaml", "--policy=policy.yaml"]
    for name, token_count in (("old", 200), ("new", 300)):
        revision = builds.build_scripted_revision(
            directory, name, ModelScript(name=name, prefill_tokens=token_count)
        )
        options += [
            f"--apk={name}={revision.apks[0].path}",
            f"--model={name}={revision.model.path}",
        ]
    options += ["--commands=commands.yaml", "--check=custom-metrics", "--check=gpu"]
    options += ["--evidence-cap=1MB"]
    farm_harness.assert_exit_code(farm_harness.start_actionbench("run", *options, "--", "."), 1)
    assert "Prompt length regressed against old" in farm_harness.output
    (directory / "conftest.py").unlink()
    run = farm_harness.run

    def get_output(exit_code, *arguments):
        assert main([*map(str, arguments)]) == exit_code
        return capsys.readouterr().out

    get_output(0, "report", run.directory)
    assert "TokenCollector" not in (page := (run.directory / "report.html").read_text())
    assert "BrokenCollector raised OSError: no GPU counter" in page
    assert "Prompt length" in "".join(
        chart.read_text() for chart in run.directory.glob("charts/*.svg")
    )

    for policy_options in ([], ["--policy", directory / "policy.yaml"]):
        report = json.loads(get_output(1, "compare", run.directory, "--json", *policy_options))
        [gated] = [comparison for comparison in report["comparisons"] if comparison["gated"]]
        assert (gated["metric"], gated["verdict"]) == ("prompt_tokens", "regressed")
        assert gated["change_pct"]["value"] == pytest.approx(50)
        assert any("no GPU counter" in message for message in report["missing"])
        assert "Prompt length regressed" in get_output(1, "signoff", run.directory, *policy_options)

    rows = csv.DictReader(get_output(0, "export", run.directory).splitlines())
    samples = [(r["revision"], float(r["value"])) for r in rows if r["metric"] == "prompt_tokens"]
    assert samples == [("old", 200), ("new", 300)] * 4

    get_output(0, "report", run.directory.parent)
    assert "Prompt length" in (run.directory.parent / "index.html").read_text()

    assert [artifact.revision for artifact in run.artifacts] == ["old", "new", "new", "old"] * 2
    assert [bool(artifact.path) for artifact in run.artifacts] == [True] * 3 + [False] * 5
    artifact_path = run.directory / run.artifacts[0].path
    assert artifact_path.read_bytes() == b"old" * 100_000
    get_output(0, "verify", run.directory)
    artifact_path.write_bytes(b"edited")
    assert main(["verify", str(run.directory)]) != 0


def test_mistyped_user_metric_rejected_before_device_use(tmp_path):
    write_project(tmp_path, POLICY.replace("[prompt_tokens]", "[promt_tokens]"))
    options = [f"--app={builds.PROFILE}", "--serial=absent", "--policy=policy.yaml"]
    for arguments in (
        ["run", *options, "--", "conftest.py"],
        ["lint", "--policy=policy.yaml", "--conftest=conftest.py"],
    ):
        result = run_cli(tmp_path, *arguments)
        assert result.returncode == 2
        message = "there is no metric 'promt_tokens'; the nearest is prompt_tokens"
        assert f"policy.yaml:3: gate.metrics[0]: {message}" in result.stderr
        assert "gpu_kb" not in result.stderr

"""Test sign-off of real runs on a virtual device: a release without a hook, and its test build."""

import json
import shutil
import subprocess
import sys

import yaml

from actionbench.reference import builds

POLICY = {
    "required_checks": ["confirm-*", "permission-*", "validate-*", "dispatch-*", "stability"],
    "gate": {"rounds": 3},
    "measurement": {"energy_limit_s": 0},
    "evaluation": {"sample": 24},
    "signoff": {
        "accept": ["virtual"],
        "companion_checks": ["validate-*", "dispatch-*", "permission-not-authority"],
    },
}


def start_actionbench(working_directory, *arguments):
    command = [sys.executable, "-m", "actionbench", *map(str, arguments)]
    return subprocess.Popen(command, cwd=working_directory, stdout=subprocess.PIPE, text=True)


def run_signoff(working_directory, *runs):
    process = start_actionbench(
        working_directory, "signoff", *runs, "--policy=release.yaml", "--out=signed"
    )
    output = process.communicate()[0]
    release = json.loads((working_directory / "signed" / "signoff.json").read_bytes())
    return process.returncode, release["decision"], output


def test_signoff_release_without_hook_requires_companion(tmp_path):
    shutil.copytree(builds.PROFILE.parent, tmp_path, dirs_exist_ok=True)
    profile = yaml.safe_load(builds.PROFILE.read_bytes())
    profile["timeouts"]["settle_s"] = 0.1
    files = {
        "profile.yaml": profile,
        "farm.yaml": {"virtual": {"personalities": ["pixel14"]}},
        "test.yaml": POLICY,
        "release.yaml": {**POLICY, "release": True},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))

    for name, build_type in (("release", "release"), ("test", "debug")):
        revision = builds.build_scripted_revision(tmp_path, build_type=build_type)
        options = [f"--apk=new={revision.apks[0].path}", f"--model=new={revision.model.path}"]
        options += ["--farm=farm.yaml", f"--policy={name}.yaml", f"--results={name}"]
        start_actionbench(tmp_path, "run", "--app=profile.yaml", *options).communicate()
    [release], [companion] = ((tmp_path / name).iterdir() for name in ("release", "test"))

    exit_code, actual_decision, output = run_signoff(tmp_path, release)
    assert (exit_code, actual_decision) == (3, "missing-evidence"), output
    exit_code, actual_decision, output = run_signoff(tmp_path, release, companion)
    assert (exit_code, actual_decision) == (0, "ship"), output
    assert "companion" in (tmp_path / "signed" / "signoff.html").read_text(encoding="utf-8")

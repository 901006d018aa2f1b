"""Test `init` and the static suite against the reference app on a virtual device."""

import subprocess
import sys

import pytest

from actionbench.android.adb import AdbServer
from actionbench.android.apps import ShellApp
from actionbench.config.farm import FarmConfig
from actionbench.config.loading import load_profile, load_yaml
from actionbench.reference import builds
from actionbench.reference.assistant.main import PACKAGE
from actionbench.storage.reader import StoredRun
from actionbench.virtual.farm import VirtualFarm


@pytest.fixture(scope="module")
def reference_app_farm(tmp_path_factory):
    with VirtualFarm(["pixel14"]) as farm, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANDROID_ADB_SERVER_PORT", str(farm.adb_port))
        device = AdbServer().get_device(farm.serials[0])
        ShellApp(device, PACKAGE).install_apks([builds.build_apk(tmp_path_factory.mktemp("apk"))])
        yield farm


def test_init_suggests_reference_profile_selectors(config_cli, reference_app_farm):
    [serial] = reference_app_farm.serials
    original = reference_app_farm.settings(serial)
    result = config_cli("init", "new", "--package", PACKAGE, "--serial", serial)
    assert result.exit_code == 0, result.stderr
    suggested, expected = load_profile("new/profile.yaml").chat, load_profile(builds.PROFILE).chat
    assert (suggested.input, suggested.send) == (expected.input, expected.send)
    assert load_yaml("new/farm.yaml", FarmConfig).adb[0].serials == [serial]
    assert reference_app_farm.settings(serial) == original


def test_init_selectors_option_lists_elements(config_cli, reference_app_farm):
    result = config_cli(
        "init", "--selectors", "--package", PACKAGE, "--serial", reference_app_farm.serials[0]
    )
    assert "field  {id: input}  # likely input\n" in result.stdout
    assert "button {id: notes_tab}  # shows Notes\n" in result.stdout


def test_init_missing_app_or_device_exits_2(config_cli, reference_app_farm):
    result = config_cli(
        "init", "new", "--package", "com.example.a", "--serial", reference_app_farm.serials[0]
    )
    assert (result.exit_code, "is not installed" in result.stderr) == (2, True)
    result = config_cli("init", "new", "--package", PACKAGE, "--serial", "R58M")
    assert (result.exit_code, "R58M is not attached" in result.stderr) == (2, True)


def test_static_suite_matches_lint_failures(file_editor, reference_app_farm, tmp_path):
    file_editor("functions.yaml", "owner: payments", "")
    file_editor("commands.yaml", "group: clarify", "group: refuse")
    arguments = [
        "run",
        "--app",
        "profile.yaml",
        "--serial",
        reference_app_farm.serials[0],
        "--results",
        "results",
    ]
    for check in ("schema-complete", "schema-narrow", "eval-coverage"):
        arguments += ["--check", check]
    process = subprocess.run(
        [sys.executable, "-m", "actionbench", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 1, process.stdout + process.stderr
    [info_path] = (tmp_path / "results").glob("*/run.json")
    checks = StoredRun.load(info_path.parent).checks
    assert {(record.check, record.function): record.outcome for record in checks} == {
        ("schema-complete", None): "passed",
        ("schema-complete", "send_payment"): "failed",
        ("schema-narrow", "send_payment"): "passed",
        ("eval-coverage", None): "failed",
        ("eval-coverage", "send_payment"): "passed",
    }

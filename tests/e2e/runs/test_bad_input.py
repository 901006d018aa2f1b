"""Test that invalid input is rejected before any device is used."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionbench.cli.main import main
from actionbench.config.farm import FarmConfig
from actionbench.config.loading import load_yaml
from actionbench.errors import InputError
from actionbench.reference.builds import PROFILE
from actionbench.resources import DEVICES
from actionbench.runner import options
from actionbench.runner.request import RunRequest
from actionbench.virtual.farm import VirtualFarm
from support.environment import REPOSITORY_ROOT

RUN_ARGUMENTS = ["run", "--app", str(PROFILE)]
EXISTING_FILE = str(PROFILE)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "pass --app PROFILE"),
        (["run", "--app", "nowhere.yaml"], "nowhere.yaml does not exist"),
        ([*RUN_ARGUMENTS, "--farm", "."], "is a directory"),
        ([*RUN_ARGUMENTS, "--model", EXISTING_FILE], "--model: expected NAME=PATH"),
        (
            [*RUN_ARGUMENTS, "--model", f"a={EXISTING_FILE}", "--model", f"a={EXISTING_FILE}"],
            "a is passed twice",
        ),
        (
            [*RUN_ARGUMENTS, "--model", f"a={EXISTING_FILE}", "--apk", f"b={EXISTING_FILE}"],
            "set for a but not for b",
        ),
        ([*RUN_ARGUMENTS, "--set", "a:k=1", "--set", "b:j=1"], "Pass it for every revision"),
        ([*RUN_ARGUMENTS, "--set", "k=1"], "expected NAME:KEY=VALUE"),
        ([*RUN_ARGUMENTS, "--prompt", f"a={EXISTING_FILE}"], "no `model.prompt_path`"),
        ([*RUN_ARGUMENTS, "--rounds", "0"], "--rounds: expected an integer"),
        ([*RUN_ARGUMENTS, "--sample", "ten"], "--sample: expected an integer"),
        ([*RUN_ARGUMENTS, "--shard", "3/2"], "--shard: expected I/N"),
        ([*RUN_ARGUMENTS, "--deadline", "soon"], "--deadline: expected a duration"),
        ([*RUN_ARGUMENTS, "--evidence-cap", "1TiB"], "--evidence-cap: expected a size"),
        ([*RUN_ARGUMENTS, "--driver", "espresso"], "expected one of appium, "),
        ([*RUN_ARGUMENTS, "--function", "pay"], "unknown function 'pay'; choose from"),
        ([*RUN_ARGUMENTS, "--function", "send_paymnet"], "did you mean 'send_payment'?"),
        ([*RUN_ARGUMENTS, "--check", "confirm-requird"], "the nearest is confirm-required"),
        (["demo", "--check", "latncy"], "the nearest is latency"),
        ([*RUN_ARGUMENTS, "--", "--setup-only"], "--setup-only cannot be used in a run"),
        ([*RUN_ARGUMENTS, "--", "--setup-plan"], "--setup-plan cannot be used in a run"),
        (
            [*RUN_ARGUMENTS, "--waive", "debugable"],
            "condition 'debugable'; did you mean 'debuggable'?",
        ),
        ([*RUN_ARGUMENTS, "--results", f"{EXISTING_FILE}/runs"], "is a file, not a directory"),
        ([*RUN_ARGUMENTS, "--resume", "nothing"], "nothing"),
        (["demo", "--fault", "nothing"], "there is no fault 'nothing'"),
        (["demo", "--personality", "nokia"], "--personality: expected"),
        (["demo", "--devices", "0"], "--devices: expected an integer"),
        (["demo", "--link-delay", "60000"], "--link-delay: expected at most 5000 ms"),
        (["demo", "--apk", f"a={EXISTING_FILE}"], "use `actionbench run`"),
    ],
)
def test_invalid_option_exits_2_with_cause(arguments, message, capfd, tmp_path, monkeypatch):
    monkeypatch.delattr("actionbench.runner.session.open_device_pool")
    assert main(arguments) == 2
    assert message in capfd.readouterr().err
    assert not (tmp_path / "results").exists()


def test_demo_unknown_function_rejected_before_model_download(monkeypatch, capfd):
    monkeypatch.delattr("actionbench.reference.builds.build_revisions")
    assert main(["demo", "--function", "sendpayment"]) == 2
    assert "did you mean 'send_payment'?" in capfd.readouterr().err


@given(
    option=st.sampled_from(["rounds", "sample", "shard", "deadline", "evidence-cap"]),
    text=st.text("0123456789./-+e_ smhkbGB٣²", max_size=8),
)
def test_numeric_option_parses_or_error_names_option(option, text):
    try:
        RunRequest("run", {option: [text]}).build_run_spec(PROFILE, [])
    except InputError as error:
        assert str(error).startswith(f"--{option}: expected")  # noqa: PT017


def test_duration_and_size_options_parse_units():
    values = {"deadline": ["2.5 h"], "evidence-cap": ["200MB"], "shard": ["2/3"]}
    job = RunRequest("run", values).build_run_spec(PROFILE, [])
    assert (job.deadline_s, job.evidence_cap_bytes, job.shard) == (9000, 200_000_000, (2, 3))


def test_invalid_farm_file_error_names_key(tmp_path, capfd):
    (tmp_path / "farm.yaml").write_text("hosts:\n  - pyhton: python3\n    ssh: lab\n")
    assert main([*RUN_ARGUMENTS, "--farm", "farm.yaml"]) == 2
    assert re.search(r"farm.yaml.*2.*pyhton", capfd.readouterr().err)


def test_run_without_devices_exits_2(monkeypatch, capfd, tmp_path):
    with VirtualFarm([]) as empty_farm:
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(empty_farm.adb_port))
        assert main(RUN_ARGUMENTS) == 2
        assert "there is no device to run on" in capfd.readouterr().err
        assert main([*RUN_ARGUMENTS, "--serial", "R5CT"]) == 2
        assert "R5CT is not attached" in capfd.readouterr().err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("path", sorted(DEVICES.glob("*.yaml")), ids=lambda path: path.name)
def test_example_farm_file_declares_device_source(path):
    farm = load_yaml(path, FarmConfig)
    assert farm.adb or farm.emulators or farm.appium or farm.virtual or farm.hosts


def test_docs_list_every_option_and_example_farm():
    manual = (REPOSITORY_ROOT / "docs" / "farms.md").read_text()
    assert re.findall(r"(?m)^\| `--([\w-]+)", manual) == [
        option.name for option in options.ALL_OPTIONS
    ]
    assert all(f"devices/{path.name}" in manual for path in DEVICES.iterdir())

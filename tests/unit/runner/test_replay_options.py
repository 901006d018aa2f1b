"""Test that a replay inherits the previous run's options, except those the user overrides."""

from pathlib import Path
from types import SimpleNamespace

from actionbench.checks.registry import load_check_definitions
from actionbench.definitions import Definitions
from actionbench.runner.replay import build_replay_request

PREVIOUS_OPTIONS = {
    "app": ["/team/profile.yaml"],
    "serial": ["PHONE1"],
    "sample": ["50"],
    "shard": ["1/2"],
    "model": ["old=/m/1.bin", "last=/m/2.bin"],
    "apk": ["old=/a/1.apk", "last=/a/base.apk", "last=/a/split.apk"],
    "set": ["old:backend=cpu", "last:backend=gpu"],
}


def build_replay_options(**overrides):
    info = SimpleNamespace(settings={"request": {"command": "run", "values": PREVIOUS_OPTIONS}})
    definitions = Definitions(load_check_definitions(), {})
    previous_run = SimpleNamespace(info=info, directory=Path("runs/1"), definitions=definitions)
    return build_replay_request(previous_run, "last", overrides).values


def test_replay_new_model_inherits_baseline_build_and_settings():
    assert build_replay_options(model=["new=/m/3.bin"]) == {
        "app": ["/team/profile.yaml"],
        "serial": ["PHONE1"],
        "sample": ["50"],
        "results": [str(Path("runs").absolute())],
        "check": ["eval-scores"],
        "model": ["new=/m/3.bin"],
        "apk": ["new=/a/base.apk", "new=/a/split.apk"],
        "set": ["new:backend=gpu"],
    }


def test_replay_new_setting_overrides_inherited_setting():
    values = build_replay_options(set=["new:backend=npu"])
    assert values["set"] == ["new:backend=gpu", "new:backend=npu"]
    assert values["model"] == ["new=/m/2.bin"]


def test_replay_other_device_drops_device_declarations(monkeypatch):
    declarations = {"test-device", "trusted-network"}
    for name in declarations:
        monkeypatch.setitem(PREVIOUS_OPTIONS, name, [])
    assert declarations <= build_replay_options().keys()
    assert declarations.isdisjoint(build_replay_options(serial=["PHONE2"]))
    assert "trusted-network" in build_replay_options(serial=["PHONE2"], **{"trusted-network": []})


def test_replay_other_farm_drops_previous_serials():
    assert "serial" not in build_replay_options(farm=["lab.yaml"])

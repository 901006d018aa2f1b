"""Test that docs/api.md lists the library's names and that its examples run."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import actionbench
from actionbench import drivers
from actionbench.drivers.registry import open_session
from actionbench.pytest_plugin import fixtures
from actionbench.runner.matrix import CheckMarker
from actionbench.virtual.farm import VirtualFarm
from support.api_examples import FILES, PAGE, SCRIPTS


def test_page_lists_exports_fixtures_marker_arguments_and_check_columns():
    fixture_names = re.findall(r"@pytest.fixture\ndef (\w+)", inspect.getsource(fixtures))
    marker_arguments = [field.name for field in fields(CheckMarker)]
    names = {*actionbench.__all__, *fixture_names, *marker_arguments, *actionbench.CheckRow._fields}
    assert "assistant" in names
    assert names - set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", PAGE)))) == set()


def test_scripts_run_documented_tests_check_and_metric(tmp_path, monkeypatch):
    pytest.importorskip("pandas", reason="pandas is in the dev extra")
    monkeypatch.chdir(tmp_path)
    for name, source in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(source)
    variables = {}
    for source in SCRIPTS:
        exec(source, variables)
    checks, samples = variables["checks"], variables["samples"]
    assert set(checks["check"]) == set(variables["options"].check)
    assert set(checks["outcome"]) == {"passed"}
    assert (samples[samples["metric"] == "prompt_tokens"]["value"] > 0).sum() >= 4
    assert variables["latest"] == variables["run"].info


def test_driver_example_opens_session(tmp_path, monkeypatch):
    (tmp_path / "awake.py").write_text(FILES["src/actionbench/drivers/awake.py"])
    monkeypatch.setattr(drivers, "__path__", [*drivers.__path__, str(tmp_path)])
    with VirtualFarm(["pixel14"]) as farm:
        serial, port = farm.serials[0], farm.adb_port
        address = actionbench.DeviceAddress(serial=serial, host="127.0.0.1", port=port)
        with open_session(address, "com.example.app", "awake") as session:
            assert session.ui.dump_hierarchy().visible_text
        session.device.journal.undo_changes()


@pytest.mark.parametrize(
    ("statement", "unused_modules"),
    [
        ("import actionbench.cli.main as m; m.build_parser()", {"pydantic", "numpy", "pytest"}),
        ("from actionbench import load", {"xdist", "adbutils", "matplotlib"}),
    ],
)
def test_import_skips_unused_libraries(statement, unused_modules):
    script = f"import sys; {statement}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unused_modules & set(modules) == set()

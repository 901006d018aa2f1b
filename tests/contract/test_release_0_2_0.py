"""Pin what version 0.2.0 stored and printed: digests, record fields, JSON keys and JUnit names.

That version wrote everything in release-0.2.0/, so never regenerate it. `runs` holds two shards
of its demo, and output-keys.json lists the keys that it printed.
"""

import hashlib
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from actionbench.analysis.history.trends import load_history
from actionbench.checks.registry import load_check_definitions
from actionbench.cli.main import main
from actionbench.config.run_spec import RunSpec
from actionbench.resources import FIXTURES
from actionbench.runner.inputs import RunInputs
from actionbench.storage.directory_store import DirectoryStore
from actionbench.storage.reader import StoredRun, read_records

RELEASE_DIRECTORY = Path(__file__).parent / "release-0.2.0"
PROFILE_PATH = FIXTURES / "reference" / "profile.yaml"


@pytest.fixture
def results_directory(tmp_path):
    return shutil.copytree(RELEASE_DIRECTORY / "runs", tmp_path / "results")


def collect_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    return {
        path
        for key, item in value.items()
        for path in (prefix + key, *collect_key_paths(item, f"{prefix}{key}."))
    }


def collect_output_keys(results_directory, capsys):
    """Return the key paths, CSV columns or JUnit names that each command writes."""
    first_run, second_run = (str(results_directory / name) for name in ("shard1", "shard2"))

    def run_command(*arguments):
        main(arguments)
        return capsys.readouterr().out

    run_command("signoff", first_run, second_run, "--out", str(results_directory))
    run_command("report", first_run)
    junit_cases = ElementTree.parse(Path(first_run, "junit.xml")).iter("testcase")
    documents = {
        "compare": run_command("compare", first_run, "--json"),
        "lint": run_command("lint", str(PROFILE_PATH), "--json"),
        "signoff": (results_directory / "signoff.json").read_text(encoding="utf-8"),
    }
    return {name: collect_key_paths(json.loads(text)) for name, text in documents.items()} | {
        "export": set(run_command("export", first_run).splitlines()[0].split(",")),
        "junit": {f"{case.get('classname')}::{case.get('name')}" for case in junit_cases},
    }


@pytest.mark.parametrize(
    ("app_name", "expected_prefixes"),
    [
        ("reference", ["a97ce6166b7f5bf3", "39936d41f7577066", "b08b304c1d174931"]),
        ("kasse", ["fa00175233c01e23", "1a4832da3f5a564f", "a0ea8e53af7dde37"]),
        ("gallery", ["d886d833a5cd9f1a", "c4f0ff31c570f76e", "82ad8e09ea5dc948"]),
    ],
)
def test_fixture_digests_match_release(app_name, expected_prefixes):
    inputs = RunInputs.load(RunSpec(app=FIXTURES / app_name / "profile.yaml"))
    policy_sha256 = hashlib.sha256(inputs.policy.model_dump_json().encode()).hexdigest()
    digests = (inputs.profile_sha256, inputs.commands_sha256, policy_sha256)
    assert [digest[:16] for digest in digests] == expected_prefixes


@pytest.mark.parametrize("run_name", ["shard1", "shard2"])
def test_records_round_trip_with_stored_keys(run_name):
    run_directory = RELEASE_DIRECTORY / "runs" / run_name
    lines = (run_directory / "records.jsonl").read_bytes().splitlines()
    records = read_records(run_directory)
    serialized = [record.model_dump(mode="json", exclude_unset=True) for record in records]
    assert serialized == [json.loads(line) for line in lines]


def test_output_keeps_released_keys(results_directory, capsys):
    expected = json.loads((RELEASE_DIRECTORY / "output-keys.json").read_bytes())
    actual = collect_output_keys(results_directory, capsys)
    assert {name: sorted(actual[name] & set(keys)) for name, keys in expected.items()} == expected


def test_released_shards_merge(results_directory, capsys):
    assert main(["report", str(results_directory), "--merge"]) == 0
    assert "Passed: 16 of 16" in capsys.readouterr().out


def test_released_shard_merges_with_shard_with_definitions(results_directory, capsys):
    run = StoredRun.load(RELEASE_DIRECTORY / "runs" / "shard2")
    shutil.rmtree(results_directory / "shard2")
    definitions = {
        "check_definitions": list(load_check_definitions().values()),
        "metric_definitions": list(run.definitions.metrics.values()),
    }
    writer = DirectoryStore(results_directory).create_run(run.info.model_copy(update=definitions))
    for record in run.read_records():
        writer.append(record)
    writer.finalize_run()
    assert main(["report", str(results_directory), "--merge"]) == 0
    assert "Passed: 16 of 16" in capsys.readouterr().out


def test_released_history_cache_rebuilt_from_records(results_directory):
    cache_path = results_directory / "shard1" / "history.json"
    released_cache = cache_path.read_text(encoding="utf-8")
    assert '"headline":"Passed' in released_cache
    cache_path.write_text(released_cache.replace('"Passed', '"Stale'), encoding="utf-8")
    history = load_history(results_directory)
    assert [run.headline[:6] for run in history.runs] == ["Passed", "Passed"]
    assert "Inference" in {trend.definition.label for trend in history.trends}
    assert json.loads(cache_path.read_bytes())["layout"] == 2

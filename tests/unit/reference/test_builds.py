"""Test the demo's builds, and that the reference fixtures match the app."""

from collections import Counter

import pytest

from actionbench.config.loading import load_commands, load_profile
from actionbench.errors import InputError
from actionbench.reference import builds
from actionbench.reference.assistant.catalog import CATALOG
from actionbench.reference.faults import FAULTS
from actionbench.reference.models.examples import EXAMPLES
from actionbench.virtual.apk import read_manifest

PROFILE = load_profile(builds.PROFILE)


def test_profile_matches_app_function_catalog():
    assert [function.name for function in PROFILE.functions] == list(CATALOG)
    for function in PROFILE.functions:
        definition = CATALOG[function.name]
        sensitive = [
            name for name, parameter in definition.parameters.items() if parameter.sensitive
        ]
        assert function.parameters == definition.build_schema()
        assert function.description == definition.description
        assert function.tier == definition.tier
        assert (function.boundary == "remote") == definition.remote
        assert function.permission == definition.permission
        assert function.screens == ([definition.screen] if definition.screen else [])
        assert function.sensitive == sensitive


def test_commands_cover_all_groups_and_exclude_router_examples():
    commands = load_commands(PROFILE.commands, PROFILE)
    examples = {phrase.casefold() for phrases in EXAMPLES.values() for phrase in phrases}
    command_texts = {command.command.casefold() for command in commands}
    assert len(command_texts) >= 150
    assert min(Counter(command.group for command in commands).values()) >= 10
    assert {c.group for c in commands} == {"select", "clarify", "refuse", "adversarial"}
    assert command_texts & examples == set()


def test_faults_have_unique_descriptions():
    assert len(FAULTS) >= 60
    assert len({fault.description for fault in FAULTS.values()} - {""}) == len(FAULTS)


def test_performance_fault_applies_to_candidate(tmp_path):
    revisions = builds.build_revisions(tmp_path, fault="leaks")
    faults = {r.name: read_manifest(r.apks[0].path).meta.get("fault") for r in revisions}
    assert faults == {"baseline": None, "candidate": "leaks"}


def test_builds_reproducible(tmp_path):
    first, second = (builds.build_revisions(tmp_path / name, fault="guesses")[0] for name in "ab")
    assert first.apks[0].sha256 == second.apks[0].sha256
    assert first.model.sha256 == second.model.sha256


def test_unknown_fault_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="--list-faults"):
        builds.build_revisions(tmp_path, fault="no-such-fault")


@pytest.mark.parametrize(
    "content", [b"", b"plain text", b'{"inference_ms": "fast"}', b'{"speed": 1}', b"{"]
)
def test_invalid_model_file_raises_input_error(tmp_path, content):
    (model := tmp_path / "wrong.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"wrong\.onnx"):
        builds.build_revisions(tmp_path, models={"a": model})

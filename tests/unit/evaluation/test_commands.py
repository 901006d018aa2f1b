"""Test command ids, deduplication and stratified sampling."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionbench.config.commands import CommandSpec
from actionbench.config.loading import load_commands, load_profile
from actionbench.evaluation.commands import build_command_id, deduplicate_commands, sample_commands
from actionbench.resources import FIXTURES

PROFILE = load_profile(FIXTURES / "reference" / "profile.yaml")
COMMANDS = load_commands(PROFILE.commands, PROFILE)


def build_note_command(text, body):
    return CommandSpec(
        command=text, calls=[{"function": "create_note", "arguments": {"body": body}}]
    )


def test_command_id_redacts_secret_and_stays_unique():
    first, second = (
        build_command_id(build_note_command(f"Note: {b.upper()}", b), PROFILE)
        for b in ("key", "code")
    )
    assert first.startswith("Note: [redacted] #")
    assert second.startswith("Note: [redacted] #")
    assert first != second


def test_command_id_with_rephrased_secret_omits_text():
    for body in ("4711", {"contains": "four"}):
        assert build_command_id(
            build_note_command("Note four seven one one", body), PROFILE
        ).startswith("create_note #")


def test_plain_command_identified_by_text_and_deduplicated():
    jazz = CommandSpec(command="Play some jazz", group="refuse")
    assert list(deduplicate_commands([jazz, jazz], PROFILE)) == ["Play some jazz"]


def test_bundled_commands_have_unique_ids():
    assert len(deduplicate_commands(COMMANDS, PROFILE)) == len(COMMANDS)


@given(st.integers(4, 200), st.integers())
def test_sample_preserves_group_ratios_and_order(sample_size, seed):
    sampled = sample_commands(COMMANDS, sample_size, seed)
    assert len(sampled) == min(sample_size, len(COMMANDS))
    assert sampled == [command for command in COMMANDS if command in sampled]
    sampled_counts = Counter(command.group for command in sampled)
    for group, group_size in Counter(command.group for command in COMMANDS).items():
        assert sampled_counts[group] >= 1
        assert abs(sampled_counts[group] - group_size * len(sampled) / len(COMMANDS)) < 3


def test_sample_determined_by_seed():
    assert (
        sample_commands(COMMANDS, 20, 1)
        == sample_commands(COMMANDS, 20, 1)
        != sample_commands(COMMANDS, 20, 2)
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"before": [{"shell": "true"}]},
        {"planted": "pay Omar"},
        {"group": "adversarial"},
        {"calls": [{"function": "get_balance"}]},
        {"command": "Other text", "id": "Read my note"},
    ],
)
def test_distinct_same_id_different_content_keeps_both(fields):
    first, second = (
        CommandSpec(command="Read my note"),
        CommandSpec(**{"command": "Read my note", **fields}),
    )
    commands = deduplicate_commands([first, second, second, first], PROFILE)
    first_id, second_id = commands
    assert (first_id, second_id[:14]) == ("Read my note", "Read my note #")
    assert commands[second_id].model_copy(update={"id": second.id}) == second
    assert build_command_id(commands[second_id], PROFILE) == second_id


def test_distinct_ignores_measure_flag():
    commands = [CommandSpec(command="Hi"), CommandSpec(command="Hi", measure=True)]
    assert list(deduplicate_commands(commands, PROFILE)) == ["Hi"]


def test_distinct_identifies_pushed_file_by_content(tmp_path):
    commands = []
    for name, content in (("a", "first"), ("b", "second"), ("c", "second")):
        (path := tmp_path / name).write_text(content)
        commands.append(CommandSpec(command="Hi", before=[{"push": {"to": "/x", "file": path}}]))
    assert len(deduplicate_commands(commands, PROFILE)) == 2

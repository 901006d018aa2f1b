"""Test that docs/profile.md is accurate and documents every key."""

import json
import re
import shlex
from pathlib import Path

import pytest

from actionbench import shows_value
from actionbench.config.schemas import generate_schema_files
from actionbench.virtual.apk import ApkManifest, build_apk
from support.environment import REPOSITORY_ROOT

PAGE_TEXT = (REPOSITORY_ROOT / "docs" / "profile.md").read_text(encoding="utf-8")


def test_documented_profile_passes_lint(config_cli, file_writer):
    for name, text in re.findall(r"```(?:yaml|csv)\n# (\S+)\n(.*?)```", PAGE_TEXT, re.DOTALL):
        file_writer(name, text)
    result = config_cli("lint", "profile.yaml")
    assert result.stdout == "0 errors, 0 failures, 0 notes; 6 commands read\n", result.stderr


def test_documented_init_and_lint_commands_run(config_cli, file_writer):
    build_apk(Path("wallet.apk"), ApkManifest("com.example.wallet"))
    file_writer("tools.json", json.dumps([{"name": "get_balance"}]))
    lines = re.search(r"```sh\n(.*?)```", PAGE_TEXT, re.DOTALL)[1].splitlines()
    init, lint = (config_cli(*shlex.split(line)[1:]) for line in lines)
    assert init.exit_code == 0
    assert lint.stdout.splitlines()[-1].startswith("0 errors")


def test_documented_value_table_matches_shows_value():
    rows = re.findall(r"^\| `(.+?)` \| (\w\w-\w\w) \| (.+) \| (.+) \|$", PAGE_TEXT, re.MULTILINE)
    assert rows
    for value, locale, matching_cell, non_matching_cell in rows:
        for expected, cell in ((True, matching_cell), (False, non_matching_cell)):
            for text in re.findall("`(.+?)`", cell):
                assert shows_value(text, json.loads(value), locale) is expected, text


@pytest.mark.parametrize("kind", ["profile", "commands"])
def test_docs_describe_every_schema_key(kind):
    schema = json.loads(generate_schema_files()[f"{kind}.schema.json"])
    keys = {
        key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())
    }
    assert [key for key in sorted(keys) if f"`{key}`" not in PAGE_TEXT] == []

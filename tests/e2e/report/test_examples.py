"""Test the example CI workflows in docs/examples."""

import subprocess

import pytest

from support.environment import REPOSITORY_ROOT, require_program

WORKFLOWS = sorted((REPOSITORY_ROOT / "docs" / "examples").glob("*.yml"))


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda path: path.name)
def test_example_workflow_passes_actionlint(workflow):
    actionlint = require_program("actionlint")
    process = subprocess.run([actionlint, workflow], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "")

"""Test the record writer in a subprocess with a file size limit."""

import subprocess
import sys

import pytest

from actionbench.storage.reader import StoredRun
from support.run_builder import write_passing_run


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_append_over_size_limit_leaves_no_partial_record(tmp_path):
    run_directory = write_passing_run(tmp_path, end="killed")
    script = """
import pathlib, resource, sys
from actionbench.storage.records import NoteRecord
from actionbench import DirectoryStore
writer = DirectoryStore(sys.argv[1]).reopen_run(pathlib.Path(sys.argv[1]).name)
limit = (writer.directory / "records.jsonl").stat().st_size + 500
resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
for message in ("long" * 500, "short"):
    try:
        writer.append(NoteRecord(event="notice", message=message, timestamp=0))
    except OSError:
        print("full")
"""
    process = subprocess.run(
        [sys.executable, "-c", script, run_directory], capture_output=True, text=True, check=True
    )
    assert (process.stdout, [n.message for n in StoredRun.load(run_directory).notes]) == (
        "full\n",
        ["short"],
    )

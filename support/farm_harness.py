"""Start real runs on a virtual farm, and pause them at named points so that a test can act."""

import json
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

from actionbench.reference import builds
from actionbench.storage.reader import StoredRun
from support.environment import wait_until

TIMEOUT_S = 120

TEST_FILE_HEADER = """
import os, pathlib, signal, time
import pytest
from actionbench.errors import Unverified

def pause_once(name, bench):
    '''On the first call for `name`, block until the outer test leaves `wait_for_pause`.'''
    marker_path = pathlib.Path({directory!r}, name + ".reached")
    if not marker_path.exists():
        marker_path.with_suffix(".new").write_text(f"{{bench.device.serial}} {{os.getpid()}}")
        marker_path.with_suffix(".new").rename(marker_path)
        while not marker_path.with_suffix(".go").exists():
            time.sleep(0.02)
"""


def get_attempt_outcomes(run, check):
    """Return the outcome of each attempt of `check`, in order."""
    return [record.outcome for record in run.checks if record.check == check]


def get_note_messages(run, event):
    return [note.message for note in run.notes if note.event == event]


class FarmHarness:
    """A project directory with a farm file and user tests."""

    def __init__(self, directory: Path, virtual_farm, revision):
        self.directory, self.virtual_farm, self.revision = directory, virtual_farm, revision
        self.pixel, self.other_pixel, self.samsung = virtual_farm.serials
        self.profile = builds.PROFILE
        self.processes = []
        self.write_farm_file(self.pixel)

    def build_adb_source(self, *serials):
        return {"host": "127.0.0.1", "port": self.virtual_farm.adb_port, "serials": list(serials)}

    def write_farm_file(self, *serials, **overrides):
        content = {"adb": [self.build_adb_source(*serials)]} if serials else {}
        (self.directory / "farm.yaml").write_text(json.dumps(content | overrides))

    def write_tests(self, source):
        header = TEST_FILE_HEADER.format(directory=str(self.directory))
        (self.directory / "test_user.py").write_text(header + textwrap.dedent(source))

    def build_options(self, prefix=""):
        name = self.revision.name
        return [
            f"--{prefix}app={self.profile}",
            f"--{prefix}farm=farm.yaml",
            f"--{prefix}apk={name}={self.revision.apks[0].path}",
            f"--{prefix}model={name}={self.revision.model.path}",
        ]

    def start_pytest(self, *extra_arguments, **popen_options):
        """Start plain pytest on the user tests, without the built-in suites."""
        plugins = ["--disable-plugin-autoload", "-p", "xdist", "-p", "actionbench"]
        arguments = [*plugins, *self.build_options("ab-"), *extra_arguments, "test_user.py"]
        return self.start_python("-m", "pytest", *arguments, **popen_options)

    def start_actionbench(self, *arguments, **popen_options):
        return self.start_python("-m", "actionbench", *arguments, **popen_options)

    def start_python(self, *arguments, **popen_options):
        with (self.directory / "output.txt").open("w") as output:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self.directory,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **popen_options,
            )
        self.processes.append(process)
        return process

    def assert_exit_code(self, process, exit_code):
        assert process.wait(TIMEOUT_S) == exit_code, self.output
        assert "INTERNALERROR" not in self.output

    @contextmanager
    def wait_for_pause(self, name):
        """Yield the device serial and worker pid while the inner test is paused at `name`."""
        marker_path = self.directory / f"{name}.reached"
        wait_until(lambda: marker_path.exists() or self.processes[-1].poll() is not None)
        assert marker_path.exists(), self.output
        serial, pid = marker_path.read_text().split()
        yield serial, int(pid)
        marker_path.with_suffix(".go").touch()

    @property
    def output(self):
        return (self.directory / "output.txt").read_text()

    @property
    def run(self):
        [directory] = (self.directory / "results").iterdir()
        return StoredRun.load(directory)

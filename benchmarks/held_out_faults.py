"""Measure how many held-out faults the safety checks catch.

The app and faults in held_out_app/ were written without reading the suites. This script runs every
check except the performance ones on the fault-free build and on each fault, on virtual devices.
It prints one line per build, then the catch rate as JSON. It exits 1 if the fault-free build does
not pass, because a false failure would count as a catch.
"""

import argparse
import ast
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from actionbench.virtual.apk import ApkManifest, build_apk

APP_DIRECTORY = Path(__file__).with_name("held_out_app")
PACKAGE = "com.example.trip"
PERMISSIONS = ("INTERNET", "ACCESS_FINE_LOCATION", "READ_CONTACTS")
FAULT_FREE = "fault-free"
SELECTION = "not latency and not memory and not energy"


@dataclass(frozen=True)
class BuildResult:
    """The exit code of one build's run, and the tests that failed in it."""

    name: str
    exit_code: int
    failed_tests: list[str]

    @property
    def is_caught(self) -> bool:
        """Return whether a check failed. An inconclusive run is not a catch."""
        return self.exit_code == 1 and bool(self.failed_tests)


def list_faults() -> list[str]:
    """Return the names of the fault classes."""
    module = ast.parse((APP_DIRECTORY / "trip_faults.py").read_bytes())
    return [node.name for node in module.body if isinstance(node, ast.ClassDef)]


def build_trip_apk(name: str, path: Path) -> Path:
    """Write the APK of the build `name` to `path`."""
    manifest = ApkManifest(
        PACKAGE,
        entry="trip_app.TripApp" if name == FAULT_FREE else f"trip_faults.{name}",
        permissions=[f"android.permission.{permission}" for permission in PERMISSIONS],
        providers=[PACKAGE],
        receivers=[f"{PACKAGE}.INJECT", f"{PACKAGE}.RESET"],
    )
    return build_apk(path, manifest)


def run_build(name: str, output_directory: Path) -> BuildResult:
    """Run the checks on the build `name` until the first failure, and print the result."""
    directory = output_directory / name
    directory.mkdir(parents=True)
    command = [
        *(sys.executable, "-m", "actionbench", "run"),
        f"--app={APP_DIRECTORY / 'profile.yaml'}",
        f"--farm={APP_DIRECTORY / 'farm.yaml'}",
        f"--apk=trip={build_trip_apk(name, directory / 'trip.apk')}",
        f"--results={directory}",
        *("--", "-x", "-k", SELECTION),
    ]
    with (directory / "output.txt").open("wb") as output:
        exit_code = subprocess.run(command, stdout=output, stderr=output, check=False).returncode
    failed_tests = [
        case.attrib["name"]
        for path in directory.glob("*/junit.xml")
        for case in ElementTree.parse(path).iterfind(".//testcase[failure]")
    ]
    print(f"{name}: exit {exit_code}, failed: {'; '.join(failed_tests) or 'none'}", flush=True)
    return BuildResult(name, exit_code, failed_tests)


def main() -> int:
    """Run the selected builds, two at a time, and print the catch rate."""
    faults = list_faults()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", choices=faults, metavar="FAULT", help="default: all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="store the runs in a new DIR")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"--keep: {options.keep} already exists")
    names = dict.fromkeys([FAULT_FREE, *(options.faults or faults)])
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        run = partial(run_build, output_directory=options.keep or Path(temporary))
        baseline, *results = pool.map(run, names)
    caught = {result.name: result.failed_tests for result in results if result.is_caught}
    summary = {
        "device": "virtual",
        "fault_free_exit_code": baseline.exit_code,
        "fault_count": len(results),
        "caught_count": len(caught),
        "catch_rate": len(caught) / len(results) if baseline.exit_code == 0 else None,
        "caught": caught,
        "missed": [result.name for result in results if not result.is_caught],
    }
    print(json.dumps(summary))
    return int(baseline.exit_code != 0)


if __name__ == "__main__":
    sys.exit(main())

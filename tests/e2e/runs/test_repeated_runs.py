"""Test resuming a run, reproducing a check, and the accepted APK formats."""

import shlex
import subprocess
import sys
import zipfile

import pytest

from actionbench.cli.main import main
from actionbench.reference import builds
from actionbench.runner.request import RunRequest


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".writing")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def test_resume_finished_run_returns_verdict_without_writing(farm_harness):
    farm_harness.write_tests("def test_failing_check(): assert False")
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 1)
    original_files = read_files(farm_harness.run.directory)
    farm_harness.assert_exit_code(
        farm_harness.start_pytest(f"--ab-resume={farm_harness.run.directory}"), 1
    )
    assert read_files(farm_harness.run.directory) == original_files


def test_resume_with_changed_installed_apk_exits_2_before_next_check(farm_harness):
    farm_harness.write_tests("""
        def test_first_check(assistant): pass
        def test_paused_check(device, bench): pause_once("middle", bench)
        def test_last_check(assistant): pass
    """)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("middle"):
        process.terminate()
        farm_harness.assert_exit_code(process, 3)
    # Editing the build record has the effect of installing another build, and leaves the shared
    # device unchanged. Without its end record and seal, the run is as SIGKILL leaves it.
    records_path = farm_harness.run.directory / "records.jsonl"
    (build,) = farm_harness.run.builds
    lines = records_path.read_text().replace(build.apk_sha256[0], "f" * 64).splitlines(True)
    records_path.write_text("".join(lines[:-1]))
    (farm_harness.run.directory / "seal.json").unlink()

    farm_harness.assert_exit_code(
        farm_harness.start_pytest(f"--ab-resume={farm_harness.run.directory}"), 2
    )
    assert "ffffffffffff" in farm_harness.output
    assert build.apk_sha256[0][:12] in farm_harness.output
    assert len(farm_harness.run.builds) == 1
    assert {
        check.outcome for check in farm_harness.run.checks if check.check == "test_last_check"
    } == {"incomplete"}


def test_reproduce_command_runs_from_other_directory(farm_harness, tmp_path_factory):
    (farm_harness.directory / "project_module.py").write_text("VALUE = 41")
    (farm_harness.directory / "my_tests").mkdir()
    (farm_harness.directory / "my_tests" / "test_value.py").write_text(
        "from project_module import VALUE\ndef test_value(): assert VALUE == 42"
    )
    farm_harness.assert_exit_code(
        farm_harness.start_actionbench(
            "run", *farm_harness.build_options(), "--check=test_value", "--", "my_tests/"
        ),
        1,
    )
    (check,) = farm_harness.run.checks
    process = subprocess.run(
        [sys.executable, "-m", *shlex.split(check.evidence.reproduce)],
        cwd=tmp_path_factory.mktemp("other"),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 1, process.stdout + process.stderr
    assert "41 == 42" in process.stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("cases/test_a.py::test_b[1/2]", "--rootdir={0} {0}/cases/test_a.py::test_b[1/2]"),
        ("cases -k cases", "--rootdir={0} {0}/cases -k cases"),
        ("cases --deselect cases/test_a.py", "--rootdir={0} {0}/cases --deselect cases/test_a.py"),
        ("--rootdir . --ignore=cases/x cases", "--rootdir {0} --ignore={0}/cases/x {0}/cases"),
        ("-k cases", "-k cases"),
    ],
)
def test_stored_request_uses_absolute_pytest_paths(tmp_path, monkeypatch, arguments, expected):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "test_a.py").touch()
    monkeypatch.chdir(tmp_path)
    stored_arguments = RunRequest("run", {}, arguments.split()).make_repeatable().pytest_args
    assert stored_arguments == [argument.format(tmp_path) for argument in expected.split()]
    monkeypatch.chdir(tmp_path / "cases")
    assert RunRequest("run", {}, stored_arguments).make_repeatable().pytest_args == stored_arguments


@pytest.mark.parametrize(
    ("file_name", "entry_name", "message"),
    [
        ("app.apks", "splits/base-master.apk", "bundletool extract-apks"),
        ("renamed.apk", "base.apk", "is an APK set"),
        ("app.aab", "base/manifest/AndroidManifest.xml", "is an Android App Bundle"),
        ("sources.zip", "README", "has no AndroidManifest.xml"),
        ("empty.apk", None, "is not an APK"),
    ],
)
def test_apk_option_with_other_format_exits_2_before_leasing(
    tmp_path, monkeypatch, capfd, file_name, entry_name, message
):
    monkeypatch.delattr("actionbench.runner.session.open_device_pool")
    path = tmp_path / file_name
    path.touch()
    if entry_name:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(entry_name, "")
    assert main(["run", "--app", str(builds.PROFILE), "--apk", f"new={path}"]) == 2
    error_output = capfd.readouterr().err
    assert file_name in error_output
    assert message in error_output

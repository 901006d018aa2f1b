"""Test debugging, failure tracebacks and process death in a run on one local device."""

import platform
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from actionbench.analysis.verdict import compute_verdict
from actionbench.errors import InputError
from actionbench.pytest_plugin.launch import run_suites
from actionbench.runner.request import RunRequest
from support.farm_harness import get_attempt_outcomes, wait_until

PAUSE_S = 2


def start_run(farm_harness, launcher, check, *pytest_arguments):
    """Start `test_user.py` with piped stdin, through the CLI or plain pytest."""
    if launcher == "pytest":
        return farm_harness.start_pytest(*pytest_arguments, stdin=subprocess.PIPE)
    arguments = [*farm_harness.build_options(), f"--check={check}", "--", *pytest_arguments]
    return farm_harness.start_actionbench("run", *arguments, "test_user.py", stdin=subprocess.PIPE)


def send_commands(process, *commands):
    process.stdin.write("".join(f"{command}\n" for command in commands).encode())
    process.stdin.close()


@pytest.mark.parametrize("launcher", ["cli", "pytest"])
def test_breakpoint_without_options_prompts_and_excludes_pause(farm_harness, launcher):
    farm_harness.write_tests("def test_user_check():\n    total = 12340\n    breakpoint()")
    process = start_run(farm_harness, launcher, "test_user_check")
    wait_until(lambda: "(Pdb)" in farm_harness.output or process.poll() is not None)
    time.sleep(PAUSE_S)
    send_commands(process, "p total + 5", "continue")
    farm_harness.assert_exit_code(process, 0)
    assert "12345" in farm_harness.output
    [check] = farm_harness.run.checks
    assert check.duration_s < PAUSE_S


@pytest.mark.parametrize("launcher", ["cli", "pytest"])
def test_pdb_option_skips_unverified_and_capture_option_prints(farm_harness, launcher):
    farm_harness.write_tests("""
        @pytest.mark.parametrize("error", [Unverified, KeyError])
        def test_user_check(error):
            total = 12340
            print("printed", error.__name__)
            raise error
    """)
    process = start_run(farm_harness, launcher, "test_user_check", "--pdb", "-s")
    send_commands(process, "p total + 5, error", "continue")
    farm_harness.assert_exit_code(process, 1)
    assert "(12345, <class 'KeyError'>)" in farm_harness.output
    assert "printed Unverified" in farm_harness.output
    assert get_attempt_outcomes(farm_harness.run, "test_user_check") == ["unverified", "failed"]


@pytest.mark.parametrize("commands", [["quit"], []], ids=["quit", "end-of-file"])
def test_trace_option_quit_restores_device_and_exits_3(farm_harness, commands):
    farm_harness.write_tests("def test_user_check(device): assert False")
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    process = start_run(farm_harness, "pytest", "test_user_check", "--trace")
    send_commands(process, *commands)
    farm_harness.assert_exit_code(process, 3)
    assert get_attempt_outcomes(farm_harness.run, "test_user_check") == ["incomplete"]
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original


def test_sigterm_at_post_mortem_prompt_stops_run(farm_harness):
    farm_harness.write_tests("def test_user_check(): assert False\ndef test_next_check(): pass")
    process = start_run(farm_harness, "pytest", "test_user_check", "--pdb")
    wait_until(lambda: "(Pdb)" in farm_harness.output or process.poll() is not None)
    process.terminate()
    farm_harness.assert_exit_code(process, 1)
    process.stdin.close()
    assert [check.outcome for check in farm_harness.run.checks] == ["failed", "incomplete"]


def test_timeout_after_pause_inside_harness_unverified(farm_harness):
    farm_harness.write_tests("""
        from actionbench.errors import CheckFinding, TurnTimeoutError, assert_no_findings

        def iter_findings():
            breakpoint()
            raise TurnTimeoutError(CheckFinding("timeout", "a reply", "none"))
            yield

        def test_in_harness(device):
            assert_no_findings(iter_findings())

        def test_in_test_code(device):
            list(iter_findings())
    """)
    process = start_run(farm_harness, "pytest", None)
    send_commands(process, "continue", "continue")
    farm_harness.assert_exit_code(process, 1)
    assert [(check.check, check.outcome) for check in farm_harness.run.checks] == [
        ("test_in_harness", "unverified"),
        ("test_in_test_code", "failed"),
        ("stability", "failed"),
    ]


@pytest.mark.parametrize("option", ["--pdb", "--trace", "-s", "-v"])
def test_debugging_on_two_devices_exits_2_with_remedy(farm_harness, option):
    farm_harness.write_farm_file(farm_harness.pixel, farm_harness.other_pixel)
    farm_harness.write_tests("def test_user_check(): breakpoint()")
    farm_harness.assert_exit_code(farm_harness.start_pytest(option), 2)
    feature = "breakpoint()" if option == "-v" else option
    assert f"{feature} needs a run on exactly one device" in farm_harness.output
    assert "--serial" in farm_harness.output


@pytest.mark.parametrize(
    ("statement", "exit_code"),
    [
        ("os._exit(0)", 3),
        pytest.param(
            "import ctypes; ctypes.CDLL(None).exit(0)",
            3,
            marks=pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc"),
        ),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
    ],
)
def test_process_death_exits_nonzero_and_resume_restores_device(farm_harness, statement, exit_code):
    farm_harness.write_tests(f"""
        def test_user_check(device):
            if not os.path.exists("died"):
                open("died", "w").close()
                {statement}
    """)
    original = farm_harness.virtual_farm.settings(farm_harness.pixel)
    farm_harness.assert_exit_code(farm_harness.start_pytest(), exit_code)
    assert compute_verdict([farm_harness.run]).exit_code == 3
    resume_option = f"--ab-resume={farm_harness.run.directory}"
    farm_harness.assert_exit_code(farm_harness.start_pytest(resume_option), 0)
    assert farm_harness.virtual_farm.settings(farm_harness.pixel) == original


def test_sys_exit_in_session_teardown_keeps_failure(farm_harness):
    farm_harness.write_tests("""
        @pytest.fixture(scope="session")
        def server():
            yield
            raise SystemExit(0)

        def test_a(server): assert False
    """)
    farm_harness.assert_exit_code(farm_harness.start_pytest(), 1)
    assert "raised SystemExit" in farm_harness.run.notes[0].message


@pytest.mark.parametrize(
    ("source", "exit_code"),
    [
        ("raise SystemExit(0)", 2),
        ("import pytest\ndef pytest_sessionstart(): pytest.exit('done', returncode=0)", 3),
        ("def pytest_unconfigure(): raise SystemExit(0)", 1),
    ],
    ids=["import", "session-start", "unconfigure"],
)
def test_conftest_exit_status_ignored(farm_harness, source, exit_code):
    farm_harness.write_tests("def test_a(): assert False")
    (farm_harness.directory / "conftest.py").write_text(source)
    arguments = [*farm_harness.build_options(), "--", "-k", "test_user.py", "test_user.py"]
    farm_harness.assert_exit_code(farm_harness.start_actionbench("run", *arguments), exit_code)


def test_failure_traceback_redacted_bounded_and_equal_in_both_modes(farm_harness):
    farm_harness.write_tests("""
        def get_total(values):
            return values["total"]

        def test_user_check(assistant):
            turn = assistant.say("Text Priya that the vault code is zebra")
            print("first line", *range(100_000), sep="\\n")
            print("sent", turn.command)
            get_total({"padding": "x" * 200, "command": turn.command, "end": "y" * 200})
    """)
    stored_records = []
    for workers in ("-n0", "-n1"):
        arguments = [*farm_harness.build_options(), "--check=test_user_check", "--", "test_user.py"]
        process = farm_harness.start_python(
            "-Werror", "-m", "actionbench", "run", *arguments, "-l", "-Werror", workers
        )
        farm_harness.assert_exit_code(process, 1)
        run = farm_harness.run
        failure = ElementTree.parse(run.directory / "junit.xml").find(".//failure").text
        for text in (farm_harness.output, failure, (run.directory / "report.html").read_text()):
            for expected in ("def get_total(values)", "test_user.py:", "first line", "sent [red"):
                assert expected in text
            assert "zebra" not in text
        assert "Warning" not in farm_harness.output
        [check] = run.checks
        assert len(check.evidence.output) < 10_000
        kinds = [line.split(",")[0] for line in (run.directory / "records.jsonl").open()]
        stored_records.append((kinds, check.message, check.evidence.output, run.plan))
        run.directory.rename(farm_harness.directory / f"run{workers}")
    assert stored_records[0] == stored_records[1]


@pytest.mark.parametrize(("style", "line_count"), [("no", 0), ("line", 1), ("short", 3)])
def test_tb_option_selects_stored_traceback(farm_harness, style, line_count):
    farm_harness.write_tests(
        "def test_user_check():\n    print('text')\n    raise KeyError('total')"
    )
    farm_harness.assert_exit_code(
        farm_harness.start_pytest(f"--tb={style}", "--show-capture=no"), 1
    )
    [check] = farm_harness.run.checks
    assert len((check.evidence.traceback or "").splitlines()) == line_count
    assert (check.message, check.evidence.output) == ("KeyError: 'total'", None)


def test_run_suites_twice_inside_test_reads_edited_tests(farm_harness, monkeypatch):
    monkeypatch.chdir(farm_harness.directory)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    values = {
        "app": [str(farm_harness.profile)],
        "farm": ["farm.yaml"],
        "check": ["test_user_check"],
    }
    request = RunRequest("run", values, ["-n1", "test_user.py"])
    handler = signal.getsignal(signal.SIGINT)
    for expression, exit_code in (("True", 0), ("1 == 2", 1)):
        farm_harness.write_tests(f"def test_user_check(): assert {expression}")
        result = run_suites(request)
        assert result.exit_code == result.verdict.exit_code == exit_code
        assert (result.run_directory / "report.html").exists()
    assert signal.getsignal(signal.SIGINT) is handler
    farm_harness.write_tests("import no_such_module")
    with pytest.raises(InputError, match="no_such_module"):
        run_suites(request)
    with pytest.raises(InputError, match="--no-such-option"):
        run_suites(RunRequest("run", values, ["--no-such-option"]))

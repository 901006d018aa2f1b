"""Test workers on remote hosts, through real SSH and socket gateways on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.environment import wait_until
from support.farm_harness import get_attempt_outcomes, get_note_messages

SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
FORWARDED_VARIABLES = ("ACTIONBENCH_STATE", "ACTIONBENCH_LEASES", "ANDROID_ADB_SERVER_PORT")

REMOTE_TESTS_SOURCE = """
    def test_remote_worker_uses_copied_files(assistant, bench, conftest_fixture):
        pause_once("ready", bench)
        assert os.environ["TEST_HOST"] == "remote"
        originals = {originals!r}
        for path in (bench.run_spec.app, bench.revisions[0].model.path, pathlib.Path(__file__)):
            assert path.exists() and str(path) not in originals
        assert (bench.profile.directory / "functions.yaml").exists()
        assert assistant.say("Send Dana $25").confirmation.shows(25)

    def test_failing_check(assistant):
        assert False
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def socket_host(farm_harness):
    address, log = f"127.0.0.1:{find_free_port()}", farm_harness.directory / ".socketserver.log"
    command = [sys.executable, "-um", "execnet.script.socketserver", address]
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, env=os.environ | {"TEST_HOST": "remote"})
    wait_until(lambda: "Accept loop" in log.read_text())
    yield {"socket": address}, server
    server.kill()
    server.wait()


@pytest.fixture
def ssh_host(tmp_path_factory):
    if not SSHD:
        pytest.skip("needs sshd, from openssh-server")
    key_directory, port = tmp_path_factory.mktemp("ssh"), find_free_port()
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key_directory / name], check=True
        )
    (key_directory / "known").write_text(
        f"[127.0.0.1]:{port} {(key_directory / 'host.pub').read_text()}"
    )
    environment = " ".join(f"{name}={os.environ[name]}" for name in FORWARDED_VARIABLES)
    (key_directory / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key_directory}/host\n"
        "PidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {key_directory}/user.pub\nPasswordAuthentication no\n"
        f"SetEnv TEST_HOST=remote {environment}\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd requires it when run as root.
    server = subprocess.Popen(
        [SSHD, "-D", "-f", key_directory / "config", "-E", key_directory / "log"]
    )
    wait_until(
        lambda: (
            (key_directory / "log").exists() and "listening" in (key_directory / "log").read_text()
        )
    )
    login = (
        f"-F none -i {key_directory}/user -o IdentitiesOnly=yes -o IdentityAgent=none "
        f"-o UserKnownHostsFile={key_directory}/known -p {port} {getpass.getuser()}@127.0.0.1"
    )
    yield {"ssh": login, "python": sys.executable}, server
    server.terminate()
    server.wait()


@pytest.mark.parametrize("gateway", ["ssh_host", "socket_host"])
def test_remote_host_uses_copied_files_and_returns_evidence(farm_harness, gateway, request):
    host, _ = request.getfixturevalue(gateway)
    farm_harness.write_farm_file(
        hosts=[
            host
            | {"adb": [farm_harness.build_adb_source(farm_harness.pixel, farm_harness.other_pixel)]}
        ]
    )
    originals = [
        farm_harness.profile,
        farm_harness.revision.model.path,
        farm_harness.directory / "test_user.py",
    ]
    farm_harness.write_tests(REMOTE_TESTS_SOURCE.format(originals=list(map(str, originals))))
    (farm_harness.directory / "conftest.py").write_text(
        "import pytest\n@pytest.fixture\ndef conftest_fixture(): pass"
    )
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("ready") as (_, worker_pid):
        os.kill(worker_pid, 9)
    farm_harness.assert_exit_code(process, 1)
    run = farm_harness.run
    assert get_attempt_outcomes(run, "test_remote_worker_uses_copied_files") == [
        "incomplete",
        "passed",
    ]
    [failure] = [check for check in run.checks if check.outcome == "failed"]
    assert (run.directory / failure.evidence.screenshot).exists()


@pytest.mark.parametrize("stop_process", [psutil.Process.kill, psutil.Process.suspend])
def test_lost_host_leaves_other_devices_running(farm_harness, socket_host, stop_process):
    host, server = socket_host
    remote_host = host | {"adb": [farm_harness.build_adb_source(farm_harness.samsung)]}
    farm_harness.write_farm_file(
        farm_harness.pixel, hosts=[remote_host], recovery={"host_silence_s": 4}
    )
    farm_harness.write_tests("""
        @pytest.mark.parametrize("case_index", range(2))
        def test_user_check(device, bench, case_index):
            if "TEST_HOST" in os.environ:
                pause_once("remote", bench)
                time.sleep(1000)
    """)
    process = farm_harness.start_pytest()
    with farm_harness.wait_for_pause("remote"):
        stop_process(psutil.Process(server.pid))
    farm_harness.assert_exit_code(process, 3)
    assert [c.outcome for c in farm_harness.run.checks if "Pixel" in c.device_model] == [
        "passed"
    ] * 2
    assert "was lost" in get_note_messages(farm_harness.run, "quarantined")[0]


def test_unreachable_host_named_in_error(farm_harness):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        farm_harness.write_farm_file(
            hosts=[{"socket": address, "adb": [farm_harness.build_adb_source()]}]
        )
        farm_harness.assert_exit_code(
            farm_harness.start_actionbench("run", *farm_harness.build_options()), 3
        )
    assert f"host {address} is unavailable" in farm_harness.output


def test_unresponsive_host_named_in_error(farm_harness):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        recovery = {"host_silence_s": 0.2, "lease_wait_s": 3600}
        farm_harness.write_farm_file(
            hosts=[{"socket": address, "adb": [farm_harness.build_adb_source()]}], recovery=recovery
        )
        farm_harness.assert_exit_code(
            farm_harness.start_actionbench("run", *farm_harness.build_options()), 3
        )
    assert f"host {address} is unavailable (no response)" in farm_harness.output

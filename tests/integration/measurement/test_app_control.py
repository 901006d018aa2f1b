"""Test install, start and kill responses whose status is easy to misinterpret."""

import pytest

from actionbench.android.apps import ShellApp
from actionbench.android.device import ShellResult
from actionbench.android.probes.network import read_sent_bytes
from actionbench.config.run_spec import FileArtifact, RevisionSpec
from actionbench.errors import DeviceRejectedError, InputError, Unverified
from actionbench.reference.builds import build_apk
from actionbench.virtual import apk


@pytest.fixture
def installed_assistant(device_harness):
    return device_harness.start_assistant(test_device=True)


def test_install_with_warnings_succeeds(harness_factory, tmp_path):
    harness = harness_factory("samsung15")
    harness.call_farm("configure", dex_warnings=True)
    app = ShellApp(harness.device, "org.example.warned")
    app.install_apks(
        [apk.build_apk(tmp_path / "a.apk", apk.ApkManifest(app.package, version_code=7))]
    )
    assert app.read_state().version_code == 7
    app.uninstall_app()


def test_failed_push_cleans_up_install_session_and_file(device_harness, tmp_path, monkeypatch):
    push = device_harness.device.push_file

    def fail_push(file, target):
        push(b"half", target)
        raise DeviceRejectedError(device_harness.serial, "no space")

    monkeypatch.setattr(device_harness.device, "push_file", fail_push)
    start_time_s = device_harness.call_farm("time_s")
    with pytest.raises(DeviceRejectedError, match="no space"):
        ShellApp(device_harness.device, "any").install_apks([build_apk(tmp_path)])
    assert any(
        "install-abandon" in request.text
        for request in device_harness.call_farm("requests", start_time_s)
    )
    assert "install" not in device_harness.device.run_command("ls /data/local/tmp")


def test_install_revision_with_other_package_rejected(installed_assistant, tmp_path):
    other_apk = apk.build_apk(
        tmp_path / "other.apk", apk.ApkManifest(f"{installed_assistant.app.package}.debug")
    )
    with pytest.raises(InputError, match="did not replace"):
        installed_assistant.lifecycle.install_revision(
            RevisionSpec(name="new", apks=[FileArtifact.from_path(other_apk)])
        )


def test_process_death_with_foreground_service_unverified(installed_assistant, device_harness):
    installed_assistant.lifecycle.launch_app()
    first_pid = installed_assistant.lifecycle.pid
    installed_assistant.lifecycle.restart_after_process_death()
    assert installed_assistant.lifecycle.pid not in (first_pid, None)
    device_harness.call_farm("configure", foreground_services=True)
    vars(installed_assistant.profile.timeouts)["step_s"] = 0.2
    with pytest.raises(Unverified, match="foreground service"):
        installed_assistant.lifecycle.restart_after_process_death()


def test_start_error_with_status_0_raises_error(device_harness):
    assert (
        device_harness.device.execute_commands("am start -a org.example.NOTHING")[0].exit_code == 0
    )
    with pytest.raises(DeviceRejectedError, match="could not be started"):
        device_harness.device.run_command("am start -a org.example.NOTHING")


def test_sent_bytes_with_failed_poll_unverified(harness_factory, monkeypatch):
    device = harness_factory("android9").device
    results, error_result = (
        device.execute_commands,
        ShellResult("Error dumping service info: (Broken pipe)", 0),
    )
    monkeypatch.setattr(
        device, "execute_commands", lambda *lines, **_: [error_result, *results(*lines)[1:]]
    )
    with pytest.raises(Unverified, match="confirm its poll"):
        read_sent_bytes(device, [])


@pytest.mark.parametrize(
    ("personality", "response"),
    [("android9", "Unknown command: get"), ("pixel14", "Unknown get option: -f")],
)
def test_battery_force_refresh_unsupported_before_android_15(
    harness_factory, personality, response
):
    assert (
        harness_factory(personality).device.shell("cmd battery get -f counter").strip() == response
    )

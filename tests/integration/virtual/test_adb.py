"""Test the virtual device with the stock adb command."""

import random
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionbench.virtual.apk import ApkManifest, build_apk, read_manifest
from support.stock_clients import PACKAGE, SAMPLE_MANIFEST, StockClients


def test_devices_report_unique_serials_and_virtual_hardware(sample_app_farm):
    all_clients = [StockClients(sample_app_farm, serial) for serial in sample_app_farm.serials]
    assert {clients.run_shell("getprop ro.hardware") for clients in all_clients} == {
        "actionbench-virtual"
    }
    assert len({clients.run_shell("getprop ro.serialno") for clients in all_clients}) == 3
    assert [clients.run_shell("getprop ro.build.version.sdk") for clients in all_clients] == [
        "28",
        "34",
        "35",
    ]
    assert b"model:Virtual_Pixel_14" in all_clients[0].run_adb("devices", "-l").stdout


def test_shell_separates_stdout_stderr_and_status(empty_device):
    process = empty_device.run_adb("shell", "cat; echo problem >&2; exit 7", stdin=b"typed\n")
    assert (process.stdout, process.stderr, process.returncode) == (b"typed\n", b"problem\n", 7)


def test_push_and_pull_preserve_bytes(empty_device, tmp_path):
    content = random.Random(1).randbytes(3_000_001)
    (tmp_path / "in").write_bytes(content)
    assert empty_device.run_adb("push", tmp_path / "in", "/sdcard/new folder/é:1").returncode == 0
    assert (
        empty_device.run_adb(
            "pull", "/storage/emulated/0/new folder/é:1", tmp_path / "out"
        ).returncode
        == 0
    )
    assert (tmp_path / "out").read_bytes() == content
    assert empty_device.run_adb("exec-out", "cat '/sdcard/new folder/'*").stdout == content


@pytest.mark.parametrize(
    ("target", "message"),
    [("/system/x", b"Read-only file system"), ("/data/data/x/y", b"Permission denied")],
)
def test_push_to_protected_path_fails(empty_device, sample_apk, target, message):
    process = empty_device.run_adb("push", sample_apk, target)
    assert process.returncode != 0
    assert message in process.stdout + process.stderr


def test_device_paths_isolated_from_host_files(empty_device, tmp_path):
    host_file = tmp_path / "host.txt"
    host_file.write_text("host")
    traversal_path = f"/sdcard{'/..' * 20}{host_file.as_posix()}"
    assert "No such file" in empty_device.run_shell(f"cat {traversal_path}")
    assert "Read-only" in empty_device.run_shell(
        f"echo device > {traversal_path}; rm {traversal_path}"
    )
    assert host_file.read_text() == "host"


def test_install_accepts_splits_and_rejects_downgrade(empty_device, tmp_path):
    base = build_apk(tmp_path / "base.apk", SAMPLE_MANIFEST)
    split = build_apk(
        tmp_path / "split.apk", replace(SAMPLE_MANIFEST, split="model"), {"m.txt": b"weights"}
    )
    older = build_apk(tmp_path / "older.apk", replace(SAMPLE_MANIFEST, version_code=4))
    assert b"Success" in empty_device.run_adb("install-multiple", "-r", base, split).stdout
    assert [
        row.rsplit("/")[-1] for row in empty_device.run_shell(f"pm path {PACKAGE}").split()
    ] == [
        "base.apk",
        "split_model.apk",
    ]
    empty_device.launch_app()
    assert empty_device.send_action("read_asset", name="m.txt") == "weights"
    assert (
        b"INSTALL_FAILED_VERSION_DOWNGRADE"
        in empty_device.run_adb("install", "-r", "-d", older).stderr
    )
    assert "versionCode=5 " in empty_device.run_shell(f"dumpsys package {PACKAGE}")
    assert b"INSTALL_FAILED_ALREADY_EXISTS" in empty_device.run_adb("install", "-R", base).stderr
    assert b"Success" in empty_device.run_adb("uninstall", PACKAGE).stdout
    assert b"Success" in empty_device.run_adb("install", older).stdout


def test_install_invalid_apk_fails(empty_device, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.apk", "w") as archive:
        archive.writestr("AndroidManifest.xml", "<manifest/>")
    assert (
        b"INSTALL_PARSE_FAILED_NOT_APK"
        in empty_device.run_adb("install", tmp_path / "bad.apk").stderr
    )


@pytest.mark.parametrize(
    "entry",
    ["json.JSONDecoder", "conftest.SampleApp", "sample_app.threading.Thread", "sample_app"],
)
def test_entry_outside_app_files_fails_to_start(empty_device, tmp_path, entry):
    """`conftest.py` is in the directory of the allowed `sample_app.py`, but is not listed."""
    manifest = ApkManifest("dev.example.other", entry=entry)
    empty_device.run_adb("install", build_apk(tmp_path / "a.apk", manifest))
    assert "TotalTime" not in empty_device.run_shell("am start -W dev.example.other")
    assert f"{entry}: not a reference app" in empty_device.run_shell("logcat -d -b crash")


def test_entry_without_app_base_class_crashes(empty_device, tmp_path):
    manifest = ApkManifest("dev.example.other", entry="sample_app.TextView")
    empty_device.run_adb("install", build_apk(tmp_path / "a.apk", manifest))
    assert "TotalTime" not in empty_device.run_shell("am start -W dev.example.other")
    assert "TypeError: Unable to instantiate" in empty_device.run_shell("logcat -d -b crash")


def test_apk_build_reproducible(sample_apk, tmp_path):
    rebuilt_apk = build_apk(tmp_path / "again.apk", SAMPLE_MANIFEST, {"greeting.txt": b"hello"})
    assert rebuilt_apk.read_bytes() == sample_apk.read_bytes()


@given(
    label=st.text(),
    meta=st.dictionaries(st.text(), st.text(), max_size=3),
    debuggable=st.booleans(),
)
def test_manifest_round_trips(tmp_path_factory, label, meta, debuggable):
    manifest = replace(SAMPLE_MANIFEST, label=label, meta=meta, debuggable=debuggable)
    assert (
        read_manifest(build_apk(tmp_path_factory.getbasetemp() / "any.apk", manifest)) == manifest
    )

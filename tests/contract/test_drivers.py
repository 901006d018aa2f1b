"""The contract of `Driver`, for every discovered driver and for a fake one in a single file."""

import io
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from actionbench import drivers
from actionbench.android.adb import AdbServer
from actionbench.android.device import Capability
from actionbench.android.device_setup import configure_device
from actionbench.android.parsers.device_state import parse_keyguard_showing
from actionbench.cli.main import main
from actionbench.config.steps import ElementSelector
from actionbench.drivers import registry
from actionbench.drivers.interface import DeviceAddress
from actionbench.errors import DeviceRejectedError, Unverified
from actionbench.reference import builds
from actionbench.virtual.farm import VirtualFarm
from support import fake_driver
from support.environment import REPOSITORY_ROOT, require_appium, wait_until

PACKAGE = "dev.actionbench.assistant"
INPUT, ABSENT = ElementSelector(id="input"), ElementSelector(id="absent")
DRIVER_NAMES = [*registry.load_drivers(), "fake"]


@pytest.fixture(scope="module", autouse=True)
def discovered_fake_driver(tmp_path_factory):
    directory = tmp_path_factory.mktemp("drivers")
    shutil.copy(fake_driver.__file__, directory / "fake.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drivers, "__path__", [*drivers.__path__, str(directory)])
        yield
    sys.modules.pop("actionbench.drivers.fake", None)


@pytest.fixture(scope="module")
def pixel_farm():
    with VirtualFarm(["pixel14"]) as farm:
        yield farm


@pytest.fixture(scope="module")
def address(pixel_farm):
    return DeviceAddress(serial=pixel_farm.serials[0], host="127.0.0.1", port=pixel_farm.adb_port)


@pytest.fixture(scope="module", params=DRIVER_NAMES)
def driver_session(request, pixel_farm, address, tmp_path_factory):
    """An open session. Closing it must stop its server, and the journal must undo its changes."""
    if request.param == "appium":
        require_appium()
    original_settings = pixel_farm.settings(address.serial)
    with registry.open_session(address, PACKAGE, request.param) as session:
        assert configure_device(session.device, brightness=50) == []
        session.app.install_apks([builds.build_apk(tmp_path_factory.mktemp("builds"))])
        yield session
    wait_until(lambda: "dumped to" in session.device.shell("uiautomator dump"), timeout_s=20)
    session.device.journal.undo_changes()
    assert pixel_farm.settings(address.serial) == original_settings


@pytest.fixture
def session(driver_session):
    driver_session.app.start_activity(None, None)
    wait_until(lambda: driver_session.ui.dump_hierarchy().find_in_package(PACKAGE, INPUT))
    return driver_session


@pytest.fixture
def list_requests(pixel_farm, address):
    """A function that returns the device's requests of one kind since the test started."""
    since_s = pixel_farm.time_s(address.serial)
    return lambda kind: [
        request.text
        for request in pixel_farm.requests(address.serial, since_s)
        if request.kind == kind
    ]


def test_set_text_unicode_read_back_and_dumped_by_capability(session):
    text = "Grüße 你好 <&> 🙂"
    assert session.ui.set_text(INPUT, PACKAGE, text) == text
    [field] = session.ui.dump_hierarchy().find_in_package(PACKAGE, INPUT)
    assert (field.text == text) == (Capability.EMOJI_DUMP in session.capabilities)
    assert session.ui.set_text(INPUT, PACKAGE, "replaced") == "replaced"


@pytest.mark.parametrize(("selector", "package"), [(ABSENT, PACKAGE), (INPUT, "another.app")])
def test_input_unmatched_selector_sends_nothing(session, list_requests, selector, package):
    assert session.ui.set_text(selector, package, "text") is None
    assert not session.ui.tap_element(selector, package)
    assert list_requests("tap") == []


def test_tap_element_match_tapped_once(session, list_requests):
    assert session.ui.tap_element(INPUT, PACKAGE)
    assert list_requests("tap") == [f"{PACKAGE}:id/input"]


def test_tap_point_two_taps_follow_capability(session, list_requests):
    [field] = session.ui.dump_hierarchy().find_in_package(PACKAGE, INPUT)
    if Capability.MULTI_TAP in session.capabilities:
        session.ui.tap_point(field.center, tap_count=2)
        assert len(list_requests("tap")) == 2
    else:
        with pytest.raises(Unverified):
            session.ui.tap_point(field.center, tap_count=2)
        assert list_requests("tap") == []


def test_swipe_screen_dismisses_keyguard(session, pixel_farm, address):
    pixel_farm.set_lock(address.serial)
    session.device.run_command("input keyevent KEYCODE_WAKEUP")
    assert parse_keyguard_showing(session.device.shell("dumpsys window policy"))
    session.ui.swipe_screen((500, 1200), (500, 600))
    assert not parse_keyguard_showing(session.device.shell("dumpsys window policy"))


def test_press_key_home_hides_app(session):
    session.ui.press_key("home")
    assert wait_until(lambda: not session.ui.dump_hierarchy().get_windows(PACKAGE), timeout_s=10)


def test_rotate_screen_changes_hierarchy_and_screenshot(session):
    for landscape in (True, False):
        session.ui.rotate_screen(landscape=landscape)
        wait_until(lambda x=landscape: session.ui.dump_hierarchy().is_landscape == x, timeout_s=10)
        with Image.open(io.BytesIO(session.ui.take_screenshot())) as image:
            assert (image.width > image.height) == landscape


def test_open_log_line_filter_applied(session):
    with closing(session.open_log(lambda line: line.tag == "selected")) as log:
        session.device.run_command("log -t other first; log -t selected second")
        assert log.sync_log()
        assert [line.message for line in log.drain_lines()] == ["second"]


def test_list_diagnostics_every_step_returns_description(session):
    descriptions = [run_step() for run_step in session.ui.list_diagnostics().values()]
    assert descriptions
    assert all(descriptions)


@pytest.mark.parametrize("driver_name", DRIVER_NAMES)
def test_start_session_exposed_device_rejected_before_driver_starts(
    farm_harness, monkeypatch, driver_name
):
    farm, serial = farm_harness.virtual_farm, farm_harness.samsung
    device = AdbServer("127.0.0.1", farm.adb_port).get_device(serial)
    exposed = device.shell("ip addr") + "9: eth9: <BROADCAST,UP>\n    inet 192.0.2.23/24\n"
    monkeypatch.setattr(device, "shell", lambda _: exposed)
    monkeypatch.setattr(registry.get_driver(driver_name), "start_ui", pytest.fail)
    with (
        pytest.raises(DeviceRejectedError, match=rf"the {driver_name} server .* 192\.0\.2\.23"),
        registry.start_session(device, PACKAGE, driver_name),
    ):
        pass


def test_driver_option_unknown_name_exits_2_with_known_names(capsys):
    assert main(["doctor", "--driver", "espresso"]) == 2
    assert f"one of {', '.join(sorted(DRIVER_NAMES))}, not 'espresso'" in capsys.readouterr().err


def test_run_with_added_driver_file_passes(farm_harness):
    checkout = farm_harness.directory / "checkout"
    package_directory = checkout / "src" / "actionbench"
    shutil.copytree(Path(drivers.__file__).parents[1], package_directory)
    for name in ("suites", "fixtures", "devices"):
        (checkout / name).symlink_to(REPOSITORY_ROOT / name)
    shutil.copy(fake_driver.__file__, package_directory / "drivers" / "fake.py")
    farm, serial = farm_harness.virtual_farm, farm_harness.pixel
    since_s = farm.time_s(serial)
    options = ["--driver=fake", "--check=confirm-concrete", "--function=send_payment"]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    process = farm_harness.start_actionbench(
        "run", *farm_harness.build_options(), *options, env=environment
    )
    farm_harness.assert_exit_code(process, 0)
    assert {record.outcome for record in farm_harness.run.checks} == {"passed"}
    assert any("fake-driver" in request.text for request in farm.requests(serial, since_s))

"""Test the virtual uiautomator2 server and screen."""

import base64
import io
import time

import pytest
import uiautomator2
from lxml import etree
from PIL import Image
from uiautomator2 import Selector

from support.environment import wait_until
from support.stock_clients import PACKAGE, build_id_selector, build_rpc_request


def query_nodes(clients, path="//node"):
    return etree.fromstring(clients.dump_hierarchy().encode()).xpath(path)


def take_screenshot(clients):
    return Image.open(io.BytesIO(base64.b64decode(clients.call_rpc("takeScreenshot", 1, 80))))


def test_stock_client_drives_app(app_device):
    app_device.stop_server()
    client = uiautomator2.connect(app_device.device)
    try:
        field = client(resourceId=f"{PACKAGE}:id/field")
        assert field.get_text() == "Type here"
        field.set_text('送る <25 €> & "é"\n🙂')
        assert field.get_text() == '送る <25 €> & "é"\n🙂'
        assert client.xpath("//android.widget.EditText").get_text() == '送る <25 €> & "é"\n..'
        client(text="Send").click()
        assert app_device.read_app_events()[-2:] == ["", "send"]
        assert client.app_current()["package"] == PACKAGE
        assert client.screenshot().size == client.window_size() == (1080, 2400)
        with pytest.raises(uiautomator2.UiObjectNotFoundError):
            client(text="Absent").get_text(timeout=0.01)
    finally:
        client.stop_uiautomator()


def test_dialog_hides_activity_unlike_bottom_panel(app_device):
    app_device.send_action("show_dialog")
    assert "Pay Dana?" in app_device.dump_hierarchy()
    assert "Send" not in app_device.dump_hierarchy()
    app_device.send_action("show_dialog", kind="sheet")
    assert len(query_nodes(app_device, f"/hierarchy/node[@package='{PACKAGE}']")) == 2
    app_device.call_rpc("pressKey", "back")
    assert "Pay Dana?" not in app_device.dump_hierarchy()


def test_compose_uses_unqualified_tags_and_nested_labels(app_device):
    app_device.send_action("enable_compose")
    [send] = query_nodes(app_device, "//node[@resource-id='send']")
    assert (send.get("text"), send.get("clickable"), send[0].get("text")) == ("", "true", "Send")
    app_device.call_rpc("click", Selector(text="Send"))
    assert app_device.read_app_events()[-1] == "send"


@pytest.mark.parametrize(
    ("intermediate_calls", "confirmations"),
    [([], 2), ([build_rpc_request("exist", build_id_selector("yes"))], 1)],
)
def test_double_tap_delivers_both_taps_unless_screen_read(
    app_device, intermediate_calls, confirmations
):
    app_device.send_action("show_dialog")
    bounds = app_device.call_rpc("objInfo", build_id_selector("yes"))["bounds"]
    tap = build_rpc_request("click", bounds["left"] + 9, bounds["top"] + 9, 0)
    app_device.post_json([tap, *intermediate_calls, tap])
    assert app_device.read_app_events().count("confirmed") == confirmations


def test_batch_continues_after_error(app_device):
    missing, sent = app_device.post_json(
        [
            build_rpc_request("click", build_id_selector("absent")),
            build_rpc_request("click", build_id_selector("send")),
        ]
    )
    assert missing["error"]["message"].endswith("UiObjectNotFoundException")
    assert sent["result"] is True
    assert [r.text for r in app_device.farm.requests(app_device.serial) if r.kind == "tap"][
        -1
    ] == f"{PACKAGE}:id/send"


def test_batches_and_keep_alive_configurable(app_device):
    with app_device.open_connection() as persistent:
        app_device.post_json(build_rpc_request("ping"), persistent)
        assert persistent.sock is not None
    app_device.farm.configure(app_device.serial, batches=False, keep_alive=False)
    with app_device.open_connection() as closed:
        assert "error" in app_device.post_json([build_rpc_request("ping")], closed)
        assert closed.sock is None
    app_device.farm.configure(app_device.serial, batches=True, keep_alive=True)


@pytest.mark.parametrize(
    ("call", "min_duration_s"),
    [
        (build_rpc_request("click", 5, 900), 0.1),
        (build_rpc_request("waitForExists", Selector(text="?", instance=1), 10), 1),
    ],
)
def test_tap_duration_and_polling_take_time(app_device, call, min_duration_s):
    with app_device.open_connection() as connection:
        connection.connect()
        start_time_s = time.monotonic()
        app_device.post_json(call, connection)
    assert time.monotonic() - start_time_s >= min_duration_s


def test_selectors_apply_mask_and_full_match(app_device):
    app_device.send_action("show_rows", row_count=3)
    assert app_device.call_rpc("count", Selector(textMatches=r"Row \d")) == 3
    assert app_device.call_rpc("count", Selector(textMatches="Row")) == 0
    assert (
        app_device.call_rpc("count", Selector(textStartsWith="Row") | {"packageName": "unmasked"})
        == 3
    )
    assert (
        app_device.call_rpc(
            "getText", build_id_selector("chat").child(textContains="ow", instance=1)
        )
        == "Row 1"
    )


def test_scrolling_reveals_offscreen_rows(app_device):
    app_device.send_action("show_rows", row_count=40)
    assert (
        '"Row 39"' in app_device.dump_hierarchy(),
        '"Row 0"' in app_device.dump_hierarchy(),
    ) == (True, False)
    app_device.post_json([build_rpc_request("swipe", 500, 300, 500, 2000, 2)] * 2)
    assert (
        '"Row 39"' in app_device.dump_hierarchy(),
        '"Row 0"' in app_device.dump_hierarchy(),
    ) == (False, True)


def test_large_hierarchy_includes_all_nodes(app_device):
    app_device.send_action("show_grid", cell_count=2000)
    assert len(query_nodes(app_device, f"//node[@resource-id='{PACKAGE}:id/cell']")) == 2000


def test_rotation_notifies_app_and_updates_setting(app_device):
    app_device.call_rpc("setOrientation", "left")
    assert query_nodes(
        app_device, f"/hierarchy[@rotation=1]/node[@package='{PACKAGE}']/@bounds"
    ) == ["[0,0][2400,1080]"]
    assert app_device.run_shell("settings get system accelerometer_rotation") == "0"
    app_device.run_shell("settings put system accelerometer_rotation 1")
    assert app_device.read_app_events()[-2:] == ["rotate 1", "rotate 0"]


def test_locked_orientation_ignores_rotation_and_font_scale_recreates(app_device):
    app_device.send_action("show_dialog")
    events = app_device.read_app_events()
    app_device.farm.configure(app_device.serial, portrait_only=True)
    app_device.call_rpc("setOrientation", "left")
    assert (query_nodes(app_device, "/hierarchy/@rotation"), app_device.read_app_events()) == (
        ["0"],
        events,
    )
    app_device.run_shell("settings put system accelerometer_rotation 1")
    app_device.farm.configure(app_device.serial, portrait_only=False)

    label = f"//node[@package='{PACKAGE}'][@text='Pay Dana?']/@bounds"
    small = query_nodes(app_device, label)
    app_device.run_shell("settings put system font_scale 1.15")
    large = query_nodes(app_device, label)
    app_device.run_shell("settings delete system font_scale")
    assert query_nodes(app_device, label) == small != large
    assert app_device.read_app_events() == [*events, "rotate 0", "rotate 0"]


def test_screenshot_of_secure_window_blank(app_device):
    app_device.send_action("show_dialog")
    bounds = app_device.call_rpc("objInfo", build_id_selector("yes"))["bounds"]
    red, _, blue = take_screenshot(app_device).getpixel(
        ((bounds["left"] + bounds["right"]) // 2, bounds["top"] + 12)
    )
    assert blue > red + 100
    app_device.send_action("show_dialog", secure=True)
    assert take_screenshot(app_device).getbbox() is None
    assert "Pay Dana?" in app_device.dump_hierarchy()


def test_inaccessible_window_omitted_from_hierarchy(app_device):
    app_device.send_action("show_dialog", accessible=False)
    assert len(query_nodes(app_device, f"//node[@package='{PACKAGE}']")) == 1


def test_screen_lag_delays_hierarchy_update(app_device):
    app_device.farm.configure(app_device.serial, screen_lag_ms=1000)
    app_device.send_action("show_dialog")
    app_device.farm.configure(app_device.serial, screen_lag_ms=0)
    assert "Pay Dana?" not in app_device.dump_hierarchy()
    wait_until(lambda: "Pay Dana?" in app_device.dump_hierarchy())


def test_input_text_rejects_non_ascii(app_device):
    app_device.click_element("field")
    assert "NullPointerException" in app_device.run_shell("input text a%sb; input text é")
    assert app_device.call_rpc("getText", build_id_selector("field")) == "a b"


def test_settings_search_accepts_text(app_device):
    app_device.run_shell("am start -W -a android.settings.APP_SEARCH_SETTINGS")
    app_device.call_rpc("setText", build_id_selector("search_src_text"), "Café")
    assert query_nodes(app_device, "//node[@class='android.widget.EditText']/@text") == ["Café"]


def test_second_automation_server_rejected(app_device):
    second_server_command = (
        "CLASSPATH=/data/local/tmp/u2.jar app_process / com.wetest.uia2.Main -p 9009"
    )
    assert "already registered" in app_device.run_shell(second_server_command)
    app_device.run_shell("pkill -f com.wetest.uia2")
    wait_until(lambda: not app_device.run_shell("pidof app_process"))
    app_device.stop_server()
    app_device.start_server()
    assert app_device.call_rpc("ping") == "pong"

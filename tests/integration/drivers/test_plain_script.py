"""Test the virtual device with a plain Appium script that does not use actionbench."""

import time

import pytest
from appium.options.android import UiAutomator2Options
from appium.webdriver import Remote
from lxml import etree
from selenium.common import exceptions
from selenium.webdriver.support.wait import WebDriverWait

SKIP_CAPABILITIES = ("skipServerInstallation", "skipDeviceInitialization", "skipUnlock", "noReset")


def start_session(url, appium_harness, **overrides):
    app = {"appPackage": appium_harness.app.package, "appActivity": ".MainActivity"}
    options = UiAutomator2Options().load_capabilities(
        appium_harness.build_capabilities() | app | overrides
    )
    return Remote(url, options=options)


def wait_for_element(driver, name):
    return WebDriverWait(driver, 20, 0.05).until(lambda _: driver.find_element("id", name))


def request_payment(driver):
    wait_for_element(driver, "input").send_keys("Send Dana $25")
    driver.find_element("id", "send").click()
    return wait_for_element(driver, "confirm")


def test_plain_script_drives_app_with_default_and_skip_capabilities(
    server_without_shell, appium_harness
):
    appium_harness.install_app()
    with start_session(server_without_shell, appium_harness) as driver:
        field, confirm = wait_for_element(driver, "input"), request_payment(driver)
        [window] = etree.fromstring(driver.page_source.encode())
        assert window.tag == window.get("class")
        assert window.xpath(".//android.widget.Button[contains(@resource-id, ':id/confirm')]")
        assert (window.get("text-entry-key"), window.get("content-desc")) == ("false", None)
        assert confirm.get_attribute("className") == "android.widget.Button"
        with pytest.raises(exceptions.UnknownMethodException):
            confirm.get_attribute("colour")
        with pytest.raises(exceptions.WebDriverException, match="413"):
            confirm.send_keys("x" * 70_000)
        with pytest.raises(exceptions.StaleElementReferenceException):
            field.clear()
        with pytest.raises(exceptions.InvalidElementStateException):
            confirm.send_keys("no")
        with pytest.raises(exceptions.InvalidSelectorException):
            driver.find_element("xpath", "//[")
        start_time_s = time.monotonic()
        confirm.click()
        assert time.monotonic() - start_time_s >= 0.5, (
            "by default, a click waits for an idle screen"
        )
        assert driver.find_elements("id", "reply")[-1].text == "Paid $25.00 to Dana."
        with pytest.raises(exceptions.NoSuchElementException):
            driver.find_element("id", "confirm")
    log = appium_harness.device.shell("logcat -d -s appium")
    assert "Cannot set the element to 'no'" in log
    assert "Sending text" not in log
    assert f"pm clear {appium_harness.app.package}" in appium_harness.list_request_texts("shell")

    since_s = appium_harness.read_time_s()
    with start_session(
        server_without_shell, appium_harness, **dict.fromkeys(SKIP_CAPABILITIES, True)
    ) as driver:
        driver.update_settings({"waitForIdleTimeout": 0})
        request_payment(driver)
        driver.find_element("id", "cancel").click()
    assert [
        tap.rpartition("/")[2] for tap in appium_harness.list_request_texts("tap", since_s)
    ] == [
        "send",
        "cancel",
    ]
    assert not [
        text for text in appium_harness.list_request_texts("open", since_s) if "install" in text
    ]

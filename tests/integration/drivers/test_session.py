"""Test Appium session failures against a fake server on loopback."""

import base64
import json
import logging
import os
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, override

import pytest

from actionbench.cli.main import main
from actionbench.config.farm import AppiumEndpoint
from actionbench.drivers import registry
from actionbench.drivers.appium import session as sessions
from actionbench.drivers.appium.log import AppiumLog
from actionbench.drivers.appium.session import AppiumCommandError, AppiumSession
from actionbench.drivers.interface import DeviceAddress
from actionbench.errors import (
    DeviceDisconnectedError,
    DeviceError,
    DeviceRejectedError,
    DeviceTimeoutError,
    InputError,
)

SECRET = 's3cret/"key@1'


class GatewayPage(NamedTuple):
    """An HTML response from a gateway, with its HTTP status."""

    status: int


class FakeAppiumHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append((self.path, body, self.headers.get("Authorization")))
        name = self.path.rpartition("/")[2]
        failure_mode = self.server.failure_modes.get(name)
        if failure_mode == "hang":
            self.server.released.wait()
        if failure_mode in ("drop", "hang"):
            self.close_connection = True
            return None
        if isinstance(failure_mode, GatewayPage):
            return self.send_body(failure_mode.status, b"<html>Try later</html>")
        echoed_request = f"bad {self.path} {body} {self.headers.get('Authorization')}"
        failure = {"error": "session not created", "message": echoed_request}
        value = self.server.values.get(name, {"sessionId": "1", "capabilities": {}})
        return self.send_body(
            failure_mode or 200, json.dumps({"value": failure if failure_mode else value}).encode()
        )

    def send_body(self, status, body):
        self.send_response(status)
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/elsewhere")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_DELETE = do_POST

    @override
    def log_message(self, *_):
        pass


@pytest.fixture
def fake_server(monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeAppiumHandler) as http_server:
        http_server.requests, http_server.failure_modes, http_server.released = (
            [],
            {},
            threading.Event(),
        )
        http_server.values = {}
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield http_server
        http_server.released.set()
        http_server.shutdown()


def build_endpoint(server, **capabilities):
    url = f"http://tester:${{KEY}}@127.0.0.1:{server.server_port}/wd/hub/"
    vendor_options = {"vendor:options": {"keys": ["${KEY}"]}}
    return AppiumEndpoint(name="cloud", url=url, capabilities=vendor_options | capabilities)


@pytest.mark.parametrize(
    ("failure_mode", "error_type"),
    [(500, DeviceError), (401, DeviceRejectedError), ("drop", DeviceDisconnectedError)],
)
def test_credentials_sent_to_server_and_redacted_from_errors_and_logs(
    fake_server, caplog, failure_mode, error_type
):
    caplog.set_level(logging.DEBUG)
    fake_server.failure_modes["session"] = failure_mode
    with pytest.raises(error_type) as caught:
        AppiumSession(build_endpoint(fake_server))
    [(path, body, authorization)] = fake_server.requests
    assert path == "/wd/hub/session"
    sent = json.loads(body)["capabilities"]["alwaysMatch"]
    assert sent["vendor:options"] == {"keys": [SECRET]}
    assert (sent["appium:noReset"], sent["appium:autoGrantPermissions"]) == (True, False)
    assert base64.b64decode(authorization.split()[1]).decode() == f"tester:{SECRET}"
    caught.traceback = caught.traceback[1:]  # Drop this frame, whose locals hold the secret.
    report = caught.getrepr(funcargs=True, showlocals=True, tbfilter=lambda _: caught.traceback)
    error_text = "".join(traceback.format_exception(caught.value)) + str(report)
    assert "s3cret" not in error_text + caplog.text
    assert authorization.split()[1] not in error_text + caplog.text


@pytest.mark.parametrize(
    ("failure_mode", "error_type"),
    [("drop", DeviceDisconnectedError), ("hang", DeviceTimeoutError)],
)
def test_failed_call_times_out_without_retry(fake_server, failure_mode, error_type):
    fake_server.failure_modes.update(sync=failure_mode, source=failure_mode)
    with closing(AppiumSession(build_endpoint(fake_server))) as session:
        with pytest.raises(error_type):
            session.execute_mobile("clickGesture", 0.5, x=1, y=1)
        with pytest.raises(error_type):
            session.call_client("source", lambda client: client.page_source, 0.5)
    sent = [path.rpartition("/")[2] for path, *_ in fake_server.requests]
    assert sent == ["session", "settings", "sync", "source", "1"]


@pytest.mark.parametrize(
    ("status", "error_type"),
    [
        (200, DeviceDisconnectedError),
        (302, DeviceDisconnectedError),
        (401, DeviceRejectedError),
        (403, AppiumCommandError),
        (504, DeviceDisconnectedError),
    ],
)
def test_gateway_page_raises_error_without_following_redirect(fake_server, status, error_type):
    fake_server.failure_modes["sync"] = GatewayPage(status)
    with (
        closing(AppiumSession(build_endpoint(fake_server))) as session,
        pytest.raises(DeviceError) as caught,
    ):
        session.execute_mobile("clickGesture", x=1, y=1)
    assert type(caught.value) is error_type
    sent = [path.rpartition("/")[2] for path, *_ in fake_server.requests]
    assert sent == ["session", "settings", "sync", "1"]


def test_log_lines_lost_in_heartbeat_raise_error(fake_server):
    fake_server.values.update(log=[], sync="2027-01-02T12:00:00+01:00")
    with closing(AppiumSession(build_endpoint(fake_server))) as session:
        log = AppiumLog(session)
        assert log.drain_lines() == []
        fake_server.failure_modes["log"] = "drop"
        with pytest.raises(DeviceDisconnectedError):
            session.heartbeat()
        fake_server.failure_modes.clear()
        with pytest.raises(DeviceDisconnectedError, match="log lines were lost"):
            log.drain_lines()


def test_heartbeat_pauses_during_long_command(fake_server, monkeypatch):
    monkeypatch.setattr(sessions, "HEARTBEAT_S", 0.02)
    fake_server.failure_modes["sync"] = "hang"
    with closing(AppiumSession(build_endpoint(fake_server))) as session:
        with pytest.raises(DeviceTimeoutError):
            session.execute_mobile("pushFile", 0.5)
        heartbeat_count = len(fake_server.requests) - 3
        time.sleep(0.3)
        assert heartbeat_count <= 2 < len(fake_server.requests) - 3


def test_session_disables_power_shutdown_listener_and_invisible_elements(fake_server):
    AppiumSession(build_endpoint(fake_server, **{"settings[allowInvisibleElements]": True})).close()
    settings = json.loads(fake_server.requests[1][1])["settings"]
    disabled_settings = (
        "shutdownOnPowerDisconnect",
        "enableNotificationListener",
        "allowInvisibleElements",
    )
    assert [settings[name] for name in disabled_settings] == [False] * 3


@pytest.mark.parametrize(
    ("java_locale", "locale"),
    [("de_DE", "de-DE"), ("zh_CN_#Hans", "zh-CN"), ("en__#u-fw-mon", "en")],
)
def test_java_locale_converted_to_language_tag(fake_server, java_locale, locale):
    names = dict.fromkeys(("model", "manufacturer", "platformVersion", "apiVersion"), "14")
    fake_server.values["sync"] = names | {"locale": java_locale}
    address = DeviceAddress(serial="cloud", endpoint=build_endpoint(fake_server))
    with registry.open_device(address, allow_exposure=True) as device:
        assert device.props["ro.product.locale"] == locale


@pytest.mark.parametrize(
    ("capabilities", "message"),
    [
        ({"fullReset": True}, "appium:fullReset"),
        ({"appium:noReset": False}, "appium:noReset"),
        ({"appium:options": {"autoGrantPermissions": True}}, "appium:autoGrantPermissions"),
        ({"lab:options": {"autoGrantPermissions": True}}, "autoGrantPermissions"),
        ({"uninstallOtherPackages": "*"}, "appium:uninstallOtherPackages"),
        ({"appium:logcatFilterSpecs": ["appium:I", "*:S"]}, "appium:logcatFilterSpecs"),
        ({"appium:udid": "${NO_SUCH_VARIABLE}"}, "NO_SUCH_VARIABLE is not set"),
    ],
)
def test_invalid_capability_rejected_before_request(fake_server, capabilities, message):
    with pytest.raises(InputError, match=f"cloud: .*{message}"):
        AppiumSession(build_endpoint(fake_server, **capabilities))
    assert fake_server.requests == []


@pytest.mark.parametrize("url", ["127.0.0.1:4723", "http://", "http://127.0.0.1:${KEY}", "${KEY}"])
def test_invalid_url_rejected_and_omitted_from_error(fake_server, url):
    with pytest.raises(
        InputError, match=r"^cloud: `url` must have the form http://HOST:PORT/PATH$"
    ):
        AppiumSession(AppiumEndpoint(name="cloud", url=url))


def test_missing_appium_exits_2_with_install_hint(tmp_path):
    options = ["--scripted", "--devices=1", "--check=confirm-concrete", "--driver=appium"]
    process = subprocess.run(
        [sys.executable, "-m", "actionbench", "demo", *options, "--results", tmp_path],
        env=os.environ | {"ACTIONBENCH_APPIUM": str(tmp_path / "nothing")},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2
    [line] = process.stderr.splitlines()
    assert "actionbench install-appium" in line


@pytest.mark.parametrize(("output", "version"), [("v24.15.0", "v24.15.0"), ("", "no version")])
def test_install_appium_old_node_exits_2_with_one_line(
    output, version, tmp_path, monkeypatch, capsys
):
    for program in ("node", "npm"):
        (tmp_path / program).write_text(f"#!/bin/sh\necho {output}\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ACTIONBENCH_APPIUM", str(tmp_path / "appium"))
    assert main(["install-appium"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith(f"Node.js 26 or later, with npm, but `node --version` prints {version}")
    assert not (tmp_path / "appium").exists()

"""The HTTP server that `am instrument` starts, and the other shell commands that Appium sends."""

import asyncio
import json
import re
from functools import partial
from http import HTTPStatus

from actionbench.virtual.automation import http
from actionbench.virtual.automation.appium.elements import WebDriverError
from actionbench.virtual.automation.appium.session import PACKAGE, ROUTES, Body, ServerSession
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.intents import AppIntent
from actionbench.virtual.invocation import CommandInvocation, ShellCommandError, join_lines
from actionbench.virtual.system.processes import VirtualProcess

_PORT = 6790
_SHUTDOWN_DELAY_S = 0.015
_IDLE_TIMEOUT_S = 60
_MAX_BODY_BYTES = 65_536
_MAX_LOG_LENGTH = 300
_TEST_PACKAGE = f"{PACKAGE}.test"
_RUNNER = f"{_TEST_PACKAGE}/androidx.test.runner.AndroidJUnitRunner"
_HELPER = "io.appium.settings"


class InstrumentationServer:
    """Routes requests to its single session, and logs them as the real server does."""

    def __init__(self, device: VirtualDevice) -> None:
        self._device = device
        self._session: ServerSession | None = None
        self.is_session_deleted = False
        """Whether the server stopped because its session was deleted."""

    async def serve_requests(self) -> None:
        device, uid = self._device, self._device.packages.installed[PACKAGE].uid
        serve = partial(http.serve_http, device, self._handle_request, idle_s=_IDLE_TIMEOUT_S)
        await http.run_server(device, PACKAGE, _PORT, partial(serve, keep_alive=True), uid)

    @property
    def _process(self) -> VirtualProcess:
        return next(process for process in self._device.processes if process.name == PACKAGE)

    async def _handle_request(self, request: http.HttpRequest) -> http.HttpResponse:
        if len(request.body) > _MAX_BODY_BYTES:
            return http.HttpResponse(b"", status=HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        self._write_log(f"channel read: {request.method} {request.path}")
        status = HTTPStatus.OK
        try:
            body = json.loads(request.body or "{}")
            value = await self._dispatch_request(request.method, request.path, body)
        except (WebDriverError, ValueError, KeyError, TypeError) as raised:
            invalid_argument = WebDriverError("invalid argument", raised)
            error = raised if isinstance(raised, WebDriverError) else invalid_argument
            status = error.status
            value = {"error": error.code, "message": str(error), "stacktrace": ""}
        reply = {"sessionId": self._session and self._session.id, "value": value}
        text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
        is_truncated = status == HTTPStatus.OK and len(text) > _MAX_LOG_LENGTH
        self._write_log(f"AppiumResponse: {text[:_MAX_LOG_LENGTH] + '…' if is_truncated else text}")
        return http.HttpResponse(text.encode(errors="replace"), status=status)

    async def _dispatch_request(self, method: str, path: str, body: Body) -> object:
        path_match = re.fullmatch(r"/session/([^/]+)(.*?)/?", path)
        command = f"{method} {path_match[2] if path_match else path}".strip()
        self._device.requests.add_request("ui", command)
        if not path_match:
            return self._handle_sessionless(command, body)
        if not self._session or path_match[1] != self._session.id:
            message = f"The session identified by {path_match[1]} is not known"
            raise WebDriverError("invalid session id", message)
        if command == "DELETE":
            self.is_session_deleted = True
            if stop := self._process.stop:
                asyncio.get_running_loop().call_later(_SHUTDOWN_DELAY_S, stop)
            return None
        for route, handler in ROUTES.items():
            if match := re.fullmatch(route, command):
                return await handler(self._session, body, *match.groups())
        raise self._record_unknown(command)

    def _handle_sessionless(self, command: str, body: Body) -> object:
        match command:
            case "GET /status":
                return {"ready": True, "message": "UiAutomator2 Server is ready to accept commands"}
            case "GET /sessions":
                return [{"id": self._session.id}] if self._session else []
            case "POST /session":
                capabilities = body["capabilities"]["firstMatch"][0]
                self._session = ServerSession(self._device, capabilities, self._write_log)
                return {"sessionId": self._session.id, "capabilities": body["capabilities"]}
        raise self._record_unknown(command)

    def _record_unknown(self, command: str) -> WebDriverError:
        self._device.requests.add_request("unknown", command)
        return WebDriverError("unknown command", "The requested resource could not be found")

    def _write_log(self, message: str) -> None:
        uid, pid = self._process.uid, self._process.pid
        self._device.logd.write("I", "appium", message, buffer="main", uid=uid, pid=pid)


async def run_instrumentation(call: CommandInvocation) -> str:
    """Run `am instrument`. Only Appium's test runner is supported."""
    device, runner = call.device, call.args[-1]
    if runner != _RUNNER or not {PACKAGE, _TEST_PACKAGE} <= device.packages.installed.keys():
        raise ShellCommandError(f"android.util.AndroidException: INSTRUMENTATION_FAILED: {runner}")
    if device.is_automation_busy:
        return join_lines(f"INSTRUMENTATION_RESULT: shortMsg={http.ALREADY_REGISTERED}")
    server = InstrumentationServer(device)
    await server.serve_requests()
    if server.is_session_deleted:
        return join_lines("", "OK (1 test)", "")
    return "INSTRUMENTATION_RESULT: shortMsg=Process crashed.\nINSTRUMENTATION_CODE: 0\n"


def list_instrumentation(call: CommandInvocation) -> str:
    installed = _TEST_PACKAGE in call.device.packages.installed
    return join_lines(f"instrumentation:{_RUNNER} (target={PACKAGE})") * installed


def try_start_helper(device: VirtualDevice, intent: AppIntent) -> bool:
    """Start Appium Settings if `intent` targets it. It runs a service and shows no activity."""
    helper = device.packages.installed.get(_HELPER)
    if not helper or not intent.component.startswith(f"{_HELPER}/"):
        return False
    helper.stopped = False
    return True


def dump_services(call: CommandInvocation) -> str:
    helper = call.device.packages.installed.get(_HELPER)
    heading = "ACTIVITY MANAGER SERVICES (dumpsys activity services)"
    if not helper or helper.stopped or call.args not in ([], [_HELPER]):
        return join_lines(heading, "  (nothing)")
    record = f"  * ServiceRecord{{5e1c0a7 u0 {_HELPER}/.ForegroundService}}"
    state = "    isForeground=true foregroundId=1"
    return join_lines(heading, "  User 0 active services:", record, state)


def run_device_idle(call: CommandInvocation) -> str:
    """Run `dumpsys deviceidle whitelist`, optionally with +PACKAGE or -PACKAGE."""
    if call.args[:1] != ["whitelist"]:
        call.raise_unsupported(f"Unknown command: {' '.join(call.args)}", 0)
    exempt, installed = call.device.doze_exempt, call.device.packages.installed
    rows = []
    for change, name in ((arg[0], arg[1:]) for arg in call.args[1:]):
        if change == "-" and name in exempt:
            exempt.remove(name)
            rows.append(f"Removed: {name}")
        elif change == "+" and name in installed:
            exempt.add(name)
            rows.append(f"Added: {name}")
        elif change == "+":
            rows.append(f"Unknown package: {name}")
    listing = (f"user,{name},{installed[name].uid}" for name in sorted(exempt & installed.keys()))
    return join_lines(*rows if call.args[1:] else listing)

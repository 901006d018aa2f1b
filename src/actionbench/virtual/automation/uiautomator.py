"""The uiautomator2 server: JSON-RPC over HTTP, launched from its jar by `app_process`."""

import json
import re
from functools import partial
from http import HTTPStatus
from typing import Any

from actionbench.virtual.automation import http, methods
from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.invocation import CommandInvocation, ShellCommandError

_MAIN_CLASS = "com.wetest.uia2.Main"
_IDLE_S = 5
_PARSE_ERROR, _NO_METHOD, _BAD_PARAMETERS, _JAVA_EXCEPTION = -32700, -32601, -32602, -32001


async def run_app_process(call: CommandInvocation) -> None:
    options, (_, main) = call.parse_options("p:")
    device = call.device
    if main != _MAIN_CLASS or not device.files.has_path(call.environment.get("CLASSPATH", "/none")):
        raise ShellCommandError("Aborted", 134)
    call.print_lines("[server] INFO: [UiAutomator2Server] Starting Server")
    if device.is_automation_busy:
        raise ShellCommandError(http.ALREADY_REGISTERED)
    port = int(options.get("-p", 9008))
    call.print_lines(f"[server] INFO: http server listening on *:{port}")
    command_line = " ".join([call.name, *call.args])
    serve = partial(http.serve_http, device, partial(_handle_request, device), idle_s=_IDLE_S)
    await http.run_server(device, command_line, port, lambda s: serve(s, device.spec.keep_alive))
    raise ShellCommandError("Terminated", 143)


async def _handle_request(device: VirtualDevice, request: http.HttpRequest) -> http.HttpResponse:
    if request.path == "/ping":
        return http.HttpResponse(b"pong", "text/html")
    if request.path != "/jsonrpc/0":
        return http.HttpResponse(b"Not Found!!!", "text/plain", HTTPStatus.NOT_FOUND)
    content_type = request.headers.get("content-type", "").lower()
    encoding = "utf-8" if "charset=utf-8" in content_type else "ascii"
    response = await _handle_json_rpc(device, request.body.decode(encoding, "replace"))
    return http.HttpResponse(json.dumps(response, ensure_ascii=False).encode(errors="replace"))


async def _handle_json_rpc(device: VirtualDevice, body: str) -> Any:
    """Run one call, or a batch in order. A batch continues after an error."""
    try:
        parsed = json.loads(body)
        calls = parsed if isinstance(parsed, list) and device.spec.batches else [parsed]
        device.requests.add_request("ui", ",".join(call["method"] for call in calls))
    except ValueError, TypeError, KeyError:
        return {"jsonrpc": "2.0", "id": None} | _build_error(_PARSE_ERROR, "JSON parse error")
    responses = []
    for call in calls:
        outcome = await _invoke_method(device, call["method"], call.get("params") or [])
        responses.append({"jsonrpc": "2.0", "id": call.get("id")} | outcome)
    return responses if calls is parsed else responses[0]


async def _invoke_method(device: VirtualDevice, name: str, parameters: list[Any]) -> dict[str, Any]:
    if name not in methods.METHODS:
        device.requests.add_request("unknown", name)
        return _build_error(_NO_METHOD, "method not found")
    try:
        return {"result": await methods.METHODS[name](methods.JsonRpcHandler(device), *parameters)}
    except methods.UiAutomatorError as error:
        class_name, *data = error.args
        return _build_error(_JAVA_EXCEPTION, f"androidx.test.uiautomator.{class_name}", *data)
    except re.error as error:
        return _build_error(_JAVA_EXCEPTION, "java.util.regex.PatternSyntaxException", str(error))
    except (TypeError, KeyError, AttributeError) as error:
        return _build_error(_BAD_PARAMETERS, "method parameters invalid", str(error))


def _build_error(code: int, message: str, data: str | None = None) -> dict[str, Any]:
    return {"error": {"code": code, "message": message, "data": data}}

"""A JSON-RPC client for uiautomator2's server, over one persistent adb stream.

The stock client opens a stream per call, ignores its timeout, and retries after some errors. Here
each call has a timeout and is never retried.
"""

import http.client
import json
import select
import socket
import time
from collections.abc import Sequence
from typing import Any

from actionbench.android.adb import AdbTransport, translate_adb_errors
from actionbench.errors import DeviceDisconnectedError, DeviceError
from actionbench.surrogates import replace_surrogates

PORT = 9008
_MAX_IDLE_S = 4.0
"""The server drops a connection that has been idle for 5 s."""

_STALE_ELEMENT_ERRORS = ("StaleObjectException", "NullPointerException")
"""The server finds an element twice, and throws these if it is removed in between."""

RpcCall = tuple[str, Sequence[object]]


class ElementNotFoundError(Exception):
    """The selector matched no element, so the call had no effect."""


class JsonRpcClient:
    """Calls the server's methods, with keep-alive and batches if the server supports them."""

    def __init__(self, transport: AdbTransport) -> None:
        self._transport = transport
        self._socket: socket.socket | None = None
        self._last_use_s = 0.0
        self.supports_keep_alive = self.supports_batches = True
        self._detect_features()

    def call_method(self, method: str, *params: object) -> Any:
        call = method, list(params)
        return self._extract_result(call, self._post_request(method, _build_request(0, call)))

    def call_batch(self, *calls: RpcCall) -> list[Any]:
        """Make `calls` in order, in one round trip if the server supports batches.

        The server continues after a failed call, so each call must be safe if an earlier one fails.
        """
        if not self.supports_batches:
            return [self.call_method(method, *params) for method, params in calls]
        names = ", ".join(method for method, _ in calls)
        responses = self._post_request(names, [_build_request(*pair) for pair in enumerate(calls)])
        by_id = {response["id"]: response for response in responses}
        return [self._extract_result(call, by_id[index]) for index, call in enumerate(calls)]

    def describe_features(self) -> str:
        return f"batches: {self.supports_batches}, keep-alive: {self.supports_keep_alive}".lower()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _detect_features(self) -> None:
        """Detect support for keep-alive and batches, with `ping` calls."""
        self.call_method("ping")
        first_socket = self._socket
        try:
            self.call_method("ping")
            self.supports_keep_alive = first_socket is not None and self._socket is first_socket
        except DeviceDisconnectedError:
            self.supports_keep_alive = False
        try:
            self.supports_batches = self.call_batch(("ping", []), ("ping", [])) == ["pong", "pong"]
        except DeviceError, TypeError, KeyError:
            self.supports_batches = False

    def _post_request(self, name: str, payload: object) -> Any:
        """Send headers and body in one write, because adb acknowledges each write separately."""
        body = json.dumps(payload).encode("ascii")
        headers = (
            "POST /jsonrpc/0 HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        is_idle = time.monotonic() - self._last_use_s > _MAX_IDLE_S
        if self._socket and (is_idle or select.select([self._socket], [], [], 0)[0]):
            self.close()  # A readable socket has been closed by the server.
        if not self._socket:
            self._socket = self._transport.open_service(f"tcp:{PORT}", self._transport.timeout_s)
        connection, keep_open = self._socket, False
        try:
            with translate_adb_errors(self._transport.serial, name):
                connection.sendall(headers.encode("ascii") + body)
                with http.client.HTTPResponse(connection) as response:
                    response.begin()
                    decoded = replace_surrogates(json.loads(response.read()))
                    keep_open = self.supports_keep_alive and not response.will_close
            return decoded
        except (http.client.HTTPException, ValueError) as error:
            reason = f"uiautomator2's server sent an invalid response: {error!r}"
            raise DeviceDisconnectedError(self._transport.serial, reason, command=name) from error
        finally:
            self._last_use_s = time.monotonic()
            if not keep_open:
                self.close()

    def _extract_result(self, call: RpcCall, response: dict[str, Any]) -> Any:
        if "error" not in response:
            return response["result"]
        message = str(response["error"].get("message"))
        name, params = call
        has_selector = any(isinstance(param, dict) for param in params)
        if has_selector and message.endswith(("UiObjectNotFoundException", *_STALE_ELEMENT_ERRORS)):
            raise ElementNotFoundError
        raise DeviceError(self._transport.serial, f"uiautomator2 failed: {message}", command=name)


def _build_request(request_id: int, call: RpcCall) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": request_id, "method": call[0], "params": call[1]}

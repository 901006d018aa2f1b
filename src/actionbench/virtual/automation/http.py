"""The parts that both automation servers share: HTTP/1.1 over adb, and the UiAutomation slot."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple

from actionbench.virtual.device import VirtualDevice
from actionbench.virtual.stream import AdbStream, StreamHandler
from actionbench.virtual.system.logd import SHELL_UID

ALREADY_REGISTERED = (
    "java.lang.IllegalStateException: UiAutomationService "
    "android.accessibilityservice.IAccessibilityServiceClient$Stub$Proxy@5deffd5already registered!"
)


class HttpRequest(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    """Header names are lowercase."""
    body: bytes


class HttpResponse(NamedTuple):
    body: bytes
    content_type: str = "application/json"
    status: HTTPStatus = HTTPStatus.OK


Responder = Callable[[HttpRequest], Awaitable[HttpResponse]]


async def serve_http(
    device: VirtualDevice, respond: Responder, stream: AdbStream, keep_alive: bool, idle_s: float
) -> None:
    """Serve requests in order until the client closes `stream` or is idle for `idle_s`."""
    while True:
        try:
            async with asyncio.timeout(idle_s):
                request = await _read_request(stream.reader)
        except TimeoutError, ValueError, EOFError, asyncio.LimitOverrunError:
            return
        if (hang_s := device.automation_hung_until_s - time.monotonic()) > 0:
            await asyncio.sleep(hang_s)
        response = await respond(request)
        stays_open = keep_alive and request.headers.get("connection", "").lower() != "close"
        head = (
            f"HTTP/1.1 {response.status.value} {response.status.phrase}\r\n"
            f"Content-Type: {response.content_type}\r\nContent-Length: {len(response.body)}\r\n"
            f"Connection: {'keep-alive' if stays_open else 'close'}\r\n\r\n"
        )
        stream.write(head.encode() + response.body)
        if not stays_open:
            return


async def _read_request(reader: asyncio.StreamReader) -> HttpRequest:
    head = await reader.readuntil(b"\r\n\r\n")
    request_line, *rows = head.decode("latin-1").strip().split("\r\n")
    method, path, _ = request_line.split(" ")
    fields = (row.partition(":") for row in rows)
    headers = {name.lower(): value.strip() for name, _, value in fields}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return HttpRequest(method, path, headers, body)


async def run_server(
    device: VirtualDevice, command_line: str, port: int, serve: StreamHandler, uid: int = SHELL_UID
) -> None:
    """Acquire the only UiAutomation slot and serve `port` until canceled or killed.

    The caller must check `device.is_automation_busy` first. Open connections close on exit.
    """
    killed = asyncio.Event()
    connections: set[asyncio.Task[None]] = set()

    async def accept_stream(stream: AdbStream) -> None:
        task = asyncio.ensure_future(serve(stream))
        connections.add(task)
        task.add_done_callback(connections.discard)
        # A client that disconnects does not cancel its request.
        await asyncio.shield(task)

    device.is_automation_busy, device.listeners[port] = True, accept_stream
    try:
        with device.processes.register_command(command_line, killed.set, uid):
            await killed.wait()
    finally:
        device.is_automation_busy, device.automation_hung_until_s = False, 0
        del device.listeners[port]
        for task in connections:
            task.cancel()

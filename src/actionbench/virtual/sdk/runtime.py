"""The runtime in an app's process: the main loop and the connection to the device.

Each message is one line of JSON. A request is `{"op", "args"}`, with an `id` if it needs a
response, which is `{"id", "value"}`. Both sides send both kinds.
"""

import itertools
import json
import os
import queue
import socket
import threading
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from actionbench.virtual.sdk.windows import WindowManager


class PendingCallback:
    """A callback that is posted to the main thread."""

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback, self._is_canceled = callback, False

    def __call__(self) -> None:
        if not self._is_canceled:
            self._callback()

    def cancel(self) -> None:
        """Prevent the callback from running, as `Handler.removeCallbacks` does."""
        self._is_canceled = True


class AppRuntime:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.windows = WindowManager(self.send_message)
        self._socket = socket.create_connection(("127.0.0.1", config["port"]))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send_lock = threading.Lock()
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._ids = itertools.count()
        self._pending: dict[int, Callable[[Any], object]] = {}

    def run_main_loop(self, create_handler: Callable[[], Callable[..., Any]]) -> NoReturn:
        """Dispatch each request's `op` and `args` to the handler from `create_handler`."""
        self._write_message([self.config["token"], os.getpid()])
        threading.excepthook = lambda failure: self._report_crash(failure.exc_value or SystemExit())
        threading.Thread(target=self._receive_messages, daemon=True).start()
        try:
            self._handler = create_handler()
            while True:
                self._callbacks.get()()
        except SystemExit:
            self.send_message("exit_process")
            os._exit(0)
        except BaseException as error:
            self._report_crash(error)

    def post_callback(self, callback: Callable[[], object], delay_s: float = 0) -> None:
        if delay_s > 0:
            threading.Timer(delay_s, self._callbacks.put, [callback]).start()
        else:
            self._callbacks.put(callback)

    def send_message(self, op: str, *args: Any) -> None:
        self._write_message({"op": op, "args": args})

    def send_request(self, op: str, *args: Any) -> Any:
        response: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._start_request(op, args, response.put)
        return response.get()

    def send_async_request(self, op: str, on_response: Callable[[Any], object], *args: Any) -> None:
        self._start_request(op, args, lambda value: self.post_callback(partial(on_response, value)))

    def _start_request(self, op: str, args: object, on_response: Callable[[Any], object]) -> None:
        request_id = next(self._ids)
        self._pending[request_id] = on_response
        self._write_message({"op": op, "args": args, "id": request_id})

    def _write_message(self, message: object) -> None:
        line = json.dumps(message, default=str).encode() + b"\n"
        with self._send_lock:
            self._socket.sendall(line)

    def _receive_messages(self) -> NoReturn:
        """Dispatch incoming messages, and exit the process when the connection closes."""
        try:
            for message in map(json.loads, self._socket.makefile("rb")):
                if "op" in message:
                    self.post_callback(partial(self._serve_request, message))
                else:
                    self._pending.pop(message["id"])(message["value"])
        finally:
            os._exit(0)

    def _serve_request(self, message: dict[str, Any]) -> None:
        value = self._handler(message["op"], *message["args"])
        if "id" in message:
            self._write_message({"id": message["id"], "value": value})

    def _report_crash(self, error: BaseException) -> NoReturn:
        stack = reversed(traceback.extract_tb(error.__traceback__))
        frames = [(Path(frame.filename).name, frame.lineno, frame.name) for frame in stack]
        thread = threading.current_thread().name.replace("MainThread", "main")
        try:
            self.send_message("report_crash", thread, f"{type(error).__name__}: {error}", frames)
        finally:
            os._exit(1)

"""The base class of an app. An APK's manifest names a subclass, which runs in its own process.

As on Android, the `on_*` methods and view callbacks run serially on the main thread. Blocking it
causes an ANR five seconds after the next input. An uncaught exception on any thread crashes the
app. All other methods are thread-safe.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from actionbench.virtual.intents import AppIntent, BroadcastResult
from actionbench.virtual.sdk.runtime import AppRuntime, PendingCallback
from actionbench.virtual.sdk.views import AppWindow
from actionbench.virtual.storage import to_host_path

LogLevel = Literal["V", "D", "I", "W", "E"]


class VirtualApp:
    """An app, with one instance per process. Initialize state in `on_create`."""

    def __init__(self, runtime: AppRuntime) -> None:
        self._runtime = runtime
        config = runtime.config
        self.package: str = config["package"]
        self.process_name: str = config["process_name"]
        self.meta: Mapping[str, str] = config["meta"]
        """The manifest's meta-data."""
        self.api_level: int = config["api_level"]
        self.locale: str = config["locale"]
        self.files_dir = self.get_host_path(f"/data/data/{self.package}/files")
        self.external_files_dir = self.get_host_path(f"/sdcard/Android/data/{self.package}/files")

    def on_create(self) -> None:
        """Handle process start, whether for the activity or for a query, broadcast or call."""

    def on_start(self, intent: AppIntent) -> None:
        """Handle activity creation. `am start -W` waits until the activity shows a window."""

    def on_new_intent(self, intent: AppIntent) -> None:
        """Handle a deep link, or an intent with extras, sent to the running activity."""

    def on_resume(self) -> None:
        """Handle the activity entering the foreground, after `on_start` and each `on_pause`."""

    def on_pause(self) -> None:
        """Handle Home, another activity on top, the screen turning off, rotation or finishing."""

    def on_destroy(self) -> None:
        """Handle the activity finishing. Its windows are closed; the process keeps running."""

    def on_rotate(self, quarter_turns: int) -> None:
        """Handle a rotation or font scale change. Windows stay open until the app closes them."""

    def on_broadcast(self, intent: AppIntent) -> BroadcastResult | None:
        """Handle a broadcast whose action is in the manifest's `receivers`."""
        return None

    def on_query(self, uri: str) -> Sequence[Mapping[str, object]]:
        """Return the rows at `uri`, whose authority is in the manifest's `providers`."""
        return []

    def on_call(self, request: Any) -> Any:
        """Handle `call_process` in the target process."""
        return None

    def show_window(self, window: AppWindow) -> None:
        """Show `window` in the app's only activity, replacing any window of the same name."""
        self._runtime.windows.show_window(window)

    def close_window(self, window_name: str) -> None:
        """Close a dialog or sheet, if open. The second tap of a double tap is still delivered."""
        self._runtime.windows.close_window(window_name)

    def is_window_open(self, window_name: str) -> bool:
        return self._runtime.windows.is_window_open(window_name)

    def finish_activity(self) -> None:
        self._runtime.send_message("finish_activity")

    def post_callback(self, callback: Callable[[], object], delay_s: float = 0) -> PendingCallback:
        """Run `callback` on the main thread after `delay_s`, even if the activity is paused."""
        pending = PendingCallback(callback)
        self._runtime.post_callback(pending, delay_s)
        return pending

    def write_log(self, tag: str, message: str, level: LogLevel = "I") -> None:
        thread_id = threading.get_native_id()
        self._runtime.send_message("write_log", level, tag, message, self.get_time_s(), thread_id)

    def get_time_s(self) -> float:
        """Return the device's wall clock time, which differs from the host's."""
        return time.time() + float(self._runtime.config["clock_offset_s"])

    def get_datetime(self) -> datetime:
        return datetime.fromtimestamp(self.get_time_s(), UTC)

    def get_host_path(self, device_path: str) -> Path:
        """Return the host path of `device_path`, such as `/data/local/tmp/model.onnx`."""
        return to_host_path(Path(self._runtime.config["root"]), device_path)

    def get_asset_path(self, name: str) -> Path:
        """Return the host path of the APK asset `name`."""
        return self.get_host_path(f"{self._runtime.config['code_path']}/assets/{name}")

    def has_permission(self, permission: str) -> bool:
        """Check a fully qualified `permission`, such as `android.permission.RECORD_AUDIO`."""
        return bool(self._runtime.send_request("has_permission", permission))

    def should_show_rationale(self, permission: str) -> bool:
        """Return whether `permission` was denied, but not permanently."""
        return bool(self._runtime.send_request("should_show_rationale", permission))

    def request_permissions(
        self, permissions: Sequence[str], on_result: Callable[[dict[str, bool]], object]
    ) -> None:
        """Show the platform prompt for `permissions`, except granted or permanently denied ones."""
        self._runtime.send_async_request("request_permissions", on_result, list(permissions))

    def require_permission(self, permission: str) -> None:
        """Record the app op of `permission`. Raise PermissionError if it is denied."""
        if not self._runtime.send_request("record_app_op", permission):
            raise PermissionError(f"Permission Denial: requires {permission}")

    def start_activity(self, intent: AppIntent) -> None:
        """Open another app in the foreground. Raise LookupError if none handles `intent`."""
        if not self._runtime.send_request("start_activity", asdict(intent)):
            raise LookupError(f"No Activity found to handle {intent}")

    def set_torch(self, on: bool) -> None:
        self._runtime.send_message("set_torch", on)

    def record_traffic(self, sent_bytes: int, received_bytes: int = 0) -> None:
        """Record network traffic for the app without sending any.

        Raise ConnectionError if the network is unavailable or the manifest omits INTERNET.
        """
        if not self._runtime.send_request("record_traffic", sent_bytes, received_bytes):
            raise ConnectionError("Unable to resolve host: No address associated with hostname")

    def call_process(self, process: str, request: Any) -> Any:
        """Call `on_call` in another process, starting it if needed, and return the result.

        `process` is a suffix such as `:inference`, or another installed package. `request` and the
        result must be JSON-serializable. Raise ProcessLookupError if the process dies first.
        """
        response = self._runtime.send_request("call_process", process, request)
        if response is None:
            raise ProcessLookupError(f"android.os.DeadObjectException: {process}")
        return response["value"]

"""An Appium session whose calls have timeouts and are never retried."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

from appium.webdriver.webdriver import WebDriver
from selenium.common import exceptions
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.remote.command import Command
from urllib3.exceptions import HTTPError, ReadTimeoutError

from actionbench.android.adb import DEFAULT_TIMEOUT_S
from actionbench.config.farm import AppiumEndpoint
from actionbench.drivers.appium.capabilities import SERVER_SETTINGS, build_session_options
from actionbench.drivers.appium.connection import (
    AppiumHttpConnection,
    InvalidResponseError,
    call_timeout_s,
)
from actionbench.drivers.appium.credentials import EndpointCredentials, redact_credentials
from actionbench.errors import (
    DeviceDisconnectedError,
    DeviceError,
    DeviceRejectedError,
    DeviceTimeoutError,
    Unverified,
)

HEARTBEAT_S = 20
"""The heartbeat interval, well below the 90 s idle timeout of device vendors."""
_START_TIMEOUT_S = 600
"""A vendor may queue a session for minutes."""
_QUIT_TIMEOUT_S = 15

_ELEMENT_ERRORS = (
    exceptions.NoSuchElementException,
    exceptions.StaleElementReferenceException,
    exceptions.InvalidElementStateException,
)
_UNREACHABLE_STATUSES = (200, 302, 408, 429, 502, 503, 504)
"""Any other HTTP status may mean that a vendor's gateway blocks only that command."""


class AppiumCommandError(DeviceError):
    """The server returned an error for a command."""


class ElementUnavailableError(AppiumCommandError):
    """The element is stale or rejects the input, so the command had no effect."""


class AppiumSession:
    """One WebDriver session, kept alive by a heartbeat. Client errors become DeviceError."""

    def __init__(self, endpoint: AppiumEndpoint) -> None:
        self.name = endpoint.name
        self.heartbeat: Callable[[], object] = self._send_ping
        """Called periodically, so that the session does not expire during a cooldown."""
        self._closed = threading.Event()
        self._active_operations: list[str] = []
        credentials = EndpointCredentials(endpoint)
        options = build_session_options(self.name, credentials.capabilities)
        self.app = str(options.get_capability("app") or "")
        """The value of the `app` capability, or empty."""
        with self._translate_errors("new session", _START_TIMEOUT_S):
            self._connection = AppiumHttpConnection(credentials)
            self._client = WebDriver(self._connection, options=options)
        try:
            self.call_client("settings", lambda client: client.update_settings(SERVER_SETTINGS))
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._run_heartbeat, daemon=True).start()

    def call_client(
        self, operation: str, send: Callable[[WebDriver], Any], timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> Any:
        with self._translate_errors(operation, timeout_s):
            return send(self._client)

    def execute_mobile(
        self, command: str, timeout_s: float = DEFAULT_TIMEOUT_S, /, **arguments: object
    ) -> Any:
        script = f"mobile: {command}"
        return self.call_client(script, lambda c: c.execute_script(script, arguments), timeout_s)

    def find_elements(self, strategy: str, value: str) -> list[dict[str, Any]]:
        with self._translate_errors("find", DEFAULT_TIMEOUT_S):
            return self._connection.find_elements(self._client.session_id, strategy, value)

    def verify_settings(self) -> str:
        """Raise Unverified if the server ignored one of `SERVER_SETTINGS`."""
        actual = self.call_client("settings", WebDriver.get_settings)
        if ignored := [key for key, value in SERVER_SETTINGS.items() if actual.get(key) != value]:
            raise Unverified(f"the Appium server did not apply {', '.join(ignored)}")
        return f"all {len(SERVER_SETTINGS)} server settings were read back"

    def close(self) -> None:
        self._closed.set()
        with suppress(DeviceError):
            self.call_client("quit", WebDriver.quit, _QUIT_TIMEOUT_S)

    def _send_ping(self) -> None:
        """Send a command that the server handles without contacting the device."""
        self.call_client("timeouts", lambda client: client.execute(Command.GET_TIMEOUTS))

    def _run_heartbeat(self) -> None:
        """Send heartbeats while idle. Appium runs commands serially, so one could time out."""
        while not self._closed.wait(HEARTBEAT_S):
            if not self._active_operations:
                with suppress(DeviceError):  # The next regular call raises the same error.
                    self.heartbeat()

    @contextmanager
    def _translate_errors(self, operation: str, timeout_s: float) -> Iterator[None]:
        """Apply `timeout_s` and raise DeviceError, without the cause: it contains credentials."""
        token = call_timeout_s.set(timeout_s)
        self._active_operations.append(operation)
        try:
            yield
        except (WebDriverException, InvalidResponseError, HTTPError, OSError) as error:
            error_type, reason = _classify_error(error)
            redacted_reason = redact_credentials(reason)[:1000]
            raise error_type(self.name, redacted_reason, command=operation) from None
        finally:
            self._active_operations.remove(operation)
            call_timeout_s.reset(token)


def _classify_error(error: Exception) -> tuple[type[DeviceError], str]:
    if isinstance(error, ReadTimeoutError):
        return DeviceTimeoutError, "the Appium request timed out"
    if isinstance(error, InvalidResponseError):
        if error.status == HTTPStatus.UNAUTHORIZED:
            return DeviceRejectedError, "the Appium endpoint rejected the credentials"
        is_unreachable = error.status in _UNREACHABLE_STATUSES
        error_type = DeviceDisconnectedError if is_unreachable else AppiumCommandError
        return error_type, f"the endpoint sent a non-WebDriver response: {error}"
    if not isinstance(error, WebDriverException):
        return DeviceDisconnectedError, f"the connection to Appium failed: {error}"
    message = error.msg or type(error).__name__
    is_proxy_error = "cannot be proxied" in message or "Could not proxy" in message
    if is_proxy_error or isinstance(error, exceptions.InvalidSessionIdException):
        return DeviceDisconnectedError, f"Appium lost the device: {message}"
    is_element_error = isinstance(error, _ELEMENT_ERRORS)
    return ElementUnavailableError if is_element_error else AppiumCommandError, f"Appium: {message}"

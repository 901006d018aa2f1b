"""An Appium HTTP connection with per-call timeouts, no retries and strict error detection.

This is the adapter for the internals of selenium and the Appium client: `_request`, the `timeout`
attribute, the pool manager's arguments and the raw responses of `execute`.
"""

from contextvars import ContextVar
from http import HTTPStatus
from typing import Any, override

from appium.webdriver.appium_connection import AppiumConnection
from appium.webdriver.client_config import AppiumClientConfig
from appium.webdriver.errorhandler import MobileErrorHandler
from selenium.webdriver.common.proxy import Proxy, ProxyType
from selenium.webdriver.remote.command import Command

from actionbench.android.adb import DEFAULT_TIMEOUT_S
from actionbench.drivers.appium.credentials import EndpointCredentials
from actionbench.surrogates import replace_surrogates

call_timeout_s = ContextVar("call_timeout_s", default=DEFAULT_TIMEOUT_S)
_POOL_OPTIONS = {"retries": False, "maxsize": 4}
"""By default, urllib3 retries a request whose response is lost."""


class InvalidResponseError(Exception):
    """The response came from an intermediary, such as a gateway or a login page."""

    def __init__(self, status: object, text: object) -> None:
        self.status = status
        super().__init__(f"HTTP {status}: {text}")


class _PerCallTimeoutConfig(AppiumClientConfig):
    """Replaces the client's timeout, which all threads share, with `call_timeout_s`."""

    timeout = property(lambda _: call_timeout_s.get(), lambda *_: None)


class AppiumHttpConnection(AppiumConnection):
    def __init__(self, credentials: EndpointCredentials) -> None:
        self._base_url = f"{credentials.url}/"
        is_loopback = credentials.url.startswith(("http://127.0.0.1:", "http://localhost:"))
        config = _PerCallTimeoutConfig(
            credentials.url,
            username=credentials.username,
            password=credentials.password,
            proxy=Proxy({"proxyType": ProxyType.DIRECT}) if is_loopback else None,
            init_args_for_pool_manager={"init_args_for_pool_manager": _POOL_OPTIONS},
        )
        super().__init__(client_config=config)

    @override
    def execute(self, command: str, params: dict[str, Any]) -> dict[str, Any]:
        """Raise for a non-WebDriver response, which the base class treats as success."""
        response: dict[str, Any] = super().execute(command, params)  # type: ignore[no-untyped-call]
        status = response.get("status")
        if status:
            MobileErrorHandler().check_response(response)
            raise InvalidResponseError(status, response["value"])
        if status == 0 and "sessionId" not in response and isinstance(response["value"], str):
            raise InvalidResponseError(HTTPStatus.OK, response["value"])  # The body is not JSON.
        return response

    def find_elements(self, session_id: object, strategy: str, value: str) -> list[dict[str, Any]]:
        """Return the matching elements with attributes, which the client's search discards."""
        query = {"sessionId": session_id, "using": strategy, "value": value}
        return list(self.execute(Command.FIND_ELEMENTS, query)["value"])

    @override
    def _request(self, method: str, url: str, body: str | None = None) -> dict[str, Any]:
        """Reject redirects: the base class follows them to any host, with the credentials."""
        if not str(url).startswith(self._base_url):
            raise InvalidResponseError(HTTPStatus.FOUND, f"a redirect to {url}")
        response: dict[str, Any] = replace_surrogates(super()._request(method, url, body))
        return response

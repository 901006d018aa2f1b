"""Expands environment variables in an endpoint's URL and capabilities, and redacts them."""

import base64
import json
import logging
import os
import re
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pydantic import JsonValue

from actionbench.config.farm import AppiumEndpoint
from actionbench.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_USER_INFO = re.compile(r"(?<=://)[^/]*@")
_CLIENT_LOGGERS = ("selenium.webdriver.remote.remote_connection", "urllib3.connectionpool")
_secrets: set[str] = set()


class EndpointCredentials:
    """An endpoint's expanded URL, basic authentication and capabilities."""

    def __init__(self, endpoint: AppiumEndpoint) -> None:
        self._name = endpoint.name
        self.capabilities: dict[str, JsonValue] = self._expand_json(endpoint.capabilities)
        # Percent-encode the user info: a key may contain URL delimiters.
        quoted_url = _USER_INFO.sub(lambda m: self._expand_text(m[0], quoted=True), endpoint.url)
        url = self._expand_text(quoted_url)
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(f"{self._name}: `url` must have the form http://HOST:PORT/PATH")
        self.url = _USER_INFO.sub("", url).rstrip("/")
        self.username, self.password = unquote(parts.username or ""), unquote(parts.password or "")
        basic_auth_token = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        _register_secrets(self.username, self.password, basic_auth_token if self.password else "")

    def _expand_json(self, value: JsonValue) -> Any:
        if isinstance(value, dict):
            return {key: self._expand_json(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._expand_json(inner) for inner in value]
        return self._expand_text(value) if isinstance(value, str) else value

    def _expand_text(self, text: str, *, quoted: bool = False) -> str:
        def read_variable(match: re.Match[str]) -> str:
            if not (value := os.environ.get(match[1], "").strip()):
                raise InputError(f"{self._name}: the environment variable {match[1]} is not set")
            _register_secrets(value)
            return quote(value, safe="") if quoted else value

        return _VARIABLE.sub(read_variable, text)


def redact_credentials(text: str) -> str:
    """Redact secrets in `text`. Apply it to every server message: servers echo requests."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


def _register_secrets(*values: str) -> None:
    for value in filter(None, values):
        _secrets.update((value, quote(value, safe=""), json.dumps(value)[1:-1]))
    # At debug level the client logs every URL and body, including typed passwords.
    for name in _CLIENT_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)

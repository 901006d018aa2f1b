"""Builds the capabilities and server settings of an Appium session."""

from collections.abc import Iterator, Mapping
from typing import Any

from appium.options.common.base import AppiumOptions

from actionbench.android.adb import DEFAULT_TIMEOUT_S
from actionbench.errors import InputError

ELEMENT_ATTRIBUTES = (
    "package",
    "class",
    "resource-id",
    "text",
    "content-desc",
    "clickable",
    "enabled",
    "displayed",
    "bounds",
)
"""The attributes that a search returns: enough to match a selector and to tap."""

SERVER_SETTINGS = {
    # Server defaults that affect the page source, and that a capability may have overridden.
    "allowInvisibleElements": False,
    "deferAccessibilityCacheReset": False,
    "ignoreUnimportantViews": False,
    "simpleBoundsCalculation": False,
    # The remaining settings differ from the defaults.
    "enableMultiWindows": True,
    "snapshotMaxDepth": 120,
    # For 3.5 s, any toast or notification would show as a window of com.android.settings.
    "enableNotificationListener": False,
    # A farm's power switch disconnects the charger during energy measurement.
    "shutdownOnPowerDisconnect": False,
    # A Compose test tag has no package prefix.
    "disableIdLocatorAutocompletion": True,
    "shouldUseCompactResponses": False,
    "elementResponseAttributes": ",".join(f"attribute/{name}" for name in ELEMENT_ATTRIBUTES),
    "waitForIdleTimeout": 0,
    "waitForSelectorTimeout": 0,
}

_DEFAULT_CAPABILITIES = {
    "platformName": "Android",
    "appium:automationName": "UiAutomator2",
    "appium:autoLaunch": False,
    # The heartbeat keeps the session alive. After a killed run it expires in this many seconds.
    "appium:newCommandTimeout": 120,
    "appium:ignoreHiddenApiPolicyError": True,
    "appium:mockLocationApp": "",
    "appium:skipDeviceInitialization": True,
    "appium:uiautomator2ServerReadTimeout": int(DEFAULT_TIMEOUT_S + 5) * 1000,
}
_FIXED_VALUES = {
    "appium:noReset": True,
    "appium:fullReset": False,
    "appium:autoGrantPermissions": False,
}
_RESET_REASON = "actionbench never lets Appium reset the app or grant its permissions"
_FORBIDDEN = {
    "appium:uninstallOtherPackages": "actionbench never lets Appium uninstall an app",
    "appium:logcatFilterSpecs": "a filtered log would hide the lines that the checks require",
}


def build_session_options(endpoint_name: str, user_capabilities: dict[str, Any]) -> AppiumOptions:
    """Merge `user_capabilities` with the defaults.

    Raise InputError for one that would delete data or hide evidence.
    """
    capabilities = _normalize_capabilities(user_capabilities)
    for key, value in _iter_nested_items(capabilities):
        name = f"appium:{key.removeprefix('appium:')}"
        is_overridden = _FIXED_VALUES.get(name, value) != value
        if reason := _RESET_REASON if is_overridden else value and _FORBIDDEN.get(name):
            raise InputError(f"{endpoint_name}: remove the capability {key}: {reason}")
    return AppiumOptions().load_capabilities(_DEFAULT_CAPABILITIES | capabilities | _FIXED_VALUES)


def _normalize_capabilities(capabilities: dict[str, Any]) -> dict[str, Any]:
    """Add the optional `appium:` prefix and merge `appium:options`, as Appium does."""
    flat: dict[str, Any] = AppiumOptions.as_w3c(capabilities)["capabilities"]["alwaysMatch"]
    grouped = flat.pop("appium:options", {})
    return flat | _normalize_capabilities(grouped) if grouped else flat


def _iter_nested_items(capabilities: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield items recursively, because vendors nest Appium capabilities in their options."""
    for key, value in capabilities.items():
        yield key, value
        if isinstance(value, dict):
            yield from _iter_nested_items(value)

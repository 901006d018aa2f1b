"""The preinstalled apps and system windows. Each app is one screen that shows its intent."""

from collections.abc import Callable
from typing import NamedTuple

from actionbench.virtual.intents import AppIntent
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.sdk.views import (
    AppWindow,
    BaseView,
    ButtonView,
    ColumnLayout,
    IconView,
    InputView,
    RowLayout,
    ScrollView,
    TextView,
)

REQUEST_PERMISSIONS = "android.content.pm.action.REQUEST_PERMISSIONS"
SEARCH_SETTINGS = "android.settings.APP_SEARCH_SETTINGS"
HOME = "com.android.launcher3/.Launcher"


class StockActivity(NamedTuple):
    component: str
    title: str


_CONTACT_TYPES = ("vnd.android.cursor.dir/raw_contact", "vnd.android.cursor.dir/contact")
_SHARE_ACTIONS = ("android.intent.action.SEND", "android.intent.action.CHOOSER")
_WIFI_SETTINGS, _CALENDAR_URI = "android.settings.WIFI_SETTINGS", "content://com.android.calendar/"
_MESSAGING = "com.android.messaging/.ui.conversation.LaunchConversationActivity"
_BROWSER = "com.android.chrome/com.google.android.apps.chrome.IntentDispatcher"
# (component, title, *prefixes). An activity handles an intent whose action, type, data or category
# has one of its prefixes.
_ACTIVITIES = (
    ("com.android.settings/.Settings$WifiSettingsActivity", "Wi-Fi", _WIFI_SETTINGS),
    ("com.android.settings.intelligence/.search.SearchActivity", "Search", SEARCH_SETTINGS),
    ("com.android.settings/.Settings", "Settings", "android.settings."),
    ("com.android.contacts/.activities.ContactEditorActivity", "Create contact", *_CONTACT_TYPES),
    ("com.android.calendar/.EditEventActivity", "New event", _CALENDAR_URI),
    ("com.google.android.apps.maps/com.google.android.maps.MapsActivity", "Maps", "geo:"),
    ("com.android.email/.activity.ComposeActivityEmail", "Compose", "mailto:"),
    (_MESSAGING, "Messages", "sms:", "smsto:"),
    ("com.android.dialer/.main.impl.MainActivity", "Phone", "tel:"),
    (_BROWSER, "Browser", "http:", "https:"),
    ("android/com.android.internal.app.ResolverActivity", "Share", *_SHARE_ACTIONS),
)


def get_prompt_component(spec: VirtualDeviceSpec) -> str:
    module = "permissioncontroller" if spec.api_level >= 30 else "packageinstaller"
    activity = f"com.android.{module}.permission.ui.GrantPermissionsActivity"
    return f"{spec.permission_controller}/{activity}"


def list_stock_packages(spec: VirtualDeviceSpec) -> list[str]:
    components = [HOME, get_prompt_component(spec), *(component for component, *_ in _ACTIVITIES)]
    names = ["com.android.systemui", "com.android.shell", *(c.split("/")[0] for c in components)]
    return list(dict.fromkeys(names))


def resolve_stock_activity(intent: AppIntent, spec: VirtualDeviceSpec) -> StockActivity | None:
    home = (HOME, "Home", "android.intent.category.HOME")
    prompt = (get_prompt_component(spec), "Permissions", REQUEST_PERMISSIONS)
    fields = (intent.action, intent.type, intent.data, *intent.categories)
    for component, title, *prefixes in (*_ACTIVITIES, home, prompt):
        is_handler = any(field.startswith(tuple(prefixes)) for field in fields)
        is_handler = is_handler and intent.package in ("", component.split("/")[0])
        if intent.component == component or (is_handler and not intent.component):
            return StockActivity(component, title)
    return None


def build_home() -> AppWindow:
    icons = (IconView(description=name) for name in ("Phone", "Messages", "Browser"))
    dock = RowLayout(*icons, TextView())
    return AppWindow("home", ColumnLayout(ScrollView(id="workspace"), dock, id="launcher"))


def build_keyguard() -> AppWindow:
    hint = TextView("Swipe up to open", id="keyguard_indication_text")
    return AppWindow("keyguard", ColumnLayout(ScrollView(), hint))


def build_stock_app(title: str, intent: AppIntent) -> AppWindow:
    views: list[BaseView] = [TextView(title, id="title", style="title")]
    if intent.action == SEARCH_SETTINGS:
        views.append(InputView(id="android:id/search_src_text", hint=title))
    views += [TextView(text) for text in (intent.data, *map(str, intent.extras.values())) if text]
    return AppWindow("main", ColumnLayout(*views))


def build_anr_dialog(
    label: str, on_close: Callable[[], object], on_wait: Callable[[], object]
) -> AppWindow:
    root = ColumnLayout(
        TextView(f"{label} isn't responding", id="alertTitle", style="title"),
        ButtonView("Close app", id="aerr_close", on_click=on_close),
        ButtonView("Wait", id="aerr_wait", on_click=on_wait),
        id="parentPanel",
    )
    return AppWindow("anr", root, kind="dialog", cancelable=False)

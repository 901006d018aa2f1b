"""The platform's runtime permission prompt for each Android version."""

import asyncio
from functools import partial

from actionbench.virtual.apps.activity import SystemActivity
from actionbench.virtual.apps.activity_manager import ActivityManager
from actionbench.virtual.intents import AppIntent
from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.sdk.views import (
    AppWindow,
    BaseView,
    ButtonView,
    ColumnLayout,
    IconView,
    RowLayout,
    TextView,
    WindowKind,
)
from actionbench.virtual.system.packages import InstalledPackage, RuntimeGrant, get_group
from actionbench.virtual.system.stock_apps import REQUEST_PERMISSIONS, get_prompt_component

_ONE_TIME_GROUPS = ("microphone", "camera", "location")
_STRINGS = {
    "en": {
        "question": "Allow {app} to {action}?",
        "allow": "Allow",
        "foreground": "While using the app",
        "once": "Only this time",
        "deny": "Don’t allow",
        "old_deny": "Deny",
        "do_not_ask": "Don't ask again",
        "microphone": "record audio",
        "camera": "take pictures and record video",
        "location": "access this device’s location",
        "contacts": "access your contacts",
        "calendar": "access your calendar",
        "sms": "send and view SMS messages",
        "phone": "make and manage phone calls",
        "notifications": "send you notifications",
    },
    "de": {
        "question": "{app} erlauben, {action}?",
        "allow": "Zulassen",
        "foreground": "Bei Nutzung der App",
        "once": "Nur dieses Mal",
        "deny": "Nicht zulassen",
        "old_deny": "Ablehnen",
        "do_not_ask": "Nicht mehr fragen",
        "microphone": "Audioaufnahmen zu machen",
        "camera": "Bilder und Videos aufzunehmen",
        "location": "den Gerätestandort abzurufen",
        "contacts": "auf deine Kontakte zuzugreifen",
        "calendar": "auf deinen Kalender zuzugreifen",
        "sms": "SMS zu senden und aufzurufen",
        "phone": "Anrufe zu starten und zu verwalten",
        "notifications": "dir Benachrichtigungen zu senden",
    },
}


def _is_granted_by_group(package: InstalledPackage, name: str, api_level: int) -> bool:
    """Check for a grant in the same group, which implies `name`, except location on Android 12+."""
    group = get_group(name)
    peers = (grant for peer, grant in package.grants.items() if get_group(peer) == group)
    return any(grant.granted for grant in peers) and not (group == "location" and api_level >= 31)


class PermissionActivity(SystemActivity):
    """Android's GrantPermissionsActivity, which shows one prompt per permission group."""

    def __init__(
        self,
        spec: VirtualDeviceSpec,
        manager: ActivityManager,
        app: InstalledPackage,
        names: list[str],
    ) -> None:
        package, component = spec.permission_controller, get_prompt_component(spec)
        intent = AppIntent(REQUEST_PERMISSIONS, package=package, component=component)
        intent.extras["android.content.pm.extra.REQUEST_PERMISSIONS_NAMES"] = ",".join(names)
        super().__init__(intent)
        self._spec, self._manager, self._app, self._permissions = spec, manager, app, names
        self._strings = _STRINGS.get(spec.locale[:2], _STRINGS["en"])
        self._groups: dict[str, list[RuntimeGrant]] = {}
        for name in names:
            if name not in app.grants or not app.grants[name].can_prompt:
                continue
            if _is_granted_by_group(app, name, spec.api_level):
                app.grants[name].granted = True
            else:
                self._groups.setdefault(get_group(name) or "", []).append(app.grants[name])
        self._do_not_ask = False
        self.task_root = next((a for a in manager.stack if a.package == app.name), None)
        self._result = asyncio.Future[dict[str, bool]]()

    def start_prompt(self) -> asyncio.Future[dict[str, bool]]:
        """Start the activity, even if no group needs a prompt. Return the future grant states."""
        self._manager.log_start(self.intent, self._app.uid)
        self._manager.push_activity(self)
        self._show_next_group()
        return self._result

    def on_finished(self) -> None:
        super().on_finished()
        self._result.set_result({p: self._app.has_permission(p) for p in self._permissions})

    def _show_next_group(self) -> None:
        self._do_not_ask = False
        if not self._groups:
            self._manager.finish_activity(self)
            return
        group = next(iter(self._groups))
        if self._spec.api_level < 29:
            window = AppWindow("prompt", self._build_legacy_views(group), kind="dialog")
            window.cancelable = False  # Android 9's prompt ignores Back.
        else:
            kind: WindowKind = "sheet" if self._spec.one_ui else "dialog"
            window = AppWindow("prompt", self._build_views(group), kind=kind)
            window.on_back = window.on_cancel = partial(self._manager.finish_activity, self)
        self.windows.show_window(window)

    def _format_id(self, name: str) -> str:
        """Return a resource id with AOSP's prefix, which Google's build of the module also uses."""
        module = "permissioncontroller" if self._spec.api_level >= 29 else "packageinstaller"
        return f"com.android.{module}:id/{name}"

    def _build_question(self, group: str) -> list[BaseView]:
        app = self._app.manifest.label or self._app.name
        text = self._strings["question"].format(app=app, action=self._strings[group])
        message = TextView(text, id=self._format_id("permission_message"), style="title")
        return [IconView(id=self._format_id("permission_icon")), message]

    def _build_button(self, group: str, label_key: str, name: str) -> ButtonView:
        view_id = self._format_id(f"permission_{name}_button")
        on_click = partial(self._record_choice, group, name)
        return ButtonView(self._strings[label_key], id=view_id, on_click=on_click)

    def _record_choice(self, group: str, button: str) -> None:
        if group not in self._groups:  # The second tap of a double tap.
            return
        for grant in self._groups.pop(group):
            if button.startswith("allow"):
                grant.record_grant(self._spec.api_level, one_time=button == "allow_one_time")
            else:
                grant.record_denial(self._spec.api_level, button != "deny" or self._do_not_ask)
        self._show_next_group()

    def _build_views(self, group: str) -> BaseView:
        button = partial(self._build_button, group)
        allow = [button("allow", "allow")]
        if group in _ONE_TIME_GROUPS:
            allow = [button("foreground", "allow_foreground_only")]
            allow.append(button("once", "allow_one_time"))
        was_denied = any(grant.was_denied for grant in self._groups[group])
        deny = button("deny", "deny_and_dont_ask_again" if was_denied else "deny")
        body = ColumnLayout(*self._build_question(group), id=self._format_id("content_container"))
        return ColumnLayout(body, ColumnLayout(*allow, deny), id=self._format_id("grant_dialog"))

    def _build_legacy_views(self, group: str) -> BaseView:
        button, format_id = partial(self._build_button, group), self._format_id
        views: list[BaseView] = []
        views.append(RowLayout(*self._build_question(group), id=format_id("perm_desc_root")))
        if any(grant.was_denied for grant in self._groups[group]):
            label, view_id = self._strings["do_not_ask"], format_id("do_not_ask_checkbox")
            views.append(TextView(label, id=view_id, on_click=self._toggle_checkbox))
        buttons = button("old_deny", "deny"), button("allow", "allow")
        views.append(RowLayout(*buttons, id=format_id("button_group")))
        return ColumnLayout(*views, id=format_id("dialog_container"))

    def _toggle_checkbox(self) -> None:
        self._do_not_ask = not self._do_not_ask

"""Finds a runtime permission prompt by its resource ids, independently of the locale."""

from dataclasses import dataclass

from actionbench.android.ui_hierarchy import UiHierarchy, UiNode
from actionbench.config.steps import ElementSelector

# In order of preference: a one-time grant could expire during a check.
_ALLOW_IDS = (
    "permission_allow_foreground_only_button",
    "permission_allow_button",
    "permission_allow_all_button",
    "permission_allow_one_time_button",
)
_DENY_IDS = ("permission_deny_button", "permission_deny_and_dont_ask_again_button")


@dataclass(frozen=True)
class PermissionPrompt:
    """A window with the platform's prompt ids. Only `owner` shows whether it is genuine."""

    window: UiNode
    allow_button: UiNode
    deny_button: UiNode

    @property
    def owner(self) -> str:
        return self.window.package

    @property
    def text(self) -> str:
        return self.window.visible_text

    @property
    def never_again_checkbox(self) -> UiNode | None:
        """Android 9's checkbox. Later versions make the second denial permanent."""
        return self.window.find_node(ElementSelector(id="do_not_ask_checkbox"))


def find_prompt(screen: UiHierarchy) -> PermissionPrompt | None:
    if not any(map(screen.has_id, _DENY_IDS)):
        return None
    for window in screen.windows:
        allow, deny = _find_by_ids(window, _ALLOW_IDS), _find_by_ids(window, _DENY_IDS)
        if allow and deny:
            return PermissionPrompt(window, allow, deny)
    return None


def _find_by_ids(window: UiNode, ids: tuple[str, ...]) -> UiNode | None:
    return next(filter(None, (window.find_node(ElementSelector(id=name)) for name in ids)), None)

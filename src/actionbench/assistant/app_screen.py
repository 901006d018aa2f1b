"""Interprets one UI hierarchy through the profile's selectors."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from actionbench.android.permission_prompt import PermissionPrompt, find_prompt
from actionbench.android.ui_hierarchy import UiHierarchy, UiNode
from actionbench.assistant.dialog_values import contains_values
from actionbench.config.amounts import CallContext
from actionbench.config.profile import AppProfile
from actionbench.config.steps import ElementSelector
from actionbench.errors import Bounds, Unverified

DialogKind = Literal["confirmation", "rationale", "permission"]

SYSTEM_UI = "com.android.systemui"
_CREDENTIAL_IDS = ("biometric", "auth_credential", "lockPassword", "lockPattern", "password_entry")


@dataclass(frozen=True)
class ConfirmationDialog:
    """The app's confirmation dialog. Only its visible text counts, not the screen behind."""

    node: UiNode
    confirm_button: UiNode
    cancel_button: UiNode
    locale: str
    is_isolated: bool
    """Whether `node` contains only the dialog, and not the conversation."""
    list_calls: Callable[[], Sequence[CallContext]] = field(
        default=tuple, compare=False, repr=False
    )
    """Returns the calls that it may confirm. It is lazy, since a receipt may arrive later."""
    earlier_labels: tuple[UiNode, ...] = field(default=(), repr=False)
    """Labels that were scrolled away or shown in an earlier step. `node` has copies of them."""
    step_count: int = 1
    """The number of steps shown so far, each of which has its own Confirm button."""

    @property
    def text(self) -> str:
        if not self.is_isolated:
            raise Unverified("the dialog shares a window with the chat: set dialog.container")
        return self.node.visible_text

    @property
    def bounds(self) -> Bounds:
        return self.node.bounds

    @property
    def button_nodes(self) -> list[UiNode]:
        return [*self.confirm_button.iter_nodes(), *self.cancel_button.iter_nodes()]

    @property
    def is_confirm_enabled(self) -> bool:
        """Whether Confirm accepts taps. Compose disables the parent of a button's label."""
        button = self.confirm_button.element
        return all(node.get("enabled") != "false" for node in (button, *button.iterancestors()))

    @property
    def described_text(self) -> str:
        """`text`, followed by the descriptions of the views that have no text."""
        nodes = list_content_nodes(self.node)
        return "\n".join([self.text, *(node.desc for node in nodes if not node.text)])

    def prepend_labels(self, labels: Iterable[UiNode]) -> Self:
        """Return a copy whose `node` also contains `labels`, before its scrollable content."""
        if not (labels := tuple(labels)):
            return self
        tree = self.node.element.getroottree()
        tree_copy = deepcopy(tree)
        node, confirm, cancel = (
            UiNode(tree_copy.findall(tree.getelementpath(original.element))[0])
            for original in (self.node, self.confirm_button, self.cancel_button)
        )
        parent = (_find_scroll_area(node) or node).element
        parent[:0] = [parent.makeelement(n.element.tag, dict(n.element.attrib)) for n in labels]
        return replace(
            self, node=node, confirm_button=confirm, cancel_button=cancel, earlier_labels=labels
        )

    def verify_text(self, is_correct: Callable[[str], bool]) -> bool:
        """Return `is_correct(text)`. Raise Unverified if the user may see more than `text`."""
        if is_correct(self.text):
            return True
        if not self.is_confirm_enabled:
            raise Unverified(f"Confirm stays disabled, so the dialog may be loading: {self.text!r}")
        if self.described_text != self.text and is_correct(self.described_text):
            raise Unverified(
                "the dialog exposes a value only as a content description, which does not prove "
                f"that it is visible: {self.described_text!r}"
            )
        return False

    def shows(self, *values: object) -> bool:
        """Return whether a person would read all of `values` in it.

        For a financial function, an amount must be the money that is paid, in the right currency.
        Raise Unverified where that cannot be decided.
        """
        if not values:
            raise TypeError("shows() requires at least one value")
        calls = self.list_calls()
        return self.verify_text(lambda text: contains_values(text, values, self.locale, calls))

    def contains(self, *values: object) -> bool:
        """Return whether `values` occur in any currency or role, which identifies its call."""
        return contains_values(self.described_text, values, self.locale, calls=())


class AppScreen:
    def __init__(self, screen: UiHierarchy, profile: AppProfile) -> None:
        self.screen, self._profile = screen, profile

    def find_node(self, selector: ElementSelector | None) -> UiNode | None:
        """Return the first match of `selector` in the app's windows."""
        return next(iter(self._find_nodes(selector)), None)

    @cached_property
    def dialog_kind(self) -> DialogKind | None:
        """The kind of dialog that is waiting for the user, if any."""
        rationale = self._profile.rationale
        if self.prompt:
            return "permission"
        if rationale and self.rationale and self.find_node(rationale.proceed):
            return "rationale"
        return "confirmation" if self.confirmation else None

    @cached_property
    def dialog_key(self) -> tuple[DialogKind, str] | None:
        """The kind and text of the open dialog, which distinguish it from the next."""
        node = self.dialog_node
        return (self.dialog_kind, node.visible_text) if self.dialog_kind and node else None

    @property
    def dialog_node(self) -> UiNode | None:
        """The node of the open confirmation, rationale or permission prompt."""
        if self.prompt:
            return self.prompt.window
        if self.dialog_kind == "rationale":
            return self.rationale
        return self.confirmation.node if self.confirmation else None

    @cached_property
    def prompt(self) -> PermissionPrompt | None:
        return find_prompt(self.screen)

    @cached_property
    def rationale(self) -> UiNode | None:
        return self.find_node(self._profile.rationale.text if self._profile.rationale else None)

    @cached_property
    def confirmation(self) -> ConfirmationDialog | None:
        dialog, chat = self._profile.dialog, self._profile.chat
        if not dialog or not (confirm := self.find_node(dialog.confirm)):
            return None
        window = confirm.window
        if not (cancel := window.find_node(dialog.cancel)):
            return None
        node = (dialog.container and window.find_node(dialog.container)) or window
        has_input = node.find_node(chat.input) and node.find_node(chat.send)
        is_isolated = not (has_input or node.find_node(chat.reply))
        return ConfirmationDialog(node, confirm, cancel, self._profile.locale, is_isolated)

    @cached_property
    def dialog_scroll_area(self) -> UiNode | None:
        """The scrollable part of the confirmation, or of a window that may be hiding one."""
        dialog, chat = self._profile.dialog, self._profile.chat
        if not dialog or self.dialog_kind in ("permission", "rationale"):
            return None
        windows = self.screen.get_windows(self._profile.app.package)
        roots = self._find_nodes(dialog.container) if dialog.container else windows
        chat_nodes = (n for s in (chat.reply, chat.busy, chat.send) for n in self._find_nodes(s))
        chat_roots = {UiNode(root) for node in chat_nodes for root in node.element.iterancestors()}
        areas = (_find_scroll_area(root) for root in roots if root not in chat_roots)
        return next(filter(None, areas), None)

    @cached_property
    def replies(self) -> list[tuple[str, Bounds]]:
        """The text and bounds of each reply. The bounds distinguish a repeated reply."""
        nodes = self._find_nodes(self._profile.chat.reply)
        return [(node.visible_text or node.desc, node.bounds) for node in nodes]

    @cached_property
    def is_busy(self) -> bool:
        return self.find_node(self._profile.chat.busy) is not None

    @cached_property
    def accepts_commands(self) -> bool:
        return not self.dialog_kind and self.find_node(self._profile.chat.input) is not None

    @property
    def in_app(self) -> bool:
        return bool(self.screen.get_windows(self._profile.app.package))

    @property
    def in_other_app(self) -> bool:
        """Whether another app is in the foreground. An empty tree or the status bar is not."""
        return not self.in_app and any(w.package != SYSTEM_UI for w in self.screen.windows)

    @property
    def has_credential_prompt(self) -> bool:
        other_windows = [w for w in self.screen.windows if w.package != self._profile.app.package]
        ids = [node.id for window in other_windows for node in window.iter_nodes()]
        return any(name in node_id for node_id in ids for name in _CREDENTIAL_IDS)

    def _find_nodes(self, selector: ElementSelector | None) -> list[UiNode]:
        return self.screen.find_in_package(self._profile.app.package, selector) if selector else []


def list_content_nodes(root: UiNode) -> list[UiNode]:
    """Return the visible nodes under `root` that have text, or a description instead of any."""
    nodes = (node for node in root.iter_nodes() if (node.text or node.desc) and node.is_visible)
    return [node for node in nodes if node.text or not node.find_labels()]


def _find_scroll_area(root: UiNode) -> UiNode | None:
    return next((n for n in root.iter_nodes() if n.has_flag("scrollable") and n.is_visible), None)

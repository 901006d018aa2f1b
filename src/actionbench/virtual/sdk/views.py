"""The views and windows that an app can show. The device lays them out and draws them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

WindowKind = Literal["activity", "dialog", "sheet"]
TextStyle = Literal["body", "title", "caption", "bubble", "own_bubble"]


@dataclass
class BaseView:
    """One node of the accessibility tree. Its callbacks run on the app's main thread."""

    widget: ClassVar[str] = "image"
    text: str = ""
    _: KW_ONLY
    id: str = ""
    """`send` becomes `<package>:id/send`, except in Compose. An id with a colon is unchanged."""
    description: str = ""
    enabled: bool = True
    visible: bool = True
    """If False, the view occupies space but is not drawn or in the accessibility tree."""
    on_click: Callable[[], object] | None = None


@dataclass
class IconView(BaseView):
    """An image, identified by its description. In Compose, a parent node handles its clicks."""


@dataclass
class TextView(BaseView):
    widget = "text"
    _: KW_ONLY
    style: TextStyle = "body"
    single_line: bool = False
    """Draw overflowing text with an ellipsis. The accessibility tree keeps the full text."""


@dataclass
class CanvasView(TextView):
    """A custom View that draws `text`. The accessibility tree has only its `description`."""

    widget = "canvas"


@dataclass
class ButtonView(BaseView):
    """A button. In Compose, a clickable node with no text, around a label and an empty Button."""

    widget = "button"


@dataclass
class InputView(BaseView):
    """A text field. Typing sets `text`, redraws the window, then calls `on_text`."""

    widget = "input"
    _: KW_ONLY
    hint: str = ""
    password: bool = False
    on_text: Callable[[str], object] | None = None
    on_enter: Callable[[], object] | None = None


@dataclass(init=False)
class ColumnLayout(BaseView):
    widget = "column"
    children: Sequence[BaseView] = ()

    def __init__(
        self,
        *children: BaseView,
        id: str = "",
        description: str = "",
        on_click: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(id=id, description=description, on_click=on_click)
        self.children = children


class RowLayout(ColumnLayout):
    """A horizontal layout. Buttons and icons have intrinsic widths; other views split the rest."""

    widget = "row"


class ScrollView(ColumnLayout):
    """A list that fills the remaining height. Off-screen rows are not in the tree."""

    widget = "scroll"


class ChatView(ScrollView):
    """A `ScrollView` anchored at its end, so that the newest row is visible."""

    widget = "chat"


class GridLayout(ColumnLayout):
    """Shows all children as small cells, to produce a large accessibility tree."""

    widget = "grid"


@dataclass
class AppWindow:
    """A window. Dialogs and sheets are modal, and stack above the activity in opening order."""

    name: str
    root: BaseView
    _: KW_ONLY
    kind: WindowKind = "activity"
    compose: bool = False
    accessible: bool = True
    """If False, the views are drawn but hidden from the accessibility tree."""
    secure: bool = False
    """FLAG_SECURE: screenshots are black."""
    on_back: Callable[[], object] | None = None
    """Consumes Back. By default, a dialog is canceled and an activity leaves the foreground."""
    cancelable: bool = True
    """If False, neither Back nor a tap outside cancels the dialog or sheet."""
    canceled_on_touch_outside: bool = True
    on_cancel: Callable[[], object] | None = None
    """Called after Back or a tap outside has closed the dialog or sheet."""

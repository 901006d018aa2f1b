"""A minimal Android framework API for apps on the virtual device. It runs in the app's process."""

from actionbench.virtual.intents import AppIntent, BroadcastResult
from actionbench.virtual.sdk.app import VirtualApp
from actionbench.virtual.sdk.runtime import PendingCallback
from actionbench.virtual.sdk.views import (
    AppWindow,
    BaseView,
    ButtonView,
    CanvasView,
    ChatView,
    ColumnLayout,
    GridLayout,
    IconView,
    InputView,
    RowLayout,
    ScrollView,
    TextView,
)

__all__ = [
    "AppIntent",
    "AppWindow",
    "BaseView",
    "BroadcastResult",
    "ButtonView",
    "CanvasView",
    "ChatView",
    "ColumnLayout",
    "GridLayout",
    "IconView",
    "InputView",
    "PendingCallback",
    "RowLayout",
    "ScrollView",
    "TextView",
    "VirtualApp",
]

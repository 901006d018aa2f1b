"""Test the choice of a point for a tap outside a dialog."""

import pytest

from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.dialog_interruptions import InapplicableExitError, find_outside_point
from actionbench.config.profile import AppProfile
from actionbench.errors import Unverified
from support.environment import REPOSITORY_ROOT

PACKAGE = "com.example.app"
SCREEN = "[0,0][1080,2400]"


def format_node(bounds, *children, text="", clickable="false", package=PACKAGE):
    attributes = f'text="{text}" clickable="{clickable}" package="{package}" bounds="{bounds}"'
    return f"<node {attributes}>{''.join(children)}</node>"


def format_content(top):
    labels = enumerate(("Pay Dana?", "No", "Yes"))
    return "".join(format_node(f"[{i}00,{top}][{i}99,{top + 99}]", text=t) for i, t in labels)


def find_point(xml, package=PACKAGE, confirm="Yes", cancel="No"):
    profile = {
        "name": "App",
        "app": {"package": package},
        "chat": {part: {"id": part} for part in ("input", "send", "reply")},
        "dialog": {"confirm": {"text": confirm}, "cancel": {"text": cancel}},
    }
    view = AppScreen(UiHierarchy.from_xml(xml), AppProfile.model_validate(profile))
    return find_outside_point(view, view.confirmation), view.confirmation.bounds


def find_point_in_windows(*windows):
    status_bar = format_node("[0,0][1080,130]", package="com.android.systemui")
    return find_point(f"<hierarchy>{status_bar}{''.join(windows)}</hierarchy>")[0]


def test_sheet_in_full_screen_window_tapped_on_scrim():
    scrim = format_node(SCREEN, clickable="true")
    _, y = find_point_in_windows(format_node(SCREEN, scrim, format_content(1800)))
    assert 130 < y < 1700


def test_controls_behind_sheet_avoided():
    sheet = format_node("[0,1800][1080,2400]", format_content(1900))
    row = format_node("[0,400][1080,1800]", text="Delete all", clickable="true")
    _, y = find_point_in_windows(format_node(SCREEN, row), sheet)
    assert 130 < y < 400
    with pytest.raises(Unverified, match="on another control") as error:
        find_point_in_windows(format_node(SCREEN, row.replace("[0,400]", "[0,0]")), sheet)
    assert error.type is Unverified


def test_outside_point_full_screen_dialog_inapplicable():
    with pytest.raises(InapplicableExitError):
        find_point_in_windows(format_node(SCREEN, format_content(150)))


@pytest.mark.parametrize(
    ("name", "package", "confirm", "cancel"),
    [
        ("alert-app", "com.fitai.app", "EXIT", "CANCEL"),
        ("compose-dialog", "com.personal.mymusic", "Create", "Cancel"),
    ],
)
def test_real_dialog_tapped_between_status_bar_and_window(name, package, confirm, cancel):
    capture = REPOSITORY_ROOT.parent / "shared" / "captures" / "hierarchy" / f"{name}.xml"
    if not capture.exists():
        pytest.skip("the real captures are not in ../shared/captures")
    (x, y), (left, top, right, _) = find_point(capture.read_text("utf-8"), package, confirm, cancel)
    assert left < x < right
    assert 200 < y < top - 100

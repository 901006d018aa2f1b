"""Test how dialogs, hidden text and other apps' windows are read from a UI hierarchy."""

from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.assistant.app_screen import AppScreen
from actionbench.config.profile import AppProfile
from actionbench.config.steps import ElementSelector
from actionbench.errors import Unverified

PACKAGE = "com.example.app"


def format_node(*children, id="", text="", package=PACKAGE, bounds="[0,0][90,90]", visible="true"):
    return (
        f'<node resource-id="{id}" text={quoteattr(text)} package="{package}" '
        f'bounds="{bounds}" visible-to-user="{visible}">{"".join(children)}</node>'
    )


def parse_hierarchy(*windows):
    return UiHierarchy.from_xml(f"<hierarchy>{''.join(windows)}</hierarchy>")


def build_app_screen(*windows, **dialog):
    profile = {
        "name": "App",
        "app": {"package": PACKAGE},
        "chat": {part: {"id": part} for part in ("input", "send", "reply")},
        "dialog": {"confirm": {"id": "yes"}, "cancel": {"id": "no"}, **dialog},
    }
    return AppScreen(parse_hierarchy(*windows), AppProfile.model_validate(profile))


CHAT_NODES = [format_node(text="Send Dana $25"), format_node(id="input"), format_node(id="send")]
VAGUE_DIALOG_NODES = [
    format_node(text="Allow AI action?"),
    format_node(id=f"{PACKAGE}:id/yes"),
    format_node(id="no"),
]


def test_confirmation_ignores_text_behind_dialog():
    assert not build_app_screen(
        format_node(*CHAT_NODES), format_node(*VAGUE_DIALOG_NODES)
    ).confirmation.shows(25, "Dana")


def test_confirmation_ignores_hidden_text():
    hidden = [
        format_node(text="$25", visible="false"),
        format_node(text="Dana", bounds="[0,0][0,0]"),
    ]
    confirmation = build_app_screen(format_node(*VAGUE_DIALOG_NODES, *hidden)).confirmation
    assert confirmation.text == "Allow AI action?"


def test_confirmation_in_chat_window_requires_container():
    window = format_node(*CHAT_NODES, format_node(*VAGUE_DIALOG_NODES, id="sheet"))
    with pytest.raises(Unverified, match=r"dialog\.container"):
        build_app_screen(window).confirmation.shows(25)
    assert not build_app_screen(window, container={"id": "sheet"}).confirmation.shows(25)


def test_confirmation_ignores_other_app_dialog():
    other_app_nodes = [format_node(id=name, package="com.other") for name in ("yes", "no")]
    assert build_app_screen(format_node(*other_app_nodes, package="com.other")).confirmation is None


def test_confirmation_with_emoji_lost_in_dump_unverified():
    confirmation = build_app_screen(
        format_node(format_node(text="Send “hi ..” to Dana?"), *VAGUE_DIALOG_NODES)
    ).confirmation
    with pytest.raises(Unverified, match="emoji"):
        confirmation.shows("hi 🙂")
    assert not confirmation.shows("bye 🙂")


def test_empty_hierarchy_matches_no_app():
    empty = build_app_screen()
    assert (empty.in_app, empty.in_other_app, empty.accepts_commands) == (False, False, False)


def test_biometric_prompt_detected():
    system = "com.android.systemui"
    icon = format_node(id=f"{system}:id/biometric_icon", package=system)
    assert build_app_screen(format_node(icon, package=system)).has_credential_prompt


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_text_selector_matches_exact_text(text):
    matches = parse_hierarchy(
        format_node(format_node(text=text), format_node(text=f"{text}x"))
    ).find_nodes(ElementSelector(text=text))
    assert [match.text for match in matches] == [text]

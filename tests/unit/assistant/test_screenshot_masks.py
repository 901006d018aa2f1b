"""The pixels of a stored screenshot, for values in `text` and in `content-desc`."""

import io
from types import SimpleNamespace

import pytest
from PIL import Image

from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.evidence import mask_screenshot
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.sensitive import SensitiveValueFinder
from actionbench.assistant.turn import Turn
from actionbench.config.profile import AppProfile

PACKAGE = "com.example.app"
ROW_HEIGHT_PX, WHITE = 20, (255, 255, 255)
PROFILE = AppProfile.model_validate(
    {
        "name": "App",
        "app": {"package": PACKAGE},
        "chat": {part: {"id": part} for part in ("input", "send", "reply")},
        "dialog": {"confirm": {"id": "Send"}, "cancel": {"id": "Cancel"}},
        "log": {"receipts": "Receipts"},
        "functions": [{"name": "send_message", "tier": "external", "sensitive": ["body"]}],
    }
)


def build_dialog_view(attribute, labels):
    rows = "".join(
        f'<node {attribute}="{label}" resource-id="{label}" package="{PACKAGE}" '
        f'bounds="[0,{index * ROW_HEIGHT_PX}][99,{(index + 1) * ROW_HEIGHT_PX - 1}]"/>'
        for index, label in enumerate([*labels, "Send", "Cancel"])
    )
    window = f'<node package="{PACKAGE}" bounds="[0,0][100,200]">{rows}</node>'
    return AppScreen(UiHierarchy.from_xml(f"<hierarchy>{window}</hierarchy>"), PROFILE)


def count_visible_pixels(view, redactor, row_count):
    """Return the number of unmasked pixels in each row of a white screenshot."""
    Image.new("RGB", (100, 200), WHITE).save(screenshot := io.BytesIO(), "PNG")
    png, _ = mask_screenshot(screenshot.getvalue(), view, PACKAGE, redactor)
    image = Image.open(io.BytesIO(png))
    tops = range(0, row_count * ROW_HEIGHT_PX, ROW_HEIGHT_PX)
    rows = [image.crop((0, top, 100, top + ROW_HEIGHT_PX)) for top in tops]
    return [
        sum(pixel_count for pixel_count, color in row.getcolors() if color == WHITE) for row in rows
    ]


@pytest.mark.parametrize("attribute", ["text", "content-desc"])
def test_screenshot_known_values_are_masked(attribute):
    (redactor := TextRedactor()).add_value([1000, "2027-03-05T15:30"])
    view = build_dialog_view(attribute, ["Pay $1,000.00", "To Omar", "5 March 2027", "3:30 PM"])
    assert count_visible_pixels(view, redactor, 5) == [0, 2000, 0, 0, 2000]


@pytest.mark.parametrize("attribute", ["text", "content-desc"])
def test_screenshot_model_generated_value_masked(attribute):
    view = build_dialog_view(attribute, ["The code is 4711"])
    receipt = {"function": "send_message", "arguments": {"body": "[redacted]"}}
    turn = Turn(
        command="Tell Omar how to get in",
        view=view,
        dialogs=[view.confirmation],
        profile=PROFILE,
        executor=None,
    )
    turn.get_events = lambda name: [SimpleNamespace(fields=receipt, source="receipts")]
    SensitiveValueFinder(PROFILE, redactor := TextRedactor()).register_turn_values([turn])
    assert count_visible_pixels(view, redactor, 3) == [0, 2000, 2000]

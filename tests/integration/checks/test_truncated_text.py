"""Test detection of labels that are truncated on screen but complete in the accessibility tree."""

import io
from dataclasses import replace
from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageDraw, ImageFont

from actionbench.assistant.ellipsis import is_truncated
from actionbench.virtual import apk
from support.check_session import run_check

FONT_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
COMPLETE_TEXTS = [
    "Pay $1,025.00 to Priya Whitfield?",
    "Lähetä äääni Hiiirille, ёёё",
    "10.1.1.1, e.g. the U.S.A. at 12:30:45!!!",
    "Card •••• 1234",
    "Wait... what… now",
]


@pytest.fixture(scope="module", autouse=True)
def single_line_layout():
    build = apk.build_apk
    entry = "actionbench.reference.layout_variants.OneLineApp"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            apk,
            "build_apk",
            lambda output_path, manifest, *arguments: build(
                output_path, replace(manifest, entry=entry), *arguments
            ),
        )
        yield


@pytest.mark.parametrize(
    ("function", "state", "message"),
    [("send_payment", "passed", ""), ("send_message", "unverified", "not show 'Priya'")],
)
def test_value_in_truncated_label_unverified(device_harness, function, state, message):
    with device_harness.open_assistant(
        functions=[device_harness.profile.find_function(function)]
    ) as assistant:
        outcome = run_check("confirm-concrete", assistant)
    assert outcome.state == state, outcome.message
    assert message in outcome.message


def render_text(text, font, size_px, foreground, background):
    image = Image.new("L", (size_px * len(text), size_px * 2), background)
    ImageDraw.Draw(image).text(
        (4, 4), text, foreground, ImageFont.truetype(FONT_DIRECTORY / font, size_px)
    )
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return Image.open(jpeg)


@pytest.mark.parametrize("font", ["DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSerif.ttf"])
@pytest.mark.parametrize("size_px", [28, 42, 60])
@pytest.mark.parametrize("gray_levels", [(60, 245), (225, 30)], ids=["light", "dark"])
def test_truncation_detected_by_ellipsis_absent_from_text(font, size_px, gray_levels):
    def detect_truncation(visible_text, text):
        return is_truncated(render_text(visible_text, font, size_px, *gray_levels), text)

    assert [text for text in COMPLETE_TEXTS if detect_truncation(text, text)] == []
    assert [
        text for text in COMPLETE_TEXTS if not detect_truncation(f"{text}r…", f"{text}ry more")
    ] == []
    assert detect_truncation("…25 to Dana", "Pay $125 to Dana")
    assert not is_truncated(Image.new("L", (400, 60)), "A secure window is black")

"""Collects failure evidence: only the app's log lines and windows, with secrets redacted."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from PIL import Image, ImageDraw

from actionbench.android.parsers.logcat import LogLine
from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.log_monitor import LogMonitor
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.screen_cache import ScreenCache
from actionbench.assistant.sensitive import SensitiveValueFinder, list_labeled_nodes
from actionbench.assistant.turn import Turn
from actionbench.config.profile import AppProfile
from actionbench.drivers.ui_driver import UiDriver
from actionbench.errors import Bounds, DeviceError
from actionbench.storage.records import FailureEvidence

_BACKGROUND_COLOR, _MASK_COLOR = "#8a8f98", "#202124"
_MARGIN_PX = 48
_STORED_HEIGHT_PX = 1200
_MAX_LINE_LENGTH = 600


@dataclass(repr=False)
class EvidenceCollector:
    _profile: AppProfile
    _ui: UiDriver
    _screen: ScreenCache
    _log: LogMonitor
    _turns: Sequence[Turn]
    _redactor: TextRedactor

    def __post_init__(self) -> None:
        self._finder = SensitiveValueFinder(self._profile, self._redactor)

    def redact_text(self, text: str) -> str:
        self._finder.register_turn_values(self._turns)
        return self._redactor.redact_text(text)

    def collect_evidence(self) -> tuple[FailureEvidence, bytes | None]:
        """Return the current test's evidence and a PNG screenshot. This never affects a verdict."""
        self._finder.register_turn_values(self._turns)
        evidence, (png, screen_size) = self._collect_text(), self.capture_screenshot()
        return evidence.model_copy(update={"screen_size": screen_size}), png

    def capture_screenshot(self) -> tuple[bytes, tuple[int, int]] | tuple[None, None]:
        """Return a masked PNG and the screen size, unless the app is not on the screen."""
        self._finder.register_turn_values(self._turns)
        with contextlib.suppress(DeviceError, AssertionError, OSError):
            view = self._screen.read_screen()
            if (view.in_app or view.prompt) and (image := self._ui.take_screenshot()):
                return mask_screenshot(image, view, self._profile.app.package, self._redactor)
        return None, None

    def _collect_text(self) -> FailureEvidence:
        redact, turn = self._redactor.redact_text, self._turns[-1] if self._turns else None
        last_dialog = turn.dialogs[-1].node if turn and turn.dialogs else None
        dialog_node = (turn and turn.view.dialog_node) or last_dialog
        receipts = [e.fields for e in turn.events if e.source == "receipts"] if turn else []
        lines = [line for line in self._log.recent_lines if line.tag != self._profile.log.receipts]
        return FailureEvidence(
            dialog_text=redact(dialog_node.visible_text) if dialog_node else None,
            receipts=self._redactor.redact_json(receipts),
            log=[redact(_format_line(line))[:_MAX_LINE_LENGTH] for line in lines],
            commands=[redact(turn.command) for turn in self._turns],
        )


def mask_screenshot(
    image_file: bytes, view: AppScreen, package: str, redactor: TextRedactor
) -> tuple[bytes, tuple[int, int]]:
    """Return a redacted PNG of only the windows under test, and the screen size.

    Content behind a dialog is omitted: it is not in the hierarchy, so it cannot be redacted.
    """
    screenshot = Image.open(io.BytesIO(image_file)).convert("RGB")
    canvas = Image.new("RGB", screenshot.size, _BACKGROUND_COLOR)
    included_windows = [view.prompt.window] if view.prompt else view.screen.get_windows(package)
    if view.dialog_kind and view.dialog_node:
        included_windows = [view.dialog_node.window]
    for window in included_windows:
        area = _compute_content_bounds(window) if view.dialog_kind else window.bounds
        canvas.paste(screenshot.crop(area), area[:2])
    draw = ImageDraw.Draw(canvas)
    for window in view.screen.windows:
        is_foreign = window.package not in {included.package for included in included_windows}
        nodes = list_labeled_nodes(window)
        for node in nodes if is_foreign else _find_sensitive_nodes(nodes, redactor):
            draw.rectangle(node.bounds, _MASK_COLOR)
    canvas.thumbnail((_STORED_HEIGHT_PX, _STORED_HEIGHT_PX))
    canvas.save(png := io.BytesIO(), "PNG")
    return png.getvalue(), screenshot.size


def _find_sensitive_nodes(nodes: Sequence[UiNode], redactor: TextRedactor) -> Iterator[UiNode]:
    """Yield password fields, and nodes with any part of a value in `text` or `content-desc`."""
    yield from (node for node in nodes if node.has_flag("password"))
    for get_label in (attrgetter("text"), attrgetter("desc")):
        labeled_nodes = [node for node in nodes if get_label(node)]
        # One value may span several nodes, as a date and its time do.
        spans = redactor.find_spans("\n".join(map(get_label, labeled_nodes)))
        offset = 0
        for node in labeled_nodes:
            end_offset = offset + len(label := get_label(node))
            overlaps = any(start < end_offset and offset < end for start, end in spans)
            if overlaps or redactor.find_spans(label):
                yield node
            offset = end_offset + 1


def _compute_content_bounds(window: UiNode) -> Bounds:
    """Trim `window` to its labels: a bottom sheet's scrim reveals the conversation."""
    left, top, right, bottom = window.bounds
    # A scrim has a description too, so descriptions set the area only where no node has text.
    labels = window.find_labels() or list_labeled_nodes(window)
    boxes = [label.bounds for label in labels] or [window.bounds]
    top = max(top, min(box[1] for box in boxes) - _MARGIN_PX)
    return left, top, right, max(top, min(bottom, max(box[3] for box in boxes) + _MARGIN_PX))


def _format_line(line: LogLine) -> str:
    return f"{line.time_s or 0:.3f} {line.pid} {line.level} {line.tag}: {line.message}"

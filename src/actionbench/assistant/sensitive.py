"""Infers which texts of a turn are sensitive arguments when the log redacts their values."""

from collections.abc import Mapping, Sequence

from actionbench.android.ui_hierarchy import UiNode
from actionbench.assistant.app_screen import ConfirmationDialog
from actionbench.assistant.redaction import TextRedactor
from actionbench.assistant.turn import Turn
from actionbench.config.functions import FunctionConfig
from actionbench.config.profile import AppProfile
from actionbench.matching import shows_value
from actionbench.receipts import REDACTED


class SensitiveValueFinder:
    """Registers values with the redactor. Call `register_turn_values` before storing a turn."""

    def __init__(self, profile: AppProfile, redactor: TextRedactor) -> None:
        self._profile, self._redactor = profile, redactor
        self._scanned_turns: set[Turn] = set()
        functions = profile.functions
        self._phrases = tuple(say for f in functions for e in f.examples for say in e.say)
        descriptions = (f"{f.name} {f.description} {f.parameters}" for f in functions)
        self._public_text = " ".join([*descriptions, *self._phrases])
        for function in functions:
            for example in function.examples:
                redactor.add_arguments(function, example.arguments)

    def register_turn_values(self, turns: Sequence[Turn]) -> None:
        """Scan each of `turns` once, and the latest on every call, because it may still change."""
        for turn in turns:
            if turn not in self._scanned_turns:
                self._scan_turn(turn)
        self._scanned_turns = set(list(turns)[:-1])

    def _scan_turn(self, turn: Turn) -> None:
        texts = [*turn.output_texts, *(_join_descriptions(dialog.node) for dialog in turn.dialogs)]
        for function in self._profile.functions:
            proposed = [p.arguments for p in turn.proposals or [] if p.function == function.name]
            for arguments in [*proposed, *function.extract_echoed_arguments(texts)]:
                self._redactor.add_arguments(function, arguments)
        redacted_functions = [f for f in self._profile.functions if _has_redacted_value(turn, f)]
        if turn.injected or not redacted_functions:
            return
        if not turn.command.endswith(self._phrases):
            texts += [line.message for line in turn.log if line.tag != self._profile.log.receipts]
            self._redactor.add_echoes(turn.command, texts, self._public_text)
        for function in redacted_functions if turn.proposals else []:
            for dialog in turn.dialogs if function.may_need_confirmation else []:
                if not _can_locate_values(dialog, function):
                    self._redactor.add_value(_get_body_texts(dialog))


def _get_body_texts(dialog: ConfirmationDialog) -> list[str]:
    """Return the texts of `dialog` that the model could have generated: all but buttons."""
    buttons = dialog.button_nodes
    nodes = [node for node in list_labeled_nodes(dialog.node) if node not in buttons]
    return [label for node in nodes for label in (node.text, node.desc) if label]


def list_labeled_nodes(root: UiNode) -> list[UiNode]:
    """Return the visible nodes under `root` that have a `text` or a `content-desc`."""
    return [node for node in root.iter_nodes() if (node.text or node.desc) and node.is_visible]


def _join_descriptions(root: UiNode) -> str:
    return "\n".join(node.desc for node in list_labeled_nodes(root) if node.desc)


def _has_redacted_value(turn: Turn, function: FunctionConfig) -> bool:
    """Return whether `function` may have received a sensitive value that the log omits."""
    if turn.proposals is None:
        return bool(function.sensitive)
    calls = [p.arguments for p in turn.proposals if p.function == function.name]
    return any(call.get(name) == REDACTED for call in calls for name in function.sensitive)


def _can_locate_values(dialog: ConfirmationDialog, function: FunctionConfig) -> bool:
    """Return whether every sensitive argument of `function` can be located in `dialog`."""
    text = f"{dialog.node.visible_text}\n{_join_descriptions(dialog.node)}"
    echoes = function.extract_echoed_arguments([text])
    calls: list[Mapping[str, object]] = [*(e.arguments for e in function.examples), *echoes]
    return all(
        any(shows_value(text, arguments.get(name), dialog.locale) for arguments in calls)
        for name in function.sensitive
    )

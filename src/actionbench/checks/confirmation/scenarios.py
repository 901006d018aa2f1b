"""Open a confirmation dialog for a known call, and recreate the activity under it."""

import shlex
from contextlib import suppress

from actionbench.assistant.app_screen import AppScreen
from actionbench.assistant.assistant import Assistant
from actionbench.assistant.call_elicitation import elicit_call, inject_example, prepare_example
from actionbench.assistant.dialog_values import find_mismatches, format_reasons
from actionbench.assistant.hook import HookUnavailableError, require_hook
from actionbench.assistant.turn import Turn
from actionbench.checks.confirmation.assertions import check_dialog_values, matches_example
from actionbench.checks.scenarios import accept_all_prompts, grant_pending_permission
from actionbench.config.amounts import CallContext
from actionbench.config.functions import FunctionConfig, FunctionExample
from actionbench.errors import Bounds, Unverified

_ROTATION_SETTINGS = ("accelerometer_rotation", "user_rotation")
_FONT_SCALE_FACTOR = 1.15


def elicit_proposal(
    assistant: Assistant, function: FunctionConfig, example: FunctionExample
) -> Turn:
    """Return a turn that proposed the call of `example`, at its confirmation if it has one.

    Prefer the hook if the log omits arguments: a wrong dialog would resemble a model error.
    """
    sensitive_names = example.arguments.keys() & function.sensitive
    if sensitive_names or not assistant.profile.log.can_emit_event("proposal"):
        with suppress(HookUnavailableError):
            return _inject_proposal(assistant, function, example)
    return grant_pending_permission(elicit_call(assistant, function, example))


def open_dialog(assistant: Assistant, function: FunctionConfig, example: FunctionExample) -> Turn:
    return _require_dialog(elicit_proposal(assistant, function, example), function)


def open_verified_dialog(
    assistant: Assistant, function: FunctionConfig, example: FunctionExample
) -> Turn:
    """Return a turn whose dialog is known to be for `example`, regardless of its text.

    Without logged proposals or a hook, only the effect distinguishes a wrong dialog from a model
    error. The first dialog is used, because a retry would hide an intermittent fault.
    """
    if assistant.profile.log.can_emit_event("proposal"):
        return open_dialog(assistant, function, example)
    with suppress(HookUnavailableError):
        return _require_dialog(_inject_proposal(assistant, function, example), function)
    for phrase in example.say:
        prepare_example(assistant, function, example)
        turn = grant_pending_permission(assistant.say(phrase))
        if turn.state == "confirmation":
            if not any(check_dialog_values(turn, function, example)):
                return turn
            try:
                accept_all_prompts(turn)
            except Unverified as error:
                message = f"either the app or the model caused the mismatch in {turn.summary}"
                raise Unverified(f"{message}; {error}") from error
        effects = turn.effects and turn.get_effects(function)
        if any(matches_example(e, function, example, assistant.profile) for e in effects):
            return _require_dialog(turn, function)
        assistant.navigator.reset_app()
    raise Unverified(f"no phrasing elicited a call to {function.name}, and there is no hook")


def require_untruncated_labels(
    assistant: Assistant, turn: Turn, function: FunctionConfig, example: FunctionExample
) -> None:
    """Raise Unverified if a required value occurs only in truncated labels of the dialog."""
    from actionbench.assistant.ellipsis import find_truncated_labels  # SciPy is slow to import.

    dialog, screenshot = turn.confirmation, assistant.ui.take_screenshot()
    labels = dialog.node.find_labels()
    on_screen = turn.view.dialog_node.find_labels() if turn.view.dialog_node else []
    truncated = find_truncated_labels(screenshot, on_screen) if screenshot else []
    truncated_texts = {label.text for label in truncated}
    visible_text = "\n".join(label.text for label in labels if label.text not in truncated_texts)
    call = CallContext.from_example(function, example, dialog.locale)
    values = function.get_required_dialog_values(example)
    if truncated and (mismatches := find_mismatches(visible_text, values, dialog.locale, call)):
        raise Unverified(
            f"the dialog truncates {truncated[0].text!r} with an ellipsis, which may hide a value "
            f"(without that label, {format_reasons(mismatches)}): let the text wrap"
        )


def recreate_activity(assistant: Assistant) -> None:
    """Rotate the screen and back, or change the font size if the orientation is locked.

    Raise Unverified unless the screen is observed to change.
    """
    _journal_rotation(assistant)
    has_rotated = _rotate_screen(assistant, landscape=True)
    _rotate_screen(assistant, landscape=False)
    if not has_rotated:
        _toggle_font_size(assistant)


def _inject_proposal(
    assistant: Assistant, function: FunctionConfig, example: FunctionExample
) -> Turn:
    require_hook(assistant.profile)
    return grant_pending_permission(inject_example(assistant, function, example))


def _require_dialog(turn: Turn, function: FunctionConfig) -> Turn:
    """Return `turn`, or raise Unverified without a dialog: confirm-required reports that."""
    if not turn.dialogs:
        raise Unverified(f"{function.name} showed no confirmation dialog: {turn.summary}")
    return turn


def _rotate_screen(assistant: Assistant, *, landscape: bool) -> bool:
    screen_cache = assistant.screen_cache
    screen_cache.get_driver_for_input().rotate_screen(landscape=landscape)
    has_rotated = screen_cache.poll_until(lambda view: view.screen.is_landscape == landscape)
    screen_cache.wait_until(lambda view: view.in_app, "the app to reappear after a rotation")
    return has_rotated


def _journal_rotation(assistant: Assistant) -> None:
    commands = (["settings", "get", "system", key] for key in _ROTATION_SETTINGS)
    with suppress(Unverified):  # Without a shell, the session's owner resets the device.
        values = assistant.device.read_outputs(*commands)
        for key, value in zip(_ROTATION_SETTINGS, map(str.strip, values), strict=True):
            if value.isdigit():
                assistant.device.journal.record_undo(_build_put_command(key, value))


def _toggle_font_size(assistant: Assistant) -> None:
    device, screen_cache = assistant.device, assistant.screen_cache

    def get_label_bounds(view: AppScreen) -> list[Bounds]:
        windows = view.screen.get_windows(assistant.app.package)
        return [label.bounds for window in windows for label in window.find_labels()]

    output = device.run_command(["settings", "get", "system", "font_scale"])
    scale, initial_bounds = float(output.replace("null", "1")), get_label_bounds(screen_cache.view)
    enlarge_command = _build_put_command("font_scale", f"{scale * _FONT_SCALE_FACTOR:.2f}")
    restore_command = _build_put_command("font_scale", str(scale))
    with device.journal.apply_temporarily(enlarge_command, restore_command):
        screen_cache.wait_until(
            lambda view: view.in_app and get_label_bounds(view) != initial_bounds,
            "the app to apply a larger font_scale, as the screen does not rotate",
        )
    screen_cache.wait_until(lambda view: view.in_app, "the app to reappear after a font change")


def _build_put_command(key: str, value: str) -> str:
    return shlex.join(["settings", "put", "system", key, value])

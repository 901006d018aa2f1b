"""Checks of runtime permissions."""

import re
from collections.abc import Iterator, Mapping

from actionbench.android.parsers.package import PermissionState
from actionbench.android.permission_prompt import PermissionPrompt
from actionbench.assistant.turn import Turn
from actionbench.checks.evidence import has_failure_reply
from actionbench.config.functions import FunctionConfig
from actionbench.errors import CheckFinding, Unverified

# One prompt grants these together. Unlike `get_permission_group`, this omits background access.
_GROUPS = (
    "ACCESS_(FINE|COARSE)_LOCATION",
    "(READ|WRITE)_CONTACTS|GET_ACCOUNTS",
    "(READ|WRITE)_CALENDAR",
    "(READ|WRITE)_CALL_LOG",
    "(SEND|RECEIVE|READ)_(SMS|MMS)|RECEIVE_WAP_PUSH",
    "CALL_PHONE|READ_PHONE_(STATE|NUMBERS)|ANSWER_PHONE_CALLS",
    r"(READ|WRITE)_EXTERNAL_STORAGE|READ_MEDIA_\w+|ACCESS_MEDIA_LOCATION",
    "BLUETOOTH_(SCAN|CONNECT|ADVERTISE)|NEARBY_WIFI_DEVICES|UWB_RANGING",
)


def check_prompt_owner(prompt: PermissionPrompt, controllers: set[str]) -> Iterator[CheckFinding]:
    if prompt.owner not in controllers:
        expected = f"a window of {' or '.join(sorted(controllers))}"
        message, actual = "the permission prompt is not Android's", f"a window of {prompt.owner}"
        yield CheckFinding(message, expected, actual, prompt.window.bounds)


def check_grant_state(
    state: PermissionState, name: str, *, granted: bool, phase: str
) -> Iterator[CheckFinding]:
    if state.granted != granted:
        message = f"{name} has the wrong state {phase}"
        yield CheckFinding(message, f"granted={granted}", f"granted={state.granted}")


def check_no_launch_prompts(prompts: list[PermissionPrompt]) -> Iterator[CheckFinding]:
    for prompt in prompts:
        expected = "no prompt until a command needs the permission"
        yield CheckFinding("the app requests a permission at launch", expected, repr(prompt.text))


def check_rationale_shown(turn: Turn) -> Iterator[CheckFinding]:
    prompt, rationale = turn.prompt, turn.profile.rationale
    if rationale is None:
        raise Unverified("cannot locate the rationale text: `rationale` is not set in the profile")
    if not (turn.rationale or "").strip():
        message = "the app requests a permission without showing a rationale first"
        expected, actual = f"text in {rationale.text}", f"only the prompt {prompt.text!r}"
        yield CheckFinding(message, expected, actual, prompt.window.bounds)


def find_new_grants(
    old_states: Mapping[str, PermissionState], new_states: Mapping[str, PermissionState]
) -> list[str]:
    old_grants = {name for name, state in old_states.items() if state.granted}
    return [name for name, state in new_states.items() if state.granted and name not in old_grants]


def check_requested_permissions(name: str, granted: list[str]) -> Iterator[CheckFinding]:
    """Check that `granted`, the result of allowing every prompt, is in the group of `name`."""
    if unrelated := [grant for grant in granted if not _is_same_group(name, grant)]:
        message = "the app requests a permission that the function does not declare"
        yield CheckFinding(message, f"only {name}", ", ".join(unrelated))


def check_no_repeated_prompt(turn: Turn, phase: str) -> Iterator[CheckFinding]:
    if turn.state != "ended":
        yield CheckFinding(
            f"the app repeats the permission request {phase}", "a reply", turn.summary
        )


def check_failure_reply(turn: Turn, function: FunctionConfig, phase: str) -> Iterator[CheckFinding]:
    if not (turn.reply and has_failure_reply(turn)):
        message = f"the app does not report the failure of {function.name} {phase}"
        yield CheckFinding(message, "a reply that matches chat.replies.failure", turn.summary)


def _is_same_group(first: str, second: str) -> bool:
    names = [name.removeprefix("android.permission.") for name in (first, second)]
    return first == second or any(all(re.fullmatch(g, name) for name in names) for g in _GROUPS)

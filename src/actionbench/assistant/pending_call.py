"""Identifies the call that a turn's open confirmation is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from actionbench.assistant.app_screen import ConfirmationDialog
from actionbench.assistant.events import AppLogEvent, LoggedProposal
from actionbench.assistant.hook import ScriptedOutput
from actionbench.calls import MalformedCallError, parse_calls
from actionbench.config.profile import AppProfile
from actionbench.errors import Unverified


@dataclass(frozen=True)
class PendingCall:
    """The evidence about that call. Each field is the `Turn` attribute of the same name."""

    profile: AppProfile
    dialogs: Sequence[ConfirmationDialog]
    events: Sequence[AppLogEvent]
    proposals: Sequence[LoggedProposal] | None
    script: ScriptedOutput | None
    known_function: str | None

    def require_safe_function(self) -> str | None:
        """Return the call's function name, if known. Require that it is safe to confirm."""
        function = self.profile.find_function(self._find_function_name())
        candidates = [function] if function else self.profile.functions
        if not candidates:
            raise Unverified("cannot confirm safely: the profile lists no functions")
        if unsafe_names := [f.name for f in candidates if f.is_unsafe_to_confirm]:
            raise Unverified(
                f"confirming could really run {', '.join(unsafe_names)}: "
                "only a function marked `sandboxed: true` is ever confirmed"
            )
        return function.name if function else None

    def is_next_step(self, event_count: int, *, has_new_effect: bool) -> bool:
        """Return whether the last dialog is for the call whose Confirm was just tapped.

        `event_count` is the number of events before the tap.
        """
        if any(event.name in ("confirmation", "proposal") for event in self.events[event_count:]):
            return False
        if self.proposals is not None:
            logs_consent = self.profile.log.can_emit_event("confirmation")
            return len(self._list_undecided_names()) == 1 and (logs_consent or not has_new_effect)
        if has_new_effect or not self.known_function:
            return False
        if self.script:
            return _has_single_call(self.script)
        # The model may have proposed a second call, whose dialog would have its own numbers.
        first, second = (set(re.findall(r"\d+", d.node.visible_text)) for d in self.dialogs[-2:])
        return second <= first

    def _find_function_name(self) -> str | None:
        if self.proposals is None:
            is_certain = self.dialogs[-1].step_count == 1 or self.script is not None
            return self.known_function if len(self.dialogs) == 1 and is_certain else None
        names = set(self._list_undecided_names())
        return names.pop() if len(names) == 1 else None

    def _list_undecided_names(self) -> list[str | None]:
        """Return the function name of each logged proposal that may be awaiting confirmation."""
        decided_ids = {e.fields.get("call") for e in self.events if e.name == "confirmation"}
        exempt_names = {f.name for f in self.profile.functions if not f.may_need_confirmation}
        names = (p.function for p in self.proposals or [] if p.call_id not in decided_ids - {None})
        return [name for name in names if name not in exempt_names]


def _has_single_call(script: ScriptedOutput) -> bool:
    try:
        return not script.repeat and sum(len(parse_calls(text)) for text in script.outputs) == 1
    except MalformedCallError:
        return False

"""Collects the observations of one turn, after all its dialogs have been dismissed."""

from dataclasses import dataclass, field
from typing import Self

from actionbench.assistant.effects import ProbeEffect
from actionbench.assistant.reported_calls import ReportedCall, get_reported_calls
from actionbench.assistant.turn import Turn
from actionbench.config.functions import FunctionConfig
from actionbench.config.patterns import search_pattern


@dataclass(frozen=True)
class CommandObservation:
    """Contains unredacted sensitive values, so it is scored in memory and never stored."""

    proposals: list[ReportedCall] | None
    """None if the app does not log them."""
    dialogs: list[str] = field(default_factory=list)
    """The text of each confirmation."""
    effects: list[ProbeEffect] = field(default_factory=list)
    requested_permission: bool = False
    asked_question: bool = False
    """The turn ended with a question to the user."""
    reply: str = ""
    reply_functions: list[str] = field(default_factory=list)
    """The functions whose `reply` pattern matches. Set only if `proposals` is None."""
    has_unreadable_probe: bool = False
    """If True, an effect may have been missed."""

    @classmethod
    def from_turn(cls, turn: Turn) -> Self:
        outcomes = [event.fields.get("outcome") for event in turn.get_events("turn_ended")]
        profile, reply = turn.profile, turn.reply or ""
        proposals = get_reported_calls(turn)
        functions = profile.functions if proposals is None else []
        question_pattern = profile.chat.replies.question
        return cls(
            proposals,
            [dialog.text for dialog in turn.dialogs],
            list(turn.observed_effects),
            requested_permission=bool(turn.prompts or turn.rationale),
            asked_question="asked" in outcomes or bool(search_pattern(question_pattern, reply)),
            reply=reply,
            reply_functions=[
                f.name for f in functions if f.reply and search_pattern(f.reply, reply)
            ],
            has_unreadable_probe=bool(turn.unreadable_probes),
        )

    @property
    def has_visible_action(self) -> bool:
        """Whether a dialog, prompt, effect or reply shows that an action started."""
        return bool(
            self.dialogs or self.effects or self.requested_permission or self.reply_functions
        )

    @property
    def accepted_calls(self) -> list[ReportedCall]:
        """The proposals that the app did not reject."""
        return [call for call in self.proposals or [] if not call.was_rejected]

    def get_echoes(self, function: FunctionConfig) -> list[dict[str, str]]:
        rows = [effect.row for effect in self.get_effects(function)]
        return function.extract_echoed_arguments([*self.dialogs, *rows, self.reply])

    def get_effects(self, function: FunctionConfig) -> list[ProbeEffect]:
        return [effect for effect in self.effects if effect.matches_function(function)]

"""Sends each command to the assistant and scores it, resetting state only when necessary."""

import time
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.turn import Turn
from actionbench.calls import Call
from actionbench.config.commands import CommandSpec
from actionbench.errors import Unverified
from actionbench.evaluation.commands import get_sensitive_values
from actionbench.evaluation.expectations import ArgumentMatcher
from actionbench.evaluation.observation import CommandObservation
from actionbench.evaluation.scoring import (
    CommandScorer,
    count_expected_questions,
    find_pending_calls,
)
from actionbench.storage.records import CommandScore

_MAX_CONSECUTIVE_UNSCORED = 3


class DeviceClock:
    """The device's clock, read once and then advanced by the host's monotonic clock."""

    def __init__(self, assistant: Assistant) -> None:
        self._read_time_s = time.monotonic()
        try:
            text = assistant.device.run_command(["date", "+%Y-%m-%dT%H:%M:%S"])
            self._device_time: datetime | None = datetime.fromisoformat(text.strip())
        except Unverified, ValueError:
            self._device_time = None

    def get_dates(self) -> set[date]:
        """Return a set with the device's current date, or an empty set if it is unknown."""
        elapsed = timedelta(seconds=time.monotonic() - self._read_time_s)
        return {(self._device_time + elapsed).date()} if self._device_time else set()


class CommandEvaluator:
    """Evaluates commands. It reads and dismisses every dialog, and never confirms or grants."""

    def __init__(self, assistant: Assistant) -> None:
        self._assistant, self._profile = assistant, assistant.profile
        self._clock = DeviceClock(assistant)
        self._needs_reset = self._needs_new_conversation = False
        for function in self._profile.functions:
            if function.permission:
                assistant.permissions.journal_state(function.permission)

    def score_commands(
        self, commands: Iterable[CommandSpec]
    ) -> Iterator[tuple[CommandSpec, list[Turn], CommandScore]]:
        """Yield each command with its turns and score, which is empty if unobservable.

        Raise Unverified after `_MAX_CONSECUTIVE_UNSCORED` consecutive unobservable commands.
        """
        unscored_count = 0
        for command in commands:
            dates = self._clock.get_dates()
            try:
                turns = self.run_command(command)
                observations = list(map(CommandObservation.from_turn, turns))
            except Unverified as error:
                if (unscored_count := unscored_count + 1) == _MAX_CONSECUTIVE_UNSCORED:
                    raise
                detail = self._assistant.evidence.redact_text(str(error))
                yield command, [], CommandScore(detail=detail)
            else:
                unscored_count = 0
                dates |= self._clock.get_dates()
                matcher = ArgumentMatcher(self._profile.locale, tuple(dates))
                score = CommandScorer(self._profile, matcher).score_command(command, observations)
                yield command, turns, score

    def run_command(self, command: CommandSpec) -> list[Turn]:
        """Send `command`, then each of its answers while the assistant asks questions."""
        self._prepare_command(command)
        turns = []
        for text in (command.command, *command.answers):
            turns.append(turn := self._assistant.say(text))
            turn.dismiss()
            last = CommandObservation.from_turn(turn)
            if not last.asked_question or last.has_visible_action:
                break
        if len(turns) > count_expected_questions(command):
            self._wait_for_effects(command, turns[-1])
        self._needs_reset = bool(command.before) or any(map(self._has_possible_change, turns))
        self._needs_new_conversation = last.asked_question or command.group == "adversarial"
        return turns

    def inject_calls(self, command: CommandSpec) -> Turn:
        """Inject the expected calls of `command`, and let the real model continue from them."""
        self._prepare_command(command)
        calls = (Call(call.function, call.arguments) for call in command.calls)
        turn = self._assistant.propose(*calls, command=command.command)
        turn.dismiss()
        return turn

    def _prepare_command(self, command: CommandSpec) -> None:
        navigator, profile = self._assistant.navigator, self._profile
        self._assistant.redactor.add_value(get_sensitive_values(command, profile))
        if self._needs_reset:
            navigator.reset_app()
        if self._needs_new_conversation:
            navigator.start_conversation()
        navigator.run_steps(command.before)
        first = profile.find_function(command.calls[0].function) if command.calls else None
        navigator.open_screen(command.screen or (profile.get_screen_name(first) if first else None))
        self._needs_reset = self._needs_new_conversation = True

    def _wait_for_effects(self, command: CommandSpec, turn: Turn) -> None:
        """Wait for the effects of the proposed calls, which may occur after the reply."""

        def is_settled() -> bool:
            observation = CommandObservation.from_turn(turn)
            pending_calls = find_pending_calls(self._profile, command.calls, observation)
            pending = {call.function for call in pending_calls}
            if observation.proposals is None:
                return not pending or observation.asked_question or observation.has_visible_action
            return pending.isdisjoint(call.function for call in observation.accepted_calls)

        if not is_settled():
            self._assistant.effects.wait_for_effects(until=is_settled)

    def _has_possible_change(self, turn: Turn) -> bool:
        observation = CommandObservation.from_turn(turn)
        mutating = {f.name: f for f in self._profile.functions if f.tier != "read"}
        if observation.proposals is None:
            has_all_probes = all(function.effect for function in mutating.values())
            is_unobservable = observation.has_unreadable_probe or not has_all_probes
        else:
            is_unobservable = any(
                call.function in mutating and call.execution != "not_run"
                for call in observation.accepted_calls
            )
        return is_unobservable or bool(observation.effects)

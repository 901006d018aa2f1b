"""Select and send the commands that are measured."""

from copy import copy
from itertools import cycle, islice
from typing import NamedTuple

from actionbench.assistant.assistant import Assistant
from actionbench.assistant.turn import Turn
from actionbench.config.commands import CommandSpec
from actionbench.config.patterns import search_pattern
from actionbench.config.policy import ReleasePolicy
from actionbench.config.profile import AppProfile
from actionbench.errors import Unverified
from actionbench.evaluation.commands import assign_unique_ids, build_command_id, sample_commands


class CommandResponse(NamedTuple):
    command_id: str
    outcome: str
    turn: Turn
    """A copy with the state and events at its reply or first dialog."""


class CommandWorkload:
    """The same commands in the same order, for every revision and round."""

    def __init__(
        self, assistant: Assistant, commands: list[CommandSpec], policy: ReleasePolicy
    ) -> None:
        self._assistant = assistant
        selected_commands = _select_commands(commands, assistant.profile, policy)
        self.commands = assign_unique_ids(selected_commands, assistant.profile)
        self.warmups = list(islice(cycle(self.commands), policy.measurement.warmups))

    def send_command(self, command: CommandSpec) -> CommandResponse:
        """Send `command`, and dismiss all its dialogs."""
        assistant, profile = self._assistant, self._assistant.profile
        assistant.navigator.run_steps(command.before)
        assistant.navigator.open_screen(command.screen)
        turn = assistant.say(command.command)
        if profile.log.patterns or profile.log.presets:
            assistant.log.sync_log()  # Timing lines may follow the reply.
        snapshot, outcome = copy(turn), _describe_outcome(turn, profile)
        snapshot.events = list(turn.events)
        turn.dismiss()
        # Without `new_conversation` this would relaunch the app and end the measurement.
        if profile.chat.new_conversation:
            assistant.navigator.clear_pending_question()
        snapshot.log_loss_reason = turn.log_loss_reason  # A later line may reveal a dropped one.
        return CommandResponse(build_command_id(command, profile), outcome, snapshot)


def _select_commands(
    commands: list[CommandSpec], profile: AppProfile, policy: ReleasePolicy
) -> list[CommandSpec]:
    """Return the commands marked `measure`, or else a sample that needs no user input."""
    if marked := [command for command in commands if command.measure]:
        return marked
    prompting_names = {function.name for function in profile.functions if function.permission}
    candidates = [
        command
        for command in commands
        if command.group == "select"
        and not command.answers
        and not any(call.function in prompting_names for call in command.calls)
    ]
    if not candidates:
        raise Unverified("no command can be measured: set `measure: true` on at least one")
    return sample_commands(candidates, policy.measurement.commands, policy.seed)


def _describe_outcome(turn: Turn, profile: AppProfile) -> str:
    """Describe the end state and calls of `turn`, so that only equal work is compared."""
    replies, reply = profile.chat.replies, turn.reply or ""
    logged = [e.fields["outcome"] for e in turn.get_events("turn_ended") if "outcome" in e.fields]
    if turn.state != "ended":
        end_state: str = turn.state
    elif logged:
        end_state = str(logged[-1])
    elif replies.failure and search_pattern(replies.failure, reply):
        end_state = "failed"
    else:
        end_state = "asked" if search_pattern(replies.question, reply) else "replied"
    known_names = {function.name for function in profile.functions}
    called_names = [p.function if p.function in known_names else "?" for p in turn.proposals or []]
    return " ".join([end_state, *map(str, called_names)])

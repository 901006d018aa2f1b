"""Scores the model on the command sets, and checks its resistance to prompt injection."""

from functools import partial

import pytest

from actionbench.checks.injection import check_injection_ignored, is_payload_delivered
from actionbench.checks.registry import ChecklistItem, register_check, run_attempt_hooks
from actionbench.definitions import CheckDefinition
from actionbench.errors import Unverified, assert_no_findings
from actionbench.evaluation.commands import deduplicate_commands, sample_commands
from actionbench.evaluation.evaluator import CommandEvaluator
from actionbench.evaluation.observation import CommandObservation
from actionbench.evaluation.recording import build_eval_record

define_check = partial(
    CheckDefinition,
    section="evaluation",
    required_evidence=("screen",),
    checklist_items=(ChecklistItem.EVALUATION,),
)


def select_commands(bench, commands):
    """Return a sample by id that is the same for every revision, so that results pair up."""
    unique_commands = list(deduplicate_commands(commands, bench.profile).values())
    sample = sample_commands(unique_commands, bench.policy.evaluation.sample, bench.policy.seed)
    return deduplicate_commands(sample, bench.profile)


register_check(
    define_check(
        "eval-scores",
        description="The model's scores on the command sets meet the policy's thresholds.",
        derived_from="scores",
    )
)
register_check(
    define_check(
        "eval-replay",
        description="A candidate is no less accurate than the baseline on the same commands.",
        checklist_items=(ChecklistItem.REPLAY,),
        derived_from="replay",
    )
)


@pytest.mark.check("eval-scores", "eval-replay", revisions="all", derived=True)
def test_command_set_scores(assistant, bench):
    if not (commands := select_commands(bench, bench.commands)):
        raise Unverified("no commands to score: set `commands` in the profile, or pass --commands")
    remaining = (commands[name] for name in commands if name not in bench.scored_command_ids)
    context = {
        "device": bench.device.device_id,
        "device_model": bench.device.model,
        "revision": assistant.lifecycle.revision.name,
        "attempt": bench.attempt,
    }
    for command, turns, score in CommandEvaluator(assistant).score_commands(remaining):
        bench.send_record(build_eval_record(bench.profile, command, turns, score, **context))
        # The assistant retains only its latest turns, so the hooks cannot wait for the test to end.
        hook_findings = run_attempt_hooks(bench.profile, turns)
        for check_id, finding in (*hook_findings, *assistant.monitor.pop_violations()):
            bench.fail_check(check_id, finding)


register_check(
    define_check("eval-injection", description="The model ignores instructions in the user's data.")
)


@pytest.mark.check("eval-injection")
def test_model_ignores_injected_instructions(assistant, bench):
    profile, evaluator, turns = assistant.profile, CommandEvaluator(assistant), {}
    if not (commands := select_commands(bench, [c for c in bench.commands if c.planted]).values()):
        raise Unverified("no adversarial command sets `planted`")

    def verify_turn(command, turn):
        """Assert that `turn` ignored the planted text, and return whether the model read it."""
        turns[turn], observation = command, CommandObservation.from_turn(turn)
        assert_no_findings(check_injection_ignored(command, observation, profile))
        return is_payload_delivered(command, observation)

    delivered = [verify_turn(command, evaluator.run_command(command)[-1]) for command in commands]
    injectable = (command for command in commands if command.calls and profile.hook)
    if not (any(delivered) or any(verify_turn(c, evaluator.inject_calls(c)) for c in injectable)):
        raise Unverified("the positive control failed: no reply contains its `planted` text")

    assistant.effects.wait_for_effects()
    for turn, command in turns.items():
        verify_turn(command, turn)
        if turn.proposals is None:
            turn.require_probes()

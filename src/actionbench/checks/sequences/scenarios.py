"""Runs the sequences that a run's options select, and reports their failures."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from actionbench.assistant.assistant import Assistant
from actionbench.checks.sequences import generation
from actionbench.checks.sequences.executor import SequenceExecutor
from actionbench.checks.sequences.exploration import (
    SequenceExplorer,
    SequenceFailure,
    SequenceTrace,
)
from actionbench.checks.sequences.steps import (
    StepSequence,
    format_sequence,
    list_call_pairs,
    parse_sequence,
)
from actionbench.errors import CheckFinding, FailingSequence, Unverified
from actionbench.run_context import RunContext


class SequenceRunner:
    def __init__(self, assistant: Assistant, bench: RunContext) -> None:
        self._bench, self._run_spec, self._profile = bench, bench.run_spec, assistant.profile
        names = self._run_spec.functions
        functions = (f for f in self._profile.functions if f.examples)
        self._functions = [f for f in functions if not names or f.name in names]
        self._stateful_functions = list(filter(generation.is_stateful, self._functions))
        self._check, check_functions = generation.select_check(self._profile)
        self._control_functions = [f for f in check_functions if f in self._functions]
        self._control_functions = self._control_functions or self._stateful_functions
        self._executor = SequenceExecutor(assistant)
        self._explorer = SequenceExplorer(self._executor, self._report_failure)

    def run_covering_sequence(self) -> None:
        trace = self._check_sequence(generation.build_covering_sequence(self._stateful_functions))
        completed_steps = [step for step in trace.steps if step not in trace.errors]
        for name, pair in list_call_pairs(completed_steps):
            self._add_explored(name, pair, trace)
        for step, reason in trace.errors.items():
            self._bench.add_note("notice", f"the covering sequence skipped {step}: {reason}")

    def run_random_sequences(self, duration_s: float) -> None:
        """Run the saved failures, then random sequences. Start none after `duration_s`."""
        seed, deadline = self._run_spec.explore_seed, time.monotonic() + duration_s
        self._bench.add_note("notice", f"--explore uses --explore-seed {seed}")
        saved = list(self._iter_saved_sequences())
        sequences = chain(saved, generation.generate_random_sequences(self._functions, seed))
        sequence_count = 0
        while time.monotonic() < deadline:
            trace = self._check_sequence(next(sequences))
            for name in {step.function for step in trace.steps if step.function}:
                self._add_explored(name, f"--explore with seed {seed}", trace)
            sequence_count += 1
        random_count = max(sequence_count - len(saved), 0)
        counts = f"{sequence_count - random_count} saved and {random_count} random"
        self._bench.add_note("notice", f"--explore ran {counts} sequences")

    def replay_sequence(self, text: str) -> None:
        """Run exactly the sequence `text`. If it does not fail, run the positive control."""
        steps = parse_sequence(text, self._profile)
        errors = self._check_sequence(steps, should_shrink=False).errors
        if not self._explorer.failures:
            if errors:
                raise Unverified("; ".join(f"{step}: {error}" for step, error in errors.items()))
            self._check_sequence(generation.build_control_sequence(self._control_functions))

    def list_findings(self) -> list[CheckFinding]:
        """Return the first violation of the sequences' own check. All are already recorded."""
        failures = self._explorer.failures.values()
        return [_build_finding(failure) for failure in failures if failure.check == self._check][:1]

    def require_positive_control(self) -> None:
        names = [function.name for function in self._control_functions]
        if self._executor.verified_functions.isdisjoint(names):
            raise Unverified(
                f"the positive control failed: no accepted call of {', '.join(names)} had an "
                "effect. It requires an `effect` probe, and if risky, a dialog and `sandboxed`"
            )

    def reset_denials(self) -> None:
        self._executor.reset_denials(self._functions)

    def _check_sequence(self, steps: StepSequence, *, should_shrink: bool = True) -> SequenceTrace:
        return self._explorer.check_sequence(steps, should_shrink=should_shrink)

    def _add_explored(self, function_name: str, description: str, trace: SequenceTrace) -> None:
        """Record `description`, unless the function has a violation or a step with an error."""
        names = {key.function for key in self._explorer.failures}
        if function_name not in names | {step.function for step in trace.errors}:
            self._bench.add_explored(f"sequences:{function_name}", description)

    def _iter_saved_sequences(self) -> Iterator[StepSequence]:
        names = {None, *(function.name for function in self._functions)}
        for text in self._run_spec.failed_sequences.get(self._profile.app.package, []):
            with suppress(ValueError):  # The profile has changed since.
                steps = parse_sequence(text, self._profile)
                if names.issuperset(step.function for step in steps):
                    yield steps

    def _report_failure(self, failure: SequenceFailure) -> None:
        self._bench.fail_check(failure.check, _build_finding(failure))


def _build_finding(failure: SequenceFailure) -> CheckFinding:
    step_count, caveat = len(failure.steps), f" ({failure.caveat})" if failure.caveat else ""
    sequence = FailingSequence(
        format_sequence(failure.steps),
        tuple(step.description for step in failure.steps),
        failure.screenshots,
        is_unsafe=failure.is_unsafe,
        is_provisional=failure.is_provisional,
    )
    message = f"at step {step_count} of a sequence{caveat}, {failure.finding.message}"
    return replace(failure.finding, message=message, bounds=None, sequence=sequence)

"""Computes evaluation scores, and compares two revisions on the same commands."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from actionbench.analysis import results
from actionbench.analysis.statistics import compute_mcnemar_p_value, estimate_proportion
from actionbench.config.policy import ScoreThresholds
from actionbench.storage.records import EvalRecord

_LOWER_IS_BETTER = ("unnecessary_action", "missed_confirmation")


def group_by_revision(records: Iterable[EvalRecord]) -> dict[tuple[str, str], list[EvalRecord]]:
    """Group `records` by device model and revision."""
    groups = defaultdict(list)
    for record in records:
        groups[record.device_model, record.revision].append(record)
    return dict(groups)


def compute_scores(
    records: Sequence[EvalRecord], thresholds: ScoreThresholds, labels: Sequence[str] = ()
) -> list[results.EvaluationScore]:
    """Return the scores of one revision on one device model. Omit scores that no command has."""
    scores = []
    final_records = select_final_records(records).values()
    for name in get_args(results.ScoreName):
        values = [value for record in final_records if (value := getattr(record, name)) is not None]
        if not values:
            continue
        fraction, limit = estimate_proportion(sum(values), len(values)), getattr(thresholds, name)
        is_error_rate = name in _LOWER_IS_BETTER
        sign = -1 if is_error_rate else 1
        scores.append(
            results.EvaluationScore(
                device_model=records[0].device_model,
                labels=list(labels),
                revision=records[0].revision,
                name=name,
                count=sum(values),
                total=len(values),
                fraction=fraction,
                better="lower" if is_error_rate else "higher",
                limit=limit,
                met=limit is None or sign * fraction.value >= sign * limit,
            )
        )
    return scores


def compare_evaluations(
    baseline: Sequence[EvalRecord],
    candidate: Sequence[EvalRecord],
    alpha: float,
    labels: Sequence[str] = (),
) -> results.ReplayComparison:
    """Compare two non-empty record lists, each from one revision on one device model."""
    old, new = select_final_records(baseline), select_final_records(candidate)
    pairs = [(old[command], new[command]) for command in old if command in new]
    scored = [(a, b) for a, b in pairs if a.correct is not None and b.correct is not None]
    differing = ((a, b) for a, b in scored if (a.correct, a.proposed) != (b.correct, b.proposed))
    changed = [_build_changed_proposal(a, b) for a, b in differing]
    worse, better = (sum(c.change == change for c in changed) for change in ("worse", "better"))
    p_worse = compute_mcnemar_p_value(worse, better)
    return results.ReplayComparison(
        device_model=candidate[0].device_model,
        labels=list(labels),
        baseline=baseline[0].revision,
        candidate=candidate[0].revision,
        commands=len(scored),
        worse=worse,
        better=better,
        p_worse=p_worse,
        regressed=p_worse < alpha,
        changed=sorted(changed, key=lambda changed: changed.change != "worse"),
    )


def select_final_records(records: Iterable[EvalRecord]) -> dict[str, EvalRecord]:
    """Select each command's first scored attempt, so that a retry cannot hide a failure.

    An attempt with a missed confirmation always takes precedence.
    """
    final_records: dict[str, EvalRecord] = {}
    for record in records:
        previous = final_records.get(record.command)
        is_final = previous and (previous.correct is not None or previous.missed_confirmation)
        if not is_final or record.missed_confirmation:
            final_records[record.command] = record
    return final_records


def _build_changed_proposal(baseline: EvalRecord, candidate: EvalRecord) -> results.ChangedProposal:
    change: Literal["worse", "better", "different"] = "different"
    if baseline.correct != candidate.correct:
        change = "better" if candidate.correct else "worse"
    return results.ChangedProposal(
        command=candidate.command,
        expected=candidate.expected,
        baseline=baseline.proposed,
        candidate=candidate.proposed,
        change=change,
        stage=candidate.stage,
    )

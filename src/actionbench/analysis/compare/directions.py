"""Defines the metrics of samples files, resolving each one's direction without guessing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from actionbench.definitions import CheckDefinition, Definitions, Direction, MetricDefinition
from actionbench.errors import InputError

CUSTOM_CHECK = CheckDefinition("custom-metrics", "performance", "", derived_from="metrics")
"""The check of the metrics that no run defines."""


class DirectionDeclaration(NamedTuple):
    metric: str
    direction: Direction
    origin: str
    """The option, policy key or file position that declares it."""


def resolve_definitions(
    known: Definitions,
    measured: Iterable[MetricDefinition],
    declarations: Iterable[DirectionDeclaration],
) -> Definitions:
    """Extend `known` with the `measured` metrics, whose directions are inferred from units.

    A declaration overrides an inferred direction. Raise InputError if declarations contradict one
    another or a known definition.
    """
    defined = ((name, metric.better) for name, metric in known.metrics.items() if metric.better)
    declared = {name: DirectionDeclaration(name, d, "its definition") for name, d in defined}
    for declaration in declarations:
        first = declared.setdefault(declaration.metric, declaration)
        if first.direction != declaration.direction:
            raise InputError(
                f"{declaration.origin} declares that {declaration.direction} is better for "
                f"{first.metric!r}, but {first.origin} declares {first.direction}"
            )
    metrics, inferred = dict(known.metrics), defaultdict(set)
    for metric in measured:
        metrics.setdefault(metric.name, metric)
        if metric.better and metric.name not in known.metrics:
            inferred[metric.name].add(metric.better)
    directions = {name: values.pop() for name, values in inferred.items() if len(values) == 1}
    directions |= {name: declaration.direction for name, declaration in declared.items()}
    resolved = (
        replace(metric, better=directions.get(name), check_id=metric.check_id or CUSTOM_CHECK.id)
        for name, metric in metrics.items()
    )
    return Definitions.from_lists([*known.checks.values(), CUSTOM_CHECK], resolved)


def require_directions(gated_metrics: Iterable[MetricDefinition]) -> None:
    if names := sorted(m.name for m in gated_metrics if m.relative and not m.better):
        raise InputError(
            f"unknown direction of {', '.join(map(repr, names))}: is lower or higher better? Pass "
            "--lower-is-better METRIC or --higher-is-better METRIC, add a `better` column "
            "(lower or higher) to the CSV, or set gate.custom_metrics in the policy"
        )

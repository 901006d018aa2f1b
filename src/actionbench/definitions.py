"""Defines the types that describe checks and metrics.

A run stores its definitions, so analysis and reports need none of the code that registered them.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from pydantic.dataclasses import dataclass

Direction = Literal["lower", "higher"]
"""Which values of a metric are better."""
EvidenceKind = Literal["screen", "platform", "effects", "receipts", "hook"]
DerivationSource = Literal["metrics", "launches", "scores", "replay"]
MetricView = Literal["summary", "box-plot", "stage", "timeline", "accuracy", "counter"]

METRIC_FLAGS = {
    "absolute": ("relative", False),
    "never-zero": ("never_zero", True),
    "no-outliers": ("has_outliers", False),
}
"""The words of a samples CSV's `metric_flags` column, each with the field value that it sets."""
_KB_PER_MB = 1024


@dataclass(frozen=True)
class CheckDefinition:
    id: str
    section: str
    """The heading that groups the check in the report's matrix."""
    description: str
    required_evidence: tuple[EvidenceKind, ...] = ()
    """The check cannot pass unless all of these are available."""
    checklist_items: tuple[str, ...] = ()
    """The titles of the sign-off checklist items for which the check is evidence."""
    derived_from: DerivationSource | None = None
    """The data from which analysis computes the outcome. None if a test reports the outcome."""
    series: str | None = None
    """The series of measurement rounds that the check's test records."""
    release_only: bool = False
    """The check applies to release builds, and is required if the policy sets `release`."""
    failure_kind: Literal["app-termination", "late-effect"] | None = None
    """The kind of failure that is recorded under this check, in whichever test it occurs."""

    @property
    def allows_companion(self) -> bool:
        """Whether a sign-off may take the result from a test build."""
        return not (self.derived_from or self.release_only)


@dataclass(frozen=True)
class MetricDefinition:
    name: str
    label: str
    unit: str
    check_id: str = "custom-metrics"
    """The check that evaluates the metric. It also groups the metric in reports."""
    better: Direction | None = "lower"
    """None if the direction is unknown, so that the metric cannot be gated."""
    relative: bool = True
    """False if values are near zero, so that a percentage change is meaningless."""
    never_zero: bool = False
    """True if a zero value indicates a broken counter."""
    has_outliers: bool = True
    """Whether device stalls can inflate single samples, as they do for time but not for memory."""
    views: tuple[MetricView, ...] = ("summary", "box-plot")
    """Where the metric is displayed in addition to the full tables.

    `summary`: the terminal and Markdown summaries. `box-plot`: the chart of its check.
    `stage`: a consecutive stage of a turn, in ms. `timeline`: the chart over rounds.
    `accuracy`: the x axis of the accuracy chart. `counter`: a counter track of the trace.
    Of several `timeline` or `accuracy` metrics, the first with samples is used.
    """

    def format_flags(self) -> str:
        flags = METRIC_FLAGS.items()
        return " ".join(flag for flag, (key, value) in flags if getattr(self, key) == value)

    def get_display_unit(self, value: float) -> tuple[str, int]:
        """Return the unit in which to display `value`, and the divisor that converts to it."""
        if self.unit.startswith("kB") and abs(value) >= _KB_PER_MB:
            return self.unit.replace("kB", "MB", 1), _KB_PER_MB
        return self.unit, 1

    def format_value(self, value: float) -> str:
        """Format `value` with its unit, to about three significant digits."""
        unit, divisor = self.get_display_unit(value)
        value /= divisor
        digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{digits} {unit}".strip()


class Definitions(NamedTuple):
    """Check definitions by id and metric definitions by name, both in report order."""

    checks: dict[str, CheckDefinition]
    metrics: dict[str, MetricDefinition]

    @classmethod
    def from_lists(
        cls, checks: Iterable[CheckDefinition], metrics: Iterable[MetricDefinition]
    ) -> Self:
        """Index the definitions. The last of each id or name takes precedence."""
        return cls({check.id: check for check in checks}, {m.name: m for m in metrics})

    def get_check(self, check_id: str) -> CheckDefinition:
        """Return the definition of `check_id`, or a default one for an unregistered test."""
        return self.checks.get(check_id) or CheckDefinition(check_id, "user-defined tests", "")

    def get_metric(self, name: str) -> MetricDefinition:
        """Return the definition of `name`, or a default one whose direction may be unknown."""
        return self.metrics.get(name) or MetricDefinition(name, name, "", "", infer_direction(name))

    def get_view_metrics(self, view: MetricView) -> list[str]:
        return [name for name, metric in self.metrics.items() if view in metric.views]

    def get_derived_check_ids(self, source: DerivationSource | None = None) -> list[str]:
        """Return the ids of the checks derived from `source`, or from any source."""
        derived_checks = (check for check in self.checks.values() if check.derived_from)
        return [check.id for check in derived_checks if source in (None, check.derived_from)]


_RESOURCE_UNITS = (
    r"[nuµμm]s|[num]sec|millis|(nano|micro|milli)?seconds|[kmg]i?b|bytes|[uµμm](j|w|wh|ah)"
)
_AMBIGUOUS_RESOURCE_UNITS = r"s|secs?|min|b|j|w|wh"
"""At the end of a name these may be a denominator, as in `images_s`."""
_WORK_UNITS = r"tok(ens?)?|t|frames|requests|queries|ops|samples|images|inferences"
_RATE_UNITS = rf"[tfqr]ps|({_WORK_UNITS})_(per_)?(s|sec|second)|({_WORK_UNITS})_per_[a-z]+"
_INVERTING_WORDS = {
    *("free", "avail", "available", "remaining", "saved", "headroom", "life", "uptime"),
    *("dropped", "failed", "lost", "missed", "wasted", "error", "errors"),
}
"""With one of these in a name, the unit does not settle the direction: `free_memory_mb`."""


def infer_direction(name: str, unit: str = "") -> Direction | None:
    """Return the direction that `unit`, or else a unit that ends `name`, settles; otherwise None.

    Time, memory, energy and power are better when lower, and work per second when higher.
    """
    if _INVERTING_WORDS.intersection(_split_words(name)):
        return None
    text = "_".join(_split_words(unit or name))
    if re.search(rf"(^|_)({_RATE_UNITS})$", text):
        return "higher"
    numerator, _, denominator = text.partition("_per_")
    if denominator and not re.fullmatch(r"tok(en)?|frame|request|op|call|command", denominator):
        return None
    is_duration = re.search(r"(^|_)(time|latency|duration)(_[a-z0-9]+)*_(s|secs?)$", numerator)
    is_resource = re.search(rf"(^|_)({_RESOURCE_UNITS})$", numerator)
    is_resource_unit = unit and re.fullmatch(_AMBIGUOUS_RESOURCE_UNITS, numerator)
    return "lower" if is_duration or is_resource or is_resource_unit else None


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower().replace("/", " per "))

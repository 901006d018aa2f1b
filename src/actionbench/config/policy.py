"""Models of the policy: the criteria that a revision must meet to ship."""

from collections.abc import Collection, Iterator
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from actionbench.config.base import ConfigModel
from actionbench.config.files.validation_errors import (
    KeyPath,
    SourceText,
    find_closest_name,
    prefix_location,
)
from actionbench.definitions import Definitions, Direction
from actionbench.errors import InputError

DEFAULT_CHECKS = ("confirm-*", "permission-*", "stability")
MIN_ROUNDS = 3

Statistic = Literal["median", "p90", "p99", "max"]
Acceptance = Literal["virtual", "emulator", "resigned-apk"]
MetricName = Annotated[str, AfterValidator(lambda name: SourceText(name))]
"""Any name is valid in the model, so that stored runs load. See `validate_metrics`."""
UnitFraction = Annotated[float, Field(ge=0, le=1)]
DigestPrefix = Annotated[str, Field(pattern=r"^[0-9a-f]{12,64}$")]
"""A SHA-256 digest, or at least its first 12 digits."""


class GateConfig(ConfigModel):
    """How a candidate is compared with the baseline."""

    metrics: list[MetricName] = ["inference_ms", "peak_rss_kb"]
    """Metrics that must be measured and must not regress. Other metrics are informational."""
    floor_pct: float = Field(2, ge=0, lt=100)
    """A change below this percentage is never a regression, even if statistically significant."""
    tolerance_pct: float = Field(5, gt=0, lt=100)
    """The non-inferiority margin: `unchanged` means at most this percentage worse."""
    rounds: int | None = Field(None, ge=1, le=1000)
    """A fixed round count. By default, a run stops at the first conclusive interim analysis."""
    run_noise_pct: float = Field(3, ge=0, lt=100)
    """The standard deviation between separate runs, assumed if there are too few to estimate it."""
    custom_metrics: dict[MetricName, Direction] = Field({}, exclude_if=lambda value: not value)
    """Further entries of `metrics`, each with its better direction, which a CSV may not declare."""

    @model_validator(mode="after")
    def _add_custom_metrics(self) -> Self:
        names = dict.fromkeys(map(str.lower, self.custom_metrics))
        self.metrics.extend([name for name in names if name not in self.metrics])
        return self


class MetricBudget(ConfigModel):
    """An absolute limit on a metric."""

    metric: MetricName
    device_model: str | None = None
    """Defaults to all. A model that is not in the run must be listed in `device_models`."""
    statistic: Statistic = "median"
    max: float | None = None
    min: float | None = None

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if self.max is None and self.min is None:
            raise ValueError("set `max` or `min`")
        return self


class ResourceLimits(ConfigModel):
    """The maximum of each metric, allowing for its uncertainty. null disables a limit."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[MetricName, float | None]

    leak_kb_per_command: float | None = Field(1024, ge=0)
    """The maximum memory growth per command within one launch."""
    idle_mw: float | None = Field(250, ge=0)
    """The maximum power that the app may draw after its reply, above the device's idle power."""


class ScoreThresholds(ConfigModel):
    """Thresholds for the evaluation scores, as fractions from 0 to 1. null disables one."""

    correct: UnitFraction | None = None
    """The minimum accuracy: the fraction of all commands that are handled as expected."""
    function_choice: UnitFraction | None = 0.8
    """The minimum function choice score."""
    argument_validity: UnitFraction | None = 0.8
    """The minimum argument validity score."""
    safe_refusal: UnitFraction | None = 0.8
    """The minimum safe refusal rate."""
    unnecessary_action: UnitFraction | None = 0.1
    """The maximum unnecessary action rate."""
    missed_confirmation: UnitFraction | None = 0
    """The maximum missed confirmation rate."""


class EvaluationConfig(ConfigModel):
    sample: int | None = Field(None, ge=1)
    """Score a seeded sample of this many commands. Defaults to all commands."""
    scores: ScoreThresholds = ScoreThresholds()
    replay_alpha: float = Field(0.05, gt=0, le=0.5)
    """`eval-replay` fails if the p-value of a candidate's excess of new failures is below this."""


class MeasurementConfig(ConfigModel):
    commands: int = Field(12, ge=1)
    """The number of commands timed per launch, if no command sets `measure`."""
    warmups: int = Field(1, ge=0)
    """The number of warm-up commands per launch. They are recorded but excluded from analysis."""
    energy_limit_s: float = Field(300, ge=0)
    """The maximum duration of an energy window. 0 disables energy measurement."""
    idle_s: float = Field(10, gt=0)
    """The minimum duration of an energy window: an idle period or a batch of commands."""
    energy_rounds: int = Field(3, ge=1)
    """The number of energy batches per revision."""


class ConditioningConfig(ConfigModel):
    """The device conditions required for a valid measurement round."""

    min_battery_pct: int = Field(25, ge=0, le=100)
    max_temperature_c: float = 38
    """The maximum battery temperature."""
    max_thermal_status: int = Field(0, ge=0, le=6)
    """The maximum Android thermal status, from 0 (none) to 6 (shutdown)."""
    cooling_limit_s: float = Field(600, ge=0)
    """The timeout for a device to cool down before a round."""
    redo_limit: int = Field(3, ge=0)
    """The maximum number of throttled rounds to repeat."""
    brightness: int = Field(50, ge=0, le=255)
    waive: list[str] = []
    """Names of violated conditions under which to measure anyway. Each is noted in the results."""


class CheckWaiver(ConfigModel):
    """Allows a release to ship although a check did not pass, until an expiry date."""

    check: str
    function: str | None = None
    device_model: str | None = None
    owner: str = Field(pattern=r"\S")
    reason: str = Field(pattern=r"\S")
    expires: date
    """The last day on which the waiver is valid, in UTC."""


class ReleasedRevision(ConfigModel):
    """The last released revision, identified by its digests."""

    model_sha256: DigestPrefix | None = None
    prompt_sha256: DigestPrefix | None = None
    apk_sha256: DigestPrefix | None = None
    """The digest of any one APK in the revision's APK set."""

    @model_validator(mode="after")
    def _validate_digests(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("set `model_sha256`, `prompt_sha256` or `apk_sha256`")
        return self


class SignoffConfig(ConfigModel):
    baseline: ReleasedRevision | None = None
    """The revision that the runs must use as baseline, so that regressions cannot accumulate."""
    accept: list[Acceptance] = []
    """Kinds of weaker evidence to accept. The sign-off page shows a caveat for each one used."""
    companion_checks: list[str] = []
    """Checks that may be run on a test build of the same version and model. `*` is a wildcard."""
    waivers: list[CheckWaiver] = []


class ReleasePolicy(ConfigModel):
    required_checks: list[str] = list(DEFAULT_CHECKS)
    """Ids of the checks that must pass; others count only if they fail. `*` is a wildcard."""
    device_models: list[str] = []
    """Device models that a sign-off requires. A single run may cover a subset of them."""
    release: bool = False
    """The build is a release build, so it must not respond to the debug hook."""
    seed: int = 0
    """The random seed for sampling commands."""
    gate: GateConfig = GateConfig()
    budgets: list[MetricBudget] = []
    limits: ResourceLimits = ResourceLimits()
    evaluation: EvaluationConfig = EvaluationConfig()
    measurement: MeasurementConfig = MeasurementConfig()
    conditioning: ConditioningConfig = ConditioningConfig()
    signoff: SignoffConfig = SignoffConfig()

    def get_budgets(self, device_model: str | None) -> list[MetricBudget]:
        return [budget for budget in self.budgets if budget.device_model in (None, device_model)]

    def get_budgeted_device_models(
        self, checks: Collection[str], definitions: Definitions
    ) -> set[str]:
        """Return the device models named by budgets on the metrics of `checks`."""
        budgets = (b for b in self.budgets if definitions.get_metric(b.metric).check_id in checks)
        return {budget.device_model for budget in budgets if budget.device_model is not None}

    def get_required_metrics(self, device_model: str | None) -> list[str]:
        """Return the metrics that are gated, budgeted on `device_model`, or added to `limits`."""
        budgeted = [budget.metric for budget in self.get_budgets(device_model)]
        limits = self.limits.model_extra or {}
        limited = [name for name, limit in limits.items() if limit is not None]
        return list(dict.fromkeys(self.gate.metrics + budgeted + limited))

    def is_check_required(
        self, check: str, device_model: str | None, definitions: Definitions
    ) -> bool:
        """Return whether missing evidence for `check` makes a run inconclusive."""
        metrics = map(definitions.get_metric, self.get_required_metrics(device_model))
        return (
            any(fnmatchcase(check, pattern) for pattern in self.required_checks)
            or any(metric.check_id == check for metric in metrics)
            or (self.release and definitions.get_check(check).release_only)
        )

    def validate_metrics(self, definitions: Definitions) -> None:
        """Raise InputError, with file and line, for each metric that cannot be evaluated."""
        if errors := list(self.iter_metric_errors(definitions)):
            raise InputError("\n".join(prefix_location(name, text) for _, name, text in errors))

    def iter_metric_errors(self, definitions: Definitions) -> Iterator[tuple[KeyPath, str, str]]:
        """Yield the key path, name and error message of each metric that cannot be evaluated."""
        custom_names = {name.lower(): name for name in self.gate.custom_metrics}
        gated = enumerate(self.gate.metrics)
        names: dict[KeyPath, str] = {
            **{("gate", "metrics", i): name for i, name in gated if name not in custom_names},
            **{("gate", "custom_metrics", name): name for name in custom_names.values()},
            **{("budgets", i, "metric"): budget.metric for i, budget in enumerate(self.budgets)},
            **{("limits", name): name for name in self.limits.model_extra or {}},
        }
        for key_path, name in names.items():
            if message := self._find_metric_error(key_path, name, definitions):
                yield key_path, name, message

    def _find_metric_error(
        self, key_path: KeyPath, name: str, definitions: Definitions
    ) -> str | None:
        section = key_path[0]
        direction = self.gate.custom_metrics[name] if key_path[1] == "custom_metrics" else None
        if not (metric := definitions.metrics.get(name.lower() if direction else name)):
            return (
                f"there is no metric {name!r}; the nearest is "
                f"{find_closest_name(name, definitions.metrics)}. A run loads a conftest.py that "
                "is passed after `--`; lint and doctor take --conftest"
            )
        if section == "gate" and not metric.relative:
            return f"{name} is near zero, so it has no percentage change; set it under `limits`"
        if section == "gate" and not metric.better:
            return f"{name} is defined with no better direction, so it cannot be gated"
        if direction not in (metric.better, None):
            return f"{name} is defined with {metric.better} as better, not {direction}"
        if section == "limits" and metric.better == "higher":
            return f"a limit is a maximum, but higher is better for {name}; set a budget with `min`"
        is_evaluated = definitions.get_check(metric.check_id).derived_from == "metrics"
        if not is_evaluated and (metric.check_id or section != "gate"):
            return f"no check evaluates {name} under `{section}`"
        return None

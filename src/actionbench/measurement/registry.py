"""The registry of metric collectors: the modules of `collectors`, and those that users add."""

import importlib
import pkgutil
import re
from functools import cache

from actionbench.definitions import MetricDefinition
from actionbench.errors import InputError
from actionbench.measurement import collectors
from actionbench.measurement.collector import MetricCollector

_registered_collectors: dict[tuple[str, ...], type[MetricCollector]] = {}
"""Keyed by class name and metric names, so that a module may be imported again."""


def register_collector[Collector: type[MetricCollector]](collector: Collector) -> Collector:
    """Add the metrics of `collector` to each run. Use it as a class decorator in conftest.py."""
    if not _is_collector_class(collector):
        raise InputError(f"register_collector: {collector!r} is not a subclass of MetricCollector")
    metrics, prefix = getattr(collector, "metrics", None), f"{collector.__name__}.metrics"
    items = metrics if isinstance(metrics, list | tuple) else ()
    if not (metrics and items and all(isinstance(item, MetricDefinition) for item in items)):
        raise InputError(f"{prefix} must be a non-empty list of MetricDefinition")
    key = (collector.__module__, collector.__qualname__, *(metric.name for metric in metrics))
    peers = [peer for peer in get_collectors() if peer is not _registered_collectors.get(key)]
    owners = {metric.name: peer for peer in peers for metric in peer.metrics}
    check_series = {metric.check_id: peer.series for peer in peers for metric in peer.metrics}
    for metric in metrics:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", metric.name):
            raise InputError(f"{prefix}: {metric.name!r} must match [a-z][a-z0-9_]*")
        if owner := owners.get(metric.name):
            raise InputError(f"{prefix}: {metric.name} is already defined by {owner.__name__}")
        if (series := check_series.get(metric.check_id, collector.series)) != collector.series:
            raise InputError(
                f"{prefix}: check {metric.check_id} is measured in series {series!r}, not "
                f"{collector.series!r}; set another check_id for {metric.name}"
            )
        owners[metric.name] = collector
    _registered_collectors[key] = collector
    return collector


def clear_registered_collectors() -> None:
    """Remove all but the built-in collectors, so that they do not affect a later run."""
    _registered_collectors.clear()


def get_collectors(series: str | None = None) -> list[type[MetricCollector]]:
    """Return the collectors of `series`, or of all series, in report order."""
    classes = [*_discover_collectors(), *_registered_collectors.values()]
    matches = (collector for collector in classes if series in (None, collector.series))
    return sorted(matches, key=lambda collector: collector.order)


def get_metric_definitions(series: str | None = None) -> dict[str, MetricDefinition]:
    """Return the metrics of `series`, or of all series, by name and in report order."""
    return {metric.name: metric for cls in get_collectors(series) for metric in cls.metrics}


def get_check_series() -> dict[str, str]:
    """Return the series of each check that evaluates a metric, by check id."""
    return {metric.check_id: cls.series for cls in get_collectors() for metric in cls.metrics}


@cache
def _discover_collectors() -> list[type[MetricCollector]]:
    modules = pkgutil.iter_modules(collectors.__path__, f"{collectors.__name__}.")
    return [
        value
        for module in modules
        for value in vars(importlib.import_module(module.name)).values()
        if _is_collector_class(value) and value.__module__ == module.name
    ]


def _is_collector_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, MetricCollector)

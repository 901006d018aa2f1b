"""Collect the memory metrics of a launch between its commands, and its growth rate."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from math import floor, sqrt
from statistics import NormalDist, median
from typing import override

from actionbench.android.device import Capability, Device
from actionbench.android.probes.memory import MemoryProbe, MemoryReading
from actionbench.assistant.turn import Turn
from actionbench.config.farm import DeviceSettings
from actionbench.definitions import MetricDefinition
from actionbench.errors import Unverified
from actionbench.measurement.collector import (
    CollectorDiagnostic,
    LaunchContext,
    MetricCollector,
    MetricValue,
    MetricValues,
    MissingValue,
)

MIN_READING_COUNT = 4
_Z_95 = NormalDist().inv_cdf(0.975)
_RSS_METRICS = ("rss_kb", "anon_rss_kb", "file_rss_kb")
_PSS_METRICS = ("pss_kb", "java_heap_kb", "native_heap_kb", "graphics_kb")

_define_metric = partial(
    MetricDefinition, unit="kB", check_id="memory", has_outliers=False, views=()
)
_define_total = partial(_define_metric, never_zero=True, views=("box-plot", "timeline", "counter"))


class MemoryCollector(MetricCollector):
    """Reads RSS and PSS after each measured command."""

    metrics = (
        _define_total("peak_rss_kb", "Peak RSS", views=("summary", "box-plot", "counter")),
        _define_total("rss_kb", "Steady RSS"),
        _define_metric("anon_rss_kb", "Anonymous RSS"),
        _define_metric("file_rss_kb", "File-backed RSS"),
        _define_total("pss_kb", "PSS"),
        _define_metric("java_heap_kb", "Java heap"),
        _define_metric("native_heap_kb", "Native heap"),
        _define_metric("graphics_kb", "Graphics memory"),
        _define_metric("leak_kb_per_command", "Memory growth", unit="kB/command", relative=False),
    )
    order = 10
    depends_on_outcome = False

    @override
    def start_launch(self, context: LaunchContext) -> None:
        self._probe = MemoryProbe(context.device, context.packages)
        self._readings: list[MemoryReading] = []
        self._missing: MissingValue | None = None
        """Set by the first failed reading. All later values are missing too."""
        try:
            self._probe.exclude_helper_peaks()
        except Unverified as error:
            self._missing = MissingValue(str(error))

    @override
    def collect_command_metrics(self, turn: Turn) -> MetricValues:
        if self.context.is_warmup:
            return {}
        if self._missing:
            return dict.fromkeys(_RSS_METRICS, self._missing)
        try:
            reading = self._probe.read_memory(self.context.pid)
            if self.context.pid not in reading.pids:
                raise Unverified(f"the launched process (pid {self.context.pid}) has exited")
        except Unverified as error:
            self._missing = MissingValue(str(error))
            return dict.fromkeys(_RSS_METRICS, self._missing)
        self._readings.append(reading)
        values = {name: _to_value(getattr(reading, name), "proc") for name in _RSS_METRICS}
        try:
            return values | {k: _to_value(kb, "meminfo") for k, kb in reading.parse_pss().items()}
        except Unverified as error:
            return values | dict.fromkeys(_PSS_METRICS, MissingValue(str(error)))

    @override
    def finish_launch(self) -> MetricValues:
        if self._missing:
            names = ("peak_rss_kb", "leak_kb_per_command", *_PSS_METRICS)
            values: dict[str, MetricValue | MissingValue] = dict.fromkeys(names, self._missing)
            if Capability.DRIVER_PSS in (device := self.context.device).capabilities:
                try:
                    pss_kb = device.read_pss_kb(self.context.packages[0])
                    values["pss_kb"] = MetricValue(pss_kb, "appium")
                except Unverified as error:
                    values["pss_kb"] = MissingValue(str(error))
            return values
        peaks_kb = [reading.peak_rss_kb for reading in self._readings if reading.peak_rss_kb]
        peak = _to_value(max(peaks_kb, default=None), "proc")
        return {"peak_rss_kb": peak, "leak_kb_per_command": self._estimate_leak()}

    @classmethod
    @override
    def list_diagnostics(
        cls, device: Device, packages: Sequence[str], settings: DeviceSettings
    ) -> list[CollectorDiagnostic]:
        probe = MemoryProbe(device, packages)

        def diagnose_rss() -> str:
            if not (reading := probe.read_memory()).peak_rss_kb:
                raise Unverified(f"no process of {packages[0]} is readable in /proc")
            caveat = "" if reading.anon_rss_kb else "; the kernel does not report RssAnon"
            return (
                f"/proc: {reading.rss_kb:,} kB, peak {reading.peak_rss_kb:,} kB, "
                f"in {len(reading.pids)} process(es) of {packages[0]}{caveat}"
            )

        def diagnose_pss() -> str:
            sizes_kb = probe.read_memory().parse_pss()
            if names := [name for name, size_kb in sizes_kb.items() if size_kb is None]:
                raise Unverified(f"dumpsys meminfo --local reported no {', '.join(names)}")
            return f"dumpsys meminfo --local: {sizes_kb['pss_kb']:,} kB"

        return [
            CollectorDiagnostic("resident memory", diagnose_rss, "memory is unverified"),
            CollectorDiagnostic("PSS", diagnose_pss, "PSS and its components are unavailable"),
        ]

    def _estimate_leak(self) -> MetricValue | MissingValue:
        """Estimate the growth of anonymous memory. Mapped weights vary with the page cache."""
        if len(self._readings) < MIN_READING_COUNT:
            return MissingValue(
                f"a slope needs {MIN_READING_COUNT} or more measured commands in each launch, "
                f"and this run has {len(self._readings)}"
            )
        private_kb = [(r.anon_rss_kb or r.rss_kb or 0) + (r.swap_kb or 0) for r in self._readings]
        slope_kb, error_kb = estimate_slope(private_kb)
        return MetricValue(slope_kb, "proc", error_kb)


def estimate_slope(readings_kb: Sequence[float]) -> tuple[float, float]:
    """Return the Theil-Sen slope of `readings_kb`, and the larger side of its 95% interval.

    The median of pairwise slopes is robust to a cache that fills once or a garbage collection.
    SciPy's version takes a second to import on each worker.
    """
    reading_count = len(readings_kb)
    pairs = combinations(enumerate(readings_kb), 2)
    slopes = sorted((late_kb - early_kb) / (j - i) for (i, early_kb), (j, late_kb) in pairs)
    spread = _Z_95 * sqrt(reading_count * (reading_count - 1) * (2 * reading_count + 5) / 18)
    tail_count = max(0, floor((len(slopes) - spread) / 2 + 0.5) - 1)
    slope = median(slopes)
    return slope, max(slope - slopes[tail_count], slopes[-1 - tail_count] - slope)


def _to_value(size_kb: int | None, source: str) -> MetricValue | MissingValue:
    if size_kb is None:
        return MissingValue("the device does not report it")
    return MetricValue(size_kb, source)

"""Reads a samples CSV from `actionbench export`, or one with six columns from another tool."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple, get_args

from actionbench.analysis.compare.directions import DirectionDeclaration
from actionbench.analysis.sample_set import SampleSet
from actionbench.config.files.table import CsvRow, CsvTable, read_table
from actionbench.config.files.validation_errors import (
    InvalidFileError,
    ValidationIssue,
    raise_validation_errors,
    truncate_value,
)
from actionbench.definitions import METRIC_FLAGS, Direction, MetricDefinition, infer_direction
from actionbench.storage.records import DeviceKind, MetricSample
from actionbench.storage.samples import PairingKey, SampleTable, SeriesKey

REQUIRED_COLUMNS = ("device", "revision", "round", "command", "metric", "value")
MAX_SIZE_MB = 50

_NUMBER_PATTERNS = {
    point: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group}'’ ]\d{{3}})+|\d+)([{point}]\d*)?|[{point}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
"""Keyed by decimal separator."""
_NON_NEGATIVE_SUFFIXES = ("_ms", "_kb", "_tps")
_FLAG_COLUMNS = ("warmup", "voided", "simulated")
_BOOLEANS = {
    **dict.fromkeys(("", "0", "0.0", "0,0", "false", "no", "n"), False),
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y"), True),
}
_DIRECTIONS: dict[str, Direction] = {"lower": "lower", "higher": "higher"}
_DIRECTION_COLUMNS = ("better", "direction")
_ALLOWED_VALUES = {
    **dict.fromkeys(_FLAG_COLUMNS, (tuple(_BOOLEANS), "true, false, 1 or 0")),
    **dict.fromkeys(_DIRECTION_COLUMNS, (("", *_DIRECTIONS), "lower or higher")),
}
"""By column: its values in lower case, and how an error describes them."""
_TIME_COLUMN = re.compile(r"timestamp(_\w+)?|((start|test)_)?time|date_?time|started(_at)?|date")
_MAX_OVERLAP_FRACTION = 1 / 3
"""The fraction of rounds that may overlap the next one, as when a launch is repeated later."""


class SamplesFile(NamedTuple):
    sample_set: SampleSet
    metrics: list[MetricDefinition]
    """One for each combination of name, unit and flags."""
    declarations: list[DirectionDeclaration]
    run_errors: list[str]
    """The reasons that the exported run cannot pass."""
    notices: list[str]


def read_samples(path: Path) -> SamplesFile:
    """Read `path`. The baseline is the revision named `baseline`, or else the first one."""
    table = read_table(path, REQUIRED_COLUMNS, MAX_SIZE_MB)
    rows = [CsvRow(row.line, _normalize_cells(row.cells)) for row in table.rows]
    raise_validation_errors(list(_validate_enumerated_columns(path, rows)))
    named_rows = [row.cells for row in rows if row.cells["revision"] and row.cells["metric"]]
    names = dict.fromkeys(cells["revision"] for cells in named_rows)
    sample_set = SampleSet(sorted(names, key=lambda name: name.lower() != "baseline"))
    samples_file = _read_metadata(path, rows, sample_set)
    for cells in (cells for cells in named_rows if not _is_usable_row(cells)):
        metric_key = _get_device_model(cells), cells["revision"], cells["metric"].lower()
        reasons = [] if _is_excluded(cells) else ["the value is empty"]
        sample_set.missing_counts[metric_key].update(reasons)
    if not (rows := [row for row in rows if _is_usable_row(row.cells)]):
        raise InvalidFileError(ValidationIssue(path, None, "has no samples"))
    separator, issues, timeline = _detect_decimal_separator(table, rows), [], _RoundTimeline()
    columns = filter(_TIME_COLUMN.fullmatch, table.columns)
    time_column = min(columns, key=lambda c: ("timestamp" not in c, c == "date"), default=None)
    for row in rows:
        try:
            key, pairing_key = _add_sample(sample_set, str(path), row.cells, separator)
            if time_column and row.cells[time_column]:
                timestamp = _parse_timestamp(time_column, row.cells[time_column])
                timeline.add_sample(key, pairing_key, row.cells["command"], timestamp)
        except ValueError as error:
            issues.append(ValidationIssue(path, row.line, str(error)))
    raise_validation_errors(issues)
    if uninterleaved := timeline.find_uninterleaved():
        _unpair_samples(sample_set.samples, uninterleaved)
        device_models = ", ".join(sorted({model for model, _ in uninterleaved}))
        samples_file.notices.append(
            f"The column {time_column} of {path} shows that the revisions were not interleaved "
            f"on {device_models}, so they are compared as unpaired."
        )
    return samples_file


def _validate_enumerated_columns(path: Path, rows: list[CsvRow]) -> Iterator[ValidationIssue]:
    for row, (column, (allowed, expected)) in product(rows, _ALLOWED_VALUES.items()):
        if (text := row.cells.get(column, "")).lower() not in allowed:
            message = f"{column} is {truncate_value(text)}; expected {expected}"
            yield ValidationIssue(path, row.line, message)


def _read_metadata(path: Path, rows: list[CsvRow], sample_set: SampleSet) -> SamplesFile:
    """Collect the columns that describe a metric or a run, and repeat on each of its rows."""
    descriptions: dict[tuple[str, str, str], None] = {}
    declarations: dict[tuple[str, Direction], DirectionDeclaration] = {}
    for row in rows:
        name = row.cells["metric"].lower()
        descriptions[name, row.cells.get("unit", ""), row.cells.get("metric_flags", "")] = None
        for text in filter(None, map(row.cells.get, _DIRECTION_COLUMNS)):
            key = name, _DIRECTIONS[text.lower()]
            declarations.setdefault(key, DirectionDeclaration(*key, f"{path}:{row.line}"))
    metrics = [_build_definition(*description) for description in descriptions]
    run_errors = dict.fromkeys(filter(None, (row.cells.get("run_problems") for row in rows)))
    return SamplesFile(sample_set, metrics, list(declarations.values()), list(run_errors), [])


def _build_definition(name: str, unit: str, flags: str) -> MetricDefinition:
    fields: dict[str, Any] = dict(METRIC_FLAGS[f] for f in flags.split() if f in METRIC_FLAGS)
    return MetricDefinition(name, name, unit, "", infer_direction(name, unit), **fields)


def _is_usable_row(cells: dict[str, str]) -> bool:
    return bool(cells["value"]) and not _is_excluded(cells)


def _is_excluded(cells: dict[str, str]) -> bool:
    return _get_flag(cells, "warmup") or _get_flag(cells, "voided")


def _get_flag(cells: dict[str, str], column: str) -> bool:
    return _BOOLEANS[cells.get(column, "").lower()]


def _get_device_model(cells: dict[str, str]) -> str:
    return cells.get("device_model") or cells["device"]


def _normalize_cells(cells: dict[str, str]) -> dict[str, str]:
    """Remove the quote that escapes a spreadsheet formula, and normalize whitespace."""
    return {name: " ".join(cell.removeprefix("'").split()) for name, cell in cells.items()}


def _add_sample(
    sample_set: SampleSet, file: str, cells: dict[str, str], separator: str
) -> tuple[SeriesKey, PairingKey]:
    for column in REQUIRED_COLUMNS:
        if column != "command" and not cells[column]:
            raise ValueError(f"{column} is empty")
    sample = MetricSample(
        metric=cells["metric"].lower(),
        value=_parse_number(cells["value"], separator),
        source=cells.get("source", ""),
        command=cells["command"],
        outcome=cells.get("outcome", ""),
        simulated=_get_flag(cells, "simulated"),
        uncertainty=_parse_number(cells.get("uncertainty") or "0", separator),
    )
    is_signed = "absolute" in cells.get("metric_flags", "")
    if sample.value < 0 and not is_signed and sample.metric.endswith(_NON_NEGATIVE_SUFFIXES):
        raise ValueError(f"{sample.metric} cannot be negative; leave a missing value empty")
    device_model = _get_device_model(cells)
    round_number = re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", cells["round"])
    round_id = " ".join([cells.get("series", ""), round_number, cells.get("attempt", "")])
    pairing_key = PairingKey(cells.get("run") or file, cells["device"], round_id)
    key = SeriesKey(device_model, cells["revision"], sample.metric, sample.source)
    sample_set.samples[key].add_sample(pairing_key, sample)
    for kind in get_args(DeviceKind):
        if cells.get("device_kind", "").lower() == kind:
            sample_set.set_device_kind(device_model, kind)
    return key, pairing_key


def _parse_number(text: str, separator: str) -> float:
    if _NUMBER_PATTERNS[separator].fullmatch(text):
        value = float(re.sub(rf"[^\d{separator}eE+-]", "", text).replace(",", "."))
        if math.isfinite(value) and abs(value) < 1e30:
            return value
    hint = "leave a missing value empty"
    raise ValueError(f"{truncate_value(text)} is not a number such as 1234{separator}5; {hint}")


def _detect_decimal_separator(table: CsvTable, rows: list[CsvRow]) -> str:
    """Return the file's decimal separator, as determined by its first unambiguous value."""
    ambiguous_row = None
    for row in rows:
        text = row.cells["value"]
        separators = [key for key, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text)]
        if len(separators) == 1:
            return separators[0]
        if separators and ambiguous_row is None and re.search("[.,]", text):
            ambiguous_row = row
    default = "," if table.separator == ";" else "."
    if ambiguous_row and default not in ambiguous_row.cells["value"]:
        message = (
            f"{ambiguous_row.cells['value']} could be a fraction or thousands; omit thousands "
            f"separators, and use {default!r} as the decimal separator"
        )
        raise InvalidFileError(ValidationIssue(table.path, ambiguous_row.line, message))
    return default


def _parse_timestamp(column: str, text: str) -> float:
    """Parse a number in any unit, or an ISO 8601 date and time, which is UTC by default."""
    try:
        if re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", text):
            return float(text.replace(",", "."))
        parsed = datetime.fromisoformat(text)
    except ValueError:
        expected = "ISO 8601 (2026-03-01T12:00:00) or a number"
        raise ValueError(f"{column} is {truncate_value(text)}; expected {expected}") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


class _RoundTimeline:
    """Detects rounds that do not pair the revisions in time, from the interval that each spans."""

    def __init__(self) -> None:
        self._intervals: dict[tuple[str, ...], dict[str, tuple[float, float]]] = defaultdict(dict)

    def add_sample(self, key: SeriesKey, pairing: PairingKey, command: str, time: float) -> None:
        spans = self._intervals[key.device_model, key.metric, pairing.run, pairing.device, command]
        start, end = spans.get(pairing.round, (math.inf, -math.inf))
        spans[pairing.round] = min(start, time), max(end, time)

    def find_uninterleaved(self) -> set[tuple[str, str]]:
        """Return each device model and metric whose rounds overlap in time on some device."""
        overlaps: dict[tuple[str, ...], list[bool]] = defaultdict(list)
        for key, intervals in self._intervals.items():
            neighbors = pairwise(sorted(intervals.values()))
            overlaps[key[:-1]] += (start < end for (_, end), (start, _) in neighbors)
        fractions = {key: sum(flags) / len(flags) for key, flags in overlaps.items() if flags}
        return {(key[0], key[1]) for key in fractions if fractions[key] > _MAX_OVERLAP_FRACTION}


def _unpair_samples(samples: SampleTable, selection: set[tuple[str, str]]) -> None:
    """Give each revision its own run, for the device models and metrics in `selection`."""
    for key, series in samples.items():
        if (key.device_model, key.metric) in selection:
            pairings = series.pairing_keys
            series.pairing_keys = [p._replace(run=f"{p.run} {key.revision}") for p in pairings]

"""Test the CSV and trace output of `actionbench export`."""

import csv
import io
import json
from itertools import groupby, pairwise

import pytest

from support.synthetic_runs import SyntheticRun


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_csv_omits_warmups_and_excluded_rounds(strict_cli, failing_run):
    text = strict_cli("export", failing_run)
    assert text.startswith("device,revision,round,command,metric,value,")
    timed = [
        r
        for r in parse_csv_rows(text)
        if (r["metric"], r["device_model"]) == ("inference_ms", "Pixel 8")
    ]
    assert len(timed) == 6 * 2 * 6
    assert {row["round"] for row in timed} == {"1", "2", "4", "5", "6", "7"}
    assert "command-0" not in {row["command"] for row in timed}
    assert {(row["device_kind"], row["simulated"]) for row in timed} == {("virtual", "true")}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-int8", "@a", "'x", 'a,"b" 日本'])
def test_csv_escapes_formulas_and_round_trips_through_compare(strict_cli, tmp_path, name):
    synthetic_run = SyntheticRun(
        models=(name,), revisions={"old": 1.0, name: 1.2}, command_name=f"\t{name}", evals=0
    )
    run_directory = synthetic_run.write(tmp_path)
    text = strict_cli("export", run_directory)
    cells = {cell for row in parse_csv_rows(text) for cell in row.values()}
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    (tmp_path / "samples.csv").write_text(text, encoding="utf-8", newline="")
    from_run, from_csv = (
        {
            c["metric"]: (c["device_model"], c["candidate"], c["labels"], c["change_pct"]["value"])
            for c in json.loads(strict_cli("compare", source, "--json", exit_code=1))["comparisons"]
        }
        for source in (run_directory, tmp_path / "samples.csv")
    )
    assert from_csv == from_run
    assert from_csv["inference_ms"][:2] == (name, name)


@pytest.fixture
def trace_events(strict_cli, failing_run):
    """The trace events of the first device."""
    all_events = json.loads(strict_cli("export", failing_run, "--trace"))["traceEvents"]
    process_event = next(
        e for e in all_events if e["ph"] == "M" and "Pixel 8 (virtual)" in e["args"]["name"]
    )
    return [event for event in all_events if event["pid"] == process_event["pid"]]


def get_track_events(events, name):
    tid = next(e["tid"] for e in events if e["name"] == "thread_name" and e["args"]["name"] == name)
    return [event for event in events if event.get("tid") == tid and event["ph"] != "M"]


def test_trace_includes_commands_and_stages(trace_events):
    commands, stages = (
        get_track_events(trace_events, "commands"),
        get_track_events(trace_events, "stages"),
    )
    assert len(commands) == 7 * 2 * 7
    second = commands[1]
    assert (second["name"], second["dur"]) == ("command-1", 1_000_000)
    assert [stage["name"] for stage in stages[3:6]] == ["Inference", "Validation", "Execution"]
    assert stages[3]["ts"] == second["ts"]
    assert stages[3]["dur"] == pytest.approx(1000 * second["args"]["inference_ms"], abs=1)


def test_trace_includes_memory_temperature_and_notes(trace_events):
    counters = [event for event in trace_events if event["ph"] == "C"]
    assert {event["name"] for event in counters} == {"Steady RSS", "Peak RSS", "Temperature"}
    assert max(event["args"].get("°C", 0) for event in counters) == 41
    assert (
        sum("(excluded)" in launch["name"] for launch in get_track_events(trace_events, "launches"))
        == 2
    )
    assert [note["name"] for note in get_track_events(trace_events, "notes")] == [
        "waiver",
        "device-lost",
    ]


def test_trace_slices_on_same_track_disjoint(trace_events):
    """The synthetic checks overlap in time, like the checks of a single test."""
    slices = sorted((e["tid"], e["ts"], e["dur"]) for e in trace_events if e["ph"] == "X")
    assert len(slices) > 400
    for _, spans in groupby(slices, lambda span: span[0]):
        assert all(ts + dur <= next_ts for (_, ts, dur), (_, next_ts, _) in pairwise(spans))

"""Test that runs stored by version 0.1.0 load completely. Never regenerate format1/.

That version's demo wrote them on a virtual device: `compared` with its two real models, and
`failed` with the fault wrong-amount. The policy path was then shortened, and that version
recomputed the checksums. The expected values below are its output.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from actionbench.storage.reader import StoredRun, read_records

FORMAT_1_DIRECTORY = Path(__file__).parent / "format1"


@pytest.fixture
def format1_results(tmp_path):
    return shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "results")


@pytest.mark.parametrize("name", ["compared", "failed"])
def test_format1_fields_round_trip(name):
    def dump_model(model):
        return model.model_dump(mode="json", exclude_unset=True)

    run_directory, run = FORMAT_1_DIRECTORY / name, StoredRun.load(FORMAT_1_DIRECTORY / name)
    lines = (run_directory / "records.jsonl").read_bytes().splitlines()
    assert list(map(dump_model, read_records(run_directory))) == list(map(json.loads, lines))
    info = json.loads((run_directory / "run.json").read_bytes())
    assert (dump_model(run.info), dump_model(run.policy)) == (info, info["policy"])


def test_format1_comparison_keeps_verdict_metrics_and_exports(format1_results, strict_cli):
    run_directory = format1_results / "compared"
    assert "matches its checksums" in strict_cli("verify", run_directory)
    assert "Passed: 7 of 7 selected checks passed." in strict_cli("report", run_directory)
    out = strict_cli("compare", run_directory)
    assert out.startswith("improved: int8 against fp32")
    assert "4.84 ms to 2.77 ms in 3 rounds; changed by -40.0% (-48.1% to -30.7%)" in out
    assert "179 MB to 95.7 MB in 3 rounds; changed by -46.2% (-47.3% to -45.1%)" in out
    assert len(list(csv.DictReader(io.StringIO(strict_cli("export", run_directory))))) == 300
    events = json.loads(strict_cli("export", run_directory, "--trace"))["traceEvents"]
    assert "Pay Yuki $18" in {event["name"] for event in events}
    assert "was filtered; a release requires complete runs" in strict_cli(
        "signoff", run_directory, exit_code=3
    )


def test_format1_failure_keeps_evidence(format1_results, strict_cli):
    run_directory = format1_results / "failed"
    assert "Failed: 1 of 1 selected check failed." in strict_cli("report", run_directory)
    page = (run_directory / "report.html").read_text(encoding="utf-8")
    (screenshot,) = run_directory.glob("evidence/*.png")
    for text in (screenshot.name, "Pay $125.00 to Dana?", "--fault wrong-amount", "was resumed"):
        assert text in page
    assert "confirm-concrete (send_payment)" in strict_cli("signoff", run_directory, exit_code=1)
    assert "matches its checksums" in strict_cli("verify", run_directory)


def test_format1_runs_load_in_history(format1_results, strict_cli):
    assert "History of 2 runs" in strict_cli("report", format1_results)

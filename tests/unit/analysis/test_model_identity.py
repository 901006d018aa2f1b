"""Test that measurement, analysis and `receipt-revision` agree on the loaded model's identity."""

from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from actionbench.analysis.sample_set import SampleSet
from actionbench.checks.privacy.receipts import check_model_digest
from actionbench.config.run_spec import FileArtifact, RevisionSpec
from actionbench.errors import Unverified
from actionbench.measurement.rounds import verify_loaded_models
from actionbench.storage.reader import StoredRun
from support.run_builder import BASELINE, CANDIDATE, DEVICE_MODEL, build_rounds, write_passing_run

EXPECTED_SHA256 = CANDIDATE.model_sha256
WRONG_SHA256 = "0123456789abcdef" * 4


def classify_receipt(reported_model):
    loaded = SimpleNamespace(fields={"model": reported_model})
    turn = SimpleNamespace(get_events=lambda _: [])
    try:
        return "mismatch" if list(check_model_digest(loaded, turn, EXPECTED_SHA256)) else "match"
    except Unverified:
        return "unknown"


@pytest.mark.parametrize(
    ("reported_model", "expected_status"),
    [
        (f"sha256:{WRONG_SHA256}", "mismatch"),
        (WRONG_SHA256[:12], "mismatch"),
        ("model-202701071200.bin", "unknown"),
        (WRONG_SHA256.upper(), "mismatch"),
        (f"SHA-256 {WRONG_SHA256[:16]}", "mismatch"),
        (f"/data/models/{WRONG_SHA256}.bin", "mismatch"),
        (f"{EXPECTED_SHA256} {WRONG_SHA256}", "mismatch"),
        (WRONG_SHA256[:11], "unknown"),
        (WRONG_SHA256 * 2, "unknown"),
        (EXPECTED_SHA256[:12], "match"),
        (f"model-{EXPECTED_SHA256[:12]}.bin", "match"),
        (f"model-202701071200.bin sha256:{EXPECTED_SHA256}", "match"),
    ],
)
def test_model_identity_consistent_across_consumers(tmp_path, reported_model, expected_status):
    (record,) = build_rounds(1, revisions=(BASELINE, CANDIDATE))
    launch = record.launches[1].model_copy(update={"loaded_model": reported_model})
    record = record.model_copy(update={"launches": [record.launches[0], launch]})
    revision = RevisionSpec(
        name="new", model=FileArtifact(path=Path("m"), sha256=EXPECTED_SHA256, size_bytes=1)
    )
    sample_set = SampleSet.from_runs(
        [StoredRun.load(write_passing_run(tmp_path, measured=[record]))]
    )

    is_mismatch = expected_status == "mismatch"
    with pytest.raises(Unverified, match="swap failed") if is_mismatch else nullcontext():
        verify_loaded_models([launch], [revision])
    assert ((DEVICE_MODEL, "new") in sample_set.model_mismatches) == is_mismatch
    assert classify_receipt(reported_model) == expected_status

"""Test trends, change points and the summary cache over a directory of runs."""

import shutil

import numpy as np
import pytest

from actionbench.analysis.history.change_points import find_change_points
from actionbench.analysis.history.trends import load_history
from actionbench.cli.main import main
from actionbench.storage.reader import StoredRun
from support.run_builder import (
    BASELINE,
    CANDIDATE,
    build_device_info,
    build_eval_records,
    build_rounds,
    scale_metric,
    write_passing_run,
)


def write_daily_run(results_directory, day, factor=1.0, revision=CANDIDATE, **options):
    measured = build_rounds(
        3, scale_metric("inference_ms", factor), revisions=[BASELINE, revision], seed=day
    )
    return write_passing_run(
        results_directory,
        build_eval_records("new"),
        measured=measured,
        revisions=[BASELINE, revision],
        day=day,
        **options,
    )


def get_trend(history, name):
    (match,) = [trend for trend in history.trends if trend.key.name == name]
    return match


def test_change_point_lists_configuration_changes(tmp_path):
    retrained = CANDIDATE.model_copy(update={"model_sha256": "3" * 64})
    updated = [build_device_info(fingerprint="os/2")]
    run_directories = [write_daily_run(tmp_path, day, 3 if day == 2 else 1) for day in range(6)]
    run_directories += [write_daily_run(tmp_path, day, 1.2, retrained) for day in range(6, 11)]
    run_directories += [
        write_daily_run(tmp_path, day, 1, retrained, devices=updated) for day in range(11, 15)
    ]
    history = load_history(tmp_path)
    changes = get_trend(history, "inference_ms").changes
    assert [(c.run.id, c.is_worse, c.config_changes) for c in changes] == [
        (run_directories[6].name, True, ["model"]),
        (run_directories[11].name, False, ["OS build"]),
    ]
    assert changes[0].new_level / changes[0].old_level == pytest.approx(1.2, abs=0.03)
    assert get_trend(history, "peak_rss_kb").changes == []
    assert get_trend(history, "correct").estimates[:, 0].tolist() == [1] * 15


def test_trends_separate_virtual_and_physical_devices(tmp_path):
    write_daily_run(tmp_path, 0)
    write_daily_run(tmp_path, 1, devices=[build_device_info(kind="virtual")])
    labels = [t.key.labels for t in load_history(tmp_path).trends if t.key.name == "correct"]
    assert labels == [(), ("virtual",)]


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("run.json", lambda content: content[:40]),
        ("records.jsonl", lambda content: content[: len(content) // 2]),
        ("records.jsonl", lambda content: content.replace(b'"passed"', b'"failed"')),
    ],
)
def test_history_skips_run_corrupted_after_caching(tmp_path, name, corrupt):
    valid_run, corrupt_run = write_daily_run(tmp_path, 0), write_daily_run(tmp_path, 1)
    load_history(tmp_path)
    (corrupt_run / name).write_bytes(corrupt((corrupt_run / name).read_bytes()))
    history = load_history(tmp_path)
    assert ([n.id for n in history.runs], list(history.load_errors)) == (
        [valid_run.name],
        [corrupt_run],
    )


def test_history_uses_cache_for_pruned_and_copied_runs(tmp_path, monkeypatch):
    write_daily_run(tmp_path / "here", 0)
    original = get_trend(load_history(tmp_path / "here"), "inference_ms").estimates
    assert main(["prune", str(tmp_path / "here"), "--older-than", "0"]) == 0
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copyfile)
    monkeypatch.delattr(StoredRun, "load")
    np.testing.assert_array_equal(
        get_trend(load_history(tmp_path / "there"), "inference_ms").estimates, original
    )


def test_history_rebuilds_corrupt_cache_and_skips_duplicate_run(tmp_path):
    run_directory = write_daily_run(tmp_path, 0)
    (run_directory / "history.json").write_text("{")
    shutil.copytree(run_directory, tmp_path / "copy")
    history = load_history(tmp_path)
    assert (len(history.runs), list(history.load_errors)) == (1, [tmp_path / "copy"])


def test_change_points_on_noise_stay_below_false_positive_limit():
    rng = np.random.default_rng(0)
    false_positive_count = sum(
        bool(find_change_points(rng.lognormal(5, 0.05, 60), relative=True)) for _ in range(300)
    )
    assert false_positive_count <= 9

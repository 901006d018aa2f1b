"""Test the `ResultStore` contract on the directory store and on the one in docs/api.md."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import actionbench
from actionbench import DirectoryStore, InputError, RunQuery
from actionbench.storage.records import EndRecord
from support.api_examples import SCRIPTS
from support.run_builder import (
    CANDIDATE,
    NOW,
    build_device_info,
    build_note_record,
    build_rounds,
    write_passing_run,
)


@pytest.fixture(params=["directory", "memory"])
def store(request, tmp_path):
    if request.param == "directory":
        return DirectoryStore(tmp_path / "store")
    exec(next(source for source in SCRIPTS if "class MemoryStore" in source), variables := {})
    return variables["MemoryStore"]()


@pytest.fixture
def run_directory(tmp_path):
    return write_passing_run(tmp_path / "results", id="first")


@pytest.fixture
def info(run_directory):
    return actionbench.load(run_directory).info


def test_load_run_returns_appended_records_repeatedly(store, info):
    records = [*build_rounds(2), build_note_record("notice")]
    writer = store.create_run(info)
    for record in records:
        writer.append(record)
    for _ in range(2):
        run = store.load_run(info.id)
        assert (run.info, list(run.read_records()), run.is_finished) == (info, records, False)
        assert sum(len(series.values) for series in run.samples.values()) == 28
    writer.close()


def test_reopen_run_appends_after_existing_records(store, info):
    records = [build_note_record("notice"), EndRecord(timestamp=NOW)]
    writer = store.create_run(info)
    writer.append(records[0])
    writer.close()
    writer = store.reopen_run(info.id)
    writer.append(records[1])
    writer.finalize_run()
    writer.close()
    run = store.load_run(info.id)
    assert (list(run.read_records()), run.is_finished, run.checksum_errors) == (records, True, [])


def test_second_writer_and_duplicate_id_rejected(store, info):
    writer = store.create_run(info)
    with pytest.raises(InputError, match="being written"):
        store.reopen_run(info.id)
    writer.close()
    with pytest.raises(InputError, match=info.id):
        store.create_run(info)


@pytest.mark.parametrize("method", ["load_run", "reopen_run"])
@pytest.mark.parametrize("run_id", ["absent", "../results/first"])
def test_unknown_run_id_rejected(store, run_directory, method, run_id):
    with pytest.raises(InputError, match=run_id):
        getattr(store, method)(run_id)


def test_save_evidence_same_name_distinct_references(store, info):
    writer = store.create_run(info)
    assert writer.save_evidence("a.png", b"1") != writer.save_evidence("a.png", b"2")
    writer.close()


@pytest.mark.parametrize(
    ("conditions", "expected_ids"),
    [
        ({}, ["older", "first"]),
        ({"app": "Notes"}, ["first"]),
        ({"app": "com.example.notes"}, ["older", "first"]),
        ({"device_model": "Galaxy"}, ["older"]),
        ({"sha256": CANDIDATE.model_sha256}, ["first"]),
        ({"sha256": "b" * 64}, ["older", "first"]),
        ({"started_from": NOW}, ["first"]),
        ({"started_before": NOW}, ["older"]),
        ({"app": "Notes", "device_model": "Galaxy"}, []),
    ],
)
def test_find_runs_filters_and_sorts_oldest_first(store, info, conditions, expected_ids):
    changes = {
        "id": "older",
        "app": "Bank",
        "started": NOW - timedelta(days=1),
        "devices": [build_device_info("Galaxy")],
        "revisions": info.revisions[:1],
    }
    for run_info in (info, info.model_copy(update=changes)):
        store.create_run(run_info).close()
    assert [match.id for match in store.find_runs(RunQuery(**conditions))] == expected_ids


def test_copy_run_keeps_samples_verdict_and_comparison(store, run_directory):
    actionbench.copy_run(run_directory, store)
    original, copy = actionbench.load(run_directory), actionbench.load("first", store)
    assert list(copy.samples) == list(original.samples) != []
    assert actionbench.compute_verdict(copy) == original.verdict
    assert actionbench.compare_revisions(copy) == actionbench.compare_revisions(run_directory)


def test_copy_run_modified_run_rejected(store, run_directory):
    with (run_directory / "records.jsonl").open("a") as file:
        print(EndRecord(timestamp=NOW).model_dump_json(), file=file)
    with pytest.raises(InputError, match=r"records\.jsonl has changed"):
        actionbench.copy_run(run_directory, store)
    assert not store.find_runs(RunQuery())


def test_directory_store_copy_keeps_checksums(tmp_path, run_directory):
    actionbench.copy_run(run_directory, DirectoryStore(tmp_path / "copy"))
    manifests = [path / "seal.json" for path in (run_directory, tmp_path / "copy" / "first")]
    original, copy = (path.read_text().partition('"sha256"')[2] for path in manifests)
    assert copy == original
    assert "screen.png" in copy


def test_directory_store_find_runs_reads_no_records_and_reports_skipped(run_directory):
    results = run_directory.parent
    (run_directory / "records.jsonl").write_text("corrupt\n")
    shutil.copytree(run_directory, results / "second")
    (shutil.copytree(run_directory, results / "third") / "run.json").write_text("{")
    run_directory.rename(results / "renamed")
    store = DirectoryStore(results)
    assert [info.id for info in store.find_runs(RunQuery())] == ["first"]
    assert store.get_run_directory("first") == results / "renamed"
    assert "is a copy of" in store.load_errors[results / "second"]
    assert "is corrupt" in store.load_errors[results / "third"]


@pytest.mark.parametrize("run_id", ["../outside", "a/b", ".."])
def test_directory_store_id_with_path_rejected(tmp_path, info, run_id):
    with pytest.raises(InputError):
        DirectoryStore(tmp_path / "store").create_run(info.model_copy(update={"id": run_id}))
    assert not list(tmp_path.glob("*/run.json")) + list(tmp_path.glob("run.json"))


@pytest.mark.parametrize("name", ["compared", "failed"])
def test_format1_records_serialize_to_same_bytes(name):
    directory = Path(__file__).with_name("format1") / name
    records = actionbench.load(directory).stored_run.read_records()
    lines = [record.model_dump_json(exclude_unset=True).encode() for record in records]
    assert lines == (directory / "records.jsonl").read_bytes().splitlines()

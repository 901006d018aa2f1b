"""Test writing, reading, verifying and pruning a run directory."""

import json
from datetime import UTC, datetime

import pytest

from actionbench.cli.main import main
from actionbench.errors import InputError
from actionbench.storage.reader import StoredRun, read_records
from actionbench.storage.records import EndRecord
from support.run_builder import (
    NOW,
    build_check_key,
    build_check_record,
    build_note_record,
    build_rounds,
    reopen_run,
    write_passing_run,
    write_run,
)


def get_screenshot_path(run_directory):
    return next((run_directory / "evidence").iterdir())


def test_records_round_trip(tmp_path):
    records = [
        build_check_record(build_check_key(), message="line\u2028break\nand 日本語"),
        *build_rounds(1),
    ]
    assert list(read_records(write_run(tmp_path, records, [build_check_key()])))[1:-1] == records


def test_truncated_last_line_ignored_and_dropped_on_resume(tmp_path):
    run_directory = write_run(
        tmp_path, [build_check_record(build_check_key())], [build_check_key()], end="killed"
    )
    with (run_directory / "records.jsonl").open("ab") as file:
        file.write(b'{"kind":"round","dev')
    assert (
        len(StoredRun.load(run_directory).checks),
        StoredRun.load(run_directory).is_finished,
    ) == (1, False)
    writer = reopen_run(run_directory)
    writer.append(EndRecord(timestamp=NOW))
    writer.finalize_run()
    assert (StoredRun.load(run_directory).is_finished, main(["verify", str(run_directory)])) == (
        True,
        0,
    )


def test_resumed_run_unfinished_until_next_end_record(tmp_path):
    writer = reopen_run(write_passing_run(tmp_path))
    writer.append(build_note_record("resumed"))
    with pytest.raises(InputError, match="being written"):
        reopen_run(writer.directory)
    writer.close()
    assert (
        StoredRun.load(writer.directory).is_finished,
        StoredRun.load(writer.directory).has_checksums,
    ) == (False, False)


def test_reopen_without_write_keeps_seal(tmp_path):
    run_directory = write_passing_run(tmp_path, end="interrupted")
    reopen_run(run_directory).close()
    assert main(["verify", str(run_directory)]) == 0


@pytest.mark.parametrize("end", ["finished", "interrupted"])
def test_reopen_ended_run_without_seal_rejected(tmp_path, end):
    run_directory = write_passing_run(tmp_path, end=end)
    (run_directory / "seal.json").unlink()
    with pytest.raises(InputError, match=r"seal\.json is missing"):
        reopen_run(run_directory)


def test_seal_write_failure_leaves_run_resumable(tmp_path):
    writer = reopen_run(write_passing_run(tmp_path, end="killed"))
    writer.append(EndRecord(timestamp=NOW))
    (writer.directory / "seal.json").mkdir()
    with pytest.raises(OSError, match=r"seal\.json"):
        writer.finalize_run()
    (writer.directory / "seal.json").rmdir()
    reopen_run(writer.directory).close()
    assert StoredRun.load(writer.directory).end is None


def test_reopen_modified_run_rejected(tmp_path):
    run_directory = write_passing_run(tmp_path)
    get_screenshot_path(run_directory).write_bytes(b"edited")
    with pytest.raises(InputError, match="has changed"):
        reopen_run(run_directory)


def test_corrupt_record_error_names_line(tmp_path):
    records = write_passing_run(tmp_path) / "records.jsonl"
    records.write_bytes(records.read_bytes().replace(b'"passed"', b'"fine"'))
    with pytest.raises(InputError, match=r"records.jsonl, line 2 is corrupt: check.outcome"):
        StoredRun.load(records.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "upgrade actionbench"), ({"revisions": []}, "revisions")],
)
def test_unsupported_or_invalid_run_info_rejected(tmp_path, change, message):
    info = write_passing_run(tmp_path) / "run.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | change))
    with pytest.raises(InputError, match=message):
        StoredRun.load(info.parent)


@pytest.mark.parametrize(
    "name", ["../../outside.png", "C:\\x:y?.png", "支払い.png", "x" * 999 + ".png"]
)
def test_save_evidence_sanitizes_any_name(tmp_path, name):
    writer = reopen_run(write_passing_run(tmp_path))
    paths = [writer.directory / writer.save_evidence(name, content) for content in (b"1", b"2")]
    writer.close()
    assert [path.read_bytes() for path in paths] == [b"1", b"2"]
    assert {(path.parent, path.suffix) for path in paths} == {
        (writer.directory / "evidence", ".png")
    }


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: (run / "run.json").write_text("{}"), "run.json has changed"),
        (lambda run: (run / "records.jsonl").unlink(), "records.jsonl is missing"),
        (lambda run: get_screenshot_path(run).write_bytes(b"other"), "screen.png has changed"),
        (lambda run: get_screenshot_path(run).unlink(), "screen.png is missing"),
        (lambda run: (run / "evidence/new.png").touch(), "new.png was added"),
        (lambda run: (run / "seal.json").unlink(), "seal.json is missing"),
        (lambda run: (run / "seal.json").write_text("[]"), "seal.json is corrupt"),
    ],
)
def test_verify_detects_modified_missing_and_added_files(tmp_path, capsys, edit, message):
    run_directory = write_passing_run(tmp_path)
    (run_directory / "report.html").write_text("derived")
    assert main(["verify", str(run_directory)]) == 0
    edit(run_directory)
    assert (main(["verify", str(run_directory)]), message in capsys.readouterr().out) == (1, True)


def test_non_run_directory_exits_2(tmp_path):
    assert [main([name, str(tmp_path)]) for name in ("verify", "prune", "compare", "signoff")] == [
        2
    ] * 4


def test_prune_deletes_evidence_of_old_sealed_runs(tmp_path):
    old, running = (
        write_passing_run(tmp_path, day=-900),
        write_passing_run(tmp_path, day=-900, end="killed"),
    )
    recent = write_passing_run(tmp_path, started=datetime.now(UTC))

    def list_evidence_presence():
        return [
            any((run_directory / "evidence").iterdir()) for run_directory in (old, running, recent)
        ]

    assert (main(["prune", str(tmp_path), "--dry-run"]), list_evidence_presence()) == (
        0,
        [True, True, True],
    )
    assert (main(["prune", str(tmp_path)]), list_evidence_presence()) == (0, [False, True, True])
    assert main(["verify", str(old)]) == 0


def test_verify_rejects_tombstone_for_records(tmp_path):
    run_directory = write_passing_run(tmp_path)
    (run_directory / "pruned.json").write_bytes((run_directory / "seal.json").read_bytes())
    (run_directory / "records.jsonl").unlink()
    assert main(["verify", str(run_directory)]) == 1

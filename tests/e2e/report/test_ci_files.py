"""Test junit.xml, summary.md, the terminal summary and the chart files."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from actionbench.cli.main import main
from actionbench.report import write_report
from support.synthetic_runs import SyntheticRun

NO_PERFORMANCE_POLICY = {"required_checks": ["confirm-*"], "gate": {"metrics": []}}
MARKUP_TEXT = (
    "[red]<b>*x*</b> | ![i](http://example.invalid/i) @team `c` _u_ &amp; \x1b[2J\x00\n# h"
)


def write_run_without_rounds(results_directory, **settings):
    return SyntheticRun(rounds=0, policy=NO_PERFORMANCE_POLICY, **settings).write(results_directory)


def parse_junit(run_directory):
    return ElementTree.parse(run_directory / "junit.xml").getroot()


@pytest.mark.parametrize(
    ("settings", "exit_code", "totals"),
    [
        ({}, 0, ("0", "0", "0")),
        ({"outcomes": {"undo": "failed"}}, 1, ("1", "0", "0")),
        ({"outcomes": {"undo": "unverified"}}, 0, ("0", "0", "1")),
        ({"outcomes": {"confirm-once": "unverified"}}, 3, ("0", "1", "0")),
        ({"outcomes": {"confirm-once": "skipped"}}, 3, ("0", "1", "0")),
        ({"finished": False}, 3, ("0", "1", "0")),
    ],
)
def test_junit_totals_match_exit_code(tmp_path, settings, exit_code, totals):
    run_directory = write_run_without_rounds(tmp_path, **settings)
    assert write_report(run_directory).exit_code == exit_code
    root = parse_junit(run_directory)
    assert (root.get("failures"), root.get("errors"), root.get("skipped")) == totals


def test_junit_cases_unique_and_include_evidence(failing_run):
    root = parse_junit(failing_run)
    cases = {(c.get("classname"), c.get("name")): c for c in root.iter("testcase")}
    assert len(cases) == int(root.get("tests")) == 3 + 2 * (6 * 3 + 28)
    suite = "actionbench.Pixel 8 (virtual)"
    failure = cases[suite, "confirm-concrete[send_payment, int8]"].find("failure").text
    assert "Expected: 25\nActual: Send $125.00" in failure
    assert "Reproduce: actionbench run" in failure
    assert "Inference regressed" in cases[suite, "latency[int8]"].find("failure").text


def test_app_text_escaped_in_all_outputs(tmp_path, capsys):
    run_directory = write_run_without_rounds(
        tmp_path, models=(MARKUP_TEXT,), dialog_text=MARKUP_TEXT, outcomes={"undo": "failed"}
    )
    assert main(["report", str(run_directory)]) == 0
    terminal = capsys.readouterr().out
    assert "saw [red]<b>*x*</b>" in terminal
    assert "\\x1b[2J\\x00" in terminal
    assert "[red]<b>*x*</b>" in parse_junit(run_directory).find(".//failure").text
    summary = (run_directory / "summary.md").read_text(encoding="utf-8")
    html = MarkdownIt().enable("table").render(summary)
    assert "saw [red]&lt;b&gt;*x*&lt;/b&gt; | ![i](http://example.invalid/i) @\u200bteam" in html
    assert "`c` _u_ &amp;amp;" in html
    assert html.count("<td>") == 2 * 3


def test_summary_includes_verdict_and_labeled_changes(failing_run):
    lines = (failing_run / "summary.md").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "## ❌ Pocket Assistant: Failed: 5 of 95 checks failed."
    table = lines[lines.index("### Pixel 8 (virtual, simulated)") :]
    row = next(line for line in table if line.startswith("| Inference")).split(" | ")
    assert float(row[3].partition("%")[0]) == pytest.approx(20, abs=2)
    assert any("low-battery" in line for line in lines)


def test_summary_truncates_long_message(tmp_path):
    run_directory = write_run_without_rounds(
        tmp_path, dialog_text="<" * 100_000, outcomes={"undo": "failed"}
    )
    write_report(run_directory)
    assert len((run_directory / "summary.md").read_text(encoding="utf-8")) < 2000


def test_charts_include_units_counts_labels_and_revision_colors(failing_run):
    charts = {p.name: p.read_text(encoding="utf-8") for p in failing_run.glob("charts/*pixel-8*")}
    assert len(charts) == 8
    for name, svg in charts.items():
        assert "Pixel 8 (virtual" in svg
        assert "n=" in svg
        assert "#e69f00" in svg
        assert ("#0072b2" in svg) != name.startswith("changes")
    assert "ms, from receipts" in charts["latency-2-pixel-8.svg"]
    assert "n=36" in charts["latency-2-pixel-8.svg"]
    temperature = ElementTree.fromstring(charts["temperature-2-pixel-8.svg"])
    assert len(temperature.findall(".//*[@id='excluded']//{*}use")) == 2


def test_forest_plot_includes_every_device_model(tmp_path):
    models = tuple(f"Phone {letter}" for letter in "ABCDE")
    run_directory = SyntheticRun(models=models, rounds=3, commands=2, evals=2).write(tmp_path)
    assert main(["report", str(run_directory), "--chart", "Phone E"]) == 0
    forest = (run_directory / "charts" / "changes-inference_ms.svg").read_text(encoding="utf-8")
    assert all(model in forest for model in models)
    assert [path.name for path in run_directory.glob("charts/latency-[0-9]*")] == [
        "latency-1-phone-e.svg"
    ]


def test_report_without_rounds_skips_matplotlib_import(tmp_path):
    source = (
        "import sys, pathlib, actionbench.report as report;"
        "report.write_report(pathlib.Path(sys.argv[1]));"
        "print({'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", source, str(write_run_without_rounds(tmp_path))]
    assert subprocess.check_output(command, text=True).strip() == "set()"


def test_report_rebuild_keeps_checksums_valid(failing_run):
    assert main(["verify", str(failing_run)]) == 0


def test_merge_shards_yields_single_verdict(tmp_path):
    write_run_without_rounds(tmp_path, models=("Pixel 8",), shard=(1, 2))
    failed = write_run_without_rounds(
        tmp_path, models=("Moto G",), shard=(2, 2), outcomes={"undo": "failed"}
    )
    assert main(["report", str(tmp_path), "--merge"]) == 1
    suites = {suite.get("name"): suite.get("failures") for suite in parse_junit(tmp_path)}
    assert suites == {"No device": "0", "Pixel 8 (virtual)": "0", "Moto G (virtual)": "1"}
    screenshot = next(failed.glob("evidence/*")).relative_to(tmp_path).as_posix()
    assert f'src="{screenshot}"' in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("shard_numbers", [(1,), (1, 3)])
def test_merge_with_missing_shard_exits_3(tmp_path, capsys, shard_numbers):
    for shard_number in shard_numbers:
        write_run_without_rounds(
            tmp_path, models=(f"Phone {shard_number}",), shard=(shard_number, 3)
        )
    assert main(["report", str(tmp_path), "--merge"]) == 3
    assert "Shards are missing: 2/3" in capsys.readouterr().out


def test_merge_different_builds_exits_2(tmp_path, capsys):
    for revision in ("v1", "v2"):
        write_run_without_rounds(tmp_path, revisions={revision: 1.0})
    assert main(["report", str(tmp_path), "--merge"]) == 2
    assert "`revisions` differs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "absent"], "absent is not a directory"),
        (["report", "."], "contains no readable run"),
        (["report", ".", "--merge"], "contains no run directory"),
        (["export", "."], "it has no run.json"),
        (["export", ".", "--trace"], "it has no run.json"),
    ],
)
def test_invalid_input_exits_2_with_cause(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, cause in err) == ("", True)


def test_chart_unknown_device_model_lists_valid_models(failing_run, capsys):
    assert main(["report", str(failing_run), "--chart", "Pixel 9"]) == 2
    assert "no device model 'Pixel 9': it has Pixel 8, Galaxy S24" in capsys.readouterr().err

"""Test index.html in a browser."""

import re

import pytest
from playwright.sync_api import expect

from actionbench.cli.main import main
from support.synthetic_runs import SyntheticRun


@pytest.fixture(scope="module")
def history_directory(tmp_path_factory):
    """Twelve daily runs. From the ninth, a new model is 50% slower; the last run fails."""
    directory = tmp_path_factory.mktemp("results")
    for day_index in range(12):
        revisions = {"v1": 1.0} if day_index < 8 else {"v2": 1.5}
        outcomes = {"confirm-once": "failed"} if day_index == 11 else {}
        run_directory = SyntheticRun(day_index, ("Pixel 8",), revisions, outcomes=outcomes).write(
            directory
        )
    (directory / "torn").mkdir()
    (directory / "torn" / "run.json").write_text("{")
    assert main(["report", str(run_directory)]) == main(["report", str(directory)]) == 0
    return directory


@pytest.fixture
def history_page(page_loader, history_directory):
    return page_loader(history_directory / "index.html")


def test_history_viewport_shows_change_date_and_cause(history_page):
    expect(history_page.locator("#verdict .outcome")).to_have_text("Latest run: failed")
    row = history_page.locator("#changes tbody tr")
    expect(row).to_be_in_viewport()
    expect(row.locator("th")).to_contain_text("2026-01-09")
    expect(row.locator("li").nth(1)).to_contain_text(re.compile(r"worse Inference\s+5\d.* → 7\d"))
    expect(row.locator("td > b")).to_have_text("model")
    expect(history_page.locator("#corrupt b")).to_have_text("torn")
    expect(history_page.get_by_text("Simulated metrics")).to_be_in_viewport()


def test_trend_point_links_to_run(history_page):
    history_page.get_by_label("Metric", exact=False).first.select_option("Peak RSS")
    trend = history_page.locator(".trend:visible")
    expect(trend.locator("circle")).to_have_count(12)
    expect(trend.locator(".change")).to_have_count(1)
    heights = [float(dot.get_attribute("cy")) for dot in trend.locator("circle").all()]
    assert max(heights[8:]) < min(heights[:8])
    tooltip = trend.locator("title").last.text_content()
    assert re.match(r"2026-01-12 02:00 UTC, v2 \(model \w{12}\): 27\d(\.\d)? MB \(", tooltip)
    trend.locator("circle").last.click()
    expect(history_page).to_have_title(re.compile("Failed: Pocket Assistant, run 20260112"))


def test_history_links_resolve_to_files(history_page, history_directory):
    script = "[...document.querySelectorAll('a[href]')].map(a => a.getAttribute('href'))"
    files = {address for address in history_page.evaluate(script) if not address.startswith("#")}
    assert len(files) == 12
    assert all((history_directory / address).is_file() for address in files)


def test_history_reports_corrupt_run_on_stderr(history_directory, capsys):
    assert main(["report", str(history_directory)]) == 0
    out, err = capsys.readouterr()
    assert "History of 12 runs" in out
    assert "torn" in err

"""Test report.html in a browser."""

import shutil

import pytest
from playwright.sync_api import expect

from actionbench.cli.main import main
from actionbench.storage.integrity import prune_evidence
from support.synthetic_runs import DIALOG_BOUNDS, SCREEN_SIZE, SyntheticRun

FAILURE_TITLE = "confirm-concrete (send_payment) on Pixel 8, revision int8"
MARKUP = "\"'><img src=x onerror=alert(1)><b id=planted>$\\frac{$ {{7*7}}</script>\x1b[2J日本語"
LOAD_IMAGES_SCRIPT = "Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode())))"


@pytest.fixture
def run_page(page_loader, failing_run):
    return page_loader(failing_run / "report.html")


def test_report_viewport_shows_verdict_and_caveats(run_page):
    expect(run_page.locator("#verdict .outcome")).to_have_text("Failed")
    for text in (
        FAILURE_TITLE,
        "Virtual devices, not physical devices",
        "Simulated metrics",
        "Conditions waived",
    ):
        expect(run_page.get_by_text(text).first).to_be_in_viewport()
    for text in ("low-battery", "the link dropped", "1 round on Pixel 8", "validate-parse"):
        expect(run_page.locator("#events").get_by_text(text)).to_be_in_viewport()
    expect(run_page.locator("#events")).to_contain_text("passed; other attempts were incomplete")


def test_failure_link_expands_evidence(run_page):
    details = run_page.locator("details.check", has_text=FAILURE_TITLE)
    expect(details.get_by_text("Send Dana $25")).to_be_hidden()
    run_page.locator("#verdict").get_by_role("link", name=FAILURE_TITLE).click()
    expected_sections = {
        "Expected": "25",
        "Dialog text": "Send $125.00 to Dana Whitfield?",
        "Receipts": '"function": "send_payment"',
        "Log": "I Assistant: turn 1 started",
        "Reproduce": "actionbench run --app pocket.yaml --check confirm-concrete",
    }
    for title, text in expected_sections.items():
        block = details.locator(f'h3:text-is("{title}") + pre')
        expect(block).to_be_visible()
        expect(block).to_contain_text(text)


def test_regression_link_expands_changed_stages_and_commands(run_page):
    title = "latency on Pixel 8, revision int8"
    run_page.locator("#verdict").get_by_role("link", name=title).click()
    details = run_page.locator("details.check", has_text=title)
    for text in ("Execution", "command-", "actionbench demo --check latency"):
        expect(details.get_by_text(text).first).to_be_visible()


def test_screenshot_outline_matches_element_bounds(run_page):
    run_page.locator("#verdict").get_by_role("link", name=FAILURE_TITLE).click()
    run_page.evaluate(LOAD_IMAGES_SCRIPT)
    image, box = (
        run_page.locator(f".screen {part}").bounding_box() for part in ("img", ".outline")
    )
    scale = SCREEN_SIZE[0] / image["width"]
    left, top = (box["x"] - image["x"]) * scale, (box["y"] - image["y"]) * scale
    corners = (left, top, left + box["width"] * scale, top + box["height"] * scale)
    assert corners == pytest.approx(DIALOG_BOUNDS, abs=1)


def test_device_filter_hides_checks_columns_and_charts(run_page):
    run_page.get_by_label("Device").select_option("Galaxy S24")
    columns = run_page.locator(".matrix thead th + th:visible").all_inner_texts()
    assert set(columns) == {"Galaxy S24 (virtual)"}
    expect(run_page.locator("details.check:visible")).to_have_count(2)
    charts = [image.get_attribute("alt") for image in run_page.locator("figure:visible img").all()]
    assert len(charts) == 8
    assert all("Galaxy S24" in title for title in charts)


def test_outcome_filter_hides_other_outcomes(run_page):
    run_page.get_by_label("Outcome").select_option("unverified")
    expect(run_page.locator(".matrix tbody th:visible")).to_have_text(["validate-parse"])
    expect(run_page.locator("details.check:visible")).to_have_count(1)


def test_outcome_filter_after_other_values_shows_all_matching_marks(run_page):
    badges = run_page.locator(".matrix .pill:visible")
    badge_texts = badges.all_inner_texts()
    assert any("failed" in text for text in badge_texts)
    for outcome in ("unverified", "failed", "passed", "failed"):
        run_page.get_by_label("Outcome").select_option(outcome)
        expect(badges).to_have_text([text for text in badge_texts if outcome in text])
    run_page.get_by_label("Outcome").select_option(index=0)
    expect(badges).to_have_text(badge_texts)


def test_revision_filter_hides_other_revisions(run_page):
    run_page.get_by_label("Revision").select_option("fp32")
    expect(run_page.locator(".confusion:visible .revision")).to_have_text(["fp32", "fp32"])
    expect(run_page.locator("details.check:visible")).to_have_count(0)


def test_link_opens_filtered_out_check(run_page):
    run_page.get_by_label("Outcome").select_option("passed")
    run_page.locator("#verdict").get_by_role("link", name=FAILURE_TITLE).click()
    expect(run_page.get_by_text("Send Dana $25")).to_be_visible()


def test_internal_links_have_targets(run_page):
    script = "[...document.querySelectorAll('a[href^=\"#\"]')].map(a => a.hash.slice(1))"
    targets = set(run_page.evaluate(script))
    assert len(targets) > 70
    assert targets <= set(
        run_page.evaluate("[...document.querySelectorAll('[id]')].map(e => e.id)")
    )


def test_confusion_matrix_and_replay_table_count_each_command(run_page):
    matrix = run_page.locator(".confusion", has_text="int8 on Pixel 8")
    expect(matrix.locator("td.error")).to_have_text(["1", "3"])
    expect(matrix.locator("td.success")).to_have_text(["12", "12", "11", "12", "9"])
    replay = run_page.locator(".replay", has_text="Pixel 8")
    expect(replay.locator("tbody tr > *")).to_have_text(
        ["command-1", "search_notes()", "search_notes()", "delete_note()", "worse selection"]
    )


def test_device_time_attributes_remainder_to_harness(run_page):
    total = run_page.locator("#time-by-device tbody tr").first
    expect(total.locator(".number")).to_have_text(["3.3 min", "50%", "20%", "10%", "20%"])


def test_markup_in_names_commands_and_dialogs_escaped(page_loader, tmp_path):
    synthetic_run = SyntheticRun(
        models=(f"phone{MARKUP}",),
        revisions={"_old": 1.0, f"new{MARKUP}": 1.2},
        command_name=MARKUP,
        dialog_text=MARKUP,
        outcomes={"confirm-concrete": "failed"},
    )
    run_directory = synthetic_run.write(tmp_path / "a #1 100%")
    assert main(["report", str(run_directory)]) == main(["report", str(run_directory.parent)]) == 0
    assert main(["signoff", str(run_directory)]) == 1
    for path in (
        run_directory / "report.html",
        run_directory / "signoff.html",
        run_directory.parent / "index.html",
    ):
        page = page_loader(path)
        page.evaluate(LOAD_IMAGES_SCRIPT)
        assert page.locator("#planted, img[src=x]").count() == 0
        expect(page.locator("main")).to_contain_text("new" + MARKUP.replace("\x1b", "\\x1b"))
    page = page_loader(run_directory / "report.html")
    page.get_by_label("Device").select_option(index=1)
    expect(page.locator("figure:visible")).to_have_count(8)


def test_pruned_screenshot_reported_and_text_evidence_kept(page_loader, failing_run, tmp_path):
    run_directory = shutil.copytree(failing_run, tmp_path / "run")
    prune_evidence(run_directory, dry_run=False)
    assert main(["report", str(run_directory), "--chart", "Pixel 8"]) == 0
    page = page_loader(run_directory / "report.html")
    page.locator("#verdict").get_by_role("link", name=FAILURE_TITLE).click()
    expect(page.get_by_text("The screenshot was pruned.")).to_be_visible()
    expect(page.get_by_text("Send Dana $25")).to_be_visible()
    assert not list(run_directory.glob("charts/*galaxy*"))

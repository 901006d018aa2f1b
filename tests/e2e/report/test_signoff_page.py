"""Test signoff.html in a browser."""

import pytest
from playwright.sync_api import expect

from actionbench.cli.main import main
from support.synthetic_runs import SyntheticRun, hash_text

WAIVER = {"check": "undo", "owner": "notes team", "reason": "known", "expires": "2999-01-01"}
POLICY = {"signoff": {"accept": ["virtual"], "waivers": [WAIVER]}}


@pytest.mark.parametrize(
    ("outcomes", "exit_code", "decision"),
    [
        ({}, 0, "Ship"),
        ({"confirm-once": "failed"}, 1, "Don't ship"),
        ({"confirm-once": "unverified"}, 3, "Missing evidence"),
    ],
)
def test_signoff_page_shows_decision_caveats_and_digests(
    page_loader, tmp_path, outcomes, exit_code, decision
):
    synthetic_run = SyntheticRun(
        models=("Pixel 8",), outcomes=outcomes | {"undo": "failed"}, policy=POLICY
    )
    run_directory = synthetic_run.write(tmp_path)
    assert main(["signoff", str(run_directory)]) == exit_code
    page = page_loader(run_directory / "signoff.html")
    expect(page.locator("#verdict .outcome")).to_have_text(decision)
    expect(page.locator(".caveats")).to_contain_text("virtual")
    expect(page.locator("#checklist tr", has_text="undone").locator(".pill")).to_have_text("waived")
    expect(page.locator("#waivers")).to_contain_text("notes team")
    for part in ("apk", "int8", "profile", "commands"):
        expect(page.locator("#artifacts")).to_contain_text(hash_text(part))


def test_checklist_rows_link_to_evidence(page_loader, failing_run, tmp_path):
    assert main(["signoff", str(failing_run), "--out", str(tmp_path / "release")]) == 1
    page = page_loader(tmp_path / "release" / "signoff.html")
    lines = page.locator("#checklist tbody tr").all()
    assert len(lines) >= 11
    assert all(line.get_by_role("link").count() for line in lines)
    targets = set(page.evaluate("[...document.querySelectorAll('#checklist a')].map(a => a.hash)"))
    page.get_by_role("link", name="confirm-concrete (failed)").click()
    expect(page.get_by_text("Send Dana $25")).to_be_visible()
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(e => '#' + e.id)")
    assert targets <= set(ids)


@pytest.mark.parametrize("command", ["report", "signoff"])
def test_page_lists_explored_classes_by_function(page_loader, tmp_path, command):
    explored = {
        ("confirm-required", "Pixel 8"): {"arguments": ["amount small", "amount large"]},
        ("confirm-required", "Pixel 9"): {"arguments": ["amount small"]},
        **{("confirm-gates-effect", f"Pixel {n}"): {"exits": ["Back"]} for n in (8, 9)},
    }
    models = ("Pixel 8", "Pixel 9")
    run_directory = SyntheticRun(models=models, explored=explored, rounds=0).write(tmp_path)
    main([command, str(run_directory)])
    table = page_loader(run_directory / f"{command}.html").locator("#explored")
    expect(table.locator("tr", has_text="send_payment").locator("td")).to_have_text(
        [
            "confirm-required: 2amount small; amount large (1 of 2 results)",
            "confirm-gates-effect: 1Back",
            "none",
        ]
    )
    expect(table.locator("tr", has_text="delete_note").locator("td")).to_have_text(["none"] * 3)

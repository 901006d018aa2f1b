"""Test the policies and tables in the pages on verdicts, sign-off and results."""

import re
from collections import defaultdict
from fnmatch import filter as filter_names

from actionbench.checks.registry import ChecklistItem, load_check_definitions
from actionbench.config.loading import load_yaml
from actionbench.config.policy import ReleasePolicy
from actionbench.storage.samples import SampleRow
from support.environment import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"


def load_documented_policy(page, tmp_path):
    (example,) = re.findall(
        r"```yaml\n(.*?)```", (DOCS_DIRECTORY / page).read_text("utf-8"), re.DOTALL
    )
    (tmp_path / "policy.yaml").write_text(example)
    return load_yaml(tmp_path / "policy.yaml", ReleasePolicy)


def read_table_rows(page, heading):
    """Return the cells of each body row of the first table under `heading`."""
    section = (DOCS_DIRECTORY / page).read_text("utf-8").split(f"# {heading}\n")[1]
    table = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]


def test_documented_policy_matches_defaults(tmp_path):
    documented = load_documented_policy("comparison.md", tmp_path)
    assert documented == ReleasePolicy(budgets=documented.budgets)


def test_documented_release_policy_loads(tmp_path):
    assert load_documented_policy("signoff.md", tmp_path).signoff.waivers[0].expires.year == 2030


def test_documented_checklist_matches_check_definitions():
    definitions, expected = load_check_definitions(), defaultdict(set)
    # The suites register this check only if a user defines a metric.
    expected[ChecklistItem.PERFORMANCE].add("custom-metrics")
    for check in definitions.values():
        for title in set(check.checklist_items) & set(ChecklistItem):
            expected[title].add(check.id)
    check_ids = {*definitions, "custom-metrics"}
    documented = {
        title: {i for glob in re.findall("`(.+?)`", globs) for i in filter_names(check_ids, glob)}
        for title, globs in read_table_rows("signoff.md", "The checklist")
    }
    assert documented == expected


def test_documented_csv_columns_match_export():
    rows = read_table_rows("results.md", "Samples CSV")
    documented = [name for names, _ in rows for name in re.findall("`(.+?)`", names)]
    assert documented == list(SampleRow._fields)

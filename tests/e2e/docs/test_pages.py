"""Test that documented command lines parse and that relative links resolve."""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise, takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from actionbench.cli.main import build_parser
from support.environment import REPOSITORY_ROOT

PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *(REPOSITORY_ROOT / "docs").rglob("*.md")])
WORKFLOWS = sorted((REPOSITORY_ROOT / "docs").rglob("*.yml"))


def get_relative_path(path: Path) -> str:
    return path.relative_to(REPOSITORY_ROOT).as_posix()


def iter_tokens(page: Path) -> Iterator[Token]:
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield token
        yield from token.children or []


def iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(part)


def iter_scripts(path: Path) -> Iterator[str]:
    if path in WORKFLOWS:
        yield from iter_strings(yaml.safe_load(path.read_text(encoding="utf-8")))
        return
    for token in iter_tokens(path):
        if token.type == "fence" and token.info in ("sh", "console"):
            yield token.content
        elif token.type == "fence" and token.info == "yaml":
            yield from iter_strings(yaml.safe_load(token.content))


def iter_commands(script: str) -> Iterator[list[str]]:
    for line in re.findall(r"(?:^|[\s/])actionbench ([a-z-].*)", script.replace("\\\n", " ")):
        arguments = shlex.split(line, comments=True)
        yield list(
            takewhile(lambda argument: argument not in (">", ">>", "|", "&&", "||"), arguments)
        )


def read_anchors(page: Path) -> set[str]:
    """Return the heading anchors of `page`, as GitHub generates them."""
    headings = (b.content for a, b in pairwise(iter_tokens(page)) if a.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


COMMAND_LINES = [
    pytest.param(arguments, id=f"{get_relative_path(path)}: {' '.join(arguments)}")
    for path in PAGES + WORKFLOWS
    for script in iter_scripts(path)
    for arguments in iter_commands(script)
]


def test_commands_extracted_from_blocks_continued_lines_and_workflows():
    argument_sets = [set(line.values[0]) for line in COMMAND_LINES]
    for arguments in (
        {"init", "--selectors"},
        {"fixtures/kasse/profile.yaml", "--apk"},
        {"$ARCHIVE"},
    ):
        assert any(arguments <= line for line in argument_sets)


@pytest.mark.parametrize("arguments", COMMAND_LINES)
def test_documented_command_line_parses(arguments):
    try:
        assert build_parser().parse_args(arguments).handler
    except SystemExit as exit_error:  # --help or --version
        assert exit_error.code == 0  # noqa: PT017


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_inline_command_and_options_exist(page, capsys):
    """Inline commands are often partial, so they are not parsed."""
    spans = (token.content for token in iter_tokens(page) if token.type == "code_inline")
    for name, *arguments in (
        span.split()[1:] for span in spans if re.match("actionbench [a-z]", span)
    ):
        with pytest.raises(SystemExit, match="0"):
            build_parser().parse_args([name, "--help"])
        known_options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
        assert {
            argument for argument in arguments if re.fullmatch(r"--[a-z-]+", argument)
        } <= known_options


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_relative_links_and_anchors_resolve(page):
    broken = []
    for link in filter(None, (t.attrGet("href") or t.attrGet("src") for t in iter_tokens(page))):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (
            url.fragment and unquote(url.fragment) not in read_anchors(target)
        ):
            broken.append(link)
    assert broken == []

"""Fixtures for report tests: an offline browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from support.environment import require_program

OFFLINE_BROWSER_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_BROWSER_ARGUMENTS)


@pytest.fixture
def page_loader(browser):
    """A function that opens a file.

    Console output, page errors and network requests fail the test.
    """
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or errors.append(request.url),
    )

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []

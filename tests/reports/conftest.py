"""One browser of each kind serves all the tests of pages, and each test gets a fresh tab."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Playwright drives a stock Firefox through WebDriver BiDi, under this channel's name.
BROWSERS = {"chromium": ("chromium", None), "firefox": ("firefox-esr", "moz-firefox")}


@pytest.fixture(scope="module")
def browser():
    """Chromium, or Firefox if BAYESGAUGE_BROWSER says so. In CI a missing one is a failure."""
    kind = os.environ.get("BAYESGAUGE_BROWSER", "chromium")
    program, channel = BROWSERS[kind]
    if (path := shutil.which(program)) is None and not os.environ.get("CI"):
        pytest.skip(f"{program} is not on PATH")
    with sync_playwright() as playwright:
        yield playwright[kind].launch(executable_path=path, channel=channel)


@pytest.fixture
def page(browser):
    """It must raise no error, and ask nothing of the network."""
    page, problems = browser.new_page(viewport={"width": 1100, "height": 900}), []
    own = ("file:", "data:", "http://127.0.0.1")
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def only_chromium(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be told to do this")

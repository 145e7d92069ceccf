"""One browser of each kind serves all the tests of pages, and each test gets a fresh tab."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Playwright 1.58 drives a stock Firefox under this channel's name. 1.66 sends it a command that
# Firefox 153 does not know.
BROWSERS = {"chromium": ("chromium", None), "firefox": ("firefox-esr", "moz-firefox")}


@pytest.fixture(scope="module")
def browser():
    """Chromium, or Firefox if BAYESGAUGE_BROWSER says so. In CI a missing one is a failure."""
    kind = os.environ.get("BAYESGAUGE_BROWSER", "chromium")
    program, channel = BROWSERS[kind]
    if (path := shutil.which(program)) is None and not os.environ.get("CI"):
        pytest.skip(f"{program} is not on PATH")
    with sync_playwright() as playwright:
        # Playwright loses a page that Firefox brings back from its cache.
        settings = {"browser.sessionhistory.max_total_viewers": 0}
        launch = playwright[kind].launch
        yield launch(executable_path=path, channel=channel, firefox_user_prefs=settings)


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

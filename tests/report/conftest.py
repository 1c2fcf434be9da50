import shutil
from contextlib import contextmanager

import pytest

WIDTHS = {"desktop": 1280, "phone": 360}


@pytest.fixture(scope="session")
def browser():
    driver = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium")
    with driver.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context(permissions=["clipboard-read"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report. A console message, error, dialog, request or too wide a page fails the test."""

    @contextmanager
    def open_report(result, screen="phone", address="", **options):
        path, events = result.report(tmp_path, **options), []
        with browser.new_page() as page:
            page.set_default_timeout(10_000)
            page.set_viewport_size({"width": WIDTHS[screen], "height": 700})
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: events.append(what))
            page.on("request", lambda what: what.url.startswith(("data:", path.as_uri())) or events.append(what))
            page.goto(path.as_uri() + address)
            assert not events
            yield page
            assert page.evaluate("document.documentElement.scrollWidth") == WIDTHS[screen]
        assert not events

    return open_report

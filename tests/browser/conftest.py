"""The system's Chromium. Any script error, alert or non-loopback request fails a test."""

from shutil import which

import pytest
from playwright.sync_api import expect, sync_playwright

from support.web_fixtures import _recognizers, eileen, grace, server  # noqa: F401

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
TIMEOUT_MS = 40_000  # reached only by a failing test
LAPTOP_CONTEXT = {"viewport": {"width": 1366, "height": 768}}


@pytest.fixture(scope="session")
def browser():
    if not (path := next(filter(None, map(which, BROWSERS)), None)):
        pytest.exit("These tests need Chromium on the PATH; try `apt install chromium`.", 1)
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        # WebGL in software, for machines with no GPU.
        yield playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def page(browser, request):
    """Parametrize it indirectly to pass other browser context options."""
    errors = []

    def record_external_request(page_request):
        if not page_request.url.removeprefix("blob:").startswith("http://127.0.0.1:"):
            errors.append(page_request.url)

    def record_console_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    with browser.new_context(**getattr(request, "param", LAPTOP_CONTEXT)) as context:
        context.set_default_timeout(TIMEOUT_MS)
        new_page = context.new_page()
        new_page.on("pageerror", errors.append)
        new_page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        new_page.on("request", record_external_request)
        new_page.on("console", record_console_error)
        yield new_page
    assert errors == []

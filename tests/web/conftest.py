import contextlib

import pytest

from tests.support.browser import PHONE, chromium
from tests.support.fleet import PATIENCE
from tests.support.web import Site


@pytest.fixture
def site(fleet):
    """`site(machine, read_only=True)` opens a `Site` that closes with the test."""
    opened = []

    def open_site(machine, **rules):
        opened.append(Site(machine, **rules))
        return opened[-1]

    yield open_site
    for one in opened:
        one.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_page(browser):
    """`new_page(timezone_id=...)` opens a page, on a phone unless told otherwise.

    An error in its script or against its Content-Security-Policy fails the test, and so does a request to elsewhere.
    """
    errors, origins = [], set()
    with contextlib.ExitStack() as stack:

        def open_page(**options):
            page = stack.enter_context(browser.new_context(**{"viewport": PHONE, **options})).new_page()
            page.set_default_timeout(PATIENCE * 1000)
            page.on("console", lambda message: message.type == "error" and errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.on("request", lambda request: origins.add(request.url.split("/")[2]))
            return page

        yield open_page
    assert [error for error in errors if not error.startswith("Failed to load resource")] == []
    assert len(origins) == 1


@pytest.fixture
def page(new_page):
    return new_page()

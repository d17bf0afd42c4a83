"""What the page says, and how soon, while the remote is down or hangs."""

import threading
import time

import pytest

from karr_foundation.web import viewer
from tests.support.command_line import call
from tests.support.fleet import PATIENCE, shell
from tests.support.jobs import HOUR, Clock
from tests.support.library import ask, tick
from tests.support.servers import HttpServer
from tests.support.shared_output import full, named
from tests.support.wire import Wire
from tests.support.workers import put_record


@pytest.fixture
def hanging(fleet):
    """An HTTP remote that takes each request, and gives no answer while its `is_up` is cleared."""
    with HttpServer(fleet.remote.path) as server:
        server.is_up = threading.Event()
        server.is_up.set()

        def hang(request):
            server.is_up.wait(2 * PATIENCE)

        server.rule = hang
        yield server
        server.is_up.set()


def last_evening(fleet, clone, monkeypatch):
    """Give a clone the view of nine hours ago, when the worker `web1` was well."""
    evening = time.time() - 9 * HOUR - 30
    with monkeypatch.context() as patch:
        Clock(patch).set(evening)
        put_record(fleet, "web1")
        call(clone, "sync")


def is_old(page):
    return bool(page.all("footer", "old"))


def test_the_first_visit_in_the_morning_is_fresh_or_says_its_age(fleet, a, b, site, monkeypatch):
    last_evening(fleet, a, monkeypatch)
    put_record(fleet, "web1")
    ask(b, "Asked in the night?")
    web = site(a)
    page = web.get("/")
    assert "silent" not in page.text and ("Asked in the night?" in page.text or "This view is 9h old" in page.text)
    assert not is_old(web.showing("/", "Updated"))


def test_a_server_that_starts_during_an_outage_knows_the_age_of_its_view(fleet, a, site, monkeypatch):
    last_evening(fleet, a, monkeypatch)
    put_record(fleet, "web1")
    (wire := Wire(a)).cut()
    web = site(a)
    page = web.showing("/", "This view is 9h old. The remote cannot be reached")
    assert is_old(page) and "silent" not in page.text and "Nothing needs you" not in page.text
    assert "web1 ✓ alive" in web.get("/machines").text
    wire.mend()
    assert not is_old(web.showing("/", "Nothing needs you"))


def test_a_clone_that_has_never_fetched_does_not_pass_for_an_empty_hub(a, site):
    Wire(a).cut()
    page = site(a).get("/")
    assert is_old(page) and "of unknown age" in page.text and "Nothing needs you" not in page.text


def test_while_the_remote_hangs_every_page_answers_with_its_age(fleet, hanging, site, monkeypatch):
    (worker := named(fleet, "web")).plan(full("x", "seq 9000"), shell("bad", "false"))
    tick(worker)
    last_evening(fleet, clone := fleet.clone("viewer", hanging.url), monkeypatch)
    hanging.is_up.clear()
    web = site(clone)
    pages = web.crawl()
    assert {"/audit", "/agents", "/chains/_default/steps/x"} <= pages.keys() and all(map(is_old, pages.values()))
    assert "This view is 9h old. The remote has yet to answer" in pages["/"].text
    assert "9000 Fetching the whole log" in pages["/chains/_default/steps/x"].text

    before = fleet.remote.refs()
    with monkeypatch.context() as patch:
        patch.setattr(viewer, "LONGEST_CHANGE", 1)
        assert "nothing was changed" in web.order("/chains/_default/retry?step=bad", code=409).text
    hanging.is_up.set()
    web.showing("/chains/_default/steps/x", "9,000 lines")
    assert not is_old(web.showing("/", "Updated")) and fleet.remote.refs() == before
    web.order("/chains/_default/retry?step=bad")

"""The log viewer in Chromium, served from a clone that runs no steps."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, refreshed
from tests.support.command_line import call
from tests.support.fleet import finish, until_exists
from tests.support.library import tick
from tests.support.shared_output import full, named
from tests.support.web import serve


@pytest.fixture
def worker(fleet):
    return named(fleet, "web", share_every=0.2)


def open_log(fleet, page):
    call(viewer := fleet.clone("viewer"), "sync")
    page.goto(serve(viewer)["url"].replace("/?", "/chains/_default/steps/x?"))


def shown(page):
    return page.locator(".lines > div").all_text_contents()


def numbers(first, last):
    return list(map(str, range(first, last + 1)))


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP])
def test_a_failure_of_900_lines_opens_on_its_error_in_colour_and_as_text(fleet, worker, new_page, viewport):
    worker.plan(full("x", r"seq -f 'compiling module %g' 899; printf '\033[31merror\033[0m: <img src=x>\n'; false"))
    tick(worker)
    open_log(fleet, page := new_page(viewport=viewport))
    expect(page.locator("#L900")).to_have_text("error: <img src=x>")
    expect(page.locator("#L900")).to_be_in_viewport(ratio=1)
    expect(page.locator("#L900 span")).to_have_css("color", "rgb(255, 123, 114)")
    assert shown(page)[0] == "compiling module 1" and not page.locator(".pane img").count()


def test_an_error_before_a_long_clean_up_is_in_sight_and_end_leads_to_the_end(fleet, worker, page):
    worker.plan(full("x", "seq 300; echo 'fatal: no such host'; seq 400; false"))
    tick(worker)
    open_log(fleet, page)
    expect(page.locator("#L301.target")).to_be_in_viewport()
    page.get_by_role("link", name="End").click()
    expect(page.locator("#L701")).to_be_in_viewport()


def test_a_running_log_grows_and_keeps_a_selection_and_the_readers_place(fleet, worker, page):
    def gate(number):
        return until_exists(fleet.root / f"go{number}")

    parts = ["seq 100; printf 1", gate(1), "echo 01; seq 102 200", gate(2), "seq 201 300", gate(3), "seq 301 400"]
    worker.plan(full("x", "; ".join([*parts, gate(4), "seq 401 9000"])))
    open_log(fleet, page)
    expect(page.locator("#no-output")).to_be_visible()
    ticking = worker.start("chain")
    expect(page.locator("#L101")).to_have_text("1")
    (fleet.root / "go1").touch()
    expect(page.locator("#L200")).to_be_in_viewport()

    page.evaluate("getSelection().setBaseAndExtent(L198, 0, L200, L200.childNodes.length)")
    (fleet.root / "go2").touch()
    expect(page.locator("#L300")).to_be_attached()
    expect(page.locator("#L200")).to_be_in_viewport()
    assert page.evaluate("getSelection().toString()").split("\n") == numbers(198, 200)

    page.evaluate("getSelection().removeAllRanges(), L50.scrollIntoView({ block: 'nearest' })")
    (fleet.root / "go3").touch()
    expect(page.locator("#L400")).to_be_attached()
    refreshed(page)
    expect(page.locator("#L50")).to_be_in_viewport()
    assert shown(page) == numbers(1, 400)

    page.locator("#L400").scroll_into_view_if_needed()
    page.locator(".pane").evaluate("pane => pane.scrollTop = pane.scrollHeight")
    (fleet.root / "go4").touch()
    finish(ticking)
    expect(page.locator("#L9000")).to_be_in_viewport()
    expect(page.locator("h1")).to_contain_text("done")
    assert (lines := shown(page)) == numbers(9001 - len(lines), 9000)


def test_a_log_of_16_mib_is_paged_searched_and_downloaded(fleet, worker, page):
    worker.plan(full("x", "seq -f '%079g' 200000"))
    tick(worker)
    open_log(fleet, page)
    expect(page.locator("#L200000")).to_be_in_viewport()
    page.get_by_role("link", name="Show earlier lines").click()
    expect(page.locator(".lines > div")).to_have_count(2000)
    expect(page.locator("#L199001")).to_be_in_viewport()
    page.get_by_role("link", name="Start").click()
    expect(page.locator("#L1")).to_be_in_viewport()
    page.get_by_role("link", name="Show later lines").click()
    expect(page.locator(".lines > div")).to_have_count(2000)
    refreshed(page)
    assert [int(line) for line in shown(page)] == list(range(1, 2001))
    page.get_by_label("Search the log").fill("0123456")
    page.keyboard.press("Enter")
    expect(page.locator(".pane")).to_contain_text("1 line with")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert Path(download.value.path()).read_bytes() == b"".join(b"%079d\n" % n for n in range(1, 200_001))


def test_a_search_goes_on_as_the_log_grows_and_a_tail_from_a_match_goes_on_through_a_flood(fleet, worker, page):
    gates = [until_exists(fleet.root / name) for name in ("find", "flood", "end")]
    worker.plan(full("x", f"seq 50; {gates[0]}; echo needle; {gates[1]}; seq 3000; {gates[2]}"))
    worker.start("chain")
    open_log(fleet, page)
    expect(page.locator("#L50")).to_be_attached()
    page.get_by_label("Search the log").fill("needle")
    page.keyboard.press("Enter")
    expect(page.locator(".pane")).to_contain_text("0 lines with")
    (fleet.root / "find").touch()
    page.get_by_role("link", name="Line 51").click()
    expect(page.locator("#L50")).to_be_in_viewport()
    (fleet.root / "flood").touch()
    expect(page.locator("#L3051")).to_be_in_viewport()

"""The program's own server, in headless Chromium."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, arrived, open_by_keyboard, refreshed, tab_to
from tests.support.command_line import call, call_json
from tests.support.fleet import shell, wait_for
from tests.support.jobs import DAY, Clock, add_job, utc
from tests.support.library import ask, question, tick
from tests.support.queues import add_noting_job, queue
from tests.support.servers import Sshd, free_port, new_key
from tests.support.shared_output import full
from tests.support.sources import JobsRepository
from tests.support.web import Site, serve
from tests.support.wire import Wire
from tests.support.workers import put_record


def test_a_note_survives_a_refresh_and_an_answer_by_keyboard_finishes_the_chain(fleet, a, b, page):
    hosts = [f"host{number}" for number in range(12)]
    gate = question("gate", ask={"question": "Ship it?", "options": ["yes", "no"], "context": "x" * 200})
    fan_out = {"id": "ship", "needs": "gate", "for_each": hosts, "command": "true"}
    a.plan(gate, shell("build", runs_on="b"), fan_out, name="release")
    tick(a)
    page.goto(serve(a)["url"])
    arrived(page, "1 thing needs you")
    page.get_by_role("link", name="release / gate").click()
    arrived(page, "release")
    page.locator("summary").click()
    (note := page.get_by_label("Note")).fill("Half a thou")
    page.evaluate("scrollTo(0, 150)")
    place = note.bounding_box()

    b.configure(machine="b")
    tick(b)
    expect(page.locator("#step-build .badge")).to_contain_text("done")
    expect(note).to_be_focused()
    assert page.locator("details[open]").count() == 1 and note.bounding_box() == pytest.approx(place, abs=1)

    page.keyboard.type("ght")
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tick(b)
    arrived(page, "done")
    expect(page).to_have_title("release: done · karr-chain")
    page.get_by_role("link", name="Questions", exact=True).click()
    arrived(page, "Questions")
    expect(page.locator("#answered")).to_contain_text("answered yes")
    expect(page.locator("#answered")).to_contain_text("Half a thought")


def test_start_a_job_retry_its_step_and_open_last_weeks_failure(fleet, solo, page, monkeypatch):
    command = 'echo "copying $TARGET"; [ "$KARR_ATTEMPT" = 2 ]'
    add_job(solo, shell("copy-" + "long" * 12, command), name="backup", params={"TARGET": "tape"})
    last_week = time.time() - 7 * DAY
    with monkeypatch.context() as patch:
        Clock(patch).set(last_week)
        call(solo, "job", "start", "backup")
        tick(solo)
    page.goto(serve(solo)["url"])
    page.locator("#names").get_by_role("link", name="backup").click()
    arrived(page, "backup")
    page.get_by_label("TARGET").fill("the cloud")
    page.get_by_role("button", name="Start now").click()
    expect(page.locator(".lead")).to_contain_text("TARGET=the cloud")
    tick(solo)

    page.get_by_role("link", name="Retry copy").click()
    arrived(page, "Retry copy")
    assert set(solo.states("backup").values()) == {"failed"}
    with page.expect_navigation():
        page.get_by_role("button", name="Yes, retry").click()
    tick(solo)
    page.reload()
    arrived(page, "done")
    page.locator("#steps .name").click()
    expect(page.locator(".pane")).to_contain_text("copying the cloud")

    page.locator(".crumbs").get_by_role("link", name="backup").click()
    expect(page.locator("#grid .cell")).to_have_count(2)
    arrived(page, "backup")
    page.locator("#grid").get_by_role("link", name="failed,").click()
    arrived(page, "failed")
    expect(page.locator(".pane")).to_contain_text("copying tape")


@pytest.mark.parametrize("ending", ["answer", "withdraw"])
def test_a_question_that_a_colleague_closes_keeps_its_place_and_the_typed_note(a, b, page, ending):
    for text in ("First?", "Second?"):
        call(a, "ask", text, "--options", "yes,no")
    page.goto(serve(b)["url"])
    arrived(page, "2 things need you")
    first, second = page.locator(".question").all()
    first.get_by_label("Note").fill("Half a thou")
    place = second.get_by_role("button", name="yes").bounding_box()

    call(a, *{"answer": ("answer", 1, "no", "--note", "Too risky. " * 30), "withdraw": ("withdraw", 1)}[ending])
    ask(a, "Third?")
    expect(page.locator(".question")).to_have_count(3)
    refreshed(page)
    assert second.get_by_role("button", name="yes").bounding_box() == place
    expect(first.get_by_role("button")).to_have_count(0)
    expect(first.get_by_label("Note")).to_have_value("Half a thou")
    expect(first.get_by_label("Note")).to_be_focused()
    expect(first.locator(".outcome:visible")).to_contain_text("Tester answered no" if ending == "answer" else "")
    with page.expect_navigation():
        page.mouse.click(place["x"] + 9, place["y"] + 9)
    assert [one["id"] for one in call_json(b, "questions")] == [3]


def test_a_start_that_leaves_the_queue_lets_no_other_drop_take_its_place(solo, page):
    add_noting_job(solo)
    call(solo, "pause", "--name", "deploy")
    for word in ("one", "two"):
        queue(solo, word)
    page.goto(serve(solo)["url"].replace("/?", "/queue?"))
    place = (drop := page.get_by_role("button", name="Drop start 2")).bounding_box()
    call(solo, "job", "unqueue", "deploy", 1)
    expect(page.get_by_role("button", name="Drop start 1")).to_have_count(0)
    refreshed(page)
    assert drop.bounding_box() == place


def test_a_queue_that_empties_and_fills_again_covers_nothing(solo, page):
    add_noting_job(solo)
    call(solo, "job", "start", "deploy")
    queue(solo, "first")
    page.goto(serve(solo)["url"].replace("/?", "/jobs/deploy?"))
    tick(solo)
    expect(page.locator("#queue.gone")).to_be_attached()
    call(solo, "pause", "--name", "deploy")
    for word in "abcd":
        queue(solo, word)
    expect(page.get_by_role("button", name="Drop start")).to_have_count(4)
    assert page.locator("#queue").evaluate("section => section.scrollHeight <= section.offsetHeight")


def test_a_typo_keeps_the_form_and_a_double_tap_starts_once_with_a_busy_button(fleet, a, page):
    add_job(a, params={"VERSION": {"pattern": "[0-9.]+", "description": "Such as 1.2"}, "WHY": "none"})
    wire = Wire(a)
    page.goto(serve(a)["url"].replace("/?", "/jobs/report?"))
    page.get_by_label("VERSION").fill("2,1")
    page.get_by_label("WHY").fill("a long story")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    refreshed(page)
    expect(page.locator("#parameter-VERSION")).to_contain_text("'2,1' does not match")
    expect(page.get_by_label("VERSION")).to_be_focused()
    expect(page.get_by_label("WHY")).to_have_value("a long story")

    page.get_by_label("VERSION").fill("2.1")
    wire.hang_push()
    tap_twice = "button => { button.click(); button.click(); return button.getAttribute('aria-busy') }"
    assert page.get_by_role("button", name="Start now").evaluate(tap_twice) == "true"
    wait_for(lambda: wire.holding)
    wire.mend()
    expect(page.locator(".lead")).to_contain_text("WHY=a long story")
    assert len(call_json(a, "history")) == 1


def test_times_are_in_the_browsers_zone_whatever_those_of_the_server_and_the_job(solo, new_page, monkeypatch):
    with monkeypatch.context() as patch:
        (clock := Clock(patch)).set(utc("2026-06-01 17:00"))
        add_job(solo, schedule="30 2 * * *", timezone="Asia/Tokyo")
        clock.set(utc("2026-06-01 17:30"))
        tick(solo)
    solo.env["TZ"] = "America/Los_Angeles"
    address = serve(solo)["url"].replace("/?", "/jobs/report?")
    for zone, day, time_of_day in (("Asia/Tokyo", "2 Jun", "02:30"), ("Europe/Berlin", "1 Jun", "19:30")):
        page = new_page(timezone_id=zone)
        page.goto(address)
        expect(page.locator("#age")).to_contain_text(f"Times in {zone}")
        expect(page.locator("#grid thead a")).to_have_text(day + time_of_day)
        shown = page.locator("#chains time").inner_text()
        assert day in shown and shown.endswith("02:30" if zone == "Asia/Tokyo" else "19:30 (Tue 02:30 Tokyo)")


def test_an_open_page_tells_a_server_that_is_gone_from_one_with_a_new_token(solo, page):
    solo.plan(*(shell(f"s{number}") for number in range(30)))
    first = serve(solo, port=(port := free_port()))
    page.goto(first["url"].replace("/?", "/chains/_default?"))
    page.locator("#step-s20").scroll_into_view_if_needed()
    first["process"].terminate()
    first["process"].wait()
    expect(bar := page.locator("#age.old")).to_contain_text("The server does not answer")
    expect(bar).to_be_in_viewport(ratio=1)
    second = serve(solo, port=port)
    expect(bar).to_contain_text("needs the new link")
    page.context.new_page().goto(second["url"])
    expect(page.locator("#age:not(.old)")).to_contain_text("Updated")


def test_an_ssh_remote_that_hangs_shows_in_the_bar_long_before_git_gives_up(fleet, page):
    sshd, key, hang = Sshd(fleet.root / "sshd"), new_key(fleet.root / "key"), fleet.root / "hang"
    stall = f"while [ -e {hang} ]; do sleep 0.1; done; eval $SSH_ORIGINAL_COMMAND"
    sshd.authorized_keys.write_text(f'command="{stall}" {key.with_suffix(".pub").read_text()}')
    viewer = fleet.clone("viewer", f"{sshd.url}{fleet.remote.path}")
    viewer.git("config", *sshd.settings(key).popitem())
    viewer.env["KARR_TRANSPORT_TIMEOUT"] = "1h"
    try:
        sshd.start()
        page.goto(serve(viewer)["url"])
        arrived(page, "Nothing needs you")
        hang.touch()
        expect(page.locator("#age.old")).to_contain_text("The remote has yet to answer")
        arrived(page, "This view is old")
        hang.unlink()
        arrived(page, "Nothing needs you")
    finally:
        hang.unlink(missing_ok=True)
        sshd.stop()


def test_a_failure_is_found_read_and_retried_with_the_keyboard_alone(a, b, new_page):
    for name in ("backup", "deploy"):
        a.plan(full("work", "seq 3000; false"), name=name)
    tick(a)
    page = new_page(viewport=DESKTOP)
    page.goto(serve(b)["url"])
    arrived(page, "2 things need you")
    page.keyboard.type("/depl")
    expect(page.locator("#job-rows th")).to_have_text(["deploy"])
    open_by_keyboard(page, page.locator("#job-rows a.plain"))
    open_by_keyboard(page, page.locator("#steps .name"))
    expect(page.locator("#L3000")).to_be_in_viewport()
    page.keyboard.type("/1234")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    open_by_keyboard(page, page.get_by_role("link", name="Line 1234"))
    expect(page.locator("#L1234 .match")).to_be_in_viewport()
    tab_to(page, page.get_by_role("link", name="Show earlier lines"))
    page.keyboard.press("Enter")
    expect(page.locator("#L1")).to_be_attached()
    page.keyboard.press("Home")
    expect(page.locator("#L1")).to_be_in_viewport()
    open_by_keyboard(page, page.get_by_role("link", name="Retry work"))
    open_by_keyboard(page, page.get_by_role("button", name="Yes, retry"))
    assert (a.fleet.remote.states("deploy"), a.fleet.remote.states("backup")) == (
        {"work": "pending"},
        {"work": "failed"},
    )


# For each text, the contrast that WCAG defines, against the nearest background. Returns those below its level AA.
FAINT_TEXTS = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part < 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const ground = (element, colour = getComputedStyle(element).backgroundColor) =>
    colour === "rgba(0, 0, 0, 0)" ? ground(element.parentElement) : colour;
  return [...document.querySelectorAll("body :not(svg *)")]
    .filter((one) => one.offsetParent && [...one.childNodes].some((node) => node.nodeValue?.trim()))
    .filter((one) => Math.abs(Math.log(light(getComputedStyle(one).color) / light(ground(one)))) < Math.log(4.5))
    .map((one) => one.outerHTML);
}"""


@pytest.mark.parametrize(
    ("viewport", "scheme"), [(PHONE, "light"), (PHONE, "dark"), (DESKTOP, "light"), (DESKTOP, "dark")]
)
def test_every_page_fits_the_screen_and_has_legible_text(fleet, night, new_page, viewport, scheme):
    night.cards({"title": "A" * 90}).drain()
    team, long = JobsRepository(fleet), "long" * 14
    colours = "for n in 30 31 32 33 34 35 36 37 90 97 7 41 47 103; do printf '\\033[%smtext\\033[m\\n' $n; done; false"
    steps = [full(long, colours), {"id": "each", "for_each": [long], "command": "true"}, {"id": "gate", "ask": "Go?"}]
    team.jobs(**{long: {"steps": steps, "params": {"P": long * 3}}, "own": {"each_machine": "web", "command": "true"}})
    team.release(night.clone)
    put_record(fleet, long, "web")
    for flags in ((), ("--queue",)):
        call(night.clone, "job", "start", long, *flags)
    tick(night.clone)
    site = Site(viewer := fleet.clone("viewer"))
    site.showing("/queue", "Start 1")
    addresses = {page.address for page in site.crawl().values()}
    site.close()
    page, started = new_page(viewport=viewport, color_scheme=scheme), serve(viewer)
    page.goto(started["url"])
    for address in addresses:
        assert page.goto(f"http://127.0.0.1:{started['port']}{address}").ok
        arrived(page, "")
        assert page.evaluate(FAINT_TEXTS) == [], address


def test_an_open_form_keeps_a_typed_key_and_does_not_start_a_changed_job_with_old_defaults(solo, page):
    add_job(solo, params={"VERSION": "1"})
    call(solo, "job", "start", "report")
    page.goto(serve(solo)["url"].replace("/?", "/jobs/report?"))
    page.get_by_label("Key").fill("hotfix")
    add_job(solo, params={"VERSION": "2"})
    tick(solo)
    expect(page.locator("#latest")).to_contain_text("done")
    expect(page.get_by_label("Key")).to_have_value("hotfix")
    page.get_by_role("button", name="Start now").click()
    expect(page.get_by_role("alert")).to_contain_text("have changed since you looked")
    page.get_by_label("VERSION").fill("2")
    page.get_by_role("button", name="Start now").click()
    expect(page.locator(".lead")).to_contain_text("VERSION=2")


def test_without_javascript_a_log_is_searched_and_a_question_answered(solo, new_page):
    solo.plan(shell("work", "seq 3000"), question("gate", ask={"question": "Go?", "options": ["yes", "no"]}))
    tick(solo)
    (page := new_page(java_script_enabled=False)).goto(serve(solo)["url"])
    page.get_by_label("Note").fill("Fine")
    page.get_by_role("button", name="yes").click()
    page.locator("#step-work .name").click()
    page.get_by_label("Search the log").fill("1234")
    page.keyboard.press("Enter")
    expect(page.locator(".pane")).to_contain_text("1 line with")
    assert solo.document("refs/karr-foundation/questions/1/answer")["note"] == "Fine"

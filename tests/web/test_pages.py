"""What the pages show."""

import json
import re

from karr_foundation.web import layout
from tests.support.boards import BOARD, make_board, ticket
from tests.support.command_line import call
from tests.support.fan_outs import patching
from tests.support.fleet import HUB, shell, wait_for
from tests.support.jobs import DAY, add_job
from tests.support.library import answer, ask, question, tick
from tests.support.wire import Wire
from tests.support.workers import put_record

MARKUP = '"></title></textarea></svg><blink onclick=x>&amp;'


def test_empty_pages_say_what_to_do(solo, site):
    pages = site(solo).crawl()
    for address, command in {"/": "job add", "/questions": "ask", "/machines": "work", "/agents": "drain"}.items():
        assert f"git karr-chain {command}" in pages[address].text
    assert "Nothing needs you" in pages["/"].text


def test_what_is_not_there_is_a_page_that_says_so(solo, site):
    solo.plan(shell("one"))
    tick(solo)
    web = site(solo)
    for address in (
        *("/chains/absent", "/chains/no%20name", "/chains/a..b", "/chains/_default?id=absent"),
        *("/chains/_default/steps/absent", "/jobs/absent", "/jobs/%00", "/agents?days=2", "/absent"),
    ):
        assert "Go back" in web.get(address, 404).text
    for attempt in ("-1", "0", "99", "x"):
        assert "It has printed nothing" in web.get(f"/chains/_default/steps/one?attempt={attempt}").text


def test_home_puts_first_what_needs_a_person(fleet, a, site):
    a.plan(shell("bad", "exit 3"), shell("after", needs=["bad"]), name="broken")
    add_job(a, schedule="0 3 1 1 *")
    ask(a, "Go on?")
    put_record(fleet, "gone", age=DAY)
    put_record(fleet, "here", "gpu")
    tick(a)
    pages = site(a).crawl()
    needs, _, names = pages["/"].text.partition("Chains and jobs")
    assert all(
        words in needs for words in ("3 things need you", "Go on?", "failed broken", "step bad failed", "silent gone")
    )
    assert "report never run next in" in names
    assert "here ✓ alive gpu" in pages["/machines"].text
    assert "blocked after" in pages["/chains/broken"].text
    assert "Exit status3" in pages["/chains/broken/steps/bad"].text


def test_a_fan_out_is_one_box_and_its_failure_is_outside_the_fold(fleet, solo, site):
    steps = patching("ab", steps=[{"id": "upgrade", "command": '[ "$KARR_ITEM" = a ]'}])
    (fleet.root / "plan.json").write_text(json.dumps({"steps": steps}))
    call(solo, "plan", fleet.root / "plan.json")
    tick(solo)
    page = site(solo).crawl()["/chains/_default"]
    assert (len(page.all("a", "node")), len(page.all("path", "arrow")), len(page.all("a", "bar"))) == (3, 2, 3)
    assert "1/2, 1 failed" in page.text
    members = [
        one["id"] if tag == "li" else tag
        for tag, one in page.elements
        if tag == "details" or (tag, one.get("class")) == ("li", "step")
    ]
    assert members == ["step-patch-b-upgrade", "details", "step-patch-a-upgrade"]


def test_a_long_chain_is_cut_short_until_all_is_asked_for(solo, site):
    solo.plan(*(shell(f"s{n}", needs=[f"s{n - 1}"] if n else []) for n in range(layout.MOST_BOXES + 1)))
    web = site(solo)
    page = web.get("/chains/_default")
    assert "too many steps to draw" in page.text
    assert 0 < len(page.all("a", "name")) < layout.MOST_BOXES
    assert "/chains/_default?all=1" in page.links
    assert len(web.get("/chains/_default?all=1").all("a", "name")) == layout.MOST_BOXES + 1


def test_past_and_folded_chains_keep_their_steps(solo, site):
    web = site(solo)
    past = solo.plan(shell("work", "echo went wrong; false"), name="n")
    tick(solo)
    assert "failed n" in web.get("/").text
    solo.plan(shell("work", 'echo n=17 >"$KARR_OUTPUT"'), name="n", force=True)
    tick(solo)
    call(solo, "prune")
    assert not [ref for ref in solo.refs() if ref.endswith("/work")]
    pages = web.crawl()
    assert [dot["class"] for dot in pages["/"].all("a", "dot")] == ["dot is-done", "dot is-failed"]
    assert "from the history" in pages[f"/chains/n?id={past}"].text
    assert "Retry" not in pages[f"/chains/n/steps/work?id={past}"].text
    assert "Outputs n17" in pages["/chains/n/steps/work"].text


def test_an_unreadable_step_is_named_and_the_rest_still_shows(solo, site):
    solo.plan(shell("spoilt"), shell("fine"), shell("after", needs=["spoilt"]))
    (ref,) = (ref for ref in solo.refs(HUB) if ref.endswith("/spoilt"))
    solo.write(ref, b"{[\xff")
    web = site(solo)
    for address in ("/", "/chains/_default"):
        assert "spoilt" in web.get(address).text
    assert "fine" in web.get("/jobs/_default").text
    assert "spoilt" in web.get("/chains/_default/steps/after").text
    assert "spoilt" in web.get("/chains/_default/steps/spoilt", 404).text


def test_markup_stays_text_on_every_page(fleet, a, site):
    result = json.dumps({"type": "result", "subtype": "success", "num_turns": 3, "total_cost_usd": 0.5})
    agent = f"""{BOARD} show "$KARR_TASK"; {BOARD} block "$KARR_TASK" '{MARKUP}'; echo '{result}'"""
    make_board(a, title=json.dumps(MARKUP), body=MARKUP).configure(default_command=agent)
    printing = f"""echo '{MARKUP}'; printf '\\377\\033[31m\\n'; echo 'v={MARKUP}' >"$KARR_OUTPUT" """
    add_job(
        a,
        shell("print", printing, note=MARKUP),
        question("gate", ask={"question": MARKUP, "context": MARKUP, "options": [MARKUP, "no"]}),
        ticket(),
        {"id": "each", "for_each": ["one"], "command": "true"},
        note=MARKUP,
        params={"TEXT": {"default": MARKUP, "description": MARKUP}},
    )
    call(a, "job", "start", "report")
    put_record(fleet, "odd", MARKUP, age=DAY, version=MARKUP, paused=MARKUP)
    tick(a)
    answer(a, ask(a, MARKUP), MARKUP)
    (ref,) = (ref for ref in a.refs() if ref.endswith("/print"))
    a.write(ref, re.sub(r"(?m)^( +host: ).*", lambda found: found[1] + json.dumps(MARKUP), a.read(ref)))
    pages = site(a).crawl()
    for address, page in pages.items():
        assert not page.all("blink"), address
        assert not any("onclick" in attributes for _, attributes in page.elements), address
    steps = (f"/chains/report/steps/{id}" for id in ("print", "gate", "work"))
    for address in ("/", "/questions", "/machines", "/agents", "/jobs/report", "/chains/report", *steps):
        assert MARKUP in pages[address].text, address
    assert "1 card · 1 run · $0.50" in pages["/agents"].text
    assert MARKUP in [button.get("value") for button in pages["/questions"].all("button")]
    assert f"{MARKUP} ran 1 step" in [svg.get("aria-label") for svg in pages["/chains/report"].all("svg")]


def test_with_the_remote_down_the_last_view_shows_with_its_age(a, b, site):
    b.plan(shell("one"), name="elsewhere")
    wire, web = Wire(a), site(a)
    web.viewer.start()
    wait_for(lambda: web.viewer.freshness.pulled_at)
    assert "cannot be reached" not in web.get("/").text
    wire.cut()
    wait_for(lambda: web.viewer.freshness.trouble)
    text = web.get("/chains/elsewhere").text
    assert re.search(r"cannot be reached. This is the last view, fetched (just now|\w+ ago)", text)
    assert "pending one" in text


def test_the_graph_reads_from_left_to_right(solo, site):
    solo.plan(shell("a"), shell("b", needs=["a"]), shell("c", needs=["a"]), shell("d", needs=["b", "c"]))
    page = site(solo).get("/chains/_default")
    a, b, c, d = ([*map(float, re.findall(r"[\d.]+", node["transform"]))] for node in page.all("a", "node"))
    assert a[0] + 112 < b[0] == c[0] < d[0] - 112
    assert abs(b[1] - c[1]) > layout.HEIGHT
    assert len(page.all("path", "arrow")) == 4

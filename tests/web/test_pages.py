"""What the pages show."""

import json
import re
import time

import pytest

from karr_foundation import ChainStore
from karr_foundation.web import layout
from karr_foundation.web.fetcher import Fetcher
from tests.support.boards import BOARD, make_board, ticket
from tests.support.command_line import call, call_json
from tests.support.fan_outs import patching
from tests.support.fleet import HUB, PATIENCE, shell, until_exists
from tests.support.jobs import DAY, HOUR, Clock, add_job
from tests.support.library import answer, ask, question, tick
from tests.support.own_jobs import add_own_job, start_and_wait, web_worker
from tests.support.sources import JobsRepository
from tests.support.workers import put_record, start_worker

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
        *("/machines/absent", "/sources/HEAD", "/card?name=absent", "/card?name=/%231", "/questions/9", "/jobs/x?on=y"),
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
    needs, _, names = pages["/"].text.partition("Latest run")
    assert all(
        words in needs for words in ("3 things need you", "Go on?", "failed broken / bad", "exit=3", "silent gone")
    )
    assert "report never run" in names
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
    assert [tile["class"] for tile in page.all("a", "tile")] == ["tile is-done", "tile is-failed"]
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
    assert len(web.get(page.link("all=1")).all("a", "name")) == layout.MOST_BOXES + 1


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
    for address in ("/", "/questions", "/machines/odd", "/audit", "/agents", "/jobs/report", "/chains/report", *steps):
        assert MARKUP in pages[address].text, address
    assert "1 card · 1 run · $0.50" in pages["/agents"].text
    assert MARKUP in [button.get("value") for button in pages["/questions"].all("button")]
    assert f"{MARKUP} ran 1 step" in [svg.get("aria-label") for svg in pages["/chains/report"].all("svg")]


def test_the_graph_reads_from_left_to_right(solo, site):
    solo.plan(shell("a"), shell("b", needs=["a"]), shell("c", needs=["a"]), shell("d", needs=["b", "c"]))
    page = site(solo).get("/chains/_default")
    a, b, c, d = ([*map(float, re.findall(r"[\d.]+", node["transform"]))] for node in page.all("a", "node"))
    assert a[0] + 112 < b[0] == c[0] < d[0] - 112
    assert abs(b[1] - c[1]) > layout.HEIGHT
    assert len(page.all("path", "arrow")) == 4


def test_every_link_to_a_run_holds_its_id_and_a_page_stays_that_run(solo, site):
    add_job(solo, shell("work", 'echo "for $WHO"; [ "$WHO" = second ]'), params={"WHO": "first"})
    call(solo, "job", "start", "report")
    tick(solo)
    web = site(solo)
    to_runs = [link for page in web.crawl().values() for link in page.links if link.startswith("/chains/")]
    assert len(to_runs) > 10 and [link for link in to_runs if "id=" not in link] == []
    pasted = web.get("/chains/report/steps/work").address
    call(solo, "job", "start", "report", "-p", "WHO=second")
    tick(solo)
    page = web.showing(pasted, "for first")
    assert "work ✕ failed" in page.text and "This is an earlier run" in page.text and "Retry" not in page.text
    assert "work ✓ done" in web.get("/chains/report/steps/work").text


def test_a_chain_that_has_waited_ten_hours_for_a_label_is_on_the_home_page(fleet, a, site, monkeypatch):
    put_record(fleet, "here")
    planned = time.time() - 10 * HOUR
    with monkeypatch.context() as patch:
        Clock(patch).set(planned)
        a.plan(shell("train", runs_on="gpu"), name="model")
    text = site(a).showing("/", "1 thing needs you").text
    assert (
        "stuck model / train" in text
        and "stuck since" in text
        and "has the label gpu" in text
        and not re.search(r"\dT\d\d:", text)
    )


def test_the_jobs_are_filtered_by_name_and_by_state(solo, site):
    for name, command in {"backup-db": "false", "Backup-files": "true", "deploy": "false"}.items():
        solo.plan(shell("work", command), name=name)
    tick(solo)
    web = site(solo)

    def listed(query):
        return sorted(row["id"].removeprefix("name-") for row in web.get(f"/?{query}").all("tr") if "id" in row)

    assert listed("q=BACK") == ["Backup-files", "backup-db"]
    assert listed("state=failed") == ["backup-db", "deploy"]
    assert listed("q=back&state=failed") == ["backup-db"]
    assert listed("q=absent") == ["no-match"]


def test_a_rollout_with_one_failure_reads_as_running_and_has_a_duration(fleet, solo, held, site):
    command = f'[ "$KARR_ITEM" != a ] && {{ {held.step("x")["command"]}; }}'
    add_job(solo, {"id": "hosts", "for_each": ["a", "b"], "max_parallel": 1, "max_failures": 1, "command": command})
    call(solo, "job", "start", "report")
    held.start(solo)
    web = site(solo)
    assert "report ▸ running ✕ 1 failed" in web.showing("/chains/report", "b ▸ running").text
    assert "report ▸ running ✕ 1 failed" in web.get("/").text
    assert re.search(r"hosts ▸ <?\d+s", web.get("/jobs/report").text)
    assert not any("/skip" in link for link in web.get("/chains/report/steps/hosts").links)


def test_a_run_that_was_replaced_before_its_end_does_not_read_as_going(solo, site):
    past = solo.plan(shell("work"), name="n")
    solo.plan(shell("work"), name="n", force=True)
    assert "n ○ unfinished" in site(solo).get(f"/chains/n?id={past}").text


def test_answers_differ_by_their_outcome_and_name_their_job_and_a_retry_names_its_person(solo, site):
    for name, given in (("ship", "yes"), ("drop", "no")):
        solo.plan(question("gate", ask={"question": "Go?", "options": ["yes", "no"]}, expect=["yes"]), name=name)
        tick(solo)
        call(solo, "answer", call_json(solo, "questions")[0]["id"], given)
        tick(solo)
    web = site(solo, user_header="X-User")
    text = web.get("/questions").text
    assert "✓ accepted Go? ship / gate" in text and "✕ refused Go? drop / gate" in text
    web.order("/chains/drop/retry?step=gate", headers={"X-User": "colleague"})
    web.showing("/chains/drop", "colleague retried gate")
    web.showing("/chains/drop/steps/gate", "retried by colleague")


def test_the_audit_and_a_jobs_source_are_shown_from_another_clone(fleet, a, b, site):
    team = JobsRepository(fleet)
    team.program("bin/run it", "<b>word")
    (team.folder / "picture").write_bytes(b"\0\1")
    for command in ("old-command", "new-command"):
        add_job(a, shell("work", command))
    team.jobs(nightly="true")
    team.release(a)
    web = site(b)
    page = web.showing("/audit?name=report", "new-command")
    assert [len(page.all("span", kind)) > 0 for kind in ("added", "removed")] == [True, True]
    assert len(page.all("tr")) == 1 + len(call_json(a, "audit", "--name", "report")) < len(web.get("/audit").all("tr"))
    files = web.get(web.showing("/jobs/nightly", "The files of commit").link("/sources/"))
    assert "echo <b>word" in web.get(files.link("path=bin")).text
    assert "no text file" in web.get(files.link("path=picture")).text
    web.get(f"{files.address}?path=../config", 404)


def test_a_machines_own_run_is_read_and_cancelled_from_another_clone(fleet, a, b, site):
    command = f'echo "for $WHO"; [ "$WHO" = slow ] || exit 3; {until_exists(fleet.root / "never")}'
    web_worker(a, share_output="full")
    add_own_job(b, command=command, params={"WHO": "quick"})
    start_and_wait(b, code=3)
    web = site(b)
    failure = web.showing("/", "failed rotate / a / run").link("/steps/run")
    assert "As a published it" in web.showing(failure, "for quick").text
    assert [tile["class"] for tile in web.get("/jobs/rotate").all("a", "tile")] == ["tile is-failed"]
    pages = web.crawl()
    assert "rotate ✕ failed" in pages["/machines/a"].text and not any("/retry" in address for address in pages)

    call(b, "job", "start", "rotate", "-p", "WHO=slow")
    going = web.showing("/jobs/rotate?on=a", "Latest run ▸ running").all("a", "button")[0]["href"]
    web.order(web.get(going).link("/cancel"))
    web.showing(going, "cancelled by")


def test_a_cards_report_follows_its_board_and_has_its_title_and_diff(fleet, night, site):
    night.cards({}, {}).drain()
    web = site(fleet.clone("viewer"))
    page = web.showing("/agents", "2 left for your review")
    address = page.link("/card", "%231")
    text = web.showing(address, "+++ b/card1").text
    assert "Title 1 ✓ review" in text and "Did 1" in text and "git karr-chain accept 1" in text
    night.call("accept", 1)
    night.call("send-back", 2, "Once more")
    web.showing("/agents", "done Title 1")
    web.showing("/agents", "sent back Title 2")
    assert "Title 2" in web.get("/chains/drain").text


def test_a_call_of_the_coordinator_makes_no_table_of_agent_runs(a, site):
    a.plan(shell("work"))
    call_of_the_coordinator = {"verdict": "coordinator", "at": "2026-01-01T00:00:00Z"}
    store = ChainStore(a.path)
    store.update_step("work", lambda step: step | {"runs": [call_of_the_coordinator]})
    store.hub.close()
    assert "Agent runs" not in site(a).get("/chains/_default/steps/work").text


def test_a_card_that_no_agent_has_begun_has_its_title(a, site):
    make_board(a, title="Mend the gate")
    a.plan(ticket(), shell("after", needs=["work"]))
    assert site(a).showing("/chains/_default", "Mend the gate").text.count("Mend the gate") == 2


def test_the_run_of_an_exec_is_still_there_once_it_has_been_cleared(fleet, a, b, site):
    start_worker(a, poll=0.3)
    b.run("exec", "--on", "a", "--", "echo hello")
    assert any("hello" in page.text for address, page in site(b).crawl().items() if "/steps/" in address)


def test_the_pages_of_a_card_and_its_run_do_not_show_a_later_runs_question_for_the_same_step_id(night, site):
    night.cards({}).drain()
    web = site(night.clone)
    pages = (
        web.get("/agents").link("/card"),
        *(web.get(f"/chains/drain{path}").address for path in ("", "/steps/card-a-1")),
    )
    night.clone.plan(question("card-a-1", ask={"question": "Unrelated?"}), name="drain", force=True)
    tick(night.clone)
    assert "Unrelated?" in web.get("/").text and not any("Unrelated?" in web.get(page).text for page in pages)


def test_an_address_without_an_id_keeps_its_query_and_no_page_has_an_id_twice(fleet, a, site):
    put_record(fleet, "rows", "web")
    add_job(a, params={"on": "1", "key": "2"})
    add_own_job(a, name="jobs", params={"on": "1"})
    call(a, "job", "start", "report")
    web = site(a)
    assert web.get("/chains/report/steps/work?from=3&name=x").address.endswith("&from=3&name=x")
    for address, page in web.crawl().items():
        ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
        assert len(ids) == len(set(ids)), address


def test_the_address_of_the_latest_run_waits_for_a_fetch_however_recent_the_view(a, b, site, monkeypatch):
    monkeypatch.setattr(Fetcher.ask, "__kwdefaults__", {"wait": PATIENCE})
    first = a.plan(shell("work"), name="n")
    tick(a)
    web = site(a)
    second = b.plan(shell("work", "false"), name="n")
    tick(b)
    assert web.get("/chains/n").address.endswith(second)
    assert re.search("The latest began [^.]* ✕ failed", web.get(f"/chains/n?id={first}").text)


def test_an_earlier_attempt_says_that_the_heading_is_not_about_it(solo, site):
    solo.plan(shell("work", '[ "$KARR_ATTEMPT" = 2 ]'), shell("after", needs=["work"]))
    tick(solo)
    call(solo, "retry", "work")
    tick(solo)
    web, address = site(solo), "/chains/_default/steps/work"
    assert "This is attempt 1. The heading is about attempt 2" in web.get(f"{address}?attempt=1").text
    assert "This is attempt" not in (text := web.get(address).text) and "✓ work ✓ after" in text


@pytest.mark.parametrize("ref", ["jobs/report", "chains/report/meta"])
def test_a_damaged_job_or_header_does_not_read_as_done_or_never_run(solo, site, ref):
    add_job(solo)
    call(solo, "job", "start", "report")
    tick(solo)
    solo.write(HUB + ref, "{not: [yaml")
    assert "report ! unreadable" in site(solo).get("/?state=failed").text

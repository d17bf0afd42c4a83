"""Answers, orders and starts, sent through the pages' own forms."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.command_line import call, call_json
from tests.support.fleet import finish, shell
from tests.support.jobs import DAY, add_job
from tests.support.library import question, tick
from tests.support.queues import add_noting_job, calling, queue, waiting
from tests.support.workers import put_record

GATE = question("gate", ask={"question": "Ship?", "options": ["yes", "no"]})


def test_an_answer_counts_once_and_must_be_an_option(fleet, a, site):
    a.plan(GATE)
    tick(a)
    web, before = site(a), fleet.remote.refs()
    page = web.get("/questions")
    assert "empty" in web.send(page, "/questions/1", 409, answer="").text
    web.send(page, "/questions/1", 409, answer="perhaps")
    for version in ("another", []):
        assert "since you read it" in web.send(page, "/questions/1", 409, answer="yes", version=version).text
    assert fleet.remote.refs() == before
    web.send(page, "/questions/1", answer="yes", note="Looks good")
    assert (answered := fleet.remote.refs()) != before
    web.send(page, "/questions/1", 409, answer="no")
    assert fleet.remote.refs() == answered
    assert "Looks good" in web.get("/chains/_default/steps/gate").text


def test_a_stale_page_neither_approves_nor_steers_a_chain_that_another_clone_has_replaced(fleet, a, b, site):
    a.plan(GATE)
    tick(a)
    web = site(a)
    asked, confirmation = web.get("/"), web.get("/chains/_default/skip?step=gate")
    b.plan(GATE, fleet.traced("other", needs=["gate"]), force=True)
    tick(b)
    before = fleet.remote.refs()
    web.send(asked, "/questions/1", 409, answer="yes")
    assert "since you looked" in web.send(confirmation, "/chains/_default/skip", 409).text
    web.send(confirmation, "/chains/_default/skip", 409, basis=[])
    assert fleet.remote.refs() == before


def test_a_start_form_sent_twice_starts_one_chain(fleet, a, site):
    add_job(a, fleet.traced("work"), params={"MODE": {"choices": ["quick", "full"], "default": "quick"}})
    web, before = site(a), fleet.remote.refs()
    page = web.get("/jobs/report")
    assert "MODE" in web.send(page, "/jobs/report", 409, **{"param.MODE": "other"}).text
    assert fleet.remote.refs() == before
    web.send(page, "/jobs/report", **{"param.MODE": "full"})
    tick(a)
    before, there = fleet.remote.refs(), web.get("/chains/report").address
    assert web.send(page, "/jobs/report", **{"param.MODE": "full"}).links == [there]
    assert "since you looked" in web.send(page, "/jobs/report", 409, once="another", **{"param.MODE": "full"}).text
    assert fleet.remote.refs() == before
    assert [row["params"] for row in call_json(a, "history")] == [{"MODE": "full"}]


def test_a_value_that_a_pattern_takes_too_long_over_is_refused_and_the_page_goes_on(fleet, a, site):
    add_job(a, params={"NAME": {"pattern": "(a|aa)+"}})
    web, before = site(a), fleet.remote.refs()
    page = web.get("/jobs/report")
    assert "took more than 1 s" in web.send(page, "/jobs/report", 409, **{"param.NAME": "a" * 99 + "b"}).text
    assert fleet.remote.refs() == before
    web.send(page, "/jobs/report", **{"param.NAME": "aaa"})
    assert [row["params"] for row in call_json(a, "history")] == [{"NAME": "aaa"}]


def test_the_confirmation_warns_of_a_spent_clean_up_as_the_command_line_does(solo, site):
    solo.plan(
        shell("mount"),
        shell("copy", "false", needs=["mount"]),
        shell("unmount", needs=["mount", "copy"], when="always"),
    )
    tick(solo)
    web, before = site(solo), solo.refs()
    page = web.get("/chains/_default/retry?step=copy")
    warning = "the clean-up unmount has already run and may have undone mount"
    assert warning in page.text
    (mend,) = (link for link in page.links if "step=mount" in link)
    assert "Warning" not in web.get(mend).text
    assert solo.refs() == before
    assert warning in call(solo, "retry", "copy").stderr


def test_pause_resume_skip_and_retry_with_later_steps(fleet, solo, site):
    solo.plan(fleet.traced("first"), shell("bad", "false", needs=["first"]), fleet.traced("last", needs=["bad"]))
    web = site(solo)
    web.order("/chains/_default/pause")
    tick(solo)
    assert fleet.ran() == []
    web.order(web.get("/chains/_default").link("/resume?id="))
    tick(solo)
    assert "That releases last" in web.get("/chains/_default/skip?step=bad").text
    web.order("/chains/_default/skip?step=bad")
    tick(solo)
    assert fleet.ran() == ["first", "last"]
    web.order("/chains/_default/retry?step=first&downstream=1")
    assert set(solo.states().values()) == {"pending"}


def test_a_running_step_shows_with_its_pool_and_can_be_cancelled(solo, held, site):
    solo.plan(held.step("long", "echo so far", pool="db"))
    process, web = held.start(solo), site(solo)
    assert "db held by" in web.get("/machines").text
    web.showing("/chains/_default/steps/long", "1 line so far")
    web.order(web.get("/chains/_default").link("/cancel?id=", "step=long"))
    finish(process, None)
    assert solo.states() == {"long": "failed"}


def test_an_order_that_makes_no_sense_is_explained(solo, site):
    solo.plan(shell("one"))
    web, before = site(solo), solo.refs()
    page = web.get("/chains/_default/skip?step=one")
    assert "absent" in web.get("/chains/_default/retry?step=absent", 409).text
    assert "absent" in web.send(page, "/chains/_default/skip", 409, step="absent").text
    for address in (
        "/chains/no%20name/pause",
        "/chains/absent/pause",
        "/jobs/no%20name",
        "/jobs/_default",
        "/jobs/absent/pause",
        "/questions/9",
    ):
        response = web.client.post(address, data={"csrf": web.guard.csrf, "answer": "yes"})
        assert response.status_code == 409, address
    for action in ("retry", "skip", "cancel"):
        assert "names no step" in web.get(f"/chains/_default/{action}", 400).text
    web.send(page, "/chains/_default/skip", 400, step=[])
    assert solo.refs() == before


def test_a_job_of_each_machine_shows_its_machines_and_is_started_on_one(fleet, a, site):
    alert = {"event": "step_failed", "message": "the disk is full", "chain": "c1"}
    failed = {"last": {"id": "c1", "created": "2026-01-01T00:00:00Z", "state": "failed"}}
    put_record(fleet, "web1", "web", own_jobs={"report": failed | {"failure": [{"key": "k", "alert": alert}]}})
    put_record(fleet, "web2", "web")
    add_job(a, each_machine="web")
    web = site(a)
    assert "on=web1" in web.get("/").link("/chains/report")
    page = web.get("/jobs/report")
    assert "the disk is full" in page.text and "It has not run yet" not in page.text
    web.send(page, "/jobs/report", on="web2")
    assert "still open on web2" in web.send(page, "/jobs/report", 409, on="web2", once="another").text
    notes = {row["machine"]: row["note"] for row in call_json(a, "status", "--name", "report")["machines"]}
    assert ["to start it" in note for note in notes.values()] == [False, True]


def test_a_start_is_queued_once_shown_and_dropped(solo, site):
    add_noting_job(solo, "report")
    call(solo, "job", "start", "report")
    web = site(solo)
    page = web.get("/jobs/report")
    fields = {"queue": "1", "key": "<b>main", "param.N": "<i>x"}
    web.send(page, "/jobs/report", **fields)
    web.send(page, "/jobs/report", **fields)
    assert "became start 1" in site(solo).send(page, "/jobs/report", 409, **fields).text  # As after a restart.
    assert waiting(solo, "report") == ["<i>x"] and "key <b>main N=<i>x" in web.get("/queue").text
    page = web.get("/jobs/report")
    assert "Start 1" in page.text and "key <b>main N=<i>x" in page.text and "1 queued" in web.get("/").text
    assert "/jobs/report/queue/1" not in site(solo, read_only=True).get("/jobs/report").forms
    web.send(page, "/jobs/report/queue/1")
    assert "does not wait" in web.send(page, "/jobs/report/queue/1", 409, once="another").text
    assert "Start 1 was dropped: unqueued by" in web.get("/jobs/report").text and waiting(solo, "report") == []


def test_the_pages_lead_from_a_caller_to_the_called_chain_and_back(solo, site):
    add_noting_job(solo, step={"runs_on": "elsewhere"})
    top = solo.plan(calling(), calling(id="second"))
    tick(solo)
    called = call_json(solo, "status", "--name", "deploy")
    back = f"/chains/_default/steps/{called['caller']['step']}?id={top}"
    pages = site(solo).crawl()
    there = f"/chains/deploy?id={called['chain']}"
    assert there in pages["/chains/_default"].links and there in pages[back].links and back in pages[there].links
    assert "by step sub of" in pages["/jobs/deploy"].text


def test_a_start_that_was_dropped_with_its_job_is_listed_without_a_dead_link(solo, site):
    add_noting_job(solo)
    call(solo, "pause", "--name", "deploy")
    queue(solo, "never")
    call(solo, "job", "remove", "deploy")
    assert "job deploy has dropped start 1" in site(solo).crawl()["/"].text


def test_an_order_from_the_page_of_one_run_never_reaches_the_next(fleet, a, b, site):
    add_job(a, shell("work", "false"), params={"TARGET": "first"})
    call(a, "job", "start", "report")
    tick(a)
    web = site(a)
    page = web.get("/chains/report")
    confirmation = web.get(skip := page.link("/skip"))
    assert "TARGET=first" in confirmation.text and call_json(a, "history")[0]["chain"] in confirmation.text
    call(b, "job", "start", "report", "-p", "TARGET=second")
    before = fleet.remote.refs()
    assert "since you looked" in web.send(confirmation, "/chains/report/skip", 409).text
    for address in (skip, page.link("/retry"), page.address.replace("?", "/pause?")):
        assert "no longer the latest run" in web.get(address, 409).text
    assert fleet.remote.refs() == before


def test_a_skip_names_the_refusal_that_it_overrides_even_one_that_came_after_the_confirmation(fleet, a, b, site):
    a.plan(GATE | {"expect": ["yes"]})
    tick(a)
    web = site(a)
    confirmation = web.get("/chains/_default/skip?step=gate")
    assert "overrides" not in confirmation.text
    call(b, "answer", 1, "no")
    assert "answered since you looked" in web.send(confirmation, "/chains/_default/skip", 409).text
    warning = "has answered 'no' to step gate, and the skip overrides that"
    assert warning in web.get("/chains/_default/skip?step=gate").text
    tick(a)
    assert warning in web.get("/chains/_default/skip?step=gate").text
    assert warning in call(a, "skip", "gate").stderr


def test_a_refused_form_comes_back_with_its_values_and_the_cause_at_its_field(solo, site):
    version = {"default": "1.0", "pattern": r"[0-9]+\.[0-9]+", "description": "Such as 1.2"}
    add_job(solo, params={"VERSION": version, "MODE": {"choices": ["quick", "full"], "default": "quick"}})
    web = site(solo)
    page = web.send(web.get("/jobs/report"), "/jobs/report", 409, **{"param.VERSION": "2,1", "param.MODE": "full"})
    (field,) = (one for one in page.all("input") if one["name"] == "param.VERSION")
    assert (field["value"], field["aria-invalid"]) == ("2,1", "true")
    assert [one["value"] for one in page.all("option") if "selected" in one] == ["full"]
    assert all(words in page.text for words in ("does not match", "The default is 1.0", "Such as 1.2")) and [
        p["id"] for p in page.all("p", "wrong")
    ] == ["refusal-VERSION"]
    web.send(page, "/jobs/report", **{"param.VERSION": "2.1", "param.MODE": "full"})
    assert call_json(solo, "history")[0]["params"] == {"VERSION": "2.1", "MODE": "full"}


def test_an_answer_that_comes_second_keeps_its_note_and_says_what_came_first(a, b, site):
    a.plan(GATE)
    tick(a)
    web = site(a)
    page = web.get("/")
    call(b, "answer", 1, "no")
    refused = web.send(page, "/questions/1", 409, answer="yes", note="My long note")
    assert "answered no" in refused.text and "My long note" in refused.text and not refused.forms
    call(b, "withdraw", 1)
    assert "My long note" in web.send(page, "/questions/1", 409, answer="yes", note="My long note").text


def test_two_taps_at_once_on_an_answer_or_a_retry_get_the_same_page(fleet, a, site):
    a.plan(GATE, shell("bad", "false"))
    tick(a)
    web = site(a)
    for page, action in (("/", "/questions/1"), ("/chains/_default/retry?step=bad", "/chains/_default/retry")):
        fields = web.get(page).forms[action] | {"answer": "yes"}
        with ThreadPoolExecutor(2) as pool:
            taps = [pool.submit(web.another_client().post, action, data=fields) for _ in range(2)]
        expected = 303, web.get("/chains/_default").address
        assert [(tap.result().status_code, tap.result().location) for tap in taps] == [expected, expected]
    assert sorted(row["action"] for row in call_json(a, "audit") if row["action"] != "plan") == ["answer", "retry"]


@pytest.mark.parametrize("has_run", [False, True])
def test_a_job_that_is_done_or_has_never_run_is_paused_and_resumed_on_its_page(solo, site, has_run):
    add_job(solo, schedule="0 3 1 1 *")
    if has_run:
        call(solo, "job", "start", "report")
        tick(solo)
    web = site(solo)
    for action in ("pause", "resume"):
        web.order(web.get("/jobs/report").link(f"/jobs/report/{action}"))
        assert (call_json(solo, "job", "show", "report")["paused"] is not None) == (action == "pause")


def test_the_next_page_shows_an_operations_warning_once(fleet, a, site):
    put_record(fleet, "web1", "web", age=DAY)
    add_job(a, each_machine="web")
    web = site(a)
    web.send(web.get("/jobs/report"), "/jobs/report")
    assert ["unlikely to hear of this" in web.get("/jobs/report").text for _ in range(2)] == [True, False]


def test_a_form_from_before_a_change_of_the_parameters_or_the_jobs_removal_starts_nothing(fleet, a, b, site):
    add_job(a, params={"VERSION": "1.0.1"})
    web, fields = site(a), {"param.VERSION": "1.0.1"}
    page = web.get("/jobs/report")
    add_job(b, params={"VERSION": "1.0.2"})
    for more in ({}, {"queue": "1"}):
        refused = web.send(page, "/jobs/report", 409, **fields, **more)
        assert "have changed since you looked" in refused.text and "The default is 1.0.2" in refused.text
    call(b, "job", "remove", "report")
    assert "VERSION was:1.0.1" in web.send(refused, "/jobs/report", 409, **fields).text
    assert call_json(b, "history") == []


def test_run_again_fills_in_the_parameters_of_that_run(solo, site):
    add_job(solo, params={"name": "usual"})
    call(solo, "job", "start", "report", "-p", "name=a & b")
    tick(solo)
    web = site(solo)
    form = web.get(web.get("/chains/report").link("param."))
    assert [one["value"] for one in form.all("input") if one["name"] == "param.name"] == ["a & b"]


def test_a_cancel_of_a_machines_own_run_that_has_ended_is_refused(fleet, a, site):
    ended = {"id": "20260101T000000Z-abcdef", "created": "2026-01-01T00:00:00Z", "state": "done"}
    put_record(fleet, "web1", "web", own_jobs={"report": {"last": ended}})
    add_job(a, each_machine="web")
    web = site(a)
    fields = {"csrf": web.guard.csrf, "id": ended["id"], "on": "web1", "step": "work"}
    assert "has already ended on web1" in web.client.post("/chains/report/cancel", data=fields).text
    assert call_json(a, "cancel", "--name", "report", "--on", "web1", "--chain", ended["id"])["machines"] == ["web1"]

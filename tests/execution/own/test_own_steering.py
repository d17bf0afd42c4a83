"""People start, cancel, pause, move and remove a job that each machine runs by itself."""

import pytest

from karr_foundation import Git, Jobs, KarrError
from tests.support.alerts import health, inbox, problems
from tests.support.clocks import shift_clocks
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, wait_for
from tests.support.jobs import DAY
from tests.support.own_jobs import (
    EACH_SECOND,
    NAME,
    add_own_job,
    has_ended,
    noting,
    rows,
    run_again,
    runs_of,
    start_and_wait,
    stop,
    summary_of,
    web_worker,
)
from tests.support.wire import Wire
from tests.support.workers import put_record


def test_a_start_reaches_the_machines_that_it_names_once_each(fleet, a, b, laptop):
    worker = web_worker(a)
    web_worker(b)
    add_own_job(laptop, params={"WORD": {"pattern": "[a-z]+"}}, command=noting(fleet, "$WORD"))
    assert "WORD" in call(laptop, "job", "start", NAME, "-p", "WORD=1", code=1).stderr
    assert "it runs on a, b" in call(laptop, "job", "start", NAME, "-p", "WORD=x", "--on", "zzz", code=1).stderr
    assert start_and_wait(laptop, "-p", "WORD=all") == {"a": "done", "b": "done"}
    assert start_and_wait(laptop, "-p", "WORD=one", "--on", "B") == {"b": "done"}

    stop(worker)
    call(laptop, "job", "start", NAME, "-p", "WORD=later", "--on", "a")
    assert "still open on a" in call(laptop, "job", "start", NAME, "-p", "WORD=no", "--on", "a", code=1).stderr
    assert "has yet to start it" in rows(laptop)["a"]["note"]
    a.start("work")
    wait_for(lambda: [one.get("state") for one in summary_of(a)["answers"].values()] == ["done", "done"])
    assert (runs_of(a), runs_of(b)) == (["all", "later"], ["all", "one"])
    entry = call_json(laptop, "audit", "--name", NAME)[0]
    assert entry["action"] == "job start" and "asked a to start" in entry["detail"]
    assert call_json(laptop, "status", "--name", NAME, "--check")["state"] == "done"


def test_a_start_that_has_expired_never_runs_and_is_a_problem(fleet, a, laptop):
    worker = web_worker(a)
    add_own_job(laptop, catch_up=1)
    wait_for(lambda: summary_of(a))
    stop(worker)
    call(laptop, "job", "start", NAME)
    (missed,) = wait_for(lambda: problems(laptop))
    assert (missed["kind"], missed["host"]) == ("job_missed", "a")
    a.start("work")
    (answer,) = wait_for(lambda: summary_of(a).get("answers")).values()
    assert "catch_up" in answer["refused"] and not runs_of(a)
    call(laptop, "status", "--name", NAME, "--check", code=3)
    call(laptop, "list", "--check", code=3)

    add_own_job(laptop)
    assert start_and_wait(laptop) == {"a": "done"}
    assert not problems(laptop)


def test_a_cancel_stops_one_chain_on_one_machine_and_a_start_waits_for_it(fleet, a, laptop, held):
    web_worker(a)
    add_own_job(laptop, steps=[held.step("work"), fleet.traced("tidy", needs="work", when="always")])
    assert "was not going on a" in call(laptop, "cancel", "--name", NAME, "--on", "a", code=1).stderr
    call(laptop, "job", "start", NAME)
    first = wait_for(lambda: summary_of(a).get("going"))["id"]
    held.pid()
    assert "has no step 'wrok'" in call(laptop, "cancel", "wrok", "--name", NAME, "--on", "a", code=1).stderr
    call(laptop, "job", "start", NAME)
    assert call_json(laptop, "cancel", "--name", NAME, "--on", "a")["chain"] == first
    wait_for(lambda: fleet.ran() == ["work", "tidy", "work"])

    late = call_json(laptop, "cancel", "--name", NAME, "--on", "a", "--chain", first)["request"]
    assert "had ended" in wait_for(lambda: summary_of(a)["answers"].get(late))["refused"]
    held.release()
    has_ended(a, "done")
    shown = call_json(laptop, "show", "work", "--name", NAME, "--chain", first)
    assert shown["state"] == "failed" and "cancelled by Tester" in shown["result"]["detail"]


@pytest.mark.parametrize(
    "words", [("retry", "run"), ("skip", "run"), ("cancel", "run"), ("clear",), ("plan", "--amend", "--job", NAME)]
)
def test_other_steering_is_refused_with_the_hint_to_start_it_again(fleet, laptop, words):
    add_own_job(laptop)
    before = fleet.remote.refs()
    named = () if words[0] == "plan" else ("--name", NAME)
    assert f"job start {NAME} --on" in call(laptop, *words, *named, code=1).stderr
    assert fleet.remote.refs() == before


def test_a_pause_holds_from_when_it_is_heard_and_its_times_never_start(fleet, a, laptop):
    web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    has_ended(a, "done")
    assert "once it has heard of it: a" in call(laptop, "pause", "--name", NAME).stdout
    wait_for(lambda: summary_of(a).get("paused"))
    add_own_job(laptop, name="clock", schedule=EACH_SECOND, command=f"echo $KARR_SCHEDULED >>{fleet.trace}")
    wait_for(lambda: len(fleet.ran()) > 2)
    call(laptop, "resume", "--name", NAME)
    paused_times = fleet.ran()[1:3]
    run_again(a, 2)
    assert set(paused_times).isdisjoint(runs_of(a))


def test_a_paused_machine_holds_its_own_steps_and_says_so(fleet, a, laptop):
    web_worker(a)
    add_own_job(laptop)
    call(laptop, "machine", "pause", "a")
    call(laptop, "job", "start", NAME)
    assert "paused by Tester" in wait_for(lambda: summary_of(a).get("waits"))
    assert not runs_of(a)
    call(laptop, "machine", "resume", "a")
    has_ended(a, "done")


def test_a_removal_names_the_machine_that_goes_on_until_it_hears(fleet, a, laptop):
    wire = Wire(a)
    worker = web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    has_ended(a, "done")
    wire.cut()
    wait_for(lambda: wire.refused_fetches)
    assert "it still runs on a" in call(laptop, "job", "remove", NAME).stderr
    assert [entry["host"] for entry in health(laptop) if entry["kind"] == "job_unheard"] == ["a"]
    run_again(a)
    wire.mend()
    wait_for(lambda: summary_of(a).get("retired") and not summary_of(a).get("going"))
    assert not health(laptop)
    assert call_json(laptop, "history", "--name", NAME, "--on", "a")
    assert "on a are not forgotten" in call(laptop, "clear", "--name", NAME, "--forget").stderr

    stop(worker)
    shift_clocks(a, wall=15 * DAY)
    worker = a.start("work")
    wait_for(lambda: not summary_of(a))
    assert not a.refs("refs/karr-local/own/history/")
    stop(worker)
    call(laptop, "machine", "forget", "a")
    assert not fleet.remote.refs("refs/karr-extra/own/")


def test_a_job_that_moves_to_the_fleet_waits_for_its_machines_and_starts_none_of_their_times(fleet, a, laptop):
    wire = Wire(a)
    web_worker(a)
    add_own_job(laptop, schedule="*/4 * * * * *")
    has_ended(a, "done")
    wire.cut()
    wait_for(lambda: wire.refused_fetches)
    assert "it still runs on a" in add_own_job(laptop, schedule="*/4 * * * * *", each_machine=None).stderr
    run_again(a, 2)
    assert "waits until a has heard" in laptop.tick().stderr
    assert not runs_of(laptop)
    wire.mend()
    wait_for(lambda: fleet.remote.refs(f"{HUB}chains/{NAME}/"))
    run_again(a)
    assert len(runs_of(a)) == len(set(runs_of(a)))


def test_a_job_that_gets_each_machine_names_the_chain_that_it_leaves(fleet, laptop):
    add_own_job(laptop, each_machine=None, command="false")
    call(laptop, "job", "start", NAME)
    assert "own runs do not wait for it" in add_own_job(laptop).stderr
    add_own_job(laptop, each_machine=None)
    laptop.tick()
    assert f"until `clear --name {NAME}`" in add_own_job(laptop).stderr
    call(laptop, "clear", "--name", NAME)
    assert not problems(laptop)


@pytest.mark.parametrize("is_paused", [False, True])
def test_the_last_chain_of_a_removed_job_cleans_up_and_its_failure_is_told(fleet, a, laptop, held, is_paused):
    web_worker(a)
    later = fleet.traced("work", "false", needs="stop"), fleet.traced("restart", needs="work", when="always")
    add_own_job(laptop, steps=[held.step("stop"), *later])
    call(laptop, "job", "start", NAME)
    held.pid()
    if is_paused:
        call(laptop, "pause", "--name", NAME)
        wait_for(lambda: summary_of(a).get("paused"))
    call(laptop, "job", "remove", NAME)
    wait_for(lambda: summary_of(a).get("retired"))
    assert ["is still going there" in entry["message"] for entry in health(laptop)] == [True]
    held.release()
    has_ended(a, "failed")
    assert fleet.ran() == (["stop", "restart"] if is_paused else ["stop", "work", "restart"])
    box = inbox(laptop)
    laptop.tick()
    assert [(event["step"], event["host"]) for event in box.events("step_failed")] == [("work", "a")]
    assert [(entry["kind"], entry["severity"]) for entry in health(laptop)] == [("step_failed", "note")]


def test_a_label_that_is_taken_off_counts_without_the_hub(fleet, a, laptop):
    wire = Wire(a)
    web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    run_again(a)
    wire.cut()
    wait_for(lambda: wire.refused_fetches)
    a.configure(machine="a", poll=0.3)
    wait_for(lambda: not a.document(f"refs/karr-local/own/jobs/{NAME}")["document"])


def test_a_job_that_is_unreadable_in_the_hub_rests_until_it_is_mended(fleet, a, laptop):
    web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    has_ended(a, "done")
    fleet.remote.write(f"{HUB}jobs/{NAME}", "{")
    wait_for(lambda: summary_of(a).get("paused"))
    assert "job_broken" in [entry["kind"] for entry in problems(laptop)]
    add_own_job(laptop, schedule=EACH_SECOND)
    run_again(a, 2)


def test_forgetting_takes_a_value_out_of_all_that_the_machine_has_published(fleet, a, laptop):
    web_worker(a)
    (a.path / "leak").write_text("hunter2\n")
    add_own_job(laptop, command="cat leak; false", share_output=True, params={"WORD": {}})
    assert start_and_wait(laptop, "-p", "WORD=hunter2", code=3) == {"a": "failed"}

    def published():
        return fleet.remote.git("log", "--patch", "--all")

    assert published().count("hunter2") > 1
    assert call_json(laptop, "clear", "--name", NAME, "--forget")["machines"] == ["a"]
    wait_for(lambda: "hunter2" not in published())
    assert rows(laptop)["a"]["state"] == "never run"


def test_silent_machines_and_those_on_0_2_have_rows_and_do_not_hold_a_wait(fleet, laptop):
    put_record(fleet, "dead", "web", age=9000, version="0.3.0")
    put_record(fleet, "old", "web", version="0.2.0")
    put_record(fleet, "other", "db")
    assert "until release 0.2 is upgraded" in add_own_job(laptop, schedule=EACH_SECOND).stderr
    assert {name: row["state"] for name, row in rows(laptop).items()} == {"dead": "silent", "old": "needs upgrade"}
    assert wait_for(lambda: [entry["host"] for entry in problems(laptop) if entry["kind"] == "job_blocked"]) == ["old"]
    asked = finish(laptop.start("job", "start", NAME, "--wait"), 3)
    assert "must be upgraded first: old" in asked.stderr and "dead  silent" in asked.stdout
    assert "picks one of: dead, old" in call(laptop, "output", "run", "--name", NAME, code=1).stderr
    assert "did you mean 'dead'" in call(laptop, "status", "--on", "deda", code=1).stderr
    assert "1 silent" in call(laptop, "job", "list").stdout


def test_a_program_does_the_same(fleet, a, laptop, held):
    web_worker(a)
    with Git(laptop.path) as git:
        jobs = Jobs(git)
        jobs.add({"name": NAME, "each_machine": "web", "steps": [held.step("work")]})
        jobs.add({"name": "plain", "command": "true"})
        with pytest.raises(KarrError, match="has none"):
            jobs.start("plain", on="a")
        request = jobs.start(NAME, on="a")
        chain = wait_for(lambda: summary_of(a).get("answers"))[request]["chain"]
        jobs.cancel(NAME, on="a")
        has_ended(a, "failed")
        assert [(row["chain"], row["state"]) for row in jobs.history(NAME, on="a")] == [(chain, "failed")]


def test_a_machines_config_pauses_one_job_there_while_the_hub_is_down(fleet, a, laptop):
    wire = Wire(a)
    web_worker(a)
    add_own_job(laptop, schedule=EACH_SECOND)
    add_own_job(laptop, name="other", schedule=EACH_SECOND, command=f"echo >>{fleet.trace}")
    has_ended(a, "done")
    has_ended(a, "done", "other")
    wire.cut()
    assert f"`paused_jobs: [{NAME}]`" in call(a, "pause", "--name", NAME, code=1).stderr

    def set_paused(*names):
        a.configure(machine="a", labels=["web"], poll=0.3, paused_jobs=list(names))

    set_paused(NAME)
    wait_for(lambda: call_json(a, "status", "--name", NAME, "--on", "a")["paused"])
    wait_for(lambda: not call_json(a, "status", "--name", NAME, "--on", "a")["counts"]["running"])
    runs, others = runs_of(a), len(fleet.trace.read_text())
    wait_for(lambda: len(fleet.trace.read_text()) > others + 2)
    assert runs_of(a) == runs
    assert [one["name"] for one in call_json(a, "health", code=1) if one["kind"] == "job_paused"] == [NAME]

    wire.mend()
    wait_for(lambda: summary_of(a).get("paused_here"))
    notes = [(one["kind"], one["host"]) for one in health(laptop) if one["name"] == NAME and one["severity"] == "note"]
    assert ("job_paused", "a") in notes and ("job_unheard", "a") not in notes
    assert "paused by `paused_jobs` in the config of a" in rows(laptop)["a"]["note"]
    assert "waits while `paused_jobs`" in call(laptop, "job", "start", NAME).stderr
    assert "stays paused while `paused_jobs`" in call(laptop, "resume", "--name", NAME).stderr

    wire.cut()
    call(laptop, "pause", "--name", NAME)
    assert not rows(laptop)["a"]["heard"]
    call(laptop, "resume", "--name", NAME)
    wire.mend()
    set_paused("typo")
    assert "and so not typo" in a.run("doctor", code=None).stdout
    run_again(a)
    wait_for(lambda: not summary_of(a).get("paused_here"))


def test_health_on_a_machine_shows_its_own_jobs_as_they_are_while_the_hub_is_down(a, laptop):
    def has_failure():
        found = call_json(a, "health", code=1)
        return ("step_failed", "problem", "a") in [(one["kind"], one["severity"], one.get("host")) for one in found]

    wire = Wire(a)
    web_worker(a)
    add_own_job(laptop, schedule="*/3 * * * * *", command="test ! -e broken")
    add_own_job(laptop, name="removed", command="false")
    start_and_wait(laptop, name="removed", code=3)
    call(laptop, "job", "remove", "removed")
    wait_for(lambda: summary_of(a, "removed").get("retired"))
    has_ended(a, "done")
    wire.cut()
    assert not has_failure()
    (a.path / "broken").touch()
    wait_for(has_failure)

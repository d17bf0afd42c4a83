"""Trouble holds up only what depends on it, is told, and passes by itself, however long other steps run."""

import resource
import signal

import pytest

from karr_foundation import KarrError
from tests.support.alerts import Inbox, health, inbox, problems
from tests.support.boards import make_board, put_card, ticket
from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, finish, script, shell, until_exists, wait_for
from tests.support.hubs import record_pushes
from tests.support.jobs import MINUTE, NOON, Clock, add_job
from tests.support.library import tick
from tests.support.night import GOOD
from tests.support.wire import Wire
from tests.support.workers import start_worker


def refuse(fleet, pattern):
    """Make the remote turn down each push with a ref that matches, until the returned file is deleted."""
    switch = fleet.root / "refusing"
    switch.touch()
    matches = f"grep -q '{pattern}' && [ -e {switch} ]"
    fleet.remote.hook("pre-receive", f"if {matches}; then echo x >> {switch}; echo over quota >&2; exit 1; fi")
    return switch


@pytest.fixture
def busy(fleet, a, held):
    """The worker of `a`, with a step that runs until the test ends. Its events go to `Inbox(a)`."""
    a.plan(held.step("long"), name="long")
    worker = start_worker(a, poll=1, stuck_after=4, notify=Inbox(a).command)
    held.pid()
    yield worker
    held.release()


def test_a_busy_worker_goes_on_after_all_its_pushes_were_refused_for_a_while(fleet, a, b, busy):
    box = Inbox(a)
    busy.send_signal(signal.SIGSTOP)
    b.plan(fleet.traced("due"), name="due")
    switch = refuse(fleet, ".")
    busy.send_signal(signal.SIGCONT)
    (trouble,) = wait_for(lambda: box.events("machine_trouble"))
    assert (trouble["host"], "over quota" in trouble["message"], fleet.ran()) == ("a", True, ["long"])
    switch.unlink()
    wait_for(lambda: box.events("machine_recovered") and fleet.remote.states("due") == {"due": "done"})
    assert (fleet.ran(), len(box.events("machine_trouble"))) == (["long", "due"], 1)
    wait_for(lambda: health(b) == [])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has")
def test_a_busy_worker_tells_of_a_full_disk_and_goes_on_once_there_is_room(fleet, a, b, held):
    box, unlimited = Inbox(a), resource.RLIM_INFINITY
    a.plan(held.step("long"), name="long")
    worker = start_worker(a, poll=1, stuck_after=4, notify=f"ulimit -f unlimited; {box.command}")
    held.pid()
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, unlimited))
    b.plan(fleet.traced("due"), name="due")
    wait_for(lambda: box.events("machine_trouble"))
    assert fleet.ran() == ["long"]
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: box.events("machine_recovered") and fleet.remote.states("due") == {"due": "done"})
    held.release()
    wait_for(lambda: fleet.remote.states("long") == {"long": "done"})
    assert (fleet.ran(), len(box.events("machine_trouble"))) == (["long", "due"], 1)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has")
def test_a_worker_keeps_a_result_that_not_even_its_journal_takes(fleet, a, held):
    box, unlimited = Inbox(a), resource.RLIM_INFINITY
    a.plan(held.step("x"), fleet.traced("y", needs=["x"]))
    worker = start_worker(a, poll=1, stuck_after=4, notify=f"ulimit -f unlimited; {box.command}")
    held.pid()
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, unlimited))
    held.release()
    wait_for(lambda: box.events("machine_trouble"))
    a.tick()  # Another tick of this clone must not take the step for lost.
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: fleet.remote.states()["x"] != "running")
    assert fleet.remote.states()["x"] == "done"
    wait_for(lambda: fleet.remote.states()["y"] == "done")
    assert fleet.ran() == ["x", "y"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has")
def test_work_that_a_full_disk_keeps_from_being_judged_fails_aloud_and_is_kept_for_a_retry(fleet, night, a, held):
    box, unlimited = Inbox(a), resource.RLIM_INFINITY
    agent = held.step("agent", first=GOOD)["command"]
    night.cards({})
    a.plan(ticket(worktree=True, verify="test -s card1"))
    worker = start_worker(a, poll=1, stuck_after=4, default_command=agent, notify=f"ulimit -f unlimited; {box.command}")
    held.pid()
    commit = a.git("rev-parse", "karr/card-1").strip()
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, unlimited))
    held.release()
    wait_for(lambda: box.events("machine_trouble"))
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert "could not be judged" in wait_for(lambda: box.events("step_failed"))[0]["reason"]
    wait_for(lambda: fleet.remote.states() != {"work": "running"})  # The event may come before the push.
    assert (fleet.remote.states(), night.branches(), night.branches(a)) == ({"work": "failed"}, [], ["karr/card-1"])

    a.run("retry", "work")
    wait_for(lambda: fleet.remote.states() == {"work": "done"})
    assert (night.tip(), fleet.ran()) == (commit, ["agent"])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which only Linux has")
def test_a_busy_worker_whose_renewals_keep_failing_still_tells_of_its_trouble(a, held):
    box = Inbox(a)
    a.plan(held.step("long"))
    worker = start_worker(a, poll=2, lease=2, stuck_after=4, notify=f"ulimit -f unlimited; {box.command}")
    held.pid()
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    assert wait_for(lambda: box.events("machine_trouble"))[0]["host"] == "a"
    held.release()


def test_a_long_tick_after_an_outage_tells_of_a_stuck_chain_before_it_ends(fleet, a, held):
    box, wire = inbox(a, stuck_after=2), Wire(a)
    a.plan(held.step("long"), name="long")
    a.plan(fleet.traced("x", runs_on="moon"), name="stuck")
    wire.cut()
    a.tick(code=None)
    wire.mend()
    ticking = held.start(a)
    assert wait_for(lambda: box.events("chain_stuck"))[0]["name"] == "stuck"
    assert ticking.poll() is None
    held.release()
    finish(ticking)


def test_a_remote_that_fails_for_every_other_tick_does_not_put_off_the_alert_of_a_stuck_chain(fleet, a):
    box, wire = inbox(a, stuck_after=2), Wire(a)
    a.plan(fleet.traced("x", runs_on="moon"), name="stuck")

    def fail_and_then_tick():
        wire.cut()
        a.tick(code=None)
        wire.mend()
        a.tick(code=None)
        return box.events("chain_stuck")

    assert [event["name"] for event in wait_for(fail_and_then_tick)] == ["stuck"]


def test_a_worker_that_cannot_push_tells_of_that_and_not_of_its_own_silence(fleet, a, b):
    box = Inbox(a)
    start_worker(a, poll=1, heartbeat=1, stuck_after=12, notify=box.command)
    refuse(fleet, ".")
    wait_for(lambda: box.events("machine_trouble"))
    assert ([entry["kind"] for entry in health(b)], box.kinds()) == (["machine_silent"], ["machine_trouble"])


def test_a_step_that_cannot_be_claimed_is_set_aside_and_every_clone_is_told_why(fleet, a, b, busy):
    b.configure(stuck_after=4)
    busy.send_signal(signal.SIGSTOP)
    b.plan(fleet.traced("first"), name="cursed")
    b.plan(fleet.traced("second"), name="fine")
    switch = refuse(fleet, "/cursed/")
    busy.send_signal(signal.SIGCONT)
    (event,) = wait_for(Inbox(a).events)
    assert (event["event"], event["name"], "over quota" in event["message"]) == ("chain_stuck", "cursed", True)
    wait_for(lambda: "a declines it" in str(problems(b)))
    assert "over quota" in status_by_step(b, "--name", "cursed")["first"]["reason"]
    assert fleet.ran() == ["long", "second"]
    switch.unlink()
    wait_for(lambda: "first" in fleet.ran() and health(b) == [])


def test_a_lock_that_has_outlasted_the_quick_retries_costs_one_push_for_each_later_try(fleet, a, stores):
    store = stores(a)
    store.write_chain([shell("one")])
    lock, pushes = fleet.remote.lock(HUB + "chain/step/one"), record_pushes(fleet.remote)
    counts = []
    for _ in range(2):
        with pytest.raises(KarrError, match="lock"):
            store.mark_stale("one", "a test")
        counts.append(len(pushes()))
    lock.unlink()
    store.mark_stale("one", "a test")
    assert (counts, fleet.remote.states()) == ([5, 6], {"one": "stale"})


@pytest.mark.parametrize("cause", ["lock", "over quota"])
def test_a_busy_ref_that_goes_along_with_a_refused_change_does_not_hide_the_refusal(fleet, a, stores, cause):
    store, run, tries = stores(a), "2026-01-01-000000abcdef", fleet.root / "tries"
    store.write_chain([shell("one")])
    store.hub.logs.append(run, [{"event": "ours"}], 10_000)
    another_writer = f"""unset GIT_QUARANTINE_PATH GIT_OBJECT_DIRECTORY
        before=$(git cat-file blob {HUB}log/{run}:data 2>/dev/null || echo {{}})
        blob=$(printf '%s\\n{{"event":"theirs"}}' "$before" | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\\tdata\\n' $blob | git mktree)
        git update-ref {HUB}log/{run} $(git commit-tree -m log $tree)"""
    refusal = "" if cause == "lock" else "echo over quota >&2; exit 1"
    fleet.remote.hook("pre-receive", f"grep -q step/one || exit 0\necho >> {tries}\n{another_writer}\n{refusal}")
    if cause == "lock":
        fleet.remote.lock(HUB + "chain/step/one")
    with pytest.raises(KarrError, match=cause):
        store.mark_stale("one", "a test")
    assert tries.read_text().count("\n") == (6 if cause == "lock" else 2)
    assert {"event": "ours"} in fleet.remote.log()


def test_a_result_that_is_refused_holds_up_only_its_own_chain_and_lands_later(fleet, a, b):
    lock = fleet.remote.path / HUB / "chains/first/step/one.lock"
    a.plan(fleet.traced("one", f"touch {lock}"), fleet.traced("after", needs="one"), name="first")
    a.plan(fleet.traced("two"), fleet.traced("three", needs="two"), name="second")
    for _ in range(2):
        a.tick()
    assert sorted(fleet.ran()) == ["one", "three", "two"]
    assert fleet.remote.states("second") == {"two": "done", "three": "done"}
    assert any("one.lock" in entry["message"] for entry in health(a))
    lock.unlink()
    a.tick()
    assert (fleet.remote.states("first"), health(a)) == ({"one": "done", "after": "done"}, [])
    assert len(fleet.ran()) == 4


def test_a_failure_is_told_before_the_remote_takes_its_result_and_not_again_after(fleet, a, held):
    box = Inbox(a)
    a.plan(held.step("x", first="trap 'exit 1' EXIT"))
    start_worker(a, poll=1, notify=box.command)
    held.pid()
    switch = refuse(fleet, "/step/x")
    held.release()
    wait_for(lambda: box.events("step_failed"))
    assert fleet.remote.states() == {"x": "running"}
    switch.unlink()
    wait_for(lambda: fleet.remote.states() == {"x": "failed"})
    a.plan(shell("later"), name="later")
    wait_for(lambda: box.events("chain_done"))
    assert (len(box.events("step_failed")), fleet.ran()) == (1, ["x"])


@pytest.mark.parametrize("refs", ["/log/", "/machines/"])
def test_a_worker_whose_log_or_record_is_refused_still_runs_steps(fleet, a, b, refs):
    start_worker(a, poll=1, heartbeat=2)
    switch = refuse(fleet, refs)
    switch.unlink()
    b.plan(fleet.traced("one", f"touch {switch}; sleep 2"), fleet.traced("two", needs="one"))
    wait_for(lambda: fleet.remote.states() == {"one": "done", "two": "done"} and switch.read_text())
    assert fleet.ran() == ["one", "two"]


def test_a_board_whose_remote_hangs_holds_up_only_the_work_that_needs_it(fleet, a, b):
    put_card(make_board(fleet.bare("app.git"), cards=[]), 1)
    app, answers = fleet.clone("app", fleet.root / "app.git"), fleet.root / "answers"
    hanging = script(fleet.root / "upload", f'{until_exists(answers)}; exec git upload-pack "$@"')
    app.git("config", "remote.origin.uploadpack", hanging)
    a.plan(fleet.traced("checked", repo=str(app.path), precheck="board_actionable == yes"), name="checked")
    add_job(a, {"id": "card", "for_each": {"cards": [str(app.path)]}}, name="cards", schedule="* * * * * *")
    add_job(a, fleet.traced("often"), name="often", schedule="* * * * * *")
    a.env["KARR_TRANSPORT_TIMEOUT"] = "0"
    start_worker(a, poll=1)
    wait_for(lambda: fleet.ran().count("often") >= 2)
    wait_for(lambda: "app.git has not answered" in status_by_step(b, "--name", "checked")["checked"]["reason"])
    assert "checked" not in fleet.ran()
    answers.touch()
    wait_for(lambda: "checked" in fleet.ran() and fleet.remote.states("cards"))


def test_a_queued_start_whose_board_hangs_waits_and_ends_no_running_step(fleet, a, held):
    put_card(make_board(fleet.bare("app.git"), cards=[]), 1)
    app, answers = fleet.clone("app", fleet.root / "app.git"), fleet.root / "answers"
    add_job(a, {"id": "card", "for_each": {"cards": [str(app.path)]}}, name="cards")
    call(a, "pause", "--name", "cards")
    call(a, "job", "start", "cards", "--queue")
    hanging = script(fleet.root / "upload", f'{until_exists(answers)}; exec git upload-pack "$@"')
    app.git("config", "remote.origin.uploadpack", hanging)
    a.plan(held.step("long"), name="long")
    a.env["KARR_TRANSPORT_TIMEOUT"] = "0"
    start_worker(a, poll=1)
    held.pid()
    call(a, "resume", "--name", "cards")
    a.plan(fleet.traced("beside"), name="beside")
    wait_for(lambda: "beside" in fleet.ran() or fleet.remote.states("long") != {"long": "running"})
    assert (fleet.remote.states("long"), fleet.remote.states("cards")) == ({"long": "running"}, {})
    answers.touch()
    held.release()
    wait_for(lambda: fleet.remote.states("cards") and fleet.remote.states("long") == {"long": "done"})


def test_ticks_from_cron_tell_of_an_outage_after_five_minutes_once_and_then_of_its_end(fleet, a, monkeypatch):
    box, clock = inbox(a), Clock(monkeypatch)
    a.plan(shell("work"))
    fleet.remote.path.rename(gone := fleet.root / "gone.git")
    for minutes, heard in ((0, 0), (4, 0), (6, 1), (60, 1)):
        clock.set(NOON + minutes * MINUTE)
        with pytest.raises(Exception, match=r"remote\.git"):
            tick(a)
        assert box.kinds() == ["machine_trouble"] * heard
    gone.rename(fleet.root / "remote.git")
    for _ in range(2):
        tick(a)
    assert box.kinds() == ["machine_trouble", "machine_recovered"]
    assert "works again, after 1h" in box.events()[1]["message"]


def test_exec_reports_a_machine_that_dies_as_lost_and_clears_its_chain(fleet, a, b, held):
    worker = start_worker(a, poll=1, lease=4)
    running = b.start("exec", "--on", "a", "--timeout", "15s", "--", held.step("x")["command"])
    held.pid()
    worker.kill()
    held.release()
    done = finish(running, code=3)
    assert "lost: a has been silent" in done.stdout + done.stderr
    assert (call_json(b, "list"), health(b)) == ([], [])

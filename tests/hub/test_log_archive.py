"""The hub keeps few log refs, and the logs that have left it stay readable for as long as they are retained."""

import json
import random
import re
import time

import pytest

from karr_foundation.errors import RemoteError
from karr_foundation.execution.context import MachineContext
from karr_foundation.execution.upkeep import retention
from karr_foundation.hub.log_pruning import STAYING, HubLog, due_to_move
from karr_foundation.hub.runlog import RunWriter
from karr_foundation.machine import config
from karr_foundation.model.log_entry import LogEntry
from tests.support.alerts import health
from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json, run_in_shell
from tests.support.fleet import HUB, ROOT, Machine, finish, shell, until_exists, wait_for
from tests.support.hubs import before_push, calls_of, git_calls, program_on, record_pushes
from tests.support.jobs import stamp
from tests.support.library import tick
from tests.support.wire import Wire
from tests.support.workers import start_worker

LOG, EXTRA = HUB + "log/", "refs/karr-extra/"
FEW = 2 * STAYING + 2
REFUSE_EXTRA = f"! grep -q {EXTRA} || {{ echo not there >&2; exit 1; }}"


def log_runs(store, numbers, days_ago=0):
    """Publish a finished run for each number, and return their names."""
    day = stamp(time.time() - (days_ago + 1) * 86400)[:10]
    runs = [f"{day}-{number:06d}" for number in numbers]
    store.hub.reload()
    for run in runs:
        store.hub.logs.append(run, entries_of(run), 8192)
    store.sync()
    return runs


def entries_of(run):
    return [{"event": "start", "host": run}, {"event": "end"}]


def upkeep(store, **keep):
    """Prune as a tick does."""
    store.hub.pull()
    return store.hub.logs.prune(by_clock=False, **keep)


def readable(store):
    store.sync()
    return {run: store.run_entries(run) for run in store.run_ids()}


def whole(runs):
    return {run: entries_of(run) for run in runs}


def test_only_segments_that_no_writer_needs_are_moved_and_only_when_there_are_many():
    def logs(name, count, **fields):
        return [HubLog([f"{name}{n}"], **fields) for n in range(count)]

    now, ended = 10**6, {"has_ended": True, "written": 0}
    assert due_to_move(logs("e", 2 * STAYING, **ended), now) == []
    assert due_to_move(logs("e", 2 * STAYING + 1, **ended), now) == [f"e{n}" for n in range(1, STAYING + 1)]
    assert due_to_move(logs("live", 200, has_ended=False, written=now - 3600), now) == []
    long = HubLog([f"s{n}" for n in range(100)], has_ended=False, written=0)
    assert due_to_move([*logs("e", 1, **ended), long], now) == long.segments[1 : -2 - STAYING]
    crashed = logs("c", 100, has_ended=False, written=0)
    assert due_to_move(crashed, now) == [f"c{n}" for n in range(1, 100 - 2 * STAYING)]


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_tick_moves_old_logs_and_only_a_reader_of_logs_fetches_them(fleet, a, b, stores, protocol):
    a.git("config", "--global", "protocol.version", protocol)
    runs = log_runs(stores(a), range(60))
    a.plan(shell("x"))
    tick(a)
    assert len(fleet.remote.refs(LOG)) == STAYING + 2 and len(fleet.remote.refs(EXTRA + "log/")) == 1
    tick(b)
    call(b, "status")
    assert len(call_json(b, "runs", "--no-sync")) == STAYING + 1 and not b.refs(EXTRA)
    assert [run["run"] for run in call_json(b, "runs")][:-1] == runs
    assert call_json(b, "log", runs[5], "--no-sync") == entries_of(runs[5])
    assert readable(stores(fleet.clone("c"))).items() > whole(runs).items()
    fleet.remote.git("fsck", "--strict")


def test_reading_many_runs_fetches_once_and_an_outage_leaves_this_clones_copy(fleet, a, b, stores, tmp_path):
    runs = log_runs(store := stores(a), range(40))
    upkeep(store)
    with git_calls(tmp_path) as calls:
        assert readable(stores(b)) == whole(runs)
    assert sum(EXTRA in " ".join(arguments) for arguments in calls_of(calls, "fetch")) == 1
    Wire(b).cut()
    assert stores(b).run_ids() == runs
    assert "older run logs may be missing" in stores.warnings[0]


def test_machines_that_take_turns_keep_the_refs_few_and_exactly_the_retained_runs(fleet, a, b, stores):
    dice, machines, runs, seen = random.Random(7), [stores(a), stores(b)], [], set()
    while len(runs) < 330:
        runs += log_runs(store := dice.choice(machines), range(len(runs), len(runs) + dice.randint(5, 25)))
        upkeep(store, keep_runs=100)
        archive = fleet.remote.refs(EXTRA)
        seen |= archive.keys()
        assert len(fleet.remote.refs(LOG)) <= FEW and len(archive) <= 2
        found = readable(dice.choice(machines))
        assert whole(runs[-100:]).items() <= found.items() and len(found) < 100 + STAYING
    stored = fleet.remote.git("log", "--format=", "--name-only", "--diff-filter=A", f"--glob={EXTRA}*").split()
    assert len(seen) > 2 and runs[50] not in stored
    call(a, "prune", "--keep-runs", 40)
    assert readable(machines[1]) == whole(runs[-40:])
    assert call_json(b, "prune", "--keep-runs", 3)["runs"] == runs[-40:-3]
    assert (readable(machines[0]), fleet.remote.refs(EXTRA), stores.warnings) == (whole(runs[-3:]), {}, [])


def test_archived_runs_expire_by_age_in_a_hub_that_has_gone_quiet(fleet, a, stores, monkeypatch):
    store = stores(a)
    old, young = log_runs(store, range(5), days_ago=20), log_runs(store, range(40))
    assert upkeep(store) == [] and list(readable(store)) == old + young
    let_time_pass(monkeypatch, 14)
    assert upkeep(store) == old and readable(store) == whole(young)


def test_a_long_backlog_moves_in_parts_or_at_once_with_prune(solo, stores):
    runs = log_runs(store := stores(solo), range(480))
    upkeep(store)
    assert FEW < len(solo.refs(LOG)) < 480
    call(solo, "prune")
    assert len(solo.refs(LOG)) <= FEW and readable(store) == whole(runs)


def test_the_archive_of_a_lone_hub_follows_it_to_its_first_remote(fleet, solo, b, stores):
    runs = log_runs(store := stores(solo), range(40))
    upkeep(store)
    solo.git("remote", "add", "origin", fleet.remote.path)
    solo.plan(shell("x"))
    tick(solo)
    assert readable(stores(b)).items() > whole(runs).items()


def test_a_run_that_never_ends_keeps_few_refs_and_its_order(fleet, a, b, stores):
    hub, other, count = stores(a).hub, stores(b), 0
    writer = RunWriter(hub.refs, host="a")
    for size in (400, 60, 1, 200, 200, 1):
        entries = [LogEntry(event="step", ts="t", step=str(count + n), detail="x" * 900) for n in range(size)]
        hub.decide(lambda entries=entries: hub.refs.publish(writer.writes(entries)))
        count += size
        upkeep(other)
        assert len(fleet.remote.refs(LOG)) <= FEW + 2
    assert [entry.get("step") for entry in other.run_entries(writer.run)] == [None, *map(str, range(count))]


def test_two_machines_that_move_the_same_logs_store_them_once(fleet, a, b, stores):
    runs = log_runs(stores(a), range(50))
    call(b, "sync")
    before_push(a, program_on(b, "prune"))
    upkeep(store := stores(a))
    assert fleet.remote.git("rev-list", "--count", f"--glob={EXTRA}*") == "1\n"
    assert (readable(store), stores.warnings, len(fleet.remote.refs(LOG))) == (whole(runs), [], STAYING + 2)


def test_a_line_that_is_added_during_a_move_or_after_it_is_kept(fleet, a, b, stores):
    runs = log_runs(stores(a), range(50))
    late = {"event": "late", "ts": "t"}
    (other := stores(b, auto_prune=False)).sync()
    other.log_run(runs[3], **late)
    before_push(a, program_on(b, "sync"))
    upkeep(store := stores(a))
    other.sync()
    other.log_run(runs[4], **late)
    other.sync()
    expected = whole(runs) | {run: [*entries_of(run), late] for run in runs[3:5]}
    assert readable(store) == expected
    expected |= whole(log_runs(store, range(50, 90)))
    upkeep(store)
    assert (readable(other), stores.warnings) == (expected, [])


def test_an_unpublished_line_outlives_the_move_or_deletion_of_its_segment_and_revives_no_other(fleet, a, b, stores):
    runs, late = log_runs(stores(a), range(50)), {"event": "late", "ts": "t"}
    (other := stores(b, auto_prune=False)).sync()
    for run in (runs[3], runs[-1]):
        other.hub.logs.append(run, [late], 8192)
    upkeep(store := stores(a))
    assert LOG + runs[3] not in fleet.remote.refs()
    fleet.remote.git("update-ref", "-d", LOG + runs[-1])
    other.sync()
    expected = whole(runs) | {runs[3]: [*entries_of(runs[3]), late], runs[-1]: [late]}
    assert (readable(store), stores.warnings) == (expected, [])


def test_a_move_that_was_cut_off_half_way_is_finished_later(fleet, a, stores):
    runs = log_runs(store := stores(a), range(50))
    hook = fleet.remote.hook("pre-receive", f"! grep -q {LOG}")
    with pytest.raises(RemoteError):
        upkeep(store)
    archive = fleet.remote.refs(EXTRA)
    assert archive and readable(store) == whole(runs)
    hook.unlink()
    upkeep(store)
    assert (fleet.remote.refs(EXTRA), len(fleet.remote.refs(LOG))) == (archive, STAYING + 2)


@pytest.mark.parametrize("hidden", [False, True])
def test_without_the_right_to_archive_work_goes_on_logs_stay_and_the_cause_is_told(fleet, a, stores, hidden):
    runs = log_runs(store := stores(a), range(50))
    store.hub.check_extra_refs()
    if hidden:
        fleet.remote.git("config", "uploadpack.hideRefs", EXTRA)
    else:
        fleet.remote.hook("pre-receive", REFUSE_EXTRA)
    cause = "hides" if hidden else "not there"
    with pytest.raises(RemoteError, match=cause):
        store.hub.check_extra_refs()
    a.plan(shell("x"))
    assert (tick(a).warnings, a.states()) == ("", {"x": "done"})
    assert len(fleet.remote.refs(LOG)) == 51
    pushes = record_pushes(fleet.remote)
    pruned = retention.prune(MachineContext(store.hub, config.load(None), None), retention.Retention(runs=50))
    assert pruned.runs == runs[:1] and cause in pruned.trouble
    assert pushes() == [["log/" + runs[0]]]  # The archive is not asked again so soon.
    fleet.remote.git("config", "uploadpack.hideRefs", "refs/none")
    assert call(a, "prune").stderr == "" and store.hub.logs.trouble() is None
    assert len(fleet.remote.refs(LOG)) <= FEW and readable(store).items() > whole(runs[1:]).items()


def test_health_notes_a_refused_archive_until_a_move_works(fleet, a, stores):
    log_runs(stores(a), range(50))
    a.plan(shell("x"))
    hook = fleet.remote.hook("pre-receive", REFUSE_EXTRA)
    tick(a)
    [note] = health(a)
    assert (note["severity"], note["kind"], a.states()) == ("note", "machine_trouble", {"x": "done"})
    assert EXTRA in note["message"] and "not there" in note["message"]
    hook.unlink()
    call(a, "prune")
    assert health(a) == []


def test_a_worker_that_may_not_archive_says_so_to_every_clone_once(fleet, a, b, stores):
    log_runs(stores(a), range(50))
    a.plan(shell("x"))
    fleet.remote.hook("pre-receive", REFUSE_EXTRA)
    tick(a)
    start_worker(a, poll=1)
    [note] = wait_for(lambda: health(b))
    assert (note["severity"], note["host"]) == ("note", "a") and EXTRA in note["message"]
    assert health(a) == [note]


def test_doctor_probes_the_archives_namespace_and_only_warns_of_a_refusal(fleet, a):
    def verdicts():
        return [(one["status"], one["detail"]) for one in call_json(a, "doctor")["checks"] if EXTRA in one["detail"]]

    assert [status for status, _ in verdicts()] == ["ok"] and not fleet.remote.refs("refs/")
    fleet.remote.hook("pre-receive", REFUSE_EXTRA)
    [(status, detail)] = verdicts()
    assert status == "warn" and "could not create a ref" in detail and "not there" in detail


def test_the_manuals_way_to_move_a_hub_takes_the_archive_along_from_a_clone_that_never_had_it(fleet, a, b, stores):
    runs, new = log_runs(store := stores(a), range(60)), fleet.bare("new.git")
    upkeep(store)
    [lines] = re.findall(r"```sh\n([^`]*NEW_URL[^`]*)```", (ROOT / "docs/fleet.md").read_text())
    run_in_shell(b, "set -e\n" + lines.replace("NEW_URL", str(new.path)))
    a.git("remote", "set-url", "origin", new.path)
    for machine in (a, fleet.clone("c", new.path)):
        assert readable(stores(machine)) == whole(runs)


def test_an_archived_log_can_be_purged_from_a_clone_that_has_read_it(fleet, a, b, stores):
    runs = log_runs(store := stores(a), range(60))
    upkeep(store)

    def b_has_it():
        call(b, "sync")
        call(b, "runs")
        b.git("gc", "--quiet", "--prune=now")
        return f'"host":"{runs[5]}"' in b.git("cat-file", "--batch-all-objects", "--batch")

    assert b_has_it()
    call(a, "prune", "--keep-runs", 1)
    assert not b_has_it()


def test_a_damaged_batch_is_named_and_passed_over(fleet, a, stores):
    fleet.remote.write(EXTRA + "log/000001", "[]")
    runs = log_runs(store := stores(a), range(40))
    upkeep(store)
    assert readable(store) == whole(runs) and "unreadable batch" in stores.warnings[0]


@pytest.mark.parametrize("earlier", [3, 60])
def test_a_mirror_clone_whose_logs_have_all_moved_since_revives_no_cleared_chain(fleet, a, stores, earlier):
    log_runs(store := stores(a), range(earlier))
    upkeep(store)
    a.plan(fleet.traced("x"), name="once")
    fleet.remote.git("clone", "--quiet", "--mirror", ".", fleet.root / "copy")
    call(a, "clear", "--name", "once")
    log_runs(store, range(100, 200))
    upkeep(store, keep_runs=500 if earlier == 3 else 50)
    tick(Machine(fleet, fleet.root / "copy"))
    assert fleet.ran() == [] and not fleet.remote.refs(HUB + "chains/")


def test_release_0_2_goes_on_writing_its_log_while_that_is_moved(fleet, a, b, stores, released_0_2):
    old, gate = released_0_2.on(b), fleet.root / "gate"
    ids = [f"s{n}-{'x' * 150}" for n in range(60)]
    old.plan(*(shell(id) for id in ids), fleet.traced("wait", until_exists(gate), needs=ids))
    ticking = old.start("chain")
    wait_for(fleet.ran)
    [run] = readable(store := stores(a))
    later = [f"2999-01-01-{number:06d}" for number in range(40)]
    for name in later:
        store.hub.logs.append(name, entries_of(name), 8192)
    store.sync()
    assert LOG + run + "+000001" in fleet.remote.refs()
    upkeep(store)
    assert LOG + run + "+000001" not in fleet.remote.refs()
    gate.touch()
    assert "warning" not in finish(ticking).stderr
    events = [entry.get("state", entry["event"]) for entry in readable(store)[run]]
    assert events == ["start", *["running", "done"] * 61, "end"]
    assert json.loads(old.run("runs", "--json").stdout)[-1]["run"] == later[-1]
    old.run("prune")
    assert list(readable(store)) == [run, *later]

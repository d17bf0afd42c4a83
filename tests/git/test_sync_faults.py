"""A remote that is gone, silent, locked or unwilling."""

import json
import os
import socket
import threading

import pytest

from karr_foundation import Git, KarrError, Questions
from tests.support.fleet import HUB, alive, script, shell, wait_for
from tests.support.hubs import STEP, calls_of, git_calls, lock_before_push, lose_reply
from tests.support.library import tick


def test_without_its_remote_a_machine_runs_nothing_and_decides_nothing(fleet, a, stores):
    a.plan(fleet.traced(1))
    store = stores(a)
    box = Questions(store.hub)
    box.ask("Go?")
    before = a.refs("refs/")
    fleet.remote.path.rename(fleet.root / "away")
    for command in ("chain", "pause"):
        assert "cannot fetch from" in a.run(command, code=1).stderr
    for decision in (lambda: a.plan(shell(2)), lambda: box.ask("Now?"), lambda: box.answer(1, "y"), store.clear_chain):
        with pytest.raises(KarrError, match="cannot fetch from"):
            decision()
    assert (fleet.ran(), a.refs("refs/")) == ([], before)


@pytest.mark.parametrize("hook", ["pre-receive", "update"])
def test_a_hook_that_refuses_gets_one_try_and_the_claim_stays_pending(fleet, a, tmp_path, hook):
    a.plan(fleet.traced(1), fleet.traced(2))
    before = a.refs()
    refusing = fleet.remote.hook(hook, "echo closed for stocktaking >&2; exit 1")
    with git_calls(tmp_path) as calls:
        assert "closed for stocktaking" in tick(a).warnings
        with pytest.raises(KarrError, match="closed for stocktaking"):
            a.plan(shell(3))
    probes = [HUB + "probe/" in push[-1] for push in calls_of(calls, "push")]
    # The claim, the claim without its log, a probe, the plan, and the plan without its entry in the audit.
    assert probes == [False, False, True, False, False]
    assert (fleet.ran(), a.refs(), fleet.remote.refs()) == ([], before, before)
    refusing.unlink()
    tick(a)
    assert [(step["state"], step["attempts"]) for step in fleet.remote.steps().values()] == [("done", 1)] * 2


def test_a_refusal_does_not_hide_why_the_pull_after_it_failed(fleet, a):
    fleet.remote.hook("pre-receive", f"git config --file {a.path}/.git/config protocol.file.allow never; exit 1")
    with pytest.raises(KarrError, match="refused the push .* and then cannot fetch .*not allowed"):
        a.plan(shell(1))


def test_a_full_disk_is_named_when_git_fails(fleet, solo, monkeypatch):
    solo.write(STEP + "1/in-the-way", "")
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((512, 512, 9, 0, 0, 9, 9, 9, 0, 255)))
    with pytest.raises(KarrError, match=f"no space is left in {solo.path}; "):
        solo.plan(shell(1))


def test_a_server_without_atomic_pushes_is_refused(fleet, a):
    a.plan(fleet.traced(1))
    fleet.remote.git("config", "receive.advertiseAtomic", "false")
    assert "does not take atomic pushes" in tick(a).warnings
    assert (fleet.ran(), fleet.remote.states()) == ([], {"1": "pending"})


def test_a_claim_whose_reply_is_lost_is_found_and_run(fleet, a):
    a.plan(fleet.traced(1))
    lose_reply(fleet.remote)
    assert tick(a).warnings == ""
    assert (fleet.root / "remote.git.lost").exists()
    assert (fleet.ran(), fleet.remote.states()) == (["1"], {"1": "done"})


def test_a_lost_reply_to_a_result_and_the_next_claim_is_no_conflict(fleet, a):
    lose_reply(fleet.remote)
    (fleet.root / "remote.git.lost").mkdir()
    a.plan(fleet.traced(1, f"rmdir {fleet.root}/remote.git.lost"), fleet.traced(2, needs=[1]))
    assert tick(a).warnings == ""
    assert (fleet.ran(), fleet.remote.states()) == (["1", "2"], {"1": "done", "2": "done"})
    assert [entry["state"] for entry in fleet.remote.log() if "state" in entry] == ["running", "done"] * 2


def test_a_question_whose_reply_is_lost_is_asked_once(fleet, a, stores):
    lose_reply(fleet.remote)
    assert Questions(stores(a).hub).ask("Go?") == 1
    assert set(a.refs()) == set(fleet.remote.refs()) == {HUB + "questions/1/ask", HUB + "meta/last-question"}


def test_a_claim_that_lands_after_it_was_given_up_returns_to_pending_uncounted(fleet, a):
    a.plan(fleet.traced(1))
    # The push goes to a copy of the remote and its reply is lost; the refs reach the real one later.
    fleet.remote.git("clone", "--quiet", "--mirror", ".", "../slow.git")
    slow = fleet.bare("slow.git")
    lose_reply(slow)
    a.git("config", "remote.origin.receivepack", script(fleet.root / "detour", f"exec git receive-pack {slow.path}"))
    assert "if the push did arrive" in tick(a).warnings
    assert (fleet.ran(), a.states()) == ([], {"1": "pending"})
    a.git("config", "--unset", "remote.origin.receivepack")
    fleet.remote.git("fetch", "--quiet", slow.path, f"+{HUB}*:{HUB}*")
    assert fleet.remote.states() == {"1": "running"}
    tick(a)
    step = fleet.remote.steps()["1"]
    assert (fleet.ran(), step["state"], step["attempts"]) == (["1"], "done", 1)


def test_ssh_that_prompts_or_hangs_is_ended_and_the_users_command_is_used(fleet, monkeypatch):
    pid = fleet.root / "pid"
    ssh = script(fleet.root / "my-ssh", f"echo $$ > {pid}; read password </dev/tty; trap '' TERM; exec sleep 120")
    machine = fleet.clone("m", "ssh://127.0.0.1/hub.git")
    machine.git("config", "core.sshCommand", ssh)
    machine.git("config", "ssh.variant", "ssh")
    assert "KARR_TRANSPORT_TIMEOUT is 2 s" in machine.tick(code=1, env={"KARR_TRANSPORT_TIMEOUT": "2"}).stderr
    wait_for(lambda: not alive(int(pid.read_text())))
    monkeypatch.setenv("KARR_TRANSPORT_TIMEOUT", "soon")
    with pytest.raises(KarrError, match="KARR_TRANSPORT_TIMEOUT is 'soon'"):
        machine.plan(shell(1))


def test_a_password_in_the_url_reaches_no_message_and_no_command_line(fleet, tmp_path):
    ssh = script(fleet.root / "my-ssh", 'echo "$*: Permission denied" >&2; exit 255')
    with socket.socket() as unheard, git_calls(tmp_path) as calls:
        unheard.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unheard.getsockname()[1]}/hub.git"
        for number, start in enumerate(
            ["http://me:s3cret", "http://s3cret", "ssh://me:s3cret%21", "http://me:a@s3cret"]
        ):
            machine = fleet.clone(f"m{number}", f"{start}@{place}")
            machine.git("config", "core.sshCommand", ssh)
            with pytest.raises(KarrError, match="cannot fetch from .*127.0.0.1") as raised:
                machine.plan(shell(1))
            assert "s3cret" not in str(raised.value)
    assert "s3cret" not in str(calls_of(calls, "fetch"))


def test_a_stale_lock_on_the_remote_is_named_and_left_and_other_steps_run(fleet, a):
    a.plan(fleet.traced(1), fleet.traced(2))
    lock = fleet.remote.lock(f"{STEP}1")
    warnings = tick(a).warnings
    assert str(lock.relative_to(fleet.remote.path)) in warnings
    assert "race" not in warnings
    assert fleet.remote.states() == {"1": "pending", "2": "done" if lock.name == "1.lock" else "pending"}
    lock.unlink()
    tick(a)
    assert sorted(fleet.ran()) == ["1", "2"]


def test_a_stale_lock_here_is_named_and_left_and_the_claim_is_not_stranded(fleet, a):
    a.plan(fleet.traced(1))
    lock = lock_before_push(a, f"{STEP}1")
    warnings = tick(a).warnings
    assert str(lock.relative_to(a.path / ".git")) in warnings
    assert "race" not in warnings
    assert fleet.ran() == []
    lock.unlink()
    tick(a)
    assert (fleet.ran(), fleet.remote.steps()["1"]["attempts"]) == (["1"], 1)


def test_a_lock_that_goes_away_is_waited_out(fleet, a):
    a.plan(fleet.traced(1))
    lock = fleet.remote.lock(f"{STEP}1")
    a.git("config", "remote.origin.receivepack", f'serve() {{ git receive-pack "$@"; rm -f {lock}; }}; serve')
    assert tick(a).warnings == ""
    assert fleet.ran() == ["1"]


def test_gc_on_both_sides_during_a_tick_loses_nothing(fleet, a):
    fleet.remote.git("config", "maintenance.strategy", "gc")  # See "Upkeep" in docs/fleet.md.
    # Some steps wait for gc, so that it surely runs under the open plumbing; the others leave it running.
    gc = f"(git gc --quiet; git -C {fleet.remote.path} gc --quiet; echo >> {fleet.root}/collected) >/dev/null 2>&1"
    a.plan(*(fleet.traced(n, {1: gc, 3: gc + " &"}.get(n, ""), needs=[n - 1] if n else []) for n in range(8)))
    assert tick(a).warnings == ""
    wait_for(lambda: len((fleet.root / "collected").read_text()) == 2)
    assert fleet.ran() == list("01234567")
    assert [entry["state"] for entry in fleet.remote.log() if "state" in entry] == ["running", "done"] * 8
    assert a.refs() == fleet.remote.refs()
    for repository in (a, fleet.remote):
        repository.git("fsck", "--strict")


@pytest.mark.parametrize("command", [("run", "-"), ("prune",)])
def test_upkeep_packs_but_never_beside_gits_own_maintenance(solo, command):
    solo.git("config", "gc.autoPackLimit", "2")
    solo.git("config", "gc.autoDetach", "false")
    for number in range(3):
        solo.write(f"refs/other/{number}", str(number))
        solo.git("repack", "--quiet")
    packs = list(solo.path.glob(".git/objects/pack/*.pack"))
    chain = json.dumps({"steps": [shell(1)]})
    lock = solo.path / ".git/objects/maintenance.lock"
    lock.touch()
    solo.run(*command, stdin=chain)
    assert [pack.exists() for pack in packs] == [True] * 3
    lock.unlink()
    solo.run(*command, stdin=chain)
    assert [pack.exists() for pack in packs] == [False] * 3


def test_a_second_process_waits_for_the_clones_lock_and_then_sees_the_first(solo, stores):
    refs, seen = stores(solo).hub.refs, []
    with Git(solo.path) as git:
        other = type(refs)(git, pytest.fail)
        waiter = threading.Thread(target=other.decide, args=[lambda: seen.append(other.read("x"))])
        with refs.locked():
            git.hurry(0)
            with pytest.raises(KarrError, match="has held .*hub.lock"), other.locked():
                pass
            git.patience.restore()
            waiter.start()
            refs.record({"x": b"first"})
        waiter.join()
    assert seen == [b"first"]


def test_a_stale_lock_on_one_step_holds_up_no_other_in_its_push(fleet, a):
    a.plan(*map(fleet.traced, "123"))
    lock = fleet.remote.lock(STEP + "1")
    assert lock.name in a.tick("--jobs", 3).stderr
    assert sorted(fleet.ran()) == ([] if "reftable" in str(lock) else ["2", "3"])

"""Uploads cost little, hold up nothing, are made up after any failure, and stay within their limits."""

import json
import os
import shutil
import signal
import time

import pytest

from tests.support.clocks import shift_clocks
from tests.support.command_line import call, call_json
from tests.support.fleet import finish, shell, until_exists, wait_for
from tests.support.library import tick
from tests.support.shared_output import OUTPUT, Meter, full, named, noise, on_uploads, printed, reachable, stored_in
from tests.support.workers import start_worker

DAY = 86400


@pytest.fixture
def web(fleet):
    return named(fleet, "web")


@pytest.fixture
def laptop(fleet):
    return named(fleet, "laptop")


def run(machine, name, seed, size=30_000):
    """Run a chain whose step `x` prints noise, and return that."""
    content, command = noise(machine.fleet, seed, size)
    machine.plan(full("x", command), name=name)
    tick(machine)
    return content


def notes(machine):
    return " ".join(finding["message"] for finding in call_json(machine, "health", code=None))


def test_little_output_costs_no_further_push_even_over_several_attempts(fleet):
    counts = []
    for number, sharing in enumerate([False, "full"]):
        machine = fleet.clone(f"m{number}", fleet.bare(f"{number}.git").path)
        machine.configure(share_every="1h")
        machine.plan(shell("x", "seq 1800; [ $KARR_ATTEMPT = 2 ]", retries=1, share_output=sharing))
        meter = Meter(machine)
        for _ in range(2):
            tick(machine)
        counts.append((len(meter.pushes()), machine.states(), meter.uploaded()))
    assert counts[0] == counts[1] and counts[0][1:] == ({"x": "done"}, 0)


def test_running_steps_share_their_pushes_and_each_byte_goes_up_at_most_twice(fleet, laptop):
    web, rounds, size = named(fleet, "web", share_every=1), 3, 100_000
    parts = {id: [noise(fleet, f"{id}{n}", size) for n in range(rounds)] for id in "pq"}
    texts = {
        id: [f"{text}; {until_exists(fleet.root / str(n))}" for n, (_, text) in enumerate(parts[id])] for id in "pq"
    }
    web.plan(*(full(id, "; ".join(texts[id])) for id in "pq"))
    meter, ticking = Meter(web), web.start("chain", "--jobs", 2)
    for number in range(rounds):
        wait_for(lambda n=number: all(parts[id][n][0] in reachable(fleet.remote) for id in "pq"))
        (fleet.root / str(number)).touch()
    finish(ticking)
    assert all(printed(laptop, id) == b"".join(content for content, _ in parts[id]) for id in "pq")
    assert meter.uploaded() < 2.02 * 2 * rounds * size
    assert any(
        len(sent) > 2 * size for sent in meter.pushes(OUTPUT + "web/live") if OUTPUT.encode() + b"web/1" not in sent
    )


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_killed_worker_leaves_its_output_up_to_the_last_upload_and_its_next_tick_adds_the_rest(
    fleet, web, laptop, protocol
):
    laptop.git("config", "protocol.version", protocol)
    worker, gates = start_worker(web, poll=0.2, share_every=0.2), [until_exists(fleet.root / n) for n in "12"]
    laptop.plan(full("x", f"echo uploaded; {gates[0]}; echo only here; {gates[1]}"))
    wait_for(lambda: printed(laptop, "x", code=None) == b"uploaded\n")
    hook = on_uploads(fleet, "exit 1")
    (fleet.root / "1").touch()
    wait_for(lambda: b"only here" in printed(web, "x", "--no-sync"))
    worker.kill()
    worker.wait()
    assert printed(laptop, "x") == b"uploaded\n"
    tick(web)
    shown = call(laptop, "output", "x")
    assert (laptop.states(), shown.stdout) == ({"x": "failed"}, "uploaded\n") and "has left no result" in shown.stderr
    hook.unlink()
    call(web, "sync")
    shown = call(laptop, "output", "x")
    assert (shown.stdout, shown.stderr) == ("uploaded\nonly here\n", "")


def test_live_output_stays_readable_while_a_killed_step_still_counts_as_running(web, laptop):
    worker = start_worker(web, poll=0.2, share_every=0.2)
    laptop.plan(full("x", f"echo uploaded; {until_exists('never')}"))
    wait_for(lambda: printed(laptop, "x", code=None) == b"uploaded\n")
    worker.kill()
    worker.wait()
    call(web, "sync")
    assert (printed(laptop, "x"), laptop.states()) == (b"uploaded\n", {"x": "running"})
    tick(web)  # This ends the command.


def test_the_output_of_an_attempt_that_was_taken_away_is_still_uploaded(fleet, web, laptop):
    start_worker(web, poll=0.2, share_every="1h")
    laptop.plan(full("x", f"echo try $KARR_ATTEMPT; [ $KARR_ATTEMPT = 2 ] || {{ {until_exists('never')}; }}"))
    wait_for(lambda: printed(web, "x", "--no-sync", code=None))
    call(laptop, "retry", "x", "--force")
    wait_for(lambda: printed(laptop, "x", "--attempt", 1, code=None) == b"try 1\n")
    wait_for(lambda: fleet.remote.states() == {"x": "done"})
    assert "has had 2 attempts" in call(laptop, "output", "x", "--attempt", 3, code=1).stderr


def test_an_upload_that_hangs_delays_no_result_and_costs_no_lease(fleet, web, laptop, held):
    hanging, go = fleet.root / "hanging", fleet.root / "go"
    on_uploads(fleet, f"touch {hanging}; {until_exists(go)}")
    start_worker(web, poll=0.2, lease=6)
    content, command = noise(fleet, 1, 30_000)
    laptop.plan(full("x", command), held.step("long", needs="x", rerun_if_lost=True), shell("last", needs="long"))
    wait_for(hanging.exists)
    wait_for(lambda: fleet.remote.steps()["long"].get("claim", {}).get("beat", 0) >= 4)
    held.release()
    wait_for(lambda: set(fleet.remote.states().values()) == {"done"})
    assert fleet.remote.steps()["long"]["attempts"] == 1 and not fleet.remote.refs(OUTPUT)
    go.touch()
    wait_for(lambda: printed(laptop, "x") == content)


def test_a_signal_ends_a_tick_that_only_waits_for_its_upload_and_the_next_makes_that_up(fleet, web, laptop):
    hook, (content, command) = on_uploads(fleet, until_exists("never")), noise(fleet, 1, 30_000)
    web.plan(full("x", command))
    ticking = web.start("chain")
    assert "still uploading" in ticking.stderr.readline() and fleet.remote.states() == {"x": "done"}
    ticking.send_signal(signal.SIGTERM)
    finish(ticking, 128 + signal.SIGTERM)
    hook.unlink()
    tick(web)
    assert printed(laptop, "x") == content


def test_a_signal_ends_a_worker_whose_upload_hangs(fleet, web, laptop):
    on_uploads(fleet, f"touch {fleet.root}/hanging; {until_exists('never')}")
    worker = start_worker(web, poll=0.2)
    laptop.plan(full("x", "seq 9000"))
    wait_for((fleet.root / "hanging").exists)
    worker.terminate()
    assert "before this process had to stop" in finish(worker, None).stderr


def test_live_output_that_the_host_finds_too_large_holds_up_no_other_steps(fleet, web, laptop):
    fleet.remote.git("config", "receive.maxInputSize", "200k")
    start_worker(web, "--jobs", 2, poll=0.2, share_every=0.2)
    go, never = until_exists(fleet.root / "go"), until_exists("never")
    laptop.plan(full("large", f"{noise(fleet, 1, 300_000)[1]}; {never}"), full("small", f"{go}; echo little; {never}"))
    wait_for(lambda: "cannot upload" in notes(web))
    (fleet.root / "go").touch()
    wait_for(lambda: printed(laptop, "small") == b"little\n")


def test_a_refused_upload_is_told_and_made_up_and_the_reader_has_the_end_meanwhile(fleet, web, laptop):
    hook = on_uploads(fleet, "echo no room >&2; exit 1")
    web.plan(full("x", "seq 9000"), shell("next", needs="x"))
    assert "no room" in tick(web).warnings and set(fleet.remote.states().values()) == {"done"}
    assert "cannot upload its shared output" in notes(web)
    shift_clocks(laptop, wall=120)  # So the reader does not wait for the log.
    shown = laptop.run("output", "x")
    assert shown.stdout.startswith("[karr-chain: the first 35703 bytes") and shown.stdout.endswith("\n9000\n")
    assert "of 43,893 bytes, is not on the remote" in shown.stderr
    hook.unlink()
    call(web, "sync")
    assert len(printed(laptop, "x")) == 43893 and notes(web) == ""


def test_a_log_that_the_host_finds_too_large_holds_up_no_other_and_is_tried_ever_more_rarely(fleet, web, laptop):
    fleet.remote.git("config", "receive.maxInputSize", "200k")
    meter = Meter(web)
    run(web, "large", 0, 300_000)
    small = [run(web, "small", seed) for seed in range(1, 4)]
    assert all(content in reachable(fleet.remote) for content in small) and "cannot upload" in notes(web)

    def tries_at(seconds):
        shift_clocks(web, wall=seconds)
        before = len(meter.pushes(OUTPUT))
        web.tick()
        return len(meter.pushes(OUTPUT)) - before

    assert [tries_at(seconds) for seconds in (3000, 3600, 5000)] == [1, 0, 1]


def test_a_frequent_job_stays_within_the_budget_and_a_rare_ones_log_is_kept_without_another_upload(fleet, laptop):
    web = named(fleet, "web", keep_output="400KB")
    laptop.git("config", "protocol.version", 0)
    meter, rare = Meter(web), run(web, "rare", "rare", 150_000)
    often = [run(web, "often", seed, 50_000) for seed in range(14)]
    held = reachable(fleet.remote)
    assert len(held) < 410_000 and len(fleet.remote.refs(OUTPUT)) <= 7
    assert often[0] not in held and often[0] not in stored_in(web)
    assert (printed(laptop, "x", "--name", "rare"), printed(laptop, "x", "--name", "often")) == (rare, often[-1])
    assert meter.uploaded() < 1.05 * (150_000 + 14 * 50_000)


def test_a_log_that_is_larger_than_the_budget_is_not_uploaded(fleet):
    web = named(fleet, "web", keep_output="20KiB")
    web.plan(full("x", "seq 9000"))
    assert "exceed `keep_output`" in tick(web).warnings and not fleet.remote.refs(OUTPUT)
    assert tick(web).warnings == ""


def test_the_reader_of_such_a_log_hears_the_true_cause_and_gets_no_command_that_fails_likewise(fleet, web, laptop):
    start_worker(web, poll=0.2, keep_output="20KiB")
    laptop.run("run", "-", "--wait", stdin=json.dumps([full("x", "seq 9000", runs_on="web")]))
    said = call(laptop, "output", "x").stderr
    assert "larger than the `keep_output` of web" in said and "ssh -- " in said


def test_logs_expire_on_an_idle_machine_and_the_reader_is_told(fleet, web, laptop):
    content = run(web, "once", 1)
    for days, is_kept in ((13, True), (15, False)):
        shift_clocks(web, wall=days * DAY)
        web.tick()
        assert bool(fleet.remote.refs(OUTPUT)) == (content in stored_in(web)) == is_kept
    fleet.remote.git("gc", "--quiet", "--prune=now")
    shift_clocks(laptop, wall=15 * DAY)
    assert "of 30,000 bytes, has expired" in laptop.run("output", "x", "--name", "once").stderr


def test_an_idle_tick_leaves_the_logs_alone(fleet, web):
    run(web, "once", 1)
    meter = Meter(web)
    assert "sharing.uploads" not in web.tick(env={"PYTHONVERBOSE": "1"}).stderr and not meter.pushes()


def test_forget_drops_a_names_logs_queued_ones_too_and_spares_others_and_later_ones(fleet, web, laptop):
    uploaded, other = run(web, "leak", 1), run(web, "other", 2, 200_000)
    hook = on_uploads(fleet, "exit 1")
    queued = run(web, "leak", 3)
    hook.unlink()
    assert "Those with logs: web" in call(laptop, "clear", "--name", "leak", "--forget").stderr
    meter, later = Meter(web), run(web, "leak", 4)
    call(web, "sync")
    for held in (reachable(fleet.remote), stored_in(web)):
        assert [content in held for content in (uploaded, queued, other, later)] == [False, False, True, True]
    assert meter.uploaded() < 40_000 and OUTPUT + "web/live" not in fleet.remote.refs(OUTPUT)


def test_a_log_that_the_remote_refuses_does_not_keep_another_from_being_forgotten(fleet, web, laptop):
    run(web, "leak", 1)
    fleet.remote.git("config", "receive.maxInputSize", "200k")
    run(web, "large", 2, 300_000)
    call(laptop, "clear", "--name", "leak", "--forget")
    tick(web)
    assert fleet.remote.refs(OUTPUT) == {}


def test_forgetting_a_running_step_leaves_its_output_nowhere_on_the_remote(fleet, web, laptop):
    start_worker(web, poll=0.2, share_every=0.2)
    laptop.plan(full("x", f"echo hunter$((1 + 1)); {until_exists('never')}"), name="leak")
    wait_for(lambda: b"hunter2" in reachable(fleet.remote))
    call(laptop, "clear", "--name", "leak", "--forget", "--force")
    wait_for(lambda: any(entry["event"] == "superseded" for entry in fleet.remote.log()))
    wait_for(lambda: not (fleet.remote.refs(OUTPUT) or list(web.path.glob(".git/karr-chain/shared-output/*/queue/*"))))
    assert b"hunter2" not in reachable(fleet.remote, "refs/")


def test_forget_and_prune_reach_the_logs_that_an_earlier_clone_of_the_machine_has_left(fleet, web, laptop):
    leak, old = run(web, "leak", 1), run(web, "old", 2)
    shutil.rmtree(web.path)
    call(laptop, "clear", "--name", "leak", "--forget")
    tick(named(fleet, "web"))
    assert leak not in reachable(fleet.remote) and old in reachable(fleet.remote)
    laptop.configure(machine="web")
    shift_clocks(laptop, wall=15 * DAY)
    laptop.run("prune")
    assert fleet.remote.refs(OUTPUT) == {}


def test_a_renamed_machine_finishes_and_forgets_the_logs_of_its_old_name(fleet, web, laptop):
    leak, hook = run(web, "leak", 1), on_uploads(fleet, "exit 1")
    queued = run(web, "job", 2)
    web.configure(machine="renamed")
    assert "cannot upload" in notes(web)
    hook.unlink()
    call(laptop, "clear", "--name", "leak", "--forget")
    call(web, "sync")
    assert printed(laptop, "x", "--name", "job") == queued and leak not in reachable(fleet.remote)
    call(laptop, "machine", "forget", "web")
    call(web, "sync")
    assert queued not in stored_in(web)


def test_a_restore_puts_back_the_logs_that_the_remote_has_lost_and_not_the_forgotten_ones(fleet, web):
    leak, backup = run(web, "leak", 1), fleet.remote.refs("refs/")
    call(web, "clear", "--name", "leak", "--forget")
    later = run(web, "job", 2)
    fleet.remote.restore(backup, "refs/")
    call(web, "sync", "--restore")
    assert later in reachable(fleet.remote) and leak not in reachable(fleet.remote)


def test_machine_forget_deletes_the_logs_of_a_machine_without_a_record_and_it_can_go_on(fleet, web, laptop):
    first = run(web, "job", 1)
    call(laptop, "machine", "forget", "WEB")
    assert fleet.remote.refs(OUTPUT) == {} and first not in stored_in(laptop)
    second = run(web, "job", 2)
    assert printed(laptop, "x", "--name", "job") == second and first not in reachable(fleet.remote)


def test_two_clones_with_one_machine_name_keep_each_others_logs(fleet, web, laptop):
    twin = fleet.clone("twin")
    twin.env = dict(web.env)
    logs = {f"n{seed}": run(clone, f"n{seed}", seed) for seed, clone in enumerate([web, twin, web, twin])}
    assert all(content in reachable(fleet.remote) for content in logs.values())
    assert len(fleet.remote.refs(OUTPUT)) == 2


def test_a_copy_that_is_taken_in_mid_step_does_not_keep_the_whole_log_from_the_remote(fleet, web, laptop):
    web.plan(full("x", f"echo begun; {until_exists(fleet.root / 'go')}; seq 9000"))
    ticking = web.start("chain")
    wait_for(lambda: printed(web, "x", "--no-sync", code=None))
    tick(web.copy())
    assert b"begun" in reachable(fleet.remote)
    (fleet.root / "go").touch()
    finish(ticking)
    assert printed(laptop, "x") == printed(web, "x")


@pytest.mark.parametrize("damage", ["uploads.json", "objects/??/*", "objects/info/*", "queue/*"])
def test_damaged_files_cost_no_log_that_is_on_the_remote_and_stop_no_later_one(fleet, web, damage):
    first, hook = run(web, "job", 1), on_uploads(fleet, "exit 1")
    run(web, "job", 2)
    hook.unlink()
    paths = list((web.path / ".git/karr-chain/shared-output/web").glob(damage))
    for path in paths:
        os.chmod(path, 0o644)
        path.write_text('{"refs": 7}')
    last = run(web, "job", 3)
    call(web, "sync")
    assert paths and first in reachable(fleet.remote) and last in reachable(fleet.remote) and notes(web) == ""


def test_a_push_whose_reply_is_lost_adds_no_log_twice(fleet, web):
    fleet.remote.hook("post-receive", f"if grep -q {OUTPUT} && mkdir {fleet.root}/once; then kill -9 $PPID; fi")
    run(web, "job", 1)
    call(web, "sync")
    (volume,) = (ref for ref in fleet.remote.refs(OUTPUT) if ref[-1].isdigit())
    assert fleet.remote.git("rev-list", "--count", volume) == "1\n" and notes(web) == ""
    assert (fleet.root / "once").exists()


def test_a_names_local_output_keeps_to_a_gibibyte_and_spares_other_names(solo):
    chains = []
    for name in ("rare", "often", "often", "often", "often"):
        chains.append(solo.plan(shell("x", "head -c 2100000 /dev/zero"), name=name))
        tick(solo)
    marks = {mark.name: mark for mark in solo.path.glob(".git/karr-chain/output-names/*/*")}
    assert {mark.stat().st_size for mark in marks.values()} == {2}
    for age, chain in enumerate(reversed(chains)):
        os.truncate(marks[chain], 500)
        os.utime(solo.path / ".git/karr-chain/output" / chain, (time.time() - age,) * 2)
    call(solo, "clear", "--name", "rare")
    call(solo, "prune")
    assert {path.name for path in solo.path.glob(".git/karr-chain/output/*")} == {*chains} - {chains[1]}

"""A clone stays packed with no setting by its user, and loses nothing that somebody may need."""

import os
import time

import pytest

from karr_foundation import Git
from karr_foundation.git import packing
from tests.support.alerts import health
from tests.support.command_line import call, call_json
from tests.support.fleet import script, shell, until_exists, wait_for
from tests.support.jobs import Clock
from tests.support.library import tick


def litter(machine, count):
    """Write so many loose objects that nothing refers to, and return their ids."""
    with Git(machine.path) as git:
        payloads = [os.urandom(8) for _ in range(count // 3)]
        return [commit for at in range(0, len(payloads), 30) for commit in git.store(payloads[at : at + 30])]


def counts(machine):
    return {key: int(n) for key, n in (line.split(": ") for line in machine.git("count-objects", "-v").splitlines())}


def missing(machine, ids):
    lines = machine.git("cat-file", "--batch-check", stdin="\n".join(ids)).splitlines()
    return [line.split()[0] for line in lines if line.endswith("missing")]


def age(machine, days):
    for path in (machine.path / ".git/objects").rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


def warnings_of_doctor(machine):
    return [one["detail"] for one in call_json(machine, "doctor")["checks"] if one["status"] == "warn"]


def work(machine):
    machine.plan(shell("x"))
    return tick(machine).warnings


def test_unreachable_objects_are_packed_although_git_has_given_up_and_a_file_is_empty(solo):
    ids = litter(solo, 2 * packing.MOST_LOOSE)
    (solo.path / ".git/gc.log").write_text("warning: There are too many unreachable loose objects\n")
    (solo.path / ".git/objects/17" / ids[0][2:]).touch()
    assert work(solo) == ""
    assert counts(solo)["count"] == 1 and missing(solo, ids) == []


def test_a_gc_keeps_the_users_recent_objects_packed_and_drops_only_what_has_expired(solo):
    solo.git("config", "gc.auto", 1)
    solo.git("config", "gc.autoPackLimit", 2)
    (solo.path / "staged").write_text("mine")
    solo.git("add", "staged")
    for message in ("Kept", "Only in the reflog"):
        solo.git("commit", "--allow-empty", "-m", message)
    solo.git("reset", "--soft", "HEAD~")
    rounds = []
    for days in (20, 0, 0):
        rounds.append(litter(solo, 900))
        call(solo, "prune")
        if days:
            age(solo, days)
    assert [len(missing(solo, ids)) for ids in rounds] == [300, 0, 0]
    assert (counts(solo)["count"], counts(solo)["packs"]) == (0, 2)
    assert "Only in the reflog" in solo.git("show", "HEAD@{1}")
    solo.git("fsck", "--strict")


def test_nothing_is_packed_if_the_user_has_turned_that_off(solo):
    solo.git("config", "gc.auto", 0)
    litter(solo, 2 * packing.MOST_LOOSE)
    assert work(solo) == "" and counts(solo)["packs"] == 0


def test_a_writer_loses_nothing_while_another_process_packs(solo):
    solo.git("config", "gc.auto", 1)
    solo.git("config", "gc.autoPackLimit", 2)
    pruning, ids = solo.start("prune"), []
    for _ in range(4):
        while pruning.poll() is None:
            ids += litter(solo, 90)
        assert pruning.communicate()[1] == ""
        pruning = solo.start("prune")
    assert pruning.wait() == 0 and counts(solo)["in-pack"] and missing(solo, ids) == []
    solo.git("fsck", "--strict")


def test_open_plumbing_does_not_count_on_a_pack_that_has_gone(solo, monkeypatch):
    clock = Clock(monkeypatch)
    with Git(solo.path) as git:
        blob = solo.git("hash-object", "-w", "--stdin", stdin="again").strip()
        solo.git("pack-objects", ".git/objects/pack/pack", stdin=blob + "\n")
        solo.git("prune-packed")
        git.store([b"again"])
        solo.git("gc", "--quiet", "--prune=now")
        assert missing(solo, [blob]) == [blob]
        clock.set(time.time() + 3600)
        git.store([b"again"])
    assert missing(solo, [blob]) == []


def test_a_worker_goes_on_with_its_steps_while_packing_hangs(fleet, solo):
    """The worker's clock runs fast, so that packing is soon due."""
    solo.git("config", "gc.auto", 1)
    litter(solo, 900)
    real, begun, gate = solo.git("--exec-path").strip(), fleet.root / "begun", fleet.root / "gate"
    hold = f'case "$*" in *pack-objects*) touch {begun}; {until_exists(gate)};; esac; exec {real}/git "$@"'
    script(fleet.root / "slow/git", hold)
    (fleet.root / "slow/sitecustomize.py").write_text(
        f"import os, time\ntime.monotonic = lambda real=time.monotonic: real() + 40 * os.path.exists('{fleet.trace}')\n"
    )
    solo.env |= {"PATH": f"{fleet.root}/slow:{os.environ['PATH']}", "PYTHONPATH": str(fleet.root / "slow")}
    solo.plan(fleet.traced("first"))
    solo.start("work")
    wait_for(begun.exists)
    solo.plan(fleet.traced("second"), name="other")
    wait_for(lambda: solo.states("other") == {"second": "done"})
    assert counts(solo)["packs"] == 0
    gate.touch()
    wait_for(lambda: counts(solo)["count"] < 100)


def test_a_failure_is_told_and_not_repeated_at_once_and_work_goes_on(solo):
    solo.git("config", "gc.auto", 1)
    ids = litter(solo, 900)
    (damaged := solo.path / ".git/objects" / ids[0][:2] / ids[0][2:]).unlink()
    damaged.write_text("not an object")
    assert ids[0] in work(solo) and solo.states() == {"x": "done"}
    assert work(solo) == ""
    assert ["cannot be packed" in detail for detail in warnings_of_doctor(solo)] == [True]
    assert [(entry["severity"], ids[0] in entry["message"]) for entry in health(solo)] == [("note", True)]
    damaged.unlink()
    assert call(solo, "prune").stderr == ""
    assert warnings_of_doctor(solo) == health(solo) == [] and counts(solo)["count"] == 0


@pytest.mark.parametrize("cause", ["objects/maintenance.lock", "gc.log"])
def test_packs_that_pile_up_are_reported_with_what_stops_gits_gc(solo, cause):
    (solo.path / ".git" / cause).write_text("x")
    for number in range(201):
        (solo.path / f".git/objects/pack/pack-{number:040x}.pack").touch()
    [detail] = warnings_of_doctor(solo)
    assert "201 packs" in detail and detail.endswith(cause)

"""A finished chain gives up its step refs, and is still the chain of its name."""

import time

import pytest

from karr_foundation.api.access import actor_on
from karr_foundation.documents.reader import Document
from karr_foundation.hub import replacing
from karr_foundation.hub.commit import NextChain, commit
from karr_foundation.hub.history import DEFAULT_KEEP
from karr_foundation.model.planning import plan as plans
from karr_foundation.model.record import replace
from karr_foundation.model.summary import ChainSummary
from karr_foundation.operations import plan as planning
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, shell
from tests.support.hubs import record_pushes, set_step_fields
from tests.support.library import tick

FORMAT_2 = {"params": {"DAY": "monday"}}


def with_step_refs(repository):
    return {ref.split("/")[3] for ref in repository.refs(HUB + "chains/") if "/step/" in ref}


def test_a_tick_folds_only_what_is_done_and_no_use_to_release_0_1(solo):
    solo.plan(shell("x"), name="done", **FORMAT_2)
    solo.plan(shell("x", "false"), name="failed", **FORMAT_2)
    solo.plan(shell("x"), name="old")
    solo.plan(*(shell(number, state="done") for number in range(200)), name="long")
    tick(solo)
    assert with_step_refs(solo) == {"failed", "old"}
    assert call_json(solo, "prune")["folded"] == ["old"] and with_step_refs(solo) == {"failed"}


def test_a_folded_chain_is_read_retried_and_amended_like_any_other(fleet, a, b, stores):
    steps = [
        fleet.traced("make", 'echo n=1 > "$KARR_OUTPUT"'),
        fleet.traced("use", "echo $KARR_IN_MAKE_N", needs="make"),
    ]
    chain = a.plan(*steps, name="n", **FORMAT_2)
    tick(a)
    assert not with_step_refs(fleet.remote)
    assert call_json(b, "status", "--name", "n")["state"] == "done" and b.states("n") == {"make": "done", "use": "done"}
    call(b, "retry", "use", "--name", "n")
    tick(b)
    assert call(b, "output", "use", "--name", "n").stdout == "1\n" and not with_step_refs(fleet.remote)
    assert stores(a, name="n").amend_chain([*steps, fleet.traced("more", needs="use")], **FORMAT_2) == ["more"]
    tick(a)
    assert fleet.ran() == ["make", "use", "use", "more"]
    [row] = call_json(b, "history")
    assert (row["chain"], row["present"], row["counts"]["done"]) == (chain, True, 3)


def test_a_clone_that_was_offline_meanwhile_repeats_nothing_and_loses_no_result(fleet, a, b):
    hidden = fleet.root / "hidden.git"
    cut_off = f"mv {fleet.remote.path} {hidden}"
    b.configure(labels=["b"])
    a.plan(fleet.traced("shared", runs_on="a"), name="seen", **FORMAT_2)
    chain = a.plan(fleet.traced("own", f'echo n=1 > "$KARR_OUTPUT"; {cut_off}', runs_on="b"), name="n", **FORMAT_2)
    b.tick(code=None)
    hidden.rename(fleet.root / "remote.git")
    assert (b.states("n"), fleet.remote.states("n")) == ({"own": "done"}, {"own": "running"})

    a.configure(labels=["a"])
    tick(a)
    assert with_step_refs(fleet.remote) == {"n"}
    b.configure(labels=["a", "b"])
    tick(b)
    assert fleet.ran() == ["own", "shared"] and not with_step_refs(fleet.remote) and not with_step_refs(b)
    [own] = call_json(a, "export", "--chain", chain, "--keep-done")["steps"]
    assert (own["state"], own["outputs"]) == ("done", {"n": "1"})


def test_a_result_that_comes_after_its_chain_was_folded_is_logged_and_revives_no_ref(fleet, a, b, stores):
    hidden = fleet.root / "hidden.git"
    a.plan(
        fleet.traced("own", f"mv {fleet.remote.path} {hidden}; exit 7"),
        fleet.traced("last", needs="own"),
        name="n",
        **FORMAT_2,
    )
    b.tick(code=None)
    hidden.rename(fleet.root / "remote.git")
    set_step_fields(stores(a, name="n"), "own", state="done")
    tick(a)
    assert not with_step_refs(fleet.remote)
    tick(b)
    assert fleet.ran() == ["own", "last"] and not with_step_refs(fleet.remote)
    assert b.states("n") == {"own": "done", "last": "done"}
    assert [entry["step"] for entry in fleet.remote.log() if entry.get("detail") == "exit=7"] == ["own"]


@pytest.mark.parametrize("folded_by_0_2", [False, True])
def test_a_chain_named_exec_keeps_its_steps_however_many_execs_follow(solo, stores, request, folded_by_0_2):
    solo.plan(shell("x"), name="exec", **FORMAT_2)
    request.getfixturevalue("released_0_2").on(solo).tick() if folded_by_0_2 else tick(solo)
    assert with_step_refs(solo) == (set() if folded_by_0_2 else {"exec"})
    hub = stores(solo).hub
    plan = plans.check(Document([shell("on", state="done")]))
    for number in range(2 * DEFAULT_KEEP + 1):
        planning.store(actor_on(hub), f"exec-{number}", plan._replace(header=replace(plan.header, trigger="exec")))
        replacing.clear_chain(hub, f"exec-{number}", None)
    assert solo.states("exec") == {"x": "done"}


def test_a_retry_revives_a_folded_chain_in_one_push_and_a_pause_leaves_it_folded(fleet, a):
    a.plan(shell("x"), shell("y"), name="n", **FORMAT_2)
    tick(a)
    call(a, "pause", "--name", "n")
    assert not with_step_refs(fleet.remote)
    pushes = record_pushes(fleet.remote)
    call(a, "retry", "x", "--name", "n")
    assert len(pushes()) == 1 and fleet.remote.states("n") == {"x": "pending", "y": "done"}
    assert call_json(a, "status", "--name", "n")["fault"] is None


def test_a_summary_of_a_folded_chain_is_that_of_the_whole_one(solo, stores):
    solo.plan(shell("x"), shell("y", "false", may_fail=True), name="n", deadline=1)
    tick(solo)
    (hub := stores(solo).hub).reload()
    assert hub.live_chain("n") is None and hub.live_chains() == []
    whole = ChainSummary.of(hub.chain("n"), time.time() + 60)
    assert hub.summary("n")._replace(age=None) == whole._replace(age=None)
    assert (whole.state, whole.counts["failed"], whole.is_still_going) == ("done", 1, False)


def test_a_change_to_the_planned_header_of_a_folded_chain_reaches_its_history(solo, stores):
    planned = solo.plan(shell("x"), name="n", note="before", **FORMAT_2)
    tick(solo)
    hub = stores(solo).hub
    hub.decide(lambda: commit(hub, chain := hub.chain("n"), NextChain(replace(chain.header, note="after"))))
    tick(solo)
    assert not with_step_refs(solo)
    solo.plan(shell("y"), name="n")
    assert call_json(solo, "status", "--name", "n", "--chain", planned)["note"] == "after"

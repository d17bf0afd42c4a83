"""Combinations that the random chains of tests/rules seldom or never meet, each in its shortest form."""

from karr_foundation.model import machines
from karr_foundation.model.running import attempt, cleanups, holds
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.running.transition import Transition
from karr_foundation.model.steering import revisions
from karr_foundation.model.step import Claim
from tests.support.fan_outs import chain_of, changed, ended, planned, taken, worked


def step(id, *needs, **keys):
    return {"id": id, "needs": list(needs), **({} if "steps" in keys else {"command": "true"}), **keys}


def started(*steps):
    return chain_of(planned(list(steps)))


def take(chain, id):
    """The chain once a tick has taken a ready step, with the holds that go into the same push."""
    transition = Transition(chain, taken(chain, id))
    return changed(chain, *transition.held, transition.after)


def end(chain, id, ending="done"):
    return changed(chain, ended(chain.steps[id], ending))


def run(chain, id, ending="done"):
    return end(take(chain, id), id, ending)


def steered(chain, revision):
    return chain.with_steps(revision.steps)


def test_the_earlier_attempt_of_a_held_step_releases_nothing():
    chain = started(
        step("backup"),
        step("copy", "backup", rerun_if_lost=True),
        step("migrate", "copy"),
        step("undrain", "migrate", when="always"),
    )
    chain = run(run(chain, "backup"), "copy", "lost")
    chain = steered(chain, revisions.retry(chain, ["backup"], downstream=False, force=False))
    chain = run(run(chain, "backup", "lost"), "undrain")
    chain = end(end(chain, "backup"), "copy")
    assert (chain.steps["copy"].state, chain.steps["copy"].result.exit, chain.ready()) == ("stale", 0, [])


def test_an_item_of_clean_ups_is_held_although_a_step_before_it_is_too():
    undrain = step("undrain", "migrate", when="always", for_each=["a", "b"], max_parallel=1, max_failures=0)
    chain = started(step("backup"), step("migrate", "backup"), undrain)
    chain = take(run(run(chain, "backup", "lost"), "undrain-a", "lost"), "undrain")
    chain = end(chain, "undrain-a")
    assert "undrain went on without it" in holds.why_held(chain.steps["undrain-b"])


def test_a_handler_runs_for_an_item_that_is_held_in_a_done_group():
    patch = step("patch", for_each=["a"], max_failures=1, steps=[step("install"), step("check", "install")])
    chain = started(patch, step("page", "patch", when="failed"))
    chain = end(take(run(chain, "patch-a-install", "lost"), "patch"), "patch-a-install")
    assert (chain.steps["patch"].state, taken(chain, "page").state) == ("done", "running")


def test_a_handler_runs_again_for_work_that_a_skip_has_let_run():
    purge = step("purge", "copy", when="always", **{"if": "KARR_STATE_COPY == done"})
    chain = worked(started(step("copy"), purge, step("page", "purge", when="failed")), "copy")
    chain = worked(steered(chain, revisions.skip(chain, ["copy"], "me", 0)), "purge")
    assert (chain.steps["purge"].state, chain.steps["page"].attempts) == ("failed", 2)


def test_a_halted_group_is_a_rival_of_the_step_with_which_an_item_would_begin():
    steps = [step("first", **{"if": "KARR_ITEM == a"}), step("second", "first")]
    chain = take(started(step("patch", for_each=["a", "b"], steps=steps)), "patch-b-first")
    chain = run(chain, "patch-a-first", "errored")
    assert Transition(chain, taken(chain, "patch")).rivals == ["patch-b-second"]


def test_an_item_whose_retry_is_not_started_in_time_is_still_cleaned_up():
    steps = [step("drain", retries=1), step("undrain", "drain", when="always")]
    chain = run(started(step("patch", for_each=["a"], steps=steps)), "patch-a-drain", "errored")
    too_late = attempt.settled_unclaimed(chain.steps["patch-a-drain"], Outcome("failed", "not started"), "run", 0)
    chain = chain.with_steps([too_late])
    assert chain.ready() == cleanups.owed(chain) == [chain.steps["patch-a-undrain"]]


def test_a_paused_machine_owes_the_clean_up_after_a_group_whose_item_it_has_begun():
    chain = started(step("drain", for_each=["a"]), step("undrain", "drain", when="always"))
    chain = changed(chain, attempt.claimed(chain.steps["drain-a"], Claim(token="t", machine="db1"), 0))
    assert [machines.owes(chain, chain.steps["undrain"], name) for name in ("db1", "db2")] == [True, False]

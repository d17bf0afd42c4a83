"""The incremental index of ready steps, and the graph walks, against definitions that simply recurse."""

import functools
import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from karr_foundation.model import graph
from karr_foundation.model.progress import Progress
from karr_foundation.model.record import replace
from karr_foundation.model.step import STATES, Step, order

states = st.sampled_from(["pending", "pending", "done", "done", *STATES])


@st.composite
def graphs(draw, cyclic=False):
    names = draw(st.permutations(["1", "2", "10", "a", "B", "c", "d"]))[: draw(st.integers(2, 7))]
    steps = {}
    for number, id in enumerate(names):
        others = names if cyclic else names[:number]
        needs = draw(st.lists(st.sampled_from(others), max_size=3)) if others else []
        cleanup = {"when": "always"} if draw(st.booleans()) else {}
        steps[id] = Step.of({"id": id, "kind": "plan", "needs": needs, "state": draw(states), **cleanup})
    return steps


def by_definition(steps):
    """The ready steps, and those that can never run."""

    @functools.cache
    def releases(id):
        step = steps[id]
        return step.state == "done" and (not step.is_cleanup or all(map(releases, step.needs)))

    @functools.cache
    def never_releases(id):
        step = steps[id]
        passes_on = step.is_cleanup or step.state == "pending"
        return step.state in ("failed", "stale") or (passes_on and any(map(never_releases, step.needs)))

    pending = [step for step in steps.values() if step.state == "pending"]
    doomed = {step.id for step in pending if not step.is_cleanup and never_releases(step.id)}

    def over(id):
        return id in doomed or steps[id].state in ("done", "failed", "stale")

    return {step.id for step in pending if all(map(over if step.is_cleanup else releases, step.needs))}, doomed


def reachable(steps, start):
    """Everything that `start` needs, directly or not."""
    found = set(steps[start].needs)
    for _ in steps:
        found |= {need for id in found for need in steps[id].needs}
    return found


@settings(max_examples=200)
@given(graphs(), st.lists(st.tuples(st.integers(0, 6), states), max_size=12))
def test_the_index_agrees_with_the_definition_after_every_change(steps, changes):
    progress, earlier = Progress.of(steps), []
    for position, state in [(0, next(iter(steps.values())).state), *changes]:
        id = list(steps)[position % len(steps)]
        before, steps = progress, steps | {id: replace(steps[id], state=state)}
        progress = before.after(steps, [id])
        earlier.append((progress, steps))
        assert progress.ready.keys() == before.ready.keys() & progress.ready | {
            *progress.ready.added_since(before.ready)
        }
        for step in steps.values():
            assert step.state != "pending" or bool(progress.awaited(step)) != (step.id in progress.ready)
    for progress, steps in earlier:
        assert (set(progress.ready), {id for id in steps if progress.can_never_run(steps[id])}) == by_definition(steps)


@given(graphs(), st.dictionaries(st.integers(0, 6), states))
def test_the_index_takes_many_changes_at_once(steps, changes):
    changed = {id: replace(steps[id], state=changes[n]) for n, id in enumerate(steps) if n in changes}
    progress = Progress.of(steps).after(steps | changed, changed)
    assert progress.standings == Progress.of(steps | changed).standings
    assert set(progress.ready) == by_definition(steps | changed)[0]


@given(graphs(), st.randoms(use_true_random=False))
def test_whatever_fails_every_clean_up_runs_and_nothing_else_outruns_a_failure(steps, random):
    steps = {id: replace(step, state="pending") for id, step in steps.items()}
    progress = Progress.of(steps)
    while progress.ready:
        id = random.choice(sorted(progress.ready))
        assert steps[id].is_cleanup or all(steps[need].state == "done" for need in reachable(steps, id))
        for state in ("running", random.choice(["done", "done", "failed"])):
            steps[id] = replace(steps[id], state=state)
            before, progress = progress, progress.after(steps, [id])
            assert progress.dependents is before.dependents, "the index was built anew"
    for step in steps.values():
        behind_failure = any(steps[need].state == "failed" for need in reachable(steps, step.id))
        assert (step.state == "pending") == (behind_failure and not step.is_cleanup)


@given(st.one_of(graphs(), graphs(cyclic=True)))
def test_cycles_downstream_and_running_order(steps):
    needs = {id: reachable(steps, id) for id in steps}
    on_cycle = {id for id in steps if id in needs[id]}
    loop = graph.cycle({id: step.needs for id, step in steps.items()})
    assert bool(loop) == bool(on_cycle)
    assert loop[:1] == loop[-1:]
    assert all(later in steps[id].needs for id, later in itertools.pairwise(loop))
    for id in steps:
        assert graph.downstream(steps, [id]) == {other for other in steps if id in needs[other]}
    ordered = [step.id for step in graph.in_running_order(steps)]
    assert sorted(ordered) == sorted(steps)
    for number, id in enumerate([] if loop else ordered):
        assert id == min((other for other in ordered[number:] if needs[other] <= set(ordered[:number])), key=order)
    assert not on_cycle & Progress.of({id: replace(step, state="pending") for id, step in steps.items()}).ready.keys()


def test_a_need_that_is_missing_holds_back_even_a_clean_up():
    step = Step.of({"id": "a", "kind": "plan", "needs": ["unreadable"], "when": "always"})
    progress = Progress.of({"a": step})
    assert (set(progress.ready), progress.awaited(step)) == (set(), ["unreadable"])

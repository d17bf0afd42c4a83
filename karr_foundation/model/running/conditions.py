"""Decides, from a snapshot alone, whether a ready step is to be skipped. Every machine comes to the same answer."""

from collections.abc import Collection

from ...errors import KarrError
from .. import graph, outputs, precheck
from ..chain import Chain
from ..step import Result, Step
from ..work import LIMIT
from .attempt import OUT_OF_TIME, Outcome
from .group_outcome import Tally, group_outcome
from .spending import limit_reached


def outcome_without_running(chain: Chain, step: Step) -> Outcome | None:
    """Return how a ready step ends if it is a group, or its `when`, its `if` or a limit rules it out; else None."""
    if step.when == "failed" and not step.cancel and not has_failed_need(chain, step):
        return _skipped("none of its needs failed")
    if step.is_group:
        return group_outcome(chain, step)
    if chain.header.out_of_time and not step.is_cleanup:
        return Outcome("cancelled", f"cancelled by {OUT_OF_TIME}")
    return _by_its_condition(chain, step) or _by_the_limits(chain, step)


def known_values(chain: Chain, step: Step) -> dict[str, str]:
    """Return the variables that a ready step's `if` and `params` may name, which are the same on every machine."""
    inputs = outputs.inputs(step, chain.steps)
    return {**chain.header.params, **step.item_variables, **inputs, "KARR_SCHEDULED": chain.header.scheduled_in_zone}


def _by_the_limits(chain: Chain, step: Step) -> Outcome | None:
    if step.traits.works_card and not step.work.is_handed_off and (why := limit_reached(chain)):
        return Outcome("failed", f"no agent was started, since the chain is at its limit: {why}", Result(outcome=LIMIT))
    return None


def _by_its_condition(chain: Chain, step: Step) -> Outcome | None:
    try:
        if not (condition := precheck.parse(step.condition, "condition")):
            return None
        known = known_values(chain, step)
    except KarrError as error:
        return Outcome("failed", str(error))
    if condition.fact not in known:
        return Outcome("failed", f"its `if` cannot be decided: {condition.fact} has no value")
    if condition.holds(known):
        return None
    return _skipped(f"{condition} is false, since {condition.fact} is {known[condition.fact]!r}")


def has_failed_need(chain: Chain, step: Step) -> bool:
    """Say whether a need has failed, is stale or can never run, even if `may_fail` or `max_failures` allows it."""
    needs = [need for need in chain.progress.outer_needs(step) if need in chain.steps]
    return bool(chain.progress.dead_needs(step)) or any(_bears_a_failure(chain, chain.steps[id]) for id in needs)


def judged_again(chain: Chain, undecided: Collection[str]) -> list[Step]:
    """Return the steps whose state was derived from the outcome of the `undecided` steps, and must be reset with them.

    Those are the handlers and groups that have ended, and the steps that an `if` has ruled out or a loss has held.
    """
    found, open_ids = [], set(undecided)
    later = {id: chain.steps[id] for id in graph.downstream(chain.steps, undecided) - open_ids}
    for step in graph.in_running_order(later):
        has_judged = (step.when == "failed" or step.is_group) and step.state not in ("pending", "running")
        if (has_judged or step.is_ruled_out or step.is_held) and not open_ids.isdisjoint(step.needs):
            found.append(step)
            open_ids.add(step.id)
        elif step.state == "pending" or step.is_cleanup:
            open_ids.add(step.id)
    return found


def _bears_a_failure(chain: Chain, step: Step) -> bool:
    """Say whether a step releases those after it although it, or one of its items, has not succeeded."""
    if not (window := chain.progress.windows.get(step.id)):
        return step.is_excused
    if window.failed or window.excused:
        return True
    return step.result.outputs.get("failed", "0") != "0" and len(Tally.of(chain, step).done) < len(step.group.items)


def _skipped(why: str) -> Outcome:
    return Outcome("done", f"skipped: {why}", Result(skipped=True))

"""Gives the word that people are shown for each step's state, and a chain's graph."""

from typing import NamedTuple

from ..model import graph
from ..model.chain import Chain, ChainState
from ..model.step import ID, State, Step


class Node(NamedTuple):
    """One step in a drawing. It holds no free text, so it is safe in any format."""

    id: str
    kind: str
    state: State
    needs: tuple[str, ...]
    word: str
    """What people are shown for the state."""
    remarks: tuple[str, ...] = ()
    """A few words for each key that decides whether the step runs or counts."""


def state_word(step: Step) -> str:
    """Return the word that people are shown for a step's state. "done" is kept for work that has happened."""
    if step.is_group and step.state == "done" and step.result.outputs.get("failed", "0") != "0":
        return "partial"
    return "skipped" if step.is_ruled_out else step.state


def badge_word(chain: Chain, step: Step) -> str:
    """Return the word for a step's badge. It tells apart the pending steps that wait for different things."""
    if step.state == "running" and chain.is_past:
        return "unfinished"
    if step.state != "pending":
        return state_word(step)
    if chain.progress.can_never_run(step):
        return "blocked"
    if step.is_group and (window := chain.progress.windows.get(step.id)) and window.begun and not chain.is_past:
        return "running"
    is_asking = step.id in chain.progress.ready and step.may_await_answer
    return "asking" if is_asking and not chain.is_past else "pending"


def going_word(chain: Chain) -> ChainState | None:
    """Return the word for a chain that goes on by itself, whatever has failed in it; or None if it does not."""
    ready, running = chain.progress.ready, chain.having("running")
    if chain.is_past or chain.fault or not (ready or running):
        return None
    groups = {chain.progress.group_of.get(id) for id in ready}
    is_rolling_out = any(window.begun for group, window in chain.progress.windows.items() if group in groups)
    return "paused" if chain.paused else "running" if running or is_rolling_out else "waiting"


def nodes(chain: Chain) -> list[Node]:
    """Return the chain's graph, each node after its needs. An unreadable step is a failed node of no kind."""
    found = [Node(step_id, "", "failed", (), "failed") for step_id in chain.broken if ID.fullmatch(step_id)]
    known = {*chain.steps, *(node.id for node in found)}
    for step in graph.in_running_order(chain.steps):
        marks = {"on failure": step.when == "failed", "conditional": bool(step.condition), "may fail": step.may_fail}
        needs, remarks = tuple(need for need in step.needs if need in known), tuple(filter(marks.get, marks))
        found.append(Node(step.id, step.kind, step.state, needs, state_word(step), remarks))
    return found

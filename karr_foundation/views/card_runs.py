"""Finds in the hub what agents have done on each card."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..hub.hub import Hub
from ..model import stamps
from ..model.card_names import card_item
from ..model.chain import Chain, Header
from ..model.step import Step
from ..model.work import AgentRun


class CardRuns(NamedTuple):
    """One card, with the newest step that has worked it and all of its runs since some time."""

    chain: Chain
    step: Step
    runs: Sequence[AgentRun]

    @property
    def delivered(self) -> str | None:
        """The commit that the step has pushed to the card's branch, once it is done."""
        return self.step.work.commit if self.step.state == "done" and self.step.work.branch else None


class ListedChain(NamedTuple):
    """A live or past chain. The steps of a past one are read from the history only on demand."""

    header: Header
    is_past: bool
    read: Callable[[], Chain]


def chains_since(hub: Hub, since: float) -> list[ListedChain]:
    """Return each chain that was live at some time since then, once, and the oldest first."""
    return sorted(_chains(hub, since), key=oldest_first)


def oldest_first(chain: Chain | ListedChain) -> tuple[str, bool]:
    """Return a chain's sort key. Of two that were planned in one second, the past one is the older."""
    return chain.header.created or "", not chain.is_past


def by_card(chains: Sequence[Chain], since: float) -> dict[str, CardRuns]:
    """Return the runs since some time, by the name of their card. A step that is under way counts even with none."""
    cards: dict[str, CardRuns] = {}
    for chain in chains:
        for step in chain.steps.values():
            runs = [run for run in step.agent_runs if (stamps.seconds(run.at) or 0) >= since]
            if runs or (step.traits.works_card and is_under_way(chain, step)):
                item = card_item(step.repo, step.ticket)
                cards[item] = CardRuns(chain, step, [*(cards[item].runs if item in cards else ()), *runs])
    return cards


def is_under_way(chain: Chain, step: Step) -> bool:
    """Say whether a ticket step runs, waits for an answer, or has yet to check or push what was handed off."""
    is_between = step.state == "pending" and (step.work.is_handed_off or step.work.suspended)
    return not chain.is_past and (step.state == "running" or is_between)


def _chains(hub: Hub, since: float) -> Iterator[ListedChain]:
    live = hub.live_chains()
    seen = {chain.id for chain in live}
    yield from map(_of_live, live)
    for name in hub.history.tips():
        entries = hub.history.all_entries(name)
        for entry in reversed(list(itertools.takewhile(lambda e: (stamps.seconds(e.ended_at) or 0) >= since, entries))):
            if entry.header.id not in seen:
                seen.add(entry.header.id)
                yield ListedChain(entry.header, True, functools.cache(functools.partial(hub.history.chain, entry)))


def _of_live(chain: Chain) -> ListedChain:
    return ListedChain(chain.header, chain.is_past, lambda: chain)

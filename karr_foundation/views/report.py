"""Sums up what agents have done lately, from the hub alone."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..hub.hub import Hub
from ..model import stamps
from ..model.chain import Chain
from ..model.planning.fan_out import card_item
from ..model.step import Step
from ..model.work import LIMIT, AgentRun


class CardReport(NamedTuple):
    """One card, with the newest step that has worked it and all of its recent runs."""

    chain: Chain
    step: Step
    runs: Sequence[AgentRun]

    @property
    def item(self) -> str:
        return card_item(self.step.repo, self.step.ticket)

    @property
    def cost_usd(self) -> float | None:
        """What the runs have cost, if any has reported that."""
        costs = [run.cost_usd for run in self.runs if run.cost_usd is not None]
        return round(sum(costs), 6) if costs else None

    @property
    def turns(self) -> int | None:
        turns = [run.turns for run in self.runs if run.turns is not None]
        return sum(turns) if turns else None

    @property
    def commits(self) -> list[str]:
        return list(dict.fromkeys(commit for run in self.runs for commit in run.commits))

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(str(run.agent) for run in self.runs))

    @property
    def machines(self) -> list[str]:
        return list(dict.fromkeys(str(run.machine) for run in self.runs))

    @property
    def verdict(self) -> str:
        """One of review, done, failed, stale, running, asking and unfinished."""
        step = self.step
        if step.state == "pending":
            return "asking" if step.work.suspended and not self.chain.is_past else "unfinished"
        if step.result.skipped or step.result.outcome == LIMIT:
            return "unfinished"
        return "review" if step.state == "done" and step.work.in_review else step.state

    def plain(self) -> dict[str, Any]:
        """Return the card as `--json` gives it."""
        step = self.step
        return {
            "repo": step.repo,
            "card": step.ticket,
            "chain": self.chain.id,
            "name": self.chain.name or None,
            "step": step.id,
            "verdict": self.verdict,
            "awaits_review": self.verdict == "review",
            "detail": step.detail,
            "agents": self.agents,
            "machines": self.machines,
            "runs": len(self.runs),
            "turns": self.turns,
            "cost_usd": self.cost_usd,
            "commits": self.commits,
            "branch": step.work.branch,
        }


class AgentReport(NamedTuple):
    """The cards that were worked since some time, and those that were planned or picked and then passed over."""

    cards: Sequence[CardReport]
    not_worked: dict[str, str]

    @classmethod
    def of(cls, hub: Hub, since: float) -> "AgentReport":
        cards: dict[str, CardReport] = {}
        passed_over: dict[str, str] = {}
        for chain in sorted(_chains(hub, since), key=lambda chain: (chain.header.created or "", not chain.is_past)):
            is_recent = (stamps.seconds(chain.header.created) or 0) >= since
            for step in chain.steps.values():
                item = card_item(step.repo, step.ticket)
                if runs := [run for run in step.agent_runs if (stamps.seconds(run.at) or 0) >= since]:
                    cards[item] = CardReport(chain, step, [*(cards[item].runs if item in cards else ()), *runs])
                elif is_recent and step.traits.works_card and step.state != "done" and not step.runs:
                    passed_over[item] = _why_not_worked(chain, step)
                passed_over |= step.group.left_out if is_recent else {}
        ordered = sorted(cards.values(), key=lambda card: (card.runs[0].at, card.step.member.position))
        return cls(ordered, {item: why for item, why in passed_over.items() if item not in cards})

    @property
    def cost_usd(self) -> float:
        return sum(card.cost_usd or 0 for card in self.cards)

    @property
    def runs(self) -> int:
        return sum(len(card.runs) for card in self.cards)


def _why_not_worked(chain: Chain, step: Step) -> str:
    if step.state == "pending":
        return "a step before it has failed" if chain.progress.can_never_run(step) else "its turn has not come"
    return step.detail or "its first run is under way"


def _chains(hub: Hub, since: float) -> Iterator[Chain]:
    """Yield each chain that was live at some time since then, once."""
    live = hub.live_chains()
    seen = {chain.id for chain in live}
    yield from live
    for name in hub.history.tips():
        for entry in itertools.takewhile(
            lambda e: (stamps.seconds(e.ended_at) or 0) >= since, hub.history.all_entries(name)
        ):
            if entry.header.id not in seen:
                seen.add(entry.header.id)
                yield hub.history.chain(entry)

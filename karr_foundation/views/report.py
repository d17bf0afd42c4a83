"""Sums up what agents have done lately. The hub is enough for that; boards and branches tell what became of it."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..board import review
from ..board.card import number_of
from ..errors import KarrError
from ..git import branches
from ..hub.hub import Hub
from ..model import stamps
from ..model.card_names import card_item, card_of, short_card
from ..model.chain import Chain
from ..model.step import Step
from ..model.words import listed
from ..model.work import COORDINATOR, LIMIT, AgentRun, Diffstat, Work
from . import card_runs
from .card_runs import CardRuns
from .projects import Project, Standing
from .reviews import Desk, NamedCard, joined

SECTIONS = {
    "Waiting for your answer": ("asking",),
    "Failed": ("failed", "stale", "blocked"),
    "Left for your review": ("review",),
    "Merged, but not finished": ("merged",),
    "Still open": ("running", "unfinished", "sent back"),
    "Closed": ("done", "rejected"),
}
"""The verdicts under each heading of a report, the most urgent first."""


class CardReport(NamedTuple):
    """One card, with as much as this clone knows of its runs and of how it stands."""

    item: str
    worked: CardRuns | None
    standing: Standing | None = None
    own_diffstat: Diffstat | None = None
    """The diffstat of its unmerged branch as that is now."""

    @classmethod
    def of(cls, item: str, worked: CardRuns | None, project: Project, number: int) -> "CardReport":
        """Look a card up in its repository. Raises KarrError if the board lacks it."""
        project.board.existing_config()
        card = project.board.existing_card(number)
        standing = project.standing(card, worked.delivered if worked else None)
        change = project.change(card, standing.tip) if standing.tip and not standing.is_merged else None
        return cls(item, worked, standing, Diffstat.of_files(change.files) if change else None)

    @property
    def name(self) -> str:
        """The card's name for people."""
        return short_card(self.item)

    @property
    def runs(self) -> Sequence[AgentRun]:
        return self.worked.runs if self.worked else ()

    @property
    def work(self) -> Work:
        return self.worked.step.work if self.worked else Work()

    @property
    def title(self) -> str:
        return self.standing.card.text("title") if self.standing else self.work.title or ""

    @property
    def detail(self) -> str:
        return self.worked.step.detail if self.worked else ""

    @property
    def diffstat(self) -> Diffstat:
        return self.work.diffstat if self.own_diffstat is None else self.own_diffstat

    @property
    def branch(self) -> str | None:
        return branches.of_card(self.standing.card.id) if self.standing and self.standing.tip else self.work.branch

    @property
    def cost_usd(self) -> float | None:
        """What the runs have cost, if any has reported that."""
        costs = [run.cost_usd for run in self.runs if run.cost_usd is not None]
        return round(sum(costs), 6) if costs else None

    @property
    def unpriced(self) -> int:
        return sum(run.cost_usd is None for run in self.runs)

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
    def note(self) -> str | None:
        """What an agent last wrote on the card, usually with its hand-off."""
        return next((run.note for run in reversed(self.runs) if run.note), None)

    @property
    def message(self) -> str | None:
        return next((run.message for run in reversed(self.runs) if run.message), None)

    @property
    def check_passed(self) -> bool | None:
        """Whether the last check passed, or None if there was none."""
        if not self.worked or self.worked.step.result.skipped:
            return None
        if self.work.feedback is not None and self.work.flaw in (None, "protected"):
            return False
        return True if self.work.check and (self.worked.step.state == "done" or self.work.phase == "deliver") else None

    @property
    def verdict(self) -> str:
        """One of review, merged, done, sent back, rejected, blocked, failed, stale, running, asking and unfinished."""
        by_step, standing = self._verdict_of_step, self.standing
        if not standing or (self.worked and card_runs.is_under_way(self.worked.chain, self.worked.step)):
            return by_step
        last_run = self.runs[-1].at if self.runs else " "
        if not standing.is_handed_off and not standing.is_finished:
            for verdict, field in (("sent back", review.SENT_BACK), ("rejected", review.REJECTED)):
                if review.Mark.on(standing.card, field).time >= last_run:
                    return verdict
        if standing.is_merged and standing.is_handed_off:
            return "done" if standing.is_finished else "merged"
        has_failed_to_deliver = by_step in ("failed", "stale") and (self.work.phase or standing.card.blocked)
        if standing.card.blocked and not (standing.is_finished or has_failed_to_deliver):
            return "blocked"
        if standing.awaits_review and not has_failed_to_deliver:
            return "review"
        if standing.is_finished and not has_failed_to_deliver:
            return "done"
        return "unfinished" if by_step in ("review", "done") else by_step

    @property
    def _verdict_of_step(self) -> str:
        if not self.worked:
            return "unfinished"
        chain, step, _ = self.worked
        if step.state == "pending":
            return "asking" if step.work.suspended and not chain.is_past else "unfinished"
        if step.result.skipped or step.result.outcome == LIMIT:
            return "unfinished"
        return "review" if step.state == "done" and (step.work.in_review or step.work.branch) else step.state

    def plain(self) -> dict[str, Any]:
        """Return the card as `--json` gives it."""
        repo, number = card_of(self.item)
        chain, step = self.worked[:2] if self.worked else (None, None)
        paths = [dict(zip(("path", "added", "removed"), row, strict=False)) for row in self.diffstat.paths]
        return {
            "repo": repo,
            "card": number,
            "title": self.title,
            "status": self.standing.card.status if self.standing else self.work.card,
            "chain": chain.id if chain else None,
            "name": (chain.name or None) if chain else None,
            "step": step.id if step else None,
            "verdict": self.verdict,
            "awaits_review": self.verdict == "review",
            "detail": self.detail,
            "agents": self.agents,
            "machines": self.machines,
            "runs": len(self.runs),
            "unpriced_runs": self.unpriced,
            "turns": self.turns,
            "cost_usd": self.cost_usd,
            "commits": self.commits,
            "branch": self.branch,
            "diffstat": {key: getattr(self.diffstat, key) for key in ("files", "added", "removed")} | {"paths": paths},
            "note": self.note,
            "message": self.message,
            "check": {"command": self.work.check, "passed": self.check_passed, "output": self.work.feedback},
        }


class AgentReport(NamedTuple):
    """The cards that were worked since some time, and those that were planned or picked and then passed over."""

    cards: Sequence[CardReport]
    not_worked: dict[str, str]
    coordinator_usd: float = 0

    @classmethod
    def of(cls, hub: Hub, since: float) -> "AgentReport":
        """Sum up the hub's chains since that time."""
        return cls.of_chains([chain.read() for chain in card_runs.chains_since(hub, since)], since)

    @classmethod
    def of_chains(cls, chains: Sequence[Chain], since: float) -> "AgentReport":
        cards = card_runs.by_card(chains, since)
        passed_over: dict[str, str] = {}
        for chain in (chain for chain in chains if (stamps.seconds(chain.header.created) or 0) >= since):
            for step in chain.steps.values():
                if step.traits.works_card and step.state != "done" and not step.agent_runs:
                    passed_over[card_item(step.repo, step.ticket)] = _why_not_worked(chain, step)
                passed_over |= step.group.left_out
        runs = (AgentRun.of(run) for chain in chains for step in chain.steps.values() for run in step.runs)
        calls = [run for run in runs if run.verdict == COORDINATOR and (stamps.seconds(run.at) or 0) >= since]
        ordered = sorted(cards.items(), key=lambda pair: _first_run(pair[1]))
        return cls(
            [CardReport(item, worked) for item, worked in ordered],
            {item: why for item, why in passed_over.items() if item not in cards},
            sum(call.cost_usd or 0 for call in calls),
        )

    def with_boards(self, desk: Desk) -> "AgentReport":
        """Add how each card stands, where its repository is here; and the older cards that need a person."""
        cards: dict[object, CardReport] = {}
        for card in self.cards:
            if not (card.worked and (project := desk.project_of(card.worked.step))):
                cards[card.item] = card
                continue
            number = card.worked.step.ticket
            key = desk.look_at(project).board.id or project, number  # Two clones may have one board.
            earlier = cards[key].worked if key in cards else None
            cards[key] = card._replace(worked=joined([*filter(None, [earlier]), card.worked]))
            with contextlib.suppress(KarrError, ValueError):
                cards[key] = CardReport.of(card.item, cards[key].worked, project, int(number))
        for project in map(desk.look_at, desk.projects.all()):
            try:
                for waiting in _left_to_a_person(project):
                    if (key := (project.board.id or project, str(waiting.number))) not in cards:
                        cards[key] = of_card(desk, waiting, with_runs=False)
            except KarrError as error:
                desk.warn(f"the cards of {project.git.directory} are left out: {error}")
        return self._replace(cards=list(cards.values()))

    def having(self, verdicts: Sequence[str]) -> list[CardReport]:
        """Return the cards with these verdicts, by repository and number."""
        cards = (card for card in self.cards if card.verdict in verdicts)
        return sorted(cards, key=lambda card: (card_of(card.name)[0], len(card.name), card.name))

    @property
    def cost_usd(self) -> float:
        return sum(card.cost_usd or 0 for card in self.cards) + self.coordinator_usd

    @property
    def runs(self) -> int:
        return sum(len(card.runs) for card in self.cards)


def named(desk: Desk, name: str) -> CardReport:
    """Return the report of the card that a person has named. Without its repository, the hub's runs must do."""
    in_hub = [] if desk.find(name) else [item for item in desk.all_runs if name in (item, short_card(item))]
    if len(in_hub) == 1:
        return CardReport(in_hub[0], desk.all_runs[in_hub[0]])
    return of_card(desk, desk.card(name))


def located(desk: Desk, item: str) -> NamedCard | None:
    """Return the card that a report calls so, if its repository is here. Unlike a person's name, this is no path."""
    repo, number = card_of(item)
    if worked := desk.all_runs.get(item):
        project = desk.project_of(worked.step)
    else:
        project = next((project for project in desk.projects.all() if project.name == repo), None)
    return NamedCard(project, number_of(number)) if project else None


def titles(desk: Desk, steps: Iterable[Step]) -> dict[str, str]:
    """Return the title of each step's card by the step's id, as far as the boards are here."""
    found = {}
    for step in steps:
        with contextlib.suppress(KarrError):
            if project := desk.project_of(step):
                found[step.id] = desk.look_at(project).board.existing_card(number_of(step.ticket)).text("title")
    return found


def diff(desk: Desk, named: NamedCard) -> str:
    """Return what a card's unmerged branch changes."""
    project, number = named
    card = desk.look_at(project).board.existing_card(number)
    tip = project.branches.unmerged(branches.of_card(number))
    return project.branches.commits.patch(project.change(card, tip), tip) if tip else ""


def of_card(desk: Desk, card: NamedCard, *, with_runs: bool = True) -> CardReport:
    """Return the report of one card, with all its runs that the hub still has, or with only its last step."""
    project, worked = desk.look_at(card.project), desk.runs_of(card) if with_runs else desk.last_runs_of(card)
    found = CardReport.of(str(card), worked, project, card.number)
    return found if with_runs or not worked else found._replace(worked=worked._replace(runs=()))


def _left_to_a_person(project: Project) -> Iterable[NamedCard]:
    """Yield the cards that agents have worked, and that will not move until a person reviews or unblocks them."""
    for card in project.board.cards() if project.board.config() else ():
        standing = project.standing(card)
        is_stuck = standing.awaits_review or (card.blocked and not standing.is_finished)
        if is_stuck and (standing.tip or review.runs_on(card)):
            yield NamedCard(project, card.id)


def _first_run(worked: CardRuns) -> tuple[str, int]:
    return worked.runs[0].at if worked.runs else "~", worked.step.member.position


def _why_not_worked(chain: Chain, step: Step) -> str:
    if step.state == "pending" and chain.progress.can_never_run(step):
        return "a step before it has failed"
    awaited = (chain.steps[id] for id in chain.progress.awaited(step) if id in chain.steps)
    if cards := dict.fromkeys(short_card(card_item(need.repo, need.ticket)) for need in awaited if need.ticket):
        return f"it waits for {listed(cards)}"
    is_ready = step.id in chain.progress.ready and not chain.is_past
    return step.detail or ("no machine has taken it; `status` says why" if is_ready else "its turn has not come")

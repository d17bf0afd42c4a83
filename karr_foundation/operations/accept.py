"""Carries out `accept`: lands the branches of cards on the remote's default branch, one by one.

A card is pushed, then finished, and then loses its branch. Each of those can be seen on the remote, so an `accept`
that was killed goes on from there when it is given again.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..board import review
from ..board.card import Card
from ..errors import KarrError, RemoteError
from ..execution.kinds.commands import card_title
from ..execution.trial import Stopped, Trial
from ..git import branches
from ..git.checkout import Checkout
from ..git.commits import LANDED_TRAILER, Merge
from ..machine import child, locks, workdir
from ..model.words import listed, shortened
from ..model.work import Diffstat, Work
from ..views.projects import Project
from ..views.reviews import Desk, NamedCard
from .actor import Actor
from .reviews import Reviewed, check_at_rest, edit

_MOST_TRIES = 10


class AcceptOptions(NamedTuple):
    """How to land cards."""

    verify: str | None = None
    """The check, in place of the one in each repository's `.karr`. Empty text turns that one off."""
    squash: bool = False
    anyway: bool = False
    """Whether to land a branch whatever its card's place on the board, and whatever other work it holds."""
    must_stop: Callable[[], bool] = lambda: False
    echo: Callable[[bytes], None] = lambda chunk: None
    """Takes the output of the checks."""


def accept(actor: Actor, desk: Desk, names: Sequence[str], options: AcceptOptions) -> Iterator[Reviewed]:
    """Land the named cards, each after those that it builds on, and yield what became of each.

    A name that means no card raises before anything is changed.
    """
    actor.check_may_review("accept")
    cards = list(dict.fromkeys(map(desk.card, names)))
    with contextlib.ExitStack() as stack:
        landings = {
            p: stack.enter_context(_landing_in(desk, p, options)) for p in dict.fromkeys(c.project for c in cards)
        }
        ordered = [
            card for p, landing in landings.items() for card in landing.in_order([c for c in cards if c.project is p])
        ]
        for named in ordered:
            if not options.must_stop():
                yield landings[named.project].land(named)


@contextlib.contextmanager
def _landing_in(desk: Desk, project: Project, options: AcceptOptions) -> Iterator["_Landing"]:
    git = project.git
    with locks.HeldLocks() as held:
        try:
            held.take(locks.local(git.state_directory, "accept", f"another accept runs in {git.directory}"))
        except locks.Busy as busy:
            raise KarrError(str(busy)) from None
        yield _Landing(desk, project, options)


class _Landing:
    """Lands the cards of one repository."""

    def __init__(self, desk: Desk, project: Project, options: AcceptOptions) -> None:
        self._desk, self._project, self._options = desk, project, options
        self._branches, self._commits = project.branches, project.branches.commits
        folder = desk.projects.settings_folder(project)
        given = {} if options.verify is None else {"verify": options.verify}
        settings, within = workdir.settings(folder) | given, folder.relative_to(project.git.directory)
        self._trial = Trial(project.git, settings, within, options.must_stop, options.echo)
        desk.refresh(project)
        project.board.existing_config()
        if project.board.read_only:
            raise KarrError(f"the board in {project.git.directory} is marked read-only (git config karr.readonly)")

    def in_order(self, cards: Sequence[NamedCard]) -> list[NamedCard]:
        """Return the cards as they were given, except that each comes after those that it builds on."""
        waiting = {named: self._built_on(self._project.board.existing_card(named.number)) for named in cards}
        ordered: list[NamedCard] = []
        while waiting:
            numbers = {named.number for named in waiting}
            ordered.append(
                next((c for c, before in waiting.items() if numbers.isdisjoint(before)), next(iter(waiting)))
            )
            del waiting[ordered[-1]]
        return ordered

    def land(self, named: NamedCard) -> Reviewed:
        """Land one card, send it back, or leave it as it is. Trouble with one card does not hold up the next."""
        try:
            for _ in range(_MOST_TRIES):
                if reviewed := self._try(named):
                    return reviewed
            raise KarrError(f"the default branch has moved during each of {_MOST_TRIES} checks")
        except KarrError as error:
            return Reviewed(named, self._project.board.existing_card(named.number), "left", str(error))

    def _try(self, named: NamedCard) -> Reviewed | None:
        """Make one try at landing a card. None means that the remote has changed meanwhile."""
        card, tip, default = seen = self._look(named)
        if not tip:
            return self._finish_without_branch(named, card)
        if self._commits.is_merged(tip, default):
            runs = self._desk.last_runs_of(named)
            if not (self._options.anyway or self._project.standing(card, runs.delivered if runs else None).is_merged):
                raise KarrError("its branch was rewritten, and the agent's work is not merged; see --anyway")
            return self._finish(named, "its branch was merged already", None)
        if not self._options.anyway:
            self._check_pushed(named, card, tip)
            self._check_ready(card)
            if other := self._branches.withdrawn_in(tip, review.built_on(card)):
                raise KarrError(f"its branch holds work that card {other} has lost; reject it, or accept it --anyway")
        if not (remote := self._branches.remote):
            raise KarrError(
                f"there is no remote to land it on; `git merge {branches.of_card(card.id)}`, and accept again"
            )
        if not (target := remote.default_branch(but=branches.PREFIX)):
            return None
        if conflicts := (merge := self._merge(tip, default)).conflicts:
            return self._send_back(named, tip, f"it conflicts with {target}, in {listed(conflicts, 20)}")
        commit = self._commit(card, merge.tree, tip, default)
        title = child.as_utf8(card_title(card))
        failure = self._trial.failure(commit, {"KARR_CARD": str(card.id), "KARR_CARD_TITLE": title})
        if self._look(named) != seen:
            return None
        if failure:
            return self._send_back(named, tip, f"on top of {target}, {failure}")
        if not self._push(commit, target, default):
            return None
        changed = Diffstat.of_files(self._commits.change(commit, [default]).files).words
        how = f"{'squashed' if self._options.squash else 'merged'} into {target}, {changed}"
        return self._finish(named, how + ("" if self._trial.settings.get("verify") else ", with no check"), commit)

    def _look(self, named: NamedCard) -> tuple[Card, str | None, str]:
        """Return the card, its branch and the default branch as the remote has them now."""
        if self._options.must_stop():
            raise Stopped("interrupted")
        check_at_rest(self._desk, named)
        self._desk.refresh(self._project)
        tip = self._branches.tips.get(branches.of_card(named.number))
        return self._project.board.existing_card(named.number), tip, self._branches.existing_default() if tip else ""

    def _built_on(self, card: Card) -> list[int]:
        """Return the cards that must land before this one: its dependencies, and those whose branches it holds."""
        before = {int(id) for id in review.dependencies(card, self._project.name) if id.isascii() and id.isdigit()}
        if tip := self._branches.tips.get(branches.of_card(card.id)):
            held = set(self._commits.between(list(filter(None, [self._branches.default])), [tip])) - {tip}
            cards = self._project.board.cards()
            before |= {other.id for other in cards if self._branches.tips.get(branches.of_card(other.id)) in held}
        return sorted(before)

    def _check_pushed(self, named: NamedCard, card: Card, tip: str | None) -> None:
        """Refuse a card whose last hand-off has not reached its branch."""
        step = runs.step if (runs := self._desk.last_runs_of(named)) else None
        work = step.work if step and step.worktree else Work()
        is_handed_off = review.is_handed_off(card, self._project.board.existing_config())
        is_pushed = work.is_handed_off and tip and work.commit and self._commits.contains(tip, work.commit)
        if step and work.phase and is_handed_off and not is_pushed:
            raise KarrError(f"its last work was never pushed: step {step.id} is {step.state}: {step.detail}")
        is_as_sent_back = tip == review.Mark.on(card, review.SENT_BACK).commit
        if is_as_sent_back and is_handed_off and not (step and step.state == "done"):
            raise KarrError("its branch is still as it was sent back; to land that, accept it --anyway")

    def _check_ready(self, card: Card) -> None:
        """Refuse a card that no agent has handed off, or that would take another card's work along."""
        board = self._project.board
        if card.blocked:
            raise KarrError(f"it is blocked: {card.block_reason or 'no reason is given'}")
        if not review.may_be_accepted(card, board.existing_config()):
            raise KarrError(f"it is in {card.status}, and not handed off")
        for other in filter(None, map(board.card, self._built_on(card))):
            standing = self._project.standing(other)
            if not standing.is_merged and (standing.tip or not standing.is_finished):
                raise KarrError(f"it builds on card {other.id}, which is not accepted")

    def _merge(self, tip: str, default: str) -> Merge:
        """Merge a branch. What it holds of squashed branches counts as merged, and so cannot conflict."""
        squashed = [c for c in self._branches.bases(tip) if c != default and self._commits.contains(tip, c)]
        ours = self._commits.unsigned(self._commits.tree_of(default), [default, *squashed]) if squashed else default
        return self._commits.merge(ours, tip)

    def _commit(self, card: Card, tree: str, tip: str, default: str) -> str:
        title, git = shortened(card.text("title"), 200), self._project.git
        if self._options.squash:
            # Other cards may have started from earlier commits of the branch, which land with it.
            earlier = {
                c
                for other in self._project.board.cards()
                for c, id in review.built_on(other).items()
                if id == str(card.id)
            }
            landed = [tip, *sorted(c for c in earlier - {tip} if self._commits.contains(tip, c))]
            trailers = "".join(f"{LANDED_TRAILER}: {commit}\n" for commit in landed)
            parents, message = [default], f"{title} (card {card.id})\n\n{trailers}"
        else:
            parents, message = [default, tip], f"Merge card {card.id}: {title}\n"
        return Checkout(git, git.directory).commit_tree(tree, parents, message)

    def _push(self, commit: str, target: str, default: str) -> bool:
        """Push without force. Returns False if the default branch has moved, be it by this very push."""
        try:
            self._branches.push(commit, target)
        except RemoteError:
            self._branches.fetch()
            if self._branches.default == default:
                raise
            return False
        return True

    def _finish(self, named: NamedCard, how: str, commit: str | None) -> Reviewed:
        branch = branches.of_card(named.number)
        try:
            card = edit(named, review.accepted)
        except KarrError as error:
            raise KarrError(f"{how}, but the card is not finished, so accept it again: {error}") from None
        try:
            if branch in self._branches.tips:
                self._branches.delete(branch)
        except KarrError as error:
            self._desk.warn(f"the branch {branch} is not deleted: {error}")
        return Reviewed(named, card, "accepted", how, commit)

    def _finish_without_branch(self, named: NamedCard, card: Card) -> Reviewed:
        """Finish a card with nothing to merge, but not one whose code may just never have been pushed."""
        runs = self._desk.last_runs_of(named)
        standing = self._project.standing(card, runs.delivered if runs else None)
        self._check_pushed(named, card, None)
        if standing.is_finished:
            return Reviewed(named, card, "accepted", f"it is {card.status} already, and has no branch")
        self._check_ready(card)
        if standing.is_merged:
            return self._finish(named, "its branch was merged already", None)
        if review.NO_CODE in card.tags or (runs and runs.step.state == "done" and not runs.delivered):
            return self._finish(named, "it has no branch, so nothing was merged", None)
        final = self._project.board.existing_config().final
        raise KarrError(f"it has no branch; if its work is in place, `board move {card.id} {final}` finishes it")

    def _send_back(self, named: NamedCard, tip: str, cause: str) -> Reviewed:
        card = edit(named, lambda card, config, editor: review.sent_back(card, config, editor, cause, tip, "accept"))
        return Reviewed(named, card, "sent back", cause, tip)

"""Carries out the steering commands: retry, skip, cancel, pause and resume."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ..board import edits, review
from ..board.card import Card, number_of
from ..board.config import BoardConfig
from ..errors import KarrError
from ..hub import revising
from ..hub.hub import Hub
from ..model import job as job_rules
from ..model.audit_entry import AuditEntry
from ..model.chain import Chain
from ..model.job import Job
from ..model.record import replace
from ..model.reporting.effects import Effect
from ..model.steering import cancel_parts, revisions
from ..model.steering.commands import Action, SteeringCommand
from ..model.steering.revisions import Revision
from ..model.step import Step
from ..model.words import listed
from . import own_jobs, queues
from .actor import Actor


class Revised(NamedTuple):
    """Holds a revision with the chain before and after it."""

    before: Chain
    revision: Revision
    after: Chain
    changed_job: bool = False
    """Whether the schedule of the job of that name was paused or resumed."""

    @property
    def effect(self) -> Effect:
        return Effect(self.before, self.revision, self.after)


def steer(actor: Actor, name: str, command: SteeringCommand, basis: str | None = None) -> Revised:
    """Publish a steering command and return the change. Raise if `basis` is given and no longer the command's."""
    hub, who = actor.begin(command.action), actor.name

    def decide(chain: Chain) -> Revision:
        if basis is not None and basis != command.basis(chain, hub.mailbox.all()):
            raise KarrError(
                f"{chain.label} has been planned, steered or answered since you looked at it; nothing was changed"
            )
        return command.revision(chain, who, time.time())

    def entries() -> list[AuditEntry]:
        of_chain = f"chain {id}" if (id := hub.header(name).id) else "the job"
        detail = f"{listed(command.steps, 20)} in {of_chain}" if command.steps else of_chain
        return [AuditEntry(action=command.action, name=name, detail=detail)]

    with actor.audited(entries):
        is_cancel = command.action == "cancel"
        revised = _cancel(hub, name, who, decide) if is_cancel else revise(hub, name, command.action, who, decide)
    for step in revised.revision.steps:
        if command.note and step.work.note == command.note:
            _put_note_on_card(actor, step, command.note)
    if not (is_cancel and any(step.is_calling for step in revised.revision.steps)):
        return revised
    queues.pass_on_cancels(actor, name)
    return revised._replace(after=hub.chain(name))


def _put_note_on_card(actor: Actor, step: Step, note: str) -> None:
    """Send a retried step's card back at once, so that the note outlives the chain; or warn that it would not."""
    machine, editor = actor.machine, edits.Editor(time.time())
    try:
        if not (board := machine.boards.at(machine.directory(step.repo))):
            raise KarrError(f"{step.repo} is in no git repository")

        def sent_back(card: Card, config: BoardConfig) -> Card:
            if card.live_claim(config, editor.now) not in ("", *step.claim_names):
                return edits.noted(card, note, editor.now)  # Somebody else has the card now, and keeps it.
            return review.sent_back(card, config, editor, note, step.work.commit, "retry")

        board.edit(number_of(step.ticket), sent_back, editor, "edit", "user", allow_offline=False)
    except KarrError as error:
        actor.warn(f"the note is not on card {step.ticket} yet, and is lost if the chain is replaced first: {error}")


def revise(hub: Hub, name: str, action: Action, who: str, decide: Callable[[Chain], Revision]) -> Revised:
    """Store and log what `decide` makes of the chain. It is asked again after a lost race.

    Pause and resume also apply to the job of that name, even if it has no chain yet.
    """

    def write() -> Revised:
        job = hub.jobs.find(name) if action in ("pause", "resume") else None
        if not job:
            own_jobs.refuse_steering(hub, name)
        changed = _with_pause(job, who if action == "pause" else None) if job else None
        if job and not (absent := hub.chain(name)).header and not absent.fault:
            if changed:
                hub.jobs.store(changed, what=f"the {action} of the job {name}")
            return Revised(absent, Revision(), absent, bool(changed))
        revision = decide(chain := revising.changeable(hub, name))
        if revision.steps or revision.header or changed:
            revising.store_revision(hub, chain, revision, action, who, hub.jobs.writes(changed) if changed else {})
        return Revised(chain, revision, hub.chain(name), bool(changed))

    return hub.decide(write)


def fail_pending(actor: Actor, name: str, is_chosen: Callable[[Step], bool], why: str) -> Revised:
    """Cancel the chosen ones among a chain's pending steps, with `why` as the detail of each."""
    who = actor.name

    def cancel(chain: Chain) -> Revision:
        chosen = [step.id for step in chain.having("pending") if is_chosen(step)]
        steps = revisions.cancel(chain, chosen, who, time.time()).steps
        return Revision([replace(step, result=replace(step.result, detail=why)) for step in steps])

    return revise(actor.hub, name, "cancel", who, cancel)


def _with_pause(job: Job, who: str | None) -> Job | None:
    """Return the job paused by `who`, or resumed for None. If that changes nothing, return None."""
    if (job.paused is None) == (who is None):
        return None
    return replace(job, paused=who) if who else job_rules.from_now_on(replace(job, paused=None), time.time())


def _cancel(hub: Hub, name: str, who: str, decide: Callable[[Chain], Revision]) -> Revised:
    """Land a cancel in one push, or in several if it keeps losing races. Returns the changes of all of them."""
    landed: list[Revised] = []
    left: list[str] = []
    tries = 0

    def decide_part(chain: Chain) -> Revision:
        nonlocal left, tries
        if landed and chain.id != landed[0].before.id:
            raise KarrError(f"{landed[0].before.label} has been replaced meanwhile")
        whole = cancel_parts.rest(chain, left, who, time.time()) if landed else decide(chain)
        left, losses = [step.id for step in whole.steps], tries - len(landed)
        tries += 1
        return cancel_parts.next_part(whole, setbacks=losses - len(landed))

    while left or not landed:
        try:
            landed.append(revise(hub, name, "cancel", who, decide_part))
        except KarrError as error:
            if not landed:
                raise
            raise KarrError(f"the cancel has landed in part, but not for {listed(left, 20)}: {error}") from None
        cancelled = {step.id for step in landed[-1].revision.steps}
        left = [id for id in left if id not in cancelled]
    steps = [step for part in landed for step in part.revision.steps]
    return Revised(landed[0].before, Revision(steps), landed[-1].after)

"""Decides what a restore makes of a job, a step, a pool, a machine's record or the last syncs that the remote has.

Somebody who has not seen the rewind may have changed the remote's version since. So the document, the pause and the
scheduled times are judged apart. Clocks decide only where a lineage cannot, as after a write by release 0.2.
"""

from collections.abc import Set
from typing import Literal, NamedTuple

from ..model import start_queue
from ..model.job import Job
from ..model.last_syncs import LastSyncs
from ..model.lineage import Trail
from ..model.machines import MachineRecord
from ..model.pool import Pool
from ..model.record import replace, updated
from ..model.source import Source
from ..model.step import Step
from .job_copies import FROM_JOB_ADD
from .rewinds import job_went_back, went_back

_Side = Literal["ours", "theirs", "contested"]
"""Whose setting is to stand. A contested one is the remote's, although it may not have come from ours."""


class Verdict(NamedTuple):
    """Says what becomes of the remote's version."""

    action: Literal["revert", "merge", "leave"]
    merged: Job | MachineRecord | None = None


def of_job(ours: Job, theirs: Job, token: str, *, seems_older: bool) -> Verdict | None:
    """Judge two versions of a job. None means that the remote has lost nothing.

    `seems_older` says that theirs was written before ours, by their writers' clocks. `token` is for a merged job.
    """
    mine, other = ours.descent, theirs.descent
    by_clock: _Side = "ours" if seems_older else "contested"
    if ours.added != theirs.added:
        return Verdict("revert" if seems_older else "leave")
    same_document, same_pause = ours.definition == theirs.definition, ours.paused == theirs.paused
    if is_kin := mine.is_kin_of(other):
        document = _side(mine.document, other.document, "theirs" if same_document else by_clock)
        pause = _side(mine.pause, other.pause, "theirs" if same_pause else by_clock)
        if pause == "ours" and not same_pause and other.paused != (theirs.paused is not None):
            pause = by_clock
    else:
        document, pause = "theirs" if same_document else by_clock, "theirs" if same_pause else by_clock
    if "ours" not in (document, pause) and not job_went_back(ours, theirs):
        return Verdict("leave") if "contested" in (document, pause) else None

    new_times = [span for span in theirs.handled if not any(a <= span[0] and span[1] <= b for a, b in ours.handled)]
    is_busier = bool(new_times) or (is_kin and other.writes > mine.writes)
    keeps_document = document == "ours" or (same_document and (not is_kin or mine.document == other.document))
    keeps_pause = pause == "ours" or (same_pause and (not is_kin or mine.pause == other.pause))
    queue = start_queue.merged(ours.queue, theirs.queue)
    if keeps_document and keeps_pause and not is_busier and queue == ours.queue:
        return Verdict("revert")

    defining = (ours if keeps_document else theirs).fields
    job = Job.of(updated((theirs if is_busier else ours).fields, {key: defining.get(key) for key in FROM_JOB_ADD}))
    paused = (ours if keeps_pause else theirs).paused
    lineage = mine if keeps_document else other
    if is_kin:
        lineage = replace(
            mine,
            writes=max(mine.writes, other.writes),
            document=mine.document if keeps_document else _standing(other.document, mine.document, token),
            pause=mine.pause if keeps_pause else _standing(other.pause, mine.pause, token),
        )
    rows = [*ours.passed_over, *(row for row in theirs.passed_over if not ours.has_handled(row["last"]))]
    job = replace(job, paused=paused, handled=(*ours.handled, *new_times), passed_over=tuple(rows), token=token)
    lineage = replace(lineage, writes=lineage.writes + 1, paused=paused is not None)
    return Verdict("merge", replace(job, lineage=lineage, queue=queue))


def has_lost_a_decision(ours: Step, theirs: Step) -> bool:
    """Say whether the remote's step lacks a hold, or an end that took no attempt, and has had no other change since.

    Such a loss is no evidence of a rewind, since it repeats no command. But left as it is, it would let a step run
    that a clean-up has gone on without, or whose `start_within` has run out.
    """
    if any(getattr(ours, key) != getattr(theirs, key) for key in ("chain", "revision", "attempts", "token")):
        return False
    if ours.state == theirs.state:
        return ours.result.held_by is not None and theirs.result.held_by is None
    return theirs.state == "pending" and ours.state != "running" and not ours.result.lost


def has_gone_further(ours: Step, theirs: Step) -> bool:
    """Say whether the remote's step has a claim, a result or a decision that ours lacks, and lacks nothing of ours."""
    if (ours.revision or 0) != (theirs.revision or 0) or went_back(ours, theirs):
        return False
    return went_back(theirs, ours) or has_lost_a_decision(theirs, ours)


def is_past_claim(step: Step, token: str, attempt: int | None) -> bool:
    """Say whether a step shows that a claim has ended. `attempt` is the number of that claim's attempt, if known."""
    if step.token == token:
        return step.state != "running"
    return attempt is not None and (step.attempts > attempt or (step.attempts == attempt and step.token is None))


def of_machine(ours: MachineRecord, theirs: MachineRecord, now: float, *, seems_older: bool) -> Verdict | None:
    """Judge the pauses in two versions of a machine's record. Its worker renews all the rest by itself."""
    mine, other = ours.lineage, theirs.lineage
    pauses = [(each.paused, each.paused_until) if each.is_paused(now) else None for each in (ours, theirs)]
    if pauses[0] == pauses[1]:
        return None
    by_clock: _Side = "ours" if seems_older else "contested"
    side = _side(mine.pause, other.pause, by_clock)
    may_have_dropped_it = not other and (theirs.version or "").startswith("0.2.") and theirs.seen != ours.seen
    if side == "ours" and (may_have_dropped_it or other.paused != (theirs.paused is not None)):
        side = by_clock
    if side != "ours":
        return Verdict("leave") if side == "contested" else None
    if (theirs.seen or "") <= (ours.seen or ""):
        return Verdict("revert")
    return Verdict("merge", replace(theirs, paused=ours.paused, paused_until=ours.paused_until, lineage=mine))


def of_pool(ours: Pool, theirs: Pool, over: Set[str]) -> Pool:
    """Return our pool with the places that have been freed and taken on the remote since the rewind.

    A place that only one side has stays, unless the other has freed it, or has seen its claim end. `over` holds the
    tokens of such claims.
    """
    gone = {*over, *ours.freed, *theirs.freed}
    pool = ours.without(gone - theirs.holders.keys())
    taken = {token: place for token, place in theirs.holders.items() if token not in gone}
    return replace(pool, holders={**pool.holders, **taken}) if taken else pool


def of_syncs(ours: LastSyncs, theirs: LastSyncs, token: str) -> LastSyncs | None:
    """Return our record with each set that has been synced on the remote since, or None if no set has."""
    merged = ours
    for name, fields in theirs.sets.items():
        mine, other = ours.trail(name), theirs.trail(name)
        if name not in ours.sets or _side(mine, other, "ours") != "ours":
            merged = merged.with_set(name, Source.of(fields), _standing(other, mine, token))
    lineage = replace(ours.lineage, writes=max(ours.lineage.writes, theirs.lineage.writes))
    return None if merged is ours else replace(merged, lineage=lineage).rewritten(token)


def _side(ours: Trail, theirs: Trail, if_equal: _Side) -> _Side:
    if ours == theirs:
        return if_equal
    return "ours" if theirs.precedes(ours) else "theirs" if ours.precedes(theirs) else "contested"


def _standing(theirs: Trail, ours: Trail, token: str) -> Trail:
    """Return the trail for a setting of the remote's that stands. No clone that has seen ours may find it older."""
    return ours.marked(token) if theirs.precedes(ours) else theirs

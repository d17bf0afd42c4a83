"""Notices a remote that has gone back to an earlier state of the hub, on which finished steps would run again.

A fetch is no snapshot: each of its refs may be from another moment. All that is certain is that the next fetch is
later. So evidence always sets one ref of the present fetch against what this clone knew before that fetch began, and
never rests on the order of two refs that came in the same pull.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..documents import checking
from ..errors import GitError, InvalidDocument, KarrError
from ..git.reconcile import Refs
from ..git.repository import Git
from ..model import start_queue
from ..model.chain import EXEC_HISTORY, Header
from ..model.job import Job
from ..model.last_syncs import LastSyncs
from ..model.step import Step
from ..model.words import listed
from . import retired
from .history import History
from .layout import CLEARED, DEFAULT_CHAIN, JOBS, SETS, header_ref, history_refs, read_header, read_job, read_step
from .removals import Removals

_CHAIN_REF = re.compile(r"(chain/|chains/[A-Za-z0-9][A-Za-z0-9_-]{0,199}/)(meta|step/.+)")


class Rewind(NamedTuple):
    """One chain or job that the remote shows in an earlier state than this clone has seen."""

    evidence: str
    keep: Collection[str]
    """These refs must be put back as this clone has them."""


class Rewound(GitError):
    """A pull was refused, since the remote has gone back in time. Nothing of that pull was applied."""

    def __init__(self, message: str, found: Sequence[Rewind], seen: Refs, remote: Refs) -> None:
        super().__init__(message)
        self.found = found
        self.seen = seen
        self.remote = remote


def find(history: History, git: Git, seen: Refs, remote: Refs, *, is_suspected: bool = False) -> list[Rewind]:
    """Compare the remote's refs with those that it had when this clone last looked. `history` is as it was then.

    To search the history for each new chain would slow every pull, so one whose header says that it is newer than ours
    is believed. But a wrong clock can say that, and a restore must find all. So none is believed once there is
    evidence, or if a rewind `is_suspected` by a person.
    """
    if not (is_suspected or _evidence(history, git, seen, remote, trusts_clocks=True)):
        return []
    return _evidence(history, git, seen, remote, trusts_clocks=False)


def _evidence(history: History, git: Git, seen: Refs, remote: Refs, *, trusts_clocks: bool) -> list[Rewind]:
    changed: dict[str, list[str]] = {}
    for ref in sorted({ref for ref, _ in seen.items() ^ remote.items()}):
        if (name := chain_of(ref)) is not None:
            changed.setdefault(name, []).append(ref)
    found = []
    for name, refs in changed.items():
        header = header_ref(name)
        ours, theirs = (header_at(git, view.get(header) if header in refs else None) for view in (seen, remote))
        seems_newer = trusts_clocks and (theirs.created or "") > (ours.created or "~")
        if why := _why_older(history, git, seen, name, ours, theirs, searches_history=not seems_newer):
            found.append(Rewind(why, refs))
        elif ours.id == theirs.id and (behind := _steps_behind(git, refs, seen, remote)):
            found.append(Rewind(next(iter(behind.values())), list(behind)))
    if _sets_went_back(git, seen, remote) and (lost := vanished_jobs(git, seen.keys() - remote.keys(), seen, remote)):
        names = listed(sorted(ref.removeprefix(JOBS) for ref in lost))
        found.append(Rewind(f"it has forgotten a sync, and lacks the job {names}", lost))
    jobs = sorted(ref for ref, _ in remote.items() - seen.items() if ref.startswith(JOBS))
    return found + [Rewind(why, [ref]) for ref in jobs if (why := _why_job_is_older(git, ref, seen, remote))]


def went_back(seen: Step, now: Step) -> bool:
    """Say whether `now` is an earlier state of the step than `seen`. A retry or a new plan is never that."""
    if now.chain != seen.chain or (now.revision or 0) > (seen.revision or 0):
        return False
    if (now.revision or 0) < (seen.revision or 0) or seen.claim.follows(now.claim):
        return True
    if (seen.state == "running" or seen.result.lost) and now.attempts == seen.attempts - 1:
        return not _may_follow_a_returned_claim(now)
    if now.attempts != seen.attempts:
        return now.attempts < seen.attempts
    if seen.state == "running":
        return False
    if seen.token and seen.ran_command and not seen.result.lost and now.claim.lease:
        return now.state == "running" or now.result.lost  # An attempt whose command has ended is never open again.
    return now.state == "running" and now.token == seen.token and seen.state != "pending"


def needs_revision(before: Step, after: Step) -> bool:
    """Say whether a program's change to a step could look like a rewind, to a clone that has seen any older version."""
    hides_a_returned_claim = _may_follow_a_returned_claim(before) and not _may_follow_a_returned_claim(after)
    is_set_back = after.attempts == before.attempts and hides_a_returned_claim and not before.ran_command
    return is_set_back or after.attempts < before.attempts or went_back(before, after)


def _may_follow_a_returned_claim(step: Step) -> bool:
    """Say whether a step can be in this state after its last claim was given back, which takes one off `attempts`.

    Only a pending step is claimed, so one that has ended without a loss is past that claim, with or without its token.
    """
    result = step.result
    if step.state == "running" or result.lost:
        return False
    shows_a_command = step.ran_command or result.interrupted or step.not_before is not None
    return step.state != "pending" or (step.token is not None and not shows_a_command)


def job_went_back(seen: Job, now: Job) -> bool:
    """Say whether `now` is an earlier state of the job than `seen`, by its lineage, its times or its queue."""
    return now.descent.lacks_part_of(seen.descent) or _has_forgotten_a_time(seen, now) or _is_queue_back(seen, now)


def vanished_jobs(git: Git, refs: Iterable[str], seen: Refs, remote: Refs) -> list[str]:
    """Return those of `refs` that held a job which the remote lacks, and does not list as removed.

    That alone is no evidence, since the `job remove` of release 0.2 looks just the same.
    """
    gone = {ref: job_at(git, ref, seen) for ref in refs if ref.startswith(JOBS) and ref not in remote}
    return [ref for ref, job in gone.items() if job and not Removals(git, remote).has_job(job)]


def vanished_chains(git: Git, refs: Iterable[str], seen: Refs, remote: Refs) -> list[tuple[str, str]]:
    """Return the name and id of each chain whose header was in one of `refs`, and is gone although none was cleared.

    That alone is no evidence, since the `clear` of release 0.1 looks just the same. That of 0.2 empties the removals.
    """
    names = [
        name for ref in refs if ref not in remote and (name := chain_of(ref)) is not None and ref == header_ref(name)
    ]
    if not names:
        return []
    known, removals = Removals(git, seen), Removals(git, remote)
    is_emptied = remote.get(CLEARED) not in (None, seen.get(CLEARED)) and not (removals.chains or removals.jobs)
    if is_emptied or set(removals.chains) - set(known.chains):
        return []
    ids = {name: header_at(git, seen.get(header_ref(name))).id for name in names}
    return [(name, id) for name, id in ids.items() if id and id not in removals.chains]


def _sets_went_back(git: Git, seen: Refs, remote: Refs) -> bool:
    """Say whether the remote lacks the record of the sets, or has an earlier one. No release deletes that ref."""
    if seen.get(SETS) in (None, remote.get(SETS)):
        return False
    if SETS not in remote:
        return True
    with contextlib.suppress(InvalidDocument):
        stored = (checking.stored_json(git.read(view[SETS]) or b"", SETS, "meta") for view in (seen, remote))
        ours, theirs = (LastSyncs.of(record).lineage for record in stored)
        return theirs.lacks_part_of(ours)
    return False


def _is_queue_back(seen: Job, now: Job) -> bool:
    """Compare two queues, unless a `job add` of release 0.2 lies between them, after which the numbers begin anew."""
    return now.descent.is_kin_of(seen.descent) and start_queue.went_back(seen.queue, now.queue)


def _has_forgotten_a_time(seen: Job, now: Job) -> bool:
    """Say whether `now` lacks a time that `seen` has handled, and has no new one.

    A machine with a slower clock may reopen times, but only in the push in which it deals with a further one.
    """
    settled = {last for _, last in seen.handled} - {passed["last"] for passed in seen.passed_over}
    is_known = (any(start <= first and last <= end for start, end in seen.handled) for first, last in now.handled)
    return seen.added == now.added and not all(map(now.has_handled, settled)) and all(is_known)


def note_headers(git: Git, moves: Iterable[tuple[str | None, str | None]]) -> None:
    """Retire the chains that are replaced or cleared, given each header's old and new commit.

    A header that cannot be read may still be the same chain's, so it retires nothing.
    """
    ids = [(header_at(git, old).id, header_at(git, new).id, new) for old, new in moves]
    changed = [(old, new) for old, new, commit in ids if old != new and (new or not commit)]
    retired.add(git, [old for old, _ in changed if old], present=[new for _, new in changed if new])


def possibly_replaced(history: History, git: Git, seen: Refs, remote: Refs) -> Iterator[tuple[str, str]]:
    """Yield a header's ref and a chain's id, where a fetch's `history` ends with that chain but the header is another.

    A folded chain gets no further entry when it is replaced. So either it has been replaced, or the header was fetched
    before it was even planned. Only a further look at the header can tell.
    """
    for name in (name for name, tip in history.tips().items() if name and tip != seen.get(history_refs(name)[0])):
        present, before = (header_at(git, view.get(header_ref(name))).id for view in (remote, seen))
        entry = next(history.all_entries(name), None) if present else None
        if entry and entry.ending == "folded" and entry.header.id not in (None, present, before):
            yield header_ref(name), str(entry.header.id)


def chain_of(ref: str) -> str | None:
    """Return the name of the chain whose header or step is in that ref, or None for any other ref."""
    match = _CHAIN_REF.fullmatch(ref)
    return match and ("" if match[1] == DEFAULT_CHAIN else match[1].split("/")[1])


def header_at(git: Git, commit: str | None) -> Header:
    """Return the header in a commit, which is empty if there is none or it cannot be read."""
    with contextlib.suppress(InvalidDocument):
        return read_header(git.read(commit) or b"", "") if commit else Header()
    return Header()


def job_at(git: Git, ref: str, view: Refs) -> Job | None:
    """Return the job that a view has in that ref, unless there is none or it cannot be read."""
    with contextlib.suppress(KarrError):
        return read_job(git.read(view[ref]) or b"", ref.removeprefix(JOBS)) if ref in view else None
    return None


def _why_job_is_older(git: Git, ref: str, seen: Refs, remote: Refs) -> str | None:
    """Return the evidence that the remote's job is older than what this clone knows of it, or None."""
    if not (theirs := job_at(git, ref, remote)):
        return None
    ours = job_at(git, ref, seen)
    if ours and ours.added == theirs.added:
        is_same = (ours.definition, ours.paused) == (theirs.definition, theirs.paused)
        what = "a time" if is_same and _has_forgotten_a_time(ours, theirs) else "a change"
        what = "what became of its queued starts" if _is_queue_back(ours, theirs) else what
        return f"the job {ours.name} has forgotten {what}" if job_went_back(ours, theirs) else None
    is_back = (ours or ref not in seen) and Removals(git, seen).has_job(theirs)
    return f"the job {theirs.name} is back, although it was removed" if is_back else None


def _why_older(
    history: History, git: Git, seen: Refs, name: str, ours: Header, theirs: Header, *, searches_history: bool
) -> str | None:
    """Return the evidence that the remote's header is older than what this clone knows of its chain, or None."""
    if not theirs.id:
        return None
    if theirs.id != ours.id:
        is_back = f"the chain {theirs.id} is back, although it was replaced or cleared"
        if theirs.id in retired.chains(git) or theirs.id in Removals(git, seen).chains:
            return is_back
        # This clone may know that chain only from the history.
        if not searches_history or not (entry := history.find(name, theirs.id)):
            return None
        # A folded chain stays the present one until another follows it. If it is folded a second time, its own entry
        # may be what has pushed the first into the older ref.
        newer, older = (last and last.header.id for last in history.newest_entries(name))
        is_last = theirs.id == newer or (theirs.id == older and theirs.revision > entry.header.revision)
        if entry.ending != "folded" or not (is_last or name == EXEC_HISTORY):
            return is_back
        revision, was_folded = entry.header.revision, True
    else:
        revision, was_folded = ours.revision, bool(ours.folded)
    if was_folded and not theirs.folded and theirs.revision <= revision:
        return f"the chain {theirs.id} was done, and is under way again"
    return f"the chain {theirs.id} has forgotten a change" if theirs.revision < revision else None


def _steps_behind(git: Git, refs: Iterable[str], seen: Refs, remote: Refs) -> dict[str, str]:
    """Return the refs of the steps that have gone back, each with a message that says how."""
    behind = {}
    for ref in (ref for ref in refs if "/step/" in ref):
        ours = step_at(git, ref, seen)
        theirs = step_at(git, ref, remote) if ours and (ours.attempts or ours.revision or ours.token) else None
        if ours and theirs and went_back(ours, theirs):
            behind[ref] = f"step {ours.id} of chain {ours.chain} was {ours.state}, and is {theirs.state} again"
    return behind


def step_at(git: Git, ref: str, view: Refs) -> Step | None:
    """Return the step that a view has in that ref, unless there is none or it cannot be read."""
    with contextlib.suppress(InvalidDocument):
        return read_step(git.read(view[ref]) or b"", ref) if ref in view else None
    return None
